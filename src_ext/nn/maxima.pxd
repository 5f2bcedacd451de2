# The largest of each window of pixels, channel by channel, and the way back.

from libc.string cimport memcpy

from nn.lanes cimport f_first
from simd.vector cimport F_LANES, f_abs, f_if_less, f_load, f_max, f_splat, f_store, vf


cdef inline void store_before(float* target, vf values, const float* limit) noexcept nogil:
    """Store a vector, but none of it from `limit` on, where another thread's sample may lie."""
    cdef float spilled[F_LANES]
    if target + F_LANES <= limit:
        f_store(target, values)
    else:
        f_store(spilled, values)
        memcpy(target, spilled, (limit - target) * sizeof(float))


cdef inline void _maxima(
    const float* source, const Py_ssize_t* places, Py_ssize_t count, Py_ssize_t window,
    Py_ssize_t channels, float* out, const float* limit, float* winners,
) noexcept nogil:
    cdef Py_ssize_t _, c, w
    cdef vf best, winner, values, position
    for _ in range(count):
        for c from 0 <= c < channels by F_LANES:
            best, winner, position = f_load(source + places[0] + c), f_splat(0), f_splat(0)
            for w in range(1, window):
                values, position = f_load(source + places[w] + c), position + f_splat(1)
                winner, best = f_if_less(best, values, position, winner), f_max(values, best)
            store_before(out + c, best, limit)
            if winners:
                f_store(winners + c, winner)
        places, out = places + window, out + channels
        if winners:
            winners += channels


cdef inline void take_maxima(
    const float* source, const Py_ssize_t* places, Py_ssize_t count, Py_ssize_t window,
    Py_ssize_t channels, float* out, const float* limit, float* winners,
) noexcept nogil:
    """Reduce `count` windows, each of the next `window` pixels that `places` finds in the source.

    Unless it is NULL, `winners` is laid out as `out`, with a vector's room after it. It gets the
    position in its window of each maximum: the first, if there are several.
    """
    if window == 4:
        _maxima(source, places, count, 4, channels, out, limit, winners)
    else:
        _maxima(source, places, count, window, channels, out, limit, winners)


cdef inline vf first_channels(const float* values, Py_ssize_t count) noexcept nogil:
    """A vector that is zero from lane `count` on."""
    return f_load(values) if count >= F_LANES else f_first(f_load(values), count, f_splat(0))


cdef inline vf where_won(vf slopes, vf winners, vf position) noexcept nogil:
    return f_if_less(f_abs(winners - position), f_splat(0.5), slopes, f_splat(0))
