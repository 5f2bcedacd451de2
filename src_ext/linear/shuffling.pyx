"""Shuffle row numbers, from a counter."""

from libc.stdint cimport uint64_t


cdef inline uint64_t _mix(uint64_t z) noexcept nogil:
    """SplitMix64's output function."""
    z = (z ^ (z >> 30)) * 0xBF58476D1CE4E5B9ULL
    z = (z ^ (z >> 27)) * 0x94D049BB133111EBULL
    return z ^ (z >> 31)


def shuffle(Py_ssize_t[::1] order, uint64_t seed, uint64_t round):
    """Fisher and Yates's shuffle, in place. Each seed and round gives other draws."""
    cdef uint64_t counter = _mix(_mix(seed) + round)
    cdef Py_ssize_t i, j
    cdef double uniform
    with nogil:
        for i in range(1, order.shape[0]):
            counter += 0x9E3779B97F4A7C15ULL
            uniform = <long long>(_mix(counter) >> 12) / 4503599627370496.0
            j = <Py_ssize_t>(uniform * (i + 1))
            order[i], order[j] = order[j], order[i]
