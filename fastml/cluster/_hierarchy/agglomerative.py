"""Flat clusters from a bottom-up hierarchy."""

import heapq
import inspect
from collections.abc import Callable
from typing import Any, ClassVar, Literal, Self

import numpy as np
from sklearn.base import ClusterMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_memory

from fastml._core.estimator import Estimator, fitting
from fastml._core.inputs.arrays import Array, Data, as_matrix
from fastml._core.rules import (
    ARRAY,
    BOOLEAN,
    FUNCTION,
    NONE,
    NOT_NEGATIVE,
    Rule,
    instance,
    integer,
    one_of,
)
from fastml._distance.metrics import METRIC
from fastml._kernels.unions import top_nodes
from fastml.cluster._hierarchy.connected import hierarchy_along, read_edges
from fastml.cluster._hierarchy.linkage import EUCLIDEAN, Metric, hierarchy_of, read_rows
from fastml.cluster._hierarchy.merges import Method


def _takes_one_argument(function: Callable[..., Any]) -> bool:
    try:
        inspect.signature(function).bind(None)
    except (TypeError, ValueError):
        return False
    return True


def _build(
    X: Array, connectivity: Data, method: Method, metric: Metric, n_merges: int
) -> tuple[Array, int]:
    """At least the first rows of Z, and the number of connected components."""
    if connectivity is not None:
        edges, n_components = read_edges(X, connectivity, metric)
        return hierarchy_along(X, edges, method, metric, n_merges), n_components
    if callable(metric) and _takes_one_argument(metric):
        distances = as_matrix(metric(X), "metric(X)")
        if distances.shape != (len(X), len(X)):
            raise ValueError(f"metric(X) must be {len(X)} x {len(X)}. Got {distances.shape}.")
        X, metric = read_rows(distances, "precomputed"), "precomputed"
    return hierarchy_of(X, method, metric), 1


def _heap_order(children: Array, n_clusters: int) -> Array:
    """The nodes left by undoing the last merges, in the order in which scikit-learn labels them."""
    negated = [-2 * len(children)]
    for older, younger in children[::-1][: n_clusters - 1].tolist():
        heapq.heappush(negated, -older)
        heapq.heapreplace(negated, -younger)
    return -np.array(negated)


