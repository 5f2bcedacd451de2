"""The passes of greedy k-means++, which fastml/cluster/_starts.py steers.

A row's potential is its weight times its squared distance to the closest centre so far. All of a
step's candidates are scored in one pass.
"""

from cython cimport floating
from libc.math cimport INFINITY

from distance.boxes cimport column_range
from distance.points cimport Norm, squared_distance, squared_norm
from distance.terms cimport SQUARE, add_term
from fastml._kernels.loop cimport Loop
from fastml._kernels.rows cimport Rows, read_row, rows_for
from simd.vector cimport (
    D_LANES,
    d_load,
    d_lowest,
    d_madd,
    d_max,
    d_min,
    d_splat,
    d_store,
    d_sum,
    d_widen,
    round_up,
    vd,
)

import numpy as np


cdef enum:
    BLOCK = 128
    GROUP = 4 * D_LANES
    MAX_TRIALS = 32


cdef class _Seeder(Loop):
    """Works in blocks of places. Subclasses say how a block's distances are found."""

    cdef Rows X
    cdef const int* ids  # the row at each place, or NULL if rows are in their own order
    cdef int* places     # the place of each row, likewise
    cdef const double* weights
    cdef int threads
    cdef Py_ssize_t blocks, trials, step, chunk
    cdef Py_ssize_t winner  # the candidate to commit, or -1 while they are being scored
    cdef Py_ssize_t[::1] chosen
    cdef double* closest
    cdef double* potentials
    cdef double* gains
    cdef double* points
    cdef Norm norms[MAX_TRIALS]
    cdef Py_ssize_t candidates[MAX_TRIALS]

    def __init__(self, X, Py_ssize_t k, Py_ssize_t trials, int threads):
        self.X, self.trials, self.chosen = Rows(X), trials, np.empty(k, np.intp)
        self.threads = threads
        self.blocks = round_up(self.X.count, BLOCK) // BLOCK
        self.closest = <double*>self.allocate(8 * BLOCK * self.blocks)
        self.potentials = <double*>self.allocate(8 * self.blocks)
        self.gains = <double*>self.allocate(8 * self.blocks * trials)
        self.points = <double*>self.allocate(8 * self.X.width * trials)
        self.chunk = 1 + rows_for(self.X, 1 << 18, trials) // BLOCK
        for place in range(self.X.count):
            self.closest[place] = INFINITY

    cdef void prepare(self) noexcept nogil:
        """Called once a step's candidates are in `points`."""

    cdef void score(self, Py_ssize_t block) noexcept nogil:
        """Write how much potential each candidate would remove from a block."""

    cdef void commit(self, Py_ssize_t block) noexcept nogil:
        """Lower a block's `closest` by the winner, and renew its potential."""

    cdef void run(self, Py_ssize_t start, Py_ssize_t stop, int thread) noexcept nogil:
        cdef Py_ssize_t block
        for block in range(start, stop):
            if self.winner < 0:
                self.score(block)
            elif self.step == 0 or self.gains[block * self.trials + self.winner] > 0:
                self.commit(block)

    cdef inline double potential_at(self, Py_ssize_t place) noexcept nogil:
        return self.closest[place] * self.weights[place] if self.weights else self.closest[place]

    def potential(self, Py_ssize_t row):
        return self.potential_at(self.places[row] if self.places else row)

    cdef tuple land(self, const double* cumulative, double target):
        cdef double potential, offset = 0, total = cumulative[self.blocks - 1]
        cdef Py_ssize_t middle, row, drawn = 0, low = 0, high = self.blocks - 1
        while low < high:
            middle = (low + high) // 2
            if cumulative[middle] > target or cumulative[middle] == total:
                high = middle
            else:
                low = middle + 1
        target -= cumulative[low - 1] if low else 0
        for row in range(low * BLOCK, min((low + 1) * BLOCK, self.X.count)):
            potential = self.potential_at(self.places[row] if self.places else row)
            if potential > 0:
                drawn, offset, target = row, min(target, potential), target - potential
                if target < 0:
                    break
        return drawn, offset

    def throw(self, const double[::1] uniforms):
        """The row that each dart hits, and how far into its potential. None, if no row has any."""
        cdef double* cumulative = self.gains  # which are spent
        cdef Py_ssize_t block, place, dart
        cdef double total = 0
        if self.ids:
            for block in range(self.blocks):
                self.potentials[block] = 0
            for place in range(self.X.count):
                self.potentials[self.ids[place] // BLOCK] += self.potential_at(place)
        for block in range(self.blocks):
            total += self.potentials[block]
            cumulative[block] = total
        if total > 0:
            return [self.land(cumulative, uniforms[dart] * total) for dart in range(len(uniforms))]

    cdef void load(self, Py_ssize_t trial, Rows source, Py_ssize_t row) noexcept nogil:
        cdef double* point = self.points + trial * self.X.width
        read_row(source, row, point)
        self.candidates[trial], self.norms[trial] = row, squared_norm(point, self.X.width)

    cdef list score_all(self):
        cdef double totals[MAX_TRIALS]
        cdef Py_ssize_t block, t
        self.winner = -1
        self.prepare()
        self.execute(self.blocks, self.chunk, self.threads)
        for t in range(self.trials):
            totals[t] = 0
        for block in range(self.blocks):
            for t in range(self.trials):
                totals[t] += self.gains[block * self.trials + t]
        return [totals[t] for t in range(self.trials)]

    def begin(self, Py_ssize_t row):
        """Make a row the first centre."""
        self.load(0, self.X, row)
        self.keep(0)

    def try_rows(self, list rows):
        """The potential that each of `trials` candidates would remove."""
        for t in range(self.trials):
            self.load(t, self.X, rows[t])
        return self.score_all()

    def keep(self, Py_ssize_t winner):
        """Make one of the last candidates a centre."""
        self.winner, self.chosen[self.step] = winner, self.candidates[winner]
        self.execute(self.blocks, self.chunk * self.trials, self.threads)
        self.step += 1


cdef inline void _measure_group(
    const floating* columns, Py_ssize_t stride, Py_ssize_t width, const double* point, vd* out
) noexcept nogil:
    cdef Py_ssize_t j
    cdef int v
    for v in range(4):
        out[v] = d_splat(0)
    for j in range(width):
        for v in range(4):
            out[v] = add_term(
                SQUARE, out[v], d_splat(point[j]), d_widen(columns + j * stride + v * D_LANES)
            )


cdef class ColumnSeeder(_Seeder):
    """For narrow rows, one to a lane. A candidate skips the blocks whose box it cannot improve.

    `columns` is from `partition`, with `ids` if it was reordered. `weights` is in the same order.
    """

    cdef Rows columns
    cdef const int[::1] _ids
    cdef double* boxes
    cdef double* farthest  # the largest `closest` in each block
    cdef double* lanes     # the candidates, one to a lane

    def __init__(
        self, X, columns, const int[::1] ids, const double[::1] weights, k, trials, threads
    ):
        super().__init__(X, k, trials, threads)
        cdef double* padded
        self.columns, self._ids = Rows(columns), ids
        if ids is not None:
            self.ids, self.places = &ids[0], <int*>self.allocate(4 * self.X.count)
            for place in range(self.X.count):
                self.places[ids[place]] = <int>place
        self.boxes = <double*>self.allocate(16 * self.blocks * self.X.width)
        self.farthest = <double*>self.allocate(8 * self.blocks)
        self.lanes = <double*>self.allocate(8 * MAX_TRIALS * self.X.width)
        if weights is not None:
            self.weights = padded = <double*>self.allocate(8 * BLOCK * self.blocks)
            for place in range(self.X.count):
                padded[place] = weights[place]

    cdef inline void measure(self, Py_ssize_t place, Py_ssize_t trial, vd* out) noexcept nogil:
        cdef Py_ssize_t width = self.X.width, stride = self.columns.width
        cdef const double* point = self.points + trial * width
        if self.columns.single:
            _measure_group(self.columns.floats + place, stride, width, point, out)
        else:
            _measure_group(self.columns.doubles + place, stride, width, point, out)

    cdef inline vd weight(self, Py_ssize_t place) noexcept nogil:
        return d_load(self.weights + place) if self.weights else d_splat(1)

    cdef void prepare(self) noexcept nogil:
        cdef Py_ssize_t t, j
        for t in range(self.trials):
            for j in range(self.X.width):
                self.lanes[j * MAX_TRIALS + t] = self.points[t * self.X.width + j]

    cdef void score(self, Py_ssize_t block) noexcept nogil:
        cdef const double* box = self.boxes + 2 * block * self.X.width
        cdef double reaches[MAX_TRIALS]
        cdef vd distances[4]
        cdef vd total, at
        cdef Py_ssize_t t, j, place, v, stop = min((block + 1) * BLOCK, self.X.count)
        for t from 0 <= t < self.trials by D_LANES:
            total = d_splat(0)
            for j in range(self.X.width):
                at = d_load(self.lanes + j * MAX_TRIALS + t)
                total = add_term(
                    SQUARE, total, at,
                    d_min(d_max(at, d_splat(box[2 * j])), d_splat(box[2 * j + 1])),
                )
            d_store(reaches + t, total)
        for t in range(self.trials):
            self.gains[block * self.trials + t] = 0
            if reaches[t] >= self.farthest[block]:
                continue
            total = d_splat(0)
            for place from block * BLOCK <= place < stop by GROUP:
                self.measure(place, t, distances)
                for v in range(4):
                    at = d_load(self.closest + place + v * D_LANES) - distances[v]
                    total = d_madd(d_max(at, d_splat(0)), self.weight(place + v * D_LANES), total)
            self.gains[block * self.trials + t] = d_sum(total)

    cdef void commit(self, Py_ssize_t block) noexcept nogil:
        cdef vd distances[4]
        cdef vd least, total = d_splat(0), most = d_splat(0)
        cdef Py_ssize_t place, v, j, start = block * BLOCK, stop = min(start + BLOCK, self.X.count)
        cdef double* box
        for place from start <= place < stop by GROUP:
            self.measure(place, self.winner, distances)
            for v in range(4):
                least = d_min(d_load(self.closest + place + v * D_LANES), distances[v])
                d_store(self.closest + place + v * D_LANES, least)
                total = d_madd(least, self.weight(place + v * D_LANES), total)
                most = d_max(most, least)
        self.potentials[block], self.farthest[block] = d_sum(total), -d_lowest(-most)
        if self.step == 0:
            for j in range(self.X.width):
                box, place = self.boxes + 2 * (block * self.X.width + j), j * self.columns.width
                if self.columns.single:
                    column_range(self.columns.floats + place + start, stop - start, box, box + 1)
                else:
                    column_range(self.columns.doubles + place + start, stop - start, box, box + 1)


cdef class RowSeeder(_Seeder):
    """For wide or sparse rows, read in place.

    A candidate twice as far from a row's centre as the row is cannot be closer, and is skipped.
    """

    cdef const double[::1] _weights
    cdef int* owners        # the step that chose each row's closest centre
    cdef unsigned* closer   # for each row, a bit for each candidate that is closer
    cdef double* halfways   # from each centre to each candidate: the squared distance, over 4

    def __init__(self, X, const double[::1] weights, k, trials, threads):
        super().__init__(X, k, trials, threads)
        if weights is not None:
            self._weights, self.weights = weights, &weights[0]
        self.owners = <int*>self.allocate(4 * self.X.count)
        self.closer = <unsigned*>self.allocate(4 * self.X.count)
        self.halfways = <double*>self.allocate(8 * k * trials)

    def try_points(self, points, const double[::1] closest):
        """As `try_rows`, for a new seeder whose centres and candidates are not among its rows."""
        cdef Rows source = Rows(points)
        for row in range(self.X.count):
            self.closest[row] = closest[row]
        for t in range(self.trials):
            self.load(t, source, t)
        return self.score_all()

    cdef inline double measure(self, Py_ssize_t row, Py_ssize_t trial) noexcept nogil:
        return squared_distance(self.points + trial * self.X.width, self.norms[trial], self.X, row)

    cdef void prepare(self) noexcept nogil:
        cdef Py_ssize_t c, t
        for c in range(self.step):
            for t in range(self.trials):
                self.halfways[c * self.trials + t] = self.measure(self.chosen[c], t) / 4

    cdef void score(self, Py_ssize_t block) noexcept nogil:
        cdef double* gains = self.gains + block * self.trials
        cdef Py_ssize_t row, t
        cdef double gain
        cdef unsigned closer
        for t in range(self.trials):
            gains[t] = 0
        for row in range(block * BLOCK, min((block + 1) * BLOCK, self.X.count)):
            closer = 0
            for t in range(self.trials):
                if self.halfways[self.owners[row] * self.trials + t] < self.closest[row]:
                    gain = max(self.closest[row] - self.measure(row, t), 0.0)
                    gains[t] += gain * self.weights[row] if self.weights else gain
                    closer |= <unsigned>(gain > 0) << t
            self.closer[row] = closer

    cdef void commit(self, Py_ssize_t block) noexcept nogil:
        cdef Py_ssize_t row
        cdef double total = 0
        for row in range(block * BLOCK, min((block + 1) * BLOCK, self.X.count)):
            if self.step == 0 or self.closer[row] >> self.winner & 1:
                self.closest[row], self.owners[row] = self.measure(row, self.winner), <int>self.step
            total += self.potential_at(row)
        self.potentials[block] = total
