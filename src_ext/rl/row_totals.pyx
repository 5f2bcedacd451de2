"""Check a dense matrix of probabilities in one pass."""

from libc.math cimport NAN

from fastml._kernels.loop cimport Loop
from simd.vector cimport D_LANES, d_load, d_load_first, d_lowest, d_min, d_splat, d_sum, vd

import numpy as np


cdef class _Totals(Loop):
    cdef const double[:, ::1] P
    cdef double[::1] out

    cdef void run(self, Py_ssize_t start, Py_ssize_t stop, int thread) noexcept nogil:
        cdef Py_ssize_t row, j, width = self.P.shape[1]
        cdef const double* chances
        cdef vd a, b, total, least
        for row in range(start, stop):
            chances, j = &self.P[row, 0], 0
            total = least = d_splat(0)
            while j + 2 * D_LANES <= width:
                a, b = d_load(chances + j), d_load(chances + j + D_LANES)
                total, least = total + (a + b), d_min(least, d_min(a, b))
                j += 2 * D_LANES
            while j < width:
                a = d_load_first(chances + j, min(width - j, <Py_ssize_t>D_LANES))
                total, least = total + a, d_min(least, a)
                j += D_LANES
            self.out[row] = NAN if d_lowest(least) < 0 else d_sum(total)


def row_totals(P, int threads):
    """Each row's sum, or NaN if it has a negative entry."""
    cdef _Totals loop = _Totals()
    out = np.empty(len(P))
    loop.P, loop.out = P, out
    loop.execute(len(P), 1 + (1 << 16) // P.shape[1], threads)
    return out
