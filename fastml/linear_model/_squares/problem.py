"""A least-squares problem, and the passes over its rows from which every solver works.

Throughout, Z is sqrt(W) (X - means) and T is sqrt(W) (Y - means), for n rows, d columns and k
outputs. The means are zeros if there is no intercept. Coefficients have shape (k, d).
"""

import math
import operator
from collections.abc import Iterator
from contextlib import nullcontext
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy import sparse

from fastml._core.dask.blocks import Blocks, mapped, merged
from fastml._core.inputs.arrays import (
    LARGEST,
    SMALLEST,
    Array,
    Matrix,
    as_doubles,
    as_float_layout,
    as_floats,
    columns_of,
    is_dense,
    precision_of,
)
from fastml._core.maths.columns import column_moments
from fastml._core.maths.gram import count_segments, gram, row_products
from fastml._core.runtime.memory import require_memory
from fastml._core.runtime.threads import serial_blas, threads_for
from fastml._kernels.pulls import residual_sums
from fastml._kernels.reflections import triangles

# Up to this width, the columns' products cost no more than a few passes over X.
NARROW = 200
_BLOCK_OUTPUTS = 48
# From so many outputs, BLAS takes the residuals; and they may be worth a pass of their own.
_BLAS_OUTPUTS, _MANY_OUTPUTS = 6, 24


class Moments(NamedTuple):
    weight: float
    means: Array  # of the columns of [X, Y]
    squares: Array  # the diagonal of [Z, T]' [Z, T]


class Normal(NamedTuple):
    """The terms of the normal equations."""

    moments: Moments
    products: Array  # Z'Z
    along: Array  # T'Z
    rough: bool  # whether the products were made in float32


