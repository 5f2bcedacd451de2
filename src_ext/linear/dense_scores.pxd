# The products of dense rows with a few outputs' weights, summed in float64.

from cython cimport floating
from libc.string cimport memset

from simd.vector cimport (
    D_LANES,
    TILE_VECTORS,
    d_if_less,
    d_load,
    d_madd,
    d_splat,
    d_sum,
    d_widen,
    madd,
    vd,
)


cdef enum:
    HEIGHT = 4  # of a tile of sums, which is TILE_VECTORS outputs wide


cdef inline void _row_tile(
    const floating* X, Py_ssize_t height, Py_ssize_t width, const double* coef, int outputs,
    double* out, Py_ssize_t out_stride,
) noexcept nogil:
    """Up to HEIGHT rows of at least D_LANES columns. The last vector overlaps the one before."""
    cdef vd sums[HEIGHT][TILE_VECTORS]
    cdef const floating* rows[HEIGHT]
    cdef vd x, repeated = d_splat(-width & (D_LANES - 1))
    cdef Py_ssize_t j = 0, last = width - D_LANES
    cdef double numbers[D_LANES]
    cdef int r, c
    for r in range(D_LANES):
        numbers[r] = r
    for r in range(HEIGHT):
        rows[r] = X + min(r, height - 1) * width
        x = d_if_less(d_load(numbers), repeated, d_splat(0), d_widen(rows[r] + last))
        for c in range(outputs):
            sums[r][c] = x * d_load(coef + c * width + last)
    while j < last:
        for r in range(HEIGHT):
            x = d_widen(rows[r] + j)
            for c in range(outputs):
                sums[r][c] = d_madd(x, d_load(coef + c * width + j), sums[r][c])
        j += D_LANES
    for r in range(HEIGHT):
        for c in range(outputs):
            out[r * out_stride + c] = d_sum(sums[r][c])


cdef inline void by_rows(
    const floating* X, Py_ssize_t count, Py_ssize_t width, const double* coef, Py_ssize_t outputs,
    double* out,
) noexcept nogil:
    cdef Py_ssize_t row = 0, c
    while row < count:
        c = 0
        while c < outputs:
            if c + TILE_VECTORS <= outputs:
                _row_tile(
                    X + row * width, count - row, width, coef + c * width, TILE_VECTORS,
                    out + row * outputs + c, outputs,
                )
                c += TILE_VECTORS
            else:
                _row_tile(
                    X + row * width, count - row, width, coef + c * width, 1,
                    out + row * outputs + c, outputs,
                )
                c += 1
        row += HEIGHT


cdef inline void by_values(
    const floating* X, Py_ssize_t count, Py_ssize_t width, const double* coef, Py_ssize_t outputs,
    double* out,
) noexcept nogil:
    cdef Py_ssize_t row, c, j
    cdef double total
    for c in range(outputs):
        for row in range(count):
            total = 0
            for j in range(width):
                total = madd(X[row * width + j], coef[c * width + j], total)
            out[row * outputs + c] = total


cdef inline void by_columns(
    const floating* X, Py_ssize_t count, Py_ssize_t width, Py_ssize_t stride, const double* coef,
    Py_ssize_t outputs, double* spare, double* out,
) noexcept nogil:
    """For columns that lie `stride` apart. Each output is summed in a column of `spare`."""
    cdef Py_ssize_t row, c, j
    cdef const floating* x
    cdef double* sums
    cdef double factors[HEIGHT]
    cdef Py_ssize_t offsets[HEIGHT]
    cdef double total
    cdef int r
    memset(spare, 0, 8 * count * outputs)
    for j from 0 <= j < width by HEIGHT:
        for c in range(outputs):
            x, sums = X + j * stride, spare + c * count
            for r in range(HEIGHT):
                factors[r] = coef[c * width + j + r] if j + r < width else 0
                offsets[r] = r * stride if j + r < width else 0
            for row in range(count):
                total = sums[row]
                for r in range(HEIGHT):
                    total = madd(x[offsets[r] + row], factors[r], total)
                sums[row] = total
    for c in range(outputs):
        for row in range(count):
            out[row * outputs + c] = spare[c * count + row]
