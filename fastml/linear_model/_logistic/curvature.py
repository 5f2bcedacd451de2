"""Models of the Hessian, from cheap to exact, and what each costs to make.

All are unchanged by the columns' scales and offsets, which is why X needs no standardising.
"""

from typing import Any, NamedTuple

import numpy as np
from scipy.linalg import lapack, solve_triangular

from fastml._core.dask.blocks import merged
from fastml._core.inputs.arrays import Array
from fastml._core.maths.columns import column_moments
from fastml._core.runtime.long_calls import cholesky_in_place, eigh
from fastml._core.runtime.threads import threads_for
from fastml._kernels.secants import divide
from fastml.linear_model._logistic.objective import Objective
from fastml.linear_model._logistic.rows import class_pairs

# The largest matrix to factorise. It takes under a second, so Ctrl-C is not kept waiting.
_LARGEST_CHOLESKY, _LARGEST_EIGEN = 3500, 1600
# Added to a unit diagonal, so that rounding cannot drive a step along collinear columns.
_JITTER = 1e-11
# A pivot under this may owe much to the jitter.
DOUBTFUL = 1e-9
# Wide data leave most directions to the penalty alone, and a full diagonal would understep there.
_DAMPING = 0.15


class Costs(NamedTuple):
    """Rough nanoseconds, from the shape alone, so that timing never changes a result."""

    step: float
    diagonal: float
    kronecker: float
    exact: float


