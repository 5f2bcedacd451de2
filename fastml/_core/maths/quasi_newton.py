"""L-BFGS with a line search, which gradient descent and the perceptrons share."""

import math
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

from fastml._core.inputs.arrays import Array
from fastml._core.maths.secants import Secants, dot

_MOST_TRIALS = 30


class Point(NamedTuple):
    theta: Array
    cost: float
    gradient: Array


Function = Callable[[Array], Point]


def quasi_newton(
    at: Function, point: Point, model: Any, flat: float, stall: float = 0
) -> Iterator[Point]:
    """Ever lower points, until not even the steepest direction gains a share of `stall`.

    `model.solve` stands for the inverse of the Hessian. With None, a first step has length 1.
    A line search ends when the slope has shrunk to the share `flat`.
    """
    secants, steepest, metric = Secants(point.theta.size), True, model or _Identity
    while True:
        step = secants.step(point.gradient, metric)[0]
        if steepest and model is None:
            step /= math.sqrt(dot(step, step)) or 1
        reached = _search(at, point, step, flat, stall)
        if reached is not point:
            yield reached
        stalled = point.cost - reached.cost <= stall * max(abs(reached.cost), 1)
        # A stall may be the secants' fault, so it counts only along the steepest direction.
        if stalled and steepest:
            return
        if stalled:
            secants.clear()
        else:
            secants.add(point, reached, metric)
        point, steepest = reached, stalled


class _Identity:
    @staticmethod
    def solve(gradient: Array) -> Array:
        return gradient


def _search(at: Function, start: Point, direction: Array, flat: float, stall: float) -> Point:
    """The lowest point found along a direction, by secants to the slope's zero."""
    first_slope = dot(start.gradient, direction)
    best, rate = start, 1.0
    low, low_slope, high = 0.0, first_slope, math.inf
    for _ in range(_MOST_TRIALS if first_slope < 0 else 0):
        point = at(start.theta + rate * direction)
        slope = dot(point.gradient, direction)
        if point.cost < best.cost:
            best = point
        if abs(slope) <= flat * -first_slope and point.cost <= start.cost:
            break
        # Where the cost is convex, nothing between here and the start is lower by more than this.
        if high < math.inf and -first_slope * high < max(stall, 1e-15) * abs(start.cost):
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
