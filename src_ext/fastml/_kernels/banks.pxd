from fastml._kernels.loop cimport Loop
from fastml._kernels.rows cimport Rows

cdef enum:
    BLOCK_ROWS = 96   # the most queries that `fill` takes: whole tiles, and whole vectors
    PACKED_ROWS = 16  # what `pack` starts at a multiple of
    STRIP = 64        # whole panels on every build


cdef class Bank(Loop):
    cdef Rows X
    cdef Py_ssize_t capacity, count
    cdef Py_ssize_t least_strip, work_bytes, pack_bytes
    cdef bint costly  # whether a value takes much longer to compute than to store
    cdef const Py_ssize_t* held

    cdef void hold(self, const Py_ssize_t* rows, Py_ssize_t count) noexcept nogil
    cdef void pack(self, Py_ssize_t start, Py_ssize_t stop, char* work) noexcept nogil
    cdef void fill(
        self, Rows Q, const Py_ssize_t* queries, Py_ssize_t height,
        Py_ssize_t first, Py_ssize_t width, char* work, double* out, Py_ssize_t stride,
    ) noexcept nogil
