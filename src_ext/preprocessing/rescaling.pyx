"""The map of every scaler, column by column: ``(x - subtract) / divide * multiply + add``."""

from cython cimport floating
from libc.math cimport fabs
from libc.string cimport memcpy

from fastml._kernels.loop cimport Loop
from fastml._kernels.rows cimport Rows, row_start
from preprocessing.order cimport is_by_column
from simd.vector cimport (
    D_LANES,
    d_abs,
    d_gather,
    d_load,
    d_lowest,
    d_max,
    d_min,
    d_narrow,
    d_splat,
    d_widen,
    d_widen_first,
    vd,
)

import numpy as np


cdef enum:
    HUGE_PAGE = 1 << 21
    FEW_ROWS = 32
    BAND = 1024

cdef struct Map:  # four tables, by column
    double* subtract
    double* divide
    double* multiply
    double* add
    double low, high


cdef inline vd _clip(vd x, Map map) noexcept nogil:
    return d_min(d_splat(map.high), d_max(d_splat(map.low), x))


cdef inline vd _apply(vd x, Map map, Py_ssize_t at, bint single) noexcept nogil:
    x -= d_load(map.subtract + at)
    # Dividing makes a column's extreme exactly 1. Rounding to float32 does that by itself.
    if not single:
        x /= d_load(map.divide + at)
    return _clip(x * d_load(map.multiply + at) + d_load(map.add + at), map)


cdef inline double _stream(
    const floating* values, floating* out, Py_ssize_t count, Map map, Py_ssize_t at,
    Py_ssize_t period,
) noexcept nogil:
    """Map consecutive values, whose table entries start from `at` and wrap after `period`."""
    cdef floating tail[D_LANES]
    cdef Py_ssize_t i, whole = count - count % D_LANES
    cdef vd x, largest = d_splat(0)
    for i from 0 <= i < whole by D_LANES:
        x = d_widen(values + i)
        largest = d_max(d_abs(x), largest)
        d_narrow(out + i, _apply(x, map, at, floating is float))
        at += D_LANES
        if at >= period:
            at -= period
    x = d_widen_first(values + whole, count - whole)
    d_narrow(&tail[0], _apply(x, map, at, floating is float))
    for i in range(whole, count):
        out[i] = tail[i - whole]
    return -d_lowest(-d_max(d_abs(x), largest))


cdef inline double _scattered(
    const floating* values, floating* out, Py_ssize_t count, Map map, const int* columns
) noexcept nogil:
    """Map the stored values of a sparse matrix, which is never shifted."""
    cdef Py_ssize_t offsets[D_LANES]
    cdef floating tail[D_LANES]
    cdef Py_ssize_t i, lane, size
    cdef vd x, largest = d_splat(0)
    for i from 0 <= i < count by D_LANES:
        size = min(<Py_ssize_t>D_LANES, count - i)
        for lane in range(D_LANES):
            offsets[lane] = columns[i + min(lane, size - 1)]
        x = d_widen_first(values + i, size)
        largest = d_max(d_abs(x), largest)
        if floating is double:
            x /= d_gather(map.divide, offsets)
        x = _clip(x * d_gather(map.multiply, offsets), map)
        d_narrow(out + i if size == D_LANES else &tail[0], x)
    for i in range(count - count % D_LANES, count):
        out[i] = tail[i % D_LANES]
    return -d_lowest(-largest)


cdef inline Map _lay_out(double* memory, Py_ssize_t length, Map bounds) noexcept nogil:
    return Map(memory, memory + length, memory + 2 * length, memory + 3 * length,
               bounds.low, bounds.high)


cdef class _Rescale(Loop):
    cdef Rows X
    cdef char* out
    cdef Map map
    cdef bint by_column
    cdef Py_ssize_t period, lead

    cdef void run(self, Py_ssize_t start, Py_ssize_t stop, int thread) noexcept nogil:
        cdef double* largest = <double*>self.scratch(thread)
        cdef double found
        start, stop = max(start - self.lead, 0), stop - self.lead
        if self.X.single:
            found = _chunk(self, self.X.floats, <float*>self.out, start, stop)
        else:
            found = _chunk(self, self.X.doubles, <double*>self.out, start, stop)
        largest[0] = max(largest[0], found)


cdef inline double _chunk(
    _Rescale loop, const floating* values, floating* out, Py_ssize_t start, Py_ssize_t stop
) noexcept nogil:
    cdef double constants[4 * D_LANES]
    cdef Map map = loop.map, own = _lay_out(constants, D_LANES, loop.map)
    cdef Py_ssize_t lane, step, column = 0, count = stop - start
    cdef double largest = 0, found
    if not loop.by_column:
        if loop.X.sparse:
            return _scattered(values + start, out + start, count, map, loop.X.columns + start)
        return _stream(values + start, out + start, count, map, start % loop.period, loop.period)
    for step in reversed(range(48)):  # a binary search for the column that holds `start`
        count = column + (<Py_ssize_t>1 << step)
        if count < loop.X.count and row_start(loop.X, count) <= start:
            column = count
    while start < stop:
        count = min(stop, row_start(loop.X, column + 1)) - start
        for lane in range(D_LANES):
            own.subtract[lane], own.divide[lane] = map.subtract[column], map.divide[column]
            own.multiply[lane], own.add[lane] = map.multiply[column], map.add[column]
        found = _stream(values + start, out + start, count, own, 0, D_LANES)
        largest = max(largest, found)
        start += count
        column += 1
    return largest


cdef struct Terms:  # the scaler's own four vectors
    const double* values[4]
    Py_ssize_t steps[4]  # 0 where one value serves every column


