"""The sums over rows that an `Objective` needs, each for all of X or for one block of it."""

from functools import reduce
from typing import Any

import numpy as np

from fastml._core.dask.blocks import Blocks, add_each, mapped, merged, stack_each
from fastml._core.inputs.arrays import Array, Matrix, is_dense
from fastml._core.maths.gram import gram
from fastml._core.runtime.memory import require_memory
from fastml._core.runtime.threads import serial_blas, threads_for
from fastml._kernels.likelihood import FIRST_FLOOR, Likelihood

_CENTRE_ROWS = 15
_MOST_SEGMENTS = 64
_BLOCK = 1 << 16
# So few products take less time than setting up the kernel for them.
_FEW_PRODUCTS = 1 << 20
# Arrays of theta's size that a fit holds at once: the solver's, and the kernel's padded ones.
_COPIES = 32


def likelihood_of(
    X: Matrix, codes: Array, weights: Array | None, shift: Array, outputs: int, n_jobs: int | None
) -> tuple[Likelihood, Array]:
    """The kernel, and the curvatures that each of its evaluations fills."""
    (n, width), segments = X.shape, _count_segments(X, outputs)
    require_memory(
        8 * outputs * (2 * n + (_COPIES + segments) * width),
        f"A fit of {max(outputs, 2):,} classes to {n:,} rows and {width:,} columns",
        "Use fewer classes, rows or columns, or SGDClassifier.",
    )
    curvatures = np.empty((n, outputs))
    threads = threads_for((X.size + 8 * n) * (outputs + 3) // 8, n_jobs)
    return Likelihood(X, codes, weights, shift, curvatures, segments, threads), curvatures


def _count_segments(X: Matrix, outputs: int) -> int:
    """A power of two, such that the segments' gradients stay small beside the work on X."""
    n, d = X.shape
    work = (X.size + 8 * n) * (outputs + 3) >> 17
    room = max(2, X.size // (16 * d * (outputs if isinstance(X, np.ndarray) else 1)))
    return 1 << max(1, min(_MOST_SEGMENTS, work, room)).bit_length() - 1


def _evaluate(
    X: Matrix, codes: Array, weights: Array | None, shift: Array, theta: Array, floor: float
) -> tuple[float, Array, Array]:
    """The loss, its gradient and the curvatures."""
    kernel, curvatures = likelihood_of(X, codes, weights, shift, theta.shape[1], None)
    kernel.floor, gradient = floor, np.empty(theta.shape)
    return kernel.evaluate(theta, np.zeros(len(theta)), gradient), gradient, curvatures


def _loss(*arguments: Any) -> tuple[float, Array]:
    return _evaluate(*arguments)[:2]


def _curvatures(*arguments: Any) -> Array:
    return _evaluate(*arguments)[2]


class BlockLikelihood:
    """As the kernel. A pass that reads the curvatures works them out again, so nothing is kept."""

    def __init__(self, X: Blocks, codes: Any, weights: Any, shift: Array) -> None:
        self._X, self._rows = X, (codes, weights, shift)
        self.floor = FIRST_FLOOR

    def evaluate(self, theta: Array, l2: Array, gradient: Array) -> float:
        arguments = *self._rows, theta.copy(), self.floor
        loss, slopes = self._X.reduce(_loss, add_each, *arguments)
        self.curvatures = self._X.map(_curvatures, *arguments)
        np.add(slopes, l2[:, None] * theta, out=gradient)
        return loss + float(np.einsum("j,jk,jk->", l2, theta, theta)) / 2


def traces(curvatures: Array, weights: Array | None, floor: float) -> Array:
    """Of each row's Hessian in its scores."""
    if curvatures.shape[1] == 1:
        return curvatures[:, 0]
    traces = np.maximum(1 - np.einsum("ij,ij->i", curvatures, curvatures), floor)
    return traces if weights is None else traces * weights


def class_pairs(chances: Array, weights: Array | None) -> Array:
    with serial_blas():
        return chances.T @ (chances if weights is None else chances * weights[:, None])


def second_moments(X: Matrix, weights: Array, shift: Array, size: int, rough: bool) -> Array:
    """The weighted products of the first `size` columns of ``[X - shift, 1]``."""
    if isinstance(X, np.ndarray) and len(X) * size**2 < _FEW_PRODUCTS:
        block = np.ones((len(X), size))
        np.subtract(X, shift, out=block[:, : len(shift)])
        block *= np.sqrt(weights)[:, None]
        with serial_blas():
            return block.T @ block
    total, means, products, _ = gram(X, weights, rough=rough)
    means = np.append(means - shift, 1.0)[:size]
    moments = np.multiply.outer(total * means, means)
    moments[: len(shift), : len(shift)] += products
    return moments


def loss_hessian(
    X: Matrix, curvatures: Array, weights: Array | None, shift: Array, size: int, rough: bool
) -> Array:
    """For theta, of `size` rows, flattened."""
    if (outputs := curvatures.shape[1]) == 1:
        return second_moments(X, curvatures[:, 0], shift, size, rough)
    # diag(p) - p p' is a sum over pairs of classes, in which nothing cancels.
    blocks, chances = np.zeros((size, outputs) * 2), curvatures.T.copy()
    for a, chance in enumerate(chances):
        weighted = chance if weights is None else chance * weights
        for b in range(a):
            moments = second_moments(X, weighted * chances[b], shift, size, rough)
            blocks[:, a, :, b] = blocks[:, b, :, a] = -moments
    for a in range(outputs):
        blocks[:, a, :, a] = -blocks[:, a].sum(axis=2)
    return blocks.reshape(size * outputs, -1)


def loss_hessian_along(
    X: Matrix, curvatures: Array, weights: Array | None, shift: Array, directions: Array
) -> Array:
    (n, width), outputs, count = X.shape, curvatures.shape[1], directions.shape[1]
    total, directions = np.zeros((count, count)), directions.reshape(-1, outputs * count)
    depth = 64 + _BLOCK // (is_dense(X) * width + directions.shape[1])
    with serial_blas():
        for first in range(0, n, depth):
            rows = slice(first, first + depth)
            block = X[rows] - shift if is_dense(X) else X[rows]
            moves = block @ directions[:width] + directions[width:].sum(axis=0)
            moves, bends = moves.reshape(-1, outputs, count), curvatures[rows, :, None]
            if outputs > 1:
                moves -= (bends * moves).sum(axis=1, keepdims=True) / bends.sum(1, keepdims=True)
                bends = bends if weights is None else bends * weights[rows, None, None]
            moves = (moves * np.sqrt(bends)).reshape(-1, count)
            total += moves.T @ moves
    return total


def few_rows(X: Matrix, weights: Array | None) -> Matrix:
    """Some rows from all over X, of those that have much weight."""
    if isinstance(X, Blocks):
        X, weights = X.reduce(_few_weighted, stack_each, weights)
    return _few_weighted(X, weights)[0]


def _few_weighted(X: Matrix, weights: Array | None) -> tuple[Matrix, Array | None]:
    if weights is None:
        # A view would keep the whole block in its worker's memory.
        return X[:: X.shape[0] // _CENTRE_ROWS + 1].copy(), None
    rows = np.flatnonzero(weights >= 1e-3 * weights.max())
    rows = rows[:: len(rows) // _CENTRE_ROWS + 1]
    return X[rows], weights[rows]


def typical_row(sample: Array) -> Array:
    """The medians of a few rows: near enough to remove an offset, and exact for a constant."""
    return np.sort(sample, axis=0)[len(sample) // 2].astype(np.float64)


def _full_columns(X: Matrix) -> Array:
    shortest = np.diff(X.indptr).argmin()
    rows = (shortest, *range(0, X.shape[0], X.shape[0] // 4 + 1))
    common = reduce(np.intersect1d, (X.indices[X.indptr[i] : X.indptr[i + 1]] for i in rows))
    return np.flatnonzero(np.bincount(X.indices) == X.shape[0]) if common.size else common


def _less_centre(X: Matrix, centre: Array) -> Matrix:
    return type(X)((X.data - centre[X.indices], X.indices, X.indptr), X.shape)


def centre_full_columns(X: Matrix, weights: Array | None) -> tuple[Matrix, Array]:
    """Only a column that is stored in every row can have an offset far beyond its spread."""
    centre = np.zeros(X.shape[1])
    if not (full := merged(_full_columns, np.intersect1d, X)).size:
        return X, centre
    centre[full] = typical_row(few_rows(X, weights)[:, full].toarray())
    return mapped(_less_centre, X, centre), centre
