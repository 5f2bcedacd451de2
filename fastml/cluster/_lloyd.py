"""Lloyd's algorithm: label each row with its nearest centre, move each centre to its rows' mean."""

from typing import NamedTuple

import numpy as np

from fastml._core.dask.blocks import Blocks
from fastml._core.inputs.arrays import Array, Matrix, as_doubles, take_rows
from fastml._core.runtime.progress import Iterations
from fastml._kernels.moments import Moments
from fastml.cluster._blocks import BlockClusters
from fastml.cluster._centres import require_finite
from fastml.cluster._clusters import Clusters


class Run(NamedTuple):
    centres: Array
    labels: Array
    inertia: float
    costs: list[float]
    occupied: int


def _clusters(X: Matrix, weights: Array | None, centres: Array) -> Clusters | BlockClusters:
    return BlockClusters(X, weights) if isinstance(X, Blocks) else Clusters(X, weights, centres)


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
    clusters = _clusters(X, weights, centres)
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
            moments = clusters.moments
        settled = moments.shift(centres) <= tolerance
        centres = moments.means.copy()
        if len(empty) and drop_empty:
            centres = np.delete(centres, empty, axis=0)
            clusters = _clusters(X, weights, centres)
        stop = iterations.end(cost, cluster_centers_=centres)
        if settled or stop:
            break
    # The labels and the inertia are those of the centres as they are published.
    centres = centres.astype(dtype).astype(np.float64, copy=False)
    empty = clusters.assign(centres)
    occupied = len(centres) - len(empty)
    if len(empty) and drop_empty:
        centres = np.delete(centres, empty, axis=0)
        clusters = _clusters(X, weights, centres)
        clusters.assign(centres)
    inertia = clusters.moments.cost(centres)
    return Run(centres.astype(dtype), clusters.labels, inertia, iterations.finish_run(), occupied)