cdef void _tabulate(
    Map map, Terms* terms, Py_ssize_t first, Py_ssize_t count, Py_ssize_t times, bint single
) noexcept nogil:
    """Fill the tables for `count` columns, with each one's entry several `times` in a row."""
    cdef Py_ssize_t j, i, term, step, length = map.divide - map.subtract
    cdef const double* values
    cdef double* table
    for term in range(4):
        table, step = map.subtract + term * length, terms.steps[term]
        values = terms.values[term] + first * step
        if step == 0:
            for j in range(count * times):
                table[j] = values[0]
        elif times == 1:
            memcpy(table, values, 8 * count)
        else:
            for j in range(count):
                for i in range(times):
                    table[j * times + i] = values[j]
    if single:
        for j in range(count * times):
            map.multiply[j] /= map.divide[j]


cdef bint _may_overflow(Map map, Py_ssize_t count, double largest, bint single) noexcept nogil:
    cdef double reach, limit = 1e38 if single else 1e308
    cdef Py_ssize_t j, beyond = largest > limit
    for j in range(count):
        reach = (largest + fabs(map.subtract[j])) * fabs(map.multiply[j])
        if not single:
            reach /= fabs(map.divide[j])
        beyond += reach + fabs(map.add[j]) > limit
    return beyond > 0


cdef class _Bands(Loop):
    """For a few dense rows, which whole tables would outweigh: a band of columns at a time."""

    cdef Rows X
    cdef char* out
    cdef Map bounds
    cdef Terms terms
    cdef Py_ssize_t rows, times  # One is X's height, and the other 1: `times` in Fortran order.
    cdef bint risky

    cdef void run(self, Py_ssize_t start, Py_ssize_t stop, int thread) noexcept nogil:
        cdef Map map = _lay_out(<double*>self.scratch(thread), BAND + D_LANES, self.bounds)
        cdef Py_ssize_t row, at, count = (stop - start) * self.times
        cdef double found, largest = 0
        _tabulate(map, &self.terms, start, stop - start, self.times, self.X.single)
        for row in range(self.rows):
            at = row * self.X.width + start * self.times
            if self.X.single:
                found = _stream(self.X.floats + at, <float*>self.out + at, count, map, 0, 2 * BAND)
            else:
                found = _stream(
                    self.X.doubles + at, <double*>self.out + at, count, map, 0, 2 * BAND
                )
            largest = max(largest, found)
        if _may_overflow(map, count, largest, self.X.single):
            self.risky = True


cdef bint _rescale_bands(X, out, Terms terms, Map bounds, int threads) except -1:
    cdef _Bands loop = _Bands()
    cdef bint by_column = is_by_column(X)
    loop.X, loop.out = Rows(X.T if by_column else X), <char*><size_t>out.ctypes.data
    loop.times = len(X) if by_column else 1
    loop.rows = len(X) // loop.times
    loop.terms, loop.bounds = terms, bounds
    loop.reserve(threads, 32 * (BAND + D_LANES))
    loop.execute(X.shape[1], BAND // loop.times, threads)
    return loop.risky


cdef bint _rescale_whole(X, out, Terms terms, Map bounds, int threads) except -1:
    cdef _Rescale loop = _Rescale()
    cdef Py_ssize_t j, term, width = X.shape[1], itemsize = out.itemsize
    cdef size_t address = out.ctypes.data
    loop.by_column = is_by_column(X)
    loop.X, loop.out = Rows(X.T if loop.by_column else X), <char*>address
    # Narrow tables are repeated, so that their loads are aligned.
    loop.period = width * D_LANES if width <= 16 * D_LANES else width
    cdef Py_ssize_t length = loop.period + D_LANES
    loop.map = _lay_out(<double*>loop.allocate(32 * length), length, bounds)
    _tabulate(loop.map, &terms, 0, width, 1, loop.X.single)
    for term in range(4):
        for j in range(term * length + width, (term + 1) * length):
            loop.map.subtract[j] = loop.map.subtract[j - width]
    # A thread takes whole pages of a large result, which the system clears in that thread's cache.
    cdef Py_ssize_t chunk = 1 << 15
    if loop.X.size * itemsize > 8 * HUGE_PAGE:
        chunk, loop.lead = HUGE_PAGE // itemsize, address % HUGE_PAGE // 64 * 64 // itemsize
    loop.reserve(threads, sizeof(double))
    loop.execute(loop.X.size + loop.lead, chunk, threads)
    cdef double largest = 0
    for j in range(threads):
        largest = max(largest, (<double*>loop.scratch(j))[0])
    return _may_overflow(loop.map, width, largest, loop.X.single)


def rescale(X, out, terms, double low, double high, int threads):
    """Write the map of X, clipped to the bounds, and return whether a value may be infinite.

    X is CSR, CSC, or contiguous in either order. `out` is laid out like its values, or is them.
    Each of the four `terms` has one value, or one for each column.
    """
    cdef Map bounds = Map(NULL, NULL, NULL, NULL, low, high)
    cdef Py_ssize_t term, height = X.shape[0], width = X.shape[1]
    cdef double numbers[4]
    cdef const double[::1] each
    cdef Terms found
    vectors = []  # which must outlive the pass
    for term in range(4):
        if isinstance(terms[term], float):
            numbers[term] = terms[term]
            found.values[term], found.steps[term] = numbers + term, 0
            continue
        each = vector = np.ascontiguousarray(terms[term], np.float64)
        vectors.append(vector)
        if each.shape[0] != width and each.shape[0] != 1:
            raise ValueError(f"The scaler has {each.shape[0]} values for {width} columns.")
        found.values[term], found.steps[term] = &each[0], each.shape[0] > 1
    if isinstance(X, np.ndarray) and 0 < height <= FEW_ROWS and width > BAND:
        return _rescale_bands(X, out, found, bounds, threads)
    return _rescale_whole(X, out, found, bounds, threads)
