"""L-BFGS on all of a perceptron's weights. The engine gives each value and gradient."""

import math
from collections.abc import Iterator

import numpy as np

from fastml._core.inputs.arrays import Array, Matrix
from fastml._core.maths.quasi_newton import Point, quasi_newton
from fastml._core.maths.secants import dot
from fastml._core.runtime.memory import require_memory
from fastml.neural_network._offsets import sample_of
from fastml.neural_network._problem import Problem
from fastml.nn._engine.assembly import is_scattered
from fastml.nn.optimizers import Gradients

# The engine sums a block of rows in float32, within the cache. The blocks are summed in float64.
# Sparse rows cost little beside a pass over the weights, so their blocks are longer.
_BLOCK_ROWS, _SPARSE_BLOCK_ROWS = 768, 8192
# A line search ends when the slope has shrunk to this share.
_FLAT = 0.9
# A relative fall under this ends the search for lack of progress.
_STALLED = 2.2e-9
# With weights near 1, a column beyond this drowns the others in float32's rounding.
_HUGE = 1e4


def _column_units(X: Matrix, rows: Array) -> Array:
    """For each column's weights: 1, or what brings a huge column down to about 1."""
    sample = abs(sample_of(X, rows))
    # A few outliers do not make a column huge.
    share, size = (np.ravel(part.mean(axis=0)) for part in (sample > _HUGE, sample))
    return 1 / np.where(share > 0.1, size, 1).astype(np.float64)[:, None]


class Objective:
    """A function of the weights laid end to end, in the engine's padded layout.

    The weights of huge columns are counted in smaller units, which leaves the minima as they are.
    """

    def __init__(self, problem: Problem) -> None:
        self._problem, self._weights, self.calls = problem, problem.stack.weights, 0
        edges = np.cumsum([0, *(len(weight.storage) for weight in self._weights)])
        self._spans = list(map(slice, edges, edges[1:]))
        require_memory(200 * edges[-1], "The memory of L-BFGS", "Use solver='adam'.")
        gradients, self._sum = Gradients(penalised=False), np.zeros(edges[-1])
        rows, size = problem.rows, _SPARSE_BLOCK_ROWS if is_scattered(problem.X) else _BLOCK_ROWS
        self._network = problem.network(min(len(rows), size), gradients)
        blocks = np.split(rows, range(size, len(rows), size))
        self._blocks = [(part, problem.weight_of(part) / problem.total_weight) for part in blocks]
        pairs = list(zip(self._weights, self._spans, strict=True))
        # Where the engine leaves a block's gradients, each beside the total that it joins.
        self._parts = [(w.view_of(self._sum[span]), gradients.of(w)) for w, span in pairs]
        self._penalised = [(w.regularizer.l2, span) for w, span in pairs if w.regularizer]
        self._units = np.ones(edges[-1])
        self._weights[0].view_of(self._units)[:] = _column_units(problem.X, rows)

    def start(self, resumed: bool) -> Point:
        """At the present weights. Newly drawn ones are taken to be in the smaller units."""
        weights = np.concatenate([w.storage for w in self._weights], dtype=np.float64)
        return self.at(weights / self._units if resumed else weights)

    def assign(self, theta: Array) -> Array:
        """Put the weights in the layers, and return them."""
        weights = theta * self._units
        for weight, span in zip(self._weights, self._spans, strict=True):
            weight.storage[:] = weights[span]
        return weights

    def _sum_over_rows(self) -> float:
        """Return the summed loss, and leave the gradient of its mean in `_sum`."""
        problem, network, total = self._problem, self._network, 0.0
        self._sum[:] = 0
        for rows, share in self._blocks:
            total += network.score(
                problem.X, rows, problem.targets, problem.weights, len(rows), True
            )
            if network.diverged:
                return math.inf
            for kept, part in self._parts:
                kept += share * part
        return total

    def at(self, theta: Array) -> Point:
        weights = self.assign(theta)
        self.calls += 1
        total, gradient = self._sum_over_rows(), self._sum.copy()
        for l2, span in self._penalised:
            total += l2 * dot(weights[span], weights[span])
            gradient[span] += 2 * l2 / self._problem.total_weight * weights[span]
        gradient *= self._units
        return Point(theta, total / self._problem.total_weight, gradient)


def descend(objective: Objective, point: Point, tol: float) -> Iterator[Point]:
    """Ever lower points, until no gradient is over `tol`, or float32 shows no more progress."""
    points = quasi_newton(objective.at, point, None, _FLAT, _STALLED)
    while np.abs(point.gradient).max() > tol and (reached := next(points, None)):
        yield (point := reached)
