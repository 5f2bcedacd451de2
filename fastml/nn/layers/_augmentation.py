"""Layers that make new examples in training: their base, and those that change values in place."""

import math
import operator
from numbers import Real
from typing import Any, TypeAlias

from fastml._core.rules import FINITE_NOT_NEGATIVE, Rule
from fastml._core.runtime.memory import require_memory
from fastml._kernels import nn_shading
from fastml._kernels.nn_stage import Stage
from fastml.nn._engine.assembly import Mode, Shape
from fastml.nn.layers._layer import Layer
from fastml.nn.layers._windows import CHANNELS_LAST, for_each_axis, require_rank

Range: TypeAlias = tuple[float, float]


class Augmentation(Layer):
    """A random change to each image, in training or when the layer is called directly."""

    _acts_alone = True

    def __init__(
        self, seed: int | None = None, data_format: str | None = None, **kwargs: Any
    ) -> None:
        self._check(CHANNELS_LAST, data_format=data_format)
        super().__init__(seed=seed, **kwargs)

    def _range(self, least: float, most: float, signed: bool = False, **given: Any) -> Range:
        """From a pair, or from one number: up to it from 0, or if `signed` from its negative."""
        ((_, value),) = given.items()
        pair: Any = (-value if signed else 0, value) if isinstance(value, Real) else value
        valid = (
            isinstance(pair, (tuple, list))
            and len(pair) == 2
            and all(isinstance(end, Real) and least <= float(end) <= most for end in pair)
        )
        wanted = f"a number, or a pair of numbers, from {least:g} to {most:g}"
        self._check(Rule(wanted, lambda _: valid), **given)
        return float(min(pair)), float(max(pair))

    def compute_output_shape(self, input_shape: tuple[Any, ...]) -> tuple[Any, ...]:
        require_rank(input_shape, 2, self.name)
        return input_shape

    def _stage(self, shape: Shape) -> Stage:
        raise NotImplementedError

    def _stages(self, shape: Shape, mode: Mode) -> list[Stage]:
        return [self._stage(shape)] if mode.training else []


class RandomContrast(Augmentation):
    """Scale each channel of an image about its mean.

    Parameters
    ----------
    factor : float or (float, float)
        The scale is drawn between ``1 - factor`` and ``1 + factor``; for a pair, between
        ``1 - factor[0]`` and ``1 + factor[1]``. It is never below 0.
    value_range : (float, float), default=(0, 255)
        The results are clipped to it.
    seed : int, optional

    Examples
    --------
    >>> from fastml import nn
    >>> print(nn.RandomContrast(0.5)([[[[10], [30]]]]).mean().round())
    20.0
    """

    _caches = ("_idle", "_gains")

    def __init__(
        self, factor: Any, value_range: Any = (0, 255), seed: int | None = None, **kwargs: Any
    ) -> None:
        most = self._range(0, 1e30, factor=factor)[1]
        below, above = (most, most) if isinstance(factor, Real) else factor
        self.factor, self._gains = factor, (max(1 - below, 0), 1 + above)
        self.value_range = self._range(-math.inf, math.inf, value_range=value_range)
        super().__init__(seed, **kwargs)

    def _stage(self, shape: Shape) -> Stage:
        return nn_shading.Contrast(shape, self._gains, self.value_range, self._draw_seed())


class RandomGaussianBlur(Augmentation):
    """Blur some of the images, each by its own amount. They are mirrored at their edges.

    Parameters
    ----------
    factor : float or (float, float), default=1.0
        The chance that an image is blurred is drawn from this range, or from 0 to this number.
    kernel_size : int or (int, int), default=3
        Odd.
    sigma : float or (float, float), default=1.0
        The Gaussian's deviation, in pixels, is drawn likewise.
    value_range : (float, float), default=(0, 255)
        The results are clipped to it.
    data_format : "channels_last", optional
    seed : int, optional

    Examples
    --------
    >>> from fastml import nn
    >>> nn.RandomGaussianBlur((1, 1), sigma=(1, 1))([[[[0], [100], [0]]]]).ravel().round()
    array([27., 45., 27.], dtype=float32)
    """

    def __init__(
        self,
        factor: Any = 1.0,
        kernel_size: Any = 3,
        sigma: Any = 1.0,
        value_range: Any = (0, 255),
        data_format: str | None = None,
        seed: int | None = None,
        **kwargs: Any,
    ) -> None:
        self.factor, self.sigma = (
            self._range(0, 1, factor=factor),
            self._range(0, 1e30, sigma=sigma),
        )
        self.kernel_size = for_each_axis(kernel_size, 2, "kernel_size", type(self).__name__)
        odd = all(size % 2 for size in self.kernel_size)
        self._check(Rule("odd", lambda _: odd), kernel_size=kernel_size)
        self.value_range = self._range(-math.inf, math.inf, value_range=value_range)
        super().__init__(seed, data_format, **kwargs)

    def _stage(self, shape: Shape) -> Stage:
        padded = math.prod(map(operator.add, shape, (*self.kernel_size, 0)))
        require_memory(4 * padded, f"Layer {self.name!r}", "Use a smaller kernel_size.")
        chance, seed = sum(self.factor) / 2, self._draw_seed()
        return nn_shading.Blur(shape, chance, self.kernel_size, self.sigma, self.value_range, seed)


class GaussianNoise(Layer):
    """In training, add noise to each value of a sample of any shape.

    As with `Dropout`, a direct call needs ``training=True``.

    Parameters
    ----------
    stddev : float
    seed : int, optional

    Examples
    --------
    >>> from fastml import nn
    >>> print(nn.GaussianNoise(2)([[0] * 10_000], training=True).std().round())
    2.0
    """

    def __init__(self, stddev: float, seed: int | None = None, **kwargs: Any) -> None:
        self._check(FINITE_NOT_NEGATIVE, stddev=stddev)
        self.stddev = stddev
        super().__init__(seed=seed, **kwargs)

    def _stages(self, shape: Shape, mode: Mode) -> list[Stage]:
        if not mode.training:
            return []
        return [nn_shading.Noise(math.prod(shape), self.stddev, self._draw_seed())]
