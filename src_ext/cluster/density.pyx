"""DBSCAN's three searches on a k-d tree, which keep no neighbourhoods.

The rows of a leaf descend together, as the bits of a mask, and each leaves as soon as the rest of
a subtree could not change its answer. So a row's cost hardly grows with its neighbours. Rows are
named by their places in the tree, and a leaf of copies acts as its first row.
"""

cimport cython
from libc.math cimport INFINITY
from libc.stdint cimport uint64_t

from cluster.disjoint_sets cimport find_root, join, shared_read, shared_write
from cluster.groups cimport MOST_ROWS, Ball, Group, first_rows, leaf_size, reach_child
from distance.boxes cimport COPIES, FANOUT, LEAF, UNUSED, Child
from distance.terms cimport ABSOLUTE, MAXIMUM, POWER, SQUARE, Term
from fastml._kernels.loop cimport Loop
from fastml._kernels.rows cimport Rows, value_at
from simd.scalars cimport count_of_64, lowest_of_64

import numpy as np


cdef enum:
    # A subtree's witness is a core row whose set has all of its core rows, or one of these.
    NO_CORES = -1
    UNKNOWN = -2

cdef enum Stage:
    COUNT
    JOIN
    ATTACH

# A leaf may have twice this many rows.
LEAF_SIZE = MOST_ROWS // 2


