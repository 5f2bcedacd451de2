from fastml._kernels.tree_plan cimport Cutter, Keys, Node, Tree


cdef enum Shape:
    TWO_CLASSES  # under Gini, where one class's sums tell all
    CLASSES
    ONE_NUMBER
    NUMBERS


cdef struct Target:
    double mean
    double drift  # what each unit of weight takes from its sum, to centre it
    double scale  # of its squared sum in the gain, or in the bound on a logarithmic gain


cdef struct Lane:
    double total  # of the amounts so far
    double drift, scale


cdef class NodeSums(Cutter):
    cdef Py_ssize_t capacity  # the rows that an array has room for, in each output
    cdef Py_ssize_t most_channels, most_bins
    cdef Py_ssize_t stride    # from channel to channel of the histogram
    cdef bint logarithmic
    # These are of the current node.
    cdef const Node* node
    cdef Shape shape
    cdef int count, n_targets, n_channels
    cdef int n_weighing       # how many of the first channels add up to the weight
    cdef double weight, least_weight
    cdef double* weights      # (rows)
    cdef double* amounts      # (outputs, rows)
    cdef int* cells           # (outputs, rows): the channel that takes an amount, times `stride`
    cdef double* totals       # (channels)
    cdef Target* targets
    cdef int* _local
    # For the bounds on sparse columns.
    cdef double* _lanes       # a Lane for each class or output, at every `stride`
    cdef double _drifts       # the scaled squares of theirs
    cdef double _heaviest     # of the rows' weights
    cdef double _farthest     # of the rows' scaled, squared deviations
    cdef double _slack        # for rounding

    cdef double _begin_two_classes(self, const Tree* tree, const int* rows) noexcept nogil
    cdef double _begin_classes(self, const Tree* tree, const int* rows) noexcept nogil
    cdef void _begin_bounds(self, double spread) noexcept nogil
    cdef bint _may_part(self, const Keys* keys, int first, int count, int step) noexcept nogil
    cdef double _weigh_classes(self) noexcept nogil
    cdef double _begin_numbers(self, const Tree* tree, const int* rows) noexcept nogil
