"""Which builds this CPU, and its operating system, can run."""

cdef extern from *:
    """
    #if defined(__x86_64__)
    #define HAS(feature) __builtin_cpu_supports(feature)
    #else
    #define HAS(feature) 0
    #endif
    #define HAS_AVX2 (HAS("avx2") && HAS("fma"))
    #define HAS_AVX512 (HAS_AVX2 && HAS("avx512f") && HAS("avx512bw") && HAS("avx512dq") \\
                        && HAS("avx512vl") && HAS("avx512vnni"))
    """
    bint HAS_AVX2
    bint HAS_AVX512


def instruction_sets():
    """The names of the builds that can run here, narrowest first."""
    return ["baseline", "avx2", "avx512"][:3 if HAS_AVX512 else 2 if HAS_AVX2 else 1]
