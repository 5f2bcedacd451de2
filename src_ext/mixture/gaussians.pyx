"""Rows against weighted Gaussians: densities, posteriors, labels, and the statistics of EM."""

cimport cython
from cython cimport floating
from libc.math cimport INFINITY

from fastml._kernels.loop cimport Loop, carve
from fastml._kernels.rows cimport Rows
from mixture.densities cimport (
    TILE,
    diagonal_distances,
    load_tile,
    prefetch_rows,
    whiten,
    whiten_few,
)
from simd.elementary cimport d_exp, d_log
from simd.vector cimport (
    D_LANES,
    TILE_VECTORS,
    d_if_less,
    d_load,
    d_madd,
    d_min,
    d_splat,
    d_store,
    vd,
)

import numpy as np


cpdef enum Answer:
    LABEL
    LOG_DENSITY
    LOG_JOINT
    LOG_POSTERIOR
    POSTERIOR

# Squared distances stop here, so that no row is infinitely far from every component.
cdef double FARTHEST = 1e300
FARTHEST_SQUARED = FARTHEST
# Rows are whitened about one origin only if every mean is within this many deviations of it.
cdef double SHARED_REACH = 1e5


cdef class _Scorer(Loop):
    cdef Rows X
    cdef Py_ssize_t k
    cdef const double[::1] constants, origin
    cdef const double[:, ::1] means, scales
    cdef const double[:, :, ::1] whiteners
    cdef bint full, shared

    def __init__(self, X, gaussians):
        self.X, self.k = Rows(X), len(gaussians.means)
        self.means, self.constants = gaussians.means, gaussians.constants
        if gaussians.whiteners.ndim == 2:
            self.scales = gaussians.whiteners
            return
        self.whiteners = gaussians.whiteners
        if self.whiteners.shape[0] < self.k:
            # The rows are whitened once, and so are the means.
            self.origin = origin = gaussians.means[0]
            means = np.einsum("kj,ij->ki", gaussians.means - origin, gaussians.whiteners[0])
            self.shared = np.abs(means).max() <= SHARED_REACH
            if self.shared:
                self.means, self.scales = means, np.ones(means.shape)
        self.full = not self.shared

    @cython.final
    cdef void score(
        self, const double* tile, Py_ssize_t count, double* whitened, double* scores, double* best
    ) noexcept nogil:
        """Write each component's log joint density, and each row's highest."""
        cdef Py_ssize_t c, width = self.X.width
        cdef vd highest[TILE_VECTORS]
        cdef vd score, constant, farthest = d_splat(FARTHEST)
        cdef const double* whitener
        cdef int v
        if self.shared:
            whiten(tile, width, &self.origin[0], &self.whiteners[0, 0, 0], True, whitened)
            tile = whitened
        if self.full:
            for c in range(self.k):
                whitener = &self.whiteners[min(c, self.whiteners.shape[0] - 1), 0, 0]
                if count <= D_LANES:
                    whiten_few(tile, width, &self.means[c, 0], whitener, scores + c * TILE)
                else:
                    whiten(tile, width, &self.means[c, 0], whitener, False, scores + c * TILE)
        else:
            diagonal_distances(tile, width, &self.means[0, 0], &self.scales[0, 0], self.k, scores)
        for v in range(TILE_VECTORS):
            highest[v] = d_splat(-INFINITY)
        for c in range(self.k):
            constant = d_splat(self.constants[c])
            for v in range(TILE_VECTORS):
                score = d_min(d_load(scores + c * TILE + v * D_LANES), farthest)
                score = d_madd(score, d_splat(-0.5), constant)
                d_store(scores + c * TILE + v * D_LANES, score)
                highest[v] = d_if_less(highest[v], score, score, highest[v])
        for v in range(TILE_VECTORS):
            d_store(best + v * D_LANES, highest[v])


