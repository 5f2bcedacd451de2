"""Silhouettes (Rousseeuw, 1987), from blocks of distances that are summed and dropped."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from sklearn.utils import check_random_state

from fastml._core.inputs.arrays import (
    Array,
    Data,
    Matrix,
    as_doubles,
    as_floats,
    as_matrix,
    precision_of,
    row_range,
    take_rows,
)
from fastml._core.inputs.targets import as_targets, encode_labels
from fastml._core.rules import N_JOBS, NONE, RANDOM_STATE, check_parameters, integer
from fastml._core.runtime.progress import Progress
from fastml._core.runtime.threads import threads_for
from fastml._distance.compiled import CompiledSpace
from fastml._distance.metrics import METRIC, make_space
from fastml._distance.space import Space
from fastml._kernels import group_sums

_BATCH, _PAIRED_BATCH = 512, 300
_SUMS_SIZE = 1 << 21


def _read(X: Data, labels: Data, metric: Any) -> tuple[Matrix, Array]:
    METRIC.check(metric, "metric", "the silhouette")
    X = as_matrix(X)
    labels = as_targets(labels, X.shape[0], "labels")
    if labels.size != len(labels):
        raise ValueError(f"labels must be one-dimensional. Got shape {labels.shape}.")
    if metric == "precomputed" and X.shape[0] != X.shape[1]:
        raise ValueError(f"Precomputed matrix must be square. Got shape {X.shape}.")
    return X, labels.ravel()


def _add_rows(
    block: Array, first: int, start: int, edges: Array, sums: Array, threads: int
) -> None:
    """Add each query's distances to each cluster, whose rows lie between two `edges`."""
    height, width = block.shape
    own = np.arange(max(first, start), min(first + height, start + width))
    block[own - first, own - start] = 0
    runs = np.clip(edges - start, 0, width)
    groups = np.flatnonzero(runs[1:] > runs[:-1])
    group_sums.add_runs(block, np.append(runs[groups], width), groups, sums, threads)


