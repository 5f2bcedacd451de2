"""Grow a booster's trees from binned rows and their gradients.

A split partitions its node's rows, makes the smaller child's histogram from its rows, and the
larger's by subtraction. Sums are whole numbers (see words.pxd), so threads may share the work in
any way. Where rounding could matter to a split, the node is searched again on a grid of its own
that is finer than the floats. Leaves take their values from the floats.
"""

cimport cython
from libc.math cimport INFINITY
from libc.stdint cimport uint8_t, uint64_t
from libc.string cimport memcpy, memset

import numpy as np

from boosting.choices cimport keep_partners, thin
from boosting.histograms cimport Source
from boosting.nodes cimport Bud, Node, bound_children, pop, push, rate, record_split, settle_values
from boosting.splits cimport Split, fill_sides, is_better
from boosting.table cimport Feature
from boosting.words cimport Sums, fast_grid, fine_grid, less, sums_of
from fastml._kernels.loop cimport Loop
from simd.draws cimport draw_uniform, mix

include "passes.pxi"


cdef class Grower(Passes):
    """The decisions between the passes, which one thread makes."""

    cdef bint _may_split(self, const Bud* bud) noexcept nogil:
        return (
            bud.depth < self.rules.max_depth
            and bud.count >= 2 * self.rules.min_samples_leaf
            and self.n_leaves < self.rules.max_leaves
        )

    cdef void _choose_features(self, const Bud* bud, uint8_t* flags) noexcept nogil:
        cdef Py_ssize_t n_on_path = 0, count = self.table.n_features
        cdef uint8_t* on_path = self.flags + 2 * count
        cdef const Bud* above = bud
        memcpy(flags, self.drawn, count)
        thin(flags, count, self.rules.colsample_bylevel, self.key - 2 - 2 * bud.depth)
        if self.groups.member_starts != NULL and bud.depth:
            memset(on_path, 0, count)
            while above.depth:
                above = self.buds + above.parent
                n_on_path += not on_path[above.split.feature]
                on_path[above.split.feature] = True
            keep_partners(
                &self.groups, on_path, n_on_path, self.buds[bud.parent].split.feature, flags, count,
                on_path + count,
            )
        thin(flags, count, self.rules.colsample_bynode, self.key - 3 - 2 * (bud - self.buds))

    cdef bint _evaluate(self, Bud* filled, Bud* sibling) noexcept nogil:
        """Find a node's split from its rows, and its sibling's from their parent's histogram."""
        cdef int k, thread
        cdef Split* found
        cdef Bud* bud
        self.pair[0], self.pair[1] = filled, sibling
        for k in range(2):
            self.wanted[k] = self.pair[k] != NULL and self._may_split(self.pair[k])
            if self.wanted[k]:
                self._choose_features(self.pair[k], self.flags + k * self.table.n_features)
            for thread in range(self.threads):
                found = (<Scratch*>self.scratch(thread)).best + k
                found.score, found.column = -INFINITY, -1
        if filled.slot < 0:
            self.n_free -= 1
            filled.slot = self.free[self.n_free]
        if (self.wanted[0] or self.wanted[1]) and not self._fill_and_search():
            return False
        for k in range(1 + (sibling != NULL)):
            bud = self.pair[k]
            bud.split.score, bud.split.column = -INFINITY, -1
            for thread in range(self.threads):
                found = (<Scratch*>self.scratch(thread)).best + k
                if is_better(found.score, found.column, &bud.split):
                    bud.split = found[0]
            if self.wanted[k] and rate(&self.rules, bud, bud - self.buds):
                push(self.waiting, &self.n_waiting, self.buds, bud - self.buds)
                # A node that finds no room to keep its histogram makes both its children's anew.
                if self.n_free:
                    continue
            self._release(bud)
        return True

    cdef bint _fill_and_search(self) noexcept nogil:
        cdef Bud* bud = self.pair[0]
        cdef Py_ssize_t part, n_tiles = self.table.n_tiles, searching = 4 * self.table.n_cells
        self.n_parts = self._parts_for(bud.count)
        self.fused = self.n_parts == 1 and n_tiles >= self.threads
        cdef Py_ssize_t cycles = bud.count * self.row_cycles + self.fused * searching
        if not self._run_pass(FILL, n_tiles * self.n_parts, cycles):
            return False
        bud.total = self.part_totals[0]
        for part in range(1, self.n_parts):
            bud.total.first += self.part_totals[part].first
            bud.total.second += self.part_totals[part].second
        if not self.fused and not self._run_pass(SEARCH, self.stretches.shape[0] - 1, searching):
            return False
        if self.pair[1] != NULL:
            self.pair[1].total = less(self.pair[1].total, bud.total)
        return True

    cdef void _release(self, Bud* bud) noexcept nogil:
        if bud.slot >= 0:
            self.free[self.n_free], bud.slot = bud.slot, -1
            self.n_free += 1

    cdef bint _refine(self, Bud* bud) noexcept nogil:
        self.pair[0] = bud
        if not self._run_pass(MEASURE, self.n_tasks, 2 * bud.count):
            return False
        bud.grid, bud.refined = fine_grid(self._summed(bud.leaf)), True
        return self._evaluate(bud, NULL)

    cdef Bud* _add_node(self, Bud bud) noexcept nogil:
        self.buds[self.n_nodes], self.leaf_nodes[bud.leaf] = bud, self.n_nodes
        memset(self.nodes + self.n_nodes, 0, sizeof(Node))
        self.nodes[self.n_nodes].left = self.nodes[self.n_nodes].right = -1
        self.n_nodes += 1
        return self.buds + self.n_nodes - 1

    cdef bint _split(self, Bud* parent) noexcept nogil:
        cdef Split* split = &parent.split
        cdef const Feature* feature = self.table.features + split.feature
        fill_sides(split, feature, self.sides)
        self.pair[0] = parent
        if not self._run_pass(PARTITION, self.n_tasks, 2 * parent.count):
            return False
        record_split(self.nodes + (parent - self.buds), parent, feature, self.n_nodes)
        cdef Bud child = parent[0]
        child.parent, child.depth = parent - self.buds, parent.depth + 1
        child.slot, child.refined = -1, False
        child.count = <Py_ssize_t>sums_of(split.left, &parent.grid.format).count
        cdef Bud* left = self._add_node(child)
        child.leaf, child.count = self.n_leaves, parent.count - left.count
        cdef Bud* right = self._add_node(child)
        self.n_leaves += 1
        if self.monotonic[split.feature]:
            bound_children(&self.rules, parent, left, right, self.monotonic[split.feature])
        if left.count > right.count:
            left, right = right, left
        if parent.slot < 0:
            return self._evaluate(left, NULL) and self._evaluate(right, NULL)
        right.slot = parent.slot
        return self._evaluate(left, right)

    cdef Py_ssize_t _count_drawn(self) noexcept nogil:
        cdef Py_ssize_t shard, count = 0
        for shard in range(self.n_shards):
            count += self.spans[shard].stop
        return count

    cdef bint _plant(self, Sums sizes) noexcept nogil:
        cdef Py_ssize_t count = self.table.n_features
        cdef int slot
        self.n_nodes, self.n_leaves, self.n_waiting, self.n_free = 0, 1, 0, self.n_slots
        for slot in range(self.n_slots):
            self.free[slot] = self.n_slots - 1 - slot
        memcpy(self.drawn, self.usable, count)
        thin(self.drawn, count, self.rules.colsample_bytree, self.key - 1)
        cdef Py_ssize_t n_rows = self.table.n_rows
        cdef Py_ssize_t cycles = 3 * n_rows if self.n_spans > self.n_shards else n_rows // 4
        if not self._run_pass(DRAW, self.n_tasks, cycles):
            return False
        cdef Bud root
        memset(&root, 0, sizeof(Bud))
        root.count, sizes.count = self._count_drawn(), self.all_rows
        root.grid = fast_grid(sizes, self.rules.unit_hessians, not self.table.sparse)
        root.slot, root.low, root.high = -1, -self.rules.max_step, self.rules.max_step
        cdef Bud* bud = self._add_node(root)
        return count == 0 or self._evaluate(bud, NULL)

    cdef int grow(self, Sums sizes) noexcept nogil:
        """Return the count of nodes, or 0 if the tree is interrupted or outgrows the capacity."""
        cdef Bud* bud
        cdef bint going = self._plant(sizes)
        while going and self.n_waiting and self.n_leaves < self.rules.max_leaves:
            if self.n_leaves == self.capacity:
                return 0
            bud = self.buds + pop(self.waiting, &self.n_waiting, self.buds)
            going = self._refine(bud) if bud.doubtful else self._split(bud)
            if self.n_leaves % 64 == 0 and self.watcher.interrupted(self.thread):
                return 0
        if not going or not self._run_pass(SUM, self.n_tasks, 2 * self.table.n_rows):
            return 0
        cdef int leaf
        for leaf in range(self.n_leaves):
            self.buds[self.leaf_nodes[leaf]].sums = self._summed(leaf)
        settle_values(&self.rules, self.buds, self.nodes, self.n_nodes)
        return self.n_nodes

    cdef void add_values(self) noexcept nogil:
        self._run_pass(ADD, self.n_tasks, 2 * self.table.n_rows)


