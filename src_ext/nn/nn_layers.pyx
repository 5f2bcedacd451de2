"""The stages of dropout, batch normalisation and embedding."""

cimport cython
from libc.math cimport sqrt
from libc.stdint cimport uint64_t
from libc.string cimport memcpy, memset

from fastml._kernels.loop cimport Loop
from fastml._kernels.nn_stage cimport Stage, sample_counter
from fastml._kernels.nn_updates cimport Parameter
from nn.lanes cimport f_uniform
from simd.vector cimport F_LANES, f_if_less, f_load, f_splat, f_store, prefetch, round_up, vf


# The most tasks that a sum over the batch, or a table, is cut into.
cdef enum:
    MOST_TASKS = 16
    VALUES_PER_TASK = 4096


@cython.final
cdef class Dropout(Stage):
    """The mask is drawn again for the backward pass, which is cheaper than keeping it."""

    cdef float rate

    def __init__(self, width, float rate, uint64_t seed):
        Stage.__init__(self, width, 8 * width)
        self.rate, self.seed = rate, seed

    cdef void _mask(
        self, const float* source, Py_ssize_t source_pitch, float* target, Py_ssize_t target_pitch,
        Py_ssize_t start, Py_ssize_t stop,
    ) noexcept nogil:
        cdef vf kept, rate = f_splat(self.rate), gain = f_splat(1 / (1 - self.rate))
        cdef Py_ssize_t i, j, width = self.outputs
        cdef uint64_t key
        for i in range(start, stop):
            key = sample_counter(self, i)
            for j from 0 <= j < width by F_LANES:
                kept = f_load(source + i * source_pitch + j) * gain
                kept = f_if_less(f_uniform(key, j), rate, f_splat(0), kept)
                f_store(target + i * target_pitch + j, kept)

    cdef void forward(self, Py_ssize_t start, Py_ssize_t stop, float* scratch) noexcept nogil:
        self._mask(self.x, self.x_pitch, self.y, self.y_pitch, start, stop)

    cdef void backward(self, Py_ssize_t start, Py_ssize_t stop, float* scratch) noexcept nogil:
        self._mask(self.dy, self.y_pitch, self.dx, self.x_pitch, start, stop)


# Rows of a value for each channel, which a pass of `Normalization` works out in its scratch.
cdef struct Channels:
    float* mean
    float* variance
    float* gain
    float* shift
    float* slope


