"""Expectation-maximisation: one pass over the rows sums statistics, and a small solve follows."""

from functools import cached_property
from typing import NamedTuple

import numpy as np

from fastml._core.dask.blocks import add_each, mapped, merged
from fastml._core.inputs.arrays import Array, Matrix
from fastml._core.maths.gaussians import Gaussians
from fastml._core.maths.gram import Gram, count_segments, gram
from fastml._core.runtime.memory import require_memory
from fastml._core.runtime.progress import Iterations
from fastml._core.runtime.threads import serial_blas, threads_for
from fastml._kernels.gaussians import gather_statistics
from fastml.mixture._components import Components, regularised

# A component with no rows keeps this much mass, and so its mean and a finite log weight.
_LEAST_MASS = 10 * np.finfo(float).eps
# A variance is not taken as the difference of two numbers that are this many times larger.
_MOST_CANCELLATION = 1e4
# Each recount starts from means that are better by many digits, so a few always suffice.
_MOST_RECOUNTS = 4
_TILE_BYTES = 256  # for each column, in each thread
_BUSY_THREADS, _SEGMENT_ROWS, _TOTALS_BYTES = 16, 256, 1 << 29


class Statistics(NamedTuple):
    """Of each component's share of the rows. Its mean is its centre plus its shift."""

    masses: Array
    centres: Array
    shifts: Array
    spreads: Array  # about the means: (k, d) variances, or (k, d, d) covariances

    @property
    def variances(self) -> Array:
        return self.spreads if self.spreads.ndim == 2 else self.spreads.diagonal(0, 1, 2)


class Run(NamedTuple):
    components: Components
    bound: float
    costs: list[float]
    converged: bool


def require_room(k: int, d: int, n_bytes: int) -> None:
    require_memory(
        n_bytes,
        f"Fitting {k:,} components in {d:,} columns",
        "Use fewer of either. Of the covariance types, 'diag' and 'spherical' take least.",
    )


def _sum_shares(
    X: Matrix,
    weights: Array | None,
    gaussians: Gaussians,
    centres: Array,
    hard: bool,
    crossed: bool,
) -> tuple[float, Array, Array, Array]:
    """The log-likelihood, and each component's mass, and sums and products about its centre."""
    k, d = centres.shape
    n, n_bytes = X.shape[0], 8 * k * (d + 8) * (d + 8 if crossed else 3)
    # A segment must have enough rows to repay clearing and adding up its totals.
    least_rows = max(_SEGMENT_ROWS, 2 * d * crossed)
    wanted = min(_BUSY_THREADS, n // least_rows, _TOTALS_BYTES // n_bytes)
    segments = count_segments(X, n_bytes, max(wanted, 1))
    threads = min(segments, threads_for(n * (gaussians.row_cost + n_bytes // 128)))
    require_room(k, d, (segments + 5) * n_bytes + threads * _TILE_BYTES * d)
    return gather_statistics(X, weights, gaussians, centres, hard, crossed, segments, threads)


class Problem:
    """Weighted rows, and the kind of covariances to fit to them."""

    def __init__(self, X: Matrix, weights: Array | None, kind: str, reg: float) -> None:
        if weights is not None:
            weights = mapped(np.divide, weights, weights.max())
        self.X, self.weights, self.kind, self.reg = X, weights, kind, reg
        self._total = X.shape[0] if weights is None else float(weights.sum())
        # Tied covariances need only each component's variances, unless `_pooled` finds otherwise.
        self._crossed = kind == "full"

    def expect(self, gaussians: Gaussians, hard: bool) -> tuple[float, Statistics]:
        """The mean log-likelihood, and the statistics from which `maximise` takes a step."""
        centres = gaussians.means
        for _ in range(_MOST_RECOUNTS):
            likelihood, found = self._gather(gaussians, hard, centres)
            if not (found.shifts**2 > _MOST_CANCELLATION * (found.variances + self.reg)).any():
                break
            centres = centres + found.shifts
        if self.kind == "tied" and not self._crossed and self._cancels_when_pooled(found):
            self._crossed = True
            likelihood, found = self._gather(gaussians, hard, centres)
        return likelihood / self._total, found

    def maximise(self, found: Statistics) -> Components:
        weights, spreads = found.masses / found.masses.sum(), found.spreads
        if self.kind == "tied":
            spreads = self._pooled(found, weights)
        elif self.kind == "spherical":
            spreads = spreads.mean(axis=1)
        return regularised(self.kind, weights, found.centres + found.shifts, spreads, self.reg)

    def _gather(self, gaussians: Gaussians, hard: bool, centres: Array) -> tuple[float, Statistics]:
        arguments = self.weights, gaussians, centres, hard, self._crossed
        likelihood, masses, sums, products = merged(_sum_shares, add_each, self.X, *arguments)
        masses = masses + _LEAST_MASS
        shifts = sums / masses[:, None]
        if self._crossed:
            spreads = np.where(
                np.tri(centres.shape[1], dtype=bool), products, products.swapaxes(1, 2)
            )
            spreads /= masses[:, None, None]
            spreads -= shifts[:, :, None] * shifts[:, None, :]
        else:
            spreads = products / masses[:, None] - shifts**2
        return likelihood, Statistics(masses, centres, shifts, spreads)

    @cached_property
    def _overall(self) -> Gram:
        return gram(self.X, self.weights)

    def _cancels_when_pooled(self, found: Statistics) -> bool:
        within = np.einsum("k,kj->j", found.masses, found.variances + self.reg)
        return bool((self._overall.products.diagonal() > _MOST_CANCELLATION * within).any())

    def _pooled(self, found: Statistics, weights: Array) -> Array:
        """The covariance within components, which is that of all rows less that of the means."""
        if found.spreads.ndim == 3:
            return np.einsum("k,kij->ij", weights, found.spreads)
        gaps = found.centres - self._overall.means + found.shifts
        gaps = (gaps - np.einsum("k,kj->j", weights, gaps)) * np.sqrt(weights)[:, None]
        with serial_blas():
            return self._overall.products / self._overall.weight - gaps.T @ gaps


def run_em(
    problem: Problem,
    components: Components,
    bound: float,
    *,
    tol: float,
    hard: bool,
    iterations: Iterations,
) -> Run:
    """Iterate until the mean log-likelihood, which was last `bound`, changes by under `tol`."""
    converged = False
    for _ in range(iterations.limit):
        iterations.begin()
        previous, (bound, found) = bound, problem.expect(components.gaussians(), hard)
        components = problem.maximise(found)
        converged = abs(bound - previous) < tol
        fitted = components.attributes(np.float64) if iterations.watched else {}
        if iterations.end(-bound, **fitted) or converged:
            break
    return Run(components, bound, iterations.finish_run(), converged)
