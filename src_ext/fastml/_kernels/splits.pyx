"""A view of the tree format, and the compact table of its splits that rows walk down."""

cimport cython
from libc.string cimport memcpy

from fastml._kernels.loop cimport Loop

import numpy as np


cdef void* _address(array) except? NULL:
    return <void*><size_t>array.ctypes.data


@cython.final
cdef class Nodes:
    """Borrow the arrays of a ``Trees``."""

    def __cinit__(self, trees):
        self.count, self.n_values = trees.value.shape
        self.n_trees = len(trees)
        self.starts = <Py_ssize_t*>_address(trees.starts)
        self.left, self.right = <int*>_address(trees.left), <int*>_address(trees.right)
        self.feature = <int*>_address(trees.feature)
        self.threshold = <double*>_address(trees.threshold)
        self.missing_left = <unsigned char*>_address(trees.missing_left)
        self.value = <double*>_address(trees.value)
        if trees.n_samples is not None:
            self.n_samples = <int*>_address(trees.n_samples)
        if trees.codes is not None and len(trees.codes):
            self.code_starts = <Py_ssize_t*>_address(trees.code_starts)
            self.codes = <int*>_address(trees.codes)
        # The arrays, and not the trees, which hold this view and would make a cycle.
        self._owners = [x for x in vars(trees).values() if isinstance(x, np.ndarray)]

    def are_trees(self):
        """Whether every node but a root has one parent, before it, and every split is valid."""
        cdef unsigned char[::1] has_parent = np.zeros(self.count, np.uint8)
        cdef Py_ssize_t tree, node, root, stop, child, i
        for tree in range(self.n_trees):
            root, stop = self.starts[tree], self.starts[tree + 1]
            for node in range(root, stop):
                if node > root and not has_parent[node]:
                    return False
                for i in range(1, count_codes(self, node)):
                    child = self.code_starts[node] + i
                    if self.codes[child - 1] >= self.codes[child]:
                        return False
                if self.left[node] == -1:
                    continue
                if self.feature[node] < 0:
                    return False
                for i in range(2):
                    child = root + (self.right[node] if i else self.left[node])
                    if not node < child < stop or has_parent[child]:
                        return False
                    has_parent[child] = True
        return True

    def ancestry(self):
        """Each node's depth, and its parent's place among all nodes, or -1."""
        cdef int[::1] depths = np.zeros(self.count, np.intc)
        cdef int[::1] parents = np.full(self.count, -1, np.intc)
        cdef Py_ssize_t tree, node, left, right
        for tree in range(self.n_trees):
            for node in range(self.starts[tree], self.starts[tree + 1]):
                if self.left[node] >= 0:
                    left = self.starts[tree] + self.left[node]
                    right = self.starts[tree] + self.right[node]
                    depths[left] = depths[right] = depths[node] + 1
                    parents[left] = parents[right] = <int>node
        return np.asarray(depths), np.asarray(parents)


cdef Py_ssize_t _count_words(Nodes nodes, Py_ssize_t node) noexcept nogil:
    """The size of a node's set as bits, or 0 if a list of its codes is far shorter."""
    cdef Py_ssize_t words = (highest_code(nodes, node) + 1) // 32 + 1
    return words if words <= 9 + 4 * count_codes(nodes, node) else 0


cdef Py_ssize_t _set_size(Nodes nodes, Py_ssize_t node) noexcept nogil:
    if not count_codes(nodes, node):
        return 0
    return 1 + (_count_words(nodes, node) or count_codes(nodes, node))


cdef void _write_set(Nodes nodes, Py_ssize_t node, int* out) noexcept nogil:
    cdef const int* codes = nodes.codes + nodes.code_starts[node]
    cdef Py_ssize_t i, count = count_codes(nodes, node)
    if _count_words(nodes, node):
        out[0] = codes[count - 1] + 1
        for i in range(count):
            out[1 + (codes[i] >> 5)] |= 1u << (codes[i] & 31)
    else:
        out[0] = ~count
        memcpy(out + 1, codes, count * sizeof(int))


cdef inline int _vote(const double* value, Py_ssize_t count) noexcept nogil:
    cdef int j, place = 0, ones = 0, zeros = 0
    for j in range(count):
        place += j * (value[j] == 1)
        ones += value[j] == 1
        zeros += value[j] == 0
    return place if ones == 1 and zeros == count - 1 else -1


