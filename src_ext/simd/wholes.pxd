# The primitives of wholes.h.

from libc.stdint cimport uint8_t, uint64_t

from simd.vector cimport vd


cdef extern from "wholes.h" nogil:
    ctypedef unsigned long long vu

    vu u_load(const uint64_t* source)
    void u_store(uint64_t* target, vu a)
    vu u_splat(uint64_t value)
    vu u_splat_last(vu a)
    vu u_running_sum(vu a)  # each lane plus those before it
    uint64_t u_sum(vu a)
    vd d_low_floats(vu a)  # the float in the low half of each lane
    vd d_load_ints(const int* source)

    bint SHUFFLES_BYTES  # whether this build has the next
    void shuffle_bytes(void* target, const void* source, const uint8_t* offsets)  # 16 of them
