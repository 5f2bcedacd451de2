# A point's reduced distances to all the boxes of a k-d tree's node, one to a lane.

from distance.boxes cimport FANOUT
from distance.terms cimport Term, add_column
from simd.vector cimport D_LANES, d_load, d_max, d_min, d_splat, d_store, vd


cdef inline void box_distances(
    Term term, const double* power, const double* point, const double* boxes, Py_ssize_t width,
    double* out,
) noexcept nogil:
    # Rounding is monotonic and a box is summed as a row is, so no row is nearer than its box.
    cdef vd sums[FANOUT]
    cdef vd at, nearest
    cdef Py_ssize_t j
    cdef int v
    for v in range(FANOUT // D_LANES):
        sums[v] = d_splat(0)
    for j in range(width):
        at = d_splat(point[j])
        for v in range(FANOUT // D_LANES):
            nearest = d_max(at, d_load(boxes + 2 * j * FANOUT + v * D_LANES))
            nearest = d_min(nearest, d_load(boxes + (2 * j + 1) * FANOUT + v * D_LANES))
            sums[v] = add_column(term, power, j, sums[v], at, nearest)
    for v in range(FANOUT // D_LANES):
        d_store(out + v * D_LANES, sums[v])
