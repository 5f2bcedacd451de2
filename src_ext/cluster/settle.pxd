from libc.math cimport INFINITY

from distance.points cimport Norm, squared_distance
from fastml._kernels.rows cimport Rows


cdef inline int settle(
    Rows X, Py_ssize_t row, const double* centres, const Norm* squared_norms, Py_ssize_t k,
    const float* scores, Py_ssize_t stride, float limit,
) noexcept nogil:
    """The exactly nearest centre, lowest among equals, of those not scored above `limit`."""
    cdef double distance, least = INFINITY
    cdef int j, nearest = 0
    for j in range(k):
        if scores == NULL or not scores[j * stride] > limit:
            distance = squared_distance(centres + j * X.width, squared_norms[j], X, row)
            if distance < least:
                least, nearest = distance, j
    return nearest
