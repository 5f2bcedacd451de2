"""The ways to descend. Each yields the point that every iteration reaches, without end."""

import math
from collections.abc import Iterator

from fastml._core.arrays import Array
from fastml.linear_model._gd_problem import Point, Problem, inner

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


def with_halving(problem: Problem, point: Point, seed: int) -> Iterator[Point]:
    """Epochs on standardised columns. One that raises the cost is redone at half the rate."""
    assert problem.batch_size
    epoch = problem.epochs(problem.standard_scaling(), seed, corrected=True)
    # A standardised row's squared norm is about its length.
    rate = min(1, problem.batch_size / len(point.theta)) / 2
    while True:
        for trial in range(_MOST_TRIALS):
            reached = problem.at(epoch(point, rate / 2**trial))
            if reached.cost <= point.cost:
                point, rate = reached, rate / 2**trial * _GROWTH
                break
        yield point


def with_momentum(problem: Problem, point: Point) -> Iterator[Point]:
    """Full steps on standardised columns, with Polak and Ribiere's momentum and a line search."""
    scaling, rate = problem.standard_scaling(), 1.0
    steepest = scaling.step(point.gradient)
    direction = -steepest
    while True:
        reached, rate = _search(problem, point, direction, rate)
        if reached is point and not inner(direction + steepest, direction + steepest):
            break
        before, steepest = inner(steepest, point.gradient), scaling.step(reached.gradient)
        momentum = inner(steepest, reached.gradient - point.gradient) / before if before else 0
        direction = max(momentum, 0) * direction - steepest
        if not inner(direction, reached.gradient) < 0:
            direction = -steepest
        yield (point := reached)
    # Not even the steepest direction leads any lower.
    while True:
        yield point


def _search(problem: Problem, start: Point, direction: Array, rate: float) -> tuple[Point, float]:
    """The lowest point found along a direction, and its rate, by secants to the slope's zero."""
    first_slope = inner(start.gradient, direction)
    best, best_rate = start, rate
    low, low_slope, high = 0.0, first_slope, math.inf
    for _ in range(_MOST_TRIALS if first_slope < 0 else 0):
        point = problem.at(start.theta + rate * direction)
        slope = inner(point.gradient, direction)
        if point.cost < best.cost:
            best, best_rate = point, rate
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
    return best, best_rate
