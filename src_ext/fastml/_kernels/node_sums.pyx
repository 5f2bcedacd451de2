"""A node's targets as amounts to add up, for the criteria that need only sums.

Each row adds an amount to one channel for each output. In a classification the channels are the
classes present in the node, and the amount is the weight. In a regression channel 0 is the weight,
and each output has a channel for the weighted deviations above the mean and one for those below.
"""

from libc.math cimport INFINITY
from libc.string cimport memset

from fastml._kernels.loop cimport Loop
from fastml._kernels.tree_plan cimport ENTROPY, POISSON, SLACK, Plan

cdef double TIE = 1e-12  # of the node's impurity
cdef double LIGHTEST = 1e-120  # of the tree's weight, below which products of weights vanish


cdef class NodeSums(Cutter):
    def __init__(self, Plan plan, Loop owner):
        cdef Py_ssize_t channels = plan.outputs * max(plan.classes, 2) + 2
        self.plan, self.capacity = plan, plan.ranks.count + SLACK
        self.logarithmic = plan.criterion in (ENTROPY, POISSON)
        self.most_channels = channels
        self.most_bins = max(128, min(4096, (1 << 16) // channels // 8 * 8))
        # The odd end keeps channels out of each other's cache sets.
        self.stride = self.most_bins + 24
        self.weights = self.amounts = <double*>owner.allocate(self.capacity * 8)
        if not plan.classify:
            self.amounts = <double*>owner.allocate(plan.outputs * self.capacity * 8)
        self.cells = <int*>owner.allocate(plan.outputs * self.capacity * 4)
        self.totals = <double*>owner.allocate(channels * 8)
        self.targets = <Target*>owner.allocate(channels * sizeof(Target))
        self.orders = <int*>owner.allocate(channels * 4)
        self._local = <int*>owner.allocate(channels * 4)

    cdef bint begin(self, const Tree* tree, const Node* node) noexcept nogil:
        cdef const int* rows = tree.rows + node.start
        cdef double spread
        self.node, self.count, self.least_weight = node, node.stop - node.start, tree.least_weight
        if not self.plan.classify:
            spread = self._begin_numbers(tree, rows)
        elif self.plan.classes == 2 and self.plan.outputs == 1:
            spread = self._begin_two_classes(tree, rows)
        else:
            spread = self._begin_classes(tree, rows)
        self.tolerance = TIE * spread
        self.ceiling = INFINITY if self.logarithmic else spread - self.tolerance
        return spread > 0 and self.weight > LIGHTEST

    cdef double _begin_two_classes(self, const Tree* tree, const int* rows) noexcept nogil:
        cdef const int* labels = tree.labels
        cdef const double* given = tree.weights
        cdef double* weights = self.weights
        cdef int* cells = self.cells
        cdef double weight, part, unit = tree.unit, zeros = 0, ones = 0
        cdef int label, stride = self.stride
        cdef Py_ssize_t i
        for i in range(self.count):
            label, weight = labels[rows[i]], given[rows[i]] * unit
            weights[i], cells[i] = weight, label * stride
            part = weight * label
            ones += part
            zeros += weight - part
        if zeros == 0 or ones == 0:
            return 0
        self.totals[0], self.totals[1], self.orders[0] = zeros, ones, 1
        self.n_channels = self.n_weighing = 2
        return self._weigh_classes()

    cdef double _begin_classes(self, const Tree* tree, const int* rows) noexcept nogil:
        cdef Py_ssize_t i, k, outputs = self.plan.outputs, present = 0
        cdef int* cells
        memset(self.totals, 0, outputs * self.plan.classes * 8)
        for i in range(self.count):
            self.weights[i] = tree.weights[rows[i]] * tree.unit
            for k in range(outputs):
                cells = self.cells + k * self.capacity
                cells[i] = tree.labels[rows[i] * outputs + k]
                self.totals[cells[i]] += self.weights[i]
        for k in range(outputs * self.plan.classes):
            self._local[k], self.orders[present] = present * self.stride, k
            self.totals[present] = self.totals[k]
            present += self.totals[k] > 0
            if k < self.plan.classes:
                self.n_weighing = present
        if present <= outputs:
            return 0
        for k in range(outputs):
            cells = self.cells + k * self.capacity
            for i in range(self.count):
                cells[i] = self._local[cells[i]]
        self.n_channels = present
        return self._weigh_classes()

    cdef double _weigh_classes(self) noexcept nogil:
        """Describe the targets from `totals`, and return the most that their squares can gain."""
        cdef double share, weight = 0, spread = 0
        cdef Py_ssize_t k
        for k in range(self.n_weighing):
            weight += self.totals[k]
        self.weight, self.shape, self.n_targets = weight, CLASSES, self.n_channels
        self.n_orders = 1 if self.n_channels == 2 else self.n_channels
        if self.n_channels == 2 and not self.logarithmic:
            share = self.totals[1] / weight
            self.targets[0] = Target(share, self.totals[0] / weight, 2)
            self.shape, self.n_targets = TWO_CLASSES, 1
            return 2 * share * self.totals[0]
        for k in range(self.n_channels):
            share = self.totals[k] / weight
            self.targets[k] = Target(share, share, 1 / share if self.logarithmic else 1)
            spread += self.targets[k].scale * share * (weight - self.totals[k])
        return spread

    cdef double _begin_numbers(self, const Tree* tree, const int* rows) noexcept nogil:
        cdef Py_ssize_t i, k, outputs = self.plan.outputs
        cdef double first, shift, deviation, amount, above, below, squares, weight = 0, spread = 0
        cdef double drift
        cdef double* weights = self.weights
        cdef double* amounts
        cdef Target* target
        for i in range(self.count):
            weights[i] = tree.weights[rows[i]] * tree.unit
            weight += weights[i]
        for k in range(outputs):
            # Measuring from one of the values keeps the digits that a large offset would take.
            amounts, first = self.amounts + k * self.capacity, tree.targets[rows[0] * outputs + k]
            shift = above = below = squares = 0
            for i in range(self.count):
                amounts[i] = tree.targets[rows[i] * outputs + k] - first
                shift += weights[i] * amounts[i]
            shift /= weight
            for i in range(self.count):
                deviation = amounts[i] - shift
                amounts[i] = amount = weights[i] * deviation
                self.cells[k * self.capacity + i] = (2 * k + 1 + (amount < 0)) * self.stride
                above += max(amount, 0.0)
                below += min(amount, 0.0)
                squares += amount * deviation
            self.totals[2 * k + 1], self.totals[2 * k + 2], self.orders[k] = above, below, k
            target = self.targets + k
            # The mean's own rounding is large beside it, if `first` is.
            drift = (above + below) / weight
            target[0] = Target(first + shift + drift, drift, 1)
            if self.logarithmic:
                target.scale = 1 / target.mean if target.mean > 0 else 0
            spread += target.scale * squares
        self.weight = self.totals[0] = weight
        self.shape = ONE_NUMBER if outputs == 1 else NUMBERS
        self.n_targets = self.n_orders = outputs
        self.n_channels, self.n_weighing = 2 * outputs + 1, 1
        return spread
