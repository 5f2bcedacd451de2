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
from scipy import sparse
from scipy.linalg import lapack
from sklearn.exceptions import ConvergenceWarning

from fastml._core.arrays import Array, c_ordered
from fastml._core.gram import gram
from fastml._core.memory import require_memory
from fastml._kernels.rows import Rows
from fastml._kernels.sweeps import sweep_columns, sweep_products
from fastml.linear_model._squares import Squares

_SWEEPS = 5
_FIRST_COLUMNS = 64


class Penalty(NamedTuple):
    l1: float
    l2: float
    positive: bool

    def cost(self, w: Array, squares: float) -> float:
        return float(squares / 2 + self.l1 * np.abs(w).sum() + self.l2 / 2 * (w @ w))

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
            shrink = self.l1 / (self.l1 + max(self.excess(net).max(), 0))
            total = squares + self.l2 * (w @ w)
            gaps.append((1 - shrink) ** 2 * total / 2 + l1_cost - shrink * (w @ net))
        if self.l2:  # The residual itself is feasible.
            over = self.excess(pulls).clip(0)
            gaps.append(l1_cost + self.l2 / 2 * (w @ w) + over @ over / (2 * self.l2) - w @ pulls)
        return max(float(min(gaps)), 0.0)


class _Products:
    """A working set held as Z'Z. Its state is the pulls."""

    def __init__(self, products: Array, columns: Array, target: int) -> None:
        self.products = products.take(columns, axis=0).take(columns, axis=1)
        self.along, self.total = products[target, columns], products[target, target]
        self.credit = 0

    def state(self, w: Array) -> Array:
        return self.along - self.products @ w

    def squares(self, w: Array, state: Array) -> float:
        return max(self.total - w @ (self.along + state), 0.0)

    def pulls(self, w: Array, state: Array) -> Array:
        return state

    def sweep(self, w: Array, state: Array, orders: Array, trail: Array, penalty: Penalty) -> None:
        sweep_products(self.products, state, w, orders, trail, *penalty)

    def leap(self, w: Array, state: Array, trail: Array, penalty: Penalty) -> Array:
        """Newton steps on the non-zero coefficients, each cut short where one reaches zero."""
        # Sweeps earn the operations that factorisations, which run far faster, may spend.
        self.credit += 200 * len(w) ** 2 + (1 << 20)
        if self.credit < np.count_nonzero(w) ** 3:
            return _extrapolate(trail, penalty)
        w = w.copy()
        while self.credit > 0 and len(free := np.flatnonzero(w)):
            self.credit -= len(free) ** 3 + (1 << 17)
            rows, start = self.products.take(free, axis=0), w[free]
            curvature = rows.take(free, axis=1)
            curvature.flat[:: len(free) + 1] = curvature.diagonal() * (1 + 1e-13) + penalty.l2
            net = self.along[free] - rows @ w - penalty.l2 * start - penalty.l1 * np.sign(start)
            step, failed = lapack.dposv(curvature.T, net, overwrite_a=True)[1:]
            if failed:
                break
            crossing = -step / start
            if crossing.max() <= 1 or not (penalty.l1 or penalty.positive):
                w[free] += step
                break
            w[free] += step / crossing.max()
            w[free[(crossing == crossing.max()) | (w[free] * start < 0)]] = 0
        return w


class _Columns:
    """A working set held as columns. Its state is the residual, but for the sparse ones' means."""

    def __init__(self, data: Squares, columns: Array, output: int) -> None:
        self.weight, means, squares = data.moments
        self.means, self.norms = means[columns], squares[columns]
        self.target = (data.Y[:, output] - means[data.d + output]) * data.roots
        if data.dense:
            require_memory(24 * data.n * len(columns), "The columns in use", "Raise alpha.")
            self.Zt = c_ordered(data.X.take(columns, axis=1).T) - self.means[:, None]
            self.Zt *= data.roots
            self.means = np.zeros(len(columns))
        else:
            Zt = data.X[:, columns].T.tocsr()
            values = Zt.data * data.roots[Zt.indices]
            self.Zt = sparse.csr_array((values, Zt.indices, Zt.indptr), shape=Zt.shape)
        self.rows, self.Z = Rows(self.Zt), self.Zt.T

    def state(self, w: Array) -> Array:
        return self.target - self.Z @ w

    def squares(self, w: Array, state: Array) -> float:
        return max(state @ state - self.weight * (self.means @ w) ** 2, 0.0)

    def pulls(self, w: Array, state: Array) -> Array:
        return self.Zt @ state + self.weight * (self.means @ w) * self.means

    def sweep(self, w: Array, state: Array, orders: Array, trail: Array, penalty: Penalty) -> None:
        sweep_columns(
            self.rows, self.norms, self.means, self.weight, state, w, orders, trail, *penalty
        )

    def leap(self, w: Array, state: Array, trail: Array, penalty: Penalty) -> Array:
        return _extrapolate(trail, penalty)


