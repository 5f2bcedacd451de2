# What a stochastic step does with one row: fetch it, multiply it by weights, add it to them.
#
# One model's weights are a vector, padded with zeros to whole SIMD vectors. The `lanes_` functions
# serve D_LANES models at once, whose weights lie side by side, `stride` apart for each column.

from fastml._kernels.rows cimport Rows, row_address, row_start
from simd.prefetching cimport prefetch_row
from simd.vector cimport (
    D_LANES,
    d_first,
    d_load,
    d_madd,
    d_splat,
    d_store,
    d_sum,
    d_widen,
    d_widen_first,
    madd,
    prefetch,
    vd,
)


cdef enum:
    AHEAD = 12  # how many steps before its use a row is fetched
    FETCHED_BYTES = 1024  # of a longer row, whose rest the hardware fetches

cdef struct Row:
    const float* floats  # the stored values if `single`,
    const double* doubles  # and otherwise
    const int* columns  # of the stored values, if `sparse`
    Py_ssize_t count
    bint single, sparse


cdef inline Row get_row(Rows X, Py_ssize_t row, bint sparse) noexcept nogil:
    """`sparse` repeats `X.sparse`, so that a caller can make it a constant."""
    cdef Row x
    x.floats, x.doubles = <const float*>row_address(X, row), <const double*>row_address(X, row)
    x.columns = X.columns + X.starts[row] if sparse else NULL
    x.count = X.starts[row + 1] - X.starts[row] if sparse else X.width
    x.single, x.sparse = X.single, sparse
    return x


cdef inline void fetch_ahead(
    Rows X, const Py_ssize_t* order, Py_ssize_t left, const double* y, const double* weights
) noexcept nogil:
    """Start on the memory that a later step reads. `order` has `left` rows to come."""
    cdef Py_ssize_t entry, row
    if left <= 2 * AHEAD:
        return
    row = order[AHEAD]
    prefetch_row(X, row, FETCHED_BYTES)
    prefetch(y + row)
    if weights != NULL:
        prefetch(weights + row)
    if X.sparse:
        prefetch(X.starts + order[2 * AHEAD])
        entry = row_start(X, row)
        while entry < min(X.starts[row + 1], X.starts[row] + FETCHED_BYTES // 8):
            prefetch(X.columns + entry)
            entry += 16


cdef inline double value_of(Row x, Py_ssize_t i) noexcept nogil:
    return x.floats[i] if x.single else x.doubles[i]


cdef inline Py_ssize_t column_of(Row x, Py_ssize_t i) noexcept nogil:
    return x.columns[i] if x.sparse else i


cdef inline vd _whole(Row x, Py_ssize_t i) noexcept nogil:
    return d_widen(x.floats + i) if x.single else d_widen(x.doubles + i)


cdef inline vd _rest(Row x, Py_ssize_t i) noexcept nogil:
    if x.single:
        return d_widen_first(x.floats + i, x.count - i)
    return d_widen_first(x.doubles + i, x.count - i)


cdef inline vd values_from(Row x, Py_ssize_t i) noexcept nogil:
    """D_LANES stored values, with zeros past the last."""
    return _whole(x, i) if i + D_LANES <= x.count else _rest(x, i)


cdef inline double squared_norm(Row x) noexcept nogil:
    cdef vd even = d_splat(0), odd = d_splat(0)
    cdef Py_ssize_t i = 0
    while i + 2 * D_LANES <= x.count:
        even = d_madd(_whole(x, i), _whole(x, i), even)
        odd = d_madd(_whole(x, i + D_LANES), _whole(x, i + D_LANES), odd)
        i += 2 * D_LANES
    while i < x.count:
        even = d_madd(values_from(x, i), values_from(x, i), even)
        i += D_LANES
    return d_sum(even + odd)


cdef inline double dot(Row x, const double* w) noexcept nogil:
    cdef vd even = d_splat(0), odd = d_splat(0)
    cdef double first = 0, second = 0
    cdef Py_ssize_t i = 0
    if x.sparse:
        while i + 2 <= x.count:
            first = madd(value_of(x, i), w[x.columns[i]], first)
            second = madd(value_of(x, i + 1), w[x.columns[i + 1]], second)
            i += 2
        return first + second + (value_of(x, i) * w[x.columns[i]] if i < x.count else 0)
    while i + 2 * D_LANES <= x.count:
        even = d_madd(_whole(x, i), d_load(w + i), even)
        odd = d_madd(_whole(x, i + D_LANES), d_load(w + i + D_LANES), odd)
        i += 2 * D_LANES
    if i + D_LANES <= x.count:
        even = d_madd(_whole(x, i), d_load(w + i), even)
        i += D_LANES
    if i < x.count:
        odd = d_madd(_rest(x, i), d_load(w + i), odd)
    return d_sum(even + odd)


cdef inline void add(Row x, vd factor, double* w) noexcept nogil:
    """w += factor * x, where every lane holds the factor."""
    cdef Py_ssize_t i = 0
    if x.sparse:
        for i in range(x.count):
            w[x.columns[i]] = madd(value_of(x, i), d_first(factor), w[x.columns[i]])
        return
    while i + D_LANES <= x.count:
        d_store(w + i, d_madd(_whole(x, i), factor, d_load(w + i)))
        i += D_LANES
    if i < x.count:
        d_store(w + i, d_madd(_rest(x, i), factor, d_load(w + i)))


cdef inline vd lanes_dot(Row x, const double* w, Py_ssize_t stride) noexcept nogil:
    cdef vd sums[4]
    cdef Py_ssize_t i = 0
    cdef int v
    for v in range(4):
        sums[v] = d_splat(0)
    while i + 4 <= x.count:
        for v in range(4):
            sums[v] = d_madd(d_splat(value_of(x, i)), d_load(w + column_of(x, i) * stride), sums[v])
            i += 1
    for i in range(i, x.count):
        sums[0] = d_madd(d_splat(value_of(x, i)), d_load(w + column_of(x, i) * stride), sums[0])
    return (sums[0] + sums[1]) + (sums[2] + sums[3])


cdef inline void lanes_add(Row x, vd factors, double* w, Py_ssize_t stride) noexcept nogil:
    cdef Py_ssize_t i
    cdef double* at
    for i in range(x.count):
        at = w + column_of(x, i) * stride
        d_store(at, d_madd(d_splat(value_of(x, i)), factors, d_load(at)))
