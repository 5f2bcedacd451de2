"""Writing grown trees in the flat format, with each node's value and impurity."""

cimport cython
from libc.math cimport INFINITY, M_LN2

from fastml._kernels.column_ranks cimport (
    Column, ColumnRanks, Item, dense_at, rank_at, sort_items, value_in
)
from fastml._kernels.loop cimport Loop, carve
from fastml._kernels.splitter cimport Splitter
from fastml._kernels.tree_growth cimport Grove
from fastml._kernels.tree_plan cimport (
    ABSOLUTE_ERROR,
    ENTROPY,
    Node,
    Plan,
    Tree,
    class_impurity,
    divergence,
)
from simd.scalars cimport prefetch


cdef enum:
    AHEAD = 24  # nodes or rows, by which fetches lead reads


cdef struct Brief:
    # What the later passes need of a node, in the order in which they need it.
    int slot, start
    int below, above


# A chunk is a whole tree, unless there is only one, whose nodes the threads then share.
cdef enum Stage:
    TREES, BEGINNING, NODES, END


cdef inline void _fetch_value(ColumnRanks ranks, int row, int column) noexcept nogil:
    prefetch(ranks.X.floats + dense_at(ranks, row, column) * (1 if ranks.X.single else 2))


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
    cdef Stage stage

    cdef void run(self, Py_ssize_t start, Py_ssize_t stop, int thread) noexcept nogil:
        if self.stage == NODES:
            self._describe(0, <Brief*>self.scratch(0), start, stop, thread)
            return
        if self.stage != END:
            self._begin(start, thread)
        if self.stage == TREES and not self.interrupted(thread):
            self._describe(
                start, <Brief*>self.scratch(thread), 0, self.grove.trees[start].n_nodes, thread
            )
        if self.stage != BEGINNING and not self.interrupted(thread):
            self._finish(start, thread)

    cdef inline bint _gives_up(self, Py_ssize_t step, int thread) noexcept nogil:
        return step & 0xFFFF == 0xFFFF and self.interrupted(thread)

    cdef void _begin(self, Py_ssize_t t, int thread) noexcept nogil:
        cdef char* memory = <char*>self.scratch(thread)
        cdef Brief* briefs = <Brief*>carve(&memory, self.most_nodes * sizeof(Brief))
        cdef const Tree* tree = self.grove.trees + t
        self._write_splits(tree, self.node_starts[t], briefs, thread)
        if tree.n_codes and not self.interrupted(thread):
            self._write_codes(tree, briefs, &self.codes[self.code_starts[t]], memory)

    cdef void _describe(
        self, Py_ssize_t t, const Brief* briefs, Py_ssize_t start, Py_ssize_t stop, int thread
    ) noexcept nogil:
        """Write all that must be read from the rows, for a run of a tree's nodes."""
        cdef Py_ssize_t first = self.node_starts[t] + start
        self._write_thresholds(first, stop - start, briefs + start)
        self._write_values(self.grove.trees + t, first, stop - start, briefs + start, thread)

    cdef void _finish(self, Py_ssize_t t, int thread) noexcept nogil:
        cdef const Tree* tree = self.grove.trees + t
        cdef Py_ssize_t i, first = self.node_starts[t]
        cdef double unit = self.plan.outputs * (M_LN2 if self.plan.criterion == ENTROPY else 1)
        for i in range(first + tree.n_nodes - 1, first - 1, -1):
            if self._gives_up(i, thread):
                return
            if self._is_merged(i):
                self._merge(i, first + self.left[i], first + self.right[i])
        for i in range(first, first + tree.n_nodes):
            self.impurity[i] = max(self.impurity[i] / unit, 0.0)
        if self.plan.monotonic:
            self._clip_values(tree, first, <Brief*>self.scratch(thread))

    cdef inline bint _is_merged(self, Py_ssize_t i) noexcept nogil:
        return self.left[i] >= 0 and self.plan.criterion != ABSOLUTE_ERROR

    cdef void _write_splits(
        self, const Tree* tree, Py_ssize_t first, Brief* briefs, int thread
    ) noexcept nogil:
        """Number the nodes depth first, or as they were made if growth was best first.

        A split whose right child is still to come waits in a chain through `right`.
        """
        cdef int number, parent, slot = 0, waiting = -1
        cdef Py_ssize_t i
        cdef const Node* node
        for number in range(tree.n_nodes):
            if self._gives_up(number, thread):
                return
            if self.plan.max_leaves:
                slot = number
            node, i = tree.nodes + slot, first + number
            prefetch(node + AHEAD)
            briefs[number] = Brief(slot, node.start, node.below if node.left else -1, node.above)
            self.n_samples[i] = node.stop - node.start
            if self.plan.most_categories:
                self.n_codes[i] = node.n_codes
            self.missing_left[i] = node.left > 0 and node.missing_left
            if not node.left:
                self.left[i] = self.right[i] = -1
                self.feature[i], self.threshold[i] = -2, -2
                if waiting >= 0:
                    parent, waiting = waiting, self.right[first + waiting]
                    self.right[first + parent] = number + 1
                    slot = tree.nodes[briefs[parent].slot].left + 1
                continue
            self.feature[i], self.threshold[i] = node.column, node.threshold
            if self.plan.max_leaves:
                self.left[i], self.right[i] = node.left, node.left + 1
            else:
                self.left[i], self.right[i] = number + 1, waiting
                waiting, slot = number, node.left

    cdef void _write_thresholds(
        self, Py_ssize_t first, Py_ssize_t n_nodes, const Brief* briefs
    ) noexcept nogil:
        """Halfway between the values on either side of each cut."""
        cdef Py_ssize_t number, ahead, column
        cdef double low, high, middle
        for number in range(n_nodes):
            ahead = min(number + AHEAD, n_nodes - 1)
            if briefs[ahead].below >= 0 and not self.plan.ranks.X.sparse:
                _fetch_value(self.plan.ranks, briefs[ahead].below, self.feature[first + ahead])
                _fetch_value(self.plan.ranks, briefs[ahead].above, self.feature[first + ahead])
            if briefs[number].below < 0:
                continue
            column = self.feature[first + number]
            low = value_in(self.plan.ranks, briefs[number].below, column)
            high = value_in(self.plan.ranks, briefs[number].above, column)
            middle = low / 2 + high / 2
            if middle != middle:  # the missing values are split from the rest
                middle = INFINITY if low == low else -INFINITY
            elif not low <= middle < high:
                middle = low
            self.threshold[first + number] = middle

    cdef void _write_codes(
        self, const Tree* tree, const Brief* briefs, int* out, char* memory
    ) noexcept nogil:
        """List, in rising order, the categories of the rows in each categorical split's left."""
        cdef char* seen = <char*>carve(&memory, self.plan.most_categories)
        cdef Item* items = <Item*>memory
        cdef const Node* node
        cdef const Column* column
        cdef Py_ssize_t number, i, count
        cdef int rank
        for number in range(tree.n_nodes):
            node = tree.nodes + briefs[number].slot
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
                out[i] = <int>value_in(self.plan.ranks, items[i].index, node.column)
                seen[items[i].key] = False
            out += count

    cdef void _write_values(
        self, const Tree* tree, Py_ssize_t first, int n_nodes, const Brief* briefs, int thread
    ) noexcept nogil:
        cdef Py_ssize_t number, i, place, start, count
        for number in range(n_nodes - 1, -1, -1):
            i = first + number
            if self._gives_up(number, thread):
                return
            if self._is_merged(i):
                continue
            start, count = briefs[number].start, self.n_samples[i]
            # Leaves come in the reverse order of their rows.
            for place in range(max(start - AHEAD, 0), start + min(count - AHEAD, 0)):
                prefetch(tree.weights + tree.rows[place])
                prefetch(self.plan.target_bytes + tree.rows[place] * self.plan.target_size)
            self.impurity[i] = (<Splitter>self.grove.splitters[thread]).cutter.describe(
                tree, tree.rows + start, count, &self.value[i, 0], &self.weight[i]
            )
            if count > 1 << 12 and self.interrupted(thread):
                return

    cdef void _clip_values(
        self, const Tree* tree, Py_ssize_t first, const Brief* briefs
    ) noexcept nogil:
        cdef Py_ssize_t number, last = self.plan.classes - 1
        cdef const Node* node
        cdef double* value
        for number in range(tree.n_nodes):
            node, value = tree.nodes + briefs[number].slot, &self.value[first + number, 0]
            value[last] = min(max(value[last], node.lower), node.upper)
            if last:
                value[0] = 1 - value[1]

    cdef void _merge(self, Py_ssize_t i, Py_ssize_t left, Py_ssize_t right) noexcept nogil:
        """Describe a node from its children."""
        cdef double weight = self.weight[left] + self.weight[right]
        cdef double left_share = self.weight[left] / weight
        cdef double right_share = self.weight[right] / weight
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
    size = loop.most_nodes * sizeof(Brief) + grove.plan.most_categories * (1 + 2 * sizeof(Item))
    loop.reserve(grove.threads, size)
    if grove.n_trees > 1:
        loop.stage = TREES
        loop.execute(grove.n_trees, 1, grove.threads)
        return
    loop.stage = BEGINNING
    loop.execute(1, 1, 1)
    loop.stage = NODES
    loop.execute(loop.most_nodes, 1 + loop.most_nodes // 256, grove.threads)
    loop.stage = END
    loop.execute(1, 1, 1)
