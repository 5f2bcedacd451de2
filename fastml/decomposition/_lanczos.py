"""The leading eigenpairs of a positive semi-definite operator, by the block Lanczos method.

An orthonormal basis grows by a block of vectors a step. When it is full, it is cut back to the
best approximate eigenvectors (a thick restart). Vectors are rows here, and blocks are columns.
"""

import warnings
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
from scipy import linalg
from sklearn.exceptions import ConvergenceWarning

from fastml._core.inputs.arrays import Array
from fastml._core.runtime.long_calls import eigh
from fastml._core.runtime.memory import require_memory
from fastml.decomposition._products import product

Operator = Callable[[Array], Array]

_MOST_STEPS = 10_000
_EPSILON = np.finfo(np.float64).eps


def _without(block: Array, basis: Array) -> Array:
    """The part of a block that is orthogonal to a basis."""
    return block - product(basis.T, product(basis, block)) if len(basis) else block


def _qr(block: Array) -> tuple[Array, Array]:
    """By Cholesky's much quicker route, where that keeps Q orthonormal."""
    squares = block.T @ block
    extremes = np.linalg.eigvalsh(squares)[[0, -1]]
    if extremes[0] > max(extremes[1] / 1000, 1e-280):
        R = np.linalg.cholesky(squares).T
        return block @ np.linalg.inv(R), R
    return linalg.qr(block, mode="economic", check_finite=False)


def extend_basis(block: Array, basis: Array, rng: np.random.Generator) -> tuple[Array, Array]:
    """Orthonormal columns that extend `basis` to span `block`, and R of the block's own QR.

    Random directions make up for any that the block lacks.
    """
    block, triangle = _qr(block / (scale := np.abs(block).max() or 1))
    while True:
        block, R = _qr(_without(block, basis))
        if np.linalg.eigvalsh(R.T @ R)[0] > 0.25:
            return block, triangle * scale
        lost = np.abs(R.diagonal()) < 1e-8
        block[:, lost] = rng.standard_normal((len(block), lost.sum())) / len(block) ** 0.5


@dataclass(frozen=True)
class Lanczos:
    """A search for `count` eigenpairs of an operator on vectors of length `size`."""

    size: int
    count: int
    tol: float  # for a pair's residual, as a share of its eigenvalue
    rng: np.random.Generator
    block: int = 8
    steps: int | None = None  # if given, stop after this many, converged or not

    @property
    def capacity(self) -> int:
        return self.count + max(self.count, 96, 5 * self.block) + self.block

    @property
    def fits(self) -> bool:
        """Whether the basis is small beside the space. If not, a direct method is quicker."""
        return 2 * self.capacity <= self.size

    def solve(self, operator: Operator, resolution: float) -> tuple[Array, Array] | None:
        """The eigenvalues, falling, and their vectors; or None if the basis would not fit.

        Eigenvalues below `resolution` times the largest are sought again without the larger ones.
        """
        values, vectors = np.empty(0), np.empty((0, self.size))
        if not self.fits:
            return None
        while len(values) < self.count:
            noise = 1e4 * _EPSILON**2 * values.max(initial=0)
            found, rows = self._iterate(operator, vectors, noise)
            clear = (found >= resolution * found[0]) | (found[0] <= noise)
            if self.steps is None and self._may_hide_repeats(found[clear], noise):
                return replace(self, block=2 * self.block).solve(operator, resolution)
            values, vectors = np.append(values, found[clear]), np.vstack([vectors, rows[clear]])
        return values, vectors

    def _may_hide_repeats(self, values: Array, noise: float) -> bool:
        """A block finds at most its own width of an eigenvalue's copies."""
        first, last = values[: 1 - self.block], values[self.block - 1 :]
        margin = first * max(min(self.tol, 1e-6), 1e-10)
        return bool(((first - last <= margin) & (last - values[-1] > margin + noise)).any())

    def _iterate(self, operator: Operator, known: Array, noise: float) -> tuple[Array, Array]:
        """The leading pairs that are orthogonal to the `known` vectors."""
        count, width, capacity = self.count - len(known), self.block, self.capacity
        require_memory(16 * capacity * self.size, "The search for axes", "Ask for fewer.")
        whole = np.empty((len(known) + capacity, self.size))
        whole[: len(known)] = known
        basis, reduced = whole[len(known) :], np.zeros((capacity, capacity))
        block = extend_basis(self.rng.standard_normal((self.size, width)), known, self.rng)[0]
        # The image of a block lies in the basis from `coupled` on, and in the next block.
        used = coupled = 0
        for step in range(1, (self.steps or _MOST_STEPS) + 1):
            basis[used : used + width] = block.T
            used += width
            image = _without(np.asarray(operator(block), np.float64), known)
            overlaps = product(basis[coupled:used], image)
            reduced[used - width : used, coupled:used] = overlaps.T
            image -= product(basis[coupled:used].T, overlaps)
            block, R = extend_basis(image, whole[: len(known) + used], self.rng)
            coupled, last = used - width, step == (self.steps or _MOST_STEPS)
            if not (last or used + width > capacity or count < used <= 48):
                continue
            values, mixes = eigh(reduced[:used, :used])
            values, mixes = np.maximum(values[::-1], 0), mixes[:, ::-1]
            residuals = np.abs(R @ mixes[-width:, :count]).max(axis=0)
            if (residuals <= self.tol * values[:count] + 8 * _EPSILON * values[0] + noise).all():
                break
            if last and self.steps is None:
                message = f"The axes did not converge in {step} steps. Raise tol."
                warnings.warn(message, ConvergenceWarning, stacklevel=2)
            if used + width > capacity and not last:
                kept = count + (capacity - count) // 4
                basis[:kept] = product(basis[:used].T, mixes[:, :kept]).T
                reduced[:] = 0
                np.fill_diagonal(reduced[:kept], values[:kept])
                used, coupled = kept, 0
        return values[:count], product(basis[:used].T, mixes[:, :count]).T
