from libc.stdint cimport uint64_t

from fastml._kernels.loop cimport Loop


cdef class Team(Loop):
    cdef int members
    cdef bint _led
    cdef uint64_t* _board

    cdef int enrol(self, int most_members) except -1
    cdef int convene(self, int members, bint lasting) except -1
    cdef void lead(self) noexcept nogil
    cdef void share(self, Py_ssize_t tasks) noexcept nogil
    cdef void work(self, Py_ssize_t task, int thread) noexcept nogil
    cdef void _drain(self, int thread) noexcept nogil
