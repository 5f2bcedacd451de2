"""The exact best cut under absolute error.

Rows enter a Fenwick tree, indexed by the rank of their target, in the order of their keys. It then
gives the weighted median of each prefix, and the error around it, in logarithmic time.
"""

cimport cython
from libc.math cimport fabs
from libc.string cimport memset

from fastml._kernels.column_ranks cimport Item, sort_items, sort_key
from fastml._kernels.loop cimport Loop
from fastml._kernels.tree_plan cimport Cutter, Keys, Node, Plan, Tree

cdef double TIE = 1e-12


cdef struct Sum:
    double weight
    double moment  # of weight times target


@cython.final
cdef class MedianCutter(Cutter):
    cdef const Node* _node
    cdef Py_ssize_t _count, _capacity
    cdef double _weight, _least_weight, _error
    cdef double* _weights
    cdef double* _centres  # (outputs): the node's medians
    cdef double* _sorted   # (outputs, rows): the targets less those, in rising order
    cdef int* _ranks       # (outputs, rows): each row's place there
    cdef Item* _items
    cdef Item* _spare
    cdef Sum* _fenwick
    # By the count of rows on the left: both sides' error, and each side's median.
    cdef double* _errors
    cdef double* _medians

    def __init__(self, Plan plan, Loop owner):
        cdef Py_ssize_t k, size = plan.ranks.count + 2
        self.plan, self._capacity, self.needs_every_row = plan, size, True
        self._weights = <double*>owner.allocate(size * 8)
        self._centres = <double*>owner.allocate(plan.outputs * 8)
        self._sorted = <double*>owner.allocate(plan.outputs * size * 8)
        self._ranks = <int*>owner.allocate(plan.outputs * size * 4)
        self._items = <Item*>owner.allocate(2 * size * sizeof(Item))
        self._spare = self._items + size
        self._fenwick = <Sum*>owner.allocate(size * sizeof(Sum))
        self._errors = <double*>owner.allocate(3 * size * 8)
        self._medians = self._errors + size
        self.orders, self.n_orders = <int*>owner.allocate(plan.outputs * 4), plan.outputs
        for k in range(plan.outputs):
            self.orders[k] = k

    cdef double describe(
        self, const Tree* tree, const int* rows, int count, double* value, double* weight
    ) noexcept nogil:
        """Also leaves the weights, and the targets' ranks, ready for a search."""
        cdef Py_ssize_t i, k, outputs = self.plan.outputs
        cdef const double* targets = tree.targets
        cdef double total = 0, error = 0, below
        cdef double* ordered
        for i in range(count):
            self._weights[i] = tree.weights[rows[i]] * tree.unit
            total += self._weights[i]
        for k in range(outputs):
            ordered = self._sorted + k * self._capacity
            for i in range(count):
                self._items[i] = Item(sort_key(targets[rows[i] * outputs + k]), i)
            sort_items(self._items, self._spare, count)
            for i in range(count):
                ordered[i] = targets[rows[self._items[i].index] * outputs + k]
                self._ranks[k * self._capacity + self._items[i].index] = i
            i, below = 0, self._weights[self._items[0].index]
            while i + 1 < count and below < total * (0.5 - TIE):
                i += 1
                below += self._weights[self._items[i].index]
            value[k] = ordered[i]
            if i + 1 < count and below <= total * (0.5 + TIE):
                value[k] = ordered[i] / 2 + ordered[i + 1] / 2
            for i in range(count):
                ordered[i] -= value[k]
                error += self._weights[self._items[i].index] * fabs(ordered[i])
        weight[0] = total / tree.unit
        return error / total

    cdef bint begin(self, const Tree* tree, const Node* node) noexcept nogil:
        self._node, self._count = node, node.stop - node.start
        self._least_weight = tree.least_weight
        self._error = self.describe(
            tree, tree.rows + node.start, self._count, self._centres, &self._weight
        )
        self._weight *= tree.unit
        self._error *= self._weight
        self.tolerance = TIE * self._error
        self.ceiling = self._error - self.tolerance
        return self._error > 0

    cdef Py_ssize_t _descend(self, double weight, Sum* below) noexcept nogil:
        """The first rank at which the weight so far passes `weight`, and the sums before it."""
        cdef Py_ssize_t place = 0, step = 1
        below[0] = Sum(0, 0)
        while 2 * step < self._count:
            step *= 2
        while step:
            if place + step < self._count:
                if below.weight + self._fenwick[place + step].weight <= weight:
                    place += step
                    below.weight += self._fenwick[place].weight
                    below.moment += self._fenwick[place].moment
            step >>= 1
        return place

    cdef void _sweep(self, Py_ssize_t output, bint right, bint with_medians) noexcept nogil:
        """Add one side's error to `_errors`, at each cut between distinct keys."""
        cdef const double* ordered = self._sorted + output * self._capacity
        cdef Py_ssize_t step, place, row, n_left, count = self._count
        cdef Sum total = Sum(0, 0), below
        cdef double weight, moment, median
        memset(self._fenwick, 0, (count + 1) * sizeof(Sum))
        for step in range(1, count):
            if step & 0xFFFF == 0 and self.interrupted():
                return
            n_left = count - step if right else step
            row = self._items[n_left if right else n_left - 1].index
            place = self._ranks[output * self._capacity + row] + 1
            weight, moment = self._weights[row], self._weights[row] * ordered[place - 1]
            total = Sum(total.weight + weight, total.moment + moment)
            while place <= count:
                self._fenwick[place].weight += weight
                self._fenwick[place].moment += moment
                place += place & -place
            if self._items[n_left - 1].key == self._items[n_left].key:
                continue
            median = ordered[self._descend(total.weight * (0.5 - TIE), &below)]
            self._errors[n_left] += (
                total.moment - 2 * below.moment + median * (2 * below.weight - total.weight)
            )
            if with_medians:
                median += ordered[self._descend(total.weight * (0.5 + TIE), &below)]
                self._medians[2 * n_left + right] = median / 2 + self._centres[output]

    cdef bint search(self, const Keys* keys, int direction) noexcept nogil:
        cdef Py_ssize_t i, count = self._count
        cdef double left, right, gain, weight = 0, bar = self.best + self.tolerance
        cdef bint improved = False
        for i in range(count):
            self._items[i], self._errors[i] = Item(keys.keys[i] - keys.low, i), 0
        sort_items(self._items, self._spare, count)
        for i in range(2 * self.plan.outputs):
            self._sweep(i // 2, i % 2, direction != 0)
        for i in range(1, count):
            weight += self._weights[self._items[i - 1].index]
            gain = self._error - self._errors[i]
            if (
                self._items[i - 1].key == self._items[i].key
                or min(i, count - i) < self.plan.min_leaf
                or min(weight, self._weight - weight) < self._least_weight - TIE * self._weight
            ):
                continue
            if direction:
                left, right = self._medians[2 * i], self._medians[2 * i + 1]
                if direction < 0:
                    left, right = right, left
                if not self._node.lower <= left <= right <= self._node.upper:
                    continue
            if gain > bar:
                self.best, self.cut, improved = gain, self._items[i].key + keys.low, True
                bar = gain + self.tolerance
        return improved
