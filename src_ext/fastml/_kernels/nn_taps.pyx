"""The stage of a convolution with many channels and filters: a matrix product for each tap.

A tap is one position in the kernel, and joins some pixels of x to as many of y. Their rows are
gathered across samples, so products are tall however small the image, and padding costs nothing.
"""

cimport cython
from libc.string cimport memcpy, memset

from fastml._kernels.nn_products cimport Factor, density, multiply, multiply_skipping, transpose
from fastml._kernels.nn_stage cimport Stage, pitch
from fastml._kernels.nn_updates cimport Parameter


cdef enum:
    SIDE = 128  # the rows gathered at once, and each side of the weights that a part moves
    STEP = SIDE + 16
    SQUARE = SIDE * STEP

# One end of a tap: `count` pixels of each sample, of which `width` values are used.
cdef struct Pixels:
    float* values
    Py_ssize_t sample_pitch, width, count
    const Py_ssize_t* places


cdef void _copy(
    Pixels pixels, Py_ssize_t first, Py_ssize_t rows, float* matrix, Py_ssize_t step, bint back
) noexcept nogil:
    """Gather pixels, which are counted on from one sample to the next, or put them `back`."""
    cdef float* sample = pixels.values + first // pixels.count * pixels.sample_pitch
    cdef Py_ssize_t row, at = first % pixels.count
    for row in range(rows):
        if back:
            memcpy(sample + pixels.places[at], matrix + row * step, pixels.width * sizeof(float))
        else:
            memcpy(matrix + row * step, sample + pixels.places[at], pixels.width * sizeof(float))
        at += 1
        if at == pixels.count:
            at, sample = 0, sample + pixels.sample_pitch


