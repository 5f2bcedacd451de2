"""The passes of a quasi-Newton step over vectors that may be far larger than the cache."""

from libc.string cimport memcpy, memset

from fastml._kernels.loop cimport Loop
from simd.vector cimport (
    D_LANES,
    d_if_less,
    d_load,
    d_load_first,
    d_madd,
    d_splat,
    d_store,
    d_sum,
    round_up,
    vd,
)

import numpy as np


cdef enum:
    CHUNK = 1 << 12


cdef inline double _dot(const double* a, const double* b, Py_ssize_t count) noexcept nogil:
    cdef vd even = d_splat(0), odd = d_splat(0)
    cdef Py_ssize_t i
    for i from 0 <= i <= count - 2 * D_LANES by 2 * D_LANES:
        even = d_madd(d_load(a + i), d_load(b + i), even)
        odd = d_madd(d_load(a + i + D_LANES), d_load(b + i + D_LANES), odd)
    cdef double total = d_sum(even + odd)
    for i in range(i, count):
        total += a[i] * b[i]
    return total


cdef class _Dots(Loop):
    cdef const double[:, ::1] rows
    cdef const double[::1] vector
    cdef double[:, ::1] parts

    cdef void run(self, Py_ssize_t start, Py_ssize_t stop, int thread) noexcept nogil:
        cdef Py_ssize_t r
        for r in range(self.rows.shape[0]):
            self.parts[start // CHUNK, r] = _dot(
                &self.rows[r, start], &self.vector[start], stop - start
            )


cdef class _Combination(Loop):
    cdef const double[:, ::1] rows
    cdef const double[::1] vector, shares
    cdef double[::1] out
    cdef double scale

    cdef void run(self, Py_ssize_t start, Py_ssize_t stop, int thread) noexcept nogil:
        cdef Py_ssize_t r, i
        cdef double* out = &self.out[0]
        cdef const double* row = &self.vector[0]
        cdef double share = self.scale
        for i in range(start, stop):
            out[i] = share * row[i]
        for r in range(self.rows.shape[0]):
            row, share = &self.rows[r, 0], self.shares[r]
            for i in range(start, stop):
                out[i] += share * row[i]


cdef class _Division(Loop):
    cdef const double[:, ::1] gradient
    cdef const double[::1] means, squares, strengths, l2, last
    cdef double[:, ::1] out, parts
    cdef Py_ssize_t chunk

    cdef void run(self, Py_ssize_t start, Py_ssize_t stop, int thread) noexcept nogil:
        cdef Py_ssize_t j, k, outputs = self.out.shape[1]
        cdef double* sums = &self.parts[start // self.chunk, 0]
        cdef double* out
        cdef double bend, total = 0
        cdef vd bends, part, totals, zero = d_splat(0)
        cdef int lanes
        if outputs == 1:
            for j in range(start, stop):
                bend, out = self.squares[j] * self.strengths[0] + self.l2[j], &self.out[j, 0]
                out[0] = self.gradient[j, 0] - self.means[j] * self.last[0]
                out[0] = out[0] / bend if bend > 1e-305 else 0
                total += self.means[j] * out[0]
            sums[0] = total
            return
        cdef double* row = <double*>self.scratch(thread)
        cdef double* shifts = row + round_up(outputs, D_LANES)
        memset(shifts, 0, 8 * round_up(outputs, D_LANES))
        for j in range(start, stop):
            totals = zero
            for k from 0 <= k < outputs by D_LANES:
                lanes = min(outputs - k, D_LANES)
                bends = d_load_first(&self.strengths[k], lanes) * d_splat(self.squares[j])
                bends += d_splat(self.l2[j])
                part = d_load_first(&self.gradient[j, k], lanes)
                part -= d_load_first(&self.last[k], lanes) * d_splat(self.means[j])
                part = d_if_less(d_splat(1e-305), bends, part / bends, zero)
                totals += part
                d_store(row + k, part)
                d_store(shifts + k, d_madd(part, d_splat(self.means[j]), d_load(shifts + k)))
            total, out = d_sum(totals) / outputs, &self.out[j, 0]
            for k in range(outputs):
                out[k] = row[k] - total
        memcpy(sums, shifts, 8 * outputs)


def divide(gradient, means, last, squares, strengths, l2, out, int threads):
    """Write ``(gradient - outer(means, last)) / (outer(squares, strengths) + l2[:, None])``.

    Returns `means` times that. Rows of several values are written with their mean taken out.
    """
    cdef _Division loop = _Division()
    loop.chunk = 1 + 4 * CHUNK // len(strengths)
    parts = np.empty(((len(means) + loop.chunk - 1) // loop.chunk, len(strengths)))
    loop.gradient, loop.means, loop.last, loop.squares = gradient, means, last, squares
    loop.strengths, loop.l2, loop.out, loop.parts = strengths, l2, out, parts
    loop.reserve(threads, 16 * round_up(len(strengths), D_LANES))
    loop.execute(len(means), loop.chunk, threads)
    return parts.sum(axis=0)


def dots(rows, vector, int threads):
    """``rows @ vector``."""
    cdef _Dots loop = _Dots()
    parts = np.empty(((len(vector) + CHUNK - 1) // CHUNK, len(rows)))
    loop.rows, loop.vector, loop.parts = rows, vector, parts
    loop.execute(len(vector), CHUNK, threads)
    return parts[0] if len(parts) == 1 else parts.sum(axis=0)


def combine(double scale, vector, shares, rows, out, int threads):
    """Write ``scale * vector + shares @ rows`` to `out`, which may be `vector`."""
    cdef _Combination loop = _Combination()
    loop.scale, loop.vector, loop.shares, loop.rows, loop.out = scale, vector, shares, rows, out
    loop.execute(len(vector), CHUNK, threads)
