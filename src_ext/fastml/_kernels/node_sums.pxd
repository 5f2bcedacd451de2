from fastml._kernels.tree_plan cimport Cutter, Node, Tree


cdef enum Shape:
    TWO_CLASSES  # under Gini, where one class's sums tell all
    CLASSES
    ONE_NUMBER
    NUMBERS


cdef struct Target:
    double mean
    double drift  # what each unit of weight takes from its sum, to centre it
    double scale  # of its squared sum in the gain, or in the bound on a logarithmic gain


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

    cdef double _begin_two_classes(self, const Tree* tree, const int* rows) noexcept nogil
    cdef double _begin_classes(self, const Tree* tree, const int* rows) noexcept nogil
    cdef double _weigh_classes(self) noexcept nogil
    cdef double _begin_numbers(self, const Tree* tree, const int* rows) noexcept nogil
