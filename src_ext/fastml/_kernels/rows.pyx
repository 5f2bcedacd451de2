"""One view of the rows of a matrix: float32 or float64, dense or sparse."""

cimport cython

import numpy as np

# Where the values of a matrix that has none begin. Arithmetic on NULL would wrap.
cdef double _spot
cdef const float* nowhere = <const float*>&_spot
cdef object FLOAT32 = np.dtype(np.float32), FLOAT64 = np.dtype(np.float64)


cdef const void* _address(array) except NULL:
    cdef Py_buffer view = buffer_of(array)
    return view.buf if view.len else <const void*>nowhere


@cython.final
cdef class Rows:
    """Borrow a C-ordered array, or a CSR matrix with sorted, distinct, in-range columns."""

    def __cinit__(self, X):
        self.count, self.width = X.shape
        self.sparse = not isinstance(X, np.ndarray)
        if self.sparse:
            self._owners = (
                np.ascontiguousarray(X.data),
                np.ascontiguousarray(X.indices, np.intc),
                np.ascontiguousarray(X.indptr, np.intp),
            )
            values, columns, starts = self._owners
            self.columns = <const int*>_address(columns)
            self.starts, self.size = <const Py_ssize_t*>_address(starts), starts.item(self.count)
        else:
            values = self._owners = np.ascontiguousarray(X)
            self.size = self.count * self.width
        self.single = values.itemsize == 4
        if values.dtype != (FLOAT32 if self.single else FLOAT64):
            raise ValueError(f"Rows must be float32 or float64, not {values.dtype}.")
        self.floats = <const float*>_address(values)
        self.doubles = <const double*>self.floats
