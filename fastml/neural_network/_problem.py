"""A perceptron's layers and objective, in the engine's terms."""

import itertools
import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from fastml._core.arrays import Array, Matrix, row_range
from fastml._kernels.nn_losses import Categorical, Elementwise, End
from fastml._kernels.nn_network import Network
from fastml._kernels.nn_stage import Stage
from fastml.nn import L2, Activation, Dense, Loss
from fastml.nn._engine.assembly import Shape, assemble
from fastml.nn.losses import Kind
from fastml.nn.models._stack import Stack
from fastml.nn.optimizers import Optimizer

ACTIVATIONS = {"identity": "linear", "logistic": "sigmoid", "tanh": "tanh", "relu": "relu"}
_SPARSE_ROWS = 4096
_LOSSES = {
    "identity": (Kind.SQUARED, 0.5),
    "exp": (Kind.POISSON_OF_LOGS, 1),
    "logistic": (Kind.BINARY_OF_LOGITS, 1),
}


def draw_weights(
    widths: list[int], activation: str, random: np.random.RandomState
) -> tuple[list[Array], list[Array]]:
    """Glorot's uniform start, for the biases too."""
    coefs, intercepts = [], []
    for above, below in itertools.pairwise(widths):
        reach = np.sqrt((2 if activation == "logistic" else 6) / (above + below))
        coefs.append(random.uniform(-reach, reach, (above, below)))
        intercepts.append(random.uniform(-reach, reach, below))
    return coefs, intercepts


def is_scattered(X: Matrix) -> bool:
    """Whether X is so sparse that its own product beats the engine's, which makes rows dense."""
    return not isinstance(X, np.ndarray) and X.shape[1] >= 512 and X.nnz < 0.02 * math.prod(X.shape)


class Layers(Stack):
    """Dense layers with copies of these weights. The last has no activation: the loss has it."""

    def __init__(
        self, coefs: list[Array], intercepts: list[Array], activation: str, alpha: float
    ) -> None:
        super().__init__(name="perceptron")
        for depth, (kernel, bias) in enumerate(zip(coefs, intercepts, strict=True), 1):
            layer = Dense(
                len(bias),
                ACTIVATIONS[activation] if depth < len(coefs) else None,
                kernel_initializer=_given(kernel),
                bias_initializer=_given(bias),
                kernel_regularizer=L2(alpha / 2),
                name=f"layer {depth}",
            )
            self._layers.append(layer)
        self._connect((len(coefs[0]),))

    @cached_property
    def rest(self) -> Stack:
        """What follows `first_sums`."""
        first: Any = self._layers[0]
        return Stack([Activation(first.activation, name="first"), *self._layers[1:]], name="rest")

    def first_sums(self, X: Matrix) -> Array:
        """The first layer before its activation, for a sparse X."""
        kernel, bias = self._layers[0]._weights
        padded = kernel.storage[: X.shape[1] * kernel.pitch].reshape(-1, kernel.pitch)
        return (X.astype(np.float32, copy=False) @ padded)[:, : kernel.shape[1]] + bias.value

    def scores(self, X: Matrix) -> Array:
        """The last layer's sums."""
        if not is_scattered(X):
            return self._outputs(X, X.shape[1:])
        starts = range(0, X.shape[0], _SPARSE_ROWS)
        blocks = (self.first_sums(row_range(X, start, start + _SPARSE_ROWS)) for start in starts)
        return np.concatenate([self.rest._outputs(sums, sums.shape[1:]) for sums in blocks])


def _given(values: Array) -> Callable[[Any], Array]:
    return lambda shape: values


class _OutputLoss(Loss):
    """The negative log-likelihood that goes with an output activation, summed over the outputs."""

    def __init__(self, activation: str) -> None:
        self._activation = activation

    def _end(self, stages: list[Stage], shape: Shape) -> End:
        if self._activation == "softmax":
            return Categorical(shape[0], True, True, False)
        return Elementwise(shape[0], *_LOSSES[self._activation], False)


@dataclass(frozen=True)
class Problem:
    """Minimise the weighted loss of `rows`, plus the penalty, over their total weight."""

    stack: Layers
    output_activation: str
    X: Matrix
    targets: Array
    weights: Array | None
    rows: Array

    def network(self, capacity: int, optimizer: Optimizer, from_sums: bool = False) -> Network:
        """Over the rows of X, or else over the first layer's sums, whose gradient it then gives."""
        settings: dict[str, Any] = {
            "optimizer": optimizer,
            "loss": _OutputLoss(self.output_activation),
        }
        if not from_sums:
            return assemble(self.stack, self.X.shape[1:], capacity, **settings)
        shape = self.stack.weights[1].shape
        return assemble(self.stack.rest, shape, capacity, input_gradient=True, **settings)

    def weight_of(self, rows: Array) -> float:
        return len(rows) if self.weights is None else float(self.weights.take(rows).sum())

    @cached_property
    def total_weight(self) -> float:
        return self.weight_of(self.rows)

    @cached_property
    def _constant(self) -> float:
        """What turns Poisson's negative log-likelihood into half its deviance."""
        if self.output_activation != "exp":
            return 0
        y = self.targets.astype(np.float64)
        terms = (y * np.log(y + (y == 0)) - y).sum(axis=1)
        return float((terms if self.weights is None else terms * self.weights)[self.rows].sum())

    def reported(self, total: float) -> float:
        """`loss_`, from the objective's sum. Squared error is given as a mean over the outputs."""
        outputs = self.targets.shape[1] if self.output_activation == "identity" else 1
        return (total + self._constant) / self.total_weight / outputs
