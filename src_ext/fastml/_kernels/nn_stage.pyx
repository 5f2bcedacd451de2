"""The base of a network's compiled stages. nn_stage.pxd describes how they are run."""

from fastml._kernels.loop cimport Loop


cpdef Py_ssize_t pitch(Py_ssize_t width) noexcept nogil:
    """How many floats apart rows of `width` lie: whole cache lines, that spread over the sets."""
    cdef Py_ssize_t lines = (width + 15) // 16
    return 16 * (lines + (lines % 8 == 0))


cdef class Stage:
    def __init__(self, Py_ssize_t outputs, Py_ssize_t work):
        self.outputs, self.work, self.y_pitch = outputs, work, pitch(outputs)

    cdef int prepare(self, Loop memory, Py_ssize_t most_samples) except -1:
        """Take any lasting buffers from `memory.allocate`. The passes allocate nothing."""
        return 0

    cdef void forward(self, Py_ssize_t start, Py_ssize_t stop, float* scratch) noexcept nogil:
        """Write y from x, for these samples."""

    cdef void forward_half(self, bint second, Py_ssize_t start, Py_ssize_t stop) noexcept nogil:
        """Do what needs only x's columns on one side of `split`, for `forward` to finish."""

    cdef void backward(self, Py_ssize_t start, Py_ssize_t stop, float* scratch) noexcept nogil:
        """Write dx from dy, unless dx is NULL. Partial sums for `learn` may be made here too."""

    cdef double learn(self, Py_ssize_t part, float* scratch) noexcept nogil:
        """Deliver this part's gradients, and return the sum of what `deliver` returned."""
        return 0

    cdef void survey(self, Py_ssize_t task, float* scratch) noexcept nogil:
        """Look at all of x, before any `forward`."""

    cdef void survey_gradient(self, Py_ssize_t task, float* scratch) noexcept nogil:
        """Look at all of dy, before any `backward`."""

    def failure(self):
        """The exception that `failed` stands for."""
        raise NotImplementedError
