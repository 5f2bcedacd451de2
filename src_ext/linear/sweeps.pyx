"""Sweeps of coordinate descent on |r|^2 / 2 + l1 |w|_1 + l2 |w|^2 / 2, where r = y - X w.

Each sweep visits the coordinates in one row of `orders`, and leaves w in that row of `trail`.
"""

from fastml._kernels.rows cimport Rows
from simd.vector cimport D_LANES, d_load, d_madd, d_splat, d_store, d_sum, madd, vd


cdef inline double _best(
    double w, double pull, double square, double l1, double l2, bint positive
) noexcept nogil:
    """The minimum along a coordinate whose column x has x'r = `pull` and x'x = `square`."""
    pull += w * square
    if square <= 0:
        return 0
    if pull > l1:
        return (pull - l1) / (square + l2)
    return (pull + l1) / (square + l2) if pull < -l1 and not positive else 0


cdef inline void _add(double factor, const double* x, double* out, Py_ssize_t count) noexcept nogil:
    cdef Py_ssize_t j, whole = count - count % D_LANES
    for j from 0 <= j < whole by D_LANES:
        d_store(out + j, d_madd(d_splat(factor), d_load(x + j), d_load(out + j)))
    for j in range(whole, count):
        out[j] = madd(factor, x[j], out[j])


cdef inline double _dot(Rows columns, Py_ssize_t j, const double* r) noexcept nogil:
    cdef const double* x = columns.doubles
    cdef Py_ssize_t i, count = columns.width, whole = count - count % (2 * D_LANES)
    cdef vd even = d_splat(0), odd = d_splat(0)
    cdef double total = 0, other = 0
    if columns.sparse:
        count = columns.starts[j + 1]
        for i in range(columns.starts[j], count - 1, 2):
            total = madd(x[i], r[columns.columns[i]], total)
            other = madd(x[i + 1], r[columns.columns[i + 1]], other)
        if (count - columns.starts[j]) % 2:
            total = madd(x[count - 1], r[columns.columns[count - 1]], total)
        return total + other
    x += j * count
    for i from 0 <= i < whole by 2 * D_LANES:
        even = d_madd(d_load(x + i), d_load(r + i), even)
        odd = d_madd(d_load(x + i + D_LANES), d_load(r + i + D_LANES), odd)
    for i in range(whole, count):
        total = madd(x[i], r[i], total)
    return total + d_sum(even + odd)


def sweep_products(
    const double[:, ::1] products, double[::1] pulls, double[::1] w,
    const Py_ssize_t[:, ::1] orders, double[:, ::1] trail, double l1, double l2, bint positive,
):
    """Update w and `pulls`, which is X'r, from X'X. A step costs the number of columns."""
    cdef Py_ssize_t sweep, i, j, size = len(w)
    cdef double best
    with nogil:
        for sweep in range(orders.shape[0]):
            for i in range(size):
                j = orders[sweep, i]
                best = _best(w[j], pulls[j], products[j, j], l1, l2, positive)
                if best != w[j]:
                    _add(w[j] - best, &products[j, 0], &pulls[0], size)
                w[j] = trail[sweep, j] = best


def sweep_columns(
    Rows columns, const double[::1] squares, const double[::1] means, double weight,
    double[::1] r, double[::1] w,
    const Py_ssize_t[:, ::1] orders, double[:, ::1] trail, double l1, double l2, bint positive,
):
    """Update w and r from the float64 rows of X'. A step costs the column's stored values.

    Columns that have `means` are centred implicitly, and r lacks the constant that this adds.
    """
    cdef Py_ssize_t sweep, i, j, entry, size = len(w)
    cdef double best, step, offset = 0
    with nogil:
        for j in range(size):
            offset += means[j] * w[j]
        for sweep in range(orders.shape[0]):
            for i in range(size):
                j = orders[sweep, i]
                best = _dot(columns, j, &r[0]) + weight * means[j] * offset
                best = _best(w[j], best, squares[j], l1, l2, positive)
                step = w[j] - best
                if step != 0 and columns.sparse:
                    for entry in range(columns.starts[j], columns.starts[j + 1]):
                        r[columns.columns[entry]] += step * columns.doubles[entry]
                elif step != 0:
                    _add(step, columns.doubles + j * columns.width, &r[0], columns.width)
                offset -= step * means[j]
                w[j] = trail[sweep, j] = best
