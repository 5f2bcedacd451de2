"""The scores X @ coef.T + intercept, and what follows from them."""

from cython cimport floating
from libc.math cimport isfinite
from libc.string cimport memcpy, memset

from fastml._kernels.loop cimport Loop
from fastml._kernels.rows cimport Rows, rows_for
from linear.blas_scores cimport longest_row, multiply_rows, settle_leaders
from linear.dense_blocks cimport TILE_HEIGHT, add_product
from linear.dense_scores cimport HEIGHT, by_columns, by_rows, by_values
from linear.links cimport many_classes, pick_labels, two_classes
from linear.updates cimport Row, get_row, lanes_dot
from simd.vector cimport D_LANES, d_load, d_splat, d_store, d_sum, madd, round_up, vd

import numpy as np


cdef enum:
    PANEL = 64  # columns of X that are widened together


cdef class _Scores(Loop):
    cdef Rows X, coef, out
    cdef Py_ssize_t[::1] labels
    cdef const double[::1] intercept
    cdef Py_ssize_t outputs, area
    cdef double longest
    cdef bint flipped, interleaved, by_blas, probabilities, one_vs_rest, logs, overflowed

    cdef void run(self, Py_ssize_t start, Py_ssize_t stop, int thread) noexcept nogil:
        cdef double* sums = <double*>self.scratch(thread)
        cdef double* spare = sums + self.area
        cdef Py_ssize_t row, count = stop - start, outputs = self.outputs
        if self.X.sparse and self.interleaved:
            for row in range(count):
                self._sparse_row(get_row(self.X, start + row, True), sums + row * outputs)
        elif self.X.sparse and self.X.single:
            _sparse_rows(self, self.X.floats, start, count, sums)
        elif self.X.sparse:
            _sparse_rows(self, self.X.doubles, start, count, sums)
        elif self.by_blas:
            multiply_rows(self.X, start, count, self.coef, <float*>spare, sums)
            for row in range(count if self.X.single and self.out is None else 0):
                settle_leaders(
                    get_row(self.X, start + row, False), self.coef, self.longest,
                    &self.intercept[0], sums + row * outputs,
                )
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
        cdef Py_ssize_t c
        for c from 0 <= c < self.outputs by D_LANES:
            d_store(sums + c, lanes_dot(x, self.coef.doubles + c, self.outputs))

    cdef void _store(self, const double* values, Py_ssize_t start, Py_ssize_t count) noexcept nogil:
        cdef float* floats = <float*>self.out.floats + start * self.out.width
        cdef Py_ssize_t i, size = count * self.out.width
        cdef int beyond = 0
        if self.out.single:
            for i in range(size):
                floats[i] = <float>values[i]
                beyond |= not isfinite(floats[i])
            if beyond and not self.probabilities:
                self.overflowed = True
        else:
            memcpy(<double*>self.out.doubles + start * self.out.width, values, 8 * size)


cdef void _sparse_rows(
    _Scores loop, const floating* values, Py_ssize_t start, Py_ssize_t count, double* out
) noexcept nogil:
    """Two sums take turns in one loop, so that a row costs one mispredicted branch."""
    cdef Py_ssize_t c, row, entry, at, outputs = loop.outputs
    cdef const Py_ssize_t* starts = loop.X.starts + start
    cdef const int* columns = loop.X.columns
    cdef const float* floats = loop.coef.floats
    cdef const double* doubles = loop.coef.doubles
    cdef bint single = loop.coef.single
    cdef double weight, this, other
    for c in range(outputs):
        for row in range(count):
            this = other = 0
            for entry in range(starts[row], starts[row + 1]):
                at = c * loop.X.width + columns[entry]
                weight = floats[at] if single else doubles[at]
                this, other = other, madd(values[entry], weight, this)
            out[row * outputs + c] = this + other


