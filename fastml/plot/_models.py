"""Finding, inside a pipeline or a search, the model that a plot is about."""

from collections import Counter
from typing import Any, NamedTuple

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import Pipeline
from sklearn.utils.validation import check_is_fitted

from fastml._core.inputs.arrays import Array, Data
from fastml._core.predictions import is_network, predict, probabilities, read_targets


class Step(NamedTuple):
    """A model, and the transformers that come before it."""

    model: Any
    before: list[Any]

    def inputs(self, X: Data) -> Data:
        for transformer in self.before:
            X = transformer.transform(X)
        return X

    def input_names(self) -> Array | None:
        """The names of the columns that the model sees, if they can be traced."""
        if (names := getattr(self.model, "feature_names_in_", None)) is None:
            try:
                for transformer in self.before:
                    names = transformer.get_feature_names_out(names)
            except (AttributeError, ValueError):
                return None
        return None if names is None else _without_prefixes(names, self.before)


def _without_prefixes(names: Array, transformers: list[Any]) -> Array:
    """Drop the "onehotencoder__" that a union of transformers adds, where no two become alike."""
    for union in reversed(transformers):
        parts = getattr(union, "transformers_", getattr(union, "transformer_list", ()))
        prefixes = tuple(f"{name}__" for name, *_ in parts)
        bare = [name.partition("__")[2] if name.startswith(prefixes) else name for name in names]
        counts = Counter(bare)
        names = np.where([counts[name] == 1 for name in bare], np.array(bare, object), names)
    return names


def _flatten(model: Any) -> list[Any]:
    if isinstance(model, Pipeline):
        steps = [step for _, step in model.steps if not isinstance(step, str | None)]
        return [inner for step in steps for inner in _flatten(step)]
    if isinstance(model, FrozenEstimator):
        return _flatten(model.estimator)
    for wrapped in "best_estimator_", "regressor_":
        if hasattr(model, wrapped):
            return _flatten(getattr(model, wrapped))
    return [model]


def last_step(model: Any) -> Step:
    *before, last = _flatten(model)
    if isinstance(last, BaseEstimator):
        check_is_fitted(last)
    return Step(last, before)


def step_with(model: Any, attributes: str, need: str, *, anywhere: bool = False) -> Step:
    """The last step, or the last that will do, which must have one of the `attributes`."""
    step = last = last_step(model)
    while not any(hasattr(step.model, name) for name in attributes.split()):
        if not (anywhere and step.before):
            raise TypeError(f"This plot needs {need}. Got {type(last.model).__name__}.")
        step = Step(step.before[-1], step.before[:-1])
    return step


def predicted_classes(model: Any, X: Data) -> Array:
    """``predict``, or for a network the number of the class that its outputs favour."""
    if not hasattr(model, "predict"):
        raise TypeError(f"This plot needs a model with predict. Got {type(model).__name__}.")
    if (labels := predict(model, X)).ndim != 1:
        raise ValueError(f"This plot needs one output. The model predicts {labels.shape[1]}.")
    return labels


def true_classes(model: Any, y: Data) -> Data:
    """y as `predicted_classes` would give it: a network's may be one-hot."""
    return read_targets(model, y) if y is not None and is_network(model) else y


def class_scores(model: Any, X: Data) -> tuple[list[Any], Array]:
    """The classes, and a column of probabilities, or failing those of scores, for each."""
    if chances := probabilities(model, X):
        classes, scores = chances
    elif hasattr(model, "decision_function"):
        scores = np.asarray(model.decision_function(X))
        scores = np.column_stack([-scores, scores]) if scores.ndim == 1 else scores
        # An outlier detector has no classes_, and scores normal rows, which it calls 1, the higher.
        classes = getattr(model, "classes_", np.array([-1, 1]))
    else:
        raise TypeError(
            "This plot needs a model of one output, with predict_proba or decision_function. "
            f"Got {type(model).__name__}."
        )
    if scores.shape[1:] != (len(classes),):
        raise ValueError("This plot needs one output, and one score for each of its classes.")
    return np.asarray(classes).tolist(), scores
