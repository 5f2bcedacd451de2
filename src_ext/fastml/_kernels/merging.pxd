from libc.math cimport sqrt

from fastml._kernels.loop cimport Loop


# fastml.cluster._hierarchy.merges.Method has the same values.
cdef enum Method:
    SINGLE = 0
    COMPLETE = 1
    AVERAGE = 2
    WEIGHTED = 3
    WARD = 4
    CENTROID = 5
    MEDIAN = 6

cdef struct Link:
    double cost
    Py_ssize_t partner  # or -1, for none

cdef struct Pair:
    Py_ssize_t gone, kept
    double gone_size, kept_size, distance


cdef class Clusters(Loop):
    cdef Method method
    cdef Py_ssize_t count
    cdef double[::1] sizes
    cdef Py_ssize_t[::1] births

    cdef Link nearest(self, Py_ssize_t slot) noexcept nogil
    cdef Py_ssize_t merge(self, Pair pair) noexcept nogil


cdef inline double distance_after(
    Method method, Pair pair, double to_gone, double to_kept, double size
) noexcept nogil:
    """Lance and Williams's distance from a cluster of some size to the union of a pair."""
    cdef double a = pair.gone_size, b = pair.kept_size, gap = pair.distance, square, share
    if method == SINGLE:
        return min(to_gone, to_kept)
    if method == COMPLETE:
        return max(to_gone, to_kept)
    if method == AVERAGE:
        return (a * to_gone + b * to_kept) / (a + b)
    if method == WEIGHTED:
        return (to_gone + to_kept) / 2
    if method == WARD:
        share = 1 / (a + b + size)
        square = (size + a) * share * to_gone * to_gone + (size + b) * share * to_kept * to_kept
        square -= size * share * gap * gap
    else:
        if method == MEDIAN:
            a = b = 1
        square = a * to_gone * to_gone + b * to_kept * to_kept - a * b * gap * gap / (a + b)
        square /= a + b
    return sqrt(max(square, 0.0))


cdef inline void move_centre(
    Method method, Pair pair, const double* gone, double* kept, Py_ssize_t width, Py_ssize_t stride
) noexcept nogil:
    """Turn the kept cluster's centre into that of the pair's union."""
    cdef double share = pair.gone_size / (pair.gone_size + pair.kept_size)
    cdef Py_ssize_t j
    if method == MEDIAN:
        share = 0.5
    for j in range(width):
        kept[j * stride] += share * (gone[j * stride] - kept[j * stride])
