"""The passes that validate an array."""

from libc.stdint cimport uint32_t, uint64_t

from fastml._kernels.loop cimport Loop
from fastml._kernels.rows cimport Rows
from simd.magnitudes cimport largest_noted, note_largest


cdef class _Largest(Loop):
    cdef Rows rows

    cdef void run(self, Py_ssize_t start, Py_ssize_t stop, int thread) noexcept nogil:
        if self.rows.single:
            note_largest(self.rows.floats + start, stop - start, <double*>self.scratch(thread))
        else:
            note_largest(self.rows.doubles + start, stop - start, <double*>self.scratch(thread))


def largest_magnitude(X, int threads):
    """The largest absolute value stored in X, or NaN if X holds one."""
    cdef _Largest loop = _Largest()
    loop.rows = Rows(X)
    loop.reserve(threads, sizeof(double))
    loop.execute(loop.rows.size, 1 << 16, threads)
    return largest_noted(loop, threads)


cdef class _Infinity(Loop):
    cdef Rows X
    cdef bint found

    cdef void run(self, Py_ssize_t start, Py_ssize_t stop, int thread) noexcept nogil:
        cdef const uint32_t* words = <const uint32_t*>self.X.floats
        cdef const uint64_t* pairs = <const uint64_t*>self.X.floats
        cdef Py_ssize_t i
        cdef int found = 0
        if self.X.single:
            for i in range(start, stop):
                found |= words[i] << 1 == 0xFF000000U
        else:
            for i in range(start, stop):
                found |= pairs[i] << 1 == 0xFFE0000000000000ULL
        if found:
            self.found = True


def has_infinity(X, int threads):
    cdef _Infinity loop = _Infinity()
    loop.X = Rows(X)
    loop.execute(loop.X.size, 1 << 16, threads)
    return loop.found
