"""Give each row its exactly nearest centre, again and again as the centres move.

A float32 product screens. With x and c taken from an origin among the centres,

    score = (1 - e) (|x|^2 + |c|^2) - 2 x.c

is at most |x - c|^2, where e bounds the rounding. As |c|^2 <= 2 |x|^2 + 2 |x - c|^2, the distance
is at most (score + 6 e |x|^2) / (1 - 4 e): the ceiling. A row whose second score clears the
ceiling of its best is decided; any other is settled by exact differences.

Between calls the triangle inequality spares most rows. Narrow and sparse rows keep one number,
the gap between their two nearest centres (after Hamerly, 2010). Wide rows keep a bound for each
centre (Elkan, 2003), where those take less room than the row.
"""

from libc.math cimport INFINITY, frexp, ldexp, sqrt, sqrtf
from libc.string cimport memcpy

from cluster.settle cimport settle
from distance.centring cimport centre_into_lanes, centre_row
from distance.points cimport Norm, squared_norm
from distance.terms cimport SQUARE, pair_sum
from fastml._kernels.loop cimport Loop, carve
from fastml._kernels.rows cimport Rows, rows_for, value_at
from simd.prefetching cimport prefetch_row
from simd.products cimport PANEL, dot, multiply, panel_start, panel_width
from simd.vector cimport (
    F_LANES,
    TILE_ROWS,
    TILE_VECTORS,
    count_bits,
    f_at_most,
    f_if_less,
    f_load,
    f_lowest,
    f_madd,
    f_max,
    f_min,
    f_splat,
    f_sqrt,
    f_store,
    lowest_bit,
    round_up,
    vf,
)

import numpy as np


cdef enum:
    BATCH = 8 * TILE_ROWS
    CHUNK = 4096
    # Up to this width, rows go one to a lane. Beyond it centres do, which saves transposing.
    LANE_WIDTH = 96
    # Up to this many wide centres, a product with each beats a padded vector of them.
    FEW_CENTRES = 8

cdef extern from *:
    """
    #define SHRINK (1 - 0x1p-22f)
    #define GROW (1 + 0x1p-22f)
    #define SMALLEST_SCORE 1e-30f
    #define LARGEST_NORM 1e30f
    """
    # Keep a bound valid through the rounding of one update.
    const float SHRINK, GROW
    # Outside this range float32 is not trusted, and every centre is measured exactly.
    const float SMALLEST_SCORE, LARGEST_NORM


