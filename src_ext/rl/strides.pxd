# Loops over a run of states: an expected value, and the measures of a sweep's step.

from libc.math cimport INFINITY, fabs

from simd.vector cimport D_LANES, d_load, d_load_first, d_madd, d_splat, d_sum, vd


cdef struct Tally:
    double change, largest, lowest, highest
    # Inner products of the last step d, and of e, its difference from the step before.
    double dd, de, ee


cdef inline double dot(const double* a, const double* b, Py_ssize_t count) noexcept nogil:
    cdef vd sums[4]
    cdef Py_ssize_t k, j = 0
    cdef int rest
    for k in range(4):
        sums[k] = d_splat(0)
    while j + 4 * D_LANES <= count:
        for k in range(4):
            sums[k] = d_madd(d_load(a + j), d_load(b + j), sums[k])
            j += D_LANES
    while j < count:
        rest = min(count - j, <Py_ssize_t>D_LANES)
        sums[0] = d_madd(d_load_first(a + j, rest), d_load_first(b + j, rest), sums[0])
        j += D_LANES
    return d_sum((sums[0] + sums[1]) + (sums[2] + sums[3]))


cdef inline Tally publish(
    const double* fresh, double* stale, double* steps, Py_ssize_t count
) noexcept nogil:
    cdef Py_ssize_t state
    cdef double d, e
    cdef Tally tally = Tally(0, 0, INFINITY, -INFINITY, 0, 0, 0)
    for state in range(count):
        d = fresh[state] - stale[state]
        e = d - steps[state]
        stale[state], steps[state] = fresh[state], d
        tally.lowest, tally.highest = min(tally.lowest, d), max(tally.highest, d)
        tally.largest = max(tally.largest, fabs(fresh[state]))
        tally.dd, tally.de, tally.ee = tally.dd + d * d, tally.de + d * e, tally.ee + e * e
    tally.change = max(tally.highest, -tally.lowest)
    return tally


cdef inline Tally merged(const Tally* parts, Py_ssize_t count) noexcept nogil:
    cdef Tally total = parts[0]
    cdef Py_ssize_t i
    for i in range(1, count):
        total.lowest = min(total.lowest, parts[i].lowest)
        total.highest = max(total.highest, parts[i].highest)
        total.largest = max(total.largest, parts[i].largest)
        total.dd += parts[i].dd
        total.de += parts[i].de
        total.ee += parts[i].ee
    total.change = max(total.highest, -total.lowest)
    return total
