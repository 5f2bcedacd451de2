"""Words that threads share, and waiting for one to change."""

from libc.stdint cimport uint64_t


cdef extern from * nogil:
    """
    #if defined(_WIN32)
    __declspec(dllimport) int __stdcall SwitchToThread(void);
    __declspec(dllimport) void __stdcall Sleep(unsigned long);
    #define sched_yield SwitchToThread
    #define nap() Sleep(1)
    #else
    #include <sched.h>
    #include <unistd.h>
    #define nap() usleep(200)
    #endif
    #define peek(word) __atomic_load_n(word, __ATOMIC_ACQUIRE)
    #define post(word, value) __atomic_store_n(word, value, __ATOMIC_RELEASE)
    #define deduct(word, amount) __atomic_fetch_sub(word, amount, __ATOMIC_ACQ_REL)
    #define take_next(word) __atomic_fetch_add(word, 1, __ATOMIC_RELAXED)
    #if defined(__x86_64__)
    #define relax() __builtin_ia32_pause()
    #else
    #define relax()
    #endif
    """
    uint64_t peek(uint64_t* word)
    void post(uint64_t* word, uint64_t value)
    void deduct(uint64_t* word, uint64_t amount)
    uint64_t take_next(uint64_t* word)
    bint swap "__sync_bool_compare_and_swap"(uint64_t* word, uint64_t old, uint64_t new)
    void relax()
    void nap()
    int sched_yield()

cdef enum:
    SPINS_BEFORE_YIELDING = 500


cdef inline void wait(int* spins) noexcept nogil:
    if spins[0] < SPINS_BEFORE_YIELDING:
        spins[0] += 1
        relax()
    else:
        sched_yield()
