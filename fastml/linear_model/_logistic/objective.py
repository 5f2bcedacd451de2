"""What logistic regression minimises.

With scores z = (x - centre) W + b, it is the weighted sum of the rows' log losses plus
``l2 |W|^2 / 2 + l1 |W|_1``. The unknowns `theta` have a row for each column of X, then one for the
intercept if there is one; and a column for each class, or one column for two classes.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from fastml._core.dask.blocks import Blocks, mapped, merged
from fastml._core.inputs.arrays import Array, Matrix, columns_of, is_dense, take_rows
from fastml._core.inputs.targets import class_totals
from fastml._core.maths.columns import column_moments
from fastml.linear_model._logistic import rows

# The share of the objective that rounding may add to it.
_ROUNDING = 1e-14
# Small enough for any outlier, and large enough that products of two are not subnormal.
_LOWEST_FLOOR = 1e-100


class Point(NamedTuple):
    theta: Array
    value: float
    gradient: Array  # of all but the L1 penalty


@dataclass(frozen=True)
class Intercept:
    fitted: bool
    # The intercept is penalised as the weight of a constant column of this value would be.
    scaling: float = np.inf

    @property
    def free(self) -> bool:
        return self.fitted and self.scaling == np.inf


class Objective:
    """Call `penalise` before `at`. `curvatures` belong to the point that was evaluated last."""

    def __init__(
        self,
        X: Matrix,
        codes: Array,
        n_classes: int,
        weights: Array | None,
        intercept: Intercept,
        n_jobs: int | None = None,
    ) -> None:
        self.width = X.shape[1]
        self.outputs = 1 if n_classes == 2 else n_classes
        self.shape = (self.width + intercept.fitted, self.outputs)
        self.weights, self.intercept = weights, intercept
        self._codes, self._n_jobs = codes, n_jobs
        self.dense, self.X = is_dense(X), X
        self._class_totals = class_totals(codes, weights, n_classes)
        self.total_weight = float(self._class_totals.sum())
        # Beyond this range, weighted squares of the largest values allowed in X would overflow.
        if not 1e-100 < self.total_weight < 1e25:
            raise ValueError(f"The rows' weights sum to {self.total_weight:g}. Rescale them.")
        # `centre` is what the model subtracts, and `shift` is what remains to take from `X`.
        self.centre = self.shift = np.zeros(self.width)
        if intercept.free and self.dense:
            self.centre = self.shift = rows.typical_row(self.few_rows)
        elif intercept.free:
            self.X, self.centre = rows.centre_full_columns(X, weights)
        self._kernel: Any
        if isinstance(X, Blocks):
            self._kernel = rows.BlockLikelihood(self.X, codes, weights, self.shift)
        else:
            self._kernel, self.curvatures = rows.likelihood_of(
                self.X, codes, weights, self.shift, self.outputs, n_jobs
            )

    @cached_property
    def few_rows(self) -> Matrix:
        return rows.few_rows(self.X, self.weights)

    def penalise(self, C: float, l1_ratio: float) -> None:
        """Set `l1` and `l2`, which hold a strength for each row of theta."""
        reach = np.ones((self.shape[0], 1))
        reach[self.width :] = 1 / max(self.intercept.scaling, 1e-50)
        strength = 1 / max(float(C), 1e-200)
        self.l1 = strength * float(l1_ratio) * reach
        self.l2 = strength * (1 - float(l1_ratio)) * reach**2
        self.smooth = not self.l1.any()

    def at(self, theta: Array) -> Point:
        gradient = np.empty(self.shape)
        value = self._kernel.evaluate(theta, self.l2[:, 0], gradient)
        if isinstance(self.X, Blocks):
            self.curvatures = self._kernel.curvatures
        if not self.smooth:
            value += (self.l1.T @ np.abs(theta)).sum()
        return Point(theta, value, gradient)

    def start(self, theta: Array | None = None) -> Point:
        """The given point, unless the best model that ignores X is better."""
        null = np.zeros(self.shape)
        logs = np.full(len(self._class_totals), -np.log(len(self._class_totals)))
        if self.intercept.free:
            logs = np.log(np.maximum(self._class_totals / self.total_weight, 1e-10))
            null[-1] = logs[1] - logs[0] if self.outputs == 1 else logs - logs.mean()
        if theta is not None:
            if self.outputs > 1 and self.smooth:
                theta = theta - theta.mean(axis=1, keepdims=True)
            if (point := self.at(theta)).value <= -self._class_totals @ logs:
                return point
        return self.at(null)

    def descend(self, point: Point, step: Array, slope: float) -> Point | None:
        """The first point along `step` that delivers on its `slope`, or None if rounding wins."""
        length = 1.0
        while length * -slope > _ROUNDING * point.value or length == 1:
            found = self.at(point.theta + (step if length == 1 else length * step))
            rise = found.value - point.value
            if rise <= 1e-4 * length * slope + _ROUNDING * point.value:
                return found
            # Go to the lowest point of the parabola through what is known.
            length *= min(0.5, max(0.05, -length * slope / (2 * (rise - length * slope))))
        self.at(point.theta)
        return None

    def magnitude(self, point: Point) -> float:
        """What a gain is compared with. The objective itself tends to 0 if classes separate."""
        return max(point.value, 0.01 * self.total_weight)

    def negligible(self, point: Point, gain: float, tol: float) -> bool:
        return gain <= max(10 * tol * tol, 1e-24) * self.magnitude(point)

    def stalled(self, point: Point, gain: float, least: float) -> bool:
        """Whether gains that are lost in rounding have also stopped shrinking."""
        return 0.8 * least <= gain <= _ROUNDING * self.magnitude(point)

    def lower_floor(self, point: Point) -> None:
        """Let rows that are right lose all curvature, or an outlier's would pin the weights."""
        if self._kernel.floor > _LOWEST_FLOOR:
            self._kernel.floor = _LOWEST_FLOOR
            self.at(point.theta)

    def row_curvatures(self) -> Array:
        """The trace of each row's Hessian in its scores."""
        return mapped(rows.traces, self.curvatures, self.weights, self._kernel.floor)

    def hessian_along(self, directions: Array) -> Array:
        """``directions' H directions`` from the rows, which keeps digits that H itself has lost."""
        penalty = directions.T @ (directions * np.repeat(self.l2, self.outputs)[:, None])
        return penalty + self._sum(rows.loss_hessian_along, directions)

    def _sum(self, function: Callable[..., Array], *arguments: Any) -> Array:
        return merged(
            function, np.add, self.X, self.curvatures, self.weights, self.shift, *arguments
        )

    @cached_property
    def sparse_columns(self) -> Matrix:
        """Sparse X transposed, with a last row of ones for the intercept."""
        ones = sparse.csr_array(np.ones((1, self.X.shape[0])))
        return sparse.vstack([self.X.T.tocsr(), ones], format="csr")

    def second_moments(self, weights: Array, rough: bool = False) -> Array:
        """The weighted products of the columns that theta's rows multiply."""
        return rows.second_moments(self.X, weights, self.shift, self.shape[0], rough)

    def hessian(self, rough: bool = False) -> Array:
        """The Hessian of all but the L1 penalty, for theta flattened."""
        hessian = self._sum(rows.loss_hessian, self.shape[0], rough)
        hessian.flat[:: len(hessian) + 1] += np.repeat(self.l2, self.outputs)
        return hessian

    def hessian_of(self, columns: Array) -> Array:
        """The block of `hessian` for these columns' weights, then for the intercepts."""
        chosen = np.append(columns, np.arange(self.width, self.shape[0]))
        X, rest = columns_of(self.X, columns), (self.shift[columns], len(chosen), False)
        hessian = merged(rows.loss_hessian, np.add, X, self.curvatures, self.weights, *rest)
        return hessian + np.diag(np.repeat(self.l2[chosen], self.outputs))

    def sample(self, stride: int) -> "Objective":
        """An estimate of this objective from one row in every `stride`."""
        n = len(self._codes)
        # The offsets vary, so that rows in a repeating order still give a fair sample.
        chosen = np.arange(0, n - stride, stride)
        chosen += np.random.default_rng(0).integers(stride, size=len(chosen))
        weights = np.ones(len(chosen)) if self.weights is None else self.weights[chosen] + 1e-200
        weights *= self.total_weight / weights.sum()
        X, codes = take_rows(self.X, chosen), self._codes[chosen]
        sample = Objective(X, codes, len(self._class_totals), weights, self.intercept, self._n_jobs)
        sample.l1, sample.l2, sample.smooth = self.l1, self.l2.copy(), self.smooth
        # A sample would overfit a rare column, so expect no column to move a score by much over 1.
        columns = column_moments(X)
        sample.l2[: self.width, 0] += weights.mean() * (columns.high - columns.low) ** 2 / 2
        return sample

    def to_model(self, theta: Array) -> tuple[Array, Array]:
        """``coef_``, which is a view of theta, and ``intercept_``."""
        coef = theta[: self.width].T
        if not self.intercept.fitted:
            return coef, np.zeros(self.outputs)
        intercept = theta[-1] - coef @ self.centre
        if self.outputs > 1:
            intercept -= intercept.mean()
        return coef, intercept

    def from_model(self, coef: Array, intercept: Array) -> Array:
        at_centre = intercept + np.einsum("kj,j", coef, self.centre)
        return np.vstack([coef.T, at_centre])[: self.shape[0]].copy()
