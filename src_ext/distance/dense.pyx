"""Blocks of distances between dense rows."""

cimport cython
from cython cimport floating

from distance.terms cimport (
    ABSOLUTE,
    CANCELLATION,
    MAXIMUM,
    NARROW,
    POWER,
    PRESENT_SQUARE,
    PRODUCT,
    SQUARE,
    UNEQUAL,
    Term,
    add_column,
    cosine_distances,
    inverse_norm,
    row_sum,
)
from fastml._kernels.loop cimport Loop, carve
from fastml._kernels.rows cimport Rows, read_row
from simd.vector cimport (
    D_LANES,
    TILE_ROWS,
    TILE_VECTORS,
    d_at_most,
    d_load,
    d_madd,
    d_splat,
    d_sqrt,
    d_store,
    d_sum,
    d_transpose,
    d_widen,
    d_widen_first,
    first_lanes,
    lowest_bit,
    prefetch,
    round_up,
    vd,
)


cdef enum:
    MIRROR_SIDE = 64
    DEEPEST = 256  # the most columns in a slab
    HELD_ROWS = 8  # at least TILE_ROWS and D_LANES

# Some columns of some queries, and the same columns of the rows that are packed one to a lane.
cdef struct Slab:
    const double* queries
    const double* packed
    Py_ssize_t left, depth, pitch, count


cdef inline void _sum_tile(
    Term term, const double* power, const Slab* slab, Py_ssize_t top, int height,
    Py_ssize_t first, int vectors, double* out, Py_ssize_t out_stride,
) noexcept nogil:
    cdef vd sums[TILE_ROWS][TILE_VECTORS]
    cdef vd query
    cdef Py_ssize_t j, pitch = slab.pitch
    cdef const double* queries = slab.queries + top * pitch
    cdef const double* packed = slab.packed + first * pitch
    cdef int r, v
    out += top * out_stride + first
    for r in range(height):
        for v in range(vectors):
            sums[r][v] = d_load(out + r * out_stride + v * D_LANES) if slab.left else d_splat(0)
    for j in range(slab.depth):
        for r in range(height):
            query = d_splat(queries[r * pitch + j])
            for v in range(vectors):
                sums[r][v] = add_column(
                    term, power, slab.left + j, sums[r][v], query,
                    d_load(packed + (v * pitch + j) * D_LANES),
                )
    for r in range(height):
        for v in range(vectors):
            d_store(out + r * out_stride + v * D_LANES, sums[r][v])


cdef inline void _sum_strip(
    Term term, const Slab* slab, double* out, Py_ssize_t stride
) noexcept nogil:
    """For TILE_ROWS queries, of which the last may be left over from the strip before."""
    cdef Py_ssize_t i = 0
    while i + (TILE_VECTORS - 1) * D_LANES < slab.count:
        _sum_tile(term, NULL, slab, 0, TILE_ROWS, i, TILE_VECTORS, out, stride)
        i += TILE_VECTORS * D_LANES
    while i < slab.count:
        _sum_tile(term, NULL, slab, 0, TILE_ROWS, i, 1, out, stride)
        i += D_LANES


cdef inline vd _read(
    const floating* row, const double* origin, Py_ssize_t depth, double* out
) noexcept nogil:
    """Write `row - origin`, padded with zeros to whole vectors, and return its squares by lane."""
    cdef vd gap, squares = d_splat(0)
    cdef Py_ssize_t j = 0
    while j + D_LANES <= depth:
        gap = d_widen(row + j) - d_load(origin + j)
        d_store(out + j, gap)
        squares = d_madd(gap, gap, squares)
        j += D_LANES
    if j < depth:
        gap = d_widen_first(row + j, depth - j) - d_widen_first(origin + j, depth - j)
        d_store(out + j, gap)
        squares = d_madd(gap, gap, squares)
    return squares


cdef inline void _copy(const double* values, Py_ssize_t count, floating* out) noexcept nogil:
    cdef Py_ssize_t i
    for i in range(count):
        out[i] = <floating>values[i]


