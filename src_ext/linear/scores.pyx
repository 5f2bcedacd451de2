"""The scores X @ coef.T + intercept, summed in float64, and what follows from them."""

from cython cimport floating
from libc.math cimport isfinite
from libc.string cimport memcpy, memset

from fastml._kernels.loop cimport Loop
from fastml._kernels.rows cimport Rows, rows_for
from linear.dense_blocks cimport TILE_HEIGHT, add_product
from linear.links cimport many_classes, pick_labels, two_classes
from linear.updates cimport Row, dot, get_row, lanes_dot, value_of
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
    round_up,
    vd,
)

import numpy as np


cdef enum:
    HEIGHT = 4  # of a tile of sums, which is TILE_VECTORS outputs wide
    PANEL = 64  # columns of X that are widened together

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


cdef void _by_columns(
    const floating* X, Py_ssize_t count, Py_ssize_t width, Py_ssize_t stride, const double* coef,
    Py_ssize_t outputs, double* spare, double* out,
) noexcept nogil:
    """For columns that lie `stride` apart. Each output is summed in a column of `spare`."""
    cdef Py_ssize_t row, c, j
    cdef const floating* x
    cdef double* sums
    cdef double factors[HEIGHT]
    cdef Py_ssize_t offsets[HEIGHT]
    cdef double total
    cdef int r
    memset(spare, 0, 8 * count * outputs)
    for j from 0 <= j < width by HEIGHT:
        for c in range(outputs):
            x, sums = X + j * stride, spare + c * count
            for r in range(HEIGHT):
                factors[r] = coef[c * width + j + r] if j + r < width else 0
                offsets[r] = r * stride if j + r < width else 0
            for row in range(count):
                total = sums[row]
                for r in range(HEIGHT):
                    total = madd(x[offsets[r] + row], factors[r], total)
                sums[row] = total
    for c in range(outputs):
        for row in range(count):
            out[row * outputs + c] = spare[c * count + row]


cdef class _Scores(Loop):
    cdef Rows X, coef, out
    cdef Py_ssize_t[::1] labels
    cdef const double[::1] intercept
    cdef Py_ssize_t outputs, area
    cdef bint by_columns, interleaved, probabilities, one_vs_rest, logs, overflowed

    cdef void run(self, Py_ssize_t start, Py_ssize_t stop, int thread) noexcept nogil:
        cdef double* sums = <double*>self.scratch(thread)
        cdef double* spare = sums + self.area
        cdef Py_ssize_t row, count = stop - start, outputs = self.outputs
        if self.X.sparse:
            for row in range(count):
                self._sparse_row(get_row(self.X, start + row, True), sums + row * outputs)
        elif self.X.single:
            _dense_rows(self, self.X.floats, start, count, spare, sums)
        else:
            _dense_rows(self, self.X.doubles, start, count, spare, sums)
        if not _add_intercept(sums, count, &self.intercept[0], outputs):
            self.overflowed = True
        elif self.out is None:
            pick_labels(sums, count, outputs, &self.labels[start])
        else:
            if self.probabilities and outputs == 1:
                two_classes(sums, count, self.logs, spare)
            elif self.probabilities:
                many_classes(sums, count, outputs, self.one_vs_rest, self.logs, spare)
            self._store(spare if self.probabilities else sums, start, count)

    cdef void _sparse_row(self, Row x, double* sums) noexcept nogil:
        cdef Py_ssize_t c, i, width = self.X.width
        if self.interleaved:
            for c from 0 <= c < self.outputs by D_LANES:
                d_store(sums + c, lanes_dot(x, self.coef.doubles + c, self.outputs))
            return
        for c in range(self.outputs):
            sums[c] = 0 if self.coef.single else dot(x, self.coef.doubles + c * width)
            for i in range(x.count if self.coef.single else 0):
                sums[c] = madd(value_of(x, i), self.coef.floats[c * width + x.columns[i]], sums[c])

    cdef void _store(self, const double* values, Py_ssize_t start, Py_ssize_t count) noexcept nogil:
        cdef float* floats = <float*>self.out.floats + start * self.out.width
        cdef Py_ssize_t i, size = count * self.out.width
        if self.out.single:
            for i in range(size):
                floats[i] = <float>values[i]
        else:
            memcpy(<double*>self.out.doubles + start * self.out.width, values, 8 * size)


