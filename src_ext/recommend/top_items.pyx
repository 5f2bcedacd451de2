"""Scores of the form user vector . item vector + item bias: of given pairs, and each user's best.

A score is defined in float64. The search screens a panel of items at a time with a float32
product, whose error is at most (depth + 4) 2^-23 (|user| |item| + |bias|), and scores exactly only
the items that might enter a list. A user is finished once |user| |item| + bias is too small for
every panel that is left.
"""

from libc.math cimport INFINITY, sqrt
from libc.string cimport memcpy

from fastml._kernels.loop cimport Loop, carve
from recommend.admission cimport contains, exact_dot
from recommend.admission cimport contains, exact_dot
from simd.products cimport PANEL, multiply
from simd.vector cimport (
    F_LANES,
    TILE_ROWS,
    TILE_VECTORS,
    f_at_most,
    f_load,
    f_madd,
    f_splat,
    f_store,
    lowest_bit,
    prefetch,
    vf,
)

PANEL_WIDTH = PANEL

cdef enum:
    BLOCK = 8 * TILE_ROWS  # users who share a pass over the panels

cdef struct Entry:
    double score
    int item

cdef struct Search:
    const float* vector
    const int* excluded
    Py_ssize_t n_excluded
    Entry* heap  # the worst is first
    double norm


cdef inline bint _is_worse(Entry a, Entry b) noexcept nogil:
    return (a.score < b.score) | ((a.score == b.score) & (a.item > b.item))


cdef void _replace_worst(Entry* heap, Py_ssize_t size, Entry entry) noexcept nogil:
    cdef Py_ssize_t at = 0, child = 1
    while child < size:
        if child + 1 < size:
            child += _is_worse(heap[child + 1], heap[child])
        if not _is_worse(heap[child], entry):
            break
        heap[at] = heap[child]
        at, child = child, 2 * child + 1
    heap[at] = entry


cdef inline void _multiply_row(
    const float* row, Py_ssize_t depth, const float* panel, float* out
) noexcept nogil:
    cdef vf sums[TILE_VECTORS]
    cdef Py_ssize_t j
    cdef int v
    for v in range(TILE_VECTORS):
        sums[v] = f_splat(0)
    for j in range(depth):
        for v in range(TILE_VECTORS):
            sums[v] = f_madd(f_splat(row[j]), f_load(panel + j * PANEL + v * F_LANES), sums[v])
    for v in range(TILE_VECTORS):
        f_store(out + v * F_LANES, sums[v])


