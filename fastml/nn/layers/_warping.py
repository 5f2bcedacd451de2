"""Layers that make new examples in training by moving an image's pixels."""

import math
from enum import IntEnum
from typing import Any

from fastml._core.rules import FINITE, one_of
from fastml._kernels.nn_stage import Stage
from fastml._kernels.nn_warping import Warp
from fastml.nn._engine.assembly import Shape
from fastml.nn.layers._augmentation import Augmentation, Range

Motion = IntEnum("Motion", "ROTATION TRANSLATION ZOOM SHEAR FLIP", start=0)
FILL_MODES = "reflect", "wrap", "nearest", "constant"


class _Warp(Augmentation):
    _caches = ("_idle", "_ranges")
    _motion: Motion
    # For the vertical and the horizontal. None takes the same draw for both.
    _ranges: tuple[Range, Range | None]

    def __init__(
        self,
        fill_mode: str = "reflect",
        interpolation: str = "bilinear",
        seed: int | None = None,
        fill_value: float = 0.0,
        data_format: str | None = None,
        **kwargs: Any,
    ) -> None:
        self._check(one_of(*FILL_MODES), fill_mode=fill_mode)
        self._check(one_of("nearest", "bilinear"), interpolation=interpolation)
        self._check(FINITE, fill_value=fill_value)
        self.fill_mode, self.interpolation, self.fill_value = fill_mode, interpolation, fill_value
        super().__init__(seed, data_format, **kwargs)

    def _stage(self, shape: Shape) -> Stage:
        return self._warp(shape, *self._ranges)

    def _warp(self, shape: Shape, first: Range, second: Range | None) -> Stage:
        fill = FILL_MODES.index(self.fill_mode), self.fill_value * (self.fill_mode == "constant")
        bilinear = self.interpolation == "bilinear"
        return Warp(shape, self._motion, first, second, *fill, bilinear, self._draw_seed())


class RandomRotation(_Warp):
    """Turn each image about its centre.

    Parameters
    ----------
    factor : float or (float, float)
        The range of the angle, in whole turns anticlockwise. One number gives (-factor, factor).
    fill_mode : {"reflect", "wrap", "nearest", "constant"}, default="reflect"
        What lies beyond the edges.
    interpolation : {"bilinear", "nearest"}, default="bilinear"
    seed : int, optional
    fill_value : float, default=0.0
        For "constant".
    data_format : "channels_last", optional

    Examples
    --------
    >>> from fastml import nn
    >>> nn.RandomRotation((0.25, 0.25))([[[[1], [2]], [[3], [4]]]])[0, :, :, 0]
    array([[2., 4.],
           [1., 3.]], dtype=float32)
    """

    _motion = Motion.ROTATION

    def __init__(self, factor: Any, *args: Any, **kwargs: Any) -> None:
        self.factor = factor
        self._ranges = self._range(-1, 1, True, factor=factor), None
        super().__init__(*args, **kwargs)


class RandomTranslation(_Warp):
    """Shift each image, or each signal of shape (steps,) or (steps, channels).

    Parameters
    ----------
    height_factor, width_factor : float or (float, float)
        The ranges of the shifts down and to the right, as fractions of the size. One number gives
        (-factor, factor). A signal is delayed by `height_factor`, and takes no `width_factor`.
    *args, **kwargs
        As for `RandomRotation`, from `fill_mode` on.

    Examples
    --------
    >>> from fastml import nn
    >>> nn.RandomTranslation((0.25, 0.25), fill_mode="wrap")([[1, 2, 3, 4]])
    array([[4., 1., 2., 3.]], dtype=float32)
    """

    _motion = Motion.TRANSLATION

    def __init__(
        self, height_factor: Any, width_factor: Any = 0.0, *args: Any, **kwargs: Any
    ) -> None:
        self.height_factor, self.width_factor = height_factor, width_factor
        self._ranges = (
            self._range(-1, 1, True, height_factor=height_factor),
            self._range(-1, 1, True, width_factor=width_factor),
        )
        super().__init__(*args, **kwargs)

    def compute_output_shape(self, input_shape: tuple[Any, ...]) -> tuple[Any, ...]:
        if len(input_shape) < 4 and self._ranges[1] == (0, 0):
            return input_shape
        return super().compute_output_shape(input_shape)

    def _stage(self, shape: Shape) -> Stage:
        if len(shape) < 3:
            # Rows are what the kernel is fast along, so a signal is laid down as one.
            return self._warp((1, shape[0], math.prod(shape[1:])), (0, 0), self._ranges[0])
        return super()._stage(shape)


