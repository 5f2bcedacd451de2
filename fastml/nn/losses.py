"""Losses: the checks of their targets, and the compiled stage that each ends a network with."""

import copy
import math
import warnings
from collections.abc import Callable
from enum import IntEnum
from functools import cached_property
from typing import Any

import numpy as np

from fastml._core.inputs.arrays import Array, Data
from fastml._core.inputs.targets import as_weights
from fastml._core.rules import BOOLEAN
from fastml._core.state import Saved
from fastml._kernels.nn_dense import Softmax
from fastml._kernels.nn_losses import Categorical, Elementwise, End
from fastml._kernels.nn_stage import Stage
from fastml.nn import activations
from fastml.nn._engine.assembly import ELEMENTWISE, Shape, as_samples, assemble
from fastml.nn._engine.taped import CompiledCall, unchecked_samples, values_of
from fastml.nn._names import look_up, snake_case
from fastml.nn._tape.recording import is_followed
from fastml.nn._tape.results import Number
from fastml.nn.layers._dense import Activation

__all__ = [
    "BinaryCrossentropy",
    "CategoricalCrossentropy",
    "Loss",
    "MeanAbsoluteError",
    "MeanSquaredError",
    "SparseCategoricalCrossentropy",
]


class Kind(IntEnum):
    SQUARED = 0
    ABSOLUTE = 1
    POISSON_OF_LOGS = 2
    BINARY = 3
    BINARY_OF_LOGITS = 4


def as_rows(y: Data, count: int) -> Array:
    """Finite targets, with a row for each sample."""
    if y is None:
        raise ValueError("y is None. Give a target for each sample.")
    if not hasattr(y, "toarray") and (kind := np.asarray(y).dtype).kind in "US":
        raise ValueError(f"y has dtype {kind}. Number the classes from 0, as LabelEncoder does.")
    rows = as_samples(y.toarray() if hasattr(y, "toarray") else y, "y")[0]
    if len(rows) != count:
        raise ValueError(f"x has {count} samples, but y has {len(rows)}. They must be equal.")
    return rows.astype(np.float32, copy=False)


class Loss(Saved):
    """The base of losses. Calling one gives its mean over the samples.

    Your own defines ``call(self, y_true, y_pred)`` in NumPy's operations, and returns a loss for
    each sample, or for each output. `compile` also takes such a function by itself.

    Examples
    --------
    >>> from fastml import nn
    >>> class Quartic(nn.losses.Loss):
    ...     def call(self, y_true, y_pred):
    ...         return (y_true - y_pred) ** 4
    >>> float(Quartic()([[0.0], [0.0]], [[1.0], [2.0]]))
    8.5
    """

    _caches = ("_identity",)

    def __init__(self, *, name: str | None = None) -> None:
        self.name = name or snake_case(type(self).__name__)

    @cached_property
    def _identity(self) -> Activation:
        """What a built-in loss follows when it is called by itself."""
        return Activation(None, name="loss")

    @property
    def _compiled(self) -> bool:
        return not hasattr(self, "call")

    def _following(self, activation: Any) -> "Loss":
        """The loss to use for a model that ends in this activation."""
        return self

    def _end(self, stages: list[Stage], shape: Shape) -> End:
        """The stage to follow `stages`, whose last activation it may take over."""
        raise NotImplementedError(f"The loss {self.name!r} must define call(self, y_true, y_pred).")

    def _targets(self, y: Data, count: int, shape: Shape) -> Array:
        """A checked float32 matrix, for outputs of this shape."""
        rows = as_rows(y, count)
        if not self._compiled:
            self._target_shape = np.shape(y)[1:]
        if self._compiled and rows.shape[1] != math.prod(shape):
            raise ValueError(
                f"y has shape {np.shape(y)}, but {self.name} needs that of the network's output, "
                f"{(count, *shape)}. Change the last layer's units, or for labels that number the "
                "classes use SparseCategoricalCrossentropy."
            )
        return rows

    def __call__(self, y_true: Data, y_pred: Data, sample_weight: Data = None) -> Any:
        X, shape = as_samples(values_of(y_pred), "y_pred")
        targets, weights = self._targets(y_true, len(X), shape), as_weights(sample_weight, len(X))
        if is_followed(y_pred):
            return self._mean(targets, y_pred, weights)
        if not self._compiled:
            return Number(self._mean(targets, X.reshape(-1, *shape), weights))
        network = assemble(self._identity, shape, len(X), loss=self, shrink=True)
        return Number(network.score(X, None, targets, weights, network.capacity) / len(X))

    def _mean(self, targets: Array, outputs: Data, weights: Array | None) -> Any:
        """A batch's loss, in a form that a tape can follow."""
        if not hasattr(self, "call"):
            call = CompiledCall(self._identity, outputs, *unchecked_samples(outputs), False, self)
            return call.loss(targets, weights)
        alike = targets.size == outputs.size
        targets = targets.reshape(outputs.shape if alike else (-1, *self._target_shape))
        losses, count = self.call(targets, outputs), len(targets)
        if losses is None or np.shape(losses)[:1] not in [(count,), *[()] * (weights is None)]:
            raise ValueError(
                f"The loss {self.name!r} must return a value for each of the {count} samples, or "
                f"if none are weighted their mean. Got {values_of(losses)!r}."
            )
        if weights is not None:
            losses = losses * weights.reshape(count, *[1] * (np.ndim(losses) - 1))
        return np.mean(losses)


class _FunctionLoss(Loss):
    def __init__(self, function: Callable[[Data, Data], Data]) -> None:
        super().__init__(name=getattr(function, "__name__", "loss"))
        self.call = function


