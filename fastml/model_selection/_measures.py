"""Measures of error. Each gives a value for every row where it can, so that noise can be judged."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from fastml._core.inputs.arrays import Array, Data
from fastml._core.inputs.categories import look_up
from fastml._core.inputs.labels import code_labels
from fastml._core.predictions import classifies, predict, probabilities, read_targets
from fastml._core.rules import FUNCTION, NONE, one_of
from fastml.model_selection._rows import Labelled


def _by_row(values: Array) -> Array:
    return values if values.ndim == 1 else values.mean(axis=1)


def mistakes(y: Array, predicted: Array) -> Array:
    """1 for each row that has a wrong label, and 0 for the others."""
    known = code_labels(y.ravel()).classes
    if isinstance(known[0], str) != isinstance(first := predicted.flat[0], str):
        raise ValueError(
            f"y has labels such as {known[:3].tolist()}, but the model predicts ones such as "
            f"{first}. Convert y to the labels that the model was fitted to."
        )
    wrong = y != predicted
    return (wrong if wrong.ndim == 1 else wrong.any(axis=1)).astype(np.float64)


def squared_errors(y: Array, predicted: Array) -> Array:
    with np.errstate(over="ignore"):
        return _by_row(np.square(y - predicted, dtype=np.float64))


def absolute_errors(y: Array, predicted: Array) -> Array:
    return _by_row(np.abs(y - predicted, dtype=np.float64))


def log_losses(y: Array, answer: tuple[Array, Array]) -> Array:
    classes, chances = answer
    labels = code_labels(y)
    columns = look_up(labels.classes, np.asarray(classes))[labels.codes()]
    given = np.where(columns < 0, 0.0, chances[np.arange(len(y)), columns])
    return -np.log(np.maximum(given, np.finfo(np.float64).eps, dtype=np.float64))


def predict_like(y: Array, model: Any, X: Data) -> Array:
    """The predictions, which must have y's shape so that nothing is broadcast."""
    predicted = predict(model, X)
    if predicted.shape != y.shape:
        raise ValueError(f"The model predicts shape {predicted.shape}, but y has shape {y.shape}.")
    return predicted


@dataclass(frozen=True)
class Measure:
    name: str
    errors: Callable[[Array, Any], Array]

    def of(self, model: Any, data: Labelled) -> Array:
        """Each row's error, or one number for them all if the user's function gives that."""
        y = read_targets(model, data.y)
        answer: Any
        if self.errors is not log_losses:
            answer = predict_like(y, model, data.X)
        elif y.ndim > 1 or (answer := probabilities(model, data.X)) is None:
            raise TypeError("metric='log_loss' needs a model with one output and predict_proba.")
        errors = np.asarray(self.errors(y, answer), np.float64)
        if not np.isfinite(errors).all():
            raise FloatingPointError(f"The model's {self.name} is NaN or infinite.")
        if self not in _MEASURES.values() and errors.mean() < np.mean(self.errors(y, y)):
            raise TypeError(
                f"The metric must be an error, but {self.name} is higher for perfect predictions. "
                "Pass a function that gives 1 minus it."
            )
        return errors


_MEASURES = {
    "error_rate": Measure("error rate", mistakes),
    "log_loss": Measure("log loss", log_losses),
    "mean_squared_error": Measure("mean squared error", squared_errors),
    "mean_absolute_error": Measure("mean absolute error", absolute_errors),
}
METRIC = NONE | one_of(*_MEASURES) | FUNCTION


def choose_measure(metric: Any, model: Any) -> Measure:
    names = list(_MEASURES)[:2] if classifies(model) else list(_MEASURES)[2:]
    if callable(metric):
        name = getattr(metric, "__name__", "<lambda>")
        return Measure("error" if name == "<lambda>" else name.replace("_", " "), metric)
    if metric is not None and metric not in names:
        raise ValueError(f"metric={metric!r} does not suit this model. Use one of {names}.")
    return _MEASURES[metric or names[0]]
