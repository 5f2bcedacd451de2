"""Growing trees: several side by side, or one shared among the threads.

A shared tree grows its large nodes a level at a time, with their turns dealt out in slices.
Each node that is left is then one task. The tasks depend on the data alone.
"""

cimport cython
from libc.math cimport INFINITY, M_LN2, frexp, ldexp
from libc.stdint cimport uint64_t
from libc.string cimport memset

from fastml._kernels.splitter cimport Splitter
from fastml._kernels.tiling cimport FEWEST_TILED, Tiling
from fastml._kernels.tree_plan cimport ENTROPY, Node
from simd.draws cimport mix

import numpy as np


cdef enum:
    SHARES = 64  # a node with less than one such share of the rows is not shared
    SHARED_WORK = 1 << 16  # nor is one with fewer values than this
    SLICE_WORK = 1 << 14

cdef enum Stage:
    PLANT
    WHOLE_TREES
    SEARCH
    SPLIT
    SUBTREES


cdef struct Task:
    int slot          # of its node
    int first, stop   # its slice of the turns. For a subtree, `first` is its next free slot
    Node found
    double tolerance
    bint satisfied
    Py_ssize_t n_nodes, n_codes


cdef Py_ssize_t _room(Plan plan, Py_ssize_t count, int depth) noexcept nogil:
    """The most nodes that can descend from one."""
    cdef Py_ssize_t leaves = min(count // plan.min_leaf, 1LL << min(plan.max_depth - depth, 40))
    return 2 * max(min(leaves, plan.max_leaves if plan.max_leaves else leaves), 1) - 2


cdef inline bint _pays(const Tree* tree, const Node* node) noexcept nogil:
    return node.column >= 0 and (tree.least_gain == 0 or node.gain >= tree.least_gain)


cdef inline void _split(const Tree* tree, Node* node, Task* task, Splitter splitter) noexcept nogil:
    node.left = task.first
    splitter.split(tree, node)
    task.first += 2
    task.n_nodes += 2
    task.n_codes += node.n_codes


cdef void _push(int* heap, int size, const Node* nodes, int slot) noexcept nogil:
    while size and nodes[heap[(size - 1) // 2]].gain < nodes[slot].gain:
        heap[size] = heap[(size - 1) // 2]
        size = (size - 1) // 2
    heap[size] = slot


cdef int _pop(int* heap, int size, const Node* nodes) noexcept nogil:
    """Take the node of greatest gain from a heap that then has `size` nodes."""
    cdef int top = heap[0], last = heap[size], place = 0, child = 1
    while child < size:
        child += child + 1 < size and nodes[heap[child + 1]].gain > nodes[heap[child]].gain
        if nodes[heap[child]].gain <= nodes[last].gain:
            break
        heap[place], place, child = heap[child], child, 2 * child + 1
    heap[place] = last
    return top


@cython.final
cdef class _Growth(Loop):
    cdef Plan plan
    cdef Tiling tiling
    cdef Tree* trees
    cdef void** splitters
    cdef const uint64_t[::1] seeds
    cdef Stage stage
    cdef Task* tasks
    cdef double row_work  # the values that a search reads in a row
    cdef int* begun  # by thread: the node that its splitter is ready for

    cdef int perform(self, Stage stage, Py_ssize_t count, int threads) except -1:
        self.stage = stage
        return self.execute(count, 1, threads)

    cdef void run(self, Py_ssize_t start, Py_ssize_t stop, int thread) noexcept nogil:
        cdef Task whole
        cdef Tree* tree = self.trees + start
        if self.stage > WHOLE_TREES:
            self._work_on(self.tasks + start, <Splitter>self.splitters[thread], thread)
            return
        self._plant(tree, self.seeds[start])
        if self.stage == WHOLE_TREES:
            whole.slot, whole.first, whole.n_nodes, whole.n_codes = 0, 1, 1, 0
            self._grow(tree, &whole, <Splitter>self.splitters[thread], thread)
            tree.n_nodes, tree.n_codes = whole.n_nodes, whole.n_codes

    cdef void _plant(self, Tree* tree, uint64_t seed) noexcept nogil:
        cdef int row, exponent, count = 0
        cdef double total = 0
        cdef Node* root = tree.nodes
        for row in range(self.plan.ranks.count):
            tree.rows[count] = row
            count += tree.weights[row] > 0
            total += tree.weights[row]
        total = frexp(total, &exponent)
        tree.unit, tree.n_nodes, tree.n_codes = ldexp(1, -exponent), 1, 0
        tree.least_weight = self.plan.min_weight_fraction * total
        tree.least_gain = self.plan.min_decrease * total * self.plan.outputs * (1 - 1e-12)
        if self.plan.criterion == ENTROPY:
            tree.least_gain *= M_LN2
        memset(root, 0, sizeof(Node))
        root.stop, root.column, root.seed = count, -1, mix(seed)
        root.lower, root.upper = -INFINITY, INFINITY

    cdef void _work_on(self, Task* task, Splitter splitter, int thread) noexcept nogil:
        cdef Tree* tree = self.trees
        cdef Node* node = tree.nodes + task.slot
        if self.stage == SUBTREES:
            self._grow(tree, task, splitter, thread)
        elif self.stage == SPLIT:
            splitter.split_afresh(tree, node)
        elif self.begun[thread] == task.slot or splitter.begin(tree, node):
            self.begun[thread] = task.slot
            splitter.search_slice(&task.found, task.first, task.stop)
            task.tolerance, task.satisfied = splitter.cutter.tolerance, splitter.satisfied
        else:
            self.begun[thread] = -1

    cdef void _grow(self, Tree* tree, Task* task, Splitter splitter, int thread) noexcept nogil:
        cdef int* waiting = <int*>self.scratch(thread)
        if self.plan.max_leaves:
            self._grow_best_first(tree, task, waiting, splitter, 0)
        else:
            waiting[0] = task.slot
            self._grow_depth_first(tree, task, waiting, splitter, thread)

    cdef void _grow_depth_first(
        self, const Tree* tree, Task* task, int* stack, Splitter splitter, int thread
    ) noexcept nogil:
        """Grow all below the one node on the stack."""
        cdef Py_ssize_t size = 1
        cdef Node* node
        cdef Tree tile
        while size and not self._cancelled:
            size -= 1
            node = tree.nodes + stack[size]
            if not tree.tile and FEWEST_TILED <= node.stop - node.start <= self.tiling.capacity:
                tile = self.tiling.enter(tree, node, thread)
                self._grow_depth_first(&tile, task, stack + size, splitter, thread)
                self.tiling.leave(&tile, node)
            elif splitter.begin(tree, node):
                splitter.search(node)
                if _pays(tree, node):
                    _split(tree, node, task, splitter)
                    stack[size], stack[size + 1] = node.left + 1, node.left
                    size += 2

    cdef int _grow_best_first(
        self, const Tree* tree, Task* task, int* heap, Splitter splitter, int threads
    ) except -1 nogil:
        """Large nodes are searched by all the `threads`, if any are given."""
        cdef int slot, size = 0
        cdef Node* node
        while task.n_nodes // 2 + 1 < self.plan.max_leaves and not self._cancelled:
            for slot in range(max(task.first - 2, 0), task.first):
                node = tree.nodes + slot
                if threads and (node.stop - node.start) * self.row_work > SHARED_WORK:
                    with gil:
                        self._search_level([slot], threads)
                elif splitter.begin(tree, node):
                    splitter.search(node)
                if _pays(tree, node):
                    _push(heap, size, tree.nodes, slot)
                    size += 1
            if not size:
                break
            size -= 1
            _split(tree, tree.nodes + _pop(heap, size, tree.nodes), task, splitter)
        return 0

    cdef int _search_level(self, list level, int threads) except -1:
        cdef Tree* tree = self.trees
        cdef Py_ssize_t i, slices, size, count = 0, total = 0, turns = self.plan.max_features
        cdef Node* node
        cdef Task* task
        cdef Splitter splitter = <Splitter>self.splitters[0]
        cdef int slot
        for slot in level:
            total += tree.nodes[slot].stop - tree.nodes[slot].start
        for slot in level:
            size = tree.nodes[slot].stop - tree.nodes[slot].start
            slices = min(SHARES * size // total, <Py_ssize_t>(size * self.row_work / SLICE_WORK))
            slices = min(max(slices, 1), turns)
            for i in range(slices):
                task = self.tasks + count
                task.slot, task.found, task.satisfied = slot, tree.nodes[slot], False
                task.first, task.stop = turns * i // slices, turns * (i + 1) // slices
                count += 1
        for i in range(threads):
            self.begun[i] = -1
        self.perform(SEARCH, count, threads)
        cdef bint satisfied = False
        for i in range(count):
            task = self.tasks + i
            node, satisfied = tree.nodes + task.slot, task.satisfied or (satisfied and task.first)
            if task.found.column >= 0:
                if node.column < 0 or task.found.gain > node.gain + task.tolerance:
                    node[0] = task.found
            if task.stop == turns < tree.n_columns and not satisfied and splitter.begin(tree, node):
                node.column = -1
                splitter.search(node)
        return 0

    cdef list _split_level(self, list level, int free, int threads):
        """Search some large nodes and split those that pay, with children from `free` on."""
        cdef int slot
        self._search_level(level, threads)
        chosen = [slot for slot in level if _pays(self.trees, self.trees.nodes + slot)]
        for i, slot in enumerate(chosen):
            self.tasks[i].slot, self.trees.nodes[slot].left = slot, free + 2 * i
        self.perform(SPLIT, len(chosen), threads)
        return chosen

    cdef int grow_shared(self, int threads) except -1:
        cdef Task level_tasks[3 * SHARES]
        cdef Tree* tree = self.trees
        cdef Py_ssize_t i, size
        cdef int slot, free = 1
        cdef Task whole
        self.perform(PLANT, 1, 1)
        self.tasks, fresh, small = level_tasks, [0], []
        self.row_work = self.plan.max_features
        if self.plan.ranks.sparse:
            self.row_work *= self.plan.ranks.X.size / <double>self.plan.ranks.count
            self.row_work /= self.plan.ranks.width
        if self.plan.max_leaves:
            whole.first, whole.n_nodes, whole.n_codes = 1, 1, 0
            with nogil:
                self._grow_best_first(
                    tree, &whole, <int*>self.scratch(0), <Splitter>self.splitters[0], threads
                )
            tree.n_nodes, tree.n_codes = whole.n_nodes, whole.n_codes
            # An empty pass raises what interrupted that one.
            return self.execute(0, 1, 1)
        while fresh:
            level = []
            for slot in fresh:
                size = tree.nodes[slot].stop - tree.nodes[slot].start
                if size > tree.nodes[0].stop // SHARES and size * self.row_work > SHARED_WORK:
                    level.append(slot)
                else:
                    small.append((-size, slot))
            chosen = self._split_level(level, free, threads)
            for slot in chosen:
                tree.n_codes += tree.nodes[slot].n_codes
            fresh = list(range(free, free + 2 * len(chosen)))
            free += len(fresh)
        tree.n_nodes = free
        cdef unsigned char[::1] memory = np.zeros((len(small) + 1) * sizeof(Task), np.uint8)
        self.tasks = <Task*>&memory[0]
        for i, (size, slot) in enumerate(sorted(small)):
            self.tasks[i].slot, self.tasks[i].first = slot, free
            free += _room(self.plan, -size, tree.nodes[slot].depth)
        self.perform(SUBTREES, len(small), threads)
        for i in range(len(small)):
            tree.n_nodes += self.tasks[i].n_nodes
            tree.n_codes += self.tasks[i].n_codes
        return 0


@cython.final
cdef class Grove:
    """Room to grow up to `n_trees` at a time. They last until the next are grown."""

    def __init__(self, Plan plan, cutter_class, Py_ssize_t n_trees, int threads):
        cdef _Growth loop = _Growth()
        cdef Py_ssize_t i, count = plan.ranks.count, room = 1 + _room(plan, count, 0)
        self.plan, self.loop, self.threads = plan, loop, threads
        loop.plan, loop.tiling = plan, Tiling(plan, threads)
        loop.trees = self.trees = <Tree*>loop.allocate(n_trees * sizeof(Tree))
        for i in range(n_trees):
            self.trees[i].labels = <const int*>plan.target_bytes
            self.trees[i].targets = <const double*>plan.target_bytes
            self.trees[i].rows = <int*>loop.allocate((count + 1) * sizeof(int))
            self.trees[i].nodes = <Node*>loop.allocate(room * sizeof(Node))
        loop.splitters = self.splitters = <void**>loop.allocate(threads * sizeof(void*))
        loop.begun = <int*>loop.allocate(threads * sizeof(int))
        loop.reserve(threads, (room + 1) * sizeof(int))
        for i in range(threads):
            splitter = Splitter(plan, cutter_class, loop, i)
            loop._buffers.append(splitter)
            self.splitters[i] = <void*>splitter

    def grow(self, seeds, const double[:, :] weights, const int[:, :] columns, bint shared):
        """Grow a tree for each seed, and return their counts of nodes and of category codes.

        A tree has a row of `weights` and a row of `columns`. Each is contiguous, though trees may
        share one. A tree may be `shared` among the threads only if it is the only one.
        """
        cdef _Growth loop = self.loop
        cdef Py_ssize_t i
        self.n_trees, self._owners, loop.seeds = len(seeds), (weights, columns), seeds
        for i in range(self.n_trees):
            self.trees[i].weights, self.trees[i].columns = &weights[i, 0], &columns[i, 0]
            self._n_grown += 1
            self.trees[i].n_columns, self.trees[i].number = columns.shape[1], self._n_grown
        if shared:
            loop.grow_shared(self.threads)
        else:
            loop.perform(WHOLE_TREES, self.n_trees, self.threads)
        return np.array(
            [(self.trees[i].n_nodes, self.trees[i].n_codes) for i in range(self.n_trees)], np.intp
        ).T
