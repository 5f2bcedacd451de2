from fastml._kernels.rows cimport Rows, row_address
from simd.vector cimport prefetch


cdef inline void prefetch_row(Rows rows, Py_ssize_t row, Py_ssize_t most_bytes) noexcept nogil:
    """Start fetching a row's values, or their first `most_bytes`."""
    cdef const char* address = row_address(rows, row)
    cdef const char* last = min(row_address(rows, row + 1), address + most_bytes) - 1
    while address < last:
        prefetch(address)
        address += 64
    prefetch(last)
