cimport cython

from fastml._kernels.column_ranks cimport Item
from fastml._kernels.tree_plan cimport Keys, Node, Plan, Tree


cdef struct Category:
    double weight, amount, squares
    int key


cdef struct Entry:
    # A value that a node's row stores, in a list of those of its column.
    int place, offset, next


cdef struct Head:
    int node   # the `_first_place` of the last node that listed any
    int first


@cython.final
cdef class NodeKeys:
    cdef Plan plan
    cdef const Tree* tree
    cdef const Node* node
    cdef const int* rows
    cdef int count
    cdef double threshold  # drawn for the last column that was cut at random
    cdef Category* categories
    cdef int* seen         # the ranks of the categories in the last order of them
    cdef int n_seen
    cdef int* _places      # of sparse X's rows in the node, plus `_first_place`
    cdef int _first_place, _next_place
    cdef int _listed       # the `_first_place` of the node whose stored values are in lists
    cdef Head* _heads
    cdef Entry* _entries
    cdef double* _values   # of an unranked column
    cdef int* _stored
    cdef int* _at
    cdef int* _moved
    cdef Item* _items

    cdef void visit(self, const Tree* tree, const Node* node) noexcept nogil
    cdef void list_stored(self, Py_ssize_t n_wanted) noexcept nogil
    cdef double reliability(self, const Keys* keys, int column, int target) noexcept nogil
    cdef Keys gather(self, int column, int* out, bint every_row) noexcept nogil
    cdef Keys _gather_stored(self, int column, int* out) noexcept nogil
    cdef Keys _rank_afresh(self, int column, int* out) noexcept nogil
    cdef Keys reorder(self, const Keys* keys, int column, int variant) noexcept nogil
    cdef void _order_categories(self, const Keys* keys, int column, int target) noexcept nogil
    cdef Keys _cut_at_random(self, int column, int* out, int* at, int count) noexcept nogil
