"""The pass that validates an array."""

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
