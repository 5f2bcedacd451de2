"""A stack of layers: its structure, without its training."""

import itertools
import math
from collections.abc import Callable, Iterable
from typing import Any

from fastml._core.checks import Check
from fastml._core.inputs.arrays import Data, Matrix
from fastml._kernels.nn_stage import Stage
from fastml.nn._engine.assembly import Mode, Shape, as_samples
from fastml.nn.layers._dense import Input
from fastml.nn.layers._layer import Layer, as_shape


class Stack(Layer):
    """Layers, each of which takes the output of the one before."""

    def __init__(
        self, layers: Iterable[Layer] | None = None, trainable: bool = True, name: str | None = None
    ) -> None:
        super().__init__(name=name)
        self._layers: list[Layer] = []
        for layer in layers or ():
            self.add(layer)
        if not trainable:
            self.trainable = False

    @property
    def layers(self) -> list[Layer]:
        """A new list of the layers, without the `Input`."""
        return list(self._layers)

    def _sublayers(self) -> list[Layer]:
        return self._layers

    def add(self, layer: Layer) -> None:
        """Put a layer, or another model, on the end. Its weights are shared, not copied."""
        if not isinstance(layer, Layer):
            raise TypeError(f"A model takes instances of fastml.nn's layers. Got {layer!r}.")
        if isinstance(layer, Input) and (self._layers or self._given_shape):
            raise ValueError("Input must come first, and only once.")
        if not self._layers:
            self._given_shape = self._given_shape or layer._given_shape
        if not isinstance(layer, Input):
            self._require_new(layer)
            if self._given_shape:
                layer._connect(self._connect(self._given_shape))
            self._layers.append(layer)
        self.built = self._given_shape is not None
        self._idle.clear()

    def _require_new(self, layer: Layer) -> None:
        mine = {id(weight) for weight in self.weights}
        if layer is self or any(id(weight) in mine for weight in layer.weights):
            raise ValueError(f"The weights of {layer.name!r} are already in this model.")
        if any(layer.name == other.name for other in self._layers):
            raise ValueError(f"This model already has a layer named {layer.name!r}. Rename one.")

    def pop(self) -> Layer:
        """Remove the last layer, and return it."""
        if not self._layers:
            raise ValueError("This model has no layers to remove.")
        self._idle.clear()
        return self._layers.pop()

    def get_layer(self, name: str | None = None, index: int | None = None) -> Layer:
        """The layer with this name, or at this index."""
        if (name is None) == (index is None):
            raise ValueError("Give either a layer's name or its index.")
        if index is not None and -len(self._layers) <= index < len(self._layers):
            return self._layers[index]
        for layer in self._layers:
            if layer.name == name:
                return layer
        raise ValueError(
            f"No such layer: {index if name is None else name!r}. "
            f"The layers are {[layer.name for layer in self._layers]}."
        )

    def build(self, input_shape: tuple[Any, ...]) -> None:
        """Make all weights, for a shape whose first axis, the batch's, is ignored."""
        self._connect(as_shape(tuple(input_shape)[1:], "input_shape", "build"))

    def _connect(self, shape: Shape) -> Shape:
        output = shape
        for layer in self._layers:
            output = layer._connect(output)
        self._given_shape, self.built = self._given_shape or shape, True
        return output

    def compute_output_shape(self, input_shape: tuple[Any, ...]) -> tuple[Any, ...]:
        return input_shape[0], *self._connect(tuple(input_shape[1:]))

    def _stages(self, shape: Shape, mode: Mode) -> list[Stage]:
        stages: list[Stage] = []
        for layer in self._layers:
            stages = layer._after(stages, shape, mode)
            shape = layer._connect(shape)
        return stages

    def _pieces(self) -> list[Layer]:
        """The layers, with each run of built-in ones joined, to be compiled as one."""
        if self._compiled:
            return [self]
        if (key := ("pieces", self._structure())) not in self._idle:
            pieces: list[Any] = []
            for compiled, run in itertools.groupby(self._layers, lambda layer: layer._compiled):
                layers = list(run)
                pieces += [Stack(layers, name=self.name)] if compiled else layers
            self._idle[key] = pieces
        return self._idle[key]

    def _forward(self, x: Data, training: bool) -> Any:
        if self._compiled:
            return super()._forward(x, training)
        for piece in self._pieces():
            x = piece._forward(x, training)
        return x

    def _read(self, x: Data) -> tuple[Matrix, Shape]:
        X, shape = as_samples(x)
        expected = self._given_shape or shape
        # As in Keras, a last axis of size 1 may be left out.
        if shape != expected and (*shape, 1) != expected and shape != (*expected, 1):
            first = self._layers[0] if self._layers else self
            raise ValueError(
                f"Layer {first.name!r} takes inputs of shape {(None, *expected)}, but x has shape "
                f"{(X.shape[0], *shape)}. The first axis counts the samples."
            )
        return X, expected

    @property
    def input_shape(self) -> tuple[Any, ...]:
        if self._given_shape is None:
            raise AttributeError(f"{self.name!r} is not built yet, so it has no shapes.")
        return None, *self._given_shape

    @property
    def output_shape(self) -> tuple[Any, ...]:
        return self.compute_output_shape(self.input_shape)

    def summary(self, print_fn: Callable[[str], Any] | None = None) -> None:
        """Print each layer's output shape and number of weights, a line at a time."""
        table, shape = [("Layer (type)", "Output Shape", "Param #")], self._given_shape
        for layer in self._layers:
            shape = shape and layer._connect(shape)
            table.append(
                (
                    f"{layer.name} ({type(layer).__name__})",
                    str((None, *shape)) if shape else "?",
                    f"{layer.count_params():,}" if layer.built else "0 (unbuilt)",
                )
            )
        widths = [max(map(len, column)) for column in zip(*table, strict=True)]
        lines = [f"{a:{widths[0]}}   {b:{widths[1]}}   {c:>{widths[2]}}" for a, b, c in table]
        rule = "-" * len(lines[0])
        totals = [
            f"{kind} params: {sum(math.prod(weight.shape) for weight in weights):,}"
            for kind, weights in (
                ("Total", self.weights),
                ("Trainable", self.trainable_weights),
                ("Non-trainable", self.non_trainable_weights),
            )
        ]
        for line in f'Model: "{self.name}"', lines[0], rule, *lines[1:], rule, *totals:
            (print_fn or print)(line)

    def _reopen(self, check: Check) -> None:
        super()._reopen(check)
        for layer in self._layers:
            check.instance(Layer, layer=layer)
