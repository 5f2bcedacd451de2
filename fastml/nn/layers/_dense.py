"""The dense layer, and the layers that only rearrange or activate values."""

import math
import operator
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from fastml._core.checks import SOME, Check
from fastml._core.inputs.arrays import Data
from fastml._core.rules import ARRAY, BOOLEAN, FUNCTION, Rule, integer
from fastml._kernels import nn_dense
from fastml._kernels.nn_stage import Stage
from fastml.nn import activations, initializers, regularizers
from fastml.nn._engine.assembly import Mode, Shape, activated, as_activation, on_last_axis
from fastml.nn._engine.weights import Weight, check_weight
from fastml.nn.layers._layer import Layer, as_shape


class Input(Layer):
    """State the shape of a sample, so that a model builds its layers at once.

    Examples
    --------
    >>> from fastml import nn
    >>> nn.Sequential([nn.Input(shape=(4,)), nn.Dense(3)]).count_params()
    15
    """

    def __init__(self, shape: Any = None, *, name: str | None = None, **kwargs: Any) -> None:
        super().__init__(name=name, **{"input_shape": shape, **kwargs})
        self.shape = (None, *as_shape(self._given_shape, "shape", "Input"))

    def __array__(self, *args: Any, **kwargs: Any) -> Any:
        raise TypeError(
            "A layer cannot be called on an Input: there is no functional API. "
            "List the layers in Sequential([Input(...), ...])."
        )


class Affine(Layer):
    """What layers share that multiply by a kernel, add a bias and apply an activation."""

    kernel: Weight
    bias: Weight | None

    def __init__(
        self,
        activation: Any = None,
        use_bias: bool = True,
        kernel_initializer: Any = "glorot_uniform",
        bias_initializer: Any = "zeros",
        kernel_regularizer: Any = None,
        bias_regularizer: Any = None,
        **kwargs: Any,
    ) -> None:
        self._check(BOOLEAN, use_bias=use_bias)
        self.activation, self.use_bias = as_activation(activation), use_bias
        self.kernel_initializer = initializers.get(kernel_initializer)
        self.bias_initializer = initializers.get(bias_initializer)
        self.kernel_regularizer = regularizers.get(kernel_regularizer)
        self.bias_regularizer = regularizers.get(bias_regularizer)
        super().__init__(**kwargs)

    def _add_kernel_and_bias(self, shape: Shape) -> None:
        self.kernel, self.bias = self._add("kernel", shape), None
        if self.use_bias:
            self.bias = self._add("bias", shape[-1:])

    def _add(self, name: str, shape: Shape) -> Weight:
        start, penalty = getattr(self, f"{name}_initializer"), getattr(self, f"{name}_regularizer")
        return self.add_weight(shape, start, regularizer=penalty, name=name, padded=True)

    def _parameters(self, mode: Mode) -> tuple[Any, Any]:
        return mode.parameter(self.kernel), None if self.bias is None else mode.parameter(self.bias)

    def _check_kernel_and_bias(self, check: Check, shape: Shape) -> None:
        check_weight(check, self.kernel, shape, padded=True)
        if self.bias is not None:
            check_weight(check, self.bias, shape[-1:], padded=True)


_SIZES = Rule(
    "a tuple of sizes, of which one may be -1",
    lambda sizes: ARRAY.accepts(sizes) and all(map(integer(-1).accepts, sizes)),
)


class Dense(Affine):
    """``activation(x @ kernel + bias)``, on the last axis.

    Parameters
    ----------
    units : int
    activation : {"linear", "relu", "sigmoid", "tanh", "softmax"}, optional
    use_bias : bool, default=True
    kernel_initializer, bias_initializer : str or callable, default="glorot_uniform" and "zeros"
    kernel_regularizer, bias_regularizer : L2, optional
    **kwargs
        `name`, `trainable` and `input_shape`.

    Examples
    --------
    >>> from fastml import nn
    >>> nn.Dense(2, activation="relu", kernel_initializer="ones")([[1, 2], [1, -2]])
    array([[3., 3.],
           [0., 0.]], dtype=float32)
    """

    def __init__(self, units: int, activation: Any = None, *args: Any, **kwargs: Any) -> None:
        self._check(integer(1), units=units)
        self.units = int(units)
        super().__init__(activation, *args, **kwargs)

    def build(self, input_shape: tuple[Any, ...]) -> None:
        self._add_kernel_and_bias((input_shape[-1], self.units))

    def compute_output_shape(self, input_shape: tuple[Any, ...]) -> tuple[Any, ...]:
        if self.built:
            self._require_last_axis(input_shape, self.kernel.shape[0])
        return (*input_shape[:-1], self.units)

    def _stages(self, shape: Shape, mode: Mode) -> list[Stage]:
        groups, depth = math.prod(shape[:-1]), shape[-1]
        stage = nn_dense.Dense(*self._parameters(mode), groups, depth, self.units)
        stages = on_last_axis([stage], groups, depth, self.units)
        return activated(stages, self.activation, (groups, self.units))

    def _check_weights(self, check: Check) -> None:
        self._check_kernel_and_bias(check, (SOME, self.units))


