"""The classes' scores from a table of log probabilities, and the labels or posteriors they give.

The table has a row for each column of X, or for each category, and a class in each lane.
"""

from cython cimport floating
from libc.string cimport memcpy, memset

from bayes.readings cimport CATEGORY, PRESENCE, Reading, threshold_for
from fastml._kernels.loop cimport Loop, carve
from fastml._kernels.rows cimport Rows, rows_for
from linear.combinations cimport Table, combine
from linear.dense_blocks cimport add_product
from linear.links cimport many_classes, pick_labels
from simd.vector cimport (
    D_LANES,
    d_load,
    d_load_first,
    d_madd,
    d_max,
    d_splat,
    d_store,
    prefetch,
    round_up,
    vd,
)


cdef enum:
    HEIGHT = 8  # dense rows that share each load of the table
    DEPTH = 256  # columns that are read at once
    PITCH = DEPTH + 8
    # With many classes, this many rows share a packed panel of the table, which fits the cache.
    PANEL_ROWS = 96
    PANEL_DEPTH = 128

cdef enum Answer:
    LABEL
    LOG_JOINT
    LOG_POSTERIOR
    POSTERIOR


cdef class _Evidence(Loop):
    cdef Rows X
    cdef const double[:, ::1] table
    cdef const double[::1] priors
    cdef const Py_ssize_t[::1] starts
    cdef Reading reading
    cdef Answer answer
    cdef double threshold, floor
    cdef Py_ssize_t k, span, area
    cdef char* out
    cdef bint packed, negative

    cdef void run(self, Py_ssize_t start, Py_ssize_t stop, int thread) noexcept nogil:
        cdef char* memory = <char*>self.scratch(thread)
        cdef double* scores = <double*>carve(&memory, 8 * self.area)
        cdef double* spare = <double*>carve(&memory, 8 * self.area)
        cdef const double* priors = &self.priors[0]
        cdef Py_ssize_t row, c, k = self.k, count = stop - start
        if self.X.sparse:
            _sparse_scores(self, start, count, scores)
        elif self.X.single:
            _dense_scores(self, self.X.floats + start * self.X.width, count, memory, scores)
        else:
            _dense_scores(self, self.X.doubles + start * self.X.width, count, memory, scores)
        for row in range(count):
            for c in range(k):
                scores[row * k + c] += priors[c]
        if self.answer == LABEL:
            pick_labels(scores, count, k, <Py_ssize_t*>self.out + start)
            return
        if self.answer != LOG_JOINT:
            many_classes(scores, count, k, False, self.answer == LOG_POSTERIOR, spare)
            scores = spare
        memcpy(self.out + 8 * start * k, scores, 8 * count * k)

    cdef inline vd logs(self, Py_ssize_t row, Py_ssize_t c) noexcept nogil:
        cdef int count = min(self.k - c, <Py_ssize_t>D_LANES)
        return d_max(d_load_first(&self.table[0, 0] + row * self.k + c, count), d_splat(self.floor))


cdef void _sparse_scores(
    _Evidence loop, Py_ssize_t start, Py_ssize_t count, double* scores
) noexcept nogil:
    cdef Table table = Table(
        &loop.table[0, 0], loop.k, loop.floor, loop.reading == PRESENCE, loop.threshold
    )
    cdef Py_ssize_t row
    for row in range(count):
        combine(loop.X, start + row, table, scores + row * loop.k)


cdef inline void _read(
    _Evidence loop, const floating* x, Py_ssize_t left, Py_ssize_t depth, char* out
) noexcept nogil:
    """Some of a row's values as factors, or as rows of the table."""
    cdef const Py_ssize_t* starts
    cdef double threshold = loop.threshold
    cdef Py_ssize_t j, n_categories
    cdef bint negative = False
    if loop.reading == CATEGORY:
        starts = &loop.starts[left]
        for j in range(depth):
            n_categories, negative = starts[j + 1] - starts[j], negative | (x[j] < 0)
            # The table's last row is zeros.
            (<Py_ssize_t*>out)[j] = (
                starts[j] + <Py_ssize_t>x[j] if 0 <= x[j] < n_categories
                else loop.table.shape[0] - 1
            )
        if negative:
            loop.negative = True
    elif loop.reading == PRESENCE:
        for j in range(depth):
            (<double*>out)[j] = 1.0 if x[j] > threshold else 0.0
    else:
        for j in range(depth):
            (<double*>out)[j] = x[j]


