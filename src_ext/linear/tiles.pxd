# A float64 matrix product for blocks that are in the cache, with a narrow right-hand side.

from simd.vector cimport D_LANES, d_load, d_madd, d_splat, d_store, vd


cdef extern from "simd.h":
    enum:
        TILE_HEIGHT "(VECTOR_BYTES == 64 ? 8 : 4)"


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
