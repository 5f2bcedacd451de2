"""A weighted least-squares plane around each query.

Products are summed about the query's nearest row. It has the largest weight, so little cancels
when they are centred, however far off the query is and however small the other weights are.
"""

from libc.float cimport DBL_MAX
from libc.math cimport INFINITY, nextafter, sqrt
from libc.string cimport memset

from fastml._kernels.loop cimport Loop, carve
from fastml._kernels.rows cimport Rows, read_row
from lazy.boxed cimport HELD, TILE, Tiled, cell, column_of, next_within, read_tiles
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
# A column is left out if the others explain all but this share of its squares.
cdef double DEPENDENT = 1e-11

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


cdef inline void _weigh(
    Window window, const Vicinity* around, Py_ssize_t tile, double* values
) noexcept nogil:
    """Turn a tile's distances into weights."""
    cdef vd distances, weights, lengths, factor = d_splat(window.factor)
    cdef vd root = d_splat(window.root), start = d_splat(around.query[0])
    cdef const double* line = column_of(around.rows, tile, 0)
    cdef const double* own = column_of(around.rows, tile, around.rows.columns - 1)
    cdef Py_ssize_t i
    for i from 0 <= i < TILE by D_LANES:
        distances, weights = d_load(values + i), d_splat(1)
        if window.shape == GAUSSIAN:
            weights = d_exp((distances - d_splat(window.least)) * factor)
        elif window.shape == TRICUBE:
            if around.rows.width == 1:
                lengths = d_abs(d_load(line + i) - start)
            else:
                lengths = d_sqrt(distances)
            weights = d_abs(d_madd(distances * factor, lengths * root, d_splat(-1)))
            weights = weights * weights * weights
        weights = weights * d_load(own + i)
        d_store(values + i, d_if_less(distances, d_splat(window.reach), weights, d_splat(0)))


cdef inline int _count_weighted(const double* weights) noexcept nogil:
    cdef int i, count = TILE
    for i from 0 <= i < TILE by D_LANES:
        count -= count_bits(d_at_most(d_load(weights + i), d_splat(0)))
    return count


cdef void _add_products(
    const double* block, const double* weights, Py_ssize_t unknowns, Py_ssize_t size, vd* sums
) noexcept nogil:
    """The upper triangle of the products of a block's `size` columns, in its first rows."""
    cdef vd weighted[HELD]
    cdef vd total
    cdef const double* column
    cdef Py_ssize_t first, i, j
    cdef int v
    for first from 0 <= first < TILE by HELD * D_LANES:
        for i in range(unknowns):
            column = block + i * TILE + first
            for v in range(HELD):
                weighted[v] = d_load(column + v * D_LANES) * d_load(weights + first + v * D_LANES)
            for j in range(i, size):
                column = block + j * TILE + first
                total = weighted[0] * d_load(column)
                for v in range(1, HELD):
                    total = d_madd(weighted[v], d_load(column + v * D_LANES), total)
                sums[i * size + j] += total


cdef void _solve(
    double* system, Py_ssize_t unknowns, Py_ssize_t size, double* scales
) noexcept nogil:
    """Gauss-Jordan elimination with diagonal pivots, from the intercept's.

    Each row ends with its unknown's values, which are zero for a column that was left out.
    """
    cdef Py_ssize_t i, j, pivot = 0
    cdef double factor, best
    cdef double* row
    for i in range(unknowns):
        scales[i] = 1 / system[i * size + i] if system[i * size + i] > 1e-305 else 0
    while pivot >= 0:
        row, scales[pivot] = system + pivot * size, -1
        factor = 1 / row[pivot]
        for j in range(size):
            row[j] *= factor
        for i in range(unknowns):
            factor = system[i * size + pivot]
            if i != pivot:
                for j in range(size):
                    system[i * size + j] -= factor * row[j]
        pivot, best = -1, DEPENDENT
        for i in range(unknowns):
            # Rounding must not choose between equal columns, so the first has a head start.
            if scales[i] > 0 and system[i * size + i] * scales[i] > 1.001 * best:
                pivot, best = i, system[i * size + i] * scales[i]
    for i in range(unknowns):
        if scales[i] >= 0:
            memset(system + i * size, 0, 8 * size)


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
            if not self._sum(&around, square, block, sums, thread):
                return
            for i in range(unknowns):
                for j in range(i, size):
                    system[i * size + j] = d_sum(sums[i * size + j])
                for j in range(i):
                    system[i * size + j] = system[j * size + i]
            _solve(system, unknowns, size, scales)
            self._store(&around, system, query)

    cdef bint _sum(
        self, Vicinity* around, double square, double* block, vd* sums, int thread
    ) noexcept nogil:
        cdef Window window = _window(self.tricube, square, around.least)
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
        memset(sums, 0, sizeof(vd) * unknowns * size)
        while tile < self.rows.tiles:
            measure(around, tile, weights)
            _weigh(window, around, tile, weights)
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
                _add_products(block, weights, unknowns, size, sums)
            tile = next_within(&self.rows, around.bounds, tile + 1, window.reach)
            if gathered > TILE - FEW or (gathered and tile == self.rows.tiles):
                memset(few_weights + gathered, 0, 8 * (TILE - gathered))
                _add_products(few, few_weights, unknowns, size, sums)
                gathered = 0
            work += unknowns * size
            if work > 1 << 20:
                work = 0
                if self.interrupted(thread):
                    return False
        return True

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
