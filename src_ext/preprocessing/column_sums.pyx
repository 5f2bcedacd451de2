"""Each column's weight, mean, variance and range, skipping NaN and rows of zero weight.

Values are summed about a shift near the mean: that of the first rows, one row's value, or 0.
If the sums show that the shift was far off, the pass is repeated about the mean found.
"""

from libc.math cimport NAN, isfinite

from fastml._kernels.loop cimport Loop
from fastml._kernels.rows cimport Rows, row_start, value_at
from preprocessing.order cimport is_by_column
from preprocessing.sums cimport (
    GROUP,
    MOST_CANCELLED,
    Strip,
    Sums,
    add_column,
    add_rows,
    add_value,
    clear,
    close_lane,
    close_strip,
    merge,
    open_lane,
    open_strip,
)
from simd.vector cimport D_LANES, d_widen, prefetch, round_up

import numpy as np


cdef enum:
    BAND = 2048  # the most columns of dense rows in a task, so that their sums stay in the cache
    NARROW_BAND = 256
    FEW_ROWS = 512
    FIRST_ROWS = 64
    MOST_PARTS = 64
    MOST_PASSES = 4


cdef void _add_rows(
    Rows X, Py_ssize_t offset, Py_ssize_t stride, Py_ssize_t width, Py_ssize_t count,
    const double* weights, Strip* strips,
) noexcept nogil:
    if X.single:
        add_rows(X.floats + offset, stride, width, count, weights, strips)
    else:
        add_rows(X.doubles + offset, stride, width, count, weights, strips)


