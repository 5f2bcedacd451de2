# The labels of assign.pyx, and the bounds that spare most rows a screen from one call to the next.
#
# Narrow and sparse rows keep one number, the gap between their two nearest centres (after Hamerly,
# 2010). Wide rows keep a bound for each centre (Elkan, 2003), where those take less room than the
# row.

from libc.math cimport INFINITY, sqrtf

from cluster.settle cimport settle
from fastml._kernels.loop cimport Loop
from fastml._kernels.rows cimport Rows
from simd.products cimport PANEL
from simd.vector cimport (
    F_LANES,
    TILE_VECTORS,
    count_bits,
    f_at_most,
    f_if_less,
    f_load,
    f_lowest,
    f_madd,
    f_max,
    f_min,
    f_splat,
    f_sqrt,
    f_store,
    lowest_bit,
    round_up,
    vf,
)

import numpy as np


cdef class _Bounds(Loop):
    cdef readonly object labels
    cdef Rows X
    cdef _Centres centres
    cdef int* _labels
    cdef float* gaps
    cdef float* uppers
    cdef float* lowers
    cdef float* losses  # how much a row of each label may have lost of its gap
    cdef float keep, margin, stretch, norm_limit
    cdef bint bounded

    def __init__(self, X, Py_ssize_t k, bint repeated):
        cdef int[::1] labels
        self.X = Rows(X)
        cdef Py_ssize_t n = self.X.count, width = self.X.width, padded = round_up(k, F_LANES)
        cdef Py_ssize_t terms = np.diff(X.indptr).max() if self.X.sparse else width
        cdef double error = (2 * terms + 32) * 2.0**-24
        self.centres = _Centres(k, width, self.X.sparse, error)
        self.keep, self.margin, self.stretch = 1 - error, 6 * error, 1 / (1 - 4 * error)
        labels = self.labels = np.empty(n, np.intc)
        self._labels = &labels[0]
        if repeated and not self.X.sparse and width > LANE_WIDTH and (
            4 * (padded + 4) <= width * X.itemsize
        ):
            self.uppers = <float*>self.allocate(4 * n)
            self.lowers = <float*>self.allocate(4 * n * padded)
        elif repeated:
            self.gaps = <float*>self.allocate(4 * n)
            self.losses = <float*>self.allocate(4 * k)

    cdef void note_drifts(self) noexcept nogil:
        cdef Py_ssize_t c, k = self.centres.k
        cdef float fastest = 0, second = 0
        cdef const float* drifts = self.centres.drifts
        self.norm_limit = LARGEST_NORM if self.centres.error < 0.1 else -1
        for c in range(k):
            second, fastest = max(second, min(fastest, drifts[c])), max(fastest, drifts[c])
            if not self.centres.biases[c] < LARGEST_NORM:
                self.norm_limit = -1
        if self.gaps:
            for c in range(k):
                self.losses[c] = (drifts[c] + (second if drifts[c] == fastest else fastest)) * GROW

    cdef Py_ssize_t list_doubtful(
        self, Py_ssize_t start, Py_ssize_t stop, Py_ssize_t* rows
    ) noexcept nogil:
        """Loosen the bounds by the centres' drift, and list the rows that may have moved."""
        cdef Py_ssize_t row, j, count = 0, padded = self.centres.padded
        cdef const float* drifts = self.centres.drifts
        cdef const float* losses = self.losses
        cdef const int* labels = self._labels
        cdef float* gaps = self.gaps
        cdef float* lowers
        if not self.bounded:
            for row in range(start, stop):
                rows[row - start] = row
            return stop - start
        if gaps:
            for row in range(start, stop):
                gaps[row] = gaps[row] * SHRINK - losses[labels[row]]
                rows[count] = row
                count += not gaps[row] > 0
            return count
        for row in range(start, stop):
            lowers = self.lowers + row * padded
            for j from 0 <= j < padded by F_LANES:
                f_store(lowers + j, f_max(
                    f_load(lowers + j) * f_splat(SHRINK) - f_load(drifts + j), f_splat(0)
                ))
            self.uppers[row] = (self.uppers[row] + drifts[labels[row]]) * GROW
            rows[count] = row
            count += _count_at_most(lowers, padded, self.uppers[row]) > 1
        return count

    cdef inline float ceiling(self, float score, float norm) noexcept nogil:
        if not norm < self.norm_limit:
            return INFINITY
        return (score + norm * self.margin) * self.stretch + SMALLEST_SCORE

    cdef void decide(self, Py_ssize_t row, float* scores, float norm) noexcept nogil:
        """Label a row and renew its bounds, from its products with the centres still in doubt."""
        cdef Py_ssize_t j, padded = self.centres.padded
        cdef vf score, lane_best = f_splat(INFINITY), lane_second = f_splat(INFINITY)
        cdef float* lowers = self.lowers + row * padded
        cdef float best, second, ceiling
        cdef unsigned near
        for j from 0 <= j < padded by F_LANES:
            score = f_load(scores + j) + f_load(self.centres.biases + j) + f_splat(norm * self.keep)
            f_store(scores + j, score)
            lane_second = f_min(lane_second, f_max(score, lane_best))
            lane_best = f_min(score, lane_best)
        best = f_lowest(lane_best)
        ceiling = self.ceiling(best, norm)
        if _count_at_most(scores, padded, ceiling) == 1 and ceiling < INFINITY:
            for j from 0 <= j < padded by F_LANES:
                near = f_at_most(f_load(scores + j), f_splat(ceiling))
                self._labels[row] = <int>j + lowest_bit(near) if near else self._labels[row]
            second = f_lowest(f_if_less(f_splat(best), lane_best, lane_best, lane_second))
        else:
            self.measure_rivals(row, scores, 1, ceiling)
            second = 0
        if self.gaps:
            self.gaps[row] = sqrtf(second) - sqrtf(ceiling)
        elif self.lowers:
            self.uppers[row] = sqrtf(ceiling)
            for j from 0 <= j < padded by F_LANES:
                score = f_load(scores + j)
                f_store(lowers + j, f_splat(0) if ceiling == INFINITY else f_if_less(
                    score, f_splat(INFINITY), f_sqrt(f_max(score, f_splat(0))), f_load(lowers + j)
                ))
            for j in range(self.centres.k, padded):
                lowers[j] = INFINITY

    cdef void decide_lanes(
        self, const Py_ssize_t* rows, Py_ssize_t count, float* scores, const float* norms
    ) noexcept nogil:
        """As `decide`, for a panel of rows. `scores` has all their products with each centre."""
        cdef Py_ssize_t i, c, v, k = self.centres.k
        cdef const float* biases = self.centres.biases
        cdef vf best[TILE_VECTORS]
        cdef vf second[TILE_VECTORS]
        cdef vf nearest[TILE_VECTORS]
        cdef vf score, norm, base, ceiling, gap
        cdef float labels[PANEL]
        cdef float gaps[PANEL]
        cdef float limits[PANEL]
        for v in range(TILE_VECTORS):
            best[v], second[v], nearest[v] = f_splat(INFINITY), f_splat(INFINITY), f_splat(0)
        for c in range(k):
            for v in range(TILE_VECTORS):
                score = f_load(scores + c * PANEL + v * F_LANES) + f_splat(biases[c])
                nearest[v] = f_if_less(score, best[v], f_splat(c), nearest[v])
                second[v] = f_min(second[v], f_max(score, best[v]))
                best[v] = f_min(score, best[v])
        for v in range(TILE_VECTORS):
            norm = f_load(norms + v * F_LANES)
            base = norm * f_splat(self.keep)
            ceiling = f_madd(norm, f_splat(self.margin), best[v] + base)
            ceiling = f_madd(ceiling, f_splat(self.stretch), f_splat(SMALLEST_SCORE))
            ceiling = f_if_less(norm, f_splat(self.norm_limit), ceiling, f_splat(INFINITY))
            gap = f_sqrt(f_max(second[v] + base, f_splat(0))) - f_sqrt(ceiling)
            f_store(labels + v * F_LANES, nearest[v])
            f_store(gaps + v * F_LANES, gap)
            f_store(limits + v * F_LANES, ceiling - base)
        for i in range(count):
            if gaps[i] > 0:
                self._labels[rows[i]] = <int>labels[i]
            else:
                for c in range(k):
                    scores[c * PANEL + i] += biases[c]
                self.measure_rivals(rows[i], scores + i, PANEL, limits[i])
            if self.gaps:
                self.gaps[rows[i]] = gaps[i]

    cdef inline void measure_rivals(
        self, Py_ssize_t row, const float* scores, Py_ssize_t stride, float limit
    ) noexcept nogil:
        self._labels[row] = settle(
            self.X, row, self.centres.exact, self.centres.squared_norms, self.centres.k,
            scores, stride, limit,
        )


cdef inline Py_ssize_t _count_at_most(
    const float* values, Py_ssize_t padded, float limit
) noexcept nogil:
    cdef Py_ssize_t j, count = 0
    for j from 0 <= j < padded by F_LANES:
        count += count_bits(f_at_most(f_load(values + j), f_splat(limit)))
    return count
