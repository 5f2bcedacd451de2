"""One class against the rest, by Newton's method on a smooth hinge loss.

The squared hinge is smooth as it is. The plain hinge is reached by the method of multipliers: each
round minimises a hinge whose corner is rounded, then moves each row's corner by its slope there.
"""

from collections.abc import Iterator
from itertools import islice

import numpy as np
from scipy.optimize import brentq

from fastml._core.inputs.arrays import Array, Matrix, take_rows
from fastml._core.maths.losses import Kind
from fastml.linear_model._base import linear_scores
from fastml.linear_model._logistic.curvature import Resolved, costs_of
from fastml.linear_model._logistic.objective import Intercept, Objective, Point
from fastml.linear_model._logistic.proximal import proximal_newton
from fastml.linear_model._logistic.rows import second_moments
from fastml.linear_model._logistic.smooth import MOST_STEPS, modelled_lbfgs

# The weights, the objective over C, and whether that is the optimum.
Steps = Iterator[tuple[Array, float, bool]]

# Each round's corner is so many times sharper than the last, up to a limit.
_SHARPENING, _SHARPEST = 3.0, 1e7
# The most columns for which a Hessian is factorised.
WIDEST = 3000
# An updated Hessian is summed afresh once a diagonal entry has shrunk to this share.
_CANCELLED = 1e-5
_FEW_ROWS, _BLOCK = 2048, 1 << 20
_PATIENCE, _LEAST_TOL = 2, 1e-9
# L-BFGS is not begun for fewer iterations. Its steps understate what is left, so its `tol` is less.
_FEWEST_ITERATIONS, _CAUTION = 3, 5


