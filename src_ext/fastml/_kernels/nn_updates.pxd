cimport cython


cdef class Updater:
    cdef public int _kind
    cdef public double learning_rate, _first_decay, _second_decay, _epsilon
    cdef public long long iterations
    cdef float rate, penalty_scale

    cdef void begin_step(self, double penalty_scale) noexcept nogil


@cython.final
cdef class Parameter:
    cdef float* values
    cdef Py_ssize_t size     # of the storage, a multiple of 16
    cdef Py_ssize_t pitch    # between the rows of the last axis
    cdef readonly bint learns
    cdef float* moments
    cdef float l2
    cdef Updater updater
    cdef object _owners

    # Move a block of weights, given their gradients, and return their L2 penalty before the move.
    # The block starts `offset` floats in, at a whole vector, and its rows lie `pitch` apart. The
    # width is rounded up to whole vectors.
    cdef double deliver(
        self, Py_ssize_t offset, Py_ssize_t height, Py_ssize_t width,
        const float* gradient, Py_ssize_t gradient_pitch,
    ) noexcept nogil

    # Move every value `tau` of the way to the leader's. A `tau` of 1 copies exactly.
    cdef void follow(self, Parameter leader, float tau) noexcept
