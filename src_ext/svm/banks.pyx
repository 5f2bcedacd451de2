"""Blocks of a support vector machine's kernel matrix.

A bank holds some rows of X in the form that suits their products. Queries are read where they lie.
A pair's value does not depend on the block that it is computed in.
"""

from libc.string cimport memset

from distance.row_metric cimport RowMetric
from fastml._kernels.loop cimport Loop, carve
from fastml._kernels.rows cimport Rows, column_at, read_row, row_start, value_at
from simd.prefetching cimport prefetch_row
from simd.vector cimport D_LANES, round_up
from svm.formulas cimport Formula, apply_formula


def room_for(Py_ssize_t count):
    """The rows that a bank for `count` of them can hold."""
    return round_up(count + 1, STRIP)


cdef class Bank(Loop):
    """Room for `capacity` rows of X."""

    def __cinit__(self, X, Py_ssize_t capacity, *_):
        self.X, self.capacity, self.least_strip = Rows(X), room_for(capacity), STRIP
        self.costly = self.X.sparse or self.X.width > 128

    cdef void hold(self, const Py_ssize_t* rows, Py_ssize_t count) noexcept nogil:
        """Replace the rows that are held. The list is borrowed, and `pack` must follow."""
        self.held, self.count = rows, count

    cdef void pack(self, Py_ssize_t start, Py_ssize_t stop, char* work) noexcept nogil:
        """Copy some of the held rows into the bank's own form. Threads may share them out.

        It uses `pack_bytes` of `work`, which are no more than `work_bytes`.
        """

    cdef void fill(
        self, Rows Q, const Py_ssize_t* queries, Py_ssize_t height,
        Py_ssize_t first, Py_ssize_t width, char* work, double* out, Py_ssize_t stride,
    ) noexcept nogil:
        """Write the kernel between `height` rows of Q and `width` held rows from `first`.

        A block's strips are asked for in order, with the same `work_bytes` of `work`. `stride` and
        `first` are multiples of `least_strip`, and `out` has BLOCK_ROWS rows.
        """

    def hold_rows(self, const Py_ssize_t[::1] rows):
        self._buffers.append(rows)
        self.hold(&rows[0], rows.shape[0])
        self.pack(0, self.count, <char*>self.allocate(self.pack_bytes))


cdef class SparseBank(Bank):
    """Sparse rows listed by column, so that a product costs only the columns that both have."""

    cdef Formula formula
    cdef double* norms
    cdef double* values
    cdef int* owners
    cdef int* lengths        # of each column's list,
    cdef Py_ssize_t* stops   # and where it ends
    cdef int* used
    cdef Py_ssize_t n_used

    def __cinit__(self, X, capacity, formula, Py_ssize_t most_values):
        self.formula, self.least_strip = formula, self.capacity
        self.norms = <double*>self.allocate(8 * self.capacity)
        self.values = <double*>self.allocate(8 * most_values)
        self.owners = <int*>self.allocate(4 * most_values)
        self.used = <int*>self.allocate(4 * most_values + 4)
        self.lengths = <int*>self.allocate(4 * self.X.width)
        self.stops = <Py_ssize_t*>self.allocate(8 * self.X.width)

    cdef void hold(self, const Py_ssize_t* rows, Py_ssize_t count) noexcept nogil:
        cdef Py_ssize_t i, k, place = 0
        cdef int column
        cdef double value
        for k in range(self.n_used):
            self.lengths[self.used[k]] = 0
        self.count, self.n_used = count, 0
        for i in range(count):
            for k in range(self.X.starts[rows[i]], self.X.starts[rows[i] + 1]):
                self.used[self.n_used] = column = self.X.columns[k]
                self.n_used += self.lengths[column] == 0
                self.lengths[column] += 1
        for k in range(self.n_used):
            self.stops[self.used[k]] = place
            place += self.lengths[self.used[k]]
        for i in range(count):
            self.norms[i] = 0
            for k in range(self.X.starts[rows[i]], self.X.starts[rows[i] + 1]):
                column, value = self.X.columns[k], value_at(self.X, k)
                place = self.stops[column]
                self.values[place], self.owners[place], self.stops[column] = value, i, place + 1
                self.norms[i] += value * value

    cdef void fill(
        self, Rows Q, const Py_ssize_t* queries, Py_ssize_t height,
        Py_ssize_t first, Py_ssize_t width, char* work, double* out, Py_ssize_t stride,
    ) noexcept nogil:
        cdef Py_ssize_t r, k, column, place, stop
        cdef double value, norm
        cdef double* products
        for r in range(height):
            prefetch_row(Q, queries[min(r + 1, height - 1)], 512)
            products, norm = out + r * stride, 0
            memset(products, 0, 8 * round_up(width, D_LANES))
            for k in range(row_start(Q, queries[r]), row_start(Q, queries[r] + 1)):
                column, value = column_at(Q, queries[r], k), value_at(Q, k)
                norm += value * value
                if self.lengths[column]:
                    stop = self.stops[column]
                    for place in range(stop - self.lengths[column], stop):
                        products[self.owners[place]] += value * self.values[place]
            apply_formula(self.formula, products, norm, self.norms, width, products)


