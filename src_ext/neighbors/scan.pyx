"""Pick the matches out of distances that are already computed."""

from fastml._kernels.loop cimport Loop
from fastml._kernels.matches cimport Matches, offer, reach
from fastml._kernels.rows cimport Rows, row_start, rows_for, value_at
from simd.vector cimport D_LANES, d_at_most, d_load, d_splat, lowest_bit


cdef class _Offer(Loop):
    cdef Rows block
    cdef Matches matches
    cdef Py_ssize_t first_query, first_row

    cdef void run(self, Py_ssize_t start, Py_ssize_t stop, int thread) noexcept nogil:
        cdef Py_ssize_t i, query, begin, entry, end, at
        cdef const double* values = self.block.doubles
        cdef bint sparse = self.block.sparse, by_vectors = not (sparse or self.block.single)
        cdef unsigned near
        for i in range(start, stop):
            query = self.first_query + i
            entry = begin = row_start(self.block, i)
            end = row_start(self.block, i + 1)
            while by_vectors and entry + D_LANES <= end:
                near = d_at_most(d_load(values + entry), d_splat(reach(self.matches, query)))
                while near:
                    at = entry + lowest_bit(near)
                    offer(self.matches, query, values[at], self.first_row + at - begin)
                    near &= near - 1
                entry += D_LANES
            for at in range(entry, end):
                if value_at(self.block, at) <= reach(self.matches, query):
                    offer(
                        self.matches, query, value_at(self.block, at),
                        self.first_row + (self.block.columns[at] if sparse else at - begin),
                    )


def offer_block(block, Py_ssize_t first_query, Py_ssize_t first_row, Matches matches, int threads):
    """Offer every entry of a dense block, or every stored entry of a sparse one."""
    cdef _Offer loop = _Offer()
    loop.block, loop.matches = Rows(block), matches
    loop.first_query, loop.first_row = first_query, first_row
    loop.execute(loop.block.count, rows_for(loop.block, 1 << 14, 1), threads)
