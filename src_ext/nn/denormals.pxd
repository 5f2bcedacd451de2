# Moments and gradients decay into denormal numbers, on which arithmetic is many times slower.

cdef extern from * nogil:
    """
    #if defined(__SSE__)
    #include <xmmintrin.h>
    static inline unsigned flush_denormals(int flush) {
        unsigned before = _mm_getcsr();
        _mm_setcsr(flush ? before | 0x8040 : before & ~0x8040);
        return before;
    }
    #define restore_denormals _mm_setcsr
    #else
    #define flush_denormals(flush) 0
    #define restore_denormals(before) (void)(before)
    #endif
    """
    unsigned flush_denormals(bint flush)  # on this thread; returns the mode to restore
    void restore_denormals(unsigned before)