cdef class StoredBank(Bank):
    """Values that the queries bring, one for each row that could be held."""

    cdef void fill(
        self, Rows Q, const Py_ssize_t* queries, Py_ssize_t height,
        Py_ssize_t first, Py_ssize_t width, char* work, double* out, Py_ssize_t stride,
    ) noexcept nogil:
        cdef Py_ssize_t r, i
        for r in range(height):
            for i in range(width):
                out[r * stride + i] = value_at(Q, queries[r] * Q.width + self.held[first + i])


cdef class GramBank(Bank):
    """X is the symmetric kernel matrix, of which only the held rows are read."""

    def __cinit__(self, *_):
        self.costly = False

    cdef void fill(
        self, Rows Q, const Py_ssize_t* queries, Py_ssize_t height,
        Py_ssize_t first, Py_ssize_t width, char* work, double* out, Py_ssize_t stride,
    ) noexcept nogil:
        cdef Py_ssize_t r, i
        for i in range(width):
            for r in range(height):
                out[r * stride + i] = value_at(Q, self.held[first + i] * Q.width + queries[r])


cdef class FunctionBank(Bank):
    """A user's compiled function, which gives NaN for a pair that fails."""

    cdef RowMetric function
    cdef double* rows

    def __cinit__(self, X, capacity, size_t address):
        self.function, self.work_bytes, self.costly = <RowMetric>address, 8 * self.X.width, True
        self.rows = <double*>self.allocate(8 * self.capacity * self.X.width)

    cdef void pack(self, Py_ssize_t start, Py_ssize_t stop, char* work) noexcept nogil:
        cdef Py_ssize_t i
        for i in range(start, stop):
            read_row(self.X, self.held[i], self.rows + i * self.X.width)

    cdef void fill(
        self, Rows Q, const Py_ssize_t* queries, Py_ssize_t height,
        Py_ssize_t first, Py_ssize_t width, char* work, double* out, Py_ssize_t stride,
    ) noexcept nogil:
        cdef Py_ssize_t r
        for r in range(height):
            read_row(Q, queries[r], <double*>work)
            self.function(
                <double*>work, self.rows + first * Q.width, width, Q.width, out + r * stride
            )


cdef class _Matrix(Loop):
    cdef Bank bank
    cdef float[:, ::1] out

    cdef void run(self, Py_ssize_t start, Py_ssize_t stop, int thread) noexcept nogil:
        cdef Py_ssize_t r, j, first, width, stride = self.bank.least_strip
        cdef char* work = <char*>self.scratch(thread)
        cdef double* values = <double*>carve(&work, 8 * BLOCK_ROWS * stride)
        cdef Py_ssize_t queries[BLOCK_ROWS]
        for r in range(stop - start):
            queries[r] = start + r
        for first from 0 <= first < stop by stride:
            if self.interrupted(thread):
                return
            width = min(self.bank.count - first, stride)
            self.bank.fill(self.bank.X, queries, stop - start, first, width, work, values, stride)
            for r in range(start, stop):
                for j in range(first, min(first + width, r + 1)):
                    self.out[r, j] = values[(r - start) * stride + j - first]
                    self.out[j, r] = self.out[r, j]


def fill_matrix(Bank bank, out, int threads):
    """Write the symmetric kernel matrix of a bank that holds all of its rows."""
    cdef _Matrix loop = _Matrix()
    loop.bank, loop.out = bank, out
    loop.reserve(threads, bank.work_bytes + 8 * BLOCK_ROWS * bank.least_strip)
    loop.execute(bank.count, BLOCK_ROWS // 2, threads)
