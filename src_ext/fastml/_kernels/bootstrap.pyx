"""Drawing rows with replacement."""

cimport cython
from libc.stdint cimport uint64_t
from libc.string cimport memset

from fastml._kernels.loop cimport Loop
from simd.draws cimport draw_uniform, mix

import numpy as np


@cython.final
cdef class Bootstrap(Loop):
    """Samples of `n_draws` rows, each row with a chance in proportion to its weight."""

    cdef Py_ssize_t n_rows, n_draws
    cdef bint weighted
    cdef const double[::1] cumulative
    cdef const Py_ssize_t[::1] guide  # where to start looking, for each of n_rows equal intervals
    cdef const uint64_t[::1] seeds
    cdef double[:, ::1] counts

    def __init__(self, Py_ssize_t n_rows, Py_ssize_t n_draws, weights):
        self.n_rows, self.n_draws, self.weighted = n_rows, n_draws, weights is not None
        if self.weighted:
            cumulative = np.cumsum(weights)
            self.cumulative = cumulative = cumulative / cumulative[n_rows - 1] * n_rows
            self.guide = np.searchsorted(cumulative, np.arange(n_rows), side="right")

    cdef inline Py_ssize_t _draw(self, uint64_t* counter) noexcept nogil:
        cdef double point = draw_uniform(counter) * self.n_rows
        cdef Py_ssize_t row = <Py_ssize_t>point
        if self.weighted:
            row = self.guide[row]
            while self.cumulative[row] <= point:
                row += 1
        return row

    cdef void run(self, Py_ssize_t start, Py_ssize_t stop, int thread) noexcept nogil:
        cdef uint64_t counter = mix(~self.seeds[start])
        cdef unsigned char* tallies = <unsigned char*>self.scratch(thread)
        cdef double* counts = &self.counts[start, 0]
        cdef Py_ssize_t i, row
        memset(counts, 0, self.n_rows * sizeof(double))
        # Bytes stay in the cache, and seldom overflow.
        for i in range(self.n_draws):
            row = self._draw(&counter)
            tallies[row] += 1
            if not tallies[row]:
                counts[row] += 256
            if i & 0xFFFFF == 0xFFFFF and self.interrupted(thread):
                break
        for row in range(self.n_rows):
            counts[row] += tallies[row]
        memset(tallies, 0, self.n_rows)

    def count(self, seeds, counts, int threads):
        """Write how often each seed's sample has each row."""
        self.seeds, self.counts = seeds, counts
        self._buffers.clear()
        self.reserve(threads, self.n_rows)
        self.execute(len(seeds), 1, threads)

    def rows(self, uint64_t seed):
        """One seed's sample, in the order drawn."""
        sample = np.empty(self.n_draws, np.intc)
        cdef int[::1] out = sample
        cdef uint64_t counter = mix(~seed)
        cdef Py_ssize_t i
        for i in range(self.n_draws):
            out[i] = self._draw(&counter)
        return sample
