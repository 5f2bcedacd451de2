"""The stage of a convolution, with the max pooling that follows it.

A sample is laid on a canvas, whose margins are its padding. Tables say where each patch starts on
the canvas, and where its values lie from there, so strides, dilation and rank are all alike here.
With pooling, the patches of a window are listed together, and only their maxima leave the cache.
"""

cimport cython
from libc.string cimport memcpy, memset

from fastml._kernels.loop cimport Loop
from fastml._kernels.nn_products cimport Factor, multiply, transpose
from fastml._kernels.nn_stage cimport Stage, pitch
from fastml._kernels.nn_updates cimport Parameter
from nn.maxima cimport first_channels, take_maxima, where_won
from nn.patches cimport NINE, Product, Spike, gather_spikes, multiply_patches, scatter_spikes
from simd.vector cimport F_LANES, f_load, f_splat, f_store, vf

import numpy as np


cdef enum:
    CHUNK_PATCHES = 108  # whole tiles of every height
    SPREAD_PATCHES = 24
    MOST_SUMS = 16  # partial sums of the weights' gradient, over a batch

# A thread's scratch.
cdef struct Desk:
    float* canvas
    float* slopes      # of the canvas
    float* chunk       # a row for each patch, of the filters' values or gradients; or the spikes
    float* transposed  # the kernel
    float* patches     # their gradients, before they are spread on the canvas
    float* end


cdef void _multiply(Product product, Py_ssize_t width) noexcept nogil:
    multiply_patches(product, width)