cdef class _Centres(Loop):
    """The centres in the forms that the screens read, and how far each last moved."""

    cdef Py_ssize_t k, padded, width
    cdef bint sparse, packed
    cdef double scale, error
    cdef const double* incoming
    cdef double* exact
    cdef Norm* squared_norms
    cdef double* origin
    cdef float* rows    # -2 c
    cdef float* panels  # the same, transposed, if `packed`
    cdef float* biases  # (1 - e) |c|^2
    cdef float* drifts

    def __init__(self, Py_ssize_t k, Py_ssize_t width, bint sparse, double error):
        self.k, self.padded, self.width = k, round_up(k, F_LANES), width
        self.sparse, self.packed, self.error = sparse, sparse or width > LANE_WIDTH, error
        self.exact = <double*>self.allocate(8 * k * width)
        self.squared_norms = <Norm*>self.allocate(sizeof(Norm) * k)
        self.origin = <double*>self.allocate(8 * width)
        self.rows = <float*>self.allocate(4 * round_up(k, TILE_ROWS) * width)
        self.panels = <float*>self.allocate(4 * self.padded * width * self.packed)
        self.biases = <float*>self.allocate(4 * self.padded)
        self.drifts = <float*>self.allocate(4 * self.padded)
        for j in range(k, self.padded):
            self.biases[j] = INFINITY

    cdef int move(self, const double* centres, int threads) except -1:
        cdef Py_ssize_t j, c, width = self.width
        cdef double a, b, largest = 0
        cdef int exponent
        if not self.sparse:
            # The median of three centres, so that one far centre does not blunt the screen.
            for j in range(width):
                a, b = centres[j], centres[(self.k - 1) * width + j]
                self.origin[j] = max(min(a, b), min(max(a, b), centres[self.k // 2 * width + j]))
        if self.scale == 0:
            for c in range(self.k):
                largest = max(largest, pair_sum(SQUARE, self.origin, centres + c * width, width))
            frexp(sqrt(largest), &exponent)
            self.scale = ldexp(1, -exponent)
        self.incoming = centres
        return self.execute(self.k, round_up(1 + 32768 // width, F_LANES), threads)

    cdef void run(self, Py_ssize_t start, Py_ssize_t stop, int thread) noexcept nogil:
        cdef Py_ssize_t c, j, first, stride, width = self.width
        cdef const double* centre
        cdef double* old
        cdef float* column
        cdef double norm
        for c in range(start, stop):
            centre, old = self.incoming + c * width, self.exact + c * width
            self.drifts[c] = <float>(sqrt(pair_sum(SQUARE, old, centre, width)) * self.scale) * GROW
            memcpy(old, centre, 8 * width)
            if self.sparse:
                self.squared_norms[c] = squared_norm(centre, width)
            norm = centre_row(centre, self.origin, -2 * self.scale, width, self.rows + c * width)
            self.biases[c] = <float>(norm / 4 * (1 - self.error))
        if self.packed:
            for first from start <= first < stop by F_LANES:
                column = self.panels + panel_start(first, width)
                stride = panel_width(first, self.padded)
                for j in range(width):
                    for c in range(min(<Py_ssize_t>F_LANES, stop - first)):
                        column[j * stride + c] = self.rows[(first + c) * width + j]


cdef class Assigner(Loop):
    """Label the rows of X with `k` centres. If `repeated`, keep bounds from call to call."""

    cdef readonly object labels
    cdef Rows X
    cdef _Centres centres
    cdef int* _labels
    cdef float* gaps
    cdef float* uppers
    cdef float* lowers
    cdef float* losses  # how much a row of each label may have lost of its gap
    cdef float keep, margin, stretch, norm_limit
    cdef bint bounded
    cdef int threads

    def __init__(self, X, Py_ssize_t k, bint repeated, int threads):
        cdef int[::1] labels
        self.X, self.threads = Rows(X), threads
        cdef Py_ssize_t n = self.X.count, width = self.X.width, padded = round_up(k, F_LANES)
        cdef Py_ssize_t terms = np.diff(X.indptr).max() if self.X.sparse else width
        cdef double error = (2 * terms + 32) * 2.0**-24
        self.centres = _Centres(k, width, self.X.sparse, error)
        self.keep, self.margin, self.stretch = 1 - error, 6 * error, 1 / (1 - 4 * error)
        labels = self.labels = np.empty(n, np.intc)
        self._labels = &labels[0]
        if repeated and not self.X.sparse and width > LANE_WIDTH and (
            4 * (padded + 4) <= width * X.itemsize
        ):
            self.uppers = <float*>self.allocate(4 * n)
            self.lowers = <float*>self.allocate(4 * n * padded)
        elif repeated:
            self.gaps = <float*>self.allocate(4 * n)
            self.losses = <float*>self.allocate(4 * k)
        cdef Py_ssize_t batch = PANEL if not self.centres.packed else 1 if self.X.sparse else BATCH
        self.reserve(threads, 8 * min(n + 1, CHUNK + 1) + 4 * batch * (width + padded + TILE_ROWS))

    def assign(self, const double[:, ::1] centres):
        """Bring `labels` up to date. After an interruption, the object must be dropped."""
        cdef Py_ssize_t c, k = self.centres.k
        cdef float fastest = 0, second = 0
        cdef const float* drifts = self.centres.drifts
        self.centres.move(&centres[0, 0], self.threads)
        self.norm_limit = LARGEST_NORM if self.centres.error < 0.1 else -1
        for c in range(k):
            second, fastest = max(second, min(fastest, drifts[c])), max(fastest, drifts[c])
            if not self.centres.biases[c] < LARGEST_NORM:
                self.norm_limit = -1
        if self.gaps:
            for c in range(k):
                self.losses[c] = (drifts[c] + (second if drifts[c] == fastest else fastest)) * GROW
        cdef Py_ssize_t chunk = min(rows_for(self.X, 1 << 26, k), self.X.count // 4 // self.threads)
        self.execute(self.X.count, min(round_up(chunk + 1, 4 * BATCH), CHUNK), self.threads)
        self.bounded = self.gaps != NULL or self.lowers != NULL

    cdef void run(self, Py_ssize_t start, Py_ssize_t stop, int thread) noexcept nogil:
        cdef char* memory = <char*>self.scratch(thread)
        cdef Py_ssize_t* rows = <Py_ssize_t*>carve(&memory, 8 * (stop - start + 1))
        cdef Py_ssize_t i, count = self.list_doubtful(start, stop, rows)
        if self.X.sparse:
            for i in range(count):
                self.screen_sparse(rows[i], <float*>memory)
        elif self.centres.packed:
            self.screen_wide(rows, count, memory)
        else:
            for i from 0 <= i < count by PANEL:
                self.screen_narrow(rows + i, min(<Py_ssize_t>PANEL, count - i), count - i, memory)

    cdef Py_ssize_t list_doubtful(
        self, Py_ssize_t start, Py_ssize_t stop, Py_ssize_t* rows
    ) noexcept nogil:
        """Loosen the bounds by the centres' drift, and list the rows that may have moved."""
        cdef Py_ssize_t row, j, count = 0, padded = self.centres.padded
        cdef const float* drifts = self.centres.drifts
        cdef const float* losses = self.losses
        cdef const int* labels = self._labels
        cdef float* gaps = self.gaps
        cdef float* lowers
        if not self.bounded:
            for row in range(start, stop):
                rows[row - start] = row
            return stop - start
        if gaps:
            for row in range(start, stop):
                gaps[row] = gaps[row] * SHRINK - losses[labels[row]]
                rows[count] = row
                count += not gaps[row] > 0
            return count
        for row in range(start, stop):
            lowers = self.lowers + row * padded
            for j from 0 <= j < padded by F_LANES:
                f_store(lowers + j, f_max(
                    f_load(lowers + j) * f_splat(SHRINK) - f_load(drifts + j), f_splat(0)
                ))
            self.uppers[row] = (self.uppers[row] + drifts[labels[row]]) * GROW
            rows[count] = row
            count += _count_at_most(lowers, padded, self.uppers[row]) > 1
        return count

    cdef void screen_narrow(
        self, const Py_ssize_t* rows, Py_ssize_t count, Py_ssize_t remaining, char* memory
    ) noexcept nogil:
        cdef Py_ssize_t i, c, v, width = self.X.width, k = self.centres.k
        cdef float* panel = <float*>carve(&memory, 4 * PANEL * width)
        cdef float* scores = <float*>memory
        cdef const float* biases = self.centres.biases
        cdef vf best[TILE_VECTORS]
        cdef vf second[TILE_VECTORS]
        cdef vf nearest[TILE_VECTORS]
        cdef vf score, norm, base, ceiling, gap
        cdef float labels[PANEL]
        cdef float gaps[PANEL]
        cdef float limits[PANEL]
        cdef const double* origin = self.centres.origin
        cdef double scale = self.centres.scale
        if self.X.single:
            centre_into_lanes(self.X.floats, width, rows, count, origin, scale, panel, PANEL)
        else:
            centre_into_lanes(self.X.doubles, width, rows, count, origin, scale, panel, PANEL)
        for i in range(count, min(remaining, 2 * count)):
            prefetch_row(self.X, rows[i], 1024)
        multiply(self.centres.rows, k, width, panel, PANEL, scores)
        for v in range(TILE_VECTORS):
            best[v], second[v], nearest[v] = f_splat(INFINITY), f_splat(INFINITY), f_splat(0)
        for c in range(k):
            for v in range(TILE_VECTORS):
                score = f_load(scores + c * PANEL + v * F_LANES) + f_splat(biases[c])
                nearest[v] = f_if_less(score, best[v], f_splat(c), nearest[v])
                second[v] = f_min(second[v], f_max(score, best[v]))
                best[v] = f_min(score, best[v])
        for v in range(TILE_VECTORS):
            norm = f_splat(0)
            for i in range(width):
                score = f_load(panel + i * PANEL + v * F_LANES)
                norm = f_madd(score, score, norm)
            base = norm * f_splat(self.keep)
            ceiling = f_madd(norm, f_splat(self.margin), best[v] + base)
            ceiling = f_madd(ceiling, f_splat(self.stretch), f_splat(SMALLEST_SCORE))
            ceiling = f_if_less(norm, f_splat(self.norm_limit), ceiling, f_splat(INFINITY))
            gap = f_sqrt(f_max(second[v] + base, f_splat(0))) - f_sqrt(ceiling)
            f_store(labels + v * F_LANES, nearest[v])
            f_store(gaps + v * F_LANES, gap)
            f_store(limits + v * F_LANES, ceiling - base)
        for i in range(count):
            if gaps[i] > 0:
                self._labels[rows[i]] = <int>labels[i]
            else:
                for c in range(k):
                    scores[c * PANEL + i] += biases[c]
                self.measure_rivals(rows[i], scores + i, PANEL, limits[i])
            if self.gaps:
                self.gaps[rows[i]] = gaps[i]

    cdef void screen_wide(self, Py_ssize_t* rows, Py_ssize_t count, char* memory) noexcept nogil:
        cdef Py_ssize_t i, j, width = self.X.width, padded = self.centres.padded, waiting = 0
        cdef float* batch = <float*>carve(&memory, 4 * BATCH * width)
        cdef float* scores = <float*>memory
        cdef float* point
        cdef float norms[BATCH]
        cdef bint decided, has_lowers = self.bounded and self.lowers != NULL
        for i in range(count):
            if i + 2 < count:
                prefetch_row(self.X, rows[i + 2], 4096)
            point = batch + waiting * width
            norms[waiting] = self.load(rows[i], point)
            decided = has_lowers and self.screen_few(rows[i], point, norms[waiting], scores)
            if not decided and self.centres.k <= FEW_CENTRES:
                for j in range(padded):
                    scores[j] = (
                        dot(point, self.centres.rows + j * width, width)
                        if j < self.centres.k else 0
                    )
                self.decide(rows[i], scores, norms[waiting])
            elif not decided:
                rows[waiting] = rows[i]
                waiting += 1
            if waiting == BATCH or i == count - 1:
                multiply(batch, waiting, width, self.centres.panels, padded, scores)
                for j in range(waiting):
                    self.decide(rows[j], scores + j * padded, norms[j])
                waiting = 0

    cdef inline float load(self, Py_ssize_t row, float* point) noexcept nogil:
        cdef Py_ssize_t width = self.X.width
        cdef const double* origin = self.centres.origin
        cdef double scale = self.centres.scale
        if self.X.single:
            return <float>centre_row(self.X.floats + row * width, origin, scale, width, point)
        return <float>centre_row(self.X.doubles + row * width, origin, scale, width, point)

    cdef bint screen_few(
        self, Py_ssize_t row, const float* point, float norm, float* scores
    ) noexcept nogil:
        """Decide a row from the centres that its bounds leave, unless too many are left."""
        cdef Py_ssize_t j, c, label = self._labels[row]
        cdef Py_ssize_t width = self.X.width, padded = self.centres.padded
        cdef float* lowers = self.lowers + row * padded
        cdef float own = dot(point, self.centres.rows + label * width, width)
        cdef float upper = sqrtf(
            self.ceiling(own + self.centres.biases[label] + norm * self.keep, norm)
        )
        cdef Py_ssize_t rivals = _count_at_most(lowers, padded, upper) - 1
        cdef unsigned near
        # A lone product costs about as much as four of the blocked one's.
        if not upper < INFINITY or 4 * rivals > padded:
            return False
        self.uppers[row] = upper
        if rivals == 0:
            return True
        for j from 0 <= j < padded by F_LANES:
            f_store(scores + j, f_splat(INFINITY))
            near = f_at_most(f_load(lowers + j), f_splat(upper))
            while near:
                c = j + lowest_bit(near)
                scores[c] = own if c == label else dot(point, self.centres.rows + c * width, width)
                near &= near - 1
        self.decide(row, scores, norm)
        return True

    cdef void screen_sparse(self, Py_ssize_t row, float* scores) noexcept nogil:
        cdef Py_ssize_t j, entry, stride, padded = self.centres.padded
        cdef Py_ssize_t first = self.X.starts[row], count = self.X.starts[row + 1] - first
        cdef const int* columns = self.X.columns + first
        cdef float* values = scores + padded
        cdef const float* panel
        cdef float norm = 0
        cdef vf total
        for entry in range(count):
            values[entry] = <float>(value_at(self.X, first + entry) * self.centres.scale)
            norm += values[entry] * values[entry]
        for j from 0 <= j < padded by F_LANES:
            panel = self.centres.panels + panel_start(j, self.X.width)
            stride, total = panel_width(j, padded), f_splat(0)
            for entry in range(count):
                total = f_madd(
                    f_splat(values[entry]), f_load(panel + columns[entry] * stride), total
                )
            f_store(scores + j, total)
        self.decide(row, scores, norm)

    cdef inline float ceiling(self, float score, float norm) noexcept nogil:
        if not norm < self.norm_limit:
            return INFINITY
        return (score + norm * self.margin) * self.stretch + SMALLEST_SCORE

    cdef void decide(self, Py_ssize_t row, float* scores, float norm) noexcept nogil:
        """Label a row and renew its bounds, from its products with the centres still in doubt."""
        cdef Py_ssize_t j, padded = self.centres.padded
        cdef vf score, lane_best = f_splat(INFINITY), lane_second = f_splat(INFINITY)
        cdef float* lowers = self.lowers + row * padded
        cdef float best, second, ceiling
        cdef unsigned near
        for j from 0 <= j < padded by F_LANES:
            score = f_load(scores + j) + f_load(self.centres.biases + j) + f_splat(norm * self.keep)
            f_store(scores + j, score)
            lane_second = f_min(lane_second, f_max(score, lane_best))
            lane_best = f_min(score, lane_best)
        best = f_lowest(lane_best)
        ceiling = self.ceiling(best, norm)
        if _count_at_most(scores, padded, ceiling) == 1 and ceiling < INFINITY:
            for j from 0 <= j < padded by F_LANES:
                near = f_at_most(f_load(scores + j), f_splat(ceiling))
                self._labels[row] = <int>j + lowest_bit(near) if near else self._labels[row]
            second = f_lowest(f_if_less(f_splat(best), lane_best, lane_best, lane_second))
        else:
            self.measure_rivals(row, scores, 1, ceiling)
            second = 0
        if self.gaps:
            self.gaps[row] = sqrtf(second) - sqrtf(ceiling)
        elif self.lowers:
            self.uppers[row] = sqrtf(ceiling)
            for j from 0 <= j < padded by F_LANES:
                score = f_load(scores + j)
                f_store(lowers + j, f_splat(0) if ceiling == INFINITY else f_if_less(
                    score, f_splat(INFINITY), f_sqrt(f_max(score, f_splat(0))), f_load(lowers + j)
                ))
            for j in range(self.centres.k, padded):
                lowers[j] = INFINITY

    cdef inline void measure_rivals(
        self, Py_ssize_t row, const float* scores, Py_ssize_t stride, float limit
    ) noexcept nogil:
        self._labels[row] = settle(
            self.X, row, self.centres.exact, self.centres.squared_norms, self.centres.k,
            scores, stride, limit,
        )


cdef inline Py_ssize_t _count_at_most(
    const float* values, Py_ssize_t padded, float limit
) noexcept nogil:
    cdef Py_ssize_t j, count = 0
    for j from 0 <= j < padded by F_LANES:
        count += count_bits(f_at_most(f_load(values + j), f_splat(limit)))
    return count
