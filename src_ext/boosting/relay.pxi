# A tree whose rows lie in blocks elsewhere: its decisions in one process, its passes in others.
#
# A follower repeats the splits so far on its own rows, so it keeps nothing between requests.
# Histograms are whole numbers on the steerer's grid, so their sum is that of all the rows.

cimport cython
from libc.stdint cimport uint8_t, uint16_t, uint64_t
from libc.string cimport memcpy

import numpy as np

from boosting.nodes cimport Bud, Node
from boosting.shards cimport SHARD, draw_rows
from boosting.splits cimport Split, fill_sides
from boosting.words cimport Cell, Grid, Sums, golden_ratio, sums_of


cdef bytes _bytes(const void* start, Py_ssize_t count):
    return (<const char*>start)[:count]


cdef class Steerer(Grower):
    """Asks `rows` for every pass. `binned` gives the features, and its own rows are not read."""

    cdef object rows
    cdef Py_ssize_t n_drawn

    def __init__(self, binned, plan, int capacity, int n_slots, rows, Py_ssize_t n_rows):
        Grower.__init__(self, binned, plan, capacity, n_slots, 1)
        self.rows, self.all_rows = rows, n_rows

    cdef Py_ssize_t _count_drawn(self) noexcept nogil:
        return self.n_drawn

    cdef bint _run_pass(self, Phase phase, Py_ssize_t tasks, Py_ssize_t cycles) noexcept nogil:
        with gil:
            try:
                self._relay(phase)
            except BaseException as error:
                self.watcher._error, self.watcher._cancelled = error, True
        return not self.watcher._cancelled

    cdef int _relay(self, Phase phase) except -1:
        cdef int leaf
        if phase == DRAW:
            drawn = _bytes(self.drawn, self.table.n_features)
            self.n_drawn = self.rows.plant(self.key, self.source.salt, drawn)
        elif phase == PARTITION:
            self.rows.split(self.pair[0].leaf, _bytes(&self.pair[0].split, sizeof(Split)))
        elif phase == FILL:
            self._receive()
        elif phase == MEASURE:
            g, h, count = self.rows.measure(self.pair[0].leaf)
            self.run_sums[self.pair[0].leaf] = Sums(g, h, count)
        else:
            nodes = [self.leaf_nodes[leaf] for leaf in range(self.n_leaves)]
            for leaf, (g, h, count) in enumerate(self.rows.finish(nodes)):
                self.run_sums[leaf] = Sums(g, h, count)
        return 0

    cdef int _receive(self) except -1:
        """Search a node's histogram, and say which others may be wanted next."""
        cdef Bud* bud = self.pair[0]
        cdef Bud* other
        cdef Py_ssize_t i, on_left
        cdef bint is_right
        coming = []
        for i in range(self.n_waiting):
            other = self.buds + self.waiting[i]
            if not other.doubtful and other.depth + 1 < self.rules.max_depth:
                on_left = <Py_ssize_t>sums_of(other.split.left, &other.grid.format).count
                is_right = 2 * on_left > other.count
                split, grid = _bytes(&other.split, sizeof(Split)), _bytes(&other.grid, sizeof(Grid))
                name = self.waiting[i], is_right
                coming.append((-other.priority, name, other.leaf, split, grid))
        coming = sorted(coming)[: max(self.rules.max_leaves - self.n_leaves - 1, 0)]
        name = None
        if bud.depth and not bud.refined:
            name = bud.parent, bud.leaf != self.buds[bud.parent].leaf
        cdef const uint64_t[::1] words = self.rows.histogram(
            name, bud.leaf, _bytes(&bud.grid, sizeof(Grid)), [each[1:] for each in coming]
        )
        self.part_totals[0] = Cell(words[0], words[1])
        memcpy(self._planes(bud), &words[2], 8 * (len(words) - 2))
        self._search(0, self.table.n_features, self.part_totals[0], <Scratch*>self.scratch(0))
        return 0


