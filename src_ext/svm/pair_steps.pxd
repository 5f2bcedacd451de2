# Sequential minimal optimisation of a few variables whose whole kernel matrix is at hand.
#
# A step raises the variable with the steepest slope, and lowers the partner that gains most.

from libc.math cimport INFINITY

from simd.vector cimport (
    D_LANES,
    d_if_less,
    d_load,
    d_load_floats,
    d_lowest,
    d_madd,
    d_max,
    d_min,
    d_splat,
    d_store,
    vd,
)
from svm.variables cimport Extremes, Variables, n_vectors, set_alpha


cdef extern from *:
    # Stands in for the curvature where there is none, so that the step runs to a bound.
    const double FLAT "1e-150"


cdef inline Py_ssize_t _place_of(double largest, vd values, vd starts) noexcept nogil:
    """The place of the largest value, from each lane's own largest and where its vector starts."""
    cdef double[8] lanes = [0, 1, 2, 3, 4, 5, 6, 7]
    return <Py_ssize_t>d_lowest(
        d_if_less(values, d_splat(largest), d_splat(INFINITY), starts + d_load(lanes))
    )


cdef inline Py_ssize_t _advance(
    Variables v, const float* raised, const float* lowered, double step, Extremes* ends
) noexcept nogil:
    """Update the slopes for a step, and return the variable to raise next."""
    cdef vd top = d_splat(-INFINITY), bottom = d_splat(INFINITY), start = d_splat(0)
    cdef vd slope, rising, where = start
    cdef Py_ssize_t i, k
    for k in range(n_vectors(v.count)):
        i = k * D_LANES
        slope = d_load_floats(lowered + i) - d_load_floats(raised + i)
        slope = d_madd(slope, d_splat(step), d_load(v.slope + i))
        d_store(v.slope + i, slope)
        rising = slope + d_load(v.rise + i)
        where = d_if_less(top, rising, start, where)
        top = d_max(rising, top)
        bottom = d_min(slope + d_load(v.fall + i), bottom)
        start = start + d_splat(D_LANES)
    ends.top, ends.bottom = -d_lowest(-top), d_lowest(bottom)
    return _place_of(ends.top, top, where)


cdef inline Py_ssize_t _partner(
    Variables v, const float* row, const double* diagonal, double own, double top
) noexcept nogil:
    cdef vd best = d_splat(0), start = d_splat(0), where = d_splat(0), gain, bend
    cdef Py_ssize_t i, k
    for k in range(n_vectors(v.count)):
        i = k * D_LANES
        gain = d_max(d_splat(top) - (d_load(v.slope + i) + d_load(v.fall + i)), d_splat(0))
        bend = d_madd(d_load_floats(row + i), d_splat(-2), d_load(diagonal + i) + d_splat(own))
        gain = gain * gain / d_max(bend, d_splat(FLAT))
        where = d_if_less(best, gain, start, where)
        best = d_max(gain, best)
        start = start + d_splat(D_LANES)
    return _place_of(-d_lowest(-best), best, where)


cdef inline Py_ssize_t take_steps(
    Variables v, const float* block, Py_ssize_t stride, double* diagonal,
    double epsilon, double tolerance, Py_ssize_t limit,
) noexcept nogil:
    """Step until the extremes are within the tolerance, and return the number of steps."""
    cdef Py_ssize_t i, j, steps = 0
    cdef Extremes ends
    cdef double step, ceiling, floor, raised, lowered
    for i in range(v.count):
        diagonal[i] = block[i * stride + i]
    i = _advance(v, block, block, 0, &ends)
    while ends.top - ends.bottom >= tolerance and steps < limit:
        j = _partner(v, block + i * stride, diagonal, diagonal[i], ends.top)
        step = ends.top - (v.slope[j] + v.fall[j])
        step /= max(diagonal[i] + diagonal[j] - 2.0 * block[i * stride + j], FLAT)
        # The objective has a corner at 0, so a step stops there.
        ceiling = 0 if v.alpha[i] < 0 else v.high[i]
        floor = 0 if v.alpha[j] > 0 else v.low[j]
        step = min(step, ceiling - v.alpha[i], v.alpha[j] - floor)
        raised = ceiling if step >= ceiling - v.alpha[i] else v.alpha[i] + step
        lowered = floor if step >= v.alpha[j] - floor else v.alpha[j] - step
        if not 0 < step < INFINITY or (raised == v.alpha[i] and lowered == v.alpha[j]):
            break
        set_alpha(&v, i, raised, epsilon)
        set_alpha(&v, j, lowered, epsilon)
        i = _advance(v, block + i * stride, block + j * stride, step, &ends)
        steps += 1
    return steps
