"""Products of columns."""

import math
from collections import Counter
from numbers import Integral
from typing import Any, ClassVar, Self

import numpy as np
from scipy import sparse

from fastml._core.checks import Check
from fastml._core.estimator import fitting
from fastml._core.inputs.arrays import Array, Data, Matrix, as_floats, csr_class, precision_of
from fastml._core.rules import BOOLEAN, Rule, integer, one_of
from fastml._core.runtime.memory import require_memory
from fastml._core.runtime.threads import threads_for
from fastml._kernels.magnitude import largest_magnitude
from fastml._kernels.monomials import expand_dense, expand_sparse, factor_pairs
from fastml.preprocessing._base import Transformer, allocate

_DEGREES = Rule(
    "a pair of integers (min_degree, max_degree) with 0 <= min_degree <= max_degree",
    lambda value: (
        isinstance(value, (tuple, list, np.ndarray))
        and np.shape(value) == (2,)
        and all(isinstance(each, Integral) for each in value)
        and 0 <= value[0] <= value[1]
    ),
)
_FEWER = "Lower the degree, or use fewer columns."


class PolynomialFeatures(Transformer):
    """Make every product of columns up to a degree: 1, a, b, a^2, a b, b^2, and so on.

    Parameters
    ----------
    degree : int or (int, int), default=2
        The highest degree, or the lowest and the highest.
    interaction_only : bool, default=False
        Whether to leave out the products that repeat a column.
    include_bias : bool, default=True
        Whether to begin with a column of ones.
    order : "C" or "F", default="C"
        The layout of a dense result.

    Attributes
    ----------
    powers_ : ndarray of shape (n_output_features_, n_features_in_)
        The exponent of each input column in each output column.
    n_output_features_ : int
    n_features_in_ : int
    feature_names_in_ : ndarray of shape (n_features_in_,)
        Only after a fit on a frame with text column names.

    Examples
    --------
    >>> from fastml.preprocessing import PolynomialFeatures
    >>> expansion = PolynomialFeatures(2)
    >>> expansion.fit_transform([[2, 3]])
    array([[1., 2., 3., 4., 6., 9.]])
    >>> expansion.get_feature_names_out(["a", "b"]).tolist()
    ['1', 'a', 'b', 'a^2', 'a b', 'b^2']
    """

    _rules: ClassVar[dict[str, Rule]] = {
        "degree": integer(0) | _DEGREES,
        "interaction_only": BOOLEAN,
        "include_bias": BOOLEAN,
        "order": one_of("C", "F"),
    }
    _fits_blocks = True

    def __init__(
        self,
        degree: Any = 2,
        *,
        interaction_only: bool = False,
        include_bias: bool = True,
        order: str = "C",
    ) -> None:
        self.degree = degree
        self.interaction_only = interaction_only
        self.include_bias = include_bias
        self.order = order

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse, tags.input_tags.allow_nan = True, False
        return tags

    @fitting
    def fit(self, X: Data, y: Data = None) -> Self:
        """Count the products of the columns of X. `y` is ignored."""
        X = self._start_fit(X)
        width = X.shape[1]
        # The values are only checked, which needs no particular order.
        by_columns = isinstance(X, np.ndarray) and X.flags.f_contiguous
        as_floats(X.data[None] if sparse.issparse(X) else X.T if by_columns else X)
        lowest, highest = (0, self.degree) if np.ndim(self.degree) == 0 else self.degree
        if highest == 0 and not self.include_bias:
            raise ValueError("A degree of zero with include_bias=False would leave no columns.")
        self._distinct, self._bias = bool(self.interaction_only), bool(self.include_bias)
        self._highest = min(int(highest), width) if self._distinct else int(highest)
        self._lowest = min(max(int(lowest), 1), self._highest + 1)
        if self._count(width, self._highest) > np.iinfo(np.int64).max:
            raise ValueError(f"There would be too many products to index. {_FEWER}")
        self.n_output_features_ = self._count_wanted(width)
        return self

    def transform(self, X: Data) -> Matrix:
        """The products of each row of X. Sparse input gives a sparse result."""
        matrix = self._read(X)
        values, dtype = as_floats(matrix), precision_of(matrix)
        if isinstance(values, np.ndarray):
            out: Matrix = self._expand_dense(values, dtype)
        else:
            out = self._expand_sparse(values, dtype)
        # The products are only read again if they could have overflowed.
        largest = max(largest_magnitude(values, threads_for(values.size // 4)), 1)
        if self._highest * math.log2(largest) >= np.finfo(dtype).maxexp - 1 and not (
            np.isfinite(out if isinstance(out, np.ndarray) else out.data).all()
        ):
            raise ValueError(
                f"Products of X overflow {dtype.__name__}. Scale X first, or lower the degree."
            )
        return out.tocsc() if sparse.issparse(X) and X.format == "csc" else out

    @property
    def powers_(self) -> Array:
        self._require_fitted()
        shape = self.n_output_features_, self.n_features_in_
        require_memory(8 * shape[0] * shape[1], "powers_", "Use get_feature_names_out.")
        terms, pairs = self._pairs()
        powers, rows = np.zeros(shape, np.int64), np.arange(shape[0])
        while (left := pairs[:, 1] > 0).any():
            powers[rows[left], pairs[left, 1] - 1] += 1
            pairs = terms[pairs[:, 0]]
        return powers

    def get_feature_names_out(self, input_features: Data = None) -> Array:
        """Names such as "a^2 b", from the given names of the inputs or those seen in ``fit``."""
        names = self._input_names(input_features)
        require_memory(200 * self.n_output_features_, "The names", _FEWER)
        terms, pairs = self._pairs()
        factors: list[tuple[int, ...]] = [()]
        for parent, factor in terms[1:].tolist():
            factors.append((*factors[parent], factor))
        counts = (Counter((*factors[parent], factor)) for parent, factor in pairs.tolist())
        products = [
            " ".join(f"{names[j - 1]}{f'^{n}' if n > 1 else ''}" for j, n in each.items() if j)
            for each in counts
        ]
        return np.array(["1"] * self._bias + products[self._bias :], object)

    def _count(self, width: int, degree: int) -> int:
        """The number of products of `width` columns, from the constant up to `degree`."""
        if self._distinct:
            return sum(math.comb(width, each) for each in range(degree + 1))
        return math.comb(width + degree, width) if degree >= 0 else 0

    def _count_wanted(self, width: int) -> int:
        return self._count(width, self._highest) - self._count(width, self._lowest - 1) + self._bias

    def _pairs(self) -> tuple[Array, Array]:
        """The two factors of each term that is itself a factor, and of each output column."""
        width = self.n_features_in_
        count = self._count(width, max(self._highest, 1))
        n_kept = max(self._count(width, self._highest - 1), 1 + width)
        require_memory(16 * count + 128 * n_kept, f"Listing {count:,} dense products", _FEWER)
        if count > np.iinfo(np.intc).max:
            raise ValueError(f"{count:,} products are too many for dense rows. {_FEWER}")
        pairs = factor_pairs(width, count, self._distinct)
        first = self._count(width, self._lowest - 1)
        wanted = pairs[first : self._count(width, self._highest)]
        return pairs[:n_kept], np.concatenate([pairs[: self._bias], wanted])

    def _expand_dense(self, X: Array, dtype: type[np.floating]) -> Array:
        out = allocate((len(X), self.n_output_features_), dtype, self.order)
        if out.size:
            expand_dense(X, *self._pairs(), out, threads_for(out.size // 2))
        return out

    def _expand_sparse(self, X: Matrix, dtype: type[np.floating]) -> Matrix:
        stored = np.diff(X.indptr)
        frequencies = np.bincount(stored)
        found = np.flatnonzero(frequencies).tolist()
        lengths = np.zeros(len(frequencies), np.int64)
        lengths[found] = [self._count_wanted(each) for each in found]
        size = sum(int(lengths[each]) * int(frequencies[each]) for each in found)
        most_terms, threads = self._count(found[-1], self._highest), threads_for(size)
        index = np.int64 if max(size, self.n_output_features_) >> 31 else np.int32
        require_memory(
            size * (dtype().itemsize + index().itemsize) + 16 * most_terms * threads,
            f"A sparse result of {size:,} products",
            _FEWER,
        )
        starts = np.zeros(X.shape[0] + 1, np.longlong)
        np.cumsum(lengths[stored], out=starts[1:])
        values, columns = np.empty(size, dtype), np.empty(size, index)
        degrees = self._lowest, self._highest, self._distinct, self._bias
        expand_sparse(X, *degrees, most_terms, starts, values, columns, threads)
        shape = X.shape[0], self.n_output_features_
        return csr_class()((values, columns, starts.astype(index)), shape=shape)

    def _reopen(self, check: Check) -> None:
        super()._reopen(check)
        width = self.n_features_in_
        check.instance(bool, "_distinct", "_bias")
        # Past degree 63 in as many columns the products could not be numbered, nor soon counted.
        most = 63 if width > 63 else width if self._distinct else math.inf
        check.count(0, most, "_highest")
        check.count(1, self._highest + 1, "_lowest")
        count = self._count_wanted(width)
        check.count(count, count, "n_output_features_")
