# The compiler's operations on single words and addresses, which any build may use.

from libc.stdint cimport uint64_t


cdef extern from * nogil:
    int lowest_of_64 "__builtin_ctzll"(uint64_t bits)  # the place of the lowest bit that is set
    int count_of_64 "__builtin_popcountll"(uint64_t bits)
    int leading_zeros "__builtin_clzll"(uint64_t bits)
    void prefetch "__builtin_prefetch"(const void* address)
