"""Exact distances from rows to centres, with nothing to set up."""

from cluster.settle cimport settle
from distance.points cimport Norm, squared_distance, squared_norm
from fastml._kernels.loop cimport Loop
from fastml._kernels.rows cimport Rows, rows_for


cdef class _Pass(Loop):
    cdef Rows X
    cdef const double[:, ::1] centres
    cdef int[::1] labels
    cdef Norm* squared_norms

    def __init__(self, X, const double[:, ::1] centres, int[::1] labels):
        self.X, self.centres, self.labels = Rows(X), centres, labels
        self.squared_norms = <Norm*>self.allocate(sizeof(Norm) * centres.shape[0])
        if self.X.sparse:
            for j in range(centres.shape[0]):
                self.squared_norms[j] = squared_norm(&centres[j, 0], self.X.width)


cdef class _Table(Loop):
    """A centre at a time: finding its norm brings it into the cache, for sparse rows to read."""

    cdef Rows X
    cdef const double[:, ::1] centres
    cdef double[:, ::1] out

    cdef void run(self, Py_ssize_t start, Py_ssize_t stop, int thread) noexcept nogil:
        cdef Py_ssize_t c, row
        cdef Norm norm = Norm(0, 0)
        for c in range(start, stop):
            if self.X.sparse:
                norm = squared_norm(&self.centres[c, 0], self.X.width)
            for row in range(self.X.count):
                self.out[c, row] = squared_distance(&self.centres[c, 0], norm, self.X, row)


cdef class _Descend(_Pass):
    cdef const int[:, ::1] branches

    cdef void run(self, Py_ssize_t start, Py_ssize_t stop, int thread) noexcept nogil:
        cdef Py_ssize_t row, node
        for row in range(start, stop):
            node = 0
            while node >= 0:
                node = self.branches[node, settle(
                    self.X, row, &self.centres[2 * node, 0], self.squared_norms + 2 * node, 2,
                    NULL, 0, 0,
                )]
            self.labels[row] = <int>~node


cdef class _Measure(_Pass):
    cdef double[::1] out

    cdef void run(self, Py_ssize_t start, Py_ssize_t stop, int thread) noexcept nogil:
        cdef Py_ssize_t row, j
        for row in range(start, stop):
            j = self.labels[row]
            self.out[row] = squared_distance(
                &self.centres[j, 0], self.squared_norms[j], self.X, row
            )


def fill_table(X, centres, out, int threads):
    """Write each centre's squared distance to each row. For many rows, `Assigner` is faster."""
    cdef _Table loop = _Table()
    loop.X, loop.centres, loop.out = Rows(X), centres, out
    loop.execute(len(centres), 1 + (1 << 15) // (loop.X.size + loop.X.width), threads)


def fill_leaves(X, centres, branches, labels, int threads):
    """Write each row's leaf of a binary tree, taking the nearer of a node's two centres.

    Node i has centres 2i and 2i + 1. A branch is a node's number, or a label's complement.
    """
    cdef _Descend loop = _Descend(X, centres, labels)
    loop.branches = branches
    loop.execute(loop.X.count, rows_for(loop.X, 1 << 18, 8), threads)


def fill_distances(X, centres, labels, double[::1] out, int threads):
    """Write each row's squared distance to the centre that labels it."""
    cdef _Measure loop = _Measure(X, centres, labels)
    loop.out = out
    loop.execute(loop.X.count, rows_for(loop.X, 1 << 16, 1), threads)