class RandomZoom(_Warp):
    """Scale each image about its centre.

    Parameters
    ----------
    height_factor : float or (float, float)
        The range of how much more of the scene is shown: 0.2 zooms out, and -0.2 zooms in. One
        number gives (-factor, factor).
    width_factor : float or (float, float), optional
        By default the image keeps its proportions.
    *args, **kwargs
        As for `RandomRotation`, from `fill_mode` on.

    Examples
    --------
    >>> from fastml import nn
    >>> nn.RandomZoom((-0.5, -0.5))([[[[0], [2], [4]]]]).ravel()
    array([1., 2., 3.], dtype=float32)
    """

    _motion = Motion.ZOOM

    def __init__(
        self, height_factor: Any, width_factor: Any = None, *args: Any, **kwargs: Any
    ) -> None:
        self.height_factor, self.width_factor = height_factor, width_factor
        self._ranges = (
            self._range(-1, 1, True, height_factor=height_factor),
            None if width_factor is None else self._range(-1, 1, True, width_factor=width_factor),
        )
        super().__init__(*args, **kwargs)


class RandomShear(_Warp):
    """Slant each image about its centre, one way or the other.

    Parameters
    ----------
    x_factor, y_factor : float or (float, float), default=0.0
        The range of how far each row slides past the last, in pixels; and each column. One number
        gives (0, factor).
    interpolation, fill_mode, fill_value, data_format, seed
        As for `RandomRotation`.

    Examples
    --------
    >>> import numpy as np
    >>> from fastml import nn
    >>> nn.RandomShear(0.3)(np.ones((5, 8, 8, 3))).shape
    (5, 8, 8, 3)
    """

    _motion = Motion.SHEAR

    def __init__(
        self,
        x_factor: Any = 0.0,
        y_factor: Any = 0.0,
        interpolation: str = "bilinear",
        fill_mode: str = "reflect",
        fill_value: float = 0.0,
        data_format: str | None = None,
        seed: int | None = None,
        **kwargs: Any,
    ) -> None:
        self.x_factor, self.y_factor = x_factor, y_factor
        self._ranges = self._range(0, 1, y_factor=y_factor), self._range(0, 1, x_factor=x_factor)
        super().__init__(fill_mode, interpolation, seed, fill_value, data_format, **kwargs)


class RandomFlip(_Warp):
    """Mirror each image, with an even chance on each of the chosen axes.

    Parameters
    ----------
    mode : {"horizontal_and_vertical", "horizontal", "vertical"}
        "horizontal" swaps left and right.
    seed : int, optional
    data_format : "channels_last", optional

    Examples
    --------
    >>> from fastml import nn
    >>> flipped = nn.RandomFlip("horizontal")([[[[1], [2]]]] * 100)
    >>> sorted({tuple(image.ravel().tolist()) for image in flipped})
    [(1.0, 2.0), (2.0, 1.0)]
    """

    _motion = Motion.FLIP

    def __init__(
        self,
        mode: str = "horizontal_and_vertical",
        seed: int | None = None,
        data_format: str | None = None,
        **kwargs: Any,
    ) -> None:
        self._check(one_of("horizontal_and_vertical", "horizontal", "vertical"), mode=mode)
        self.mode = mode
        # A negative draw flips.
        self._ranges = (-("vertical" in mode), 1), (-("horizontal" in mode), 1)
        super().__init__("nearest", "nearest", seed, 0, data_format, **kwargs)
