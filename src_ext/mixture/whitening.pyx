"""The inverse Cholesky factors of many covariance matrices, one to a thread."""

from libc.math cimport INFINITY, sqrt

from fastml._kernels.loop cimport Loop
from simd.vector cimport D_LANES, d_load, d_load_first, d_madd, d_splat, d_sum, vd


# A pivot below this share of its variance is mostly rounding error.
cdef double LEAST_PIVOT = 2.0 ** -46


cdef inline double _dot(const double* a, const double* b, Py_ssize_t count) noexcept nogil:
    cdef vd even = d_splat(0), odd = d_splat(0)
    cdef Py_ssize_t j = 0
    cdef int rest
    while j + 2 * D_LANES <= count:
        even = d_madd(d_load(a + j), d_load(b + j), even)
        odd = d_madd(d_load(a + j + D_LANES), d_load(b + j + D_LANES), odd)
        j += 2 * D_LANES
    while j < count:
        rest = min(count - j, <Py_ssize_t>D_LANES)
        even = d_madd(d_load_first(a + j, rest), d_load_first(b + j, rest), even)
        j += D_LANES
    return d_sum(even + odd)


cdef class _Whiteners(Loop):
    cdef const double[:, :, ::1] covariances
    cdef double[:, :, ::1] out
    cdef double[::1] lifts

    cdef void run(self, Py_ssize_t c, Py_ssize_t _stop, int thread) noexcept nogil:
        cdef double lift = 0
        while not self.factor(c, lift, thread):
            lift = 16 * lift if lift else 16 * LEAST_PIVOT
            if lift > 1 or self.interrupted(thread):
                self.lifts[c] = INFINITY
                return
        self.lifts[c] = lift
        self.invert(&self.out[c, 0, 0], thread)

    cdef bint factor(self, Py_ssize_t c, double lift, int thread) noexcept nogil:
        """Write the Cholesky factor, with the reciprocals of its diagonal, if it can be trusted."""
        cdef Py_ssize_t i, j, width = self.out.shape[1]
        cdef double* lower = &self.out[c, 0, 0]
        cdef double* row
        cdef const double* given
        cdef double pivot
        for i in range(width):
            row, given = lower + i * width, &self.covariances[c, i, 0]
            for j in range(i):
                row[j] = (given[j] - _dot(row, lower + j * width, j)) * lower[j * width + j]
            pivot = given[i] * (1 + lift) - _dot(row, row, i)
            if not pivot > LEAST_PIVOT * given[i] or (i > 64 and self.interrupted(thread)):
                return False
            row[i] = 1 / sqrt(pivot)
        return True

    cdef void invert(self, double* lower, int thread) noexcept nogil:
        """In place: each row of the inverse is a combination of those above it."""
        cdef Py_ssize_t i, j, m, width = self.out.shape[1]
        cdef double* row
        cdef double factor
        for i in range(width):
            if i > 64 and self.interrupted(thread):
                return
            row = lower + i * width
            for m in range(i):
                factor, row[m] = -row[m] * row[i], 0
                for j in range(m + 1):
                    row[j] += factor * lower[m * width + j]


def fill_whiteners(covariances, out, lifts, int threads):
    """Write to the lower triangles of `out` each W with ``W @ covariance @ W.T`` the identity.

    A matrix that rounding has left singular has its diagonal raised by the share in `lifts`, which
    is infinite where none helps.
    """
    cdef _Whiteners loop = _Whiteners()
    loop.covariances, loop.out, loop.lifts = covariances, out, lifts
    loop.execute(len(out), 1, threads)
