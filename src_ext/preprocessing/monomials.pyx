"""The products of a row's values, by degree and then in dictionary order.

Term 0 is the constant, and term 1 + j is column j. Each later term is an earlier one times a
column, so it costs one multiplication. If products are `distinct`, no column is repeated in one.
"""

cimport cython
from cython cimport floating

from fastml._kernels.loop cimport Loop, carve
from fastml._kernels.rows cimport Rows, value_at
from simd.vector cimport D_LANES, d_gather, d_gather_floats, d_narrow, d_splat, d_transpose, vd

import numpy as np


def factor_pairs(Py_ssize_t width, Py_ssize_t count, bint distinct):
    """For each of the first `count` terms, the two terms whose product it is."""
    pairs = np.zeros((count, 2), np.intc)
    cdef int[:, ::1] out = pairs
    cdef Py_ssize_t factor, parent = 0, term = 1
    while term < count:
        for factor in range(max(out[parent, 1] + distinct, 1), width + 1):
            out[term, 0], out[term, 1] = <int>parent, <int>factor
            term += 1
        parent += 1
    return pairs


cdef inline void _store(floating* out, vd values, Py_ssize_t count) noexcept nogil:
    cdef floating lanes[D_LANES]
    cdef Py_ssize_t lane
    if count >= D_LANES:
        d_narrow(out, values)
    else:
        d_narrow(&lanes[0], values)
        for lane in range(count):
            out[lane] = lanes[lane]


cdef inline void _write_rows(
    const vd* terms, const int* pairs, Py_ssize_t n_out, Py_ssize_t room, floating* out
) noexcept nogil:
    """Write up to D_LANES rows of a C-ordered result, within the first `room` values of `out`.

    A row shorter than a vector spills into later ones, which are written after it.
    """
    cdef vd tile[D_LANES]
    cdef Py_ssize_t j, lane, left, term
    for j from 0 <= j < n_out by D_LANES:
        # The last tile overlaps the one before.
        left = max(min(j, n_out - D_LANES), 0)
        for lane in range(D_LANES):
            term = min(left + lane, n_out - 1)
            tile[lane] = terms[pairs[2 * term]] * terms[pairs[2 * term + 1]]
        d_transpose(tile)
        if room >= (D_LANES - 1) * n_out + left + D_LANES:
            for lane in range(D_LANES):
                d_narrow(out + lane * n_out + left, tile[lane])
        else:
            for lane in range(D_LANES):
                _store(out + lane * n_out + left, tile[lane], room - lane * n_out)


