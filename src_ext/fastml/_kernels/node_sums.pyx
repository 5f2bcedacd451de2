"""A node's targets as amounts to add up, for the criteria that need only sums.

Each row adds an amount to one channel for each output. In a classification the channels are the
classes present in the node, and the amount is the weight. In a regression channel 0 is the weight,
and each output has a channel for the weighted deviations above the mean and one for those below.

One side of a sparse column's cut has only stored values, so a quick pass over those rules out most
columns. It bounds the gain by its squares, as `cut_gains` does.
"""

from libc.math cimport INFINITY
from libc.string cimport memset

from fastml._kernels.loop cimport Loop
from fastml._kernels.tree_plan cimport ENTROPY, POISSON, SLACK, Plan

cdef double TIE = 1e-12  # of the node's impurity
cdef double ROUNDING = 2.0 ** -52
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
        if plan.ranks.sparse:
            self._lanes = <double*>owner.allocate(channels * self.stride * 8)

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
        if self._lanes and spread > 0:
            self._begin_bounds(spread)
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

    cdef void _begin_bounds(self, double spread) noexcept nogil:
        cdef Py_ssize_t i, k
        cdef double peak, share, deviation, heaviest = 0
        cdef Lane* lane
        self._drifts = self._farthest = 0
        for k in range(self.n_channels if self.plan.classify else self.n_targets):
            lane, peak = <Lane*>(self._lanes + k * self.stride), 0
            if self.plan.classify:
                share = self.totals[k] / self.weight
                lane[0] = Lane(0, share, 1 / share if self.logarithmic else 1)
                peak = self.plan.outputs * lane.scale * (1 - 2 * share)
                self._farthest = max(self._farthest, peak)
            else:
                lane[0] = Lane(0, self.targets[k].drift, self.targets[k].scale)
                for i in range(self.count):
                    deviation = self.amounts[k * self.capacity + i] / self.weights[i] - lane.drift
                    peak = max(peak, deviation * deviation)
                self._farthest += lane.scale * peak
            self._drifts += lane.scale * lane.drift * lane.drift
        for i in range(self.count):
            heaviest = max(heaviest, self.weights[i])
        self._heaviest = heaviest
        self._farthest += self._drifts
        spread += 2 * self.weight * self._drifts
        self._slack = 8 * ROUNDING * (self.count + self.n_channels) * spread * self.weight

    cdef int fewest_stored(self) noexcept nogil:
        """A side of weight L gains at most L W / (W - L) times the `_farthest` square."""
        cdef double bar = max(self.best, 0.0) * 0.999
        cdef double rows = bar * self.weight / (self._farthest * self.weight + bar) / self._heaviest
        return max(self.plan.min_leaf, <int>rows + 1 if rows < self.count else 0)

    cdef bint may_gain(self, const Keys* keys, int zero) noexcept nogil:
        cdef int below = 0, stored = keys.count - (keys.at[keys.count - 1] < 0)
        while below < stored and keys.keys[below] < zero:
            below += 1
        cdef int above = below
        while above < stored and keys.keys[above] == zero:
            above += 1
        return (below and self._may_part(keys, 0, below, 1)) or self._may_part(
            keys, stored - 1, stored - above, -1
        )

    cdef bint _may_part(self, const Keys* keys, int first, int count, int step) noexcept nogil:
        """Whether it may pay to cut off up to `count` rows, taken from one end of the keys."""
        cdef const int* given = keys.keys + first
        cdef const int* at = keys.at + first
        cdef const double* weights = self.weights
        cdef const double* amounts = self.amounts
        cdef const int* cells = self.cells
        cdef bint classify = self.plan.classify, passes = False
        cdef Py_ssize_t i, k, j = 0, capacity = self.capacity, outputs = self.plan.outputs
        cdef Py_ssize_t stride = self.stride, most = min(count, self.count - self.plan.min_leaf)
        cdef double whole = self.weight, bar = self.best + self.tolerance, drifts = self._drifts
        cdef double amount, gain, side = 0, squares = 0, products = 0, slack = self._slack
        cdef Lane* lane
        while j < most and not passes:
            i = at[j * step]
            side += weights[i]
            # The squares of (total - side * drift), multiplied out, change in one lane at a time.
            for k in range(outputs):
                lane = <Lane*>(self._lanes + (cells[k * capacity + i] if classify else k * stride))
                amount = weights[i] if classify else amounts[k * capacity + i]
                squares += lane.scale * amount * (2 * lane.total + amount)
                products += lane.scale * amount * lane.drift
                lane.total += amount
            gain = whole * (squares - side * (2 * products - side * drifts))
            j += 1
            if not gain <= side * (bar * (whole - side) - slack):
                passes = j >= self.plan.min_leaf and (
                    j == count or given[j * step] != given[(j - 1) * step]
                )
        if classify and j * outputs < self.n_channels:
            for k in range(outputs):
                for i in range(j):
                    self._lanes[cells[k * capacity + at[i * step]]] = 0
        else:
            for k in range(self.n_channels if classify else outputs):
                self._lanes[k * stride] = 0
        return passes
