/* The vector types, as wide as this build's instruction set, and their primitives.
 * vf, vd and vi hold floats, doubles and 32-bit integers; f_, d_ and i_ functions act on them. */
#pragma once
#include <math.h>
#include <stddef.h>
#include <string.h>

#if defined(__AVX512F__)
#define VECTOR_BYTES 64
#define X86(name) _mm512_##name
#elif defined(__AVX2__)
#define VECTOR_BYTES 32
#define X86(name) _mm256_##name
#else
#define VECTOR_BYTES 16
#if defined(__SSE2__) && !defined(FASTML_PORTABLE)
#define X86(name) _mm_##name
#endif
#endif

#define F_LANES (VECTOR_BYTES / 4)
#define D_LANES (VECTOR_BYTES / 8)
/* A tile of accumulators that fits the registers: 24 of AVX-512's 32, otherwise 12 of 16. */
#define TILE_ROWS 6
#define TILE_VECTORS (VECTOR_BYTES == 64 ? 4 : 2)

typedef float vf __attribute__((vector_size(VECTOR_BYTES)));
typedef double vd __attribute__((vector_size(VECTOR_BYTES)));
typedef int vi __attribute__((vector_size(VECTOR_BYTES)));
typedef long long vl __attribute__((vector_size(VECTOR_BYTES)));
typedef short vs __attribute__((vector_size(VECTOR_BYTES)));
typedef float vh __attribute__((vector_size(VECTOR_BYTES / 2)));

#define PRIMITIVE static inline __attribute__((always_inline))
#define EACH(v) for (int i = 0; i < (int)(sizeof(v) / sizeof((v)[0])); i++)

#ifdef X86
#include <immintrin.h>
#define MIN(V, M, t) return X86(min_##t)(a, b)
#define MAX(V, M, t) return X86(max_##t)(a, b)
#define SQRT(t) return X86(sqrt_##t)(a)
#define BITS(V, t) return X86(movemask_##t)((V)(a <= b))
#else
#define MIN(V, M, t) return SELECT(V, M, a < b, a, b)
#define MAX(V, M, t) return SELECT(V, M, a > b, a, b)
#define SQRT(t) EACH(a) a[i] = sqrt(a[i]); return a
#define BITS(V, t) unsigned bits = 0; EACH(a) bits |= (a[i] <= b[i]) << i; return bits
#endif

#define SELECT(V, M, mask, yes, no) (V)(((M)(mask) & (M)(yes)) | (~(M)(mask) & (M)(no)))
#if VECTOR_BYTES == 64
#undef BITS
#define BITS(V, t) return _mm512_cmp_##t##_mask(a, b, _CMP_LE_OQ)
#define IF_LESS(V, M, t) return _mm512_mask_blend_##t(_mm512_cmp_##t##_mask(a, b, _CMP_LT_OQ), no, yes)
#define SUM(t) return _mm512_reduce_add_##t(a)
#define LOWEST(t) return _mm512_reduce_min_##t(a)
#else
#define IF_LESS(V, M, t) return SELECT(V, M, a < b, yes, no)
#define HALVE(step) for (int h = sizeof(a) / sizeof(a[0]) / 2; h; h /= 2) for (int i = 0; i < h; i++) step
#define SUM(t) __typeof__(a[0]) s[F_LANES]; EACH(a) s[i] = a[i]; HALVE(s[i] += s[i + h]); return s[0]
#define LOWEST(t) __typeof__(a[0]) s[F_LANES]; EACH(a) s[i] = a[i]; HALVE(s[i] = s[i] < s[i + h] ? s[i] : s[i + h]); return s[0]
#endif

#if defined(__FMA__) && defined(X86)
#define MADD(t, fused) return X86(fmadd_##t)(a, b, c)
#define madd fma
#elif defined(__aarch64__)
#define MADD(t, fused) EACH(c) c[i] = fused(a[i], b[i], c[i]); return c
#define madd fma
#else
#define MADD(t, fused) return a * b + c
#define madd(a, b, c) ((a) * (b) + (c))
#endif

