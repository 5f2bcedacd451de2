"""The pruned scan: rule rows out by their integer codes, and measure the rest exactly.

Rows lie in tiles of nearby rows. A block of nearby queries visits the tiles nearest first, and a
query skips a tile whose box, over the codes' first columns, is out of its reach.
"""

from libc.limits cimport INT_MIN
from libc.float cimport DBL_EPSILON
from libc.math cimport floor, sqrt

from distance.terms cimport PRODUCT, SQUARE, cosine_distance, inverse_norm, pair_sum, row_sum
from fastml._kernels.loop cimport Loop, carve
from fastml._kernels.matches cimport Matches, offer, reach, sort_pairs
from fastml._kernels.rows cimport Rows, read_row, row_address
from simd.products cimport PANEL
from simd.vector cimport (
    F_LANES,
    TILE_ROWS,
    TILE_VECTORS,
    f_at_most,
    f_load,
    f_madd,
    f_max,
    f_min,
    f_splat,
    first_lanes,
    i_less,
    i_load,
    i_madd_pairs,
    i_splat,
    i_store,
    lowest_bit,
    prefetch,
    vf,
    vi,
)


cdef enum:
    TILE = 256
    BLOCK = 192
    KEYS = 16
    QUEUE = 32

PANEL_ROWS = PANEL
TILE_SIZE = TILE
BLOCK_SIZE = BLOCK
KEY_WIDTH = KEYS

cdef struct Candidate:
    int slot, score
    Py_ssize_t row

# The state of one block of queries. A row's score is q.x - |x|^2 / 2, in codes.
cdef struct Block:
    Py_ssize_t first, count, queued
    float keys[KEYS][BLOCK]
    float limits[BLOCK]  # squared reach, in codes
    int floors[BLOCK]    # a match scores more than this
    double inverse_norms[BLOCK]
    Candidate queue[QUEUE + TILE_ROWS * PANEL]
    double* points
    double* spare


cdef inline unsigned _score_panel(
    const int** codes, const int* floors, int height, const int* panel, const int* offsets,
    Py_ssize_t depth, int* out,
) noexcept nogil:
    """Score a panel for `height` queries. Return a bit for each that has a candidate in `out`."""
    cdef vi sums[TILE_ROWS][TILE_VECTORS]
    cdef vi pair
    cdef Py_ssize_t j
    cdef unsigned hits = 0, above
    cdef int r, v
    for r in range(height):
        for v in range(TILE_VECTORS):
            sums[r][v] = i_load(offsets + v * F_LANES)
    for j in range(depth):
        for r in range(height):
            pair = i_splat(codes[r][j])
            for v in range(TILE_VECTORS):
                sums[r][v] = i_madd_pairs(pair, i_load(panel + j * PANEL + v * F_LANES), sums[r][v])
    for r in range(height):
        above = 0
        for v in range(TILE_VECTORS):
            above |= i_less(i_splat(floors[r]), sums[r][v])
            i_store(out + r * PANEL + v * F_LANES, sums[r][v])
        hits |= (above != 0) << r
    return hits


