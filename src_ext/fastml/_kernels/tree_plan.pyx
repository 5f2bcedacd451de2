"""What all the trees of a fit share, and what a criterion must do for them."""

cimport cython

from fastml._kernels.loop cimport Loop

CRITERIA = {
    "gini": GINI,
    "entropy": ENTROPY,
    "log_loss": ENTROPY,
    "squared_error": SQUARED_ERROR,
    "poisson": POISSON,
    "absolute_error": ABSOLUTE_ERROR,
}


@cython.final
cdef class Plan:
    """The ranked X, the targets, and the rules of growth."""

    def __init__(self, ColumnRanks ranks, y, int classes, rules, n_categories):
        cdef const unsigned char[:, ::1] targets = y.view("B")
        cdef const signed char[::1] directions = rules.directions
        cdef const unsigned char[::1] categorical = n_categories > 0
        self._owners = y, directions, categorical
        self.ranks, self.outputs, self.classes = ranks, y.shape[1], classes
        self.criterion = CRITERIA[rules.criterion]
        self.classify = self.criterion <= ENTROPY
        self.target_bytes, self.target_size = <const char*>&targets[0, 0], targets.shape[1]
        self.directions, self.categorical = &directions[0], &categorical[0]
        self.most_categories, self.random = n_categories.max(), rules.random
        self.max_depth, self.max_leaves = rules.max_depth, rules.max_leaves
        self.min_split, self.min_leaf = rules.min_split, rules.min_leaf
        self.min_weight_fraction, self.min_decrease = rules.min_weight_fraction, rules.min_decrease
        self.max_features, self.monotonic = rules.max_features, rules.directions.any()


cdef class Cutter:
    """One thread's search for the best place to cut a node's rows, given in order of their keys."""

    cdef bint interrupted(self) noexcept nogil:
        return (<Loop>self.loop).interrupted(self.thread)

    cdef bint begin(self, const Tree* tree, const Node* node) noexcept nogil:
        """Take in a node's targets, and return whether they differ."""

    cdef bint search(self, const Keys* keys, int direction) noexcept nogil:
        """If a cut beats `best`, record it and return true. Of cuts that tie, take the lowest.

        Unless `direction` is 0, the value must rise (1) or fall (-1) from left to right.
        """

    cdef int fewest_stored(self) noexcept nogil:
        """The fewest values that a sparse column must store in the node, to beat `best`."""
        return self.plan.min_leaf

    cdef bint may_gain(self, const Keys* keys, int zero) noexcept nogil:
        """False only if no cut beats `best`. The keys are a sparse column's, in rising order."""
        return True

    cdef double describe(
        self, const Tree* tree, const int* rows, int count, double* value, double* weight
    ) noexcept nogil:
        """Write some rows' value and weight, and return their impurity, summed over the outputs."""
        cdef Py_ssize_t i, k, row, outputs = self.plan.outputs, size = outputs * self.plan.classes
        cdef const double* first = tree.targets + <Py_ssize_t>rows[0] * outputs
        cdef double total = 0, impurity = 0, each
        for k in range(size):
            value[k] = 0
        for i in range(count):
            row = rows[i]
            each = tree.weights[row]
            total += each
            for k in range(outputs):
                if self.plan.classify:
                    value[tree.labels[row * outputs + k]] += each
                else:
                    value[k] += each * (tree.targets[row * outputs + k] - first[k])
        weight[0] = total
        for k in range(size):
            value[k] /= total
        if self.plan.classify:
            return class_impurity(self.plan, value)
        for k in range(outputs):
            value[k] += first[k]
            for i in range(count):
                row = rows[i]
                each = tree.targets[row * outputs + k]
                impurity += tree.weights[row] * divergence(self.plan.criterion, each, value[k])
        return impurity / total
