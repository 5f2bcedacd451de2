"""Blocks of distances between sparse rows."""

from libc.math cimport sqrt

from distance.terms cimport (
    ABSOLUTE,
    CANCELLATION,
    MAXIMUM,
    PRODUCT,
    SQUARE,
    Term,
    cosine_distance,
    inverse_norm,
    scalar_term,
)
from fastml._kernels.loop cimport Loop
from fastml._kernels.rows cimport Rows, value_at


cdef double _merged(
    Term term, double power, Rows Q, Py_ssize_t query, Rows X, Py_ssize_t row
) noexcept nogil:
    """The exact reduced distance, from one walk along both rows."""
    cdef Py_ssize_t a = Q.starts[query], a_stop = Q.starts[query + 1]
    cdef Py_ssize_t b = X.starts[row], b_stop = X.starts[row + 1]
    cdef double total = 0, part
    cdef bint in_query, in_row
    while a < a_stop or b < b_stop:
        in_query = b == b_stop or (a < a_stop and Q.columns[a] <= X.columns[b])
        in_row = a == a_stop or (b < b_stop and X.columns[b] <= Q.columns[a])
        part = scalar_term(
            term, power, (value_at(Q, a) if in_query else 0) - (value_at(X, b) if in_row else 0)
        )
        total = max(total, part) if term == MAXIMUM else total + part
        a += in_query
        b += in_row
    return total


cdef double _norm(Term term, double power, Rows X, Py_ssize_t row) noexcept nogil:
    cdef double total = 0
    cdef Py_ssize_t entry
    for entry in range(X.starts[row], X.starts[row + 1]):
        total += scalar_term(term, power, value_at(X, entry))
    return inverse_norm(total) if term == PRODUCT else total


cdef inline void _add_shared(
    Term term, double power, Rows Q, Py_ssize_t query, Rows by_column, double* shared
) noexcept nogil:
    """Add f(q) + f(x) - f(q - x), or q x, for each column that both rows store."""
    cdef Py_ssize_t a, b
    cdef const int* rows = by_column.columns
    cdef double q, x, alone
    for a in range(Q.starts[query], Q.starts[query + 1]):
        q = value_at(Q, a)
        alone = scalar_term(term, power, q)
        for b in range(by_column.starts[Q.columns[a]], by_column.starts[Q.columns[a] + 1]):
            x = value_at(by_column, b)
            if term == PRODUCT:
                shared[rows[b]] += q * x
            else:
                shared[rows[b]] += (
                    alone + scalar_term(term, power, x) - scalar_term(term, power, q - x)
                )


cdef class _Block(Loop):
    cdef Rows Q, X, by_column, out
    cdef Term term
    cdef double power
    cdef bint root
    cdef const double[::1] norms

    cdef void measure(self, Py_ssize_t query, double* sums) noexcept nogil:
        # A distance is what each row has alone, less a correction where their columns meet.
        cdef Py_ssize_t row, count = self.X.count
        cdef const double* norms = &self.norms[0]
        cdef double both, norm = _norm(self.term, self.power, self.Q, query)
        cdef double times = 2 if self.term == SQUARE else 1
        for row in range(count):
            sums[row] = 0
        if self.term == PRODUCT or self.term == SQUARE:
            _add_shared(PRODUCT, 0, self.Q, query, self.by_column, sums)
        elif self.term == ABSOLUTE:
            _add_shared(ABSOLUTE, 0, self.Q, query, self.by_column, sums)
        elif self.term != MAXIMUM:
            _add_shared(self.term, self.power, self.Q, query, self.by_column, sums)
        if self.term == PRODUCT:
            for row in range(count):
                sums[row] = cosine_distance(sums[row], norm * norms[row])
            return
        for row in range(count):
            both = norm + norms[row]
            sums[row] = both - times * sums[row]
            if self.term == MAXIMUM or not sums[row] * CANCELLATION >= both:
                sums[row] = _merged(self.term, self.power, self.Q, query, self.X, row)

    cdef void run(self, Py_ssize_t start, Py_ssize_t stop, int thread) noexcept nogil:
        cdef Py_ssize_t query, row, count = self.X.count
        cdef double* sums = <double*>self.scratch(thread)
        cdef float* floats
        for query in range(start, stop):
            if not self.out.single:
                sums = <double*>self.out.doubles + query * count
            self.measure(query, sums)
            if self.root:
                for row in range(count):
                    sums[row] = sqrt(sums[row])
            if self.out.single:
                floats = <float*>self.out.floats + query * count
                for row in range(count):
                    floats[row] = <float>sums[row]


def fill_norms(X, Term term, double power, double[::1] out):
    """Write each row's reduced distance from zero, or its inverse norm for PRODUCT."""
    cdef Rows rows = Rows(X)
    cdef Py_ssize_t row
    for row in range(rows.count):
        out[row] = _norm(term, power, rows, row)


def fill_block(
    Q, X, by_column, const double[::1] norms, out, Term term, double power, bint root, int threads
):
    """As `dense.fill_tiles`. `by_column` is X's transpose, and `norms` is from `fill_norms`."""
    cdef _Block loop = _Block()
    loop.Q, loop.X, loop.by_column, loop.out = Rows(Q), Rows(X), Rows(by_column), Rows(out)
    loop.norms, loop.term, loop.power, loop.root = norms, term, power, root
    loop.reserve(threads, 8 * loop.X.count * loop.out.single)
    loop.execute(loop.Q.count, 1 + 8192 // loop.X.count, threads)
