# Drawing one entry from a row of running sums of probabilities.


cdef inline Py_ssize_t pick(
    const double* sums, Py_ssize_t start, Py_ssize_t stop, double chance
) noexcept nogil:
    """The first entry whose sum is above `chance`, or else the last. No branch is a guess."""
    cdef Py_ssize_t half, count = stop - start
    while count > 1:
        half = count >> 1
        start += half * (sums[start + half - 1] <= chance)
        count -= half
    return start
