"""Epochs of stochastic gradient descent, for one model or for each class against the rest.

Each step waits for the one before, so a model stays on one thread. A task is one model, whose dense
rows are vectorised across the columns, or D_LANES models that share each row, one in each lane.
"""

cimport cython

from fastml._kernels.loop cimport Loop
from fastml._kernels.rows cimport Rows, rows_for
from linear.lazy_weights cimport Weights, add_row, add_row_and_clip, fold_scale, stored_product
from linear.losses cimport Loss, VectorTerms, read_loss, vector_terms
from linear.updates cimport Row, fetch_ahead, get_row, squared_norm
from simd.elementary cimport d_exp, d_log
from simd.vector cimport (
    D_LANES,
    d_abs,
    d_at_most,
    d_first,
    d_if_less,
    d_load,
    d_madd,
    d_max,
    d_min,
    d_splat,
    d_store,
    round_up,
    vd,
)

import numpy as np

LANES = D_LANES

# The rows of `Models.state`, which has a column for each model.
cpdef enum Field:
    LABEL  # of the rows that are positive
    POSITIVE_WEIGHT
    NEGATIVE_WEIGHT
    RATE  # before the schedule; zero once the model has stopped
    INTERCEPT
    INTERCEPT_SUM  # over the averaged steps
    SCALE  # this and the next four are those of `Weights`
    SCALE_SUM
    CHARGED
    SQUARES
    ABSOLUTES
    LOSS_SUM  # this and the next two are over the steps of the last epoch
    WEIGHTED_LOSS_SUM
    PENALTY_SUM
    N_FIELDS

cdef enum:
    BLOCK = 64  # steps whose rates are worked out together
    SHORT_ROW = 48  # up to here, adding zero costs less than a mispredicted branch

cdef double SMALLEST_SCALE = 1e-6, LARGEST_GRADIENT = 1e12

cdef struct Settings:
    double l1, l2  # alpha's two shares
    double offset, power  # the rate at step t is RATE / (t + offset)^power
    double intercept_rate, average_from
    int aggressive  # 0, or which of the two passive-aggressive rules sets the steps
    bint classify