@cython.final
cdef class Density(Loop):
    """Works on a tree from `partition.build`, with any `weights` in the tree's order."""

    cdef Rows columns
    cdef const double[:, :, :, ::1] boxes
    cdef const double[::1] weights
    cdef Ball ball
    cdef Term term
    cdef double least, enough
    cdef Stage stage
    cdef int threads
    cdef unsigned char[::1] core
    cdef int[::1] parents, firsts
    cdef const Py_ssize_t[::1] leaves
    cdef const Py_ssize_t* batch
    # For each child of each node, and last for the root.
    cdef const Py_ssize_t[:, ::1] children
    cdef int[::1] witnesses
    cdef uint64_t[::1] cores, fringes
    cdef double[::1] copies_weights

    def __init__(
        self, tree, weights, Term term, const double[::1] power, double radius, int threads
    ):
        columns, ids, self.boxes, children, _ = tree
        children = np.vstack([children.reshape(-1, 3), [0, len(ids), 0]]).astype(np.intp)
        starts, links = children[:, 0], children[:, 2]
        leaves = np.flatnonzero((links == LEAF) | (links == COPIES))
        leaves = leaves[starts[leaves].argsort()]
        sizes = (children[:, 1] - starts).astype(np.float64)
        if weights is not None:
            sizes[leaves] = np.add.reduceat(weights, starts[leaves])
        self.columns, self.children, self.leaves = Rows(columns), children, leaves
        self.weights, self.copies_weights = weights, sizes
        self.term, self.threads = term, threads
        self.ball = Ball(
            radius, &power[0], &self.boxes[0, 0, 0, 0], self.columns.floats, self.columns.count,
            self.columns.width, self.columns.single,
        )
        self.witnesses = np.where(links == UNUSED, NO_CORES, UNKNOWN).astype(np.intc)
        self.cores, self.fringes = np.zeros((2, len(children)), np.uint64)
        self.reserve(threads, 8 * MOST_ROWS * len(columns))

    def join_cores(self, double least, core, parents, advance):
        """Mark the rows with a weight of `least` around them, and join those that are near."""
        self.core, self.parents, self.least = core, parents, least
        signed = self.weights is not None and np.min(self.weights) < 0
        self.enough = INFINITY if signed else least
        self.search(COUNT, advance)
        self.search(JOIN, advance)

    def attach_borders(self, firsts, advance):
        """Give each other row the least of its core neighbours' `firsts`."""
        self.firsts = firsts
        self.search(ATTACH, advance)

    cdef int search(self, Stage stage, advance) except -1:
        """Search from every leaf, and call `advance` with the number of rows in each batch."""
        cdef Py_ssize_t first, count, total = len(self.leaves)
        cdef Py_ssize_t step = max(256 * self.threads, total // 16)
        self.stage = stage
        for first from 0 <= first < total by step:
            self.batch, count = &self.leaves[first], min(step, total - first)
            self.execute(count, min(64, 1 + count // (32 * self.threads)), self.threads)
            advance(self.child(self.batch[count - 1]).stop - self.child(self.batch[0]).start)
        return 0

    cdef inline const Child* child(self, Py_ssize_t slot) noexcept nogil:
        return <const Child*>&self.children[slot, 0]

    cdef void run(self, Py_ssize_t start, Py_ssize_t stop, int thread) noexcept nogil:
        cdef Py_ssize_t number, slot, i, root = self.children.shape[0] - 1
        cdef Group group
        group.points = <double*>self.scratch(thread)
        for number in range(start, stop):
            slot = self.batch[number]
            if self.interrupted(thread):
                return
            if not self.open(&group, slot):
                continue
            self.visit(&group, group.searching, root)
            if self.stage == COUNT:
                self.mark_cores(&group, slot)
            elif self.stage == JOIN:
                self.find_witness(slot)
            else:
                for i in range(group.start + group.count, self.child(slot).stop):
                    self.firsts[i] = self.firsts[group.start]

    cdef bint open(self, Group* group, Py_ssize_t slot) noexcept nogil:
        """Load a leaf, unless none of its rows searches at this stage."""
        cdef Py_ssize_t i, j, width = self.columns.count
        group.start, group.count = <int>self.child(slot).start, leaf_size(self.child(slot))
        group.accompanied = 0
        if self.stage == COUNT:
            group.searching = first_rows(group.count)
        else:
            group.searching = self.cores[slot] if self.stage == JOIN else self.fringes[slot]
        for i in range(group.count if group.searching else 0):
            group.totals[i] = 0
            for j in range(width):
                group.points[i * width + j] = value_at(
                    self.columns, j * self.columns.width + group.start + i
                )
        return group.searching != 0

    cdef void reach(
        self, Group* group, uint64_t rows, const Child* child, uint64_t* reaching
    ) noexcept nogil:
        if self.term == SQUARE:
            reach_child(&self.ball, SQUARE, group, rows, child, reaching)
        elif self.term == ABSOLUTE:
            reach_child(&self.ball, ABSOLUTE, group, rows, child, reaching)
        elif self.term == MAXIMUM:
            reach_child(&self.ball, MAXIMUM, group, rows, child, reaching)
        else:
            reach_child(&self.ball, POWER, group, rows, child, reaching)

    cdef void visit(self, Group* group, uint64_t rows, Py_ssize_t slot) noexcept nogil:
        """Search a subtree, beginning with the group's own branch, which settles most rows."""
        cdef const Child* child = self.child(slot)
        cdef Py_ssize_t i, own = -1, first = child.link * FANOUT
        cdef uint64_t reaching[FANOUT]
        if child.link >= 0 and child.start <= group.start < child.stop:
            own = 0
            while not self.child(first + own).start <= group.start < self.child(first + own).stop:
                own += 1
            self.visit(group, rows, first + own)
        rows = rows & group.searching if self.stage == COUNT else self.unsettled(group, rows, slot)
        if not rows:
            return
        self.reach(group, rows, child, reaching)
        if child.link >= 0:
            for i in range(FANOUT):
                if reaching[i] and i != own and self.child(first + i).link != UNUSED:
                    self.visit(group, reaching[i], first + i)
        elif self.stage == COUNT:
            self.count(group, rows, slot)
        elif self.stage == JOIN:
            self.join_leaf(group, rows, slot)
        else:
            self.attach_to_leaf(group, rows, slot)
        if self.stage == JOIN:
            self.find_witness(slot)

    cdef uint64_t unsettled(self, Group* group, uint64_t rows, Py_ssize_t slot) noexcept nogil:
        """Those of the rows whose cluster a subtree's core rows could change."""
        cdef int i, root, witness = shared_read(&self.witnesses[slot])
        cdef uint64_t left = 0
        # A pair of leaves is joined by the later one.
        if witness == NO_CORES or (self.stage == JOIN and self.child(slot).start > group.start):
            return 0
        if witness == UNKNOWN:
            return rows
        root = find_root(&self.parents[0], witness)
        while rows:
            i = lowest_of_64(rows)
            rows &= rows - 1
            if self.stage == JOIN:
                left |= <uint64_t>(find_root(&self.parents[0], group.start + i) != root) << i
            else:
                left |= <uint64_t>(self.firsts[root] < self.firsts[group.start + i]) << i
        return left

    cdef void count(self, Group* group, uint64_t rows, Py_ssize_t slot) noexcept nogil:
        cdef const Child* leaf = self.child(slot)
        cdef uint64_t near, own = leaf.start == group.start
        cdef int i
        while rows:
            i = lowest_of_64(rows)
            rows &= rows - 1
            near = group.near[i]
            group.accompanied |= <uint64_t>(near != own << i) << i
            if leaf.link == COPIES:
                group.totals[i] += near * self.copies_weights[slot]
            elif self.weights is None:
                group.totals[i] += count_of_64(near)
            else:
                while near:
                    group.totals[i] += self.weights[leaf.start + lowest_of_64(near)]
                    near &= near - 1
            group.searching &= ~(<uint64_t>(group.totals[i] >= self.enough) << i)

    cdef void mark_cores(self, Group* group, Py_ssize_t slot) noexcept nogil:
        cdef uint64_t cores = 0
        cdef int place, i
        for place in range(group.start, <int>self.child(slot).stop):
            i = min(place - group.start, group.count - 1)
            self.parents[place] = group.start + i
            self.core[place] = group.totals[i] >= self.least and (
                self.weights is None or self.weights[place] != 0
            )
            cores |= <uint64_t>self.core[place] << i
        self.cores[slot], self.fringes[slot] = cores, group.accompanied & ~cores
        self.find_witness(slot)

    cdef void join_leaf(self, Group* group, uint64_t rows, Py_ssize_t slot) noexcept nogil:
        cdef int i, start = <int>self.child(slot).start
        cdef bint united = shared_read(&self.witnesses[slot]) >= 0
        # Some of the leaf's core rows that are in one set, so that a join with one serves for all.
        cdef uint64_t near, fresh, shared, joined = self.cores[slot] if united else 0
        while rows:
            i = lowest_of_64(rows)
            rows &= rows - 1
            near = group.near[i] & self.cores[slot]
            shared = near & joined
            fresh = near & ~joined | shared & -shared
            if shared:
                joined |= near
            elif count_of_64(near) > count_of_64(joined):
                joined = near
            while fresh:
                join(&self.parents[0], group.start + i, start + lowest_of_64(fresh))
                fresh &= fresh - 1

    cdef void attach_to_leaf(self, Group* group, uint64_t rows, Py_ssize_t slot) noexcept nogil:
        cdef const int* theirs = &self.firsts[self.child(slot).start]
        cdef int* ours = &self.firsts[group.start]
        cdef uint64_t near
        cdef int i
        while rows:
            i = lowest_of_64(rows)
            rows &= rows - 1
            near = group.near[i] & self.cores[slot]
            while near:
                ours[i] = min(ours[i], theirs[lowest_of_64(near)])
                near &= near - 1

    cdef void find_witness(self, Py_ssize_t slot) noexcept nogil:
        """Sets only grow, so a witness stays true, whichever thread found it."""
        cdef const Child* child = self.child(slot)
        cdef int i, member, witness = NO_CORES
        if shared_read(&self.witnesses[slot]) != UNKNOWN:
            return
        for i in range(FANOUT if child.link >= 0 else leaf_size(child)):
            if child.link >= 0:
                member = shared_read(&self.witnesses[child.link * FANOUT + i])
            else:
                member = <int>child.start + i if self.cores[slot] >> i & 1 else NO_CORES
            if member == UNKNOWN:
                return
            if member != NO_CORES:
                member = find_root(&self.parents[0], member)
                if witness != NO_CORES and witness != member:
                    return
                witness = member
        shared_write(&self.witnesses[slot], witness)
