"""The Box-Cox and Yeo-Johnson curves, in a form that keeps the digits of offset columns.

Each side of zero has its own curve: ``level + gain * expm1(power * v) / power``, with
``v = log((c + |x|) / (c + pivot))``. The constant c is 0 for Box-Cox and 1 for Yeo-Johnson.
"""

from libc.math cimport NAN

from fastml._kernels.loop cimport Loop
from simd.elementary cimport d_exp, d_expm1, d_log, d_log1p
from simd.vector cimport (
    D_LANES,
    d_abs,
    d_at_most,
    d_if_less,
    d_load,
    d_madd,
    d_max,
    d_min,
    d_splat,
    d_store,
    d_sum,
    d_widen_first,
    vd,
)

import numpy as np


cdef enum:
    BLOCK = 64
    CHUNK = 1 << 13

cpdef enum Direction:
    LOGARITHMS  # v alone, with the sign of x
    FORWARD
    INVERSE

cdef struct Side:
    double power, pivot, gain, level

cdef struct Curve:
    Side above, below
    double middle  # the curve's value at 0


cdef inline vd _pick(vd x, vd border, double below, double above) noexcept nogil:
    return d_if_less(x, border, d_splat(below), d_splat(above))


cdef inline double _not_zero(double power) noexcept nogil:
    """A power so small that the curve is the logarithm, which is its limit at 0."""
    return power if power else 1e-30


cdef inline vd _forward(vd x, Curve curve, vd c, bint logarithms) noexcept nogil:
    cdef vd zero = d_splat(0), most = d_splat(1e307)
    cdef vd pivot = _pick(x, zero, curve.below.pivot, curve.above.pivot)
    cdef vd excess = d_min(most, (d_abs(x) - pivot) / (c + pivot))
    cdef vd v = d_log1p(excess), ratio
    if d_at_most(excess, d_splat(-0.5)):
        ratio = d_max(d_splat(1e-307), (c + d_abs(x)) / (c + pivot))
        v = d_if_less(excess, d_splat(-0.5), d_log(ratio), v)
    if logarithms:
        return d_if_less(x, zero, -v, v)
    cdef vd power = _pick(x, zero, curve.below.power, curve.above.power)
    return d_madd(d_expm1(power * v) / power, _pick(x, zero, curve.below.gain, curve.above.gain),
                  _pick(x, zero, curve.below.level, curve.above.level))


cdef inline vd _inverse(vd y, Curve curve, vd c) noexcept nogil:
    cdef vd middle = d_splat(curve.middle)
    cdef vd power = _pick(y, middle, curve.below.power, curve.above.power)
    cdef vd pivot = _pick(y, middle, curve.below.pivot, curve.above.pivot)
    cdef vd excess = power * ((y - _pick(y, middle, curve.below.level, curve.above.level))
                              / _pick(y, middle, curve.below.gain, curve.above.gain))
    cdef vd v = d_log1p(d_min(d_splat(1e307), excess)) / power
    cdef vd size = d_madd(d_expm1(v), c + pivot, pivot)
    if d_at_most(v, d_splat(-1)):
        size = d_if_less(v, d_splat(-1), d_madd(d_exp(v), c + pivot, -c), size)
    size = d_if_less(d_splat(-1), excess, size, d_splat(NAN))
    return d_if_less(y, middle, -size, size)


cdef struct Strided:
    char* start
    Py_ssize_t down, across
    bint single


cdef Strided _strided(array):
    return Strided(
        <char*><size_t>array.ctypes.data, array.strides[0], array.strides[1], array.itemsize == 4
    )


