"""Each class's weighted sums over its rows.

Each segment of the rows has totals of its own. Where segments are too few for the threads, the
classes are shared out too, which changes no sum.
"""

from cython cimport floating

from bayes.readings cimport AMOUNT, CATEGORY, GAP, PRESENCE, Reading, threshold_for
from fastml._kernels.loop cimport Loop
from fastml._kernels.rows cimport Rows, value_at
from simd.vector cimport (
    D_LANES,
    d_if_less,
    d_load,
    d_lowest,
    d_madd,
    d_min,
    d_splat,
    d_store,
    d_widen,
    d_widen_first,
    prefetch,
    round_up,
    vd,
)

import numpy as np


cdef class _Sums(Loop):
    cdef Rows X
    cdef const Py_ssize_t[::1] codes, starts
    cdef const double* weights
    cdef const double* centres
    cdef double* totals
    cdef Reading reading
    cdef double threshold
    cdef Py_ssize_t k, pitch, area, segments, groups
    cdef bint negative

    cdef void run(self, Py_ssize_t task, Py_ssize_t _stop, int thread) noexcept nogil:
        cdef Py_ssize_t row, code, segment = task // self.groups, group = task % self.groups
        cdef Py_ssize_t low = self.k * group // self.groups
        cdef Py_ssize_t high = self.k * (group + 1) // self.groups
        cdef double weight
        cdef double* sums
        cdef vd least = d_splat(0)
        for row in range(
            self.X.count * segment // self.segments, self.X.count * (segment + 1) // self.segments
        ):
            if row % 1024 == 1023 and self.interrupted(thread):
                return
            code, weight = self.codes[row], self.weights[row] if self.weights else 1
            if code < low or code >= high or weight == 0:
                continue
            sums = self.totals + segment * self.area + code * self.pitch
            if self.X.sparse:
                least = d_min(least, d_splat(_add_sparse(self, row, weight, sums)))
            elif self.X.single:
                _add_dense(self, self.X.floats + row * self.X.width, code, weight, sums, &least)
            else:
                _add_dense(self, self.X.doubles + row * self.X.width, code, weight, sums, &least)
        if d_lowest(least) < 0:
            self.negative = True


cdef inline double _add_sparse(
    _Sums loop, Py_ssize_t row, double weight, double* sums
) noexcept nogil:
    cdef Py_ssize_t entry
    cdef double x, least = 0
    for entry in range(loop.X.starts[row], loop.X.starts[row + 1]):
        x = value_at(loop.X, entry)
        least = min(least, x)
        sums[loop.X.columns[entry]] += weight * (
            <double>(x > loop.threshold) if loop.reading == PRESENCE else x
        )
    return least


cdef inline void _add_dense(
    _Sums loop, const floating* x, Py_ssize_t code, double weight, double* sums, vd* least
) noexcept nogil:
    cdef Py_ssize_t j, width = loop.X.width
    if loop.reading == CATEGORY:
        for j in range(width):
            sums[loop.starts[j] + <Py_ssize_t>x[j]] += weight
    elif loop.reading == GAP:
        _add_vectors(x, width, GAP, 0, loop.centres + code * loop.pitch, weight, sums, least)
    elif loop.reading == PRESENCE:
        _add_vectors(x, width, PRESENCE, loop.threshold, NULL, weight, sums, least)
    else:
        _add_vectors(x, width, AMOUNT, 0, NULL, weight, sums, least)


cdef inline void _add_vectors(
    const floating* values, Py_ssize_t width, Reading reading, double threshold,
    const double* centre, double weight, double* sums, vd* least,
) noexcept nogil:
    cdef double* squares = sums + round_up(width, 8)
    cdef vd x, weighted, lowest = least[0]
    cdef Py_ssize_t j
    for j from 0 <= j < width by D_LANES:
        prefetch(values + j + 1024)
        x = d_widen(values + j) if j + D_LANES <= width else d_widen_first(values + j, width - j)
        if reading == GAP:
            x = x - d_load(centre + j)
        elif reading == PRESENCE:
            x = d_if_less(d_splat(threshold), x, d_splat(1), d_splat(0))
        else:
            lowest = d_min(lowest, x)
        weighted = x * d_splat(weight)
        d_store(sums + j, d_load(sums + j) + weighted)
        if reading == GAP:
            d_store(squares + j, d_madd(weighted, x, d_load(squares + j)))
    least[0] = lowest


def sum_by_class(
    X, codes, const double[::1] weights, Py_ssize_t k, int reading, guide, Py_ssize_t segments,
    int threads,
):
    """An array of (k, width) sums, and whether an AMOUNT was negative.

    `guide` is the threshold of PRESENCE; or for CATEGORY, where each column's run starts and the
    last ends; or the (k, d) centres of GAP, whose result is (k, 2, d), with the sums of squares.
    The last two need dense X, and categories must be in range.
    """
    cdef _Sums loop = _Sums()
    cdef double[:, ::1] centres
    loop.X, loop.codes, loop.k, loop.reading = Rows(X), codes, k, <Reading>reading
    if weights is not None:
        loop.weights = &weights[0]
    width = guide[len(guide) - 1] if reading == CATEGORY else loop.X.width
    loop.pitch = round_up(width, 8) * (2 if reading == GAP else 1)
    if reading == CATEGORY:
        loop.starts = guide
    elif reading == PRESENCE:
        loop.threshold = threshold_for(loop.X, guide)
    elif reading == GAP:
        centres = padded = np.zeros((k, loop.pitch))
        padded[:, :width], loop.centres = guide, &centres[0, 0]
    # The gap keeps a thread's prefetches off its neighbour's totals.
    loop.area, loop.segments = k * loop.pitch + 128, segments
    loop.groups = min(k, (threads - 1) // segments + 1)
    loop.totals = <double*>loop.allocate(8 * segments * loop.area)
    loop.execute(segments * loop.groups, 1, threads)
    totals = np.asarray(<double[:segments, :loop.area]>loop.totals)[:, : k * loop.pitch].sum(axis=0)
    shape = [k, 2, -1] if reading == GAP else [k, -1]
    return totals.reshape(shape)[..., :width], loop.negative
