# Testing a tile of rows on every split of a crown. A tile holds the crowns' columns one after
# another, each as SPAN vectors.

from cython cimport floating
from libc.string cimport memcpy

from fastml._kernels.crowns cimport (
    EXITS, IN_SET, KINDS, NAN_LEFT, NAN_RIGHT, Column, Crowns, Piece, Test
)
from simd.flags cimport d_flag_above, f_flag_above, i_flag_clear, i_if_equal, i_lowest_clear
from simd.vector cimport F_LANES, d_load, d_splat, f_load, f_splat, i_load, i_splat, i_store, vi


cdef enum:
    SPAN = 8
    TILE_INTS = SPAN * F_LANES  # in a column: one for each row of floats, two for each of doubles


cdef inline void fill_tile(
    Crowns crowns, const floating* rows, Py_ssize_t count, Py_ssize_t row_step,
    Py_ssize_t column_step, int* tile,
) noexcept nogil:
    cdef Py_ssize_t i, j, k, step = sizeof(floating) // 4
    cdef Column column
    cdef const floating* source
    cdef const int* words
    cdef floating x
    cdef unsigned code
    for j in range(crowns.n_columns):
        column = crowns.columns[j]
        source, words = rows + column.feature * column_step, crowns.words + column.words
        if column.n_codes:
            for i in range(count):
                x = source[i * row_step]
                code = min(<unsigned><int>x, <unsigned>column.n_codes)
                for k in range(step):
                    tile[i * step + k] = words[column.n_codes + 1 if x != x else code]
        elif row_step == 1:
            memcpy(tile, source, count * sizeof(floating))
        else:
            for i in range(count):
                (<floating*>tile)[i] = source[i * row_step]
        tile += TILE_INTS


cdef inline void _compare(
    const Test* tests, const int* bounds, const int* tile, vi* closed, bint single, bint or_nan
) noexcept nogil:
    cdef const Test* test = tests + bounds[0]
    cdef const Test* stop = tests + bounds[1]
    cdef const int* column
    cdef vi closes
    cdef int k
    while test < stop:
        column, closes = tile + <Py_ssize_t>test.column * TILE_INTS, i_splat(test.closes)
        for k in range(SPAN):
            if single:
                closed[k] = f_flag_above(
                    closed[k], closes, f_load(<const float*>column + k * F_LANES),
                    f_splat(test.operand.narrow), or_nan,
                )
            else:
                closed[k] = d_flag_above(
                    closed[k], closes, d_load(<const double*>(column + k * F_LANES)),
                    d_splat(test.operand.wide), or_nan,
                )
        test += 1


cdef inline void sweep(
    Crowns crowns, Py_ssize_t tree, const int* tile, bint single, int* exits
) noexcept nogil:
    """Write the exit by which each row of a tile leaves a tree's crown."""
    cdef vi closed[SPAN]
    cdef vi found
    cdef const Piece* piece
    cdef const Test* tests = crowns.tests
    cdef const int* column
    cdef int i, k, p, first = crowns.first_piece[tree]
    for p in range(crowns.first_piece[tree + 1] - first):
        piece = crowns.pieces + first + p
        for k in range(SPAN):
            closed[k] = i_splat(0)
        _compare(tests, piece.tests + <int>NAN_LEFT, tile, closed, single, False)
        _compare(tests, piece.tests + <int>NAN_RIGHT, tile, closed, single, True)
        for i in range(piece.tests[<int>IN_SET], piece.tests[<int>KINDS]):
            column = tile + <Py_ssize_t>tests[i].column * TILE_INTS
            for k in range(SPAN):
                closed[k] = i_flag_clear(
                    closed[k], i_splat(tests[i].closes), i_load(column + k * F_LANES),
                    i_splat(tests[i].operand.bit),
                )
        for k in range(SPAN):
            found = i_lowest_clear(closed[k])
            if p:
                found = i_if_equal(
                    i_load(exits + k * F_LANES), i_splat(piece.entry),
                    found + i_splat(p * EXITS), i_load(exits + k * F_LANES),
                )
            i_store(exits + k * F_LANES, found)
