cimport cython
from libc.math cimport log
from libc.stdint cimport uint64_t

from fastml._kernels.column_ranks cimport ColumnRanks


cdef enum Criterion:
    GINI
    ENTROPY
    SQUARED_ERROR
    POISSON
    ABSOLUTE_ERROR


cdef enum:
    SLACK = 64  # elements after an array, which a vector may overhang


cdef struct Node:
    int start, stop   # its range of the tree's rows
    int depth
    int left          # where its two children are, or 0 in a leaf
    int column        # of the best split, or -1
    int variant       # of the column's order: see Splitter
    int cut           # keys below it go left
    int n_codes       # the categories that go left
    bint missing_left
    double gain       # the fall in impurity times weight, in the tree's `unit`
    double threshold  # if drawn at random. Any other lies between the column's values
    int below, above  # in these rows of X
    double lower, upper  # the bounds that monotonic splits above it put on its value
    uint64_t seed


cdef struct Tree:
    const double* weights  # of every row of X
    const int* labels      # (rows, outputs): output * classes + class
    const double* targets  # (rows, outputs), in a regression
    # Inside a tile, those three are its own, and so are the rows' numbers.
    const char* tile
    const int* origins     # the rows' numbers in X
    int* rows              # those that have weight, in rising order within each node
    const int* columns
    int n_columns
    Py_ssize_t number      # which tells it from the trees that were grown before, from 1
    Node* nodes
    double unit            # a power of two that brings the total weight near 1
    double least_weight    # of a leaf, in that unit
    double least_gain      # of a split, likewise
    Py_ssize_t n_nodes, n_codes


cdef struct Keys:
    # A column's ranks in a node. Of a sparse column it lists those stored, with their places `at`
    # among the node's rows, and last, at -1, one key for all the other rows if there are any.
    int* keys
    int* at
    int count, low, high


@cython.final
cdef class Plan:
    cdef ColumnRanks ranks
    cdef Criterion criterion
    cdef bint classify, random, monotonic
    cdef int outputs
    cdef int classes              # the most in any output, and 1 in a regression
    cdef const char* target_bytes
    cdef Py_ssize_t target_size   # the bytes of one row's
    cdef const signed char* directions
    cdef const unsigned char* categorical
    cdef int most_categories
    cdef int max_depth, min_split, min_leaf, max_features, max_leaves
    cdef double min_weight_fraction, min_decrease
    cdef object _owners


cdef class Cutter:
    cdef Plan plan
    cdef void* loop        # that it works for: borrowed, since the loop holds it
    cdef int thread
    cdef double best       # the greatest gain found in this node
    cdef double tolerance  # within which gains tie
    cdef double ceiling    # a gain that none can beat
    cdef int cut
    cdef bint needs_every_row
    # The classes or outputs by whose means categories are worth ordering.
    cdef int* orders
    cdef int n_orders

    cdef bint interrupted(self) noexcept nogil
    cdef bint begin(self, const Tree* tree, const Node* node) noexcept nogil
    cdef bint search(self, const Keys* keys, int direction) noexcept nogil
    cdef int fewest_stored(self) noexcept nogil
    cdef bint may_gain(self, const Keys* keys, int zero) noexcept nogil
    cdef double describe(
        self, const Tree* tree, const int* rows, int count, double* value, double* weight
    ) noexcept nogil


cdef inline int origin_of(const Tree* tree, int row) noexcept nogil:
    return tree.origins[row] if tree.tile else row


cdef inline double divergence(Criterion criterion, double value, double mean) noexcept nogil:
    """What a unit of weight adds to a regression's impurity."""
    if criterion == POISSON:
        return value * log(value / mean) if value > 0 and mean > 0 else 0
    return (value - mean) * (value - mean)


cdef inline double class_impurity(Plan plan, const double* shares) noexcept nogil:
    """Summed over the outputs. Entropy is in nats."""
    cdef double impurity = 0
    cdef Py_ssize_t k
    for k in range(plan.outputs * plan.classes):
        if plan.criterion == GINI:
            impurity += shares[k] * (1 - shares[k])
        elif 0 < shares[k] < 1:
            impurity -= shares[k] * log(shares[k])
    return impurity