@cython.final
cdef class Follower(Passes):
    """The passes over a block whose first row is the `start`th, for a tree of up to `capacity`."""

    cdef Bud bud
    cdef object pairs, used

    def __init__(self, binned, plan, int capacity, const uint64_t[::1] pairs, start, tree):
        """`tree` has the steerer's key, its salt and the features that it drew."""
        Passes.__init__(self, binned, plan, capacity, 1, 1)
        self.key, salt, drawn = tree
        memcpy(self.drawn, <const char*>drawn, self.table.n_features)
        # Each row is rounded, and drawn, as it would be among all the rows.
        salt += start * int(golden_ratio() * 2.0**53) % 2**53 / 2.0**53
        self.pairs, self.source = pairs, Source(&self.table, &pairs[0], self.drawn, salt)
        if self.rules.subsample < 1:
            self._draw_from(start)
        self.pair[0], self.n_leaves, self.n_parts = &self.bud, 1, 1
        self._pass(DRAW, self.n_tasks)

    cdef int _draw_from(self, Py_ssize_t start) except -1:
        cdef uint8_t[::1] used = np.zeros(self.table.n_rows, np.uint8)
        cdef uint16_t* order = (<Scratch*>self.scratch(0)).spare
        cdef Py_ssize_t i, row, first = start // SHARD * SHARD
        while first < start + len(used):
            for i in range(draw_rows(order, first, SHARD, NULL, self.rules.subsample, self.key)):
                row = first + order[i] - start
                if 0 <= row < len(used):
                    used[row] = self.weighty == NULL or self.weighty[row]
            first += SHARD
        self.used, self.weighty, self.rules.subsample = used, &used[0], 1
        return 0

    cdef int _pass(self, Phase phase, Py_ssize_t tasks) except -1:
        self.phase = phase
        return self.execute(tasks, 1, 1)

    def split(self, int leaf, bytes split):
        """Return the new leaf, which has the rows that go right."""
        self.bud.leaf = leaf
        memcpy(&self.bud.split, <const char*>split, sizeof(Split))
        fill_sides(&self.bud.split, self.table.features + self.bud.split.feature, self.sides)
        self._pass(PARTITION, self.n_tasks)
        self.n_leaves += 1
        return self.n_leaves - 1

    def histogram(self, int leaf, bytes grid):
        """The two words of the leaf's total, and then its planes."""
        self.bud.leaf, self.bud.count = leaf, self.count(leaf)
        memcpy(&self.bud.grid, <const char*>grid, sizeof(Grid))
        self._pass(FILL, self.table.n_tiles)
        out = np.empty(2 + (1 + self.bud.grid.format.twin) * self.table.n_cells, np.uint64)
        cdef uint64_t[::1] words = out
        words[0], words[1] = self.part_totals[0].first, self.part_totals[0].second
        memcpy(&words[2], self.slots, 8 * (len(words) - 2))
        return out

    def measure(self, int leaf):
        """The sums of the leaf's gradients' sizes and of its Hessians, and its count."""
        self.bud.leaf = leaf
        self._pass(MEASURE, self.n_tasks)
        return np.array(self._listed(leaf))

    def sums(self):
        """Each leaf's sums of gradients and of Hessians, and its count."""
        self._pass(SUM, self.n_tasks)
        return np.array([self._listed(leaf) for leaf in range(self.n_leaves)])

    cdef tuple _listed(self, int leaf):
        cdef Sums sums = self._summed(leaf)
        return sums.g, sums.h, sums.count

    def add(self, const double[::1] values, double[::1] scores):
        """Add each leaf's value to its rows' scores."""
        cdef int leaf
        self.nodes, self.scores = <Node*>self.allocate(sizeof(Node) * len(values)), &scores[0]
        for leaf in range(self.n_leaves):
            self.leaf_nodes[leaf], self.nodes[leaf].value = leaf, values[leaf]
        self._pass(ADD, self.n_tasks)
