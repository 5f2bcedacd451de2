"""The solver for a penalty with an L1 part: proximal Newton.

Each iteration minimises the loss's quadratic model plus the penalty by coordinate descent, which
gives exact zeros. The model is an explicit Hessian where that is small, and otherwise is applied
through the columns of X whose weights are not zero or want to leave zero.
"""

from collections.abc import Iterator
from itertools import count

import numpy as np

from fastml._core.dask.blocks import Blocks
from fastml._core.inputs.arrays import Array, Matrix
from fastml._core.runtime.memory import require_memory
from fastml._kernels.thresholding import ColumnSweeps, sweep_hessian
from fastml.linear_model._logistic.curvature import DOUBTFUL, Inverse, Resolved, costs_of
from fastml.linear_model._logistic.hazards import (
    SLIGHT,
    has_parallel_columns,
    held_by_outliers,
    least_slopes,
    may_hide_a_valley,
)
from fastml.linear_model._logistic.objective import Objective, Point

# The model is solved until a round gains less than this share of what all its rounds have.
_LOOSENESS = 5e-4
# Sweeps through the columns are dear, and the first models are far off, so those end sooner.
_EARLY_LOOSENESS, _EARLY_ITERATIONS = 8e-3, 10
# Sweeps that gain under this share have not crawled but arrived, and need no jump.
_SETTLED = 1e-7
_MOST_ROUNDS, _SWEEPS_IN_ROUND, _MOST_JUMPS = 30, 10, 16
_JUMP_OVERHEAD = 1 << 20  # in a sweep's operations
_FEW_WEIGHTS = 160  # up to which a jump is cheap enough to repeat
_FEWEST_ENTRANTS = 500
# So many of the steepest weights are solved for together, where descent crawls.
_STEEPEST = 64
# A fit that takes more than this will pay so many times more for an explicit Hessian.
_USUAL_ITERATIONS, _WARY_OUTLAY = 25, 20
_POWERS = np.linspace(0, 1, 8)[:, None]


def proximal_newton(objective: Objective, point: Point, tol: float) -> Iterator[tuple[Point, bool]]:
    """Yield the point after each iteration, and whether it is the optimum."""
    through_columns = 1e6 + 60 * objective.X.size * objective.outputs
    cost, least = costs_of(objective).exact, np.inf
    parallel, tall = has_parallel_columns(objective), objective.X.shape[0] > objective.width
    if isinstance(objective.X, Blocks):
        through_columns = np.inf
    elif not (tall or parallel):
        through_columns /= 5  # few of a wide X's columns will be in use
    for iteration in count():
        wary = tall and (parallel or iteration >= _USUAL_ITERATIONS)
        budget = through_columns * (_WARY_OUTLAY if wary else 1)
        hessian = objective.hessian() if cost < budget else None
        if hessian is None:
            early = iteration < _EARLY_ITERATIONS and not parallel
            target = _by_columns(objective, point, _EARLY_LOOSENESS if early else _LOOSENESS)
        else:
            target = _by_hessian(objective, point, hessian, slice(None), _SETTLED)
        found, gain = _move(objective, point, target)
        stalled = found is None or objective.stalled(point, gain, least)
        point, least = found or point, min(least, gain)
        finished = stalled or objective.negligible(point, gain, tol)
        if hessian is not None and (finished or wary):
            point, gain = _cross_flats(objective, point, hessian)
            finished = finished and objective.negligible(point, gain, max(tol, 1e-6))
        late = finished or iteration >= _EARLY_ITERATIONS
        if hessian is None and late and may_hide_a_valley(objective, point, gain, tol):
            point, finished = _cross_steepest(objective, point), False
        if finished and held_by_outliers(objective, point, tol):
            objective.lower_floor(point)
            finished = False
        if finished and parallel and hessian is None:
            # Along parallel columns, descent crawls so slowly that a small gain proves nothing.
            finished = bool((np.abs(least_slopes(objective, point)) <= SLIGHT * objective.l1).all())
        yield point, finished


def _move(objective: Objective, point: Point, target: Array) -> tuple[Point | None, float]:
    """A lower point on the way to `target`, if one is found, and the gain that was promised."""
    step = target - point.theta
    slope = np.vdot(step, point.gradient)
    slope += (objective.l1.T @ (np.abs(target) - np.abs(point.theta))).sum()
    return objective.descend(point, step, slope) if slope < 0 else None, -slope / 2