def _sums_by_rows(
    space: Space, given_order: Array | None, edges: Array, threads: int
) -> Iterator[Array]:
    """Yield each batch of rows' summed distances to each cluster."""
    n, k = space.count, len(edges) - 1
    height = max(1, min(_BATCH * (1 + 2048 // n), _SUMS_SIZE // (k if given_order is None else n)))
    for first in range(0, n, height):
        sums = np.zeros((min(height, n - first), k))
        if given_order is None:
            queries = row_range(space.rows, first, first + height)
            for offset, start, block in space.blocks(queries, threads, finished=True):
                _add_rows(block, first + offset, start, edges, sums[offset:], threads)
        else:
            rows = as_doubles(take_rows(space.rows, given_order[first : first + height]))
            _add_rows(rows.take(given_order, axis=1), first, 0, edges, sums, threads)
        yield sums


def _sums_by_pairs(space: Space, codes: Array, edges: Array, threads: int) -> Iterator[Array]:
    """As `_sums_by_rows`, for a symmetric metric: each distance serves both of its rows."""
    sums = np.zeros((space.count, len(edges) - 1))
    for first in range(0, space.count, _PAIRED_BATCH):
        stop = first + _PAIRED_BATCH
        queries = space.rows[first:stop]
        for offset, start, block in space.blocks(queries, threads, finished=True, since=first):
            top, later = first + offset, max(start, stop)
            _add_rows(block, top, start, edges, sums[top:], threads)
            if later < start + block.shape[1]:
                group_sums.add_columns(
                    block[:, later - start :], codes[top:], sums[later:], threads
                )
        yield sums[first:stop]


def silhouette_samples(
    X: Data, labels: Data, *, metric: str | Callable[..., float] = "euclidean", **kwds: Any
) -> Array:
    """Each row's silhouette, ``(b - a) / max(a, b)``.

    `a` is the row's mean distance to the rest of its cluster, and `b` its mean distance to the
    nearest other cluster. A row alone in its cluster scores 0.

    Parameters
    ----------
    X : array, sparse matrix or frame of shape (n, d), or (n, n) if precomputed
    labels : array of shape (n,)
        Each row's cluster. There must be from 2 to ``n - 1`` of them.
    metric : str or function, default="euclidean"
        As for `pairwise_distances`.
    **kwds
        The metric's parameters, and ``n_jobs``.

    Returns
    -------
    ndarray of shape (n,)

    Examples
    --------
    >>> from fastml.metrics import silhouette_samples
    >>> silhouette_samples([[0], [1], [5]], ["a", "a", "b"])
    array([0.8 , 0.75, 0.  ])
    """
    X, labels = _read(X, labels, metric)
    N_JOBS.check(n_jobs := kwds.pop("n_jobs", None), "n_jobs", "the silhouette")
    kwds.pop("working_memory", None)  # scikit-learn's block size, which changes no result
    n, codes = len(labels), encode_labels(labels, "labels")[1]
    sizes = np.bincount(codes)
    if not 1 < len(sizes) < n:
        raise ValueError(
            f"Number of labels is {len(sizes)}. A silhouette needs from 2 to n_samples - 1."
        )
    # With the rows in order of cluster, a cluster's distances are one run of each block's row.
    order, edges = np.argsort(codes, kind="stable"), np.append(0, np.cumsum(sizes))
    given = metric == "precomputed"
    if given and np.abs(X.diagonal()).max() > 100 * np.finfo(precision_of(X)).eps:
        raise ValueError("The precomputed distance matrix has non-zero elements on the diagonal.")
    X = as_floats(
        X if given else take_rows(X, order), allow_nan=metric == "nan_euclidean", whole=True
    )
    space = make_space(X, metric, kwds)
    threads = threads_for(space.work(space.rows), n_jobs)
    symmetric = isinstance(space, CompiledSpace) and isinstance(X, np.ndarray)
    # Pairs need every row's sums at once.
    if symmetric and n * len(sizes) <= max(_SUMS_SIZE, X.size):
        batches = _sums_by_pairs(space, codes[order], edges, threads)
    else:
        batches = _sums_by_rows(space, order if given else None, edges, threads)
    scores, done = np.zeros(n), 0
    with Progress("silhouette", n, "row") as progress:
        for sums in batches:
            rows, done = order[done : done + len(sums)], done + len(sums)
            scores[rows] = _silhouettes(sums, codes[rows], sizes)
            progress.advance(len(rows))
    return scores


def _silhouettes(sums: Array, codes: Array, sizes: Array) -> Array:
    if not np.isfinite(sums).all():
        raise ValueError("Some distances are NaN or infinite, so silhouettes are undefined.")
    own = np.arange(len(codes)), codes
    within = sums[own] / np.maximum(sizes[codes] - 1, 1)
    sums /= sizes
    sums[own] = np.inf
    between = sums.min(axis=1)
    larger = np.maximum(within, between)
    defined = (larger > 0) & (sizes[codes] > 1)
    return np.divide(between - within, larger, out=np.zeros(len(codes)), where=defined)


def silhouette_score(
    X: Data,
    labels: Data,
    *,
    metric: str | Callable[..., float] = "euclidean",
    sample_size: int | None = None,
    random_state: int | np.random.RandomState | None = None,
    **kwds: Any,
) -> float:
    """The mean of `silhouette_samples`: near 1 for tight, distant clusters, and near 0 for none.

    Parameters
    ----------
    X, labels, metric, **kwds
        As for `silhouette_samples`.
    sample_size : int, optional
        Score a random subset of this many rows. The time grows with the square of the rows.
    random_state : int or RandomState, optional
        Draws the subset.

    Returns
    -------
    float

    Examples
    --------
    >>> from fastml.metrics import silhouette_score
    >>> round(silhouette_score([[0], [1], [10], [11]], [0, 0, 1, 1]), 3)
    0.9
    """
    rules = {"sample_size": NONE | integer(1), "random_state": RANDOM_STATE}
    check_parameters("silhouette_score", locals(), rules)
    if sample_size is not None:
        X, labels = _read(X, labels, metric)
        rows = check_random_state(random_state).permutation(len(labels))[:sample_size]
        X, labels = X[rows][:, rows] if metric == "precomputed" else X[rows], labels[rows]
    return float(silhouette_samples(X, labels, metric=metric, **kwds).mean())
