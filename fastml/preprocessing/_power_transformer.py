"""The Box-Cox and Yeo-Johnson transforms, with each column's power fitted by maximum likelihood.

With v the signed logarithm that the kernel defines and z the curve at power p, the log-likelihood
of a row is ``(p - 1) * mean(v) - log(var(z)) / 2``, up to a constant. It is concave in p.
"""

import math
import warnings
from typing import Any, ClassVar, Self

import numpy as np
from scipy.optimize import fminbound
from scipy.special import exprel
from sklearn.base import OneToOneFeatureMixin

from fastml._core.checks import Check
from fastml._core.estimator import fitting
from fastml._core.inputs.arrays import Array, Data, Matrix, require_dense
from fastml._core.maths.columns import column_moments
from fastml._core.rules import BOOLEAN, Rule, one_of
from fastml._core.runtime.progress import Progress
from fastml._core.runtime.threads import threads_for
from fastml._kernels.power_curves import Direction, Spread, bend
from fastml.preprocessing._base import (
    Transformer,
    allocate,
    as_columns,
    finite_moments,
    refuse_overflow,
    result_for,
)

# Columns whose logarithms are taken together, so that a cache line of X is read once.
_BATCH = 8
# The squares of exponentials up to this can be summed in float64.
_MOST_EXPONENT = 340.0


def _yeo_johnson_bounds(low: float, high: float, limits: np.finfo) -> tuple[float, float]:
    """The powers at which values 20 times the largest seen still have a variance in range."""
    reach = math.log1p(20 * min(max(-low, high, 1e-150), 1e300))
    log_eps = math.log(limits.eps)
    least = (math.log(limits.tiny) - log_eps) / 2 / reach
    most = (math.log(limits.max) + log_eps) / 2 / reach
    if low >= 0:
        return least, most
    if high < 0:
        return 2 - most, 2 - least
    return min(max(2 - most, least), 1), max(min(2 - least, most), 1)


def _box_cox_bounds(low: float, high: float, limits: np.finfo) -> tuple[float, float]:
    """The powers at which the values seen stay well within range."""
    room = math.log(limits.max / 1e4)
    most = 2 * _MOST_EXPONENT / max(math.log(high) - math.log(low), 1e-15)
    return (
        max(-most, room / math.log(low) if low < 1 else -most),
        min(most, room / math.log(high) if high > 1 else most),
    )


