cimport cython
from cpython.buffer cimport PyBUF_SIMPLE, PyBuffer_Release, PyObject_GetBuffer


@cython.final
cdef class Rows:
    cdef Py_ssize_t count, width, size
    cdef bint single, sparse
    cdef const float* floats      # the stored values if `single`,
    cdef const double* doubles    # and otherwise
    cdef const int* columns       # of the stored values, if `sparse`
    cdef const Py_ssize_t* starts
    cdef object _owners


cdef inline Py_buffer buffer_of(array) except *:
    """Where a C-ordered array is, in a fraction of the time that making a memoryview takes."""
    cdef Py_buffer view
    PyObject_GetBuffer(array, &view, PyBUF_SIMPLE)
    PyBuffer_Release(&view)
    return view


cdef inline double value_at(Rows rows, Py_ssize_t offset) noexcept nogil:
    return rows.floats[offset] if rows.single else rows.doubles[offset]


cdef inline Py_ssize_t row_start(Rows rows, Py_ssize_t row) noexcept nogil:
    return rows.starts[row] if rows.sparse else row * rows.width


cdef inline Py_ssize_t column_at(Rows rows, Py_ssize_t row, Py_ssize_t offset) noexcept nogil:
    return rows.columns[offset] if rows.sparse else offset - row * rows.width


cdef inline const char* row_address(Rows rows, Py_ssize_t row) noexcept nogil:
    return <const char*>rows.floats + row_start(rows, row) * (4 if rows.single else 8)


cdef inline void read_row(Rows rows, Py_ssize_t row, double* out) noexcept nogil:
    """Write all `width` values of a row, zeros included."""
    cdef Py_ssize_t j, width = rows.width
    cdef const float* floats = rows.floats + row * width
    cdef const double* doubles = rows.doubles + row * width
    if rows.sparse:
        for j in range(width):
            out[j] = 0
        for j in range(rows.starts[row], rows.starts[row + 1]):
            out[rows.columns[j]] = value_at(rows, j)
    elif rows.single:
        for j in range(width):
            out[j] = floats[j]
    else:
        for j in range(width):
            out[j] = doubles[j]


cdef inline Py_ssize_t rows_for(Rows rows, Py_ssize_t work, Py_ssize_t passes) noexcept nogil:
    """How many rows make about `work` operations, if each value takes `passes`."""
    return 1 + work // (max(passes, 1) * (1 + rows.size // max(rows.count, 1)))
