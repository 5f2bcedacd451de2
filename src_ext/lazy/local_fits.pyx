"""A weighted least-squares plane around each query.

Products are summed about the query's nearest row. It has the largest weight, so little cancels
when they are centred, however far off the query is and however small the other weights are.
"""

from libc.float cimport DBL_MAX
from libc.math cimport INFINITY, nextafter, sqrt
from libc.string cimport memcpy, memset

from fastml._kernels.loop cimport Loop, carve
from fastml._kernels.rows cimport Rows, read_row
from lazy.boxed cimport HELD, TILE, Tiled, cell, column_of, next_within, read_tiles
from lazy.elimination cimport abandoned, solve
from lazy.vicinity cimport Vicinity, find_nearest, kth_distance, measure
from simd.elementary cimport d_exp
from simd.vector cimport (
    D_LANES,
    count_bits,
    d_abs,
    d_at_most,
    d_if_less,
    d_load,
    d_madd,
    d_max,
    d_splat,
    d_sqrt,
    d_store,
    d_sum,
    vd,
)


cdef enum:
    GAUSSIAN
    TRICUBE
    FLAT  # for the nearest rows, when the bandwidth gives no row any weight

# In squared bandwidths past the nearest row. A Gaussian weight is then 2e-22 of that row's.
cdef double GAUSSIAN_REACH = 100

cdef enum:
    FEW = 16  # a tile with fewer weighted rows gives them to a block that several tiles fill

cdef struct Window:
    int shape
    double reach, least  # rows have weight below `reach`
    double factor, root  # they scale a squared distance, and a plain one


cdef inline Window _window(bint tricube, double square, double least) noexcept nogil:
    if square < 1e-300 or (tricube and square * (1 - 1e-12) <= least):
        return Window(FLAT, nextafter(max(least, square), INFINITY), least, 0, 0)
    if tricube:
        return Window(TRICUBE, min(square, DBL_MAX), least, 1 / square, 1 / sqrt(square))
    cdef double reach = nextafter(least + GAUSSIAN_REACH * square, INFINITY)
    return Window(GAUSSIAN, min(reach, DBL_MAX), least, -0.5 / square, 0)


cdef inline vd _weights(Window window, int shape, vd squares, vd lengths, vd own) noexcept nogil:
    """Of rows at these distances. `shape` repeats the window's, so that it can be a constant."""
    cdef vd rest, scaled = squares * d_splat(window.factor)
    if shape == GAUSSIAN:
        # Padding, and a row that is left out, may be nearer than the nearest.
        rest = d_max(squares - d_splat(window.least), d_splat(0))
        own = own * d_exp(rest * d_splat(window.factor))
    elif shape == TRICUBE:
        rest = d_abs(d_madd(scaled, lengths * d_splat(window.root), d_splat(-1)))
        own = (own * rest) * (rest * rest)
    return d_if_less(squares, d_splat(window.reach), own, d_splat(0))


cdef inline void _weigh(Window window, const double* own, double* values) noexcept nogil:
    """Turn a tile's distances into weights."""
    cdef vd squares, lengths
    cdef Py_ssize_t i
    for i from 0 <= i < TILE by D_LANES:
        squares = d_load(values + i)
        lengths = d_sqrt(squares) if window.shape == TRICUBE else squares
        d_store(values + i, _weights(window, window.shape, squares, lengths, d_load(own + i)))


