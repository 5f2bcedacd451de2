# The sums of F_LANES vectors at once, in a third of the steps that summing each would take.

from simd.vector cimport F_LANES, vf


cdef extern from * nogil:
    """
    #include "simd.h"
    #if VECTOR_BYTES == 64
    #define EVENS (vi){0, 2, 4, 6, 8, 10, 12, 14, 16, 18, 20, 22, 24, 26, 28, 30}
    #define PICK(a, b, odd) _mm512_permutex2var_ps(a, (vl)(EVENS + odd), b)
    #define f_pair_sums(a, b) (PICK(a, b, 0) + PICK(a, b, 1))
    #define f_last_sums f_pair_sums
    #elif VECTOR_BYTES == 32
    #define f_pair_sums(a, b) (_mm256_shuffle_ps(a, b, 0x88) + _mm256_shuffle_ps(a, b, 0xDD))
    #define f_last_sums(a, b) (_mm256_blend_ps(a, b, 0xF0) + _mm256_permute2f128_ps(a, b, 0x21))
    #else
    #define f_pair_sums(a, b) ((vf){a[0], a[2], b[0], b[2]} + (vf){a[1], a[3], b[1], b[3]})
    #define f_last_sums f_pair_sums
    #endif
    """
    vf f_pair_sums(vf a, vf b)  # of neighbouring lanes; with AVX2, within each half
    vf f_last_sums(vf a, vf b)


cdef inline void _halve(vf* vectors, int count) noexcept nogil:
    cdef int i
    for i in range(count):
        vectors[i] = f_pair_sums(vectors[2 * i], vectors[2 * i + 1])


cdef inline vf f_sums(vf* vectors) noexcept nogil:
    """Lane i is the sum of vector i. The vectors are overwritten."""
    if F_LANES > 8:
        _halve(vectors, 8)
    if F_LANES > 4:
        _halve(vectors, 4)
    _halve(vectors, 2)
    return f_last_sums(vectors[0], vectors[1])
