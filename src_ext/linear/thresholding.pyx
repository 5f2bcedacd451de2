"""Sweeps of coordinate descent on a quadratic model of the log loss, plus an L1 penalty.

Each returns a lower bound on how far the model fell.
"""

from libc.stdint cimport uint64_t

from fastml._kernels.loop cimport Loop
from fastml._kernels.rows cimport Rows, row_start, rows_for
from linear.shrinkage cimport lowest, sweep_model
from simd.draws cimport draw_below
from simd.vector cimport D_LANES, d_load, d_madd, d_splat, d_sum, vd


def sweep_hessian(
    const double[:, ::1] hessian, double[::1] slopes, double[::1] theta, const double[::1] l1,
    int sweeps,
):
    """Update `theta`, and with it the model's `slopes` there."""
    cdef double gain = 0
    cdef int _sweep
    with nogil:
        for _sweep in range(sweeps):
            gain += sweep_model(&hessian[0, 0], &slopes[0], &theta[0], &l1[0], len(theta))
    return gain


cdef class ColumnSweeps(Loop):
    """Coordinate c is the weight of the float64 row ``XT[columns[c]]`` in class ``classes[c]``.

    Sample i's Hessian in its scores is diag(q) - q p', with q = ``weighted[:, i]`` and
    p = ``chances[:, i]``. So a slope needs only the scores' changes, and their mean under p.
    """

    cdef Rows XT
    cdef const Py_ssize_t[::1] columns, classes
    cdef const double[:, ::1] weighted, chances
    cdef const double[::1] gradient, start, l1, l2
    cdef double[::1] theta
    cdef double* bends
    cdef double* changes
    cdef double* means
    cdef Py_ssize_t* order
    cdef uint64_t counter
    cdef double gain
    cdef double total  # of all sweeps' gains

    def __init__(self, XT, columns, classes, weighted, chances, gradient, theta, l1, l2):
        self.XT, self.columns, self.classes = Rows(XT), columns, classes
        self.weighted, self.chances, self.gradient = weighted, chances, gradient
        self.theta, self.start, self.l1, self.l2 = theta, theta.copy(), l1, l2
        self.bends = <double*>self.allocate(theta.nbytes)
        self.changes = <double*>self.allocate(weighted.nbytes)
        self.means = <double*>self.allocate(8 * self.XT.width)
        self.order = <Py_ssize_t*>self.allocate(theta.nbytes)

    def settle(self, int rounds, int sweeps, double looseness):
        """Update `theta` until a sweep of all coordinates gains under `looseness` of the total.

        A round is one of those, and up to so many `sweeps` of the coordinates that are not zero.
        """
        cdef int _round, _sweep
        for _round in range(rounds):
            if self.sweep(True) <= looseness * self.total:
                return
            for _sweep in range(sweeps):
                if self.sweep(False) <= looseness * self.total:
                    break

    cdef double sweep(self, bint zeros_too) except -1:
        # The same order in every sweep can be far slower than a shuffled one.
        cdef Py_ssize_t c, place, count = 0
        for c in range(self.theta.shape[0]):
            if zeros_too or self.theta[c] != 0:
                place = draw_below(&self.counter, count + 1)
                self.order[count] = self.order[place]
                self.order[place] = c
                count += 1
        self.gain = 0
        self.execute(count, rows_for(self.XT, 1 << 18, 1), 1)
        self.total += self.gain
        return self.gain

    cdef void run(self, Py_ssize_t start, Py_ssize_t stop, int thread) noexcept nogil:
        cdef Py_ssize_t i
        cdef bint softmax = self.weighted.shape[0] > 1
        for i in range(start, stop):
            if self.XT.sparse and softmax:
                _update(self, self.order[i], True, True)
            elif self.XT.sparse:
                _update(self, self.order[i], True, False)
            elif softmax:
                _update(self, self.order[i], False, True)
            else:
                _update(self, self.order[i], False, False)


cdef inline void _update(ColumnSweeps loop, Py_ssize_t c, bint sparse, bint softmax) noexcept nogil:
    cdef Py_ssize_t i, at, done = 0, first = row_start(loop.XT, loop.columns[c])
    cdef Py_ssize_t count = row_start(loop.XT, loop.columns[c] + 1) - first
    cdef const double* x = loop.XT.doubles + first
    cdef const int* samples = loop.XT.columns + first
    cdef const double* q = &loop.weighted[loop.classes[c], 0]
    cdef const double* p = &loop.chances[loop.classes[c], 0]
    cdef double* changes = loop.changes + loop.classes[c] * loop.XT.width
    cdef double* means = loop.means
    cdef double target, change, bend = loop.bends[c]
    cdef vd moved, sums = d_splat(0)
    if bend == 0:
        for i in range(count):
            at = samples[i] if sparse else i
            bend += x[i] * x[i] * q[at] * (max(1 - p[at], 1e-14) if softmax else 1)
        bend = loop.bends[c] = bend + loop.l2[c]
    while not sparse and done + D_LANES <= count:
        moved = d_load(changes + done)
        if softmax:
            moved -= d_load(means + done)
        sums = d_madd(d_load(x + done) * d_load(q + done), moved, sums)
        done += D_LANES
    cdef double slope = d_sum(sums)
    for i in range(done, count):
        at = samples[i] if sparse else i
        slope += x[i] * q[at] * (changes[at] - means[at] if softmax else changes[at])
    slope += loop.gradient[c] + loop.l2[c] * (loop.theta[c] - loop.start[c])
    target = lowest(loop.theta[c], slope, bend, loop.l1[c])
    change, loop.theta[c] = target - loop.theta[c], target
    if change == 0:
        return
    loop.gain += bend * change * change / 2
    for i in range(count):
        at = samples[i] if sparse else i
        changes[at] += change * x[i]
        if softmax:
            means[at] += change * x[i] * p[at]
