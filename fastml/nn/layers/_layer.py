"""The base of layers and models."""

import itertools
import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any, ClassVar

import numpy as np

from fastml._core.checks import Check
from fastml._core.inputs.arrays import Array, Data, Matrix
from fastml._core.rules import BOOLEAN, NONE, SIZES, Rule, integer
from fastml._core.runtime.memory import require_memory
from fastml._core.runtime.threads import thread_limit
from fastml._core.state import Saved
from fastml._kernels.nn_stage import Stage
from fastml.nn import initializers, regularizers
from fastml.nn._engine.assembly import Mode, Shape, as_samples, assemble, is_scattered
from fastml.nn._engine.taped import (
    CompiledCall,
    as_batch,
    predict_in_batches,
    unchecked_samples,
    values_of,
)
from fastml.nn._engine.weights import Weight
from fastml.nn._names import snake_case
from fastml.nn._random import draw_seed, generator
from fastml.nn._tape.recording import recording
from fastml.nn._tape.results import as_result
from fastml.nn._tape.tensor import Tensor, Variable
from fastml.nn.layers._custom import held, in_training, probe_shape, run_call
from fastml.nn.layers._settings import check_settings

# Calls of up to this many rows share a network, which never asks for threads it cannot use.
_FEW_ROWS = 8
_counters: dict[str, Iterator[int]] = defaultdict(itertools.count)


def as_shape(shape: Any, name: str, owner: str) -> Shape:
    shape = (shape,) if integer(1).accepts(shape) else shape
    SIZES.check(shape, name, owner)
    return tuple(map(int, shape)) or (1,)