@cython.final
cdef class _Dense(Loop):
    """Each lane holds a row. Only the terms that others are made from are kept."""

    cdef Rows X
    cdef const int* kept
    cdef const int* wanted
    cdef Py_ssize_t n_kept, n_out, block, chunk, band, n_bands
    cdef char* out
    cdef bint single, by_column

    cdef void run(self, Py_ssize_t task, Py_ssize_t _stop, int thread) noexcept nogil:
        cdef vd* terms = <vd*>self.scratch(thread)
        cdef Py_ssize_t top, row, count, left = task % self.n_bands * self.band
        cdef Py_ssize_t start = task // self.n_bands * self.chunk
        cdef Py_ssize_t stop = min(start + self.chunk, self.X.count)
        for top from start <= top < stop by self.block:
            count = min(self.block, stop - top)
            for row from 0 <= row < count by D_LANES:
                self.keep(top + row, count - row, terms + row // D_LANES * self.n_kept)
            if self.single:
                _write(self, terms, top, stop, left, <float*>self.out)
            else:
                _write(self, terms, top, stop, left, <double*>self.out)

    cdef inline void keep(self, Py_ssize_t top, Py_ssize_t count, vd* terms) noexcept nogil:
        cdef Py_ssize_t j, lane, width = self.X.width
        cdef Py_ssize_t offsets[D_LANES]
        for lane in range(D_LANES):
            offsets[lane] = (top + min(lane, count - 1)) * width
        terms[0] = d_splat(1)
        for j in range(width):
            if self.X.single:
                terms[1 + j] = d_gather_floats(self.X.floats + j, offsets)
            else:
                terms[1 + j] = d_gather(self.X.doubles + j, offsets)
        for j in range(1 + width, self.n_kept):
            terms[j] = terms[self.kept[2 * j]] * terms[self.kept[2 * j + 1]]


cdef inline void _write(
    _Dense loop, const vd* terms, Py_ssize_t top, Py_ssize_t stop, Py_ssize_t left, floating* out
) noexcept nogil:
    cdef Py_ssize_t j, row, first, second, n_kept = loop.n_kept, count = min(loop.block, stop - top)
    cdef floating* column
    cdef const int* pairs = loop.wanted
    cdef const vd* own
    if loop.by_column:
        for j in range(left, min(left + loop.band, loop.n_out)):
            own, column = terms, out + j * loop.X.count + top
            first, second = pairs[2 * j], pairs[2 * j + 1]
            for row from 0 <= row < count by D_LANES:
                _store(column + row, own[first] * own[second], count - row)
                own += n_kept
    else:
        for row from top <= row < top + count by D_LANES:
            _write_rows(terms, pairs, loop.n_out, (stop - row) * loop.n_out, out + row * loop.n_out)
            terms += n_kept


def expand_dense(X, const int[:, ::1] kept, const int[:, ::1] wanted, out, int threads):
    """Fill `out`, of either order, with the products of the `wanted` pairs of `kept` terms."""
    cdef _Dense loop = _Dense()
    loop.X, loop.kept, loop.wanted = Rows(X), &kept[0, 0], &wanted[0, 0]
    loop.n_kept, loop.n_out = kept.shape[0], wanted.shape[0]
    loop.out, loop.single = <char*><size_t>out.ctypes.data, out.itemsize == 4
    loop.by_column = not out.flags.c_contiguous
    # Rows are taken in blocks whose kept terms fit the cache. Columns need long runs.
    cdef Py_ssize_t cache = 1 << (19 if loop.by_column else 13)
    loop.block = D_LANES * max(1, min(128, cache // (loop.n_kept * <Py_ssize_t>sizeof(vd))))
    loop.band = loop.n_out
    if loop.by_column:
        loop.band = min(loop.n_out, max(4 * loop.n_kept, (1 << 20) // loop.X.count))
    loop.n_bands = (loop.n_out + loop.band - 1) // loop.band
    loop.chunk = min((1 << 20) // loop.band, loop.X.count * loop.n_bands // 8)
    loop.chunk = (1 + loop.chunk // loop.block) * loop.block
    loop.reserve(threads, 8 * loop.n_kept * loop.block)
    loop.execute((loop.X.count + loop.chunk - 1) // loop.chunk * loop.n_bands, 1, threads)


cdef class _Sparse(Loop):
    """A stored value times a run of the last degree's terms moves their columns by one step."""

    cdef Rows X
    cdef const long long[:, ::1] steps
    cdef const long long* starts
    cdef Py_ssize_t lowest, most_terms
    cdef long long skipped
    cdef bint distinct, bias, single, narrow
    cdef char* values
    cdef char* columns

    cdef void run(self, Py_ssize_t start, Py_ssize_t stop, int thread) noexcept nogil:
        cdef char* memory = <char*>self.scratch(thread)
        cdef double* values = <double*>carve(&memory, 8 * self.most_terms)
        cdef long long* columns = <long long*>carve(&memory, 8 * self.most_terms)
        # Where the last degree's terms that begin with each stored value start.
        cdef Py_ssize_t* runs = <Py_ssize_t*>memory
        cdef Py_ssize_t row, degree, i, j, stored, first, end, size, entry, begin
        cdef double value
        cdef long long step
        for row in range(start, stop):
            entry, stored = self.X.starts[row], self.X.starts[row + 1] - self.X.starts[row]
            values[0], columns[0], size, first = 1, -self.skipped, 1, 1
            for i in range(stored + 1):
                runs[i] = 0
            for degree in range(self.steps.shape[0]):
                end = size
                for i in range(stored):
                    value = value_at(self.X, entry + i)
                    step = self.steps[degree, self.X.columns[entry + i]]
                    begin, runs[i] = runs[i + self.distinct], size
                    for j in range(end - begin):
                        values[size + j] = value * values[begin + j]
                        columns[size + j] = step + columns[begin + j]
                    size += end - begin
                runs[stored] = size
                if degree + 1 < self.lowest:
                    first = size
            first -= self.bias
            if self.bias:
                values[first], columns[first] = 1, 0
            self.write(values + first, columns + first, size - first, self.starts[row])

    cdef void write(
        self, const double* values, const long long* columns, Py_ssize_t count, long long at
    ) noexcept nogil:
        cdef float* floats = <float*>self.values + at
        cdef double* doubles = <double*>self.values + at
        cdef int* ints = <int*>self.columns + at
        cdef long long* longs = <long long*>self.columns + at
        cdef Py_ssize_t i
        cdef bint single = self.single, narrow = self.narrow
        for i in range(count):
            if single:
                floats[i] = <float>values[i]
            else:
                doubles[i] = values[i]
            if narrow:
                ints[i] = <int>columns[i]
            else:
                longs[i] = columns[i]


def expand_sparse(
    X, Py_ssize_t lowest, Py_ssize_t highest, bint distinct, bint bias, Py_ssize_t most_terms,
    const long long[::1] starts, values, columns, int threads,
):
    """Fill the `values` and `columns` of a CSR result, whose rows begin at `starts`.

    No row may have over `most_terms` terms, counting every degree from 0 to `highest`.
    """
    cdef _Sparse loop = _Sparse()
    loop.X, loop.starts, loop.most_terms = Rows(X), &starts[0], most_terms
    loop.lowest, loop.distinct, loop.bias, loop.skipped = lowest, distinct, bias, not bias
    loop.values, loop.single = <char*><size_t>values.ctypes.data, values.itemsize == 4
    loop.columns, loop.narrow = <char*><size_t>columns.ctypes.data, columns.itemsize == 4
    cdef Py_ssize_t degree, j, width = loop.X.width
    cdef long long[:, ::1] steps = np.empty((highest, width), np.longlong)
    # counts[j]: how many terms of a degree use no column before j.
    cdef long long[::1] counts = np.ones(width + 1, np.longlong)
    for degree in range(highest):
        for j in range(width):
            steps[degree, j] = counts[j + distinct]
        counts[width] = 0
        for j in reversed(range(width)):
            counts[j] = counts[j + 1] + steps[degree, j]
        for j in range(width):
            steps[degree, j] += counts[0] - counts[j]
        if degree + 1 < lowest:
            loop.skipped += counts[0]
    loop.steps = steps
    loop.reserve(threads, 16 * most_terms + 8 * (width + 1))
    loop.execute(loop.X.count, 1 + (loop.X.count << 16) // (starts[loop.X.count] + 1), threads)
