"""Stable counting sorts of (group, member, value) into sparse rows."""

from fastml._kernels.loop cimport Loop

import numpy as np


cdef enum:
    SLAB = 1 << 20  # entries between checks for Ctrl-C


cdef class _Sort(Loop):
    """Each shard of the entries counts its keys, and then has places of its own in every group."""

    cdef const int* keys
    cdef const int* members
    cdef const Py_ssize_t* starts  # of the rows that are the members, if those are not listed
    cdef const float* values
    cdef Py_ssize_t shard
    cdef Py_ssize_t[:, ::1] places
    cdef int* new_members
    cdef float* new_values

    cdef void run(self, Py_ssize_t start, Py_ssize_t stop, int thread) noexcept nogil:
        cdef Py_ssize_t* places = &self.places[start // self.shard, 0]
        cdef Py_ssize_t at, place, end, row = 0
        while start < stop and not self.interrupted(thread):
            end = min(stop, start + SLAB)
            if self.new_members == NULL:
                for at in range(start, end):
                    places[self.keys[at]] += 1
            else:
                if self.starts:
                    while self.starts[row + 1] <= start:
                        row += 1
                    end = min(end, self.starts[row + 1])
                for at in range(start, end):
                    place = places[self.keys[at]]
                    places[self.keys[at]] = place + 1
                    self.new_members[place] = <int>row if self.starts else self.members[at]
                    self.new_values[place] = self.values[at]
            start = end

    cdef tuple sort(self, const int[::1] keys, const float[::1] values, n_groups, int threads):
        cdef Py_ssize_t count = len(keys), shards = max(1, min(threads, count // (4 * n_groups)))
        if not count:
            return np.zeros(n_groups + 1, np.intp), np.empty(0, np.intc), np.empty(0, np.float32)
        self.keys, self.values, self.shard = &keys[0], &values[0], count // shards + 1
        self.places = places = np.zeros((shards, n_groups), np.intp)
        self.execute(count, self.shard, threads)
        starts = np.zeros(n_groups + 1, np.intp)
        places.sum(axis=0).cumsum(out=starts[1:])
        places[:] = places.cumsum(axis=0) - places + starts[:n_groups]
        result = starts, np.empty(count, np.intc), np.empty(count, np.float32)
        cdef int[::1] new_members = result[1]
        cdef float[::1] new_values = result[2]
        self.new_members, self.new_values = &new_members[0], &new_values[0]
        self.execute(count, self.shard, threads)
        return result


def group_pairs(groups, const int[::1] members, values, n_groups, int threads):
    """The starts, members and values of each group's entries, in the order given."""
    cdef _Sort loop = _Sort()
    loop.members = &members[0] if len(members) else NULL
    return loop.sort(groups, values, n_groups, threads)


def regroup(const Py_ssize_t[::1] starts, members, values, n_members, int threads):
    """The transpose of sparse rows. Its rows are sorted."""
    cdef _Sort loop = _Sort()
    loop.starts = &starts[0]
    return loop.sort(members, values, n_members, threads)


cdef class _Merge(Loop):
    cdef const Py_ssize_t[::1] starts
    cdef int[::1] members
    cdef float[::1] values
    cdef Py_ssize_t[::1] repeats
    cdef bint average

    cdef void run(self, Py_ssize_t start, Py_ssize_t stop, int thread) noexcept nogil:
        cdef Py_ssize_t row, at, first, end
        cdef double total
        for row in range(start, stop):
            at, end = self.starts[row] + 1, self.starts[row + 1]
            while at < end:
                if self.members[at] == self.members[at - 1]:
                    first, total = at - 1, self.values[at - 1]
                    while at < end and self.members[at] == self.members[first]:
                        total += self.values[at]
                        self.members[at] = -1
                        at += 1
                    self.values[first] = total / (at - first) if self.average else total
                    self.repeats[row + 1] += at - first - 1
                at += 1


def merge_repeats(starts, members, values, bint average, int threads):
    """Sorted rows with one entry for each member. The arrays given are overwritten."""
    cdef _Merge loop = _Merge()
    loop.starts, loop.members, loop.values, loop.average = starts, members, values, average
    loop.repeats = repeats = np.zeros_like(starts)
    loop.execute(len(starts) - 1, 1024, threads)
    if not repeats.any():
        return starts, members, values
    kept = members >= 0
    return starts - repeats.cumsum(), members[kept], values[kept]


cdef class _Sums(Loop):
    cdef const Py_ssize_t[::1] starts
    cdef const float[::1] values
    cdef double[::1] sums

    cdef void run(self, Py_ssize_t start, Py_ssize_t stop, int thread) noexcept nogil:
        cdef Py_ssize_t row, at
        cdef double total
        for row in range(start, stop):
            total = 0
            for at in range(self.starts[row], self.starts[row + 1]):
                total += self.values[at]
            self.sums[row] = total


def row_sums(starts, values, int threads):
    cdef _Sums loop = _Sums()
    sums = np.empty(len(starts) - 1)
    loop.starts, loop.values, loop.sums = starts, values, sums
    loop.execute(len(sums), 256, threads)
    return sums
