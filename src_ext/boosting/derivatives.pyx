"""The losses of fastml/ensemble/_boosting/objective.py, and their derivatives, at rows' scores."""

cimport cython
from libc.math cimport INFINITY
from libc.stdint cimport uint8_t, uint64_t

import numpy as np

from fastml._kernels.loop cimport Loop
from simd.elementary cimport d_exp, d_log, d_log1p
from simd.vector cimport (
    D_LANES,
    d_abs,
    d_if_less,
    d_load,
    d_load_first,
    d_max,
    d_running_sum,
    d_splat,
    d_sqrt,
    d_store_floats,
    d_sum,
    d_zip_high,
    d_zip_low,
    prefetch,
    round_up,
    vd,
)


# In the order of `LOSSES`.
cdef enum:
    SQUARED_ERROR
    ABSOLUTE_ERROR
    QUANTILE
    PSEUDO_HUBER
    POISSON
    GAMMA
    TWEEDIE
    LOGISTIC
    SOFTMAX
    GIVEN

cdef enum:
    BLOCK = 256
    MOST_CHUNKS = 256

cdef struct Terms:
    vd value, gradient, hessian


cdef inline Terms _terms(int kind, double parameter, vd y, vd score) noexcept nogil:
    cdef vd zero = d_splat(0), one = d_splat(1), p = d_splat(parameter), error = score - y
    cdef vd a, b, likely
    if kind == LOGISTIC:
        a = d_exp(-d_abs(score))
        likely = one / (one + a)
        b = a * likely
        # Both probabilities keep their digits, however near to 0 one is.
        return Terms(
            d_log1p(a) + d_max(score, zero) - y * score,
            d_if_less(score, zero, b - y, (one - y) - b),
            b * likely,
        )
    if kind == SQUARED_ERROR:
        return Terms(d_splat(0.5) * error * error, error, one)
    if kind == ABSOLUTE_ERROR:
        return Terms(d_abs(error), d_if_less(zero, error, one, -one), one)
    if kind == QUANTILE:
        a = d_if_less(zero, error, one - p, -p)
        return Terms(a * error, a, one)
    if kind == PSEUDO_HUBER:
        b = error / p
        a = d_sqrt(one + b * b)
        return Terms(error * error / (a + one), error / a, one / (a * a * a))
    if kind == POISSON:
        a = d_exp(score)
        return Terms(a - y * score, a - y, a)
    if kind == GAMMA:
        a = y * d_exp(-score)
        return Terms(score + a, one - a, a)
    p = one - p
    a, b = d_exp((one + p) * score), y * d_exp(p * score)
    return Terms(a / (one + p) - b / p, a - b, (one + p) * a - p * b)


