"""What a fit reports beside its loss. A metric gives a value for each sample."""

from collections.abc import Callable
from functools import partial
from typing import Any, TypeAlias

import numpy as np

from fastml._core.inputs.arrays import Array
from fastml.nn._names import look_up
from fastml.nn.losses import BinaryCrossentropy, Loss

# Of the targets and the outputs, each a matrix with a row for each sample.
Metric: TypeAlias = Callable[[Array, Array], Any]


def _binary_accuracy(y: Array, outputs: Array, threshold: float) -> Array:
    return (y == (outputs > threshold)).mean(axis=1)


def _class_accuracy(y: Array, outputs: Array) -> Array:
    return outputs.argmax(axis=1) == (y[:, 0] if y.shape[1] == 1 else y.argmax(axis=1))


def _accuracy(y: Array, outputs: Array, threshold: float, binary: bool) -> Array:
    if binary or outputs.shape[1] == 1:
        return _binary_accuracy(y, outputs, threshold)
    return _class_accuracy(y, outputs)


def _squared_error(y: Array, outputs: Array) -> Array:
    return np.square(outputs - y, dtype=np.float64).mean(axis=1)


def _absolute_error(y: Array, outputs: Array) -> Array:
    return np.abs(outputs - y).mean(axis=1, dtype=np.float64)


def as_metrics(identifiers: Any, loss: Loss) -> dict[str, Metric]:
    """Each metric by the name under which it is reported."""
    binary = isinstance(loss, BinaryCrossentropy)
    threshold = 0 if binary and getattr(loss, "from_logits", False) else 0.5
    accuracy = partial(_accuracy, threshold=threshold, binary=binary)
    known: dict[str, Metric] = {
        "accuracy": accuracy,
        "acc": accuracy,
        "binary_accuracy": partial(_binary_accuracy, threshold=threshold),
        "categorical_accuracy": _class_accuracy,
        "sparse_categorical_accuracy": _class_accuracy,
        "mean_squared_error": _squared_error,
        "mse": _squared_error,
        "mean_absolute_error": _absolute_error,
        "mae": _absolute_error,
    }
    if not isinstance(identifiers, (list, tuple)):
        identifiers = [] if identifiers is None else [identifiers]
    metrics = {}
    for each in identifiers:
        name = getattr(each, "__name__", getattr(each, "name", each))
        metrics[str(name)] = each if callable(each) else look_up(each, known, "metric")
    return metrics
