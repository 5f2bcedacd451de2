"""Which training rows a test covers, and the test of the highest FOIL gain.

A set of rows is a bitset. A column's values are levels: 0 is missing, and the rest are its
categories, or the spans between its thresholds. A test is a range of levels, or all but a range.
"""

cimport cython
from libc.math cimport log
from libc.stdint cimport uint8_t, uint16_t, uint64_t
from libc.string cimport memcpy, memset

from fastml._kernels.loop cimport Loop
from fastml._kernels.rows cimport Rows, value_at
from simd.scalars cimport count_of_64, lowest_of_64


cdef enum:
    MOST_BITSETS = 64  # levels in a column that has a bitset for each
    FEW_CATEGORIES = 32
    SEARCHES = 16  # that run side by side, so that their loads overlap

# A precision must rise by more than the rounding of fractional weights.
cdef double LEAST_RISE = 1 + 1e-9


cdef struct Column:
    uint16_t* levels  # of each row, padded to whole words
    uint64_t* bitsets  # [word, level], or NULL
    const double* edges  # the highest value of each span, or NULL for categories
    int n_levels


cdef struct Test:
    double gain
    int low, high
    bint negated


cdef struct Cover:
    const uint64_t* bits
    Py_ssize_t* words  # those that are not zero
    Py_ssize_t* firsts  # where each of those starts among the rows
    Py_ssize_t* rows
    Py_ssize_t n_words, n_rows


cdef inline uint64_t _in_range(const uint16_t* levels, int low, int high) noexcept nogil:
    """A bit for each of 64 levels. The product gathers the lowest bits of eight bytes."""
    cdef uint8_t flags[64]
    cdef uint64_t eight, bits = 0
    cdef int i
    for i in range(64):
        flags[i] = <uint16_t>(levels[i] - low) <= <uint16_t>(high - low)
    for i in range(8):
        memcpy(&eight, &flags[8 * i], 8)
        bits |= (eight * 0x0102040810204080ULL >> 56) << (8 * i)
    return bits


cdef inline void _find_spans(Column* column, const double* values, uint16_t* out) noexcept nogil:
    """The levels of `SEARCHES` numbers, by binary searches without branches."""
    cdef Py_ssize_t places[SEARCHES]
    cdef Py_ssize_t i, half, left = column.n_levels - 1
    memset(places, 0, sizeof(places))
    while left > 1:
        half = left // 2
        for i in range(SEARCHES):
            places[i] += half & -<Py_ssize_t>(column.edges[places[i] + half - 1] < values[i])
        left -= half
    for i in range(SEARCHES):
        out[i] = places[i] + 1 if values[i] == values[i] else 0


cdef inline bint _counts_by_words(const Column* column, const Cover* cover) noexcept nogil:
    return column.bitsets and cover.n_words * column.n_levels < 2 * cover.n_rows


