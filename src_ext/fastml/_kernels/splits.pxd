cimport cython


cdef enum:
    MISSING_RIGHT = 1
    CATEGORICAL = 2
    FLAG_BITS = 2

# A target is a split's place in the table, or the complement of a leaf's place among all nodes.
cdef struct FloatSplit:
    float threshold  # or, as an unsigned, where its set of categories starts
    unsigned feature  # above the flags
    int targets[2]

cdef struct DoubleSplit:
    double threshold
    unsigned feature
    int targets[2]


@cython.final
cdef class Nodes:
    cdef Py_ssize_t count, n_trees, n_values
    cdef const Py_ssize_t* starts
    cdef const int* left
    cdef const int* right
    cdef const int* feature
    cdef const double* threshold
    cdef const unsigned char* missing_left
    cdef const double* value
    cdef const Py_ssize_t* code_starts  # NULL if no split is categorical
    cdef const int* codes
    cdef int* targets  # each node's
    cdef object _owners


@cython.final
cdef class Splits:
    cdef Nodes nodes
    cdef void* table  # of FloatSplit or DoubleSplit
    # A set is its count of bits, then those bits and a clear one. A thin set is instead the
    # complement of its count of codes, then those codes. The first set is empty.
    cdef int* sets
    # For each leaf whose value is a 1 among zeros, the place of the 1; else -1. NULL if few are.
    cdef int* votes
    cdef object _owner


cdef inline Py_ssize_t count_codes(Nodes nodes, Py_ssize_t node) noexcept nogil:
    return nodes.code_starts[node + 1] - nodes.code_starts[node] if nodes.code_starts else 0


cdef inline int highest_code(Nodes nodes, Py_ssize_t node) noexcept nogil:
    return nodes.codes[nodes.code_starts[node + 1] - 1] if count_codes(nodes, node) else -1


cdef float float_at_most(double threshold) noexcept nogil
