cdef struct Factor:
    # The left-hand matrix, whose (i, k) is values[i * row_step + k * depth_step].
    const float* values
    Py_ssize_t row_step, depth_step

cdef enum:
    TRANSPOSED_SCRATCH = 128 * 64  # floats

# out = start + left @ right, of `height` x `width`. `start` is NULL for zeros, and its rows lie
# `start_pitch` apart: 0 for a bias, or `out_pitch` if it is `out`. The width is rounded up to whole
# vectors, in reading and in writing. Each sum takes its terms in order, so its bits depend on
# neither `height` nor the blocks.
cdef void multiply(
    Factor left, Py_ssize_t height, Py_ssize_t depth,
    const float* right, Py_ssize_t right_pitch, Py_ssize_t width,
    const float* start, Py_ssize_t start_pitch, float* out, Py_ssize_t out_pitch,
) noexcept nogil

# out = left @ right.T, where `right` has `width` rows. The rest of the last vector is zero.
cdef void multiply_transposed(
    Factor left, Py_ssize_t height, Py_ssize_t depth,
    const float* right, Py_ssize_t right_pitch, Py_ssize_t width,
    float* out, Py_ssize_t out_pitch, float* scratch,
) noexcept nogil

# out = source.T, in whole square tiles of vectors. Rows past `rows` count as zeros.
cdef void transpose(
    const float* source, Py_ssize_t source_pitch, Py_ssize_t rows, Py_ssize_t columns,
    float* out, Py_ssize_t out_pitch,
) noexcept nogil
