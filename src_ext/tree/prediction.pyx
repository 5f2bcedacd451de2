"""The leaves that rows reach."""

from fastml._kernels.rows cimport Rows, read_row

import numpy as np


cdef class Predictor:
    cdef const int[::1] left, right, feature, codes
    cdef const double[::1] threshold
    cdef const unsigned char[::1] missing_left
    cdef const double[:, ::1] value
    cdef const Py_ssize_t[::1] starts, code_starts

    def __init__(self, trees):
        self.left, self.right, self.feature = trees.left, trees.right, trees.feature
        self.threshold, self.value = trees.threshold, trees.value
        self.missing_left = trees.missing_left.view(np.uint8)
        self.starts, self.code_starts, self.codes = trees.starts, trees.code_starts, trees.codes

    cdef Py_ssize_t leaf(self, const double* row, Py_ssize_t root) noexcept nogil:
        cdef Py_ssize_t i, node = root
        cdef double x
        cdef bint left
        while self.left[node] >= 0:
            x = row[self.feature[node]]
            left = x <= self.threshold[node] and self.code_starts[node] == self.code_starts[node + 1]
            for i in range(self.code_starts[node], self.code_starts[node + 1]):
                left |= self.codes[i] == x
            if x != x:
                left = self.missing_left[node]
            node = root + (self.left[node] if left else self.right[node])
        return node

    def add(self, X, double[:, ::1] out, Py_ssize_t n_trees, int threads):
        cdef Rows rows = Rows(X)
        cdef double[::1] row = np.empty(rows.width)
        cdef Py_ssize_t i, t, j, node, width = self.value.shape[1]
        for i in range(rows.count):
            read_row(rows, i, &row[0])
            for t in range(n_trees):
                node = self.leaf(&row[0], self.starts[t])
                for j in range(width):
                    out[i, t * width % out.shape[1] + j] += self.value[node, j]

    def find(self, X, Py_ssize_t[:, ::1] out, int threads):
        cdef Rows rows = Rows(X)
        cdef double[::1] row = np.empty(rows.width)
        cdef Py_ssize_t i, t
        for i in range(rows.count):
            read_row(rows, i, &row[0])
            for t in range(out.shape[1]):
                out[i, t] = self.leaf(&row[0], self.starts[t]) - self.starts[t]

    def depths(self):
        cdef int[::1] depths = np.zeros(self.left.shape[0], np.intc)
        cdef Py_ssize_t t, node
        for t in range(self.starts.shape[0] - 1):
            for node in range(self.starts[t], self.starts[t + 1]):
                if self.left[node] >= 0:
                    depths[self.starts[t] + self.left[node]] = depths[node] + 1
                    depths[self.starts[t] + self.right[node]] = depths[node] + 1
        return np.asarray(depths)

    def paths(self, const Py_ssize_t[:, ::1] leaves):
        starts, left, right = np.asarray(self.starts), np.asarray(self.left), np.asarray(self.right)
        roots, splits = np.repeat(starts[:len(starts) - 1], np.diff(starts)), np.flatnonzero(left >= 0)
        parent = np.full(len(left), -1)
        parent[(roots + left)[splits]] = parent[(roots + right)[splits]] = splits
        reached = np.asarray(leaves) + starts[:len(starts) - 1]
        ends = np.cumsum(self.depths()[reached] + 1)
        cdef Py_ssize_t[::1] parents = parent, last = ends, found = reached.ravel()
        cdef Py_ssize_t[::1] nodes = np.empty(ends.max(), np.intp)
        cdef Py_ssize_t i, at, node
        for i in range(found.shape[0]):
            at, node = last[i], found[i]
            while node >= 0:
                at -= 1
                nodes[at], node = node, parents[node]
        return np.asarray(nodes), np.append(0, ends)[::leaves.shape[1]].copy()
