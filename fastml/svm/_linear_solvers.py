"""The route of a linear SVM's fit: ascent on the duals, Newton's method on the primals, or both."""

from dataclasses import dataclass
from itertools import islice

import numpy as np

from fastml._core.inputs.arrays import Array, Matrix, as_doubles
from fastml._core.maths.losses import Kind
from fastml._core.runtime.memory import require_memory
from fastml._core.runtime.progress import Iterations
from fastml._core.runtime.threads import serial_blas, threads_for
from fastml._kernels.ascent import Ascent, CrammerSinger, OneVsRest
from fastml._kernels.small_hinges import solve_small
from fastml.linear_model._logistic.objective import Intercept
from fastml.svm._linear_primal import WIDEST, SmoothHinge, Steps, hinge_steps, squared_hinge_steps

# Ascent that needs more rounds than these has met bad scaling, which Newton's method does not mind.
_FEWEST_ROUNDS, _MOST_ROUNDS = 4, {"squared_hinge": 30, "hinge": 300}
# Two classes of tall X tend to overlap, which slows ascent and suits L-BFGS.
_ROUNDS_IF_TALL = 8
_USUAL_NEWTON_STEPS = 10
# The hinge takes more of them, which update the Hessian by a few rows: about so many nanoseconds.
_SHARPENING_COST = 1.5e7
# Ascent is given up if its violation does not fall from about this at half the rate that it needs.
_FIRST_VIOLATION = 8
# Where Newton's method costs only a few rounds, ascent is given up after one of so many passes.
_FEW_ROUNDS, _MANY_PASSES = 12, 5
# Margins are only good to about this, whatever is asked for.
_LEAST_TOL = 1e-12
# Up to so many rows, columns and products in a Hessian, a kernel takes a problem's first steps.
_SMALL_ROWS, _SMALL_WIDTH, _SMALL_PRODUCTS, _SMALL_STEPS = 6000, 144, 1 << 24, 50
_THIN = 0.22  # the share of the values that are stored


@dataclass(frozen=True)
class Problem:
    """Row i has the weight ``weights[i]``, times ``factors[k]`` in its own class's problem."""

    X: Matrix
    codes: Array
    weights: Array | None
    factors: Array
    intercept: Intercept
    C: float
    loss: str  # "hinge", "squared_hinge" or "crammer_singer"
    l1: bool
    tol: float

    @property
    def positives(self) -> Array:
        """The classes that have a problem of their own."""
        return np.arange(len(self.factors) == 2, len(self.factors))

    @property
    def is_thin(self) -> bool:
        """Whether X has so many zeros that products of its stored values beat dense ones."""
        return self.X.size < _THIN * self.X.shape[0] * self.X.shape[1]

    @property
    def is_small(self) -> bool:
        n, d = self.X.shape
        if self.is_thin:
            return n <= _SMALL_ROWS and d <= _SMALL_WIDTH
        widest = _SMALL_WIDTH // 2 if self.l1 else _SMALL_WIDTH
        return n <= _SMALL_ROWS and d <= widest and n * (d + 16) ** 2 <= _SMALL_PRODUCTS

    @property
    def prices(self) -> Array:
        return self.C * (np.ones(len(self.codes)) if self.weights is None else self.weights)

    def affordable_rounds(self) -> int:
        """How many rounds of ascent cost what Newton's method would, judged by the shape alone."""
        (n, d), stored = self.X.shape, self.X.size
        per_value = 0.3 if isinstance(self.X, np.ndarray) else 2
        round_ = 1e4 + max(6 * n, 20_000) * (30 + per_value * stored / n)
        step = 5e5 + stored * (per_value + stored / n / 200) + 10 * n + d**2 * (40 + d / 100)
        newton = _USUAL_NEWTON_STEPS * step + _SHARPENING_COST * (self.loss == "hinge")
        rounds = min(int(newton / round_), _MOST_ROUNDS[self.loss])
        if d > WIDEST:
            rounds = _MOST_ROUNDS[self.loss]
        if self.loss == "squared_hinge" and len(self.factors) == 2 and n >= 2 * d:
            rounds = min(rounds, _ROUNDS_IF_TALL)
        return rounds if rounds >= _FEWEST_ROUNDS else 0


