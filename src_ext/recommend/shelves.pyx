"""Rank the items on the shelves that each user visits. A shelf is a list of items' codes.

Fetching scattered vectors costs far more than multiplying them. So a long shelf can be packed, with
a byte for each coordinate, and then an integer product gives a bound above each score. Only an item
that might enter a list is fetched and scored in float64, so packing never changes a list.
"""

cimport cython
from libc.math cimport INFINITY, ceil, fabs
from libc.string cimport memset

from fastml._kernels.loop cimport Loop, carve
from fastml._kernels.matches cimport Matches, offer, reach, sort_pairs
from recommend.admission cimport contains, exact_dot
from simd.products cimport PANEL
from simd.vector cimport (
    F_LANES,
    TILE_VECTORS,
    i_less,
    i_load,
    i_madd_pairs,
    i_splat,
    i_store,
    lowest_bit,
    prefetch,
    vi,
)

cdef enum:
    AHEAD = 16  # items whose vectors are on their way
    PARTY = 4  # visitors who share a read of a panel
    WORDS_AHEAD = 1024

cdef struct Bound:  # a score is at most offset + unit * the integer product
    double offset, unit, per_unit

cdef struct Hopeful:
    double bound
    int user, item

cdef struct Queue:
    Hopeful waiting[AHEAD]
    size_t count


