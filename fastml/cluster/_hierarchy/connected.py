"""Hierarchies in which clusters merge only where a graph joins them."""

import warnings

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components
from sklearn.utils import check_array

from fastml._core.inputs.arrays import Array, Data
from fastml._core.runtime.memory import require_memory
from fastml._kernels.adjacency import Graph
from fastml._kernels.merging import merge_by_heap
from fastml.cluster._hierarchy.linkage import EUCLIDEAN, Metric
from fastml.cluster._hierarchy.merges import Merges, Method
from fastml.cluster._hierarchy.searched import near_origin
from fastml.cluster._hierarchy.stored import require_finite
from fastml.metrics.pairwise import pairwise_distances

_MANHATTAN = ("manhattan", "cityblock", "l1")
_METRICS = (*EUCLIDEAN, *_MANHATTAN, "cosine", "precomputed")
_CHUNK_SIZE, _BLOCK_SIZE = 1 << 15, 1 << 21
_EDGE_BYTES = 96


def _bridges(X: Array, components: Array, count: int, metric: Metric) -> Array:
    """The closest two rows of every two components: the lowest rows, among equals."""
    require_memory(
        count * count // 2 * _EDGE_BYTES,
        f"Edges between all {count:,} components of the connectivity graph",
        "Pass a graph with more edges.",
    )
    n, order = len(X), components.argsort(kind="stable")
    starts = np.searchsorted(components[order], np.arange(count + 1))
    ordered = X if metric == "precomputed" else X[order]
    found = []
    for component in range(1, count):
        start, stop = starts[component : component + 2]
        earlier, heads = order[:start], starts[:component]
        least, nearest = np.full(start, np.inf), np.empty(start, np.intp)
        step = 1 + _BLOCK_SIZE // start
        for first in range(start, stop, step):
            part = slice(first, min(first + step, stop))
            if metric == "precomputed":
                block = X[np.ix_(earlier, order[part])]
            else:
                block = require_finite(pairwise_distances(ordered[:start], ordered[part], metric))
            columns = block.argmin(axis=1)
            lows = block[np.arange(start), columns]
            better = lows < least
            least[better], nearest[better] = lows[better], order[part][columns[better]]
        closest = least == np.minimum.reduceat(least, heads)[components[earlier]]
        found.append(np.minimum.reduceat(np.where(closest, nearest * n + earlier, n * n), heads))
    return np.column_stack(np.divmod(np.concatenate(found), n))


def read_edges(X: Array, connectivity: Data, metric: Metric) -> tuple[Array, int]:
    """Each edge once, with more if they leave the rows apart; and the number of components."""
    if not callable(metric) and metric not in _METRICS:
        raise ValueError(
            f"With a connectivity graph, the metric must be a function or one of "
            f"{', '.join(_METRICS)}. Got {metric!r}: pass its distances as 'precomputed'."
        )
    graph = check_array(connectivity, accept_sparse="csr", input_name="connectivity")
    if graph.shape != (len(X), len(X)):
        raise ValueError(
            f"Wrong shape for connectivity matrix: {graph.shape}, when X has {len(X)} rows."
        )
    graph = sparse.csr_array(graph, copy=True) != 0
    graph = sparse.triu(graph + graph.T, 1)
    edges = np.column_stack([graph.row, graph.col]).astype(np.intp)
    count, components = connected_components(graph, directed=False)
    if count > 1:
        warnings.warn(
            f"the number of connected components of the connectivity matrix is {count} > 1. "
            "Every two of them are joined at their closest rows.",
            stacklevel=2,
        )
        edges = np.vstack([edges, _bridges(X, components, count, metric)])
    return edges, count


def _lengths(X: Array, edges: Array, metric: Metric) -> Array:
    if metric == "precomputed":
        return X[edges[:, 1], edges[:, 0]].astype(np.float64)
    if callable(metric):
        return require_finite(np.array([metric(X[b], X[a]) for a, b in edges], np.float64).ravel())
    X = X.astype(np.float64, copy=False)
    if metric == "cosine":
        X = X / np.abs(X).max(axis=1, keepdims=True)
        X /= np.linalg.norm(X, axis=1, keepdims=True)
    sums, step = np.empty(len(edges)), 1 + _CHUNK_SIZE // X.shape[1]
    for first in range(0, len(edges), step):
        a, b = edges[first : first + step].T
        gaps = X.take(a, axis=0) - X.take(b, axis=0)
        factors = np.sign(gaps) if metric in _MANHATTAN else gaps
        sums[first : first + step] = np.einsum("ij,ij->i", gaps, factors)
    return sums if metric in _MANHATTAN else sums / 2 if metric == "cosine" else np.sqrt(sums)


def hierarchy_along(X: Array, edges: Array, method: Method, metric: Metric, n_merges: int) -> Array:
    """The first rows of Z, or all of them for single linkage."""
    n, lengths = len(X), _lengths(X, edges, metric)
    with Merges(n) as merges:
        if method == Method.SINGLE:
            merges.add(edges, lengths)
        else:
            centres = near_origin(X) if method == Method.WARD else np.empty((n, 0))
            graph = Graph(method, edges, lengths, centres)
            merges.add(*merge_by_heap(graph, np.empty(n), np.full(n, -1), n_merges))
    return merges.hierarchy(by_height=method == Method.SINGLE)
