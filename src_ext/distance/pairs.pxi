# Distances between dense rows, a pair at a time.

from distance.terms cimport PRODUCT, SQUARE, cosine_distance, inverse_norm, pair_sum, row_sum
from fastml._kernels.loop cimport Loop, carve
from fastml._kernels.rows cimport Rows, read_row, rows_for


cdef class _Pairs(Loop):
    cdef Rows Q, X
    cdef bint cosine
    cdef double[:, ::1] out

    cdef void run(self, Py_ssize_t start, Py_ssize_t stop, int thread) noexcept nogil:
        cdef Py_ssize_t query, row, width = self.X.width
        cdef char* memory = <char*>self.scratch(thread)
        cdef double* point = <double*>carve(&memory, 8 * width)
        cdef double* norms = <double*>memory
        cdef double* out
        cdef double norm
        if self.cosine:
            for row in range(start, stop):
                read_row(self.X, row, point)
                norms[row - start] = inverse_norm(pair_sum(PRODUCT, point, point, width))
        for query in range(self.Q.count):
            read_row(self.Q, query, point)
            out = &self.out[query, 0]
            if self.cosine:
                norm = inverse_norm(pair_sum(PRODUCT, point, point, width))
                for row in range(start, stop):
                    out[row] = cosine_distance(
                        row_sum(PRODUCT, point, self.X, row), norm * norms[row - start]
                    )
            else:
                for row in range(start, stop):
                    out[row] = row_sum(SQUARE, point, self.X, row)


def fill_pairs(Q, X, double[:, ::1] out, bint cosine, int threads):
    """Write squared Euclidean or cosine distances, with the bits that the indexes give them.

    Nothing is packed, so this beats `fill_tiles` for a few queries and loses for many.
    """
    cdef _Pairs loop = _Pairs()
    loop.Q, loop.X, loop.out, loop.cosine = Rows(Q), Rows(X), out, cosine
    cdef Py_ssize_t chunk = min(rows_for(loop.X, 1 << 14, 1), loop.X.count)
    loop.reserve(threads, 8 * (loop.X.width + chunk))
    loop.execute(loop.X.count, chunk, threads)
