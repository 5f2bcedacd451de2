# A small system of normal equations, which may be singular.

from libc.string cimport memset

from fastml._kernels.loop cimport Loop


cdef inline bint abandoned(Loop loop, int thread, Py_ssize_t size) noexcept nogil:
    """Whether to give up on a system of this many columns. A small one is not worth asking."""
    return size > 256 and loop.interrupted(thread)


cdef inline void solve(
    double* system, Py_ssize_t unknowns, Py_ssize_t size, double* scales, Loop loop, int thread
) noexcept nogil:
    """Gauss-Jordan elimination with diagonal pivots, from the intercept's.

    Each row ends with its unknown's values, which are zero for a column that was left out.
    """
    cdef Py_ssize_t i, j, pivot = 0
    cdef double factor, best
    cdef double* row
    for i in range(unknowns):
        scales[i] = 1 / system[i * size + i] if system[i * size + i] > 1e-305 else 0
    while pivot >= 0:
        if abandoned(loop, thread, size):
            return
        row, scales[pivot] = system + pivot * size, -1
        factor = 1 / row[pivot]
        for j in range(size):
            row[j] *= factor
        for i in range(unknowns):
            factor = system[i * size + pivot]
            if i != pivot:
                for j in range(size):
                    system[i * size + j] -= factor * row[j]
        # A column is left out if the others explain all but this share of its squares.
        pivot, best = -1, 1e-11
        for i in range(unknowns):
            # Rounding must not choose between equal columns, so the first has a head start.
            if scales[i] > 0 and system[i * size + i] * scales[i] > 1.001 * best:
                pivot, best = i, system[i * size + i] * scales[i]
    for i in range(unknowns):
        if scales[i] >= 0:
            memset(system + i * size, 0, 8 * size)
