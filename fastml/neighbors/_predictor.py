"""What the classifier and the regressor share: their parameters, and the neighbours' weights."""

from collections.abc import Callable, Iterator
from typing import Any, ClassVar

import numpy as np

from fastml._core.arrays import Array, Matrix
from fastml._core.rules import FUNCTION, NONE, Rule, one_of
from fastml.neighbors._base import NeighborsModel


def _inverse(distances: Array) -> Array:
    """1 / distance, except that the rows at distance 0 share all the weight if there are any."""
    with np.errstate(divide="ignore", over="ignore"):
        weights = 1 / distances
    if (exact := np.isinf(weights[:, 0])).any():
        weights[exact] = np.isinf(weights[exact])
    return weights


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
        if not callable(self.weights):
            self._rules["weights"].check(self.weights, "weights", type(self).__name__)
            weights = _inverse(distances)
        elif (weights := np.asarray(self.weights(distances), np.float64)).shape != distances.shape:
            raise ValueError(
                f"The weights function must return an array of the distances' shape, "
                f"{distances.shape}. It returned shape {weights.shape}."
            )
        totals = weights.sum(axis=1)
        if not (np.isfinite(totals).all() and totals.all()):
            raise ValueError(
                "The weights of some sample's neighbors are all zero, or not finite. "
                "Use weights that are finite and positive at every distance, 0 included."
            )
        return weights

    def _weighted_neighbours(
        self, Q: Matrix | None, results_per_query: int
    ) -> Iterator[tuple[slice, Array, Array | None]]:
        """Yield each batch of queries with its neighbours and their weights, if not uniform."""
        k = self._checked_k(Q, None)
        # A user's function may look across queries, so it is given them all at once.
        height = (
            self._count(Q) if callable(self.weights) else self._batch_height(k + results_per_query)
        )
        for part, distances, indices in self._search(Q, k, height):
            yield part, indices, self._weigh(distances)
