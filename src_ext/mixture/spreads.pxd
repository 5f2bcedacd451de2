# One component's weighted sums and products of the rows' gaps from a centre.
#
# Either a row is in each lane, and every total is a vector whose lanes are added up at the end; or,
# for many columns, a column is in each lane.

from mixture.densities cimport TILE
from simd.vector cimport D_LANES, TILE_ROWS, TILE_VECTORS, d_load, d_madd, d_splat, d_store, vd


cdef extern from "simd.h":
    enum:
        SIDE "(TILE_VECTORS + 1)"  # of a square of totals that fits the registers


cdef struct Members:
    # The vectors of rows in which the component has a share.
    Py_ssize_t count, width
    const double** rows  # where each starts in its tile
    vd* shares
    const double* centre


cdef inline vd _gap(const Members* members, Py_ssize_t m, Py_ssize_t j) noexcept nogil:
    return d_load(members.rows[m] + j * TILE) - d_splat(members.centre[j])


cdef inline void _add_triangle(
    const Members* members, Py_ssize_t top, int side, bint full, vd* sums, vd* products
) noexcept nogil:
    cdef vd first[SIDE]
    cdef vd second[SIDE][SIDE]
    cdef vd gaps[SIDE]
    cdef vd weighted
    cdef Py_ssize_t m, stride = members.width if full else 0
    cdef int i, j
    products += top * stride + top
    for i in range(side):
        first[i] = d_splat(0)
        for j in range(side):
            second[i][j] = d_splat(0)
    for m in range(members.count):
        for i in range(side):
            gaps[i] = _gap(members, m, top + i)
            weighted = gaps[i] * members.shares[m]
            first[i] = first[i] + weighted
            for j in range(side):
                if j == i or (full and j < i):
                    second[i][j] = d_madd(weighted, gaps[j], second[i][j])
    for i in range(side):
        sums[top + i] = sums[top + i] + first[i]
        for j in range(side):
            if j == i or (full and j < i):
                products[i * stride + j] = products[i * stride + j] + second[i][j]


cdef inline void _add_rectangle(
    const Members* members, Py_ssize_t top, Py_ssize_t left, int side, vd* products
) noexcept nogil:
    cdef vd second[SIDE][SIDE]
    cdef vd weighted[SIDE]
    cdef vd gap
    cdef Py_ssize_t m, stride = members.width
    cdef int i, j
    products += top * stride + left
    for i in range(SIDE):
        for j in range(side):
            second[i][j] = d_splat(0)
    for m in range(members.count):
        for j in range(side):
            weighted[j] = _gap(members, m, left + j) * members.shares[m]
        for i in range(SIDE):
            gap = _gap(members, m, top + i)
            for j in range(side):
                second[i][j] = d_madd(weighted[j], gap, second[i][j])
    for i in range(SIDE):
        for j in range(side):
            products[i * stride + j] = products[i * stride + j] + second[i][j]


cdef inline void _add_strip(
    const Members* members, Py_ssize_t left, int side, bint full, vd* sums, vd* products
) noexcept nogil:
    cdef Py_ssize_t top
    _add_triangle(members, left, side, full, sums, products)
    if full:
        for top from left + side <= top < members.width by SIDE:
            _add_rectangle(members, top, left, side, products)


cdef inline void add_members(
    const Members* members, bint full, vd* sums, vd* products
) noexcept nogil:
    """Add to the lower triangle of `products` if `full`, and otherwise to a row of squares."""
    cdef Py_ssize_t left, odd = members.width % SIDE
    if odd == 1:
        _add_strip(members, 0, 1, full, sums, products)
    elif odd == 2:
        _add_strip(members, 0, 2, full, sums, products)
    elif odd == 3 < SIDE:
        _add_strip(members, 0, 3, full, sums, products)
    elif odd == SIDE - 1 > 3:
        _add_strip(members, 0, SIDE - 1, full, sums, products)
    for left from odd <= left < members.width by SIDE:
        _add_strip(members, left, SIDE, full, sums, products)


cdef inline void add_outer_products(
    const double* gaps, Py_ssize_t count, Py_ssize_t gap_stride, Py_ssize_t width,
    double* products, Py_ssize_t stride,
) noexcept nogil:
    """Add at least the lower triangle of ``gaps.T @ gaps``. Both are padded to whole tiles."""
    cdef vd totals[TILE_ROWS][TILE_VECTORS]
    cdef vd factor, gap
    cdef Py_ssize_t top, left, m
    cdef const double* row
    cdef double* corner
    cdef int r, v
    for top from 0 <= top < width by TILE_ROWS:
        for left from 0 <= left < min(top + TILE_ROWS, width) by TILE:
            corner = products + top * stride + left
            for r in range(TILE_ROWS):
                for v in range(TILE_VECTORS):
                    totals[r][v] = d_load(corner + r * stride + v * D_LANES)
            for m in range(count):
                row = gaps + m * gap_stride
                for r in range(TILE_ROWS):
                    factor = d_splat(row[top + r])
                    for v in range(TILE_VECTORS):
                        gap = d_load(row + left + v * D_LANES)
                        totals[r][v] = d_madd(factor, gap, totals[r][v])
            for r in range(TILE_ROWS):
                for v in range(TILE_VECTORS):
                    d_store(corner + r * stride + v * D_LANES, totals[r][v])
