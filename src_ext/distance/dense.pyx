"""Blocks of distances between dense rows."""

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
    cosine_distance,
    inverse_norm,
    pair_sum,
    row_sum,
)
from fastml._kernels.loop cimport Loop, carve
from fastml._kernels.rows cimport Rows, read_row, rows_for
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
    first_lanes,
    lowest_bit,
    round_up,
    vd,
)


cdef enum:
    MIRROR_SIDE = 64


cdef inline void _sum_tile(
    Term term, const double* power, const double* queries, int height, const double* packed,
    int vectors, Py_ssize_t width, double* out, Py_ssize_t out_stride,
) noexcept nogil:
    cdef vd sums[TILE_ROWS][TILE_VECTORS]
    cdef vd query
    cdef Py_ssize_t j
    cdef int r, v
    for r in range(height):
        for v in range(vectors):
            sums[r][v] = d_splat(0)
    for j in range(width):
        for r in range(height):
            query = d_splat(queries[r * width + j])
            for v in range(vectors):
                sums[r][v] = add_column(
                    term, power, j, sums[r][v], query, d_load(packed + (v * width + j) * D_LANES)
                )
    for r in range(height):
        for v in range(vectors):
            d_store(out + r * out_stride + v * D_LANES, sums[r][v])


cdef inline void _sum_strip(
    Term term, const double* power, const double* queries, int height, const double* packed,
    Py_ssize_t count, Py_ssize_t width, double* out, Py_ssize_t out_stride,
) noexcept nogil:
    cdef Py_ssize_t i = 0
    while i + (TILE_VECTORS - 1) * D_LANES < count:
        _sum_tile(
            term, power, queries, height, packed + i * width, TILE_VECTORS, width,
            out + i, out_stride,
        )
        i += TILE_VECTORS * D_LANES
    while i < count:
        _sum_tile(term, power, queries, height, packed + i * width, 1, width, out + i, out_stride)
        i += D_LANES


cdef inline void _sum_strips(
    Term term, const double* power, const double* queries, Py_ssize_t height, const double* packed,
    Py_ssize_t count, Py_ssize_t width, double* out, Py_ssize_t out_stride,
) noexcept nogil:
    cdef Py_ssize_t r
    if height == TILE_ROWS and term != POWER:
        _sum_strip(term, power, queries, TILE_ROWS, packed, count, width, out, out_stride)
        return
    for r in range(height):
        _sum_strip(
            term, power, queries + r * width, 1, packed, count, width, out + r * out_stride, 0
        )


cdef inline void _copy(const double* values, Py_ssize_t count, floating* out) noexcept nogil:
    cdef Py_ssize_t i
    for i in range(count):
        out[i] = <floating>values[i]


