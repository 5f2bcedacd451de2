# Float64 products of rows with a panel, which holds D_PANEL packed rows, a column at a time.
#
# Every routine adds a pair's terms in the order of the columns, so all give the same bits.

from simd.vector cimport D_LANES, TILE_ROWS, TILE_VECTORS, d_load, d_madd, d_splat, d_store, vd


cdef extern from "simd.h":
    enum:
        D_PANEL "(TILE_VECTORS * D_LANES)"
        # The panels that one row takes at once. A narrow one alone would leave it too few sums.
        ROW_PANELS "(TILE_VECTORS == 2 ? 4 : 1)"


cdef inline void tile_products(
    const double* left, const double* panel, Py_ssize_t depth, int vectors,
    double* out, Py_ssize_t stride,
) noexcept nogil:
    """TILE_ROWS rows, with the panel's first `vectors` vectors."""
    cdef vd sums[TILE_ROWS][TILE_VECTORS]
    cdef vd factor
    cdef Py_ssize_t j
    cdef int r, v
    for r in range(TILE_ROWS):
        for v in range(vectors):
            sums[r][v] = d_splat(0)
    for j in range(depth):
        for r in range(TILE_ROWS):
            factor = d_splat(left[r * depth + j])
            for v in range(vectors):
                sums[r][v] = d_madd(factor, d_load(panel + j * D_PANEL + v * D_LANES), sums[r][v])
    for r in range(TILE_ROWS):
        for v in range(vectors):
            d_store(out + r * stride + v * D_LANES, sums[r][v])


cdef inline void row_products(
    const double* row, const int* columns, Py_ssize_t count, const double* panels,
    Py_ssize_t depth, double* out,
) noexcept nogil:
    """One row, of which only the listed columns are not zero, with ROW_PANELS panels."""
    cdef vd sums[ROW_PANELS][TILE_VECTORS]
    cdef vd factor
    cdef const double* terms
    cdef Py_ssize_t k
    cdef int p, v
    for p in range(ROW_PANELS):
        for v in range(TILE_VECTORS):
            sums[p][v] = d_splat(0)
    for k in range(count):
        factor = d_splat(row[columns[k]])
        for p in range(ROW_PANELS):
            terms = panels + (p * depth + columns[k]) * D_PANEL
            for v in range(TILE_VECTORS):
                sums[p][v] = d_madd(factor, d_load(terms + v * D_LANES), sums[p][v])
    for p in range(ROW_PANELS):
        for v in range(TILE_VECTORS):
            d_store(out + p * D_PANEL + v * D_LANES, sums[p][v])


cdef inline void row_differences(
    const double* row, const double* panel, Py_ssize_t depth, double* out
) noexcept nogil:
    """Minus half of each squared distance: the product, as it would be if both norms were 0."""
    cdef vd sums[TILE_VECTORS]
    cdef vd gap
    cdef Py_ssize_t j
    cdef int v
    for v in range(TILE_VECTORS):
        sums[v] = d_splat(0)
    for j in range(depth):
        for v in range(TILE_VECTORS):
            gap = d_load(panel + j * D_PANEL + v * D_LANES) - d_splat(row[j])
            sums[v] = d_madd(gap, gap, sums[v])
    for v in range(TILE_VECTORS):
        d_store(out + v * D_LANES, sums[v] * d_splat(-0.5))