class Squares:
    """The data of a fit: `X` from `as_matrix`, and a checked, C-ordered float matrix `Y`."""

    def __init__(self, X: Matrix, Y: Array, weights: Array | None, centred: bool) -> None:
        self.n, self.d = X.shape
        self.dense, self.in_blocks = is_dense(X), isinstance(X, Blocks)
        # Whether to work with the rows' products, which no block could make by itself.
        self.wide = self.d > self.n and not self.in_blocks
        self.dtype = np.dtype(precision_of(X))
        self.narrow = self.d <= min(self.n, NARROW)
        # Tall X is checked later, as its products show any bad value and so save a pass.
        ready = isinstance(X, np.ndarray) and X.flags.forc and X.flags.aligned
        self._unchecked = ready and X.dtype == self.dtype and not self.wide
        self._given = X if self._unchecked else as_floats(X, whole=True)
        self.Y, self.weights, self.centred = Y, weights, centred
        self.offsets = np.zeros(self.d)
        self._normal: Normal | None = None
        if centred and not self.dense:
            self._remove_offsets()
        self.stored = self._given.size

    @cached_property
    def X(self) -> Matrix:
        """C-ordered, if dense. A fit that needs only the columns' products makes no such copy."""
        return as_float_layout(self._given) if self._unchecked else self._given

    def _remove_offsets(self) -> None:
        """Centre the sparse columns for which doing so implicitly would cancel digits.

        A mean beyond three standard deviations needs nine values in ten stored, so few are added.
        """
        columns = column_moments(self._given, self.weights)
        self.offsets = np.where(columns.mean**2 > 9 * columns.variance, columns.mean, 0)
        if self.offsets.any():
            self._given = mapped(_less_offsets, self._given, self.offsets)

    def _output_blocks(self) -> Iterator[tuple[slice, Array]]:
        """Y in blocks of one width, which may overlap. A pass costs the square of its columns."""
        k = self.Y.shape[1]
        width = math.ceil(k / max(1, k // max(self.d, _BLOCK_OUTPUTS)))
        for start in range(0, k, width):
            outputs = slice(min(start, k - width), start + width)
            yield outputs, self.Y if width == k else columns_of(self.Y, np.arange(k)[outputs])

    def normal(self, rough: bool = False) -> Normal:
        """One pass over X, and another if the outputs are many. The result is kept."""
        if self._normal is not None and (rough or not self._normal.rough):
            return self._normal
        d, k = self.d, self.Y.shape[1]
        # Beside X, the outputs would be multiplied by each other too.
        apart = k > max(_MANY_OUTPUTS, self.stored // self.n // 2)
        Y = None if apart else self.Y
        found = gram(self._given, self.weights, Y, centred=self.centred, rough=rough)
        means, squares, along = found.means, found.products.diagonal(), found.products[d:, :d]
        if apart:
            _, y_means, y_squares = self._moments_of(self.Y)
            means, squares = np.append(means, y_means), np.append(squares, y_squares)
        with np.errstate(all="ignore"):
            sizes = np.sqrt(np.abs(squares) / found.weight) + abs(means)
        if not SMALLEST < sizes[:d].max() < LARGEST / self.n:
            as_floats(self.X, whole=True)
        _require_finite(sizes)
        if apart:
            along = self._residual_sums(np.zeros((k, d)), self.Y, means, self.weights, None)[0]
        moments = Moments(found.weight, means, squares.clip(0))
        self._normal = Normal(moments, found.products[:d, :d], along.copy(), found.rough)
        return self._normal

    def _moments_of(self, matrix: Matrix) -> Moments:
        columns = column_moments(matrix, self.weights)
        weight, means, variances = float(columns.weight[0]), columns.mean, columns.variance
        if not self.centred:
            means, variances = np.zeros_like(means), variances + means**2
        with np.errstate(over="ignore"):
            return Moments(weight, means, _require_finite(weight * variances))

    @cached_property
    def moments(self) -> Moments:
        if self.narrow or self._normal is not None:
            return (self._normal or self.normal()).moments
        if self._unchecked:
            as_floats(self.X, whole=True)
        x, y = self._moments_of(self.X), self._moments_of(self.Y)
        return Moments(y.weight, np.append(x.means, y.means), np.append(x.squares, y.squares))

    @cached_property
    def roots(self) -> Array:
        return np.ones(self.n) if self.weights is None else np.sqrt(self.weights)

    def targets(self) -> Array:
        """T."""
        return (self.Y - self.moments.means[self.d :]) * self.roots[:, None]

    def whole(self) -> Array:
        """Z, as a dense copy."""
        require_memory(40 * self.n * self.d, "The singular vectors of X", "Use a larger penalty.")
        return (as_doubles(self.X) - self.moments.means[: self.d]) * self.roots[:, None]

    def intercepts(self, coef: Array) -> Array:
        means = self.moments.means
        return means[self.d :] - coef @ (means[: self.d] + self.offsets)

    def pulls(
        self, coef: Array, outputs: Array | None, residuals: Array | None = None
    ) -> tuple[Array, Array]:
        """Z'r and r'r for each row of `coef`, where r is T[:, outputs], or else 0, less Z coef'.

        `residuals` receives r without its weights.
        """
        if outputs is None:
            Y, means = None, np.zeros(len(coef))
        else:
            Y = self.Y if len(outputs) == self.Y.shape[1] else columns_of(self.Y, outputs)
            means = self.moments.means[self.d + outputs]
        return self._residual_sums(coef, Y, self._beside(means), self.weights, residuals)

    def combine_rows(self, factors: Array) -> Array:
        """``factors.T @ Z``."""
        Y, k = np.ascontiguousarray(factors * self.roots[:, None]), factors.shape[1]
        return self._residual_sums(np.zeros((k, self.d)), Y, self._beside(np.zeros(k)), None, None)[
            0
        ]

    def _beside(self, y_means: Array) -> Array:
        return np.concatenate([self.moments.means[: self.d], y_means])

    def _residual_sums(
        self, coef: Array, Y: Array | None, means: Array, weights: Array | None, out: Array | None
    ) -> tuple[Array, Array]:
        """`means` are those of X's columns, then of Y's."""
        coef, shift, means = np.ascontiguousarray(coef), means.copy(), means[: self.d]
        if not self.dense:
            shift[self.d :] -= coef @ means
        sums = merged(_sum_residuals, operator.add, self.X, Y, weights, shift, coef, out)
        pulls, totals, squares = sums[:, :-2], sums[:, -2], sums[:, -1]
        if not self.dense:
            pulls -= totals[:, None] * means
        return pulls, squares

    @cached_property
    def factors(self) -> tuple[Array, Array]:
        """R and Q'T, from Z = Q R. Their accuracy does not hang on conditioning."""
        d, rotated = self.d, np.empty((self.d, self.Y.shape[1]))
        for outputs, Y in self._output_blocks():  # Equal widths give each block the same Q.
            R = self._triangle(Y, np.r_[:d, d + outputs.start : d + outputs.start + Y.shape[1]])
            rotated[:, outputs] = R[:d, d:]
        return R[:d, :d], rotated

    def _triangle(self, Y: Array, columns: Array) -> Array:
        """The R of these columns of [Z, T], of which the last are those of `Y`."""
        weight, means, squares = self.moments
        shift, squares = means[columns], squares[columns]
        if self.centred:  # A first column of ones takes out what rounding left of the means.
            shift, squares = np.r_[0, shift], np.r_[weight, squares]
        scale = np.ldexp(1.0, -np.frexp(np.sqrt(squares))[1])
        R = merged(_triangle_of, _joined_triangles, self.X, Y, self.weights, shift, scale)
        return (R / scale)[int(self.centred) :, int(self.centred) :]

    @cached_property
    def row_products(self) -> Array:
        """(X - means) (X - means)', without the weights."""
        return row_products(self._given, self.moments.means[: self.d], "Use fewer rows.")


def _less_offsets(X: Matrix, offsets: Array) -> Matrix:
    X = X - sparse.csr_array(np.ones((X.shape[0], 1))) @ sparse.csr_array(offsets[None])
    X.sort_indices()
    return X


def _sum_residuals(
    X: Matrix, Y: Array | None, weights: Array | None, shift: Array, coef: Array, out: Array | None
) -> Array:
    Y = np.empty((X.shape[0], 0)) if Y is None else Y
    work, by_blas = X.size * len(coef), is_dense(X) and len(coef) >= _BLAS_OUTPUTS
    segments = count_segments(X, 8 * coef.size, least=2 if work > 1 << 16 else 1)
    threads = threads_for(work // (2 if is_dense(X) else 1))
    with serial_blas() if by_blas else nullcontext():
        return residual_sums(X, Y, weights, shift, coef, out, by_blas, segments, threads)


def _triangle_of(X: Matrix, Y: Array, weights: Array | None, shift: Array, scale: Array) -> Array:
    n, size = X.shape[0], len(shift)
    segments = count_segments(X, 8 * size**2, least=2 if n > 8 * size else 1)
    require_memory(8 * (segments + 8) * size**2, "The factors of X", "Use fewer columns.")
    threads = threads_for(n * size**2 // 4)
    return _folded(triangles(X, Y, weights, shift, scale, segments, threads), threads)


def _folded(R: Array, threads: int) -> Array:
    """One triangle from a stack of them."""
    size = R.shape[1]
    while len(R) > size:
        segments = max(1, len(R) // size // 4)
        R = triangles(R, R[:, :0], None, np.zeros(size), np.ones(size), segments, threads)
    return R


def _joined_triangles(a: Array, b: Array) -> Array:
    return _folded(np.vstack([a, b]), 1)


def _require_finite(sums: Array) -> Array:
    if not np.isfinite(sums).all():
        raise ValueError("The weighted sums of squares overflow. Rescale X, y or sample_weight.")
    return sums