def costs_of(objective: Objective) -> Costs:
    (n, d), stored, outputs = objective.X.shape, objective.X.size, objective.outputs
    unknowns, padded = objective.shape[0] * outputs, -(-outputs // 8) * 8
    per_value = (0.15 if objective.dense else 0.8) * (1 if outputs == 1 else 1 + padded / 8)
    step = 4e4 + stored * per_value + n * outputs + 8 * unknowns
    products = n * (d + 8) ** 2 * 0.007
    if not objective.dense:
        products = min(products, stored * (stored / n + 8) * 0.3)
    products += 8e4 + 4 * n + 10 * d**2
    kronecker = products + d**2 * (50 + 0.15 * d) + 0.05 * n * outputs**2 + 2e5
    exact = max(1, outputs * (outputs - 1) // 2) * products + unknowns**2 * (10 + unknowns / 150)
    return Costs(
        step,
        2 * step,
        kronecker if outputs > 1 and d <= _LARGEST_EIGEN else np.inf,
        exact if unknowns <= _LARGEST_CHOLESKY else np.inf,
    )


def _reciprocal(values: Array) -> Array:
    """Zero where there is no curvature, so that the weight of a constant column stays put."""
    return np.divide(1, values, out=np.zeros_like(values), where=values > 1e-305)


class Inverse:
    """The inverse of a positive semi-definite matrix, whatever the scales of its rows."""

    def __init__(self, matrix: Array) -> None:
        self._scales = np.sqrt(_reciprocal(matrix.diagonal()))
        unit = self._unit(matrix)
        for jitter in (_JITTER, 1e-8, 1e-5, 1e-2):
            unit.flat[:: len(unit) + 1] = 1 + jitter
            self._factor = unit.T.copy("F")
            if cholesky_in_place(self._factor):
                return
        raise ValueError("The Hessian is beyond float64's range. Rescale X or the weights.")

    def _unit(self, matrix: Array) -> Array:
        return matrix * self._scales * self._scales[:, None]

    @property
    def smallest_pivot(self) -> float:
        return float(self._factor.diagonal().min() ** 2)

    def solve(self, vector: Array) -> Array:
        return self._scales * lapack.dpotrs(self._factor, self._scales * vector, lower=True)[0]


class Resolved(Inverse):
    """The inverse of the Hessian's block for the `free` weights, even along near-collinear columns.

    Products square the columns' condition, so the matrix cannot tell columns that differ by 1e-6
    from equal ones. The curvature along such directions is measured again, from the rows.
    """

    def __init__(self, objective: Objective, matrix: Array, free: Any = slice(None)) -> None:
        super().__init__(matrix)
        self._flat, self._boosts = np.empty((len(matrix), 0)), np.empty(0)
        singular = objective.X.shape[0] <= objective.width and not objective.l2.any()
        if self.smallest_pivot > DOUBTFUL or singular:
            return
        flat = _flat_directions(self._unit(matrix))
        if not 0 < flat.shape[1] <= _LARGEST_EIGEN:
            return
        directions = np.zeros((objective.shape[0] * objective.outputs, flat.shape[1]))
        directions[free] = flat * self._scales[:, None]
        bends, rotation = np.linalg.eigh(objective.hessian_along(directions))
        # Columns that differ only by the rounding of their values do count as collinear.
        offsets = np.repeat(np.append(objective.centre, 0), objective.outputs)[: len(directions)]
        directions = directions @ rotation
        sizes = 1 + objective.row_curvatures().sum() * offsets**2 @ directions**2
        real = bends > sizes * (500 * np.finfo(objective.X.dtype).eps) ** 2
        real &= bends > 1e-15 * bends[-1]
        self._flat = directions[free][:, real]
        self._boosts = 1 / bends[real] - 1 / (bends[real] + _JITTER)

    def solve(self, vector: Array) -> Array:
        step = super().solve(vector)
        if self._boosts.size:
            step += self._flat @ (self._boosts * (vector @ self._flat))
        return step


def _flat_directions(unit: Array) -> Array:
    """An orthonormal basis of the directions in which a matrix with a unit diagonal is near 0."""
    np.fill_diagonal(unit, 1)
    factor, order, rank, _ = lapack.dpstrf(unit, tol=DOUBTFUL)
    basis = np.empty((len(unit), len(unit) - rank))
    leading = solve_triangular(factor[:rank, :rank], factor[:rank, rank:], check_finite=False)
    basis[order - 1] = np.vstack([-leading, np.eye(len(unit) - rank)])
    return np.linalg.qr(basis)[0]


class Exact:
    """The Hessian itself. float32 products serve until they prove too coarse."""

    def __init__(self, objective: Objective, previous: object) -> None:
        self.rough = objective.dense and objective.X.itemsize == 4 and objective.outputs == 1
        self.rough &= previous.rough if isinstance(previous, Exact) else True
        if self.rough:
            self._inverse = Inverse(objective.hessian(rough=True))
            self.rough = self._inverse.smallest_pivot >= 1e-3
        if not self.rough:
            hessian = objective.hessian()
            if objective.outputs > 1:
                # No step moves all classes alike, so that direction may as well not look flat.
                blocks = np.einsum("jajb->jab", hessian.reshape(objective.shape * 2))
                blocks += np.einsum("jaa->ja", blocks).min(axis=1)[:, None, None]
            self._inverse = Resolved(objective, hessian)

    def solve(self, gradient: Array) -> Array:
        step = self._inverse.solve(gradient.ravel()).reshape(gradient.shape)
        # Adding one vector to every class's weights changes no probability.
        return step if gradient.shape[1] == 1 else step - step.mean(axis=1, keepdims=True)


def _factor_classes(objective: Objective) -> tuple[Array, Array]:
    """Write the rows' Hessians in their scores as a weight for each, times one matrix."""
    spreads = objective.row_curvatures()
    if objective.outputs == 1:
        return spreads, np.ones((1, 1))
    pairs = merged(class_pairs, np.add, objective.curvatures, objective.weights)
    np.fill_diagonal(pairs, 0)
    return spreads, (np.diag(pairs.sum(axis=1)) - pairs) / spreads.sum()


class Kronecker:
    """The Hessian if the rows' Hessians in their scores were all multiples of one matrix."""

    def __init__(self, objective: Objective, _previous: object) -> None:
        weights, classes = _factor_classes(objective)
        # The shift sets the constant vector apart from the others, however small their values.
        values, vectors = np.linalg.eigh(classes - 1 / objective.outputs)
        strengths, self._classes = np.maximum(values[1:], 1e-12), vectors[:, 1:].copy()
        moments = objective.second_moments(weights)
        # Find a basis in which both the moments and the penalty are diagonal.
        both = moments * strengths.mean() + np.diagflat(objective.l2)
        scales = np.sqrt(_reciprocal(both.diagonal()))[:, None]
        unit = both * scales * scales.T
        np.fill_diagonal(unit, 1 + 100 * _JITTER)
        factor = lapack.dtrtri(np.linalg.cholesky(unit), lower=True)[0] * scales.T
        shares, rotation = eigh(factor * objective.l2.T @ factor.T)
        shares = shares.clip(0, 1)[:, None]
        self._columns = rotation.T @ factor
        self._inverse = 1 / ((1 - shares) * strengths / strengths.mean() + shares)

    def solve(self, gradient: Array) -> Array:
        rotated = self._columns @ gradient @ self._classes
        return self._columns.T @ (rotated * self._inverse) @ self._classes.T


def _strengths(weights: Array, classes: Array) -> Array:
    """Each class's curvature. The floor keeps one with no rows from swamping the others' steps."""
    return weights.sum() * np.maximum(classes.diagonal(), 0.01 * classes.diagonal().mean())


class Diagonal:
    """`Kronecker`, if also the classes, and the columns about their means, were uncorrelated."""

    def __init__(self, objective: Objective, _previous: object) -> None:
        weights, classes = _factor_classes(objective)
        moments = column_moments(objective.X, weights)
        self._strengths = _strengths(weights, classes)
        self._objective, self._threads = objective, threads_for(objective.width * objective.outputs)
        if objective.intercept.fitted:
            self._means, self._squares = moments.mean - objective.shift, _DAMPING * moments.variance
        else:
            self._means = np.zeros(objective.width)
            self._squares = _DAMPING * (moments.variance + moments.mean**2)

    def solve(self, gradient: Array) -> Array:
        step, l2 = np.empty_like(gradient), self._objective.l2[:, 0]
        shifts = divide(
            gradient, self._means, gradient[-1], self._squares, self._strengths, l2, step,
            self._threads,
        )  # fmt: skip
        if self._objective.intercept.fitted:
            step[-1] = gradient[-1] / (self._strengths + l2[-1]) - shifts
            if len(shifts) > 1:
                step[-1] -= step[-1].mean()
        return step


class Uncentred:
    """`Diagonal` about the means, plus the means' own product, which no intercept takes out."""

    def __init__(self, objective: Objective, _previous: object) -> None:
        weights, classes = _factor_classes(objective)
        moments, size = column_moments(objective.X, weights), objective.shape[0]
        strengths = _strengths(weights, classes)
        self._means = np.append(moments.mean, 1)[:size, None]
        squares = _DAMPING * np.append(moments.variance, 0)[:size, None] + 1e-26 * self._means**2
        self._inverse = _reciprocal(squares * strengths + objective.l2)
        along = self._inverse * self._means
        length = (along * self._means).sum(axis=0)
        self._along, self._share = along / length, length / (1 + strengths * length)

    def solve(self, gradient: Array) -> Array:
        # Sherman and Morrison's formula, with the move along the means set last, as it cancels.
        pull = (self._along * gradient).sum(axis=0)
        step = self._inverse * (gradient - self._means * pull)
        step += self._along * (self._share * pull - (self._means * step).sum(axis=0))
        return step if gradient.shape[1] == 1 else step - step.mean(axis=1, keepdims=True)
