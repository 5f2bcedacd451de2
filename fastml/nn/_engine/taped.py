"""Where the tape meets the compiled engine: each can run as a part of the other.

To a tape, a run of built-in layers is one operation, whose derivative is its compiled backward
pass. To `fit`, a model with a user's layer or loss is a network like any other.
"""

import math
import weakref
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

import numpy as np

from fastml._core.inputs.arrays import Array, Data, Matrix, as_float_layout, take_rows
from fastml._core.runtime.threads import serial_blas, thread_limit
from fastml._kernels.nn_network import Network
from fastml.nn._engine.assembly import Shape, assemble, is_scattered
from fastml.nn._tape.recording import GradientTape, is_followed, record, recording_on
from fastml.nn._tape.tensor import Tensor
from fastml.nn.optimizers import Gradients, Optimizer

if TYPE_CHECKING:
    from fastml.nn.layers._layer import Layer
    from fastml.nn.losses import Loss
    from fastml.nn.models._sequential import Sequential

# Where the batch's size is ours to choose, it holds about this many inputs, and at most these rows.
_VALUES_PER_BATCH, _MOST_ROWS = 1 << 18, 4096


def values_of(x: Data) -> Data:
    return x.value if isinstance(x, Tensor) else x


class CompiledCall:
    """One batch through built-in layers, and perhaps a built-in loss, as a tape's operation."""

    def __init__(
        self, layer: "Layer", x: Data, X: Matrix, shape: Shape, training: bool, loss: Any = None
    ) -> None:
        self._x, self._X, self._outputs = x, X, layer._connect(shape)
        self._weights = [weight for weight in layer.trainable_weights if is_followed(weight)]
        self._through, count = is_followed(x), X.shape[0]
        capacity = 1 << (count - 1).bit_length() if count < _MOST_ROWS else count
        key = "taped", shape, capacity, training, self._through, loss, thread_limit()
        key += (layer._structure(), *map(id, self._weights))  # type: ignore[assignment]
        idle: list[Any] = layer._idle.setdefault(key, [])
        try:
            kept = idle.pop()
        except IndexError:
            gradients = Gradients(penalised=False) if self._weights else None
            settings = {"optimizer": gradients, "training": training, "loss": loss}
            network = assemble(layer, shape, capacity, input_gradient=self._through, **settings)
            kept = network, gradients
        self._network, self._gradients = kept
        # The network holds this batch's activations, until no tape can ask about them.
        weakref.finalize(self, idle.append, kept)

    def _read_gradients(self) -> list[Array]:
        found = [self._gradients.of(weight).copy() for weight in self._weights]
        if self._through:
            found.append(self._network.input_gradient().reshape(self._x.shape))
        return found

    def _record(self, values: Data, pull: Any) -> Any:
        inputs = [*self._weights, *[self._x] * self._through]
        return record(Tensor(values), inputs, pull) if inputs else values

    def _pull(self, g: Array) -> list[Array]:
        self._network.backward(np.ascontiguousarray(g, np.float32).reshape(len(g), -1))
        return self._read_gradients()

    def outputs(self) -> Any:
        return self._record(self._network.forward(self._X).reshape(-1, *self._outputs), self._pull)

    def loss(self, targets: Array, weights: Array | None, outputs: Array | None = None) -> Any:
        """The mean over the samples. Its gradients come with it, in the same pass."""
        count = len(targets)
        total = self._network.score(self._X, None, targets, weights, count, False, outputs)
        found = self._read_gradients()
        return self._record(total / count, lambda g: [part * float(g) for part in found])


def unchecked_samples(x: Data) -> tuple[Matrix, Shape]:
    """As `as_samples`, for values from within a model, whose NaN must reach the loss."""
    values = values_of(x)
    if values.ndim == 0:
        raise ValueError("A layer returned one number. It must keep the first axis, of samples.")
    X = values if values.ndim == 2 else values.reshape(len(values), -1)
    return as_float_layout(X), values.shape[1:] or (1,)


def as_batch(X: Matrix, shape: Shape) -> Array:
    """A dense float32 copy, for a user's layer."""
    return (X if isinstance(X, np.ndarray) else X.toarray()).astype(np.float32).reshape(-1, *shape)


