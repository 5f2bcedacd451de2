"""Disjoint sets of rows: copies, the pieces of a spanning tree, and the nodes of a hierarchy."""

from cpython.exc cimport PyErr_CheckSignals
from libc.math cimport INFINITY
from libc.stdint cimport uint32_t, uint64_t
from libc.string cimport memcmp, memcpy

from cluster.disjoint_sets cimport find_root

import numpy as np


def first_copies(rows):
    """For each row of a C-ordered float matrix, the first that has the same bits."""
    cdef const uint32_t[:, ::1] X = rows.view(np.uint32)
    cdef Py_ssize_t row, j, place, width = X.shape[1]
    cdef int bits = (2 * len(X)).bit_length()
    cdef Py_ssize_t[::1] table = np.full(1 << <object>bits, -1, np.intp)
    cdef Py_ssize_t[::1] firsts = np.empty(len(X), np.intp)
    cdef uint64_t key, word = 0, odd = 0x9E3779B97F4A7C15ULL
    with nogil:
        for row in range(X.shape[0]):
            key = X[row, width - 1] * odd
            for j in range(width // 2):
                memcpy(&word, &X[row, 2 * j], 8)
                key = (key ^ key >> 29 ^ word ^ word >> 32) * odd
            place = key >> (64 - bits)
            while table[place] >= 0 and memcmp(&X[table[place], 0], &X[row, 0], 4 * width):
                place = (place + 1) & (table.shape[0] - 1)
            if table[place] < 0:
                table[place] = row
            firsts[row] = table[place]
    return np.asarray(firsts)


def number_merges(Py_ssize_t count, const Py_ssize_t[:, ::1] pairs, const double[::1] heights):
    """SciPy's Z, from merges that name a row of each side. Those within a cluster are skipped."""
    cdef double[:, ::1] Z = np.empty((count - 1, 4))
    cdef int[::1] parents = np.arange(2 * count - 1, dtype=np.intc)
    cdef Py_ssize_t i, a, b, done = 0
    with nogil:
        for i in range(pairs.shape[0]):
            if i % (1 << 18) == 0:
                with gil:
                    PyErr_CheckSignals()
            a, b = find_root(&parents[0], pairs[i, 0]), find_root(&parents[0], pairs[i, 1])
            if a != b:
                parents[a] = parents[b] = count + done
                Z[done, 0], Z[done, 1], Z[done, 2] = min(a, b), max(a, b), heights[i]
                Z[done, 3] = (
                    (1 if a < count else Z[a - count, 3]) + (1 if b < count else Z[b - count, 3])
                )
                done += 1
    return np.asarray(Z)[:done]


def top_nodes(Py_ssize_t count, const Py_ssize_t[:, ::1] children):
    """The highest node above each row, after these first merges of a hierarchy."""
    cdef Py_ssize_t[::1] tops = np.arange(count + len(children))
    cdef Py_ssize_t i
    for i in range(len(children) - 1, -1, -1):
        tops[children[i, 0]] = tops[children[i, 1]] = tops[count + i]
    return np.asarray(tops)[:count]


cdef class Pieces:
    """The pieces of a minimum spanning tree, as Borůvka's algorithm grows them.

    A row's partner is its nearest row in another piece, or -1 if that is not known. Its cost is
    then only a lower bound.
    """

    cdef readonly object groups, costs, partners
    cdef Py_ssize_t[::1] _groups, _partners, sizes, best_rows
    cdef int[::1] parents
    cdef double[::1] _costs, best_costs
    cdef Py_ssize_t count, largest

    def __init__(self, Py_ssize_t count):
        self.count, self.sizes = count, np.ones(count, np.intp)
        self.parents = np.arange(count, dtype=np.intc)
        self._groups = self.groups = np.arange(count)
        self._costs = self.costs = np.full(count, -INFINITY)
        self._partners = self.partners = np.full(count, -1, np.intp)
        self.best_rows, self.best_costs = np.empty(count, np.intp), np.full(count, INFINITY)

    cdef void _note_best(self) noexcept:
        cdef Py_ssize_t row, group
        for row in range(self.count):
            group = self._groups[row]
            if self._partners[row] >= 0 and self._costs[row] < self.best_costs[group]:
                self.best_costs[group], self.best_rows[group] = self._costs[row], row

    def doubtful(self, Py_ssize_t step):
        """Of every `step`-th row, those that may have a cheaper edge than their piece knows.

        Their costs are set to what they must beat. The largest piece waits for others to join it.
        """
        cdef Py_ssize_t[::1] rows = np.empty(self.count, np.intp)
        cdef Py_ssize_t row, group, found = 0
        self._note_best()
        for row from 0 <= row < self.count by step:
            group = self._groups[row]
            if self._costs[row] < self.best_costs[group] and group != self.largest:
                self._costs[row], rows[found] = self.best_costs[group], row
                found += 1
        return np.asarray(rows)[:found]

    def join(self):
        """Join the pieces by their cheapest edges, and return those and their costs."""
        cdef Py_ssize_t[::1] rows = np.empty(self.count, np.intp)
        cdef int* parents = &self.parents[0]
        cdef Py_ssize_t row, group, a, b, found = 0, waiting = self.largest
        self._note_best()
        for group in range(self.count):
            if self._groups[group] == group and group != waiting:
                row = self.best_rows[group]
                a, b = find_root(parents, row), find_root(parents, self._partners[row])
                if a != b:
                    if self.sizes[a] < self.sizes[b]:
                        a, b = b, a
                    parents[b], rows[found] = a, row
                    self.sizes[a] += self.sizes[b]
                    found += 1
                    if self.sizes[a] >= self.sizes[self.largest]:
                        self.largest = a
        joined = np.asarray(rows)[:found]
        edges = np.column_stack([joined, self.partners[joined]])
        for row in range(self.count):
            self._groups[row], self.best_costs[row] = find_root(parents, row), INFINITY
        for row in range(self.count):
            if self._partners[row] >= 0 and self._groups[self._partners[row]] == self._groups[row]:
                self._partners[row] = -1
        return edges, self.costs[joined]
