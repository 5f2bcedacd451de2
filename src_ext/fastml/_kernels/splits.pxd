cimport cython
from libc.string cimport memcpy


cdef enum:
    MISSING_RIGHT = 1
    CATEGORICAL = 2
    FLAG_BITS = 2

# A target is a split's place in the table, or the complement of a leaf's place among all nodes.
# A place past the last node is a vote: a value of zeros with a 1 that far along it.
cdef struct Split:
    int threshold  # the bits of `float_at_most` of it, or where the set of categories starts
    int feature  # above the flags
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
    cdef const int* n_samples  # or NULL
    cdef const Py_ssize_t* code_starts  # NULL if no split is categorical
    cdef const int* codes
    cdef object _owners


@cython.final
cdef class Splits:
    cdef Nodes nodes
    cdef Split* splits
    # As they are, for the few float64 values that rounding leaves in doubt. NULL until needed.
    cdef const double* thresholds
    # A set is its count of bits, then those bits and a clear one. A thin set is instead the
    # complement of its count of codes, then those codes.
    cdef int* sets
    cdef list _owners


cdef inline Py_ssize_t count_codes(Nodes nodes, Py_ssize_t node) noexcept nogil:
    return nodes.code_starts[node + 1] - nodes.code_starts[node] if nodes.code_starts else 0


cdef inline int highest_code(Nodes nodes, Py_ssize_t node) noexcept nogil:
    return nodes.codes[nodes.code_starts[node + 1] - 1] if count_codes(nodes, node) else -1


cdef inline Py_ssize_t first_split(Nodes nodes, Py_ssize_t tree) noexcept nogil:
    return (nodes.starts[tree] - tree) // 2


cdef inline int root_target(Nodes nodes, Py_ssize_t tree) noexcept nogil:
    cdef Py_ssize_t root = nodes.starts[tree]
    return <int>(first_split(nodes, tree) if nodes.starts[tree + 1] > root + 1 else ~root)


cdef inline float as_float(int bits) noexcept nogil:
    cdef float value
    memcpy(&value, &bits, 4)
    return value


cdef inline int float_at_most(double threshold) noexcept nogil:
    """The bits of the largest float32 not above a threshold, which splits float32 as that does."""
    cdef float rounded = <float>threshold
    cdef int bits
    memcpy(&bits, &rounded, 4)
    return bits - (rounded > threshold) * (1 if bits >= 0 else -1)
