"""Rows divided among centres."""

import numpy as np

from fastml._core.inputs.arrays import Array, Matrix
from fastml._core.ranking import top_places
from fastml._kernels.assign import Assigner
from fastml._kernels.moments import Moments
from fastml.cluster._centres import squared_distances, threads_to_assign

# Each recount starts from a mean that is better by many digits, so a few always suffice.
_MOST_RECOUNTS = 8


class Clusters:
    """The rows of X divided among centres, with each cluster's moments."""

    def __init__(
        self, X: Matrix, weights: Array | None, centres: Array, *, repeated: bool = True
    ) -> None:
        self._X, self._weights = X, weights
        self._threads = threads_to_assign(X, len(centres))
        self._assigner = Assigner(X, len(centres), repeated, self._threads)
        self.moments = Moments(centres)
        self.labels = np.full(X.shape[0], -1, np.intc)

    def assign(self, centres: Array) -> Array:
        """Give each row to its nearest centre, and return the clusters left empty."""
        self._assigner.assign(centres)
        self.relabel(self._assigner.labels)
        return np.flatnonzero(self.moments.counts == 0)

    def relabel(self, labels: Array) -> None:
        self.moments.move(self._X, self._weights, self.labels, labels, self._threads)
        for _ in range(_MOST_RECOUNTS):
            if not (cleared := self.moments.clear_inexact()):
                break
            self.labels[np.isin(self.labels, cleared, kind="table")] = -1
            self.moments.move(self._X, self._weights, self.labels, labels, self._threads)

    def farthest(self, count: int, centres: Array) -> tuple[Array, Array]:
        """Up to `count` rows that are not at their centres, farthest first, and their distances."""
        distances = squared_distances(self._X, centres, self.labels, self._threads)
        if self._weights is not None:
            distances[self._weights == 0] = 0
        rows = top_places(distances, count)
        rows = rows[distances[rows] > 0]
        return rows, distances[rows]

    def reseed(self, empty: Array, centres: Array) -> None:
        """Give each empty cluster one of the rows that lie farthest from their centres."""
        rows, labels = self.farthest(len(empty), centres)[0], self.labels.copy()
        labels[rows] = empty[: len(rows)]
        self.relabel(labels)
