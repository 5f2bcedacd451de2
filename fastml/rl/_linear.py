"""Solve v = r + gamma P v, to within rounding, for a square P whose rows sum to at most 1.

Sweeps are fast where the chain mixes or drifts. Where it only diffuses, as along a line or over a
grid, they are slow but a sparse factorisation is small. So sweeps go first, until they stall.
"""

import itertools
import math
from collections.abc import Callable
from contextlib import suppress

import numpy as np
from scipy import sparse
from scipy.linalg import lapack
from scipy.sparse.linalg import bicgstab, splu

from fastml._core.inputs.arrays import Array, Matrix, as_doubles
from fastml._core.runtime.long_calls import interruptible
from fastml._core.runtime.memory import require_memory
from fastml._core.runtime.threads import serial_blas, threads_for
from fastml._kernels.backups import Sweeps
from fastml.rl._matrices import ROUNDING, row_sums

FEW_STATES = 128
# Sweeps have stalled if a whole `patience` of them shrinks the change by less than this.
PROGRESS = 10
_BATCH = 60
_EPSILON = np.finfo(np.float64).eps


def patience(P: Matrix) -> int:
    """About as many sweeps as a factorisation costs."""
    n_states = P.shape[1]
    return 20 + n_states // 25 if isinstance(P, np.ndarray) else 100 + 3 * math.isqrt(n_states)


class System:
    """The equations of one P, for any number of rewards. `direct` skips the sweeps."""

    def __init__(self, P: Matrix, gamma: float, direct: bool = False) -> None:
        self._P, self._gamma = P, gamma
        self.direct = direct or P.shape[0] <= FEW_STATES
        self._inverse: Callable[[Array], Array] | None = None

    def solve(self, rewards: Array, guess: Array | None = None) -> Array:
        values = None
        if not self.direct:
            values = self._iterate(rewards, rewards if guess is None else guess)
        if values is None:
            self.direct = True
            with serial_blas():
                self._inverse = self._inverse or self._factorise()
                values = self._inverse(rewards)
        if not np.isfinite(values).all():
            raise ValueError(
                "The process ends too rarely for float64 to tell how rarely. Use a lower gamma, "
                "or set its tiniest probabilities to 0."
            )
        return values + 0.0  # -0.0 would be printed with its sign

    def _iterate(self, rewards: Array, guess: Array) -> Array | None:
        P, before = self._P, math.inf
        may_end = row_sums(P).min() < 1 - 2 * ROUNDING
        sweeps = Sweeps(
            P,
            rewards[:, None],
            self._gamma,
            may_end,
            guess,
            np.zeros(len(guess)),
            threads_for(8 * P.size),
        )
        last, window = math.inf, 1 + patience(P) // _BATCH
        for batch in itertools.count():
            if (change := sweeps.follow(_BATCH, 0)) <= sweeps.noise:
                return sweeps.values
            # This near to rounding, the rate of a slow mode cannot be measured for a leap.
            if last / 2 < change < 1e6 * sweeps.noise:
                break
            if batch % window == 0:
                if not change < before / PROGRESS:
                    break
                before = change
            last = change
        return None if isinstance(P, np.ndarray) else self._krylov(rewards, sweeps.values)

    def _krylov(self, rewards: Array, guess: Array) -> Array | None:
        """For a few slow modes, as in weakly linked clusters, whose factors would be dense."""
        matrix, values = self._sparse_matrix(), guess
        with serial_blas(), np.errstate(all="ignore"):
            for _ in range(4):
                residual = rewards - matrix @ values
                if (size := np.abs(residual).max()) <= 16 * _EPSILON * np.abs(values).max():
                    return values
                step, failed = bicgstab(matrix, residual / size, rtol=1e-6, maxiter=100)
                if failed:
                    break
                values = values + size * step
        return None

    def _sparse_matrix(self) -> Matrix:
        return sparse.eye_array(self._P.shape[0], format="csr") - self._gamma * self._P

    def _factorise(self) -> Callable[[Array], Array]:
        P = self._P
        if not isinstance(P, np.ndarray) and P.shape[0] > FEW_STATES:
            with suppress(RuntimeError):  # singular
                # Fill-in can make even a few values slow.
                return interruptible(splu, 1 << 13)(self._sparse_matrix().tocsc()).solve
            return lambda rewards: np.full_like(rewards, np.nan)
        require_memory(8 * P.size, "Factorising P", "Make it sparse.")
        matrix = -self._gamma * as_doubles(P)
        matrix.flat[:: len(matrix) + 1] += 1
        factors, pivots, _ = interruptible(lapack.dgetrf)(matrix.T, overwrite_a=True)
        return lambda rewards: lapack.dgetrs(factors, pivots, rewards, trans=1)[0]