@cython.final
cdef class _Encoding(Loop):
    cdef Rows X
    cdef Column* columns

    cdef void run(self, Py_ssize_t start, Py_ssize_t stop, int thread) noexcept nogil:
        cdef Py_ssize_t word, j
        for word in range(start, stop):
            for j in range(self.X.width):
                self._encode(self.columns + j, j, word)

    cdef void _encode(self, Column* column, Py_ssize_t j, Py_ssize_t word) noexcept nogil:
        cdef double values[64]
        cdef uint16_t* levels = column.levels + 64 * word
        cdef Py_ssize_t i, last = self.X.count - 1
        for i in range(64):
            values[i] = value_at(self.X, min(64 * word + i, last) * self.X.width + j)
        if column.edges:
            for i in range(64 // SEARCHES):
                _find_spans(column, &values[i * SEARCHES], levels + i * SEARCHES)
        else:
            for i in range(64):
                levels[i] = <uint16_t>(values[i] + 1 if values[i] == values[i] else 0)
        if column.bitsets:
            for i in range(64):
                column.bitsets[word * column.n_levels + levels[i]] |= 1ULL << i


@cython.final
cdef class _Listing(Loop):
    cdef Cover* cover

    cdef void run(self, Py_ssize_t start, Py_ssize_t stop, int thread) noexcept nogil:
        cdef Py_ssize_t* rows = self.cover.rows + self.cover.firsts[start]
        cdef Py_ssize_t i, word
        cdef uint64_t bits
        for i in range(start, stop):
            word = self.cover.words[i]
            bits = self.cover.bits[word]
            while bits:
                rows[0] = 64 * word + lowest_of_64(bits)
                rows += 1
                bits &= bits - 1


@cython.final
cdef class _Sifting(Loop):
    cdef uint64_t* rows
    cdef const uint16_t* levels
    cdef Test test

    cdef void run(self, Py_ssize_t start, Py_ssize_t stop, int thread) noexcept nogil:
        cdef Test test = self.test
        cdef uint64_t flip = -<uint64_t>test.negated
        cdef Py_ssize_t word
        for word in range(start, stop):
            if self.rows[word]:
                self.rows[word] &= _in_range(self.levels + 64 * word, test.low, test.high) ^ flip


@cython.final
cdef class Coverage(Loop):
    """The training rows. A column has `edges` if it is numeric, and otherwise holds codes."""

    cdef Column* columns
    cdef Test* best
    cdef Cover positive, negative
    cdef const double* weights
    cdef Py_ssize_t width, n_words
    cdef double least
    cdef int threads
    cdef object _owners

    def __init__(self, X, n_levels, edges, const double[::1] weights, int threads):
        cdef _Encoding encoding = _Encoding()
        cdef const double[::1] view
        cdef Column* column
        cdef Cover* cover
        cdef Py_ssize_t j
        self.width, self.n_words, self.threads = X.shape[1], (len(X) + 63) // 64, threads
        if weights is not None:
            self.weights = &weights[0]
        self._owners = edges, weights
        self.columns = <Column*>self.allocate(self.width * sizeof(Column))
        self.best = <Test*>self.allocate(self.width * sizeof(Test))
        for j in range(self.width):
            column = self.columns + j
            column.n_levels = n_levels[j]
            column.levels = <uint16_t*>self.allocate(self.n_words * 64 * sizeof(uint16_t))
            if column.n_levels <= MOST_BITSETS and weights is None:
                column.bitsets = <uint64_t*>self.allocate(self.n_words * column.n_levels * 8)
            if edges[j] is not None:
                view = edges[j]
                column.edges = &view[0]
        for j in range(2):
            cover = &self.positive if j else &self.negative
            cover.words = <Py_ssize_t*>self.allocate(self.n_words * sizeof(Py_ssize_t))
            cover.firsts = <Py_ssize_t*>self.allocate(self.n_words * sizeof(Py_ssize_t))
            cover.rows = <Py_ssize_t*>self.allocate(self.n_words * 64 * sizeof(Py_ssize_t))
        self.reserve(threads, 3 * max(n_levels) * sizeof(double))
        encoding.X, encoding.columns = Rows(X), self.columns
        encoding.execute(self.n_words, 1 + 1024 // self.width, threads)

    def keep_passing(self, uint64_t[::1] rows, Py_ssize_t feature, int low, int high, bint negated):
        """Take out of `rows` those that fail a test."""
        cdef _Sifting sifting = _Sifting()
        sifting.rows, sifting.levels = &rows[0], self.columns[feature].levels
        sifting.test = Test(0, low, high, negated)
        sifting.execute(self.n_words, 256, self.threads if self.n_words > 1 << 11 else 1)

    def weigh(self, const uint64_t[::1] rows):
        """The rows' count, or their total weight."""
        cdef Py_ssize_t word, count = 0
        cdef uint64_t bits
        cdef double total = 0
        with nogil:
            for word in range(self.n_words):
                bits = rows[word]
                count += count_of_64(bits)
                while self.weights and bits:
                    total += self.weights[64 * word + lowest_of_64(bits)]
                    bits &= bits - 1
        return total if self.weights else count

    def best_test(self, const uint64_t[::1] positives, const uint64_t[::1] negatives, double least):
        """(feature, low, high, negated) of the first test of the highest gain, or None.

        The test must raise the precision, and keep a weight of `least` of the positives.
        """
        cdef Py_ssize_t j, chosen = 0
        self._list(&self.positive, &positives[0])
        self._list(&self.negative, &negatives[0])
        self.least = least
        cdef Py_ssize_t work = self.width * (self.positive.n_rows + self.negative.n_rows)
        self.execute(self.width, 1, self.threads if work > 1 << 16 else 1)
        for j in range(self.width):
            if self.best[j].gain > self.best[chosen].gain:
                chosen = j
        cdef Test test = self.best[chosen]
        return (chosen, test.low, test.high, test.negated) if test.gain > 0 else None

    cdef int _list(self, Cover* cover, const uint64_t* bitset) except -1:
        cdef Py_ssize_t j, word, n_words = 0, n_rows = 0
        cdef _Listing listing = _Listing()
        for word in range(self.n_words):
            cover.words[n_words], cover.firsts[n_words] = word, n_rows
            n_words += bitset[word] != 0
            n_rows += count_of_64(bitset[word])
        cover.bits, cover.n_words, cover.n_rows = bitset, n_words, n_rows
        listing.cover = cover
        for j in range(self.width):
            if not _counts_by_words(self.columns + j, cover):
                return listing.execute(n_words, 256, self.threads if n_rows > 1 << 15 else 1)
        return 0

    cdef void run(self, Py_ssize_t start, Py_ssize_t stop, int thread) noexcept nogil:
        cdef const Column* column = self.columns + start
        cdef double* p = <double*>self.scratch(thread)
        cdef double* n = p + column.n_levels
        cdef Py_ssize_t* counts = <Py_ssize_t*>(n + column.n_levels)
        self._count(column, &self.positive, counts, p)
        self._count(column, &self.negative, counts, n)
        self.best[start] = _choose(column, p, n, self.least)

    cdef void _count(
        self, const Column* column, const Cover* cover, Py_ssize_t* counts, double* out
    ) noexcept nogil:
        """The weight at each level: a step for each word and level, or else for each row."""
        cdef Py_ssize_t i, level, count, n_levels = column.n_levels
        cdef const uint16_t* levels = column.levels
        cdef const Py_ssize_t* rows = cover.rows
        cdef const uint64_t* bitsets
        cdef uint64_t bits
        if self.weights:
            memset(out, 0, n_levels * sizeof(double))
            for i in range(cover.n_rows):
                out[levels[rows[i]]] += self.weights[rows[i]]
            return
        if _counts_by_words(column, cover):
            for level in range(n_levels):
                bitsets, count = column.bitsets + level, 0
                for i in range(cover.n_words):
                    bits = cover.bits[cover.words[i]]
                    count += count_of_64(bits & bitsets[cover.words[i] * n_levels])
                out[level] = count
            return
        memset(counts, 0, n_levels * sizeof(Py_ssize_t))
        for i in range(cover.n_rows):
            counts[levels[rows[i]]] += 1
        for level in range(n_levels):
            out[level] = counts[level]


cdef inline void _consider(
    Test* best, double p, double n, double prior, double least, int low, int high, bint negated
) noexcept nogil:
    """FOIL's gain is p log(precision / prior). As log r <= r - 1, most tests need no logarithm."""
    cdef double rise, gain
    if p >= least and p > LEAST_RISE * prior * (p + n):
        rise = p / (p + n) / prior
        if p * (rise - 1) > best.gain:
            gain = p * log(rise)
            if gain > best.gain:
                best[0] = Test(gain, low, high, negated)


cdef Test _choose(
    const Column* column, const double* p, const double* n, double least
) noexcept nogil:
    """A column's best test, from the weights of the positives and the negatives at each level."""
    cdef Test best = Test(0, 0, 0, False)
    cdef int level, cut, previous = 0, last = column.n_levels - 1
    cdef double P = 0, N = 0, p_below = 0, n_below = 0
    for level in range(1, last + 1):
        P, N = P + p[level], N + n[level]
    cdef double prior = (P + p[0]) / (P + p[0] + N + n[0])
    _consider(&best, p[0], n[0], prior, least, 0, 0, False)
    _consider(&best, P, N, prior, least, 0, 0, True)
    if not column.edges:
        # Of two tests that cover the same rows, the equality claims less.
        for level in range(1, last + 1):
            _consider(&best, p[level], n[level], prior, least, level, level, False)
        for level in range(1, last + 1):
            # Ruling out small categories one by one would only memorise the rows.
            if last <= FEW_CATEGORIES or p[level] + n[level] >= least:
                p_below, n_below = P + p[0] - p[level], N + n[0] - n[level]
                _consider(&best, p_below, n_below, prior, least, level, level, True)
        return best
    for level in range(1, last + 1):
        if p[level] + n[level] > 0:
            if previous:
                cut = (previous + level - 1) // 2  # midway across any empty spans
                _consider(&best, p_below, n_below, prior, least, 1, cut, False)
                _consider(&best, P - p_below, N - n_below, prior, least, cut + 1, last, False)
            p_below, n_below, previous = p_below + p[level], n_below + n[level], level
    return best