cdef class _Bands(Loop):
    """For few, wide rows. A band of columns is finished while it is in the cache."""

    cdef Rows X
    cdef const double* weights
    cdef Py_ssize_t example  # a row that has weight, about which the first sums are taken
    cdef double* out

    cdef void run(self, Py_ssize_t start, Py_ssize_t stop, int thread) noexcept nogil:
        cdef Py_ssize_t band, n_bands = self.X.width // NARROW_BAND
        for band in range(start, stop):
            self.finish(band * NARROW_BAND)
        if stop == n_bands and self.X.width % NARROW_BAND:
            self.finish(self.X.width - NARROW_BAND)  # It overlaps this task's last band.

    cdef void finish(self, Py_ssize_t left) noexcept nogil:
        cdef Strip strips[NARROW_BAND / D_LANES]
        cdef Py_ssize_t j, at, width = self.X.width
        cdef bint accurate = False
        cdef int passes = 0
        for j in range(NARROW_BAND // D_LANES):
            at = self.example * width + left + j * D_LANES
            open_strip(
                strips + j,
                d_widen(self.X.floats + at) if self.X.single else d_widen(self.X.doubles + at),
            )
        while not accurate and passes < MOST_PASSES:
            _add_rows(self.X, left, width, NARROW_BAND, self.X.count, self.weights, strips)
            accurate, passes = True, passes + 1
            for j in range(NARROW_BAND // D_LANES):
                accurate &= close_strip(strips + j, self.out + left + j * D_LANES, width)


cdef class _Pass(Loop):
    """A task is a band of columns in a part of the rows. Each part has its own sums."""

    cdef Rows X
    cdef const double* weights
    cdef bint by_column
    cdef int threads
    cdef Py_ssize_t height, width, part_rows, band, n_bands
    cdef Py_ssize_t fold  # This many rows are read as one, so that narrow rows fill whole vectors.
    cdef Sums* parts
    cdef const double* shifts

    cdef void run(self, Py_ssize_t task, Py_ssize_t _stop, int thread) noexcept nogil:
        cdef Py_ssize_t j, part = task // self.n_bands, left = task % self.n_bands * self.band
        cdef Py_ssize_t right = min(left + self.band, self.width), top = part * self.part_rows
        cdef Py_ssize_t offset, count = min(self.part_rows, self.height - top)
        cdef Sums* sums = self.parts + part * self.width
        for j in range(left, right):
            clear(sums + j, self.shifts[j])
        if self.by_column:
            for j in range(left, right):
                offset = row_start(self.X, j) + top
                if self.X.sparse:
                    count = row_start(self.X, j + 1) - offset
                if self.X.single:
                    add_column(self.X.floats + offset, count, sums + j)
                else:
                    add_column(self.X.doubles + offset, count, sums + j)
        elif self.X.sparse:
            self.add_sparse(top, top + count, sums, thread)
        else:
            self.add_dense(top * self.width + left, right - left, count,
                           self.weights + top if self.weights else NULL, sums + left, thread)

    cdef void add_sparse(
        self, Py_ssize_t start, Py_ssize_t stop, Sums* sums, int thread
    ) noexcept nogil:
        cdef Py_ssize_t row, entry, last = self.X.size - 1
        cdef const int* columns = self.X.columns
        cdef double weight
        for row in range(start, stop):
            if row % 1024 == 1023 and self.interrupted(thread):
                return
            weight = self.weights[row] if self.weights else 1
            if weight != 0:
                for entry in range(self.X.starts[row], self.X.starts[row + 1]):
                    prefetch(sums + columns[min(entry + 24, last)])
                    sums[columns[entry]].stored += 1
                    add_value(sums + columns[entry], value_at(self.X, entry), weight)

    cdef void add_dense(
        self, Py_ssize_t offset, Py_ssize_t width, Py_ssize_t count, const double* weights,
        Sums* sums, int thread,
    ) noexcept nogil:
        cdef Strip* strips = <Strip*>self.scratch(thread)
        cdef Py_ssize_t i, j, size, span = self.fold * width, stride = self.fold * self.width
        # Rows whose last vector would pass the end of X are added a value at a time.
        cdef Py_ssize_t room = self.X.size - offset - round_up(span, D_LANES)
        cdef Py_ssize_t folded = min(count // self.fold, (room + stride) // stride)
        cdef Py_ssize_t slab = GROUP * (1 + (1 << 16) // span)
        if folded > 0:
            for i in range(self.fold):
                for j in range(width):
                    open_lane(strips, i * width + j, sums[j].shift)
            for i from 0 <= i < folded by slab:
                if i and self.interrupted(thread):
                    return
                size = min(slab, folded - i)
                _add_rows(self.X, offset + i * stride, stride, span, size,
                          weights + i if weights else NULL, strips)
            for i in range(self.fold):
                for j in range(width):
                    close_lane(strips, i * width + j, sums + j)
        for i in range(max(folded, 0) * self.fold, count):
            if not weights or weights[i] != 0:
                for j in range(width):
                    add_value(sums + j, value_at(self.X, offset + i * self.width + j),
                              weights[i] if weights else 1)

    cdef int divide(self, Py_ssize_t height) except -1:
        """Size the tasks. A part has enough values to repay clearing and merging its sums."""
        cdef Py_ssize_t least = max(1 << 16, self.width * (8 if self.X.sparse else 512))
        self.band, self.fold = self.width, 1
        if self.by_column:
            least = 1 << 62 if self.X.sparse else self.width << 16
            self.band = 1 + (self.width << 16) // (self.X.size + 1)
        elif not self.X.sparse:
            self.band = min(self.width, <Py_ssize_t>BAND)
            if not self.weights and self.width < 8 * D_LANES:
                self.fold = D_LANES // min(self.width & -self.width, <Py_ssize_t>D_LANES)
            self.reserve(self.threads, (self.fold * self.band // D_LANES + 1) * sizeof(Strip))
        cdef Py_ssize_t n_parts = max(1, min(<Py_ssize_t>MOST_PARTS, self.X.size // least))
        n_parts -= n_parts % 2 if n_parts > 1 else 0
        self.part_rows = (height + n_parts - 1) // n_parts
        self.n_bands = (self.width + self.band - 1) // self.band
        self.parts = <Sums*>self.allocate(n_parts * self.width * sizeof(Sums))
        return 0

    cdef int total(self, Py_ssize_t height) except -1:
        """Leave the sums of the first `height` rows in the first part."""
        cdef Py_ssize_t part, j, n_parts = (height + self.part_rows - 1) // self.part_rows
        self.height = height
        self.execute(n_parts * self.n_bands, 1, self.threads)
        for part in range(1, n_parts):
            for j in range(self.width):
                merge(self.parts + j, self.parts[part * self.width + j])
        return 0

    cdef void add_zeros(self, double n_rows, double weight) noexcept:
        cdef Sums* sums
        cdef Py_ssize_t j
        for j in range(self.width):
            sums = self.parts + j
            if sums.stored < n_rows:
                add_value(sums, 0, max(weight - sums.weight - sums.missing, 0.0))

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


cdef _summary_by_bands(X, const double[::1] weights, int threads):
    cdef _Bands loop = _Bands()
    summary = np.empty((5, X.shape[1]))
    cdef double[:, ::1] out = summary
    loop.X, loop.out = Rows(X), &out[0, 0]
    if weights is not None:
        loop.weights, loop.example = &weights[0], np.argmax(weights)
    loop.execute(loop.X.width // NARROW_BAND, 1 + 256 // (loop.X.count + 8), threads)
    return summary


def column_summary(X, const double[::1] weights, int threads):
    """Five rows: weight, mean, variance, lowest and highest value.

    X is CSR or C-ordered. If there are no weights, it may also be CSC or Fortran-ordered.
    """
    cdef Py_ssize_t height = X.shape[0]
    if isinstance(X, np.ndarray) and X.flags.c_contiguous:
        if 0 < height <= FEW_ROWS and X.shape[1] >= NARROW_BAND:
            return _summary_by_bands(X, weights, threads)
    cdef _Pass loop = _Pass()
    loop.width, loop.by_column, loop.threads = X.shape[1], is_by_column(X), threads
    loop.X = Rows(X.T if loop.by_column else X)
    if weights is not None:
        loop.weights = &weights[0]
    loop.divide(height)
    summary = np.empty((5, loop.width))
    cdef double[:, ::1] out = summary
    cdef double[::1] shifts = np.zeros(loop.width)
    loop.shifts = &shifts[0]
    cdef double n_rows = height, weight = height
    if loop.X.sparse and weights is not None:
        n_rows, weight = np.count_nonzero(weights), np.sum(weights)
    if not loop.X.sparse and height > FIRST_ROWS:
        loop.total(FIRST_ROWS)
        loop.summarise(out, shifts)
    for _ in range(MOST_PASSES):
        loop.total(height)
        if loop.X.sparse:
            loop.add_zeros(n_rows, weight)
        if loop.summarise(out, shifts):
            break
    return summary
