# Products that skip the zeros of their left-hand matrix: dark pixels, one-hot columns, and whatever
# a ReLU has shut. Each sum takes its other terms in the order that `multiply` does, so the bits are
# the same by either route.
#
# A row of the result stays in eight vectors while a word of bits names the rows of the right-hand
# block to add in. Each product needs its own load, so the block must fit the first-level cache.

from libc.stdint cimport uint64_t

from simd.flags cimport f_flag_above
from simd.scalars cimport count_of_64, lowest_of_64
from simd.vector cimport f_abs, f_at_most, i_splat, i_store, vi


cdef extern from * nogil:
    """
    static inline const float* opaque(const float* p) { __asm__("" : "+r"(p)); return p; }
    """
    # Hides how an address was made, which the compiler would repeat for each vector beyond it.
    const float* opaque(const float* address)

cdef extern from "simd.h":
    enum:
        SPAN "(8 * F_LANES)"

cdef enum:
    SAMPLED_ROWS = 4
    CACHED_FLOATS = 1 << 17


cdef inline uint64_t _nonzero_bits(const float* values, Py_ssize_t count) noexcept nogil:
    """Of up to WORD values. NaN is not zero."""
    cdef uint64_t zeros = 0
    cdef Py_ssize_t j
    for j from 0 <= j < count by F_LANES:
        zeros |= <uint64_t>f_at_most(f_abs(f_load(values + j)), f_splat(0)) << j
    return ~zeros & (<uint64_t>-1 >> (WORD - count))


cdef double density(
    const float* values, Py_ssize_t pitch, Py_ssize_t height, Py_ssize_t width
) noexcept nogil:
    cdef Py_ssize_t i, j, found = 0, rows = min(height, <Py_ssize_t>SAMPLED_ROWS)
    for i in range(rows):
        for j from 0 <= j < width by WORD:
            found += count_of_64(
                _nonzero_bits(values + i * pitch + j, min(<Py_ssize_t>WORD, width - j))
            )
    return <double>found / (rows * width)


cdef inline void _add_rows(
    uint64_t bits, const float* factors, Py_ssize_t factor_step,
    const float* right, Py_ssize_t right_pitch, const float* start, float* out,
) noexcept nogil:
    cdef vf sums[8]
    cdef vf factor
    cdef const float* row
    cdef Py_ssize_t k
    cdef int v
    for v in range(8):
        sums[v] = f_load(start + v * F_LANES) if start else f_splat(0)
    while bits:
        k = lowest_of_64(bits)
        bits &= bits - 1
        factor, row = f_splat(factors[k * factor_step]), opaque(right + k * right_pitch)
        for v in range(8):
            sums[v] = f_madd(factor, f_load(row + v * F_LANES), sums[v])
    for v in range(8):
        f_store(out + v * F_LANES, sums[v])


cdef void multiply_skipping(
    const float* left, Py_ssize_t left_pitch, Py_ssize_t height, Py_ssize_t depth,
    const float* right, Py_ssize_t right_pitch, Py_ssize_t width,
    const float* start, Py_ssize_t start_pitch, float* out, Py_ssize_t out_pitch,
) noexcept nogil:
    cdef Py_ssize_t i, j, k, row, column, count, done = 0
    # A matrix beyond the cache has its next block fetched, a few rows with each row of `left`.
    cdef Py_ssize_t fetched = (WORD - 1) // height + 1 if depth * width > CACHED_FLOATS else 0
    cdef const float* block
    cdef const float* before
    cdef uint64_t bits, following
    if width >= SPAN and depth >= WORD and worth_skipping(density(left, left_pitch, height, depth)):
        done = width // SPAN * SPAN
    for column from 0 <= column < done by SPAN:
        for k from 0 <= k < depth by WORD:
            block = right + k * right_pitch + column
            count = min(<Py_ssize_t>WORD, depth - k)
            following = _nonzero_bits(left + k, count)
            for i in range(height):
                # A row's bits are found one row early, so that its loop's end is known in time.
                bits = following
                following = _nonzero_bits(left + min(i + 1, height - 1) * left_pitch + k, count)
                for row in range(i * fetched, min((i + 1) * fetched, <Py_ssize_t>WORD)):
                    for j from 0 <= j < SPAN by 16:
                        fetch_for_later(block + (WORD + row) * right_pitch + j)
                before = out + i * out_pitch + column
                if k == 0:
                    before = start + i * start_pitch + column if start else NULL
                _add_rows(
                    bits, left + i * left_pitch + k, 1, block, right_pitch,
                    before, out + i * out_pitch + column,
                )
    if done < width:
        multiply(
            Factor(left, left_pitch, 1), height, depth, right + done, right_pitch, width - done,
            start + done if start else NULL, start_pitch, out + done, out_pitch,
        )


cdef inline void _column_bits(
    const float* values, Py_ssize_t pitch, Py_ssize_t height, Py_ssize_t width, unsigned* out
) noexcept nogil:
    """For each column, which of up to 32 rows are not zero."""
    cdef Py_ssize_t i, j
    cdef vi bits, bit
    for j from 0 <= j < width by F_LANES:
        bits = i_splat(0)
        for i in range(height):
            bit = i_splat(<int>(1u << i))
            bits = f_flag_above(bits, bit, f_abs(f_load(values + i * pitch + j)), f_splat(0), True)
        i_store(<int*>out + j, bits)


cdef void multiply_columns_skipping(
    const float* left, Py_ssize_t left_pitch, Py_ssize_t height, Py_ssize_t depth,
    const float* right, Py_ssize_t right_pitch, Py_ssize_t width, float* out, Py_ssize_t out_pitch,
) noexcept nogil:
    cdef unsigned low[WORD]
    cdef unsigned high[WORD]
    cdef Py_ssize_t i, k, column, rows
    cdef const float* block
    cdef const float* factors
    cdef float* target
    for k from 0 <= k < depth by WORD:
        rows, factors = min(<Py_ssize_t>WORD, depth - k), left + k * left_pitch
        _column_bits(factors, left_pitch, min(rows, 32), height, low)
        _column_bits(factors + 32 * left_pitch, left_pitch, rows - 32, height, high)
        for column from 0 <= column < width by SPAN:
            block = right + k * right_pitch + column
            for i in range(height):
                target = out + i * out_pitch + column
                _add_rows(
                    <uint64_t>high[i] << 32 | low[i], factors + i, left_pitch,
                    block, right_pitch, target if k else NULL, target,
                )
