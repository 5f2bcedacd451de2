"""Coordinate descent on |T - Z w|^2 / 2 + l1 |w|_1 + l2 |w|^2 / 2, for one output.

The descent runs on a working set of columns, which grows while a pass over X finds others that
should enter. An iteration is a few sweeps and then a leap, kept only if it lowers the cost: to the
exact minimum for the present signs where that is cheap, and otherwise Anderson's extrapolation of
the sweeps. The pulls Z'r are the negative gradient of the first term.
"""

import warnings
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.linalg import lapack
from sklearn.exceptions import ConvergenceWarning

from fastml._core.inputs.arrays import Array
from fastml.linear_model._squares.problem import Squares
from fastml.linear_model._squares.working_sets import Columns, Products, working_set

_SWEEPS = 5
# Sweeps of a set with fewer values than this cost less than a leap, so they are repeated.
_CHEAP_SWEEPS, _MOST_BATCHES = 1 << 18, 8
_FIRST_COLUMNS = 64
_STAGE_ITERATIONS = 20
_OVERHEAD = 1 << 20  # of a step taken in Python, in a factorisation's operations


class Penalty(NamedTuple):
    l1: float
    l2: float
    positive: bool

    def cost(self, w: Array, squares: float) -> float:
        return float(squares / 2 + self.l1 * np.abs(w).sum() + (self.l2 * w) @ w / 2)

    def excess(self, pulls: Array) -> Array:
        """How far each pull is beyond what holds a coefficient at zero."""
        return (pulls if self.positive else np.abs(pulls)) - self.l1

    def gap(self, w: Array, pulls: Array, squares: float, norms: Array) -> float:
        """The duality gap, which bounds the cost's distance from its minimum.

        With no penalty there is no such bound, and this is what single steps could still gain.
        """
        net, l1_cost = pulls - self.l2 * w, self.l1 * np.abs(w).sum()
        if not (self.l1 or self.l2):
            free = np.where(w == 0, self.excess(pulls).clip(0), pulls)[norms > 0]
            return float(np.sum((free / norms[norms > 0]) ** 2) / 2)
        gaps = []
        if self.l1:  # The dual point is the residual, shrunk until it is feasible.
            rounding = 1e-14 * (squares**0.5 + np.abs(w) @ norms) * norms
            shrink = self.l1 / (self.l1 + max((self.excess(net) - rounding).max(), 0))
            total = squares + (self.l2 * w) @ w
            gaps.append((1 - shrink) ** 2 * total / 2 + l1_cost - shrink * (w @ net))
        if self.l2:  # The residual itself is feasible.
            over = self.excess(pulls).clip(0)
            gaps.append(l1_cost + self.l2 / 2 * (w @ w) + over @ over / (2 * self.l2) - w @ pulls)
        return max(float(min(gaps)), 0.0)


class _Point(NamedTuple):
    cost: float
    w: Array
    state: Array


def _point(part: Products | Columns, penalty: Penalty, w: Array) -> _Point:
    state = part.state(w)
    return _Point(penalty.cost(w, part.squares(w, state)), w, state)


def _newton(
    part: Products | Columns, penalty: Penalty, point: _Point, credit: int
) -> tuple[_Point, int]:
    """Step to the minimum for the present signs, dropping the coefficients that would cross zero.

    Return the new point, and what is left of the operations that it could spend.
    """
    while credit > 0 and len(free := np.flatnonzero(point.w)):
        credit -= part.newton_work(len(free)) + 40 * part.size + _OVERHEAD
        w, start = point.w.copy(), point.w[free]
        net = part.pulls(w, point.state)[free] - penalty.l2 * start - penalty.l1 * np.sign(start)
        step = part.newton_step(free, penalty.l2, net)
        crossing = -step / start * bool(penalty.l1 or penalty.positive)
        w[free] = np.where(crossing < 1, start + step, 0)
        found = _point(part, penalty, w)
        if crossing.max() > 1 and found.cost >= point.cost:  # Go only as far as the first zero.
            w[free] = start * (1 - crossing / crossing.max())
            found = _point(part, penalty, w)
        if not found.cost <= point.cost * (1 + 1e-12):
            break
        point = found
        if crossing.max() <= 1:
            break
    return point, credit


def _extrapolate(trail: Array, penalty: Penalty) -> Array:
    """The mixture of the sweeps' results whose mixed steps are shortest."""
    steps = np.diff(trail, axis=0)
    steps /= np.abs(steps).max() or 1
    shares, failed = lapack.dposv(steps @ steps.T, np.ones(len(steps)))[1:]
    if failed or not 0 < shares.sum() < np.inf:
        return trail[-1].copy()
    w = shares / shares.sum() @ trail[1:]
    return np.where(w * np.sign(trail[-1]) > 0, w, 0) if penalty.l1 or penalty.positive else w


class Descent(NamedTuple):
    coef: Array
    gap: float
    iterations: int
    converged: bool


