"""Coordinate ascent on the duals of linear support vector machines.

The weights are a sum of rows, each times its multiplier, and a step gives one row's multipliers
their best values. A round visits every row, and then again and again those that may still move.

A step returns its row's *violation*: how far the margin was from what the optimum requires. It is
negative for a row that rests on a bound, by as much as the margin could change before it moved.
"""

from libc.math cimport INFINITY, fabs
from libc.stdint cimport uint64_t

from fastml._kernels.loop cimport Loop, carve
from fastml._kernels.rows cimport Rows, rows_for
from linear.updates cimport Row, add, dot, fetch_ahead, get_row, lanes_add, lanes_dot, squared_norm
from simd.draws cimport draw_below, mix
from simd.vector cimport D_LANES, d_abs, d_at_most, d_load, d_madd, d_splat, d_store, round_up, vd

import numpy as np


# A round ends once it has cut the largest violation to this share, or has made so many visits.
cdef double PROGRESS = 0.02
cdef Py_ssize_t VISITS_PER_ROW = 5, LEAST_VISITS = 20000
# A row gets extra visits if its violation is over this share of the last sweep's largest.
cdef double HOT = 0.25
# Steps go this much past the best value, which makes up for the rows' likeness to each other.
cdef double OVERSHOOT = 1.25

cdef struct Pool:
    Py_ssize_t* rows
    Py_ssize_t count
    double worst  # the largest violation in the last sweep


cdef inline void _shuffle(Pool* pool, uint64_t* counter) noexcept nogil:
    cdef Py_ssize_t i, j
    for i in range(1, pool.count):
        j = draw_below(counter, i + 1)
        pool.rows[i], pool.rows[j] = pool.rows[j], pool.rows[i]


cdef class _Norms(Loop):
    cdef Rows X
    cdef double[::1] out

    cdef void run(self, Py_ssize_t start, Py_ssize_t stop, int thread) noexcept nogil:
        cdef Py_ssize_t row
        for row in range(start, stop):
            self.out[row] = squared_norm(get_row(self.X, row, self.X.sparse))


