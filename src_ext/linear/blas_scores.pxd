# The scores of wide rows for many outputs, by BLAS, in the rows' own precision.
#
# A float32 sum of d products errs by at most d / 2^24 of the product of the two norms. The scores
# that may be a row's highest are summed again in float64, so its class does not hang on rounding.

from libc.math cimport INFINITY, sqrt
from scipy.linalg.cython_blas cimport dgemm, sgemm

from fastml._kernels.rows cimport Rows
from linear.updates cimport Row, get_row, squared_norm, values_from
from simd.vector cimport D_LANES, d_load, d_lowest, d_madd, d_max, d_splat, d_sum, vd


cdef inline void multiply_rows(
    Rows X, Py_ssize_t start, int count, Rows coef, float* spare, double* out
) noexcept nogil:
    """X and `coef` have one type. BLAS reads by columns, so it is asked for the transpose."""
    cdef int d = X.width, k = coef.count
    cdef Py_ssize_t i
    cdef float single_one = 1, single_zero = 0
    cdef double one = 1, zero = 0
    if X.single:
        sgemm("T", "N", &k, &count, &d, &single_one, <float*>coef.floats, &d,
              <float*>X.floats + start * d, &d, &single_zero, spare, &k)
        for i in range(<Py_ssize_t>count * k):
            out[i] = spare[i]
    else:
        dgemm("T", "N", &k, &count, &d, &one, <double*>coef.doubles, &d,
              <double*>X.doubles + start * d, &d, &zero, out, &k)


cdef inline double longest_row(Rows coef) noexcept nogil:
    cdef Py_ssize_t c
    cdef double longest = 0
    for c in range(coef.count):
        longest = max(longest, squared_norm(get_row(coef, c, False)))
    return sqrt(longest)


cdef inline void settle_leaders(
    Row x, Rows coef, double longest, const double* intercept, double* sums
) noexcept nogil:
    """`sums` lack the intercept. `coef` has D_LANES rows or more, of norms up to `longest`."""
    cdef Py_ssize_t c, j, leaders = 0
    cdef double bar = -INFINITY
    cdef vd total, highest = d_splat(bar)
    # The last vector overlaps the one before.
    for c from 0 <= c < coef.count by D_LANES:
        j = min(c, coef.count - D_LANES)
        highest = d_max(d_load(sums + j) + d_load(intercept + j), highest)
    bar = -d_lowest(-highest)
    # Twice the error, with room for products that underflow.
    bar -= x.count * (1.3e-7 * longest * sqrt(squared_norm(x)) + 3e-38)
    for c in range(coef.count):
        leaders += sums[c] + intercept[c] >= bar
    for c in range(coef.count if leaders > 1 else 0):
        if sums[c] + intercept[c] >= bar:
            total = d_splat(0)
            for j from 0 <= j < x.count by D_LANES:
                total = d_madd(values_from(x, j), values_from(get_row(coef, c, False), j), total)
            sums[c] = d_sum(total)
