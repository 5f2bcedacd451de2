# What each column adds to a distance, and the exact distance between one pair of rows.
#
# Distances are summed in float64 from differences. A "reduced" distance is that sum before its
# root is taken. Rows up to NARROW wide are summed column by column on every route, so the k-d
# tree, the screen and the scan agree to the bit, and settle ties alike.

from cython cimport floating
from libc.float cimport DBL_EPSILON
from libc.math cimport fabs, pow, sqrt

from fastml._kernels.rows cimport Rows
from simd.vector cimport (
    D_LANES,
    d_abs,
    d_if_less,
    d_load,
    d_madd,
    d_max,
    d_min,
    d_splat,
    d_sqrt,
    d_store,
    d_sum,
    d_widen,
    madd,
    vd,
)


# fastml._distance.terms.Term has the same values.
cdef enum Term:
    SQUARE = 0
    ABSOLUTE = 1
    MAXIMUM = 2
    POWER = 3
    UNEQUAL = 4
    PRODUCT = 5
    PRESENT_SQUARE = 6  # SQUARE, where neither value is NaN

cdef enum:
    NARROW = 16
    # A sum that cancellation has shrunk by more than this is redone from differences.
    CANCELLATION = 256


cdef inline vd _raised(vd base, double power) noexcept nogil:
    cdef double lanes[D_LANES]
    cdef vd result
    cdef int i, _, halves = <int>min(2 * power, 64.0)
    if halves == 2 * power:
        result = d_sqrt(base) if halves % 2 else d_splat(1)
        for _ in range(halves // 2):
            result = result * base
        return result
    d_store(lanes, base)
    for i in range(D_LANES):
        lanes[i] = pow(lanes[i], power)
    return d_load(lanes)


cdef inline vd add_term(Term term, vd total, vd a, vd b) noexcept nogil:
    cdef vd gap = a - b
    if term == SQUARE:
        return d_madd(gap, gap, total)
    if term == ABSOLUTE:
        return total + d_abs(gap)
    if term == MAXIMUM:
        return d_max(total, d_abs(gap))
    if term == UNEQUAL:
        return d_if_less(d_splat(0), d_abs(gap), total + d_splat(1), total)
    if term == PRODUCT:
        return d_madd(a, b, total)
    return total + d_max(gap * gap, d_splat(0))


cdef inline vd add_column(
    Term term, const double* power, Py_ssize_t column, vd total, vd a, vd b
) noexcept nogil:
    """`add_term`, or for POWER a weighted power. `power` has the exponent, then the weights."""
    if term == POWER:
        return total + d_splat(power[1 + column]) * _raised(d_abs(a - b), power[0])
    return add_term(term, total, a, b)


cdef inline double scalar_term(Term term, double power, double gap) noexcept nogil:
    if term == SQUARE or term == PRODUCT:
        return gap * gap
    if term == UNEQUAL:
        return gap != 0
    if term == POWER:
        return pow(fabs(gap), power)
    return fabs(gap)


cdef inline double pair_sum(
    Term term, const double* a, const floating* b, Py_ssize_t width
) noexcept nogil:
    """The sum of SQUARE or PRODUCT terms over two dense rows."""
    cdef vd sums[4]
    cdef double total = 0
    cdef Py_ssize_t j = 0
    cdef int v
    if width > NARROW:
        for v in range(4):
            sums[v] = d_splat(0)
        while j + 4 * D_LANES <= width:
            for v in range(4):
                sums[v] = add_term(term, sums[v], d_load(a + j), d_widen(b + j))
                j += D_LANES
        while j + D_LANES <= width:
            sums[0] = add_term(term, sums[0], d_load(a + j), d_widen(b + j))
            j += D_LANES
        total = d_sum((sums[0] + sums[1]) + (sums[2] + sums[3]))
    while j < width:
        if term == PRODUCT:
            total = madd(a[j], b[j], total)
        else:
            total = madd(a[j] - b[j], a[j] - b[j], total)
        j += 1
    return total


cdef inline double row_sum(Term term, const double* point, Rows X, Py_ssize_t row) noexcept nogil:
    """`pair_sum` of a point and a row of dense X."""
    if X.single:
        return pair_sum(term, point, X.floats + row * X.width, X.width)
    return pair_sum(term, point, X.doubles + row * X.width, X.width)


cdef inline double inverse_norm(double squared_norm) noexcept nogil:
    """Zero for a row of zeros, which puts it at cosine distance 1 from every row."""
    return 1 / sqrt(squared_norm) if squared_norm > 0 else 0


cdef inline double cosine_distance(double product, double inverse_norms) noexcept nogil:
    """Parallel rows are at exactly 0, whichever way their norms were rounded."""
    cdef double distance = 1 - product * inverse_norms
    return 0 if distance < 4 * DBL_EPSILON else min(distance, 2.0)


cdef inline vd cosine_distances(vd products, vd inverse_norms) noexcept nogil:
    cdef vd distances = d_splat(1) - products * inverse_norms
    return d_if_less(distances, d_splat(4 * DBL_EPSILON), d_splat(0), d_min(distances, d_splat(2)))