def descend(
    data: Squares,
    output: int,
    penalty: Penalty,
    start: Array,
    tol: float,
    limit: int,
    random: np.random.RandomState | None = None,
    begin: Callable[[], None] = lambda: None,
    report: Callable[[Array, float], bool] = lambda w, cost: False,
) -> Descent:
    """Iterate until the gap is at most `tol` |T|^2, and a sweep moves w by `tol` of its size.

    `random` shuffles each sweep. `begin` and `report` enclose an iteration; `report` may end all.
    """
    norms = np.sqrt(data.moments.squares[: data.d])
    w = np.where(norms > 0, start.clip(0) if penalty.positive else start, 0)
    tol = max(tol, 1e-14)
    total = data.moments.squares[data.d + output]
    goal = tol * total
    columns, done, settled, stopped = np.arange(data.d if data.narrow else 0), 0, False, False
    gap, credit, cost = 0.0, 0, np.inf
    while True:
        if len(columns) < data.d:
            (pulls,), (squares,) = data.pulls(w[None], np.array([output]))
            gap = penalty.gap(w, pulls, squares, norms)
            urgency = penalty.excess(pulls) / np.where(norms > 0, norms, np.inf)
            entering = np.count_nonzero(np.delete(urgency, columns) > 0)
            if stopped or done >= limit or (settled and gap <= goal and not entering):
                return Descent(w, gap, done, stopped or gap <= goal)
            if entering or not done:
                columns = _choose(data, w, urgency)
                part = working_set(data, columns, output)
        elif done:
            return Descent(w, gap, done, stopped or gap <= goal)
        else:
            part = working_set(data, columns, output)
        # While columns are still entering, a rough solution is enough to choose the next ones.
        rough = len(columns) < data.d and entering > len(columns) // 50
        enough = max(goal, gap / 20) if rough else goal
        v, settled = w[columns], False
        state, trail = part.state(v), np.empty((_SWEEPS + 1, len(v)))
        orders = np.tile(np.arange(len(v)), (_SWEEPS, 1))
        while done < limit and not stopped:
            begin()
            if random is not None:
                orders[:] = random.permutation(len(v))
            for _ in range(min(1 + _CHEAP_SWEEPS // (part.size + 1), _MOST_BATCHES)):
                trail[0] = v
                part.sweep(v, state, orders, trail[1:], penalty)
            point = _Point(penalty.cost(v, part.squares(v, state)), v, state)
            moved = np.abs((trail[-1] - trail[-2]) * norms[columns]).max()
            # Sweeps earn the operations that factorisations, which run far faster, may spend.
            credit += 100 * part.size + 4 * _OVERHEAD
            if credit > part.newton_work(int(np.count_nonzero(v))):
                point, credit = _newton(part, penalty, point, credit)
            elif (leapt := _point(part, penalty, _extrapolate(trail, penalty))).cost < point.cost:
                point = leapt
            gain, (cost, v, state) = cost - point.cost, point
            w[columns], done = v, done + 1
            stopped = report(w, cost)
            settled = moved <= tol * np.abs(v * norms[columns]).max()
            if settled or rough or stopped or done == limit:
                gap = penalty.gap(v, part.pulls(v, state), part.squares(v, state), norms[columns])
                # Where the fit is close, a gap that is small beside |T|^2 may be most of the cost.
                if gap > 100 * tol * cost and gain > tol * cost + 1e-14 * total:
                    settled = False
                if gap <= enough and (settled or rough):
                    break


def approach(
    data: Squares, output: int, penalty: Penalty, w: Array, tol: float, limit: int
) -> Array:
    """A start from rough fits at falling penalties, if X is wide and the L1 penalty is slight.

    From zero, descent would take in far more columns than rows, and shed them very slowly.
    The given start is kept if it is better than zero.
    """
    if data.d < data.n or not penalty.l1:
        return w
    outputs, total = np.array([output]), data.moments.squares[data.d + output]
    if w.any() and penalty.cost(w, data.pulls(w[None], outputs)[1][0]) < total / 2:
        return w
    w = np.zeros(data.d)
    largest = penalty.excess(data.pulls(w[None], outputs)[0]).max()
    if largest > 1000 * penalty.l1:
        for factor in 10.0 ** np.arange(int(np.log10(min(largest / penalty.l1, 1e12))), 0, -1):
            stage = Penalty(factor * penalty.l1, factor * penalty.l2, penalty.positive)
            w = descend(data, output, stage, w, tol, min(limit, _STAGE_ITERATIONS)).coef
    return w


def _choose(data: Squares, w: Array, urgency: Array) -> Array:
    """The columns in use, and as many again of the most urgent others."""
    used = int(np.count_nonzero(w))
    size = used + max(used, _FIRST_COLUMNS)
    # A large share of a tall X is better served by its products than by a copy.
    if size >= (data.d // 3 if data.dense and data.n >= data.d else data.d):
        return np.arange(data.d)
    return np.sort(np.argpartition(np.where(w != 0, -np.inf, -urgency), size)[:size])


def solve_positive(data: Squares, alphas: Array, max_iter: int | None = None) -> Array:
    """Ridge regression with no negative coefficient, and one penalty for each output."""
    coef, limit = np.zeros((len(alphas), data.d)), max_iter or 10_000
    for output, alpha in enumerate(alphas):
        found = descend(data, output, Penalty(0, alpha, True), coef[output], 1e-9, limit)
        coef[output] = found.coef
        if not found.converged:
            message = f"positive=True did not converge in {limit} iterations. Use a larger penalty."
            warnings.warn(message, ConvergenceWarning, stacklevel=2)
    return coef
