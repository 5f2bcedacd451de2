"""DBSCAN's steps on neighbourhoods that a search or a matrix of distances has listed.

A row's *first* is the lowest core row of its cluster, or the number of rows if it is noise.
"""

from cpython.exc cimport PyErr_CheckSignals

from cluster.disjoint_sets cimport find_root, join
from fastml._kernels.loop cimport Loop
from fastml._kernels.matches cimport Matches
from fastml._kernels.rows cimport Rows, column_at, row_start, rows_for

import numpy as np


cdef enum Stage:
    COUNT
    JOIN
    TALLY
    ATTACH


cdef class Neighbourhoods(Loop):
    """Takes rows' neighbours under a symmetric distance, in batches of any order.

    A pair is joined when its later row comes. The set of one row, the `anchor`, can gain rows that
    are never searched: those with enough weight among its core rows, and no other neighbour so
    far. Any later neighbour finds them, and a pair of them is in one set already.
    """

    # `reached` marks the rows near a core row, and `tallies` their weight in the anchor's set.
    cdef readonly object core, reached, parents, tallies
    cdef unsigned char[::1] _core, _reached, contested
    cdef int[::1] _parents, firsts
    cdef double[::1] _tallies
    cdef const double[::1] weights
    cdef double least
    cdef int anchor
    cdef const Py_ssize_t[::1] rows
    cdef Matches matches
    cdef Stage stage

    def __init__(self, Py_ssize_t n, weights, double least, int anchor):
        self.weights, self.least, self.anchor = weights, least, anchor
        self._core = self.core = np.zeros(n, bool)
        self._reached = self.reached = np.zeros(n, bool)
        self._parents = self.parents = np.arange(n, dtype=np.intc)
        self._tallies = self.tallies = np.zeros(n)
        # With negative weights, some of a row's neighbours prove nothing.
        self.contested = np.full(n, weights is not None and weights.min() < 0)

    def join_cores(self, rows, Matches matches, int threads):
        """Mark and join the core rows of a batch. A row whose matches overflowed is passed over."""
        cdef int row
        cdef double own, enough = self.least * (1 + 1e-9)
        for stage in COUNT, JOIN, TALLY:
            self.take(stage, rows, matches, threads)
        for row in range(self._core.shape[0]):
            if self._tallies[row] > 0 and not (self._core[row] or self.contested[row]):
                own = self.weight(row)
                if own > 0 and self._tallies[row] + own > enough:
                    self._core[row] = True
                    join(&self._parents[0], row, self.anchor)

    def attach_borders(self, firsts, rows, Matches matches, int threads):
        """Give each row the least of its core neighbours' `firsts`."""
        self.firsts = firsts
        self.take(ATTACH, rows, matches, threads)

    cdef int take(self, Stage stage, rows, Matches matches, int threads) except -1:
        self.stage, self.rows, self.matches = stage, rows, matches
        self.execute(len(rows), 16, threads)
        self.matches = None
        return 0

    cdef inline double weight(self, Py_ssize_t row) noexcept nogil:
        return 1 if self.weights is None else self.weights[row]

    cdef void run(self, Py_ssize_t start, Py_ssize_t stop, int thread) noexcept nogil:
        cdef Py_ssize_t query, count, other
        cdef const Py_ssize_t* others
        cdef int row
        cdef int* parents = &self._parents[0]
        cdef long double total  # so that the matches' order, which threads change, is lost
        for query in range(start, stop):
            row, count = <int>self.rows[query], self.matches._counts[query]
            others = self.matches._indices + self.matches._offsets[query]
            if count > self.matches._offsets[query + 1] - self.matches._offsets[query]:
                continue
            if self.stage == COUNT:
                total = self.weight(row)
                for other in others[:count]:
                    total += self.weight(other) * (other != row)
                self._core[row] = <double>total >= self.least and self.weight(row) != 0
            elif self.stage == JOIN:
                for other in others[:count]:
                    if self._core[row] and self._core[other]:
                        join(parents, row, <int>other)
                    elif self._core[row] or self._core[other]:
                        self._reached[other if self._core[row] else row] = True
            elif self.stage == ATTACH:
                for other in others[:count]:
                    if self._core[other]:
                        self.firsts[row] = min(self.firsts[row], self.firsts[other])
            elif self._core[row] and find_root(parents, row) == find_root(parents, self.anchor):
                # Threads may lose each other's additions, which only costs a search.
                for other in others[:count]:
                    if not self._core[other]:
                        self._tallies[other] += self.weight(row)
            else:
                for other in others[:count]:
                    self.contested[other] = True


def firsts_of_sets(int[::1] parents, const unsigned char[::1] core, const int[::1] ids):
    """For each member, the lowest of the `ids` of its set's core members."""
    cdef int i, root, n = len(parents)
    result = np.full(n, n, np.intc)
    cdef int[::1] firsts = result
    with nogil:
        for i in range(n):
            if core[i]:
                root = find_root(&parents[0], i)
                firsts[root] = min(firsts[root], ids[i])
        for i in range(n):
            firsts[i] = firsts[parents[i]]
    return result


cdef inline Py_ssize_t _next_near(
    Rows distances, Py_ssize_t entry, Py_ssize_t end, double radius
) noexcept nogil:
    if distances.single:
        while entry < end and distances.floats[entry] > radius:
            entry += 1
    else:
        while entry < end and distances.doubles[entry] > radius:
            entry += 1
    return entry


cdef class _Weigh(Loop):
    cdef Rows distances
    cdef const double[::1] weights
    cdef double[::1] totals
    cdef double radius

    cdef void run(self, Py_ssize_t start, Py_ssize_t stop, int thread) noexcept nogil:
        cdef Py_ssize_t row, entry, end
        cdef int column
        cdef double total
        for row in range(start, stop):
            entry, end = row_start(self.distances, row), row_start(self.distances, row + 1)
            total = 0
            if self.distances.sparse:
                total = self.weights[row]
                for column in self.distances.columns[entry:end]:
                    if column == row:
                        total = 0
            while (entry := _next_near(self.distances, entry, end, self.radius)) < end:
                total += self.weights[column_at(self.distances, row, entry)]
                entry += 1
            self.totals[row] = total


def weigh_rows(distances, weights, double radius, int threads):
    """The weight within a radius in each row of distances. An absent diagonal entry is zero."""
    cdef _Weigh loop = _Weigh()
    totals = np.empty(len(weights))
    loop.distances, loop.weights, loop.totals = Rows(distances), weights, totals
    loop.radius = radius
    loop.execute(len(totals), rows_for(loop.distances, 1 << 16, 1), threads)
    return totals


def flood(matrix, const unsigned char[::1] core, double radius):
    """Each row's first: the lowest core row that reaches it. Distances need not be symmetric."""
    cdef Rows distances = Rows(matrix)
    cdef int first, row, height, n = len(core)
    cdef Py_ssize_t entry, end, other
    result = np.full(n, n, np.intc)
    cdef int[::1] firsts = result, stack = np.empty(n, np.intc)
    for first in range(n):
        if not core[first] or firsts[first] < n:
            continue
        firsts[first], stack[0], height = first, first, 1
        while height:
            PyErr_CheckSignals()
            height -= 1
            row = stack[height]
            entry, end = row_start(distances, row), row_start(distances, row + 1)
            while (entry := _next_near(distances, entry, end, radius)) < end:
                other = column_at(distances, row, entry)
                entry += 1
                if firsts[other] == n:
                    firsts[other], stack[height] = first, <int>other
                    height += core[other]
    return result
