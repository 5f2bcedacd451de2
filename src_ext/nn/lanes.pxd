# What networks need of float vectors, beyond simd.h.

from libc.math cimport M_LOG2E

from simd.vector cimport F_LANES, f_if_less, f_madd, f_min, f_splat, vf


cdef extern from * nogil:
    """
    #include "simd.h"
    PRIMITIVE vi lane_numbers(void) { vi v = {0}; EACH(v) v[i] = i; return v; }
    PRIMITIVE vf f_first(vf a, ptrdiff_t count, vf rest) {
        vf limit = f_splat(count);
        return f_if_less(__builtin_convertvector(lane_numbers(), vf), limit, a, rest);
    }
    PRIMITIVE vf f_power_of_two(vf n) { return (vf)(((vi)(n + (0x1p23f + 127)) & 255) << 23); }
    #if defined(__clang__)
    PRIMITIVE vf f_zip(vf a, vf b, int half) {
        vf v = {0}; EACH(v) v[i] = (i % 2 ? b : a)[(half * F_LANES + i) / 2]; return v;
    }
    #else
    PRIMITIVE vf f_zip(vf a, vf b, int half) {
        vi i = lane_numbers();
        return __builtin_shuffle(a, b, (i >> 1) + half * F_LANES / 2 + (i & 1) * F_LANES);
    }
    #endif
    PRIMITIVE vf f_uniform(unsigned long long key, unsigned first) {
        typedef unsigned words __attribute__((vector_size(VECTOR_BYTES)));
        words z = ((words)lane_numbers() + first) * 0x9E3779B9u + (unsigned)key;
        z = (z ^ z >> 16) * 0x85EBCA6Bu + (unsigned)(key >> 32);
        z = (z ^ z >> 13) * 0xC2B2AE35u;
        return __builtin_convertvector((vi)((z ^ z >> 16) >> 8), vf) * 0x1p-24f;
    }
    """
    vf f_first(vf a, Py_ssize_t count, vf rest)  # the first `count` lanes of a, then those of rest
    vf f_power_of_two(vf n)  # for whole n from -126 to 127
    vf f_zip(vf a, vf b, int half)  # the first or second halves of a and b, interleaved
    vf f_uniform(unsigned long long key, unsigned first)  # draws `first` and on of a key's stream


cdef inline void f_transpose(vf* tile) noexcept nogil:
    """Transpose F_LANES vectors in place."""
    cdef vf zipped[F_LANES]
    cdef int i, _
    for _ in range(2 + (F_LANES > 4) + (F_LANES > 8)):
        for i in range(F_LANES // 2):
            zipped[2 * i] = f_zip(tile[i], tile[i + F_LANES // 2], 0)
            zipped[2 * i + 1] = f_zip(tile[i], tile[i + F_LANES // 2], 1)
        for i in range(F_LANES):
            tile[i] = zipped[i]


cdef inline vf _exp_parts(vf x, vf* power) noexcept nogil:
    """Split x into n log(2) + r, write 2^n, and return exp(r) - 1."""
    cdef vf rounder = f_splat(12582912), bounded = f_min(f_splat(88), x)
    cdef vf n = f_madd(bounded, f_splat(M_LOG2E), rounder) - rounder
    cdef vf r = f_madd(n, f_splat(2.12194440e-4), f_madd(n, f_splat(-0.693359375), bounded))
    cdef vf square = r * r
    cdef vf high = f_madd(f_splat(1. / 720), r, f_splat(1. / 120))
    cdef vf middle = f_madd(high, r, f_splat(1. / 24))
    cdef vf low = f_madd(f_splat(1. / 6), r, f_splat(0.5))
    power[0] = f_power_of_two(n)
    return f_madd(f_madd(middle, square, low), square, r)


cdef inline vf f_exp(vf x) noexcept nogil:
    """Zero below -87, and at most exp(88). NaN is passed on."""
    cdef vf power
    cdef vf excess = _exp_parts(x, &power)
    return f_if_less(x, f_splat(-87), f_splat(0), f_madd(excess, power, power))


cdef inline vf f_sigmoid(vf x) noexcept nogil:
    return f_splat(1) / (f_splat(1) + f_exp(-x))


cdef inline vf f_tanh(vf x) noexcept nogil:
    cdef vf power, bounded = f_min(f_splat(10), f_if_less(x, f_splat(-10), f_splat(-10), x))
    cdef vf excess = _exp_parts(bounded + bounded, &power)
    excess = f_madd(excess, power, power - f_splat(1))
    return excess / (excess + f_splat(2))
