"""Which builds this CPU, and its operating system, can run."""

cdef extern from *:
    """
    /* Not __builtin_cpu_supports, whose runtime library clang-cl does not link. */
    #if defined(__x86_64__)
    #include <cpuid.h>
    #define ALL(word, bits) (((word) & (bits)) == (bits))
    static int count_builds(void) {
        unsigned a, b, c, d, saved;
        if (!__get_cpuid(1, &a, &b, &c, &d) || !ALL(c, bit_OSXSAVE | bit_AVX | bit_FMA)) return 1;
        /* Which registers the operating system saves: bits 1 and 2 for AVX, 5 to 7 for AVX-512. */
        __asm__ volatile("xgetbv" : "=a"(saved), "=d"(d) : "c"(0));
        if (!ALL(saved, 6) || !__get_cpuid_count(7, 0, &a, &b, &c, &d) || !(b & bit_AVX2)) return 1;
        unsigned wide = bit_AVX512F | bit_AVX512BW | bit_AVX512DQ | bit_AVX512VL;
        return ALL(saved, 0xe0) && ALL(b, wide) && (c & bit_AVX512VNNI) ? 3 : 2;
    }
    #else
    #define count_builds() 1
    #endif
    """
    int count_builds()


def instruction_sets():
    """The names of the builds that can run here, narrowest first."""
    return ["baseline", "avx2", "avx512"][:count_builds()]
