"""A least-squares problem, and the passes over its rows from which every solver works.

Throughout, Z is sqrt(W) (X - means) and T is sqrt(W) (Y - means), for n rows, d columns and k
outputs. The means are zeros if there is no intercept. Coefficients have shape (k, d).
"""

from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy import sparse

from fastml._core.arrays import (
    LARGEST,
    SMALLEST,
    Array,
    Matrix,
    as_doubles,
    as_floats,
    c_ordered,
    precision_of,
)
from fastml._core.columns import column_moments
from fastml._core.gram import Gram, count_segments, gram
from fastml._core.memory import require_memory
from fastml._core.threads import threads_for
from fastml._kernels.pulls import residual_sums
from fastml._kernels.reflections import triangles

# Up to this width, the columns' products cost no more than a few passes over X.
NARROW = 200
_BLOCK_VALUES = 1 << 20


class Moments(NamedTuple):
    weight: float
    means: Array  # of the columns of [X, Y]
    squares: Array  # the diagonal of [Z, T]' [Z, T]


class Squares:
    """The data of a fit: `X` from `as_matrix`, and a checked, C-ordered float matrix `Y`."""

    def __init__(self, X: Matrix, Y: Array, weights: Array | None, centred: bool) -> None:
        self.n, self.d = X.shape
        self.dense = isinstance(X, np.ndarray)
        self.dtype = np.dtype(precision_of(X))
        self.narrow = self.d <= min(self.n, NARROW)
        # Tall X is checked later, as its products show any bad value and so save a pass.
        ready = self.dense and X.dtype == self.dtype and X.flags.c_contiguous and X.flags.aligned
        self._unchecked = ready and self.d <= self.n
        self.X = X if self._unchecked else as_floats(X, whole=True)
        self.Y, self.weights, self.centred = Y, weights, centred
        self.offsets = np.zeros(self.d)
        self._gram: Gram | None = None
        if centred and not self.dense:
            self._remove_offsets()

    def _remove_offsets(self) -> None:
        """Centre the sparse columns for which doing so implicitly would cancel digits.

        A mean beyond three standard deviations needs nine values in ten stored, so few are added.
        """
        columns = column_moments(self.X, self.weights)
        self.offsets = np.where(columns.mean**2 > 9 * columns.variance, columns.mean, 0)
        if self.offsets.any():
            ones = sparse.csr_array(np.ones((self.n, 1)))
            self.X = self.X - ones @ sparse.csr_array(self.offsets[None])
            self.X.sort_indices()

    def gram(self, rough: bool = False) -> Gram:
        """[Z, T]' [Z, T], which is kept."""
        if self._gram is None or (self._gram.rough and not rough):
            found = gram(self.X, self.weights, self.Y, centred=self.centred, rough=rough)
            with np.errstate(all="ignore"):
                sizes = np.sqrt(np.abs(found.products.diagonal()) / found.weight) + abs(found.means)
            if not SMALLEST < sizes[: self.d].max() < LARGEST / self.n:
                as_floats(self.X, whole=True)
            _require_finite(sizes)
            self._gram = found
        return self._gram

    @cached_property
    def moments(self) -> Moments:
        if self.narrow or self._gram is not None:
            found = self._gram or self.gram()
            return Moments(found.weight, found.means, found.products.diagonal().clip(0))
        if self._unchecked:
            as_floats(self.X, whole=True)
        parts = column_moments(self.X, self.weights), column_moments(self.Y, self.weights)
        weight = float(parts[1].weight[0])
        means = np.concatenate([part.mean for part in parts])
        variances = np.concatenate([part.variance for part in parts])
        if not self.centred:
            means, variances = np.zeros_like(means), variances + means**2
        with np.errstate(over="ignore"):
            return Moments(weight, means, _require_finite(weight * variances))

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
            Y, means = np.empty((self.n, 0)), np.zeros(len(coef))
        else:
            Y = self.Y if len(outputs) == self.Y.shape[1] else self.Y.take(outputs, axis=1)
            means = self.moments.means[self.d + outputs]
        return self._residual_sums(coef, Y, means, self.weights, residuals)

    def combine_rows(self, factors: Array) -> Array:
        """``factors.T @ Z``."""
        Y, k = np.ascontiguousarray(factors * self.roots[:, None]), factors.shape[1]
        return self._residual_sums(np.zeros((k, self.d)), Y, np.zeros(k), None, None)[0]

    def _residual_sums(
        self, coef: Array, Y: Array, y_means: Array, weights: Array | None, out: Array | None
    ) -> tuple[Array, Array]:
        X, coef, means = self.X, np.ascontiguousarray(coef), self.moments.means[: self.d]
        shift = np.concatenate([means, y_means if self.dense else y_means - coef @ means])
        segments = count_segments(X, 8 * coef.size, least=2 if X.size > 1 << 16 else 1)
        threads = threads_for(X.size * len(coef) // (2 if self.dense else 1))
        sums = residual_sums(X, Y, weights, shift, coef, out, segments, threads)
        pulls, totals, squares = sums[:, :-2], sums[:, -2], sums[:, -1]
        if not self.dense:
            pulls -= totals[:, None] * means
        return pulls, squares

    @cached_property
    def triangle(self) -> Array:
        """The R of the QR factorisation of [Z, T], whose accuracy does not hang on conditioning."""
        weight, shift, squares = self.moments
        if self.centred:  # A first column of ones takes out what rounding left of the means.
            shift, squares = np.r_[0, shift], np.r_[weight, squares]
        size, scale = len(shift), np.ldexp(1.0, -np.frexp(np.sqrt(squares))[1])
        segments = count_segments(self.X, 8 * size**2, least=2 if self.n > 8 * size else 1)
        require_memory(8 * (segments + 8) * size**2, "The factors of X", "Use fewer columns.")
        threads = threads_for(self.n * size**2 // 4)
        R = triangles(self.X, self.Y, self.weights, shift, scale, segments, threads)
        while segments > 1:
            segments = max(1, segments // 4)
            R = triangles(R, R[:, :0], None, np.zeros(size), np.ones(size), segments, threads)
        return (R / scale)[int(self.centred) :, int(self.centred) :]

    @cached_property
    def row_products(self) -> Array:
        """(X - means) (X - means)', without the weights."""
        require_memory(40 * self.n**2, "The products of the rows", "Use fewer rows.")
        means = self.moments.means[: self.d]
        if not self.dense:
            along = self.X @ means - means @ means / 2
            return gram(self.X.T.tocsr(), centred=False).products - along - along[:, None]
        products, step = np.zeros((self.n, self.n)), max(self.n, _BLOCK_VALUES // self.n)
        for start in range(0, self.d, step):
            block = c_ordered(self.X[:, start : start + step].T).astype(np.float64, copy=False)
            block -= means[start : start + step, None]
            products += gram(block, centred=False).products
        return products


def _require_finite(sums: Array) -> Array:
    if not np.isfinite(sums).all():
        raise ValueError("The weighted sums of squares overflow. Rescale X, y or sample_weight.")
    return sums
