"""The folds of LogisticRegressionCV: their weights, their scores, and the choice among them."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from sklearn.metrics import get_scorer, make_scorer

import fastml.metrics
from fastml._core.inputs.arrays import Array, take_rows
from fastml._core.rules import ARRAY
from fastml.linear_model._logistic.base import Training
from fastml.linear_model._logistic.regression import LogisticRegression

# These must be told the classes, which a fold may not all have.
_OF_PROBABILITIES = {
    "neg_log_loss": "log_loss",
    "neg_brier_score": "brier_score_loss",
    "d2_log_loss_score": "d2_log_loss_score",
    "d2_brier_score": "d2_brier_score",
}


class Paths(NamedTuple):
    """The results of the fits, by fold, L1 ratio and C."""

    weights: Array
    scores: Array
    iterations: Array
    finished: Array

    @classmethod
    def empty(cls, grid: tuple[int, ...], shape: tuple[int, ...]) -> "Paths":
        return cls(np.empty(grid + shape), *(np.empty(grid, kind) for kind in (float, "i4", bool)))

    def of_fold(self, fold: int) -> "Paths":
        return Paths(*(each[fold] for each in self))

    def best(self, in_each_fold: bool) -> tuple[Array, Array, Array]:
        """The best settings' mean weights, and places of ratio and C. The earlier C wins a tie."""
        folds = np.arange(len(self.scores))
        scores = self.scores if in_each_fold else self.scores.sum(axis=0, keepdims=True)
        if np.isnan(scores).all():
            raise ValueError(
                "The score of every setting is NaN. Use fewer folds, so that each has every class, "
                "or another scoring."
            )
        scores = np.where(np.isnan(scores), -np.inf, scores).swapaxes(1, 2)
        c, r = np.divmod(scores.reshape(len(scores), -1).argmax(axis=1), self.scores.shape[1])
        return self.weights[folds, r, c].mean(axis=0), r, c


def fold_weights(data: Training, train: Array) -> Array:
    """Weights that leave out the held-out rows, so that X need not be copied."""
    n_rows = len(data.codes)
    weights = np.bincount(np.arange(n_rows)[train], minlength=n_rows).astype(np.float64)
    if data.weights is not None:
        weights *= data.weights
    if not weights.any():
        raise ValueError("A fold has no training row with a weight above zero. Shuffle the folds.")
    return weights


def fold_scorer(
    scoring: Any, classes: Array, data: Training, test: Array, params: dict[str, Any]
) -> Callable[[Array, Array, float, float], float]:
    """``score(coef, intercept, C, l1_ratio)`` on the held-out rows."""
    n_rows = len(data.codes)
    test = np.arange(n_rows)[test]
    if scoring == "accuracy":
        # Codes are quicker to compare than labels, and give the same answer.
        scorer, classes = LogisticRegression.score, np.arange(len(classes))
    elif isinstance(scoring, str) and scoring in _OF_PROBABILITIES:
        positive = {"pos_label": classes[-1]} if "brier" in scoring and len(classes) == 2 else {}
        scorer = make_scorer(
            getattr(fastml.metrics, _OF_PROBABILITIES[scoring]),
            response_method="predict_proba",
            greater_is_better=not scoring.startswith("neg_"),
            labels=classes,
            **positive,
        )
    else:
        scorer = get_scorer(scoring)
    X, y = take_rows(data.X, test), classes.take(data.codes[test])
    params = {
        name: np.asarray(value)[test] if ARRAY.accepts(value) and len(value) == n_rows else value
        for name, value in params.items()
    }

    def score(coef: Array, intercept: Array, C: float, l1_ratio: float) -> float:
        model = LogisticRegression(C=C, l1_ratio=l1_ratio)
        model.classes_, model.n_features_in_ = classes, X.shape[1]
        model.coef_, model.intercept_ = coef, intercept
        return scorer(model, X, y, **params)

    return score
