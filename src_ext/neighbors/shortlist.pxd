# One query's few nearest rows, kept in order by vector selects. A tree offers rows that are
# mostly near enough, where the branches of `matches.offer` would be mispredicted.

from cpython.pyport cimport PY_SSIZE_T_MAX
from libc.math cimport INFINITY
from libc.string cimport memcpy

from simd.vector cimport (
    D_LANES,
    d_if_less,
    d_load,
    d_max,
    d_min,
    d_shift_in,
    d_splat,
    d_store,
    vd,
)


cdef enum:
    SHORTLIST_LIMIT = 64

cdef struct Shortlist:
    double distances[SHORTLIST_LIMIT]
    double rows[SHORTLIST_LIMIT]


cdef inline void clear_shortlist(Shortlist* best, Py_ssize_t k) noexcept nogil:
    cdef Py_ssize_t i
    for i from 0 <= i < k by D_LANES:
        d_store(best.distances + i, d_splat(INFINITY))
        d_store(best.rows + i, d_splat(INFINITY))


cdef inline double _just_below(double distance) noexcept nogil:
    cdef long long bits
    memcpy(&bits, &distance, 8)
    bits = (bits - 1) & ~(<long long>(bits == 0) << 62)  # from zero, to a negative number
    memcpy(&distance, &bits, 8)
    return distance


cdef inline void shortlist_row(
    Shortlist* best, Py_ssize_t k, double distance, double row
) noexcept nogil:
    """Insert a row, nearer first and the lower index among equals. One too far falls off."""
    cdef vd new = d_splat(distance), new_row = d_splat(row), below = d_splat(_just_below(distance))
    cdef vd pushed = new, pushed_rows = new_row, old, old_rows, key, later, later_rows
    cdef Py_ssize_t i
    for i from 0 <= i < k by D_LANES:
        old, old_rows = d_load(best.distances + i), d_load(best.rows + i)
        key = d_if_less(new_row, old_rows, below, new)
        later, later_rows = d_max(old, new), d_if_less(key, old, old_rows, new_row)
        d_store(best.distances + i, d_min(old, d_shift_in(pushed, later)))
        d_store(best.rows + i, d_if_less(key, old, d_shift_in(pushed_rows, later_rows), old_rows))
        pushed, pushed_rows = later, later_rows


cdef inline void copy_shortlist(
    const Shortlist* best, Py_ssize_t k, double* distances, Py_ssize_t* rows
) noexcept nogil:
    cdef Py_ssize_t i
    for i in range(k):
        distances[i] = best.distances[i]
        rows[i] = <Py_ssize_t>best.rows[i] if best.rows[i] < INFINITY else PY_SSIZE_T_MAX
