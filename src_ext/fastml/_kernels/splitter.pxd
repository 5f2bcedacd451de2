cimport cython

from fastml._kernels.node_keys cimport NodeKeys
from fastml._kernels.tree_plan cimport Cutter, Keys, Node, Plan, Tree


@cython.final
cdef class Splitter:
    cdef Plan plan
    cdef Cutter cutter
    cdef NodeKeys source
    cdef Py_ssize_t _work  # since the loop was last asked whether to give up
    cdef bint _satisfied   # whether a column that can be relied on has been searched
    cdef int* _columns
    cdef int _n_columns
    cdef int* _buffer
    cdef int* _kept_buffer
    cdef Keys _kept              # the best column's keys,
    cdef const Node* _kept_for   # in this node
    cdef int* _spare
    cdef double* _value

    cdef void use_columns(self, const int* columns, int count) noexcept nogil
    cdef bint begin(self, const Tree* tree, const Node* node) noexcept nogil
    cdef void search(self, Node* node) noexcept nogil
    cdef bint _try_column(self, Node* node, int column, const Keys* keys) noexcept nogil
    cdef bint _try_categories(self, Node* node, int column, const Keys* keys) noexcept nogil
    cdef void split(self, const Tree* tree, Node* node) noexcept nogil
    cdef void _make_children(self, const Tree* tree, const Node* node, int n_left) noexcept nogil
