"""Encode rows as 16-bit integers whose distances bound the true distances from below.

A row is centred, scaled, pulled into a ball of radius RADIUS, projected on an orthonormal basis
if there is one, and rounded. Pulling and projecting never move two rows apart, so

    scale * |q - x| >= |code(q) - code(x)| - slack

where `slack` covers the rounding of both codes.
"""

from libc.math cimport INFINITY, rintf, sqrt
from libc.string cimport memcpy

from distance.centring cimport centre_row
from distance.terms cimport PRODUCT, SQUARE, inverse_norm, pair_sum
from fastml._kernels.loop cimport Loop, carve
from fastml._kernels.rows cimport Rows, read_row
from neighbors.tiles cimport KEYS, TILE
from simd.prefetching cimport prefetch_row
from simd.products cimport PANEL, multiply, panel_start, panel_width
from simd.vector cimport F_LANES, TILE_ROWS, round_up

import numpy as np


cdef enum:
    BATCH = 12 * TILE_ROWS  # at least PANEL
    # Codes fit int16, and |q.x - |x|^2 / 2| <= 1.5 RADIUS^2 fits int32, with room for rounding.
    BALL = 30000

RADIUS = BALL
TILE_SIZE = TILE
KEY_WIDTH = KEYS


cdef class Encoder(Loop):
    """Encodes rows of X. `basis` has orthonormal columns, or is None to keep X's own."""

    cdef readonly double slack
    cdef Rows X
    cdef const double[::1] origin
    cdef double scale
    cdef bint cosine, packing
    cdef float* basis
    cdef Py_ssize_t code_width, even_width, padded
    cdef const Py_ssize_t[::1] rows
    cdef short[:, ::1] codes
    cdef int[::1] norms
    cdef int[:, :, ::1] panels
    cdef float[:, :, ::1] boxes

    def __init__(
        self, X, const double[::1] origin, double scale, const float[:, :] basis, bint cosine
    ):
        cdef Py_ssize_t j, column, width = X.shape[1]
        self.X, self.origin, self.scale, self.cosine = Rows(X), origin, scale, cosine
        self.code_width = width if basis is None else basis.shape[1]
        self.even_width = round_up(self.code_width, 2)
        # Each coordinate of each code is off by 1/2, plus the error of a float32 sum.
        cdef double terms = 4 if basis is None else width + 4
        self.slack = 2 * sqrt(self.code_width) * (0.5 + 1.01 * terms * 2.0**-24 * BALL)
        if basis is None:
            return
        self.padded = round_up(self.code_width, F_LANES)
        self.basis = <float*>self.allocate(4 * width * self.padded)
        for j in range(width):
            for column in range(self.code_width):
                self.basis[
                    panel_start(column, width) + j * panel_width(column, self.padded)
                ] = basis[j, column]

    def encode(self, int threads):
        """Return every row's code, padded to an even width, and the codes' squared norms."""
        self.codes = codes = np.zeros((self.X.count, self.even_width), np.int16)
        self.norms = norms = np.empty(self.X.count, np.intc)
        self.packing = False
        self.start(self.X.count, BATCH, threads)
        return codes, norms

    def pack(self, order, int threads):
        """Return the tiles of the rows in this order.

        These are their number; the row at each place; the codes, as panels of pairs of columns;
        minus half their squared norms; and the lows, highs and means of each tile's keys.
        """
        cdef Py_ssize_t places = round_up(len(order), TILE), keys = min(self.code_width, KEYS)
        # Copies of the last row fill the last tile, so that they leave its box as it is.
        self.rows = ids = np.append(order, np.full(places - len(order), order[len(order) - 1]))
        self.panels = panels = np.empty((places // PANEL, self.even_width // 2, PANEL), np.intc)
        self.norms = offsets = np.empty(places, np.intc)
        self.boxes = boxes = np.empty((places // TILE, 3, keys), np.float32)
        self.packing = True
        self.start(places, TILE, threads)
        return len(order), ids, panels, offsets, boxes

    cdef int start(self, Py_ssize_t count, Py_ssize_t chunk, int threads) except -1:
        cdef Py_ssize_t width = self.X.width
        self.reserve(
            threads, 8 * width + 4 * BATCH * (width + self.padded) + 2 * PANEL * self.even_width
        )
        return self.execute(count, chunk, threads)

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

    cdef void encode_batch(
        self, Py_ssize_t start, Py_ssize_t count, short* codes, char* memory
    ) noexcept nogil:
        cdef Py_ssize_t i, j, width = self.X.width, code_width = self.code_width
        cdef double* point = <double*>carve(&memory, 8 * width)
        cdef float* placed = <float*>carve(&memory, 4 * BATCH * width)
        cdef float* projected = <float*>memory
        cdef const float* values
        cdef short* code
        cdef int norm
        for i in range(start, start + count):
            if self.packing:
                prefetch_row(self.X, self.rows[min(i + 4, self.rows.shape[0] - 1)], 4096)
            self.place(self.rows[i] if self.packing else i, point, placed + (i - start) * width)
        if self.basis:
            multiply(placed, count, width, self.basis, self.padded, projected)
        for i in range(count):
            values = projected + i * self.padded if self.basis else placed + i * width
            code, norm = codes + i * self.even_width, 0
            for j in range(code_width):
                code[j] = <short><int>rintf(values[j])
                norm += code[j] * code[j]
            self.norms[start + i] = -((norm + 1) // 2) if self.packing else norm

    cdef void run(self, Py_ssize_t start, Py_ssize_t stop, int thread) noexcept nogil:
        cdef char* memory = <char*>self.scratch(thread)
        cdef short* codes = <short*>carve(&memory, 2 * PANEL * self.even_width)
        cdef Py_ssize_t first, i, j, keys
        cdef float box[3][KEYS]
        cdef const short* code
        cdef int* panel
        if not self.packing:
            self.encode_batch(start, stop - start, &self.codes[start, 0], memory)
            return
        keys = self.boxes.shape[2]
        for j in range(KEYS):
            box[0][j], box[1][j], box[2][j] = INFINITY, -INFINITY, 0
        for first from start <= first < stop by PANEL:
            self.encode_batch(first, PANEL, codes, memory)
            panel = &self.panels[first // PANEL, 0, 0]
            for i in range(PANEL):
                code = codes + i * self.even_width
                for j in range(self.even_width // 2):
                    memcpy(panel + j * PANEL + i, code + 2 * j, 4)
                for j in range(keys):
                    box[0][j] = min(box[0][j], <float>code[j])
                    box[1][j] = max(box[1][j], <float>code[j])
                    box[2][j] += <float>code[j] / TILE
        for i in range(3):
            memcpy(&self.boxes[start // TILE, i, 0], box[i], 4 * keys)