cdef inline void _add_block(
    _Evidence loop, const floating* X, Py_ssize_t height, char* block, vd* sums
) noexcept nogil:
    """Rows of `block` past `height` keep earlier contents, which are harmless."""
    cdef Py_ssize_t left, depth, c, j, width = loop.X.width
    cdef const char* ahead = <const char*>(X + HEIGHT * width)
    cdef vd tile[HEIGHT]
    cdef vd logs
    cdef int r
    for left from 0 <= left < width by DEPTH:
        depth = min(width - left, <Py_ssize_t>DEPTH)
        for r in range(height):
            _read(loop, X + r * width + left, left, depth, block + 8 * r * PITCH)
        for c from 0 <= c < loop.k by D_LANES:
            for r in range(HEIGHT):
                tile[r] = sums[c // D_LANES * HEIGHT + r]
            if loop.reading == CATEGORY:
                for j in range(depth):
                    for r in range(HEIGHT):
                        tile[r] = tile[r] + loop.logs((<Py_ssize_t*>block)[r * PITCH + j], c)
            else:
                for j in range(depth):
                    prefetch(ahead + (left + j) * HEIGHT * sizeof(floating))
                    logs = loop.logs(left + j, c)
                    for r in range(HEIGHT):
                        tile[r] = d_madd(d_splat((<double*>block)[r * PITCH + j]), logs, tile[r])
            for r in range(HEIGHT):
                sums[c // D_LANES * HEIGHT + r] = tile[r]


cdef void _add_panels(
    _Evidence loop, const double* block, Py_ssize_t count, Py_ssize_t left, Py_ssize_t depth,
    double* sums,
) noexcept nogil:
    """Each band of classes has its own matrix of sums. The order of terms is `_add_block`'s."""
    cdef vd panel[3 * PANEL_DEPTH]
    cdef Py_ssize_t band, vectors, j, v, height = round_up(count, HEIGHT)
    for band from 0 <= band < loop.span by 3 * D_LANES:
        vectors = min(3, (loop.span - band) // D_LANES)
        for j in range(depth):
            for v in range(vectors):
                prefetch(&loop.table[left + j, 0] + band + (3 + v) * D_LANES)
                panel[j * vectors + v] = loop.logs(left + j, band + v * D_LANES)
        add_product(
            block, PITCH, 1, count, depth, <double*>panel, vectors * D_LANES, sums + band * height
        )


cdef void _add_row(
    _Evidence loop, const double* factors, Py_ssize_t left, Py_ssize_t depth, double* sums
) noexcept nogil:
    cdef Py_ssize_t j, c
    cdef vd factor
    for j in range(depth):
        if factors[j] != 0:
            factor = d_splat(factors[j])
            for c from 0 <= c < loop.k by D_LANES:
                d_store(sums + c, d_madd(factor, loop.logs(left + j, c), d_load(sums + c)))


cdef inline void _packed_scores(
    _Evidence loop, const floating* X, Py_ssize_t count, char* memory, double* scores
) noexcept nogil:
    cdef Py_ssize_t left, depth, r, band, size, width = loop.X.width
    cdef Py_ssize_t height = round_up(count, HEIGHT)
    cdef double* block = <double*>carve(&memory, 8 * height * PITCH)
    cdef double* sums = <double*>memory if count > 1 else scores
    memset(sums, 0, 8 * loop.span * (height if count > 1 else 1))
    for left from 0 <= left < width by PANEL_DEPTH:
        depth = min(width - left, <Py_ssize_t>PANEL_DEPTH)
        for r in range(count):
            _read(loop, X + r * width + left, left, depth, <char*>(block + r * PITCH))
        if count > 1:
            _add_panels(loop, block, count, left, depth, sums)
        else:
            _add_row(loop, block, left, depth, sums)
    for r in range(count if count > 1 else 0):
        for band from 0 <= band < loop.k by 3 * D_LANES:
            size = min(3 * D_LANES, loop.span - band)
            memcpy(scores + r * loop.k + band, sums + band * height + r * size, 8 * size)


cdef void _dense_scores(
    _Evidence loop, const floating* X, Py_ssize_t count, char* memory, double* scores
) noexcept nogil:
    cdef vd* sums = <vd*>carve(&memory, 8 * HEIGHT * loop.span)
    cdef Py_ssize_t top, height, r, c
    if loop.packed:
        _packed_scores(loop, X, count, memory, scores)
        return
    for top from 0 <= top < count by HEIGHT:
        height = min(count - top, <Py_ssize_t>HEIGHT)
        memset(sums, 0, 8 * HEIGHT * loop.span)
        _add_block(loop, X + top * loop.X.width, height, memory, sums)
        for r in range(height):
            for c from 0 <= c < loop.k by D_LANES:
                d_store(scores + (top + r) * loop.k + c, sums[c // D_LANES * HEIGHT + r])


def fill_evidence(
    X, int reading, guide, table, double floor, priors, int answer, out, int threads
):
    """Write an ``intp`` label or a float64 row for each row. Return whether a category is negative.

    `reading` and `guide` are as for `sum_by_class`. Entries of the table are raised to `floor`.
    A label needs two classes or more.
    """
    cdef _Evidence loop = _Evidence()
    loop.X, loop.table, loop.floor, loop.priors = Rows(X), table, floor, priors
    loop.reading, loop.answer, loop.k = <Reading>reading, <Answer>answer, len(priors)
    if reading == CATEGORY:
        loop.starts = guide
    elif reading == PRESENCE:
        loop.threshold = threshold_for(loop.X, guide)
    loop.out, loop.span = <char*><size_t>out.ctypes.data, round_up(loop.k, D_LANES)
    cdef Py_ssize_t chunk = min(rows_for(loop.X, 1 << 19, loop.span), 4096 // loop.k + 1)
    loop.packed = (
        loop.k > D_LANES and loop.X.width >= 32 and reading != CATEGORY and not loop.X.sparse
    )
    if loop.packed:
        chunk = min(<Py_ssize_t>PANEL_ROWS, (1 << 17) // loop.k + 1, loop.X.count // threads + 1)
    chunk = round_up(min(chunk, loop.X.count), HEIGHT)
    cdef Py_ssize_t held = HEIGHT + chunk * loop.packed
    loop.area = chunk * loop.k + D_LANES
    loop.reserve(threads, 8 * (2 * loop.area + held * (loop.span + PITCH)))
    loop.execute(loop.X.count, chunk, threads)
    return loop.negative