class SmoothHinge(Objective):
    """A loss of ``margins - y * score``: its square if positive, or Huber's modification of that.

    Either is piecewise quadratic, so the Hessian changes only by the rows that cross a joint.
    """

    def __init__(
        self, X: Matrix, positive: Array, weights: Array | None, intercept: Intercept, kind: Kind
    ) -> None:
        super().__init__(X, positive.astype(np.intp), 2, weights, intercept)
        self.margins, self._signs = np.ones(X.shape[0]), 2.0 * positive - 1
        self.row_weights = np.ones(X.shape[0]) if weights is None else weights
        self._cap = 2 if kind == Kind.MODIFIED_HUBER else np.inf
        self._kernel.use_hinge(kind, self.margins)
        # The last Hessian's rows and moments, and the largest diagonal since it was summed afresh.
        self._last: tuple[Array, Array, Array] | None = None

    def magnitude(self, point: Point) -> float:
        """The penalty keeps the objective from 0, and decides the margin if classes separate."""
        return point.value

    def curved(self) -> Array:
        return self.curvatures[:, 0] > self.row_weights

    def signed_scores(self, theta: Array) -> Array:
        """A row for each column of theta."""
        intercept = theta[self.width :].sum(axis=0)
        return linear_scores(self.X, theta[: self.width].T, intercept).T * self._signs

    def _moments_of(self, chosen: Array) -> Array:
        rows, size = np.flatnonzero(chosen), self.shape[0]
        if len(rows) > max(len(chosen) // 2, _FEW_ROWS):
            return second_moments(self.X, 2 * self.row_weights * chosen, self.shift, size, False)
        total, height = (
            np.zeros((size, size)),
            _FEW_ROWS + _BLOCK * len(chosen) // (self.X.size + 1),
        )
        for part in (rows[start : start + height] for start in range(0, len(rows), height)):
            weights = 2 * self.row_weights[part]
            total += second_moments(take_rows(self.X, part), weights, self.shift, size, False)
        return total

    def hessian(self, rough: bool = False) -> Array:
        curved, l2, moments = self.curved(), self.l2[:, 0], None
        if self._last is not None:
            before, old, peak = self._last
            if 2 * np.count_nonzero(curved != before) < np.count_nonzero(curved):
                moments = old + self._moments_of(curved > before)
                peak = np.maximum(peak, moments.diagonal())
                moments -= self._moments_of(curved < before)
        if moments is None or (moments.diagonal() + l2 < _CANCELLED * peak).any():
            moments = self._moments_of(curved)
            peak = moments.diagonal()
        self._last = curved, moments, peak
        return moments + np.diag(l2)

    def descend(self, point: Point, step: Array, slope: float) -> Point | None:
        """A step that overshoots has met new rows. Its lowest point is where they have begun."""
        if not self.smooth:
            return super().descend(point, step, slope)
        found = self.at(point.theta + step)
        if found.value - point.value <= slope / 4:
            return found
        length = self._best_length(point.theta, step, slope)
        return super().descend(point, length * step, length * slope)

    def _best_length(self, theta: Array, step: Array, slope: float) -> float:
        scores, moves = self.signed_scores(np.hstack([theta, step]))
        short, rates = self.margins - scores, 2 * self.row_weights * moves
        first, last = short.clip(0, self._cap), (short - moves).clip(0, self._cap)
        # A row that stays on the curved piece adds a constant bend, and a straight one none.
        steady = (first == short) & (last == short - moves)
        bend = (self.l2 * step**2).sum() + rates @ (moves * steady)
        crossing = np.flatnonzero((first != last) & ~steady)
        short, moves, rates, first = (each[crossing] for each in (short, moves, rates, first))

        def slope_at(length: float) -> float:
            pulls = (short - length * moves).clip(0, self._cap)
            return slope + length * bend + rates @ (first - pulls)

        return brentq(slope_at, 0, 1, xtol=1e-300, rtol=1e-6, disp=False) if slope_at(1) > 0 else 1


def _newton(objective: SmoothHinge, point: Point, tol: float) -> Iterator[tuple[Point, bool]]:
    """Yield the point after each step, and whether it is the optimum."""
    quiet = 0
    while True:
        curved = objective.curved()
        step = -Resolved(objective, objective.hessian()).solve(point.gradient[:, 0])[:, None]
        slope = float(np.vdot(step, point.gradient))
        found = objective.descend(point, step, slope) if slope < 0 else None
        # A row that is just leaving the curved piece can make one step look like the last.
        small = objective.negligible(point, -slope / 2, max(tol, _LEAST_TOL))
        quiet, point = quiet + 1 if small else 0, found or point
        settled = small and np.array_equal(curved, objective.curved())
        yield point, found is None or settled or quiet > _PATIENCE


def _secants_then_newton(
    objective: SmoothHinge, point: Point, tol: float
) -> Iterator[tuple[Point, bool]]:
    """L-BFGS for as long as it has cost less than one Hessian. It often ends sooner."""
    costs, start = costs_of(objective), point
    iterations = int(costs.exact / costs.step / MOST_STEPS)
    if iterations >= _FEWEST_ITERATIONS:
        for point, finished in islice(modelled_lbfgs(objective, start, tol / _CAUTION), iterations):
            yield point, finished
    yield from _newton(objective, point, tol)


def squared_hinge_steps(
    objective: SmoothHinge, theta: Array, C: float, l1: bool, tol: float
) -> Steps:
    objective.penalise(C, l1)
    smooth = _secants_then_newton if objective.width <= WIDEST else modelled_lbfgs
    solve = proximal_newton if l1 else smooth
    for point, finished in solve(objective, objective.at(theta), tol):
        yield point.theta, point.value, finished


def hinge_steps(
    objective: SmoothHinge, theta: Array, multipliers: Array, C: float, tol: float
) -> Steps:
    """Huber's corner is 2 wide, so weights and margins are magnified by `zoom` to narrow it.

    A row's `pull` is its slope, from 0 to 1, which tends to its multiplier over its price. The
    given `multipliers` are those of `theta`: the nearer the optimum, the sharper the first corner.
    """
    weights, goal = objective.row_weights, max(0.01 * tol, 1e-11)

    def measure(theta: Array, zoom: float) -> tuple[Array, float]:
        short = 1 - objective.signed_scores(theta)[0]
        return short, weights @ short.clip(0) + zoom / 8 * (objective.l2 * theta**2).sum()

    def gap(short: Array, pulls: Array) -> float:
        return weights @ (short.clip(0) - pulls * short)

    pulls = np.divide(multipliers, C * weights, out=np.zeros(len(weights)), where=multipliers > 0)
    objective.penalise(C / 4, 0)
    short, value = measure(theta, 1)
    left = gap(short, pulls) / value
    if left <= goal:
        yield theta, value, True
        return
    zoom = left**-0.5 if left < 1 else 1.0
    while True:
        objective.margins[:] = zoom + 2 * pulls
        objective.penalise(C * zoom / 4, 0)
        # The sharper the corner, the less a step gains by settling the rows that lie on it.
        for point, solved in _newton(objective, objective.at(zoom * theta), tol / np.sqrt(zoom)):
            theta = point.theta / zoom
            short, value = measure(theta, zoom)
            if solved:
                break
            yield theta, value, False
        pulls = (pulls + zoom / 2 * short).clip(0, 1)
        yield theta, value, gap(short, pulls) <= goal * value
        zoom = min(zoom * _SHARPENING, _SHARPEST)
