"""Convolutions and max pooling, over signals and images whose channels come last."""

from itertools import repeat
from typing import Any

import numpy as np

from fastml._core.checks import SOME, Check
from fastml._core.rules import Rule, integer, one_of
from fastml._core.runtime.memory import require_memory
from fastml._kernels.nn_convolution import Convolution
from fastml._kernels.nn_pooling import Pooling
from fastml._kernels.nn_stage import Stage
from fastml._kernels.nn_taps import TapConvolution
from fastml.nn._engine.assembly import Mode, Shape, activated
from fastml.nn.layers._dense import Affine
from fastml.nn.layers._layer import Layer
from fastml.nn.layers._windows import (
    CHANNELS_LAST,
    Axis,
    as_plane,
    for_each_axis,
    require_rank,
    slid_shape,
    tap_pixels,
    window_pixels,
)

_UNGROUPED = Rule("1", lambda value: integer(1).accepts(value) and value == 1)
# From this many channels and filters, a pixel takes little time to gather beside its products.
_MANY_CHANNELS = 128


def _lowered(padding: Any) -> Any:
    return padding.lower() if isinstance(padding, str) else padding


class _Conv(Affine):
    _rank: int
    _paddings: Rule

    def __init__(
        self,
        filters: int,
        kernel_size: Any,
        strides: Any = 1,
        padding: str = "valid",
        data_format: str | None = None,
        dilation_rate: Any = 1,
        groups: int = 1,
        activation: Any = None,
        *args: Any,
        **kwargs: Any,
    ) -> None:
        self._check(integer(1), filters=filters)
        self._check(self._paddings, padding=_lowered(padding))
        self._check(CHANNELS_LAST, data_format=data_format)
        self._check(_UNGROUPED, groups=groups)
        self.filters, self.padding, owner = int(filters), _lowered(padding), type(self).__name__
        self.kernel_size = for_each_axis(kernel_size, self._rank, "kernel_size", owner)
        self.strides = for_each_axis(strides, self._rank, "strides", owner)
        self.dilation_rate = for_each_axis(dilation_rate, self._rank, "dilation_rate", owner)
        super().__init__(activation, *args, **kwargs)

    def _axes(self, shape: Shape) -> list[Axis]:
        settings = self.kernel_size, self.strides, self.dilation_rate
        return list(map(Axis, shape, *settings, repeat(self.padding)))

    def build(self, input_shape: tuple[Any, ...]) -> None:
        self._add_kernel_and_bias((*self.kernel_size, input_shape[-1], self.filters))

    def compute_output_shape(self, input_shape: tuple[Any, ...]) -> tuple[Any, ...]:
        require_rank(input_shape, self._rank, self.name)
        if self.built:
            self._require_last_axis(input_shape, self.kernel.shape[-2])
        return *slid_shape(self._axes(input_shape[1:]), input_shape, self.name), self.filters

    def _stages(self, shape: Shape, mode: Mode) -> list[Stage]:
        (down, across), channels = as_plane(self._axes(shape)), shape[-1]
        route = self._by_taps if min(channels, self.filters) >= _MANY_CHANNELS else self._by_patches
        stage = route(down, across, channels, mode)
        return activated([stage], self.activation, (down.steps * across.steps, self.filters))

    def _by_taps(self, down: Axis, across: Axis, channels: int, mode: Mode) -> Stage:
        starts, sources, targets = tap_pixels(down, across, self.name)
        sizes = channels, self.filters, down.steps * across.steps
        return TapConvolution(
            *self._parameters(mode), *sizes, starts, sources * channels, targets * self.filters
        )

    def _by_patches(self, down: Axis, across: Axis, channels: int, mode: Mode) -> Stage:
        line_pitch = across.padded * channels
        # A thread's padded sample and its gradient, and the table of patches.
        require_memory(
            8 * down.padded * line_pitch + 24 * down.steps * across.steps,
            f"Layer {self.name!r}",
            "Use smaller inputs, or a lower dilation_rate.",
        )
        origins = np.add.outer(down.starts() * line_pitch, across.starts() * channels)
        taps = np.add.outer(down.taps() * line_pitch, across.taps() * channels)
        offsets = np.add.outer(taps, np.arange(channels))
        run = channels * (across.size if across.dilation == 1 else 1)
        corner = down.before * line_pitch + across.before * channels
        layout = down.length, across.length * channels, line_pitch, corner, down.padded * line_pitch
        return Convolution(
            *self._parameters(mode), self.filters, origins.ravel(), offsets.ravel(), run, layout
        )

    def _check_weights(self, check: Check) -> None:
        self._check_kernel_and_bias(check, (*self.kernel_size, SOME, self.filters))