class PowerTransformer(OneToOneFeatureMixin, Transformer):
    """Bend each column with the power that makes it most like a Gaussian.

    Parameters
    ----------
    method : "yeo-johnson" or "box-cox", default="yeo-johnson"
        Box-Cox needs values above 0.
    standardize : bool, default=True
        Whether to give the results a mean of 0 and a variance of 1.
    copy : bool, default=True
        If False, a writable, contiguous float array is transformed in place.

    Attributes
    ----------
    lambdas_ : ndarray of shape (n_features_in_,)
        Each column's power: 1 if it is constant or all NaN.
    n_features_in_ : int
    feature_names_in_ : ndarray of shape (n_features_in_,)
        Only after a fit on a frame with text column names.

    Examples
    --------
    >>> from fastml.preprocessing import PowerTransformer
    >>> bent = PowerTransformer("box-cox").fit_transform([[1], [10], [100], [1000]])
    >>> bent.ravel().round(2)
    array([-1.34, -0.45,  0.45,  1.34])
    """

    _rules: ClassVar[dict[str, Rule]] = {
        "method": one_of("yeo-johnson", "box-cox"),
        "standardize": BOOLEAN,
        "copy": BOOLEAN,
    }

    def __init__(
        self, method: str = "yeo-johnson", *, standardize: bool = True, copy: bool = True
    ) -> None:
        self.method = method
        self.standardize = standardize
        self.copy = copy

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.positive_only = self.method == "box-cox"
        return tags

    @fitting
    def fit(self, X: Data, y: Data = None) -> Self:
        """Find each column's power, leaving out NaN. `y` is ignored."""
        X = self._columns(self._start_fit(X))
        self._offset = float(self.method == "yeo-johnson")
        low, high = self._seen = self._ranges(X)
        n, width = X.shape
        # Logarithms are taken relative to a pivot in the column, and so keep an offset's digits.
        if self._offset:
            self._pivots = np.nan_to_num(np.clip(0, low, high))
        else:
            self._pivots = np.where(low < high, np.sqrt(low) * np.sqrt(high), np.fmax(low, 1e-300))
        self.lambdas_, self._means = np.ones(width), np.zeros(width)
        self._gains = self._offset + np.abs(self._pivots)
        curves, logs = self._curves(standardize=True), allocate((n, min(_BATCH, width)), float, "F")
        limits = np.finfo(float if self.standardize else X.dtype)
        bounds = _yeo_johnson_bounds if self._offset else _box_cox_bounds
        with Progress(type(self).__name__, width, "column") as progress:
            for j in range(width):
                if j % _BATCH == 0:
                    batch = slice(j, j + _BATCH)
                    self._bend(X[:, batch], logs, curves[batch], Direction.LOGARITHMS)
                if low[j] < high[j]:
                    self._fit_column(j, logs[:, j % _BATCH], bounds(low[j], high[j], limits))
                progress.advance(1)
        if not self.standardize:
            self._warn_if_flattened(X.dtype)
        return self

    def fit_transform(self, X: Data, y: Data = None) -> Array:
        """``fit`` and then ``transform``."""
        return self.fit(X).transform(X)

    def transform(self, X: Data) -> Array:
        """Bend each column of X. NaN stays NaN."""
        X = self._columns(matrix := self._read(X))
        curves = self._curves(self.standardize)
        refuse_overflow(self._bent(self._ranges(X), curves, X.dtype))
        out = result_for(X, matrix, self.copy)
        self._bend(X, out, curves, Direction.FORWARD)
        return out

    def inverse_transform(self, X: Data) -> Array:
        """Undo ``transform``. A value that no input gives becomes NaN, with a warning."""
        self._require_fitted()
        X = self._columns(matrix := self._read_result(X, self.n_features_in_))
        present, curves = finite_moments(X).weight, self._curves(self.standardize)
        out = result_for(X, X, copy=True)
        self._bend(X, out, curves, Direction.INVERSE)
        # A steep curve, as for a rare flag, rounds its extreme onto the limit that has no inverse.
        ends = self._bent(self._seen, curves, X.dtype)
        for value, end in zip(self._seen, np.where(ends[0] < ends[1], ends, np.nan), strict=True):
            np.copyto(out, value, where=end == X)
        found = column_moments(out)
        endless = np.isinf(found.low) | np.isinf(found.high)
        if len(lost := np.flatnonzero((found.weight < present) | endless)):
            warnings.warn(
                f"Some values in columns {lost.tolist()} are beyond what the transform can give, "
                "so their inverse is NaN or infinite. Clip them to the range of its results.",
                stacklevel=2,
            )
        if not self.copy and X is matrix and X.flags.writeable:
            X[:] = out  # Only now, because the warning may have been raised as an error.
            return X
        return out

    def _warn_if_flattened(self, dtype: Any) -> None:
        low, high = self._bent(self._seen, self._curves(standardize=False), dtype)
        flat = high - low <= 100 * np.finfo(dtype).eps * np.abs(high)
        if len(lost := np.flatnonzero(flat & (self.lambdas_ != 1))):
            warnings.warn(
                f"Columns {lost.tolist()} are narrow and far from 0, and their most likely powers "
                "round nearly all their values to one. Use standardize=True, or centre them first.",
                stacklevel=5,
            )

    def _columns(self, X: Matrix) -> Array:
        return as_columns(require_dense(X, "PowerTransformer"))

    def _ranges(self, X: Array) -> Array:
        moments = finite_moments(X)
        if not self._offset and (refused := moments.low <= 0).any():
            raise ValueError(
                f"Negative values in data, or zeros: column {refused.argmax()} has "
                f"{moments.low[refused][0]:g}, and the Box-Cox transformation can only be applied "
                "to strictly positive data. Use method='yeo-johnson'."
            )
        return np.array([moments.low, moments.high])

    def _mirrored(self, power: Any) -> Any:
        """The power of the curve's lower side."""
        return 2 * self._offset - power

    def _fit_column(self, j: int, logs: Array, bounds: tuple[float, float]) -> None:
        if math.isnan(mean := logs.sum() / len(logs)):
            mean = (logs := logs[~np.isnan(logs)]).mean()
        spread = Spread(logs, mean, threads_for(8 * len(logs)))

        def cost(power: float) -> float:
            variance = spread.moments(power, self._mirrored(power))[1]
            return math.log(variance) / 2 - power * mean if 0 < variance < math.inf else 1e300

        power = fminbound(cost, *bounds, xtol=1e-8)
        centre, variance = spread.moments(power, self._mirrored(power))
        if not math.isfinite(variance):
            raise ValueError(
                f"Column {j} of X has no power at which float64 can hold its variance. "
                "Divide it by a large constant first."
            )
        if variance > 0:
            self.lambdas_[j], self._means[j], self._gains[j] = power, centre, variance**-0.5

    def _curves(self, standardize: bool) -> Array:
        """For each column: the power, pivot, gain and level above 0 and below, and its middle."""
        above = np.asarray(self.lambdas_, float)
        below, zero = self._mirrored(above), np.zeros(self.n_features_in_)
        pivot, gain, level = zero + 1 - self._offset, zero + 1, zero
        if standardize:
            pivot, gain, level = self._pivots, self._gains, -self._gains * self._means
        far_gain, far_level = gain, level - (0 if self._offset else np.inf)
        if standardize and self._offset:
            # The side without the pivot meets the other at 0, with the same slope.
            power, v = np.where(pivot < 0, below, above), -np.log1p(np.abs(pivot))
            far_gain = gain * np.exp(power * v)
            far_level = level + np.sign(pivot) * gain * v * exprel(power * v)
        near, far = np.array([np.abs(pivot), gain, level]), np.array([zero, far_gain, far_level])
        upper, lower = np.where(pivot < 0, far, near), np.where(pivot < 0, near, far)
        lower[1] *= -1
        return np.array([above, *upper, below, *lower, far_level]).T.copy()

    def _bent(self, rows: Array, curves: Array, dtype: Any) -> Array:
        self._bend(rows, out := np.empty(rows.shape, dtype), curves, Direction.FORWARD)
        return out

    def _bend(self, X: Array, out: Array, curves: Array, direction: Direction) -> None:
        bend(X, out, curves, self._offset, direction, threads_for(8 * X.size))

    def _reopen(self, check: Check) -> None:
        super()._reopen(check)
        check.numbers((self.n_features_in_,), "lambdas_", "_pivots", "_means", "_gains")
        check.array(np.float64, (2, self.n_features_in_), "_seen")
        check.that(self._offset in (0, 1), "its method is unknown")
