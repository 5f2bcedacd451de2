"""Running a layer whose `call` the user wrote."""

import inspect
from collections.abc import Callable, Iterable
from contextvars import ContextVar
from functools import cache
from typing import Any, TypeVar

import numpy as np

from fastml._core.inputs.arrays import Data
from fastml.nn._engine.assembly import Shape
from fastml.nn._tape.recording import recording_on
from fastml.nn._tape.tensor import Tensor

_T = TypeVar("_T")

# That of the enclosing `call`, which the layers within it inherit.
in_training: ContextVar[bool | None] = ContextVar("in_training", default=None)


def held(layer: Any, kind: type[_T]) -> list[_T]:
    """The instances of `kind` among a layer's attributes, and in its lists, tuples and dicts."""
    own = ("_weights", "_fixed", "_idle")
    return _within([value for name, value in vars(layer).items() if name not in own], kind)


def _within(values: Iterable[Any], kind: type[_T]) -> list[_T]:
    found = []
    for value in values:
        if isinstance(value, kind):
            found.append(value)
        elif isinstance(value, (list, tuple, dict)):
            found += _within(value.values() if isinstance(value, dict) else value, kind)
    return found


@cache
def _takes_training(call: Callable[..., Any]) -> bool:
    return "training" in inspect.signature(call).parameters


def _as_input(x: Data) -> Any:
    """An array or a tensor; or a list of them, for a layer with several inputs."""
    if isinstance(x, Tensor) or (
        isinstance(x, (list, tuple)) and all(getattr(each, "ndim", 0) > 1 for each in x)
    ):
        return x
    return x.toarray() if hasattr(x, "toarray") else np.asarray(x)


def run_call(layer: Any, x: Data, training: bool) -> Any:
    x = _as_input(x)
    if not layer.built:
        several = isinstance(x, (list, tuple))
        shapes = [(None, *each.shape[1:]) for each in (x if several else [x])]
        with recording_on():
            layer.build(shapes if several else shapes[0])
        layer.built = True
        if not layer.trainable:
            # This reaches the layers and variables that were made after it was frozen.
            layer.trainable = False
    token = in_training.set(training)
    try:
        if _takes_training(type(layer).call):
            return layer.call(x, training=training)
        return layer.call(x)
    finally:
        in_training.reset(token)


def probe_shape(layer: Any, shape: Shape) -> Shape:
    """The shape of a sample's output, from a call on zeros, which also builds the layer."""
    key = "output", shape
    if key not in layer._idle:
        with recording_on(), np.errstate(all="ignore"):
            found = np.shape(run_call(layer, np.zeros((2, *shape), np.float32), False))
        if found[:1] != (2,):
            raise ValueError(
                f"Layer {layer.name!r} turned inputs of shape {(2, *shape)} into shape {found}. "
                "Its call must return one array, and keep the first axis, which counts the samples."
            )
        layer._idle[key] = found[1:] or (1,)
    return layer._idle[key]