def _cross_steepest(objective: Objective, point: Point) -> Point:
    """A Newton step for the columns with the steepest slopes, which a valley's are among."""
    if objective.outputs > _STEEPEST // 2:  # the Hessian takes a pass for each pair of classes
        return point
    slopes = np.abs(least_slopes(objective, point)[: objective.width]).max(axis=1)
    columns = np.sort(np.argsort(-slopes, kind="stable")[: max(_STEEPEST // objective.outputs, 4)])
    rows = np.append(columns, np.arange(objective.width, objective.shape[0]))
    target = _by_hessian(objective, point, objective.hessian_of(columns), rows, settled=0)
    return _move(objective, point, target)[0] or point


def _cross_flats(objective: Objective, point: Point, recent: Array) -> tuple[Point, float]:
    """A Newton step for the present signs, if columns in use are too alike for `_by_hessian`.

    Returns where it leads, and the gain that it promised.
    """
    theta, l1 = point.theta.ravel(), np.repeat(objective.l1, objective.outputs)
    free = np.flatnonzero((theta != 0) | (l1 == 0))
    if objective.outputs > 1 and objective.intercept.free:
        free = free[:-1]  # the intercepts matter only by their differences
    if not free.size or Inverse(recent[np.ix_(free, free)]).smallest_pivot > DOUBTFUL:
        return point, 0.0
    signs = np.sign(theta) * (l1 > 0)
    residual, step = point.gradient.ravel() + l1 * signs, np.zeros_like(theta)
    inverse = Resolved(objective, objective.hessian()[np.ix_(free, free)], free)
    step[free] = -inverse.solve(residual[free])
    # A weight may change its sign if that gains. If not, the step ends where the first one is zero.
    reach = np.divide(-theta, step, out=np.ones_like(step), where=signs * step < 0)
    length = min(reach.min(), 1)
    for move in (step, np.where(reach <= length * (length < 1), -theta, length * step)):
        slope = move @ point.gradient.ravel() + l1 @ (np.abs(theta + move) - np.abs(theta))
        if slope < 0 and (found := objective.descend(point, move.reshape(objective.shape), slope)):
            return found, -slope / 2
    return point, 0.0


def _by_hessian(
    objective: Objective, point: Point, hessian: Array, rows: Array | slice, settled: float
) -> Array:
    """The model's minimum over these `rows` of theta, which the Hessian is for."""
    l1, target = np.repeat(objective.l1[rows], objective.outputs), point.theta.copy()
    theta, slopes = target[rows].flatten(), point.gradient[rows].flatten()
    # On a small model, sweeps that cost less than one jump leave most rounds nothing to do.
    total = sweep_hessian(hessian, slopes, theta, l1, _JUMP_OVERHEAD // (hessian.size + 5000))
    jumps = _MOST_JUMPS if len(theta) <= _FEW_WEIGHTS else 1
    for _ in range(_MOST_ROUNDS):
        gain = sweep_hessian(hessian, slopes, theta, l1, _SWEEPS_IN_ROUND)
        for _jumps in range(jumps if gain >= settled * total else 0):
            used = np.count_nonzero(theta)
            gain += _jump(hessian, slopes, theta, l1)
            # A sweep would revive the weight that cut this jump short, and so cut the next short.
            if np.count_nonzero(theta) == used:
                break
        total += gain
        if gain <= _LOOSENESS * total:
            break
    target[rows] = theta.reshape(-1, objective.outputs)
    return target


def _jump(hessian: Array, slopes: Array, theta: Array, l1: Array) -> float:
    """Move towards the model's minimum for the present signs, and return the gain.

    Coordinate descent crawls along correlated columns, and this crosses them in one move.
    """
    if not (free := np.flatnonzero((theta != 0) | (l1 == 0))).size:
        return 0.0
    now, block = theta[free], hessian[np.ix_(free, free)]
    signs = np.sign(now) * (l1[free] > 0)
    residual = slopes[free] + l1[free] * signs
    step = -Inverse(block).solve(residual)
    reach = np.divide(-now, step, out=np.full(len(free), np.inf), where=signs * step < 0)
    # Try several lengths, with each weight stopping at zero. The shortest always gains.
    lengths = min(max(reach.min(), 1e-30), 1) ** _POWERS
    # The whole step crosses zero instead, which a weak penalty may allow.
    moves = np.vstack([np.where(lengths >= reach, -now, lengths * step), step])
    gains = -((residual + moves @ block / 2) * moves).sum(axis=1)
    gains[-1] -= 2 * l1[free] @ np.maximum(-signs * (now + step), 0)
    if not gains.max() > 0:
        return 0.0
    theta[free] += moves[gains.argmax()]
    slopes += moves[gains.argmax()] @ hessian[free]
    return gains.max()


def _working_set(objective: Objective, point: Point) -> Array:
    """The flat positions of the weights that are in use, and of the keenest of the others."""
    theta = point.theta.ravel()
    excess = (np.abs(point.gradient) - objective.l1).ravel()
    used = (theta != 0) | np.repeat(objective.l1 == 0, objective.outputs)
    entrants = np.flatnonzero((excess > 0) & ~used)
    room = max(_FEWEST_ENTRANTS, int(np.count_nonzero(used)))
    used[entrants[np.argsort(-excess[entrants], kind="stable")[:room]]] = True
    return np.flatnonzero(used)


def _transposed(objective: Objective, rows: Array) -> Matrix:
    """A row for each column that the given rows of theta multiply, the intercept's included."""
    if not objective.dense:
        return objective.sparse_columns[rows]
    X, columns = objective.X, rows[rows < objective.width]
    require_memory(16 * len(rows) * len(X), "The columns in use", "Use a smaller C, or fewer rows.")
    out = np.ones((len(rows), len(X)))
    np.subtract(X.take(columns, axis=1).T, objective.shift[columns, None], out=out[: len(columns)])
    return out


def _by_columns(objective: Objective, point: Point, looseness: float) -> Array:
    target = point.theta.copy()
    if not (positions := _working_set(objective, point)).size:
        return target
    rows, classes = np.divmod(positions, objective.outputs)
    distinct, columns = np.unique(rows, return_inverse=True)
    chances = weighted = objective.curvatures.T.copy()
    if objective.outputs == 1:
        chances = np.zeros_like(weighted)
    elif objective.weights is not None:
        weighted = chances * objective.weights
    theta = target.take(positions)
    ColumnSweeps(
        _transposed(objective, distinct), columns, classes, weighted, chances,
        point.gradient.take(positions), theta, objective.l1.take(rows), objective.l2.take(rows),
    ).settle(_MOST_ROUNDS, _SWEEPS_IN_ROUND, looseness)  # fmt: skip
    target.put(positions, theta)
    return target