cdef class Ascent(Loop):
    """Independent problems over the same rows, a thread to each.

    `prices` are the rows' weights times C, and `bias` is the square of the constant column.
    `values` holds each problem's dual objective, `violations` the worst of its last full pass, and
    `passes` the visits for each row that followed it.
    """

    cdef readonly object values, violations, passes
    cdef Rows X
    cdef const Py_ssize_t[::1] codes, pending
    cdef const double[::1] prices, norms
    cdef double[::1] _values, _violations, _passes
    cdef double* coef
    cdef double* multipliers
    cdef double bias, tol
    cdef Py_ssize_t pitch
    cdef uint64_t seed
    cdef int threads

    def __init__(self, X, codes, prices, double bias, Py_ssize_t problems, int threads):
        cdef _Norms norms = _Norms()
        self.X, self.codes, self.prices, self.bias = Rows(X), codes, prices, bias
        self.norms = norms.out = np.empty(self.X.count)
        norms.X, self.threads = self.X, threads
        norms.execute(self.X.count, rows_for(self.X, 1 << 16, 1), threads)
        self._values = self.values = np.zeros(problems)
        self._violations = self.violations = np.full(problems, INFINITY)
        self._passes = self.passes = np.zeros(problems)
        self.reserve(threads, 16 * self.X.count)

    def advance(self, pending, double tol, uint64_t seed):
        """Make a round of each pending problem. It is solved if its violation is at most `tol`."""
        self.pending, self.tol, self.seed = pending, tol, seed
        self.execute(len(pending), 1, self.threads)

    cdef double step(self, Py_ssize_t problem, Py_ssize_t row, double* value) noexcept nogil:
        """Move one row's multipliers, add the gain to `value`, and return the violation."""

    cdef void run(self, Py_ssize_t start, Py_ssize_t stop, int thread) noexcept nogil:
        cdef Py_ssize_t row, spent, problem = self.pending[start], n = self.X.count
        cdef Py_ssize_t* memory = <Py_ssize_t*>self.scratch(thread)
        cdef Py_ssize_t visits = max(VISITS_PER_ROW * n, LEAST_VISITS)
        cdef uint64_t counter = mix(self.seed + problem)
        cdef Pool active = Pool(memory, 0, self._violations[problem])
        cdef Pool hot = Pool(memory + n, 0, 0)
        for row in range(n):
            active.rows[active.count] = row
            active.count += self.prices[row] > 0
        # Later full passes move few rows, so they may read X in order.
        if active.worst == INFINITY:
            _shuffle(&active, &counter)
        self._sweep(problem, &active, NULL, thread)
        self._violations[problem], self._passes[problem] = active.worst, 0
        if active.worst <= self.tol:
            return
        cdef double goal = PROGRESS * active.worst
        if goal < 5 * self.tol:
            goal = self.tol / 2
        while active.worst > goal and visits > 0:
            visits -= active.count
            self._passes[problem] += active.count / <double>n
            _shuffle(&active, &counter)
            self._sweep(problem, &active, &hot, thread)
            # Rows that are nearly copies undo each other's steps, and would hold up all the rest.
            spent, hot.worst = hot.count, active.worst
            while 0 < spent < active.count // 2 and hot.worst > max(active.worst / 50, goal / 4):
                spent += hot.count
                _shuffle(&hot, &counter)
                self._sweep(problem, &hot, NULL, thread)

    cdef void _sweep(self, Py_ssize_t problem, Pool* pool, Pool* hot, int thread) noexcept nogil:
        """Visit the rows, drop those that rest firmly, and list the worst in `hot`."""
        cdef Py_ssize_t i, kept = 0, total = pool.count
        cdef Py_ssize_t* rows = pool.rows
        cdef double violation, gain = 0, slack = min(pool.worst, 0.1), bar = HOT * pool.worst
        pool.worst = 0
        if hot:
            hot.count = 0
        for i in range(total):
            if i % 256 == 0 and self.interrupted(thread):
                pool.worst = 0
                return
            fetch_ahead(self.X, rows + i, total - i, &self.prices[0], &self.norms[0])
            violation = self.step(problem, rows[i], &gain)
            pool.worst, rows[kept] = max(pool.worst, violation), rows[i]
            if hot:
                hot.rows[hot.count] = rows[i]
                hot.count += violation > bar
            kept += violation > -slack
        pool.count = kept
        self._values[problem] += gain


cdef class OneVsRest(Ascent):
    """Problem p sets the class ``positives[p]``, with its prices times ``factors[p]``, against all.

    `theta` has a row for each problem: the weights, then the intercept.
    """

    cdef const Py_ssize_t[::1] positives
    cdef const double[::1] factors
    cdef bint squared

    def __init__(self, X, codes, prices, bias, positives, factors, bint squared, threads):
        super().__init__(X, codes, prices, bias, len(positives), threads)
        self.positives, self.factors, self.squared = positives, factors, squared
        # The intercept has a cache line to itself, which no whole-vector update reaches.
        self.pitch = round_up(self.X.width, 8) + 8
        self.coef = <double*>self.allocate(8 * len(positives) * self.pitch)
        self.multipliers = <double*>self.allocate(8 * len(positives) * self.X.count)

    @property
    def theta(self):
        padded = np.asarray(<double[:len(self.values), :self.pitch]>self.coef)
        return np.hstack([padded[:, :self.X.width], padded[:, self.pitch - 1:]])

    def multipliers_of(self, Py_ssize_t problem):
        return np.array(<double[:self.X.count]>(self.multipliers + problem * self.X.count))

    cdef double step(self, Py_ssize_t problem, Py_ssize_t row, double* value) noexcept nogil:
        cdef Row x = get_row(self.X, row, self.X.sparse)
        cdef double* coef = self.coef + problem * self.pitch
        cdef double* intercept = coef + self.pitch - 1
        cdef double* multiplier = self.multipliers + problem * self.X.count + row
        cdef bint positive = self.codes[row] == self.positives[problem]
        cdef double sign = 1 if positive else -1, old = multiplier[0]
        cdef double price = self.prices[row] * (self.factors[problem] if positive else 1)
        if price == 0:
            return -INFINITY
        cdef double ridge = 0.5 / price if self.squared else 0
        cdef double most = INFINITY if self.squared else price
        cdef double slope = 1 - sign * (dot(x, coef) + intercept[0]) - ridge * old
        if (old == 0 and slope <= 0) or (old == most and slope >= 0):
            return -fabs(slope)
        cdef double bend = self.norms[row] + self.bias + ridge
        multiplier[0] = min(max(old + OVERSHOOT * slope / bend, 0), most)
        cdef double change = multiplier[0] - old
        add(x, d_splat(sign * change), coef)
        intercept[0] += sign * change * self.bias
        value[0] += change * (slope - bend * change / 2)
        return fabs(slope)


