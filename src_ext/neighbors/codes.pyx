"""Encode rows as 16-bit integers whose distances bound the true distances from below.

A row is centred, scaled, pulled into a ball of radius RADIUS, projected on an orthonormal basis
if there is one, and rounded. Pulling and projecting never move two rows apart, so

    scale * |q - x| >= |code(q) - code(x)| - slack

where `slack` covers the rounding of both codes.
"""

from libc.math cimport rintf, sqrt

from distance.centring cimport centre_row
from distance.terms cimport PRODUCT, SQUARE, inverse_norm, pair_sum
from fastml._kernels.loop cimport Loop, carve
from fastml._kernels.rows cimport Rows, read_row
from simd.products cimport multiply, panel_start, panel_width
from simd.vector cimport F_LANES, TILE_ROWS, round_up

import numpy as np


cdef enum:
    BATCH = 8 * TILE_ROWS
    # Codes fit int16, and |q.x - |x|^2 / 2| <= 1.5 RADIUS^2 fits int32, with room for rounding.
    BALL = 30000

RADIUS = BALL


def slack(Py_ssize_t width, Py_ssize_t code_width, bint projected):
    """Each coordinate of each code is off by 1/2, plus the error of a float32 sum."""
    cdef double terms = width + 4 if projected else 4
    return 2 * sqrt(code_width) * (0.5 + 1.01 * terms * 2.0**-24 * BALL)


cdef class _Encode(Loop):
    cdef Rows X
    cdef const Py_ssize_t[::1] rows
    cdef const double[::1] origin
    cdef double scale
    cdef bint cosine
    cdef float* basis
    cdef Py_ssize_t code_width, padded
    cdef short[:, ::1] codes
    cdef int[::1] norms

    cdef void place(self, Py_ssize_t row, double* point, float* out) noexcept nogil:
        cdef Py_ssize_t j, width = self.X.width
        cdef const double* origin = &self.origin[0]
        cdef double factor
        read_row(self.X, row, point)
        if self.cosine:
            factor = inverse_norm(pair_sum(PRODUCT, point, point, width))
            for j in range(width):
                point[j] *= factor
        if centre_row(point, origin, self.scale, width, out) > <double>BALL * BALL:
            factor = BALL / sqrt(pair_sum(SQUARE, point, origin, width))
            centre_row(point, origin, factor, width, out)

    cdef void run(self, Py_ssize_t start, Py_ssize_t stop, int thread) noexcept nogil:
        cdef Py_ssize_t i, j, width = self.X.width, code_width = self.code_width
        cdef char* memory = <char*>self.scratch(thread)
        cdef double* point = <double*>carve(&memory, 8 * width)
        cdef float* placed = <float*>carve(&memory, 4 * BATCH * width)
        cdef float* projected = <float*>memory
        cdef const float* values
        cdef short* code
        cdef int norm
        for i in range(stop - start):
            self.place(self.rows[start + i], point, placed + i * width)
        if self.basis:
            multiply(placed, stop - start, width, self.basis, self.padded, projected)
        for i in range(stop - start):
            values = projected + i * self.padded if self.basis else placed + i * width
            code, norm = &self.codes[start + i, 0], 0
            for j in range(code_width):
                code[j] = <short><int>rintf(values[j])
                norm += code[j] * code[j]
            self.norms[start + i] = norm


def encode(
    X, const Py_ssize_t[::1] rows, const double[::1] origin, double scale,
    const float[:, :] basis, bint cosine, int threads,
):
    """Return the codes of some rows, padded to an even width, and their squared norms."""
    cdef _Encode loop = _Encode()
    cdef Py_ssize_t j, column, width = X.shape[1]
    loop.X, loop.rows, loop.origin, loop.scale, loop.cosine = Rows(X), rows, origin, scale, cosine
    loop.code_width = width if basis is None else basis.shape[1]
    if basis is not None:
        loop.padded = round_up(loop.code_width, F_LANES)
        loop.basis = <float*>loop.allocate(4 * width * loop.padded)
        for j in range(width):
            for column in range(loop.code_width):
                loop.basis[
                    panel_start(column, width) + j * panel_width(column, loop.padded)
                ] = basis[j, column]
    loop.codes = codes = np.zeros((len(rows), round_up(loop.code_width, 2)), np.int16)
    loop.norms = norms = np.empty(len(rows), np.intc)
    loop.reserve(threads, 8 * width + 4 * BATCH * (width + loop.padded))
    loop.execute(len(rows), BATCH, threads)
    return codes, norms
