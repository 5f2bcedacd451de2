# The largest absolute value of many, which is NaN if any of them is.

from cython cimport floating
from libc.math cimport INFINITY, NAN, fabs, isnan

from fastml._kernels.loop cimport Loop
from simd.vector cimport D_LANES, d_abs, d_at_most, d_lowest, d_max, d_splat, d_widen, vd


cdef inline double _larger(double a, double b) noexcept nogil:
    return b if isnan(b) or b > a else a


cdef inline void note_largest(
    const floating* values, Py_ssize_t count, double* largest
) noexcept nogil:
    cdef vd even = d_splat(0), odd = d_splat(0), a, b
    cdef unsigned every_lane = (1 << D_LANES) - 1, numbers = every_lane
    cdef Py_ssize_t i = 0
    cdef double found
    while i + 2 * D_LANES <= count:
        a = d_abs(d_widen(values + i))
        b = d_abs(d_widen(values + i + D_LANES))
        numbers &= d_at_most(a + b, d_splat(INFINITY))
        even = d_max(a, even)
        odd = d_max(b, odd)
        i += 2 * D_LANES
    found = -d_lowest(-d_max(even, odd)) if numbers == every_lane else NAN
    for i in range(i, count):
        found = _larger(found, fabs(values[i]))
    largest[0] = _larger(largest[0], found)


cdef inline double largest_noted(Loop loop, int threads) noexcept:
    """Each thread has kept its own at the start of its scratch."""
    cdef double largest = 0
    for thread in range(threads):
        largest = _larger(largest, (<double*>loop.scratch(thread))[0])
    return largest
