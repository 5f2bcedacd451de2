"""A network's last stage, which hands on its outputs, and may score them against targets."""

cimport cython
from libc.math cimport fabs, log, logf
from libc.string cimport memcpy

from fastml._kernels.loop cimport Loop
from fastml._kernels.nn_stage cimport Stage, data_row
from linear.losses cimport d_sigmoid
from nn.softmax cimport SOFTMAX_ROWS, softmax_rows
from simd.elementary cimport d_exp, d_log, d_log1p
from simd.vector cimport (
    D_LANES,
    F_LANES,
    d_abs,
    d_if_less,
    d_load_floats,
    d_max,
    d_min,
    d_splat,
    d_store,
    d_store_floats,
    f_load,
    f_splat,
    f_store,
    prefetch,
    round_up,
    vd,
)


# In the order of `Kind` in fastml/nn/losses.py.
cdef enum:
    SQUARED
    ABSOLUTE
    POISSON_OF_LOGS
    BINARY
    BINARY_OF_LOGITS

# Probabilities that did not come with their logits are kept this far from 0 and 1, as in Keras.
cdef double MARGIN = 1e-7


cdef class End(Stage):
    """No loss: the caller takes the outputs, and may give their gradient."""

    def __init__(self, Py_ssize_t outputs, Py_ssize_t target_width=0):
        Stage.__init__(self, outputs, (32 if target_width else 1) * outputs)
        self.target_width = target_width

    cdef int prepare(self, Loop memory, Py_ssize_t most_samples) except -1:
        self.losses = <double*>memory.allocate(most_samples * sizeof(double))
        return 0

    cdef void keep(self, const float* values, Py_ssize_t start, Py_ssize_t stop) noexcept nogil:
        cdef Py_ssize_t i
        if self.record:
            for i in range(start, stop):
                memcpy(
                    self.record + (self.batch.first + i) * self.outputs, values + i * self.x_pitch,
                    self.outputs * sizeof(float),
                )

    cdef void forward(self, Py_ssize_t start, Py_ssize_t stop, float* scratch) noexcept nogil:
        self.keep(self.x, start, stop)

    cdef void backward(self, Py_ssize_t start, Py_ssize_t stop, float* scratch) noexcept nogil:
        cdef Py_ssize_t i, width = self.outputs
        if self.given:
            for i in range(start, stop):
                memcpy(self.dx + i * self.x_pitch, self.given + i * width, width * sizeof(float))


cdef inline vd _terms(int kind, vd x, vd target, vd* slope) noexcept nogil:
    cdef vd zero = d_splat(0), one = d_splat(1), error = x - target, p
    if kind == SQUARED:
        slope[0] = error + error
        return error * error
    if kind == ABSOLUTE:
        slope[0] = d_if_less(error, zero, -one, d_if_less(zero, error, one, zero))
        return d_abs(error)
    if kind == POISSON_OF_LOGS:
        p = d_exp(x)
        slope[0] = p - target
        return p - target * x
    if kind == BINARY_OF_LOGITS:
        slope[0] = d_sigmoid(x) - target
        return d_log1p(d_exp(-d_abs(x))) + (d_max(zero, x) - target * x)
    p = d_min(d_splat(1 - MARGIN), d_max(d_splat(MARGIN), x))
    slope[0] = d_if_less(zero, d_abs(p - x), zero, (p - target) / (p * (one - p)))
    return -target * d_log(p) - (one - target) * d_log(one - p)


@cython.final
cdef class Elementwise(End):
    """`scale` times the sum of a loss of each output. With `squash`, their sigmoid is recorded."""

    cdef int kind
    cdef double scale
    cdef bint squash

    def __init__(self, outputs, int kind, double scale, bint squash):
        End.__init__(self, outputs, outputs)
        self.kind, self.scale, self.squash = kind, scale, squash
        self.scratch_floats = 4 * round_up(SOFTMAX_ROWS * outputs, 16)

    cdef void forward(self, Py_ssize_t start, Py_ssize_t stop, float* scratch) noexcept nogil:
        cdef Py_ssize_t row
        for row from start <= row < stop by SOFTMAX_ROWS:
            self._score(row, min(row + SOFTMAX_ROWS, stop), scratch)
        self.keep(self.y if self.squash else <float*>self.x, start, stop)

    cdef void _score(self, Py_ssize_t start, Py_ssize_t stop, float* scratch) noexcept nogil:
        # The samples' values are put end to end, so that one output a sample still fills vectors.
        cdef Py_ssize_t i, j, at, width = self.outputs, room = self.scratch_floats // 4
        cdef float* values = scratch
        cdef float* slopes = scratch + room
        cdef double* terms = <double*>(scratch + 2 * room)
        cdef const float* target
        cdef double weight, total
        cdef vd x, slope
        for i in range(start, stop):
            at, target = (i - start) * width, self.targets + data_row(self.batch, i) * width
            for j in range(width):
                values[at + j], slopes[at + j] = self.x[i * self.x_pitch + j], target[j]
        for j from 0 <= j < (stop - start) * width by D_LANES:
            x = d_load_floats(values + j)
            d_store(terms + j, _terms(self.kind, x, d_load_floats(slopes + j), &slope))
            d_store_floats(slopes + j, slope)
            if self.squash and self.record:
                d_store_floats(values + j, d_sigmoid(x))
        for i in range(start, stop):
            at, total = (i - start) * width, 0
            weight = self.scale * sample_weight(self, data_row(self.batch, i))
            for j in range(width):
                total += terms[at + j]
                self.y[i * self.x_pitch + j] = values[at + j]
                if self.dx:
                    self.dx[i * self.x_pitch + j] = weight * self.batch.share * slopes[at + j]
            self.losses[i] = weight * total


