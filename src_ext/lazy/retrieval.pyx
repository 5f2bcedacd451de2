"""The cases nearest to each query, under a sum of capped differences."""

from fastml._kernels.loop cimport Loop, carve
from fastml._kernels.matches cimport Matches, offer, reach
from fastml._kernels.rows cimport Rows, read_row
from lazy.boxed cimport TILE, Tiled, column_of, measure_boxes, measure_tile, next_within, read_tiles
from simd.vector cimport D_LANES, d_at_most, d_load, d_splat, lowest_bit


cdef class _Retrieval(Loop):
    cdef Tiled cases
    cdef Rows Q
    cdef Matches matches

    cdef void run(self, Py_ssize_t start, Py_ssize_t stop, int thread) noexcept nogil:
        cdef char* memory = <char*>self.scratch(thread)
        cdef double* values = <double*>carve(&memory, 8 * self.cases.width)
        cdef double* bounds = <double*>memory
        cdef Py_ssize_t query, nearest
        for query in range(start, stop):
            read_row(self.Q, query, values)
            # The tiles after the nearest hold cases like its own, which soon shorten the reach.
            nearest = measure_boxes(&self.cases, values, True, bounds)
            self._search(query, values, bounds, nearest, self.cases.tiles)
            self._search(query, values, bounds, 0, nearest)

    cdef void _search(
        self, Py_ssize_t query, const double* values, const double* bounds,
        Py_ssize_t tile, Py_ssize_t stop,
    ) noexcept nogil:
        cdef double distances[TILE]
        cdef const double* numbers
        cdef Py_ssize_t first, row
        cdef unsigned found
        while True:
            tile = next_within(&self.cases, bounds, tile, reach(self.matches, query))
            if tile >= stop:
                return
            measure_tile(&self.cases, tile, values, True, distances)
            numbers = column_of(&self.cases, tile, self.cases.width)
            for first from 0 <= first < TILE by D_LANES:
                # No case is as far as 2, and the padding is farther.
                found = d_at_most(
                    d_load(distances + first), d_splat(min(reach(self.matches, query), 2))
                )
                while found:
                    row, found = first + lowest_bit(found), found & (found - 1)
                    offer(self.matches, query, distances[row], <Py_ssize_t>numbers[row])
            tile += 1


def offer_cases(
    tiles, Q, const double[::1] scales, const double[::1] caps, Matches matches, int threads
):
    """The column after the fields holds the cases' numbers. The caps sum to 1."""
    cdef _Retrieval loop = _Retrieval()
    loop.cases, loop.Q, loop.matches = read_tiles(tiles), Rows(Q), matches
    loop.cases.scales, loop.cases.caps = &scales[0], &caps[0]
    loop.reserve(threads, 8 * (loop.cases.width + loop.cases.tiles + 2 * D_LANES))
    loop.execute(loop.Q.count, 1 + (1 << 22) // (loop.cases.count * loop.cases.columns), threads)
