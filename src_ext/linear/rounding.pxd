# Columns as 16-bit integers, whose products cost half of float32's.
#
# Within a block of rows each column is scaled to the norm NORM, so that by Cauchy and Schwarz no
# sum of products overflows 32 bits. The products are then exactly those of rows that are off by
# about 1e-4 of the columns' spread, which keeps them positive semi-definite.

from simd.vector cimport F_LANES, f_if_less, f_madd, f_splat, f_sqrt, f_store, i_splat, vf, vi


cdef extern from * nogil:
    """
    #define i_to_floats(a) __builtin_convertvector(a, vf)
    """
    vf i_to_floats(vi a)

cdef enum:
    NORM = 32000
    # Added to a float, this leaves the nearest integer in the low bits.
    ROUNDER = 3 << 22


cdef inline void round_strip(
    vf* strip, Py_ssize_t depth, const float* roots, float* units, double* sums
) noexcept nogil:
    """Replace each two of `depth` rows by one vector of pairs. The strip has room for one more.

    Write what each column's integers count in `units`, and add ``roots @ strip`` to `sums`.
    """
    cdef vf squares[2]
    cdef vf totals[2]
    cdef vf root, norm, scale, low, high, rounded = f_splat(1)
    cdef float lanes[F_LANES]
    cdef Py_ssize_t k
    cdef int i
    strip[depth] = f_splat(0)
    for i in range(2):
        squares[i], totals[i] = f_splat(0), f_splat(0)
    for k from 0 <= k < depth by 2:
        for i in range(2):
            squares[i] = f_madd(strip[k + i], strip[k + i], squares[i])
            root = f_splat(roots[min(k + i, depth - 1) * F_LANES])
            totals[i] = f_madd(strip[k + i], root, totals[i])
    norm = f_sqrt(squares[0] + squares[1])
    scale = f_if_less(f_splat(0), norm, f_splat(NORM) / norm, f_splat(0))
    for k from 0 <= k < depth by 2:
        low = f_madd(strip[k], scale, f_splat(ROUNDER))
        high = f_madd(strip[k + 1], scale, f_splat(ROUNDER))
        strip[k // 2] = <vf>((<vi>low & i_splat(0xFFFF)) | (<vi>high << i_splat(16)))
        low, high = low - f_splat(ROUNDER), high - f_splat(ROUNDER)
        rounded = rounded + f_madd(low, low, high * high)
    # The integers keep the column's norm. Errors in a column of few values would not average out.
    f_store(units, norm / f_sqrt(rounded))
    f_store(lanes, totals[0] + totals[1])
    for i in range(F_LANES):
        sums[i] += lanes[i]
