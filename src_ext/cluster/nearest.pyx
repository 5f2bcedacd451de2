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


cdef class _Label(_Pass):
    cdef void run(self, Py_ssize_t start, Py_ssize_t stop, int thread) noexcept nogil:
        cdef Py_ssize_t row
        for row in range(start, stop):
            self.labels[row] = settle(
                self.X, row, &self.centres[0, 0], self.squared_norms, self.centres.shape[0],
                NULL, 0, 0,
            )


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


def fill_labels(X, centres, labels, int threads):
    """Write each row's nearest centre. For more than a few rows, `assign.Assigner` is faster."""
    cdef _Label loop = _Label(X, centres, labels)
    loop.execute(loop.X.count, rows_for(loop.X, 1 << 18, len(centres)), threads)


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
