"""Each cluster's weight, mean and scatter, kept up to date from the rows that change cluster.

One thread takes all of a cluster's changes, in row order, so the sums do not depend on the thread
count and no thread needs its own copy of them. Sums are centred on the cluster's mean.
"""

from cython cimport floating
from libc.string cimport memset

from distance.terms cimport PRODUCT, SQUARE, pair_sum
from fastml._kernels.loop cimport Loop, carve
from fastml._kernels.rows cimport Rows, rows_for, value_at
from simd.prefetching cimport prefetch_row
from simd.vector cimport (
    D_LANES,
    F_LANES,
    d_load,
    d_madd,
    d_splat,
    d_store,
    d_sum,
    d_widen,
    i_less,
    i_load,
    lowest_bit,
    vd,
)

import numpy as np


cdef enum:
    SEGMENT = 1 << 14

cdef struct Totals:
    double count, weight, scatter
    # The most that the sums have held since they were empty, which bounds their rounding.
    double peak_weight, peak_scatter


cdef inline double _add_row(
    const floating* row, const double* mean, double weight, Py_ssize_t width, double* sums
) noexcept nogil:
    cdef vd gap, squares = d_splat(0)
    cdef Py_ssize_t j = 0
    cdef double total = 0, offset
    if width >= D_LANES:
        while j + D_LANES <= width:
            gap = d_widen(row + j) - d_load(mean + j)
            d_store(sums + j, d_madd(gap, d_splat(weight), d_load(sums + j)))
            squares = d_madd(gap, gap, squares)
            j += D_LANES
        total = d_sum(squares)
    while j < width:
        offset = row[j] - mean[j]
        sums[j] += weight * offset
        total += offset * offset
        j += 1
    return total


