"""The scalers that divide by a column's range, or by its largest magnitude."""

import math
from numbers import Real
from typing import Any, ClassVar

import numpy as np

from fastml._core.maths.columns import ColumnMoments
from fastml._core.rules import BOOLEAN, Rule
from fastml.preprocessing._scaler import UNBOUNDED, Affine, Scaler, WeightedScaler, usable_scale

_INTERVAL = Rule(
    "a pair of finite numbers, with the minimum smaller than the maximum",
    lambda value: (
        isinstance(value, (tuple, list))
        and len(value) == 2
        and all(isinstance(end, Real) for end in value)
        and -math.inf < value[0] < value[1] < math.inf
    ),
)


class MinMaxScaler(Scaler):
    """Map the range of each column onto `feature_range`.

    Parameters
    ----------
    feature_range : (float, float), default=(0, 1)
    copy : bool, default=True
        If False, a writable, contiguous float array is scaled in place.
    clip : bool, default=False
        Whether to hold new values within `feature_range`.

    Attributes
    ----------
    data_min_, data_max_, data_range_ : ndarray of shape (n_features_in_,)
    scale_, min_ : ndarray of shape (n_features_in_,)
        The transform is ``X * scale_ + min_``. A constant column is taken to have a range of 1.
    n_samples_seen_ : int
    n_features_in_ : int
    feature_names_in_ : ndarray of shape (n_features_in_,)
        Only after a fit on a frame with text column names.

    Examples
    --------
    >>> from fastml.preprocessing import MinMaxScaler
    >>> MinMaxScaler().fit_transform([[10], [20], [50]]).ravel()
    array([0.  , 0.25, 1.  ])
    """

    _rules: ClassVar[dict[str, Rule]] = Scaler._rules | {
        "feature_range": _INTERVAL,
        "clip": BOOLEAN,
    }

    def __init__(
        self, feature_range: tuple[float, float] = (0, 1), *, copy: bool = True, clip: bool = False
    ) -> None:
        self.feature_range = feature_range
        self.copy = copy
        self.clip = clip

    def _publish(self, moments: ColumnMoments, n_rows: int, dtype: Any) -> None:
        low, high = map(float, self.feature_range)
        divisor = usable_scale(moments.high - moments.low, moments)
        scale = (high - low) / divisor
        self.n_samples_seen_ = getattr(self, "n_samples_seen_", 0) + n_rows
        self.data_min_, self.data_max_ = moments.low.astype(dtype), moments.high.astype(dtype)
        self.data_range_ = self.data_max_ - self.data_min_
        self.scale_ = scale.astype(dtype, copy=False)
        self.min_ = (low - moments.low * scale).astype(dtype, copy=False)
        self._exact = moments.low, divisor, high - low, low
        self._published = b"".join((self.scale_.data, self.min_.data))

    def _is_as_published(self) -> bool:
        published: Any = getattr(self, "_published", b"")
        scale, shift = np.ascontiguousarray(self.scale_), np.ascontiguousarray(self.min_)
        return bool(
            len(published) == scale.nbytes + shift.nbytes
            and published.startswith(scale)
            and published.endswith(shift)
        )

    def _affine(self) -> Affine:
        """`min_` has lost an offset's digits, so it is read only if the user has changed it."""
        if self._is_as_published():
            return Affine(*self._exact)
        return Affine(multiply=self.scale_, add=self.min_)

    def _bounds(self) -> tuple[float, float]:
        return (self.feature_range[0], self.feature_range[1]) if self.clip else UNBOUNDED


class MaxAbsScaler(Scaler):
    """Divide each column by its largest magnitude. Zeros stay zeros, so sparse input stays sparse.

    Parameters
    ----------
    copy : bool, default=True
        If False, a writable, contiguous float array or a CSR or CSC matrix is scaled in place.
    clip : bool, default=False
        Whether to hold new values between -1 and 1.

    Attributes
    ----------
    max_abs_ : ndarray of shape (n_features_in_,)
    scale_ : ndarray of shape (n_features_in_,)
        `max_abs_`, or 1 for a column of zeros.
    n_samples_seen_ : int
    n_features_in_ : int
    feature_names_in_ : ndarray of shape (n_features_in_,)
        Only after a fit on a frame with text column names.

    Examples
    --------
    >>> from fastml.preprocessing import MaxAbsScaler
    >>> MaxAbsScaler().fit_transform([[-4], [0], [2]]).ravel()
    array([-1. ,  0. ,  0.5])
    """

    _rules: ClassVar[dict[str, Rule]] = Scaler._rules | {"clip": BOOLEAN}

    def __init__(self, *, copy: bool = True, clip: bool = False) -> None:
        self.copy = copy
        self.clip = clip

    def _publish(self, moments: ColumnMoments, n_rows: int, dtype: Any) -> None:
        self.n_samples_seen_ = getattr(self, "n_samples_seen_", 0) + n_rows
        largest = np.negative(moments.low, dtype=dtype)
        self.max_abs_ = np.abs(np.maximum(largest, moments.high, out=largest), out=largest)
        self.scale_ = self.max_abs_ + (self.max_abs_ == 0)

    def _affine(self) -> Affine:
        return Affine(divide=self.scale_)

    def _bounds(self) -> tuple[float, float]:
        return (-1.0, 1.0) if self.clip else UNBOUNDED

    def _keeps_zeros(self) -> bool:
        return True


class MeanNormalizer(WeightedScaler):
    """Subtract each column's mean and divide by its range, which puts it between -1 and 1.

    Parameters
    ----------
    copy : bool, default=True
        If False, a writable, contiguous float array is scaled in place.

    Attributes
    ----------
    mean_, data_min_, data_max_ : ndarray of shape (n_features_in_,)
    scale_ : ndarray of shape (n_features_in_,)
        The range, or 1 for a constant column.
    n_samples_seen_ : int
    n_features_in_ : int
    feature_names_in_ : ndarray of shape (n_features_in_,)
        Only after a fit on a frame with text column names.

    Examples
    --------
    >>> from fastml.preprocessing import MeanNormalizer
    >>> MeanNormalizer().fit_transform([[0], [2], [10]]).ravel()
    array([-0.4, -0.2,  0.6])
    """

    def __init__(self, *, copy: bool = True) -> None:
        self.copy = copy

    def _publish(self, moments: ColumnMoments, n_rows: int, dtype: Any) -> None:
        self.n_samples_seen_ = getattr(self, "n_samples_seen_", 0) + n_rows
        self.mean_, self.data_min_, self.data_max_ = moments.mean, moments.low, moments.high
        self.scale_ = usable_scale(moments.high - moments.low, moments)

    def _affine(self) -> Affine:
        return Affine(self.mean_, self.scale_)
