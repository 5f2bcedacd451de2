"""Numbering integer ids, and stable counting sorts of (group, member, value) into sparse rows."""

from libc.stdint cimport int32_t, int64_t

from fastml._kernels.loop cimport Loop

import numpy as np


cdef enum:
    CHUNK = 1 << 16
    SLAB = 1 << 20  # entries between checks for Ctrl-C


cdef class _Close(Loop):
    """Finds each chunk's extremes, then flags the values present, and then looks up their ranks."""

    cdef const char* ids
    cdef Py_ssize_t stride
    cdef bint wide
    cdef int64_t lowest
    cdef int64_t[:, ::1] extremes
    cdef int* table
    cdef int* codes

    cdef inline int64_t _id(self, Py_ssize_t row) noexcept nogil:
        cdef const char* address = self.ids + row * self.stride
        return (<const int64_t*>address)[0] if self.wide else (<const int32_t*>address)[0]

    cdef void run(self, Py_ssize_t start, Py_ssize_t stop, int thread) noexcept nogil:
        cdef int64_t low = self._id(start), high = low
        cdef Py_ssize_t row
        if self.codes:
            for row in range(start, stop):
                self.codes[row] = self.table[self._id(row) - self.lowest]
        elif self.table:
            for row in range(start, stop):
                # Threads write only ones, and reading first lets them share cache lines.
                if not self.table[self._id(row) - self.lowest]:
                    self.table[self._id(row) - self.lowest] = 1
        else:
            for row in range(start, stop):
                low, high = min(low, self._id(row)), max(high, self._id(row))
            self.extremes[start // CHUNK, 0], self.extremes[start // CHUNK, 1] = low, high


def number_close(ids, int threads):
    """The distinct values of int32 or int64 `ids`, and each one's place among them.

    None if they span more values than there are ids.
    """
    cdef _Close loop = _Close()
    cdef Py_ssize_t count = len(ids)
    loop.ids = <const char*><size_t>ids.ctypes.data
    loop.stride, loop.wide = ids.strides[0], ids.itemsize == 8
    loop.extremes = extremes = np.empty(((count - 1) // CHUNK + 1, 2), np.int64)
    loop.execute(count, CHUNK, threads)
    lowest, highest = int(extremes.min()), int(extremes.max())
    if highest - lowest >= count:
        return None
    flags, codes = np.zeros(highest - lowest + 1, np.intc), np.empty(count, np.intc)
    cdef int[::1] table = flags, out = codes
    loop.lowest, loop.table = lowest, &table[0]
    loop.execute(count, CHUNK, threads)
    present = flags.nonzero()[0]
    flags[present] = np.arange(len(present))
    loop.codes = &out[0]
    loop.execute(count, CHUNK, threads)
    return (present + lowest).astype(ids.dtype), codes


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
