"""The stages that act on a sample's last axis: a dense layer, and the softmax.

A sample of several axes is `groups` rows to them, which `Regroup` spaces a pitch apart.
"""

cimport cython
from libc.string cimport memcpy, memset

from fastml._kernels.loop cimport Loop
from fastml._kernels.nn_products cimport (
    TRANSPOSED_SCRATCH,
    WORD,
    Factor,
    density,
    multiply,
    multiply_columns_skipping,
    multiply_skipping,
    multiply_transposed,
    transpose,
    worth_skipping,
)
from fastml._kernels.nn_stage cimport Stage, data_row, pitch
from fastml._kernels.nn_updates cimport Parameter
from fastml._kernels.rows cimport value_at
from nn.softmax cimport SOFTMAX_ROWS, softmax_rows
from simd.vector cimport F_LANES, f_load, f_madd, f_splat, f_store, f_sum, prefetch, vf


# The block of weights that one part of `learn` moves.
cdef enum:
    PART_ROWS = 128
    PART_COLUMNS = 64
    PAIR_COLUMNS = 2 * PART_COLUMNS
    DENSE_STRIP = 24  # rows of it, whose gradient is made at once,
    LONG_BATCH = 128  # unless dy has more rows than this, and each strip would fetch it anew
    SPREAD_PITCH = PART_ROWS + 16
    SHALLOWEST_SPLIT = 512
    SPARSE_PART = 1 << 16  # the most weights in a part of a sparse layer
    VALUES_AHEAD = 6


