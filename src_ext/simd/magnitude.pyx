"""The pass that validates an array."""

from cython cimport floating
from libc.math cimport INFINITY, NAN, fabs, isnan

from fastml._kernels.loop cimport Loop
from fastml._kernels.rows cimport Rows
from simd.vector cimport D_LANES, d_abs, d_at_most, d_lowest, d_max, d_splat, d_widen, vd


cdef inline double _largest(const floating* values, Py_ssize_t count) noexcept nogil:
    cdef vd even = d_splat(0), odd = d_splat(0), a, b
    cdef unsigned every_lane = (1 << D_LANES) - 1, numbers = every_lane
    cdef Py_ssize_t i = 0
    cdef double largest
    while i + 2 * D_LANES <= count:
        a = d_abs(d_widen(values + i))
        b = d_abs(d_widen(values + i + D_LANES))
        numbers &= d_at_most(a + b, d_splat(INFINITY))
        even = d_max(a, even)
        odd = d_max(b, odd)
        i += 2 * D_LANES
    largest = -d_lowest(-d_max(even, odd))
    for i in range(i, count):
        if isnan(values[i]):
            return NAN
        largest = max(largest, fabs(values[i]))
    return largest if numbers == every_lane else NAN


cdef class _Largest(Loop):
    cdef Rows rows

    cdef void run(self, Py_ssize_t start, Py_ssize_t stop, int thread) noexcept nogil:
        cdef double* largest = <double*>self.scratch(thread)
        cdef double found
        if self.rows.single:
            found = _largest(self.rows.floats + start, stop - start)
        else:
            found = _largest(self.rows.doubles + start, stop - start)
        if isnan(found) or found > largest[0]:
            largest[0] = found


def largest_magnitude(X, int threads):
    """The largest absolute value stored in X, or NaN if X holds one."""
    cdef _Largest loop = _Largest()
    cdef double largest = 0, found
    loop.rows = Rows(X)
    loop.reserve(threads, sizeof(double))
    loop.execute(loop.rows.size, 1 << 16, threads)
    for thread in range(threads):
        found = (<double*>loop.scratch(thread))[0]
        if isnan(found) or found > largest:
            largest = found
    return largest
