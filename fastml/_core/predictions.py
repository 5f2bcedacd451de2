"""Asking any model for its answers, be it an estimator, a pipeline or a network."""

import sys
from typing import Any

import numpy as np
from scipy import sparse, special
from sklearn.base import is_classifier, is_regressor

from fastml._core.inputs.arrays import Array, Data
from fastml._core.inputs.rows import count_rows
from fastml._core.inputs.targets import as_targets, as_values


def is_network(model: Any) -> bool:
    nn = sys.modules.get("fastml.nn")  # Whoever has a network has imported this.
    return nn is not None and isinstance(model, nn.Sequential)


def classifies(model: Any) -> bool:
    """Whether the model is a classifier and not a regressor. Anything else is refused."""
    if is_network(model):
        if not hasattr(model, "loss"):
            raise ValueError("This network has no loss yet. Call compile first.")
        return hasattr(model.loss, "from_logits")
    if hasattr(model, "__sklearn_tags__") and not isinstance(model, type):
        if is_classifier(model):
            return True
        if is_regressor(model):
            return False
    raise TypeError(
        "The model must be a classifier, a regressor, a pipeline that ends in one, or a compiled "
        f"nn.Sequential. Got {model!r}."
    )


def _flat(values: Array) -> Array:
    values = values.reshape(len(values), -1)
    return values[:, 0] if values.shape[1] == 1 else values


def _has_softmax(network: Any) -> bool:
    return network.loss._link == "softmax"


def read_targets(model: Any, y: Data) -> Array:
    """y in the form of `predict`'s answers: a vector, unless there are several outputs."""
    y = y.toarray() if sparse.issparse(y) else y
    targets = _flat(np.asarray(y) if is_network(model) else as_targets(y, count_rows(y, "y")))
    if not classifies(model):
        return as_values(targets)
    if not is_network(model):
        return targets
    return targets.argmax(axis=1) if targets.ndim == 2 and _has_softmax(model) else targets.round()


def predict(model: Any, X: Data) -> Array:
    outputs = model.predict(X)
    outputs = _flat(outputs.toarray() if sparse.issparse(outputs) else np.asarray(outputs))
    if not (is_network(model) and classifies(model)):
        return outputs
    if _has_softmax(model):
        return outputs.argmax(axis=1)
    return (outputs > (0 if model.loss.from_logits else 0.5)).astype(np.intp)


def probabilities(model: Any, X: Data) -> tuple[Array, Array] | None:
    """The classes and a column for each, if the model has one output and gives probabilities."""
    if not is_network(model):
        if not hasattr(model, "predict_proba"):
            return None
        chances = model.predict_proba(X)
        return None if isinstance(chances, list) else (model.classes_, np.asarray(chances))
    chances = _flat(np.asarray(model.predict(X), np.float64))
    if model.loss.from_logits:
        chances = special.softmax(chances, 1) if _has_softmax(model) else special.expit(chances)
    if chances.ndim == 1:
        chances = np.column_stack((1 - chances, chances))
    return np.arange(chances.shape[1]), chances
