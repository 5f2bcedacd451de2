"""A linear model's summed log loss, its gradient and each row's curvature, in one pass.

Dense rows are centred into a block that stays in the cache for both products. Each segment of the
rows sums a gradient of its own. Matrices have a row for each column of X, then the intercept's.
"""

from cython cimport floating
from libc.math cimport INFINITY
from libc.string cimport memcpy, memset

from fastml._kernels.loop cimport Loop, carve
from fastml._kernels.rows cimport Rows, row_address
from linear.losses cimport VectorTerms, logistic_terms, softmax
from linear.tiles cimport TILE_HEIGHT, add_product
from simd.elementary cimport d_log
from simd.vector cimport (
    D_LANES,
    d_load,
    d_load_first,
    d_madd,
    d_max,
    d_splat,
    d_store,
    d_sum,
    d_transpose,
    d_widen,
    d_widen_first,
    madd,
    prefetch,
    round_up,
    vd,
)

import numpy as np


cdef enum:
    DEPTH = 64  # the most rows in a block

# Curvatures are kept above this, so that a row that is badly wrong still bounds a Newton step.
cdef double FLOOR = 1e-14


cdef inline void _pack(
    const floating* X, Py_ssize_t count, Py_ssize_t width, const double* centre,
    double* block, Py_ssize_t pitch,
) noexcept nogil:
    """`centre` ends with -1, which turns the zero after each row into the intercept's 1."""
    cdef Py_ssize_t i, j, whole = width - width % D_LANES
    cdef int rest = width % D_LANES
    for i in range(count):
        for j from 0 <= j < whole by D_LANES:
            d_store(block + j, d_widen(X + j) - d_load(centre + j))
        d_store(block + whole, d_widen_first(X + whole, rest) - d_load(centre + whole))
        X += width
        block += pitch


cdef inline void _score_block(
    const double* block, Py_ssize_t count, Py_ssize_t pitch, const double* coef, double* scores,
    const char* ahead, Py_ssize_t step,
) noexcept nogil:
    cdef vd sums[D_LANES]
    cdef Py_ssize_t i, j
    cdef int r
    for i from 0 <= i < count by D_LANES:
        for r in range(D_LANES):
            sums[r] = d_splat(0)
        for j from 0 <= j < pitch by D_LANES:
            for r in range(D_LANES):
                sums[r] = d_madd(d_load(block + (i + r) * pitch + j), d_load(coef + j), sums[r])
                if r % 2:
                    prefetch(ahead)
                    ahead += step
        d_transpose(sums)
        for r in range(1, D_LANES):
            sums[0] += sums[r]
        d_store(scores + i, sums[0])


cdef inline void _add_block(
    const double* block, Py_ssize_t count, Py_ssize_t pitch, const double* slopes, double* total,
    const char* ahead, Py_ssize_t step,
) noexcept nogil:
    cdef vd sums[8]
    cdef Py_ssize_t i, j
    cdef int r
    for j from 0 <= j < pitch by D_LANES:
        for r in range(8):
            sums[r] = d_splat(0)
        for i from 0 <= i < count by 8:
            for r in range(8):
                sums[r] = d_madd(
                    d_load(block + (i + r) * pitch + j), d_splat(slopes[i + r]), sums[r]
                )
                if r % 2:
                    prefetch(ahead)
                    ahead += step
        for r in range(1, 8):
            sums[0] += sums[r]
        d_store(total + j, d_load(total + j) + sums[0])


cdef inline void _score_sparse(
    Rows X, const floating* values, Py_ssize_t row, const double* coef, Py_ssize_t span, double* out
) noexcept nogil:
    cdef Py_ssize_t k, entry = X.starts[row], stop = X.starts[row + 1]
    cdef const int* columns = X.columns
    cdef double even = coef[X.width], odd = 0
    cdef vd sums
    if span == 1:
        for entry from entry <= entry < stop - 1 by 2:
            even = madd(values[entry], coef[columns[entry]], even)
            odd = madd(values[entry + 1], coef[columns[entry + 1]], odd)
        out[0] = even + odd + (values[entry] * coef[columns[entry]] if entry < stop else 0)
        return
    for k from 0 <= k < span by D_LANES:
        sums = d_load(coef + X.width * span + k)
        for entry in range(X.starts[row], stop):
            sums = d_madd(d_splat(values[entry]), d_load(coef + columns[entry] * span + k), sums)
        d_store(out + k, sums)