cdef void _by_outputs(
    _Scores loop, const floating* X, Py_ssize_t count, double* spare, double* out
) noexcept nogil:
    """With an output in each lane. X lies by columns, or has no more than PANEL of them."""
    cdef Py_ssize_t i, j, first, depth, width = loop.coef.count, span = loop.coef.width
    cdef const double* coef = loop.coef.doubles
    cdef double* panel = spare + 2 * loop.area
    memset(spare, 0, 8 * round_up(count, TILE_HEIGHT) * span)
    if loop.flipped:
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


cdef void _dense_rows(
    _Scores loop, const floating* X, Py_ssize_t start, Py_ssize_t count, double* spare, double* out
) noexcept nogil:
    cdef Py_ssize_t width = loop.coef.width, outputs = loop.outputs
    if loop.interleaved:
        _by_outputs(loop, X + start * (1 if loop.flipped else loop.X.width), count, spare, out)
    elif loop.flipped:
        by_columns(X + start, count, width, loop.X.width, loop.coef.doubles, outputs, spare, out)
    elif width < D_LANES:
        by_values(X + start * width, count, width, loop.coef.doubles, outputs, out)
    else:
        by_rows(X + start * width, count, width, loop.coef.doubles, outputs, out)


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
    bint probabilities=False, bint one_vs_rest=False, bint logs=False, bint by_blas=False,
):
    """Return whether all the scores are finite, which shows that X is.

    A matrix `out` receives the scores or the classes' probabilities, and a vector the likeliest
    class's number. Dense X is contiguous in either order. Sums are in float64, unless
    `by_blas`, which needs C-ordered X and `coef` of one type, and BLAS on one thread.
    """
    cdef _Scores loop = _Scores()
    cdef Py_ssize_t chunk, count = len(out), outputs = len(intercept), width = X.shape[1]
    loop.intercept, loop.outputs, loop.by_blas = intercept, outputs, by_blas
    loop.probabilities, loop.one_vs_rest, loop.logs = probabilities, one_vs_rest, logs
    if out.ndim == 1:
        loop.labels = out
    else:
        loop.out = Rows(out)
    loop.flipped = isinstance(X, np.ndarray) and not X.flags.c_contiguous
    loop.X = Rows(X.T if loop.flipped else X)
    # With each column's weights side by side, a value of X takes one run of memory.
    if loop.X.sparse:
        loop.interleaved = outputs > 1 and loop.X.size > 2 * width
    elif not by_blas:
        loop.interleaved = outputs >= D_LANES and (loop.flipped or width <= PANEL)
    if loop.interleaved:
        # Sparse X may be very wide, so there each column's last vector overhangs the next.
        shape = (width + D_LANES, outputs) if loop.X.sparse else (width, round_up(outputs, D_LANES))
        padded = np.zeros(shape)
        padded[:width, :outputs] = coef.T
        coef = padded
    elif not (loop.X.sparse or by_blas):
        coef = np.ascontiguousarray(coef, np.float64)
    loop.coef = Rows(coef)
    if by_blas:
        loop.longest = longest_row(loop.coef) if loop.X.single and loop.out is None else 0
        # BLAS packs the weights again for each chunk, which more rows repay.
        chunk = min(count, round_up(min(count // 4 + 1, 512, (1 << 20) // outputs + 1), 16))
    elif loop.flipped:
        chunk = min(count, 128 if loop.interleaved else max(4096 // outputs, 256))
    else:
        chunk = min(count, min(rows_for(loop.X, 1 << 17, outputs), 2048 // outputs) + HEIGHT)
    loop.area = round_up((chunk + TILE_HEIGHT) * outputs + D_LANES, 8)
    # The sums, twice as much room to spare, and a panel of X.
    panel = (chunk + TILE_HEIGHT) * PANEL if loop.interleaved else 0
    loop.reserve(threads, 8 * (3 * loop.area + panel))
    loop.execute(count, chunk, threads)
    return not loop.overflowed
