"""Each column's weight, mean, variance and range, skipping NaN and rows of zero weight.

Values are summed about a shift near the column's mean: that of the first rows, or 0 if X is
sparse. If the sums show that the shift was far off, the pass is repeated about the mean it found.
"""

from cython cimport floating
from libc.math cimport INFINITY, NAN, isfinite, isnan

from fastml._kernels.loop cimport Loop
from fastml._kernels.rows cimport Rows, column_at, row_start, value_at
from simd.vector cimport (
    D_LANES,
    d_abs,
    d_at_most,
    d_if_less,
    d_madd,
    d_max,
    d_min,
    d_splat,
    d_widen,
    first_lanes,
    prefetch,
    vd,
)

import numpy as np


cdef enum:
    GROUP = 16  # rows summed in registers
    FIRST_ROWS = 64
    MOST_PARTS = 64
    MOST_PASSES = 4

# The variance is a difference, which may cancel up to this factor.
cdef double MOST_CANCELLED = 16

cdef struct Sums:
    double shift, weight, gaps, squares, low, high
    # For sparse rows: the number of stored values, and the weight of those that are NaN.
    double stored, missing

cdef struct Strip:  # the sums of D_LANES neighbouring columns
    vd shift, weight, gaps, squares, low, high


cdef inline void _clear(Sums* sums, double shift) noexcept nogil:
    sums[0] = Sums(shift, 0, 0, 0, INFINITY, -INFINITY, 0, 0)


cdef inline void _add(Sums* sums, double value, double weight) noexcept nogil:
    cdef double gap = value - sums.shift
    if isnan(value):
        sums.missing += weight
        return
    sums.weight += weight
    sums.gaps += weight * gap
    sums.squares += weight * gap * gap
    sums.low, sums.high = min(sums.low, value), max(sums.high, value)


cdef inline void _merge(Sums* sums, Sums other) noexcept nogil:
    sums.weight += other.weight
    sums.gaps += other.gaps
    sums.squares += other.squares
    sums.low, sums.high = min(sums.low, other.low), max(sums.high, other.high)
    sums.stored += other.stored
    sums.missing += other.missing


