# The squared distance from a dense point to a row, which may be sparse.
#
# The columns that a sparse row lacks add the point's squared norm, less that of the columns that
# it has. One large column makes those nearly equal, so the norm is kept with its rounding error.

from distance.terms cimport CANCELLATION, PRODUCT, SQUARE, pair_sum, row_sum
from fastml._kernels.rows cimport Rows, value_at
from simd.vector cimport D_LANES, d_load, d_splat, d_store, vd


cdef struct Norm:
    double total, error


cdef inline void _add(Norm* norm, double value) noexcept nogil:
    """Knuth's two-sum."""
    cdef double total = norm.total + value, added = total - norm.total
    norm.error += (norm.total - (total - added)) + (value - added)
    norm.total = total


cdef inline Norm squared_norm(const double* point, Py_ssize_t width) noexcept nogil:
    cdef vd totals = d_splat(0), errors = d_splat(0), square, total, added
    cdef double lanes[2][D_LANES]
    cdef Norm norm = Norm(0, 0)
    cdef Py_ssize_t j
    for j from 0 <= j <= width - D_LANES by D_LANES:
        square = d_load(point + j) * d_load(point + j)
        total = totals + square
        added = total - totals
        errors = errors + ((totals - (total - added)) + (square - added))
        totals = total
    d_store(lanes[0], totals)
    d_store(lanes[1], errors)
    for j in range(D_LANES):
        _add(&norm, lanes[0][j])
        norm.error += lanes[1][j]
    for j in range(width - width % D_LANES, width):
        _add(&norm, point[j] * point[j])
    return norm


cdef inline double squared_distance(
    const double* point, Norm norm, Rows X, Py_ssize_t row
) noexcept nogil:
    """Only sparse X needs the point's `norm`, from `squared_norm`."""
    cdef double stored = 0, covered = 0, at, gap, distance
    cdef Py_ssize_t entry, j = 0
    cdef Norm rest = norm
    if not X.sparse:
        return row_sum(SQUARE, point, X, row)
    for entry in range(X.starts[row], X.starts[row + 1]):
        at = point[X.columns[entry]]
        gap = at - value_at(X, entry)
        stored += gap * gap
        covered += at * at
    distance = stored + (norm.total - covered)
    if distance * CANCELLATION >= norm.total:
        return distance
    for entry in range(X.starts[row], X.starts[row + 1]):
        _add(&rest, -point[X.columns[entry]] * point[X.columns[entry]])
    distance = stored + (rest.total + rest.error)
    if distance * 1e14 >= norm.total:
        return distance
    for entry in range(X.starts[row], X.starts[row + 1]):
        stored += pair_sum(PRODUCT, point + j, point + j, X.columns[entry] - j)
        j = X.columns[entry] + 1
    return stored + pair_sum(PRODUCT, point + j, point + j, X.width - j)
