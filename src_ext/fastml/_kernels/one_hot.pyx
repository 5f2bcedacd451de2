"""From columns of categories to indicator matrices, and back."""

from cpython.dict cimport PyDict_GetItemWithError
from cpython.exc cimport PyErr_CheckSignals
from cpython.object cimport PyObject
from libc.stdint cimport uint8_t, uint32_t, uint64_t
from libc.string cimport memcmp, memcpy, memset

from fastml._kernels.loop cimport Loop
from fastml._kernels.rows cimport Rows, column_at, row_start, rows_for, value_at

import numpy as np


cdef enum:
    SLAB = 1 << 20  # rows between checks for Ctrl-C
    RECENT_BITS = 10

cdef struct Slot:
    uint64_t key
    Py_ssize_t code  # plus one, so that 0 is an empty slot


cdef inline uint64_t _mix(uint64_t bits) noexcept nogil:
    """A one-to-one scramble, whose high bits depend on every bit."""
    bits *= 0x9E3779B97F4A7C15ULL
    return (bits ^ (bits >> 32)) * 0xD6E8FEB86659FD93ULL


cdef inline uint64_t _key(const char* item, Py_ssize_t size) noexcept nogil:
    """A hash, which identifies an item of up to eight bytes."""
    cdef uint64_t word = 0, key = 0
    cdef uint32_t half = 0
    cdef Py_ssize_t i = 0
    while i + 8 <= size:
        memcpy(&word, item + i, 8)
        key = _mix(key ^ word)
        i += 8
    if i == size:
        return key
    if i + 4 <= size:
        memcpy(&half, item + i, 4)
        i += 4
    word = half
    for i in range(i, size):
        word = word << 8 | <uint8_t>item[i]
    return _mix(key ^ word)


cdef class _Numbering:
    """An open hash table of the items seen, which is at most half full."""

    cdef const char* items
    cdef Py_ssize_t stride, size, count, capacity
    cdef int shift
    cdef Slot* slots
    cdef Py_ssize_t[::1] firsts
    cdef object memory

    cdef int grow(self) except -1:
        cdef Slot* old = self.slots
        cdef Py_ssize_t i, at, before = self.capacity
        self.shift -= 2
        self.capacity = <Py_ssize_t>1 << (64 - self.shift)
        cdef uint8_t[::1] memory = np.zeros(self.capacity * sizeof(Slot), np.uint8)
        self.slots = <Slot*>&memory[0]
        for i in range(before):
            if old[i].code:
                at = old[i].key >> self.shift
                while self.slots[at].code:
                    at = (at + 1) & (self.capacity - 1)
                self.slots[at] = old[i]
        self.memory = memory
        return 0

    cdef Py_ssize_t number(self, Py_ssize_t start, Py_ssize_t stop, int* codes) noexcept nogil:
        """Number rows until the table needs to grow, and return the row reached."""
        cdef Py_ssize_t row, at, size = self.size
        cdef const char* item
        cdef Slot* slot
        cdef uint64_t key
        for row in range(start, stop):
            item = self.items + row * self.stride
            key = _key(item, size)
            at = key >> self.shift
            slot = self.slots + at
            while slot.code and (slot.key != key or size > 8 and memcmp(
                item, self.items + self.firsts[slot.code - 1] * self.stride, size
            )):
                at = (at + 1) & (self.capacity - 1)
                slot = self.slots + at
            if not slot.code:
                if 2 * self.count >= self.capacity:
                    return row
                self.firsts[self.count] = row
                self.count += 1
                slot[0] = Slot(key, self.count)
            codes[row] = <int>(slot.code - 1)
        return stop


def number_items(column, int[::1] codes):
    """Number a vector's distinct bit patterns as they appear, and return the first row of each."""
    cdef _Numbering table = _Numbering()
    cdef Py_ssize_t stop, row = 0, count = len(column)
    table.items = <const char*><size_t>column.ctypes.data
    table.stride, table.size = column.strides[0], column.itemsize
    table.firsts = firsts = np.empty(count, np.intp)
    # A sparse table has few collisions, each of which is a mispredicted branch.
    table.shift = 64 - (10 if count > 4096 else 4)
    table.grow()
    while row < count:
        PyErr_CheckSignals()
        stop = min(count, row + SLAB)
        with nogil:
            row = table.number(row, stop, &codes[0])
        if row < stop:
            table.grow()
    return firsts[:table.count]


