"""Copying a small node's rows to a tile, which stays in the cache while its subtree grows.

A large node reads much of each column, so its ranks are best kept by column. A small node would
use one rank of each cache line that it fetched, so tiles are cut from a second copy, kept by row.
"""

cimport cython
from libc.string cimport memcpy

from fastml._kernels.column_ranks cimport Column
from fastml._kernels.loop cimport carve
from simd.scalars cimport prefetch


cdef enum:
    TILE_BYTES = 1 << 19
    MOST_BYTES = 1 << 29
    AHEAD = 12  # rows


@cython.final
cdef class Tiling(Loop):
    def __init__(self, Plan plan, int threads):
        """Its `capacity` is 0 if tiles would not pay, or would take too much memory."""
        cdef Py_ssize_t j, size, row_size = 0, count = plan.ranks.count
        self.plan = plan
        if plan.ranks.sparse or not plan.ranks.whole or plan.max_leaves:
            return
        for size in (4, 2, 1):
            for j in range(plan.ranks.width):
                if plan.ranks.columns[j].size == size:
                    plan.ranks.columns[j].offset = row_size
                    row_size += size
        row_size = (row_size + 3) // 4 * 4
        size = TILE_BYTES // (row_size + plan.target_size + 12)
        if size < FEWEST_TILED or count * row_size > MOST_BYTES:
            return
        # A subtree must be deep enough to read its rows several times.
        if count <= 2 * size or count >> max(min(plan.max_depth - 3, 31), 0) > size:
            return
        self.capacity, plan.ranks.row_size = size, row_size
        self.ranks = <char*>self.allocate(count * row_size)
        self.reserve(threads, TILE_BYTES)
        self.execute(count, max(64, (1 << 15) // row_size), threads)

    cdef void run(self, Py_ssize_t start, Py_ssize_t stop, int thread) noexcept nogil:
        cdef Py_ssize_t row, j, row_size = self.plan.ranks.row_size
        cdef Column column
        cdef char* out
        for j in range(self.plan.ranks.width):
            column = self.plan.ranks.columns[j]
            out = self.ranks + column.offset
            for row in range(start, stop):
                if column.size == 1:
                    out[row * row_size] = (<const char*>column.ranks)[row]
                elif column.size == 2:
                    (<short*>(out + row * row_size))[0] = (<const short*>column.ranks)[row]
                else:
                    (<int*>(out + row * row_size))[0] = (<const int*>column.ranks)[row]

    cdef Tree enter(self, const Tree* tree, const Node* node, int thread) noexcept nogil:
        """The tree as seen from a tile of this node's rows, which are numbered afresh."""
        cdef Py_ssize_t i, row, count = node.stop - node.start, size = self.plan.ranks.row_size
        cdef Py_ssize_t target_size = self.plan.target_size
        cdef char* memory = <char*>self.scratch(thread)
        cdef char* ranks = <char*>carve(&memory, count * size)
        cdef char* targets = <char*>carve(&memory, count * target_size)
        cdef double* weights = <double*>carve(&memory, count * 8)
        cdef int* origins = <int*>memory
        cdef int* rows = tree.rows + node.start
        cdef const char* given = self.plan.target_bytes
        for i in range(count):
            row = rows[min(i + AHEAD, count - 1)]
            prefetch(self.ranks + row * size)
            prefetch(self.ranks + row * size + size // 2)
            prefetch(self.ranks + row * size + size - 1)
            prefetch(given + row * target_size)
            prefetch(tree.weights + row)
            row = origins[i] = rows[i]
            rows[i], weights[i] = i, tree.weights[row]
            memcpy(ranks + i * size, self.ranks + row * size, size)
            memcpy(targets + i * target_size, given + row * target_size, target_size)
        cdef Tree tile = tree[0]
        tile.tile, tile.origins, tile.weights = ranks, origins, weights
        tile.labels, tile.targets = <const int*>targets, <const double*>targets
        return tile

    cdef void leave(self, const Tree* tile, const Node* node) noexcept nogil:
        """Give the rows their own numbers back."""
        cdef Py_ssize_t i
        for i in range(node.start, node.stop):
            tile.rows[i] = tile.origins[tile.rows[i]]
