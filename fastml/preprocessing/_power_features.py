"""Powers, roots and logarithms of each column by itself."""

from typing import Any, ClassVar, Self

import numpy as np
from scipy import sparse

from fastml._core.estimator import fitting
from fastml._core.inputs.arrays import Array, Data, Matrix
from fastml._core.rules import FINITE, NONE, Rule
from fastml.preprocessing._base import (
    Transformer,
    allocate,
    as_columns,
    finite_moments,
    in_format_of,
)

_POWERS = Rule(
    "a sequence of distinct, finite, non-zero numbers",
    lambda value: (
        isinstance(value, (tuple, list, range, np.ndarray))
        and all(FINITE.accepts(power) and power != 0 for power in value)
        and len(set(value)) == len(value)
    ),
)
# The values of a block, and of its powers, stay in the cache.
_BLOCK_SIZE = 1 << 14


def _is_odd(power: float) -> bool:
    """Whether this is an odd power or an odd root, either of which keeps the sign."""
    return power % 2 == 1 or round(1 / power, 9) % 2 == 1


def _raised(X: Array, power: float) -> Array:
    if power == 3:
        return X * X * X
    if power == 1 / 3:
        return np.cbrt(X)
    if power in (-1, 0.5, 1, 2):  # which NumPy has quick routes for
        return X**power
    if _is_odd(power):
        return np.copysign(np.abs(X) ** power, X)
    return (np.abs(X) if power % 2 == 0 else X) ** power


class PowerFeatures(Transformer):
    """Make powers, roots and a shifted logarithm of each column, with no products between columns.

    The result has every column at the first power, then at the next, and the logarithms last.
    A negative value has whole powers and odd roots. A value outside a function's domain is an
    error, and NaN stays NaN.

    Parameters
    ----------
    powers : sequence of float, default=(1, 2)
        1 is the column itself, 0.5 its square root, and -1 its reciprocal. It may be empty.
    log_offset : float, optional
        If given, also make ``log(x + log_offset)``. Sparse input needs positive powers, and an
        offset of 1 or none, so that zeros stay zeros.

    Attributes
    ----------
    n_output_features_ : int
    n_features_in_ : int
    feature_names_in_ : ndarray of shape (n_features_in_,)
        Only after a fit on a frame with text column names.

    Examples
    --------
    >>> from fastml.preprocessing import PowerFeatures
    >>> expansion = PowerFeatures([0.5, 1, 3], log_offset=1)
    >>> expansion.fit_transform([[4.0]]).round(2)
    array([[ 2.  ,  4.  , 64.  ,  1.61]])
    >>> expansion.get_feature_names_out(["area"]).tolist()
    ['area^0.5', 'area', 'area^3', 'log(area + 1)']
    """

    _rules: ClassVar[dict[str, Rule]] = {"powers": _POWERS, "log_offset": NONE | FINITE}

    def __init__(self, powers: Any = (1, 2), *, log_offset: float | None = None) -> None:
        self.powers = powers
        self.log_offset = log_offset

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = _POWERS.accepts(self.powers) and self._keeps_zeros()
        return tags

    @fitting
    def fit(self, X: Data, y: Data = None) -> Self:
        """Record the columns of X. `y` is ignored."""
        if not self._exponents():
            raise ValueError("PowerFeatures would make no columns. Give a power or a log_offset.")
        self._columns(self._start_fit(X))
        self.n_output_features_ = len(self._exponents()) * self.n_features_in_
        return self

    def transform(self, X: Data) -> Matrix:
        """The powers and logarithms of each column of X."""
        values, exponents = self._columns(self._read(X)), self._exponents()
        if not isinstance(values, np.ndarray):
            parts = [_with_values(values, self._apply(values.data, each)) for each in exponents]
            return in_format_of(X, sparse.hstack(parts, "csr"))
        n, width = values.shape
        # Each function fills one contiguous part of a Fortran-ordered result.
        out = allocate((n, len(exponents) * width), values.dtype, "F")
        rows = max(_BLOCK_SIZE // width, 64)
        for start in range(0, n, rows):
            block = np.asfortranarray(values[start : start + rows])
            for j, exponent in enumerate(exponents):
                part = out[start : start + rows, j * width : (j + 1) * width]
                part[:] = self._apply(block, exponent)
        return out

    def inverse_transform(self, X: Data) -> Matrix:
        """Undo ``transform``. If there are only even powers, the values come back positive."""
        self._require_fitted()
        values = self._columns(self._read_result(X, self.n_output_features_))
        exponents, width = self._exponents(), self.n_features_in_
        best = min(exponents, key=lambda each: (each != 1, each != 0 and each % 2 == 0, each == 0))
        values = values[:, exponents.index(best) * width :][:, :width]
        if isinstance(values, np.ndarray):
            return self._apply(values, best, inverse=True)
        return in_format_of(X, _with_values(values, self._apply(values.data, best, inverse=True)))

    def get_feature_names_out(self, input_features: Data = None) -> Array:
        """Names such as "a^2", from the given names of the inputs or those seen in ``fit``."""
        names = self._input_names(input_features)
        return np.array([self._name(name, p) for p in self._exponents() for name in names], object)

    def _exponents(self) -> list[float]:
        """The powers, with 0 standing for the logarithm."""
        return [*map(float, self.powers), *([] if self.log_offset is None else [0.0])]

    def _keeps_zeros(self) -> bool:
        return min(self.powers, default=1) > 0 and self.log_offset in (None, 1)

    def _columns(self, X: Matrix) -> Matrix:
        if not isinstance(X, np.ndarray) and not self._keeps_zeros():
            raise ValueError(
                "Sparse input needs positive powers and a log_offset of 1 or None, which keep its "
                "zeros. Change those, or pass X.toarray()."
            )
        finite_moments(X := as_columns(X))
        return X

    def _name(self, name: str, exponent: float) -> str:
        if exponent:
            return name if exponent == 1 else f"{name}^{exponent:g}"
        offset = float(self.log_offset or 0)
        shift = f" {'-' if offset < 0 else '+'} {abs(offset):g}" if offset else ""
        return f"log({name}{shift})"

    def _apply(self, X: Array, exponent: float, inverse: bool = False) -> Array:
        offset = float(self.log_offset or 0)
        try:
            with np.errstate(all="raise", under="ignore"):
                if exponent:
                    return _raised(X, 1 / exponent if inverse else exponent)
                if offset == 1:
                    return np.expm1(X) if inverse else np.log1p(X)
                return np.exp(X) - offset if inverse else np.log(X + offset)
        except FloatingPointError as error:
            what = ("The inverse of " if inverse else "") + self._name("x", exponent)
            raise ValueError(
                f"{what} is not a finite {X.dtype} for some values of X ({error}). Shift or "
                "scale X, or choose other powers or another log_offset."
            ) from None


def _with_values(X: Matrix, values: Array) -> Matrix:
    return sparse.csr_array((values, X.indices, X.indptr), shape=X.shape)
