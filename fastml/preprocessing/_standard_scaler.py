"""The z-score."""

from typing import Any, ClassVar, Self

import numpy as np
from sklearn.callback import CallbackSupportMixin

from fastml._core.estimator import fitting
from fastml._core.inputs.arrays import Data, Matrix
from fastml._core.maths.columns import ColumnMoments
from fastml._core.rules import BOOLEAN, Rule
from fastml._core.runtime.progress import Iterations
from fastml.preprocessing._scaler import Affine, WeightedScaler, usable_scale


class StandardScaler(CallbackSupportMixin, WeightedScaler):
    """Give each column a mean of 0 and a variance of 1.

    Parameters
    ----------
    copy : bool, default=True
        If False, a writable, contiguous float array or a CSR or CSC matrix is scaled in place.
    with_mean : bool, default=True
        Whether to subtract the mean. Sparse input needs False.
    with_std : bool, default=True
        Whether to divide by the standard deviation.

    Attributes
    ----------
    mean_ : ndarray of shape (n_features_in_,) or None
        None if both `with_mean` and `with_std` are False.
    var_ : ndarray of shape (n_features_in_,) or None
        None without `with_std`.
    scale_ : ndarray of shape (n_features_in_,) or None
        The standard deviation, or 1 for a constant column. None without `with_std`.
    n_samples_seen_ : float or ndarray of shape (n_features_in_,)
        The weight of the rows so far: one for each column if NaN makes them differ.
    n_features_in_ : int
    feature_names_in_ : ndarray of shape (n_features_in_,)
        Only after a fit on a frame with text column names.

    Examples
    --------
    >>> from fastml.preprocessing import StandardScaler
    >>> scaler = StandardScaler().fit([[1, 7], [5, 7]])
    >>> scaler.transform([[9, 8]])
    array([[3., 1.]])
    """

    _rules: ClassVar[dict[str, Rule]] = WeightedScaler._rules | {
        "with_mean": BOOLEAN,
        "with_std": BOOLEAN,
    }
    _sparse_cure = "Cannot center sparse matrices: pass with_mean=False, or X.toarray()."

    mean_: Any
    scale_: Any

    def __init__(self, *, copy: bool = True, with_mean: bool = True, with_std: bool = True) -> None:
        self.copy = copy
        self.with_mean = with_mean
        self.with_std = with_std

    def fit(self, X: Data, y: Data = None, sample_weight: Data = None, **params: Any) -> Self:
        """Measure each column of X, leaving out NaN and rows of zero weight.

        `y` and `params` are for callbacks alone.
        """
        self._learn(X, y, sample_weight, False, params)
        return self

    def partial_fit(
        self, X: Data, y: Data = None, sample_weight: Data = None, **params: Any
    ) -> Self:
        """Add the rows of X to those measured so far. `y` and `params` are for callbacks alone."""
        self._learn(X, y, sample_weight, True, params)
        return self

    def transform(self, X: Data, copy: bool | None = None) -> Matrix:
        """Standardise each column of X. NaN stays NaN. `copy` overrides the parameter."""
        return self._forward(X, self.copy if copy is None else copy)

    def inverse_transform(self, X: Data, copy: bool | None = None) -> Matrix:
        """Undo ``transform``. `copy` overrides the parameter."""
        return self._backward(X, self.copy if copy is None else copy)

    @fitting
    def _learn(
        self, X: Data, y: Data, sample_weight: Data, resume: bool, params: Any = None
    ) -> None:
        with Iterations(self, X, y, sample_weight, 0, keywords=params):
            self._measure(X, sample_weight, resume)

    def _publish(self, moments: ColumnMoments, n_rows: int, dtype: Any) -> None:
        seen = moments.weight
        # Equal weights, summed in another order, differ in their last digits.
        self.n_samples_seen_ = seen[0] if np.ptp(seen) <= 1e-13 * seen[0] else seen
        self.mean_ = moments.mean if self.with_mean or self.with_std else None
        self.var_ = moments.variance if self.with_std else None
        self.scale_ = usable_scale(moments.scale, moments) if self.with_std else None

    def _affine(self) -> Affine:
        return Affine(self.mean_ if self.with_mean else 0.0, self.scale_ if self.with_std else 1.0)

    def _keeps_zeros(self) -> bool:
        return not self.with_mean
