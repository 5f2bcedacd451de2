# Weights on which a penalised, averaged step touches only the row's stored columns.
#
# The weights are `scale` times `stored`, so the L2 penalty changes one number. Their sum over the
# averaged steps is `scale_sum * stored - lag`, so a step that adds d to `stored` adds
# `scale_sum * d` to `lag`. The L1 penalty is Tsuruoka, Tsujii and Ananiadou's (2009): `charged` is
# how far it could have moved any weight, and `paid` how far it has moved each one.
#
# Each vd holds a value for each of D_LANES models if `lanes`, and otherwise one model's, repeated.

from linear.updates cimport Row, add, column_of, dot, lanes_add, lanes_dot, value_of, values_from
from simd.vector cimport (
    D_LANES,
    d_abs,
    d_first,
    d_if_less,
    d_load,
    d_madd,
    d_max,
    d_min,
    d_splat,
    d_store,
    d_sum,
    vd,
)


cdef struct Weights:
    double* stored
    double* lag  # NULL without averaging
    double* paid  # NULL without an L1 penalty
    Py_ssize_t size
    vd scale, scale_sum, charged
    vd squares, absolutes  # the sums of those of `stored`


cdef inline vd stored_product(const Weights* w, Row x, bint lanes) noexcept nogil:
    return lanes_dot(x, w.stored, D_LANES) if lanes else d_splat(dot(x, w.stored))


cdef inline void fold_scale(Weights* w) noexcept nogil:
    """Bring the scale back to 1, before it is small enough to cost the average its digits."""
    cdef Py_ssize_t i
    cdef vd stored
    for i from 0 <= i < w.size by D_LANES:
        stored = d_load(w.stored + i)
        d_store(w.stored + i, stored * w.scale)
        if w.lag != NULL:
            d_store(w.lag + i, d_load(w.lag + i) - w.scale_sum * stored)
    w.squares, w.absolutes = w.squares * w.scale * w.scale, w.absolutes * w.scale
    w.scale, w.scale_sum = d_splat(1), d_splat(0)


cdef inline void add_row(Weights* w, Row x, vd factor, bint lanes) noexcept nogil:
    """stored += factor * x. The caller, who has their product, updates `squares`."""
    if lanes:
        lanes_add(x, factor, w.stored, D_LANES)
    else:
        add(x, factor, w.stored)
    if w.lag != NULL and lanes:
        lanes_add(x, factor * w.scale_sum, w.lag, D_LANES)
    elif w.lag != NULL:
        add(x, factor * w.scale_sum, w.lag)


cdef inline vd _read(const double* at, bint alone) noexcept nogil:
    return d_splat(at[0]) if alone else d_load(at)


cdef inline void _write(double* at, vd value, bint alone) noexcept nogil:
    if alone:
        at[0] = d_first(value)
    else:
        d_store(at, value)


cdef inline void add_row_and_clip(Weights* w, Row x, vd factor, bint lanes) noexcept nogil:
    """stored += factor * x. Then each weight touched pays what it owes, but stops at zero."""
    cdef bint across = not lanes and not x.sparse, alone = not lanes and x.sparse
    cdef vd zero = d_splat(0), inverse = d_splat(1) / w.scale, squares = zero, absolutes = zero
    cdef vd old, moved, new, paid, down, up
    cdef Py_ssize_t i, at, stride = D_LANES if across else 1
    for i from 0 <= i < x.count by stride:
        if x.sparse and value_of(x, i) == 0:
            continue
        at = column_of(x, i) * (D_LANES if lanes else 1)
        old, paid = _read(w.stored + at, alone), _read(w.paid + at, alone)
        moved = d_madd(values_from(x, i) if across else d_splat(value_of(x, i)), factor, old)
        down = d_max(zero, moved - (w.charged + paid) * inverse)
        up = d_min(zero, moved + (w.charged - paid) * inverse)
        new = d_if_less(zero, moved, down, d_if_less(moved, zero, up, moved))
        _write(w.stored + at, new, alone)
        _write(w.paid + at, d_madd(w.scale, new - moved, paid), alone)
        if w.lag != NULL:
            _write(w.lag + at, d_madd(w.scale_sum, new - old, _read(w.lag + at, alone)), alone)
        squares += (new - old) * (new + old)
        absolutes += d_abs(new) - d_abs(old)
    w.squares += d_splat(d_sum(squares)) if across else squares
    w.absolutes += d_splat(d_sum(absolutes)) if across else absolutes
