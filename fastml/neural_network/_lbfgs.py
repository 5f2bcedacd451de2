"""L-BFGS on all of a perceptron's weights. The engine gives each value and gradient."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from fastml._core.arrays import Array
from fastml._core.memory import require_memory
from fastml._core.threads import threads_for
from fastml._kernels.secants import dots
from fastml.linear_model._secants import Secants
from fastml.neural_network._problem import Problem
from fastml.nn._optimizers import Gradients

# The engine sums a block of rows in float32, within the cache. The blocks are summed in float64.
_BLOCK_ROWS = 512
# Wolfe's conditions: the share of the promised fall to reach, and of the slope to be left.
_ENOUGH_FALL, _ENOUGH_BEND = 1e-4, 0.9
_TRIALS = 20
# A relative fall under this ends the search for lack of progress.
_STALLED = 2.2e-9


class Point(NamedTuple):
    theta: Array
    cost: float
    gradient: Array


class _Identity:
    """The model of the Hessian that the secants correct."""

    @staticmethod
    def solve(gradient: Array) -> Array:
        return gradient


def _dot(a: Array, b: Array) -> float:
    return float(dots(a[None], b, threads_for(len(b)))[0])


class Objective:
    """A function of the weights laid end to end, in the engine's padded layout."""

    def __init__(self, problem: Problem) -> None:
        self._problem, self._weights, self.calls = problem, problem.stack.weights, 0
        edges = np.cumsum([0, *(len(weight.storage) for weight in self._weights)])
        self._spans = list(map(slice, edges, edges[1:]))
        require_memory(200 * edges[-1], "The memory of L-BFGS", "Use solver='adam'.")
        self._gradients, rows = Gradients(penalised=False), problem.rows
        self._network = problem.network(min(len(rows), _BLOCK_ROWS), self._gradients)
        blocks = np.split(rows, range(_BLOCK_ROWS, len(rows), _BLOCK_ROWS))
        self._blocks = [(part, problem.weight_of(part) / problem.total_weight) for part in blocks]

    def start(self) -> Point:
        return self.at(np.concatenate([w.storage for w in self._weights], dtype=np.float64))

    def assign(self, theta: Array) -> None:
        for weight, span in zip(self._weights, self._spans, strict=True):
            weight.storage[:] = theta[span]

    def at(self, theta: Array) -> Point:
        problem, network, self.calls = self._problem, self._network, self.calls + 1
        gradient, total = np.zeros_like(theta), 0.0
        self.assign(theta)
        for rows, share in self._blocks:
            total += network.score(
                problem.X, rows, problem.targets, problem.weights, len(rows), True
            )
            if network.diverged:
                return Point(theta, math.inf, gradient)
            for weight, span in zip(self._weights, self._spans, strict=True):
                weight.view_of(gradient[span])[...] += share * self._gradients.of(weight)
        for weight, span in zip(self._weights, self._spans, strict=True):
            if weight.regularizer:
                total += weight.regularizer.l2 * _dot(theta[span], theta[span])
                gradient[span] += 2 * weight.regularizer.l2 / problem.total_weight * theta[span]
        return Point(theta, total / problem.total_weight, gradient)


def _search(objective: Objective, start: Point, step: Array, slope: float) -> Point:
    """A point along -step that meets Wolfe's conditions, or else the lowest that was tried."""
    low, high, length, best = 0.0, math.inf, 1.0, start
    for _ in range(_TRIALS):
        trial = objective.at(start.theta - length * step)
        best = trial if trial.cost < best.cost else best
        excess = trial.cost - start.cost + length * slope
        if not excess <= (1 - _ENOUGH_FALL) * length * slope:
            # The lowest point of the parabola through the start, kept within the bracket.
            high, guess = length, slope * length**2 / (2 * excess)
            length = min(max(guess, low + 0.1 * (high - low)), (low + high) / 2)
        elif _dot(trial.gradient, step) > _ENOUGH_BEND * slope:
            low, length = length, min(4 * length, (length + high) / 2)
        else:
            return trial
    return best


def descend(objective: Objective, point: Point, tol: float) -> Iterator[Point]:
    """Ever lower points, until no gradient is over `tol`, or float32 shows no more progress."""
    secants, fresh = Secants(len(point.theta)), True
    while np.abs(point.gradient).max() > tol:
        step, slope = (point.gradient, 0.0) if fresh else secants.step(point.gradient, _Identity)
        if not slope > 0:
            slope = math.sqrt(_dot(point.gradient, point.gradient))
            step = point.gradient / slope
        found = _search(objective, point, step, slope)
        stalled = point.cost - found.cost <= _STALLED * max(abs(found.cost), 1)
        if found is not point:
            yield found
        # A stall may be the secants' fault, so it counts only along the gradient itself.
        if stalled and fresh:
            return
        if stalled:
            secants.clear()
        else:
            secants.add(point, found, _Identity)
        point, fresh = found, stalled
