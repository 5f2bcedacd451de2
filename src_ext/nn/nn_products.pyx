"""The float32 matrix products of networks.

Nothing is packed, since the weights change at every step. A block of the right-hand matrix stays in
the first-level cache while tiles of rows go past it.
"""

from nn.lanes cimport f_transpose
from simd.products cimport PANEL
from simd.vector cimport (
    F_LANES,
    TILE_ROWS,
    TILE_VECTORS,
    f_load,
    f_madd,
    f_splat,
    f_store,
    vf,
)


cdef extern from * nogil:
    """
    #define fetch_for_later(address) __builtin_prefetch(address, 0, 2)
    """
    void fetch_for_later(const void* address)  # into the second-level cache

include "skipping.pxi"


cdef enum:
    BLOCK_DEPTH = TRANSPOSED_SCRATCH // 64
    TALL = 8  # the rows of a tile that is narrower than a panel

cdef struct Block:
    Factor left
    Py_ssize_t depth, right_pitch, start_pitch, out_pitch
    const float* right
    const float* start
    float* out


cdef inline void _tile(const Block* b, Py_ssize_t row, int rows, int vectors) noexcept nogil:
    cdef vf sums[TALL][TILE_VECTORS]
    cdef vf terms[TILE_VECTORS]
    cdef vf factor
    cdef Py_ssize_t _, row_step = b.left.row_step, depth_step = b.left.depth_step
    cdef const float* left = b.left.values + row * row_step
    cdef const float* right = b.right
    cdef const float* start = b.start + row * b.start_pitch
    cdef float* out = b.out + row * b.out_pitch
    cdef Py_ssize_t right_pitch = b.right_pitch, out_pitch = b.out_pitch
    cdef Py_ssize_t start_pitch = b.start_pitch
    # The processor does not foresee rows that lie pages apart, so each tile fetches a line of each
    # of the next panel's.
    cdef Py_ssize_t ahead = PANEL + row // TILE_ROWS * 16 % PANEL
    cdef int r, v
    for r in range(rows):
        for v in range(vectors):
            sums[r][v] = f_load(start + r * start_pitch + v * F_LANES) if b.start else f_splat(0)
    for _ in range(b.depth):
        if vectors == TILE_VECTORS and rows > 1:
            fetch_for_later(right + ahead)
        for v in range(vectors):
            terms[v] = f_load(right + v * F_LANES)
        for r in range(rows):
            factor = f_splat(left[r * row_step])
            for v in range(vectors):
                sums[r][v] = f_madd(factor, terms[v], sums[r][v])
        left += depth_step
        right += right_pitch
    for r in range(rows):
        for v in range(vectors):
            f_store(out + r * out_pitch + v * F_LANES, sums[r][v])


cdef inline void _tiles(const Block* b, Py_ssize_t height, int vectors) noexcept nogil:
    cdef int rows = TILE_ROWS if vectors == TILE_VECTORS else TALL
    cdef Py_ssize_t row = 0
    # Two tiles of four rows are faster than one of six and two of one.
    while height - row >= rows and (rows == TALL or height - row != 8):
        _tile(b, row, rows, vectors)
        row += rows
    while height - row >= 4:
        _tile(b, row, 4, vectors)
        row += 4
    for row in range(row, height):
        _tile(b, row, 1, vectors)


cdef void _block(const Block* b, Py_ssize_t height, Py_ssize_t width) noexcept nogil:
    cdef Py_ssize_t vectors = (width + F_LANES - 1) // F_LANES
    if vectors >= TILE_VECTORS:
        _tiles(b, height, TILE_VECTORS)
    elif vectors == 1:
        _tiles(b, height, 1)
    elif vectors == 2 and TILE_VECTORS > 2:
        _tiles(b, height, 2)
    elif TILE_VECTORS > 3:
        _tiles(b, height, 3)


cdef inline Py_ssize_t _even_depth(Py_ssize_t depth) noexcept nogil:
    cdef Py_ssize_t blocks = (depth + BLOCK_DEPTH - 1) // BLOCK_DEPTH
    return depth if blocks <= 1 else (depth + blocks - 1) // blocks


cdef void multiply(
    Factor left, Py_ssize_t height, Py_ssize_t depth,
    const float* right, Py_ssize_t right_pitch, Py_ssize_t width,
    const float* start, Py_ssize_t start_pitch, float* out, Py_ssize_t out_pitch,
) noexcept nogil:
    cdef Py_ssize_t k = 0, column, step = _even_depth(depth)
    cdef Block b
    b.left, b.right_pitch, b.out_pitch = left, right_pitch, out_pitch
    while k < depth:
        b.left.values = left.values + k * left.depth_step
        b.depth, b.start_pitch = min(step, depth - k), start_pitch
        for column from 0 <= column < width by PANEL:
            b.right, b.out = right + k * right_pitch + column, out + column
            b.start = start + column if start else NULL
            _block(&b, height, width - column)
        start, start_pitch = out, out_pitch
        k += step


cdef inline void _turn(
    const float* source, Py_ssize_t source_pitch, Py_ssize_t rows, float* out, Py_ssize_t out_pitch
) noexcept nogil:
    cdef vf tile[F_LANES]
    cdef int i
    for i in range(F_LANES):
        tile[i] = f_load(source + i * source_pitch) if i < rows else f_splat(0)
    f_transpose(tile)
    for i in range(F_LANES):
        f_store(out + i * out_pitch, tile[i])


cdef void transpose(
    const float* source, Py_ssize_t source_pitch, Py_ssize_t rows, Py_ssize_t columns,
    float* out, Py_ssize_t out_pitch,
) noexcept nogil:
    cdef Py_ssize_t row, column
    cdef const float* corner
    for row from 0 <= row < rows by F_LANES:
        for column from 0 <= column < columns by F_LANES:
            corner = source + row * source_pitch + column
            if rows - row >= F_LANES:
                _turn(corner, source_pitch, F_LANES, out + column * out_pitch + row, out_pitch)
            else:
                _turn(corner, source_pitch, rows - row, out + column * out_pitch + row, out_pitch)


cdef void multiply_transposed(
    Factor left, Py_ssize_t height, Py_ssize_t depth,
    const float* right, Py_ssize_t right_pitch, Py_ssize_t width,
    float* out, Py_ssize_t out_pitch, float* scratch,
) noexcept nogil:
    cdef Py_ssize_t k, column, columns
    cdef Block b
    b.left, b.right, b.right_pitch = left, scratch, PANEL
    b.start_pitch = b.out_pitch = out_pitch
    for column from 0 <= column < width by PANEL:
        columns = min(<Py_ssize_t>PANEL, width - column)
        b.out = out + column
        for k from 0 <= k < depth by BLOCK_DEPTH:
            b.left.values = left.values + k * left.depth_step
            b.depth, b.start = min(<Py_ssize_t>BLOCK_DEPTH, depth - k), b.out if k else NULL
            transpose(
                right + column * right_pitch + k, right_pitch, columns, b.depth, scratch, PANEL
            )
            _block(&b, height, columns)
