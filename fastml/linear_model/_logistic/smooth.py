"""The solver for an L2 penalty or none: L-BFGS on top of a model of the Hessian.

An iteration may make a new model, and then takes up to `_MOST_STEPS` steps. It takes the best
model that costs no more than the work done so far, so an easy problem never pays for a Hessian and
a hard one soon gets it. Where a Hessian costs about as much as a step, this is Newton's method.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np

from fastml._core.arrays import Array
from fastml._core.threads import threads_for
from fastml._kernels.secants import combine, dots
from fastml.linear_model._logistic.curvature import Diagonal, Exact, Kronecker, Uncentred, costs_of
from fastml.linear_model._logistic.hazards import has_parallel_columns, held_by_outliers
from fastml.linear_model._logistic.objective import Objective, Point

_MOST_STEPS = 10
# The first model may cost as much as this many steps.
_FIRST_OUTLAY = 15
# While each step gains less than this share of the one before, a new model is not worth making.
_FAST = 0.05
# A rough model may overlook a flat direction, so more of its steps in a row must gain nothing.
_ROUGH_PATIENCE = 3
_ANY_PRICE = 1e300
_ONE = np.ones(1)


class Secants:
    """The last few steps S and changes of gradient Y, in a ring, for L-BFGS in matrix form.

    With R the upper triangle of S Y' in order of age, D its diagonal and M the model,
    a = R^-1 S g, r = M^-1 (g - Y'a), and the corrected M^-1 g is r + S' R^-T (D a - Y r).
    """

    def __init__(self, size: int) -> None:
        slots = 20 if size < 20_000 else 10 if size < 200_000 else 4
        self._steps, self._changes = np.empty((2, slots, size))
        self._diagonal, self._along = np.zeros((2, slots))
        self._inverse, self._threads = np.zeros((slots, slots)), threads_for(size)
        self.clear()

    def clear(self) -> None:
        self._count, self._scale = 0, 1.0
        self._inverse[:] = 0

    def _dot(self, a: Array, b: Array) -> float:
        return dots(a.reshape(1, -1), b.ravel(), self._threads)[0]

    def add(self, old: Any, new: Any, model: Any) -> None:
        """The points have a `theta` and a `gradient`, and the model a `solve`."""
        slot, threads = self._count % len(self._steps), self._threads
        step, change, gradient = self._steps[slot], self._changes[slot], new.gradient.ravel()
        combine(-1, old.theta.ravel(), _ONE, new.theta.reshape(1, -1), step, threads)
        combine(-1, old.gradient.ravel(), _ONE, gradient[None], change, threads)
        bend = self._dot(step, change)
        modelled = self._dot(change, model.solve(change.reshape(old.theta.shape)))
        if not (bend > 1e-300 and modelled > 1e-300):
            self.clear()
            return
        self._count, self._scale = self._count + 1, bend / modelled
        before, self._along = self._along, np.zeros(len(self._steps))
        self._along[: self._count] = dots(self._steps[: self._count], gradient, threads)
        self._inverse[slot] = self._inverse[:, slot] = 0
        self._inverse[:, slot] = self._inverse @ (before - self._along) / bend
        self._inverse[slot, slot], self._diagonal[slot] = 1 / bend, bend

    def step(self, gradient: Array, model: Any) -> tuple[Array, float]:
        """The quasi-Newton step from the point that was added last, and the slope along it."""
        used, threads = self._count, self._threads
        inverse, changes = self._inverse[:used, :used], self._changes[:used]
        shares, rest = inverse @ self._along[:used], np.empty_like(gradient)
        combine(
            -self._scale, gradient.ravel(), self._scale * shares, changes, rest.ravel(), threads
        )
        step = model.solve(rest).ravel()
        shares = (self._diagonal[:used] * shares + dots(changes, step, threads)) @ inverse
        combine(1, step, -shares, self._steps[:used], step, threads)
        return step.reshape(gradient.shape), self._dot(step, gradient)


def quasi_newton(objective: Objective, point: Point, tol: float) -> Iterator[tuple[Point, bool]]:
    """Yield the point after each iteration, and whether it is the optimum."""
    costs, secants = costs_of(objective), Secants(point.theta.size)
    choices = [(Exact, costs.exact), (Kronecker, costs.kronecker), (Diagonal, costs.diagonal)]
    model: Any = None
    steps = age = quiet = 0
    gain = least = np.inf
    # Rough or old models mislead on parallel columns and on outliers.
    if wary := has_parallel_columns(objective):
        choices = [(Exact, costs.exact), (Uncentred, costs.diagonal)]
    while True:
        budget = _ANY_PRICE if wary else (_FIRST_OUTLAY + steps) * costs.step
        kind, cost = next(choice for choice in choices if choice[1] <= budget)
        lifetime = max(1, round(0.75 * cost / costs.step)) if kind is Exact else _MOST_STEPS
        if wary or not isinstance(model, kind) or age >= lifetime:
            model, age = kind(objective, model), 0
            if kind is Exact:
                secants.clear()
        for _ in range(_MOST_STEPS):
            step, slope = secants.step(point.gradient, model)
            found = objective.descend(point, step, slope) if slope < 0 else None
            if found is None:
                if not age:
                    if not held_by_outliers(objective, point, tol):
                        yield point, True
                        return
                    objective.lower_floor(point)
                model = None
                secants.clear()
                break
            steps, age, before, gain = steps + 1, age + 1, gain, -slope / 2
            stalled = objective.stalled(point, gain, least)
            least = min(least, gain)
            quiet = quiet + 1 if objective.negligible(point, gain, tol) or stalled else 0
            if quiet >= (1 if kind is Exact and not stalled else _ROUGH_PATIENCE):
                if not held_by_outliers(objective, found, tol):
                    yield found, True
                    return
                objective.lower_floor(found)
                point, wary, quiet = found, True, 0
                secants.clear()
                break
            secants.add(point, found, model)
            point = found
            if age >= lifetime and (gain > _FAST * before or lifetime == 1):
                break
        yield point, False
