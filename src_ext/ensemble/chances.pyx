"""Class probabilities from a matrix of scores."""

from libc.string cimport memcpy

from fastml._kernels.loop cimport Loop, carve
from linear.links cimport many_classes, two_classes
from simd.vector cimport D_LANES


cdef class _Chances(Loop):
    cdef const double[:, ::1] scores
    cdef double[:, ::1] out
    cdef Py_ssize_t area

    cdef void run(self, Py_ssize_t start, Py_ssize_t stop, int thread) noexcept nogil:
        # The links work on whole vectors, so they are given padded copies.
        cdef char* memory = <char*>self.scratch(thread)
        cdef double* scores = <double*>carve(&memory, self.area)
        cdef double* out = <double*>carve(&memory, 2 * self.area)
        cdef Py_ssize_t count = stop - start, outputs = self.scores.shape[1]
        memcpy(scores, &self.scores[start, 0], 8 * count * outputs)
        if outputs == 1:
            two_classes(scores, count, False, out)
        else:
            many_classes(scores, count, outputs, False, False, out)
        memcpy(&self.out[start, 0], out, 8 * count * self.out.shape[1])


def fill_chances(const double[:, ::1] scores, double[:, ::1] out, int threads):
    """Each row's softmax. One score stands for two classes, and favours the second."""
    cdef _Chances loop = _Chances()
    cdef Py_ssize_t chunk = min(1 + 1024 // scores.shape[1], scores.shape[0])
    loop.scores, loop.out, loop.area = scores, out, 8 * (chunk * scores.shape[1] + D_LANES)
    loop.reserve(threads, 3 * loop.area + 128)
    loop.execute(scores.shape[0], chunk, threads)