@cython.final
cdef class Normalization(Stage):
    """y = gamma (x - mean) / sqrt(variance + epsilon) + beta, for each channel of the last axis.

    With `of_batch`, surveys sum the batch's statistics in float64, about the first sample's values.
    """

    cdef Parameter gamma, beta, moving_mean, moving_variance
    cdef Py_ssize_t groups, width, room
    cdef double momentum, epsilon
    cdef bint of_batch
    cdef double* moments   # for each survey, the sums of x - origin and of its square
    cdef double* products  # likewise, of dy and of dy (x - origin)

    def __init__(self, parameters, groups, width, momentum, epsilon, bint of_batch):
        Stage.__init__(self, groups * width, 24 * groups * width)
        self.gamma, self.beta, self.moving_mean, self.moving_variance = parameters
        self.groups, self.width, self.room = groups, width, round_up(width, 16)
        self.momentum, self.epsilon, self.of_batch = momentum, epsilon, of_batch
        self.parts = self.gamma.learns or self.beta.learns
        self.surveys = of_batch or self.parts
        self.scratch_floats = 9 * self.room

    cdef int prepare(self, Loop memory, Py_ssize_t most_samples) except -1:
        if self.surveys:
            self.surveys += min(most_samples * self.outputs // VALUES_PER_TASK, MOST_TASKS - 1)
        self.moments = <double*>memory.allocate(4 * self.surveys * self.room * sizeof(double))
        self.products = self.moments + 2 * self.surveys * self.room
        return 0

    cdef inline void _sum(self, Py_ssize_t task, double* out, bint of_gradient) noexcept nogil:
        cdef Py_ssize_t i, group, c, width = self.width, count = self.batch.count
        cdef double* firsts = out + 2 * task * self.room
        cdef double* seconds = firsts + self.room
        cdef const float* origin = self.x
        cdef const float* x
        cdef const float* dy
        cdef double offset, factor
        memset(firsts, 0, 2 * self.room * sizeof(double))
        for i in range(task * count // self.surveys, (task + 1) * count // self.surveys):
            for group in range(self.groups):
                x = self.x + i * self.x_pitch + group * width
                dy = self.dy + i * self.y_pitch + group * width
                for c in range(width):
                    offset = <double>x[c] - origin[c]
                    factor = dy[c] if of_gradient else offset
                    firsts[c] += factor
                    seconds[c] += factor * offset

    cdef void survey(self, Py_ssize_t task, float* scratch) noexcept nogil:
        if self.of_batch:
            self._sum(task, self.moments, False)

    cdef void survey_gradient(self, Py_ssize_t task, float* scratch) noexcept nogil:
        self._sum(task, self.products, True)

    cdef const double* _merged(self, const double* sums, float* scratch) noexcept nogil:
        cdef double* total = <double*>(scratch + 5 * self.room)
        cdef Py_ssize_t task, c, length = 2 * self.room
        memset(total, 0, length * sizeof(double))
        for task in range(self.surveys):
            for c in range(length):
                total[c] += sums[task * length + c]
        return total

    cdef Channels _statistics(self, float* scratch) noexcept nogil:
        """The mean and variance, and 1 / sqrt(variance + epsilon) as the gain."""
        cdef Py_ssize_t c, room = self.room
        cdef Channels rows = Channels(
            scratch, scratch + room, scratch + 2 * room, scratch + 3 * room, scratch + 4 * room
        )
        cdef double offset, share = 1.0 / (self.batch.count * self.groups)
        cdef const double* total
        if self.of_batch:
            total = self._merged(self.moments, scratch)
            for c in range(self.width):
                offset = total[c] * share
                rows.mean[c] = self.x[c] + offset
                rows.variance[c] = max(total[room + c] * share - offset * offset, 0.0)
        else:
            rows.mean, rows.variance = self.moving_mean.values, self.moving_variance.values
        for c in range(self.width):
            rows.gain[c] = 1 / sqrt(rows.variance[c] + self.epsilon)
        return rows

    cdef Channels _gradients(self, float* scratch) noexcept nogil:
        """The statistics, with beta's gradient as the shift and gamma's as the slope."""
        cdef Channels rows = self._statistics(scratch)
        cdef const double* total
        cdef Py_ssize_t c
        memset(rows.shift, 0, 2 * self.room * sizeof(float))
        if self.surveys:
            total = self._merged(self.products, scratch)
            for c in range(self.width):
                rows.shift[c] = total[c]
                rows.slope[c] = rows.gain[c] * (
                    total[self.room + c] - total[c] * (<double>rows.mean[c] - self.x[c])
                )
        return rows

    cdef void forward(self, Py_ssize_t start, Py_ssize_t stop, float* scratch) noexcept nogil:
        cdef Channels rows = self._statistics(scratch)
        cdef Py_ssize_t i, group, c, width = self.width
        cdef const float* beta = self.beta.values
        cdef const float* x
        cdef float* y
        for c in range(width):
            rows.gain[c] *= self.gamma.values[c]
        for i in range(start, stop):
            for group in range(self.groups):
                x = self.x + i * self.x_pitch + group * width
                y = self.y + i * self.y_pitch + group * width
                for c in range(width):
                    y[c] = (x[c] - rows.mean[c]) * rows.gain[c] + beta[c]
        if start == 0 and self.of_batch:
            self._follow(self.moving_mean.values, rows.mean)
            self._follow(self.moving_variance.values, rows.variance)

    cdef void _follow(self, float* moving, const float* latest) noexcept nogil:
        cdef Py_ssize_t c
        for c in range(self.width):
            moving[c] += (1 - self.momentum) * (latest[c] - moving[c])

    cdef void backward(self, Py_ssize_t start, Py_ssize_t stop, float* scratch) noexcept nogil:
        if not self.dx:
            return
        cdef Channels rows = self._gradients(scratch)
        cdef Py_ssize_t i, group, c, width = self.width
        cdef float share = 1.0 / (self.batch.count * self.groups) if self.of_batch else 0
        cdef const float* x
        cdef const float* dy
        cdef float* dx
        for c in range(width):
            rows.shift[c] *= share
            rows.slope[c] *= share * rows.gain[c]
            rows.gain[c] *= self.gamma.values[c]
        for i in range(start, stop):
            for group in range(self.groups):
                x = self.x + i * self.x_pitch + group * width
                dx = self.dx + i * self.x_pitch + group * width
                dy = self.dy + i * self.y_pitch + group * width
                for c in range(width):
                    dx[c] = rows.gain[c] * (
                        dy[c] - rows.shift[c] - (x[c] - rows.mean[c]) * rows.slope[c]
                    )

    cdef double learn(self, Py_ssize_t part, float* scratch) noexcept nogil:
        cdef Channels rows = self._gradients(scratch)
        cdef double penalty = self.gamma.deliver(0, 1, self.width, rows.slope, 0)
        return penalty + self.beta.deliver(0, 1, self.width, rows.shift, 0)


@cython.final
cdef class Embedding(Stage):
    """Each of a sample's `length` ids becomes its row of the table."""

    cdef Parameter table
    cdef Py_ssize_t length, height, width
    cdef float* gradient  # of the table; zero between steps
    cdef float culprit
    cdef object name

    def __init__(self, Parameter table, length, height, width, name):
        Stage.__init__(self, length * width, 8 * length * width)
        self.table, self.name = table, name
        self.length, self.height, self.width = length, height, width
        if table.learns:
            self.parts = min(1 + table.size // VALUES_PER_TASK, MOST_TASKS)

    cdef int prepare(self, Loop memory, Py_ssize_t most_samples) except -1:
        if self.parts:
            self.gradient = <float*>memory.allocate(self.table.size * sizeof(float))
        return 0

    def failure(self):
        return ValueError(
            f"Layer {self.name!r} was given the id {self.culprit:.9g}, but its input_dim is "
            f"{self.height}, so ids must be whole numbers from 0 to {self.height - 1}."
        )

    cdef void forward(self, Py_ssize_t start, Py_ssize_t stop, float* scratch) noexcept nogil:
        cdef Py_ssize_t i, j, width = self.width
        cdef const float* ids
        for i in range(start, stop):
            ids = self.x + i * self.x_pitch
            for j in range(self.length):
                if not (0 <= ids[j] < self.height and ids[j] == <int>ids[j]):
                    self.failed, self.culprit = True, ids[j]
                    return
                prefetch(self.table.values + <int>ids[j] * width)
            for j in range(self.length):
                memcpy(
                    self.y + i * self.y_pitch + j * width, self.table.values + <int>ids[j] * width,
                    width * sizeof(float),
                )

    cdef double learn(self, Py_ssize_t part, float* scratch) noexcept nogil:
        # Sixteen rows are whole vectors at any width.
        cdef Py_ssize_t rows = round_up((self.height - 1) // self.parts + 1, 16), width = self.width
        cdef Py_ssize_t first = part * rows, i, j, c, row
        cdef float* total
        cdef const float* dy
        rows = min(rows, self.height - first)
        if rows <= 0:
            return 0
        for i in range(self.batch.count):
            for j in range(self.length):
                row = <int>self.x[i * self.x_pitch + j]
                if first <= row < first + rows:
                    total, dy = self.gradient + row * width, self.dy + i * self.y_pitch + j * width
                    for c in range(width):
                        total[c] += dy[c]
        total = self.gradient + first * width
        cdef double penalty = self.table.deliver(first * width, 1, rows * width, total, 0)
        memset(total, 0, rows * width * sizeof(float))
        return penalty
