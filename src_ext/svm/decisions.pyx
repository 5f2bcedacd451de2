"""A support vector machine's decision values, and the votes of its pairs of classes."""

from libc.math cimport fabs, nextafter
from libc.string cimport memcpy, memset

from fastml._kernels.banks cimport BLOCK_ROWS, Bank
from fastml._kernels.loop cimport Loop, carve
from fastml._kernels.rows cimport Rows
from simd.vector cimport (
    D_LANES,
    TILE_ROWS,
    d_load,
    d_load_first,
    d_madd,
    d_splat,
    d_sum,
    madd,
    round_up,
    vd,
)


cdef inline void _add_sums(
    const double* values, Py_ssize_t stride, int height, const double* weights, Py_ssize_t count,
    double* out, Py_ssize_t out_stride,
) noexcept nogil:
    """out += values @ weights, for `height` rows."""
    cdef vd sums[TILE_ROWS]
    cdef vd weight
    cdef Py_ssize_t j = 0
    cdef int r
    for r in range(height):
        sums[r] = d_splat(0)
    while j + D_LANES <= count:
        weight = d_load(weights + j)
        for r in range(height):
            sums[r] = d_madd(d_load(values + r * stride + j), weight, sums[r])
        j += D_LANES
    weight = d_load_first(weights + j, count - j)
    for r in range(height):
        sums[r] = d_madd(d_load_first(values + r * stride + j, count - j), weight, sums[r])
        out[r * out_stride] += d_sum(sums[r])


cdef inline Py_ssize_t _pair(Py_ssize_t a, Py_ssize_t b, Py_ssize_t n_classes) noexcept nogil:
    return a * (2 * n_classes - a - 3) // 2 + b - 1


cdef inline void _add_pairs(
    const double* values, Py_ssize_t stride, int height, const double* weights,
    const int* counts, Py_ssize_t n_classes, Py_ssize_t total, double* out, Py_ssize_t out_stride,
) noexcept nogil:
    """Add all of the support vectors, a pair of classes at a time, for `height` rows."""
    cdef double sums[TILE_ROWS]
    cdef Py_ssize_t a, b, j, first = 0, second
    cdef int r
    for a in range(n_classes):
        second = first + counts[a]
        for b in range(a + 1, n_classes):
            for r in range(height):
                sums[r] = 0
            for j in range(first, first + counts[a]):
                for r in range(height):
                    sums[r] = madd(values[r * stride + j], weights[(b - 1) * total + j], sums[r])
            for j in range(second, second + counts[b]):
                for r in range(height):
                    sums[r] = madd(values[r * stride + j], weights[a * total + j], sums[r])
            for r in range(height):
                out[r * out_stride] += sums[r]
            out, second = out + 1, second + counts[b]
        first += counts[a]


cdef class _Decisions(Loop):
    cdef Bank bank
    cdef Rows Q
    cdef const double[:, ::1] weights
    cdef const int[::1] counts
    cdef double[:, ::1] out
    cdef const double[::1] intercepts
    cdef Py_ssize_t stride, height
    cdef bint by_pairs

    cdef void run(self, Py_ssize_t start, Py_ssize_t stop, int thread) noexcept nogil:
        cdef char* work = <char*>self.scratch(thread)
        cdef double* values = <double*>carve(&work, 8 * self.height * self.stride)
        cdef Py_ssize_t queries[BLOCK_ROWS]
        cdef Py_ssize_t r, group, low, high, end, first = 0, height = stop - start
        for r in range(height):
            queries[r] = start + r
            memcpy(&self.out[start + r, 0], &self.intercepts[0], 8 * self.out.shape[1])
        while first < self.bank.count and not self.interrupted(thread):
            high = min(first + self.stride, self.bank.count)
            self.bank.fill(self.Q, queries, height, first, high - first, work, values, self.stride)
            if self.by_pairs:
                self._add_all(values, start, stop)
                return
            end = 0
            for group in range(self.counts.shape[0]):
                low = max(first, end)
                end += self.counts[group]
                if low < min(high, end):
                    self._add_class(
                        group, low, min(high, end) - low, values + low - first, start, height
                    )
            first = high

    cdef void _add_all(self, const double* values, Py_ssize_t row, Py_ssize_t stop) noexcept nogil:
        cdef const double* weights = &self.weights[0, 0]
        cdef const int* counts = &self.counts[0]
        cdef Py_ssize_t n_classes = self.counts.shape[0], total = self.bank.count
        while row + TILE_ROWS <= stop:
            _add_pairs(
                values, self.stride, TILE_ROWS, weights, counts, n_classes, total,
                &self.out[row, 0], self.out.shape[1],
            )
            row, values = row + TILE_ROWS, values + TILE_ROWS * self.stride
        for row in range(row, stop):
            _add_pairs(values, 0, 1, weights, counts, n_classes, total, &self.out[row, 0], 0)
            values += self.stride

    cdef void _add_class(
        self, Py_ssize_t own, Py_ssize_t first, Py_ssize_t count, const double* values,
        Py_ssize_t start, Py_ssize_t height,
    ) noexcept nogil:
        """Add some support vectors of one class to each pair that the class is in."""
        cdef Py_ssize_t k, pair, r = 0, n_classes = self.weights.shape[0] + 1
        cdef bint whole
        while r < height:
            whole = r + TILE_ROWS <= height
            for k in range(n_classes - 1):
                pair = _pair(k, own, n_classes) if k < own else _pair(own, k + 1, n_classes)
                if whole:
                    _add_sums(
                        values + r * self.stride, self.stride, TILE_ROWS, &self.weights[k, first],
                        count, &self.out[start + r, pair], self.out.shape[1],
                    )
                else:
                    _add_sums(
                        values + r * self.stride, 0, 1, &self.weights[k, first],
                        count, &self.out[start + r, pair], 0,
                    )
            r += TILE_ROWS if whole else 1


