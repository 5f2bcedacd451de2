"""The cost that gradient descent minimises, and the passes over the rows that serve it.

With m the rows' total weight, the cost is (sum of weighted losses + alpha |w|^2 / 2) / m. `theta`
has a row for each column of X and then one of intercepts, and a column for each output.
"""

import itertools
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from fastml._core.inputs.arrays import Array, row_range
from fastml._core.maths.columns import column_moments
from fastml._core.maths.losses import Kind, Loss
from fastml._core.maths.quasi_newton import Point
from fastml._core.maths.secants import dot
from fastml._core.runtime.memory import require_memory
from fastml._core.runtime.threads import threads_for
from fastml._kernels.descent import Batches, Totals
from fastml._kernels.shuffling import shuffle
from fastml.linear_model._base import linear_probabilities
from fastml.linear_model._descent_inputs import Rows, drawn_rows

# The kernels' sums, the line search's points and the remembered steps.
_COPIES_OF_THETA = 24
_BLOCK_VALUES = 1 << 18
# A row whose loss is lost in the cost's rounding is given next to no say in the scaling.
_UNSEEN_DOUBT, _LEAST_DOUBT = 1e-12, 1e-100


class Scaling(NamedTuple):
    """Steps are taken as if `centre` were subtracted from X, and each row of theta has its rate."""

    centre: Array
    rates: Array

    def solve(self, gradient: Array) -> Array:
        step = gradient.copy()
        step[:-1] -= self.centre[:, None] * gradient[-1]
        step *= self.rates[:, None]
        step[-1] -= np.einsum("j,jk->k", self.centre, step[:-1])
        return step


class Problem:
    """`batch_size` becomes None if one batch would hold every row."""

    def __init__(
        self,
        rows: Rows,
        loss: Loss,
        outputs: int,
        alpha: float,
        fit_intercept: bool,
        batch_size: int | None,
    ) -> None:
        X, self._rows, self._loss, self._outputs = rows.X, rows, loss, outputs
        self._fit_intercept, self.saturates = fit_intercept, loss.kind == Kind.LOGISTIC
        self.n_rows = len(rows.y) if rows.weights is None else np.count_nonzero(rows.weights)
        self.batch_size = int(batch_size) if batch_size and batch_size < self.n_rows else None
        self._total = len(rows.y) if rows.weights is None else float(rows.weights.sum())
        self._penalty = alpha / self._total
        # A softmax's Hessian is at most 1/2. The user's loss is taken to be like the square.
        self._curvature = 0.5 if outputs > 1 else loss.curvature or 1.0
        # Whether a batch stores so few of the columns that its step should skip the rest.
        self._lazy = bool(self.batch_size and 8 * self.batch_size * X.size < np.prod(X.shape))
        require_memory(
            8 * _COPIES_OF_THETA * X.shape[1] * outputs, "The weights", "Use fewer columns."
        )
        threads = 1 if loss.in_python else threads_for((X.size + 8 * len(rows.y)) * outputs)
        self._totals = Totals(*rows, loss, outputs, threads)

    def at(self, theta: Array) -> Point:
        total, gradient = self._totals.evaluate(theta)
        self._loss.check()
        gradient /= self._total
        cost = total / self._total
        if self._penalty:
            cost += self._penalty / 2 * dot(theta[:-1], theta[:-1])
            gradient[:-1] += self._penalty * theta[:-1]
        if not self._fit_intercept:
            gradient[-1] = 0
        return Point(theta, cost, gradient)

    def no_scaling(self) -> Scaling:
        width = self._rows.X.shape[1]
        return Scaling(np.zeros(width), np.append(np.ones(width), self._fit_intercept))

    def standard_scaling(self, theta: Array | None = None, *, batches: bool = False) -> Scaling:
        """Centre the columns where that is free, and give each a curvature of at most 1.

        Given `theta`, the log loss's curvature there takes the place of its bound.
        """
        (X, _, weights), curvature = self._rows, self._curvature
        if theta is not None:
            shares = linear_probabilities(X, theta[:-1].T, theta[-1])
            doubts = np.einsum("mk,mk->m", shares, 1 - shares) / shares.shape[1]
            doubts[doubts < _UNSEEN_DOUBT] = _LEAST_DOUBT
            weights = doubts if weights is None else doubts * (weights / weights.max())
            curvature = float(np.average(doubts, weights=self._rows.weights))
        moments = column_moments(X, weights)
        centre = moments.mean * (self._fit_intercept and not (batches and self._lazy))
        spread = curvature * (moments.variance + (moments.mean - centre) ** 2)
        rates = np.zeros(len(centre) + 1)
        np.divide(1, spread + self._penalty, out=rates[:-1], where=spread > np.finfo(float).tiny)
        rates[-1] = self._fit_intercept / curvature
        return Scaling(centre, rates)

    def safe_rate(self) -> float:
        """One over a bound on the curvature of any step's cost, without scaling."""
        X, _, weights = self._rows
        blocks = range(0, X.shape[0], step := 1 + _BLOCK_VALUES * X.shape[0] // max(X.size, 1))
        floats = (row_range(X, start, start + step).astype(np.float64) for start in blocks)
        norms = np.concatenate([(block * block).sum(axis=1) for block in floats])
        norms += self._fit_intercept
        norms *= (1 if weights is None else weights) * self.n_rows / self._total
        bound = norms.sum() / self.n_rows + (
            norms.max() / self.batch_size if self.batch_size else 0
        )
        return float(1 / (self._curvature * bound + self._penalty))

    def epochs(
        self, scaling: Scaling, seed: int, corrected: bool
    ) -> Callable[[Point, float], Array]:
        """``epoch(start, rate)``: where a step on each batch leads, in a new order at each call.

        `corrected` steps use the full gradient at the start to cancel most of their noise.
        """
        assert self.batch_size
        # A short last batch is divided by the full size too, so that its rows count no more.
        share = self.batch_size * self._total / self.n_rows
        penalty = self._penalty * share
        batches = Batches(
            *self._rows,
            self._loss,
            self._outputs,
            self.batch_size,
            penalty,
            scaling.centre,
            self._lazy,
        )
        order, rounds = drawn_rows(len(self._rows.y), self._rows.weights), itertools.count()

        def epoch(start: Point, rate: float) -> Array:
            shuffle(order, seed, next(rounds))
            drift = None
            if corrected:
                drift = share * start.gradient
                drift[:-1] -= penalty * start.theta[:-1]
            return batches.run_epoch(start.theta, order, scaling.rates * (rate / share), drift)

        return epoch
