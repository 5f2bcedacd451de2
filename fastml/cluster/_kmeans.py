"""K-means."""

from typing import Any, ClassVar, Literal, Self

import numpy as np

from fastml._core.dask.blocks import Blocks, refuse_option
from fastml._core.estimator import fitting
from fastml._core.inputs.arrays import Data
from fastml._core.rules import BOOLEAN, Rule, one_of
from fastml._core.runtime.progress import Iterations
from fastml.cluster._centres import CentreModel
from fastml.cluster._lloyd import lloyd
from fastml.cluster._starts import starting_centres


class KMeans(CentreModel):
    """Find centres that minimise the weighted sum of squared distances from the rows.

    Every assignment is exact, and a seed gives the same bits at any thread count.

    Parameters
    ----------
    n_clusters : int, default=8
    init : "k-means++", "random", array or function, default="k-means++"
        The start: greedy k-means++, random rows, the given centres, or the result of
        ``init(X, n_clusters, random_state=...)``.
    n_init : int or "auto", default="auto"
        The number of starts. The one that ends with the lowest inertia is kept. "auto" is 10 for
        "random" or a function, and otherwise 1.
    max_iter : int, default=300
        The most iterations from each start.
    tol : float, default=1e-4
        Stop when the centres' summed squared shift is at most this times the mean variance of
        the columns.
    verbose : int, default=0
        If non-zero, print the cost of each iteration.
    random_state : int or RandomState, optional
    copy_x : bool, default=True
        Accepted for scikit-learn's sake. X is never changed.
    algorithm : "lloyd" or "elkan", default="lloyd"
        Both name the same result, and fastml picks its bounds from the data.
    empty_clusters : "reseed" or "drop", default="reseed"
        Move a centre that has lost its rows to the row farthest from its centre, or remove it.

    Attributes
    ----------
    cluster_centers_ : ndarray of shape (n_clusters, n_features_in_)
        With fewer rows if clusters were dropped.
    labels_ : ndarray of shape (n,)
        After a fit on Dask input, a lazy Dask array, which is not saved with the model.
    inertia_ : float
        The weighted sum of squared distances from the rows to their centres.
    n_iter_ : int
    cost_history_ : ndarray of shape (n_iter_,)
        The inertia of the centres with which each iteration began.
    n_features_in_ : int
    feature_names_in_ : ndarray of shape (n_features_in_,)
        Only after a fit on a frame with text column names.

    Examples
    --------
    >>> from fastml.cluster import KMeans
    >>> model = KMeans(2, init=[[0], [5]]).fit([[0], [2], [10], [12]])
    >>> model.cluster_centers_.ravel(), model.inertia_
    (array([ 1., 11.]), 4.0)
    >>> model.predict([[3], [9]]).tolist()
    [0, 1]
    """

    _rules: ClassVar[dict[str, Rule]] = CentreModel._rules | {
        "copy_x": BOOLEAN,
        "algorithm": one_of("lloyd", "elkan"),
        "empty_clusters": one_of("reseed", "drop"),
    }
    _fits_blocks = True

    def __init__(
        self,
        n_clusters: int = 8,
        *,
        init: Any = "k-means++",
        n_init: int | Literal["auto"] = "auto",
        max_iter: int = 300,
        tol: float = 1e-4,
        verbose: int = 0,
        random_state: int | np.random.RandomState | None = None,
        copy_x: bool = True,
        algorithm: str = "lloyd",
        empty_clusters: str = "reseed",
    ) -> None:
        self.n_clusters = n_clusters
        self.init = init
        self.n_init = n_init
        self.max_iter = max_iter
        self.tol = tol
        self.verbose = verbose
        self.random_state = random_state
        self.copy_x = copy_x
        self.algorithm = algorithm
        self.empty_clusters = empty_clusters

    @fitting
    def fit(self, X: Data, y: Data = None, sample_weight: Data = None) -> Self:
        """Find the centres.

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
        if isinstance(X, Blocks) and callable(self.init):
            raise refuse_option(self, "a function as init", "Pass the centres that it would give.")
        n_starts, drop = self._count_starts(if_random=10), self.empty_clusters == "drop"
        starts = starting_centres(
            X, weights, int(self.n_clusters), self.init, n_starts, self.random_state
        )
        with Iterations(self, X, y, weights, self.max_iter, n_starts) as hook:
            runs = (
                lloyd(
                    X, weights, start, tol=self.tol, drop_empty=drop, dtype=dtype, iterations=hook
                )
                for start in starts
            )
            best = min(runs, key=lambda run: run.inertia)
            self.cluster_centers_, self.labels_ = best.centres, best.labels
            self.inertia_, self.n_iter_ = best.inertia, len(best.costs)
            self.cost_history_ = np.array(best.costs)
        if isinstance(X, Blocks):
            self._caches = (*self._caches, "labels_", "_caches")  # type: ignore[misc]
        if not drop:
            self._warn_of_empty_clusters(best.occupied)
        return self
