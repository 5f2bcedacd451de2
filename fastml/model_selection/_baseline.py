"""Errors to compare a model's with: one that is within reach, and one that takes no learning."""

from typing import Any

import numpy as np
from sklearn.pipeline import Pipeline

import fastml
from fastml._core.arrays import Array, Data
from fastml.model_selection._measures import Measure, log_losses
from fastml.model_selection._models import classifies, read_targets
from fastml.model_selection._rows import Labelled, group_codes

_MOST_ROWS, _FEW_ROWS = 20_000, 200


def constant_error(model: Any, train: Labelled, validation: Labelled, measure: Measure) -> float:
    """The validation error of always giving the training rows' mean, or their commonest class."""
    y, held = read_targets(model, train.y), read_targets(model, validation.y)
    if not classifies(model):
        constant = y.mean(axis=0)
    else:
        codes = group_codes(y, "y")
        counts = np.bincount(codes)
        if measure.errors is log_losses:
            examples = np.empty(len(counts), np.intp)
            examples[codes] = np.arange(len(y))
            shares = np.broadcast_to(counts / len(y), (len(held), len(counts)))
            return float(log_losses(held, (y[examples], shares)).mean())
        constant = y[np.argmax(codes == counts.argmax())]
    return float(np.mean(measure.errors(held, np.full(held.shape, constant))))


def reachable_error(
    fitted: Any, train: Labelled, order: Array, measure: Measure, seed: int
) -> float | None:
    """A random forest's error on training rows that it was not fitted to, if it can read them.

    A forest needs no scaling or tuning, and follows curves and interactions that a model misses.
    """
    sample = train.take(np.sort(order[:_MOST_ROWS]))
    y = read_targets(fitted, sample.y)
    if len(y) < 4:
        return None
    try:
        X = _as_table(fitted, sample.X)
        return _forest_error(Labelled(X, y), classifies(fitted), measure, seed)
    except (ValueError, TypeError):
        return None


def _as_table(fitted: Any, X: Data) -> Data:
    shape = X.shape if hasattr(X, "shape") else np.asarray(X, object).shape
    if len(shape) > 2:
        return np.reshape(X, (shape[0], -1))
    # Documents and the like are only readable as the features that the pipeline makes of them.
    return fitted[:-1].transform(X) if len(shape) == 1 and isinstance(fitted, Pipeline) else X


def _forest_error(data: Labelled, is_classifier: bool, measure: Measure, seed: int) -> float:
    settings = {"n_estimators": 200 if data.n_rows < _FEW_ROWS else 60, "random_state": seed}
    if is_classifier:
        forest = fastml.ensemble.RandomForestClassifier(**settings, oob_score=True).fit(*data)
        chances = forest.oob_decision_function_
        if measure.errors is log_losses:
            # A vote of none in a few dozen is not a probability of 0.
            chances = 0.99 * chances + 0.01 / chances.shape[1]
            return float(log_losses(data.y, (forest.classes_, chances)).mean())
        if data.y.ndim == 1:
            predicted = forest.classes_[chances.argmax(axis=1)]
        else:
            votes = zip(forest.classes_, chances.argmax(axis=1).T, strict=True)
            predicted = np.column_stack([classes[vote] for classes, vote in votes])
    else:
        forest = fastml.ensemble.RandomForestRegressor(**settings, max_features=0.5, oob_score=True)
        predicted = forest.fit(*data).oob_prediction_
    return float(np.mean(measure.errors(data.y, predicted)))
