"""One view of the rows of a matrix: float32 or float64, dense or sparse."""

cimport cython

import numpy as np

# Where the values of a matrix that has none begin. Arithmetic on NULL would wrap.
cdef double _spot
cdef const float* nowhere = <const float*>&_spot


@cython.final
cdef class Rows:
    """Borrow a C-ordered array, or a CSR matrix with sorted, distinct, in-range columns."""

    def __cinit__(self, X):
        cdef const float[::1] floats
        cdef const double[::1] doubles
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
            values = self._owners = X.ravel()
            self.size = self.count * self.width
        self.single = values.itemsize == 4
        if self.single:
            floats = values
            self.floats = &floats[0] if self.size else nowhere
        else:
            doubles = values
            self.floats = <const float*>&doubles[0] if self.size else nowhere
        self.doubles = <const double*>self.floats
