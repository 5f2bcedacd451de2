"""The stages that change a sample's values at random, and leave them where they are."""

cimport cython
from libc.math cimport M_PI, exp
from libc.stdint cimport uint64_t
from libc.string cimport memcpy, memset

from fastml._kernels.nn_stage cimport Stage, sample_counter
from nn.lanes cimport f_uniform
from nn.ranges cimport draw_within
from simd.draws cimport draw_uniform
from simd.elementary cimport d_log
from simd.vector cimport (
    D_LANES,
    F_LANES,
    d_load_floats,
    d_store_floats,
    f_load,
    f_madd,
    f_splat,
    f_sqrt,
    f_store,
    vf,
)


cdef inline vf _normal(uint64_t key, unsigned first) noexcept nogil:
    """Box and Muller's draw, with the sine of an angle within a right angle of zero."""
    cdef float logs[F_LANES]
    cdef vf angle = (f_uniform(~key, first) - f_splat(0.5)) * f_splat(M_PI), sine = f_splat(1)
    cdef int n
    f_store(logs, f_splat(1) - f_uniform(key, first))
    for n from 0 <= n < F_LANES by D_LANES:
        d_store_floats(logs + n, d_log(d_load_floats(logs + n)))
    for n in range(10, 0, -2):
        sine = f_madd(angle * angle * f_splat(-1.0 / (n * (n + 1))), sine, f_splat(1))
    return f_sqrt(f_splat(-2) * f_load(logs)) * sine * angle


@cython.final
cdef class Noise(Stage):
    cdef float deviation

    def __init__(self, width, deviation, seed):
        Stage.__init__(self, width, 64 * width)
        self.deviation, self.seed = deviation, seed

    cdef void forward(self, Py_ssize_t start, Py_ssize_t stop, float* scratch) noexcept nogil:
        cdef Py_ssize_t i, j
        cdef uint64_t key
        cdef vf values, deviation = f_splat(self.deviation)
        for i in range(start, stop):
            key = sample_counter(self, i)
            for j from 0 <= j < self.outputs by F_LANES:
                values = f_madd(_normal(key, j), deviation, f_load(self.x + i * self.x_pitch + j))
                f_store(self.y + i * self.y_pitch + j, values)

    cdef void backward(self, Py_ssize_t start, Py_ssize_t stop, float* scratch) noexcept nogil:
        cdef Py_ssize_t i, size = self.outputs * sizeof(float)
        for i in range(start, stop):
            memcpy(self.dx + i * self.x_pitch, self.dy + i * self.y_pitch, size)


cdef class _Clipped(Stage):
    """A random linear map of an image, clipped to a range.

    The map is symmetric, so it also takes the gradient back.
    """

    cdef Py_ssize_t height, width, channels
    cdef float low, high

    def __init__(self, shape, work_per_value, value_range, seed):
        self.height, self.width, self.channels = shape
        self.low, self.high = value_range
        self.seed, values = seed, self.height * self.width * self.channels
        Stage.__init__(self, values, work_per_value * values)

    cdef void _apply(self, float* image, uint64_t counter, float* scratch) noexcept nogil:
        pass

    cdef void forward(self, Py_ssize_t start, Py_ssize_t stop, float* scratch) noexcept nogil:
        cdef Py_ssize_t i, j, values = self.outputs
        cdef float low = self.low, high = self.high
        cdef float* y
        for i in range(start, stop):
            y = self.y + i * self.y_pitch
            memcpy(y, self.x + i * self.x_pitch, values * sizeof(float))
            self._apply(y, sample_counter(self, i), scratch)
            for j in range(values):
                y[j] = min(max(y[j], low), high)

    cdef void backward(self, Py_ssize_t start, Py_ssize_t stop, float* scratch) noexcept nogil:
        cdef Py_ssize_t i, j, at
        cdef float* dx
        for i in range(start, stop):
            dx, at = self.dx + i * self.x_pitch, i * self.y_pitch
            for j in range(self.outputs):
                dx[j] = self.dy[at + j] if self.low < self.y[at + j] < self.high else 0
            self._apply(dx, sample_counter(self, i), scratch)


