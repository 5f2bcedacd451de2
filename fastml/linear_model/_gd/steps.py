"""The ways to descend. Each yields the point that every iteration reaches, without end."""

import itertools
import math
from collections.abc import Iterator

from fastml._core.maths.quasi_newton import Point, quasi_newton
from fastml.linear_model._gd.problem import Problem

# Epochs of batches are noisy, so this many in a row must fail to beat the best cost by `tol`.
PATIENCE = 5
# In a narrow valley, several steps may gain next to nothing before one finds the way along it.
_LOOK_AHEAD = 20
_MOST_TRIALS = 30
# A line search ends when the slope has shrunk to this share.
_FLAT = 0.02
_GROWTH = 1.1


def at_fixed_rate(problem: Problem, point: Point, rate: float, seed: int) -> Iterator[Point]:
    scaling = problem.no_scaling()
    epoch = problem.epochs(scaling, seed, corrected=False) if problem.batch_size else None
    while True:
        theta = epoch(point, rate) if epoch else point.theta - rate * point.gradient
        yield (point := problem.at(theta))


def with_halving(problem: Problem, point: Point, tol: float, seed: int) -> Iterator[Point]:
    """Epochs on standardised columns. One that raises the cost is redone at half the rate."""
    assert problem.batch_size
    epoch = problem.epochs(problem.standard_scaling(batches=True), seed, corrected=True)
    # A standardised row's squared norm is about its length.
    rate, stale = min(1, problem.batch_size / len(point.theta)) / 2, 0
    while stale < PATIENCE - 1:
        before = point.cost
        for trial in range(_MOST_TRIALS):
            reached = problem.at(epoch(point, rate / 2**trial))
            if reached.cost <= point.cost:
                point, rate = reached, rate / 2**trial * _GROWTH
                break
        stale = stale + 1 if before - point.cost <= tol else 0
        yield point
    # Batches stall in a narrow valley too, which only full steps can tell from the minimum.
    yield from with_momentum(problem, point, tol)


def with_momentum(problem: Problem, point: Point, tol: float) -> Iterator[Point]:
    """Full steps on standardised columns. An iteration takes several if one gains only `tol`."""
    steps, gain = quasi_newton(problem.at, point, problem.standard_scaling(), _FLAT), math.inf
    while gain > tol:
        # A cost that is all but zero has no more than `tol` to lose, so any lower point will do.
        bar = point.cost - (0 if 0 <= point.cost <= tol else tol)
        reached = _first_below(bar, steps, point)
        if reached.cost >= bar and problem.saturates:
            # An outlier whose class is no longer in doubt may have set its column's scale.
            scaling = problem.standard_scaling(reached.theta)
            steps = quasi_newton(problem.at, reached, scaling, _FLAT)
            reached = _first_below(bar, steps, reached)
        gain, point = point.cost - reached.cost, reached
        yield point
    yield from itertools.repeat(point)


def _first_below(bar: float, steps: Iterator[Point], point: Point) -> Point:
    """The first of the next few points to cost less than `bar`, or else the last."""
    for _ in range(_LOOK_AHEAD):
        if (point := next(steps, point)).cost < bar:
            break
    return point
