"""Blocks of distances from a user's metric, compiled to a C function."""

from distance.row_metric cimport RowMetric
from fastml._kernels.loop cimport Loop


cdef class _Block(Loop):
    cdef RowMetric metric
    cdef const double[:, ::1] Q, X
    cdef double[:, ::1] out
    cdef Py_ssize_t strip, strips

    cdef void run(self, Py_ssize_t start, Py_ssize_t stop, int thread) noexcept nogil:
        cdef Py_ssize_t task, query, first
        for task in range(start, stop):
            if self.interrupted(thread):
                return
            query, first = task // self.strips, task % self.strips * self.strip
            self.metric(
                &self.Q[query, 0], &self.X[first, 0],
                min(self.strip, self.X.shape[0] - first), self.X.shape[1],
                &self.out[query, first],
            )


def fill_block(
    size_t address, const double[:, ::1] Q, const double[:, ::1] X, double[:, ::1] out, int threads
):
    """Write the distance from each query to each row, by the RowMetric at `address`."""
    cdef _Block loop = _Block()
    loop.metric, loop.Q, loop.X, loop.out = <RowMetric>address, Q, X, out
    # A user's metric may take milliseconds, so Ctrl-C is looked for every few pairs.
    loop.strip = min(1 + 1024 // X.shape[1], 64)
    loop.strips = (X.shape[0] + loop.strip - 1) // loop.strip
    loop.execute(Q.shape[0] * loop.strips, 8, threads)
