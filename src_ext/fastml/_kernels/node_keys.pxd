cimport cython

from fastml._kernels.column_ranks cimport Item
from fastml._kernels.stored_keys cimport StoredKeys
from fastml._kernels.tree_plan cimport Keys, Node, Plan, Tree


cdef struct Category:
    double weight, amount, squares
    int key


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
    cdef StoredKeys stored  # None unless the ranks are sparse
    cdef double* _values   # of an unranked column
    cdef int* _moved
    cdef Item* _items

    cdef void visit(self, const Tree* tree, const Node* node) noexcept nogil
    cdef double reliability(self, const Keys* keys, int column, int target) noexcept nogil
    cdef Keys gather(self, int column, int* out, bint every_row) noexcept nogil
    cdef Keys _gather_stored(self, int column, int* out) noexcept nogil
    cdef Keys _rank_afresh(self, int column, int* out) noexcept nogil
    cdef Keys reorder(self, const Keys* keys, int column, int variant) noexcept nogil
    cdef void _order_categories(self, const Keys* keys, int column, int target) noexcept nogil
    cdef Keys _cut_at_random(self, int column, int* out, int* at, int count) noexcept nogil