cdef class _Tiles(Loop):
    """A task packs `tile` rows of X with one row in each lane, and sweeps queries over them."""

    cdef Rows Q, X, out
    cdef Term term
    cdef const double* power
    cdef bint root, cosine, expand, upper
    cdef Py_ssize_t tile, tiles, sweep
    cdef double* origin

    cdef double load(self, Rows rows, Py_ssize_t row, double* point) noexcept nogil:
        """Read a row, and return the form of its norm that `finish` needs."""
        cdef Py_ssize_t j, width = rows.width
        read_row(rows, row, point)
        if self.expand:
            for j in range(width):
                point[j] -= self.origin[j]
            return pair_sum(PRODUCT, point, point, width)
        return inverse_norm(pair_sum(PRODUCT, point, point, width)) if self.cosine else 0

    cdef void sum_terms(
        self, const double* queries, Py_ssize_t height, const double* packed, Py_ssize_t count,
        double* out,
    ) noexcept nogil:
        cdef Py_ssize_t width = self.X.width, tile = self.tile
        if self.term == PRODUCT or self.expand:
            _sum_strips(PRODUCT, NULL, queries, height, packed, count, width, out, tile)
        elif self.term == SQUARE:
            _sum_strips(SQUARE, NULL, queries, height, packed, count, width, out, tile)
        elif self.term == ABSOLUTE:
            _sum_strips(ABSOLUTE, NULL, queries, height, packed, count, width, out, tile)
        elif self.term == MAXIMUM:
            _sum_strips(MAXIMUM, NULL, queries, height, packed, count, width, out, tile)
        elif self.term == UNEQUAL:
            _sum_strips(UNEQUAL, NULL, queries, height, packed, count, width, out, tile)
        elif self.term == POWER:
            _sum_strips(POWER, self.power, queries, height, packed, count, width, out, tile)
        else:
            _sum_strips(PRESENT_SQUARE, NULL, queries, height, packed, count, width, out, tile)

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
            for i in range(count):
                sums[i] = cosine_distance(sums[i], norm * norms[i])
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
        cdef Py_ssize_t width = self.X.width, tile = self.tile
        cdef Py_ssize_t first = task % self.tiles * tile, count = min(tile, self.X.count - first)
        cdef Py_ssize_t query = task // self.tiles * self.sweep
        cdef Py_ssize_t last_query = min(query + self.sweep, self.Q.count), height, i, j
        cdef char* memory = <char*>self.scratch(thread)
        cdef double* packed = <double*>carve(&memory, 8 * tile * width)
        cdef double* norms = <double*>carve(&memory, 8 * tile)
        cdef double* sums = <double*>carve(&memory, 8 * tile * TILE_ROWS)
        cdef double* points = <double*>carve(&memory, 8 * width * TILE_ROWS)
        cdef double* lane
        cdef double query_norms[TILE_ROWS]
        if self.upper:
            last_query = min(last_query, first + count)
            if query >= last_query:
                return
        for i in range(count):
            norms[i] = self.load(self.X, first + i, points)
            lane = packed + i // D_LANES * D_LANES * width + i % D_LANES
            for j in range(width):
                lane[j * D_LANES] = points[j]
        while query < last_query:
            height = min(<Py_ssize_t>TILE_ROWS, last_query - query)
            for i in range(height):
                query_norms[i] = self.load(self.Q, query + i, points + i * width)
            self.sum_terms(points, height, packed, count, sums)
            for i in range(height):
                self.finish(query + i, query_norms[i], first, count, norms, sums + i * tile, points)
            query += height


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
    if loop.expand:
        loop.origin = <double*>loop.allocate(8 * width)
        read_row(loop.X, 0, loop.origin)
    # A tile of about 256 kB stays in the second-level cache while the queries sweep it.
    loop.tile = min(round_up(1 + 32768 // width, panel), 1024, round_up(loop.X.count, D_LANES))
    loop.tiles = (loop.X.count + loop.tile - 1) // loop.tile
    loop.sweep = round_up(min(1020, 1 + loop.Q.count * loop.tiles // (4 * threads)), TILE_ROWS)
    loop.reserve(threads, 8 * (loop.tile * (width + 1 + TILE_ROWS) + width * TILE_ROWS))
    loop.execute(loop.tiles * ((loop.Q.count + loop.sweep - 1) // loop.sweep), 1, threads)
    if loop.upper:
        mirror = _Mirror()
        mirror.out = loop.out
        mirror.execute(loop.X.count, MIRROR_SIDE, threads)


cdef class _Pairs(Loop):
    cdef Rows Q, X
    cdef bint cosine
    cdef double[:, ::1] out

    cdef void run(self, Py_ssize_t start, Py_ssize_t stop, int thread) noexcept nogil:
        cdef Py_ssize_t query, row, width = self.X.width
        cdef char* memory = <char*>self.scratch(thread)
        cdef double* point = <double*>carve(&memory, 8 * width)
        cdef double* norms = <double*>memory
        cdef double* out
        cdef double norm
        if self.cosine:
            for row in range(start, stop):
                read_row(self.X, row, point)
                norms[row - start] = inverse_norm(pair_sum(PRODUCT, point, point, width))
        for query in range(self.Q.count):
            read_row(self.Q, query, point)
            out = &self.out[query, 0]
            if self.cosine:
                norm = inverse_norm(pair_sum(PRODUCT, point, point, width))
                for row in range(start, stop):
                    out[row] = cosine_distance(
                        row_sum(PRODUCT, point, self.X, row), norm * norms[row - start]
                    )
            else:
                for row in range(start, stop):
                    out[row] = row_sum(SQUARE, point, self.X, row)


def fill_pairs(Q, X, double[:, ::1] out, bint cosine, int threads):
    """Write squared Euclidean or cosine distances, with the bits that the indexes give them.

    Nothing is packed, so this beats `fill_tiles` for a few queries and loses for many.
    """
    cdef _Pairs loop = _Pairs()
    loop.Q, loop.X, loop.out, loop.cosine = Rows(Q), Rows(X), out, cosine
    cdef Py_ssize_t chunk = min(rows_for(loop.X, 1 << 14, 1), loop.X.count)
    loop.reserve(threads, 8 * (loop.X.width + chunk))
    loop.execute(loop.X.count, chunk, threads)


NARROW_WIDTH = NARROW
