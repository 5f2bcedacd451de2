"""Passes over labels: finding the distinct ones, numbering them, and counting pairs of them.

A vector of labels is read as integer keys, with a table whose length is a power of two: a row's
class is ``table[key % len(table)]``. Whole numbers that lie close together are their own keys.
"""

cimport cython
from libc.stdint cimport INT64_MAX, INT64_MIN, int8_t, int16_t, int32_t, int64_t, uint64_t
from libc.string cimport memcpy

from fastml._kernels.loop cimport Loop

import numpy as np

ctypedef fused key_t:
    int8_t
    int16_t
    int32_t
    int64_t

cdef enum:
    BLOCK = 256
    CHUNK = 1 << 16
    # Consecutive rows are counted in different copies of a table, so as not to wait on one cell.
    COPIES = 4
    MOST_PARTS = 16


cdef inline void _low_bits(
    const key_t* keys, Py_ssize_t count, int mask, int* slots, int64_t* extremes
) noexcept nogil:
    cdef key_t low = keys[0], high = keys[0]
    cdef Py_ssize_t i
    for i in range(count):
        slots[i] = <int>keys[i] & mask
        low, high = min(low, keys[i]), max(high, keys[i])
    if extremes:
        extremes[0], extremes[1] = min(extremes[0], low), max(extremes[1], high)


@cython.final
cdef class _Keys:
    """A contiguous vector of integers of any width, read as signed."""

    cdef const unsigned char[::1] memory
    cdef int width, mask

    def __init__(self, keys, Py_ssize_t n_slots):
        self.memory, self.width, self.mask = keys.view(np.uint8), keys.itemsize, n_slots - 1

    cdef inline void read(
        self, Py_ssize_t start, Py_ssize_t count, int* slots, int64_t* extremes
    ) noexcept nogil:
        """Write some rows' places in the table, and widen `extremes` unless it is NULL."""
        cdef const void* keys = &self.memory[start * self.width]
        if self.width == 8:
            _low_bits(<const int64_t*>keys, count, self.mask, slots, extremes)
        elif self.width == 4:
            _low_bits(<const int32_t*>keys, count, self.mask, slots, extremes)
        elif self.width == 2:
            _low_bits(<const int16_t*>keys, count, self.mask, slots, extremes)
        else:
            _low_bits(<const int8_t*>keys, count, self.mask, slots, extremes)


cdef class _Survey(Loop):
    cdef _Keys keys
    cdef int64_t[:, ::1] extremes
    cdef unsigned char[:, ::1] seen

    cdef void run(self, Py_ssize_t start, Py_ssize_t stop, int thread) noexcept nogil:
        cdef int slots[BLOCK]
        cdef int64_t* extremes = &self.extremes[thread, 0]
        cdef unsigned char* seen = &self.seen[thread, 0]
        cdef Py_ssize_t i, count
        cdef uint64_t span
        while start < stop:
            count = min(<Py_ssize_t>BLOCK, stop - start)
            self.keys.read(start, count, slots, extremes)
            span = <uint64_t>extremes[1] - <uint64_t>extremes[0]
            if span > <uint64_t>self.keys.mask:
                return
            if span < 2:
                seen[extremes[0] & self.keys.mask] = seen[extremes[1] & self.keys.mask] = True
            else:
                for i in range(count):
                    seen[slots[i]] = True
            start += count


def close_integers(keys, Py_ssize_t n_slots, int threads):
    """The distinct keys, read as signed, or None unless they lie within `n_slots` of each other."""
    cdef _Survey loop = _Survey()
    # Rows of two cache lines keep the threads apart.
    extremes, seen = np.empty((threads, 16), np.int64), np.zeros((threads, n_slots), np.uint8)
    extremes[:, 0], extremes[:, 1] = INT64_MAX, INT64_MIN
    loop.keys, loop.extremes, loop.seen = _Keys(keys, n_slots), extremes, seen
    loop.execute(len(keys), CHUNK, threads)
    low, high = min(extremes[:, 0].tolist()), max(extremes[:, 1].tolist())
    if high - low >= n_slots:
        return None
    candidates = low + np.arange(high - low + 1)
    return candidates[seen.take(candidates & (n_slots - 1), axis=1).any(axis=0)]


cdef inline uint64_t _word(const char* record, Py_ssize_t i, size_t width) noexcept nogil:
    cdef uint64_t word = 0
    memcpy(&word, record + i * width, width)
    return word


