# The first step of a screen: a row as float32 offsets from an origin near the data.

from cython cimport floating

from simd.vector cimport (
    D_LANES,
    d_gather,
    d_gather_floats,
    d_load,
    d_madd,
    d_splat,
    d_store_floats,
    d_sum,
    d_transpose,
    d_widen,
    vd,
)


cdef inline double centre_row(
    const floating* row, const double* origin, double scale, Py_ssize_t width, float* out
) noexcept nogil:
    """Write (row - origin) * scale, and return its squared norm."""
    cdef vd even = d_splat(0), odd = d_splat(0), a, b
    cdef Py_ssize_t j = 0
    cdef double total, offset
    while j + 2 * D_LANES <= width:
        a = (d_widen(row + j) - d_load(origin + j)) * d_splat(scale)
        b = (d_widen(row + j + D_LANES) - d_load(origin + j + D_LANES)) * d_splat(scale)
        d_store_floats(out + j, a)
        d_store_floats(out + j + D_LANES, b)
        even, odd = d_madd(a, a, even), d_madd(b, b, odd)
        j += 2 * D_LANES
    total = d_sum(even + odd)
    for j in range(j, width):
        offset = (row[j] - origin[j]) * scale
        out[j] = <float>offset
        total += offset * offset
    return total


cdef inline void centre_into_lanes(
    const floating* X, Py_ssize_t width, const Py_ssize_t* rows, Py_ssize_t count,
    const double* origin, double scale, float* out, Py_ssize_t out_stride,
) noexcept nogil:
    """Write (X[rows] - origin) * scale, transposed, with `count` rounded up to whole vectors."""
    cdef Py_ssize_t first, i, j, left
    cdef Py_ssize_t offsets[D_LANES]
    cdef vd tile[D_LANES]
    cdef vd column
    for first from 0 <= first < count by D_LANES:
        for i in range(D_LANES):
            offsets[i] = rows[min(first + i, count - 1)] * width
        j = 0
        while width >= D_LANES and 2 * (width - j) >= D_LANES:
            left = min(j, width - D_LANES)
            for i in range(D_LANES):
                tile[i] = (d_widen(X + offsets[i] + left) - d_load(origin + left)) * d_splat(scale)
            d_transpose(tile)
            for i in range(D_LANES):
                d_store_floats(out + (left + i) * out_stride + first, tile[i])
            j += D_LANES
        for j in range(j, width):
            if floating is float:
                column = d_gather_floats(X + j, offsets)
            else:
                column = d_gather(X + j, offsets)
            column = (column - d_splat(origin[j])) * d_splat(scale)
            d_store_floats(out + j * out_stride + first, column)
