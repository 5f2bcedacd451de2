"""NumPy functions that the tape gets from simpler operations, with no derivative of their own."""

import itertools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from fastml._core.inputs.arrays import Data
from fastml.nn._tape.recording import Node


def _clip(x: Data, min: Data = None, max: Data = None, **named: Data) -> Data:
    low, high = named.pop("a_min", min), named.pop("a_max", max)
    if named:
        raise TypeError(f"The tape cannot differentiate clip with {', '.join(named)}.")
    # The bounds come first, so that a value that lies on one keeps its slope.
    x = x if low is None else np.maximum(low, x)
    return x if high is None else np.minimum(high, x)


def _dot(a: Data, b: Data) -> Data:
    # A frame would take the product over, and lose the tensor.
    a, b = (x if isinstance(x, (Node, int, float)) else np.asarray(x) for x in (a, b))
    if np.ndim(a) == 0 or np.ndim(b) == 0:
        return np.multiply(a, b)
    return np.matmul(a, b) if np.ndim(b) <= 2 else _tensordot(a, b, ([-1], [-2]))


def _tensordot(a: Data, b: Data, axes: Any = 2) -> Data:
    left, right = (range(-axes, 0), range(axes)) if isinstance(axes, int) else map(np.ravel, axes)
    count = len(left)
    a, b = np.moveaxis(a, left, range(-count, 0)), np.moveaxis(b, right, range(count))
    outer, depth = a.shape[: a.ndim - count], int(np.prod(b.shape[:count]))
    return (a.reshape(-1, depth) @ b.reshape(depth, -1)).reshape(outer + b.shape[count:])


def _stack(arrays: Sequence[Data], axis: int = 0) -> Data:
    return np.concatenate([np.expand_dims(each, axis) for each in arrays], axis)


def _at_least(ndim: int, x: Data) -> Data:
    return np.reshape(x, (1,) * (ndim - np.ndim(x)) + np.shape(x))


def _hstack(arrays: Sequence[Data]) -> Data:
    return np.concatenate([_at_least(1, each) for each in arrays], int(np.ndim(arrays[0]) > 1))


def _column_stack(arrays: Sequence[Data]) -> Data:
    return np.concatenate([x if np.ndim(x) > 1 else np.reshape(x, (-1, 1)) for x in arrays], 1)


def _along(x: Data, axis: int, start: int | None, stop: int | None) -> Data:
    return x[(slice(None),) * (axis % x.ndim) + (slice(start, stop),)]


def _split(x: Data, indices_or_sections: Any, axis: int = 0) -> list[Data]:
    parts = np.split(np.arange(x.shape[axis]), indices_or_sections)
    edges = [0, *itertools.accumulate(map(len, parts))]
    return [_along(x, axis, start, stop) for start, stop in itertools.pairwise(edges)]


def _diff(x: Data, n: int = 1, axis: int = -1) -> Data:
    for _ in range(n):
        x = _along(x, axis, 1, None) - _along(x, axis, None, -1)
    return x


def _average(x: Data, axis: int | None = None, weights: Data = None) -> Data:
    if weights is None:
        return np.mean(x, axis)
    if np.shape(weights) != np.shape(x):
        x, axis = np.moveaxis(x, axis, -1), -1  # type: ignore[arg-type]
    return np.sum(np.multiply(x, weights), axis) / np.sum(weights, axis)


def _sort(x: Data, axis: int = -1) -> Data:
    return np.take_along_axis(x, np.argsort(x, axis), axis)


COMPOSED: dict[Any, Callable[..., Data]] = {
    np.clip: _clip,
    np.dot: _dot,
    np.tensordot: _tensordot,
    np.outer: lambda a, b: np.reshape(a, (-1, 1)) * np.ravel(b),
    np.trace: lambda x: np.diagonal(x).sum(-1),
    np.stack: _stack,
    np.hstack: _hstack,
    np.vstack: lambda arrays: np.concatenate([_at_least(2, each) for each in arrays]),
    np.column_stack: _column_stack,
    np.split: _split,
    np.diff: _diff,
    np.average: _average,
    np.sort: _sort,
}