#define MOVES(p, V, T) \
    PRIMITIVE V p##_load(const T *from) { V v; memcpy(&v, from, sizeof v); return v; } \
    PRIMITIVE void p##_store(T *to, V v) { memcpy(to, &v, sizeof v); } \
    PRIMITIVE V p##_splat(T x) { return x - (V){0}; }

#define ARITHMETIC(p, V, M, T, t, fused) \
    PRIMITIVE V p##_madd(V a, V b, V c) { MADD(t, fused); } \
    PRIMITIVE V p##_min(V a, V b) { MIN(V, M, t); } \
    PRIMITIVE V p##_max(V a, V b) { MAX(V, M, t); } \
    PRIMITIVE V p##_abs(V a) { return (V)((M)a & ~(M)p##_splat(-0.0)); } \
    PRIMITIVE V p##_sqrt(V a) { SQRT(t); } \
    PRIMITIVE V p##_if_less(V a, V b, V yes, V no) { IF_LESS(V, M, t); } \
    PRIMITIVE unsigned p##_at_most(V a, V b) { BITS(V, t); } \
    PRIMITIVE T p##_sum(V a) { SUM(t); } \
    PRIMITIVE T p##_lowest(V a) { LOWEST(t); }

MOVES(f, vf, float)
MOVES(d, vd, double)
MOVES(i, vi, int)
ARITHMETIC(f, vf, vi, float, ps, fmaf)
ARITHMETIC(d, vd, vl, double, pd, fma)

#if VECTOR_BYTES == 64
PRIMITIVE vd d_shift_in(vd a, vd b) { return (vd)_mm512_alignr_epi64((vl)b, (vl)a, 7); }
PRIMITIVE vd d_zip_low(vd a, vd b) { return _mm512_permutex2var_pd(a, (vl){0, 8, 1, 9, 2, 10, 3, 11}, b); }
PRIMITIVE vd d_zip_high(vd a, vd b) { return _mm512_permutex2var_pd(a, (vl){4, 12, 5, 13, 6, 14, 7, 15}, b); }
#elif VECTOR_BYTES == 32
PRIMITIVE vd d_shift_in(vd a, vd b) { return _mm256_shuffle_pd(_mm256_permute2f128_pd(a, b, 0x21), b, 5); }
#define ZIP(halves) _mm256_permute2f128_pd(_mm256_unpacklo_pd(a, b), _mm256_unpackhi_pd(a, b), halves)
PRIMITIVE vd d_zip_low(vd a, vd b) { return ZIP(0x20); }
PRIMITIVE vd d_zip_high(vd a, vd b) { return ZIP(0x31); }
#else
PRIMITIVE vd d_shift_in(vd a, vd b) { return (vd){a[1], b[0]}; }
PRIMITIVE vd d_zip_low(vd a, vd b) { return (vd){a[0], b[0]}; }
PRIMITIVE vd d_zip_high(vd a, vd b) { return (vd){a[1], b[1]}; }
#endif

PRIMITIVE void d_store_floats(float *to, vd v) { vh h = __builtin_convertvector(v, vh); memcpy(to, &h, sizeof h); }

#ifdef X86
PRIMITIVE vd d_load_floats(const float *from) {
#if VECTOR_BYTES == 16
    return (vd){from[0], from[1]};
#else
    vh h; memcpy(&h, from, sizeof h); return X86(cvtps_pd)(h);
#endif
}
#else
PRIMITIVE vd d_load_floats(const float *from) { vd v; EACH(v) v[i] = from[i]; return v; }
#endif

#if VECTOR_BYTES == 64
PRIMITIVE vd d_load_first(const double *from, int n) { return _mm512_maskz_loadu_pd((1u << n) - 1, from); }
PRIMITIVE vd d_load_first_floats(const float *from, int n) { return _mm512_cvtps_pd(_mm256_maskz_loadu_ps((1u << n) - 1, from)); }
#elif VECTOR_BYTES == 32
PRIMITIVE vd d_load_first(const double *from, int n) { return _mm256_maskload_pd(from, (vl){0, 1, 2, 3} < n); }
PRIMITIVE vd d_load_first_floats(const float *from, int n) { return _mm256_cvtps_pd(_mm_maskload_ps(from, _mm_cmpgt_epi32(_mm_set1_epi32(n), _mm_setr_epi32(0, 1, 2, 3)))); }
#else
PRIMITIVE vd d_load_first(const double *from, int n) { return (vd){n > 0 ? from[0] : 0, n > 1 ? from[1] : 0}; }
PRIMITIVE vd d_load_first_floats(const float *from, int n) { return (vd){n > 0 ? from[0] : 0, n > 1 ? from[1] : 0}; }
#endif

