# Lanes of 32 flags, set by comparisons. Beside doubles a lane is 64 bits, and its halves are equal.

from simd.vector cimport vd, vf, vi


cdef extern from * nogil:
    """
    #include "simd.h"
    #if VECTOR_BYTES == 64
    #define FLAG_ABOVE(t, bits, or_nan) return (vi)_mm512_mask_or_epi##bits((vl)flags, or_nan ? \\
        _mm512_cmp_##t##_mask(b, a, _CMP_NGE_UQ) : _mm512_cmp_##t##_mask(b, a, _CMP_LT_OQ), \\
        (vl)flags, (vl)more)
    #define FLAG_CLEAR return (vi)_mm512_mask_or_epi32( \\
        (vl)flags, _mm512_testn_epi32_mask((vl)a, (vl)b), (vl)flags, (vl)more)
    PRIMITIVE vd d_pick(const double *from, const int *at, int step) {
        vl i = step == 2 ? (vl)i_load(at) :
            (vl)_mm512_cvtepi32_epi64(_mm256_loadu_si256((void *)at));
        return _mm512_mask_blend_pd(_mm512_test_epi64_mask(i, _mm512_set1_epi64(16)),
            _mm512_permutex2var_pd(d_load(from), i, d_load(from + 8)),
            _mm512_permutex2var_pd(d_load(from + 16), i, d_load(from + 24)));
    }
    #else
    #define FLAG_ABOVE(t, bits, or_nan) \\
        return flags | (more & (or_nan ? ~(vi)(b >= a) : (vi)(b < a)))
    #define FLAG_CLEAR return flags | (more & ((a & b) == 0))
    #define d_pick d_pick_any
    #endif
    PRIMITIVE vd d_pick_any(const double *from, const int *at, int step) {
        vd v = {0}; EACH(v) v[i] = from[(unsigned)at[i * step]]; return v;
    }
    PRIMITIVE vi f_flag_above(vi flags, vi more, vf a, vf b, int n) { FLAG_ABOVE(ps, 32, n); }
    PRIMITIVE vi d_flag_above(vi flags, vi more, vd a, vd b, int n) { FLAG_ABOVE(pd, 64, n); }
    PRIMITIVE vi i_flag_clear(vi flags, vi more, vi a, vi b) { FLAG_CLEAR; }
    PRIMITIVE vi i_if_equal(vi a, vi b, vi yes, vi no) { return SELECT(vi, vi, a == b, yes, no); }
    /* The lowest clear bit alone is a power of two, whose place is its exponent as a float. */
    typedef unsigned vw __attribute__((vector_size(VECTOR_BYTES)));
    PRIMITIVE vi i_lowest_clear(vi a) {
        return (((vi)__builtin_convertvector(~a & (vi)((vw)a + 1), vf) >> 23) + 1) & 31;
    }
    """
    # flags | more where a > b, and also where a is NaN if `or_nan`; elsewhere flags
    vi f_flag_above(vi flags, vi more, vf a, vf b, bint or_nan)
    vi d_flag_above(vi flags, vi more, vd a, vd b, bint or_nan)
    vi i_flag_clear(vi flags, vi more, vi a, vi b)  # likewise, where a & b is 0
    vi i_if_equal(vi a, vi b, vi yes, vi no)
    vi i_lowest_clear(vi a)  # the place of the lowest bit that is 0
    vd d_pick_any(const double* table, const int* places, int step)  # table[places[lane * step]]
    vd d_pick(const double* table, const int* places, int step)  # the same, of a table of 32
