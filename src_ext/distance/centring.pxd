# The first step of a screen: a row as float32 offsets from an origin near the data.

from cython cimport floating

from simd.vector cimport D_LANES, d_load, d_madd, d_splat, d_store_floats, d_sum, d_widen, vd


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
