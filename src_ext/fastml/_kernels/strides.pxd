cdef struct Tally:
    double change, largest, lowest, highest
    # Inner products of the last step d, and of e, its difference from the step before.
    double dd, de, ee


cdef double dot(const double* a, const double* b, Py_ssize_t count) noexcept nogil

# Copy the fresh values over the stale, and measure that step, which replaces the one in `steps`.
cdef Tally publish(
    const double* fresh, double* stale, double* steps, Py_ssize_t count
) noexcept nogil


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