def _rows_per_batch(shape: Shape) -> int:
    return min(max(_VALUES_PER_BATCH // math.prod(shape), 32), _MOST_ROWS)


@contextmanager
def _apart() -> Iterator[None]:
    """Unseen by the caller's tapes, and with NumPy's products kept off our threads."""
    with recording_on(), serial_blas():
        yield


def predict_in_batches(model: "Layer", X: Matrix, shape: Shape, training: bool) -> Array:
    count, size = X.shape[0], _rows_per_batch(shape)
    outputs = np.empty((count, *model._connect(shape)), np.float32)
    with _apart():
        for start in range(0, count, size):
            found = model._forward(as_batch(X[start : start + size], shape), training)
            outputs[start : start + size] = np.reshape(found, (-1, *outputs.shape[1:]))
    return outputs


class TapedNetwork:
    """What a fit needs of a `Network`, with a step for each batch taken through a tape."""

    def __init__(
        self, model: "Sequential", shape: Shape, capacity: int, optimizer: Optimizer | None
    ) -> None:
        self._model, self._shape, self._optimizer = model, shape, optimizer
        self.outputs, self.diverged = math.prod(model._connect(shape)), False
        self.capacity = capacity if optimizer else min(capacity, _rows_per_batch(shape))
        # A step in Python costs about as much as this many multiply-adds.
        self.sample_work = 3 * model.count_params() + (1 << 24) // self.capacity + 1
        self._variables = model.trainable_weights if optimizer else []
        self._pieces = model._pieces()

    def _loss(self, x: Data, targets: Array, weights: Array | None, outputs: Array | None) -> Any:
        loss: Loss = self._model.loss
        training = self._optimizer is not None
        *body, last = self._pieces
        for piece in body:
            x = piece._forward(x, training)
        if last._compiled and loss._compiled:
            # Together, so that a last sigmoid or softmax is folded into the loss.
            call = CompiledCall(last, x, *unchecked_samples(x), training, loss)
            return call.loss(targets, weights, outputs)
        x = last._forward(x, training)
        if outputs is not None:
            outputs[:] = values_of(x).reshape(outputs.shape)
        return loss._mean(targets, x, weights)

    def _step(self, *batch: Any) -> float:
        if self._optimizer is None or not self._variables:
            return float(self._loss(*batch))
        with GradientTape() as tape:
            cost = sum(self._model.losses, self._loss(*batch))
        self.diverged = not math.isfinite(cost)
        if not self.diverged:
            if not isinstance(cost, Tensor):
                raise ValueError(
                    "The loss does not depend smoothly on any trainable weight. Look for "
                    ".numpy(), float(), argmax or a comparison in your layer or loss."
                )
            gradients = tape.gradient(cost, self._variables)
            try:
                self._optimizer.apply_gradients(zip(gradients, self._variables, strict=True))
            except FloatingPointError:
                self.diverged = True
        return float(cost)

    def score(
        self,
        X: Matrix,
        rows: Array,
        targets: Array,
        weights: Array | None,
        batch_size: int,
        by_weight: bool = False,
        record: Array | None = None,
    ) -> float:
        """As `Network.score`, for a fit's batches, which are never divided `by_weight`."""
        total = 0.0
        # Overflow is reported once, as a loss that is not finite.
        with _apart(), np.errstate(all="ignore"):
            for start in range(0, len(rows), batch_size):
                part = rows[start : start + batch_size]
                total += len(part) * self._step(
                    as_batch(take_rows(X, part), self._shape),
                    targets.take(part, axis=0),
                    None if weights is None else weights.take(part),
                    None if record is None else record[start : start + batch_size],
                )
                if self.diverged:
                    break
        return total


def network_for(
    model: "Sequential", X: Matrix, shape: Shape, capacity: int, optimizer: Optimizer | None = None
) -> Network | TapedNetwork:
    """To train the model on X with its loss, or with no optimiser to evaluate it."""
    if model._compiled and model.loss._compiled:
        how = {"shrink": optimizer is None, "scattered": is_scattered(X)}
        return assemble(model, shape, capacity, optimizer=optimizer, loss=model.loss, **how)
    return TapedNetwork(model, shape, capacity, optimizer)