@cython.final
cdef class _Pass(Loop):
    cdef int kind
    cdef double parameter, g_factor, h_factor
    cdef Py_ssize_t n_rows, n_scores, chunk, y_size
    cdef const char* y
    cdef const double[::1] weights
    cdef const double[:, ::1] scores, hessians  # or given gradients and Hessians
    cdef uint64_t[:, ::1] pairs  # None, to sum the losses instead
    cdef double[:, :, ::1] sums

    cdef void run(self, Py_ssize_t start, Py_ssize_t stop, int thread) noexcept nogil:
        cdef double y[BLOCK]
        cdef vd* sums = <vd*>self.scratch(thread)
        cdef Py_ssize_t k, first, count
        for k in range(2 * self.n_scores):
            sums[k] = d_splat(0)
        for first from start <= first < stop by BLOCK:
            count = min(stop - first, <Py_ssize_t>BLOCK)
            _read_targets(self, first, count, y)
            if self.pairs is None:
                _block(self, first, count, y, False, sums)
            else:
                _block(self, first, count, y, True, sums)
        for k in range(2 * self.n_scores):
            self.sums[start // self.chunk, k // 2, k % 2] = d_sum(sums[k])


cdef inline void _read_targets(_Pass loop, Py_ssize_t first, int count, double* y) noexcept nogil:
    cdef const uint8_t* small = <const uint8_t*>loop.y + first
    cdef const float* floats = <const float*>loop.y + first
    cdef const double* doubles = <const double*>loop.y + first
    cdef Py_ssize_t size = loop.y_size
    cdef int i
    for i in range(count):
        y[i] = small[i] if size == 1 else floats[i] if size == 4 else doubles[i]
    for i in range(count, round_up(count, D_LANES)):
        y[i] = 0


cdef inline void _block(
    _Pass loop, Py_ssize_t first, int count, const double* y, bint deriving, vd* sums
) noexcept nogil:
    cdef vd weight, score, zero = d_splat(0), lane = d_running_sum(d_splat(1))
    cdef Py_ssize_t k, row
    cdef int i, lanes, kind = loop.kind
    cdef Terms terms
    for i from 0 <= i < count by D_LANES:
        row, lanes = first + i, min(count - i, <int>D_LANES)
        if loop.weights is None:
            weight = d_if_less(d_splat(count - i), lane, zero, d_splat(1))
        else:
            weight = d_load_first(&loop.weights[row], lanes)
        if kind == SOFTMAX:
            _softmax(loop, row, lanes, d_load(y + i), weight, deriving, sums)
        elif kind == GIVEN:
            for k in range(loop.n_scores):
                terms.gradient = d_load_first(&loop.scores[k, row], lanes)
                terms.hessian = d_max(zero, d_load_first(&loop.hessians[k, row], lanes))
                _keep(loop, k, row, terms.gradient, terms.hessian, weight, sums)
        else:
            prefetch(&loop.scores[0, row + BLOCK])
            score = d_load_first(&loop.scores[0, row], lanes)
            terms = _terms(kind, loop.parameter, d_load(y + i), score)
            if deriving:
                _keep(loop, 0, row, terms.gradient, terms.hessian, weight, sums)
            else:
                sums[0] = sums[0] + _weighted(terms.value, weight)


cdef inline vd _weighted(vd term, vd weight) noexcept nogil:
    """A row of no weight adds nothing, even if its term is not finite."""
    return d_if_less(d_splat(0), weight, term * weight, d_splat(0))


cdef inline void _keep(
    _Pass loop, Py_ssize_t k, Py_ssize_t row, vd gradient, vd hessian, vd weight, vd* sums
) noexcept nogil:
    cdef vd g = _weighted(gradient, weight * d_splat(loop.g_factor))
    cdef vd h = _weighted(hessian, weight * d_splat(loop.h_factor))
    cdef float* out = <float*>&loop.pairs[k, row]
    prefetch(out + 2 * (BLOCK if loop.n_scores == 1 else 32))
    sums[2 * k], sums[2 * k + 1] = sums[2 * k] + d_abs(g), sums[2 * k + 1] + h
    d_store_floats(out, d_zip_low(g, h))
    d_store_floats(out + D_LANES, d_zip_high(g, h))


cdef inline void _softmax(
    _Pass loop, Py_ssize_t row, int lanes, vd y, vd weight, bint deriving, vd* sums
) noexcept nogil:
    cdef vd* shares = sums + 2 * loop.n_scores
    cdef vd zero = d_splat(0), one = d_splat(1), half = d_splat(0.5)
    cdef vd top = d_splat(-INFINITY), total = zero, own = zero, p
    cdef Py_ssize_t k
    for k in range(loop.n_scores):
        prefetch(&loop.scores[k, row + 32])
        shares[k] = d_load_first(&loop.scores[k, row], lanes)
        top = d_max(top, shares[k])
    for k in range(loop.n_scores):
        own = d_if_less(d_abs(y - d_splat(k)), half, shares[k], own)
        shares[k] = d_exp(shares[k] - top)
        total = total + shares[k]
    if not deriving:
        sums[0] = sums[0] + _weighted(d_log(total) + (top - own), weight)
        return
    total = one / total
    for k in range(loop.n_scores):
        p = shares[k] * total
        _keep(
            loop, k, row, d_if_less(d_abs(y - d_splat(k)), half, p - one, p), p * (one - p), weight,
            sums,
        )


def sum_terms(
    int kind, double parameter, y, weights, scores, hessians, pairs, factors, int threads
):
    """Write each row's gradient and Hessian, times its weight and `factors`, as two floats.

    Return each score's sums of the gradients' sizes and of the Hessians. Without `pairs`, the
    first of those is the sum of the losses instead. The rows of `pairs` end in a spare vector.
    `y` is uint8, float32 or float64. GIVEN takes gradients in place of `scores`.
    """
    cdef _Pass loop = _Pass()
    loop.kind, loop.parameter, loop.weights = kind, parameter, weights
    loop.y, loop.y_size = <const char*><size_t>y.ctypes.data, y.itemsize
    loop.scores, loop.hessians, loop.pairs = scores, hessians, pairs
    loop.n_scores, loop.n_rows = scores.shape
    loop.g_factor, loop.h_factor = factors
    loop.chunk = round_up(max(loop.n_rows // MOST_CHUNKS, 1 + 16384 // loop.n_scores), BLOCK)
    loop.sums = sums = np.empty(((loop.n_rows - 1) // loop.chunk + 1, loop.n_scores, 2))
    loop.reserve(threads, 3 * loop.n_scores * sizeof(vd))
    loop.execute(loop.n_rows, loop.chunk, threads)
    return sums.sum(axis=0)
