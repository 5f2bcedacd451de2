# Random numbers from a counter, by SplitMix64.

from libc.stdint cimport uint64_t


cdef inline uint64_t mix(uint64_t z) noexcept nogil:
    z = (z ^ (z >> 30)) * 0xBF58476D1CE4E5B9ULL
    z = (z ^ (z >> 27)) * 0x94D049BB133111EBULL
    return z ^ (z >> 31)


cdef inline uint64_t draw_bits(uint64_t* counter) noexcept nogil:
    counter[0] += 0x9E3779B97F4A7C15ULL
    return mix(counter[0])


cdef inline double draw_uniform(uint64_t* counter) noexcept nogil:
    """At least 0, and below 1."""
    return <long long>(draw_bits(counter) >> 12) / 4503599627370496.0


cdef inline Py_ssize_t draw_below(uint64_t* counter, Py_ssize_t bound) noexcept nogil:
    return <Py_ssize_t>(draw_uniform(counter) * bound)