cdef class CrammerSinger(Ascent):
    """One problem, in which each row shares out its price among the classes, at first to its own.

    A class's weights lose the row times its share, and those of the row's class gain it in full.
    """

    cdef Py_ssize_t classes
    cdef double* slopes
    cdef double* changes

    def __init__(self, X, codes, prices, bias, Py_ssize_t classes):
        super().__init__(X, codes, prices, bias, 1, 1)
        self.classes, self.pitch = classes, round_up(classes, D_LANES)
        self.coef = <double*>self.allocate(8 * (self.X.width + 1) * self.pitch)
        self.multipliers = <double*>self.allocate(8 * self.X.count * classes)
        cdef char* memory = <char*>self.allocate(16 * self.pitch + 128)
        self.slopes = <double*>carve(&memory, 8 * self.pitch)
        self.changes = <double*>memory
        cdef Py_ssize_t row
        for row in range(self.X.count):
            self.multipliers[row * classes + self.codes[row]] = self.prices[row]

    @property
    def theta(self):
        padded = np.asarray(<double[:self.X.width + 1, :self.pitch]>self.coef)
        return padded[:, :self.classes].T.copy()

    cdef double step(self, Py_ssize_t problem, Py_ssize_t row, double* value) noexcept nogil:
        cdef Row x = get_row(self.X, row, self.X.sparse)
        cdef double* intercepts = self.coef + self.X.width * self.pitch
        cdef double* shares = self.multipliers + row * self.classes
        cdef double* slopes = self.slopes
        cdef double* changes = self.changes
        cdef double held = INFINITY, wanted = -INFINITY, top = -INFINITY
        cdef double price = self.prices[row], bend = max(self.norms[row] + self.bias, 1e-290)
        cdef Py_ssize_t k, holders = 0
        cdef vd moves
        for k from 0 <= k < self.pitch by D_LANES:
            d_store(slopes + k, lanes_dot(x, self.coef + k, self.pitch) + d_load(intercepts + k))
        slopes[self.codes[row]] -= 1
        for k in range(self.classes):
            top, holders = max(top, slopes[k]), holders + (shares[k] > 0)
            held = min(held, slopes[k] if shares[k] > 0 else INFINITY)
            wanted = max(wanted, -INFINITY if shares[k] > 0 else slopes[k])
        if holders == 1 and wanted <= held:
            return (wanted - held) / 2
        for k in range(self.classes):
            changes[k] = shares[k] + OVERSHOOT * (slopes[k] - top) / bend
        cdef double share, level = _simplex_level(changes, self.classes, price)
        for k in range(self.classes):
            share = max(changes[k] - level, 0)
            changes[k], shares[k] = shares[k] - share, share
            value[0] -= changes[k] * (slopes[k] + bend * changes[k] / 2)
        for k from 0 <= k < self.pitch by D_LANES:
            moves = d_load(changes + k)
            if d_at_most(d_abs(moves), d_splat(0)) != (1 << D_LANES) - 1:
                lanes_add(x, moves, self.coef + k, self.pitch)
                d_store(intercepts + k, d_madd(moves, d_splat(self.bias), d_load(intercepts + k)))
        return (top - held) / 2


cdef inline double _simplex_level(
    const double* values, Py_ssize_t count, double total
) noexcept nogil:
    """The level above which the values sum to `total`, by Michelot's method."""
    cdef double above, level = -total  # some value is at least 0
    cdef Py_ssize_t k, found, before = count + 1
    while True:
        above, found = 0, 0
        for k in range(count):
            above += values[k] if values[k] > level else 0
            found += values[k] > level
        if not 0 < found < before:
            return level
        level, before = (above - total) / found, found
