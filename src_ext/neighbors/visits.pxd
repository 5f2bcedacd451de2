# A search's visit to a node of the k-d tree, whose children it takes nearest first.

from libc.math cimport INFINITY

from distance.boxes cimport FANOUT, Child
from simd.vector cimport D_LANES, d_at_most, d_load, d_lowest, d_min, d_splat, lowest_bit, vd


cdef struct Visit:
    double distances[FANOUT]  # infinite once visited
    const Child* children
    unsigned unvisited


cdef inline unsigned within(const Visit* visit, double limit) noexcept nogil:
    """A bit for each child that is still to be visited, and no farther than `limit`."""
    cdef unsigned near = 0
    cdef int slot
    for slot from 0 <= slot < FANOUT by D_LANES:
        near |= d_at_most(d_load(visit.distances + slot), d_splat(limit)) << slot
    return near & visit.unvisited


cdef inline double _least(const Visit* visit) noexcept nogil:
    cdef vd least = d_load(visit.distances)
    cdef int slot
    for slot from D_LANES <= slot < FANOUT by D_LANES:
        least = d_min(least, d_load(visit.distances + slot))
    return d_lowest(least)


cdef inline const Child* take_nearest(Visit* visit, double* distance) noexcept nogil:
    distance[0] = _least(visit)
    cdef int slot = lowest_bit(within(visit, distance[0]))
    visit.distances[slot] = INFINITY
    visit.unvisited ^= 1 << slot
    return visit.children + slot
