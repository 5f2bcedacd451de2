"""Numbering integer ids, on every thread.

Each id gets a slot in a table: its distance from the lowest if ids lie close, and otherwise by its
hash. Which slot depends on the threads' race, but the numbers follow the ids' order.
"""

from libc.stdint cimport int32_t, int64_t, uint64_t

from fastml._kernels.loop cimport Loop
from simd.draws cimport mix
from simd.scalars cimport prefetch

import numpy as np


cdef extern from * nogil:
    """
    #define peek(word) __atomic_load_n(word, __ATOMIC_RELAXED)
    """
    uint64_t peek(uint64_t* word)
    bint swap "__sync_bool_compare_and_swap"(uint64_t* word, uint64_t old, uint64_t new)

cdef enum:
    CHUNK = 1 << 16
    AHEAD = 16
    MOST_PROBES = 24

cdef enum Phase:
    MEASURE
    PLACE
    RANK


cdef class _Numbering(Loop):
    cdef const char* ids
    cdef Py_ssize_t stride
    cdef bint wide, hashed, crowded
    cdef Phase phase
    cdef int64_t[:, ::1] extremes  # of each chunk
    cdef uint64_t below            # all ids. A slot holds its id's distance from this, or 0.
    cdef uint64_t[::1] table
    cdef int[::1] codes, ranks

    cdef inline int64_t _id(self, Py_ssize_t row) noexcept nogil:
        cdef const char* address = self.ids + row * self.stride
        return (<const int64_t*>address)[0] if self.wide else (<const int32_t*>address)[0]

    cdef void run(self, Py_ssize_t start, Py_ssize_t stop, int thread) noexcept nogil:
        cdef int64_t low = self._id(start), high = low
        cdef Py_ssize_t row
        if self.phase == MEASURE:
            for row in range(start, stop):
                low, high = min(low, self._id(row)), max(high, self._id(row))
            self.extremes[start // CHUNK, 0], self.extremes[start // CHUNK, 1] = low, high
        elif self.phase == RANK:
            for row in range(start, stop):
                self.codes[row] = self.ranks[self.codes[row]]
        elif not self.crowded:
            self._place(start, stop)

    cdef void _place(self, Py_ssize_t start, Py_ssize_t stop) noexcept nogil:
        cdef uint64_t* table = &self.table[0]
        cdef uint64_t key, slot, below = self.below, mask = self.table.shape[0] - 1
        cdef Py_ssize_t row, probes
        for row in range(start, stop):
            key, probes = <uint64_t>self._id(row) - below, 0
            slot = key - 1
            if self.hashed:
                slot = mix(key) & mask
                prefetch(table + (mix(self._id(min(row + AHEAD, stop - 1)) - below) & mask))
            # Reading first lets threads share the cache lines of ids that are placed.
            while peek(table + slot) != key:
                if not peek(table + slot):
                    swap(table + slot, 0, key)
                elif peek(table + slot) != key:
                    slot, probes = (slot + 1) & mask, probes + 1
                    if probes > MOST_PROBES:
                        self.crowded = True
                        return
            self.codes[row] = slot


def number_integers(ids, int threads):
    """The distinct values of int32 or int64 `ids` in order, and each id's place among them.

    None if no table of a sensible size will take them.
    """
    cdef _Numbering loop = _Numbering()
    count = int(ids.size)
    loop.ids = <const char*><size_t>ids.ctypes.data
    loop.stride, loop.wide = ids.strides[0], ids.itemsize == 8
    loop.extremes = extremes = np.empty(((count - 1) // CHUNK + 1, 2), np.int64)
    loop.execute(count, CHUNK, threads)
    lowest, highest = int(extremes.min()), int(extremes.max())
    span = highest - lowest + 1
    if span.bit_length() > 64 or count.bit_length() > 31:
        return None
    loop.codes = codes = np.empty(count, np.intc)
    loop.phase, loop.hashed, loop.below = PLACE, span > count, <uint64_t><int64_t>lowest - 1
    size = 2 * CHUNK if loop.hashed else span
    while True:
        loop.table = table = np.zeros(size, np.uint64)
        loop.execute(count, CHUNK, threads)
        if not loop.crowded:
            break
        size, loop.crowded = 4 * size, False
        if size > 8 * count or size.bit_length() > 31:
            return None
    slots = table.nonzero()[0]
    if loop.hashed:
        slots = slots[table[slots].argsort()]
    loop.ranks = ranks = np.empty(size, np.intc)
    ranks[slots], loop.phase = np.arange(len(slots)), RANK
    loop.execute(count, CHUNK, threads)
    return (table[slots] + np.uint64(loop.below)).view(np.int64).astype(ids.dtype), codes
