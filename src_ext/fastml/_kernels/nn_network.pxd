cimport cython
from cpython.ref cimport PyObject

from fastml._kernels.nn_losses cimport End
from fastml._kernels.nn_stage cimport Batch, Stage
from fastml._kernels.nn_updates cimport Updater
from fastml._kernels.rows cimport Rows
from fastml._kernels.team cimport Team


@cython.final
cdef class _Source(Stage):
    cdef void copy(
        self, Py_ssize_t start, Py_ssize_t stop, Py_ssize_t first, Py_ssize_t end
    ) noexcept nogil
    cdef void _prefetch(self, Py_ssize_t sample, Py_ssize_t first) noexcept nogil


@cython.final
cdef class Network(Team):
    cdef readonly Py_ssize_t capacity, inputs, outputs, sample_work
    cdef readonly bint diverged
    cdef list _owned
    cdef PyObject** stages
    cdef int n_stages, n_learning, threads  # the last `n_learning` stages have a backward pass
    cdef _Source source
    cdef Stage reader  # of the data: the source, or the stage after it
    cdef End end
    cdef Updater updater
    cdef Batch batch
    cdef Py_ssize_t grain, n_parts
    cdef double* penalties
    cdef const Py_ssize_t[:, ::1] part_order  # each one's stage, and its number there

    # The current call. Pass p is stage p's forward, and then come the backward passes.
    cdef Py_ssize_t count, batch_size
    cdef const Py_ssize_t* order
    cdef int first_pass, end_pass
    cdef bint by_weight
    cdef double total

    # The current phase.
    cdef int task_kind, from_pass, to_pass
    cdef Py_ssize_t slice_length

    # `forward` and `backward` for other kernels, unchecked. NULL `rows` are the first `count`.
    cdef int forward_into(
        self, Rows data, const Py_ssize_t* rows, Py_ssize_t count, float* out
    ) except -1
    cdef int backward_from(self, const float* gradient) except -1

    cdef float* _buffer(self, Py_ssize_t pitch) except NULL
    cdef int _take(self, X, const Py_ssize_t[::1] rows, Py_ssize_t batch_size) except -1
    cdef int _call(self, int first_pass, int end_pass) except -1
    cdef bint _step(self) noexcept nogil
    cdef int _stage_of(self, int p) noexcept nogil
    cdef bint _passes(self) noexcept nogil
    cdef void _halves(self) noexcept nogil
    cdef void _half(self, Py_ssize_t task) noexcept nogil
    cdef void _slice(self, Py_ssize_t start, Py_ssize_t stop, float* scratch) noexcept nogil