class Activation(Layer):
    """An activation as a layer of its own, as is usual after batch normalisation.

    Examples
    --------
    >>> from fastml import nn
    >>> nn.Activation("relu")([[-1, 2]])
    array([[0., 2.]], dtype=float32)
    """

    def __init__(self, activation: Any, **kwargs: Any) -> None:
        self.activation = as_activation(activation)
        super().__init__(**kwargs)

    def _stages(self, shape: Shape, mode: Mode) -> list[Stage]:
        copy = nn_dense.Regroup(1, math.prod(shape), False)
        return activated(
            [] if self.activation is activations.softmax else [copy], self.activation, shape
        )


class ReLU(Activation):
    """``Activation("relu")``.

    Examples
    --------
    >>> from fastml import nn
    >>> nn.ReLU()([[-1, 2]])
    array([[0., 2.]], dtype=float32)
    """

    def __init__(self, **kwargs: Any) -> None:
        super().__init__("relu", **kwargs)


class Softmax(Activation):
    """``Activation("softmax")``, which turns a model of logits into one of probabilities.

    Examples
    --------
    >>> from fastml import nn
    >>> nn.Softmax()([[3, 3]])
    array([[0.5, 0.5]], dtype=float32)
    """

    def __init__(self, **kwargs: Any) -> None:
        super().__init__("softmax", **kwargs)


class Lambda(Layer):
    """A function of NumPy's operations as a layer, such as an activation of your own.

    Examples
    --------
    >>> import numpy as np
    >>> from fastml import nn
    >>> nn.Lambda(lambda x: np.maximum(x, 0.1 * x))([[-1, 2]])
    array([[-0.1,  2. ]])
    """

    def __init__(self, function: Callable[[Data], Data], **kwargs: Any) -> None:
        self._check(FUNCTION, function=function)
        self.function = function
        super().__init__(**kwargs)

    def call(self, inputs: Data) -> Data:
        return self.function(inputs)


class Flatten(Layer):
    """Join a sample's axes into one. It moves nothing.

    Examples
    --------
    >>> from fastml import nn
    >>> nn.Flatten()([[[1, 2], [3, 4]]])
    array([[1., 2., 3., 4.]], dtype=float32)
    """

    def compute_output_shape(self, input_shape: tuple[Any, ...]) -> tuple[Any, ...]:
        return input_shape[0], math.prod(input_shape[1:])

    def _stages(self, shape: Shape, mode: Mode) -> list[Stage]:
        return []


class Reshape(Flatten):
    """Give each sample the shape `target_shape`, in which one size may be -1. It moves nothing.

    Examples
    --------
    >>> from fastml import nn
    >>> nn.Reshape((2, -1))([[1, 2, 3, 4, 5, 6]]).shape
    (1, 2, 3)
    """

    def __init__(self, target_shape: Sequence[int], **kwargs: Any) -> None:
        _SIZES.check(target_shape, "target_shape", "Reshape")
        self.target_shape = tuple(map(operator.index, target_shape))
        super().__init__(**kwargs)

    def compute_output_shape(self, input_shape: tuple[Any, ...]) -> tuple[Any, ...]:
        try:
            return input_shape[0], *np.empty(input_shape[1:], bool).reshape(self.target_shape).shape
        except ValueError:
            raise ValueError(
                f"Layer {self.name!r} cannot give samples of shape {input_shape[1:]} the shape "
                f"{self.target_shape}. The numbers of values must be equal."
            ) from None
