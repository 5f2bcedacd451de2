# Squared Mahalanobis distances from a tile of rows, with a row in each lane.
#
# A tile holds TILE values for each column, one column after another. Results have the same layout,
# with a component in place of a column. Means are subtracted first, so an offset costs no digits.

from cython cimport floating

from fastml._kernels.rows cimport Rows, value_at
from simd.prefetching cimport prefetch_row
from simd.vector cimport (
    D_LANES,
    TILE_ROWS,
    TILE_VECTORS,
    d_load,
    d_madd,
    d_splat,
    d_store,
    d_transpose,
    d_widen_first,
    vd,
)


cdef extern from "simd.h":
    enum:
        TILE "(TILE_VECTORS * D_LANES)"

cdef enum:
    GROUP = 4  # of diagonal components, which share each load


cdef inline void _load_dense(
    const floating* rows, Py_ssize_t count, Py_ssize_t width, double* tile
) noexcept nogil:
    cdef vd square[D_LANES]
    cdef Py_ssize_t top, j
    cdef int lane, columns
    for top from 0 <= top < TILE by D_LANES:
        for j from 0 <= j < width by D_LANES:
            columns = min(width - j, <Py_ssize_t>D_LANES)
            for lane in range(D_LANES):
                square[lane] = d_widen_first(rows + min(top + lane, count - 1) * width + j, columns)
            d_transpose(square)
            for lane in range(D_LANES):
                if lane < columns:
                    d_store(tile + (j + lane) * TILE + top, square[lane])


cdef inline void load_tile(Rows X, Py_ssize_t top, Py_ssize_t count, double* tile) noexcept nogil:
    """Transpose `count` rows. Any lanes beyond them get finite values."""
    cdef Py_ssize_t row, j
    if X.sparse:
        for j in range(X.width * TILE):
            tile[j] = 0
        for row in range(count):
            for j in range(X.starts[top + row], X.starts[top + row + 1]):
                tile[<Py_ssize_t>X.columns[j] * TILE + row] = value_at(X, j)
    elif X.single:
        _load_dense(X.floats + top * X.width, count, X.width, tile)
    else:
        _load_dense(X.doubles + top * X.width, count, X.width, tile)


cdef inline void prefetch_rows(Rows X, Py_ssize_t top) noexcept nogil:
    """Ask for a vector of rows. The hardware does not, as tiles are read in bursts."""
    cdef Py_ssize_t row
    for row in range(top, min(top + D_LANES, X.count)):
        prefetch_row(X, row, 512)


cdef inline void _diagonal_group(
    const double* tile, Py_ssize_t width, const double* means, const double* scales, int count,
    double* out,
) noexcept nogil:
    cdef vd sums[GROUP][TILE_VECTORS]
    cdef vd values[TILE_VECTORS]
    cdef vd mean, scale, z
    cdef Py_ssize_t j
    cdef int c, v
    for c in range(count):
        for v in range(TILE_VECTORS):
            sums[c][v] = d_splat(0)
    for j in range(width):
        for v in range(TILE_VECTORS):
            values[v] = d_load(tile + j * TILE + v * D_LANES)
        for c in range(count):
            mean, scale = d_splat(means[c * width + j]), d_splat(scales[c * width + j])
            for v in range(TILE_VECTORS):
                z = (values[v] - mean) * scale
                sums[c][v] = d_madd(z, z, sums[c][v])
    for c in range(count):
        for v in range(TILE_VECTORS):
            d_store(out + c * TILE + v * D_LANES, sums[c][v])


cdef inline void diagonal_distances(
    const double* tile, Py_ssize_t width, const double* means, const double* scales, Py_ssize_t k,
    double* out,
) noexcept nogil:
    cdef Py_ssize_t c, grouped = k - k % GROUP
    for c from 0 <= c < grouped by GROUP:
        _diagonal_group(tile, width, means + c * width, scales + c * width, GROUP, out + c * TILE)
    for c in range(grouped, k):
        _diagonal_group(tile, width, means + c * width, scales + c * width, 1, out + c * TILE)


