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
    f_at_most,
    f_load,
    f_madd,
    f_splat,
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
    # Up to this many centres, sparse rows are decided one to a lane.
    LANE_CENTRES = 24


cdef class Assigner(_Bounds):
    """Label the rows of X with `k` centres. If `repeated`, keep bounds from call to call."""

    cdef int threads

    def __init__(self, X, Py_ssize_t k, bint repeated, int threads):
        super().__init__(X, k, repeated)
        self.threads = threads
        cdef Py_ssize_t n = self.X.count, width = self.X.width, padded = self.centres.padded
        cdef Py_ssize_t batch = PANEL if not self.centres.packed else 1 if self.X.sparse else BATCH
        cdef Py_ssize_t floats = batch * (width + padded + TILE_ROWS) + PANEL * LANE_CENTRES
        self.reserve(threads, 8 * min(n + 1, CHUNK + 1) + 4 * floats)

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
        if self.centres.packed and not self.X.sparse:
            self.screen_wide(rows, count, memory)
            return
        for i from 0 <= i < count by PANEL:
            if self.X.sparse:
                self.screen_sparse(rows + i, min(<Py_ssize_t>PANEL, count - i), memory)
            else:
                self.screen_narrow(rows + i, min(<Py_ssize_t>PANEL, count - i), count - i, memory)

    cdef void screen_narrow(
        self, const Py_ssize_t* rows, Py_ssize_t count, Py_ssize_t remaining, char* memory
    ) noexcept nogil:
        cdef Py_ssize_t i, v, width = self.X.width, k = self.centres.k
        cdef float* panel = <float*>carve(&memory, 4 * PANEL * width)
        cdef float* scores = <float*>memory
        cdef float norms[PANEL]
        cdef vf value, norm
        cdef const double* origin = self.centres.origin
        cdef double scale = self.centres.scale
        if self.X.single:
            centre_into_lanes(self.X.floats, width, rows, count, origin, scale, panel, PANEL)
        else:
            centre_into_lanes(self.X.doubles, width, rows, count, origin, scale, panel, PANEL)
        for i in range(count, min(remaining, 2 * count)):
            prefetch_row(self.X, rows[i], 1024)
        multiply(self.centres.rows, k, width, panel, PANEL, scores)
        for v from 0 <= v < PANEL by F_LANES:
            norm = f_splat(0)
            for i in range(width):
                value = f_load(panel + i * PANEL + v)
                norm = f_madd(value, value, norm)
            f_store(norms + v, norm)
        self.decide_lanes(rows, count, scores, norms)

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

    cdef void screen_sparse(
        self, const Py_ssize_t* rows, Py_ssize_t count, char* memory
    ) noexcept nogil:
        """With few centres, the scores are set side by side, to decide a row in each lane."""
        cdef Py_ssize_t i, c, k = self.centres.k
        cdef float* lanes = <float*>carve(&memory, 4 * PANEL * LANE_CENTRES)
        cdef float* scores = <float*>memory
        cdef float norms[PANEL]
        for i in range(PANEL):
            norms[i] = 0
        for i in range(count):
            norms[i] = self.multiply_sparse(rows[i], scores)
            if k > LANE_CENTRES:
                self.decide(rows[i], scores, norms[i])
            else:
                for c in range(k):
                    lanes[c * PANEL + i] = scores[c]
        if k <= LANE_CENTRES:
            self.decide_lanes(rows, count, lanes, norms)

    cdef inline float multiply_sparse(self, Py_ssize_t row, float* scores) noexcept nogil:
        """Write a row's products, and return its norm. Each loop's end is a mispredicted branch."""
        cdef Py_ssize_t j, i, other, padded = self.centres.padded, pitch = self.centres.pitch
        cdef Py_ssize_t first = self.X.starts[row], count = self.X.starts[row + 1] - first
        cdef const int* columns = self.X.columns + first
        cdef float* values = scores + padded
        cdef const float* panel
        cdef double scale = self.centres.scale
        cdef float norm = 0
        cdef vf even, odd
        for j from 0 <= j < padded by F_LANES:
            panel, even, odd = self.centres.panels + j, f_splat(0), f_splat(0)
            for i from 0 <= i < count by 2:
                other = min(i + 1, count - 1)
                if j == 0:
                    values[i] = <float>(value_at(self.X, first + i) * scale)
                    values[i + 1] = <float>(value_at(self.X, first + other) * scale * (other - i))
                    norm += values[i] * values[i] + values[i + 1] * values[i + 1]
                even = f_madd(f_splat(values[i]), f_load(panel + columns[i] * pitch), even)
                odd = f_madd(f_splat(values[i + 1]), f_load(panel + columns[other] * pitch), odd)
            f_store(scores + j, even + odd)
        return norm
