# The distances between all clusters, in one pass over the pairs of their rows.

from fastml._kernels.loop cimport Loop
from hierarchy.membership cimport Members, gather, members_of, to_rows
from simd.vector cimport D_LANES


cdef class _Summaries(Loop):
    cdef Members members
    cdef double[::1] values
    cdef const Py_ssize_t[::1] offsets
    cdef Py_ssize_t first

    cdef void run(self, Py_ssize_t task, Py_ssize_t _stop, int thread) noexcept nogil:
        cdef Members members = self.members
        cdef const Py_ssize_t* starts = members.starts
        cdef Py_ssize_t cluster = self.first + task, count = self.offsets.shape[0], row, other
        cdef double* distances = <double*>self.scratch(thread)
        cdef bint large = starts[cluster + 1] - starts[cluster] > 256
        for row from starts[cluster + 1] // D_LANES * D_LANES <= row < starts[count] by 4 * D_LANES:
            to_rows(&members, cluster, row, 4, distances + row)
            if large and self.interrupted(thread):
                return
        for other in range(cluster + 1, count):
            row = starts[other]
            self.values[self.offsets[cluster] + other] = gather(
                &members, 0, distances + row, row, starts[other + 1] - row
            )


def fill_between(tuple members, Py_ssize_t first, Py_ssize_t stop, values, offsets, int threads):
    """Fill some rows of a `Triangle`'s values. `members` has the arguments of `members_of`."""
    cdef _Summaries loop = _Summaries()
    loop.members = members_of(members[0], members[1], members[2], members[3])
    loop.values, loop.offsets, loop.first = values, offsets, first
    loop.reserve(threads, 8 * loop.members.stride)
    loop.execute(stop - first, 1, threads)
