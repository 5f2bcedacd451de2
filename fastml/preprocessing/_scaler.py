"""The base of the scalers: moments from one pass, then a shift and a scale for each column."""

import math
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
from scipy import sparse
from sklearn import get_config
from sklearn.base import OneToOneFeatureMixin

from fastml._core.checks import SOME, Check
from fastml._core.estimator import fitting
from fastml._core.inputs.arrays import Array, Data, Matrix, as_matrix, is_dense
from fastml._core.inputs.targets import weights_for
from fastml._core.maths.columns import ColumnMoments
from fastml._core.rules import BOOLEAN, Rule
from fastml._core.runtime.threads import threads_for
from fastml._kernels.rescaling import rescale
from fastml.preprocessing._base import (
    Transformer,
    allocate,
    as_columns,
    finite_moments,
    in_format_of,
    refuse_overflow,
    result_for,
)

UNBOUNDED = (-math.inf, math.inf)
# Values this close differ only by float64's rounding, as 0.3 and 0.1 + 0.2 do.
_ROUNDING = 4 * np.finfo(np.float64).eps


class Affine(NamedTuple):
    """``(x - subtract) / divide * multiply + add``. Subtracting first keeps an offset's digits."""

    subtract: Array | float = 0.0
    divide: Array | float = 1.0
    multiply: Array | float = 1.0
    add: Array | float = 0.0

    def inverse(self) -> "Affine":
        return Affine(self.add, self.multiply, self.divide, self.subtract)


def usable_scale(scale: Array, moments: ColumnMoments) -> Array:
    """`scale`, written over with 1 for the columns that are constant."""
    spread, rounding = moments.high - moments.low, np.abs(moments.high)
    rounding *= _ROUNDING
    flat = spread <= rounding
    if (
        not np.isfinite(scale.max())
        and (too_wide := ~np.isfinite(scale) & ~flat & (moments.weight > 0)).any()
    ):
        raise ValueError(
            f"The spread of column {too_wide.argmax()} of X is beyond what float64 can hold. "
            "Divide it by a large constant, or take its logarithm, first."
        )
    scale[flat | (scale == 0)] = 1
    return scale


