"""What the classifier and the regressor share: their parameters, and the neighbours' weights."""

from collections.abc import Callable, Iterator
from typing import Any, ClassVar

import numpy as np

from fastml._core.inputs.arrays import Array, Data
from fastml._core.rules import FUNCTION, NONE, Rule, one_of
from fastml.neighbors._base import NeighborsModel

_Batches = Iterator[tuple[slice, Array, Array | None]]


class NeighborsPredictor(NeighborsModel):
    _rules: ClassVar[dict[str, Rule]] = NeighborsModel._rules | {
        "weights": NONE | one_of("uniform", "distance") | FUNCTION
    }

    def __init__(
        self,
        n_neighbors: int = 5,
        *,
        weights: str | Callable[[Array], Array] | None = "uniform",
        algorithm: str = "auto",
        leaf_size: int = 30,
        p: float | None = 2,
        metric: str | Callable[..., float] = "minkowski",
        metric_params: dict[str, Any] | None = None,
        n_jobs: int | None = None,
    ) -> None:
        self.n_neighbors: Any = n_neighbors
        self.weights = weights
        self.algorithm = algorithm
        self.leaf_size = leaf_size
        self.p = p
        self.metric = metric
        self.metric_params = metric_params
        self.n_jobs = n_jobs

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = True
        return tags

    def _weigh(self, distances: Array) -> Array | None:
        if self.weights is None or self.weights == "uniform":
            return None
        with np.errstate(divide="ignore", over="ignore"):
            if callable(self.weights):
                weights = np.array(self.weights(distances), np.float64)
            else:
                self._rules["weights"].check(self.weights, "weights", type(self).__name__)
                weights = 1 / distances
        if weights.shape != distances.shape:
            raise ValueError(
                f"The weights function must return an array of the distances' shape, "
                f"{distances.shape}. It returned shape {weights.shape}."
            )
        if weights.max() == np.inf:
            # Neighbours of infinite weight, as at distance 0, share the whole vote.
            infinite = weights == np.inf
            weights = np.where(infinite.any(axis=1, keepdims=True), infinite, weights)
        totals = weights.sum(axis=1)
        if not (np.isfinite(totals).all() and totals.all()):
            raise ValueError(
                "The weights of some sample's neighbors are all zero, or NaN. "
                "Use weights that are positive at every distance."
            )
        return weights

    def _weighted_neighbours(
        self, X: Data, per_neighbour: int, per_query: int
    ) -> tuple[int, _Batches]:
        """The number of queries, and each batch of them with its neighbours and their weights.

        The caller will hold so many values for each neighbour, and for each query, of a batch.
        """
        # A user's subclass may search otherwise, and a user's function may look across queries.
        if type(self).kneighbors is not NeighborsModel.kneighbors or callable(self.weights):
            distances, indices = self.kneighbors(X)
            weights = self._weigh(distances)
            height = self._batch_height(indices.shape[1] * per_neighbour + per_query)
            parts = (slice(start, start + height) for start in range(0, len(indices), height))
            return len(indices), (
                (part, indices[part], None if weights is None else weights[part]) for part in parts
            )
        Q = self._read_queries(X)
        k = self._checked_k(Q, None)
        found = self._search(Q, k, self._batch_height(k * per_neighbour + per_query))
        return self._count(Q), ((part, rows, self._weigh(gaps)) for part, gaps, rows in found)
