"""A linear model's loss and gradient, over all the rows or in an epoch of steps on batches.

`theta` has a row for each column of X and then one of intercepts, and a column for each output.
Several outputs are the scores of a softmax, and `y` then holds the classes' numbers.
"""

from libc.math cimport INFINITY, pow
from libc.string cimport memset

from fastml._kernels.loop cimport Loop
from fastml._kernels.rows cimport Rows, rows_for
from linear.losses cimport Loss, VectorTerms, read_loss, softmax, vector_terms
from linear.updates cimport Row, add, dot, fetch_ahead, get_row, lanes_add, lanes_dot
from simd.elementary cimport d_log
from simd.prefetching cimport prefetch_row
from simd.vector cimport (
    D_LANES,
    d_first,
    d_load,
    d_madd,
    d_splat,
    d_store,
    d_sum,
    round_up,
    vd,
)

import numpy as np


cdef enum:
    BLOCK = 32  # the most rows whose losses are worked out together
    MOST_SEGMENTS = 32


cdef class _Model(Loop):
    """Keeps `theta` with its rows padded to `span` values, and the intercepts at `size`."""

    cdef Rows X
    cdef const double[::1] y, _weights
    cdef const double* weights
    cdef Loss loss
    cdef double* theta
    cdef double sign  # of the rows' weights
    cdef Py_ssize_t outputs, span, size, area, block

    def __init__(self, X, y, weights, loss, outputs):
        self.X, self.y, self._weights, self.loss = Rows(X), y, weights, read_loss(loss)
        if weights is not None:
            self.weights = &self._weights[0]
        self.outputs, self.span = outputs, 1 if outputs == 1 else round_up(outputs, D_LANES)
        self.size = round_up(self.X.width * self.span, 8)
        self.area = self.size + round_up(self.span, 8) + 128
        self.theta, self.sign = <double*>self.allocate(8 * self.area), 1
        # A block's rows are read twice, so they should stay in the cache.
        self.block = min(<Py_ssize_t>BLOCK, round_up(rows_for(self.X, 2048, 1), D_LANES))

    cdef tuple _parts(self, double* padded):
        """Views of the weights and of the intercepts."""
        flat = np.asarray(<double[:self.area]>padded)
        weights = flat[:self.X.width * self.span].reshape(-1, self.span)
        return weights[:, :self.outputs], flat[self.size:self.size + self.outputs]

    cdef _load(self, theta, double* padded):
        weights, intercepts = self._parts(padded)
        weights[:], intercepts[:] = theta[:self.X.width], theta[self.X.width]

    cdef double add_rows(
        self, const Py_ssize_t* rows, Py_ssize_t count, double* gradient, double* scores
    ) noexcept nogil:
        """Add the gradient of up to BLOCK rows' weighted losses, and return their sum."""
        if self.outputs > 1:
            return _add_softmax(self, rows, count, gradient, scores)
        if self.X.sparse:
            return _add_single(self, rows, count, gradient, True)
        return _add_single(self, rows, count, gradient, False)


cdef inline double _weight(_Model m, Py_ssize_t row) noexcept nogil:
    return m.sign if m.weights == NULL else m.sign * m.weights[row]


cdef inline double _add_single(
    _Model m, const Py_ssize_t* rows, Py_ssize_t count, double* gradient, bint sparse
) noexcept nogil:
    cdef double scores[BLOCK]
    cdef double targets[BLOCK]
    cdef double values[BLOCK]
    cdef double total = 0, slopes = 0, slope, score = 0
    cdef VectorTerms terms
    cdef Py_ssize_t i
    for i in range(count):
        scores[i] = score = dot(get_row(m.X, rows[i], sparse), m.theta) + m.theta[m.size]
        targets[i] = m.y[rows[i]]
    for i in range(count, round_up(count, D_LANES)):
        scores[i] = targets[i] = 0
    for i from 0 <= i < count by D_LANES:
        # Loading a vector just after storing its parts would stall a lone row's step.
        terms = vector_terms(
            m.loss, d_load(targets + i) if count > 1 else d_splat(m.y[rows[0]]),
            d_load(scores + i) if count > 1 else d_splat(score), min(count - i, D_LANES),
        )
        d_store(values + i, terms.value)
        d_store(scores + i, terms.gradient)
    for i in range(count):
        slope = _weight(m, rows[i]) * scores[i]
        total += _weight(m, rows[i]) * values[i]
        slopes += slope
        add(get_row(m.X, rows[i], sparse), d_splat(slope), gradient)
    gradient[m.size] += slopes
    return total


