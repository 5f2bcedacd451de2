"""Where a sliding window falls on a signal or an image."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from fastml._core.inputs.arrays import Array
from fastml._core.rules import NONE, Rule, integer, one_of
from fastml._core.runtime.memory import require_memory
from fastml.nn._engine.assembly import Shape

CHANNELS_LAST = NONE | one_of("channels_last")
_LAYOUTS = {1: "(samples, steps, channels)", 2: "(samples, height, width, channels)"}


def for_each_axis(value: Any, rank: int, name: str, owner: str) -> Shape:
    """A positive integer for each of `rank` axes, from one for all or from a tuple."""
    several = Rule(
        f"a tuple of {rank}",
        lambda values: (
            isinstance(values, (tuple, list))
            and len(values) == rank
            and all(map(integer(1).accepts, values))
        ),
    )
    (integer(1) | several).check(value, name, owner)
    return tuple(map(int, np.broadcast_to(value, rank)))


def require_rank(input_shape: tuple[Any, ...], rank: int, layer: str) -> None:
    if len(input_shape) != rank + 2:
        raise ValueError(
            f"Layer {layer!r} takes inputs of shape {_LAYOUTS[rank]}. Got {input_shape}. "
            "For one channel, add its axis with x[..., None]; for one sample, with x[None]."
        )


@dataclass(frozen=True)
class Axis:
    """A window of `size` taps, `dilation` apart, that steps along `length` positions."""

    length: int = 1
    size: int = 1
    stride: int = 1
    dilation: int = 1
    padding: str = "valid"

    @property
    def span(self) -> int:
        return (self.size - 1) * self.dilation + 1

    @property
    def steps(self) -> int:
        return (self.length - (self.span if self.padding == "valid" else 1)) // self.stride + 1

    @property
    def padded(self) -> int:
        if self.padding == "causal":
            return self.length + self.span - 1
        return max(self.length, (self.steps - 1) * self.stride + self.span)

    @property
    def before(self) -> int:
        """How much of the padding comes first. As in Keras, an odd one out comes last."""
        return (self.padded - self.length) // (1 if self.padding == "causal" else 2)

    def starts(self) -> Array:
        return np.arange(self.steps) * self.stride

    def taps(self) -> Array:
        return np.arange(self.size) * self.dilation

    def positions(self) -> Array:
        """A row for each window. Those in the padding lie below 0, or from `length` on."""
        return self.starts()[:, None] + self.taps() - self.before

    def members(self) -> Array:
        """Each window's positions, with the nearest one in place of any in the padding."""
        return np.clip(self.positions(), 0, self.length - 1)


def slid_shape(axes: list[Axis], input_shape: tuple[Any, ...], layer: str) -> tuple[Any, ...]:
    """The output's shape, but for its channels."""
    if any(axis.steps < 1 for axis in axes):
        raise ValueError(
            f"Layer {layer!r} has a window of {tuple(axis.span for axis in axes)}, which does not "
            f"fit in inputs of shape {input_shape}. Use padding='same', or shrink them less."
        )
    return input_shape[0], *(axis.steps for axis in axes)


def as_plane(axes: list[Axis]) -> tuple[Axis, Axis]:
    """A signal is an image that is one pixel high."""
    return [Axis(), *axes][-2], axes[-1]


def window_pixels(axes: list[Axis], layer: str) -> Array:
    """A row for each window, of the numbers of its pixels."""
    entries = math.prod(axis.steps * axis.size for axis in axes)
    require_memory(16 * entries, f"Layer {layer!r}", "Use smaller windows or longer strides.")
    down, across = as_plane(axes)
    pixels = down.members()[:, None, :, None] * across.length + across.members()[:, None]
    return pixels.reshape(down.steps * across.steps, -1)


def tap_pixels(down: Axis, across: Axis, layer: str) -> tuple[Array, Array, Array]:
    """Where each tap's entries start, and each entry's pixel and window. Padding has none."""
    shape = down.size * across.size, down.steps * across.steps
    require_memory(48 * math.prod(shape), f"Layer {layer!r}", "Use smaller inputs or kernels.")
    rows, columns = down.positions().T[:, None, :, None], across.positions().T[:, None]
    inside = (rows >= 0) & (rows < down.length) & (columns >= 0) & (columns < across.length)
    taps, windows = inside.reshape(shape).nonzero()
    pixels = (rows * across.length + columns)[inside]
    return taps.searchsorted(np.arange(shape[0] + 1)), pixels, windows