/* Adding 2^52 to a whole number puts it in the low bits, from where a shift makes it an exponent. */
typedef unsigned long long vu __attribute__((vector_size(VECTOR_BYTES)));
PRIMITIVE vd d_power_of_two(vd n) { return (vd)((vu)(n + (0x1p52 + 1023)) << 52); }
PRIMITIVE vd d_exponent(vd a) { return (vd)((vu)a >> 52 | (vu)d_splat(0x1p52)) - (0x1p52 + 1023); }
PRIMITIVE double d_first(vd a) { return a[0]; }

PRIMITIVE vd d_gather(const double *from, const ptrdiff_t *at) { vd v = {0}; EACH(v) v[i] = from[at[i]]; return v; }
PRIMITIVE vd d_gather_floats(const float *from, const ptrdiff_t *at) { vh h = {0}; EACH(h) h[i] = from[at[i]]; return d_load_floats((float *)&h); }

#if VECTOR_BYTES == 64
/* In assembly, because GCC 12 copies the accumulator around each _mm512_dpwssd_epi32. */
PRIMITIVE vi i_madd_pairs(vi a, vi b, vi c) { __asm__("vpdpwssd %2, %1, %0" : "+v"(c) : "v"(a), "v"(b)); return c; }
PRIMITIVE unsigned i_less(vi a, vi b) { return _mm512_cmplt_epi32_mask((vl)a, (vl)b); }
#elif defined(X86)
PRIMITIVE vi i_madd_pairs(vi a, vi b, vi c) { c += (vi)X86(madd_epi16)((vl)a, (vl)b); __asm__("" : "+x"(c)); return c; }
PRIMITIVE unsigned i_less(vi a, vi b) { return X86(movemask_ps)((vf)(a < b)); }
#else
PRIMITIVE vi i_madd_pairs(vi a, vi b, vi c) { vs x = (vs)a, y = (vs)b; EACH(c) c[i] += x[2 * i] * y[2 * i] + x[2 * i + 1] * y[2 * i + 1]; return c; }
PRIMITIVE unsigned i_less(vi a, vi b) { unsigned bits = 0; EACH(a) bits |= (a[i] < b[i]) << i; return bits; }
#endif

#if VECTOR_BYTES == 64
#define LANES_UP(a, n) (vd)_mm512_alignr_epi64((vl)a, (vl){0}, 8 - n)
PRIMITIVE vd d_running_sum(vd a) { a += LANES_UP(a, 1); a += LANES_UP(a, 2); return a + LANES_UP(a, 4); }
PRIMITIVE vi i_count_less(vi a, vi b, vi c) { return (vi)_mm512_mask_sub_epi32((vl)c, i_less(a, b), (vl)c, (vl)i_splat(-1)); }
PRIMITIVE void i_store_chosen(int *to, vi a, unsigned bits) { i_store(to, (vi)_mm512_mask_compress_epi32((vl)a, bits, (vl)a)); }
#else
#if VECTOR_BYTES == 32
PRIMITIVE vd d_running_sum(vd a) { a += d_shift_in((vd){0}, a); return a + _mm256_permute2f128_pd(a, a, 8); }
#else
PRIMITIVE vd d_running_sum(vd a) { return a + d_shift_in((vd){0}, a); }
#endif
PRIMITIVE vi i_count_less(vi a, vi b, vi c) { return c - (a < b); }
PRIMITIVE void i_store_chosen(int *to, vi a, unsigned bits) { EACH(a) { *to = a[i]; to += bits >> i & 1; } }
#endif
PRIMITIVE vd d_splat_last(vd a) { return d_splat(a[D_LANES - 1]); }