class Scaler(OneToOneFeatureMixin, Transformer):
    _rules: ClassVar[dict[str, Rule]] = {"copy": BOOLEAN}
    _sparse_cure: ClassVar[str] = "Use MaxAbsScaler, which keeps zeros, or pass X.toarray()."
    _fits_blocks = True

    copy: bool
    _moments: Array

    @staticmethod
    def _as_matrix(X: Data) -> Matrix:
        """CSC stays CSC: converting it would take longer than scaling it."""
        if sparse.issparse(X) and X.format == "csc" and min(X.shape):
            return as_matrix(X.T).T
        return Transformer._as_matrix(X)

    def __sklearn_is_fitted__(self) -> bool:
        """A scaler may also be rebuilt by assigning its attributes, and then has no width."""
        return "scale_" in self.__dict__ or "mean_" in self.__dict__

    def _require_fitted(self) -> None:
        if not self.__sklearn_is_fitted__():
            super()._require_fitted()

    def _check_width(self, width: int) -> None:
        if "n_features_in_" in self.__dict__:
            super()._check_width(width)

    def _publish(self, moments: ColumnMoments, n_rows: int, dtype: Any) -> None:
        """Set the fitted attributes, after `n_rows` more rows of that dtype."""
        raise NotImplementedError

    def _affine(self) -> Affine:
        raise NotImplementedError

    def _bounds(self) -> tuple[float, float]:
        return UNBOUNDED

    def _keeps_zeros(self) -> bool:
        return False

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = self._keeps_zeros()
        return tags

    def fit(self, X: Data, y: Data = None) -> Self:
        """Measure each column of X, leaving out NaN. `y` is ignored."""
        self._learn(X, y, None, resume=False)
        return self

    def partial_fit(self, X: Data, y: Data = None) -> Self:
        """Add the rows of X to those measured so far. `y` is ignored."""
        self._learn(X, y, None, resume=True)
        return self

    def transform(self, X: Data) -> Matrix:
        """Scale each column of X. NaN stays NaN."""
        return self._forward(X, self.copy)

    def inverse_transform(self, X: Data) -> Matrix:
        """Undo ``transform``."""
        return self._backward(X, self.copy)

    @fitting
    def _learn(self, X: Data, y: Data, sample_weight: Data, resume: bool) -> None:
        self._measure(X, sample_weight, resume)

    def _measure(self, X: Data, sample_weight: Data, resume: bool) -> None:
        resume = resume and "_moments" in self.__dict__
        X = self._columns(self._read(X) if resume else self._start_fit(X))
        weights = weights_for(X, sample_weight)
        moments = finite_moments(X, weights)
        if resume:
            moments = ColumnMoments(*self._moments).merge(moments)
        self._moments = moments.stacked()
        with np.errstate(over="ignore"):
            self._publish(moments, X.shape[0], X.dtype)

    def _columns(self, X: Matrix) -> Matrix:
        if not is_dense(X) and not self._keeps_zeros():
            raise SparseInputError(
                f"{type(self).__name__} would shift the zeros of sparse input, and make it dense. "
                + self._sparse_cure
            )
        return as_columns(X)

    def _forward(self, X: Data, copy: bool) -> Matrix:
        return self._apply(X, self._read(X), self._affine(), self._bounds(), copy)

    def _backward(self, X: Data, copy: bool) -> Matrix:
        self._require_fitted()
        # The scaler of one column, such as a target, undoes any number of columns.
        width = getattr(self, "n_features_in_", 1)
        matrix = self._as_matrix(X) if width == 1 else self._read_result(X, width)
        return self._apply(X, matrix, self._affine().inverse(), UNBOUNDED, copy)

    def _apply(
        self, given: Data, matrix: Matrix, affine: Affine, bounds: tuple[float, float], copy: bool
    ) -> Matrix:
        X = self._columns(matrix)
        if isinstance(X, np.ndarray):
            if not copy:
                # An error must come before the user's values are overwritten.
                _require_finite(X, affine, bounds)
            out = result_for(X, matrix, copy)
            if rescale(X, out, affine, *bounds, threads_for(X.size // 2)) and copy:
                _require_finite(as_columns(matrix), affine, bounds)  # X may be `out`.
            return out
        values = _scaled_values(X, affine, bounds)
        if not copy and _can_overwrite(given, X) and not self._returns_frames():
            X.data[:] = values
            return given
        out = type(X)((values, X.indices.copy(), X.indptr.copy()), shape=X.shape)
        return in_format_of(given, out)

    def _returns_frames(self) -> bool:
        """Whether ``set_output`` asks for frames, and so will refuse a sparse result."""
        chosen = getattr(self, "_sklearn_output_config", {})
        return bool(chosen.get("transform", get_config()["transform_output"]) != "default")

    def _reopen(self, check: Check) -> None:
        super()._reopen(check)
        width = getattr(self, "n_features_in_", SOME)
        if "_moments" in self.__dict__:
            check.array(np.float64, (len(ColumnMoments._fields), width), "_moments")
        for term in self._affine():
            if np.size(term) != 1:
                check.numbers((width,), scale=term)


class WeightedScaler(Scaler):
    def fit(self, X: Data, y: Data = None, sample_weight: Data = None) -> Self:
        """Measure each column of X, leaving out NaN and rows of zero weight. `y` is ignored."""
        self._learn(X, y, sample_weight, resume=False)
        return self

    def partial_fit(self, X: Data, y: Data = None, sample_weight: Data = None) -> Self:
        """Add the rows of X to those measured so far. `y` is ignored."""
        self._learn(X, y, sample_weight, resume=True)
        return self


class SparseInputError(ValueError, TypeError):
    """Sparse input where a shift is asked for, for which scikit-learn raises either type."""


def _require_finite(X: Matrix, affine: Affine, bounds: tuple[float, float]) -> None:
    moments = finite_moments(X)
    extremes = np.array([moments.low, moments.high], X.dtype)
    rescale(extremes, extremes, affine, *bounds, 1)
    refuse_overflow(extremes)


def _scaled_values(X: Matrix, affine: Affine, bounds: tuple[float, float]) -> Array:
    """The results for the stored values of a sparse matrix."""
    values, source, terms = allocate(X.data.shape, X.dtype), X, affine
    if X.format == "csr" and X.nnz < X.shape[1] // 2:
        # Taken as one dense row, a few values do not pay for every column of a vocabulary.
        source = np.ascontiguousarray(X.data[None])
        terms = Affine(*(_at_entries(term, X) for term in affine))
    if X.nnz and rescale(source, values, terms, *bounds, threads_for(X.size // 2)):
        _require_finite(X, affine, bounds)
    return values


def _at_entries(term: Array | float, X: Matrix) -> Array | float:
    return term if isinstance(term, float) else np.broadcast_to(term, X.shape[1])[X.indices]


def _can_overwrite(given: Data, X: Matrix) -> bool:
    """Whether the stored values of X, a checked sparse matrix, are those that the user gave."""
    if not sparse.issparse(given) or given.format != X.format:
        return False
    return bool(X.data.flags.carray and np.may_share_memory(X.data, given.data))