cdef inline void _open_lane(Strip* strips, Py_ssize_t lane, double shift) noexcept nogil:
    cdef double* at = <double*>(strips + lane // D_LANES) + lane % D_LANES
    at[0], at[D_LANES], at[2 * D_LANES], at[3 * D_LANES] = shift, 0, 0, 0
    at[4 * D_LANES], at[5 * D_LANES] = INFINITY, -INFINITY


cdef inline void _close_lane(Strip* strips, Py_ssize_t lane, Sums* sums) noexcept nogil:
    cdef double* at = <double*>(strips + lane // D_LANES) + lane % D_LANES
    _merge(sums, Sums(
        0, at[D_LANES], at[2 * D_LANES], at[3 * D_LANES], at[4 * D_LANES], at[5 * D_LANES], 0, 0
    ))


cdef inline bint _add_group(
    const floating* values, Py_ssize_t stride, Py_ssize_t count, const double* weights,
    bint masked, Strip* strip,
) noexcept nogil:
    """Add `count` rows to a strip. Unless `masked`, give up if they hold a NaN."""
    cdef vd zero = d_splat(0), endless = d_splat(INFINITY), shift = strip.shift
    cdef vd total = zero, gaps = zero, squares = zero, low = strip.low, high = strip.high
    cdef vd value, gap, weighted, weight = d_splat(1)
    cdef Py_ssize_t i
    for i in range(count):
        prefetch(values + (i + GROUP) * stride)
        if weights:
            if weights[i] == 0:
                continue
            weight = d_splat(weights[i])
        value = d_widen(values + i * stride)
        gap = value - shift
        if masked:
            total += d_if_less(d_abs(gap), endless, weight, zero)
            gap = d_if_less(d_abs(gap), endless, gap, zero)
        elif weights:
            total += weight
        weighted = weight * gap if weights else gap
        gaps += weighted
        squares = d_madd(weighted, gap, squares)
        low, high = d_min(value, low), d_max(value, high)
    if not masked and d_at_most(zero, squares) != first_lanes(D_LANES):
        return False
    strip.weight += total if masked or weights else d_splat(count)
    strip.gaps += gaps
    strip.squares += squares
    strip.low, strip.high = low, high
    return True


cdef inline void _add_rows(
    const floating* values, Py_ssize_t width, Py_ssize_t count, const double* weights,
    Strip* strips,
) noexcept nogil:
    """The last strip may overhang into the next row: those lanes are never read."""
    cdef Py_ssize_t top, j, size
    cdef const floating* corner
    cdef bint clean = True
    for top from 0 <= top < count by GROUP:
        size = min(<Py_ssize_t>GROUP, count - top)
        for j in range((width + D_LANES - 1) // D_LANES):
            corner = values + top * width + j * D_LANES
            if weights:
                clean = clean and _add_group(corner, width, size, weights + top, False, strips + j)
                if not clean:
                    _add_group(corner, width, size, weights + top, True, strips + j)
            else:
                clean = clean and _add_group(corner, width, size, NULL, False, strips + j)
                if not clean:
                    _add_group(corner, width, size, NULL, True, strips + j)


cdef class _Pass(Loop):
    cdef Rows X
    cdef const double* weights
    cdef bint by_column
    cdef int threads
    # `fold` rows are read as one, so that narrow rows fill whole vectors.
    cdef Py_ssize_t height, width, fold, part_rows
    cdef Sums* parts
    cdef const double* shifts

    cdef void run(self, Py_ssize_t start, Py_ssize_t stop, int thread) noexcept nogil:
        cdef Sums* sums = self.parts + start // self.part_rows * self.width
        cdef Py_ssize_t j
        for j in range(self.width):
            _clear(sums + j, self.shifts[j])
        if self.by_column:
            for j in range(self.width):
                self.add_dense(j * self.height + start, 1, stop - start, NULL, sums + j, thread)
        elif self.X.sparse:
            self.add_sparse(start, stop, sums, thread)
        else:
            self.add_dense(start * self.width, self.width, stop - start,
                           self.weights + start if self.weights else NULL, sums, thread)

    cdef void add_sparse(
        self, Py_ssize_t start, Py_ssize_t stop, Sums* sums, int thread
    ) noexcept nogil:
        cdef Py_ssize_t row, entry
        cdef double weight
        cdef Sums* column
        for row in range(start, stop):
            if row % 1024 == 1023 and self.interrupted(thread):
                return
            weight = self.weights[row] if self.weights else 1
            if weight != 0:
                for entry in range(row_start(self.X, row), row_start(self.X, row + 1)):
                    column = sums + column_at(self.X, row, entry)
                    column.stored += 1
                    _add(column, value_at(self.X, entry), weight)

    cdef void add_dense(
        self, Py_ssize_t offset, Py_ssize_t width, Py_ssize_t count, const double* weights,
        Sums* sums, int thread,
    ) noexcept nogil:
        cdef Strip* strips = <Strip*>self.scratch(thread)
        cdef Py_ssize_t i, j, size, span = self.fold * width
        # Rows whose last vector would pass the end of X are added a value at a time.
        cdef Py_ssize_t folded = min(count * width, self.X.size - offset - D_LANES) // span
        cdef Py_ssize_t slab = GROUP * (1 + (1 << 16) // span)
        if folded > 0:
            for i in range(self.fold):
                for j in range(width):
                    _open_lane(strips, i * width + j, sums[j].shift)
            for i from 0 <= i < folded by slab:
                if i and self.interrupted(thread):
                    return
                size = min(slab, folded - i)
                if self.X.single:
                    _add_rows(self.X.floats + offset + i * span, span, size,
                              weights + i if weights else NULL, strips)
                else:
                    _add_rows(self.X.doubles + offset + i * span, span, size,
                              weights + i if weights else NULL, strips)
            for i in range(self.fold):
                for j in range(width):
                    _close_lane(strips, i * width + j, sums + j)
        for i in range(max(folded, 0) * self.fold, count):
            if not weights or weights[i] != 0:
                for j in range(width):
                    _add(sums + j, value_at(self.X, offset + i * width + j),
                         weights[i] if weights else 1)

    cdef int total(self, Py_ssize_t count) except -1:
        """Leave the sums of the first `count` rows in the first part."""
        cdef Py_ssize_t part, j
        self.execute(count, self.part_rows, self.threads)
        for part in range(1, (count + self.part_rows - 1) // self.part_rows):
            for j in range(self.width):
                _merge(self.parts + j, self.parts[part * self.width + j])
        return 0

    cdef void add_zeros(self, double n_rows, double weight) noexcept:
        cdef Sums* sums
        cdef Py_ssize_t j
        for j in range(self.width):
            sums = self.parts + j
            if sums.stored < n_rows:
                _add(sums, 0, max(weight - sums.weight - sums.missing, 0.0))

    cdef bint summarise(self, double[:, ::1] out, double[::1] shifts) noexcept:
        """Write the results and the next shifts, and return whether the results are accurate."""
        cdef Sums sums
        cdef double step, scatter
        cdef bint accurate = True
        cdef Py_ssize_t j
        for j in range(self.width):
            sums = self.parts[j]
            out[0, j] = sums.weight
            if sums.low > sums.high:
                out[1, j] = out[2, j] = out[3, j] = out[4, j] = NAN
                continue
            step = sums.gaps / sums.weight
            scatter = sums.squares - step * sums.gaps
            out[1, j] = min(max(sums.shift + step, sums.low), sums.high)
            out[2, j] = max(scatter, 0.0) / sums.weight if sums.low != sums.high else 0
            out[3, j], out[4, j] = sums.low, sums.high
            shifts[j] = out[1, j] if isfinite(out[1, j]) else 0
            if sums.low != sums.high and sums.squares > MOST_CANCELLED * scatter:
                accurate = accurate and shifts[j] == sums.shift
        return accurate


def column_summary(X, const double[::1] weights, int threads):
    """Five rows: weight, mean, variance, lowest and highest value.

    X is CSR, C-ordered or, if there are no weights, Fortran-ordered.
    """
    cdef _Pass loop = _Pass()
    loop.height, loop.width = X.shape
    loop.by_column = isinstance(X, np.ndarray) and not X.flags.c_contiguous
    loop.X, loop.threads, loop.fold = Rows(X.T if loop.by_column else X), threads, 1
    cdef Py_ssize_t run = 1 if loop.by_column else loop.width
    if weights is not None:
        loop.weights = &weights[0]
    elif run < 8 * D_LANES:
        loop.fold = D_LANES // min(run & -run, <Py_ssize_t>D_LANES)
    # A part has enough values to repay clearing and merging its sums.
    cdef Py_ssize_t least = max(1 << 16, loop.width * (
        8 if loop.X.sparse else 4096 if loop.by_column else 512
    ))
    cdef Py_ssize_t n_parts = max(1, min(<Py_ssize_t>MOST_PARTS, loop.X.size // least))
    loop.part_rows = (loop.height + n_parts - 1) // n_parts
    loop.parts = <Sums*>loop.allocate(n_parts * loop.width * sizeof(Sums))
    if not loop.X.sparse:
        loop.reserve(threads, (loop.fold * run // D_LANES + 1) * sizeof(Strip))
    summary = np.empty((5, loop.width))
    cdef double[:, ::1] out = summary
    cdef double[::1] shifts = np.zeros(loop.width)
    loop.shifts = &shifts[0]
    cdef double n_rows = loop.height, weight = loop.height
    if not loop.X.sparse:
        loop.total(min(loop.height, <Py_ssize_t>FIRST_ROWS))
        loop.summarise(out, shifts)
    elif weights is not None:
        n_rows, weight = np.count_nonzero(weights), np.sum(weights)
    for _ in range(MOST_PASSES):
        loop.total(loop.height)
        if loop.X.sparse:
            loop.add_zeros(n_rows, weight)
        if loop.summarise(out, shifts):
            break
    return summary
