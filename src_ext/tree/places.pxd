from fastml._kernels.tree_plan cimport Keys
from simd.vector cimport F_LANES, i_less, i_load, i_splat, lowest_bit, vi


cdef inline int place_of(const Keys* keys, int key) noexcept nogil:
    """Where a key first stands. It must be there."""
    cdef int place = 0
    cdef unsigned bits
    cdef vi some
    while True:
        some = i_load(keys.keys + place)
        bits = i_less(some, i_splat(key + 1)) & ~i_less(some, i_splat(key))
        if bits:
            return place + lowest_bit(bits)
        place += F_LANES
