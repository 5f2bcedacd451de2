"""Layers that shift and scale their input by amounts that training does not change."""

import math
from typing import Any

import numpy as np

from fastml._core.checks import SOME, Check
from fastml._core.inputs.arrays import Data
from fastml._core.rules import FINITE, NONE, integer
from fastml._kernels import nn_layers
from fastml._kernels.nn_stage import Stage
from fastml.nn._engine.assembly import Mode, Shape, as_samples
from fastml.nn._engine.weights import Weight, check_weight
from fastml.nn.layers._layer import Layer

# The square of Keras's least standard deviation.
_LEAST_VARIANCE = 1e-14
_VALUES_PER_BLOCK = 1 << 18


def _constant(value: float, width: int) -> Weight:
    weight = Weight((width,), "constant", trainable=False)
    weight.value[:] = value
    return weight


def _fixed(weights: list[Weight], shape: Shape, mode: Mode, epsilon: float) -> list[Stage]:
    """Batch normalisation's stage, with this scale, shift, mean and variance."""
    parameters, (width,) = [mode.parameter(weight) for weight in weights], weights[0].shape
    groups = math.prod(shape) // width
    return [nn_layers.Normalization(parameters, groups, width, 0, epsilon, False)]


class Rescaling(Layer):
    """``x * scale + offset``.

    Examples
    --------
    >>> from fastml import nn
    >>> nn.Rescaling(1 / 255)([[0, 255]])
    array([[0., 1.]], dtype=float32)
    """

    def __init__(self, scale: float, offset: float = 0.0, **kwargs: Any) -> None:
        self._check(FINITE, scale=scale, offset=offset)
        self.scale, self.offset = scale, offset
        super().__init__(**kwargs)

    def _stages(self, shape: Shape, mode: Mode) -> list[Stage]:
        values = self.scale, self.offset, 0, 1
        return _fixed([_constant(value, math.prod(shape)) for value in values], shape, mode, 0)


class Normalization(Layer):
    """Standardise by the mean and variance of the data that `adapt` was given.

    Parameters
    ----------
    axis : -1 or None, default=-1
        Each channel of the last axis has its own mean and variance, or with None all share them.

    Examples
    --------
    >>> from fastml import nn
    >>> layer = nn.Normalization()
    >>> layer.adapt([[1, 100], [3, 300]])
    >>> layer([[4, 100]])
    array([[ 2., -1.]], dtype=float32)
    """

    def __init__(self, axis: int | None = -1, **kwargs: Any) -> None:
        self._check(NONE | integer(-1), axis=axis)
        self.axis = axis
        super().__init__(**kwargs)

    def build(self, input_shape: tuple[Any, ...]) -> None:
        shape = () if self.axis is None else input_shape[-1:]
        self.mean = self.add_weight(shape, "zeros", trainable=False, name="mean")
        self.variance = self.add_weight(shape, "ones", trainable=False, name="variance")
        # Keras has it, so its list of weights does too.
        self.add_weight((), "zeros", trainable=False, name="count")

    def compute_output_shape(self, input_shape: tuple[Any, ...]) -> tuple[Any, ...]:
        if self.axis not in (None, -1, len(input_shape) - 1):
            raise ValueError(
                f"Layer {self.name!r} normalises the last axis, or with None all values together. "
                f"Got axis={self.axis}."
            )
        if self.built and self.axis is not None:
            self._require_last_axis(input_shape, *self.mean.shape)
        return input_shape

    def adapt(self, data: Data) -> None:
        """Take the mean and variance of these samples."""
        X, shape = as_samples(data.toarray() if hasattr(data, "toarray") else data, "data")
        self._connect(shape)
        X = X.reshape(-1, math.prod(self.mean.shape))
        mean = X.mean(axis=0, dtype=np.float64)
        blocks = np.array_split(X, 1 + X.size // _VALUES_PER_BLOCK)
        variance = np.sum([np.square(block - mean).sum(axis=0) for block in blocks], 0) / len(X)
        if variance.max() > np.finfo(np.float32).max:
            raise ValueError("data has a variance beyond float32. Rescale it.")
        self.mean.assign(mean.reshape(self.mean.shape))
        self.variance.assign(variance.reshape(self.mean.shape))

    def _stages(self, shape: Shape, mode: Mode) -> list[Stage]:
        width = math.prod(self.mean.shape)
        weights = [_constant(1, width), _constant(0, width), self.mean, self.variance]
        return _fixed(weights, shape, mode, _LEAST_VARIANCE)

    def _check_weights(self, check: Check) -> None:
        shape = check_weight(check, self.mean, () if self.axis is None else (SOME,))
        check_weight(check, self.variance, shape)