class Solver:
    """After `solve`, `theta` has a row for each model: the weights, then the intercept."""

    def __init__(self, problem: Problem, seed: int, hook: Iterations) -> None:
        self._problem, self._seed, self._hook = problem, seed, hook
        joint = problem.loss == "crammer_singer"
        (n, d), classes = problem.X.shape, len(problem.factors)
        require_memory(
            8 * classes * (n + 3 * d + 32),
            f"A fit of {classes:,} classes to {n:,} rows and {d:,} columns",
            "Use fewer classes, rows or columns.",
        )
        self.theta = np.zeros((classes if joint else len(problem.positives), d + 1))
        self.pending = np.arange(1 if joint else len(self.theta))
        self._costs: list[list[float]] = [[] for _ in self.pending]
        self._ascent: OneVsRest | None = None

    def solve(self) -> None:
        problem, limit = self._problem, self._hook.limit
        too_wide = problem.X.shape[1] > WIDEST
        if problem.loss == "crammer_singer" or (problem.loss == "hinge" and too_wide):
            self._ascend(limit, np.inf, np.inf)
            return
        if problem.loss == "squared_hinge" and problem.is_small:
            self._solve_small(min(limit, _SMALL_STEPS))
        elif not problem.l1 and (rounds := problem.affordable_rounds()):
            most_passes = _MANY_PASSES if rounds <= _FEW_ROUNDS else np.inf
            self._ascend(min(limit, rounds), _FIRST_VIOLATION, most_passes)
        self.pending = np.array([each for each in self.pending.tolist() if not self._descend(each)])

    def history(self) -> Array:
        """The sum of the problems' objectives, in which one that has ended keeps its last."""
        length = max(map(len, self._costs))
        padded = [costs + costs[-1:] * (length - len(costs)) for costs in self._costs if costs]
        return np.sum([[0.0] * length, *padded], axis=0)

    def _solve_small(self, limit: int) -> None:
        problem, width = self._problem, self._problem.X.shape[1]
        X, positives = problem.X, problem.positives[:, None]
        X = X if problem.is_thin else as_doubles(X)
        bias = problem.intercept.scaling if problem.intercept.fitted else 0
        positive = problem.codes == positives
        prices = problem.prices * np.where(positive, problem.factors[positives], 1.0)
        tol, threads = max(problem.tol, 1e-9), threads_for((X.size + width**2) * len(prices) * 8)
        with serial_blas():
            weights, self._costs, solved = solve_small(
                X, bias, 2.0 * positive - 1, prices, problem.l1, 10 * tol * tol, limit, threads
            )
        weights[:, width:] *= problem.intercept.scaling
        self.theta[:, : weights.shape[1]], self.pending = weights, np.flatnonzero(solved == 0)
        # A problem that took no step is still at zero, where each row costs its price.
        waiting = prices[[not costs for costs in self._costs]].sum()
        for cost in (self.history() + waiting).tolist():
            self._hook.end(cost)
        self._hook.finish_run()

    def _dual(self) -> Ascent:
        problem = self._problem
        X, codes, positives, prices = problem.X, problem.codes, problem.positives, problem.prices
        bias = problem.intercept.scaling**2 if problem.intercept.fitted else 0
        if problem.loss == "crammer_singer":
            return CrammerSinger(X, codes, prices, bias, len(problem.factors))
        threads, squared = threads_for(X.size * len(positives)), problem.loss == "squared_hinge"
        factors = problem.factors[positives]
        self._ascent = OneVsRest(X, codes, prices, bias, positives, factors, squared, threads)
        return self._ascent

    def _ascend(self, limit: int, first_violation: float, most_passes: float) -> None:
        dual, tol = self._dual(), max(self._problem.tol, _LEAST_TOL) / 2
        hopeful = self.pending
        for round_ in range(limit):
            dual.advance(hopeful, tol, self._seed + (round_ << 32))
            for model in hopeful:
                self._costs[model].append(dual.values[model])
            self._hook.end(dual.values.sum())
            self.pending = np.flatnonzero(dual.violations > tol)
            due = first_violation * min(tol, 1) ** (round_ / limit / 2) if round_ else np.inf
            on_course = (dual.violations <= due) & (dual.passes < most_passes)
            if not (hopeful := self.pending[on_course[self.pending]]).size:
                break
        self._hook.finish_run()
        self.theta = dual.theta

    def _primal(self, model: int) -> Steps:
        problem, label = self._problem, self._problem.positives[model]
        positive, weights = problem.codes == label, problem.weights
        if problem.factors[label] != 1:
            factors = np.where(positive, problem.factors[label], 1)
            weights = factors if weights is None else factors * weights
        kind = Kind.MODIFIED_HUBER if problem.loss == "hinge" else Kind.SQUARED_HINGE
        objective = SmoothHinge(problem.X, positive, weights, problem.intercept, kind)
        start = self.theta[model, : objective.shape[0], None].copy()
        if problem.loss == "hinge":
            ascent = self._ascent
            multipliers = (
                np.zeros(len(positive)) if ascent is None else ascent.multipliers_of(model)
            )
            return hinge_steps(objective, start, multipliers, problem.C, problem.tol)
        return squared_hinge_steps(objective, start, problem.C, problem.l1, problem.tol)

    def _descend(self, model: int) -> bool:
        """Spend the rest of a problem's iterations, and return whether they reached the optimum."""
        costs, finished = self._costs[model], False
        # A step that overflows is refused by the line search, so it needs no warning.
        with serial_blas(), np.errstate(over="ignore", invalid="ignore", under="ignore"):
            for theta, value, finished in islice(
                self._primal(model), self._hook.limit - len(costs)
            ):
                self.theta[model, : len(theta)] = theta[:, 0]
                costs.append(self._problem.C * value)
                self._hook.end(costs[-1])
                if finished:
                    break
        self._hook.finish_run()
        return finished
