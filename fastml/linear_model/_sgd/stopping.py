"""When each model of a stochastic fit stops, and the rows that may be held out to judge it."""

import numpy as np

from fastml._core.inputs.arrays import Array, take_rows
from fastml.linear_model._base import linear_scores
from fastml.linear_model._descent_inputs import Rows
from fastml.linear_model._sgd.models import Weights

_SMALLEST_ADAPTIVE_RATE = 1e-6


class Patience:
    """Counts, for each model, the epochs in a row that did not beat its best cost by `tol`."""

    def __init__(self, count: int, tol: float, limit: int, adaptive: bool) -> None:
        self._tol, self._limit, self._adaptive = tol, limit, adaptive
        self._best, self._stale = np.full(count, np.inf), np.zeros(count, int)

    def review(self, costs: Array, rates: Array) -> None:
        """Cut the rates of the models that have run out of patience: by five, or to zero."""
        self._stale = np.where(costs > self._best - self._tol, self._stale + 1, 0)
        self._best = np.minimum(self._best, costs)
        if (spent := self._stale >= self._limit).any():
            slower = self._adaptive & (rates > _SMALLEST_ADAPTIVE_RATE)
            rates[spent] = np.where(slower, rates / 5, 0)[spent]
            self._stale[spent] = 0


class Validation:
    """Held-out rows. `labels` has each model's positive class, or is None for a regression."""

    def __init__(self, rows: Rows, held: Array, labels: Array | None) -> None:
        self._X, self._y = take_rows(rows.X, held), rows.y[held, None]
        self._positive = None if labels is None else self._y == labels
        self._weights = None if rows.weights is None else rows.weights[held]

    def costs(self, model: Weights) -> Array:
        """One minus each model's accuracy, or one minus R²."""
        scores = linear_scores(self._X, *model)
        if self._positive is not None:
            return self._mean((scores > 0) != self._positive)
        variance = self._mean((self._y - self._mean(self._y)) ** 2)
        return self._mean((scores - self._y) ** 2) / (variance.item() or 1)

    def _mean(self, values: Array) -> Array:
        return np.average(values, axis=0, weights=self._weights)
