"""The losses of the engine's objective.py, and their derivatives, at rows' scores."""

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
    d_splat,
    d_sqrt,
    d_store,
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

cdef struct Column:
    const char* values  # uint8, float32 or float64; NULL for all ones
    Py_ssize_t size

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
    cdef Py_ssize_t n_rows, n_scores, chunk
    cdef Column y, weights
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
            _read(self.y, first, count, y)
            if self.pairs is None:
                _block(self, self.kind, first, count, y, False, sums)
            elif self.kind == LOGISTIC:
                _block(self, LOGISTIC, first, count, y, True, sums)
            else:
                _block(self, self.kind, first, count, y, True, sums)
        for k in range(2 * self.n_scores):
            self.sums[start // self.chunk, k // 2, k % 2] = d_sum(sums[k])


cdef Column _column(array):
    if array is None:
        return Column(NULL, 0)
    return Column(<const char*><size_t>array.ctypes.data, array.itemsize)


cdef void _read(Column column, Py_ssize_t first, int count, double* out) noexcept nogil:
    """A block of values as doubles, then zeros to the end of a vector."""
    cdef const uint8_t* small = <const uint8_t*>column.values + first
    cdef const float* floats = <const float*>column.values + first
    cdef const double* doubles = <const double*>column.values + first
    cdef Py_ssize_t size = column.size
    cdef int i
    if size == 0:
        for i in range(count):
            out[i] = 1
    else:
        for i in range(count):
            out[i] = small[i] if size == 1 else floats[i] if size == 4 else doubles[i]
    for i in range(count, round_up(count, D_LANES)):
        out[i] = 0


cdef inline void _block(
    _Pass loop, int kind, Py_ssize_t first, int count, const double* y, bint deriving, vd* sums
) noexcept nogil:
    cdef double weights[BLOCK]
    cdef double gradients[BLOCK]
    cdef double hessians[BLOCK]
    cdef double tops[BLOCK]
    cdef double totals[BLOCK]
    cdef Py_ssize_t k, i
    cdef const double* scores
    cdef float* pairs
    cdef double parameter = loop.parameter
    cdef vd p, own, losses = d_splat(0), one = d_splat(1)
    cdef double* shares = <double*>(sums + 2 * loop.n_scores)
    cdef Terms terms
    _read(loop.weights, first, count, weights)
    if kind == SOFTMAX:
        _exponentiate(loop, first, count, shares, tops, totals)
    for k in range(loop.n_scores):
        scores = &loop.scores[k, first]
        for i from 0 <= i < count by D_LANES:
            if kind == SOFTMAX:
                own = d_if_less(d_abs(d_load(y + i) - d_splat(k)), d_splat(0.5), one, d_splat(0))
                p = d_load(shares + k * BLOCK + i) * d_load(totals + i)
                terms = Terms(own, p - own, p * (one - p))
                if not deriving:
                    terms.value = own * (d_load(tops + i) - _load(scores, i, count))
            elif kind == GIVEN:
                p = d_max(d_splat(0), _load(&loop.hessians[k, first], i, count))
                terms = Terms(p, _load(scores, i, count), p)
            else:
                terms = _terms(kind, parameter, d_load(y + i), _load(scores, i, count))
            if deriving:
                prefetch(&loop.pairs[k, first + i])
                d_store(gradients + i, terms.gradient)
                d_store(hessians + i, terms.hessian)
            else:
                losses = losses + _weighted(terms.value, d_load(weights + i))
        if deriving:
            pairs = <float*>&loop.pairs[k, first]
            _keep(loop, pairs, count, gradients, hessians, weights, sums + 2 * k)
    sums[0] = sums[0] + losses


cdef inline vd _load(const double* values, Py_ssize_t i, int count) noexcept nogil:
    prefetch(values + i + BLOCK)
    return d_load(values + i) if i + D_LANES <= count else d_load_first(values + i, count - i)


cdef inline vd _weighted(vd term, vd weight) noexcept nogil:
    """A row of no weight adds nothing, even if its term is not finite."""
    return d_if_less(d_splat(0), weight, term * weight, d_splat(0))


cdef inline void _keep(
    _Pass loop, float* pairs, int count, const double* gradients, const double* hessians,
    const double* weights, vd* sums,
) noexcept nogil:
    cdef vd g, h, g_factor = d_splat(loop.g_factor), h_factor = d_splat(loop.h_factor)
    cdef vd g_sum = sums[0], h_sum = sums[1]
    cdef Py_ssize_t i
    for i from 0 <= i < count by D_LANES:
        g = _weighted(d_load(gradients + i), d_load(weights + i) * g_factor)
        h = _weighted(d_load(hessians + i), d_load(weights + i) * h_factor)
        g_sum, h_sum = g_sum + d_abs(g), h_sum + h
        d_store_floats(pairs + 2 * i, d_zip_low(g, h))
        d_store_floats(pairs + 2 * i + D_LANES, d_zip_high(g, h))
    sums[0], sums[1] = g_sum, h_sum


cdef inline void _exponentiate(
    _Pass loop, Py_ssize_t first, int count, double* shares, double* tops, double* totals
) noexcept nogil:
    """Write the softmax's numerators, the log of each row's denominator, and its inverse."""
    cdef const double* scores
    cdef Py_ssize_t i, k
    cdef vd share
    for i in range(BLOCK):
        tops[i], totals[i] = -INFINITY, 0
    for k in range(loop.n_scores):
        scores = &loop.scores[k, first]
        for i from 0 <= i < count by D_LANES:
            d_store(tops + i, d_max(d_load(tops + i), _load(scores, i, count)))
    for k in range(loop.n_scores):
        scores = &loop.scores[k, first]
        for i from 0 <= i < count by D_LANES:
            share = d_exp(_load(scores, i, count) - d_load(tops + i))
            d_store(shares + k * BLOCK + i, share)
            d_store(totals + i, d_load(totals + i) + share)
    for i from 0 <= i < count by D_LANES:
        d_store(tops + i, d_load(tops + i) + d_log(d_load(totals + i)))
        d_store(totals + i, d_splat(1) / d_load(totals + i))


def sum_terms(
    int kind, double parameter, y, weights, scores, hessians, pairs, factors, int threads
):
    """Write each row's gradient and Hessian, times its weight and `factors`, as two floats.

    Return each score's sums of the gradients' sizes and of the Hessians. Without `pairs`, the
    first of those is the sum of the losses instead. The rows of `pairs` end in a spare vector.
    `y` and `weights` are contiguous uint8, float32 or float64. GIVEN takes gradients in place of
    `scores`.
    """
    cdef _Pass loop = _Pass()
    loop.kind, loop.parameter = kind, parameter
    loop.y, loop.weights = _column(y), _column(weights)
    loop.scores, loop.hessians, loop.pairs = scores, hessians, pairs
    loop.n_scores, loop.n_rows = scores.shape
    loop.g_factor, loop.h_factor = factors
    loop.chunk = round_up(max(loop.n_rows // MOST_CHUNKS, 1 + 16383 // loop.n_scores), BLOCK)
    loop.sums = sums = np.empty(((loop.n_rows - 1) // loop.chunk + 1, loop.n_scores, 2))
    loop.reserve(threads, loop.n_scores * (2 * sizeof(vd) + 8 * BLOCK))
    loop.execute(loop.n_rows, loop.chunk, threads)
    return sums.sum(axis=0)
