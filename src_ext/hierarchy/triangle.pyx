"""Clusters whose distances are all stored, as the upper triangle of a matrix."""

from libc.math cimport INFINITY
from libc.string cimport memmove

from fastml._kernels.matches cimport precedes
from fastml._kernels.merging cimport (
    AVERAGE,
    CENTROID,
    COMPLETE,
    WARD,
    Clusters,
    Link,
    Method,
    Pair,
    distance_after,
)
from simd.vector cimport (
    D_LANES,
    d_abs,
    d_at_most,
    d_load,
    d_max,
    d_splat,
    first_lanes,
    lowest_bit,
    prefetch,
    vd,
)

import numpy as np


cdef enum:
    AHEAD = 24  # how many rows early a column's entry is fetched


cdef inline void _merge_rows(
    Method method, Pair pair, const double* gone, double* kept, const double* sizes,
    Py_ssize_t count,
) noexcept nogil:
    cdef Py_ssize_t j
    for j in range(pair.kept + 1, count):
        kept[j] = distance_after(method, pair, gone[j], kept[j], sizes[j])


cdef class Triangle(Clusters):
    """The distance between slots i < j is ``values[offsets[i] + j]``, and must be finite.

    Merges overwrite the values. They go many at a time first, and then one at a time.
    """

    cdef const double[::1] _values
    cdef double* values
    cdef Py_ssize_t[::1] offsets
    # For merges one at a time: the slots in use, and for each slot -inf if it is, or else inf.
    cdef Py_ssize_t[::1] live
    cdef Py_ssize_t n_live
    cdef double[::1] floors
    # For a pass: its merges in order of kept slot, the slots that outlast them, their groups.
    cdef Pair* pairs
    cdef Py_ssize_t n_pairs
    cdef const Py_ssize_t[::1] survivors, first_pairs
    cdef const double[::1] groups
    # The nearest that each thread has found for each slot.
    cdef double[:, ::1] costs
    cdef Py_ssize_t[:, ::1] partners

    def __init__(self, Method method, values, offsets, sizes=None):
        super().__init__(method, np.ones(len(offsets)) if sizes is None else sizes)
        self._values, self.offsets = values, offsets
        self.values = <double*>&self._values[0]
        self.pairs = <Pair*>self.allocate(self.count // 2 * sizeof(Pair))
        self.live, self.n_live = np.arange(self.count), self.count
        self.floors = np.full(self.count, -INFINITY)

    cdef void merge_rows(self, Pair pair) noexcept nogil:
        """Update the distances to the slots after the pair's."""
        cdef const double* gone = self.values + self.offsets[pair.gone]
        cdef double* kept = self.values + self.offsets[pair.kept]
        # A constant method lets the compiler use vectors.
        if self.method == AVERAGE:
            _merge_rows(AVERAGE, pair, gone, kept, &self.sizes[0], self.count)
        elif self.method == COMPLETE:
            _merge_rows(COMPLETE, pair, gone, kept, &self.sizes[0], self.count)
        elif self.method == WARD:
            _merge_rows(WARD, pair, gone, kept, &self.sizes[0], self.count)
        else:
            _merge_rows(self.method, pair, gone, kept, &self.sizes[0], self.count)

    cdef Link nearest(self, Py_ssize_t slot) noexcept nogil:
        """The lowest slot among equals."""
        cdef const double* row = self.values + self.offsets[slot]
        cdef const double* column = self.values + slot
        cdef const double* floors = &self.floors[0]
        cdef const Py_ssize_t* live = &self.live[0]
        cdef const Py_ssize_t* offsets = &self.offsets[0]
        cdef Link best = Link(INFINITY, -1)
        cdef Py_ssize_t i = 0, j, first
        cdef vd distances
        # Under a heap it is enough that one row of each pair sees the other.
        if self.method < CENTROID or self.sizes[slot] > 1:
            while live[i] < slot:
                prefetch(column + offsets[live[min(i + AHEAD, self.n_live - 1)]])
                if column[offsets[live[i]]] < best.cost:
                    best = Link(column[offsets[live[i]]], live[i])
                i += 1
        for first from slot + 1 <= first < self.count by D_LANES:
            if first + D_LANES <= self.count:
                distances = d_max(d_load(row + first), d_load(floors + first))
                if not d_at_most(distances, d_splat(best.cost)):
                    continue
            for j in range(first, min(first + D_LANES, self.count)):
                if row[j] < best.cost and floors[j] < 0:
                    best = Link(row[j], j)
        return best

    cdef Py_ssize_t merge(self, Pair pair) noexcept nogil:
        cdef Py_ssize_t* live = &self.live[0]
        cdef const Py_ssize_t* offsets = &self.offsets[0]
        cdef double* values = self.values
        cdef Py_ssize_t i = 0, slot, ahead
        cdef double* kept
        while live[i] < pair.kept:
            if live[i] == pair.gone:
                self.n_live -= 1
                memmove(live + i, live + i + 1, (self.n_live - i) * sizeof(Py_ssize_t))
                continue
            slot, ahead = live[i], live[min(i + AHEAD, self.n_live - 1)]
            prefetch(values + _place(offsets, ahead, pair.gone))
            prefetch(values + _place(offsets, ahead, pair.kept))
            kept = values + offsets[slot] + pair.kept
            kept[0] = distance_after(
                self.method, pair, values[_place(offsets, slot, pair.gone)], kept[0],
                self.sizes[slot],
            )
            i += 1
        self.merge_rows(pair)
        self.floors[pair.gone] = INFINITY
        return pair.kept

    cdef void merge_columns(self, Py_ssize_t slot, double size, Py_ssize_t first) noexcept nogil:
        """Update one slot's distances to the pass's pairs from the `first` on."""
        if self.method == AVERAGE:
            _merge_columns(self, AVERAGE, slot, size, first)
        else:
            _merge_columns(self, self.method, slot, size, first)

    cdef void run(self, Py_ssize_t start, Py_ssize_t stop, int thread) noexcept nogil:
        """Apply the pass's merges to some surviving rows, close their gaps, and search them.

        Of another task's rows this reads only the emptied ones, where that task does not write.
        """
        cdef Py_ssize_t count = self.survivors.shape[0], new, old, first, j
        cdef const Py_ssize_t* survivors = &self.survivors[0]
        cdef double* row
        cdef double* closed
        cdef Pair pair
        for new in range(start, stop):
            old, first = survivors[new], self.first_pairs[new]
            row = self.values + self.offsets[old]
            closed = row + old - new
            if first and self.pairs[first - 1].kept == old:
                pair = self.pairs[first - 1]
                self.merge_columns(pair.gone, pair.gone_size, first)
                self.merge_columns(old, pair.kept_size, first)
                self.merge_rows(pair)
            else:
                self.merge_columns(old, self.sizes[old], first)
            if self.n_pairs:
                for j in range(new + 1, count):
                    closed[j] = row[survivors[j]]
            _search_row(
                closed, new, count, &self.groups[0], &self.costs[thread, 0],
                &self.partners[thread, 0],
            )

    def search(self, groups, const Py_ssize_t[:, ::1] merges, int threads):
        """Make some merges, and return each cluster's least distance to another group, and to whom.

        The merges are pairs of slots i < j, in order of j. Slots i are removed, and the rest are
        numbered again before `groups` applies.
        """
        cdef Py_ssize_t i, gone, kept, count = self.count - len(merges)
        self.n_pairs = len(merges)
        for i in range(self.n_pairs):
            gone, kept = merges[i, 0], merges[i, 1]
            self.pairs[i] = Pair(
                gone, kept, self.sizes[gone], self.sizes[kept],
                self.values[self.offsets[gone] + kept],
            )
            self.sizes[kept] += self.sizes[gone]
        self.survivors = survivors = np.delete(np.arange(self.count), merges[:, 0])
        self.first_pairs = np.searchsorted(merges[:, 1], survivors, "right")
        self.groups = groups.astype(np.float64)
        self.costs = costs = np.full((threads, count), INFINITY)
        self.partners = partners = np.full((threads, count), -1, np.intp)
        self.execute(count, 32, threads)
        self.offsets = np.asarray(self.offsets)[survivors] + survivors - np.arange(count)
        self.sizes = np.asarray(self.sizes)[survivors]
        self.count = self.n_live = count
        least = costs.min(axis=0)
        return least, np.where(costs == least, partners, count).min(axis=0)


cdef inline Py_ssize_t _place(const Py_ssize_t* offsets, Py_ssize_t a, Py_ssize_t b) noexcept nogil:
    return offsets[min(a, b)] + max(a, b)


cdef inline void _merge_columns(
    Triangle triangle, Method method, Py_ssize_t slot, double size, Py_ssize_t first
) noexcept nogil:
    cdef const Py_ssize_t* offsets = &triangle.offsets[0]
    cdef double* values = triangle.values
    cdef double* row = values + offsets[slot]
    cdef const Pair* pair = triangle.pairs + first
    cdef const Pair* end = triangle.pairs + triangle.n_pairs
    while pair < end:
        row[pair.kept] = distance_after(
            method, pair[0], values[_place(offsets, slot, pair.gone)], row[pair.kept], size
        )
        pair += 1


cdef void _search_row(
    const double* row, Py_ssize_t slot, Py_ssize_t count, const double* groups, double* costs,
    Py_ssize_t* partners,
) noexcept nogil:
    """Offer each distance of a row to both of its slots, unless they are in one group."""
    cdef Link best = Link(costs[slot], partners[slot])
    cdef Py_ssize_t first, j
    cdef double group = groups[slot]
    cdef unsigned lanes
    for first from slot + 1 <= first < count by D_LANES:
        if first + D_LANES <= count:
            lanes = d_at_most(d_load(row + first), d_max(d_load(costs + first), d_splat(best.cost)))
            lanes &= d_at_most(d_splat(1), d_abs(d_load(groups + first) - d_splat(group)))
        else:
            lanes = first_lanes(count - first)
        while lanes:
            j = first + lowest_bit(lanes)
            lanes &= lanes - 1
            if groups[j] != group:
                if precedes(row[j], j, best.cost, best.partner):
                    best = Link(row[j], j)
                if precedes(row[j], slot, costs[j], partners[j]):
                    costs[j], partners[j] = row[j], slot
    costs[slot], partners[slot] = best.cost, best.partner