@cython.final
cdef class Convolution(Stage):
    """y = patches @ kernel + bias.

    A patch is runs of `run` adjacent values. A sample is `lines` lines of `line` values, which lie
    `line_pitch` apart on the canvas, from `corner` on.
    """

    cdef Parameter kernel, bias
    cdef const Py_ssize_t[::1] origins, offsets, chunk_rows
    cdef Py_ssize_t filters, depth, run, lines, line, line_pitch, corner, canvas
    cdef readonly Py_ssize_t window  # patches for each pixel of y
    cdef Py_ssize_t pixels, chunk_pixels
    # Only a window's winner has a gradient. If runs are whole vectors, the rest are skipped.
    cdef bint spiky
    cdef float* winners
    cdef float* zeros
    # For each grain of samples, the kernel's gradient and then the bias's. If `spiky`, each
    # F_LANES rows of the kernel's are transposed.
    cdef float* sums
    cdef Py_ssize_t sums_pitch

    def __init__(self, Parameter kernel, Parameter bias, filters, origins, offsets, run, layout):
        self.kernel, self.bias, self.filters = kernel, bias, filters
        self.offsets, self.depth, self.run = offsets, len(offsets), run
        self.lines, self.line, self.line_pitch, self.corner, self.canvas = layout
        self.sums_pitch = (self.depth + 1) * kernel.pitch
        if kernel.learns or (bias is not None and bias.learns):
            self.parts = (self.depth - 1) // F_LANES + 1
        self.origins = origins
        self.pool(np.arange(len(origins))[:, None])

    def pool(self, windows):
        """Give only the maximum over each row of `windows`, which lists pixels of the output."""
        self.origins = np.take(self.origins, windows.ravel())
        self.pixels, self.window = windows.shape
        self.chunk_pixels = max(CHUNK_PATCHES // self.window, 1)
        self.chunk_rows = np.arange(self.chunk_pixels * self.window) * self.kernel.pitch
        self.spiky = self.window > 1 and self.run % F_LANES == 0
        work = windows.size * self.depth * self.kernel.pitch
        Stage.__init__(self, self.pixels * self.filters, work)

    cdef int prepare(self, Loop memory, Py_ssize_t most_samples) except -1:
        cdef Py_ssize_t floats = most_samples * (self.y_pitch + F_LANES)
        self.zeros = <float*>memory.allocate(self.kernel.pitch * sizeof(float))
        cdef Desk desk = self._desk(self.zeros)  # only to be measured
        self.scratch_floats = (desk.end if self.dx else desk.slopes) - desk.canvas
        if self.dy and self.window > 1:
            self.winners = <float*>memory.allocate(floats * sizeof(float))
        if self.parts:
            self.grain = 4
            while self.grain * MOST_SUMS < most_samples:
                self.grain *= 2
            floats = ((most_samples - 1) // self.grain + 1) * self.sums_pitch
            self.sums = <float*>memory.allocate(floats * sizeof(float))
        return 0

    cdef Desk _desk(self, float* scratch) noexcept nogil:
        cdef Desk desk
        desk.canvas, desk.chunk = scratch, scratch + pitch(self.canvas)
        desk.slopes = desk.chunk + 3 * self.chunk_rows.shape[0] * self.kernel.pitch
        desk.transposed = desk.slopes + pitch(self.canvas + F_LANES)
        desk.patches = desk.transposed + self.kernel.pitch * pitch(self.depth)
        desk.end = desk.patches + SPREAD_PATCHES * pitch(self.depth) + F_LANES
        return desk

    cdef const float* _image(self, Py_ssize_t sample, float* canvas, bint fresh) noexcept nogil:
        """The sample with its padding. The margins of a canvas are cleared when it is `fresh`."""
        cdef const float* x = self.x + sample * self.x_pitch
        cdef Py_ssize_t i
        if self.canvas == self.lines * self.line:
            return x
        if fresh:
            memset(canvas, 0, self.canvas * sizeof(float))
        canvas += self.corner
        for i in range(self.lines):
            memcpy(canvas + i * self.line_pitch, x + i * self.line, self.line * sizeof(float))
        return canvas - self.corner

    cdef inline float* _winners(self, Py_ssize_t sample, Py_ssize_t pixel) noexcept nogil:
        if not self.winners:
            return NULL
        return self.winners + sample * (self.y_pitch + F_LANES) + pixel * self.filters

    cdef void forward(self, Py_ssize_t start, Py_ssize_t stop, float* scratch) noexcept nogil:
        cdef Desk desk = self._desk(scratch)
        cdef Py_ssize_t i, first, count
        cdef Product product
        product.columns, product.depth, product.out = &self.offsets[0], self.depth, desk.chunk
        product.right, product.pitch, product.start_pitch = self.kernel.values, self.kernel.pitch, 0
        product.start = self.zeros if self.bias is None else self.bias.values
        for i in range(start, stop):
            product.image = self._image(i, desk.canvas, i == start)
            for first from 0 <= first < self.pixels by self.chunk_pixels:
                count = min(self.chunk_pixels, self.pixels - first)
                product.rows = &self.origins[first * self.window]
                product.height = count * self.window
                _multiply(product, self.filters)
                take_maxima(
                    desk.chunk, &self.chunk_rows[0], count, self.window, self.filters,
                    self.y + i * self.y_pitch + first * self.filters,
                    self.y + (i + 1) * self.y_pitch, self._winners(i, first),
                )

    cdef void backward(self, Py_ssize_t start, Py_ssize_t stop, float* scratch) noexcept nogil:
        cdef Desk desk = self._desk(scratch)
        cdef Py_ssize_t i, j, first, count
        cdef const float* image = NULL
        cdef const Py_ssize_t* origins
        cdef const float* dy
        cdef const float* winners
        cdef float* sums = NULL
        if self.dx:
            transpose(
                self.kernel.values, self.kernel.pitch, self.depth, self.filters,
                desk.transposed, pitch(self.depth),
            )
        for i in range(start, stop):
            dy = self.dy + i * self.y_pitch
            if self.parts:
                image = self._image(i, desk.canvas, i == start)
                sums = self.sums + i // self.grain * self.sums_pitch
                if i % self.grain == 0:
                    memset(sums, 0, self.sums_pitch * sizeof(float))
                self._add_pixels(dy, sums + self.depth * self.kernel.pitch)
            if self.dx:
                memset(desk.slopes, 0, self.canvas * sizeof(float))
            for first from 0 <= first < self.pixels by self.chunk_pixels:
                count = min(self.chunk_pixels, self.pixels - first)
                origins, winners = &self.origins[first * self.window], self._winners(i, first)
                if self.spiky:
                    self._back_by_spikes(dy, winners, origins, count, image, sums, &desk)
                else:
                    self._unpool(dy, winners, count, desk.chunk)
                    self._back_by_products(origins, count * self.window, image, sums, &desk)
                dy += count * self.filters
            for j in range(self.lines if self.dx else 0):
                memcpy(
                    self.dx + i * self.x_pitch + j * self.line,
                    desk.slopes + self.corner + j * self.line_pitch, self.line * sizeof(float),
                )

    cdef void _add_pixels(self, const float* dy, float* out) noexcept nogil:
        cdef Py_ssize_t c, q, filters = self.filters
        cdef vf total
        for c from 0 <= c < filters by F_LANES:
            total = f_splat(0)
            for q in range(self.pixels):
                total = total + first_channels(dy + q * filters + c, filters - c)
            f_store(out + c, f_load(out + c) + total)

    cdef void _unpool(
        self, const float* dy, const float* winners, Py_ssize_t count, float* out
    ) noexcept nogil:
        """Write a row of gradients for each patch of `count` pixels."""
        cdef Py_ssize_t q, c, w, filters = self.filters, window = self.window
        cdef Py_ssize_t step = self.kernel.pitch
        cdef vf slopes, winner, position
        for q in range(count):
            for c from 0 <= c < filters by F_LANES:
                slopes, position = first_channels(dy + q * filters + c, filters - c), f_splat(0)
                winner = f_load(winners + q * filters + c) if winners else position
                for w in range(window):
                    f_store(out + (q * window + w) * step + c, where_won(slopes, winner, position))
                    position = position + f_splat(1)

    cdef void _back_by_products(
        self, const Py_ssize_t* origins, Py_ssize_t count, const float* image, float* sums,
        const Desk* desk,
    ) noexcept nogil:
        cdef Py_ssize_t first, rows, p, step = self.kernel.pitch, room = pitch(self.depth)
        if sums:
            _multiply(
                Product(
                    image, &self.offsets[0], origins, self.depth, count, desk.chunk,
                    sums, step, sums, step,
                ),
                self.filters,
            )
        for first from 0 <= first < (count if self.dx else 0) by SPREAD_PATCHES:
            rows = min(<Py_ssize_t>SPREAD_PATCHES, count - first)
            multiply(
                Factor(desk.chunk + first * step, step, 1), rows, self.filters,
                desk.transposed, room, self.depth, NULL, 0, desk.patches, room,
            )
            for p in range(rows):
                self._spread(desk.patches + p * room, desk.slopes + origins[first + p])

    cdef inline void _spread(self, const float* patch, float* origin) noexcept nogil:
        cdef Py_ssize_t k, j, run = self.run
        cdef float* target
        for k from 0 <= k < self.depth by run:
            target = origin + self.offsets[k]
            for j from 0 <= j < run by F_LANES:
                f_store(target + j, f_load(target + j) + first_channels(patch + k + j, run - j))

    cdef void _back_by_spikes(
        self, const float* dy, const float* winners, const Py_ssize_t* origins, Py_ssize_t count,
        const float* image, float* sums, const Desk* desk,
    ) noexcept nogil:
        cdef Py_ssize_t f, parity, q, k = 0, filters = self.filters, window = self.window
        cdef Spike** bounds = <Spike**>desk.chunk
        cdef Spike* spike = <Spike*>(bounds + filters + 1)
        cdef float slope
        bounds[0] = spike
        for f in range(filters):
            # Neighbours' patches overlap, so one would wait for the other's stores.
            for parity in range(2):
                for q from parity <= q < count by 2:
                    slope = dy[q * filters + f]
                    spike[0] = Spike(origins[q * window + <int>winners[q * filters + f]], slope)
                    spike += slope != 0
            bounds[f + 1] = spike
        while self.depth - k >= NINE * F_LANES:
            k += self._strip(k, NINE, image, sums, desk)
        while self.depth - k >= 3 * F_LANES:
            k += self._strip(k, 3, image, sums, desk)
        while k < self.depth:
            k += self._strip(k, 1, image, sums, desk)

    cdef inline Py_ssize_t _strip(
        self, Py_ssize_t k, int vectors, const float* image, float* sums, const Desk* desk
    ) noexcept nogil:
        """Handle every spike, for the kernel's rows from k on, and return how many rows."""
        cdef Spike** bounds = <Spike**>desk.chunk
        cdef Py_ssize_t f, step = self.kernel.pitch, room = pitch(self.depth)
        for f in range(self.filters if sums else 0):
            gather_spikes(
                bounds[f], bounds[f + 1], image, &self.offsets[k],
                sums + k * step + f * F_LANES, F_LANES * step, vectors,
            )
        for f in range(self.filters if self.dx else 0):
            scatter_spikes(
                bounds[f], bounds[f + 1], desk.transposed + f * room + k, &self.offsets[k],
                desk.slopes, vectors,
            )
        return vectors * F_LANES

    cdef void _merge(self, Py_ssize_t first_row, Py_ssize_t rows, float* out) noexcept nogil:
        cdef Py_ssize_t j, grain, floats = rows * self.kernel.pitch
        cdef const float* sums = self.sums + first_row * self.kernel.pitch
        memcpy(out, sums, floats * sizeof(float))
        for grain in range(1, (self.batch.count - 1) // self.grain + 1):
            for j from 0 <= j < floats by F_LANES:
                f_store(out + j, f_load(out + j) + f_load(sums + grain * self.sums_pitch + j))

    cdef double learn(self, Py_ssize_t part, float* scratch) noexcept nogil:
        cdef Py_ssize_t first = part * F_LANES, step = self.kernel.pitch
        cdef Py_ssize_t rows = min(<Py_ssize_t>F_LANES, self.depth - first)
        cdef float* gradient = scratch
        cdef double penalty = 0
        if part == 0 and self.bias is not None:
            self._merge(self.depth, 1, scratch)
            penalty = self.bias.deliver(0, 1, self.filters, scratch, 0)
        self._merge(first, rows, scratch)
        if self.spiky:
            gradient = scratch + F_LANES * step
            transpose(scratch, F_LANES, self.filters, F_LANES, gradient, step)
        return penalty + self.kernel.deliver(first * step, rows, self.filters, gradient, step)