class Layer(Saved):
    """The base of layers.

    A built-in layer makes its weights in `build`, gives its shape in `compute_output_shape`, and
    compiles itself in `_stages`. The first two take shapes that start with None, for the batch.

    Your own makes its weights in `build`, and defines ``call(self, inputs)``, with `training` too
    if it likes, in NumPy's operations and other layers. It needs no backward pass.

    Parameters
    ----------
    name : str, optional
    trainable : bool, default=True
    input_shape : tuple, optional
        A sample's shape, which lets a model that starts with this layer build itself at once.

    Examples
    --------
    >>> from fastml import nn
    >>> class Square(nn.Layer):
    ...     def call(self, inputs):
    ...         return inputs**2
    >>> nn.Sequential([Square()]).predict([[2, 3]]).tolist()
    [[4.0, 9.0]]
    """

    _caches: ClassVar[tuple[str, ...]] = ("_idle",)

    def __init__(
        self,
        *,
        name: str | None = None,
        trainable: bool = True,
        input_shape: Any = None,
        input_dim: int | None = None,
        seed: int | None = None,
    ) -> None:
        if name is None:
            name = snake_case(type(self).__name__)
            name += f"_{number}" if (number := next(_counters[name])) else ""
        (BOOLEAN | integer(0, 1)).check(trainable, "trainable", name)
        (NONE | integer(0)).check(seed, "seed", name)
        self.name, self.built, self._trainable = name, False, bool(trainable)
        given = input_dim if input_shape is None else input_shape
        self._given_shape = None if given is None else as_shape(given, "input_shape", name)
        self._generator = None if seed is None else generator(seed)
        self._weights: list[Weight] = []
        self._fixed: list[Variable] = []
        self._idle: dict[Any, Any] = {}

    def build(self, input_shape: tuple[Any, ...]) -> None:
        """Make the weights. It is called once, when the input's shape is first known."""

    def compute_output_shape(self, input_shape: tuple[Any, ...]) -> tuple[Any, ...]:
        """The output's shape. It raises a ValueError, which names the layer, for a wrong input."""
        return input_shape

    def _stages(self, shape: Shape, mode: Mode) -> list[Stage]:
        """New compiled stages for samples of `shape`: none, if it leaves the values alone."""
        raise NotImplementedError(f"Layer {self.name!r} must define call(self, inputs).")

    def _after(self, stages: list[Stage], shape: Shape, mode: Mode) -> list[Stage]:
        """The stages of the layers before, and then this layer's, which may be merged into them."""
        return stages + self._stages(shape, mode)

    def _connect(self, shape: Shape) -> Shape:
        """Build if need be, and return the shape of a sample's output."""
        if hasattr(self, "call"):
            return probe_shape(self, shape)
        if not self.built:
            self.compute_output_shape((None, *shape))
            self.build((None, *shape))
            self.built = True
        return tuple(self.compute_output_shape((None, *shape))[1:])

    def _check(self, rule: Rule, **values: Any) -> None:
        for name, value in values.items():
            rule.check(value, name, type(self).__name__)

    def _require_last_axis(self, input_shape: tuple[Any, ...], size: int) -> None:
        if input_shape[-1] != size:
            raise ValueError(
                f"Layer {self.name!r} was built for inputs whose last axis has size {size}. "
                f"Got shape {input_shape}."
            )

    def _draw_seed(self) -> int:
        """For a random stage: from the layer's own seed, if it has one."""
        return draw_seed(self._generator)

    def add_weight(
        self,
        shape: Sequence[int] = (),
        initializer: Any = "glorot_uniform",
        *,
        trainable: bool = True,
        regularizer: Any = None,
        name: str = "weight",
        padded: bool = False,
    ) -> Weight:
        """Make one of this layer's weights. `padded` is the layout of a compiled product."""
        shape = tuple(map(int, shape))
        # The weight, the draws that fill it, and Adam's moments.
        require_memory(16 * math.prod(shape), f"Layer {self.name!r}", "Make it smaller.")
        weight = Weight(
            shape,
            name,
            trainable=trainable and self._trainable,
            regularizer=regularizers.get(regularizer),
            padded=padded,
        )
        weight.assign(initializers.get(initializer)(shape))
        self._weights.append(weight)
        if not trainable:
            self._fixed.append(weight)
        return weight

    def _sublayers(self) -> list["Layer"]:
        return held(self, Layer) if hasattr(self, "call") else []

    def _own_weights(self) -> list[Any]:
        return self._weights + held(self, Variable) if hasattr(self, "call") else self._weights

    @property
    def _acts_alone(self) -> bool:
        """Whether a direct call counts as training, because all of it is augmentation."""
        inner = [] if hasattr(self, "call") else self._sublayers()
        return bool(inner) and all(layer._acts_alone for layer in inner)

    @property
    def _compiled(self) -> bool:
        """Whether the engine can run all of it, because no part is the user's."""
        return not hasattr(self, "call") and all(layer._compiled for layer in self._sublayers())

    @property
    def trainable(self) -> bool:
        """Whether training moves this layer's weights. It takes effect at the next fit."""
        return self._trainable

    @trainable.setter
    def trainable(self, value: bool) -> None:
        if self._trainable:
            self._fixed += [
                w for w in self._own_weights() if type(w) is Variable and not w.trainable
            ]
        self._trainable = bool(value)
        for weight in self._own_weights():
            weight.trainable = self._trainable and all(weight is not w for w in self._fixed)
        for layer in self._sublayers():
            layer.trainable = value

    @property
    def weights(self) -> list[Weight]:
        """All of the weights, in Keras's order."""
        inner = [weight for layer in self._sublayers() for weight in layer.weights]
        return list({id(weight): weight for weight in self._own_weights() + inner}.values())

    @property
    def trainable_weights(self) -> list[Weight]:
        """The weights that training moves."""
        return [weight for weight in self.weights if weight.trainable]

    @property
    def non_trainable_weights(self) -> list[Weight]:
        """The weights that are frozen, or that hold statistics."""
        return [weight for weight in self.weights if not weight.trainable]

    variables, trainable_variables = weights, trainable_weights

    @property
    def losses(self) -> list[Any]:
        """The trainable weights' penalties, which `fit` adds to the loss, as your own loop may."""
        return [w.regularizer(w) for w in self.trainable_weights if w.regularizer]

    def count_params(self) -> int:
        """The number of values in all the weights."""
        if not self.built:
            raise ValueError(f"{self.name!r} is not built yet. Give it an input shape, or call it.")
        return sum(math.prod(weight.shape) for weight in self.weights)

    def get_weights(self) -> list[Array]:
        """Copies of the weights, in Keras's order and layout."""
        return [weight.numpy() for weight in self.weights]

    def set_weights(self, weights: Sequence[Data]) -> None:
        """Replace all of the weights, or none if a shape is wrong."""
        mine, given = self.weights, [np.asarray(values, np.float32) for values in weights]
        shapes = [weight.shape for weight in mine]
        if shapes != [values.shape for values in given]:
            cure = "" if self.built else " Build it first, by giving it an input shape."
            raise ValueError(
                f"{self.name!r} has weights of shapes {shapes}. "
                f"Got {[values.shape for values in given]}.{cure}"
            )
        if not all(np.isfinite(values).all() for values in given):
            raise ValueError(f"The weights given to {self.name!r} contain NaN or infinity.")
        for weight, values in zip(mine, given, strict=True):
            weight.assign(values)

    def __call__(self, inputs: Data, training: bool | None = None) -> Any:
        """The outputs for a batch: an array, or a tensor if a tape follows them.

        `training` turns on dropout and the like. Within another layer's `call` it is inherited.
        """
        enclosing = in_training.get()
        default = self._acts_alone if enclosing is None else enclosing
        training = bool(default if training is None else training)
        if hasattr(self, "call"):
            return as_result(run_call(self, inputs, training))
        if enclosing is not None and isinstance(values_of(inputs), np.ndarray):
            return self._forward(inputs, training)
        X, shape = self._read(values_of(inputs))
        if self._compiled:
            if recording.get():
                return CompiledCall(self, inputs, X, shape, training).outputs()
            return as_result(self._outputs(X, shape, training))
        x = inputs if isinstance(inputs, Tensor) else as_batch(X, shape)
        return as_result(self._forward(x.reshape(-1, *shape), training))

    def _forward(self, x: Data, training: bool) -> Any:
        """As a call, for an array or a tensor from within a model."""
        if hasattr(self, "call"):
            return run_call(self, x, training)
        return CompiledCall(self, x, *unchecked_samples(x), training).outputs()

    def _read(self, x: Data) -> tuple[Matrix, Shape]:
        return as_samples(x)

    def _structure(self) -> tuple[Any, ...]:
        return tuple([(layer, layer._structure()) for layer in self._sublayers()])

    def _outputs(self, X: Matrix, shape: Shape, training: bool = False) -> Array:
        if not self._compiled:
            return predict_in_batches(self, X, shape, training)
        count = X.shape[0]
        if training:
            network = assemble(self, shape, count, training=True, shrink=True)
            return network.forward(X).reshape(count, *self._connect(shape))
        # A network is kept for the next call of about this size. Each caller takes its own.
        capacity, scattered = 1 << (max(count, _FEW_ROWS) - 1).bit_length(), is_scattered(X)
        size = min(capacity, 1 << 16), count > _FEW_ROWS and thread_limit()
        idle = self._idle.setdefault((shape, size, scattered, self._structure()), [])
        try:
            network, outputs = idle.pop()
        except IndexError:
            network = assemble(self, shape, capacity, shrink=True, scattered=scattered)
            outputs = self._connect(shape)
        result = network.forward(X).reshape(count, *outputs)
        idle.append((network, outputs))
        return result

    def _reopen(self, check: Check) -> None:
        self._idle = {}
        if self._given_shape is not None:
            self._given_shape = as_shape(self._given_shape, "input_shape", self.name)
        check.instance(np.random.Generator | None, "_generator")
        for weight in self._weights:
            check.instance(Weight, weight=weight)
        if not hasattr(type(self), "call"):
            check_settings(self)
            if self.built:
                self._check_weights(check)

    def _check_weights(self, check: Check) -> None:
        """Check that a loaded layer's weights have the shapes that its settings call for."""

    def __repr__(self) -> str:
        return f"<{type(self).__name__} name={self.name}, built={self.built}>"