@cython.final
cdef class Dense(Stage):
    """y = x @ kernel + bias."""

    cdef Parameter kernel, bias
    cdef Py_ssize_t groups, depth, units, panels
    cdef float* second_half  # of each sum, laid out as y is

    def __init__(self, Parameter kernel, Parameter bias, groups, depth, units):
        Stage.__init__(self, groups * units, groups * depth * pitch(units))
        self.kernel, self.bias = kernel, bias
        self.groups, self.depth, self.units = groups, depth, units
        self.y_pitch = groups * pitch(units)
        self.scratch_floats = max(TRANSPOSED_SCRATCH, (DENSE_STRIP + SPREAD_PITCH) * PART_COLUMNS)
        self.panels = (units + PART_COLUMNS - 1) // PART_COLUMNS
        if kernel.learns or (bias is not None and bias.learns):
            self.parts = max((depth + PART_ROWS // 2) // PART_ROWS, 1) * self.panels

    cdef int prepare(self, Loop memory, Py_ssize_t most_samples) except -1:
        if self.leads and self.kernel.learns and not self.dx and self.depth >= SHALLOWEST_SPLIT:
            self.split = (self.depth + WORD) // (2 * WORD) * WORD
            self.second_half = <float*>memory.allocate(most_samples * self.y_pitch * sizeof(float))
        return 0

    cdef void _multiply(
        self, Py_ssize_t start, Py_ssize_t stop, Py_ssize_t first, Py_ssize_t end, float* out
    ) noexcept nogil:
        """Sum over x's columns from `first` to `end`. The bias goes with column 0."""
        multiply_skipping(
            self.x + start * self.x_pitch + first, self.x_pitch // self.groups,
            (stop - start) * self.groups, end - first,
            self.kernel.values + first * self.kernel.pitch, self.kernel.pitch, self.units,
            NULL if self.bias is None or first else self.bias.values, 0,
            out + start * self.y_pitch, self.kernel.pitch,
        )

    cdef void forward_half(self, bint second, Py_ssize_t start, Py_ssize_t stop) noexcept nogil:
        if second:
            self._multiply(start, stop, self.split, self.depth, self.second_half)
        else:
            self._multiply(start, stop, 0, self.split, self.y)

    cdef void forward(self, Py_ssize_t start, Py_ssize_t stop, float* scratch) noexcept nogil:
        cdef Py_ssize_t j
        if self.split:
            for j from start * self.y_pitch <= j < stop * self.y_pitch by F_LANES:
                f_store(self.y + j, f_load(self.y + j) + f_load(self.second_half + j))
        else:
            self._multiply(start, stop, 0, self.depth, self.y)

    cdef void backward(self, Py_ssize_t start, Py_ssize_t stop, float* scratch) noexcept nogil:
        if self.dx:
            multiply_transposed(
                Factor(self.dy + start * self.y_pitch, self.kernel.pitch, 1),
                (stop - start) * self.groups, self.units,
                self.kernel.values, self.kernel.pitch, self.depth,
                self.dx + start * self.x_pitch, self.x_pitch // self.groups, scratch,
            )

    cdef double learn(self, Py_ssize_t part, float* scratch) noexcept nogil:
        cdef Py_ssize_t first = part // self.panels * PART_ROWS
        cdef Py_ssize_t column = part % self.panels * PART_COLUMNS
        cdef double penalty = self._learn_block(first, column, scratch)
        # A few rows left over go with the last parts, which keeps the parts about equal.
        if part + self.panels >= self.parts and first + PART_ROWS < self.depth:
            penalty += self._learn_block(first + PART_ROWS, column, scratch)
        return penalty

    cdef bint _skips_x(self, Py_ssize_t first, Py_ssize_t height, Py_ssize_t pair) noexcept nogil:
        """Whether a pair of parts had best skip the zeros of x, which needs no transposing."""
        if pair + PAIR_COLUMNS > self.units:
            return False
        cdef Py_ssize_t count = self.batch.count * self.groups
        cdef double of_x = density(self.x + first, self.x_pitch // self.groups, count, height)
        cdef double of_dy = density(self.dy + pair, self.kernel.pitch, count, PAIR_COLUMNS)
        return worth_skipping(of_x) and of_x <= 1.5 * of_dy

    cdef double _learn_block(
        self, Py_ssize_t first, Py_ssize_t column, float* scratch
    ) noexcept nogil:
        cdef Py_ssize_t row, rows
        cdef Py_ssize_t height = min(<Py_ssize_t>PART_ROWS, self.depth - first)
        cdef Py_ssize_t width = min(<Py_ssize_t>PART_COLUMNS, self.units - column)
        cdef Py_ssize_t count = self.batch.count * self.groups, step = self.kernel.pitch
        cdef Py_ssize_t x_step = self.x_pitch // self.groups
        cdef const float* dy = self.dy + column
        cdef float* transposed = scratch + DENSE_STRIP * PART_COLUMNS
        cdef float one = 1
        cdef double penalty = 0
        if first == 0 and self.bias is not None:
            multiply(Factor(&one, 0, 0), 1, count, dy, step, width, NULL, 0, scratch, 0)
            penalty = self.bias.deliver(column, 1, width, scratch, 0)
        cdef Py_ssize_t pair = column - column % PAIR_COLUMNS
        if self._skips_x(first, height, pair):
            # Two parts side by side then share their weights out by rows instead.
            row = first + column - pair
            rows = min(<Py_ssize_t>PART_COLUMNS, first + height - row)
            if rows > 0:
                multiply_columns_skipping(
                    self.x + row, x_step, rows, count, self.dy + pair, step, PAIR_COLUMNS,
                    scratch, SPREAD_PITCH,
                )
                penalty += self.kernel.deliver(
                    row * step + pair, rows, PAIR_COLUMNS, scratch, SPREAD_PITCH
                )
            return penalty
        # After a ReLU much of dy is zero, which dy.T @ x can skip.
        cdef bint skipping = height == PART_ROWS and worth_skipping(density(dy, step, count, width))
        if skipping:
            multiply_columns_skipping(
                dy, step, width, count, self.x + first, x_step, height, transposed, SPREAD_PITCH
            )
        cdef Py_ssize_t strip = PART_ROWS if count > LONG_BATCH else DENSE_STRIP
        if skipping:
            strip = 16
        for row from 0 <= row < height by strip:
            rows = min(strip, height - row)
            if skipping:
                transpose(transposed + row, SPREAD_PITCH, width, rows, scratch, PART_COLUMNS)
            else:
                multiply(
                    Factor(self.x + first + row, 1, x_step), rows, count,
                    dy, step, width, NULL, 0, scratch, PART_COLUMNS,
                )
            penalty += self.kernel.deliver(
                (first + row) * step + column, rows, width, scratch, PART_COLUMNS
            )
        return penalty


cdef inline void _add_scaled(
    float* out, const float* row, float factor, Py_ssize_t width, const float* later
) noexcept nogil:
    """out += factor * row, while starting to fetch as much from `later`."""
    cdef Py_ssize_t j
    for j from 0 <= j < width by F_LANES:
        prefetch(later + j)
        f_store(out + j, f_madd(f_splat(factor), f_load(row + j), f_load(out + j)))


@cython.final
cdef class SparseDense(Stage):
    """A first `Dense` that reads sparse rows where they lie, and so has no x."""

    cdef Parameter kernel, bias
    cdef Py_ssize_t depth, units, part_rows

    def __init__(self, Dense dense):
        self.kernel, self.bias, self.activation = dense.kernel, dense.bias, dense.activation
        self.depth, self.units, self.reads_data = dense.depth, dense.units, True
        Stage.__init__(self, self.units, dense.work // 8)
        self.part_rows = min(SPARSE_PART // self.kernel.pitch, self.depth // 8) + 1
        self.scratch_floats = self.part_rows * self.kernel.pitch
        self.parts = (self.depth - 1) // self.part_rows + 1 if dense.parts else 0

    cdef void forward(self, Py_ssize_t start, Py_ssize_t stop, float* scratch) noexcept nogil:
        cdef Py_ssize_t i, k, row, end, step = self.kernel.pitch
        cdef const int* columns = self.data.columns
        cdef const float* kernel = self.kernel.values
        for i in range(start, stop):
            if self.bias is None:
                memset(self.y + i * step, 0, step * sizeof(float))
            else:
                memcpy(self.y + i * step, self.bias.values, step * sizeof(float))
            row = data_row(self.batch, i)
            end = self.data.starts[row + 1]
            for k in range(self.data.starts[row], end):
                _add_scaled(
                    self.y + i * step, kernel + columns[k] * step, value_at(self.data, k),
                    self.units, kernel + columns[min(k + VALUES_AHEAD, end - 1)] * step,
                )

    cdef double learn(self, Py_ssize_t part, float* scratch) noexcept nogil:
        cdef Py_ssize_t i, k, row, end, count, first = part * self.part_rows
        cdef Py_ssize_t rows = min(self.part_rows, self.depth - first), step = self.kernel.pitch
        cdef const int* columns = self.data.columns
        cdef float one = 1
        cdef double penalty = 0
        if part == 0 and self.bias is not None:
            count = self.batch.count
            multiply(Factor(&one, 0, 0), 1, count, self.dy, step, self.units, NULL, 0, scratch, 0)
            penalty = self.bias.deliver(0, 1, self.units, scratch, 0)
        memset(scratch, 0, rows * step * sizeof(float))
        for i in range(self.batch.count):
            row = data_row(self.batch, i)
            k, end = self.data.starts[row], self.data.starts[row + 1]
            count = end - k
            while count > 1:
                k, count = k + count // 2 * (columns[k + count // 2] < first), count - count // 2
            if count and columns[k] < first:
                k += 1
            while k < end and columns[k] < first + rows:
                _add_scaled(
                    scratch + (columns[k] - first) * step, self.dy + i * step,
                    value_at(self.data, k), self.units, self.dy + (i + 1) * step,
                )
                k += 1
        return penalty + self.kernel.deliver(first * step, rows, self.units, scratch, step)


@cython.final
cdef class Softmax(Stage):
    cdef Py_ssize_t groups, width

    def __init__(self, groups, width):
        Stage.__init__(self, groups * width, 16 * groups * pitch(width))
        self.groups, self.width, self.y_pitch = groups, width, groups * pitch(width)
        self.scratch_floats = 2 * SOFTMAX_ROWS

    cdef void forward(self, Py_ssize_t start, Py_ssize_t stop, float* scratch) noexcept nogil:
        cdef Py_ssize_t row, step = pitch(self.width), end = stop * self.groups
        for row from start * self.groups <= row < end by SOFTMAX_ROWS:
            softmax_rows(
                self.x + row * step, step, min(<Py_ssize_t>SOFTMAX_ROWS, end - row), self.width,
                self.y + row * step, step, scratch, scratch + SOFTMAX_ROWS,
            )

    cdef void backward(self, Py_ssize_t start, Py_ssize_t stop, float* scratch) noexcept nogil:
        cdef Py_ssize_t row, j, step = pitch(self.width)
        cdef vf mean
        for row from start * self.y_pitch <= row < stop * self.y_pitch by step:
            mean = f_splat(0)
            for j from row <= j < row + self.width by F_LANES:
                mean = f_madd(f_load(self.y + j), f_load(self.dy + j), mean)
            mean = f_splat(f_sum(mean))
            for j from row <= j < row + self.width by F_LANES:
                f_store(self.dx + j, f_load(self.y + j) * (f_load(self.dy + j) - mean))


@cython.final
cdef class Regroup(Stage):
    """Copy a sample's groups of `width` values: apart if `spread`, and otherwise back together."""

    cdef Py_ssize_t groups, width, x_step, y_step

    def __init__(self, groups, width, bint spread):
        Stage.__init__(self, groups * width, 4 * groups * width)
        self.groups, self.width = groups, width
        self.x_step, self.y_step = (width, pitch(width)) if spread else (pitch(width), width)
        if spread:
            self.y_pitch = groups * self.y_step

    cdef void forward(self, Py_ssize_t start, Py_ssize_t stop, float* scratch) noexcept nogil:
        cdef Py_ssize_t i, group
        for i in range(start, stop):
            for group in range(self.groups):
                memcpy(
                    self.y + i * self.y_pitch + group * self.y_step,
                    self.x + i * self.x_pitch + group * self.x_step, self.width * sizeof(float),
                )

    cdef void backward(self, Py_ssize_t start, Py_ssize_t stop, float* scratch) noexcept nogil:
        cdef Py_ssize_t i, group
        for i in range(start, stop):
            for group in range(self.groups):
                memcpy(
                    self.dx + i * self.x_pitch + group * self.x_step,
                    self.dy + i * self.y_pitch + group * self.y_step, self.width * sizeof(float),
                )
