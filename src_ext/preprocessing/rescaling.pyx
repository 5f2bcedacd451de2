"""The map of every scaler, column by column: ``(x - subtract) / divide * multiply + add``."""

from cython cimport floating
from libc.math cimport fabs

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


cdef int _repeat(terms, double* table, Py_ssize_t width, Py_ssize_t length) except -1:
    cdef const double[::1] each
    cdef Py_ssize_t j
    if isinstance(terms, float):
        table[0], width = terms, 1
    else:
        each = np.ascontiguousarray(terms, np.float64)
        if each.shape[0] != width and each.shape[0] != 1:
            raise ValueError(f"The scaler has {each.shape[0]} values for {width} columns.")
        width = each.shape[0]
        for j in range(width):
            table[j] = each[j]
    for j in range(width, length):
        table[j] = table[j - width]
    return 0


def rescale(X, out, terms, double low, double high, int threads):
    """Write the map of X, clipped to the bounds, and return whether a value may be infinite.

    X is CSR, CSC, or contiguous in either order. `out` is laid out like its values, or is them.
    Each of the four `terms` has one value, or one for each column.
    """
    cdef _Rescale loop = _Rescale()
    cdef Py_ssize_t j, width = X.shape[1], itemsize = out.itemsize
    cdef size_t address = out.ctypes.data
    loop.by_column = is_by_column(X)
    loop.X, loop.out = Rows(X.T if loop.by_column else X), <char*>address
    # Narrow tables are repeated, so that their loads are aligned.
    loop.period = width * D_LANES if width <= 16 * D_LANES else width
    cdef Py_ssize_t length = loop.period + D_LANES
    loop.map.low, loop.map.high = low, high
    loop.map = _lay_out(<double*>loop.allocate(32 * length), length, loop.map)
    for j in range(4):
        _repeat(terms[j], loop.map.subtract + j * length, width, length)
    if loop.X.single:
        for j in range(length):
            loop.map.multiply[j] /= loop.map.divide[j]
    # A thread takes whole pages of a large result, which the system clears in that thread's cache.
    cdef Py_ssize_t chunk = 1 << 15
    if loop.X.size * itemsize > 8 * HUGE_PAGE:
        chunk, loop.lead = HUGE_PAGE // itemsize, address % HUGE_PAGE // 64 * 64 // itemsize
    loop.reserve(threads, sizeof(double))
    loop.execute(loop.X.size + loop.lead, chunk, threads)
    cdef double reach, largest = 0, limit = 1e38 if loop.X.single else 1e308
    for j in range(threads):
        largest = max(largest, (<double*>loop.scratch(j))[0])
    for j in range(width):
        reach = (largest + fabs(loop.map.subtract[j])) * fabs(loop.map.multiply[j])
        if not loop.X.single:
            reach /= fabs(loop.map.divide[j])
        if reach + fabs(loop.map.add[j]) > limit:
            return True
    return largest > limit
