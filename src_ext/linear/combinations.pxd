# A sparse row's combination of the rows of a dense table, whose width need not be whole vectors.

from fastml._kernels.rows cimport Rows, value_at
from simd.vector cimport (
    D_LANES,
    d_load,
    d_load_first,
    d_madd,
    d_max,
    d_splat,
    d_store,
    prefetch,
    vd,
)


cdef struct Table:
    const double* values
    Py_ssize_t width
    double floor  # to which its values are raised
    bint binary  # whether a factor is 1 for a value above `threshold`, and otherwise 0
    double threshold


cdef inline void _combine_vectors(
    Rows X, Py_ssize_t row, Table table, Py_ssize_t left, int vectors, double* out
) noexcept nogil:
    cdef Py_ssize_t entry, last = X.size - 1
    cdef int v, rest = min(table.width - left - (vectors - 1) * D_LANES, <Py_ssize_t>D_LANES)
    cdef const int* columns = X.columns
    cdef const double* values
    cdef const double* ahead
    cdef double factor
    cdef vd sums[4]
    cdef vd value
    for v in range(vectors):
        sums[v] = d_splat(0)
    for entry in range(X.starts[row], X.starts[row + 1]):
        factor = value_at(X, entry)
        if table.binary:
            factor = factor > table.threshold
        values = table.values + columns[entry] * table.width + left
        ahead = table.values + columns[min(entry + 24, last)] * table.width + left
        prefetch(ahead + (vectors - 1) * D_LANES + rest - 1)
        for v in range(vectors):
            prefetch(ahead + v * D_LANES)
            value = d_load(values) if v < vectors - 1 else d_load_first(values, rest)
            sums[v] = d_madd(d_splat(factor), d_max(value, d_splat(table.floor)), sums[v])
            values += D_LANES
    for v in range(vectors):
        d_store(out + left + v * D_LANES, sums[v])


cdef inline void combine(Rows X, Py_ssize_t row, Table table, double* out) noexcept nogil:
    """out = X[row] @ table. `out` has room for whole vectors."""
    cdef Py_ssize_t left = 0
    while table.width - left > 3 * D_LANES:
        _combine_vectors(X, row, table, left, 4, out)
        left += 4 * D_LANES
    if table.width - left > 2 * D_LANES:
        _combine_vectors(X, row, table, left, 3, out)
    elif table.width - left > D_LANES:
        _combine_vectors(X, row, table, left, 2, out)
    elif table.width > left:
        _combine_vectors(X, row, table, left, 1, out)
