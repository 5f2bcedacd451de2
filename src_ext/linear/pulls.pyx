"""A least-squares fit's residuals and their products with the columns, in one float64 pass."""

from cython cimport floating
from scipy.linalg.cython_blas cimport dgemm

from fastml._kernels.loop cimport Loop
from fastml._kernels.rows cimport Rows, read_row, value_at
from simd.vector cimport (
    D_LANES,
    d_load,
    d_madd,
    d_splat,
    d_store,
    d_sum,
    d_widen,
    madd,
    prefetch,
    round_up,
    vd,
)

import numpy as np


cdef enum:
    HEIGHT = 4  # rows that share each load of the coefficients and of the sums


cdef class _Residuals(Loop):
    cdef Rows X, Y
    cdef const double* weights
    cdef const double[::1] shift
    cdef const double[:, ::1] coef
    cdef double[:, ::1] out
    cdef double[:, :, ::1] sums
    cdef bint keep

    cdef void run(self, Py_ssize_t segment, Py_ssize_t _stop, int thread) noexcept nogil:
        cdef Py_ssize_t row = self.X.count * segment // self.sums.shape[0]
        cdef Py_ssize_t stop = self.X.count * (segment + 1) // self.sums.shape[0]
        cdef Py_ssize_t c, height
        while row < stop:
            height = min(<Py_ssize_t>HEIGHT, stop - row)
            for c in range(self.coef.shape[0]):
                if self.X.sparse and self.X.single:
                    _sparse_rows(self, self.X.floats, row, height, c, &self.sums[segment, c, 0])
                elif self.X.sparse:
                    _sparse_rows(self, self.X.doubles, row, height, c, &self.sums[segment, c, 0])
                elif self.X.single:
                    _dense_rows(self, self.X.floats, row, height, c, &self.sums[segment, c, 0])
                else:
                    _dense_rows(self, self.X.doubles, row, height, c, &self.sums[segment, c, 0])
            row += HEIGHT
            if row % 1024 < HEIGHT and self.interrupted(thread):
                return


cdef class _ManyResiduals(_Residuals):
    """For dense X. A block of rows is centred, and BLAS takes both of its products."""

    cdef int depth
    cdef bint scored  # whether any coefficient is not zero

    cdef void run(self, Py_ssize_t segment, Py_ssize_t _stop, int thread) noexcept nogil:
        cdef Py_ssize_t i, first = self.X.count * segment // self.sums.shape[0]
        cdef Py_ssize_t stop = self.X.count * (segment + 1) // self.sums.shape[0]
        cdef int count, d = self.X.width, k = self.coef.shape[0], pitch = self.sums.shape[2]
        cdef double* totals = <double*>self.scratch(thread)
        cdef double* residuals = totals + 2 * k
        cdef double* block = residuals + <Py_ssize_t>self.depth * k
        cdef double* sums = &self.sums[segment, 0, 0]
        cdef double* coef = <double*>&self.coef[0, 0]
        cdef double one = 1, minus = -1
        for i in range(2 * k):
            totals[i] = 0
        while first < stop and not self.interrupted(thread):
            count = min(self.depth, stop - first)
            for i in range(count):
                _read_less(self.X, first + i, &self.shift[0], d, block + i * d)
                _read_less(self.Y, first + i, &self.shift[d], k, residuals + i * k)
            # BLAS reads by columns, so it is asked for the transposed products.
            if self.scored:
                dgemm("T", "N", &k, &count, &d, &minus, coef, &d, block, &d, &one, residuals, &k)
            for i in range(count):
                self._weigh_row(first + i, residuals + i * k, totals)
            dgemm("N", "T", &d, &k, &count, &one, block, &d, residuals, &k, &one, sums, &pitch)
            first += count
        for i in range(k):
            sums[i * pitch + d], sums[i * pitch + d + 1] = totals[i], totals[k + i]

    cdef void _weigh_row(self, Py_ssize_t row, double* residuals, double* totals) noexcept nogil:
        cdef Py_ssize_t c, k = self.coef.shape[0]
        cdef double weight = self.weights[row] if self.weights else 1
        for c in range(k if self.keep else 0):
            self.out[row, c] = residuals[c]
        for c in range(k):
            totals[k + c] += residuals[c] * weight * residuals[c]
            residuals[c] *= weight
            totals[c] += residuals[c]


cdef void _read_less(
    Rows rows, Py_ssize_t row, const double* shift, Py_ssize_t count, double* out
) noexcept nogil:
    """A row less `shift`. Rows with no columns stand for zeros."""
    cdef Py_ssize_t j
    read_row(rows, row, out)
    for j in range(rows.width):
        out[j] -= shift[j]
    for j in range(rows.width, count):
        out[j] = -shift[j]