cdef class _Distinct(Loop):
    """Open addressing, in a table that holds each key plus one and is never over a quarter full."""

    cdef const char* records
    cdef Py_ssize_t size, found, room
    cdef int shift
    cdef int[::1] table, keys
    cdef Py_ssize_t[::1] firsts

    cdef void run(self, Py_ssize_t start, Py_ssize_t stop, int thread) noexcept nogil:
        if self.size == 8:
            _number(self, start, stop, 1, 8)
        elif self.size == 4:
            _number(self, start, stop, 1, 4)
        elif self.size % 8 == 0:
            _number(self, start, stop, self.size // 8, 8)
        elif self.size % 4 == 0:
            _number(self, start, stop, self.size // 4, 4)
        else:
            _number(self, start, stop, self.size, 1)


cdef inline void _number(
    _Distinct loop, Py_ssize_t start, Py_ssize_t stop, Py_ssize_t words, size_t width
) noexcept nogil:
    """Give keys to records of `words` words of `width` bytes, until there is no more room."""
    cdef const char* records = loop.records
    cdef const char* record
    cdef const char* other
    cdef int* table = &loop.table[0]
    cdef int* keys = &loop.keys[0]
    cdef Py_ssize_t* firsts = &loop.firsts[0]
    cdef Py_ssize_t row, i, slot, mask = loop.table.shape[0] - 1
    cdef uint64_t mixed, differs
    cdef int shift = loop.shift
    for row in range(start, stop):
        record, mixed = records + row * words * width, 0
        for i in range(words):
            mixed = (mixed << 7 | mixed >> 57) + _word(record, i, width) * 0x9E3779B97F4A7C15ULL
        slot = ((mixed ^ mixed >> 32) * 0xD6E8FEB86659FD93ULL) >> shift
        while table[slot]:
            other, differs = records + firsts[table[slot] - 1] * words * width, 0
            for i in range(words):
                differs |= _word(record, i, width) ^ _word(other, i, width)
            if not differs:
                break
            slot = (slot + 1) & mask
        else:
            if loop.found >= loop.room:
                loop.found = loop.room + 1
                return
            firsts[loop.found] = row
            loop.found += 1
            table[slot] = loop.found
        keys[row] = table[slot] - 1


def distinct_records(labels, Py_ssize_t room):
    """Number the elements of a contiguous vector by their bytes, in order of appearance.

    Returns the first row of each kind and every row's number, or None if the kinds exceed `room`.
    Python objects are told apart by their addresses.
    """
    cdef _Distinct loop = _Distinct()
    cdef int bits = int(4 * room - 1).bit_length()
    firsts, keys = np.empty(room, np.intp), np.empty(len(labels), np.intc)
    loop.records, loop.size = <const char*><size_t>labels.ctypes.data, labels.itemsize
    loop.room, loop.shift = room, 64 - bits
    loop.table, loop.firsts, loop.keys = np.zeros(<Py_ssize_t>1 << bits, np.intc), firsts, keys
    loop.execute(len(labels), CHUNK, 1)
    return (firsts[: loop.found], keys) if loop.found <= room else None


cdef class _LookUp(Loop):
    cdef _Keys keys
    cdef const int[::1] table
    cdef Py_ssize_t[::1] codes

    cdef void run(self, Py_ssize_t start, Py_ssize_t stop, int thread) noexcept nogil:
        cdef int slots[BLOCK]
        cdef const int* table = &self.table[0]
        cdef Py_ssize_t* codes = &self.codes[0]
        cdef Py_ssize_t i, count
        while start < stop:
            count = min(<Py_ssize_t>BLOCK, stop - start)
            self.keys.read(start, count, slots, NULL)
            for i in range(count):
                codes[start + i] = table[slots[i]]
            start += count


def look_up(keys, table, int threads):
    """Each row's class."""
    cdef _LookUp loop = _LookUp()
    codes = np.empty(len(keys), np.intp)
    loop.keys, loop.table, loop.codes = _Keys(keys, len(table)), table, codes
    loop.execute(len(keys), CHUNK, threads)
    return codes


cdef class _Tally(Loop):
    cdef _Keys left, right
    cdef const int[::1] left_cells, right_cells
    cdef const double[::1] weights
    cdef double[:, ::1] parts
    cdef Py_ssize_t part_rows

    cdef void run(self, Py_ssize_t start, Py_ssize_t stop, int thread) noexcept nogil:
        cdef int left[BLOCK]
        cdef int right[BLOCK]
        cdef double ones[BLOCK]
        cdef const int* left_cells = &self.left_cells[0]
        cdef const int* right_cells = &self.right_cells[0]
        cdef const double* weights = ones
        cdef double* cells = &self.parts[start // self.part_rows, 0]
        cdef Py_ssize_t i, j, count
        for i in range(BLOCK):
            ones[i] = 1
        while start < stop:
            count = min(<Py_ssize_t>BLOCK, stop - start)
            self.left.read(start, count, left, NULL)
            self.right.read(start, count, right, NULL)
            if self.weights is not None:
                weights = &self.weights[start]
            i = 0
            while i + COPIES <= count:
                for j in range(COPIES):
                    cells[left_cells[left[i]] + right_cells[right[i]] + j] += weights[i]
                    i += 1
            for i in range(i, count):
                cells[left_cells[left[i]] + right_cells[right[i]]] += weights[i]
            start += count


def tally(left, left_table, right, right_table, shape, weights, int threads):
    """The total weight of the rows with each pair of classes, as a matrix of the given shape."""
    cdef _Tally loop = _Tally()
    cdef Py_ssize_t n_rows = len(left), size = COPIES * shape[0] * shape[1]
    loop.part_rows = max(<Py_ssize_t>CHUNK, 16 * size, n_rows // MOST_PARTS + 1)
    # The margin keeps the threads off each other's cache lines.
    parts = np.zeros(((n_rows - 1) // loop.part_rows + 1, size + 16))
    loop.left, loop.left_cells = _Keys(left, len(left_table)), left_table * (COPIES * shape[1])
    loop.right, loop.right_cells = _Keys(right, len(right_table)), right_table * <int>COPIES
    loop.weights, loop.parts = weights, parts
    loop.execute(n_rows, loop.part_rows, threads)
    return np.einsum("abc->ab", parts.sum(axis=0)[:size].reshape(*shape, COPIES))
