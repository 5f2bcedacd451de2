cimport cython

from fastml._kernels.column_ranks cimport ColumnRanks, Item
from fastml._kernels.tree_plan cimport Keys
from tree.deck cimport Deck


@cython.final
cdef class StoredKeys:
    cdef ColumnRanks ranks
    cdef const int* rows
    cdef int count
    cdef unsigned char* _marks  # of X's rows: `_mark` in the node
    cdef unsigned char _mark
    cdef int* _places           # of those among its rows
    cdef int* _at
    cdef Item* _items
    cdef const Item* _next  # of the listed values, or NULL if there is no list
    cdef const Item* _end

    cdef void visit(self, const int* rows, int count) noexcept nogil
    cdef void plan_turns(self, const Deck* deck, int first, int stop) noexcept nogil
    cdef int next_turn(self, const Deck* deck, int turn, int stop, int fewest) noexcept nogil
    cdef Keys gather(self, int column, int* out) noexcept nogil
    cdef Py_ssize_t _seek(self, int column, int* out) noexcept nogil
