"""Searches with no targets."""

from collections.abc import Callable
from itertools import pairwise
from typing import Any, ClassVar, Self

import numpy as np

from fastml._core.estimator import fitting
from fastml._core.inputs.arrays import Array, Data, Matrix
from fastml._core.rules import NONE, NOT_NEGATIVE, Rule
from fastml._core.runtime.memory import require_memory
from fastml._core.runtime.progress import Progress
from fastml.neighbors._base import MODE, NeighborsModel, as_graph

# The first queries of a radius search show how much room the others will need.
_FIRST_BATCH, _FIRST_ROOM = 128, 256


def _split(values: Array, offsets: Array) -> Array:
    parts = (values[start:stop] for start, stop in pairwise(offsets.tolist()))
    return np.fromiter(parts, object, len(offsets) - 1)


class NearestNeighbors(NeighborsModel):
    """Exact searches for the nearest rows, or for the rows within a radius.

    Parameters
    ----------
    n_neighbors : int, default=5
    radius : float, default=1.0
    algorithm : "auto", "ball_tree", "kd_tree" or "brute", default="auto"
    leaf_size : int, default=30
        These two change no result, and fastml picks its own index from the data.
    metric : str or function, default="minkowski"
        A name that scikit-learn knows, such as "euclidean", "manhattan", "chebyshev", "cosine",
        "hamming" or "precomputed"; or a function of two rows, which Numba compiles.
    p : float, default=2
        The power of the "minkowski" metric.
    metric_params : dict, optional
        The metric's other parameters.
    n_jobs : int, optional
        The most threads to use. By default, all that are available.

    Attributes
    ----------
    effective_metric_ : str or function
    effective_metric_params_ : dict
    n_samples_fit_ : int
    n_features_in_ : int
    feature_names_in_ : ndarray of shape (n_features_in_,)
        Only after a fit on a frame with text column names.

    Examples
    --------
    >>> from fastml.neighbors import NearestNeighbors
    >>> search = NearestNeighbors(n_neighbors=2).fit([[-2], [2], [2], [9]])
    >>> search.kneighbors([[0]])
    (array([[2., 2.]]), array([[0, 1]]))
    >>> search.radius_neighbors([[8]], radius=6, return_distance=False)[0]
    array([1, 2, 3])
    """

    _rules: ClassVar[dict[str, Rule]] = NeighborsModel._rules | {"radius": NONE | NOT_NEGATIVE}

    def __init__(
        self,
        *,
        n_neighbors: int | None = 5,
        radius: float | None = 1.0,
        algorithm: str = "auto",
        leaf_size: int = 30,
        metric: str | Callable[..., float] = "minkowski",
        p: float | None = 2,
        metric_params: dict[str, Any] | None = None,
        n_jobs: int | None = None,
    ) -> None:
        self.n_neighbors = n_neighbors
        self.radius = radius
        self.algorithm = algorithm
        self.leaf_size = leaf_size
        self.metric = metric
        self.p = p
        self.metric_params = metric_params
        self.n_jobs = n_jobs

    @fitting
    def fit(self, X: Data, y: Data = None) -> Self:
        """Keep the rows to search. A C-ordered float array is not copied, so do not change it.

        Parameters
        ----------
        X : array, sparse matrix or frame of shape (n, d), or (n, n) if precomputed
        y : ignored

        Returns
        -------
        self
        """
        self._store_rows(X)
        return self

    def _within(self, X: Data, radius: Any, by_distance: bool) -> tuple[Array, Array, Array]:
        """The offsets, distances and indices of all the queries' neighbours."""
        Q = self._read_queries(X)
        radius = self.radius if radius is None else radius
        NOT_NEGATIVE.check(radius, "radius", type(self).__name__)
        count, start, found = self._count(Q), 0, 0
        height, room, batches = _FIRST_BATCH, min(_FIRST_ROOM, self.n_samples_fit_), []
        self._index.expect(count, self.n_jobs)
        with Progress("neighbours", count, "row") as progress:
            while start < count:
                queries, own_row = self._batch(Q, start, start + height)
                batches.append(
                    self._index.within(queries, own_row, radius, room, by_distance, self.n_jobs)
                )
                counts = batches[-1][0]
                start, found = start + len(counts), found + int(counts.sum())
                # Joining the batches takes as much again.
                require_memory(16 * found, "The neighbours", "Use a smaller radius.")
                room = min(2 * int(counts.max()) + 8, self.n_samples_fit_)
                height = self._batch_height(room)
                progress.advance(len(counts))
        counts, distances, indices = map(np.concatenate, zip(*batches, strict=True))
        return np.append(0, counts.cumsum()), distances, indices

    def radius_neighbors(
        self,
        X: Data = None,
        radius: float | None = None,
        return_distance: bool = True,
        sort_results: bool = False,
    ) -> Any:
        """Find the training rows at a distance of at most `radius` from each query.

        Parameters
        ----------
        X : array, sparse matrix or frame of shape (m, n_features_in_), optional
            By default each training row is a query, and is not its own neighbour.
        radius : float, optional
            By default, the estimator's.
        return_distance : bool, default=True
        sort_results : bool, default=False
            Order each query's rows by distance. Otherwise they are in order of index.

        Returns
        -------
        distances : ndarray of m arrays
            Only with `return_distance`.
        indices : ndarray of m arrays
        """
        offsets, distances, indices = self._within(X, radius, sort_results)
        if return_distance:
            return _split(distances, offsets), _split(indices, offsets)
        return _split(indices, offsets)

    def radius_neighbors_graph(
        self,
        X: Data = None,
        radius: float | None = None,
        mode: str = "connectivity",
        sort_results: bool = False,
    ) -> Matrix:
        """The result of `radius_neighbors` as a sparse matrix.

        Parameters
        ----------
        X, radius, sort_results
            As for `radius_neighbors`.
        mode : "connectivity" or "distance", default="connectivity"
            Whether an entry holds 1 or the distance.

        Returns
        -------
        CSR matrix of shape (m, n_samples_fit_)
        """
        MODE.check(mode, "mode", "radius_neighbors_graph")
        offsets, distances, indices = self._within(X, radius, sort_results)
        return as_graph(offsets, indices, distances, mode, self.n_samples_fit_)
