# Rows stored column by column, as `partition.to_columns` leaves them, and boxes around them.

from cython cimport floating

from simd.vector cimport D_LANES, d_lowest, d_max, d_min, d_splat, d_widen, vd


cdef enum:
    # Children of a tree node. A node holds FANOUT lows, then FANOUT highs, for each column.
    FANOUT = 8
    # The rows after the last that a column has room for, so that vector loads may overhang.
    OVERHANG = 32
    # A child's link is the number of its node, or one of these.
    LEAF = -1
    COPIES = -2  # a leaf of any size, whose rows are all equal and in order of index
    UNUSED = -3

cdef struct Child:
    Py_ssize_t start, stop, link


cdef inline void column_range(
    const floating* values, Py_ssize_t count, double* low, double* high
) noexcept nogil:
    cdef vd lows = d_splat(values[0]), highs = lows, a, b
    cdef Py_ssize_t i = 0, last = count - D_LANES
    if last < 0:
        low[0] = high[0] = values[0]
        for i in range(1, count):
            low[0], high[0] = min(low[0], <double>values[i]), max(high[0], <double>values[i])
        return
    while i < count:
        a = d_widen(values + min(i, last))
        b = d_widen(values + min(i + D_LANES, last))
        lows = d_min(lows, d_min(a, b))
        highs = d_max(highs, d_max(a, b))
        i += 2 * D_LANES
    low[0], high[0] = d_lowest(lows), -d_lowest(-highs)
