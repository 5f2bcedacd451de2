# Primitives for sending rows down trees: flags set by comparisons, and lanes chosen by flags.
# Beside doubles a lane of 32 flags takes 64 bits, and its halves are equal.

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
    #if VECTOR_BYTES == 32
    #define NOT_AT_LEAST(t) (vi)_mm256_cmp_##t(b, a, _CMP_NGE_UQ)
    #else
    #define NOT_AT_LEAST(t) ~(vi)(b >= a)
    #endif
    #define FLAG_ABOVE(t, bits, or_nan) \\
        return flags | (more & (or_nan ? NOT_AT_LEAST(t) : (vi)(b < a)))
    #define FLAG_CLEAR return flags | (more & ((a & b) == 0))
    #define d_pick d_pick_any
    #endif
    PRIMITIVE void i_store_flagged(int *to, vi a, unsigned bits) {
    #if VECTOR_BYTES == 64
        i_store(to, (vi)_mm512_mask_compress_epi32((vl)a, bits, (vl)a));
    #elif VECTOR_BYTES == 32
        /* For each four bits, the places of those that are set, in two bits each. */
        static const unsigned char places[] = {
            0, 0, 1, 4, 2, 8, 9, 36, 3, 12, 13, 52, 14, 56, 57, 228};
        vi order = (vi)_mm256_set_m128i(
            _mm_set1_epi32(places[bits >> 4]), _mm_set1_epi32(places[bits & 15]));
        order >>= (vi){0, 2, 4, 6, 0, 2, 4, 6};
        vf kept = _mm256_permutevar_ps((vf)a, (vl)order);
        _mm_storeu_ps((float *)to, _mm256_castps256_ps128(kept));
        _mm_storeu_ps((float *)to + __builtin_popcount(bits & 15), _mm256_extractf128_ps(kept, 1));
    #else
        EACH(a) { *to = a[i]; to += bits >> i & 1; }
    #endif
    }
    #if VECTOR_BYTES == 64
    PRIMITIVE vi i_if_flagged(unsigned bits, vi yes, vi no) {
        return (vi)_mm512_mask_blend_epi32(bits, (vl)no, (vl)yes);
    }
    #define EVERY_OTHER(a, b, odd) (vi)_mm512_permutex2var_epi32((vl)a, \\
        (vl)((vi){0, 2, 4, 6, 8, 10, 12, 14, 16, 18, 20, 22, 24, 26, 28, 30} + odd), (vl)b)
    #else
    PRIMITIVE vi i_if_flagged(unsigned bits, vi yes, vi no) {
        vi lane = {0}; EACH(lane) lane[i] = 1 << i;
        return SELECT(vi, vi, (lane & (int)bits) == lane, yes, no);
    }
    #if VECTOR_BYTES == 32
    #define EVERY_OTHER(a, b, odd) \\
        (vi)_mm256_permute4x64_pd((vd)_mm256_shuffle_ps((vf)a, (vf)b, odd ? 0xDD : 0x88), 0xD8)
    #else
    #define EVERY_OTHER(a, b, odd) (vi){a[odd], a[2 + odd], b[odd], b[2 + odd]}
    #endif
    #endif
    PRIMITIVE void i_load_records(const int *from, vi *fields) {
        vi a = i_load(from), b = i_load(from + F_LANES);
        vi c = i_load(from + 2 * F_LANES), d = i_load(from + 3 * F_LANES);
        vi e = EVERY_OTHER(a, b, 0), f = EVERY_OTHER(c, d, 0);
        vi g = EVERY_OTHER(a, b, 1), h = EVERY_OTHER(c, d, 1);
        fields[0] = EVERY_OTHER(e, f, 0), fields[1] = EVERY_OTHER(g, h, 0);
        fields[2] = EVERY_OTHER(e, f, 1), fields[3] = EVERY_OTHER(g, h, 1);
    }
    PRIMITIVE vf as_floats(vi a) { return (vf)a; }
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
    vi i_if_flagged(unsigned bits, vi yes, vi no)
    void i_load_records(const int* source, vi* fields)  # of four ints, as a vector for each field
    vf as_floats(vi a)  # the same bits
    # The lanes whose bits are set, closed up. The rest of a vector's room may be written too.
    void i_store_flagged(int* target, vi a, unsigned bits)
    vi i_lowest_clear(vi a)  # the place of the lowest bit that is 0
    vd d_pick_any(const double* table, const int* places, int step)  # table[places[lane * step]]
    vd d_pick(const double* table, const int* places, int step)  # the same, of a table of 32
