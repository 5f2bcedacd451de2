"""The first conjunction of tests that each row passes, found for 64 rows at a time as a bitset."""

cimport cython
from libc.stdint cimport uint64_t

from fastml._kernels.loop cimport Loop
from fastml._kernels.rows cimport Rows, value_at
from simd.scalars cimport lowest_of_64
from simd.vector cimport D_LANES, d_at_most, d_load, d_splat, vd


cdef packed struct Test:
    Py_ssize_t place  # of its column, among the features
    double low, high
    Py_ssize_t negated


cdef inline uint64_t _passing(const Test* test, const double* block, int count) noexcept nogil:
    cdef const double* values = block + 64 * test.place
    cdef vd low = d_splat(test.low), high = d_splat(test.high), x
    cdef uint64_t bits = 0
    cdef int i
    for i in range((count + D_LANES - 1) // D_LANES):
        x = d_load(values + i * D_LANES)
        bits |= <uint64_t>(d_at_most(low, x) & d_at_most(x, high)) << (i * D_LANES)
    return bits ^ -<uint64_t>test.negated


@cython.final
cdef class _Matching(Loop):
    cdef Rows X
    cdef const Py_ssize_t[::1] features, ends
    cdef const Test* tests
    cdef Py_ssize_t[::1] out

    cdef void run(self, Py_ssize_t start, Py_ssize_t stop, int thread) noexcept nogil:
        cdef double* block = <double*>self.scratch(thread)
        cdef Py_ssize_t i, j, first, count
        while start < stop:
            count = min(64, stop - start)
            for j in range(self.features.shape[0]):
                first = start * self.X.width + self.features[j]
                for i in range(count):
                    block[64 * j + i] = value_at(self.X, first + i * self.X.width)
            self._match(block, count, &self.out[start])
            start += count

    cdef void _match(self, const double* block, int count, Py_ssize_t* out) noexcept nogil:
        cdef uint64_t rows, waiting = ~0ULL >> (64 - count)
        cdef Py_ssize_t i, rule = 0, test = 0, n_rules = self.ends.shape[0]
        for i in range(count):
            out[i] = n_rules
        while waiting and rule < n_rules:
            rows = waiting
            while rows and test < self.ends[rule]:
                if count == 64:  # a constant count unrolls
                    rows &= _passing(self.tests + test, block, 64)
                else:
                    rows &= _passing(self.tests + test, block, count)
                test += 1
            waiting &= ~rows
            while rows:
                out[lowest_of_64(rows)] = rule
                rows &= rows - 1
            test = self.ends[rule]
            rule += 1


def fill_first_matches(
    X,
    const Py_ssize_t[::1] features,
    const unsigned char[::1] tests,
    const Py_ssize_t[::1] ends,
    Py_ssize_t[::1] out,
    int threads,
):
    """`tests` are the bytes of `Test` records. A row that passes no conjunction gets len(ends)."""
    cdef _Matching loop = _Matching()
    loop.X, loop.features, loop.ends, loop.out = Rows(X), features, ends, out
    loop.tests = <const Test*>&tests[0] if len(tests) else NULL
    loop.reserve(threads, 64 * features.shape[0] * sizeof(double))
    loop.execute(loop.X.count, 1024, threads)
