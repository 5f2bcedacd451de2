"""Where every index puts the neighbours that it finds."""

cimport cython
from cpython.pyport cimport PY_SSIZE_T_MAX, PY_SSIZE_T_MIN
from libc.math cimport INFINITY
from libc.string cimport memcpy

from fastml._kernels.loop cimport Loop

import numpy as np


cdef enum:
    FEW = 16


cdef void sift(
    double* distances, Py_ssize_t* indices, Py_ssize_t k, double distance, Py_ssize_t row
) noexcept nogil:
    """Replace the worst of k. The heap lies backwards, so its worst is last, as in a sorted row."""
    cdef Py_ssize_t place = k - 1, child = k - 2
    while child >= 0:
        if child:
            child -= precedes(
                distances[child], indices[child], distances[child - 1], indices[child - 1]
            )
        if not precedes(distance, row, distances[child], indices[child]):
            break
        distances[place], indices[place] = distances[child], indices[child]
        place, child = child, 2 * child - k
    distances[place], indices[place] = distance, row


cdef inline bint _before(
    bint by_distance, double distance, Py_ssize_t row, double other_distance, Py_ssize_t other_row
) noexcept nogil:
    return precedes(distance, row, other_distance, other_row) if by_distance else row < other_row


cdef void _merge_sort(
    double* distances, Py_ssize_t* indices, Py_ssize_t count, bint by_distance, void* spare
) noexcept nogil:
    cdef Py_ssize_t half = count // 2, left = 0, right = half, place = 0, taken
    cdef double* old_distances = <double*>spare
    cdef Py_ssize_t* old_indices = <Py_ssize_t*>(old_distances + count)
    cdef bint from_right
    if count < 2:
        return
    _merge_sort(distances, indices, half, by_distance, spare)
    _merge_sort(distances + half, indices + half, count - half, by_distance, spare)
    memcpy(old_distances, distances, count * sizeof(double))
    memcpy(old_indices, indices, count * sizeof(Py_ssize_t))
    while left < half:
        from_right = right < count and _before(
            by_distance, old_distances[right], old_indices[right],
            old_distances[left], old_indices[left],
        )
        taken = left + from_right * (right - left)
        distances[place], indices[place] = old_distances[taken], old_indices[taken]
        place += 1
        right += from_right
        left += 1 - from_right


cdef void _spread(
    double* distances, Py_ssize_t* indices, Py_ssize_t count, bint by_distance, void* spare
) noexcept nogil:
    """Nearly sort, into `count` buckets of equal width. Only a crowded bucket is put in order."""
    cdef double* old_distances = <double*>spare
    cdef Py_ssize_t* old_indices = <Py_ssize_t*>(old_distances + count)
    cdef Py_ssize_t* buckets = old_indices + count
    cdef Py_ssize_t* ends = buckets + count
    cdef double key, scale, low = INFINITY, high = -INFINITY
    cdef Py_ssize_t i, place, size
    for i in range(count):
        old_distances[i], old_indices[i], ends[i] = distances[i], indices[i], 0
        key = distances[i] if by_distance else indices[i]
        low, high = min(low, key), max(high, key)
    scale = (count - 1) / (high - low)
    if not 0 < scale < INFINITY:
        _merge_sort(distances, indices, count, by_distance, spare)
        return
    for i in range(count):
        buckets[i] = <Py_ssize_t>(((distances[i] if by_distance else indices[i]) - low) * scale)
        ends[buckets[i]] += 1
    place = 0
    for i in range(count):
        ends[i], place = place, place + ends[i]
    for i in range(count):
        place = ends[buckets[i]]
        distances[place], indices[place] = old_distances[i], old_indices[i]
        ends[buckets[i]] += 1
    place = 0
    for i in range(count):
        size = ends[i] - place
        if size > FEW:
            _merge_sort(distances + place, indices + place, size, by_distance, spare)
        place = ends[i]


cdef void sort_pairs(
    double* distances, Py_ssize_t* indices, Py_ssize_t count, bint by_distance, void* spare
) noexcept nogil:
    """Sort by distance then index, or by index. `spare` has 32 bytes for each pair."""
    cdef Py_ssize_t i, place, row
    cdef double distance
    if count > FEW:
        _spread(distances, indices, count, by_distance, spare)
    for i in range(1, count):
        distance, row, place = distances[i], indices[i], i
        while place and _before(
            by_distance, distance, row, distances[place - 1], indices[place - 1]
        ):
            distances[place], indices[place] = distances[place - 1], indices[place - 1]
            place -= 1
        distances[place], indices[place] = distance, row


cdef void* _address(array) except? NULL:
    cdef unsigned char[::1] raw = array.reshape(-1).view(np.uint8)
    return &raw[0] if len(raw) else NULL


@cython.final
cdef class Matches(Loop):
    """The matches of a batch of queries, as reduced distances and row numbers.

    If `own_row` is given, query i is row ``own_row + i``, and does not match itself.
    """

    def __init__(self, Py_ssize_t n_queries, distances, indices, own_row):
        self.n_queries, self.distances, self.indices = n_queries, distances, indices
        self._distances = <double*>_address(distances)
        self._indices = <Py_ssize_t*>_address(indices)
        self.own_row = PY_SSIZE_T_MIN if own_row is None else own_row

    @staticmethod
    def nearest(distances, indices, own_row, int threads):
        """Collect the k nearest rows into two C-ordered arrays of k columns."""
        cdef Matches self = Matches(len(distances), distances, indices, own_row)
        self.k, self._clearing = distances.shape[1], True
        self.execute(self.n_queries, 1 + (1 << 17) // self.k, threads)
        self._clearing = False
        return self

    @staticmethod
    def within(double radius, room, own_row):
        """Count the rows within a radius, and keep the first ``room[i]`` found for query i."""
        offsets = np.zeros(len(room) + 1, np.intp)
        np.cumsum(room, out=offsets[1:])
        total = offsets[len(room)]
        cdef Matches self = Matches(len(room), np.empty(total), np.empty(total, np.intp), own_row)
        self.radius, self.offsets, self.counts = radius, offsets, np.zeros(len(room), np.intp)
        self._offsets = <Py_ssize_t*>_address(offsets)
        self._counts = <Py_ssize_t*>_address(self.counts)
        return self

    def sort(self, bint by_distance, int threads):
        """Put each query's matches in order. A radius search must have had room for them all."""
        if 0 < self.k <= SORTED_LIMIT:
            return
        self._by_distance = by_distance
        self.reserve(threads, 32 * (self.k or self.counts.max()))
        self.execute(self.n_queries, 1 + self.n_queries // 256, threads)

    cdef void run(self, Py_ssize_t start, Py_ssize_t stop, int thread) noexcept nogil:
        cdef Py_ssize_t i, first
        if self._clearing:
            for i in range(start * self.k, stop * self.k):
                self._distances[i], self._indices[i] = INFINITY, PY_SSIZE_T_MAX
            return
        for i in range(start, stop):
            first = i * self.k if self.k else self._offsets[i]
            sort_pairs(
                self._distances + first, self._indices + first,
                self.k if self.k else self._counts[i], self._by_distance, self.scratch(thread),
            )
