"""Top-down clustering, by splitting one cluster at a time with 2-means."""

import heapq
from dataclasses import dataclass
from fractions import Fraction
from typing import Any, ClassVar, Self

import numpy as np
from scipy.sparse import csr_array
from sklearn.utils import check_random_state

from fastml._core.checks import ANY, Check
from fastml._core.estimator import fitting
from fastml._core.inputs.arrays import Array, Data, Matrix, as_floats, take_rows
from fastml._core.rules import BOOLEAN, FUNCTION, Rule, integer, one_of
from fastml._core.runtime.progress import InnerIterations, Iterations
from fastml._kernels import nearest
from fastml.cluster._centres import (
    CentreModel,
    require_finite,
    squared_distances,
    threads_to_assign,
)
from fastml.cluster._lloyd import group_moments, lloyd
from fastml.cluster._starts import starting_centres

_ENTRIES_PER_COLUMN, _FEWEST_TO_DROP = 8, 4096


@dataclass
class _Cluster:
    rows: Array | None  # until it is split
    centre: Array
    weight: float
    inertia: float
    halves: tuple["_Cluster", ...] = ()
    # Its label, or after it is split its place in the order of splits.
    number: int = 0

    def leaves(self) -> list["_Cluster"]:
        found, waiting = [], [self]
        while waiting:
            cluster = waiting.pop()
            waiting += reversed(cluster.halves)
            if not cluster.halves:
                found.append(cluster)
        return found


def _fitted(root: _Cluster, splits: list[_Cluster]) -> dict[str, Array]:
    """Number the leaves, and return the attributes that predictions read."""
    leaves = root.leaves()
    for label, leaf in enumerate(leaves):
        leaf.number = label
    halves = [half for split in splits for half in split.halves]
    branches = [half.number if half.halves else ~half.number for half in halves]
    return {
        "cluster_centers_": np.array([leaf.centre for leaf in leaves]),
        "_split_centres": np.array([half.centre for half in halves], np.float64),
        "_branches": np.array(branches, np.intc).reshape(-1, 2),
    }


def _linkage(splits: list[_Cluster]) -> Array:
    """SciPy's Z matrix over the leaves. A merge's height is the inertia of what it makes."""
    k = len(splits) + 1
    heights = np.array([split.inertia for split in splits])
    # A split that stopped early may leave a half with more inertia than the whole.
    for split in reversed(splits):
        below = (heights[half.number] for half in split.halves if half.halves)
        heights[split.number] = max([split.inertia, *below])
    order = np.lexsort((-np.arange(k - 1), heights))
    names, sizes, Z = k + order.argsort(), np.ones(2 * k - 1), np.empty((k - 1, 4))
    for row, number in enumerate(order):
        pair = sorted(names[h.number] if h.halves else h.number for h in splits[number].halves)
        sizes[k + row] = sizes[pair].sum()
        Z[row] = *pair, heights[number], sizes[k + row]
    return Z


def _without_empty_columns(X: Matrix) -> tuple[Matrix, Array | slice]:
    """The columns that some row stores, and their places, if the centres outweigh the rows."""
    if isinstance(X, np.ndarray) or not 0 < X.size < _ENTRIES_PER_COLUMN * X.shape[1]:
        return X, slice(None)
    stored = np.zeros(X.shape[1], bool)
    stored[X.indices] = True
    columns = np.flatnonzero(stored)
    if len(columns) + _FEWEST_TO_DROP > X.shape[1]:
        return X, slice(None)
    indices = (stored.cumsum(dtype=np.intc) - 1).take(X.indices)
    return csr_array((X.data, indices, X.indptr), (X.shape[0], len(columns))), columns