class MeanSquaredError(Loss):
    """The mean of the outputs' squared errors.

    Examples
    --------
    >>> from fastml import nn
    >>> nn.MeanSquaredError()([0, 0], [1, 3])
    5.0
    """

    def _end(self, stages: list[Stage], shape: Shape) -> End:
        return Elementwise(math.prod(shape), Kind.SQUARED, 1 / math.prod(shape), False)


class MeanAbsoluteError(Loss):
    """The mean of the outputs' absolute errors.

    Examples
    --------
    >>> from fastml import nn
    >>> nn.MeanAbsoluteError()([0, 0], [1, 3])
    2.0
    """

    def _end(self, stages: list[Stage], shape: Shape) -> End:
        return Elementwise(math.prod(shape), Kind.ABSOLUTE, 1 / math.prod(shape), False)


class _Crossentropy(Loss):
    _link: str

    def __init__(self, from_logits: bool = False, *, name: str | None = None) -> None:
        BOOLEAN.check(from_logits, "from_logits", type(self).__name__)
        super().__init__(name=name)
        self.from_logits = from_logits

    def _following(self, activation: Any) -> Loss:
        if not self.from_logits or activation is not getattr(activations, self._link):
            return self
        warnings.warn(
            f"from_logits=True, but the model ends in a {self._link}, so its outputs are taken as "
            "probabilities. Remove the activation, or from_logits.",
            stacklevel=3,
        )
        loss = copy.copy(self)
        loss.from_logits = False
        return loss

    def _targets(self, y: Data, count: int, shape: Shape) -> Array:
        rows = super()._targets(y, count, shape)
        for label in rows.min(), rows.max():
            if not 0 <= label <= 1:
                raise ValueError(f"y has the label {label:g}, but {self.name} takes 0 to 1.")
        return rows


class BinaryCrossentropy(_Crossentropy):
    """The mean log loss of one or more yes-or-no labels.

    Parameters
    ----------
    from_logits : bool, default=False
        Whether the outputs are logits. Otherwise they are probabilities, and the loss is worked
        out from the logits all the same if the network ends in a sigmoid.

    Examples
    --------
    >>> from fastml import nn
    >>> nn.BinaryCrossentropy(from_logits=True)([0], [1000])
    1000.0
    """

    _link = "sigmoid"

    def _end(self, stages: list[Stage], shape: Shape) -> End:
        last = ELEMENTWISE[stages[-1].activation] if stages else None
        if squash := not self.from_logits and last is activations.sigmoid:
            stages[-1].activation = ELEMENTWISE.index(activations.linear)
        kind = Kind.BINARY_OF_LOGITS if self.from_logits or squash else Kind.BINARY
        return Elementwise(math.prod(shape), kind, 1 / math.prod(shape), squash)


class CategoricalCrossentropy(_Crossentropy):
    """The log loss of classes that are given one-hot, or as probabilities.

    Parameters
    ----------
    from_logits : bool, default=False
        Whether the outputs are logits. Otherwise they are probabilities, and the loss is worked
        out from the logits all the same if the network ends in a softmax.

    Examples
    --------
    >>> from fastml import nn
    >>> nn.CategoricalCrossentropy(from_logits=True)([[1, 0]], [[0, 1000]])
    1000.0
    """

    _link, _labelled = "softmax", False

    def _end(self, stages: list[Stage], shape: Shape) -> End:
        self._require_classes(shape)
        if squash := not self.from_logits and bool(stages) and isinstance(stages[-1], Softmax):
            stages.pop()
        return Categorical(shape[-1], self._labelled, self.from_logits or squash, squash)

    def _require_classes(self, shape: Shape) -> None:
        if math.prod(shape) != shape[-1] or shape[-1] < 2:
            raise ValueError(
                f"{self.name} needs one output for each of two or more classes, but the network's "
                f"output has shape {(None, *shape)}. Add Flatten before the last layer if it has "
                "more axes, or use BinaryCrossentropy for a single output."
            )


class SparseCategoricalCrossentropy(CategoricalCrossentropy):
    """The log loss of classes that are numbered from 0.

    Parameters
    ----------
    from_logits : bool, default=False
        As for `CategoricalCrossentropy`.

    Examples
    --------
    >>> from fastml import nn
    >>> nn.SparseCategoricalCrossentropy(from_logits=True)([0], [[0, 1000]])
    1000.0
    """

    _labelled = True

    def _targets(self, y: Data, count: int, shape: Shape) -> Array:
        self._require_classes(shape)
        rows = as_rows(y, count)
        if rows.shape[1] != 1:
            raise ValueError(
                f"y has shape {np.shape(y)}, but {self.name} takes one label for each sample. "
                "For one-hot labels use CategoricalCrossentropy."
            )
        if (wrong := (rows < 0) | (rows >= shape[-1]) | (rows != np.floor(rows))).any():
            raise ValueError(
                f"y has the label {rows[wrong][0]:g}, but the network has {shape[-1]} outputs, so "
                f"labels must be whole numbers from 0 to {shape[-1] - 1}."
            )
        return rows


_KNOWN: dict[str, type[Loss]] = {
    "mean_squared_error": MeanSquaredError,
    "mse": MeanSquaredError,
    "mean_absolute_error": MeanAbsoluteError,
    "mae": MeanAbsoluteError,
    "binary_crossentropy": BinaryCrossentropy,
    "categorical_crossentropy": CategoricalCrossentropy,
    "sparse_categorical_crossentropy": SparseCategoricalCrossentropy,
}


def as_loss(identifier: Any) -> Loss:
    if isinstance(identifier, Loss):
        return identifier
    if callable(identifier) and not isinstance(identifier, type):
        return _FunctionLoss(identifier)
    return look_up(identifier, _KNOWN, "loss")()