@cython.final
cdef class Contrast(_Clipped):
    """Scale each channel about its mean."""

    cdef double[2] gains

    def __init__(self, shape, gains, value_range, seed):
        _Clipped.__init__(self, shape, 16, value_range, seed)
        self.gains[0], self.gains[1] = gains
        self.scratch_floats = 2 * self.width * self.channels

    cdef void _apply(self, float* image, uint64_t counter, float* scratch) noexcept nogil:
        cdef Py_ssize_t i, j, channels = self.channels, line = self.width * channels
        cdef double gain = draw_within(&counter, self.gains)
        cdef double* sums = <double*>scratch
        memset(sums, 0, line * sizeof(double))
        for i in range(self.height):
            for j in range(line):
                sums[j] += image[i * line + j]
        for j in range(channels, line):
            sums[j] += sums[j - channels]
        for j in range(channels):
            sums[j] = sums[line - channels + j] * (1 - gain) / (self.height * self.width)
        for j in range(channels, line):
            sums[j] = sums[j - channels]
        for i in range(self.height):
            for j in range(line):
                image[i * line + j] = gain * image[i * line + j] + sums[j]


cdef inline Py_ssize_t _mirrored(Py_ssize_t index, Py_ssize_t length) noexcept nogil:
    while not 0 <= index < length:
        index = -1 - index if index < 0 else 2 * length - 1 - index
    return index


cdef void _smooth(
    float* image, Py_ssize_t blocks, Py_ssize_t length, Py_ssize_t step, Py_ssize_t size,
    double sigma, float* scratch,
) noexcept nogil:
    """Blur the middle axis of a (blocks, length, step) array, which is mirrored at its ends."""
    cdef Py_ssize_t block, k, j, last, half = size // 2, values = length * step
    cdef Py_ssize_t apart = values + 2 * half * step
    cdef float* weights = scratch
    cdef float* padded = scratch + size
    cdef float* line
    cdef double total = 1
    cdef vf sums
    weights[half] = 1
    for k in range(1, half + 1):
        weights[half - k] = weights[half + k] = exp(-0.5 * k * k / (sigma * sigma))
        total += 2 * weights[half + k]
    for k in range(size):
        weights[k] /= total
    for block in range(blocks):
        line = padded + block * apart + half * step
        memcpy(line, image + block * values, values * sizeof(float))
        for k in range(1, half + 1):
            last = length - 1 + k
            for j in range(step):
                line[j - k * step] = line[j + _mirrored(-k, length) * step]
                line[j + last * step] = line[j + _mirrored(last, length) * step]
    # In place: each vector reads only from its own start onwards.
    for j from 0 <= j < blocks * apart - 2 * half * step by F_LANES:
        sums = f_splat(0)
        for k in range(size):
            sums = f_madd(f_splat(weights[k]), f_load(padded + j + k * step), sums)
        f_store(padded + j, sums)
    for block in range(blocks):
        memcpy(image + block * values, padded + block * apart, values * sizeof(float))


@cython.final
cdef class Blur(_Clipped):
    cdef double chance
    cdef Py_ssize_t[2] size
    cdef double[2] sigmas

    def __init__(self, shape, chance, size, sigmas, value_range, seed):
        _Clipped.__init__(self, shape, 8 * sum(size), value_range, seed)
        self.chance = chance
        self.size[0], self.size[1] = size
        self.sigmas[0], self.sigmas[1] = sigmas
        self.scratch_floats = (shape[0] + size[0]) * (shape[1] + size[1]) * shape[2] + 2 * F_LANES

    cdef void _apply(self, float* image, uint64_t counter, float* scratch) noexcept nogil:
        cdef double sigma = draw_within(&counter, self.sigmas)
        if draw_uniform(&counter) < self.chance:
            _smooth(image, 1, self.height, self.width * self.channels, self.size[0], sigma, scratch)
            _smooth(image, self.height, self.width, self.channels, self.size[1], sigma, scratch)
