# A set of the dual problem's variables, and the scans over it.
#
# The problem is to maximise  t'a - epsilon |a|_1 - a'Ka / 2,  with sum(a) = 0 and low <= a <= high.
# `slope` is t - Ka. The objective grows at slope + rise as a variable goes up, and falls at
# slope + fall as it goes down. So the optimum is where no slope + rise exceeds any slope + fall.

from libc.math cimport INFINITY

from fastml._kernels.loop cimport carve
from simd.vector cimport (
    D_LANES,
    count_bits,
    d_at_most,
    d_load,
    d_lowest,
    d_max,
    d_min,
    d_splat,
    lowest_bit,
    round_up,
    vd,
)

cdef struct Variables:
    Py_ssize_t count
    Py_ssize_t* rows    # of X
    Py_ssize_t* places  # in the set that these were taken from
    double* alpha
    double* slope
    double* low
    double* high
    double* rise        # -infinity at the upper bound
    double* fall        # infinity at the lower bound

cdef struct Extremes:
    double top, bottom  # the most slope + rise, and the least slope + fall


cdef inline Py_ssize_t variables_bytes(Py_ssize_t capacity) noexcept nogil:
    return 64 * round_up(capacity + 1, 8)


cdef inline Variables carve_variables(char** memory, Py_ssize_t capacity) noexcept nogil:
    cdef Py_ssize_t n = round_up(capacity + 1, 8)
    cdef double* at = <double*>carve(memory, 64 * n)
    return Variables(
        0, <Py_ssize_t*>at, <Py_ssize_t*>at + n,
        at + 2 * n, at + 3 * n, at + 4 * n, at + 5 * n, at + 6 * n, at + 7 * n,
    )


cdef inline Py_ssize_t n_vectors(Py_ssize_t count) noexcept nogil:
    return (count + D_LANES - 1) // D_LANES


cdef inline void set_alpha(Variables* v, Py_ssize_t i, double alpha, double epsilon) noexcept nogil:
    v.alpha[i] = alpha
    v.rise[i] = -INFINITY if alpha >= v.high[i] else epsilon if alpha < 0 else -epsilon
    v.fall[i] = INFINITY if alpha <= v.low[i] else -epsilon if alpha > 0 else epsilon


cdef inline bint is_free(const Variables* v, Py_ssize_t i) noexcept nogil:
    return v.rise[i] == v.fall[i]


cdef inline void close(Variables* v, Py_ssize_t count) noexcept nogil:
    """Set the count, and fill the last vector with variables that cannot move."""
    cdef Py_ssize_t i
    v.count = count
    for i in range(count, round_up(count, D_LANES)):
        v.slope[i], v.rise[i], v.fall[i] = 0, -INFINITY, INFINITY


cdef inline void take(Variables* part, const Variables* whole, Py_ssize_t count) noexcept nogil:
    """Copy the variables at the first `count` of ``part.places``."""
    cdef Py_ssize_t i, p
    for i in range(count):
        p = part.places[i]
        part.rows[i], part.alpha[i], part.slope[i] = whole.rows[p], whole.alpha[p], whole.slope[p]
        part.low[i], part.high[i] = whole.low[p], whole.high[p]
        part.rise[i], part.fall[i] = whole.rise[p], whole.fall[p]
    close(part, count)


cdef inline Extremes extremes(const Variables* v) noexcept nogil:
    cdef vd top = d_splat(-INFINITY), bottom = d_splat(INFINITY), slope
    cdef Py_ssize_t k
    for k in range(n_vectors(v.count)):
        slope = d_load(v.slope + k * D_LANES)
        top = d_max(slope + d_load(v.rise + k * D_LANES), top)
        bottom = d_min(slope + d_load(v.fall + k * D_LANES), bottom)
    return Extremes(-d_lowest(-top), d_lowest(bottom))


cdef inline unsigned unsettled(const Variables* v, Py_ssize_t i, Extremes ends) noexcept nogil:
    """A bit for each variable, of the vector at i, that would gain by moving with some other."""
    cdef vd slope = d_load(v.slope + i)
    return (
        d_at_most(d_splat(ends.bottom), slope + d_load(v.rise + i))
        | d_at_most(slope + d_load(v.fall + i), d_splat(ends.top))
    )


cdef inline Py_ssize_t append_places(
    Py_ssize_t* places, Py_ssize_t count, Py_ssize_t limit, Py_ssize_t first, unsigned bits
) noexcept nogil:
    while bits and count < limit:
        places[count] = first + lowest_bit(bits)
        bits &= bits - 1
        count += 1
    return count


cdef inline Py_ssize_t append_largest(
    double* keys, Py_ssize_t n_keys, double least, double most,
    Py_ssize_t* places, Py_ssize_t count, Py_ssize_t limit,
) noexcept nogil:
    """Extend `places` towards `limit` with about the largest keys, of those from least to most."""
    cdef Py_ssize_t k, found, before = count, wanted = limit - count
    cdef double middle = least
    cdef int attempt
    # Bisection for a threshold is all vector work, unlike a partial sort.
    for attempt in range(20):
        found = 0
        for k in range(n_vectors(n_keys)):
            found += count_bits(d_at_most(d_splat(middle), d_load(keys + k * D_LANES)))
        if found > wanted:
            least = middle
        else:
            most = middle
            if attempt == 0 or 8 * found >= 7 * wanted:
                least = middle
                break
        middle = 0.5 * (least + most)
    for attempt in range(1 if least == most else 2):
        middle = least if attempt else most
        for k in range(n_vectors(n_keys)):
            count = append_places(
                places, count, limit, k * D_LANES,
                d_at_most(d_splat(middle), d_load(keys + k * D_LANES)),
            )
        for k in range(before, count):
            keys[places[k]] = -INFINITY
    return count
