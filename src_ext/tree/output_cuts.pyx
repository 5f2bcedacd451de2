"""The exact best cut under squared error or Gini impurity, for many outputs.

A histogram pays for each output of each row in turn. Here the rows are sorted once, and each adds
all its outputs together. The gain is that of `cut_gains`.
"""

cimport cython
from libc.string cimport memset

from fastml._kernels.column_ranks cimport Item, sort_items
from fastml._kernels.loop cimport Loop
from fastml._kernels.node_sums cimport NodeSums
from fastml._kernels.tree_plan cimport Keys, Node, Plan, Tree
from simd.vector cimport D_LANES, d_load, d_madd, d_splat, d_store, d_sum, round_up, vd

cdef double ROUNDING = 2.0 ** -52, MARGIN = 1e-12


cdef inline double _add(double* sums, const double* row, Py_ssize_t width) noexcept nogil:
    """Add a row to the sums, and return the total of their squares."""
    cdef vd some, squares = d_splat(0)
    cdef Py_ssize_t k = 0
    while k < width:
        some = d_load(sums + k) + d_load(row + k)
        d_store(sums + k, some)
        squares = d_madd(some, some, squares)
        k += D_LANES
    return d_sum(squares)


@cython.final
cdef class OutputCutter(NodeSums):
    cdef Py_ssize_t _width
    # Weighted, of each row and target. One more row stands for those that a sparse column lacks.
    cdef double* _deviations
    cdef double* _sums
    cdef Item* _items

    def __init__(self, Plan plan, Loop owner):
        NodeSums.__init__(self, plan, owner)
        cdef Py_ssize_t width = plan.outputs * plan.classes + D_LANES
        self._deviations = <double*>owner.allocate((plan.ranks.count + 1) * width * 8)
        self._sums = <double*>owner.allocate(width * 8)
        self._items = <Item*>owner.allocate(2 * self.capacity * sizeof(Item))

    cdef bint begin(self, const Tree* tree, const Node* node) noexcept nogil:
        cdef Py_ssize_t i, k
        cdef double* row = self._deviations
        if not NodeSums.begin(self, tree, node):
            return False
        self._width = round_up(self.n_targets, D_LANES)
        for i in range(self.count):
            for k in range(self._width):
                row[k] = -self.weights[i] * self.targets[k].drift if k < self.n_targets else 0
            for k in range(self.plan.outputs):
                if self.plan.classify:
                    row[self.cells[k * self.capacity + i] // <int>self.stride] += self.weights[i]
                else:
                    row[k] += self.amounts[k * self.capacity + i]
            row += self._width
        return True

    cdef void _sum_the_rest(self, const Keys* keys) noexcept nogil:
        cdef double* rest = self._deviations + self.count * self._width
        cdef Py_ssize_t i
        memset(rest, 0, self._width * 8)
        self.weights[self.count] = self.weight
        for i in range(keys.count - 1):
            _add(rest, self._deviations + keys.at[i] * self._width, self._width)
            self.weights[self.count] -= self.weights[keys.at[i]]
        for i in range(self._width):
            rest[i] = -rest[i]

    cdef bint search(self, const Keys* keys, int direction) noexcept nogil:
        cdef Item* items = self._items
        cdef Py_ssize_t i, row, n_left = 0
        cdef double gain, right, left = 0, least = self.weight * ROUNDING
        cdef bint improved = False
        for i in range(keys.count):
            items[i] = Item(keys.keys[i], keys.at[i] if keys.at else i)
        if items[keys.count - 1].index < 0:
            items[keys.count - 1].index = self.count
            self._sum_the_rest(keys)
        sort_items(items, items + keys.count, keys.count)
        memset(self._sums, 0, self._width * 8)
        for i in range(keys.count - 1):
            row = items[i].index
            gain = _add(self._sums, self._deviations + row * self._width, self._width)
            left += self.weights[row]
            right = self.weight - left
            n_left += 1 if row < self.count else self.count - keys.count + 1
            if (
                items[i].key == items[i + 1].key
                or min(n_left, self.count - n_left) < self.plan.min_leaf
                or min(left, right) < self.least_weight - MARGIN * self.weight
            ):
                continue
            gain *= self.weight / (max(left, least) * max(right, least))
            if gain > self.best + self.tolerance:
                self.best, self.cut, improved = gain, items[i + 1].key, True
        return improved
