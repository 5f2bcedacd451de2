"""Anomalies as the rows to which one Gaussian gives a low density."""

import math
from functools import cached_property
from numbers import Real
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import OutlierMixin

from fastml._core.checks import Check
from fastml._core.dask.block_quantiles import quantile
from fastml._core.dask.blocks import Blocks, gathered, mapped, refuse_option
from fastml._core.estimator import Estimator, fitting
from fastml._core.inputs.arrays import (
    Array,
    Data,
    Matrix,
    as_doubles,
    as_floats,
    require_dense,
)
from fastml._core.inputs.targets import as_targets
from fastml._core.maths.columns import column_moments
from fastml._core.maths.gaussians import Gaussians, whiteners_of
from fastml._core.maths.gram import gram
from fastml._core.rules import (
    FINITE_NOT_NEGATIVE,
    FINITE_POSITIVE,
    NONE,
    Rule,
    integer,
    one_of,
)
from fastml._core.runtime.memory import require_memory
from fastml._core.runtime.threads import serial_blas
from fastml._kernels.gaussians import FARTHEST_SQUARED
from fastml.anomaly._bends import Logarithms, Powers
from fastml.metrics import best_threshold, f1_score

_BENDS: dict[str, Any] = {"log": Logarithms, "power": Powers}
_SHARE = Rule(
    "above 0 and at most 0.5", lambda value: isinstance(value, Real) and 0 < float(value) <= 0.5
)
# A constant column's standard deviation, as a share of its value: above float32's rounding.
_LEAST_SPREAD = 1e-6
# Bent values are made about this many at a time.
_BLOCK_SIZE = 1 << 16


def _anomalies_in(y: Data, n_rows: int) -> Array:
    labels = as_targets(y, n_rows, "y_val")
    if labels.ndim == 1 or labels.shape[1] == 1:
        for anomalous, normal in (1, 0), (-1, 1):
            marked, unmarked = labels.ravel() == anomalous, labels.ravel() == normal
            if marked.any() and unmarked.any() and (marked | unmarked).all():
                return marked
    raise ValueError(
        "y_val must have both anomalies and normal rows, marked as True and False, as 1 and 0, "
        "or as -1 and 1, and no other values."
    )


def _bent(X: Array, bend: Any) -> Array:
    require_memory(8 * X.size, "The bent columns", "Pass fewer rows.")
    bent, step = np.empty(X.shape), 1 + _BLOCK_SIZE // X.shape[1]
    for start in range(0, len(X), step):
        bent[start : start + step] = bend.transform(X[start : start + step])
    return bent


