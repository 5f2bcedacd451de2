from libc.stdint cimport uint64_t

from simd.draws cimport draw_uniform


cdef inline double draw_within(uint64_t* counter, const double* bounds) noexcept nogil:
    return bounds[0] + (bounds[1] - bounds[0]) * draw_uniform(counter)
