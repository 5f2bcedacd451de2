"""Initial weights. An initialiser is any function from a shape to an array."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from fastml._core.inputs.arrays import Array
from fastml.nn._names import look_up, snake_case
from fastml.nn._random import generator

__all__ = [
    "Constant",
    "GlorotNormal",
    "GlorotUniform",
    "HeNormal",
    "HeUniform",
    "Ones",
    "RandomNormal",
    "RandomUniform",
    "Zeros",
]

# Of a standard normal that is cut off at two.
_TRUNCATED_DEVIATION = 0.87962566103423978


@dataclass
class Constant:
    """The same `value` everywhere, or an array of values.

    Examples
    --------
    >>> from fastml import nn
    >>> nn.initializers.Constant(0.5)((2,))
    array([0.5, 0.5], dtype=float32)
    """

    value: Any = 0.0

    def __call__(self, shape: tuple[int, ...]) -> Array:
        return np.full(shape, self.value, np.float32)


@dataclass
class Zeros(Constant):
    """All zeros.

    Examples
    --------
    >>> from fastml import nn
    >>> nn.initializers.Zeros()((2,))
    array([0., 0.], dtype=float32)
    """


@dataclass
class Ones(Constant):
    """All ones.

    Examples
    --------
    >>> from fastml import nn
    >>> nn.initializers.Ones()((2,))
    array([1., 1.], dtype=float32)
    """

    value: Any = 1.0


@dataclass
class RandomUniform:
    """Uniform between `minval` and `maxval`.

    Examples
    --------
    >>> from fastml import nn
    >>> layer = nn.Dense(8, kernel_initializer=nn.initializers.RandomUniform(-1, 1))
    """

    minval: float = -0.05
    maxval: float = 0.05
    seed: int | None = None

    def __call__(self, shape: tuple[int, ...]) -> Array:
        draws = generator(self.seed).random(shape, np.float32)
        return draws * (self.maxval - self.minval) + self.minval


@dataclass
class RandomNormal:
    """Normal, with this `mean` and `stddev`.

    Examples
    --------
    >>> from fastml import nn
    >>> layer = nn.Dense(8, kernel_initializer=nn.initializers.RandomNormal(stddev=0.1))
    """

    mean: float = 0.0
    stddev: float = 0.05
    seed: int | None = None

    def __call__(self, shape: tuple[int, ...]) -> Array:
        return generator(self.seed).standard_normal(shape, np.float32) * self.stddev + self.mean


@dataclass
class _ByFans:
    seed: int | None = None
    _normal: ClassVar[bool] = False
    _counts_outputs: ClassVar[bool] = False

    def __call__(self, shape: tuple[int, ...]) -> Array:
        fan_in, fan_out = (1, 1, *shape)[-2:] if len(shape) != 1 else shape * 2
        fans = math.prod(shape[:-2]) * (fan_in + fan_out * self._counts_outputs)
        if not self._normal:
            return RandomUniform(-math.sqrt(6 / fans), math.sqrt(6 / fans), self.seed)(shape)
        source = generator(self.seed)
        draws = source.standard_normal(shape, np.float32)
        while (far := np.abs(draws) > 2).any():
            draws[far] = source.standard_normal(far.sum(), np.float32)
        return draws * (math.sqrt(2 / fans) / _TRUNCATED_DEVIATION)


class GlorotUniform(_ByFans):
    """Uniform, with variance 2 / (inputs + outputs).

    Examples
    --------
    >>> from fastml import nn
    >>> layer = nn.Dense(8, kernel_initializer=nn.initializers.GlorotUniform(seed=0))
    """

    _counts_outputs = True


class GlorotNormal(GlorotUniform):
    """Truncated normal, with variance 2 / (inputs + outputs).

    Examples
    --------
    >>> from fastml import nn
    >>> layer = nn.Dense(8, kernel_initializer=nn.initializers.GlorotNormal(seed=0))
    """

    _normal = True


class HeUniform(_ByFans):
    """Uniform, with variance 2 / inputs.

    Examples
    --------
    >>> from fastml import nn
    >>> layer = nn.Dense(8, kernel_initializer=nn.initializers.HeUniform(seed=0))
    """


class HeNormal(_ByFans):
    """Truncated normal, with variance 2 / inputs.

    Examples
    --------
    >>> from fastml import nn
    >>> layer = nn.Dense(8, kernel_initializer=nn.initializers.HeNormal(seed=0))
    """

    _normal = True


_KNOWN = {snake_case(name): globals()[name] for name in __all__} | {
    "uniform": RandomUniform,
    "normal": RandomNormal,
}


def get(identifier: Any) -> Callable[[tuple[int, ...]], Array]:
    """The initialiser that a name, a class or a function stands for."""
    if not callable(identifier):
        identifier = look_up(identifier, _KNOWN, "initializer")
    return identifier() if isinstance(identifier, type) else identifier
