cimport cython

from fastml._kernels.column_ranks cimport Item
from fastml._kernels.tree_plan cimport Keys, Node, Plan, Tree


cdef struct Category:
    double weight, amount
    int key


@cython.final
cdef class NodeKeys:
    cdef Plan plan
    cdef const Tree* tree
    cdef const Node* node
    cdef const int* rows
    cdef int count
    cdef double threshold  # drawn by the last random order
    cdef Category* categories
    cdef int* seen         # the ranks of the categories in the last order of them
    cdef int n_seen
    cdef int* _places      # of sparse X's rows in the node, plus `_first_place`
    cdef int _first_place, _next_place
    cdef int* _stored
    cdef int* _at
    cdef int* _moved
    cdef Item* _items

    cdef void visit(self, const Tree* tree, const Node* node) noexcept nogil
    cdef Keys gather(self, int column, int* out, bint every_row) noexcept nogil
    cdef Keys _gather_stored(self, int column, int* out) noexcept nogil
    cdef Keys reorder(self, const Keys* keys, int column, int variant) noexcept nogil
    cdef void _order_categories(self, const Keys* keys, int column, int target) noexcept nogil
    cdef void _cut_at_random(self, const Keys* keys, int column, int highest) noexcept nogil
    cdef inline double _value(self, const Keys* keys, int place, int column) noexcept nogil
