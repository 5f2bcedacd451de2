cdef struct Factor:
    # The left-hand matrix, whose (i, k) is values[i * row_step + k * depth_step].
    const float* values
    Py_ssize_t row_step, depth_step

cdef enum:
    TRANSPOSED_SCRATCH = 128 * 64  # floats
    WORD = 64  # values whose zeros are found at once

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

# As `multiply`, but it skips the zeros of `left` if they are many.
cdef void multiply_skipping(
    const float* left, Py_ssize_t left_pitch, Py_ssize_t height, Py_ssize_t depth,
    const float* right, Py_ssize_t right_pitch, Py_ssize_t width,
    const float* start, Py_ssize_t start_pitch, float* out, Py_ssize_t out_pitch,
) noexcept nogil

# out = left.T @ right, skipping the zeros of `left`. It has up to WORD rows, and its width is a
# multiple of 128.
cdef void multiply_columns_skipping(
    const float* left, Py_ssize_t left_pitch, Py_ssize_t height, Py_ssize_t depth,
    const float* right, Py_ssize_t right_pitch, Py_ssize_t width, float* out, Py_ssize_t out_pitch,
) noexcept nogil

# The share of a few rows' values that are not zero.
cdef double density(
    const float* values, Py_ssize_t pitch, Py_ssize_t height, Py_ssize_t width
) noexcept nogil


cdef inline bint worth_skipping(double share) noexcept nogil:
    """Whether values of this density have enough zeros to repay skipping them."""
    return share <= 0.75
