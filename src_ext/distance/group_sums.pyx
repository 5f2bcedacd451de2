"""Sums of a block of distances by the cluster of each column, or of each row."""

from fastml._kernels.loop cimport Loop
from simd.vector cimport D_LANES, d_load, d_splat, d_sum, vd


cdef enum:
    STRIP = 512


cdef class _Sums(Loop):
    cdef const double[:, ::1] block
    cdef const Py_ssize_t[::1] edges, groups
    cdef double[:, ::1] sums

    cdef void run(self, Py_ssize_t start, Py_ssize_t stop, int thread) noexcept nogil:
        cdef Py_ssize_t row, run, j, end
        cdef const double* values
        cdef vd lanes
        cdef double total
        for row in range(start, stop):
            values = &self.block[row, 0]
            for run in range(self.groups.shape[0]):
                j, end, total = self.edges[run], self.edges[run + 1], 0
                if end - j >= D_LANES:
                    lanes = d_splat(0)
                    while j + D_LANES <= end:
                        lanes = lanes + d_load(values + j)
                        j += D_LANES
                    total = d_sum(lanes)
                for j in range(j, end):
                    total += values[j]
                self.sums[row, self.groups[run]] += total


def add_runs(
    const double[:, ::1] block, const Py_ssize_t[::1] edges, const Py_ssize_t[::1] groups,
    double[:, ::1] sums, int threads,
):
    """Add ``block[:, edges[i]:edges[i + 1]].sum(axis=1)`` to ``sums[:, groups[i]]``, for each i."""
    cdef _Sums loop = _Sums()
    loop.block, loop.edges, loop.groups, loop.sums = block, edges, groups, sums
    loop.execute(block.shape[0], 1 + 32768 // block.shape[1], threads)


cdef class _ColumnSums(Loop):
    cdef const double[:, :] block
    cdef const Py_ssize_t[::1] groups
    cdef double[:, ::1] sums

    cdef void run(self, Py_ssize_t start, Py_ssize_t stop, int thread) noexcept nogil:
        cdef Py_ssize_t row, j, last = self.block.shape[0] - 1
        cdef const double* values
        cdef double totals[STRIP]
        for j in range(STRIP):
            totals[j] = 0
        for row in range(last + 1):
            values = &self.block[row, start]
            for j in range(stop - start):
                totals[j] += values[j]
            if row == last or self.groups[row + 1] != self.groups[row]:
                for j in range(stop - start):
                    self.sums[start + j, self.groups[row]] += totals[j]
                    totals[j] = 0


def add_columns(block, groups, sums, int threads):
    """Add ``block[i, j]`` to ``sums[j, groups[i]]``. Each of the block's rows is contiguous."""
    cdef _ColumnSums loop = _ColumnSums()
    loop.block, loop.groups, loop.sums = block, groups, sums
    loop.execute(loop.block.shape[1], min(1 + loop.block.shape[1] // threads, STRIP), threads)
