"""Placing the edges of bins among columns' sorted values, and coding sparse columns by them."""

from libc.math cimport NAN, isnan
from libc.stdint cimport int64_t, uint8_t
from libc.string cimport memcpy

import numpy as np

from fastml._kernels.rows cimport Rows, value_at
from simd.scalars cimport prefetch


cdef inline double _between(double low, double high) noexcept nogil:
    cdef double middle = low / 2 + high / 2
    return middle if low <= middle < high else low


cdef void _cap_weights(double* reached, Py_ssize_t count, int max_bins) noexcept nogil:
    """Cut each value's weight to one bin's, which frees the others that it would span."""
    cdef double weight, light, below, cap = reached[count - 1] / max_bins
    cdef Py_ssize_t i, heavy, capped = 0
    while True:
        heavy, light, below = 0, 0, 0
        for i in range(count):
            weight, below = reached[i] - below, reached[i]
            heavy += weight > cap
            light += 0 if weight > cap else weight
        if not capped < heavy < max_bins or light <= 0:
            break
        capped, cap = heavy, light / (max_bins - heavy)
    light, below = 0, 0
    for i in range(count if capped else 0):
        weight, below = reached[i] - below, reached[i]
        light += min(weight, cap)
        reached[i] = light


cdef int _place(
    const double* values, const double* reached, Py_ssize_t count, int max_bins, double* edges
) noexcept nogil:
    """From distinct, rising values, and the weight that is `reached` with each."""
    cdef Py_ssize_t i = 0
    cdef int k, n_edges = 0
    cdef double share, edge
    if count <= max_bins:
        for i in range(count - 1):
            edges[i] = _between(values[i], values[i + 1])
        return max(count - 1, 0)
    for k in range(1, max_bins):
        share = reached[count - 1] * k / max_bins
        while reached[i] < share * (1 - 1e-13):
            i += 1
        if i == count - 1:
            # A last value that fills bins by itself needs an edge below it.
            edge = _between(values[i - 1], values[i])
        elif reached[i] <= share * (1 + 1e-13):
            edge = _between(values[i], values[i + 1])
        else:
            edge = values[i]
        if n_edges == 0 or edge > edges[n_edges - 1]:
            edges[n_edges] = edge
            n_edges += 1
    return n_edges


def take_columns(X, const int64_t[::1] rows, out):
    """Write ``X[rows].T`` to a C-ordered array. Both have one float type."""
    cdef const char* source = <const char*><size_t>X.ctypes.data
    cdef char* target = <char*><size_t>out.ctypes.data
    cdef Py_ssize_t first, i, j, down, across, count = rows.shape[0], width = X.shape[1]
    cdef const char* value
    cdef bint single = X.itemsize == 4
    down, across = X.strides
    with nogil:
        for first from 0 <= first < count by 64:
            for i in range(first + 64, min(first + 128, count)):
                prefetch(source + rows[i] * down)
                prefetch(source + rows[i] * down + (width - 1) * across)
            for j in range(width):
                for i in range(first, min(first + 64, count)):
                    value = source + rows[i] * down + j * across
                    if single:
                        memcpy(target + 4 * (j * count + i), value, 4)
                    else:
                        memcpy(target + 8 * (j * count + i), value, 8)


def place_edges(
    values, const double[::1] weights, const int64_t[::1] starts,
    const double[::1] zeros, int max_bins, const int64_t[::1] edge_starts, double[::1] edges,
    int64_t[::1] n_edges, uint8_t[::1] has_missing, bint use_all_bins,
):
    """Write the edges of columns whose sorted `values` lie end to end, each with NaN last.

    `zeros` has the weight of the zeros that each column leaves out.
    """
    cdef Rows given = Rows(values.reshape(1, len(values)))
    cdef double[:, ::1] scratch = np.empty((2, np.diff(starts).max() + 1))
    cdef double* distinct = &scratch[0, 0]
    cdef double* reached = &scratch[1, 0]
    cdef Py_ssize_t i, j, count, stop
    cdef double value, last, total, zero
    with nogil:
        for j in range(starts.shape[0] - 1):
            i, stop, count, total, zero = starts[j], starts[j + 1], 0, 0, zeros[j]
            last = NAN
            while stop > i and isnan(value_at(given, stop - 1)):
                stop, has_missing[j] = stop - 1, True
            while i < stop or zero > 0:
                if zero > 0 and (i == stop or value_at(given, i) >= 0):
                    value, total, zero = 0, total + zero, 0
                else:
                    value = value_at(given, i)
                    total += 1 if weights is None else weights[i]
                    i += 1
                count += value != last
                last = distinct[count - 1] = value
                reached[count - 1] = total
            if use_all_bins and count > max_bins:
                _cap_weights(reached, count, max_bins)
            n_edges[j] = _place(distinct, reached, count, max_bins, &edges[edge_starts[j]])


def code_columns(
    values, const int64_t[::1] starts, const double[::1] edges,
    const int64_t[::1] edge_starts, const int64_t[::1] n_edges, uint8_t[::1] out,
):
    """Write the bin of each value of columns that lie end to end."""
    cdef Rows given = Rows(values.reshape(1, len(values)))
    cdef Py_ssize_t i, j, count
    cdef double value
    cdef const double* first
    cdef const double* low
    with nogil:
        for j in range(starts.shape[0] - 1):
            first = &edges[edge_starts[j]]
            for i in range(starts[j], starts[j + 1]):
                low, count, value = first, n_edges[j] + 1, value_at(given, i)
                while count > 1:
                    low += count // 2 * (low[count // 2 - 1] < value)
                    count -= count // 2
                out[i] = n_edges[j] + 1 if isnan(value) else low - first