cdef inline double _weigh(
    _Residuals loop, Py_ssize_t row, Py_ssize_t c, double score, double* totals
) noexcept nogil:
    """Record a row's residual, and return it times the row's weight."""
    cdef double target = value_at(loop.Y, row * loop.Y.width + c) if loop.Y.width else 0
    cdef double residual = target - loop.shift[loop.X.width + c] - score
    cdef double weighed = residual * loop.weights[row] if loop.weights else residual
    if loop.keep:
        loop.out[row, c] = residual
    totals[0] += weighed
    totals[1] += weighed * residual
    return weighed


cdef inline void _sparse_rows(
    _Residuals loop, const floating* values, Py_ssize_t first, Py_ssize_t height, Py_ssize_t c,
    double* sums,
) noexcept nogil:
    cdef const double* coef = &loop.coef[c, 0]
    cdef const int* columns = loop.X.columns
    cdef Py_ssize_t row, entry, start, stop
    cdef double even, odd
    for row in range(first, first + height):
        start, stop, even, odd = loop.X.starts[row], loop.X.starts[row + 1], 0, 0
        for entry in range(start, stop - 1, 2):
            even = madd(values[entry], coef[columns[entry]], even)
            odd = madd(values[entry + 1], coef[columns[entry + 1]], odd)
        if (stop - start) % 2:
            even = madd(values[stop - 1], coef[columns[stop - 1]], even)
        even = _weigh(loop, row, c, even + odd, sums + loop.X.width)
        for entry in range(start, stop):
            sums[columns[entry]] = madd(even, values[entry], sums[columns[entry]])


cdef inline void _dense_rows(
    _Residuals loop, const floating* X, Py_ssize_t first, Py_ssize_t height, Py_ssize_t c,
    double* sums,
) noexcept nogil:
    cdef Py_ssize_t j, width = loop.X.width, whole = width - width % D_LANES
    cdef const double* coef = &loop.coef[c, 0]
    cdef const double* shift = &loop.shift[0]
    cdef const floating* rows[HEIGHT]
    cdef const floating* ahead = X + first * width + max(HEIGHT * width, 1024)
    cdef vd scores[HEIGHT]
    cdef double weighed[HEIGHT]
    cdef vd total
    cdef double score
    cdef int r
    for r in range(HEIGHT):
        rows[r], scores[r] = X + (first + min(r, height - 1)) * width, d_splat(0)
    for j from 0 <= j < whole by D_LANES:
        for r in range(HEIGHT):
            prefetch(ahead + j * HEIGHT + r * D_LANES)
            total = d_widen(rows[r] + j) - d_load(shift + j)
            scores[r] = d_madd(total, d_load(coef + j), scores[r])
    for r in range(HEIGHT):
        score = d_sum(scores[r])
        for j in range(whole, width):
            score = madd(rows[r][j] - shift[j], coef[j], score)
        weighed[r] = _weigh(loop, first + r, c, score, sums + width) if r < height else 0
    for j from 0 <= j < whole by D_LANES:
        total = d_splat(0)
        for r in range(HEIGHT):
            total = d_madd(d_widen(rows[r] + j) - d_load(shift + j), d_splat(weighed[r]), total)
        d_store(sums + j, d_load(sums + j) + total)
    for j in range(whole, width):
        score = 0
        for r in range(HEIGHT):
            score = madd(rows[r][j] - shift[j], weighed[r], score)
        sums[j] += score


def residual_sums(
    X, Y, const double[::1] weights, shift, coef, out, bint by_blas, segments, int threads
):
    """For each output, the d + 2 values of [Z, 1, r]' W r, where r = Y - shift[d:] - Z @ coef.

    Z is X - shift[:d] if X is dense, and X itself if sparse. A Y with no columns stands for zeros.
    The residuals go to `out`, unless it is None. `by_blas` needs dense X, and BLAS on one thread.
    """
    cdef _Residuals loop
    cdef _ManyResiduals many
    if by_blas:
        loop = many = _ManyResiduals()
        k, d = coef.shape
        # A block should stay in the cache, but be deep enough to repay a pass over the sums.
        many.depth, many.scored = min(max((1 << 15) // (d + k), min(d, k, 128), 8), 256), coef.any()
        loop.reserve(threads, 8 * (2 * k + many.depth * (d + k)))
    else:
        loop = _Residuals()
    loop.X, loop.Y, loop.shift, loop.coef = Rows(X), Rows(Y), shift, coef
    if weights is not None:
        loop.weights = &weights[0]
    loop.out, loop.keep = out, out is not None
    # The padding keeps segments off each other's cache lines.
    sums = np.zeros((segments, len(coef), round_up(loop.X.width + 18, 8)))
    loop.sums = sums
    loop.execute(segments, 1, threads)
    return sums.sum(axis=0)[:, : loop.X.width + 2]