cdef class _Packing(Loop):
    cdef Nodes nodes
    cdef Split* splits
    cdef int* sets
    cdef bint voting
    cdef Py_ssize_t[::1] set_starts  # of each tree

    cdef void run(self, Py_ssize_t start, Py_ssize_t stop, int thread) noexcept nogil:
        cdef Py_ssize_t tree
        for tree in range(start, stop):
            self.pack(self.nodes, tree, <int*>self.scratch(thread))

    cdef void pack(self, Nodes nodes, Py_ssize_t tree, int* order) noexcept nogil:
        cdef Py_ssize_t i, node, root = nodes.starts[tree], size = nodes.starts[tree + 1] - root
        cdef Py_ssize_t n_splits = 0
        cdef int vote, is_split, first = <int>first_split(nodes, tree)
        cdef unsigned set_start = <unsigned>self.set_starts[tree]
        cdef Split* split
        cdef int* targets = order + size
        # Splits to the front and leaves to the back, because which comes next is unpredictable.
        for i in range(size):
            order[n_splits] = order[size - 1 - i + n_splits] = <int>i
            is_split = nodes.left[root + i] >= 0
            targets[i] = <int>((first + n_splits) & -is_split | ~(root + i) & (is_split - 1))
            n_splits += is_split
        if self.voting:
            for i in range(n_splits, size):
                vote = _vote(nodes.value + (root + order[i]) * nodes.n_values, nodes.n_values)
                if vote >= 0:
                    targets[order[i]] = ~(<int>nodes.count + vote)
        for i in range(n_splits):
            node = root + order[i]
            split = self.splits + first + i
            split.threshold = float_at_most(nodes.threshold[node])
            split.feature = <unsigned>nodes.feature[node] << FLAG_BITS
            split.feature |= MISSING_RIGHT * (not nodes.missing_left[node])
            split.targets[0] = targets[nodes.left[node]]
            split.targets[1] = targets[nodes.right[node]]
            if count_codes(nodes, node):
                split.feature |= CATEGORICAL
                split.threshold = set_start
                _write_set(nodes, node, self.sets + set_start)
                set_start += _set_size(nodes, node)


@cython.final
cdef class Splits:
    """The splits alone, four to a cache line.

    With `voting`, a leaf that is a vote is known only as that, which saves fetching its value.
    """

    def __cinit__(self, Nodes nodes, bint voting, int threads):
        cdef _Packing loop = _Packing()
        cdef Py_ssize_t tree, node, largest = 0, n_words = 0
        cdef Py_ssize_t n_splits = first_split(nodes, nodes.n_trees)
        loop.set_starts = np.empty(nodes.n_trees, np.intp)
        for tree in range(nodes.n_trees):
            largest = max(largest, nodes.starts[tree + 1] - nodes.starts[tree])
            loop.set_starts[tree] = n_words
            if nodes.code_starts:
                for node in range(nodes.starts[tree], nodes.starts[tree + 1]):
                    n_words += _set_size(nodes, node)
        if n_words >> 32:
            raise MemoryError("The categorical splits take over 16 GB. Fit fewer or smaller trees.")
        self._owners = [np.empty(n_splits * sizeof(Split), np.uint8), np.zeros(n_words, np.intc)]
        self.nodes = loop.nodes = nodes
        self.splits = loop.splits = <Split*>_address(self._owners[0])
        self.sets = loop.sets = <int*>_address(self._owners[1])
        loop.voting = voting
        loop.reserve(threads, 2 * largest * sizeof(int))
        loop.execute(nodes.n_trees, 1 + 4096 // largest, threads)

    def admit_float64(self):
        if self.thresholds:
            return
        cdef double[::1] thresholds = np.empty(first_split(self.nodes, self.nodes.n_trees) + 1)
        cdef Py_ssize_t node, count = 0
        for node in range(self.nodes.count):
            thresholds[count] = self.nodes.threshold[node]
            count += self.nodes.left[node] >= 0
        self._owners.append(thresholds)
        self.thresholds = &thresholds[0]


cdef class _Paths(Loop):
    cdef const Py_ssize_t[:, ::1] leaves
    cdef const Py_ssize_t[::1] ends
    cdef const int[::1] parents
    cdef int[::1] out

    cdef void run(self, Py_ssize_t start, Py_ssize_t stop, int thread) noexcept nogil:
        cdef Py_ssize_t tree, row, at, n_trees = self.leaves.shape[0]
        cdef int node
        for tree in range(n_trees):
            for row in range(start, stop):
                node, at = <int>self.leaves[tree, row], self.ends[row * n_trees + tree]
                while node >= 0:
                    at -= 1
                    self.out[at] = node
                    node = self.parents[node]


def fill_paths(leaves, parents, ends, out, int threads):
    """Write the nodes down to ``leaves[tree, row]`` so that they end at ``ends[row, tree]``."""
    cdef _Paths loop = _Paths()
    loop.leaves, loop.parents, loop.ends, loop.out = leaves, parents, ends.ravel(), out
    loop.execute(len(ends), 1024, threads)