cdef inline void _add_column(
    vd* sums, const double* tile, const double* mean, const double* band, Py_ssize_t width,
    Py_ssize_t j, int first, int height, int vectors,
) noexcept nogil:
    cdef vd gaps[TILE_VECTORS]
    cdef vd factor
    cdef int r, v
    if first >= height:
        return
    for v in range(vectors):
        gaps[v] = d_load(tile + j * TILE + v * D_LANES) - d_splat(mean[j])
    for r in range(first, height):
        factor = d_splat(band[r * width + j])
        for v in range(vectors):
            sums[r * TILE_VECTORS + v] = d_madd(factor, gaps[v], sums[r * TILE_VECTORS + v])


cdef inline void _whiten_band(
    const double* tile, Py_ssize_t width, const double* mean, const double* whitener,
    Py_ssize_t top, int height, int vectors, bint keep, double* out,
) noexcept nogil:
    cdef vd sums[TILE_ROWS * TILE_VECTORS]
    cdef vd total
    cdef const double* band = whitener + top * width
    cdef Py_ssize_t j
    cdef int r, v
    for r in range(height):
        for v in range(vectors):
            sums[r * TILE_VECTORS + v] = d_splat(0)
    for j in range(top):
        _add_column(sums, tile, mean, band, width, j, 0, height, vectors)
    # The triangle is written out, because as a loop it leaves the sums in memory.
    tile, mean, band = tile + top * TILE, mean + top, band + top
    _add_column(sums, tile, mean, band, width, 0, 0, height, vectors)
    _add_column(sums, tile, mean, band, width, 1, 1, height, vectors)
    _add_column(sums, tile, mean, band, width, 2, 2, height, vectors)
    _add_column(sums, tile, mean, band, width, 3, 3, height, vectors)
    _add_column(sums, tile, mean, band, width, 4, 4, height, vectors)
    _add_column(sums, tile, mean, band, width, 5, 5, height, vectors)
    for v in range(vectors):
        if keep:
            for r in range(height):
                d_store(out + (top + r) * TILE + v * D_LANES, sums[r * TILE_VECTORS + v])
        else:
            total = d_load(out + v * D_LANES) if top else d_splat(0)
            for r in range(height):
                total = d_madd(sums[r * TILE_VECTORS + v], sums[r * TILE_VECTORS + v], total)
            d_store(out + v * D_LANES, total)


cdef inline void whiten(
    const double* tile, Py_ssize_t width, const double* mean, const double* whitener, bint keep,
    double* out,
) noexcept nogil:
    """Write the tile of ``whitener @ (x - mean)`` if `keep`, and otherwise its squared lengths.

    The whitener is lower triangular. Its odd rows come first, where they are shortest.
    """
    cdef Py_ssize_t top, odd = width % TILE_ROWS
    if odd == 1:
        _whiten_band(tile, width, mean, whitener, 0, 1, TILE_VECTORS, keep, out)
    elif odd == 2:
        _whiten_band(tile, width, mean, whitener, 0, 2, TILE_VECTORS, keep, out)
    elif odd == 3:
        _whiten_band(tile, width, mean, whitener, 0, 3, TILE_VECTORS, keep, out)
    elif odd == 4:
        _whiten_band(tile, width, mean, whitener, 0, 4, TILE_VECTORS, keep, out)
    elif odd == 5:
        _whiten_band(tile, width, mean, whitener, 0, 5, TILE_VECTORS, keep, out)
    for top from odd <= top < width by TILE_ROWS:
        _whiten_band(tile, width, mean, whitener, top, TILE_ROWS, TILE_VECTORS, keep, out)


cdef inline void whiten_few(
    const double* tile, Py_ssize_t width, const double* mean, const double* whitener, double* out
) noexcept nogil:
    """The squared lengths that `whiten` gives, to the bit, for the first vector of rows alone."""
    cdef Py_ssize_t top, odd = width % TILE_ROWS
    for top in range(odd):
        _whiten_band(tile, width, mean, whitener, top, 1, 1, False, out)
    for top from odd <= top < width by TILE_ROWS:
        _whiten_band(tile, width, mean, whitener, top, TILE_ROWS, 1, False, out)
