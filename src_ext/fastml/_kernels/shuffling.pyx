"""Shuffle row numbers, from a counter."""

from libc.stdint cimport uint64_t

from simd.draws cimport draw_below, mix


def shuffle(Py_ssize_t[::1] order, uint64_t seed, uint64_t round):
    """Fisher and Yates's shuffle, in place. Each seed and round gives other draws."""
    cdef uint64_t counter = mix(mix(seed) + round)
    cdef Py_ssize_t i, j
    with nogil:
        for i in range(1, order.shape[0]):
            j = draw_below(&counter, i + 1)
            order[i], order[j] = order[j], order[i]
