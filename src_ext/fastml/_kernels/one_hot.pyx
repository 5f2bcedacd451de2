"""From columns of categories to indicator matrices, and back."""

cimport cython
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
    RUN = 1024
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


@cython.final
cdef class _Numbering:
    """An open hash table of the items in a column's first `done` rows. It is at most half full."""

    cdef const char* items
    cdef int* codes  # or NULL
    cdef Py_ssize_t stride, size, done, count, capacity
    cdef int shift
    cdef Slot* slots
    cdef Py_ssize_t* firsts
    cdef object memory

    def __init__(self, column):
        self.items = <const char*><size_t>column.ctypes.data
        self.stride, self.size = column.strides[0], column.itemsize
        # A sparse table has few collisions, each of which is a mispredicted branch.
        self.shift = 64 - (8 if len(column) > 4096 else 4)

    cdef int grow(self) except -1:
        cdef Py_ssize_t i, at, capacity = <Py_ssize_t>4 << (64 - self.shift)
        # The slots, then the first row of each item.
        cdef Py_ssize_t size = capacity * sizeof(Slot) // sizeof(Py_ssize_t) + capacity // 2
        cdef Py_ssize_t[::1] memory = np.zeros(size, np.intp)
        cdef Slot* slots = <Slot*>&memory[0]
        self.shift -= 2
        for i in range(self.capacity):
            if self.slots[i].code:
                at = self.slots[i].key >> self.shift
                while slots[at].code:
                    at = (at + 1) & (capacity - 1)
                slots[at] = self.slots[i]
        for i in range(self.count):
            (<Py_ssize_t*>(slots + capacity))[i] = self.firsts[i]
        self.slots, self.firsts = slots, <Py_ssize_t*>(slots + capacity)
        self.memory, self.capacity = memory, capacity
        return 0

    cdef inline void number_sized(self, Py_ssize_t stop, Py_ssize_t size) noexcept nogil:
        cdef Py_ssize_t at, row = self.done, stride = self.stride
        cdef int shift = self.shift
        cdef const char* item
        cdef Slot* slot
        cdef uint64_t key
        while row < stop:
            item = self.items + row * stride
            key = _key(item, size)
            at = key >> shift
            slot = self.slots + at
            while slot.code and (slot.key != key or size > 8 and memcmp(
                item, self.items + self.firsts[slot.code - 1] * stride, size
            )):
                at = (at + 1) & (self.capacity - 1)
                slot = self.slots + at
            if not slot.code:
                if 2 * self.count >= self.capacity:
                    break
                self.firsts[self.count] = row
                self.count += 1
                slot[0] = Slot(key, self.count)
            if self.codes:
                self.codes[row] = <int>(slot.code - 1)
            row += 1
        self.done = row

    cdef void number(self, Py_ssize_t stop) noexcept nogil:
        """Number the rows up to `stop`, or until the table needs to grow."""
        if self.size == 8:
            self.number_sized(stop, 8)
        elif self.size == 4:
            self.number_sized(stop, 4)
        else:
            self.number_sized(stop, self.size)


cdef class _Numberings(Loop):
    """A task's columns take turns over short runs of rows, which a matrix keeps in the cache."""

    cdef PyObject** tables
    cdef Py_ssize_t n_rows

    cdef void run(self, Py_ssize_t start, Py_ssize_t stop, int thread) noexcept nogil:
        cdef Py_ssize_t j, top
        for top from 0 <= top < self.n_rows by RUN:
            if top % (64 * RUN) == RUN and self.interrupted(thread):
                return
            for j in range(start, stop):
                (<_Numbering>self.tables[j]).number(min(top + RUN, self.n_rows))


def number_columns(list columns, int[:, ::1] codes, int threads):
    """Number each vector's distinct bit patterns as they appear, and return their first rows.

    The numbers go to a row of `codes` for each vector, unless that is None.
    """
    cdef _Numberings loop = _Numberings()
    cdef _Numbering table
    cdef Py_ssize_t j, group = 1
    tables = waiting = [_Numbering(column) for column in columns]
    loop.tables, loop.n_rows = <PyObject**>loop.allocate(8 * len(tables)), len(columns[0])
    for j, table in enumerate(tables):
        table.codes = &codes[j, 0] if codes is not None and loop.n_rows else NULL
        if table.stride != table.size:
            group = min(16, (len(tables) - 1) // threads + 1)
    while waiting:
        for j, table in enumerate(waiting):
            table.grow()
            loop.tables[j] = <PyObject*>table
        loop.execute(len(waiting), group, threads)
        waiting = [table for table in waiting if table.done < loop.n_rows]
    return [_first_rows(table) for table in tables]


cdef _first_rows(_Numbering table):
    start = table.capacity * sizeof(Slot) // sizeof(Py_ssize_t)
    return np.asarray(table.memory)[start:start + table.count]


def number_items(column, codes):
    """`number_columns` for one vector."""
    return number_columns([column], codes.reshape(1, len(codes)), 1)[0]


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
