from fastml._kernels.nn_stage cimport Stage


cdef class End(Stage):
    cdef const float* given         # the gradient of the batch's outputs, if a caller gives it
    cdef float* record              # where the call's outputs go, if anywhere
    cdef const float* targets       # a row for each row of the data
    cdef readonly Py_ssize_t target_width
    cdef const double* weights      # likewise, or NULL
    cdef double* losses             # each sample's, times its weight

    cdef void keep(self, const float* values, Py_ssize_t start, Py_ssize_t stop) noexcept nogil


cdef inline double sample_weight(End end, Py_ssize_t row) noexcept nogil:
    return end.weights[row] if end.weights else 1