cdef class _Changes(Loop):
    """The rows of a batch that change cluster, sorted by cluster within each segment.

    A change is twice the row's offset, plus one if it leaves the cluster.
    """

    cdef Py_ssize_t k, size
    cdef int threads
    cdef int* old
    cdef const int* new
    cdef int* edges
    cdef unsigned short* entries

    def __init__(self, Py_ssize_t k, Py_ssize_t batch, int threads):
        self.k, self.threads = k, threads
        self.edges = <int*>self.allocate(4 * (k + 2) * (1 + batch // SEGMENT))
        self.entries = <unsigned short*>self.allocate(4 * batch)
        self.reserve(threads, 4 * (min(batch, <Py_ssize_t>SEGMENT) + 1))

    cdef Py_ssize_t find(self, int* old, const int* new, Py_ssize_t size) except -1:
        """Bring `old` up to date, and return the number of changes."""
        cdef Py_ssize_t segment, count = 0
        self.old, self.new, self.size = old, new, size
        self.execute(size, SEGMENT, self.threads)
        for segment in range((size + SEGMENT - 1) // SEGMENT):
            count += self.edges[segment * (self.k + 2) + self.k]
        return count

    cdef void run(self, Py_ssize_t start, Py_ssize_t stop, int thread) noexcept nogil:
        cdef Py_ssize_t i, row, c, count = 0, size = stop - start
        cdef int* edges = self.edges + start // SEGMENT * (self.k + 2)
        cdef unsigned short* entries = self.entries + 2 * start
        cdef int* moved = <int*>self.scratch(thread)
        cdef int* old = self.old + start
        cdef const int* new = self.new + start
        cdef unsigned differing
        for i from 0 <= i <= size - F_LANES by F_LANES:
            differing = i_less(i_load(old + i), i_load(new + i))
            differing |= i_less(i_load(new + i), i_load(old + i))
            while differing:
                moved[count] = <int>i + lowest_bit(differing)
                count += 1
                differing &= differing - 1
        for row in range(size - size % F_LANES, size):
            moved[count] = <int>row
            count += old[row] != new[row]
        memset(edges, 0, 4 * (self.k + 2))
        for i in range(count):
            edges[new[moved[i]] + 2] += 1
            if old[moved[i]] >= 0:
                edges[old[moved[i]] + 2] += 1
        for c in range(self.k):
            edges[c + 2] += edges[c + 1]
        for i in range(count):
            row = moved[i]
            entries[edges[new[row] + 1]] = <unsigned short>(2 * row)
            edges[new[row] + 1] += 1
            if old[row] >= 0:
                entries[edges[old[row] + 1]] = <unsigned short>(2 * row + 1)
                edges[old[row] + 1] += 1
            old[row] = new[row]

    cdef Py_ssize_t list_of(self, Py_ssize_t c, int* changes) noexcept nogil:
        """Write one cluster's changes in row order, and return their number."""
        cdef Py_ssize_t start, i, count = 0
        cdef const int* edges = self.edges + c
        for start from 0 <= start < self.size by SEGMENT:
            for i in range(edges[0], edges[1]):
                changes[count] = <int>(2 * start + self.entries[2 * start + i])
                count += 1
            edges += self.k + 2
        return count


cdef class Moments(Loop):
    """The moments of k clusters, at first empty. An empty cluster keeps its last mean.

    `counts` has the number of rows of non-zero weight in each cluster, and `weights` their weight.
    Writing to these and to `means` resumes a running mean.
    """

    cdef readonly object means, counts, weights
    cdef double[:, ::1] _means, _totals
    cdef double* residuals  # sum of w (x - mean): zero, but for the rounding of the mean
    cdef Rows X
    cdef const double* row_weights
    cdef _Changes changes
    cdef tuple sized_for
    cdef Py_ssize_t first

    def __init__(self, centres):
        self._means = self.means = np.array(centres, np.float64, order="C")
        self._totals = totals = np.zeros((len(centres), sizeof(Totals) // sizeof(double)))
        self.counts, self.weights = totals[:, 0], totals[:, 1]
        self.residuals = <double*>self.allocate(self.means.nbytes)

    def move(self, X, const double[::1] weights, int[::1] old, const int[::1] new, int threads):
        """Move rows from cluster `old`, or -1 for none, to cluster `new`, and update `old`."""
        self.X, self.row_weights = Rows(X), NULL
        if weights is not None:
            self.row_weights = &weights[0]
        cdef Py_ssize_t first, count, k = self._means.shape[0]
        cdef Py_ssize_t batch = min(rows_for(self.X, 1 << 25, 1), 16 * SEGMENT, self.X.count)
        if self.changes is None or (batch, threads) != self.sized_for:
            self.changes, self.sized_for = _Changes(k, batch, threads), (batch, threads)
            self._buffers[1:] = []
            self.reserve(threads, 16 * self.X.width + 4 * batch)
        for first from 0 <= first < self.X.count by batch:
            self.first = first
            count = self.changes.find(&old[first], &new[first], min(batch, self.X.count - first))
            if count:
                work = count * (8 + self.X.size // self.X.count) + k * self.X.width
                self.execute(k, 1 + k // 64, threads if work > 8192 else 1)
        self.X = None

    cdef void run(self, Py_ssize_t start, Py_ssize_t stop, int thread) noexcept nogil:
        cdef char* memory = <char*>self.scratch(thread)
        cdef double* sums = <double*>carve(&memory, 16 * self.X.width)
        cdef Py_ssize_t c, count
        for c in range(start, stop):
            count = self.changes.list_of(c, <int*>memory)
            if count:
                self.update(c, <int*>memory, count, sums)

    cdef void update(
        self, Py_ssize_t c, const int* changes, Py_ssize_t count, double* sums
    ) noexcept nogil:
        cdef Py_ssize_t i, j, row, entry, width = self.X.width
        cdef double* stored = sums + width  # the weight of the rows that store each column
        cdef double* mean = &self._means[c, 0]
        cdef double* residual = self.residuals + c * width
        cdef Totals totals = (<Totals*>&self._totals[c, 0])[0]
        cdef double weight, sign, squares, gap, added = 0, gross = totals.scatter
        memset(sums, 0, 8 * width)
        if self.X.sparse:
            memset(stored, 0, 8 * width)
        for i in range(count):
            prefetch_row(self.X, self.first + changes[min(i + 12, count - 1)] // 2, 512)
            row, sign = self.first + changes[i] // 2, 1 - 2 * (changes[i] & 1)
            weight = sign * self.row_weights[row] if self.row_weights else sign
            if self.X.sparse:
                squares = 0
                for entry in range(self.X.starts[row], self.X.starts[row + 1]):
                    j = self.X.columns[entry]
                    gap = value_at(self.X, entry) - mean[j]
                    sums[j] += weight * gap
                    stored[j] += weight
                    squares += gap * gap
            elif self.X.single:
                squares = _add_row(self.X.floats + row * width, mean, weight, width, sums)
            else:
                squares = _add_row(self.X.doubles + row * width, mean, weight, width, sums)
            totals.count += sign * (weight != 0)
            totals.scatter += weight * squares
            totals.peak_weight = max(totals.peak_weight, sign * weight)
            gross += sign * weight * squares
            added += weight
        if self.X.sparse:
            for j in range(width):
                stored[j] = (added - stored[j]) * mean[j]
                sums[j] -= stored[j]
            totals.scatter += pair_sum(PRODUCT, stored, mean, width)
        totals.weight += added
        totals.peak_weight = max(totals.peak_weight, totals.weight)
        totals.peak_scatter = max(totals.peak_scatter, gross, totals.scatter)
        if totals.count == 0:
            memset(&totals, 0, sizeof(Totals))
            memset(residual, 0, 8 * width)
        elif totals.weight > 0:
            for j in range(width):
                sums[j] += residual[j]
                stored[j] = (mean[j] + sums[j] / totals.weight) - mean[j]
                mean[j] += stored[j]
                residual[j] = sums[j] - totals.weight * stored[j]
                sums[j] += residual[j]
            totals.scatter -= pair_sum(PRODUCT, stored, sums, width)
        (<Totals*>&self._totals[c, 0])[0] = totals

    def clear_inexact(self):
        """Empty the clusters whose sums have mostly cancelled, and return their numbers."""
        cdef Totals* totals
        cdef Py_ssize_t c, width = self._means.shape[1]
        cleared = []
        for c in range(self._means.shape[0]):
            totals = <Totals*>&self._totals[c, 0]
            if min(totals.scatter - 1e-5 * totals.peak_scatter,
                   totals.weight - 1e-5 * totals.peak_weight) < 0:
                memset(totals, 0, sizeof(Totals))
                memset(self.residuals + c * width, 0, 8 * width)
                cleared.append(c)
        return cleared

    def cost(self, const double[:, ::1] centres):
        """The weighted sum of squared distances from each cluster's rows to its given centre."""
        cdef Py_ssize_t c, width = self._means.shape[1]
        cdef const double* mean
        cdef const double* centre
        cdef Totals* totals
        cdef double total = 0
        for c in range(self._means.shape[0]):
            mean, centre, totals = &self._means[c, 0], &centres[c, 0], <Totals*>&self._totals[c, 0]
            total += totals.scatter + totals.weight * pair_sum(SQUARE, mean, centre, width)
            total += 2 * _gap_product(mean, centre, self.residuals + c * width, width)
        return max(total, 0.0)

    def shift(self, const double[:, ::1] centres):
        """The sum of squared distances from the means to the given centres."""
        return pair_sum(SQUARE, &self._means[0, 0], &centres[0, 0], <Py_ssize_t>self.means.size)


cdef inline double _gap_product(
    const double* a, const double* b, const double* c, Py_ssize_t width
) noexcept nogil:
    """(a - b) . c"""
    cdef vd lanes = d_splat(0)
    cdef Py_ssize_t j = 0
    cdef double total
    while j + D_LANES <= width:
        lanes = d_madd(d_load(a + j) - d_load(b + j), d_load(c + j), lanes)
        j += D_LANES
    total = d_sum(lanes)
    for j in range(j, width):
        total += (a[j] - b[j]) * c[j]
    return total