cdef void _by_outputs(
    _Scores loop, const floating* X, Py_ssize_t count, double* spare, double* out
) noexcept nogil:
    """With an output in each lane. X lies by columns, or has no more than PANEL of them."""
    cdef Py_ssize_t i, j, first, depth, width = loop.coef.count, span = loop.coef.width
    cdef const double* coef = loop.coef.doubles
    cdef double* panel = spare + 2 * loop.area
    memset(spare, 0, 8 * round_up(count, TILE_HEIGHT) * span)
    if loop.by_columns:
        for first from 0 <= first < width by PANEL:
            depth = min(width - first, <Py_ssize_t>PANEL)
            for j in range(depth):
                for i in range(count):
                    panel[j * count + i] = X[(first + j) * loop.X.width + i]
            add_product(panel, 1, count, count, depth, coef + first * span, span, spare)
    else:
        for i in range(count * width):
            panel[i] = X[i]
        add_product(panel, width, 1, count, width, coef, span, spare)
    for i in range(count):
        for j from 0 <= j < span by D_LANES:
            d_store(out + i * loop.outputs + j, d_load(spare + i * span + j))


cdef inline void _dense_rows(
    _Scores loop, const floating* X, Py_ssize_t start, Py_ssize_t count, double* spare, double* out
) noexcept nogil:
    cdef Py_ssize_t width = loop.coef.width, outputs = loop.outputs
    if loop.interleaved:
        _by_outputs(loop, X + start * (1 if loop.by_columns else loop.X.width), count, spare, out)
    elif loop.by_columns:
        _by_columns(X + start, count, width, loop.X.width, loop.coef.doubles, outputs, spare, out)
    elif width < D_LANES:
        _by_values(X + start * width, count, width, loop.coef.doubles, outputs, out)
    else:
        _by_rows(X + start * width, count, width, loop.coef.doubles, outputs, out)


cdef bint _add_intercept(
    double* sums, Py_ssize_t count, const double* intercept, Py_ssize_t outputs
) noexcept nogil:
    """Return whether every score is finite: if one is not, it gives NaN when multiplied by zero."""
    cdef Py_ssize_t row, c, size = count * outputs
    cdef vd check = d_splat(0)
    if outputs == 1:
        for row in range(count):
            sums[row] += intercept[0]
    else:
        for row in range(count):
            for c in range(outputs):
                sums[row * outputs + c] += intercept[c]
    d_store(sums + size, check)
    for c from 0 <= c < size by D_LANES:
        check += d_load(sums + c) * d_splat(0)
    return isfinite(d_sum(check))


def fill_scores(
    X, coef, const double[::1] intercept, out, int threads,
    bint probabilities=False, bint one_vs_rest=False, bint logs=False,
):
    """Return whether all the scores are finite, which shows that X is.

    A matrix `out` receives the scores or the classes' probabilities, and a vector the likeliest
    class's number. Dense X is contiguous in either order.
    """
    cdef _Scores loop = _Scores()
    cdef Py_ssize_t chunk, count = len(out), outputs = len(intercept), width = X.shape[1]
    loop.intercept, loop.outputs = intercept, outputs
    loop.probabilities, loop.one_vs_rest, loop.logs = probabilities, one_vs_rest, logs
    if out.ndim == 1:
        loop.labels = out
    else:
        loop.out = Rows(out)
    loop.by_columns = isinstance(X, np.ndarray) and not X.flags.c_contiguous
    loop.X = Rows(X.T if loop.by_columns else X)
    # With each column's weights side by side, a value of X takes one run of memory.
    if loop.X.sparse:
        loop.interleaved = outputs > 1 and loop.X.size > 2 * width
    else:
        loop.interleaved = outputs >= D_LANES and (loop.by_columns or width <= PANEL)
    if loop.interleaved:
        # Sparse X may be very wide, so there each column's last vector overhangs the next.
        shape = (width + D_LANES, outputs) if loop.X.sparse else (width, round_up(outputs, D_LANES))
        padded = np.zeros(shape)
        padded[:width, :outputs] = coef.T
        coef = padded
    elif not loop.X.sparse:
        coef = np.ascontiguousarray(coef, np.float64)
    loop.coef = Rows(coef)
    if loop.by_columns:
        chunk = min(count, 128 if loop.interleaved else max(4096 // outputs, 256))
    else:
        chunk = min(count, min(rows_for(loop.X, 1 << 17, outputs), 2048 // outputs) + HEIGHT)
    loop.area = round_up((chunk + TILE_HEIGHT) * outputs + D_LANES, 8)
    # The sums, twice as much room to spare, and a panel of X.
    panel = (chunk + TILE_HEIGHT) * PANEL if loop.interleaved else 0
    loop.reserve(threads, 8 * (3 * loop.area + panel))
    loop.execute(count, chunk, threads)
    return not loop.overflowed
