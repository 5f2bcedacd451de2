"""One view of the rows of a matrix: float32 or float64, dense or sparse."""

cimport cython
from cpython.buffer cimport PyBUF_C_CONTIGUOUS, PyBuffer_Release, PyObject_GetBuffer

import numpy as np

# Where the values of a matrix that has none begin. Arithmetic on NULL would wrap.
cdef double _spot
cdef const float* nowhere = <const float*>&_spot
cdef object FLOAT32 = np.dtype(np.float32), FLOAT64 = np.dtype(np.float64)


@cython.final
cdef class Rows:
    """Borrow a C-ordered array, or a CSR matrix with sorted, distinct, in-range columns."""

    def __cinit__(self, X):
        cdef Py_buffer view
        cdef const int[::1] columns
        cdef const Py_ssize_t[::1] starts
        self.count, self.width = X.shape
        self.sparse = not isinstance(X, np.ndarray)
        if self.sparse:
            self._owners = (
                np.ascontiguousarray(X.data),
                np.ascontiguousarray(X.indices, np.intc),
                np.ascontiguousarray(X.indptr, np.intp),
            )
            values, columns, starts = self._owners
            self.starts, self.size = &starts[0], starts[self.count]
            self.columns = &columns[0] if self.size else <const int*>nowhere
        else:
            values = self._owners = np.ascontiguousarray(X)
            self.size = self.count * self.width
        self.single = values.itemsize == 4
        if values.dtype != (FLOAT32 if self.single else FLOAT64):
            raise ValueError(f"Rows must be float32 or float64, not {values.dtype}.")
        # A memoryview would take a tenth of the time of a one-row prediction.
        PyObject_GetBuffer(values, &view, PyBUF_C_CONTIGUOUS)
        self.floats = <const float*>view.buf if self.size else nowhere
        PyBuffer_Release(&view)
        self.doubles = <const double*>self.floats