cdef class Rounds(Loop):
    """Grows a tree for each score: side by side with several growers, or in turn with one."""

    cdef list growers
    cdef void** pointers
    cdef const uint64_t[:, ::1] pairs
    cdef const double[:, ::1] sizes
    cdef double[:, ::1] scores
    cdef Node[:, ::1] nodes
    cdef int[::1] counts
    cdef uint64_t seed, round
    cdef double g_factor, h_factor
    cdef bint adding

    def __init__(self, list growers, double[:, ::1] scores, Node[:, ::1] nodes, uint64_t seed):
        self.growers, self.scores, self.nodes, self.seed = growers, scores, nodes, seed
        self.pointers = <void**>self.allocate(sizeof(void*) * len(growers))
        for i, grower in enumerate(growers):
            self.pointers[i] = <void*>grower

    def grow(self, gradients, uint64_t round, int[::1] counts, bint adding):
        """Grow the trees whose `counts` of nodes are 0. Those that do not fit are left at 0."""
        self.pairs, self.sizes = gradients.pairs, gradients.sizes
        self.g_factor, self.h_factor = gradients.factors
        self.round, self.counts, self.adding = round, counts, adding
        try:
            self._watch(self)
            self.execute(len(counts), 1, len(self.growers))
        finally:
            self._watch(None)

    cdef void _watch(self, Loop watcher):
        cdef Grower grower
        for grower in self.growers:
            grower.watcher = watcher

    cdef void run(self, Py_ssize_t k, Py_ssize_t stop, int thread) noexcept nogil:
        if not self.counts[k]:
            _grow(self, <Grower>self.pointers[thread], k, thread)

    def leaves(self):
        """Yield each leaf of the first grower's last tree: its node and its rows."""
        cdef Grower grower = self.growers[0]
        cdef int leaf
        for leaf in range(grower.n_leaves):
            yield grower.leaf_nodes[leaf], grower.rows_of(leaf)

    def add_values(self):
        """Add that tree's values to the scores."""
        cdef Grower grower = self.growers[0]
        grower.watcher = self
        grower.add_values()
        grower.watcher = None
        # An empty pass raises what interrupted that one.
        self.execute(0, 1, 1)


cdef void _grow(Rounds rounds, Grower grower, Py_ssize_t k, int thread) noexcept nogil:
    # The rounding does not depend on the seed, so that a fit that samples nothing does not either.
    cdef uint64_t number = rounds.round * rounds.counts.shape[0] + k
    grower.key, grower.thread = mix(mix(rounds.seed) + number), thread
    grower.source = Source(&grower.table, &rounds.pairs[k, 0], grower.drawn, draw_uniform(&number))
    grower.scores, grower.nodes = &rounds.scores[k, 0], &rounds.nodes[k, 0]
    grower.rules.g_factor, grower.rules.h_factor = rounds.g_factor, rounds.h_factor
    rounds.counts[k] = grower.grow(Sums(rounds.sizes[k, 0], rounds.sizes[k, 1], 0))
    if rounds.counts[k] and rounds.adding:
        grower.add_values()


include "relay.pxi"
