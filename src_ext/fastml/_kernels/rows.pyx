"""One view of the rows of a matrix: float32 or float64, dense or sparse."""

cimport cython

import numpy as np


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
            self.columns, self.starts = &columns[0], &starts[0]
            self.size = starts[self.count]
        else:
            values = self._owners = X.ravel()
            self.size = self.count * self.width
        self.single = values.itemsize == 4
        if self.single:
            floats = values
            self.floats = &floats[0]
        else:
            doubles = values
            self.floats = <const float*>&doubles[0]
        self.doubles = <const double*>self.floats
