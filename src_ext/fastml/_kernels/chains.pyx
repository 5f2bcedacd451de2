"""Markov chains: random walks, and the stationary distribution of a small chain."""

from libc.stdint cimport uint64_t

from fastml._kernels.loop cimport Loop
from fastml._kernels.lottery cimport pick
from simd.draws cimport draw_uniform, mix

import numpy as np

cdef Py_ssize_t STEPS_A_CHUNK = 1 << 16


def running_sums(const double[::1] chances, const Py_ssize_t[::1] starts):
    """The cumulative sum within each row."""
    out = np.empty(chances.shape[0])
    cdef double[::1] sums = out
    cdef Py_ssize_t row, k
    cdef double total
    for row in range(starts.shape[0] - 1):
        total = 0
        for k in range(starts[row], starts[row + 1]):
            total += chances[k]
            sums[k] = total
    return out


cdef class _Walks(Loop):
    cdef const Py_ssize_t[::1] starts
    cdef const double[::1] sums
    cdef const int[::1] targets
    cdef Py_ssize_t[:, ::1] paths
    cdef uint64_t seed

    cdef void run(self, Py_ssize_t start, Py_ssize_t stop, int thread) noexcept nogil:
        cdef Py_ssize_t path, step, state
        cdef uint64_t stream
        for path in range(start, stop):
            stream, state = mix(mix(self.seed) + path), self.paths[path, 0]
            for step in range(1, self.paths.shape[1]):
                if step % STEPS_A_CHUNK == 0 and self.interrupted(thread):
                    return
                state = self.targets[pick(
                    &self.sums[0], self.starts[state], self.starts[state + 1], draw_uniform(&stream)
                )]
                self.paths[path, step] = state


def walk(lottery, Py_ssize_t[:, ::1] paths, uint64_t seed, int threads):
    """Fill each path from its first state, on a random stream of its own."""
    cdef _Walks loop = _Walks()
    loop.starts, loop.sums, loop.targets = lottery
    loop.paths, loop.seed = paths, seed
    loop.execute(paths.shape[0], 1 + STEPS_A_CHUNK // paths.shape[1], threads)


def stationary_weights(double[:, ::1] P):
    """A multiple of an irreducible chain's stationary distribution. P is overwritten.

    This is the elimination of Grassmann, Taksar and Heyman. It never subtracts, so even the
    smallest probabilities keep their digits.
    """
    cdef Py_ssize_t i, j, k, n = P.shape[0]
    cdef double total, share
    out = np.zeros(n)
    cdef double[::1] weights = out, leaving = np.zeros(n)
    with nogil:
        for k in range(n - 1, 0, -1):
            for j in range(k):
                leaving[k] += P[k, j]
            for j in range(k if leaving[k] else 0):
                P[k, j] /= leaving[k]
            for i in range(k):
                share = P[i, k]
                for j in range(k if share else 0):
                    P[i, j] += share * P[k, j]
        weights[0] = 1
        for k in range(1, n):
            total = 0
            for i in range(k):
                total += weights[i] * P[i, k]
            if total > leaving[k]:
                # The largest weight stays at 1, since the ratios may pass the range of a double.
                for i in range(k):
                    weights[i] *= leaving[k] / total
                weights[k] = 1
            elif total:
                weights[k] = total / leaving[k]
    return out
