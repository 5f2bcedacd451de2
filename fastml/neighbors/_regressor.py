"""Regression by the neighbours' mean."""

from typing import Self

import numpy as np

from fastml._core.checks import SOME, Check
from fastml._core.estimator import fitting
from fastml._core.inputs.arrays import Array, Data, precision_of
from fastml._core.inputs.targets import as_targets, as_values
from fastml._core.scoring import Regressor
from fastml.neighbors._predictor import NeighborsPredictor


class KNeighborsRegressor(Regressor, NeighborsPredictor):
    """Predict the mean target of the nearest training rows.

    Parameters
    ----------
    n_neighbors : int, default=5
    weights : "uniform", "distance" or function, default="uniform"
        As for `KNeighborsClassifier`.
    algorithm, leaf_size, p, metric, metric_params, n_jobs
        As for `NearestNeighbors`.

    Attributes
    ----------
    effective_metric_, effective_metric_params_, n_samples_fit_, n_features_in_, feature_names_in_
        As for `NearestNeighbors`.

    Examples
    --------
    >>> from fastml.neighbors import KNeighborsRegressor
    >>> KNeighborsRegressor(2).fit([[0], [1], [9]], [10, 20, 90]).predict([[0.4]])
    array([15.])
    """

    @fitting
    def fit(self, X: Data, y: Data) -> Self:
        """Keep the rows and their targets. A C-ordered float X is not copied, so do not change it.

        Parameters
        ----------
        X : array, sparse matrix or frame of shape (n, d), or (n, n) if precomputed
        y : array of shape (n,) or (n, n_outputs)

        Returns
        -------
        self
        """
        self._store_rows(X)
        y = as_targets(y, self.n_samples_fit_)
        self._y = as_values(y).astype(precision_of(y), copy=False)
        return self

    def predict(self, X: Data) -> Array:
        """The weighted mean target of each row's neighbours.

        Parameters
        ----------
        X : array, sparse matrix or frame of shape (m, n_features_in_), or None
            None predicts each training row from the others.

        Returns
        -------
        ndarray of shape (m,) or (m, n_outputs)
        """
        self._require_fitted()
        y = self._y.reshape(len(self._y), -1)
        count, batches = self._weighted_neighbours(X, y.shape[1], 0)
        means = np.empty((count, y.shape[1]), y.dtype)
        for part, indices, weights in batches:
            targets = y.take(indices, axis=0)
            if weights is None:
                means[part] = np.einsum("qko->qo", targets, dtype=np.float64) / indices.shape[1]
            else:
                shares = weights / weights.sum(axis=1, keepdims=True)
                means[part] = np.einsum("qko,qk->qo", targets, shares)
        return means.reshape(-1, *self._y.shape[1:])

    def _reopen(self, check: Check) -> None:
        super()._reopen(check)
        check.array(np.floating, (self.n_samples_fit_, SOME)[: max(np.ndim(self._y), 1)], "_y")
