cimport cython

from fastml._kernels.loop cimport Loop


cdef enum:
    # Up to this many neighbours are kept in order; more are kept in a heap.
    SORTED_LIMIT = 64


@cython.final
cdef class Matches(Loop):
    cdef readonly object distances, indices, counts, offsets
    cdef Py_ssize_t n_queries, k, own_row
    cdef double radius
    cdef double* _distances
    cdef Py_ssize_t* _indices
    cdef Py_ssize_t* _counts
    cdef Py_ssize_t* _offsets
    cdef bint _clearing, _by_distance


cdef void sift(
    double* distances, Py_ssize_t* indices, Py_ssize_t k, double distance, Py_ssize_t row
) noexcept nogil

cdef void sort_pairs(
    double* distances, Py_ssize_t* indices, Py_ssize_t count, bint by_distance, void* spare
) noexcept nogil


cdef inline bint precedes(
    double distance, Py_ssize_t row, double other_distance, Py_ssize_t other_row
) noexcept nogil:
    """The one rule of order: nearer first, and the lower index among equals."""
    return (distance < other_distance) | ((distance == other_distance) & (row < other_row))


cdef inline double reach(Matches matches, Py_ssize_t query) noexcept nogil:
    """The reduced distance beyond which no row can be a match."""
    return matches._distances[(query + 1) * matches.k - 1] if matches.k else matches.radius


cdef inline bint offer(
    Matches matches, Py_ssize_t query, double distance, Py_ssize_t row
) noexcept nogil:
    """Record a row if it is a match. False means that no later row at that distance would be."""
    cdef Py_ssize_t k = matches.k, place
    cdef double* distances = matches._distances + query * k
    cdef Py_ssize_t* indices = matches._indices + query * k
    if row == matches.own_row + query:
        return True
    if k == 0:
        if not distance <= matches.radius:
            return False
        place = matches._offsets[query] + matches._counts[query]
        matches._counts[query] += 1
        if place < matches._offsets[query + 1]:
            distances[place], indices[place] = distance, row
        return True
    place = k - 1
    if not precedes(distance, row, distances[place], indices[place]):
        return False
    if k > SORTED_LIMIT:
        sift(distances, indices, k, distance, row)
        return True
    while place and precedes(distance, row, distances[place - 1], indices[place - 1]):
        distances[place], indices[place] = distances[place - 1], indices[place - 1]
        place -= 1
    distances[place], indices[place] = distance, row
    return True
