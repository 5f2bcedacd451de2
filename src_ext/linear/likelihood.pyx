"""A linear model's summed log loss, its gradient and each row's curvature, in one pass.

Dense rows are centred into a block that stays in the cache for both products. Each segment of the
rows sums a gradient of its own. Matrices have a row for each column of X, then the intercept's.
"""

from cython cimport floating
from libc.math cimport INFINITY
from libc.string cimport memcpy, memset

from fastml._kernels.loop cimport Loop, carve
from fastml._kernels.rows cimport Rows, row_address
from linear.dense_blocks cimport TILE_HEIGHT, add_block, add_product, pack_block, score_block
from linear.losses cimport VectorTerms, hinge_terms, logistic_terms, softmax_block
from linear.sparse_rows cimport add_row, score_row
from simd.elementary cimport d_log
from simd.vector cimport (
    D_LANES,
    d_abs,
    d_load,
    d_load_first,
    d_madd,
    d_max,
    d_splat,
    d_store,
    d_sum,
    round_up,
    vd,
)

import numpy as np


cdef enum:
    DEPTH = 64  # the most rows in a block

cdef enum:
    PADDING
    SUMMING
    MERGING

# A row that is badly wrong always keeps this much curvature, so that it bounds a Newton step.
cdef double FLOOR = 1e-14
FIRST_FLOOR = FLOOR


