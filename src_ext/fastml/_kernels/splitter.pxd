cimport cython

from fastml._kernels.node_keys cimport NodeKeys
from fastml._kernels.tree_plan cimport Cutter, Keys, Node, Plan, Tree
from tree.deck cimport Deck


cdef struct Range:
    int start, stop


@cython.final
cdef class Splitter:
    cdef Plan plan
    cdef Cutter cutter
    cdef NodeKeys source
    cdef Py_ssize_t _work  # since the loop was last asked whether to give up
    cdef bint satisfied    # whether a column that can be relied on has been searched
    cdef Deck _deck
    cdef Py_ssize_t _tree_number  # whose deck that is
    # For each column, a range of that tree's rows in which it is constant. NULL for sparse ranks,
    # where a look at it would cost as much as it saves.
    cdef Range* _constant
    cdef int* _buffer
    cdef int* _kept_buffer
    cdef Keys _kept              # the best column's keys,
    cdef const Node* _kept_for   # in this node
    cdef int* _spare
    cdef double* _value

    cdef bint begin(self, const Tree* tree, const Node* node) noexcept nogil
    cdef void search(self, Node* node) noexcept nogil
    cdef void search_slice(self, Node* node, int first, int stop) noexcept nogil
    cdef void _deal(self, const Node* node) noexcept nogil
    cdef void _take_turns(self, Node* node, int turn, int stop) noexcept nogil
    cdef bint _try_column(self, Node* node, int column, const Keys* keys) noexcept nogil
    cdef bint _try_categories(self, Node* node, int column, const Keys* keys) noexcept nogil
    cdef void split_afresh(self, const Tree* tree, Node* node) noexcept nogil
    cdef void split(self, const Tree* tree, Node* node) noexcept nogil
    cdef void _make_children(self, const Tree* tree, const Node* node, int n_left) noexcept nogil