cdef inline double _add_softmax(
    _Model m, const Py_ssize_t* rows, Py_ssize_t count, double* gradient, double* scores
) noexcept nogil:
    cdef Py_ssize_t i, k, label
    cdef double total = 0, own, largest, weight, powers
    cdef vd slopes
    cdef Row x
    for i in range(count):
        x, label = get_row(m.X, rows[i], m.X.sparse), <Py_ssize_t>m.y[rows[i]]
        for k from 0 <= k < m.span by D_LANES:
            d_store(scores + k, lanes_dot(x, m.theta + k, m.span) + d_load(m.theta + m.size + k))
        for k in range(m.outputs, m.span):
            scores[k] = -INFINITY
        own, weight = scores[label], _weight(m, rows[i])
        powers = softmax(scores, m.span, &largest)
        total += weight * (d_first(d_log(d_splat(powers))) + (largest - own))
        scores[label] -= 1
        for k from 0 <= k < m.span by D_LANES:
            slopes = d_load(scores + k) * d_splat(weight)
            lanes_add(x, slopes, gradient + k, m.span)
            d_store(gradient + m.size + k, d_load(gradient + m.size + k) + slopes)
    return total


cdef class Totals(_Model):
    """Sums over all the rows, in segments whose own sums are added in order."""

    cdef double* gradients
    cdef double[::1] losses
    cdef Py_ssize_t segments
    cdef int threads

    def __init__(self, X, y, weights, loss, outputs, int threads):
        super().__init__(X, y, weights, loss, outputs)
        # A segment should be worth a thread, and much longer than its gradient.
        most = min(self.X.size * self.span >> 15, self.X.size // self.X.width >> 3)
        self.segments = max(1, min(most, <Py_ssize_t>MOST_SEGMENTS))
        self.gradients = <double*>self.allocate(8 * self.segments * self.area)
        self.losses, self.threads = np.zeros(self.segments), threads
        self.reserve(threads, 8 * self.span)

    def evaluate(self, theta):
        """The sum of the weighted losses, and its gradient."""
        cdef Py_ssize_t segment, i
        cdef double* gradients = self.gradients
        self._load(theta, self.theta)
        self.execute(self.segments, 1, self.threads)
        for segment in range(1, self.segments):
            for i in range(self.size + self.span):
                gradients[i] += gradients[segment * self.area + i]
        return sum(self.losses), np.vstack(self._parts(gradients))

    cdef void run(self, Py_ssize_t segment, Py_ssize_t _, int thread) noexcept nogil:
        cdef Py_ssize_t rows[BLOCK]
        cdef Py_ssize_t row, count = 0, done = 0
        cdef Py_ssize_t stop = self.X.count * (segment + 1) // self.segments
        cdef double* gradient = self.gradients + segment * self.area
        cdef double total = 0
        memset(gradient, 0, 8 * self.area)
        for row in range(self.X.count * segment // self.segments, stop):
            rows[count] = row
            count += _weight(self, row) != 0
            if row + self.block < stop:
                prefetch_row(self.X, row + self.block, 512)
            if count == self.block or row + 1 == stop:
                total += self.add_rows(rows, count, gradient, <double*>self.scratch(thread))
                count, done = 0, done + 1
                if done % 64 == 0 and self.interrupted(thread):
                    return
        self.losses[segment] = total


cdef class Batches(_Model):
    """Steps on the columns less their `centre`, each at its own rate, with an L2 penalty.

    If `lazy`, X is sparse, `centre` is zero, and a step touches only its rows' stored columns.
    """

    cdef const Py_ssize_t[::1] order
    cdef Py_ssize_t batch_size
    cdef double* gradient
    cdef double* anchor
    cdef double* drift
    cdef bint corrected
    cdef double* rates
    cdef double* centre
    cdef Py_ssize_t[::1] steps_taken  # by each column, if lazy
    cdef double penalty, intercept_rate

    def __init__(self, X, y, weights, loss, outputs, batch_size, penalty, centre, bint lazy):
        super().__init__(X, y, weights, loss, outputs)
        self.batch_size, self.penalty = batch_size, penalty
        self.gradient = <double*>self.allocate(8 * self.area)
        self.anchor = <double*>self.allocate(8 * self.area)
        self.drift = <double*>self.allocate(8 * self.area)
        self.rates = <double*>self.allocate(8 * (self.X.width + 8))
        self.centre = <double*>self.allocate(8 * (self.X.width + 8))
        np.asarray(<double[:self.X.width]>self.centre)[:] = centre
        self.steps_taken = np.zeros(self.X.width, np.intp) if lazy else None
        self.reserve(1, 8 * self.span)

    def run_epoch(self, theta, const Py_ssize_t[::1] order, rates, drift):
        """Return where the steps lead. `rates` multiply a batch's summed gradient.

        `drift`, if not None, is the mean of those sums at `theta`. Each batch's departure from it
        there is then taken off its step, which is Johnson and Zhang's variance reduction (2013).
        """
        cdef Py_ssize_t column, batches = (order.shape[0] - 1) // self.batch_size + 1
        self._load(theta, self.theta)
        self.corrected = drift is not None
        if self.corrected:
            self._load(theta, self.anchor)
            self._load(drift, self.drift)
            self._load(drift, self.gradient)
        self.order, self.intercept_rate = order, rates[self.X.width]
        np.asarray(<double[:self.X.width]>self.rates)[:] = rates[:self.X.width]
        self.execute(batches, rows_for(self.X, 1 << 20, self.span * self.batch_size), 1)
        if self.steps_taken is not None:
            for column in range(self.X.width):
                self._catch_up(column, batches)
            self.steps_taken[:] = 0
        return np.vstack(self._parts(self.theta))

    cdef void run(self, Py_ssize_t start, Py_ssize_t stop, int thread) noexcept nogil:
        cdef Py_ssize_t batch, first, last, i, count, n = self.order.shape[0]
        cdef const Py_ssize_t* order = &self.order[0]
        for batch in range(start, stop):
            first, last = batch * self.batch_size, min(n, (batch + 1) * self.batch_size)
            if self.steps_taken is not None and (self.penalty > 0 or self.corrected):
                self._visit(first, last, batch, False)
            while first < last:
                count = min(<Py_ssize_t>D_LANES, last - first)
                for i in range(first, first + count):
                    fetch_ahead(self.X, order + i, n - i, &self.y[0], self.weights)
                self.add_rows(order + first, count, self.gradient, <double*>self.scratch(0))
                if self.corrected:
                    self.theta, self.anchor, self.sign = self.anchor, self.theta, -1
                    self.add_rows(order + first, count, self.gradient, <double*>self.scratch(0))
                    self.theta, self.anchor, self.sign = self.anchor, self.theta, 1
                first += count
            if self.steps_taken is None:
                self._step()
            else:
                self._visit(batch * self.batch_size, last, batch, True)
            for i in range(self.size, self.size + self.outputs):
                self.theta[i] -= self.intercept_rate * self.gradient[i]
                self.gradient[i] = self.drift[i]

    cdef void _step(self) noexcept nogil:
        """Step every weight, and move the intercepts so that the centre's scores stay put."""
        cdef bint across = self.span == 1
        cdef Py_ssize_t k, j, at, stride = D_LANES if across else 1
        cdef double* theta = self.theta
        cdef double* gradient = self.gradient
        cdef vd slopes, shift, centre, step
        for k from 0 <= k < self.span by D_LANES:
            slopes = d_splat(gradient[self.size]) if across else d_load(gradient + self.size + k)
            shift = d_splat(0)
            for j from 0 <= j < self.X.width by stride:
                at = j * self.span + k
                centre = d_load(self.centre + j) if across else d_splat(self.centre[j])
                step = d_madd(d_splat(self.penalty), d_load(theta + at), d_load(gradient + at))
                step = d_madd(-centre, slopes, step)
                step = step * (d_load(self.rates + j) if across else d_splat(self.rates[j]))
                shift = d_madd(centre, step, shift)
                d_store(theta + at, d_load(theta + at) - step)
                d_store(gradient + at, d_load(self.drift + at))
            if across:
                theta[self.size] += d_sum(shift)
            else:
                d_store(theta + self.size + k, d_load(theta + self.size + k) + shift)

    cdef void _visit(
        self, Py_ssize_t first, Py_ssize_t last, Py_ssize_t batch, bint step
    ) noexcept nogil:
        """Bring the columns that a batch stores up to it, or take its step on each of them once."""
        cdef Py_ssize_t i, entry, column, at
        for i in range(first, last):
            for entry in range(self.X.starts[self.order[i]], self.X.starts[self.order[i] + 1]):
                column = self.X.columns[entry]
                if not step:
                    self._catch_up(column, batch)
                elif self.steps_taken[column] <= batch:
                    self.steps_taken[column] = batch + 1
                    for at in range(column * self.span, (column + 1) * self.span):
                        self.theta[at] -= self.rates[column] * (
                            self.gradient[at] + self.penalty * self.theta[at]
                        )
                        self.gradient[at] = self.drift[at]

    cdef void _catch_up(self, Py_ssize_t column, Py_ssize_t batch) noexcept nogil:
        """Apply the penalty and the drift of the steps that did not touch this column."""
        cdef Py_ssize_t at, missed = batch - self.steps_taken[column]
        cdef double loss = self.rates[column] * self.penalty, decay = 1, steps = missed
        if missed:
            if loss > 0:
                decay = pow(1 - loss, missed)
            # The sum of the decays that each step's drift goes through.
            if loss * missed > 1e-7:
                steps = (1 - decay) / loss
            for at in range(column * self.span, (column + 1) * self.span):
                self.theta[at] = (
                    decay * self.theta[at] - steps * self.rates[column] * self.drift[at]
                )
            self.steps_taken[column] = batch