class Conv1D(_Conv):
    """Slide filters along signals of shape (samples, steps, channels).

    The parameters are those of `Conv2D`. `padding` may also be "causal", under which no output
    depends on a later step. The kernel's shape is (kernel_size, channels, filters).

    Examples
    --------
    >>> from fastml import nn
    >>> running_sum = nn.Conv1D(1, 2, padding="causal", kernel_initializer="ones")
    >>> running_sum([[[1], [2], [4]]]).ravel()
    array([1., 3., 6.], dtype=float32)
    """

    _rank, _paddings = 1, one_of("valid", "same", "causal")


class Conv2D(_Conv):
    """Slide filters over images of shape (samples, height, width, channels).

    Parameters
    ----------
    filters : int
    kernel_size : int or (int, int)
        The kernel's shape is ``(*kernel_size, channels, filters)``.
    strides : int or (int, int), default=1
    padding : {"valid", "same"}, default="valid"
        "same" adds zeros, so that a stride of 1 keeps the height and width.
    data_format : "channels_last", optional
    dilation_rate : int or (int, int), default=1
    groups : 1
    activation, use_bias, **kwargs
        As for `Dense`, with its initialisers and regularisers.

    Examples
    --------
    >>> import numpy as np
    >>> from fastml import nn
    >>> nn.Conv2D(8, 3, strides=2, padding="same")(np.ones((5, 28, 28, 1))).shape
    (5, 14, 14, 8)
    """

    _rank, _paddings = 2, one_of("valid", "same")


class _MaxPooling(Layer):
    _rank: int

    def __init__(
        self,
        pool_size: Any = 2,
        strides: Any = None,
        padding: str = "valid",
        data_format: str | None = None,
        **kwargs: Any,
    ) -> None:
        self._check(one_of("valid", "same"), padding=_lowered(padding))
        self._check(CHANNELS_LAST, data_format=data_format)
        self.padding, owner = _lowered(padding), type(self).__name__
        self.pool_size = self.strides = for_each_axis(pool_size, self._rank, "pool_size", owner)
        if strides is not None:
            self.strides = for_each_axis(strides, self._rank, "strides", owner)
        super().__init__(**kwargs)

    def _axes(self, shape: Shape) -> list[Axis]:
        return list(map(Axis, shape, self.pool_size, self.strides, repeat(1), repeat(self.padding)))

    def compute_output_shape(self, input_shape: tuple[Any, ...]) -> tuple[Any, ...]:
        require_rank(input_shape, self._rank, self.name)
        return *slid_shape(self._axes(input_shape[1:]), input_shape, self.name), input_shape[-1]

    def _stages(self, shape: Shape, mode: Mode) -> list[Stage]:
        return [Pooling(window_pixels(self._axes(shape), self.name) * shape[-1], shape[-1])]

    def _after(self, stages: list[Stage], shape: Shape, mode: Mode) -> list[Stage]:
        # A convolution would work out twice a pixel that two windows share. Its activation never
        # falls, so it may as well come after the maximum.
        axes, last = self._axes(shape), stages[-1] if stages else None
        apart = all(axis.stride >= axis.size for axis in axes)
        if not (apart and isinstance(last, Convolution) and last.window == 1):
            return super()._after(stages, shape, mode)
        last.pool(window_pixels(axes, self.name))
        return stages


class MaxPooling1D(_MaxPooling):
    """Keep each channel's largest value in each window of a signal, as `MaxPooling2D` does.

    Examples
    --------
    >>> from fastml import nn
    >>> nn.MaxPool1D(2)([[[1], [4], [3], [2]]]).ravel()
    array([4., 3.], dtype=float32)
    """

    _rank = 1


class MaxPooling2D(_MaxPooling):
    """Keep each channel's largest value in each window of an image.

    Parameters
    ----------
    pool_size : int or (int, int), default=2
    strides : int or (int, int), default=pool_size
    padding : {"valid", "same"}, default="valid"
        "same" keeps the windows that overhang an edge.
    data_format : "channels_last", optional

    Examples
    --------
    >>> import numpy as np
    >>> from fastml import nn
    >>> nn.MaxPool2D(2)(np.arange(8).reshape(1, 2, 4, 1)).ravel()
    array([5., 7.], dtype=float32)
    """

    _rank = 2