cdef class _Top(Loop):
    cdef const float[:, ::1] users, vectors
    cdef const double[::1] biases
    cdef const float[:, :, ::1] panels  # a row for each dimension, and then one of the biases
    cdef const int[::1] order
    cdef const double[:, ::1] bounds  # from each panel on, the largest norm, bias and |bias|
    cdef const int[::1] rows, members
    cdef const Py_ssize_t[::1] starts
    cdef const unsigned char* banned
    cdef int[:, ::1] items
    cdef double[:, ::1] scores
    cdef Py_ssize_t n, depth, block

    cdef void run(self, Py_ssize_t start, Py_ssize_t stop, int thread) noexcept nogil:
        cdef Py_ssize_t i, panel, depth = self.depth, n = self.n, active = stop - start
        cdef char* memory = <char*>self.scratch(thread)
        cdef float* left = <float*>carve(&memory, 4 * BLOCK * depth)
        cdef float* products = <float*>carve(&memory, 4 * BLOCK * PANEL)
        cdef Entry* heaps = <Entry*>carve(&memory, sizeof(Entry) * self.block * n)
        cdef Search searches[BLOCK]
        cdef const double* bound
        for i in range(active):
            self._begin(searches + i, start + i, heaps + i * n)
        memcpy(left, &self.users[start, 0], 4 * active * depth)
        for panel in range(self.panels.shape[0]):
            bound = &self.bounds[panel, 0]
            for i in range(active - 1, -1, -1):
                if searches[i].norm * bound[0] + bound[1] < self._floor(searches + i, bound):
                    active -= 1
                    searches[i] = searches[active]
                    memcpy(left + i * depth, searches[i].vector, 4 * depth)
            if not active or (panel % 64 == 63 and self.interrupted(thread)):
                break
            if active == 1:
                _multiply_row(left, depth, &self.panels[panel, 0, 0], products)
            else:
                multiply(left, active, depth, &self.panels[panel, 0, 0], PANEL, products)
            for i in range(active):
                self._screen(searches + i, panel, products + i * PANEL)
        for i in range(start, stop):
            self._write(i, heaps + (i - start) * n)

    cdef void _begin(self, Search* search, Py_ssize_t user, Entry* heap) noexcept nogil:
        cdef Py_ssize_t i, row = self.rows[user]
        search.vector, search.heap, search.n_excluded = &self.users[user, 0], heap, 0
        search.norm = sqrt(exact_dot(search.vector, search.vector, self.depth))
        if row >= 0 and self.starts[row] < self.starts[row + 1]:
            search.excluded = &self.members[self.starts[row]]
            search.n_excluded = self.starts[row + 1] - self.starts[row]
        for i in range(self.n):
            heap[i] = Entry(-INFINITY, -1)

    cdef inline double _floor(self, Search* search, const double* bound) noexcept nogil:
        """Below this, a screened score cannot enter the list."""
        cdef double slack = (self.depth + 4) * 1.2e-7 * (search.norm * bound[0] + bound[2])
        # A float32 sum may overflow, and then nothing is ruled out.
        return search.heap.score - slack - 1e-37 if slack < 1e30 else -INFINITY

    cdef inline void _screen(
        self, Search* search, Py_ssize_t panel, const float* products
    ) noexcept nogil:
        cdef const float* biases = &self.panels[panel, self.depth, 0]
        cdef double lowest = self._floor(search, &self.bounds[panel, 0])
        cdef vf floor = f_splat(lowest)
        cdef unsigned bits
        cdef int v, at
        for v in range(TILE_VECTORS):
            at = v * F_LANES
            bits = f_at_most(floor, f_load(products + at) + f_load(biases + at))
            if lowest == -INFINITY:
                bits = (1u << F_LANES) - 1
            while bits:
                self._offer(search, self.order[panel * PANEL + at + lowest_bit(bits)])
                bits &= bits - 1

    cdef void _offer(self, Search* search, int item) noexcept nogil:
        if item < 0 or (self.banned and self.banned[item]):
            return
        cdef double product = exact_dot(search.vector, &self.vectors[item, 0], self.depth)
        cdef Entry entry = Entry(product + self.biases[item], item)
        if _is_worse(search.heap[0], entry):
            if not contains(search.excluded, search.n_excluded, item):
                _replace_worst(search.heap, self.n, entry)

    cdef void _write(self, Py_ssize_t user, Entry* heap) noexcept nogil:
        cdef Py_ssize_t last
        for last in range(self.n - 1, -1, -1):
            self.items[user, last], self.scores[user, last] = heap.item, heap.score
            _replace_worst(heap, last, heap[last])


def fill_top(catalogue, users, rows, starts, members, banned, items, scores, int threads):
    """Write each user's best items, leaving out the `banned` and those of the user's sparse row."""
    cdef _Top loop = _Top()
    cdef const unsigned char[::1] flags = banned
    loop.vectors, loop.biases, loop.panels, loop.order, loop.bounds = catalogue
    loop.users, loop.rows, loop.starts, loop.members = users, rows, starts, members
    if banned is not None:
        loop.banned = &flags[0]
    loop.items, loop.scores = items, scores
    loop.n, loop.depth = loop.items.shape[1], loop.users.shape[1]
    loop.block = max(1, min(BLOCK, (len(users) + threads - 1) // threads, (1 << 18) // loop.n))
    loop.reserve(threads, 4 * BLOCK * (loop.depth + PANEL) + sizeof(Entry) * loop.block * loop.n)
    loop.execute(len(users), loop.block, threads)


cdef class _Pairs(Loop):
    cdef const float[:, ::1] left, right
    cdef const int[::1] users, items
    cdef double[::1] out

    cdef void run(self, Py_ssize_t start, Py_ssize_t stop, int thread) noexcept nogil:
        cdef Py_ssize_t at, j, ahead, depth = self.left.shape[1]
        for at in range(start, stop):
            ahead = min(at + 8, stop - 1)
            for j in range(0, depth, 16):
                prefetch(&self.left[max(self.users[ahead], 0), j])
                prefetch(&self.right[max(self.items[ahead], 0), j])
            self.out[at] = 0
            if self.users[at] >= 0 and self.items[at] >= 0:
                self.out[at] = exact_dot(
                    &self.left[self.users[at], 0], &self.right[self.items[at], 0], depth
                )


def fill_products(left, users, right, items, out, int threads):
    """Write ``left[user] . right[item]`` for each pair, or 0 where either is negative."""
    cdef _Pairs loop = _Pairs()
    loop.left, loop.users, loop.right, loop.items, loop.out = left, users, right, items, out
    loop.execute(len(out), 4096, threads)
