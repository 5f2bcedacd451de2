from libc.math cimport INFINITY

from nn.lanes cimport f_exp, f_first
from simd.vector cimport F_LANES, f_load, f_lowest, f_max, f_splat, f_store, f_sum, vf


cdef enum:
    SOFTMAX_ROWS = 32


cdef inline void softmax_rows(
    const float* x, Py_ssize_t x_pitch, Py_ssize_t height, Py_ssize_t width,
    float* y, Py_ssize_t y_pitch, float* largest, float* sums,
) noexcept nogil:
    """Write up to SOFTMAX_ROWS rows' probabilities, largest scores, and sum(exp(x - largest))."""
    cdef vf part, term, lowest = f_splat(-INFINITY)
    cdef Py_ssize_t i, j, last = (width - 1) // F_LANES * F_LANES
    # Each loop goes through all rows, so that their chains of latencies overlap.
    for i in range(height):
        part = f_first(f_load(x + i * x_pitch + last), width - last, lowest)
        for j from 0 <= j < last by F_LANES:
            part = f_max(part, f_load(x + i * x_pitch + j))
        largest[i] = -f_lowest(-part)
    for i in range(height):
        part = f_exp(f_load(x + i * x_pitch + last) - f_splat(largest[i]))
        f_store(y + i * y_pitch + last, f_first(part, width - last, f_splat(0)))
        for j from 0 <= j < last by F_LANES:
            f_store(y + i * y_pitch + j, f_exp(f_load(x + i * x_pitch + j) - f_splat(largest[i])))
    for i in range(height):
        part = f_splat(0)
        for j from 0 <= j < width by F_LANES:
            part = part + f_load(y + i * y_pitch + j)
        sums[i] = f_sum(part)
    for i in range(height):
        term = f_splat(<float>1 / sums[i])
        for j from 0 <= j < width by F_LANES:
            f_store(y + i * y_pitch + j, f_load(y + i * y_pitch + j) * term)
