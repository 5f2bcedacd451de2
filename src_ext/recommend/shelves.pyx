"""Rank the items on the shelves that each user visits. A shelf is a list of items' codes.

Users who visit the same shelf share one read of its vectors, and a float32 product with a lane for
each of them. That product only screens: an item that might enter a list is scored in float64, so
a list does not depend on who else was in the block.
"""

from libc.math cimport INFINITY
from libc.stdint cimport int64_t
from libc.string cimport memcpy

from fastml._kernels.loop cimport Loop, carve
from fastml._kernels.matches cimport Matches, offer, reach
from recommend.admission cimport contains, exact_dot
from simd.products cimport PANEL, dot, multiply
from simd.vector cimport (
    F_LANES,
    TILE_ROWS,
    f_at_most,
    f_load,
    f_splat,
    first_lanes,
    lowest_bit,
    prefetch,
    round_up,
)


cdef enum:
    RUN = 2 * TILE_ROWS  # items that are gathered at once
    AHEAD = 24
    FEW = 2  # visitors, who take their products one at a time


cdef class Ranker(Loop):
    """Offers items to `matches`, at minus their scores, unless banned, excluded or there."""

    cdef const float[:, ::1] users, vectors
    cdef const double[::1] biases, slack
    cdef const int[::1] rows, excluded, members
    cdef const Py_ssize_t[::1] excluded_starts, starts
    cdef const unsigned char[::1] banned
    cdef const int64_t[:, ::1] visits
    cdef Matches matches
    cdef Py_ssize_t depth, length
    cdef bint has_bans
    cdef int threads

    def __init__(self, users, slack, vectors, biases, rows, excluded, banned, matches, threads):
        self.users, self.slack, self.vectors, self.biases = users, slack, vectors, biases
        self.rows, self.banned, self.has_bans = rows, banned, banned is not None
        self.excluded_starts, self.excluded = excluded
        self.matches, self.threads, self.depth = matches, threads, self.users.shape[1]
        self.reserve(threads, 4 * ((RUN + PANEL) * (self.depth + 16) + (RUN + 1) * PANEL))

    def visit(self, visits, starts, members, length):
        """Rank the first `length` items of shelves.

        Each row of `visits` is one thread's: rising keys ``shelf << 32 | user``, negative for none.
        """
        self.visits, self.starts, self.members, self.length = visits, starts, members, length
        self.execute(len(visits), 1, self.threads)

    cdef void run(self, Py_ssize_t start, Py_ssize_t stop, int thread) noexcept nogil:
        cdef const int64_t* keys = &self.visits[start, 0]
        cdef Py_ssize_t at = 0, total = self.visits.shape[1], count, shelf, length, done = 0
        cdef int visitors[PANEL]
        while at < total:
            shelf, count = keys[at] >> 32, 0
            while at < total and count < PANEL and keys[at] >> 32 == shelf:
                visitors[count] = <int>keys[at]
                at, count = at + 1, count + 1
            if shelf < 0 or self.starts[shelf] == self.starts[shelf + 1]:
                continue
            length = min(self.starts[shelf + 1] - self.starts[shelf], self.length)
            if count <= FEW:
                self._in_turn(visitors, count, &self.members[self.starts[shelf]], length)
            else:
                self._together(visitors, count, &self.members[self.starts[shelf]], length, thread)
            done += length
            if done > 1 << 16:
                done = 0
                if self.interrupted(thread):
                    return

    cdef inline void _fetch(self, const int* items, Py_ssize_t at, Py_ssize_t end) noexcept nogil:
        cdef Py_ssize_t j
        if at < end:
            prefetch(&self.biases[items[at]])
            for j in range(0, self.depth, 16):
                prefetch(&self.vectors[items[at], j])
            prefetch(&self.vectors[items[at], self.depth - 1])

    cdef inline double _floor(self, int user) noexcept nogil:
        """Below this, a screened score cannot enter the list."""
        return -reach(self.matches, user) - self.slack[user]

    cdef void _in_turn(
        self, const int* visitors, Py_ssize_t count, const int* items, Py_ssize_t length
    ) noexcept nogil:
        cdef Py_ssize_t at, i
        cdef float product
        for at in range(AHEAD):
            self._fetch(items, at, length)
        for at in range(length):
            self._fetch(items, at + AHEAD, length)
            for i in range(count):
                product = dot(&self.users[visitors[i], 0], &self.vectors[items[at], 0], self.depth)
                if product + self.biases[items[at]] >= self._floor(visitors[i]):
                    self._offer(visitors[i], items[at])

    cdef void _together(
        self, const int* visitors, Py_ssize_t count, const int* items, Py_ssize_t length, int thread
    ) noexcept nogil:
        cdef Py_ssize_t depth = self.depth, width = round_up(count, F_LANES)
        cdef char* memory = <char*>self.scratch(thread)
        cdef float* panel = <float*>carve(&memory, 4 * PANEL * depth)
        cdef float* left = <float*>carve(&memory, 4 * RUN * depth)
        cdef float* products = <float*>carve(&memory, 4 * RUN * PANEL)
        cdef float* floors = <float*>carve(&memory, 4 * PANEL)
        cdef Py_ssize_t first, height, at, i, j
        cdef unsigned bits
        for at in range(AHEAD):
            self._fetch(items, at, length)
        for i in range(width):
            floors[i] = self._floor(visitors[i]) if i < count else INFINITY
            for j in range(depth):
                panel[j * width + i] = self.users[visitors[i], j] if i < count else 0
        for first from 0 <= first < length by RUN:
            height = min(<Py_ssize_t>RUN, length - first)
            for at in range(height):
                self._fetch(items, first + at + AHEAD, length)
                memcpy(left + at * depth, &self.vectors[items[first + at], 0], 4 * depth)
            multiply(left, height, depth, panel, width, products)
            for at in range(height):
                for j from 0 <= j < width by F_LANES:
                    bits = f_at_most(
                        f_load(floors + j),
                        f_load(products + at * width + j) + f_splat(self.biases[items[first + at]]),
                    )
                    while bits & first_lanes(count - j):
                        i = j + lowest_bit(bits)
                        self._offer(visitors[i], items[first + at])
                        floors[i] = self._floor(visitors[i])
                        bits &= bits - 1

    cdef void _offer(self, int user, int item) noexcept nogil:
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
        cdef double product = exact_dot(&self.users[user, 0], &self.vectors[item, 0], self.depth)
        offer(self.matches, user, -(product + self.biases[item]), item)