@cython.final
cdef class Models(Loop):
    """`stored`, `lag` and `paid` have the shape (tasks, d, lanes). See lazy_weights.pxd."""

    cdef readonly object stored, lag, state
    cdef double* arrays[3]
    cdef double[:, ::1] fields
    cdef Py_ssize_t size, stride, lanes, count
    cdef Rows X
    cdef const double[::1] y, _row_weights
    cdef const double* row_weights
    cdef const Py_ssize_t[::1] order
    cdef Py_ssize_t first, last
    cdef double time
    cdef Loss loss
    cdef Settings settings

    def __init__(self, X, y, row_weights, loss, Settings settings, count, lanes):
        self.X, self.y, self._row_weights = Rows(X), y, row_weights
        if row_weights is not None:
            self.row_weights = &self._row_weights[0]
        self.loss, self.settings = read_loss(loss), settings
        self.count, self.lanes = count, lanes
        self.fields = self.state = np.zeros((N_FIELDS, round_up(count, lanes)))
        self.size = round_up(self.X.width * self.lanes, 8)
        # The gap keeps a core's prefetcher off another task's weights.
        self.stride = self.size + 128
        self.stored = self._new_array(0)
        self.lag = self._new_array(1) if settings.average_from > 0 else None
        if settings.l1 > 0:
            self._new_array(2)

    cdef object _new_array(self, int which):
        cdef Py_ssize_t tasks = self.fields.shape[1] // self.lanes
        self.arrays[which] = <double*>self.allocate(8 * tasks * self.stride)
        memory = self._buffers[len(self._buffers) - 1]
        return np.ndarray(
            (tasks, self.X.width, self.lanes), np.float64, memory,
            <size_t>self.arrays[which] - memory.ctypes.data, (8 * self.stride, 8 * self.lanes, 8),
        )

    def run_epoch(self, const Py_ssize_t[::1] order, double time, int threads):
        """Take a step on each of these rows, of which the first is step number `time`."""
        # In stretches, because Ctrl-C is seen only between them.
        cdef Py_ssize_t stretch = min(rows_for(self.X, 1 << 24, 1), 1 << 18)
        self.order, self.time, self.last = order, time, 0
        self.fields[<int>LOSS_SUM:] = 0
        while self.last < order.shape[0]:
            self.first, self.last = self.last, min(self.last + stretch, order.shape[0])
            self.execute(self.fields.shape[1] // self.lanes, 1, threads)

    cdef void run(self, Py_ssize_t task, Py_ssize_t stop, int thread) noexcept nogil:
        if d_at_most(_get(self, RATE, task), d_splat(0)) == (1 << D_LANES) - 1:
            return
        if self.lanes > 1 and self.X.sparse:
            _take_steps(self, task, True, True)
        elif self.lanes > 1:
            _take_steps(self, task, True, False)
        elif self.X.sparse:
            _take_steps(self, task, False, True)
        else:
            _take_steps(self, task, False, False)


cdef inline vd _get(Models models, Field field, Py_ssize_t task) noexcept nogil:
    cdef double* at = &models.fields[<int>field, task * models.lanes]
    return d_load(at) if models.lanes > 1 else d_splat(at[0])


cdef inline void _put(Models models, Field field, Py_ssize_t task, vd value) noexcept nogil:
    if models.lanes > 1:
        d_store(&models.fields[<int>field, task * D_LANES], value)
    else:
        models.fields[<int>field, task] = d_first(value)


cdef inline double* _part(Models models, int which, Py_ssize_t task) noexcept nogil:
    return NULL if models.arrays[which] == NULL else models.arrays[which] + task * models.stride


cdef void _fill_schedule(double* out, double first, double power) noexcept nogil:
    """1 / t^power for BLOCK values of t."""
    cdef int i
    for i in range(BLOCK):
        out[i] = 1 / (first + i) if power != 0 else 1
    if power != 0 and power != 1:
        for i from 0 <= i < BLOCK by D_LANES:
            d_store(out + i, d_exp(d_splat(power) * d_log(d_load(out + i))))


cdef inline vd _aggressive_rate(int rule, vd loss, double norm, vd rate) noexcept nogil:
    """Crammer et al. (2006): the step that takes the row's loss to zero, capped or softened."""
    if rule == 1:
        return d_min(loss / d_splat(norm), rate) if norm > 0 else d_splat(0)
    return loss * rate / d_madd(d_splat(norm), rate, d_splat(0.5))


cdef inline void _take_steps(Models m, Py_ssize_t task, bint lanes, bint sparse) noexcept nogil:
    cdef Settings s = m.settings
    cdef Weights w = Weights(
        _part(m, 0, task), _part(m, 1, task), _part(m, 2, task), m.size, _get(m, SCALE, task),
        _get(m, SCALE_SUM, task), _get(m, CHARGED, task), _get(m, SQUARES, task),
        _get(m, ABSOLUTES, task),
    )
    cdef vd zero = d_splat(0), one = d_splat(1), half = d_splat(0.5)
    cdef vd limit = d_splat(LARGEST_GRADIENT), label = _get(m, LABEL, task)
    cdef vd positive = _get(m, POSITIVE_WEIGHT, task), negative = _get(m, NEGATIVE_WEIGHT, task)
    cdef vd base_rate = _get(m, RATE, task), intercept = _get(m, INTERCEPT, task)
    cdef vd intercept_sum = zero, losses = zero, weighted_losses = zero, penalties = zero
    cdef vd y, weight, product, rate, stride, gradient, factor
    cdef VectorTerms terms
    cdef double schedule[BLOCK]
    cdef int in_use = min(m.lanes, m.count - task * m.lanes)
    cdef Py_ssize_t i, row
    cdef Row x

    for i in range(m.first, m.last):
        if (i - m.first) % BLOCK == 0:
            _fill_schedule(schedule, m.time + i + s.offset, s.power)
        fetch_ahead(m.X, &m.order[i], m.order.shape[0] - i, &m.y[0], m.row_weights)
        row = m.order[i]
        x, y = get_row(m.X, row, sparse), d_splat(m.y[row])
        weight = one if m.row_weights == NULL else d_splat(m.row_weights[row])
        if s.classify:
            y = d_if_less(d_abs(y - label), half, one, -one)
            weight = weight * d_if_less(zero, y, positive, negative)

        product = stored_product(&w, x, lanes)
        terms = vector_terms(m.loss, y, d_madd(product, w.scale, intercept), in_use)
        if not lanes and m.loss.function != NULL:
            terms.value = d_splat(d_first(terms.value))
            terms.gradient = d_splat(d_first(terms.gradient))
        losses += terms.value
        weighted_losses = d_madd(weight, terms.value, weighted_losses)
        penalties += w.scale * d_madd(
            d_splat(0.5 * s.l2) * w.scale, w.squares, d_splat(s.l1) * w.absolutes
        )

        rate = stride = base_rate * d_splat(schedule[(i - m.first) % BLOCK])
        if s.aggressive:
            stride = _aggressive_rate(s.aggressive, terms.value, squared_norm(x), rate)
        stride = -stride * weight
        w.scale = w.scale * d_max(zero, one - rate * d_splat(s.l2))
        if d_at_most(w.scale, d_splat(SMALLEST_SCALE)):
            product = product * w.scale
            fold_scale(&w)

        gradient = d_min(limit, d_max(-limit, terms.gradient))
        factor = gradient * (stride / w.scale)
        intercept = d_madd(gradient, stride * d_splat(s.intercept_rate), intercept)
        if w.paid != NULL:
            w.charged = d_madd(rate, d_splat(s.l1), w.charged)
            add_row_and_clip(&w, x, factor, lanes)
        elif (
            (x.count <= SHORT_ROW and not lanes)
            or d_at_most(d_abs(factor), zero) != (1 << D_LANES) - 1
        ):
            add_row(&w, x, factor, lanes)
            w.squares += factor * d_madd(factor, d_splat(squared_norm(x)), product + product)
        if 0 < s.average_from <= m.time + i:
            w.scale_sum += w.scale
            intercept_sum += intercept

    _put(m, INTERCEPT, task, intercept)
    _put(m, SCALE, task, w.scale)
    _put(m, SCALE_SUM, task, w.scale_sum)
    _put(m, CHARGED, task, w.charged)
    _put(m, SQUARES, task, w.squares)
    _put(m, ABSOLUTES, task, w.absolutes)
    _put(m, INTERCEPT_SUM, task, _get(m, INTERCEPT_SUM, task) + intercept_sum)
    _put(m, LOSS_SUM, task, _get(m, LOSS_SUM, task) + losses)
    _put(m, WEIGHTED_LOSS_SUM, task, _get(m, WEIGHTED_LOSS_SUM, task) + weighted_losses)
    _put(m, PENALTY_SUM, task, _get(m, PENALTY_SUM, task) + penalties)
