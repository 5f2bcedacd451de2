"""Newton's method on the squared hinge, where a step costs less than a call from Python.

A problem is the sum of ``prices * max(1 - signs * (Z @ w), 0)^2``, plus |w|^2 / 2 or |w|_1, where
Z is X and then, if `bias` is not 0, a column of that value.
At any sign of bad conditioning it is left unsolved, at the best point so far.
"""

from libc.math cimport fabs, sqrt
from libc.string cimport memset
from scipy.linalg.cython_blas cimport dgemv, dsyrk
from scipy.linalg.cython_lapack cimport dposv

from fastml._kernels.loop cimport Loop, carve
from fastml._kernels.rows cimport Rows, value_at
from linear.shrinkage cimport sweep_model

import numpy as np


cdef enum:
    HALVINGS = 30
    SWEEPS = 2000

# A pivot below this share of its diagonal entry has lost too many digits.
cdef double DOUBTFUL = 1e-9

cdef struct Work:
    const double* signs
    const double* prices
    double* w
    double* shorts  # how far each row is from its margin
    double* moves  # how far the step takes each row towards it
    double* step
    double* gradient
    double* spare
    double* hessian
    double* block


cdef class _Newton(Loop):
    cdef Rows X  # float64, if dense
    cdef const double[:, ::1] signs, prices
    cdef const double[::1] ones
    cdef double[:, ::1] weights, costs
    cdef Py_ssize_t[::1] counts
    cdef unsigned char[::1] solved
    cdef bint l1
    cdef double bias, least_gain
    cdef int n, size

    cdef void run(self, Py_ssize_t problem, Py_ssize_t _stop, int thread) noexcept nogil:
        cdef char* memory = <char*>self.scratch(thread)
        cdef Work at
        cdef int i, step, n = self.n, size = self.size
        cdef double promise, length, cost
        cdef bint crossed
        at.signs, at.prices = &self.signs[problem, 0], &self.prices[problem, 0]
        at.w = &self.weights[problem, 0]
        at.shorts, at.moves = <double*>carve(&memory, 8 * n), <double*>carve(&memory, 8 * n)
        at.step, at.gradient = <double*>carve(&memory, 8 * size), <double*>carve(&memory, 8 * size)
        at.spare = <double*>carve(&memory, 8 * size)
        at.hessian, at.block = <double*>carve(&memory, 8 * size * size), <double*>memory
        for i in range(n):
            at.shorts[i], at.moves[i] = 1, 0
        for i in range(size):
            at.step[i] = 0
        cost = self._cost(at, 0)
        for step in range(self.costs.shape[1]):
            self._model(at)
            if not (self._shrink(at, cost) if self.l1 else self._solve(at)):
                return
            self._score_step(at)
            promise, crossed = 0, False
            for i in range(size):
                promise -= at.gradient[i] * at.step[i]
                promise += fabs(at.w[i]) - fabs(at.w[i] + at.step[i]) if self.l1 else 0
            for i in range(n):
                at.moves[i] *= at.signs[i]
                crossed |= at.prices[i] > 0 and (at.shorts[i] > 0) != (at.shorts[i] > at.moves[i])
            length = self._search(at, promise, &cost)
            if not length:
                return
            for i in range(size):
                at.w[i] += length * at.step[i]
            for i in range(n):
                at.shorts[i] -= length * at.moves[i]
            self.costs[problem, step], self.counts[problem] = cost, step + 1
            if promise / 2 <= self.least_gain * cost and not crossed:
                self.solved[problem] = True
                return

    cdef double _cost(self, Work at, double length) noexcept nogil:
        cdef double value, total = 0
        cdef int i
        for i in range(self.size):
            value = at.w[i] + length * at.step[i]
            total += fabs(value) if self.l1 else value * value / 2
        for i in range(self.n):
            value = max(at.shorts[i] - length * at.moves[i], 0)
            total += at.prices[i] * value * value
        return total

    cdef double _search(self, Work at, double promise, double* cost) noexcept nogil:
        """The first length that delivers on the step's `promise`, or 0. It updates `cost`."""
        cdef double found, length = 1
        cdef int _i
        for _i in range(HALVINGS):
            found = self._cost(at, length)
            if found - cost[0] <= 1e-14 * cost[0] - 0.01 * length * promise:
                cost[0] = found
                return length
            length /= 2
        return 0

    cdef void _score_step(self, Work at) noexcept nogil:
        """moves = Z @ step."""
        cdef int i, n = self.n, width = self.X.width, one = 1
        cdef Py_ssize_t k
        cdef double unit = 1, offset = self.bias * at.step[self.size - 1]
        for i in range(n):
            at.moves[i] = offset
        if not self.X.sparse:
            dgemv("T", &width, &n, &unit, <double*>self.X.doubles, &width, at.step, &one, &unit,
                  at.moves, &one)
            return
        for i in range(n):
            for k in range(self.X.starts[i], self.X.starts[i + 1]):
                at.moves[i] += value_at(self.X, k) * at.step[self.X.columns[k]]

    cdef void _model(self, Work at) noexcept nogil:
        """The gradient and Hessian of all but an L1 penalty, from the rows short of the margin."""
        cdef int i, j, size = self.size
        for j in range(size):
            at.gradient[j] = 0 if self.l1 else at.w[j]
        if self.X.sparse:
            self._add_sparse_rows(at)
        else:
            self._add_dense_rows(at)
        for j in range(size):
            at.hessian[j * size + j] += not self.l1
            for i in range(j):
                at.hessian[j * size + i] = at.hessian[i * size + j]

    cdef void _add_dense_rows(self, Work at) noexcept nogil:
        cdef int i, j, size = self.size, width = self.X.width, count = 0
        cdef double root, pull, unit = 1, zero = 0
        cdef const double* row
        for i in range(self.n):
            if at.shorts[i] > 0:
                row, root = self.X.doubles + i * width, sqrt(2 * at.prices[i])
                pull = 2 * at.prices[i] * at.shorts[i] * at.signs[i]
                for j in range(width):
                    at.gradient[j] -= pull * row[j]
                    at.block[count * size + j] = root * row[j]
                if self.bias:
                    at.gradient[width] -= pull * self.bias
                    at.block[count * size + width] = root * self.bias
                count += 1
        dsyrk("L", "N", &size, &count, &unit, at.block, &size, &zero, at.hessian, &size)

    cdef void _add_sparse_rows(self, Work at) noexcept nogil:
        cdef int i, size = self.size, last = size - 1
        cdef Py_ssize_t j, k
        cdef double bend, pull, value, bias = self.bias
        cdef double* line
        cdef const int* columns = self.X.columns
        memset(at.hessian, 0, 8 * size * size)
        for i in range(self.n):
            if at.shorts[i] > 0:
                bend = 2 * at.prices[i]
                pull = bend * at.shorts[i] * at.signs[i]
                for j in range(self.X.starts[i], self.X.starts[i + 1]):
                    value, line = value_at(self.X, j), at.hessian + columns[j] * size
                    at.gradient[columns[j]] -= pull * value
                    value *= bend
                    for k in range(j, self.X.starts[i + 1]):
                        line[columns[k]] += value * value_at(self.X, k)
                    line[last] += value * bias
                at.gradient[last] -= pull * bias
                at.hessian[last * size + last] += bend * bias * bias

    cdef bint _solve(self, Work at) noexcept nogil:
        cdef int j, size = self.size, one = 1, failed = 0
        for j in range(size):
            at.step[j], at.spare[j] = -at.gradient[j], at.hessian[j * size + j]
        dposv("L", &size, &one, at.hessian, &size, at.step, &size, &failed)
        for j in range(size):
            failed |= not at.hessian[j * size + j] ** 2 > DOUBTFUL * at.spare[j]
        return not failed

    cdef bint _shrink(self, Work at, double cost) noexcept nogil:
        """Step to the minimum of the model plus the L1 penalty, if sweeps can reach it."""
        cdef double gain, total = 0
        cdef int j, _sweep
        for j in range(self.size):
            at.step[j], at.spare[j] = at.w[j], at.gradient[j]
        for _sweep in range(SWEEPS):
            gain = sweep_model(at.hessian, at.spare, at.step, &self.ones[0], self.size)
            total += gain
            # A step that is far from the last need not be exact.
            if gain <= (1e-4 if total > 1e-4 * cost else 1e-8) * total + 1e-26 * cost:
                for j in range(self.size):
                    at.step[j] -= at.w[j]
                return True
        return False


def solve_small(
    X, double bias, signs, prices, bint l1, double least_gain, Py_ssize_t limit, int threads
):
    """Take up to `limit` steps from zero, for each row of `signs` and `prices`. BLAS is serial.

    Return the weights, the lists of costs, and which problems were solved: by a step that promised
    under `least_gain` of the cost, and took no row across its margin.
    """
    cdef _Newton loop = _Newton()
    count, n, size = len(signs), X.shape[0], X.shape[1] + (bias != 0)
    loop.X, loop.bias = Rows(X), bias
    loop.signs, loop.prices, loop.ones = signs, prices, np.ones(size)
    loop.n, loop.size, loop.l1, loop.least_gain = n, size, l1, least_gain
    loop.weights = weights = np.zeros((count, size))
    loop.costs = costs = np.empty((count, limit))
    loop.counts, solved = np.zeros(count, np.intp), np.zeros(count, np.uint8)
    loop.solved = solved
    loop.reserve(threads, 8 * (size * (size + 3) + n * (3 if loop.X.sparse else size + 3)))
    loop.execute(count, 1, threads)
    return weights, [costs[i, :loop.counts[i]].tolist() for i in range(count)], solved
