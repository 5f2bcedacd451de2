# Distances from a query to the tiles of fastml/neighbors/_tiles.py, and to their boxes.
#
# A distance is the squared Euclidean one or, if `capped`, the sum over the fields of
# min(|gap| * scale, cap), in which a NaN gives the cap. A box is measured by the same operations as
# a row, so that even when rounded it is never farther than any of its rows.

from libc.math cimport INFINITY

from simd.vector cimport (
    D_LANES,
    d_abs,
    d_at_most,
    d_load,
    d_lowest,
    d_madd,
    d_max,
    d_min,
    d_splat,
    d_store,
    lowest_bit,
    vd,
)


cdef enum:
    TILE = 64  # rows
    HELD = 8  # how many vectors of a tile are kept in registers

cdef struct Tiled:
    const double* values
    const double* lows
    const double* highs
    const double* scales
    const double* caps
    Py_ssize_t count, tiles, width, columns, room


cdef inline Tiled read_tiles(tiles) except *:
    """From a `Tiles`, which the caller keeps alive."""
    cdef const double[:, :, ::1] values = tiles.values, boxes = tiles.boxes
    cdef Py_ssize_t count = tiles.count
    return Tiled(
        &values[0, 0, 0], &boxes[0, 0, 0], &boxes[1, 0, 0], NULL, NULL,
        count, (count + TILE - 1) // TILE, boxes.shape[1], values.shape[1], boxes.shape[2],
    )


cdef inline const double* column_of(
    const Tiled* rows, Py_ssize_t tile, Py_ssize_t column
) noexcept nogil:
    return rows.values + (tile * rows.columns + column) * TILE


cdef inline double cell(const Tiled* rows, Py_ssize_t row, Py_ssize_t column) noexcept nogil:
    return column_of(rows, <size_t>row // TILE, column)[<size_t>row % TILE]


cdef inline vd _plus(const Tiled* rows, Py_ssize_t j, vd gap, vd total, bint capped) noexcept nogil:
    if capped:
        return total + d_min(d_abs(gap) * d_splat(rows.scales[j]), d_splat(rows.caps[j]))
    return d_madd(gap, gap, total)


cdef inline Py_ssize_t next_within(
    const Tiled* rows, const double* bounds, Py_ssize_t tile, double reach
) noexcept nogil:
    """The first tile from this one on whose bound is within reach, or the number of tiles."""
    cdef unsigned found
    if tile < rows.tiles and bounds[tile] <= reach:
        return tile
    while tile < rows.tiles:
        found = d_at_most(d_load(bounds + tile), d_splat(reach))
        if found:
            return min(tile + lowest_bit(found), rows.tiles)
        tile += D_LANES
    return rows.tiles


cdef inline Py_ssize_t measure_boxes(
    const Tiled* rows, const double* query, bint capped, double* bounds
) noexcept nogil:
    """Write the distance to each box, with two vectors' room to spare, and return the nearest."""
    cdef Py_ssize_t tile, j, at
    cdef vd total, value, gap, least = d_splat(INFINITY)
    for tile from 0 <= tile < rows.tiles by D_LANES:
        total = d_splat(0)
        for j in range(rows.width):
            value, at = d_splat(query[j]), j * rows.room + tile
            gap = d_max(d_load(rows.lows + at) - value, value - d_load(rows.highs + at))
            total = _plus(rows, j, d_max(d_splat(0), gap), total, capped)
        d_store(bounds + tile, total)
        least = d_min(total, least)
    return min(next_within(rows, bounds, 0, d_lowest(least)), rows.tiles - 1)


cdef inline void measure_tile(
    const Tiled* rows, Py_ssize_t tile, const double* query, bint capped, double* out
) noexcept nogil:
    """Write the distance to each row, and infinity past the last."""
    cdef vd totals[HELD]
    cdef vd value
    cdef const double* column
    cdef Py_ssize_t first, j
    cdef int v
    for first from 0 <= first < TILE by HELD * D_LANES:
        for v in range(HELD):
            totals[v] = d_splat(0)
        for j in range(rows.width):
            value, column = d_splat(query[j]), column_of(rows, tile, j) + first
            for v in range(HELD):
                totals[v] = _plus(rows, j, d_load(column + v * D_LANES) - value, totals[v], capped)
        for v in range(HELD):
            d_store(out + first + v * D_LANES, totals[v])
    for j in range(rows.count - tile * TILE, TILE):
        out[j] = INFINITY
