# Three rows' products from two multiply-adds and two additions, by Winograd's identity.
#
# For rows a and b, (a_i + b_j) (b_i + a_j) is a_i a_j + b_i b_j, plus the excess a_i b_i + a_j b_j,
# which is summed once for each column. The third row is multiplied plainly. A CPU whose adders are
# apart from its multipliers runs all four at once, so the products take two thirds of the time.
#
# The additions round a column at the size of the other. So each is first scaled, by a power of
# two, to a norm from 1 to 2, and errors keep in proportion to the two columns' own norms.

from simd.vector cimport f_if_less, f_madd, f_splat, f_sqrt, f_store, i_splat, vf, vi


cdef enum:
    EXPONENT_BITS = 0x7F800000


cdef inline void balance_strip(
    vf* strip, Py_ssize_t depth, float* units, float* excess
) noexcept nogil:
    """Pad the rows to a multiple of three, and divide each column by what is put in `units`."""
    cdef vf squares[3]
    cdef vf unit, scale, zero = f_splat(0), pairs = f_splat(0)
    cdef Py_ssize_t k
    cdef int i
    strip[depth] = strip[depth + 1] = zero
    for i in range(3):
        squares[i] = zero
    for k from 0 <= k < depth by 3:
        for i in range(3):
            squares[i] = f_madd(strip[k + i], strip[k + i], squares[i])
    unit = <vf>(<vi>f_sqrt(squares[0] + squares[1] + squares[2]) & i_splat(EXPONENT_BITS))
    scale = f_if_less(zero, unit, f_splat(1) / unit, zero)
    for k from 0 <= k < depth by 3:
        for i in range(3):
            strip[k + i] = strip[k + i] * scale
        pairs = f_madd(strip[k], strip[k + 1], pairs)
    f_store(units, unit)
    f_store(excess, pairs)
