"""The stage of max pooling, where no convolution has taken it in."""

cimport cython
from libc.string cimport memset

from fastml._kernels.loop cimport Loop
from fastml._kernels.nn_stage cimport Stage
from nn.maxima cimport first_channels, store_before, take_maxima, where_won
from simd.vector cimport F_LANES, f_load, f_splat, vf


@cython.final
cdef class Pooling(Stage):
    """Each row of `places` lists where the pixels of one window start in a sample."""

    cdef const Py_ssize_t[:, ::1] places
    cdef Py_ssize_t channels
    cdef float* winners

    def __init__(self, places, channels):
        Stage.__init__(self, len(places) * channels, 4 * places.size * max(channels, 16))
        self.places, self.channels = places, channels

    cdef int prepare(self, Loop memory, Py_ssize_t most_samples) except -1:
        cdef Py_ssize_t floats = most_samples * (self.y_pitch + F_LANES)
        if self.dx:
            self.winners = <float*>memory.allocate(floats * sizeof(float))
        return 0

    cdef void forward(self, Py_ssize_t start, Py_ssize_t stop, float* scratch) noexcept nogil:
        cdef Py_ssize_t i
        for i in range(start, stop):
            take_maxima(
                self.x + i * self.x_pitch, &self.places[0, 0], self.places.shape[0],
                self.places.shape[1], self.channels,
                self.y + i * self.y_pitch, self.y + (i + 1) * self.y_pitch,
                self.winners + i * (self.y_pitch + F_LANES) if self.winners else NULL,
            )

    cdef void backward(self, Py_ssize_t start, Py_ssize_t stop, float* scratch) noexcept nogil:
        cdef Py_ssize_t i, q, c, w, channels = self.channels, window = self.places.shape[1]
        cdef const Py_ssize_t* places
        cdef float* dx
        cdef float* target
        cdef vf slopes, winners, total
        for i in range(start, stop):
            dx = self.dx + i * self.x_pitch
            memset(dx, 0, self.x_pitch * sizeof(float))
            for q in range(self.places.shape[0]):
                places = &self.places[q, 0]
                for c from 0 <= c < channels by F_LANES:
                    w = i * self.y_pitch + q * channels + c
                    slopes = first_channels(self.dy + w, channels - c)
                    winners = f_load(self.winners + w + i * F_LANES)
                    for w in range(window):
                        target = dx + places[w] + c
                        total = f_load(target) + where_won(slopes, winners, f_splat(w))
                        store_before(target, total, dx + self.x_pitch)