cdef inline void _add_sparse(
    Rows X, const floating* values, Py_ssize_t row, const double* slopes, Py_ssize_t span,
    double* total,
) noexcept nogil:
    cdef Py_ssize_t k, entry, start = X.starts[row], stop = X.starts[row + 1]
    cdef const int* columns = X.columns
    cdef double slope = slopes[0]
    cdef double* out
    cdef vd value
    for k in range(span):
        total[X.width * span + k] += slopes[k]
    if span == 1:
        for entry in range(start, stop):
            total[columns[entry]] += values[entry] * slope
        return
    for entry in range(start, stop):
        out, value = total + columns[entry] * span, d_splat(values[entry])
        for k from 0 <= k < span by D_LANES:
            d_store(out + k, d_madd(value, d_load(slopes + k), d_load(out + k)))


cdef class Likelihood(Loop):
    """`curvatures` receives each row's weighted Hessian, or for a softmax its probabilities."""

    cdef Rows X
    cdef const Py_ssize_t[::1] codes
    cdef const double* weights
    cdef object _weights, _coef, _losses
    cdef double[:, ::1] curvatures, gradient
    cdef double* centre
    cdef double* coef
    cdef double* totals
    cdef double* losses
    cdef Py_ssize_t outputs, span, pitch, depth, segments
    cdef int threads
    cdef bint merging

    def __init__(
        self, X, codes, const double[::1] weights, centre, curvatures, segments, int threads
    ):
        self.X, self.codes, self.curvatures = Rows(X), codes, curvatures
        if weights is not None:
            self._weights, self.weights = weights, &weights[0]
        self.outputs, self.segments, self.threads = curvatures.shape[1], segments, threads
        self.span = 1 if self.outputs == 1 else round_up(self.outputs, D_LANES)
        self.pitch = round_up(self.X.width + 1, 8)
        self.depth = min(DEPTH, round_up(1 + (2048 if self.span == 1 else 16384) // self.pitch, 8))
        if self.X.sparse:
            self.depth = 8 if self.span == 1 or self.X.size > 16 * self.X.count else DEPTH
        self.centre = <double*>self.allocate(8 * self.pitch)
        self.coef = <double*>self.allocate(8 * self.pitch * self.span)
        self.totals = <double*>self.allocate(8 * segments * self.pitch * self.span)
        self.losses = <double*>self.allocate(8 * segments)
        np.asarray(<double[:self.X.width]>self.centre)[:] = centre
        self.centre[self.X.width] = -1
        self._losses = np.asarray(<double[:self.segments]>self.losses)
        padded = np.asarray(<double[:self.pitch, :self.span]>self.coef)
        padded[self.X.width, self.outputs:] = -INFINITY
        self._coef = padded[:, :self.outputs]
        self.reserve(threads, 8 * self.depth * (self.span + (0 if self.X.sparse else self.pitch)))

    def evaluate(self, coef, gradient):
        """Return the loss and write its gradient. Without an intercept, both lack the last row."""
        self._coef[:len(coef)] = coef
        self.gradient, self.merging = gradient, False
        self.execute(self.segments, 1, self.threads)
        self.merging = True
        self.execute(len(coef), 1 + (1 << 16) // (self.segments * self.span), self.threads)
        return float(self._losses.sum())

    cdef void run(self, Py_ssize_t start, Py_ssize_t stop, int thread) noexcept nogil:
        if self.merging:
            self._merge(start, stop)
        elif self.X.single:
            _sum_segment(self, self.X.floats, start, thread)
        else:
            _sum_segment(self, self.X.doubles, start, thread)

    cdef void _merge(self, Py_ssize_t start, Py_ssize_t stop) noexcept nogil:
        cdef Py_ssize_t i, k, segment, span = self.span, area = self.pitch * span
        cdef double* totals = self.totals
        for segment in range(1, self.segments):
            for i in range(start * span, stop * span):
                totals[i] += totals[segment * area + i]
        for i in range(start, stop):
            for k in range(self.outputs):
                self.gradient[i, k] = totals[i * span + k]


cdef inline vd _row_weights(Likelihood loop, Py_ssize_t row, int lanes) noexcept nogil:
    cdef vd ones = d_splat(1)
    return d_load_first(loop.weights + row if loop.weights else <double*>&ones, lanes)


cdef inline vd _binary_slopes(
    Likelihood loop, Py_ssize_t first, Py_ssize_t count, double* scores
) noexcept nogil:
    """Replace each score by the weighted loss's slope, and return the losses, summed by lane."""
    cdef double signs[DEPTH]
    cdef double curvatures[DEPTH]
    cdef const Py_ssize_t* codes = &loop.codes[first]
    cdef vd weights, losses = d_splat(0)
    cdef VectorTerms terms
    cdef Py_ssize_t i
    for i in range(count):
        signs[i] = <int>(2 * codes[i] - 1)
    for i in range(count, round_up(count, 8)):
        signs[i] = scores[i] = 0
    for i from 0 <= i < count by D_LANES:
        weights = _row_weights(loop, first + i, min(count - i, D_LANES))
        terms = logistic_terms(d_load(signs + i), d_load(scores + i))
        losses = d_madd(weights, terms.value, losses)
        d_store(scores + i, weights * terms.gradient)
        d_store(curvatures + i, weights * d_max(terms.hessian, d_splat(FLOOR)))
    memcpy(&loop.curvatures[first, 0], curvatures, 8 * count)
    return losses


cdef inline vd _softmax_slopes(
    Likelihood loop, Py_ssize_t first, Py_ssize_t count, double* scores
) noexcept nogil:
    cdef double sums[DEPTH]
    cdef double gaps[DEPTH]
    cdef Py_ssize_t i, k, span = loop.span, outputs = loop.outputs
    cdef double largest, own, weight, floor = FLOOR
    cdef double* row
    cdef double* out
    cdef vd losses = d_splat(0)
    for i in range(count):
        own = scores[i * span + loop.codes[first + i]]
        sums[i] = softmax(scores + i * span, span, &largest)
        gaps[i] = largest - own
    for i in range(count):
        row, out = scores + i * span, &loop.curvatures[first + i, 0]
        weight = loop.weights[first + i] if loop.weights else 1
        for k in range(outputs):
            out[k] = max(row[k], floor)
        for k from 0 <= k < span by D_LANES:
            d_store(row + k, d_load(row + k) * d_splat(weight))
        row[loop.codes[first + i]] -= weight
    for i in range(count, round_up(count, 8)):
        sums[i], gaps[i] = 1, 0
    for i from 0 <= i < count by D_LANES:
        losses += _row_weights(loop, first + i, min(count - i, D_LANES)) * (
            d_log(d_load(sums + i)) + d_load(gaps + i)
        )
    return losses


cdef void _sum_segment(
    Likelihood loop, const floating* values, Py_ssize_t segment, int thread
) noexcept nogil:
    cdef char* memory = <char*>loop.scratch(thread)
    cdef Py_ssize_t span = loop.span, pitch = loop.pitch, width = loop.X.width
    cdef double* scores = <double*>carve(&memory, 8 * loop.depth * span)
    cdef double* block = <double*>memory
    cdef double* total = loop.totals + segment * pitch * span
    cdef Py_ssize_t first = loop.X.count * segment // loop.segments
    cdef Py_ssize_t stop = loop.X.count * (segment + 1) // loop.segments
    cdef Py_ssize_t i, count, blocks = 0, row_bytes = width * sizeof(floating)
    # Each of the two products fetches half of the next block.
    cdef Py_ssize_t step = row_bytes * D_LANES // pitch + 1
    cdef const char* ahead
    cdef vd losses = d_splat(0)
    memset(total, 0, 8 * pitch * span)
    while first < stop:
        count = min(loop.depth, stop - first)
        ahead = row_address(loop.X, first + count)
        if loop.X.sparse:
            for i in range(count):
                _score_sparse(loop.X, values, first + i, loop.coef, span, scores + i * span)
        else:
            _pack(values + first * width, count, width, loop.centre, block, pitch)
            if span == 1:
                _score_block(block, count, pitch, loop.coef, scores, ahead, step)
            else:
                memset(scores, 0, 8 * round_up(count, TILE_HEIGHT) * span)
                add_product(block, pitch, 1, count, width + 1, loop.coef, span, scores)
        if span == 1:
            losses += _binary_slopes(loop, first, count, scores)
        else:
            losses += _softmax_slopes(loop, first, count, scores)
        if loop.X.sparse:
            for i in range(count):
                _add_sparse(loop.X, values, first + i, scores + i * span, span, total)
        elif span == 1:
            _add_block(block, count, pitch, scores, total, ahead + count * row_bytes // 2, step)
        else:
            add_product(block, 1, pitch, width + 1, count, scores, span, total)
        first, blocks = first + count, blocks + 1
        if blocks % 64 == 0 and loop.interrupted(thread):
            return
    loop.losses[segment] = d_sum(losses)
