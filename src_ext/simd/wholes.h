/* Primitives on whole numbers: vu holds 64-bit words, on which u_ functions act. */
#pragma once
#include <stdint.h>

#include "simd.h"

typedef int vn __attribute__((vector_size(VECTOR_BYTES / 2)));

MOVES(u, vu, uint64_t)
PRIMITIVE vu u_splat_last(vu a) { return u_splat(a[D_LANES - 1]); }
PRIMITIVE vd d_low_floats(vu a) { vn low = __builtin_convertvector(a, vn); return d_load_floats((float *)&low); }

#define UP_ONE(a) (vu)d_shift_in((vd){0}, (vd)a)
#if VECTOR_BYTES == 64
PRIMITIVE vu u_running_sum(vu a) { a += UP_ONE(a); a += (vu)LANES_UP(a, 2); return a + (vu)LANES_UP(a, 4); }
PRIMITIVE uint64_t u_sum(vu a) { return u_running_sum(a)[7]; }
#else
#if VECTOR_BYTES == 32
PRIMITIVE vu u_running_sum(vu a) { a += UP_ONE(a); return a + (vu)_mm256_permute2x128_si256((vl)a, (vl)a, 8); }
#else
PRIMITIVE vu u_running_sum(vu a) { return a + UP_ONE(a); }
#endif
PRIMITIVE uint64_t u_sum(vu a) { uint64_t sum = 0; EACH(a) sum += a[i]; return sum; }
#endif

#if VECTOR_BYTES > 16
#define SHUFFLES_BYTES 1
PRIMITIVE vd d_load_ints(const int *from) { long long v __attribute__((vector_size(sizeof(vn)))); memcpy(&v, from, sizeof v); return X86(cvtepi32_pd)(v); }
PRIMITIVE void shuffle_bytes(void *to, const void *from, const uint8_t *at) { _mm_storeu_si128(to, _mm_shuffle_epi8(_mm_loadu_si128(from), _mm_loadu_si128((const void *)at))); }
#else
#define SHUFFLES_BYTES 0
#define shuffle_bytes(to, from, at)
PRIMITIVE vd d_load_ints(const int *from) { return (vd){from[0], from[1]}; }
#endif
