"""Give each row its exactly nearest centre, again and again as the centres move.

A float32 product screens. With x and c taken from an origin among the centres,

    score = (1 - e) (|x|^2 + |c|^2) - 2 x.c

is at most |x - c|^2, where e bounds the rounding. As |c|^2 <= 2 |x|^2 + 2 |x - c|^2, the distance
is at most (score + 6 e |x|^2) / (1 - 4 e): the ceiling. A row whose second score clears the
ceiling of its best is decided; any other is settled by exact differences.
"""

from libc.math cimport INFINITY, sqrtf

from distance.centring cimport centre_into_lanes, centre_row
from fastml._kernels.loop cimport carve
from fastml._kernels.rows cimport rows_for, value_at
from simd.prefetching cimport prefetch_row
from simd.products cimport PANEL, dot, multiply
from simd.vector cimport (
    F_LANES,
    TILE_ROWS,
    TILE_VECTORS,
    f_at_most,
    f_if_less,
    f_load,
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

include "centres.pxi"
include "bounds.pxi"


cdef enum:
    BATCH = 8 * TILE_ROWS
    CHUNK = 4096
    # Up to this many wide centres, a product with each beats a padded vector of them.
    FEW_CENTRES = 8


cdef class Assigner(_Bounds):
    """Label the rows of X with `k` centres. If `repeated`, keep bounds from call to call."""

    cdef int threads

    def __init__(self, X, Py_ssize_t k, bint repeated, int threads):
        super().__init__(X, k, repeated)
        self.threads = threads
        cdef Py_ssize_t n = self.X.count, width = self.X.width, padded = self.centres.padded
        cdef Py_ssize_t batch = PANEL if not self.centres.packed else 1 if self.X.sparse else BATCH
        self.reserve(threads, 8 * min(n + 1, CHUNK + 1) + 4 * batch * (width + padded + TILE_ROWS))

    def assign(self, const double[:, ::1] centres):
        """Bring `labels` up to date. After an interruption, the object must be dropped."""
        cdef Py_ssize_t k = self.centres.k
        self.centres.move(&centres[0, 0], self.threads)
        self.note_drifts()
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
        cdef Py_ssize_t j, entry, padded = self.centres.padded, pitch = self.centres.pitch
        cdef Py_ssize_t first = self.X.starts[row], count = self.X.starts[row + 1] - first
        cdef const int* columns = self.X.columns + first
        cdef float* values = scores + padded
        cdef const float* panel
        cdef double scale = self.centres.scale
        cdef vf sums[4]
        cdef int v
        for entry in range(count):
            values[entry] = <float>(value_at(self.X, first + entry) * scale)
        for j from 0 <= j < padded by F_LANES:
            panel = self.centres.panels + j
            for v in range(4):
                sums[v] = f_splat(0)
            for entry from 0 <= entry <= count - 4 by 4:
                for v in range(4):
                    sums[v] = f_madd(
                        f_splat(values[entry + v]), f_load(panel + columns[entry + v] * pitch),
                        sums[v],
                    )
            for entry in range(count - count % 4, count):
                sums[0] = f_madd(
                    f_splat(values[entry]), f_load(panel + columns[entry] * pitch), sums[0]
                )
            f_store(scores + j, (sums[0] + sums[1]) + (sums[2] + sums[3]))
        self.decide(row, scores, dot(values, values, count))
