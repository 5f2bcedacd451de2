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
from fastml._kernels.rows cimport Rows, read_row
from neighbors.tiles cimport KEYS, TILE
from simd.prefetching cimport prefetch_row
from simd.products cimport PANEL
from simd.vector cimport (
    F_LANES,
    TILE_ROWS,
    TILE_VECTORS,
    count_bits,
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
    BLOCK = 192
    QUEUE = 32
    GROUPS = 32

BLOCK_SIZE = BLOCK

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


cdef inline int _score_below_best(const int* scores, Py_ssize_t count, Py_ssize_t k) noexcept nogil:
    """A score that about k of a tile's rows exceed: just below the k-th best of GROUPS' bests."""
    cdef int bests[GROUPS]
    cdef Py_ssize_t i, g, v, better
    cdef const int* run
    cdef int cut = INT_MIN + 1
    for g in range(GROUPS):
        bests[g] = INT_MIN + 1
    for i from 0 <= i < count by 8:
        run = scores + i // PANEL * PANEL * TILE_ROWS + i % PANEL
        for g in range(8):
            bests[i % GROUPS + g] = max(bests[i % GROUPS + g], run[g])
    for g in range(GROUPS):
        better = 0
        for v from 0 <= v < GROUPS by F_LANES:
            better += count_bits(i_less(i_splat(bests[g] - 1), i_load(bests + v)))
        cut = max(cut, bests[g] if better >= k else cut)
    return cut - 1


cdef class _Search(Loop):
    cdef Rows Q, X
    cdef const Py_ssize_t[::1] ids, order, next_copies
    cdef Py_ssize_t count  # of the rows in the tiles
    cdef const int[:, :, ::1] panels
    cdef const int[::1] offsets, norms
    cdef const float[:, :, ::1] boxes
    cdef const short[:, ::1] codes
    cdef double scale, slack
    cdef bint cosine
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
        cdef Py_ssize_t i, query, row, width = self.X.width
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
            row = found.row
            while row >= 0 and offer(self.matches, query, distance, row):
                row = -1 if self.next_copies is None else self.next_copies[row]
            if row != found.row:
                self.tighten(block, found.slot)
        block.queued = 0

    cdef void enqueue(
        self, Block* block, int slot, const int* scores, Py_ssize_t first, int least
    ) noexcept nogil:
        """Queue the rows of a panel that score above `least`."""
        cdef Candidate* found
        cdef unsigned above
        cdef Py_ssize_t v, lane
        for v from 0 <= v < min(<Py_ssize_t>PANEL, self.count - first) by F_LANES:
            above = i_less(i_splat(least), i_load(scores + v))
            above &= first_lanes(self.count - first - v)
            while above:
                lane = v + lowest_bit(above)
                above &= above - 1
                found = block.queue + block.queued
                found.slot, found.score, found.row = slot, scores[lane], self.ids[first + lane]
                prefetch_row(self.X, found.row, 256)
                block.queued += 1

    cdef inline void find_codes(
        self, Block* block, const int* slots, int height, const int** codes
    ) noexcept nogil:
        cdef int r
        for r in range(TILE_ROWS):
            codes[r] = <const int*>&self.codes[
                self.order[block.first + slots[min(r, height - 1)]], 0
            ]

    cdef void scan_first_tile(
        self, Block* block, Py_ssize_t tile, const int* slots, int height
    ) noexcept nogil:
        """With no reach yet, measure the best-scored rows first: they rule out most others."""
        cdef const int* codes[TILE_ROWS]
        cdef int floors[TILE_ROWS]
        cdef int scores[TILE * TILE_ROWS]
        cdef Py_ssize_t p, i, start = tile * TILE
        cdef Py_ssize_t count = min(<Py_ssize_t>TILE, self.count - start)
        cdef int* row_scores
        cdef int r, _, cut
        self.find_codes(block, slots, height, codes)
        for r in range(TILE_ROWS):
            floors[r] = INT_MIN
        for p from 0 <= p < count by PANEL:
            _score_panel(
                codes, floors, TILE_ROWS, &self.panels[(start + p) // PANEL, 0, 0],
                &self.offsets[start + p], self.panels.shape[1], scores + p * TILE_ROWS,
            )
        for r in range(height):
            cut = _score_below_best(scores + r * PANEL, count, self.matches.k)
            for _ in range(2):
                for p from 0 <= p < count by PANEL:
                    row_scores = scores + p * TILE_ROWS + r * PANEL
                    self.enqueue(block, slots[r], row_scores, start + p, cut)
                    for i in range(PANEL):
                        row_scores[i] = INT_MIN if row_scores[i] > cut else row_scores[i]
                    self.verify(block)
                cut = block.floors[slots[r]]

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
        self.find_codes(block, slots, height, codes)
        for first from tile * TILE <= first < min((tile + 1) * TILE, self.count) by PANEL:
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
                self.enqueue(block, slots[r], scores + r * PANEL, first, floors[r])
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
        cdef void* spare = carve(&memory, 32 * tiles)
        cdef float middle[KEYS]
        cdef int slots[BLOCK]
        cdef int active, first, height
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
                height = min(<int>TILE_ROWS, active - first)
                if i == 0 and 0 < self.matches.k < GROUPS:
                    self.scan_first_tile(block, route[i], slots + first, height)
                else:
                    self.scan_tile(block, route[i], slots + first, height)
            # Later on, a candidate hardly narrows the reach, and can wait for its row to arrive.
            if i < 8 or i == tiles - 1 or block.count < 4 * TILE_ROWS:
                self.verify(block)
            if i % 16 == 15 and self.interrupted(thread):
                return


def search(
    X, next_copies, tiles, Q, order, coded, double scale, double slack, bint cosine,
    Matches matches, int threads,
):
    """Search X's `tiles`, from `Encoder.pack`, for queries that are `coded`, in the given order.

    Unless `next_copies` is None, it leads from each row to the next that equals it, or to -1.
    """
    cdef _Search loop = _Search()
    loop.X, loop.next_copies = Rows(X), next_copies
    loop.count, loop.ids, loop.panels, loop.offsets, loop.boxes = tiles
    loop.Q, loop.order, (loop.codes, loop.norms) = Rows(Q), order, coded
    loop.scale, loop.slack, loop.cosine, loop.matches = scale, slack, cosine, matches
    cdef Py_ssize_t block = min(<Py_ssize_t>BLOCK, 1 + (loop.Q.count - 1) // threads)
    block = min(block, TILE_ROWS * (1 + (1 << 17) // loop.X.width))
    loop.reserve(threads, sizeof(Block) + 48 * len(loop.boxes) + 8 * (block + 1) * loop.X.width)
    loop.execute(loop.Q.count, block, threads)