def fill_decisions(Bank bank, Q, weights, counts, intercepts, out, int threads):
    """Write each pair's intercept plus its weighted kernel values.

    The bank holds the support vectors, `counts` of each class in turn. `weights` has a row for
    each of the other classes. One row of weights with one class of vectors is a single sum.
    """
    cdef _Decisions loop = _Decisions()
    loop.bank, loop.Q, loop.weights, loop.counts, loop.out = bank, Rows(Q), weights, counts, out
    loop.intercepts, loop.stride = intercepts, max(bank.least_strip, 256)
    # A class's few support vectors would not repay a vector's sum.
    loop.by_pairs = len(counts) > 2 and bank.count < 6 * len(counts)
    if loop.by_pairs:
        loop.stride = round_up(max(bank.count, 256), bank.least_strip)
    cdef Py_ssize_t share = round_up(1 + loop.Q.count // (2 * threads), TILE_ROWS)
    loop.height = min(share, BLOCK_ROWS if loop.stride == 256 else TILE_ROWS)
    loop.reserve(threads, bank.work_bytes + 8 * loop.height * loop.stride)
    loop.execute(loop.Q.count, loop.height, threads)


cdef class _Votes(Loop):
    cdef const double[:, ::1] decisions
    cdef double[:, ::1] out
    cdef bint graded

    cdef void run(self, Py_ssize_t start, Py_ssize_t stop, int thread) noexcept nogil:
        cdef Py_ssize_t row, a, b, n_classes = self.out.shape[1]
        cdef double* margins = <double*>self.scratch(thread)
        cdef double* votes
        cdef const double* decision
        # As in scikit-learn, scores and labels settle a decision of 0 differently.
        cdef double margin, least = 0 if self.graded else nextafter(0, 1)
        cdef Py_ssize_t wins
        for row in range(start, stop):
            votes, decision = &self.out[row, 0], &self.decisions[row, 0]
            memset(votes, 0, 8 * n_classes)
            memset(margins, 0, 8 * n_classes)
            for a in range(n_classes):
                wins, margin = 0, margins[a]
                for b in range(a + 1, n_classes):
                    wins += decision[b - a - 1] >= least
                    votes[b] += 0. if decision[b - a - 1] >= least else 1.
                votes[a] += wins
                if self.graded:
                    for b in range(a + 1, n_classes):
                        margin += decision[b - a - 1]
                        margins[b] -= decision[b - a - 1]
                    votes[a] += margin / (3 * (fabs(margin) + 1))
                decision += n_classes - a - 1


def count_votes(decisions, out, bint graded, int threads):
    """Write each class's wins. If `graded`, add its summed decisions, squashed to within 1/3."""
    cdef _Votes loop = _Votes()
    loop.decisions, loop.out, loop.graded = decisions, out, graded
    loop.reserve(threads, 8 * loop.out.shape[1])
    loop.execute(loop.out.shape[0], 1 + (1 << 14) // loop.decisions.shape[1], threads)
