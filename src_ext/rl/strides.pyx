"""The vector loops over a run of states: an expected value, a sweep's step, and a row's total."""

from libc.math cimport INFINITY, NAN, fabs

from fastml._kernels.loop cimport Loop
from simd.vector cimport (
    D_LANES,
    d_abs,
    d_load,
    d_load_first,
    d_lowest,
    d_madd,
    d_max,
    d_min,
    d_splat,
    d_store,
    d_sum,
    vd,
)

import numpy as np


cdef double dot(const double* a, const double* b, Py_ssize_t count) noexcept nogil:
    cdef vd sums[4]
    cdef Py_ssize_t k, j = 0
    cdef int rest
    for k in range(4):
        sums[k] = d_splat(0)
    while j + 4 * D_LANES <= count:
        for k in range(4):
            sums[k] = d_madd(d_load(a + j), d_load(b + j), sums[k])
            j += D_LANES
    while j < count:
        rest = min(count - j, <Py_ssize_t>D_LANES)
        sums[0] = d_madd(d_load_first(a + j, rest), d_load_first(b + j, rest), sums[0])
        j += D_LANES
    return d_sum((sums[0] + sums[1]) + (sums[2] + sums[3]))


cdef Tally publish(
    const double* fresh, double* stale, double* steps, Py_ssize_t count
) noexcept nogil:
    cdef Py_ssize_t j, whole = count - count % D_LANES
    cdef vd value, d, e, largest, dd, de, ee
    cdef vd lowest = d_splat(INFINITY), highest = d_splat(-INFINITY)
    cdef double step, turn
    largest = dd = de = ee = d_splat(0)
    for j from 0 <= j < whole by D_LANES:
        value = d_load(fresh + j)
        d = value - d_load(stale + j)
        e = d - d_load(steps + j)
        d_store(stale + j, value)
        d_store(steps + j, d)
        lowest, highest = d_min(d, lowest), d_max(d, highest)
        largest = d_max(d_abs(value), largest)
        dd, de, ee = d_madd(d, d, dd), d_madd(d, e, de), d_madd(e, e, ee)
    cdef Tally tally = Tally(
        0, -d_lowest(-largest), d_lowest(lowest), -d_lowest(-highest),
        d_sum(dd), d_sum(de), d_sum(ee),
    )
    for j in range(whole, count):
        step = fresh[j] - stale[j]
        turn, stale[j], steps[j] = step - steps[j], fresh[j], step
        tally.lowest, tally.highest = min(tally.lowest, step), max(tally.highest, step)
        tally.largest = max(tally.largest, fabs(fresh[j]))
        tally.dd += step * step
        tally.de += step * turn
        tally.ee += turn * turn
    tally.change = max(tally.highest, -tally.lowest)
    return tally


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
