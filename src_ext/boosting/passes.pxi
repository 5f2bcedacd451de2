# A growing tree's memory, and the passes over its rows and histograms that threads share.

cimport cython
from libc.stdint cimport int8_t, int64_t, uint8_t, uint16_t, uint64_t
from libc.string cimport memset

import numpy as np

from boosting.choices cimport Groups
from boosting.histograms cimport Source, Tally, accumulate, fill_tile
from boosting.nodes cimport Bud, Node, Rules, search_for
from boosting.shards cimport (
    SHARD,
    Cursor,
    Span,
    add_pairs,
    add_value,
    cursor_at,
    dense_column,
    draw_rows,
    fill_packings,
    partition,
    spread_column,
    take_rows,
)
from boosting.splits cimport Search, Split, Workspace, try_feature
from boosting.table cimport Feature, Table, address, read_table
from boosting.words cimport Cell, Sums, less
from fastml._kernels.loop cimport Loop


cdef enum Phase:
    DRAW
    PARTITION
    FILL
    SEARCH
    MEASURE
    SUM
    ADD

cdef enum:
    # A pass of fewer cycles than this is over before other threads would have joined it.
    SHARED_CYCLES = 20000
    # About how many cells are searched at a time.
    STRETCH = 1024
    # Floats are summed in at most this many runs of shards.
    MOST_RUNS = 64

cdef struct Scratch:
    Tally tally
    Workspace work
    Split best[2]
    uint16_t spare[SHARD + 32]
    uint8_t column[SHARD]


