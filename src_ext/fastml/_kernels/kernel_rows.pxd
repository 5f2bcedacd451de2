cimport cython

from fastml._kernels.banks cimport Bank
from fastml._kernels.loop cimport Loop
from svm.variables cimport Variables


@cython.final
cdef class KernelRows(Loop):
    cdef Bank bank
    cdef Loop owner               # the loop to ask about Ctrl-C,
    cdef int thread               # and the thread of it that this works on
    cdef int threads
    cdef bint overflowed
    cdef Py_ssize_t stride
    cdef float* block

    cdef float* _cache
    cdef Py_ssize_t _cache_floats, _n_chunks, _n_slots, _n_taken, _hand
    cdef Py_ssize_t* _slot_of     # each active variable, or -1
    cdef Py_ssize_t* _place_of    # each slot's variable

    cdef bint _packing, _filling
    cdef Variables _targets
    cdef Py_ssize_t _n_sources, _n_fresh
    cdef Py_ssize_t* _slots       # of each source, or -1
    cdef Py_ssize_t* _fresh       # the sources to compute,
    cdef Py_ssize_t* _fresh_rows  # and their rows of X
    cdef Py_ssize_t* _offsets
    cdef double* _changes

    cdef void reset(self, Py_ssize_t n_active) noexcept nogil
    cdef void fill_block(self, const Variables* working) noexcept nogil
    cdef bint apply_changes(
        self, const Variables* part, const Variables* whole, Variables* targets
    ) noexcept nogil
    cdef Py_ssize_t _claim(self, const Variables* active, Py_ssize_t place) noexcept nogil
    cdef void _add_source(self, Py_ssize_t row, Py_ssize_t slot, bint fresh) noexcept nogil
    cdef float* _cached(self, Py_ssize_t slot, Py_ssize_t chunk) noexcept nogil
    cdef void _sweep(self, bint filling, const Variables* targets) noexcept nogil
    cdef void _share(self, Py_ssize_t count, Py_ssize_t chunk) noexcept with gil
    cdef void _compute(
        self, Py_ssize_t start, Py_ssize_t height, float** rows, char* work
    ) noexcept nogil