@cython.final
cdef class Categorical(End):
    """Cross-entropy with a label, or with each class's probability.

    With `squash`, the softmax of the logits is recorded in their place.
    """

    cdef bint labelled, of_logits, squash

    def __init__(self, outputs, bint labelled, bint of_logits, bint squash):
        End.__init__(self, outputs, 1 if labelled else outputs)
        self.labelled, self.of_logits, self.squash = labelled, of_logits, squash
        self.scratch_floats = 2 * SOFTMAX_ROWS

    cdef void forward(self, Py_ssize_t start, Py_ssize_t stop, float* scratch) noexcept nogil:
        cdef Py_ssize_t row, i, count, step = self.x_pitch
        if self.of_logits:
            for row from start <= row < stop by SOFTMAX_ROWS:
                count = min(<Py_ssize_t>SOFTMAX_ROWS, stop - row)
                for i in range(row, row + count):
                    prefetch(self.targets + data_row(self.batch, i) * self.target_width)
                softmax_rows(
                    self.x + row * step, step, count, self.outputs,
                    self.y + row * step, step, scratch, scratch + SOFTMAX_ROWS,
                )
                for i in range(count):
                    self._score_logits(row + i, scratch[i], logf(scratch[SOFTMAX_ROWS + i]))
        else:
            for i in range(start, stop):
                self._score_probabilities(i)
        self.keep(self.y if self.squash else <float*>self.x, start, stop)

    cdef inline void _score_logits(self, Py_ssize_t i, float top, float log_sum) noexcept nogil:
        cdef Py_ssize_t j, row = data_row(self.batch, i), at = i * self.x_pitch
        cdef const float* target = self.targets + row * self.target_width
        cdef double weight = sample_weight(self, row), loss = 0, mass = 0
        cdef float factor = weight * self.batch.share
        if self.labelled:
            loss, mass = log_sum + (top - self.x[at + <Py_ssize_t>target[0]]), 1
        else:
            for j in range(self.outputs):
                loss += target[j] * (log_sum + (top - self.x[at + j]))
                mass += target[j]
        self.losses[i] = weight * loss
        if not self.dx:
            return
        for j from at <= j < at + self.outputs by F_LANES:
            f_store(self.dx + j, f_load(self.y + j) * f_splat(factor * mass))
        if self.labelled:
            self.dx[at + <Py_ssize_t>target[0]] -= factor
        else:
            for j in range(self.outputs):
                self.dx[at + j] -= factor * target[j]

    cdef void _score_probabilities(self, Py_ssize_t i) noexcept nogil:
        """The outputs are divided by their sum, and then clipped."""
        cdef Py_ssize_t j, row = data_row(self.batch, i), at = i * self.x_pitch
        cdef const float* target = self.targets + row * self.target_width
        cdef double weight = sample_weight(self, row), total = 0, loss = 0, mass = 0, wanted, p
        cdef double factor = weight * self.batch.share
        for j in range(self.outputs):
            total += self.x[at + j]
        for j in range(self.outputs):
            wanted, p = (j == target[0]) if self.labelled else target[j], self.x[at + j] / total
            if wanted:
                loss -= wanted * log(MARGIN if p < MARGIN else 1 - MARGIN if p > 1 - MARGIN else p)
            if fabs(p - 0.5) > 0.5 - MARGIN:
                wanted = 0
            mass += wanted
            self.y[at + j] = wanted / self.x[at + j] if wanted else 0
        self.losses[i] = weight * loss
        if self.dx:
            for j in range(self.outputs):
                self.dx[at + j] = factor * (mass / total - self.y[at + j])
