cimport cython

from fastml._kernels.loop cimport Loop
from fastml._kernels.tree_plan cimport Plan, Tree


@cython.final
cdef class Grove:
    cdef Plan plan
    cdef Loop loop
    cdef Tree* trees
    cdef Py_ssize_t n_trees
    cdef Py_ssize_t _n_grown
    cdef int threads
    cdef void** splitters  # one for each thread
    cdef object _owners
