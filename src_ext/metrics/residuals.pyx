"""Sums of the errors of a regression."""

from libc.math cimport fabs

from fastml._kernels.loop cimport Loop
from fastml._kernels.rows cimport Rows

import numpy as np

ctypedef fused truth_t:
    float
    double

ctypedef fused guess_t:
    float
    double

cdef enum:
    # Narrow rows are laid side by side up to this width, so that the sums fill whole vectors.
    STRIP = 256
    CHUNK = 1 << 16
    MOST_PARTS = 64


cdef inline void _add(
    const truth_t* truth,
    const guess_t* guess,
    const double* weights,
    Py_ssize_t count,
    bint squared,
    double* sums,
) noexcept nogil:
    cdef Py_ssize_t i
    cdef double error
    for i in range(count):
        error = <double>truth[i] - <double>guess[i]
        sums[i] += weights[i] * (error * error if squared else fabs(error))


cdef class _Errors(Loop):
    cdef Rows truth, guess
    cdef const double[::1] weights
    cdef bint squared
    cdef Py_ssize_t strip_rows, part_rows
    cdef double[:, ::1] parts

    cdef void run(self, Py_ssize_t start, Py_ssize_t stop, int thread) noexcept nogil:
        cdef Py_ssize_t i, j, rows, width = self.truth.width
        cdef double* sums = &self.parts[start // self.part_rows, 0]
        cdef double* spread = <double*>self.scratch(thread)
        cdef const double* weights = spread
        for i in range(self.strip_rows * width):
            spread[i] = 1
        while start < stop:
            rows = min(self.strip_rows, stop - start)
            if self.weights is not None and width == 1:
                weights = &self.weights[start]
            elif self.weights is not None:
                for i in range(rows):
                    for j in range(width):
                        spread[i * width + j] = self.weights[start + i]
            self.add(start * width, rows * width, weights, sums)
            start += rows

    cdef void add(
        self, Py_ssize_t at, Py_ssize_t count, const double* weights, double* sums
    ) noexcept nogil:
        cdef bint squared = self.squared
        if self.truth.single and self.guess.single:
            _add(self.truth.floats + at, self.guess.floats + at, weights, count, squared, sums)
        elif self.truth.single:
            _add(self.truth.floats + at, self.guess.doubles + at, weights, count, squared, sums)
        elif self.guess.single:
            _add(self.truth.doubles + at, self.guess.floats + at, weights, count, squared, sums)
        else:
            _add(self.truth.doubles + at, self.guess.doubles + at, weights, count, squared, sums)


def error_sums(truth, guess, weights, bint squared, int threads):
    """Each column's weighted sum of squared or absolute differences between two float matrices."""
    cdef _Errors loop = _Errors()
    cdef Py_ssize_t n_rows = truth.shape[0], width = truth.shape[1]
    loop.truth, loop.guess, loop.weights, loop.squared = Rows(truth), Rows(guess), weights, squared
    loop.strip_rows = max(1, STRIP // width)
    loop.part_rows = loop.strip_rows * max(
        <Py_ssize_t>(CHUNK // STRIP), n_rows // (loop.strip_rows * MOST_PARTS) + 1
    )
    parts = np.zeros(((n_rows - 1) // loop.part_rows + 1, loop.strip_rows * width))
    loop.parts = parts
    loop.reserve(threads, loop.strip_rows * width * sizeof(double))
    loop.execute(n_rows, loop.part_rows, threads)
    return parts.sum(axis=0).reshape(-1, width).sum(axis=0)