def _extrapolate(trail: Array, penalty: Penalty) -> Array:
    """The mixture of the sweeps' results whose mixed steps are shortest."""
    steps = np.diff(trail, axis=0)
    steps /= np.abs(steps).max() or 1
    shares, failed = lapack.dposv(steps @ steps.T, np.ones(len(steps)))[1:]
    if failed or not 0 < shares.sum() < np.inf:
        return trail[-1].copy()
    w = shares / shares.sum() @ trail[1:]
    return np.where(w * np.sign(trail[-1]) > 0, w, 0) if penalty.l1 or penalty.positive else w


def _working_set(data: Squares, columns: Array, output: int) -> _Products | _Columns:
    size = len(columns)
    if size**2 > 2 * data.X.size * size / data.d and not data.narrow:
        return _Columns(data, columns, output)
    if size == data.d:
        return _Products(data.gram().products, columns, data.d + output)
    X = data.X.take(columns, axis=1) if data.dense else data.X[:, columns]
    found = gram(X, data.weights, data.Y.take([output], axis=1), centred=data.centred)
    return _Products(found.products, np.arange(size), size)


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
    goal = tol * data.moments.squares[data.d + output]
    columns, done, settled, stopped = np.arange(data.d if data.narrow else 0), 0, False, False
    gap = 0.0
    while True:
        if len(columns) < data.d:
            (pulls,), (squares,) = data.pulls(w[None], np.array([output]))
            gap = penalty.gap(w, pulls, squares, norms)
            urgency = penalty.excess(pulls) / np.where(norms > 0, norms, np.inf)
            urgency[columns] = 0
            entering = np.count_nonzero(urgency > 0)
            if stopped or done >= limit or (settled and gap <= goal and not entering):
                return Descent(w, gap, done, stopped or gap <= goal)
            if entering or not done:
                columns = _choose(data, w, urgency, columns)
                part = _working_set(data, columns, output)
        elif done:
            return Descent(w, gap, done, stopped or gap <= goal)
        else:
            part = _working_set(data, columns, output)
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
            trail[0] = v
            part.sweep(v, state, orders, trail[1:], penalty)
            cost = penalty.cost(v, part.squares(v, state))
            moved = np.abs((trail[-1] - trail[-2]) * norms[columns]).max()
            leapt = part.leap(v, state, trail, penalty)
            new_state = part.state(leapt)
            new_cost = penalty.cost(leapt, part.squares(leapt, new_state))
            if new_cost <= cost * (1 + 1e-14):
                v, state, cost = leapt, new_state, new_cost
            w[columns], done = v, done + 1
            stopped = report(w, cost)
            settled = moved <= tol * np.abs(v * norms[columns]).max()
            if settled or rough or stopped or done == limit:
                gap = penalty.gap(v, part.pulls(v, state), part.squares(v, state), norms[columns])
                if gap <= enough:
                    break


def _choose(data: Squares, w: Array, urgency: Array, columns: Array) -> Array:
    """The columns in use, those of the last set, and as many again of the most urgent others."""
    kept = w != 0
    size = np.count_nonzero(kept)
    kept[columns] = True
    size = np.count_nonzero(kept) + max(size, _FIRST_COLUMNS)
    # A large share of a tall X is better served by its products than by a copy.
    if size >= (data.d // 3 if data.dense and data.n >= data.d else data.d):
        return np.arange(data.d)
    return np.sort(np.argpartition(np.where(kept, -np.inf, -urgency), size)[:size])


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
