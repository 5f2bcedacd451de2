"""A linear model's scores, X @ coef.T + intercept, summed in float64."""

from cython cimport floating
from libc.math cimport isfinite

from fastml._kernels.loop cimport Loop
from fastml._kernels.rows cimport Rows, rows_for, value_at
from simd.vector cimport (
    D_LANES,
    TILE_VECTORS,
    d_if_less,
    d_load,
    d_madd,
    d_splat,
    d_store,
    d_sum,
    d_widen,
    madd,
    vd,
)

import numpy as np


cdef enum:
    HEIGHT = 4  # of a tile of sums, which is TILE_VECTORS outputs wide

cdef double[8] LANE_NUMBERS = [0, 1, 2, 3, 4, 5, 6, 7]


cdef inline void _row_tile(
    const floating* X, Py_ssize_t height, Py_ssize_t width, const double* coef, int outputs,
    double* out, Py_ssize_t out_stride,
) noexcept nogil:
    """Up to HEIGHT rows of at least D_LANES columns. The last vector overlaps the one before."""
    cdef vd sums[HEIGHT][TILE_VECTORS]
    cdef const floating* rows[HEIGHT]
    cdef vd x, repeated = d_splat(-width & (D_LANES - 1))
    cdef Py_ssize_t j = 0, last = width - D_LANES
    cdef int r, c
    for r in range(HEIGHT):
        rows[r] = X + min(r, height - 1) * width
        x = d_if_less(d_load(LANE_NUMBERS), repeated, d_splat(0), d_widen(rows[r] + last))
        for c in range(outputs):
            sums[r][c] = x * d_load(coef + c * width + last)
    while j < last:
        for r in range(HEIGHT):
            x = d_widen(rows[r] + j)
            for c in range(outputs):
                sums[r][c] = d_madd(x, d_load(coef + c * width + j), sums[r][c])
        j += D_LANES
    for r in range(HEIGHT):
        for c in range(outputs):
            out[r * out_stride + c] = d_sum(sums[r][c])


cdef void _by_rows(
    const floating* X, Py_ssize_t count, Py_ssize_t width, const double* coef, Py_ssize_t outputs,
    double* out,
) noexcept nogil:
    cdef Py_ssize_t row = 0, c
    while row < count:
        c = 0
        while c < outputs:
            if c + TILE_VECTORS <= outputs:
                _row_tile(
                    X + row * width, count - row, width, coef + c * width, TILE_VECTORS,
                    out + row * outputs + c, outputs,
                )
                c += TILE_VECTORS
            else:
                _row_tile(
                    X + row * width, count - row, width, coef + c * width, 1,
                    out + row * outputs + c, outputs,
                )
                c += 1
        row += HEIGHT


cdef void _by_values(
    const floating* X, Py_ssize_t count, Py_ssize_t width, const double* coef, Py_ssize_t outputs,
    double* out,
) noexcept nogil:
    cdef Py_ssize_t row, c, j
    cdef double total
    for c in range(outputs):
        for row in range(count):
            total = 0
            for j in range(width):
                total = madd(X[row * width + j], coef[c * width + j], total)
            out[row * outputs + c] = total


cdef class _Scores(Loop):
    cdef Rows X, coef, out
    cdef const double[::1] intercept
    cdef bint transposed, overflowed

    cdef void run(self, Py_ssize_t start, Py_ssize_t stop, int thread) noexcept nogil:
        cdef double* sums = <double*>self.scratch(thread)
        cdef Py_ssize_t row, count = stop - start, width = self.X.width, outputs = self.out.width
        cdef const double* coef = self.coef.doubles
        if self.X.sparse:
            for row in range(count):
                self._sparse_row(start + row, sums + row * outputs)
        elif width < D_LANES and self.X.single:
            _by_values(self.X.floats + start * width, count, width, coef, outputs, sums)
        elif width < D_LANES:
            _by_values(self.X.doubles + start * width, count, width, coef, outputs, sums)
        elif self.X.single:
            _by_rows(self.X.floats + start * width, count, width, coef, outputs, sums)
        else:
            _by_rows(self.X.doubles + start * width, count, width, coef, outputs, sums)
        if self.out.single:
            _finish(self, sums, count, <float*>self.out.floats + start * outputs)
        else:
            _finish(self, sums, count, <double*>self.out.doubles + start * outputs)

    cdef void _sparse_row(self, Py_ssize_t row, double* sums) noexcept nogil:
        cdef Py_ssize_t entry, c, outputs = self.out.width
        cdef Py_ssize_t first = self.X.starts[row], last = self.X.starts[row + 1]
        cdef const double* weights
        cdef double total, x
        if self.transposed:
            for c in range(outputs):
                sums[c] = 0
            for entry in range(first, last):
                x, weights = value_at(self.X, entry), self.coef.doubles
                weights += self.X.columns[entry] * outputs
                for c in range(outputs):
                    sums[c] = madd(x, weights[c], sums[c])
            return
        for c in range(outputs):
            total = 0
            for entry in range(first, last):
                x = value_at(self.coef, c * self.X.width + self.X.columns[entry])
                total = madd(value_at(self.X, entry), x, total)
            sums[c] = total


cdef void _finish(_Scores loop, double* sums, Py_ssize_t count, floating* out) noexcept nogil:
    """Add the intercept and store. A score times zero is NaN if the score is not finite."""
    cdef Py_ssize_t row, c, outputs = loop.out.width, size = count * outputs
    cdef const double* intercept = &loop.intercept[0]
    cdef vd check = d_splat(0)
    if outputs == 1:
        for row in range(count):
            out[row] = <floating>(sums[row] + intercept[0])
    else:
        for row in range(count):
            for c in range(outputs):
                out[row * outputs + c] = <floating>(sums[row * outputs + c] + intercept[c])
    d_store(sums + size, check)
    for c in range((size + D_LANES - 1) // D_LANES):
        check = d_madd(d_load(sums + c * D_LANES), d_splat(0), check)
    if not isfinite(d_sum(check)):
        loop.overflowed = True


def fill_scores(X, coef, const double[::1] intercept, out, int threads):
    """Write the scores, and return whether all are finite, which shows that X is."""
    cdef _Scores loop = _Scores()
    cdef Py_ssize_t chunk, outputs = len(intercept)
    loop.X, loop.out, loop.intercept = Rows(X), Rows(out), intercept
    # With each column's weights side by side, a stored value takes one run of memory.
    loop.transposed = loop.X.sparse and outputs > 1 and loop.X.size > 2 * loop.X.width
    if loop.transposed or not loop.X.sparse:
        coef = np.ascontiguousarray(coef.T if loop.transposed else coef, np.float64)
    loop.coef = Rows(coef)
    chunk = min(loop.X.count, rows_for(loop.X, 1 << 17, outputs) + HEIGHT, 4096 // outputs + HEIGHT)
    loop.reserve(threads, 8 * (chunk + HEIGHT) * outputs)
    loop.execute(loop.X.count, chunk, threads)
    return not loop.overflowed