class AgglomerativeClustering(ClusterMixin, Estimator):
    """Merge the two nearest clusters, starting from single rows, until few enough are left.

    Parameters
    ----------
    n_clusters : int or None, default=2
        None if `distance_threshold` is given.
    metric : str or function, default="euclidean"
        A name that `fastml.metrics.pairwise_distances` knows, or a function of two rows. Without
        `connectivity`, a function that can take X alone is given it, and returns all the distances.
    memory : str or joblib.Memory, optional
        Where to cache the hierarchy, so that other cuts of it cost little.
    connectivity : array, sparse matrix or function, optional
        An n x n matrix, or a function of X that returns one. Two clusters may merge only if it is
        non-zero for a row of each.
    compute_full_tree : bool or "auto", default="auto"
        With `connectivity`, whether to go on merging below `n_clusters`. "auto" does unless that
        is at least 100, and 2% of the rows.
    linkage : "ward", "complete", "average" or "single", default="ward"
        The distance between two clusters: see `linkage`. Ward's needs the Euclidean metric.
    distance_threshold : float, optional
        Undo as many of the last merges as have at least this distance.
    compute_distances : bool, default=False
        Whether to keep `distances_` without a `distance_threshold`.

    Attributes
    ----------
    labels_ : ndarray of shape (n,)
    n_clusters_ : int
    children_ : ndarray of shape (n - 1, 2)
        Row i has the two nodes that form node n + i. It has fewer rows if merging stopped early.
    distances_ : ndarray of shape (n - 1,)
        The height of each merge. Only with `distance_threshold` or `compute_distances`.
    n_leaves_ : int
    n_connected_components_ : int
    n_features_in_ : int
    feature_names_in_ : ndarray of shape (n_features_in_,)
        Only after a fit on a frame with text column names.

    Examples
    --------
    >>> from fastml.cluster import AgglomerativeClustering
    >>> AgglomerativeClustering(2).fit_predict([[0], [1], [5], [7]]).tolist()
    [1, 1, 0, 0]
    """

    _rules: ClassVar[dict[str, Rule]] = {
        "n_clusters": integer(1) | NONE,
        "metric": METRIC,
        "memory": NONE
        | instance("a path", str)
        | Rule("an object with a 'cache' method", lambda value: hasattr(value, "cache")),
        "connectivity": NONE | ARRAY | FUNCTION,
        "compute_full_tree": BOOLEAN | one_of("auto"),
        "linkage": one_of("ward", "complete", "average", "single"),
        "distance_threshold": NOT_NEGATIVE | NONE,
        "compute_distances": BOOLEAN,
    }

    def __init__(
        self,
        n_clusters: int | None = 2,
        *,
        metric: Metric = "euclidean",
        memory: Any = None,
        connectivity: Data = None,
        compute_full_tree: bool | Literal["auto"] = "auto",
        linkage: str = "ward",
        distance_threshold: float | None = None,
        compute_distances: bool = False,
    ) -> None:
        self.n_clusters = n_clusters
        self.metric = metric
        self.memory = memory
        self.connectivity = connectivity
        self.compute_full_tree = compute_full_tree
        self.linkage = linkage
        self.distance_threshold = distance_threshold
        self.compute_distances = compute_distances

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.pairwise = self.metric == "precomputed"
        tags.input_tags.allow_nan = self.metric == "nan_euclidean"
        return tags

    def _check_choices(self, n: int) -> None:
        if (self.n_clusters is None) == (self.distance_threshold is None):
            raise ValueError(
                "Exactly one of n_clusters and distance_threshold has to be set. "
                "Set the other to None."
            )
        if self.n_clusters is None and not self.compute_full_tree:
            raise ValueError("compute_full_tree must be True if distance_threshold is set.")
        if self.n_clusters is not None and self.n_clusters > n:
            raise ValueError(f"n_clusters={self.n_clusters} is more than the {n} rows of X.")
        if self.linkage == "ward" and self.metric not in EUCLIDEAN:
            raise ValueError(
                f"Ward can only work with Euclidean distances. Got the metric {self.metric!r}: "
                "use it with average, complete or single linkage."
            )

    def _stops_early(self, n: int) -> bool:
        if self.connectivity is None or self.n_clusters is None:
            return False
        if isinstance(self.compute_full_tree, str):
            return self.n_clusters >= max(100, n / 50)
        return not self.compute_full_tree

    @fitting
    def fit(self, X: Data, y: Data = None) -> Self:
        """Build the hierarchy, and cut it.

        Parameters
        ----------
        X : array or frame of shape (n, d)
            Or of shape (n, n), if the metric is "precomputed".
        y : ignored

        Returns
        -------
        self
        """
        X = read_rows(self._start_fit(X), self.metric)
        self._check_choices(n := len(X))
        graph = self.connectivity(X) if callable(self.connectivity) else self.connectivity
        n_clusters, early = int(self.n_clusters or 0), self._stops_early(n)
        build: Any = _build if self.memory is None else check_memory(self.memory).cache(_build)
        Z, self.n_connected_components_ = build(
            X, graph, Method[self.linkage.upper()], self.metric, n - (n_clusters if early else 1)
        )
        if self.distance_threshold is not None:
            n_clusters = 1 + int(np.count_nonzero(Z[:, 2] >= self.distance_threshold))
        if self.distance_threshold is not None or self.compute_distances:
            self.distances_ = Z[:, 2].copy()
        self.children_, self.n_leaves_, self.n_clusters_ = Z[:, :2].astype(np.intp), n, n_clusters
        tops = top_nodes(n, self.children_[: n - n_clusters])
        nodes = np.unique(tops) if early else _heap_order(self.children_, n_clusters)
        labels = np.empty(2 * n, np.intp)
        labels[nodes] = np.arange(n_clusters)
        self.labels_ = labels[tops]
        return self

    def fit_predict(self, X: Data, y: Data = None) -> Array:
        """Fit, and return `labels_`."""
        return self.fit(X, y).labels_
