"""The stage that moves each image by a random affine map about its centre."""

cimport cython
from libc.math cimport M_PI, cos, sin
from libc.stdint cimport uint64_t
from libc.string cimport memset

from fastml._kernels.nn_stage cimport Stage, sample_counter
from nn.ranges cimport draw_within
from simd.draws cimport draw_bits
from simd.vector cimport (
    D_LANES,
    d_abs,
    d_if_less,
    d_load,
    d_madd,
    d_max,
    d_min,
    d_splat,
    d_store,
    d_store_floats,
    vd,
)


# In the order of `Motion` and `FILL_MODES` in fastml/nn/layers/_warping.py.
cdef enum:
    ROTATION
    TRANSLATION
    ZOOM
    SHEAR
    FLIP

cdef enum:
    REFLECT
    WRAP
    NEAREST
    CONSTANT

cdef enum:
    STRETCH = 64  # pixels of a row, whose sources are worked out together

cdef double[8] LANE_NUMBERS = [0, 1, 2, 3, 4, 5, 6, 7]

# One coordinate of an output pixel's source, with both measured from the centre.
cdef struct Coordinate:
    double per_row, per_column, shift

# The four pixels around each source.
cdef struct Corners:
    double places[4][STRETCH]
    float weights[4][STRETCH]
    float filled[STRETCH]


cdef inline vd _floor(vd x) noexcept nogil:
    cdef vd rounder = d_splat(6755399441055744.0)
    cdef vd nearest = (x + rounder) - rounder
    return d_if_less(x, nearest, nearest - d_splat(1), nearest)


cdef inline vd _fold(vd index, double length, int mode) noexcept nogil:
    """The index within the image that stands for this one."""
    cdef double period = length if mode == WRAP else 2 * length
    if mode == REFLECT or mode == WRAP:
        index = index - d_splat(period) * _floor((index + d_splat(0.5)) * d_splat(1 / period))
        index = d_if_less(index, d_splat(length), index, d_splat(period - 1) - index)
    return d_min(d_max(index, d_splat(0)), d_splat(length - 1))


