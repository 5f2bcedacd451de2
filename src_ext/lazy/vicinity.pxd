# A query's nearest row, and its distance to the k-th nearest. Distances are squared.

from libc.math cimport INFINITY

from lazy.boxed cimport TILE, Tiled, cell, measure_boxes, measure_tile, next_within
from simd.vector cimport D_LANES, d_at_most, d_load, d_lowest, d_min, d_splat, lowest_bit, vd


cdef struct Vicinity:
    const Tiled* rows
    double* query
    double* bounds  # of each tile's distance, made exact once it has been measured
    double* pool  # room for every row's distance
    Py_ssize_t own  # a row to leave out, or -1
    Py_ssize_t nearest
    double least  # the distance to `nearest`


cdef inline void measure(Vicinity* around, Py_ssize_t tile, double* out) noexcept nogil:
    measure_tile(around.rows, tile, around.query, False, out)
    if 0 <= around.own - tile * TILE < TILE:
        out[around.own - tile * TILE] = INFINITY


cdef inline void _tighten(Vicinity* around, Py_ssize_t tile, double* out) noexcept nogil:
    cdef vd least = d_splat(INFINITY)
    cdef Py_ssize_t i
    measure(around, tile, out)
    for i from 0 <= i < TILE by D_LANES:
        least = d_min(least, d_load(out + i))
    around.bounds[tile] = d_lowest(least)


cdef inline void find_nearest(Vicinity* around) noexcept nogil:
    cdef double distances[TILE]
    cdef Py_ssize_t i, tile, best = measure_boxes(around.rows, around.query, False, around.bounds)
    cdef unsigned found = 0
    _tighten(around, best, distances)
    tile = next_within(around.rows, around.bounds, 0, around.bounds[best])
    while tile < around.rows.tiles:
        if around.bounds[tile] < around.bounds[best]:
            _tighten(around, tile, distances)
            best = tile if around.bounds[tile] < around.bounds[best] else best
        tile = next_within(around.rows, around.bounds, tile + 1, around.bounds[best])
    measure(around, best, distances)
    around.least = around.bounds[best]
    for i from 0 <= i < TILE by D_LANES:
        found = d_at_most(d_load(distances + i), d_splat(around.least))
        if found:
            around.nearest = best * TILE + i + lowest_bit(found)
            return


cdef inline Py_ssize_t _move_forward(double* values, Py_ssize_t count, double cut, bint ties) \
        noexcept nogil:
    """Move the values below the cut to the front, without branching, and count them."""
    cdef Py_ssize_t i, moved = 0
    cdef double value
    for i in range(count):
        value = values[i]
        values[i], values[moved] = values[moved], value
        moved += value <= cut if ties else value < cut
    return moved


cdef inline double _select(double* values, Py_ssize_t count, Py_ssize_t rank) noexcept nogil:
    """The value with `rank` others before it in order."""
    cdef size_t draw = 0
    cdef Py_ssize_t below
    cdef double a, b, cut
    while True:
        draw = draw * 6364136223846793005ULL + 1442695040888963407ULL
        a, b = values[0], values[count - 1]
        cut = max(min(a, b), min(max(a, b), values[(draw >> 20) % count]))
        below = _move_forward(values, count, cut, False)
        if rank < below:
            count = below
            continue
        if below == 0:
            below = _move_forward(values, count, cut, True)
            if rank < below:
                return cut
        values, count, rank = values + below, count - below, rank - below


cdef inline double _along_line(Vicinity* around, Py_ssize_t k) noexcept nogil:
    """The rows of one column are sorted, so the nearest k are a run, which bisection finds."""
    cdef Py_ssize_t middle, low = 0, high = around.rows.count - k
    cdef double value = around.query[0], gap
    while low < high:
        middle = (low + high) // 2
        if value - cell(around.rows, middle, 0) > cell(around.rows, middle + k, 0) - value:
            low = middle + 1
        else:
            high = middle
    gap = max(value - cell(around.rows, low, 0), cell(around.rows, low + k - 1, 0) - value)
    return gap * gap


cdef inline double kth_distance(Vicinity* around, Py_ssize_t k) noexcept nogil:
    """Call `find_nearest` first."""
    if around.rows.width == 1:
        return _along_line(around, k + (around.own >= 0))
    cdef Py_ssize_t i, tile, count = 0, tiles = around.rows.tiles, run = 2 * k // TILE + 3
    cdef double* pool = around.pool
    cdef double* fresh
    cdef double reach = INFINITY
    # The tiles beside the nearest row's hold over k rows, so they give a first reach.
    if 4 * run < tiles:
        tile = min(max(around.nearest // TILE - run // 2, 0), tiles - run)
        for i in range(run):
            measure(around, tile + i, pool + i * TILE)
        reach = _select(pool, run * TILE, k - 1)
    tile = next_within(around.rows, around.bounds, 0, reach)
    while tile < tiles:
        fresh = pool + count
        _tighten(around, tile, fresh)
        if around.bounds[tile] <= reach:
            for i in range(TILE):
                pool[count] = fresh[i]
                count += fresh[i] <= reach
            if count > 3 * k + TILE:
                # Selection leaves the nearest k in front.
                reach, count = _select(pool, count, k - 1), k
        tile = next_within(around.rows, around.bounds, tile + 1, reach)
    return _select(pool, count, k - 1)