@cython.final
cdef class TapConvolution(Stage):
    """Tap t takes the pixels at ``sources[starts[t]:starts[t + 1]]`` to the same of `targets`."""

    cdef Parameter kernel, bias
    cdef const Py_ssize_t[::1] starts, sources, targets
    cdef Py_ssize_t taps, channels, filters, pixels, down, across

    def __init__(
        self, Parameter kernel, Parameter bias, channels, filters, pixels, starts, sources, targets
    ):
        Stage.__init__(self, pixels * filters, len(sources) * channels * filters)
        self.kernel, self.bias, self.taps = kernel, bias, len(starts) - 1
        self.channels, self.filters, self.pixels = channels, filters, pixels
        self.starts, self.sources, self.targets = starts, sources, targets
        self.down, self.across = (channels - 1) // SIDE + 1, (filters - 1) // SIDE + 1
        self.scratch_floats = max(
            4 * SQUARE, SIDE * pitch(channels) + (SIDE + STEP) * pitch(filters)
        )
        if kernel.learns or (bias is not None and bias.learns):
            self.parts = self.taps * self.down * self.across + (bias is not None)

    cdef Pixels _inputs(self, const float* x, Py_ssize_t tap) noexcept nogil:
        cdef Py_ssize_t first = self.starts[tap], count = self.starts[tap + 1] - first
        cdef const Py_ssize_t* places = &self.sources[first] if count else NULL
        return Pixels(<float*>x, self.x_pitch, self.channels, count, places)

    cdef Pixels _outputs(self, float* y, Py_ssize_t tap) noexcept nogil:
        cdef Py_ssize_t first = self.starts[tap], count = self.starts[tap + 1] - first
        cdef const Py_ssize_t* places = &self.targets[first] if count else NULL
        return Pixels(y, self.y_pitch, self.filters, count, places)

    cdef void forward(self, Py_ssize_t start, Py_ssize_t stop, float* scratch) noexcept nogil:
        cdef Py_ssize_t i, at, tap, rows, room = pitch(self.channels), step = self.kernel.pitch
        cdef float* sums = scratch + SIDE * room
        cdef Pixels x, y
        for i in range(start, stop):
            if self.bias is None:
                memset(self.y + i * self.y_pitch, 0, self.outputs * sizeof(float))
                continue
            for at from i * self.y_pitch <= at < i * self.y_pitch + self.outputs by self.filters:
                memcpy(self.y + at, self.bias.values, self.filters * sizeof(float))
        for tap in range(self.taps):
            x, y = self._inputs(self.x, tap), self._outputs(self.y, tap)
            for at from start * x.count <= at < stop * x.count by SIDE:
                rows = min(<Py_ssize_t>SIDE, stop * x.count - at)
                _copy(x, at, rows, scratch, room, False)
                _copy(y, at, rows, sums, step, False)
                multiply_skipping(
                    scratch, room, rows, self.channels,
                    self.kernel.values + tap * self.channels * step, step, self.filters,
                    sums, step, sums, step,
                )
                _copy(y, at, rows, sums, step, True)

    cdef void backward(self, Py_ssize_t start, Py_ssize_t stop, float* scratch) noexcept nogil:
        cdef Py_ssize_t at, tap, rows, first, width
        cdef Py_ssize_t room = pitch(self.channels), step = self.kernel.pitch
        cdef float* sums = scratch + SIDE * step
        cdef float* transposed = sums + SIDE * room
        cdef Pixels dx, dy
        if not self.dx:
            return
        memset(self.dx + start * self.x_pitch, 0, (stop - start) * self.x_pitch * sizeof(float))
        for tap in range(self.taps):
            dx, dy = self._inputs(self.dx, tap), self._outputs(self.dy, tap)
            for at from start * dx.count <= at < stop * dx.count by SIDE:
                rows = min(<Py_ssize_t>SIDE, stop * dx.count - at)
                _copy(dy, at, rows, scratch, step, False)
                _copy(dx, at, rows, sums, room, False)
                for first from 0 <= first < self.channels by SIDE:
                    width = min(<Py_ssize_t>SIDE, self.channels - first)
                    transpose(
                        self.kernel.values + (tap * self.channels + first) * step, step,
                        width, self.filters, transposed, STEP,
                    )
                    multiply_skipping(
                        scratch, step, rows, self.filters, transposed, STEP, width,
                        sums + first, room, sums + first, room,
                    )
                _copy(dx, at, rows, sums, room, True)

    cdef double learn(self, Py_ssize_t part, float* scratch) noexcept nogil:
        cdef Py_ssize_t at, rows, tap = part // (self.down * self.across)
        if tap == self.taps:
            return self._learn_bias(scratch)
        cdef Py_ssize_t first = part // self.across % self.down * SIDE
        cdef Py_ssize_t column = part % self.across * SIDE
        cdef Pixels x = self._inputs(self.x + first, tap), dy = self._outputs(self.dy + column, tap)
        x.width = min(<Py_ssize_t>SIDE, self.channels - first)
        dy.width = min(<Py_ssize_t>SIDE, self.filters - column)
        # The gradient is x.T @ dy. Only the left one's zeros are skipped, so dy may go there.
        cdef bint flipped = x.count and self._density(dy) < self._density(x)
        cdef Pixels left = dy if flipped else x, right = x if flipped else dy
        cdef float* turned = scratch + SQUARE
        cdef float* terms = scratch + 2 * SQUARE
        cdef float* sums = scratch + 3 * SQUARE
        memset(sums, 0, SQUARE * sizeof(float))
        if right.width < SIDE:
            memset(terms, 0, SQUARE * sizeof(float))
        for at from 0 <= at < self.batch.count * x.count by SIDE:
            rows = min(<Py_ssize_t>SIDE, self.batch.count * x.count - at)
            _copy(left, at, rows, scratch, STEP, False)
            transpose(scratch, STEP, rows, left.width, turned, STEP)
            _copy(right, at, rows, terms, STEP, False)
            multiply_skipping(
                turned, STEP, left.width, rows, terms, STEP, right.width, sums, STEP, sums, STEP
            )
        if flipped:
            transpose(sums, STEP, dy.width, x.width, turned, STEP)
        return self.kernel.deliver(
            (tap * self.channels + first) * self.kernel.pitch + column, x.width, dy.width,
            turned if flipped else sums, STEP,
        )

    cdef double _density(self, Pixels pixels) noexcept nogil:
        return density(
            pixels.values + pixels.places[0], pixels.sample_pitch, self.batch.count, pixels.width
        )

    cdef double _learn_bias(self, float* sums) noexcept nogil:
        cdef Py_ssize_t i
        cdef float one = 1
        for i in range(self.batch.count):
            multiply(
                Factor(&one, 0, 0), 1, self.pixels, self.dy + i * self.y_pitch, self.filters,
                self.filters, sums if i else NULL, 0, sums, 0,
            )
        memset(sums + self.filters, 0, 16 * sizeof(float))
        return self.bias.deliver(0, 1, self.filters, sums, 0)
