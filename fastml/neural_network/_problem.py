"""A perceptron's layers and objective, in the engine's terms."""

import itertools
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from fastml._core.inputs.arrays import Array, Matrix
from fastml._kernels.nn_losses import Categorical, Elementwise, End
from fastml._kernels.nn_network import Network
from fastml._kernels.nn_stage import Stage
from fastml.nn import L2, Dense, Loss
from fastml.nn._engine.assembly import Shape, assemble, is_scattered
from fastml.nn.losses import Kind
from fastml.nn.models._stack import Stack
from fastml.nn.optimizers import Optimizer

ACTIVATIONS = {"identity": "linear", "logistic": "sigmoid", "tanh": "tanh", "relu": "relu"}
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

    def scores(self, X: Matrix) -> Array:
        """The last layer's sums."""
        return self._outputs(X, X.shape[1:])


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

    def network(self, capacity: int, optimizer: Optimizer) -> Network:
        loss, shape = _OutputLoss(self.output_activation), self.X.shape[1:]
        scattered = is_scattered(self.X)
        return assemble(
            self.stack, shape, capacity, optimizer=optimizer, loss=loss, scattered=scattered
        )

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
