"""The rounds of a fit."""

import math
from typing import Any

from fastml._core.runtime.progress import Iterations
from fastml.ensemble._boosting.engine.booster import Booster
from fastml.ensemble._boosting.xgb.evaluation import Evaluation
from fastml.ensemble._boosting.xgb.view import BoosterView
from fastml.tree._format import Trees


class Training:
    """Adds rounds to a model: a round of each booster in turn."""

    def __init__(self, model: Any, boosters: list[Booster], evaluation: Evaluation) -> None:
        self._model, self._boosters, self._evaluation = model, boosters, evaluation
        self._parts: list[Trees] = [model._trees] if model._n_rounds else []
        # Otherwise the trees are fetched once, at the end.
        self._by_round = len(boosters) > 1 or bool(evaluation.log)

    def _publish(self) -> None:
        rest = [] if self._by_round else [self._boosters[0].trees()]
        self._model._trees = Trees.join([*self._parts, *rest])

    def _add_round(self) -> None:
        for booster in self._boosters:
            booster.add_round()
        if self._by_round:
            parts = [booster.trees(-1) for booster in self._boosters]
            self._parts.append(parts[0] if len(parts) == 1 else Trees.join(parts))
        if self._evaluation.log:
            self._evaluation.add(self._parts[-1], self._model._n_rounds)
        self._model._n_rounds += 1

    def run(self, hook: Iterations, patience: int, period: int, callbacks: list[Any]) -> None:
        """Print every `period` rounds, and stop after `patience` that are no better."""
        model, evaluation, view = self._model, self._evaluation, BoosterView(self._model)
        for callback in callbacks:
            callback.before_training(view)
        for done in range(hook.limit):
            if any(each.before_iteration(view, done, evaluation.log) for each in callbacks):
                break
            hook.begin()
            self._add_round()
            if hook.watched or callbacks:
                self._publish()
            stop = hook.end(math.nan) or done == hook.limit - 1
            for callback in callbacks:
                stop |= bool(callback.after_iteration(view, done, evaluation.log))
            if patience and evaluation.best is not None:
                model._best = evaluation.best
                stop |= model._n_rounds - 1 - evaluation.best[0] >= patience
            if evaluation.log and period and (stop or done % period == 0):
                evaluation.show(done)
            if stop:
                break
        self._publish()
        for callback in callbacks:
            callback.after_training(view)
