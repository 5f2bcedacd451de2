"""The optimisers' rules, applied to a block of weights as soon as its gradient is known."""

cimport cython
from libc.math cimport pow, sqrt

from nn.denormals cimport flush_denormals, restore_denormals
from simd.vector cimport F_LANES, f_load, f_madd, f_splat, f_sqrt, f_store, f_sum, vf


cdef extern from * nogil:
    """
    #if defined(__AVX2__)
    #define fetch_to_write(address) __asm__ volatile("prefetchw (%0)" : : "r"(address))
    #else
    #define fetch_to_write(address) __builtin_prefetch(address, 1)
    #endif
    """
    void fetch_to_write(const void* address)

# Every thread has read the weights, and a store would wait for them to leave the others' caches.
cdef enum:
    ROWS_AHEAD = 8
    CACHED_FLOATS = 1 << 17  # more weights than this do not keep their moments in the cache

# In the order of `Kind` in fastml/nn/optimizers.py.
cdef enum:
    KEEP
    PLAIN
    MOMENTUM
    NESTEROV
    RMSPROP
    ADAM


cdef class Updater:
    """The base of the optimisers, which holds what the kernels read."""

    cdef void begin_step(self, double penalty_scale) noexcept nogil:
        cdef double rate = self.learning_rate
        self.iterations += 1
        if self._kind == ADAM:
            rate *= sqrt(1 - pow(self._second_decay, self.iterations))
            rate /= 1 - pow(self._first_decay, self.iterations)
        self.rate, self.penalty_scale = rate, penalty_scale

    def _apply(self, parameters, gradients):
        """One step, from gradients that are laid out as the parameters are."""
        cdef Parameter parameter
        cdef const float[::1] gradient
        self.begin_step(1)
        for parameter, gradient in zip(parameters, gradients):
            parameter.deliver(0, 1, parameter.size, &gradient[0], 0)


cdef inline double _move(
    Parameter p, int kind, Py_ssize_t offset, Py_ssize_t height, Py_ssize_t width,
    const float* gradient, Py_ssize_t gradient_pitch,
) noexcept nogil:
    cdef vf w, g, m, v, squares = f_splat(0), rate = f_splat(-p.updater.rate)
    cdef vf shrink = f_splat(2 * p.l2 * p.updater.penalty_scale)
    cdef vf momentum = f_splat(p.updater._first_decay), epsilon = f_splat(p.updater._epsilon)
    cdef vf first_gain = f_splat(1 - p.updater._first_decay)
    cdef vf second_gain = f_splat(1 - p.updater._second_decay)
    cdef float* values = p.values + offset
    cdef float* first = p.moments + offset
    cdef Py_ssize_t i, j, at, size = p.size, pitch = p.pitch
    cdef Py_ssize_t ahead = ROWS_AHEAD * pitch if height > 1 else 0
    for i in range(height):
        for j from 0 <= j < width by F_LANES:
            at = i * pitch + j
            fetch_to_write(values + at + ahead)
            if size > CACHED_FLOATS and kind != PLAIN:
                fetch_to_write(first + at + ahead)
                if kind == ADAM:
                    fetch_to_write(first + size + at + ahead)
            w = f_load(values + at)
            g = f_madd(shrink, w, f_load(gradient + i * gradient_pitch + j))
            squares = squares + w * w
            if kind == KEEP:
                f_store(first + at, g)
                continue
            if kind == PLAIN:
                w = f_madd(rate, g, w)
            elif kind == RMSPROP:
                v = f_load(first + at)
                v = f_madd(g * g - v, second_gain, v)
                f_store(first + at, v)
                w = w + rate * g / f_sqrt(v + epsilon)
            elif kind == ADAM:
                m, v = f_load(first + at), f_load(first + size + at)
                m, v = f_madd(g - m, first_gain, m), f_madd(f_madd(g, g, -v), second_gain, v)
                f_store(first + at, m)
                f_store(first + size + at, v)
                w = w + rate * m / (f_sqrt(v) + epsilon)
            else:
                m = f_madd(momentum, f_load(first + at), rate * g)
                f_store(first + at, m)
                w = w + (f_madd(momentum, m, rate * g) if kind == NESTEROV else m)
            f_store(values + at, w)
    return <double>p.l2 * f_sum(squares) if p.l2 else 0


@cython.final
cdef class Parameter:
    """A weight's storage, and, if it learns, an optimiser with its moments for that weight."""

    def __cinit__(
        self, float[::1] storage, Py_ssize_t pitch, float l2=0,
        Updater updater=None, float[::1] moments=None,
    ):
        self.values, self.size, self.pitch = &storage[0], storage.shape[0], pitch
        self.l2, self.updater, self.learns = l2, updater, updater is not None
        self.moments = &moments[0] if self.learns and len(moments) else NULL
        self._owners = storage, moments

    cdef double deliver(
        self, Py_ssize_t offset, Py_ssize_t height, Py_ssize_t width,
        const float* gradient, Py_ssize_t gradient_pitch,
    ) noexcept nogil:
        if not self.learns:
            return 0
        if self.updater._kind == ADAM:
            return _move(self, ADAM, offset, height, width, gradient, gradient_pitch)
        return _move(self, self.updater._kind, offset, height, width, gradient, gradient_pitch)

    cdef void follow(self, Parameter leader, float tau) noexcept:
        cdef vf share = f_splat(tau), rest = f_splat(1 - tau)
        cdef const float* source = leader.values
        cdef float* values = self.values
        cdef Py_ssize_t j, size = self.size
        cdef unsigned mode = flush_denormals(True)
        for j from 0 <= j < size by F_LANES:
            f_store(values + j, f_madd(share, f_load(source + j), rest * f_load(values + j)))
        restore_denormals(mode)
