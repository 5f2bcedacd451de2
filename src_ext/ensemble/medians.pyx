"""The weighted median of each column, without sorting it. A column takes a lane."""

from libc.math cimport INFINITY
from libc.string cimport memcpy

from fastml._kernels.loop cimport Loop
from simd.vector cimport (
    D_LANES,
    d_at_most,
    d_if_less,
    d_load_first,
    d_max,
    d_min,
    d_splat,
    first_lanes,
    vd,
)


cdef inline vd _median(
    const vd* values, const double* weights, Py_ssize_t count, double half
) noexcept nogil:
    """A bisection whose ends move to values, so that each step rules out at least one."""
    cdef vd low = d_splat(INFINITY), high = d_splat(-INFINITY), none = d_splat(0)
    cdef vd middle, weight, below, above
    cdef Py_ssize_t j, _step
    for j in range(count):
        low, high = d_min(values[j], low), d_max(values[j], high)
    for _step in range(count):
        if d_at_most(high, low) == first_lanes(D_LANES):
            break
        middle = d_max(d_splat(0.5) * low + d_splat(0.5) * high, low)
        middle = d_if_less(middle, high, middle, low)
        weight, below, above = none, low, high
        for j in range(count):
            weight = weight + d_if_less(middle, values[j], none, d_splat(weights[j]))
            below = d_max(d_if_less(middle, values[j], low, values[j]), below)
            above = d_min(d_if_less(middle, values[j], values[j], high), above)
        low = d_if_less(weight, d_splat(half), above, low)
        high = d_if_less(weight, d_splat(half), high, below)
    return high


cdef class _Medians(Loop):
    cdef const double[:, ::1] values
    cdef const double[::1] weights
    cdef double[::1] out

    cdef void run(self, Py_ssize_t start, Py_ssize_t stop, int thread) noexcept nogil:
        cdef vd* tile = <vd*>self.scratch(thread)
        cdef Py_ssize_t first, j, lanes, count = self.weights.shape[0]
        cdef double total = 0
        cdef vd median
        for j in range(count):
            total += self.weights[j]
        for first from start <= first < stop by D_LANES:
            lanes = min(stop - first, <Py_ssize_t>D_LANES)
            for j in range(count):
                tile[j] = d_load_first(&self.values[j, first], lanes)
            median = _median(tile, &self.weights[0], count, total / 2)
            memcpy(&self.out[first], &median, 8 * lanes)


def fill_medians(
    const double[:, ::1] values, const double[::1] weights, double[::1] out, int threads
):
    """The least value with half the weight at or below it, of each column's first len(weights)."""
    cdef _Medians loop = _Medians()
    loop.values, loop.weights, loop.out = values, weights, out
    loop.reserve(threads, 8 * D_LANES * weights.shape[0])
    loop.execute(values.shape[1], 256, threads)