class GaussianAnomalyDetector(OutlierMixin, Estimator):
    """Fit a Gaussian to normal rows, and flag the rows whose density is below epsilon.

    Parameters
    ----------
    covariance_type : "diag" or "full", default="diag"
        A Gaussian for each column, or one with a covariance matrix, which also notices unusual
        combinations of usual values.
    contamination : float, default=0.01
        Without `epsilon`, the threshold flags this share of the training rows.
    epsilon : float, optional
        The density below which a row is an anomaly. ``select_epsilon`` finds one from labels.
    ddof : int, default=0
        Variances are sums of squares over ``m - ddof``, for m rows.
    reg_covar : float, default=0.0
        Added to every variance.
    feature_transform : "log" or "power", optional
        First bend each column towards a Gaussian shape: with the shifted logarithm that removes
        its skew, or with the most likely Yeo-Johnson power. The attributes and the densities are
        then those of the bent columns. Not for sparse input.

    Attributes
    ----------
    mean_ : ndarray of shape (n_features_in_,)
    var_ : ndarray of shape (n_features_in_,)
    covariance_ : ndarray of shape (n_features_in_, n_features_in_)
        Only if `covariance_type` is "full".
    offset_ : float
        The logarithm of epsilon.
    epsilon_ : float
        It may round to 0 with many columns, which does no harm: decisions use `offset_`.
    f1_ : float
        Only after ``select_epsilon``: the F1 on its rows.
    n_features_in_ : int
    feature_names_in_ : ndarray of shape (n_features_in_,)
        Only after a fit on a frame with text column names.

    Examples
    --------
    >>> from fastml.anomaly import GaussianAnomalyDetector
    >>> detector = GaussianAnomalyDetector().fit([[1, 10], [3, 10], [1, 30], [3, 30]])
    >>> detector.select_epsilon([[2, 25], [4, 20], [2, 90]], [0, 0, 1]).f1_
    1.0
    >>> detector.predict([[2, 15], [12, 30]]).tolist()
    [1, -1]
    >>> detector.explain([[12, 30]], relative=True)
    array([[-50. ,  -0.5]])
    """

    _rules: ClassVar[dict[str, Rule]] = {
        "covariance_type": one_of("diag", "full"),
        "contamination": _SHARE,
        "epsilon": NONE | FINITE_POSITIVE,
        "ddof": integer(0),
        "reg_covar": FINITE_NOT_NEGATIVE,
        "feature_transform": NONE | one_of(*_BENDS),
    }
    _caches = ("_gaussian",)
    _fits_blocks = True

    def __init__(
        self,
        covariance_type: str = "diag",
        contamination: float = 0.01,
        epsilon: float | None = None,
        *,
        ddof: int = 0,
        reg_covar: float = 0.0,
        feature_transform: str | None = None,
    ) -> None:
        self.covariance_type = covariance_type
        self.contamination = contamination
        self.epsilon = epsilon
        self.ddof = ddof
        self.reg_covar = reg_covar
        self.feature_transform = feature_transform

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = self.feature_transform is None
        return tags

    @property
    def epsilon_(self) -> float:
        with np.errstate(over="ignore"):
            return float(np.exp(self.offset_))

    @fitting
    def fit(self, X: Data, y: Data = None) -> Self:
        """Fit the Gaussian to rows that are all, or nearly all, normal. `y` is ignored."""
        X = as_floats(self._start_fit(X), whole=True)
        if (n := X.shape[0]) <= max(self.ddof, 1):
            raise ValueError(
                f"A variance with ddof={self.ddof} needs more rows than n_samples={n}."
            )
        self._bend: Any = None
        if self.feature_transform == "power" and isinstance(X, Blocks):
            raise refuse_option(self, "feature_transform='power'", "Use 'log'.")
        if self.feature_transform is not None:
            self._bend = _BENDS[self.feature_transform]().fit(require_dense(X, "feature_transform"))
            X = self._bent(X)
        self._fit_gaussian(X, n / (n - self.ddof))
        if self.epsilon is None:
            self.offset_ = quantile(mapped(self._gaussian.log_density, X), self.contamination)
        else:
            self.offset_ = math.log(self.epsilon)
        return self

    def _fit_gaussian(self, X: Matrix, correction: float) -> None:
        if full := self.covariance_type == "full":
            moments = gram(X)
            self.mean_, covariance = moments.means, moments.products * (correction / moments.weight)
            variances = covariance.diagonal()
        else:
            columns = column_moments(X)
            self.mean_, variances = columns.mean, columns.variance * correction
        variances = variances + self.reg_covar
        floors = (_LEAST_SPREAD * np.where(np.abs(self.mean_) > 1e-140, self.mean_, 1)) ** 2
        self.var_ = np.where(variances > 1e-300, variances, floors)
        whiteners = 1 / np.sqrt(self.var_)[None]
        if full:
            np.fill_diagonal(covariance, self.var_)
            whiteners, lifts = whiteners_of(covariance[None])
            self.var_ *= 1 + lifts
            np.fill_diagonal(covariance, self.var_)
            self.covariance_ = covariance
        self._whiteners, self._gaussian = whiteners, Gaussians(self.mean_[None], whiteners)

    @cached_property
    def _gaussian(self) -> Gaussians:
        return Gaussians(self.mean_[None], self._whiteners)

    def _bent(self, X: Matrix) -> Matrix:
        if self._bend is None:
            return X
        return mapped(_bent, require_dense(X, "feature_transform"), self._bend)

    @fitting
    def select_epsilon(self, X_val: Data, y_val: Data) -> Self:
        """Move the threshold to where it has the best F1 on labelled rows, trying every cut.

        Of equally good cuts, the one that flags fewest rows wins. The threshold lies halfway
        between the log densities on either side of it.

        Parameters
        ----------
        X_val : array, sparse matrix or frame of shape (n, n_features_in_)
        y_val : array of shape (n,)
            An anomaly is True, or 1 among 0 and 1, or -1 among -1 and 1.

        Returns
        -------
        self
        """
        scores = gathered(self.score_samples(X_val))
        anomalies = _anomalies_in(y_val, len(scores))
        flagged = -best_threshold(anomalies, -scores)
        passed = scores.min(where=scores > flagged, initial=math.inf)
        halfway = flagged / 2 + passed / 2 if passed < math.inf else flagged
        self.offset_ = max(float(halfway), math.nextafter(flagged, math.inf))
        self.f1_ = float(f1_score(anomalies, scores < self.offset_))
        return self

    def score_samples(self, X: Data) -> Array:
        """The logarithm of the density at each row. The lower, the more anomalous."""
        X = self._bent(as_floats(self._read(X)))
        return self._gaussian.log_density(X)

    def decision_function(self, X: Data) -> Array:
        """Each row's score less `offset_`, which is negative for an anomaly."""
        return self.score_samples(X) - self.offset_

    def is_anomaly(self, X: Data) -> Array:
        """Whether each row's density is below epsilon."""
        return self.score_samples(X) < self.offset_

    def predict(self, X: Data) -> Array:
        """-1 for each anomaly, and 1 for each other row."""
        return 1 - 2 * self.is_anomaly(X)

    def explain(self, X: Data, *, relative: bool = False) -> Array:
        """Each column's share of each row's score. A row's shares add up to its score.

        With independent columns, a share is the log density of that column's value. With a full
        covariance, each pair of columns splits its term of the Mahalanobis distance equally.

        Parameters
        ----------
        X : array, sparse matrix or frame of shape (n, n_features_in_)
        relative : bool, default=False
            Subtract the shares at the mean. What is left does not depend on the columns' units,
            so the lowest in a row is the column most to blame.

        Returns
        -------
        ndarray of shape (n, n_features_in_)
        """
        X = self._bent(as_floats(self._read(X)))
        require_memory(24 * X.shape[0] * X.shape[1], "The shares", "Explain fewer rows.")
        gaps, (whitener,) = as_doubles(X) - self.mean_, self._whiteners
        with serial_blas(), np.errstate(over="ignore"):
            white = gaps @ whitener.T if whitener.ndim == 2 else gaps * whitener
            # A row beyond the distance at which scores stop is drawn in to it.
            far = np.einsum("ij,ij->i", white, white) > FARTHEST_SQUARED
            shrink = math.sqrt(FARTHEST_SQUARED) / np.hypot.reduce(abs(white[far]), axis=1)[:, None]
            white[far] *= shrink
            gaps[far] *= shrink
            gaps *= white @ whitener if whitener.ndim == 2 else white * whitener
        gaps /= -2
        if not relative:
            peaks = -np.log(self.var_) / 2
            gaps += peaks + (self._gaussian.constants - peaks.sum()) / len(peaks)
        return gaps

    def _reopen(self, check: Check) -> None:
        super()._reopen(check)
        width = self.n_features_in_
        check.array(np.floating, (width,), "mean_", "var_")
        shape = (1, width, width) if np.ndim(self._whiteners) == 3 else (1, width)
        check.array(np.float64, shape, "_whiteners")
        if self._bend is not None:
            check.instance(tuple(_BENDS.values()), "_bend")
            self._bend.check_for(check, width)
        check.number("offset_")
