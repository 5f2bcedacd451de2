# The products of one sparse row with a model's weights, and with the row's slopes.
#
# Weights and totals have `span` values for each column, then the intercept's. With several scores
# they outgrow the cache, so those products fetch ahead, into the next rows. One score is left to
# updates.pxd, whose rows may come in any order.

from cython cimport floating

from fastml._kernels.rows cimport Rows
from linear.updates cimport Row, add, dot, get_row
from simd.vector cimport D_LANES, d_load, d_madd, d_splat, d_store, prefetch, vd


cdef enum:
    _LEAD = 24  # how many stored values ahead to fetch


cdef inline Row _typed_row(Rows X, const floating* values, Py_ssize_t row) noexcept nogil:
    """The type of `values` makes the row's precision a constant."""
    cdef Row x = get_row(X, row, True)
    x.single = sizeof(values[0]) == 4
    return x


cdef inline void _score_vectors(
    Rows X, const floating* values, Py_ssize_t row, const double* coef, Py_ssize_t span,
    int vectors, double* out,
) noexcept nogil:
    cdef vd sums[4]
    cdef Py_ssize_t entry, last = X.size - 1
    cdef const int* columns = X.columns
    cdef const double* weights
    cdef const double* ahead
    cdef int v
    for v in range(vectors):
        sums[v] = d_load(coef + X.width * span + v * D_LANES)
    for entry in range(X.starts[row], X.starts[row + 1]):
        weights = coef + columns[entry] * span
        ahead = coef + columns[min(entry + _LEAD, last)] * span
        for v in range(vectors):
            sums[v] = d_madd(d_splat(values[entry]), d_load(weights + v * D_LANES), sums[v])
            if v * D_LANES % 8 == 0:
                prefetch(ahead + v * D_LANES)
    for v in range(vectors):
        d_store(out + v * D_LANES, sums[v])


cdef inline void score_row(
    Rows X, const floating* values, Py_ssize_t row, const double* coef, Py_ssize_t span, double* out
) noexcept nogil:
    cdef Py_ssize_t k
    if span == 1:
        out[0] = dot(_typed_row(X, values, row), coef) + coef[X.width]
        return
    for k from 0 <= k < span by 4 * D_LANES:
        if span - k == D_LANES:
            _score_vectors(X, values, row, coef + k, span, 1, out + k)
        elif span - k == 2 * D_LANES:
            _score_vectors(X, values, row, coef + k, span, 2, out + k)
        elif span - k == 3 * D_LANES:
            _score_vectors(X, values, row, coef + k, span, 3, out + k)
        else:
            _score_vectors(X, values, row, coef + k, span, 4, out + k)


cdef inline void add_row(
    Rows X, const floating* values, Py_ssize_t row, const double* slopes, Py_ssize_t span,
    double* total,
) noexcept nogil:
    cdef Py_ssize_t k, entry, start = X.starts[row], stop = X.starts[row + 1], last = X.size - 1
    cdef const int* columns = X.columns
    cdef double* out
    cdef const double* ahead
    cdef vd value
    for k in range(span):
        total[X.width * span + k] += slopes[k]
    if span == 1:
        add(_typed_row(X, values, row), d_splat(slopes[0]), total)
        return
    for entry in range(start, stop):
        out, value = total + columns[entry] * span, d_splat(values[entry])
        ahead = total + columns[min(entry + _LEAD, last)] * span
        for k from 0 <= k < span by D_LANES:
            d_store(out + k, d_madd(value, d_load(slopes + k), d_load(out + k)))
            prefetch(ahead + k)