cdef inline vd _first_best(const double* scores, Py_ssize_t k, vd best) noexcept nogil:
    cdef vd label = d_splat(0)
    cdef Py_ssize_t c
    for c in range(k - 1, -1, -1):
        label = d_if_less(d_load(scores + c * TILE), best, label, d_splat(c))
    return label


cdef inline vd _exponentiate(
    const double* scores, Py_ssize_t k, vd best, double cutoff, double* out
) noexcept nogil:
    """Write ``exp(score - best)``, or 0 below `cutoff`, and return the sum."""
    cdef vd gap, odds, total = d_splat(0)
    cdef Py_ssize_t c
    for c in range(k):
        gap = d_load(scores + c * TILE) - best
        odds = d_if_less(gap, d_splat(cutoff), d_splat(0), d_exp(gap))
        d_store(out + c * TILE, odds)
        total = total + odds
    return total


cdef inline void _write_rows(
    const double* tile, Py_ssize_t count, Py_ssize_t width, floating* out
) noexcept nogil:
    cdef Py_ssize_t row, c
    for row in range(count):
        for c in range(width):
            out[row * width + c] = tile[c * TILE + row]


cdef class _Answers(_Scorer):
    cdef Answer answer
    cdef char* out
    cdef bint single

    cdef void run(self, Py_ssize_t start, Py_ssize_t stop, int thread) noexcept nogil:
        cdef char* memory = <char*>self.scratch(thread)
        cdef double* tile = <double*>carve(&memory, 8 * TILE * self.X.width)
        cdef double* scores = <double*>carve(&memory, 8 * TILE * self.k)
        cdef double* spare = <double*>memory
        cdef double best[TILE]
        cdef Py_ssize_t top, count, row, width = self.k if self.answer >= LOG_JOINT else 1
        for top from start <= top < stop by TILE:
            count = min(stop - top, <Py_ssize_t>TILE)
            load_tile(self.X, top, count, tile)
            self.score(tile, count, spare, scores, best)
            if self.answer != LOG_JOINT:
                for row from 0 <= row < count by D_LANES:
                    prefetch_rows(self.X, top + TILE + row)
                    self.finish(scores + row, d_load(best + row), spare)
            if self.answer == LABEL:
                for row in range(count):
                    (<Py_ssize_t*>self.out)[top + row] = <Py_ssize_t>scores[row]
            elif self.single:
                _write_rows(scores, count, width, <float*>self.out + top * width)
            else:
                _write_rows(scores, count, width, <double*>self.out + top * width)

    @cython.final
    cdef inline void finish(self, double* scores, vd best, double* odds) noexcept nogil:
        """Replace one vector of rows' scores with the answer."""
        cdef vd total
        cdef Py_ssize_t c
        if self.answer == LABEL:
            d_store(scores, _first_best(scores, self.k, best))
            return
        total = _exponentiate(scores, self.k, best, -INFINITY, odds)
        if self.answer == POSTERIOR:
            total = d_splat(1) / total
            for c in range(self.k):
                d_store(scores + c * TILE, d_load(odds + c * TILE) * total)
            return
        total = d_log(total)
        if self.answer == LOG_DENSITY:
            d_store(scores, best + total)
        else:
            for c in range(self.k):
                d_store(scores + c * TILE, d_load(scores + c * TILE) - best - total)


def fill_answers(X, gaussians, Answer answer, out, int threads):
    """Write a value, or one for each component, for each row. Labels are ``intp``."""
    cdef _Answers loop = _Answers(X, gaussians)
    cdef Py_ssize_t width = loop.X.width, k = loop.k
    cdef Py_ssize_t cost = k * (width * (width if loop.full else 2) + 32)
    loop.answer, loop.out, loop.single = answer, <char*><size_t>out.ctypes.data, out.itemsize == 4
    loop.reserve(threads, 8 * TILE * (width + k + max(k, width * loop.shared)))
    loop.execute(loop.X.count, TILE * (1 + (1 << 14) // cost), threads)


include "statistics.pxi"
