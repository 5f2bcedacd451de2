"""The solver for an L2 penalty or none: L-BFGS on top of a model of the Hessian.

An iteration may make a new model, and then takes up to `MOST_STEPS` steps. It takes the best
model that costs no more than the work done so far, so an easy problem never pays for a Hessian and
a hard one soon gets it. Where a Hessian costs about as much as a step, this is Newton's method.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np

from fastml._core.maths.secants import Secants
from fastml.linear_model._logistic.curvature import Diagonal, Exact, Kronecker, Uncentred, costs_of
from fastml.linear_model._logistic.hazards import (
    has_parallel_columns,
    held_by_outliers,
    may_hide_a_valley,
)
from fastml.linear_model._logistic.objective import Objective, Point

MOST_STEPS = 10
# The first model may cost as much as this many steps.
_FIRST_OUTLAY = 15
# While each step gains less than this share of the one before, a new model is not worth making.
_FAST = 0.05
# A rough model may overlook a flat direction, so more of its steps in a row must gain nothing.
_ROUGH_PATIENCE = 3
_ANY_PRICE = 1e300


def modelled_lbfgs(objective: Objective, point: Point, tol: float) -> Iterator[tuple[Point, bool]]:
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
        lifetime = max(1 if kind is Exact else MOST_STEPS, round(0.75 * cost / costs.step))
        if wary or not isinstance(model, kind) or age >= lifetime:
            model, age = kind(objective, model), 0
            if kind is Exact:
                secants.clear()
        for _ in range(MOST_STEPS):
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
            if quiet >= (1 if kind is Exact and not stalled else _ROUGH_PATIENCE) and (
                kind in (Exact, Kronecker) or not may_hide_a_valley(objective, found, gain, tol)
            ):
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
