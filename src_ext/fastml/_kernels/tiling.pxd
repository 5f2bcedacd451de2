cimport cython

from fastml._kernels.loop cimport Loop
from fastml._kernels.tree_plan cimport Node, Plan, Tree


cdef enum:
    FEWEST_TILED = 16  # rows


@cython.final
cdef class Tiling(Loop):
    cdef Plan plan
    cdef char* ranks   # row by row
    cdef int capacity  # the most rows in a tile

    cdef Tree enter(self, const Tree* tree, const Node* node, int thread) noexcept nogil
    cdef void leave(self, const Tree* tile, const Node* node) noexcept nogil