class BisectingKMeans(CentreModel):
    """Split the rows in two with k-means, and then one cluster at a time, until there are enough.

    Parameters
    ----------
    n_clusters : int, default=8
    init : "random", "k-means++" or function, default="random"
        The start of each split. A function is called as ``init(rows, 2, random_state=...)``.
    n_init : int, default=1
        The number of starts for each split. The one that ends with the lowest inertia is kept.
    random_state : int or RandomState, optional
    max_iter : int, default=300
        The most iterations from each start.
    verbose : int, default=0
        If non-zero, print the inertia after each split.
    tol : float, default=1e-4
        Stop a split when its centres' summed squared shift is at most this times the mean
        variance of the cluster's columns.
    copy_x : bool, default=True
        Accepted for scikit-learn's sake. X is never changed.
    algorithm : "lloyd" or "elkan", default="lloyd"
        Both name the same result, and fastml picks its bounds from the data.
    bisecting_strategy : "biggest_inertia" or "largest_cluster", default="biggest_inertia"
        Split the cluster with the most inertia, or with the most weight.

    Attributes
    ----------
    cluster_centers_ : ndarray of shape (n_clusters, n_features_in_)
        The hierarchy's leaves, from left to right.
    labels_ : ndarray of shape (n,)
    inertia_ : float
        The weighted sum of squared distances from the rows to their centres.
    linkage_ : ndarray of shape (n_clusters - 1, 4)
        The hierarchy as SciPy's Z matrix, whose observations are the clusters. A height is the
        inertia of the cluster that was split.
    cost_history_ : ndarray of shape (n_clusters - 1,)
        The inertia after each split.
    n_features_in_ : int
    feature_names_in_ : ndarray of shape (n_features_in_,)
        Only after a fit on a frame with text column names.

    Examples
    --------
    >>> from fastml.cluster import BisectingKMeans
    >>> model = BisectingKMeans(3, random_state=0).fit([[0], [2], [10], [12], [100], [102]])
    >>> sorted(model.cluster_centers_.ravel().tolist()), model.inertia_
    ([1.0, 11.0, 101.0], 6.0)
    >>> model.linkage_[:, 2].round().tolist()
    [104.0, 12139.0]
    """

    _rules: ClassVar[dict[str, Rule]] = CentreModel._rules | {
        "init": one_of("k-means++", "random") | FUNCTION,
        "n_init": integer(1),
        "copy_x": BOOLEAN,
        "algorithm": one_of("lloyd", "elkan"),
        "bisecting_strategy": one_of("biggest_inertia", "largest_cluster"),
    }

    _branches: Array
    _split_centres: Array

    def __init__(
        self,
        n_clusters: int = 8,
        *,
        init: Any = "random",
        n_init: int = 1,
        random_state: int | np.random.RandomState | None = None,
        max_iter: int = 300,
        verbose: int = 0,
        tol: float = 1e-4,
        copy_x: bool = True,
        algorithm: str = "lloyd",
        bisecting_strategy: str = "biggest_inertia",
    ) -> None:
        self.n_clusters = n_clusters
        self.init = init
        self.n_init = n_init
        self.random_state = random_state
        self.max_iter = max_iter
        self.verbose = verbose
        self.tol = tol
        self.copy_x = copy_x
        self.algorithm = algorithm
        self.bisecting_strategy = bisecting_strategy

    @fitting
    def fit(self, X: Data, y: Data = None, sample_weight: Data = None) -> Self:
        """Find the hierarchy.

        Parameters
        ----------
        X : array, sparse matrix or frame of shape (n, d)
        y : ignored
        sample_weight : array of shape (n,), optional
            A row of weight zero gets a label, and has no other effect.

        Returns
        -------
        self
        """
        X, weights, dtype = self._read_training(X, sample_weight)
        n, random_state = X.shape[0], check_random_state(self.random_state)
        whole = group_moments(X, weights, np.zeros(n, np.intc))
        centre = whole.means.astype(dtype)
        inertia = require_finite(whole.cost(centre.astype(np.float64)))
        root = _Cluster(np.arange(n), centre[0], whole.weights[0], inertia)
        cost = Fraction(inertia)  # exact, because a split may cancel nearly all of it
        by_weight = self.bisecting_strategy == "largest_cluster"
        waiting: list[tuple[float, int, _Cluster]] = [(0, 0, root)]
        splits: list[_Cluster] = []
        with Iterations(self, X, y, weights, self.n_clusters - 1) as hook:
            for number in range(hook.limit):
                hook.begin()
                cluster = heapq.heappop(waiting)[-1]
                cluster.halves = self._bisect(X, weights, cluster, random_state)
                cluster.rows, cluster.number = None, number
                splits.append(cluster)
                for side, half in enumerate(cluster.halves):
                    # Copies of one row cannot be split, however many they are.
                    priority = half.weight if by_weight and half.inertia else half.inertia
                    heapq.heappush(waiting, (-priority, 2 * number + side, half))
                cost += sum(Fraction(h.inertia) for h in cluster.halves) - Fraction(cluster.inertia)
                if hook.end(float(cost), **(_fitted(root, splits) if hook.watched else {})):
                    break
            self.__dict__.update(_fitted(root, splits))
            leaves, self.labels_ = root.leaves(), np.empty(n, np.intc)
            for leaf in leaves:
                self.labels_[leaf.rows] = leaf.number
            self.inertia_ = sum(leaf.inertia for leaf in leaves)
            self.linkage_, self.cost_history_ = _linkage(splits), np.array(hook.finish_run())
        if empty := sum(not leaf.weight for leaf in leaves):
            self._warn_of_empty_clusters(len(leaves) - empty)
        return self

    def _bisect(
        self, X: Matrix, weights: Array | None, cluster: _Cluster, random_state: Any
    ) -> tuple[_Cluster, ...]:
        rows, centre = cluster.rows, cluster.centre
        assert rows is not None
        if not cluster.inertia:
            return _Cluster(rows, centre, cluster.weight, 0.0), _Cluster(rows[:0], centre, 0, 0.0)
        if len(rows) < X.shape[0]:
            X, weights = take_rows(X, rows), None if weights is None else weights.take(rows)
        X, columns = (X, slice(None)) if callable(self.init) else _without_empty_columns(X)
        inner, dtype = InnerIterations(self.max_iter), centre.dtype.type
        tol = self.tol * X.shape[1] / len(centre)  # the empty columns count in the mean variance
        runs = (
            lloyd(X, weights, start, tol=tol, drop_empty=False, dtype=dtype, iterations=inner)
            for start in starting_centres(X, weights, 2, self.init, self.n_init, random_state)
        )
        centres, labels, *_ = min(runs, key=lambda run: run.inertia)
        costs = squared_distances(X, centres.astype(np.float64), labels, threads_to_assign(X, 2))
        costs = costs if weights is None else costs * weights
        halves, whole_centres = [], np.zeros((2, len(centre)), dtype)
        whole_centres[:, columns] = centres
        for side in range(2):
            own = np.flatnonzero(labels == side)
            weight = len(own) if weights is None else weights.take(own).sum()
            inertia = float(costs.take(own).sum())
            halves.append(_Cluster(rows.take(own), whole_centres[side], weight, inertia))
        return tuple(halves)

    def predict(self, X: Data) -> Array:
        """Each row's cluster, found by taking the nearer centre at each split of the hierarchy.

        Parameters
        ----------
        X : array, sparse matrix or frame of shape (n, n_features_in_)

        Returns
        -------
        ndarray of shape (n,)
        """
        X = as_floats(self._read(X))
        labels = np.zeros(X.shape[0], np.intc)
        if len(self._branches):
            threads = threads_to_assign(X, 32)
            nearest.fill_leaves(X, self._split_centres, self._branches, labels, threads)
        return labels

    def _reopen(self, check: Check) -> None:
        super()._reopen(check)
        (count, _) = check.array(np.intc, (ANY, 2), "_branches")
        if count:
            check.array(np.float64, (2 * count, self.n_features_in_), "_split_centres")
            check.moderate("_split_centres")
        check.indices(count, (count, 2), "_branches", least=~count)
        downward = (self._branches < 0) | (self._branches > np.arange(count)[:, None])
        check.that(downward.all(), "its hierarchy has a loop")