def number_objects(column, int[::1] codes):
    """As `number_items`, for a vector of Python objects, which are compared as a dict does."""
    cdef const char* items = <const char*><size_t>column.ctypes.data
    cdef Py_ssize_t row, stride = column.strides[0]
    cdef dict seen = {}
    cdef list firsts = []
    cdef PyObject* item
    cdef PyObject* found
    # One object usually fills many rows, and its address is quicker to look up than its value.
    cdef Slot recent[1 << RECENT_BITS]
    cdef Slot* slot
    memset(recent, 0, sizeof(recent))
    for row in range(len(column)):
        if row % SLAB == 0:
            PyErr_CheckSignals()
        item = (<PyObject**>(items + row * stride))[0]
        slot = recent + (_mix(<size_t>item) >> (64 - RECENT_BITS))
        if slot.key != <size_t>item:
            found = PyDict_GetItemWithError(seen, <object>item)
            slot[0] = Slot(<size_t>item, <object>found if found else len(firsts))
            if not found:
                seen[<object>item] = slot.code
                firsts.append(row)
        codes[row] = <int>slot.code
    return np.array(firsts, np.intp)


cdef class _Indicators(Loop):
    cdef const int[:, ::1] codes
    cdef const int* columns
    cdef const Py_ssize_t* offsets
    cdef char* out
    cdef char* one
    cdef Py_ssize_t width, size

    cdef void run(self, Py_ssize_t start, Py_ssize_t stop, int thread) noexcept nogil:
        cdef Py_ssize_t row, j, column
        cdef char* at
        for row in range(start, stop):
            for j in range(self.codes.shape[0]):
                column = self.columns[self.offsets[j] + self.codes[j, row]]
                if column >= 0:
                    at = self.out + (row * self.width + column) * self.size
                    if self.size == 8:
                        memcpy(at, self.one, 8)
                    else:
                        memcpy(at, self.one, self.size)


def mark_dense(
    const int[:, ::1] codes, const int[::1] columns, const Py_ssize_t[::1] offsets, out,
    int threads,
):
    """Set ones in a zeroed matrix.

    Feature j of a row goes to ``columns[offsets[j] + codes[j, row]]``, or nowhere if that is -1.
    """
    cdef _Indicators loop = _Indicators()
    one = np.ones(1, out.dtype).tobytes()
    loop.codes, loop.columns, loop.offsets, loop.one = codes, &columns[0], &offsets[0], one
    loop.out, loop.width, loop.size = <char*><size_t>out.ctypes.data, out.shape[1], out.itemsize
    loop.execute(len(out), 1 + (1 << 22) // (1 + loop.width * loop.size), threads)


def mark_sparse(const int[:, ::1] codes, const int[::1] columns, const Py_ssize_t[::1] offsets):
    """The indices and row starts of the same ones, for a CSR matrix."""
    cdef Py_ssize_t row, j, count = 0, n_rows = codes.shape[1]
    indices, starts = np.empty(codes.shape[0] * n_rows, np.intc), np.zeros(n_rows + 1, np.intp)
    cdef int[::1] out = indices
    cdef Py_ssize_t[::1] ends = starts[1:]
    cdef int column
    for row in range(n_rows):
        if row % 4096 == 0:
            PyErr_CheckSignals()
        for j in range(codes.shape[0]):
            out[count] = column = columns[offsets[j] + codes[j, row]]
            count += column >= 0
        ends[row] = count
    return indices[:count], starts


cdef class _Strongest(Loop):
    cdef Rows X
    cdef const Py_ssize_t[::1] edges
    cdef int[:, ::1] out

    cdef void run(self, Py_ssize_t start, Py_ssize_t stop, int thread) noexcept nogil:
        cdef Py_ssize_t row, j, entry, end, best, column
        cdef double value, most
        cdef bint marked
        for row in range(start, stop):
            entry, end = row_start(self.X, row), row_start(self.X, row + 1)
            for j in range(self.out.shape[0]):
                best, most, marked = -1, 0, False
                while entry < end:
                    column, value = column_at(self.X, row, entry), value_at(self.X, entry)
                    if column >= self.edges[j + 1]:
                        break
                    if best < 0 or value > most:
                        best, most = column - self.edges[j], value
                    marked |= value != 0
                    entry += 1
                self.out[j, row] = <int>best if marked else -1


def strongest(X, const Py_ssize_t[::1] edges, int threads):
    """For each group of columns and each row, the place of the largest stored value.

    Group j runs from ``edges[j]`` to ``edges[j + 1]``. A group of zeros gives -1.
    """
    cdef _Strongest loop = _Strongest()
    loop.X, loop.edges = Rows(X), edges
    loop.out = places = np.empty((edges.shape[0] - 1, loop.X.count), np.intc)
    loop.execute(loop.X.count, rows_for(loop.X, 1 << 16, 1), threads)
    return places