@cython.final
cdef class _Tiles(Loop):
    """A task packs `tile` rows of X with one row in each lane, and sweeps queries over them.

    Wide rows go a slab of columns at a time, so that a tile of many rows still fits the cache.
    """

    cdef Rows Q, X, out
    cdef Term term
    cdef const double* power
    cdef bint root, cosine, expand, upper
    cdef Py_ssize_t tile, tiles, sweep, pitch
    cdef double* origin

    cdef void load(
        self, Rows rows, Py_ssize_t first, Py_ssize_t count, const Slab* slab, double* points,
        double* norms,
    ) noexcept nogil:
        """Read a slab of a few rows. After their last, `norms` has what `finish` needs."""
        cdef Py_ssize_t i, j, offset, ahead, size = 4 if rows.single else 8
        cdef const double* origin = self.origin + slab.left
        cdef vd squares
        for i in range(count):
            offset = (first + i) * rows.width + slab.left
            if slab.pitch < rows.width and first + i + count < rows.count:
                ahead = (offset + count * rows.width) * size
                for j from ahead <= j < ahead + slab.depth * size by 64:
                    prefetch(<const char*>rows.floats + j)
            if rows.single:
                squares = _read(rows.floats + offset, origin, slab.depth, points + i * slab.pitch)
            else:
                squares = _read(rows.doubles + offset, origin, slab.depth, points + i * slab.pitch)
            if self.expand or self.cosine:
                norms[i] = d_sum(squares) + (norms[i] if slab.left else 0)
            if self.cosine and slab.left + slab.depth == rows.width:
                norms[i] = inverse_norm(norms[i])

    cdef void pack(self, Py_ssize_t first, const Slab* slab, double* norms) noexcept nogil:
        cdef double* points = <double*>slab.queries
        cdef double* packed = <double*>slab.packed
        cdef vd square[D_LANES]
        cdef Py_ssize_t i, j, lane, pitch = slab.pitch
        for i from 0 <= i < slab.count by D_LANES:
            lane = min(<Py_ssize_t>D_LANES, slab.count - i)
            self.load(self.X, first + i, lane, slab, points, norms + i)
            for j from 0 <= j < slab.depth by D_LANES:
                for lane in range(D_LANES):
                    square[lane] = d_load(points + lane * pitch + j)
                d_transpose(square)
                for lane in range(D_LANES):
                    d_store(packed + i * pitch + (j + lane) * D_LANES, square[lane])

    cdef void sum_terms(self, const Slab* slab, Py_ssize_t height, double* out) noexcept nogil:
        cdef Py_ssize_t r, i
        if self.cosine or self.expand:
            _sum_strip(PRODUCT, slab, out, self.tile)
        elif self.term == SQUARE:
            _sum_strip(SQUARE, slab, out, self.tile)
        elif self.term == ABSOLUTE:
            _sum_strip(ABSOLUTE, slab, out, self.tile)
        elif self.term == MAXIMUM:
            _sum_strip(MAXIMUM, slab, out, self.tile)
        elif self.term == UNEQUAL:
            _sum_strip(UNEQUAL, slab, out, self.tile)
        elif self.term == PRESENT_SQUARE:
            _sum_strip(PRESENT_SQUARE, slab, out, self.tile)
        else:
            for r in range(height):
                for i from 0 <= i < slab.count by 2 * D_LANES:
                    _sum_tile(POWER, self.power, slab, r, 1, i, 2, out, self.tile)

    cdef void finish(
        self, Py_ssize_t query, double norm, Py_ssize_t first, Py_ssize_t count,
        const double* norms, double* sums, double* point,
    ) noexcept nogil:
        """Turn one query's sums into distances, and store them."""
        cdef Py_ssize_t i, lane, offset = query * self.out.width + first
        cdef vd both, squared
        cdef unsigned cancelled
        cdef bint loaded = False
        if self.cosine:
            for i from 0 <= i < count by D_LANES:
                both = d_splat(norm) * d_load(norms + i)
                d_store(sums + i, cosine_distances(d_load(sums + i), both))
        elif self.expand:
            # |q - x|^2 = |q|^2 + |x|^2 - 2 q.x, kept only where little cancels.
            for i from 0 <= i < count by D_LANES:
                both = d_splat(norm) + d_load(norms + i)
                squared = d_madd(d_splat(-2), d_load(sums + i), both)
                d_store(sums + i, squared)
                cancelled = d_at_most(squared * d_splat(CANCELLATION), both)
                cancelled &= first_lanes(count - i)
                while cancelled:
                    if not loaded:
                        read_row(self.Q, query, point)
                        loaded = True
                    lane = i + lowest_bit(cancelled)
                    sums[lane] = row_sum(SQUARE, point, self.X, first + lane)
                    cancelled &= cancelled - 1
        if self.root:
            for i from 0 <= i < count by D_LANES:
                d_store(sums + i, d_sqrt(d_load(sums + i)))
        if self.out.single:
            _copy(sums, count, <float*>self.out.floats + offset)
        else:
            _copy(sums, count, <double*>self.out.doubles + offset)

    cdef void run(self, Py_ssize_t task, Py_ssize_t _stop, int thread) noexcept nogil:
        cdef Py_ssize_t width = self.X.width, tile = self.tile, pitch = self.pitch
        cdef Py_ssize_t first = task % self.tiles * tile, count = min(tile, self.X.count - first)
        cdef Py_ssize_t start = task // self.tiles * self.sweep
        cdef Py_ssize_t stop = min(start + self.sweep, self.Q.count), left, query, height, top, i
        cdef char* memory = <char*>self.scratch(thread)
        cdef double* packed = <double*>carve(&memory, 8 * tile * pitch)
        cdef double* points = <double*>carve(&memory, 8 * HELD_ROWS * pitch)
        cdef double* point = <double*>carve(&memory, 8 * width)
        cdef double* norms = <double*>carve(&memory, 8 * tile)
        cdef double* query_norms = <double*>carve(&memory, 8 * self.sweep)
        cdef double* sums = <double*>memory
        cdef Slab slab
        if self.upper:
            stop = min(stop, first + count)
        for left from 0 <= left < width by pitch:
            if start >= stop or (left and self.interrupted(thread)):
                return
            slab = Slab(points, packed, left, min(pitch, width - left), pitch, count)
            self.pack(first, &slab, norms)
            for query from start <= query < stop by TILE_ROWS:
                height = min(<Py_ssize_t>TILE_ROWS, stop - query)
                top = query - start if pitch < width else 0
                self.load(self.Q, query, height, &slab, points, query_norms + top)
                self.sum_terms(&slab, height, sums + top * tile)
                for i in range(top, top + height if left + pitch >= width else 0):
                    self.finish(
                        query + i - top, query_norms[i], first, count, norms, sums + i * tile, point
                    )