cdef class _Bend(Loop):
    cdef Strided source, target
    cdef const Curve* curves
    cdef Py_ssize_t width
    cdef Direction direction
    cdef double c

    cdef void run(self, Py_ssize_t start, Py_ssize_t stop, int thread) noexcept nogil:
        cdef double* values = <double*>self.scratch(thread)
        cdef Strided source = self.source, target = self.target
        cdef Py_ssize_t top, i, j, count
        cdef char* at
        for top from start <= top < stop by BLOCK:
            count = min(<Py_ssize_t>BLOCK, stop - top)
            for j in range(self.width):
                for i in range(count):
                    at = source.start + (top + i) * source.down + j * source.across
                    values[i] = (<float*>at)[0] if source.single else (<double*>at)[0]
                self.bend(values, count, self.curves[j])
                for i in range(count):
                    at = target.start + (top + i) * target.down + j * target.across
                    if target.single:
                        (<float*>at)[0] = <float>values[i]
                    else:
                        (<double*>at)[0] = values[i]

    cdef void bend(self, double* values, Py_ssize_t count, Curve curve) noexcept nogil:
        cdef vd c = d_splat(self.c)
        cdef Py_ssize_t i
        cdef Direction direction = self.direction
        curve.above.power = _not_zero(curve.above.power)
        curve.below.power = _not_zero(curve.below.power)
        for i from 0 <= i < count by D_LANES:
            if direction == INVERSE:
                d_store(values + i, _inverse(d_load(values + i), curve, c))
            else:
                d_store(values + i, _forward(d_load(values + i), curve, c, direction == LOGARITHMS))


def bend(X, out, const double[:, ::1] curves, double c, Direction direction, int threads):
    """Write X through a `Curve` for each column. Both arrays are floats, of any layout."""
    cdef _Bend loop = _Bend()
    loop.source, loop.target, loop.width = _strided(X), _strided(out), X.shape[1]
    loop.curves, loop.c, loop.direction = <const Curve*>&curves[0, 0], c, direction
    loop.reserve(threads, 8 * BLOCK)
    loop.execute(X.shape[0], BLOCK * (1 + CHUNK // BLOCK // loop.width), threads)


cdef class Spread(Loop):
    """The moments of the curves of unit gain, at any powers, over one column's signed v."""

    cdef const double[::1] logs
    cdef double[:, ::1] sums
    cdef double centre, above, below
    cdef int threads

    def __init__(self, logs, double centre, int threads):
        """Values are summed about the curve's value at `centre`, which should be the mean v."""
        self.logs, self.centre, self.threads = logs, centre, threads
        self.sums = np.empty(((len(logs) + CHUNK - 1) // CHUNK, 2))

    cdef void run(self, Py_ssize_t start, Py_ssize_t stop, int thread) noexcept nogil:
        cdef const double* logs = &self.logs[0]
        cdef double above = self.above, below = self.below
        cdef vd shift = _unit_curve(d_splat(self.centre), above, below)
        cdef vd gap, gaps = d_splat(0), squares = d_splat(0)
        cdef double tail[D_LANES]
        cdef Py_ssize_t i, whole = stop - (stop - start) % D_LANES
        for i from start <= i < whole by D_LANES:
            gap = _unit_curve(d_load(logs + i), above, below) - shift
            gaps += gap
            squares = d_madd(gap, gap, squares)
        d_store(tail, _unit_curve(d_widen_first(logs + whole, stop - whole), above, below) - shift)
        gap = d_widen_first(&tail[0], stop - whole)
        self.sums[start // CHUNK, 0] = d_sum(gaps + gap)
        self.sums[start // CHUNK, 1] = d_sum(d_madd(gap, gap, squares))

    def moments(self, double above, double below):
        """The mean and the variance, with these powers where v is above and below 0."""
        cdef double gaps = 0, squares = 0
        cdef double shift[D_LANES]
        cdef Py_ssize_t chunk, count = self.logs.shape[0]
        self.above, self.below = _not_zero(above), _not_zero(below)
        self.execute(count, CHUNK, self.threads)
        for chunk in range(self.sums.shape[0]):
            gaps += self.sums[chunk, 0] / count
            squares += self.sums[chunk, 1] / count
        d_store(shift, _unit_curve(d_splat(self.centre), self.above, self.below))
        return shift[0] + gaps, squares - gaps * gaps


cdef inline vd _unit_curve(vd v, double above, double below) noexcept nogil:
    cdef vd zero = d_splat(0)
    return d_expm1(v * _pick(v, zero, -below, above)) * _pick(v, zero, -1 / below, 1 / above)
