"""Writing grown trees in the flat format, with each node's value and impurity."""

cimport cython
from libc.math cimport INFINITY, M_LN2

from fastml._kernels.column_ranks cimport Column, Item, rank_at, sort_items, value_in
from fastml._kernels.loop cimport Loop, carve
from fastml._kernels.rows cimport Rows, row_address
from fastml._kernels.splitter cimport Splitter
from fastml._kernels.tree_growth cimport Grove
from fastml._kernels.tree_plan cimport (
    ABSOLUTE_ERROR,
    ENTROPY,
    Cutter,
    Node,
    Plan,
    Tree,
    class_impurity,
    divergence,
)


cdef extern from * nogil:
    void prefetch "__builtin_prefetch"(const void* address)


cdef enum:
    AHEAD = 24  # nodes or rows, by which fetches lead reads


cdef inline void _fetch_value(Rows X, Py_ssize_t row, Py_ssize_t column) noexcept nogil:
    prefetch(row_address(X, row) + column * (4 if X.single else 8))


@cython.final
cdef class _Summary(Loop):
    cdef Grove grove
    cdef Plan plan
    cdef const Py_ssize_t[::1] node_starts, code_starts
    cdef int[::1] left, right, feature, n_samples, n_codes, codes
    cdef unsigned char[::1] missing_left
    cdef double[::1] threshold, impurity, weight
    cdef double[:, ::1] value
    cdef Py_ssize_t most_nodes

    cdef void run(self, Py_ssize_t start, Py_ssize_t stop, int thread) noexcept nogil:
        cdef char* memory = <char*>self.scratch(thread)
        cdef int* slots = <int*>carve(&memory, self.most_nodes * sizeof(int))
        cdef const Tree* tree = self.grove.trees + start
        self._write_splits(tree, self.node_starts[start], slots)
        self._write_thresholds(tree, self.node_starts[start], slots)
        if tree.n_codes:
            self._write_codes(tree, slots, &self.codes[self.code_starts[start]], memory)
        self._write_values(
            tree,
            self.node_starts[start],
            slots,
            (<Splitter>self.grove.splitters[thread]).cutter,
            thread,
        )

    cdef void _write_splits(self, const Tree* tree, Py_ssize_t first, int* slots) noexcept nogil:
        """Number the nodes depth first, or as they were made if growth was best first.

        A split whose right child is still to come waits in a chain through `right`.
        """
        cdef int number, parent, slot = 0, waiting = -1
        cdef Py_ssize_t i
        cdef const Node* node
        for number in range(tree.n_nodes):
            if self.plan.max_leaves:
                slot = number
            slots[number], node, i = slot, tree.nodes + slot, first + number
            self.n_samples[i] = node.stop - node.start
            if self.plan.most_categories:
                self.n_codes[i] = node.n_codes
            self.missing_left[i] = node.left > 0 and node.missing_left
            if not node.left:
                self.left[i] = self.right[i] = -1
                self.feature[i], self.threshold[i] = -2, -2
                if waiting >= 0:
                    parent, waiting = waiting, self.right[first + waiting]
                    self.right[first + parent], slot = number + 1, tree.nodes[slots[parent]].left + 1
                continue
            self.feature[i], self.threshold[i] = node.column, node.threshold
            if self.plan.max_leaves:
                self.left[i], self.right[i] = node.left, node.left + 1
            else:
                self.left[i], self.right[i] = number + 1, waiting
                waiting, slot = number, node.left

    cdef void _write_thresholds(
        self, const Tree* tree, Py_ssize_t first, const int* slots
    ) noexcept nogil:
        """Halfway between the values on either side of each cut."""
        cdef Py_ssize_t number
        cdef const Node* node
        cdef double low, high, middle
        for number in range(tree.n_nodes):
            node = tree.nodes + slots[min(number + AHEAD, tree.n_nodes - 1)]
            if not self.plan.ranks.X.sparse:
                _fetch_value(self.plan.ranks.X, node.below, node.column)
                _fetch_value(self.plan.ranks.X, node.above, node.column)
            node = tree.nodes + slots[number]
            if not node.left or node.below < 0:
                continue
            low = value_in(self.plan.ranks.X, node.below, node.column)
            high = value_in(self.plan.ranks.X, node.above, node.column)
            middle = low / 2 + high / 2
            if middle != middle:  # the missing values are split from the rest
                middle = INFINITY if low == low else -INFINITY
            elif not low <= middle < high:
                middle = low
            self.threshold[first + number] = middle

    cdef void _write_codes(
        self, const Tree* tree, const int* slots, int* out, char* memory
    ) noexcept nogil:
        """List, in rising order, the categories of the rows in each categorical split's left."""
        cdef char* seen = <char*>carve(&memory, self.plan.most_categories)
        cdef Item* items = <Item*>memory
        cdef const Node* node
        cdef const Column* column
        cdef Py_ssize_t number, i, count
        cdef int rank
        for number in range(tree.n_nodes):
            node = tree.nodes + slots[number]
            if not node.n_codes:
                continue
            column, i, count = self.plan.ranks.columns + node.column, node.start, 0
            while count < node.n_codes:
                rank = rank_at(column, tree.rows[i])
                items[count] = Item(rank, tree.rows[i])
                count += not seen[rank]
                seen[rank] = True
                i += 1
            sort_items(items, items + count, count)
            for i in range(count):
                out[i] = <int>value_in(self.plan.ranks.X, items[i].index, node.column)
                seen[items[i].key] = False
            out += count

    cdef void _write_values(
        self, const Tree* tree, Py_ssize_t first, const int* slots, Cutter cutter, int thread
    ) noexcept nogil:
        cdef const char* targets = self.plan.target_bytes
        cdef Py_ssize_t number, i, place, last = self.plan.classes - 1
        cdef double scale = 1 / (self.plan.outputs * (M_LN2 if self.plan.criterion == ENTROPY else 1))
        cdef const Node* node
        for number in range(tree.n_nodes - 1, -1, -1):
            node, i = tree.nodes + slots[number], first + number
            if node.left and self.plan.criterion != ABSOLUTE_ERROR:
                self._merge(i, first + self.left[i], first + self.right[i])
            else:
                # Leaves come in the reverse order of their rows.
                for place in range(max(node.start - AHEAD, 0), node.stop - AHEAD):
                    prefetch(tree.weights + tree.rows[place])
                    prefetch(targets + tree.rows[place] * self.plan.target_size)
                self.impurity[i] = cutter.describe(tree, node, &self.value[i, 0], &self.weight[i])
                if node.stop - node.start > 1 << 12 and self.interrupted(thread):
                    return
        for number in range(tree.n_nodes):
            node, i = tree.nodes + slots[number], first + number
            self.impurity[i] = max(self.impurity[i] * scale, 0.0)
            if not node.lower <= self.value[i, last] <= node.upper:
                self.value[i, last] = min(max(self.value[i, last], node.lower), node.upper)
                if last:
                    self.value[i, 0] = 1 - self.value[i, 1]

    cdef void _merge(self, Py_ssize_t i, Py_ssize_t left, Py_ssize_t right) noexcept nogil:
        """Describe a node from its children."""
        cdef double weight = self.weight[left] + self.weight[right]
        cdef double left_share = self.weight[left] / weight, right_share = self.weight[right] / weight
        cdef double on_left = self.impurity[left], on_right = self.impurity[right]
        cdef double* value = &self.value[i, 0]
        cdef const double* low = &self.value[left, 0]
        cdef const double* high = &self.value[right, 0]
        cdef Py_ssize_t k
        self.weight[i] = weight
        if self.plan.classify:
            for k in range(self.value.shape[1]):
                value[k] = (low[k] * self.weight[left] + high[k] * self.weight[right]) / weight
            self.impurity[i] = class_impurity(self.plan, value)
            return
        for k in range(self.value.shape[1]):
            value[k] = low[k] + (high[k] - low[k]) * right_share
            on_left += divergence(self.plan.criterion, low[k], value[k])
            on_right += divergence(self.plan.criterion, high[k], value[k])
        self.impurity[i] = left_share * on_left + right_share * on_right


def write_trees(Grove grove, dict arrays, node_starts, code_starts):
    """Write each tree into the format's arrays, from the given starts."""
    cdef _Summary loop = _Summary()
    loop.grove, loop.plan = grove, grove.plan
    loop.node_starts, loop.code_starts = node_starts, code_starts
    loop.left, loop.right, loop.feature = arrays["left"], arrays["right"], arrays["feature"]
    loop.threshold, loop.missing_left = arrays["threshold"], arrays["missing_left"]
    loop.value, loop.impurity, loop.weight = arrays["value"], arrays["impurity"], arrays["weight"]
    loop.n_samples = arrays["n_samples"]
    if grove.plan.most_categories:
        loop.n_codes, loop.codes = arrays["n_codes"], arrays["codes"]
    loop.most_nodes = max([grove.trees[i].n_nodes for i in range(grove.n_trees)])
    loop.reserve(
        grove.threads, 4 * loop.most_nodes + grove.plan.most_categories * (1 + 2 * sizeof(Item))
    )
    loop.execute(grove.n_trees, 1, grove.threads)
