"""What logistic regression minimises.

With scores z = (x - centre) W + b, it is the weighted sum of the rows' log losses plus
``l2 |W|^2 / 2 + l1 |W|_1``. The unknowns `theta` have a row for each column of X, then one for the
intercept if there is one; and a column for each class, or one column for two classes.
"""

from dataclasses import dataclass
from functools import cached_property, reduce
from typing import NamedTuple

import numpy as np
from scipy import sparse

from fastml._core.arrays import Array, Matrix, take_rows
from fastml._core.columns import column_moments
from fastml._core.gram import gram
from fastml._core.memory import require_memory
from fastml._core.threads import threads_for
from fastml._kernels.likelihood import Likelihood

_CENTRE_ROWS = 15
_MOST_SEGMENTS = 64
_BLOCK = 1 << 16
# Arrays of theta's size that a fit holds at once: the solver's, and the kernel's padded ones.
_COPIES = 32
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
        n, self.width = X.shape
        self.outputs = 1 if n_classes == 2 else n_classes
        self.shape = (self.width + intercept.fitted, self.outputs)
        self.weights, self.intercept = weights, intercept
        self._codes, self._n_jobs = codes, n_jobs
        self.dense = isinstance(X, np.ndarray)
        segments = _count_segments(X, self.outputs)
        require_memory(
            8 * self.outputs * (2 * n + (_COPIES + segments) * self.width),
            f"A fit of {n_classes:,} classes to {n:,} rows and {self.width:,} columns",
            "Use fewer classes, rows or columns, or SGDClassifier.",
        )
        self._class_totals = np.bincount(codes, weights, n_classes)
        self.total_weight = float(self._class_totals.sum())
        # Beyond this range, weighted squares of the largest values allowed in X would overflow.
        if not 1e-100 < self.total_weight < 1e25:
            raise ValueError(f"The rows' weights sum to {self.total_weight:g}. Rescale them.")
        # `centre` is what the model subtracts, and `shift` is what remains to take from `X`.
        self.centre = self.shift = np.zeros(self.width)
        if intercept.free and self.dense:
            self.centre = self.shift = _typical_row(X, weights)
        elif intercept.free:
            X, self.centre = _centre_full_columns(X, weights)
        self.X, self.curvatures = X, np.empty((n, self.outputs))
        threads = threads_for((X.size + 8 * n) * (self.outputs + 3) // 8, n_jobs)
        self._kernel = Likelihood(X, codes, weights, self.shift, self.curvatures, segments, threads)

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
        return gain <= max(10 * tol**2, 1e-24) * self.magnitude(point)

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
        if self.outputs == 1:
            return self.curvatures[:, 0]
        squares = np.einsum("ij,ij->i", self.curvatures, self.curvatures)
        traces = np.maximum(1 - squares, self._kernel.floor)
        return traces if self.weights is None else traces * self.weights

    def hessian_along(self, directions: Array) -> Array:
        """``directions' H directions`` from the rows, which keeps digits that H itself has lost."""
        count = directions.shape[1]
        total = directions.T @ (directions * np.repeat(self.l2, self.outputs)[:, None])
        directions = directions.reshape(self.shape[0], -1)
        depth = 64 + _BLOCK // (self.dense * self.width + directions.shape[1])
        for first in range(0, len(self._codes), depth):
            rows = slice(first, first + depth)
            block = self.X[rows] - self.shift if self.dense else self.X[rows]
            moves = block @ directions[: self.width] + directions[self.width :].sum(axis=0)
            moves, bends = moves.reshape(-1, self.outputs, count), self.curvatures[rows, :, None]
            if self.outputs > 1:
                moves -= (bends * moves).sum(axis=1, keepdims=True) / bends.sum(1, keepdims=True)
                bends = bends if self.weights is None else bends * self.weights[rows, None, None]
            moves = (moves * np.sqrt(bends)).reshape(-1, count)
            total += moves.T @ moves
        return total

    @cached_property
    def sparse_columns(self) -> Matrix:
        """Sparse X transposed, with a last row of ones for the intercept."""
        ones = sparse.csr_array(np.ones((1, self.X.shape[0])))
        return sparse.vstack([self.X.T.tocsr(), ones], format="csr")

    def second_moments(self, weights: Array, rough: bool = False) -> Array:
        """The weighted products of the columns that theta's rows multiply."""
        return second_moments(self.X, weights, self.shift, self.shape[0], rough)

    def hessian(self, rough: bool = False) -> Array:
        """The Hessian of all but the L1 penalty, for theta flattened."""
        if self.outputs == 1:
            hessian = self.second_moments(self.curvatures[:, 0], rough)
        else:
            # diag(p) - p p' is a sum over pairs of classes, in which nothing cancels.
            blocks, chances = np.zeros(self.shape * 2), self.curvatures.T.copy()
            for a, chance in enumerate(chances):
                weighted = chance if self.weights is None else chance * self.weights
                for b in range(a):
                    moments = self.second_moments(weighted * chances[b], rough)
                    blocks[:, a, :, b] = blocks[:, b, :, a] = -moments
            for a in range(self.outputs):
                blocks[:, a, :, a] = -blocks[:, a].sum(axis=2)
            hessian = blocks.reshape(self.shape[0] * self.outputs, -1)
        hessian.flat[:: len(hessian) + 1] += np.repeat(self.l2, self.outputs)
        return hessian

    def sample(self, stride: int) -> "Objective":
        """An estimate of this objective from one row in every `stride`."""
        n = len(self._codes)
        # The offsets vary, so that rows in a repeating order still give a fair sample.
        rows = np.arange(0, n - stride, stride)
        rows += np.random.default_rng(0).integers(stride, size=len(rows))
        weights = np.ones(len(rows)) if self.weights is None else self.weights[rows] + 1e-200
        weights *= self.total_weight / weights.sum()
        X, codes = take_rows(self.X, rows), self._codes[rows]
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


def second_moments(X: Matrix, weights: Array, shift: Array, size: int, rough: bool) -> Array:
    """The weighted products of the first `size` columns of ``[X - shift, 1]``."""
    total, means, products, _ = gram(X, weights, rough=rough)
    means = np.append(means - shift, 1.0)[:size]
    moments = np.multiply.outer(total * means, means)
    moments[: len(shift), : len(shift)] += products
    return moments


def _count_segments(X: Matrix, outputs: int) -> int:
    """A power of two, such that the segments' gradients stay small beside the work on X."""
    n, d = X.shape
    work = (X.size + 8 * n) * (outputs + 3) >> 17
    room = max(2, X.size // (16 * d * (outputs if isinstance(X, np.ndarray) else 1)))
    return 1 << max(1, min(_MOST_SEGMENTS, work, room)).bit_length() - 1


def few_rows(X: Matrix, weights: Array | None) -> Matrix:
    if weights is None:
        return X[:: X.shape[0] // _CENTRE_ROWS + 1]
    rows = np.flatnonzero(weights >= 1e-3 * weights.max())
    return X[rows[:: len(rows) // _CENTRE_ROWS + 1]]


def _typical_row(X: Array, weights: Array | None) -> Array:
    """The medians of a few rows: near enough to remove an offset, and exact for a constant."""
    sample = few_rows(X, weights)
    return np.sort(sample, axis=0)[len(sample) // 2].astype(np.float64)


def _centre_full_columns(X: Matrix, weights: Array | None) -> tuple[Matrix, Array]:
    """Only a column that is stored in every row can have an offset far beyond its spread."""
    centre = np.zeros(X.shape[1])
    shortest = np.diff(X.indptr).argmin()
    rows = (shortest, *range(0, X.shape[0], X.shape[0] // 4 + 1))
    if not reduce(np.intersect1d, (X.indices[X.indptr[i] : X.indptr[i + 1]] for i in rows)).size:
        return X, centre
    full = np.flatnonzero(np.bincount(X.indices) == X.shape[0])
    if not full.size:
        return X, centre
    centre[full] = _typical_row(few_rows(X, weights)[:, full].toarray(), None)
    return type(X)((X.data - centre[X.indices], X.indices, X.indptr), X.shape), centre