cdef class Likelihood(Loop):
    """`curvatures` receives each row's weighted Hessian, or for a softmax its probabilities.

    Neither goes below `floor`, before weighting.
    """

    cdef public double floor
    cdef Rows X
    cdef const Py_ssize_t[::1] codes
    cdef const double* weights
    cdef const double* margins
    cdef object _weights, _margins, _losses
    cdef const double[:, ::1] theta
    cdef const double[::1] l2
    cdef double[:, ::1] curvatures, gradient
    cdef double* centre
    cdef double* coef
    cdef double* totals
    cdef double* losses
    cdef Py_ssize_t outputs, span, pitch, depth, segments, chunk
    cdef int threads, stage, kind

    def __init__(
        self, X, codes, const double[::1] weights, centre, curvatures, segments, int threads
    ):
        self.X, self.codes, self.curvatures, self.floor = Rows(X), codes, curvatures, FLOOR
        if weights is not None:
            self._weights, self.weights = weights, &weights[0]
        self.outputs, self.segments, self.threads = curvatures.shape[1], segments, threads
        self.span = 1 if self.outputs == 1 else round_up(self.outputs, D_LANES)
        self.pitch = round_up(self.X.width + 1, 8)
        self.depth = min(DEPTH, round_up(1 + (2048 if self.span == 1 else 16384) // self.pitch, 8))
        if self.X.sparse:
            self.depth = 8 if self.X.size > 16 * self.X.count else DEPTH
        self.centre = <double*>self.allocate(8 * self.pitch)
        self.coef = <double*>self.allocate(8 * self.pitch * self.span)
        self.totals = <double*>self.allocate(8 * segments * self.pitch * self.span)
        self.chunk = 1 + (1 << 15) // (segments * self.span)
        cdef Py_ssize_t parts = segments + self.X.width // self.chunk + 1
        self.losses = <double*>self.allocate(8 * parts)
        self._losses = np.asarray(<double[:parts]>self.losses)
        np.asarray(<double[:self.X.width]>self.centre)[:] = centre
        self.centre[self.X.width] = -1
        self._bar_padding()
        self.reserve(threads, 8 * self.depth * (self.span + (0 if self.X.sparse else self.pitch)))

    def use_hinge(self, int kind, const double[::1] margins):
        """For two classes, sum a smooth hinge loss instead, which asks each row for its margin."""
        self.kind, self._margins, self.margins = kind, margins, &margins[0]

    def evaluate(self, theta, l2, gradient):
        """Return the loss plus the L2 penalty, and write its gradient.

        `l2` has a strength for each row of `theta`, which lacks the last if there is no intercept.
        """
        self.theta, self.l2, self.gradient = theta, l2, gradient
        self.stage = PADDING
        self.execute(len(theta), self.chunk, self.threads)
        self.stage = SUMMING
        self.execute(self.segments, 1, self.threads)
        self.stage = MERGING
        self.execute(len(theta), self.chunk, self.threads)
        return float(self._losses.sum())

    cdef void run(self, Py_ssize_t start, Py_ssize_t stop, int thread) noexcept nogil:
        if self.stage == PADDING:
            self._pad(start, stop)
        elif self.stage == MERGING:
            self._merge(start, stop)
        elif self.X.single:
            _sum_segment(self, self.X.floats, start, thread)
        else:
            _sum_segment(self, self.X.doubles, start, thread)

    cdef void _pad(self, Py_ssize_t start, Py_ssize_t stop) noexcept nogil:
        """Copy some of theta's rows to `coef`, and sum their penalty."""
        cdef Py_ssize_t i, k, span = self.span, outputs = self.outputs
        cdef const double* theta = &self.theta[0, 0]
        cdef vd part, squares = d_splat(0)
        cdef double penalty = 0
        for i in range(start, stop):
            if span == 1:
                self.coef[i] = theta[i]
                penalty += self.l2[i] * theta[i] * theta[i]
                continue
            for k from 0 <= k < span by D_LANES:
                part = d_load_first(theta + i * outputs + k, min(outputs - k, D_LANES))
                squares = d_madd(part * d_splat(self.l2[i]), part, squares)
                d_store(self.coef + i * span + k, part)
            if i == self.X.width:
                self._bar_padding()
        self.losses[self.segments + start // self.chunk] = (penalty + d_sum(squares)) / 2

    cdef void _bar_padding(self) noexcept nogil:
        """An intercept of minus infinity gives the lanes past the last class no probability."""
        cdef Py_ssize_t k
        for k in range(self.outputs, self.span):
            self.coef[self.X.width * self.span + k] = -INFINITY

    cdef void _merge(self, Py_ssize_t start, Py_ssize_t stop) noexcept nogil:
        cdef Py_ssize_t i, k, segment, span = self.span, outputs = self.outputs
        cdef double* totals = self.totals
        cdef double* gradient = &self.gradient[0, 0]
        cdef const double* theta = &self.theta[0, 0]
        cdef const double* other
        cdef double l2
        for segment in range(1, self.segments):
            other = totals + segment * self.pitch * span
            for i in range(start * span, stop * span):
                totals[i] += other[i]
        for i in range(start, stop):
            l2 = self.l2[i]
            for k in range(outputs):
                gradient[i * outputs + k] = totals[i * span + k] + l2 * theta[i * outputs + k]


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
    cdef vd weights, margins, floor, losses = d_splat(0)
    cdef VectorTerms terms
    cdef Py_ssize_t i
    for i in range(count):
        signs[i] = <int>(2 * codes[i] - 1)
    for i in range(count, round_up(count, 8)):
        signs[i] = scores[i] = 0
    for i from 0 <= i < count by D_LANES:
        weights = _row_weights(loop, first + i, min(count - i, D_LANES))
        if loop.margins:
            margins = d_load_first(loop.margins + first + i, min(count - i, D_LANES))
            terms = hinge_terms(loop.kind, margins, d_load(signs + i), d_load(scores + i))
        else:
            terms = logistic_terms(d_load(signs + i), d_load(scores + i))
        losses = d_madd(weights, terms.value, losses)
        d_store(scores + i, weights * terms.gradient)
        floor = d_max(d_abs(terms.gradient) * d_splat(FLOOR), d_splat(loop.floor))
        d_store(curvatures + i, weights * d_max(terms.hessian, floor))
    memcpy(&loop.curvatures[first, 0], curvatures, 8 * count)
    return losses


cdef inline double _sum_of_others(
    const double* chances, Py_ssize_t count, Py_ssize_t own
) noexcept nogil:
    """One minus a probability, with the digits that an outlier's large values would magnify."""
    cdef double total = 0
    cdef Py_ssize_t k
    for k in range(count):
        total += chances[k] if k != own else 0
    return total


cdef inline vd _softmax_slopes(
    Likelihood loop, Py_ssize_t first, Py_ssize_t count, double* scores
) noexcept nogil:
    cdef double sums[DEPTH]
    cdef double gaps[DEPTH]
    cdef Py_ssize_t i, k, span = loop.span, outputs = loop.outputs
    cdef double largest[DEPTH]
    cdef const Py_ssize_t* codes = &loop.codes[first]
    cdef const double* weights = loop.weights
    cdef double* out = &loop.curvatures[first, 0]
    cdef double own
    cdef double* row
    cdef vd floor = d_splat(loop.floor), losses = d_splat(0)
    for i in range(count):
        gaps[i] = -scores[i * span + codes[i]]
    softmax_block(scores, count, span, largest, sums)
    for i in range(count):
        gaps[i] += largest[i]
        row = scores + i * span
        # Whole vectors may overhang only into this block's later rows, which overwrite them.
        if (count - i) * outputs >= span:
            for k from 0 <= k < span by D_LANES:
                d_store(out + i * outputs + k, d_max(d_load(row + k), floor))
        else:
            for k in range(outputs):
                out[i * outputs + k] = max(row[k], loop.floor)
        own = row[codes[i]]
        if own < FLOOR:
            out[i * outputs + codes[i]] = FLOOR
        row[codes[i]] = own - 1 if own < 1 - 1e-8 else -_sum_of_others(row, outputs, codes[i])
        if weights:
            for k from 0 <= k < span by D_LANES:
                d_store(row + k, d_load(row + k) * d_splat(weights[first + i]))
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
                score_row(loop.X, values, first + i, loop.coef, span, scores + i * span)
        else:
            pack_block(values + first * width, count, width, loop.centre, block, pitch)
            if span == 1:
                score_block(block, count, pitch, loop.coef, scores, ahead, step)
            else:
                memset(scores, 0, 8 * round_up(count, TILE_HEIGHT) * span)
                add_product(block, pitch, 1, count, width + 1, loop.coef, span, scores)
        if span == 1:
            losses += _binary_slopes(loop, first, count, scores)
        else:
            losses += _softmax_slopes(loop, first, count, scores)
        if loop.X.sparse:
            for i in range(count):
                add_row(loop.X, values, first + i, scores + i * span, span, total)
        elif span == 1:
            add_block(block, count, pitch, scores, total, ahead + count * row_bytes // 2, step)
        else:
            add_product(block, 1, pitch, width + 1, count, scores, span, total)
        first, blocks = first + count, blocks + 1
        if blocks % 64 == 0 and loop.interrupted(thread):
            return
    loop.losses[segment] = d_sum(losses)
