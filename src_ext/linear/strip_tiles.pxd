# A tile of the products of a packed block's columns, summed in registers.

from linear.rounding cimport i_to_floats
from linear.strips cimport PITCH
from simd.vector cimport (
    D_LANES,
    F_LANES,
    d_load,
    d_load_floats,
    d_madd,
    d_splat,
    d_store,
    f_load,
    f_madd,
    f_splat,
    f_store,
    i_madd_pairs,
    i_splat,
    prefetch,
    vd,
    vf,
    vi,
)


cdef extern from * nogil:
    enum:
        HEIGHT "(VECTOR_BYTES == 64 ? 8 : 4)"

cdef enum:
    STRIPS = 3  # the most in a tile

ctypedef fused factor_vector:
    vi
    vf
    vd

# What the tiles of one block share.
cdef struct Pass:
    double* totals  # in strips of `side` rows
    Py_ssize_t side
    Py_ssize_t steps  # of one row, or of two if they are rounded
    const float* units  # of the columns, if rounded
    const char* ahead  # memory to fetch meanwhile, `stride` bytes a step
    Py_ssize_t stride


cdef inline void add_tile(
    const factor_vector* block, Pass work, Py_ssize_t top, Py_ssize_t strip, int strips
) noexcept nogil:
    """Add the products of HEIGHT columns from `top` with some strips to the totals."""
    cdef factor_vector sums[HEIGHT][STRIPS]
    cdef factor_vector factor
    cdef Py_ssize_t k, side = work.side, lanes = D_LANES if factor_vector is vd else F_LANES
    cdef const factor_vector* left = block + top // lanes * PITCH
    cdef const factor_vector* right = block + strip * PITCH
    cdef const char* factors = <const char*>left + top % lanes * (sizeof(factor_vector) // lanes)
    cdef const float* units = work.units + strip * lanes
    cdef double* out
    cdef float staged[STRIPS * HEIGHT * F_LANES]
    cdef vf total
    cdef int r, v
    for r in range(HEIGHT):
        for v in range(strips):
            if factor_vector is vi:
                sums[r][v] = i_splat(0)
            elif factor_vector is vd:
                sums[r][v] = d_splat(0)
            else:
                sums[r][v] = f_splat(0)
    if side > 256:
        for v in range(strips):
            for k in range(0, HEIGHT * lanes, 8):
                prefetch(work.totals + ((strip + v) * side + top) * lanes + k)
    for k in range(work.steps):
        prefetch(work.ahead + k * work.stride)
        for r in range(HEIGHT):
            if factor_vector is vi:
                factor = i_splat((<const int*>factors)[k * lanes + r])
                for v in range(strips):
                    sums[r][v] = i_madd_pairs(factor, right[v * PITCH + k], sums[r][v])
            elif factor_vector is vf:
                factor = f_splat((<const float*>factors)[k * lanes + r])
                for v in range(strips):
                    sums[r][v] = f_madd(factor, right[v * PITCH + k], sums[r][v])
            else:
                factor = d_splat(
                    (<const double*>factors)[(r // lanes * PITCH + k) * lanes + r % lanes]
                )
                for v in range(strips):
                    sums[r][v] = d_madd(factor, right[v * PITCH + k], sums[r][v])
    for r in range(HEIGHT):
        for v in range(strips):
            if factor_vector is vd:
                out = work.totals + ((strip + v) * side + top + r) * lanes
                d_store(out, d_load(out) + sums[r][v])
            else:
                if factor_vector is vi:
                    total = i_to_floats(sums[r][v]) * f_splat(work.units[top + r])
                    total = total * f_load(units + v * lanes)
                else:
                    total = sums[r][v]
                f_store(staged + (v * HEIGHT + r) * lanes, total)
    # Widening in the loop above would stop its unrolling, and so keep the sums out of registers.
    for v in range(0 if factor_vector is vd else strips):
        out = work.totals + ((strip + v) * side + top) * lanes
        for k from 0 <= k < HEIGHT * lanes by D_LANES:
            d_store(out + k, d_load(out + k) + d_load_floats(staged + v * HEIGHT * lanes + k))
