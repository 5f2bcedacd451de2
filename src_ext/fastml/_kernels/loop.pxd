cdef class Loop:
    cdef list _buffers
    cdef char* _scratch
    cdef Py_ssize_t _scratch_stride
    cdef double _next_poll
    cdef bint _cancelled
    cdef object _error

    cdef void run(self, Py_ssize_t start, Py_ssize_t stop, int thread) noexcept nogil
    cdef int execute(self, Py_ssize_t count, Py_ssize_t chunk, int threads) except -1
    cdef bint interrupted(self, int thread) noexcept nogil
    cdef void* allocate(self, Py_ssize_t n_bytes) except NULL
    cdef int reserve(self, int threads, Py_ssize_t n_bytes) except -1
    cdef void* scratch(self, int thread) noexcept nogil
    cdef void _poll(self) noexcept


cdef inline void* carve(char** memory, Py_ssize_t n_bytes) noexcept nogil:
    """Take an array from the front of a thread's scratch, keeping the rest aligned."""
    cdef char* start = memory[0]
    memory[0] += (n_bytes + 63) // 64 * 64
    return start