cdef class Passes(Loop):
    """A tree of up to `capacity` leaves, with `n_slots` histograms, and the passes over it."""

    cdef object owners
    cdef Table table
    cdef Rules rules
    cdef Groups groups
    cdef const int8_t* monotonic
    cdef const uint8_t* usable
    cdef const uint8_t* weighty
    cdef int threads, capacity, n_slots, most_parts
    cdef Py_ssize_t n_shards, n_spans, n_runs, n_tasks, row_cycles
    cdef Py_ssize_t all_rows  # the table's, unless it only stands for rows elsewhere
    cdef const int64_t[::1] stretches  # the first feature of each

    # The tree.
    cdef Loop watcher
    cdef int thread, n_nodes, n_leaves, n_waiting, n_free
    cdef uint64_t key
    cdef Source source
    cdef double* scores
    cdef Node* nodes
    cdef Bud* buds
    cdef int* waiting  # a heap of the nodes that may be split
    cdef int* free  # slots
    cdef int* leaf_nodes
    cdef uint16_t* order
    cdef Span* spans  # for each leaf: of the rows that it learns from, then of the others
    cdef uint64_t* slots
    cdef Sums* run_sums
    cdef uint8_t* drawn
    cdef uint8_t* flags  # two rows for the pass, and two spare

    # The pass. `pair` has the node whose rows it reads, and that node's sibling or NULL.
    cdef Phase phase
    cdef Bud* pair[2]
    cdef bint wanted[2]
    cdef int n_parts
    cdef bint fused
    cdef uint64_t* parts  # histograms of all parts of the rows but the first
    cdef Cell* part_totals
    cdef uint8_t sides[256]
    cdef uint8_t packings[256 * 16]

    def __init__(self, binned, plan, int capacity, int n_slots, int threads):
        self.owners, self.table, self.rules = (binned, plan), read_table(binned), plan.rules
        self.monotonic = <int8_t*>address(plan.monotonic)
        self.usable = <uint8_t*>address(plan.usable)
        self.weighty = <uint8_t*>address(plan.weighty)
        self.groups = Groups(
            <int64_t*>address(plan.groups[0]), <int64_t*>address(plan.groups[1]),
            <int64_t*>address(plan.groups[2]), <int64_t*>address(plan.groups[3]),
        )
        self.threads, self.capacity, self.n_slots = threads, capacity, n_slots
        cdef Py_ssize_t n_cells = self.table.n_cells, n_features = self.table.n_features
        cells = binned.features["cell"]
        starts = np.searchsorted(cells, np.arange(0, n_cells, STRETCH))
        self.stretches = np.union1d(starts, [n_features])
        self.row_cycles, self.all_rows = binned.row_cycles, self.table.n_rows
        self.n_shards = (self.table.n_rows + SHARD - 1) // SHARD
        self.n_spans = self.n_shards * (2 if self.weighty or self.rules.subsample < 1 else 1)
        self.n_runs = min(self.n_shards, <Py_ssize_t>MOST_RUNS)
        # A thread that keeps to the same shards finds them in its own cache.
        self.n_tasks = min(self.n_shards, threads * (1 + self.n_shards // threads // 16))
        fill_packings(self.packings)
        self.most_parts = self._parts_for(self.table.n_rows)
        self.buds = <Bud*>self.allocate(2 * sizeof(Bud) * capacity)
        self.waiting = <int*>self.allocate(sizeof(int) * capacity)
        self.leaf_nodes = <int*>self.allocate(sizeof(int) * capacity)
        self.free = <int*>self.allocate(sizeof(int) * n_slots)
        self.order = <uint16_t*>self.allocate(2 * self.table.n_rows + 64)
        self.spans = <Span*>self.allocate(sizeof(Span) * self.n_spans * capacity)
        self.slots = <uint64_t*>self.allocate(16 * n_cells * n_slots + 64)
        self.parts = <uint64_t*>self.allocate(16 * n_cells * (self.most_parts - 1))
        self.part_totals = <Cell*>self.allocate(sizeof(Cell) * self.most_parts)
        self.run_sums = <Sums*>self.allocate(sizeof(Sums) * self.n_runs * capacity)
        self.drawn = <uint8_t*>self.allocate(n_features)
        self.flags = <uint8_t*>self.allocate(4 * n_features)
        self.reserve(threads, sizeof(Scratch))

    cdef bint _run_pass(self, Phase phase, Py_ssize_t tasks, Py_ssize_t cycles) noexcept nogil:
        """Return False if the fit was interrupted, and the pass may be unfinished."""
        cdef Py_ssize_t task
        self.phase = phase
        if self.threads > 1 and tasks > 1 and cycles >= SHARED_CYCLES:
            with gil:
                try:
                    self.execute(tasks, 1, self.threads)
                except BaseException as error:
                    self.watcher._error, self.watcher._cancelled = error, True
        else:
            for task in range(tasks):
                if cycles >= 8 * SHARED_CYCLES and self.watcher.interrupted(self.thread):
                    break
                self.run(task, task + 1, 0)
        return not self.watcher._cancelled

    cdef void run(self, Py_ssize_t task, Py_ssize_t stop, int thread) noexcept nogil:
        cdef Scratch* scratch = <Scratch*>self.scratch(thread)
        cdef Py_ssize_t k
        if self.phase == FILL:
            self._fill(task // self.n_parts, task % self.n_parts, scratch)
        elif self.phase == SEARCH:
            self._search(self.stretches[task], self.stretches[stop], self.pair[0].total, scratch)
        elif self.phase == SUM or self.phase == MEASURE:
            for k in range(self.n_runs * task // self.n_tasks, self.n_runs * stop // self.n_tasks):
                self._sum(k)
        else:
            for k in range(
                self.n_shards * task // self.n_tasks, self.n_shards * stop // self.n_tasks
            ):
                if self.phase == PARTITION:
                    self._partition(k, scratch)
                elif self.phase == DRAW:
                    self._draw(k)
                else:
                    self._add(k)

    cdef void _draw(self, Py_ssize_t shard) noexcept nogil:
        cdef Py_ssize_t first = shard * SHARD
        cdef int count = min(<Py_ssize_t>SHARD, self.table.n_rows - first)
        cdef int used = draw_rows(
            self.order + first, first, count, self.weighty, self.rules.subsample, self.key
        )
        self.spans[shard] = Span(0, used)
        if self.n_spans > self.n_shards:
            self.spans[self.n_shards + shard] = Span(used, count)

    cdef void _partition(self, Py_ssize_t shard, Scratch* scratch) noexcept nogil:
        """Leave the left child's rows in the parent's leaf, and put the others in the newest."""
        cdef Bud* parent = self.pair[0]
        cdef const Feature* feature = self.table.features + parent.split.feature
        cdef Span* left = self.spans + parent.leaf * self.n_spans
        cdef Span* right = self.spans + self.n_leaves * self.n_spans
        cdef Py_ssize_t k, stride = 1, first = shard * SHARD
        cdef const uint8_t* bytes = scratch.column
        cdef uint16_t* order = self.order + first
        cdef uint16_t* spare = scratch.spare
        cdef int middle
        if self.table.sparse:
            memset(scratch.column, feature.zero_bin, SHARD)
            spread_column(&self.table, parent.split.feature, first, scratch.column)
        else:
            bytes = dense_column(&self.table, feature, &stride)
            bytes += first * stride
        for k from shard <= k < self.n_spans by self.n_shards:
            if stride == 1:
                middle = partition(order, left[k], bytes, 1, self.sides, self.packings, spare)
            else:
                middle = partition(order, left[k], bytes, stride, self.sides, self.packings, spare)
            right[k] = Span(middle, left[k].stop)
            left[k].stop = middle

    cdef int _parts_for(self, Py_ssize_t n_rows) noexcept nogil:
        """Into how many parts to cut a node's rows, for each thread to fill as many tiles."""
        cdef Py_ssize_t worthwhile = n_rows * self.row_cycles // (4 * self.table.n_cells + 4096)
        cdef int parts = 1
        while self.table.n_tiles * parts % self.threads:
            if self.table.n_tiles * parts >= 4 * self.threads or parts >= worthwhile:
                break
            parts += 1
        # More parts of a very large node let a thread that is ahead take work from a slow one.
        if parts > 1:
            parts *= min(max(worthwhile // (32 * parts), 1), 4)
        return parts

    @cython.final
    cdef inline uint64_t* _planes(self, const Bud* bud) noexcept nogil:
        return self.slots + 2 * self.table.n_cells * bud.slot

    cdef void _fill(self, Py_ssize_t tile, int part, Scratch* scratch) noexcept nogil:
        cdef Bud* bud = self.pair[0]
        cdef Cursor cursor = cursor_at(
            self.order, self.spans + bud.leaf * self.n_spans, bud.count * part // self.n_parts,
            bud.count * (part + 1) // self.n_parts,
        )
        cdef uint64_t* planes = self._planes(bud)
        if part:
            planes = self.parts + 2 * self.table.n_cells * (part - 1)
        cdef Cell total = fill_tile(&self.source, tile, cursor, &bud.grid, &scratch.tally, planes)
        if tile == 0:
            self.part_totals[part] = total
        if self.fused:
            self._search(self.table.tiles[tile], self.table.tiles[tile + 1], total, scratch)

    cdef void _search(
        self, Py_ssize_t start, Py_ssize_t stop, Cell total, Scratch* scratch
    ) noexcept nogil:
        """Finish the pair's histograms for some features, and search them."""
        cdef const Feature* features = self.table.features
        cdef Py_ssize_t i, j, k, part, n_cells = self.table.n_cells
        cdef Py_ssize_t low = features[start].cell, high = features[stop].cell
        cdef bint twin = self.pair[0].grid.format.twin
        cdef uint64_t* plane
        cdef uint64_t* other
        for k in range(1 + twin):
            plane = self._planes(self.pair[0]) + k * n_cells
            for part in range(self.n_parts - 1):
                other = self.parts + (2 * part + k) * n_cells
                for i in range(low, high):
                    plane[i] += other[i]
            for j in range(start, stop):
                if self.drawn[j]:
                    accumulate(
                        &self.table, features + j, total.second if k else total.first,
                        plane + features[j].cell,
                    )
            if self.pair[1] != NULL:
                other = self._planes(self.pair[1]) + k * n_cells
                for i in range(low, high):
                    other[i] -= plane[i]
        cdef Search search
        for k in range(2):
            if not self.wanted[k]:
                continue
            search = search_for(
                &self.rules, self.pair[k], less(self.pair[1].total, total) if k else total
            )
            for j in range(start, stop):
                plane = self._planes(self.pair[k]) + features[j].cell
                if self.flags[k * self.table.n_features + j] and try_feature(
                    &search, features + j, plane, plane + twin * n_cells, self.monotonic[j],
                    &scratch.work, scratch.best + k,
                ):
                    scratch.best[k].feature = j

    cdef void _sum(self, Py_ssize_t run) noexcept nogil:
        """Add up the floats of a run of shards: every leaf's, or the sizes of one leaf's."""
        cdef bint sizes = self.phase == MEASURE
        cdef Py_ssize_t shard, leaf, first = self.pair[0].leaf if sizes else 0
        cdef Py_ssize_t stop = first + 1 if sizes else self.n_leaves
        cdef Sums* sums = self.run_sums + run * self.capacity
        cdef const float* pairs
        cdef Span span
        memset(sums + first, 0, sizeof(Sums) * (stop - first))
        for shard in range(
            self.n_shards * run // self.n_runs, self.n_shards * (run + 1) // self.n_runs
        ):
            pairs = <const float*>(self.source.pairs + shard * SHARD)
            for leaf in range(first, stop):
                span = self.spans[leaf * self.n_spans + shard]
                if sizes:
                    add_pairs(self.order + shard * SHARD, span, pairs, True, sums + leaf)
                else:
                    add_pairs(self.order + shard * SHARD, span, pairs, False, sums + leaf)

    cdef Sums _summed(self, int leaf) noexcept nogil:
        cdef Sums part, total = Sums(0, 0, 0)
        cdef Py_ssize_t run
        for run in range(self.n_runs):
            part = self.run_sums[run * self.capacity + leaf]
            total = Sums(total.g + part.g, total.h + part.h, total.count + part.count)
        return total

    cdef void _add(self, Py_ssize_t shard) noexcept nogil:
        cdef const uint16_t* order = self.order + shard * SHARD
        cdef double* scores = self.scores + shard * SHARD
        cdef Py_ssize_t k, leaf
        cdef double value
        for leaf in range(self.n_leaves):
            value = self.nodes[self.leaf_nodes[leaf]].value
            for k from shard <= k < self.n_spans by self.n_shards:
                add_value(order, self.spans[leaf * self.n_spans + k], value, scores)

    def count(self, int leaf):
        """Of the leaf's rows that the tree learns from."""
        cdef const Span* spans = self.spans + leaf * self.n_spans
        return sum([spans[k].stop - spans[k].start for k in range(self.n_shards)])

    def rows_of(self, int leaf):
        """The numbers of those rows."""
        found = np.empty(self.count(leaf), np.intc)
        cdef int[::1] rows = found
        cdef Cursor cursor
        if len(rows):
            cursor = cursor_at(self.order, self.spans + leaf * self.n_spans, 0, len(rows))
            take_rows(&cursor, &rows[0], len(rows))
        return found
