"""The ways to descend. Each yields the point that every iteration reaches, without end."""

import itertools
import math
from collections.abc import Iterator

from fastml._core.arrays import Array
from fastml._core.secants import Secants
from fastml.linear_model._gd_problem import Point, Problem, Scaling, inner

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
    steps, gain = _quasi_newton(problem, point, problem.standard_scaling()), math.inf
    while gain > tol:
        # A cost that is all but zero has no more than `tol` to lose, so any lower point will do.
        bar = point.cost - (0 if 0 <= point.cost <= tol else tol)
        reached = _first_below(bar, steps, point)
        if reached.cost >= bar and problem.saturates:
            # An outlier whose class is no longer in doubt may have set its column's scale.
            steps = _quasi_newton(problem, reached, problem.standard_scaling(reached.theta))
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


def _quasi_newton(problem: Problem, point: Point, scaling: Scaling) -> Iterator[Point]:
    """L-BFGS, which ends when not even the steepest direction leads any lower."""
    secants, steepest = Secants(point.theta.size), True
    while True:
        reached = _search(problem, point, secants.step(point.gradient, scaling)[0])
        if reached is not point:
            secants.add(point, reached, scaling)
            point, steepest = reached, False
            yield point
        elif steepest:
            return
        else:
            secants.clear()
            steepest = True


def _search(problem: Problem, start: Point, direction: Array) -> Point:
    """The lowest point found along a direction, by secants to the slope's zero."""
    first_slope = inner(start.gradient, direction)
    best, rate = start, 1.0
    low, low_slope, high = 0.0, first_slope, math.inf
    for _ in range(_MOST_TRIALS if first_slope < 0 else 0):
        point = problem.at(start.theta + rate * direction)
        slope = inner(point.gradient, direction)
        if point.cost < best.cost:
            best = point
        if abs(slope) <= _FLAT * -first_slope and point.cost <= start.cost:
            break
        # By convexity, nothing between here and the start is lower by more than rounding.
        if high < math.inf and -first_slope * high < 1e-15 * abs(start.cost):
            break
        guess = (
            low + (rate - low) * low_slope / (low_slope - slope) if slope > low_slope else math.inf
        )
        if slope < 0 and point.cost <= start.cost:
            low, low_slope = rate, slope
        else:
            high = rate
        if high == math.inf:
            rate = min(guess, 100 * rate)
        else:
            rate = guess if low < guess < high - (high - low) / 100 else (low + high) / 2
    return best