@cython.final
cdef class Warp(Stage):
    """The motion takes two numbers, drawn from two ranges, or the same if there is no `second`."""

    cdef Py_ssize_t height, width, channels
    cdef int motion, fill_mode
    cdef double[2] first, second
    cdef bint alike, bilinear
    cdef float fill_value

    def __init__(self, shape, motion, first, second, fill_mode, fill_value, bilinear, seed):
        self.height, self.width, self.channels = shape
        Stage.__init__(self, shape[0] * shape[1] * shape[2], 128 * shape[0] * shape[1] * shape[2])
        self.motion = motion
        self.first[0], self.first[1] = first
        self.second[0], self.second[1] = second or first
        self.alike, self.bilinear, self.seed = second is None, bilinear, seed
        self.fill_mode, self.fill_value = fill_mode, fill_value

    cdef void _draw(self, Py_ssize_t sample, Coordinate* row, Coordinate* column) noexcept nogil:
        cdef uint64_t counter = sample_counter(self, sample)
        cdef double a = draw_within(&counter, self.first)
        cdef double b = a if self.alike else draw_within(&counter, self.second)
        row[0], column[0] = Coordinate(1, 0, 0), Coordinate(0, 1, 0)
        if self.motion == ROTATION:
            a, b = cos(2 * M_PI * a), sin(2 * M_PI * a)
            row[0], column[0] = Coordinate(a, b, 0), Coordinate(-b, a, 0)
        elif self.motion == TRANSLATION:
            row.shift, column.shift = -a * self.height, -b * self.width
        elif self.motion == ZOOM:
            row.per_row, column.per_column = 1 + a, 1 + b
        elif self.motion == SHEAR:
            row.per_column = a if draw_bits(&counter) & 1 else -a
            column.per_row = b if draw_bits(&counter) & 1 else -b
        else:
            row.per_row, column.per_column = -1 if a < 0 else 1, -1 if b < 0 else 1

    cdef inline void _neighbours(
        self, const Coordinate* source, Py_ssize_t length, vd rows, vd columns,
        vd* indices, vd* weights,
    ) noexcept nogil:
        """The two positions on one axis that each source lies between."""
        cdef vd index, at = d_madd(d_splat(source.per_row), rows, d_splat(source.shift))
        cdef int side
        at = d_madd(d_splat(source.per_column), columns, at + d_splat((length - 1) / 2.0))
        if not self.bilinear:
            at = _floor(at + d_splat(0.5))
        index = _floor(at)
        weights[0], weights[1] = d_splat(1) - (at - index), at - index
        for side in range(2):
            indices[side] = _fold(index, length, self.fill_mode)
            if self.fill_mode == CONSTANT:
                at = d_abs(indices[side] - index)
                weights[side] = d_if_less(d_splat(0), at, d_splat(0), weights[side])
            index = index + d_splat(1)

    cdef void _find(
        self, const Coordinate* row, const Coordinate* column, Py_ssize_t i, Py_ssize_t first,
        Py_ssize_t count, Corners* out,
    ) noexcept nogil:
        cdef vd[2] ups, up_weights, lefts, left_weights
        cdef vd columns, inside, rows = d_splat(i - (self.height - 1) / 2.0)
        cdef Py_ssize_t j
        cdef int k
        for j from 0 <= j < count by D_LANES:
            columns = d_load(LANE_NUMBERS) + d_splat(first + j - (self.width - 1) / 2.0)
            self._neighbours(row, self.height, rows, columns, ups, up_weights)
            self._neighbours(column, self.width, rows, columns, lefts, left_weights)
            for k in range(4):
                inside = d_madd(ups[k // 2], d_splat(self.width), lefts[k % 2])
                d_store(out.places[k] + j, inside * d_splat(self.channels))
                d_store_floats(out.weights[k] + j, up_weights[k // 2] * left_weights[k % 2])
            inside = (up_weights[0] + up_weights[1]) * (left_weights[0] + left_weights[1])
            d_store_floats(out.filled + j, (d_splat(1) - inside) * d_splat(self.fill_value))

    cdef inline void _move(
        self, Py_ssize_t sample, Py_ssize_t channels, bint backward
    ) noexcept nogil:
        cdef Coordinate row, column
        cdef Corners corners
        cdef Py_ssize_t i, first, j, c, count
        cdef Py_ssize_t places[4]
        cdef float* inputs = (self.dx if backward else <float*>self.x) + sample * self.x_pitch
        cdef float* pixel = (self.dy if backward else self.y) + sample * self.y_pitch
        cdef float total
        cdef int k
        self._draw(sample, &row, &column)
        for i in range(self.height):
            for first from 0 <= first < self.width by STRETCH:
                count = min(<Py_ssize_t>STRETCH, self.width - first)
                self._find(&row, &column, i, first, count, &corners)
                for j in range(count):
                    for k in range(4):
                        places[k] = <Py_ssize_t>corners.places[k][j]
                    for c in range(channels):
                        total = corners.filled[j]
                        for k in range(4):
                            if backward:
                                inputs[places[k] + c] += corners.weights[k][j] * pixel[c]
                            else:
                                total += corners.weights[k][j] * inputs[places[k] + c]
                        if not backward:
                            pixel[c] = total
                    pixel += channels

    cdef void forward(self, Py_ssize_t start, Py_ssize_t stop, float* scratch) noexcept nogil:
        cdef Py_ssize_t i
        for i in range(start, stop):
            if self.channels == 1:
                self._move(i, 1, False)
            elif self.channels == 3:
                self._move(i, 3, False)
            else:
                self._move(i, self.channels, False)

    cdef void backward(self, Py_ssize_t start, Py_ssize_t stop, float* scratch) noexcept nogil:
        cdef Py_ssize_t i
        for i in range(start, stop):
            memset(self.dx + i * self.x_pitch, 0, self.x_pitch * sizeof(float))
            self._move(i, self.channels, True)
