"""Passes of a compiled model over labelled data."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from fastml._core.inputs.arrays import Array, Data, Matrix
from fastml._core.inputs.targets import as_weights
from fastml._core.rules import FINITE_NOT_NEGATIVE
from fastml._core.runtime.progress import Progress
from fastml._kernels.magnitude import largest_magnitude
from fastml._kernels.nn_network import Network
from fastml.nn._engine.assembly import Shape
from fastml.nn._engine.taped import TapedNetwork
from fastml.nn._engine.weights import Weight
from fastml.nn.models._metrics import Metric

if TYPE_CHECKING:
    from fastml.nn.models._sequential import Sequential

# A compiled call is cut at about this many multiply-adds, so that a bar moves, and at this many
# outputs, which metrics need kept.
_WORK_PER_CALL, _OUTPUTS_PER_CALL = 1 << 33, 1 << 20
_LARGE_VALUE = 100


@dataclass(frozen=True)
class Examples:
    """Checked data, of which only `rows` are used."""

    X: Matrix
    shape: Shape
    targets: Array
    weights: Array | None
    rows: Array


def read_examples(model: "Sequential", x: Data, y: Data, sample_weight: Data = None) -> Examples:
    X, shape = model._read(x)
    count = X.shape[0]
    targets = model.loss._targets(y, count, model._connect(shape))
    return Examples(X, shape, targets, as_weights(sample_weight, count), np.arange(count))


def weigh_classes(examples: Examples, class_weight: Any) -> Array:
    """Each row's weight times that of its class, which is 1 if `class_weight` lacks it."""
    if not isinstance(class_weight, Mapping):
        raise TypeError(f"class_weight must be a dict from label to weight. Got {class_weight!r}.")
    y = examples.targets
    labels = y.argmax(axis=1) if y.shape[1] > 1 else np.round(y[:, 0])
    weights = np.ones(len(y))
    for label, weight in class_weight.items():
        FINITE_NOT_NEGATIVE.check(weight, f"class_weight[{label!r}]", "fit")
        weights[labels == int(label)] = weight
    return weights if examples.weights is None else weights * examples.weights


def run_pass(
    network: Network | TapedNetwork,
    examples: Examples,
    metrics: dict[str, Metric],
    progress: Progress,
) -> dict[str, float]:
    """Go through the rows once, in their order, and return the mean loss and metrics."""
    size, rows = network.capacity, examples.rows
    most_rows = min(_WORK_PER_CALL // network.sample_work, _OUTPUTS_PER_CALL // network.outputs)
    step = size * max(most_rows // size, 1)
    totals = dict.fromkeys([*metrics, "loss"], 0.0)
    for start in range(0, len(rows), step):
        part = rows[start : start + step]
        outputs: Any = np.empty((len(part), network.outputs), np.float32) if metrics else None
        totals["loss"] += network.score(
            examples.X, part, examples.targets, examples.weights, size, False, outputs
        )
        if network.diverged:
            break
        for name, metric in metrics.items():
            values = metric(examples.targets.take(part, axis=0), outputs)
            totals[name] += float(np.mean(values)) * len(part)
        progress.advance(len(part))
    return {name: total / len(rows) for name, total in totals.items()}


class Checkpoints:
    """The weights at the start of the last two epochs.

    Weights are known to be good only once a batch has had a finite loss under them.
    """

    def __init__(self, weights: list[Weight]) -> None:
        self._live = [weight.value for weight in weights]
        self._kept: list[list[Array]] = []

    def save(self) -> None:
        self._kept = [*self._kept[-1:], [values.copy() for values in self._live]]

    def all_finite(self) -> bool:
        return all(np.isfinite(values).all() for values in self._live)

    def restore(self, newer: bool) -> None:
        for kept, values in zip(self._kept[-1 if newer else 0], self._live, strict=True):
            values[...] = kept


def likely_cause(examples: Examples, learning_rate: float) -> str:
    for name, values in ("x", examples.X), ("y", examples.targets):
        if (largest := largest_magnitude(values, 1)) > _LARGE_VALUE:
            return (
                f"The likely cause is that {name} has values as large as {largest:.3g}. "
                f"Standardise {name}, or lower the learning rate."
            )
    if examples.weights is not None and (largest := examples.weights.max()) > _LARGE_VALUE:
        return f"The likely cause is a sample weight of {largest:.3g}. Scale the weights down."
    return f"The likely cause is the learning rate, {learning_rate:g}. Try a tenth of it."
