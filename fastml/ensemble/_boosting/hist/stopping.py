"""Scoring a fit after each round, and deciding when it has stopped improving."""

import copy
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from sklearn.metrics import check_scoring

from fastml._core.dask.block_inputs import cut_for
from fastml._core.dask.blocks import kept, mapped
from fastml._core.inputs.arrays import Array, Matrix, as_float_layout, rows_at
from fastml.ensemble._boosting.base import Rows
from fastml.ensemble._boosting.engine.booster import Booster
from fastml.ensemble._boosting.engine.objective import Objective
from fastml.tree._format import Trees

# A scorer can be slow, so it sees a sample of the training rows.
_MOST_SCORED = 10_000


class Held(NamedTuple):
    rows: Rows
    # Their positions among the booster's own rows, if they are there with no weight.
    places: Array | None = None


def raw_scores(X: Matrix, trees: Trees | None, start: Array) -> Array:
    """`start`, for all rows or for each, plus what any trees add."""
    return np.tile(start, (X.shape[0], 1)) if trees is None else trees.sums(X, start)


def _scorer(model: Any, rows: Rows) -> Callable[[Array], float]:
    """``model.scoring`` on some rows, as a function of their raw scores."""
    scorer, labels = check_scoring(model, model.scoring), model._labels(rows.y)
    extra = {} if rows.weights is None else {"sample_weight": rows.weights}

    def score(raw: Array) -> float:
        # A model that is told these rows' scores, and so need not walk every tree for them.
        primed = copy.copy(model)
        primed._scores = lambda X: raw.copy() if X is rows.X else model._raw(as_float_layout(X))
        return float(scorer(primed, rows.X, labels, **extra))

    return score


class Monitor:
    """Extends a model's histories of scores. The held-out rows' decides, if there are any."""

    def __init__(
        self, model: Any, booster: Booster, objective: Objective, train: Rows, held: Held | None
    ) -> None:
        self._patience, self._tol = int(model.n_iter_no_change), model.tol
        self._booster, self._held = booster, held
        self.training: list[float] = model.train_score_.tolist()
        self.validation: list[float] = model.validation_score_.tolist()
        by_loss = model.scoring == "loss"
        self._score_training = lambda: -booster.mean_loss()
        if not by_loss:
            sample = train.weighty()
            if len(sample) > _MOST_SCORED:
                sample = model._split(train, _MOST_SCORED)[1]
            score = _scorer(model, train.take(sample))
            self._score_training = lambda: score(booster.scores[sample])
        if held is not None:
            self._X = X = kept(held.rows.X) if held.places is None else held.rows.X
            y, weights = cut_for(X, held.rows.y), cut_for(X, held.rows.weights)
            self._raw = (
                model._raw(X) if held.places is None else rows_at(booster.scores, held.places)
            )
            self._score_held = (
                (lambda raw: -objective.mean_loss(y, raw, weights))
                if by_loss
                else _scorer(model, held.rows)
            )
        if not model.n_iter_:
            self._record()

    def _record(self) -> None:
        self.training.append(self._score_training())
        if self._held is not None:
            self.validation.append(self._score_held(self._raw))

    def review(self) -> bool:
        """Record the round just added, and return whether patience has run out."""
        if self._held is not None and self._held.places is not None:
            self._raw = rows_at(self._booster.scores, self._held.places)
        elif self._held is not None:
            self._raw = kept(mapped(raw_scores, self._X, self._booster.trees(-1), self._raw))
        self._record()
        history = self.training if self._held is None else self.validation
        if len(history) <= self._patience:
            return False
        before, *since = history[-self._patience - 1 :]
        return not any(score > before + self._tol for score in since)
