# The products of a block of dense rows with a model's weights, and with the rows' slopes.
#
# A packed block is float64, with rows `pitch` apart. The products for a single score do so little
# with each value that memory would set their pace, so they fetch `ahead` as they go.

from cython cimport floating

from simd.vector cimport (
    D_LANES,
    d_load,
    d_madd,
    d_splat,
    d_store,
    d_transpose,
    d_widen,
    d_widen_first,
    prefetch,
    vd,
)


cdef extern from "simd.h":
    enum:
        TILE_HEIGHT "(VECTOR_BYTES == 64 ? 8 : 4)"


cdef inline void pack_block(
    const floating* X, Py_ssize_t count, Py_ssize_t width, const double* centre,
    double* block, Py_ssize_t pitch,
) noexcept nogil:
    """`centre` ends with -1, which turns the zero after each row into the intercept's 1."""
    cdef Py_ssize_t _i, j, whole = width - width % D_LANES
    cdef int rest = width % D_LANES
    for _i in range(count):
        for j from 0 <= j < whole by D_LANES:
            d_store(block + j, d_widen(X + j) - d_load(centre + j))
        d_store(block + whole, d_widen_first(X + whole, rest) - d_load(centre + whole))
        X += width
        block += pitch


cdef inline void score_block(
    const double* block, Py_ssize_t count, Py_ssize_t pitch, const double* coef, double* scores,
    const char* ahead, Py_ssize_t step,
) noexcept nogil:
    cdef vd sums[D_LANES]
    cdef Py_ssize_t i, j
    cdef int r
    for i from 0 <= i < count by D_LANES:
        for r in range(D_LANES):
            sums[r] = d_splat(0)
        for j from 0 <= j < pitch by D_LANES:
            for r in range(D_LANES):
                sums[r] = d_madd(d_load(block + (i + r) * pitch + j), d_load(coef + j), sums[r])
                if r % 2:
                    prefetch(ahead)
                    ahead += step
        d_transpose(sums)
        for r in range(1, D_LANES):
            sums[0] += sums[r]
        d_store(scores + i, sums[0])


cdef inline void add_block(
    const double* block, Py_ssize_t count, Py_ssize_t pitch, const double* slopes, double* total,
    const char* ahead, Py_ssize_t step,
) noexcept nogil:
    cdef vd sums[8]
    cdef Py_ssize_t i, j
    cdef int r
    for j from 0 <= j < pitch by D_LANES:
        for r in range(8):
            sums[r] = d_splat(0)
        for i from 0 <= i < count by 8:
            for r in range(8):
                sums[r] = d_madd(
                    d_load(block + (i + r) * pitch + j), d_splat(slopes[i + r]), sums[r]
                )
                if r % 2:
                    prefetch(ahead)
                    ahead += step
        for r in range(1, 8):
            sums[0] += sums[r]
        d_store(total + j, d_load(total + j) + sums[0])


cdef inline void _add_tile(
    const double* left, Py_ssize_t down, Py_ssize_t across, Py_ssize_t depth,
    const double* right, Py_ssize_t width, int vectors, double* out,
) noexcept nogil:
    cdef vd sums[TILE_HEIGHT][3]
    cdef vd factor
    cdef Py_ssize_t j
    cdef int r, v
    for r in range(TILE_HEIGHT):
        for v in range(vectors):
            sums[r][v] = d_load(out + r * width + v * D_LANES)
    for j in range(depth):
        for r in range(TILE_HEIGHT):
            factor = d_splat(left[r * down + j * across])
            for v in range(vectors):
                sums[r][v] = d_madd(factor, d_load(right + j * width + v * D_LANES), sums[r][v])
    for r in range(TILE_HEIGHT):
        for v in range(vectors):
            d_store(out + r * width + v * D_LANES, sums[r][v])


cdef inline void add_product(
    const double* left, Py_ssize_t down, Py_ssize_t across, Py_ssize_t height, Py_ssize_t depth,
    const double* right, Py_ssize_t width, double* out,
) noexcept nogil:
    """out += left @ right, where `down` and `across` are the strides of `left`.

    `width` is whole vectors, and `left` and `out` have room for a multiple of TILE_HEIGHT rows.
    """
    cdef Py_ssize_t row, vectors, column = 0
    cdef const double* rows
    cdef double* target
    while column < width:
        vectors = (width - column) // D_LANES
        vectors = 2 if vectors == 4 else min(vectors, 3)
        for row from 0 <= row < height by TILE_HEIGHT:
            rows, target = left + row * down, out + row * width + column
            if vectors == 1:
                _add_tile(rows, down, across, depth, right + column, width, 1, target)
            elif vectors == 2:
                _add_tile(rows, down, across, depth, right + column, width, 2, target)
            else:
                _add_tile(rows, down, across, depth, right + column, width, 3, target)
        column += vectors * D_LANES
