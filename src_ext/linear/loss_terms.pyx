"""A loss and its derivatives at each of many scores."""

from libc.string cimport memcpy

from fastml._kernels.loop cimport Loop
from linear.losses cimport Loss, VectorTerms, read_loss, vector_terms
from simd.vector cimport D_LANES, d_load_first


cdef class _Terms(Loop):
    cdef Loss loss
    cdef const double[::1] y, scores
    cdef double[:, ::1] out

    cdef void run(self, Py_ssize_t start, Py_ssize_t stop, int thread) noexcept nogil:
        cdef Py_ssize_t i
        for i from start <= i <= stop - D_LANES by D_LANES:
            _fill(self, i, D_LANES)
        if i < stop:
            _fill(self, i, stop - i)


cdef inline void _fill(_Terms loop, Py_ssize_t i, int lanes) noexcept nogil:
    cdef VectorTerms terms = vector_terms(
        loop.loss, d_load_first(&loop.y[i], lanes), d_load_first(&loop.scores[i], lanes), lanes
    )
    memcpy(&loop.out[0, i], &terms.value, 8 * lanes)
    memcpy(&loop.out[1, i], &terms.gradient, 8 * lanes)
    memcpy(&loop.out[2, i], &terms.hessian, 8 * lanes)


def fill_terms(
    loss, const double[::1] y, const double[::1] scores, double[:, ::1] out, int threads
):
    """Write the values, gradients and Hessians to the three rows of `out`."""
    cdef _Terms loop = _Terms()
    loop.loss, loop.y, loop.scores, loop.out = read_loss(loss), y, scores, out
    loop.execute(len(y), 1 << 13, threads)
