"""One side of a two-tower model, and the loop that trains both sides together."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from fastml import nn
from fastml._core.inputs.arrays import Array, Matrix
from fastml._core.runtime.progress import Iterations
from fastml._core.runtime.seeds import draw_seed
from fastml._kernels.shuffling import shuffle
from fastml.nn._engine.assembly import assemble
from fastml.nn.initializers import GlorotUniform

# From a batch's dot products and targets, the sum of its losses and each one's slope.
BatchLoss = Callable[[Array, Array], tuple[float, Array]]
# The rows that are looked up at once, which stay in the cache.
_ROWS_PER_CHUNK = 1 << 15


def squared(products: Array, targets: Array) -> tuple[float, Array]:
    errors = products - targets
    return float(np.square(errors).sum()), errors + errors


def logistic(log_odds: float) -> BatchLoss:
    def loss(products: Array, labels: Array) -> tuple[float, Array]:
        scores = products + log_odds
        softplus = np.logaddexp(0, scores)
        return float((softplus - labels * scores).sum()), np.exp(scores - softplus) - labels

    return loss


def tower(layers: Sequence[int], n_factors: int, l2: float, random: Any) -> nn.Sequential:
    """ReLU layers and a linear one, seeded by `random` alone."""
    plan = [*((units, "relu") for units in layers), (n_factors, None)]
    return nn.Sequential(
        [
            nn.Dense(
                units,
                activation,
                kernel_initializer=GlorotUniform(draw_seed(random)),
                kernel_regularizer=nn.L2(l2) if l2 else None,
            )
            for units, activation in plan
        ]
    )


class Side:
    """A tower in training, with its features and the row of them that each rating uses."""

    def __init__(self, model: nn.Sequential, features: Matrix, rows: Array, batch_size: int):
        self.features, self.rows, self.optimizer = features, rows, nn.Adam()
        self.network = assemble(model, features.shape[1:], batch_size, optimizer=self.optimizer)


def train(
    users: Side,
    items: Side,
    targets: Array,
    loss: BatchLoss,
    unit: float,
    learning_rate: float,
    seed: int,
    iterations: Iterations,
) -> list[float]:
    """Run Adam at a rate that falls to 0, and return each epoch's mean loss, times `unit`."""
    count, size = len(targets), users.network.capacity
    order, chunk = np.arange(count), size * max(_ROWS_PER_CHUNK // size, 1)
    steps = steps_left = iterations.limit * -(-count // size)
    for epoch in range(iterations.limit):
        iterations.begin()
        shuffle(order, seed, epoch)
        total = 0.0
        for first in range(0, count, chunk):
            part = order[first : first + chunk]
            who, what = (side.rows.take(part).astype(np.intp) for side in (users, items))
            wanted = targets.take(part)
            for start in range(0, len(part), size):
                batch, rate = slice(start, start + size), learning_rate * steps_left / steps
                users.optimizer.learning_rate = items.optimizer.learning_rate = rate
                total += _step(users, who[batch], items, what[batch], wanted[batch], loss)
                steps_left -= 1
                if not math.isfinite(total):
                    raise diverged(learning_rate)
        if iterations.end(unit * total / count):
            break
    return iterations.finish_run()


@np.errstate(all="ignore")
def _step(
    users: Side, who: Array, items: Side, what: Array, targets: Array, loss: BatchLoss
) -> float:
    left = users.network.forward(users.features, who)
    right = items.network.forward(items.features, what)
    total, slopes = loss(np.einsum("ij,ij->i", left, right), targets)
    slopes = (slopes / len(targets))[:, None]
    # A dot product's gradient in either vector is the other.
    users.network.backward(np.multiply(right, slopes, out=right))
    items.network.backward(np.multiply(left, slopes, out=left))
    return total


def diverged(learning_rate: float) -> FloatingPointError:
    return FloatingPointError(
        f"The loss became NaN or infinite. The likely cause is learning_rate={learning_rate:g}. "
        "Try a tenth of it."
    )
