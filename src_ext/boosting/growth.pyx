"""Grow a booster's trees from binned rows and their gradients.

A split partitions its node's rows, makes the smaller child's histogram from its rows, and the
larger's by subtraction. Sums are whole numbers (see words.pxd), so threads may share the work in
any way. Where rounding could matter to a split, the node is searched again on a grid of its own
that is finer than the floats. Leaves take their values from the floats.
"""

cimport cython
from libc.math cimport INFINITY
from libc.stdint cimport int8_t, int64_t, uint8_t, uint16_t, uint64_t
from libc.string cimport memcpy, memset

import numpy as np

from boosting.choices cimport Groups, keep_partners, thin
from boosting.histograms cimport Source, Tally, accumulate, fill_tile
from boosting.nodes cimport Bud, Node, Rules, pop, push, rate, search_for, settle_values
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
from boosting.splits cimport (
    Search,
    Split,
    Workspace,
    fill_sides,
    goes_left,
    is_better,
    try_feature,
    value_of,
)
from boosting.table cimport Feature, Table, address, read_table
from boosting.words cimport Cell, Sums, fast_grid, fine_grid, less, sums_of
from fastml._kernels.loop cimport Loop
from simd.draws cimport draw_uniform, mix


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


@cython.final
cdef class Grower(Loop):
    """Grows one tree at a time, of up to `capacity` leaves, with `n_slots` histograms."""

    cdef object owners
    cdef Table table
    cdef Rules rules
    cdef Groups groups
    cdef const int8_t* monotonic
    cdef const uint8_t* usable
    cdef const double* weights
    cdef int threads, capacity, n_slots, most_parts
    cdef Py_ssize_t n_shards, n_spans, n_runs, n_tasks, row_cycles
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
        self.monotonic, self.usable = <int8_t*>address(plan.monotonic), <uint8_t*>address(plan.usable)
        self.weights = <double*>address(plan.idle_weights)
        self.groups = Groups(
            <int64_t*>address(plan.groups[0]), <int64_t*>address(plan.groups[1]),
            <int64_t*>address(plan.groups[2]), <int64_t*>address(plan.groups[3]),
        )
        self.threads, self.capacity, self.n_slots = threads, capacity, n_slots
        cdef Py_ssize_t n_cells = self.table.n_cells, n_features = self.table.n_features
        cells = binned.features["cell"]
        starts = np.searchsorted(cells, np.arange(0, n_cells, STRETCH))
        self.stretches = np.union1d(starts, [n_features])
        self.row_cycles = binned.row_cycles
        self.n_shards = (self.table.n_rows + SHARD - 1) // SHARD
        self.n_spans = self.n_shards * (2 if self.weights or self.rules.subsample < 1 else 1)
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

    # The passes, each of which threads share.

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
            self.order + first, first, count, self.weights, self.rules.subsample, self.key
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
        return parts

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

    # The decisions, which one thread makes.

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
        cdef int b, k
        fill_sides(split, feature, self.sides)
        self.pair[0] = parent
        if not self._run_pass(PARTITION, self.n_tasks, 2 * parent.count):
            return False

        cdef Sums left_sums = sums_of(split.left, &parent.grid.format)
        cdef Node* node = self.nodes + (parent - self.buds)
        node.left, node.right, node.gain = self.n_nodes, self.n_nodes + 1, parent.gain
        node.column, node.bin, node.categorical = feature.column, split.bin, feature.categorical
        node.missing_left = 2 * left_sums.count > parent.count
        if feature.has_missing:
            node.missing_left = goes_left(split, feature, feature.bins - 1)
        if feature.categorical:
            k = 0
            for b in range(feature.bins - feature.has_missing):
                k += goes_left(split, feature, b)
            # A tree's format needs some category on the left, so missing values alone go right.
            if k == 0:
                node.left, node.right, node.missing_left = node.right, node.left, False
            for b in range(feature.bins - feature.has_missing):
                node.categories[b >> 3] |= <int>((k == 0) | goes_left(split, feature, b)) << (b & 7)

        cdef Bud child = parent[0]
        child.parent, child.depth = parent - self.buds, parent.depth + 1
        child.slot, child.refined, child.count = -1, False, <Py_ssize_t>left_sums.count
        cdef Bud* left = self._add_node(child)
        child.leaf, child.count = self.n_leaves, parent.count - left.count
        cdef Bud* right = self._add_node(child)
        self.n_leaves += 1
        if self.monotonic[split.feature]:
            self._bound(parent, left, right, self.monotonic[split.feature])
        if left.count > right.count:
            left, right = right, left
        if parent.slot < 0:
            return self._evaluate(left, NULL) and self._evaluate(right, NULL)
        right.slot = parent.slot
        return self._evaluate(left, right)

    cdef void _bound(self, Bud* parent, Bud* left, Bud* right, int direction) noexcept nogil:
        """Keep all values under one child below all under the other."""
        cdef Search search = search_for(&self.rules, parent, parent.total)
        cdef Cell cell = parent.split.left
        cdef double middle = value_of(&search, sums_of(cell, &search.format))
        middle += value_of(&search, sums_of(less(parent.total, cell), &search.format))
        middle *= parent.grid.h_scale * self.rules.h_factor / 2
        middle /= parent.grid.g_scale * self.rules.g_factor
        middle = max(parent.low, min(parent.high, middle))
        if direction > 0:
            left.high = right.low = middle
        else:
            left.low = right.high = middle

    cdef bint _plant(self, Sums sizes) noexcept nogil:
        cdef Py_ssize_t shard, count = self.table.n_features
        cdef int slot
        self.n_nodes, self.n_leaves, self.n_waiting, self.n_free = 0, 1, 0, self.n_slots
        for slot in range(self.n_slots):
            self.free[slot] = self.n_slots - 1 - slot
        memcpy(self.drawn, self.usable, count)
        thin(self.drawn, count, self.rules.colsample_bytree, self.key - 1)
        if not self._run_pass(DRAW, self.n_tasks, self.table.n_rows * self.n_spans // self.n_shards // 4):
            return False
        cdef Bud root
        memset(&root, 0, sizeof(Bud))
        for shard in range(self.n_shards):
            root.count += self.spans[shard].stop
        sizes.count = self.table.n_rows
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
        """Yield each leaf of the first grower's last tree: its node, rows and bounds."""
        cdef Grower grower = self.growers[0]
        cdef int[::1] rows
        cdef Cursor cursor
        for leaf in range(grower.n_leaves):
            node = grower.leaf_nodes[leaf]
            rows = found = np.empty(grower.buds[<int>node].count, np.intc)
            cursor = cursor_at(grower.order, grower.spans + <int>leaf * grower.n_spans, 0, len(rows))
            take_rows(&cursor, &rows[0], len(rows))
            yield node, found, grower.buds[<int>node].low, grower.buds[<int>node].high

    def add_values(self):
        """Add that tree's values to the scores."""
        cdef Grower grower = self.growers[0]
        grower.watcher = self
        grower.add_values()
        grower.watcher = None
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