cdef class _Search(Loop):
    cdef Rows Q, X
    cdef const Py_ssize_t[::1] ids, order
    cdef const int[:, :, ::1] panels
    cdef const int[::1] offsets, norms
    cdef const float[:, :, ::1] boxes
    cdef const short[:, ::1] codes
    cdef double scale, slack
    cdef bint cosine
    cdef Py_ssize_t row_bytes
    cdef Matches matches

    cdef void tighten(self, Block* block, Py_ssize_t slot) noexcept nogil:
        """Restate a query's reach in codes."""
        cdef Py_ssize_t query = self.order[block.first + slot]
        cdef double squared = reach(self.matches, query), limit
        if self.cosine:  # between unit rows, |q - x|^2 is twice the cosine distance
            squared = 2 * (squared + (self.X.width + 16) * DBL_EPSILON)
        limit = sqrt(squared) * self.scale * (1 + 1e-6) + self.slack
        limit = min(limit * limit, 1e30)
        block.limits[slot] = <float>(limit * (1 + 1e-5))
        block.floors[slot] = <int>max(floor((self.norms[query] - limit) / 2) - 2, <double>INT_MIN)

    cdef void verify(self, Block* block) noexcept nogil:
        """Measure the queued candidates that are still within reach."""
        cdef Py_ssize_t i, query, width = self.X.width
        cdef Candidate* found
        cdef const double* point
        cdef double distance
        for i in range(block.queued):
            found = block.queue + i
            if found.score <= block.floors[found.slot]:
                continue
            query, point = self.order[block.first + found.slot], block.points + found.slot * width
            if self.cosine:
                read_row(self.X, found.row, block.spare)
                distance = cosine_distance(
                    pair_sum(PRODUCT, point, block.spare, width),
                    block.inverse_norms[found.slot]
                    * inverse_norm(pair_sum(PRODUCT, block.spare, block.spare, width)),
                )
            else:
                distance = row_sum(SQUARE, point, self.X, found.row)
            if offer(self.matches, query, distance, found.row):
                self.tighten(block, found.slot)
        block.queued = 0

    cdef void enqueue(
        self, Block* block, int slot, const int* scores, Py_ssize_t first
    ) noexcept nogil:
        cdef Candidate* found
        cdef unsigned above
        cdef Py_ssize_t v, j, lane
        for v from 0 <= v < min(<Py_ssize_t>PANEL, self.X.count - first) by F_LANES:
            above = i_less(i_splat(block.floors[slot]), i_load(scores + v))
            above &= first_lanes(self.X.count - first - v)
            while above:
                lane = v + lowest_bit(above)
                above &= above - 1
                found = block.queue + block.queued
                found.slot, found.score, found.row = slot, scores[lane], self.ids[first + lane]
                for j from 0 <= j < min(self.row_bytes, 256) by 64:
                    prefetch(row_address(self.X, found.row) + j)
                prefetch(row_address(self.X, found.row + 1) - 1)
                block.queued += 1

    cdef void scan_tile(
        self, Block* block, Py_ssize_t tile, const int* slots, int height
    ) noexcept nogil:
        cdef const int* codes[TILE_ROWS]
        cdef int floors[TILE_ROWS]
        cdef int scores[TILE_ROWS * PANEL]
        cdef Py_ssize_t first, depth = self.panels.shape[1]
        cdef const int* panel
        cdef unsigned hits
        cdef int r
        for r in range(TILE_ROWS):
            codes[r] = <const int*>&self.codes[self.order[block.first + slots[r % height]], 0]
        for first from tile * TILE <= first < min((tile + 1) * TILE, self.X.count) by PANEL:
            for r in range(height):
                floors[r] = block.floors[slots[r]]
            panel = &self.panels[first // PANEL, 0, 0]
            if height <= 2:
                hits = _score_panel(codes, floors, 2, panel, &self.offsets[first], depth, scores)
            else:
                hits = _score_panel(
                    codes, floors, TILE_ROWS, panel, &self.offsets[first], depth, scores
                )
            hits &= first_lanes(height)
            while hits:
                r = lowest_bit(hits)
                hits &= hits - 1
                self.enqueue(block, slots[r], scores + r * PANEL, first)
            if block.queued >= QUEUE:
                self.verify(block)

    cdef int within_reach(self, Block* block, Py_ssize_t tile, int* slots) noexcept nogil:
        """List the queries that could have a match in a tile."""
        cdef vf total, key, gap
        cdef Py_ssize_t first, j
        cdef unsigned near
        cdef int count = 0
        for first from 0 <= first < block.count by F_LANES:
            total = f_splat(0)
            for j in range(self.boxes.shape[2]):
                key = f_load(&block.keys[j][first])
                gap = key - f_min(
                    f_max(key, f_splat(self.boxes[tile, 0, j])), f_splat(self.boxes[tile, 1, j])
                )
                total = f_madd(gap, gap, total)
            near = f_at_most(total, f_load(&block.limits[first])) & first_lanes(block.count - first)
            while near:
                slots[count] = <int>first + lowest_bit(near)
                count += 1
                near &= near - 1
        return count

    cdef void open(self, Block* block, float* middle) noexcept nogil:
        """Load a block's queries, and find the mean of their keys."""
        cdef Py_ssize_t slot, query, j, width = self.X.width
        cdef double* point
        for j in range(KEYS):
            middle[j] = 0
        for slot in range(block.count):
            query, point = self.order[block.first + slot], block.points + slot * width
            read_row(self.Q, query, point)
            if self.cosine:
                block.inverse_norms[slot] = inverse_norm(pair_sum(PRODUCT, point, point, width))
            for j in range(self.boxes.shape[2]):
                block.keys[j][slot] = self.codes[query, j]
                middle[j] += block.keys[j][slot] / block.count
            self.tighten(block, slot)

    cdef void run(self, Py_ssize_t start, Py_ssize_t stop, int thread) noexcept nogil:
        cdef Py_ssize_t i, j, tiles = self.boxes.shape[0]
        cdef char* memory = <char*>self.scratch(thread)
        cdef Block* block = <Block*>carve(&memory, sizeof(Block))
        cdef double* remoteness = <double*>carve(&memory, 8 * tiles)
        cdef Py_ssize_t* route = <Py_ssize_t*>carve(&memory, 8 * tiles)
        cdef void* spare = carve(&memory, 16 * tiles)
        cdef float middle[KEYS]
        cdef int slots[BLOCK]
        cdef int active, first
        cdef float gap, total
        block.spare = <double*>carve(&memory, 8 * self.X.width)
        block.points = <double*>memory
        block.first, block.count = start, stop - start
        self.open(block, middle)
        for i in range(tiles):
            total = 0
            for j in range(self.boxes.shape[2]):
                gap = self.boxes[i, 2, j] - middle[j]
                total += gap * gap
            remoteness[i], route[i] = total, i
        sort_pairs(remoteness, route, tiles, True, spare)
        for i in range(tiles):
            active = self.within_reach(block, route[i], slots)
            if active > TILE_ROWS:
                for j from 0 <= j < TILE by 8:
                    prefetch(&self.ids[route[i] * TILE + j])
            for first from 0 <= first < active by TILE_ROWS:
                self.scan_tile(block, route[i], slots + first, min(<int>TILE_ROWS, active - first))
            # Later on, a candidate hardly narrows the reach, and can wait for its row to arrive.
            if i < 8 or i == tiles - 1 or block.count < 4 * TILE_ROWS:
                self.verify(block)
            if i % 16 == 15 and self.interrupted(thread):
                return


def search(
    X, const Py_ssize_t[::1] ids, const int[:, :, ::1] panels, const int[::1] offsets,
    const float[:, :, ::1] boxes, Q, const Py_ssize_t[::1] order, const short[:, ::1] codes,
    const int[::1] norms, double scale, double slack, bint cosine, Matches matches, int threads,
):
    """Search for the queries, whose `codes` and squared `norms` are given, in the given order.

    Place i of the index holds row ``ids[i]``. `panels` has the places' codes, as pairs of
    columns, and `offsets` has minus half their squared norms. `boxes` has the lows, highs and
    means of each tile's first columns.
    """
    cdef _Search loop = _Search()
    loop.X, loop.ids, loop.panels, loop.offsets, loop.boxes = Rows(X), ids, panels, offsets, boxes
    loop.Q, loop.order, loop.codes, loop.norms = Rows(Q), order, codes, norms
    loop.scale, loop.slack, loop.cosine, loop.matches = scale, slack, cosine, matches
    loop.row_bytes = X.shape[1] * X.itemsize
    cdef Py_ssize_t block = min(<Py_ssize_t>BLOCK, 1 + (loop.Q.count - 1) // threads)
    block = min(block, TILE_ROWS * (1 + (1 << 17) // loop.X.width))
    loop.reserve(threads, sizeof(Block) + 32 * boxes.shape[0] + 8 * (block + 1) * loop.X.width)
    loop.execute(loop.Q.count, block, threads)
