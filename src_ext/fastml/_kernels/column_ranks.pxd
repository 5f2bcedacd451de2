cimport cython
from libc.stdint cimport UINT64_MAX, uint64_t
from libc.string cimport memcpy

from fastml._kernels.loop cimport Loop
from fastml._kernels.rows cimport Rows, value_at


cdef struct Item:
    uint64_t key
    int index


cdef struct Column:
    void* ranks  # of each row. NULL if unranked, or if they are sparse
    int size     # the bytes in a rank
    int missing  # the rank of NaN, which is the count of distinct numbers (of rows, if unranked)
    int zero     # the rank of the values that are not stored
    Py_ssize_t offset  # of its rank in a tile's row, in bytes


@cython.final
cdef class ColumnRanks(Loop):
    cdef Rows X  # transposed, if it is dense and in Fortran order
    cdef Py_ssize_t row_step, column_step  # among its values, if it is dense
    cdef bint sparse  # whether only the values that a sparse X stores have ranks
    # Each of those has a key: its rank, or if unranked its offset within its row.
    cdef int* stored_keys
    # The same values by columns, each in the order of their keys.
    cdef int* column_rows
    cdef int* column_keys
    cdef Py_ssize_t* column_starts
    cdef Column* columns
    cdef bint whole  # whether every column is ranked
    cdef const unsigned char* _wanted  # borrowed while the columns are ranked
    cdef readonly Py_ssize_t count, width
    cdef Py_ssize_t row_size  # of a tile, in bytes
    cdef char* _memory
    cdef Py_ssize_t _used
    cdef Py_ssize_t _longest

    cdef int _transpose(self) except -1
    cdef void _rank_stored(self, Py_ssize_t index, int thread) noexcept nogil
    cdef void _read(self, Py_ssize_t index, Item* items) noexcept nogil
    cdef void _rank(self, Py_ssize_t index, int thread) noexcept nogil


cdef void sort_items(Item* items, Item* spare, Py_ssize_t count) noexcept nogil


cdef inline uint64_t sort_key(double value) noexcept nogil:
    """An integer that is ordered as the numbers are."""
    cdef long long bits
    value += 0.0  # so that the two zeros are one
    memcpy(&bits, &value, 8)
    return <uint64_t>bits ^ (<uint64_t>(bits >> 63) | 0x8000000000000000ULL)


cdef inline uint64_t key_of(double value) noexcept nogil:
    """As `sort_key`, with NaN last."""
    return sort_key(value) if value == value else UINT64_MAX


cdef inline int rank_at(const Column* column, Py_ssize_t offset) noexcept nogil:
    if column.size == 1:
        return (<const unsigned char*>column.ranks)[offset]
    if column.size == 2:
        return (<const unsigned short*>column.ranks)[offset]
    return (<const int*>column.ranks)[offset]


cdef inline Py_ssize_t stored_at(Rows X, Py_ssize_t row, Py_ssize_t column) noexcept nogil:
    """The offset of a value of sparse X, or -1 if it is not stored."""
    cdef Py_ssize_t half, first = X.starts[row], count = X.starts[row + 1] - first
    while count > 1:
        half = count >> 1
        first += half * (X.columns[first + half] <= column)
        count -= half
    return first if count and X.columns[first] == column else -1


cdef inline Py_ssize_t dense_at(ColumnRanks ranks, Py_ssize_t row, int column) noexcept nogil:
    return row * ranks.row_step + column * ranks.column_step


cdef inline double value_in(ColumnRanks ranks, Py_ssize_t row, int column) noexcept nogil:
    if not ranks.X.sparse:
        return value_at(ranks.X, dense_at(ranks, row, column))
    cdef Py_ssize_t offset = stored_at(ranks.X, row, column)
    return 0 if offset < 0 else value_at(ranks.X, offset)
