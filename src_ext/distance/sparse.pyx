"""Blocks of distances from sparse queries, to sparse rows or dense ones."""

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
    pair_sum,
    scalar_term,
)
from fastml._kernels.loop cimport Loop
from fastml._kernels.rows cimport Rows, column_at, row_start, value_at
from simd.prefetching cimport prefetch_row


cdef double _merged(
    Term term, double power, Rows Q, Py_ssize_t query, Rows X, Py_ssize_t row
) noexcept nogil:
    """The exact reduced distance, from one walk along both rows."""
    cdef Py_ssize_t a = Q.starts[query], a_stop = Q.starts[query + 1]
    cdef Py_ssize_t b = row_start(X, row), b_stop = row_start(X, row + 1)
    cdef double total = 0, part
    cdef bint in_query, in_row
    while a < a_stop or b < b_stop:
        in_query = b == b_stop or (a < a_stop and Q.columns[a] <= column_at(X, row, b))
        in_row = a == a_stop or (b < b_stop and column_at(X, row, b) <= Q.columns[a])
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
    cdef Py_ssize_t start = row_start(X, row), stop = row_start(X, row + 1)
    if (term == SQUARE or term == PRODUCT) and not X.single:
        total = pair_sum(PRODUCT, X.doubles + start, X.doubles + start, stop - start)
    else:
        for entry in range(start, stop):
            total += scalar_term(term, power, value_at(X, entry))
    return inverse_norm(total) if term == PRODUCT else total


cdef inline double _shared(
    Term term, double power, double q, double alone, double x
) noexcept nogil:
    if term == PRODUCT:
        return q * x
    return alone + scalar_term(term, power, x) - scalar_term(term, power, q - x)


cdef inline void _add_shared(
    Term term, double power, Rows Q, Py_ssize_t query, Rows X, Rows by_column, double* shared
) noexcept nogil:
    """Add f(q) + f(x) - f(q - x), or q x, for each column that both rows store."""
    cdef Py_ssize_t a, b, column, count = X.count, last = Q.starts[query + 1] - 1
    cdef const double* values
    cdef double q, alone
    for a in range(Q.starts[query], last + 1):
        q, column = value_at(Q, a), Q.columns[a]
        alone = scalar_term(term, power, q)
        if by_column is None:
            for b in range(count):
                shared[b] += _shared(term, power, q, alone, value_at(X, b * X.width + column))
        elif by_column.sparse:
            for b in range(by_column.starts[column], by_column.starts[column + 1]):
                shared[by_column.columns[b]] += _shared(
                    term, power, q, alone, value_at(by_column, b)
                )
        else:
            prefetch_row(by_column, Q.columns[min(a + 4, last)], 256)
            values = by_column.doubles + column * count
            for b in range(count):
                shared[b] += _shared(term, power, q, alone, values[b])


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
            _add_shared(PRODUCT, 0, self.Q, query, self.X, self.by_column, sums)
        elif self.term == ABSOLUTE:
            _add_shared(ABSOLUTE, 0, self.Q, query, self.X, self.by_column, sums)
        elif self.term != MAXIMUM:
            _add_shared(self.term, self.power, self.Q, query, self.X, self.by_column, sums)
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
    """As `dense.fill_tiles`, with `norms` from `fill_norms`.

    `by_column` is X's transpose. For dense X it is float64, or None to read X with a stride.
    """
    cdef _Block loop = _Block()
    loop.Q, loop.X, loop.out = Rows(Q), Rows(X), Rows(out)
    loop.by_column = None if by_column is None else Rows(by_column)
    loop.norms, loop.term, loop.power, loop.root = norms, term, power, root
    loop.reserve(threads, 8 * loop.X.count * loop.out.single)
    loop.execute(loop.Q.count, 1 + 8192 // (loop.X.count + 64), threads)
