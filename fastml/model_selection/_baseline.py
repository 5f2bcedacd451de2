"""Errors to compare a model's with: one that is within reach, and one that takes no learning."""

import math
from contextlib import suppress
from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.pipeline import Pipeline
from sklearn.utils import _safe_indexing  # in scikit-learn's public reference, despite its name

import fastml
from fastml._core.inputs.arrays import Array, Data
from fastml._core.inputs.frames import split_columns
from fastml._core.inputs.rows import count_rows, shape_of
from fastml._core.predictions import classifies, read_targets
from fastml.model_selection._measures import Measure, log_losses
from fastml.model_selection._rows import Labelled, group_codes

# These keep the forest to about a second. Work grows with the classes and the columns tried.
_MOST_ROWS, _MOST_WORK, _MOST_FEATURES, _MOST_DEPTH, _FEW_ROWS = 20_000, 100_000, 24, 24, 200
_ROWS_PER_LABEL, _FEW_LABELS = 50, 32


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
    rows, is_classifier = order[:_MOST_ROWS], classifies(fitted)
    if len(rows) < 4:
        return None
    sample = train.take(rows)
    y, shape = read_targets(fitted, sample.y), shape_of(sample.X)
    X = np.reshape(sample.X, (len(y), -1)) if len(shape) > 2 else sample.X
    errors, whole = [], False
    with suppress(ValueError, TypeError):
        kept = _telling_columns(X)
        plain = X if kept is None else _safe_indexing(X, kept, axis=1)
        errors.append(_forest_error(Labelled(plain, y), is_classifier, measure, seed))
        whole = kept is None
    if not whole and isinstance(fitted, Pipeline) and len(fitted) > 1:
        # Documents and the like are only readable as the features that the pipeline makes of them.
        with suppress(ValueError, TypeError):
            X = clone(fitted[:-1]).fit_transform(*sample)
            errors.append(_forest_error(Labelled(X, y), is_classifier, measure, seed))
    return min(errors, default=None)


def _telling_columns(X: Data) -> list[int] | None:
    """All but the ids and free text, which trees would learn by heart. None if that is all of X."""
    columns = split_columns(X, even_plain=False) or []
    most = max(count_rows(X) // _ROWS_PER_LABEL, _FEW_LABELS)
    kept = [
        column.position
        for column in columns
        if not column.is_labels or len(np.unique(column.groups()[1])) <= most
    ]
    return kept if len(kept) < len(columns) else None


def _forest_error(data: Labelled, is_classifier: bool, measure: Measure, seed: int) -> float:
    _, width = shape_of(data.X)
    n_values = len(np.unique(data.y)) if is_classifier and data.y.ndim == 1 else np.size(data.y[0])
    most_rows = max(_MOST_WORK // max(n_values, math.isqrt(width)), _FEW_ROWS)
    data = data.take(np.arange(min(data.n_rows, most_rows)))
    n_trees = 200 if data.n_rows < _FEW_ROWS else 60
    settings = {"n_estimators": n_trees, "max_depth": _MOST_DEPTH, "random_state": seed}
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
        settings["max_features"] = max(min(width // 2, _MOST_FEATURES), math.isqrt(width))
        forest = fastml.ensemble.RandomForestRegressor(**settings, oob_score=True)
        predicted = forest.fit(*data).oob_prediction_
    return float(np.mean(measure.errors(data.y, predicted)))