@cython.final
cdef class Shelves(Loop):
    """The first `length` items of each shelf, and the vectors and biases of all items."""

    cdef const float[:, ::1] vectors
    cdef const double[::1] biases
    cdef const Py_ssize_t[::1] starts, first_panels
    cdef const int[::1] members
    # The bias is one more coordinate. Each is about low + step * byte, and a word has four bytes.
    cdef double[:, ::1] lows, steps
    cdef int[:, :, ::1] panels
    cdef Py_ssize_t depth, length
    cdef bint has_panels

    def __init__(self, vectors, biases, starts, members, length):
        self.vectors, self.biases, self.starts, self.members = vectors, biases, starts, members
        self.depth, self.length = self.vectors.shape[1], length

    def pack(self, first_panels, panels, lows, steps, int threads):
        """Fill the zeroed panels. A shelf that has none stays as it is."""
        self.first_panels, self.panels, self.lows, self.steps = first_panels, panels, lows, steps
        self.execute(len(lows), 1, threads)
        self.has_panels = True

    cdef void run(self, Py_ssize_t shelf, Py_ssize_t stop, int thread) noexcept nogil:
        cdef Py_ssize_t at, j, first = self.first_panels[shelf], depth = self.depth
        if first == self.first_panels[stop]:
            return
        cdef Py_ssize_t length = _length(self, shelf)
        cdef const int* items = &self.members[self.starts[shelf]]
        cdef double* lows = &self.lows[shelf, 0]
        cdef double* steps = &self.steps[shelf, 0]
        cdef int* words
        cdef double x
        for j in range(depth + 1):
            lows[j], steps[j] = INFINITY, -INFINITY
        for at in range(length):
            _fetch(self, items[min(at + AHEAD, length - 1)])
            for j in range(depth + 1):
                x = self.vectors[items[at], j] if j < depth else self.biases[items[at]]
                lows[j], steps[j] = min(lows[j], x), max(steps[j], x)
        for j in range(depth + 1):
            steps[j] = max((steps[j] - lows[j]) / 255, 1e-150)
        for at in range(length):
            words = &self.panels[first + at // PANEL, 0, at % PANEL]
            for j in range(depth + 1):
                x = self.vectors[items[at], j] if j < depth else self.biases[items[at]]
                words[(j >> 2) * PANEL] |= <unsigned>((x - lows[j]) / steps[j] + 0.5) << 8 * (j & 3)


cdef inline Py_ssize_t _length(Shelves shelves, Py_ssize_t shelf) noexcept nogil:
    return min(shelves.starts[shelf + 1] - shelves.starts[shelf], shelves.length)


cdef inline void _fetch(Shelves shelves, int item) noexcept nogil:
    cdef Py_ssize_t j
    prefetch(&shelves.biases[item])
    for j in range(0, shelves.depth, 16):
        prefetch(&shelves.vectors[item, j])
    prefetch(&shelves.vectors[item, shelves.depth - 1])


cdef Bound _weigh(
    Shelves shelves, Py_ssize_t shelf, const float* user, int* weights
) noexcept nogil:
    """Write a user's 16-bit weights: for each word, a pair for its even bytes and one for its odd.

    They are rounded up and bytes are not negative, so only the bytes' rounding can hide a gain.
    """
    cdef const double* lows = &shelves.lows[shelf, 0]
    cdef const double* steps = &shelves.steps[shelf, 0]
    cdef Py_ssize_t j, depth = shelves.depth
    cdef double x, offset = 0, size = 0, total = 0, largest = 1e-150
    for j in range(depth + 1):
        x = user[j] if j < depth else 1
        offset, size = offset + x * lows[j], size + fabs(x * lows[j])
        total, largest = total + fabs(x * steps[j]), max(largest, fabs(x * steps[j]))
    # Each weight fits 16 bits, and any product 31.
    cdef double unit = max(largest / 32000, total / 4e6), per_unit = 1 / unit
    memset(weights, 0, 8 * shelves.panels.shape[1])
    for j in range(depth + 1):
        x = ceil((user[j] if j < depth else 1) * steps[j] * per_unit)
        weights[(j >> 2) * 2 + (j & 1)] |= <unsigned><unsigned short><int>x << 8 * (j & 2)
    offset += total / 2 + unit + (depth + 4) * 4.5e-16 * (size + 255 * total)
    return Bound(offset, unit, per_unit)


cdef inline void _multiply(
    const int* panel, Py_ssize_t words, const int* weights, int count, int* products
) noexcept nogil:
    cdef vi sums[PARTY][TILE_VECTORS]
    cdef vi word, even, odd, mask = i_splat(0x00FF00FF)
    cdef Py_ssize_t j, at
    cdef int i, v
    for i in range(count):
        for v in range(TILE_VECTORS):
            sums[i][v] = i_splat(0)
    for j in range(words):
        for v in range(TILE_VECTORS):
            prefetch(panel + j * PANEL + v * F_LANES + WORDS_AHEAD)
            word = i_load(panel + j * PANEL + v * F_LANES)
            even = word & mask
            odd = (word >> 8) & mask
            for i in range(count):
                at = 2 * (i * words + j)
                sums[i][v] = i_madd_pairs(even, i_splat(weights[at]), sums[i][v])
                sums[i][v] = i_madd_pairs(odd, i_splat(weights[at + 1]), sums[i][v])
    for i in range(count):
        for v in range(TILE_VECTORS):
            i_store(products + i * PANEL + v * F_LANES, sums[i][v])


@cython.final
cdef class Ranker(Loop):
    """Offers items to `matches`, at minus their scores, unless banned, excluded or there."""

    cdef const float[:, ::1] users
    cdef const int[::1] rows, excluded
    cdef const Py_ssize_t[::1] excluded_starts
    cdef const unsigned char[::1] banned
    cdef const int[:, :] table
    cdef Shelves shelves
    cdef Matches matches
    cdef bint has_bans

    def __init__(self, users, rows, excluded, banned, matches):
        self.users, self.rows, self.matches = users, rows, matches
        self.excluded_starts, self.excluded = excluded
        self.banned, self.has_bans = banned, banned is not None

    def visit(self, table, Shelves shelves, int threads):
        """Rank the shelves in each user's row of the table, where -1 is none."""
        self.table, self.shelves = table, shelves
        cdef Py_ssize_t count = self.table.shape[0], width = self.table.shape[1]
        # The more users a thread has, the more of them share each shelf.
        cdef Py_ssize_t chunk = min((count + threads - 1) // threads, (1 << 17) // width + 1)
        self.reserve(threads, 48 * chunk * width + 2 * PARTY * (shelves.depth + 4) + 256)
        self.execute(count, chunk, threads)

    cdef void run(self, Py_ssize_t start, Py_ssize_t stop, int thread) noexcept nogil:
        cdef Py_ssize_t at, j, shelf, count, total = 0, done = 0, width = self.table.shape[1]
        cdef char* memory = <char*>self.scratch(thread)
        cdef double* wanted = <double*>carve(&memory, 8 * (stop - start) * width)
        cdef Py_ssize_t* visitors = <Py_ssize_t*>carve(&memory, 8 * (stop - start) * width)
        cdef Queue queue
        for at in range(start, stop):
            for j in range(width):
                wanted[total], visitors[total] = self.table[at, j], at
                total += self.table[at, j] >= 0
        if stop - start > 1 and total:
            sort_pairs(wanted, visitors, total, True, memory)
        at = queue.count = 0
        while at < total:
            shelf, count = <Py_ssize_t>wanted[at], 1
            while count < PARTY and at + count < total and wanted[at + count] == shelf:
                count += 1
            if self.shelves.has_panels and (
                self.shelves.first_panels[shelf] < self.shelves.first_panels[shelf + 1]
            ):
                self._screen(shelf, visitors + at, count, <int*>memory, &queue)
            elif _length(self.shelves, shelf):
                self._score(shelf, visitors + at, count)
            at, done = at + count, done + _length(self.shelves, shelf)
            if done > 1 << 18:
                done = 0
                if self.interrupted(thread):
                    return
        for at in range(<Py_ssize_t>min(queue.count, <size_t>AHEAD)):
            self._try(queue.waiting[at])

    cdef void _score(self, Py_ssize_t shelf, const Py_ssize_t* visitors, int count) noexcept nogil:
        cdef const int* items = &self.shelves.members[self.shelves.starts[shelf]]
        cdef Py_ssize_t at, i, length = _length(self.shelves, shelf)
        for at in range(min(length, <Py_ssize_t>AHEAD)):
            _fetch(self.shelves, items[at])
        for at in range(length):
            if at + AHEAD < length:
                _fetch(self.shelves, items[at + AHEAD])
            for i in range(count):
                self._offer(visitors[i], items[at])

    cdef void _screen(
        self, Py_ssize_t shelf, const Py_ssize_t* visitors, int count, int* weights, Queue* queue
    ) noexcept nogil:
        cdef const int* items = &self.shelves.members[self.shelves.starts[shelf]]
        cdef const int* panel = &self.shelves.panels[self.shelves.first_panels[shelf], 0, 0]
        cdef Py_ssize_t length = _length(self.shelves, shelf), words = self.shelves.panels.shape[1]
        cdef Py_ssize_t first, i
        cdef int products[PARTY * PANEL]
        cdef Bound bounds[PARTY]
        for i in range(count):
            bounds[i] = _weigh(
                self.shelves, shelf, &self.users[visitors[i], 0], weights + 2 * i * words
            )
        for first from 0 <= first < length by PANEL:
            # With a constant count, the sums stay in registers.
            if count == 1:
                _multiply(panel, words, weights, 1, products)
            elif count == 2:
                _multiply(panel, words, weights, 2, products)
            elif count == 3:
                _multiply(panel, words, weights, 3, products)
            else:
                _multiply(panel, words, weights, PARTY, products)
            for i in range(count):
                self._sift(
                    visitors[i], bounds + i, products + i * PANEL, items + first, length - first,
                    queue,
                )
            panel += words * PANEL

    cdef inline void _sift(
        self, int user, const Bound* bound, const int* products, const int* items,
        Py_ssize_t length, Queue* queue,
    ) noexcept nogil:
        """Queue a panel's hopeful items, to be scored once their vectors have arrived."""
        cdef double least = (-reach(self.matches, user) - bound.offset) * bound.per_unit
        cdef vi floor = i_splat(<int>min(max(least - 2, -2e9), 2e9))
        cdef Hopeful* place
        cdef unsigned bits
        cdef int v, at
        for v in range(TILE_VECTORS):
            bits = i_less(floor, i_load(products + v * F_LANES))
            while bits:
                at, bits = v * F_LANES + lowest_bit(bits), bits & (bits - 1)
                least = bound.offset + bound.unit * products[at]
                if at < length and -least <= reach(self.matches, user):
                    _fetch(self.shelves, items[at])
                    place = queue.waiting + queue.count % AHEAD
                    if queue.count >= AHEAD:
                        self._try(place[0])
                    place[0] = Hopeful(least, user, items[at])
                    queue.count += 1

    cdef inline void _try(self, Hopeful hopeful) noexcept nogil:
        if -hopeful.bound <= reach(self.matches, hopeful.user):
            self._offer(hopeful.user, hopeful.item)

    cdef void _offer(self, int user, int item) noexcept nogil:
        cdef const float* vector = &self.shelves.vectors[item, 0]
        cdef double product = exact_dot(&self.users[user, 0], vector, self.shelves.depth)
        cdef double loss = -(product + self.shelves.biases[item])
        if loss > reach(self.matches, user):
            return
        cdef Py_ssize_t at, n = self.matches.k, row = self.rows[user], first
        cdef const Py_ssize_t* listed = self.matches._indices + user * n
        cdef Py_ssize_t repeats = self.has_bans and self.banned[item]
        for at in range(n):
            repeats += listed[at] == item
        if repeats:
            return
        if row >= 0 and self.excluded_starts[row] < self.excluded_starts[row + 1]:
            first = self.excluded_starts[row]
            if contains(&self.excluded[first], self.excluded_starts[row + 1] - first, item):
                return
        offer(self.matches, user, loss, item)
