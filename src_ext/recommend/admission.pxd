# What an item must pass to enter a user's list: its exact score, and the excluded items.

from simd.vector cimport D_LANES, d_load_first_floats, d_load_floats, d_madd, d_splat, d_sum, vd


cdef inline double exact_dot(const float* a, const float* b, Py_ssize_t depth) noexcept nogil:
    cdef vd total = d_splat(0)
    cdef Py_ssize_t j = 0
    while j + D_LANES <= depth:
        total = d_madd(d_load_floats(a + j), d_load_floats(b + j), total)
        j += D_LANES
    cdef int rest = depth - j
    if rest:
        total = d_madd(d_load_first_floats(a + j, rest), d_load_first_floats(b + j, rest), total)
    return d_sum(total)


cdef inline bint contains(const int* rising, Py_ssize_t count, int item) noexcept nogil:
    cdef Py_ssize_t half
    while count > 1:
        half = count >> 1
        rising += half * (rising[half] <= item)
        count -= half
    return count and rising[0] == item
