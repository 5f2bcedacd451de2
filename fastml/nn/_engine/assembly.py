"""From layers to a compiled network. Everything that trains or predicts starts here.

To train from gradients of your own, as a two-tower model or Q-learning does::

    network = assemble(model, shape, capacity=64, optimizer=Adam())
    outputs = network.forward(X, rows)   # float32, a row for each of `rows`, or of X
    network.backward(gradient)           # of the objective in those outputs; takes the step

Neither call checks the values of X, which is a matrix from `as_floats` or `as_samples`. A network
shares its model's weights, and reads `trainable` when it is assembled. Networks that step
together each need an optimiser of their own, since every step counts as an iteration.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np
from scipy import sparse

from fastml._core.dask.blocks import refuse_dask
from fastml._core.inputs.arrays import Data, Matrix, as_float_layout, as_floats, as_matrix
from fastml._core.runtime.memory import require_memory
from fastml._core.runtime.threads import threads_for
from fastml._kernels.magnitude import largest_magnitude
from fastml._kernels.nn_dense import Dense, Regroup, Softmax, SparseDense
from fastml._kernels.nn_losses import End
from fastml._kernels.nn_network import Network
from fastml._kernels.nn_stage import Stage, pitch
from fastml._kernels.nn_updates import Parameter
from fastml.nn import activations
from fastml.nn._engine.weights import Weight
from fastml.nn._names import look_up
from fastml.nn.optimizers import Optimizer

if TYPE_CHECKING:
    from fastml.nn.layers._layer import Layer
    from fastml.nn.losses import Loss

# Of one sample: there is no axis for the batch.
Shape: TypeAlias = tuple[int, ...]

ELEMENTWISE = (activations.linear, activations.relu, activations.sigmoid, activations.tanh)
# A thread does this many multiply-adds in the time of one of `threads_for`'s simple operations.
_MADDS_PER_OPERATION = 8
# The buffers of a prediction's batch stay within a thread's cache.
_FLOATS_PER_THREAD, _ROWS_PER_THREAD = 1 << 17, 192
_LARGEST = float(np.finfo(np.float32).max)


@dataclass(frozen=True)
class Mode:
    """What a network is assembled for."""

    training: bool
    optimizer: Optimizer | None

    def parameter(self, weight: Weight) -> Parameter:
        if self.optimizer is not None and weight.trainable:
            return self.optimizer._parameter(weight)
        return Parameter(weight.storage, weight.pitch)


def as_activation(identifier: Any) -> Callable[[Data], Data]:
    known = {name: getattr(activations, name) for name in activations.__all__}
    if identifier in known.values():
        return identifier
    return look_up("linear" if identifier is None else identifier, known, "activation")


def on_last_axis(stages: list[Stage], groups: int, inputs: int, outputs: int) -> list[Stage]:
    """Wrap stages that need a sample's `groups` rows to lie a pitch apart."""
    if groups == 1:
        return stages
    return [Regroup(groups, inputs, True), *stages, Regroup(groups, outputs, False)]


def activated(stages: list[Stage], activation: Callable[[Data], Data], shape: Shape) -> list[Stage]:
    """Follow the stages, whose output has this shape, with an activation."""
    if activation is activations.softmax:
        groups, width = math.prod(shape[:-1]), shape[-1]
        return stages + on_last_axis([Softmax(groups, width)], groups, width, width)
    stages[-1].activation = ELEMENTWISE.index(activation)
    return stages


def is_scattered(X: Matrix) -> bool:
    """Whether X is so sparse that a first dense layer had best read its rows as they are."""
    return not isinstance(X, np.ndarray) and 8 * X.nnz < X.shape[0] * X.shape[1]


def assemble(
    model: "Layer",
    shape: Shape,
    capacity: int,
    *,
    optimizer: Optimizer | None = None,
    loss: "Loss | None" = None,
    training: bool | None = None,
    input_gradient: bool = False,
    shrink: bool = False,
    scattered: bool = False,
) -> Network:
    """Compile a layer or a model, building it for samples of `shape` if need be.

    `capacity` is the most samples in a batch. With `shrink` it is lowered to what suits the cache.
    `training` turns on dropout and the like, and by default follows whether there is an optimiser.
    With `scattered` it takes only sparse rows, and gives no `backward`.
    """
    outputs = model._connect(shape)
    mode = Mode(optimizer is not None if training is None else training, optimizer)
    stages = model._stages(shape, mode)
    end = End(math.prod(outputs)) if loss is None else loss._end(stages, outputs)
    copied = inputs = math.prod(shape)
    if scattered and stages and isinstance(stages[0], Dense):
        stages[0], copied = SparseDense(stages[0]), 0
    work = (copied + sum(stage.work for stage in stages) + end.work) * (3 if optimizer else 1)
    threads = threads_for(capacity * work // _MADDS_PER_OPERATION)
    floats = pitch(copied) + sum(stage.y_pitch for stage in stages) + end.y_pitch
    if shrink and not (mode.training and any(stage.surveys for stage in stages)):
        rows = min(max(_FLOATS_PER_THREAD // floats // 24 * 24, 24), _ROWS_PER_THREAD)
        capacity = min(capacity, threads * rows)
    require_memory(
        capacity * floats * (8 if optimizer else 4),
        f"A batch of {capacity:,} samples",
        "Use a smaller batch_size.",
    )
    return Network(inputs, stages, end, capacity, optimizer, input_gradient, threads)


def as_samples(x: Data, name: str = "x") -> tuple[Matrix, Shape]:
    """A checked matrix with a row for each sample, and a sample's shape."""
    refuse_dask(x, "A network's training")
    if sparse.issparse(x) or hasattr(x, "columns"):
        x = as_matrix(x, name)
        shape = x.shape[1:]
    else:
        x = x if isinstance(x, np.ndarray) else np.asarray(x)
        if x.ndim == 0 or x.size == 0:
            raise ValueError(f"{name} must have at least one sample. Got shape {x.shape}.")
        shape = x.shape[1:]
        x = as_matrix(x if x.ndim == 2 else x.reshape(len(x), -1), name)
    X = as_float_layout(x, name)
    if not largest_magnitude(X, threads_for(X.size // 4)) <= _LARGEST:
        as_floats(X, name)
        raise ValueError(f"{name} has values beyond float32, in which networks work. Rescale it.")
    return X, shape or (1,)