cdef inline void _sum_line(
    const Vicinity* around, Window window, int shape, vd* sums
) noexcept nogil:
    """The sums for one feature and one target, which all stay in registers."""
    cdef const Tiled* rows = around.rows
    cdef vd query = d_splat(around.query[0]), zero = d_splat(0)
    cdef vd x_centre = d_splat(cell(rows, around.nearest, 0))
    cdef vd y_centre = d_splat(cell(rows, around.nearest, 1))
    cdef vd total = zero, by_x = zero, by_y = zero, by_xx = zero, by_xy = zero, x, y, gap, weights
    cdef double others[TILE]
    cdef const double* values
    cdef const double* own
    cdef Py_ssize_t i, tile = next_within(rows, around.bounds, 0, window.reach)
    while tile < rows.tiles:
        # The padding has no weight, and the row that is left out loses its own.
        values, own = column_of(rows, tile, 0), column_of(rows, tile, 2)
        if 0 <= around.own - tile * TILE < TILE:
            own = <double*>memcpy(others, own, 8 * TILE)
            others[around.own - tile * TILE] = 0
        for i from 0 <= i < TILE by D_LANES:
            x, y = d_load(values + i), d_load(values + TILE + i) - y_centre
            gap, x = x - query, x - x_centre
            weights = _weights(window, shape, gap * gap, d_abs(gap), d_load(own + i))
            total, by_y = total + weights, d_madd(weights, y, by_y)
            weights = weights * x
            by_x += weights
            by_xx, by_xy = d_madd(weights, x, by_xx), d_madd(weights, y, by_xy)
        tile = next_within(rows, around.bounds, tile + 1, window.reach)
    sums[0], sums[1], sums[2], sums[4], sums[5] = total, by_x, by_y, by_xx, by_xy


cdef inline int _count_weighted(const double* weights) noexcept nogil:
    cdef int i, count = TILE
    for i from 0 <= i < TILE by D_LANES:
        count -= count_bits(d_at_most(d_load(weights + i), d_splat(0)))
    return count


