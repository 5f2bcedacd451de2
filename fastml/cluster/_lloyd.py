"""Lloyd's algorithm: label each row with its nearest centre, move each centre to its rows' mean."""

from typing import NamedTuple

import numpy as np

from fastml._core.arrays import Array, Matrix, as_doubles, take_rows
from fastml._core.progress import Iterations
from fastml._kernels.assign import Assigner
from fastml._kernels.moments import Moments
from fastml.cluster._centres import require_finite, squared_distances, threads_to_assign

# Each recount starts from a mean that is better by many digits, so a few always suffice.
_MOST_RECOUNTS = 8


class Run(NamedTuple):
    centres: Array
    labels: Array
    inertia: float
    costs: list[float]
    occupied: int


class Clusters:
    """The rows of X divided among centres, with each cluster's moments."""

    def __init__(self, X: Matrix, weights: Array | None, centres: Array) -> None:
        self._X, self._weights = X, weights
        self._threads = threads_to_assign(X, len(centres))
        self._assigner = Assigner(X, len(centres), True, self._threads)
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

    def reseed(self, empty: Array, centres: Array) -> None:
        """Give each empty cluster one of the rows that lie farthest from their centres."""
        distances = squared_distances(self._X, centres, self.labels, self._threads)
        if self._weights is not None:
            distances[self._weights == 0] = 0
        least = np.partition(distances, -len(empty))[-len(empty)]
        rows = np.flatnonzero(distances >= least if least > 0 else distances > 0)
        rows = rows[np.argsort(-distances[rows], kind="stable")[: len(empty)]]
        labels = self.labels.copy()
        labels[rows] = empty[: len(rows)]
        self.relabel(labels)


def group_moments(X: Matrix, weights: Array | None, labels: Array) -> Moments:
    """The moments of given clusters, which are numbered from 0."""
    members = np.zeros(labels.max() + 1, np.intp)
    members[labels] = np.arange(len(labels))
    clusters = Clusters(X, weights, as_doubles(take_rows(X, members)))
    clusters.relabel(labels.astype(np.intc))
    return clusters.moments


def mean_variance(moments: Moments) -> float:
    """The weighted variance of the rows, averaged over the columns."""
    means, total = moments.means, moments.weights.sum()
    grand_mean = np.einsum("k,kj->j", moments.weights / total, means)
    return moments.cost(np.tile(grand_mean, (len(means), 1))) / total / means.shape[1]


def lloyd(
    X: Matrix,
    weights: Array | None,
    centres: Array,
    *,
    tol: float,
    drop_empty: bool,
    dtype: type[np.floating],
    iterations: Iterations,
) -> Run:
    """Iterate until the centres' squared shift is at most `tol` times the mean variance."""
    clusters = Clusters(X, weights, centres)
    tolerance = None
    for _ in range(iterations.limit):
        iterations.begin()
        empty = clusters.assign(centres)
        moments = clusters.moments
        cost = moments.cost(centres)
        require_finite(cost)
        if tolerance is None:
            tolerance = tol and tol * mean_variance(moments)
        if len(empty) and not drop_empty:
            clusters.reseed(empty, centres)
        settled = moments.shift(centres) <= tolerance
        centres = moments.means.copy()
        if len(empty) and drop_empty:
            centres = np.delete(centres, empty, axis=0)
            clusters = Clusters(X, weights, centres)
        stop = iterations.end(cost, cluster_centers_=centres)
        if settled or stop:
            break
    # The labels and the inertia are those of the centres as they are published.
    centres = centres.astype(dtype).astype(np.float64, copy=False)
    empty = clusters.assign(centres)
    occupied = len(centres) - len(empty)
    if len(empty) and drop_empty:
        centres = np.delete(centres, empty, axis=0)
        clusters = Clusters(X, weights, centres)
        clusters.assign(centres)
    inertia = clusters.moments.cost(centres)
    return Run(centres.astype(dtype), clusters.labels, inertia, iterations.finish_run(), occupied)
