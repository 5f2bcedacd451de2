"""Layers that act otherwise in training: dropout and batch normalisation."""

import math
from typing import Any

from fastml._core.checks import SOME, Check
from fastml._core.rules import BELOW_ONE, BOOLEAN, POSITIVE, integer
from fastml._kernels import nn_layers
from fastml._kernels.nn_stage import Stage
from fastml.nn._engine.assembly import Mode, Shape
from fastml.nn._engine.weights import Weight, check_weight
from fastml.nn.layers._layer import Layer


class Dropout(Layer):
    """In training, zero a fraction `rate` of the values, and scale up the rest to match.

    Parameters
    ----------
    rate : float
    seed : int, optional

    Examples
    --------
    >>> from fastml import nn
    >>> set(nn.Dropout(0.5)([[1] * 100], training=True)[0].tolist())
    {0.0, 2.0}
    """

    def __init__(self, rate: float, *, seed: int | None = None, **kwargs: Any) -> None:
        self._check(BELOW_ONE, rate=rate)
        self.rate = rate
        super().__init__(seed=seed, **kwargs)

    def _stages(self, shape: Shape, mode: Mode) -> list[Stage]:
        if not (mode.training and self.rate):
            return []
        return [nn_layers.Dropout(math.prod(shape), self.rate, self._draw_seed())]


class BatchNormalization(Layer):
    """Standardise each channel of the last axis, and then scale and shift it.

    Training uses the batch's mean and variance, and follows them with moving averages. Prediction
    uses those averages, as does training while the layer is frozen.

    Parameters
    ----------
    axis : int, default=-1
        It must be the last.
    momentum : float, default=0.99
    epsilon : float, default=0.001
    center, scale : bool, default=True
        Whether to learn the shift, beta, and the scale, gamma.

    Examples
    --------
    >>> from fastml import nn
    >>> nn.BatchNormalization()([[0], [2000]], training=True).round(3)
    array([[-1.],
           [ 1.]], dtype=float32)
    """

    def __init__(
        self,
        axis: int = -1,
        momentum: float = 0.99,
        epsilon: float = 0.001,
        center: bool = True,
        scale: bool = True,
        **kwargs: Any,
    ) -> None:
        self._check(integer(-1), axis=axis)
        self._check(BELOW_ONE, momentum=momentum)
        self._check(POSITIVE, epsilon=epsilon)
        self._check(BOOLEAN, center=center, scale=scale)
        self.axis, self.momentum, self.epsilon = axis, momentum, epsilon
        self.center, self.scale = center, scale
        super().__init__(**kwargs)

    def _channels(self, name: str, shape: Shape, start: int, wanted: bool) -> Weight:
        if wanted:
            learns = not name.startswith("moving")
            return self.add_weight(shape, "ones" if start else "zeros", trainable=learns, name=name)
        constant = Weight(shape, name, trainable=False)
        constant.value[:] = start
        return constant

    def build(self, input_shape: tuple[Any, ...]) -> None:
        shape = input_shape[-1:]
        self.gamma = self._channels("gamma", shape, 1, self.scale)
        self.beta = self._channels("beta", shape, 0, self.center)
        self.moving_mean = self._channels("moving_mean", shape, 0, True)
        self.moving_variance = self._channels("moving_variance", shape, 1, True)

    def compute_output_shape(self, input_shape: tuple[Any, ...]) -> tuple[Any, ...]:
        if self.axis not in (-1, len(input_shape) - 1):
            raise ValueError(
                f"Layer {self.name!r} normalises only the last axis. Got axis={self.axis}."
            )
        if self.built:
            self._require_last_axis(input_shape, *self.gamma.shape)
        return input_shape

    def _stages(self, shape: Shape, mode: Mode) -> list[Stage]:
        weights = self.gamma, self.beta, self.moving_mean, self.moving_variance
        stage = nn_layers.Normalization(
            [mode.parameter(weight) for weight in weights],
            math.prod(shape[:-1]),
            shape[-1],
            self.momentum,
            self.epsilon,
            mode.training and self.trainable,
        )
        return [stage]

    def _check_weights(self, check: Check) -> None:
        shape = check_weight(check, self.gamma, (SOME,))
        for weight in self.beta, self.moving_mean, self.moving_variance:
            check_weight(check, weight, shape)
