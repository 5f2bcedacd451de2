"""The triangle R of a QR factorisation, by Householder reflections over blocks of rows.

Each block is folded into the R of the rows before it, so neither Q nor a copy of X is held.
"""

from libc.math cimport copysign, sqrt

from fastml._kernels.loop cimport Loop, carve
from fastml._kernels.rows cimport Rows, read_row
from simd.vector cimport D_LANES, d_madd, d_splat, d_sum, vd

import numpy as np


cdef enum:
    VECTORS = 12  # in a block's column, so that a reflector stays in the registers

# Columns have norms near 1. Reflecting what is left of a dependent one would reach underflow.
cdef double NEGLIGIBLE = 1e-80


cdef inline double _dot(const vd* a, const vd* b) noexcept nogil:
    cdef vd even = d_splat(0), odd = d_splat(0)
    cdef int v
    for v in range(0, VECTORS, 2):
        even = d_madd(a[v], b[v], even)
        odd = d_madd(a[v + 1], b[v + 1], odd)
    return d_sum(even + odd)


cdef void _fold(vd* block, double* R, Py_ssize_t size, double* dots) noexcept nogil:
    """Replace R by the triangle of R stacked on the block, whose columns are contiguous."""
    cdef vd reflector[VECTORS]
    cdef Py_ssize_t i, j
    cdef double squares, head, norm, gain
    cdef double* row
    cdef int v
    for i in range(size):
        row = R + i * size
        squares = _dot(block + i * VECTORS, block + i * VECTORS)
        if squares < NEGLIGIBLE:
            continue
        # The reflection is I - gain * u u', with u = (1, reflector).
        norm = copysign(sqrt(row[i] * row[i] + squares), row[i])
        head = row[i] + norm
        row[i], gain = -norm, head / norm
        for v in range(VECTORS):
            reflector[v] = block[i * VECTORS + v] * d_splat(1 / head)
        for j in range(i + 1, size):
            dots[j] = -gain * (row[j] + _dot(reflector, block + j * VECTORS))
        for j in range(i + 1, size):
            row[j] += dots[j]
            for v in range(VECTORS):
                block[j * VECTORS + v] = d_madd(
                    d_splat(dots[j]), reflector[v], block[j * VECTORS + v]
                )


cdef class _Triangles(Loop):
    cdef Rows X, Y
    cdef const double* weights
    cdef const double[::1] shift, scale
    cdef double[:, :, ::1] out

    cdef void run(self, Py_ssize_t segment, Py_ssize_t _stop, int thread) noexcept nogil:
        cdef Py_ssize_t first = self.X.count * segment // self.out.shape[0]
        cdef Py_ssize_t stop = self.X.count * (segment + 1) // self.out.shape[0]
        cdef Py_ssize_t k, j, size = self.out.shape[1], depth = VECTORS * D_LANES
        cdef Py_ssize_t ones = size - self.X.width - self.Y.width
        cdef char* memory = <char*>self.scratch(thread)
        cdef double* row = <double*>carve(&memory, 8 * size)
        cdef double* block = <double*>memory
        cdef double root
        while first < stop and not self.interrupted(thread):
            for k in range(depth):
                root = 0
                if first + k < stop:
                    root = sqrt(self.weights[first + k]) if self.weights else 1
                    row[0] = 1
                    read_row(self.X, first + k, row + ones)
                    read_row(self.Y, first + k, row + ones + self.X.width)
                for j in range(size):
                    block[j * depth + k] = (row[j] - self.shift[j]) * self.scale[j] * root
            _fold(<vd*>block, &self.out[segment, 0, 0], size, row)
            first += depth


def triangles(X, Y, const double[::1] weights, shift, scale, segments, int threads):
    """For each segment of the rows, the R of sqrt(W) (Z - shift) * scale, stacked.

    Z is [X, Y], after a column of ones if `shift` has one more value than they have columns.
    """
    cdef _Triangles loop = _Triangles()
    size = len(shift)
    loop.X, loop.Y, loop.shift, loop.scale = Rows(X), Rows(Y), shift, scale
    if weights is not None:
        loop.weights = &weights[0]
    out = np.zeros((segments, size, size))
    loop.out = out
    loop.reserve(threads, 8 * size * (VECTORS * D_LANES + 1))
    loop.execute(segments, 1, threads)
    return out.reshape(-1, size)