cdef inline void _mirror(
    floating* out, Py_ssize_t side, Py_ssize_t start, Py_ssize_t stop
) noexcept nogil:
    cdef Py_ssize_t corner, i, j
    for corner from 0 <= corner < stop by MIRROR_SIDE:
        for i in range(start, stop):
            for j in range(corner, min(corner + MIRROR_SIDE, i)):
                out[i * side + j] = out[j * side + i]


cdef class _Mirror(Loop):
    """Copy the upper triangle to the lower."""

    cdef Rows out

    cdef void run(self, Py_ssize_t start, Py_ssize_t stop, int thread) noexcept nogil:
        if self.out.single:
            _mirror(<float*>self.out.floats, self.out.width, start, stop)
        else:
            _mirror(<double*>self.out.doubles, self.out.width, start, stop)


def fill_tiles(Q, X, out, Term term, const double[::1] power, bint root, int threads):
    """Write the reduced distance from each query to each row, or its square root if `root`.

    PRODUCT gives cosine distances, and `power` is as for `add_column`.
    `out` is C-ordered, in either precision.
    """
    cdef _Tiles loop = _Tiles()
    cdef _Mirror mirror
    cdef Py_ssize_t width = X.shape[1], panel = TILE_VECTORS * D_LANES
    loop.Q, loop.X, loop.out = Rows(Q), Rows(X), Rows(out)
    loop.term, loop.power, loop.root = term, &power[0], root
    loop.cosine = term == PRODUCT
    loop.expand = term == SQUARE and width > NARROW and loop.X.count >= panel
    loop.upper = Q is X and (width > 2 * NARROW or term == POWER or loop.expand)
    loop.origin = <double*>loop.allocate(8 * width)
    if loop.expand:
        read_row(loop.X, 0, loop.origin)
    loop.pitch = round_up(1 + (width - 1) // (1 + (width - 1) // DEEPEST), D_LANES)
    # A tile of about 256 kB stays in the second-level cache while the queries sweep it.
    loop.tile = round_up(min(32768 // loop.pitch, 1024, loop.X.count), panel)
    loop.tiles = (loop.X.count + loop.tile - 1) // loop.tile
    cdef Py_ssize_t sweeps = 1 + (loop.Q.count - 1) // (1020 if loop.pitch >= width else 300)
    if threads > 1:
        sweeps = max(sweeps, 1 + 4 * threads // loop.tiles)
    loop.sweep = round_up(1 + (loop.Q.count - 1) // sweeps, TILE_ROWS)
    cdef Py_ssize_t held = TILE_ROWS if loop.pitch >= width else loop.sweep
    loop.reserve(threads, 8 * (
        loop.tile * (loop.pitch + 1 + held) + HELD_ROWS * loop.pitch + width + loop.sweep
    ))
    loop.execute(loop.tiles * ((loop.Q.count + loop.sweep - 1) // loop.sweep), 1, threads)
    if loop.upper:
        mirror = _Mirror()
        mirror.out = loop.out
        mirror.execute(loop.X.count, MIRROR_SIDE, threads)


include "pairs.pxi"

NARROW_WIDTH = NARROW