cdef class _Fits(Loop):
    cdef Tiled rows
    cdef Rows Q
    cdef const Py_ssize_t[::1] own
    cdef double[:, :, ::1] out
    cdef double[::1] gaps
    cdef double bandwidth
    cdef Py_ssize_t k
    cdef bint tricube

    cdef void run(self, Py_ssize_t start, Py_ssize_t stop, int thread) noexcept nogil:
        # A system's columns are the constant, the features and the targets.
        cdef Py_ssize_t query, i, j, size = self.rows.columns, unknowns = self.rows.width + 1
        cdef char* memory = <char*>self.scratch(thread)
        cdef vd* sums = <vd*>carve(&memory, sizeof(vd) * unknowns * size)
        cdef double* system = <double*>carve(&memory, 8 * unknowns * size)
        cdef double* block = <double*>carve(&memory, 16 * TILE * size)
        cdef double* scales = <double*>carve(&memory, 8 * size)
        cdef double square = self.bandwidth * self.bandwidth
        cdef Window window
        cdef Vicinity around
        around.rows, around.query = &self.rows, <double*>carve(&memory, 8 * size)
        around.bounds = <double*>carve(&memory, 8 * (self.rows.tiles + 2 * D_LANES))
        around.pool = <double*>memory
        for i in range(TILE):
            block[i] = block[TILE * size + i] = 1
        for query in range(start, stop):
            read_row(self.Q, query, around.query)
            around.own = -1 if self.own is None else self.own[query]
            find_nearest(&around)
            if self.k:
                square = kth_distance(&around, self.k)
            window = _window(self.tricube, square, around.least)
            if size == 3 and window.shape == TRICUBE:
                _sum_line(&around, window, TRICUBE, sums)
            elif size == 3 and window.shape == GAUSSIAN:
                _sum_line(&around, window, GAUSSIAN, sums)
            elif not self._sum(&around, window, block, sums, thread):
                return
            for i in range(unknowns):
                if abandoned(self, thread, size):
                    return
                # The sums are left at zero for the next query.
                for j in range(i, size):
                    system[i * size + j], sums[i * size + j] = d_sum(sums[i * size + j]), d_splat(0)
                for j in range(i):
                    system[i * size + j] = system[j * size + i]
            solve(system, unknowns, size, scales, self, thread)
            self._store(&around, system, query)

    cdef bint _sum(
        self, Vicinity* around, Window window, double* block, vd* sums, int thread
    ) noexcept nogil:
        cdef Py_ssize_t i, j, work = 0, size = self.rows.columns, unknowns = self.rows.width + 1
        cdef Py_ssize_t tile = next_within(&self.rows, around.bounds, 0, window.reach)
        cdef Py_ssize_t gathered = 0
        cdef double weights[TILE]
        cdef double few_weights[TILE]
        cdef double* few = block + TILE * size
        cdef const double* column
        cdef const double* nearest = column_of(&self.rows, around.nearest // TILE, 0)
        cdef vd centre
        nearest += around.nearest % TILE
        while tile < self.rows.tiles:
            measure(around, tile, weights)
            _weigh(window, column_of(&self.rows, tile, size - 1), weights)
            column = column_of(&self.rows, tile, 0)
            if unknowns > 2 and _count_weighted(weights) < FEW:
                for i in range(TILE):
                    if weights[i] > 0:
                        for j from 0 <= j < (size - 1) * TILE by TILE:
                            few[TILE + j + gathered] = column[j + i] - nearest[j]
                        few_weights[gathered], gathered = weights[i], gathered + 1
            else:
                for j from 0 <= j < (size - 1) * TILE by TILE:
                    centre = d_splat(nearest[j])
                    for i from 0 <= i < TILE by D_LANES:
                        d_store(block + TILE + j + i, d_load(column + j + i) - centre)
                self._add_products(block, weights, sums, thread)
            tile = next_within(&self.rows, around.bounds, tile + 1, window.reach)
            if gathered > TILE - FEW or (gathered and tile == self.rows.tiles):
                memset(few_weights + gathered, 0, 8 * (TILE - gathered))
                self._add_products(few, few_weights, sums, thread)
                gathered = 0
            work += unknowns * size
            if work > 1 << 20:
                work = 0
                if self.interrupted(thread):
                    return False
        return True

    cdef void _add_products(
        self, const double* block, const double* weights, vd* sums, int thread
    ) noexcept nogil:
        """The upper triangle of the products of a block's columns, in its first rows."""
        cdef vd weighted[HELD]
        cdef vd total
        cdef const double* column
        cdef Py_ssize_t first, i, j, size = self.rows.columns
        cdef int v
        for first from 0 <= first < TILE by HELD * D_LANES:
            for i in range(self.rows.width + 1):
                if abandoned(self, thread, size):
                    return
                column = block + i * TILE + first
                for v in range(HELD):
                    weighted[v] = d_load(column + v * D_LANES) * d_load(weights + v * D_LANES)
                for j in range(i, size):
                    column = block + j * TILE + first
                    total = weighted[0] * d_load(column)
                    for v in range(1, HELD):
                        total = d_madd(weighted[v], d_load(column + v * D_LANES), total)
                    sums[i * size + j] += total
            weights += HELD * D_LANES

    cdef void _store(self, Vicinity* around, const double* system, Py_ssize_t query) noexcept nogil:
        cdef Py_ssize_t j, output, size = self.rows.columns, width = self.rows.width
        cdef const double* plane
        cdef double value
        self.gaps[query] = around.least
        for output in range(self.out.shape[1]):
            plane = system + width + 1 + output
            value = plane[0]
            for j in range(width):
                value += plane[(j + 1) * size] * (
                    around.query[j] - cell(&self.rows, around.nearest, j)
                )
            self.out[query, output, 0] = value + cell(&self.rows, around.nearest, width + output)
            for j in range(1, self.out.shape[2]):
                self.out[query, output, j] = plane[j * size]


def fit_planes(tiles, Q, own, bint tricube, double bandwidth, Py_ssize_t k, out, gaps, int threads):
    """Write each output's value at each query, then its slopes if `out` has room.

    The tiles' columns are the features, the targets and a positive weight. Unless `k` is 0, the
    bandwidth is the distance to the k-th nearest row. `own` is None, or has a row for each query
    to leave out. `gaps` receives the squared distances to the nearest rows.
    """
    cdef _Fits loop = _Fits()
    loop.rows, loop.Q, loop.own, loop.out, loop.gaps = read_tiles(tiles), Rows(Q), own, out, gaps
    loop.tricube, loop.bandwidth, loop.k = tricube, bandwidth, k
    cdef Py_ssize_t size = loop.rows.columns, products = (loop.rows.width + 1) * size
    cdef Py_ssize_t pool = min(3 * k, loop.rows.count) + 4 * TILE
    cdef Py_ssize_t system = (D_LANES + 1) * products + (2 * TILE + 2) * size
    loop.reserve(threads, 8 * (system + loop.rows.tiles + 2 * D_LANES + pool))
    loop.execute(loop.Q.count, 1 + (1 << 22) // ((loop.rows.count + 256) * products), threads)
