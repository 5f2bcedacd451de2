"""What GDRegressor and GDClassifier share: when to stop, and when the rate has failed."""

import math
import warnings
from collections.abc import Iterator
from typing import Any, ClassVar, Literal, NoReturn

import numpy as np
from sklearn.callback import CallbackSupportMixin
from sklearn.exceptions import ConvergenceWarning

from fastml._core.inputs.arrays import Array, Data
from fastml._core.maths.losses import Loss
from fastml._core.maths.quasi_newton import Point
from fastml._core.rules import (
    BOOLEAN,
    FINITE_NOT_NEGATIVE,
    FINITE_POSITIVE,
    NONE,
    RANDOM_STATE,
    Rule,
    integer,
    one_of,
)
from fastml._core.runtime.progress import Iterations
from fastml.linear_model._base import LinearModel
from fastml.linear_model._descent_inputs import Rows, given_start, seed_of
from fastml.linear_model._gd.problem import Problem
from fastml.linear_model._gd.steps import PATIENCE, at_fixed_rate, with_halving, with_momentum

# As multiples of the first cost: a rise that is only rounding, and one past all recovery.
_ROUNDING, _RUNAWAY = 1e-9, 1e12


class DescentModel(CallbackSupportMixin, LinearModel):
    _rules: ClassVar[dict[str, Rule]] = {
        "learning_rate": one_of("auto") | FINITE_POSITIVE,
        "batch_size": NONE | integer(1),
        "alpha": FINITE_NOT_NEGATIVE,
        "max_iter": integer(1),
        "tol": NONE | FINITE_NOT_NEGATIVE,
        "random_state": RANDOM_STATE,
        "fit_intercept": BOOLEAN,
        "verbose": BOOLEAN | integer(0),
    }

    learning_rate: float | Literal["auto"]
    batch_size: int | None
    alpha: float
    max_iter: int
    tol: float | None
    random_state: int | np.random.RandomState | None
    loss: Any
    fit_intercept: bool
    # compare_learning_rates sets this on a copy, to show how the cost rises.
    _may_diverge = False

    def _as_attributes(self, theta: Array, dtype: type[np.floating]) -> dict[str, Any]:
        coef, intercept = theta[:-1].T.astype(dtype, order="C"), theta[-1].astype(dtype)
        if hasattr(self, "classes_"):
            return {"coef_": coef, "intercept_": intercept}
        return {"coef_": coef[0], "intercept_": intercept[0]}

    def _descend(
        self,
        rows: Rows,
        y: Data,
        outputs: int,
        start: tuple[Data, Data],
        dtype: type[np.floating],
        cost_unit: float = 1,
    ) -> None:
        """`cost_unit` is the size of a poor model's cost, by which "auto" scales `tol`."""
        loss, alpha = Loss(self.loss), float(self.alpha)
        problem = Problem(rows, loss, outputs, alpha, bool(self.fit_intercept), self.batch_size)
        coef = given_start(start[0], (outputs, self.n_features_in_), "coef_init")
        theta = np.vstack(
            (coef.T, given_start(start[1], (outputs,), "intercept_init")), dtype=float
        )
        tol = self.tol
        if tol is not None and self.learning_rate == "auto":
            tol *= cost_unit if problem.batch_size else min(cost_unit, 1)

        with (
            np.errstate(over="ignore", invalid="ignore"),
            Iterations(self, rows.X, y, rows.weights, self.max_iter) as hook,
        ):
            point = problem.at(theta)
            if not math.isfinite(point.cost):
                raise ValueError(f"The cost at the start is {point.cost}. Rescale y, or the start.")
            steps = self._steps(problem, point, tol or 0)
            monitor = _Monitor(self, problem, point, tol)
            for _ in range(hook.limit):
                hook.begin()
                point = next(steps)
                converged = monitor.review(point.cost)
                fitted = self._as_attributes(point.theta, dtype) if hook.watched else {}
                if stopped := hook.end(point.cost, **fitted) or converged:
                    break
            monitor.check_end()
            self.__dict__.update(self._as_attributes(point.theta, dtype))
            if not (np.isfinite(self.coef_).all() and np.isfinite(self.intercept_).all()):
                raise ValueError(f"The weights are beyond {dtype.__name__}. Rescale X or y.")
            self.cost_history_ = np.array(hook.finish_run())
            self.n_iter_ = len(self.cost_history_)
        if tol is not None and not stopped:
            message = (
                f"The cost had not settled after {self.n_iter_} iterations. Raise max_iter or tol, "
                "or try another learning_rate or batch_size."
            )
            warnings.warn(message, ConvergenceWarning, stacklevel=5)

    def _steps(self, problem: Problem, start: Point, tol: float) -> Iterator[Point]:
        seed = seed_of(self.random_state) if problem.batch_size else 0
        if self.learning_rate != "auto":
            return at_fixed_rate(problem, start, float(self.learning_rate), seed)
        return (
            with_halving(problem, start, tol, seed)
            if problem.batch_size
            else with_momentum(problem, start, tol)
        )


class _Monitor:
    """Follows the cost, and raises an error if it shows that the learning rate is too large."""

    def __init__(
        self, model: DescentModel, problem: Problem, start: Point, tol: float | None
    ) -> None:
        self._rate, self._problem, self._tol = model.learning_rate, problem, tol
        self._first = self._best = self._last = start.cost
        self._stale, self._strict = 0, not model._may_diverge
        # On a quadratic, a full step raises the cost only if later ones will do so ever faster.
        self._must_fall = model.loss == "squared_error" and not problem.batch_size
        # Stochastic steps from a start at the optimum may end well above it, and be sound.
        if start.theta.any():
            self._first = max(start.cost, problem.at(np.zeros_like(start.theta)).cost)

    def review(self, cost: float) -> bool:
        """Take in an iteration's cost, and return whether it has settled."""
        rise, size = cost - self._last, abs(self._first) or 1
        runaway = not abs(cost) <= _RUNAWAY * size
        if not self._strict:
            return runaway
        if runaway or (self._must_fall and rise > _ROUNDING * size):
            self._fail(self._last, cost)
        gain, self._last, self._best = self._best - cost, cost, min(self._best, cost)
        if self._tol is None:
            return False
        self._stale = self._stale + 1 if gain <= self._tol else 0
        return self._stale >= PATIENCE if self._problem.batch_size else abs(rise) <= self._tol

    def check_end(self) -> None:
        """A bounded gradient, as of the log loss, makes too large a rate wander, not run away."""
        slack = 1 if self._problem.batch_size else _ROUNDING
        if self._strict and self._last - self._first > slack * abs(self._first):
            self._fail(self._first, self._last)

    def _fail(self, before: float, after: float) -> NoReturn:
        if self._rate == "auto":
            raise ValueError(f"The cost has fallen to {after:.6g}. The loss must have a minimum.")
        # For the user's loss the bound is a guess, which the failed rate may already be under.
        rate = min(self._problem.safe_rate(), self._rate / 2)
        raise ValueError(
            f"Gradient descent diverged: with learning_rate={self._rate:g} the cost went from "
            f"{before:.6g} to {after:.6g}. Try learning_rate={rate:.2g}, or 'auto', or "
            "standardise the columns."
        )
