"""The evaluation sets of a fit: their metrics after each round, the log, and early stopping."""

import math
from collections.abc import Callable
from dataclasses import dataclass

from fastml._core.inputs.arrays import Array
from fastml.ensemble._boosting.base import Rows
from fastml.ensemble._boosting.engine.objective import Objective
from fastml.ensemble._boosting.xgb.metrics import Metric
from fastml.ensemble._scores import flat
from fastml.tree._format import Trees

# The metrics that are one of the engine's losses, which it measures in one pass over the scores.
_LOSSES = {"logloss": "logistic", "mlogloss": "softmax"}


@dataclass
class Watched:
    rows: Rows
    scores: Array


class Evaluation:
    """`link` turns scores into what the metrics read."""

    def __init__(
        self,
        sets: list[Watched],
        metrics: list[Metric],
        objective: Objective,
        link: Callable[[Array], Array],
    ) -> None:
        self._sets, self._metrics, self._objective, self._link = sets, metrics, objective, link
        self.log: dict[str, dict[str, list[float]]] = {
            f"validation_{number}": {metric.name: [] for metric in metrics}
            for number in range(len(sets))
        }
        # The best round by the last metric on the last set, and its value.
        self.best: tuple[int, float] | None = None

    def add(self, trees: Trees, number: int) -> None:
        """Take in the trees of the round with this number."""
        value = math.nan
        for watched, log in zip(self._sets, self.log.values(), strict=True):
            X, y, weights = watched.rows
            scores = watched.scores = trees.sums(X, watched.scores)
            predictions = None
            for metric in self._metrics:
                if y.ndim == 1 and _LOSSES.get(metric.name) == self._objective.loss:
                    value = self._objective.mean_loss(y, scores, weights)
                elif metric.raw:
                    value = metric.measure(y, flat(scores).copy(), weights)
                else:
                    predictions = flat(self._link(scores)) if predictions is None else predictions
                    value = metric.measure(y, predictions, weights)
                log[metric.name].append(value)
        sign = -1 if self._metrics[-1].rises else 1
        if self.best is None or sign * value < sign * self.best[1]:
            self.best = number, value

    def show(self, number: int) -> None:
        latest = (
            f"{name}-{metric}:{history[-1]:.5f}"
            for name, log in self.log.items()
            for metric, history in log.items()
        )
        print(f"[{number}]", *latest, sep="\t")
