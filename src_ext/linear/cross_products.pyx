"""Z'WZ in one pass, for Z = [X - shift, Y - shift, 1].

A block of rows is shifted, scaled by the weights' roots and packed into strips one vector wide.
Tiles of the upper triangle are summed over the block in registers, then added to float64 totals,
which are laid out in the same strips. Each segment of the rows has totals of its own.
A block holds float64, float32, or the 16-bit integers of `rounding.pxd`.
"""

from libc.math cimport sqrt
from libc.string cimport memcpy

from fastml._kernels.loop cimport Loop, carve
from fastml._kernels.rows cimport Rows, read_row, row_address, value_at
from linear.rounding cimport round_strip
from linear.strips cimport DEPTH, PITCH, add_moments, pack_column, pack_flipped, pack_rows, vector
from linear.strip_tiles cimport HEIGHT, STRIPS, Pass, add_tile, factor_vector
from simd.vector cimport D_LANES, F_LANES, round_up, vd, vf, vi

import numpy as np


cdef class _Products(Loop):
    cdef Rows X, Y
    cdef const double* weights
    cdef const double* shift
    cdef char* keep
    cdef char* add
    cdef double* totals
    # Each segment's sums of the unrounded columns, for 16 or 32 bits; then, for 32, their squares.
    cdef double* sums
    cdef int bits
    cdef bint flipped  # whether X lies by columns
    cdef Py_ssize_t size, side, lanes, depth, segments, groups
    cdef Py_ssize_t tiled  # the columns that tiles cover: with 32 bits, not the ones

    cdef inline double* total(self, Py_ssize_t segment, Py_ssize_t i, Py_ssize_t j) noexcept nogil:
        return self.totals + (
            (segment * self.side + j - j % self.lanes) * self.side + i * self.lanes + j % self.lanes
        )

    cdef inline Py_ssize_t edge(self, Py_ssize_t group) noexcept nogil:
        """The first strip of a group. Groups have equal shares of the triangle."""
        cdef Py_ssize_t strips = (self.tiled + self.lanes - 1) // self.lanes
        cdef Py_ssize_t after = <Py_ssize_t>(strips * (1 - sqrt(<double>group / self.groups)))
        return strips - min(strips, round_up(after, STRIPS))


cdef void _pack(
    _Products loop, Py_ssize_t first, Py_ssize_t depth, vector* block, double* spare
) noexcept nogil:
    cdef Py_ssize_t lanes = F_LANES if vector is vf else D_LANES
    cdef Py_ssize_t k, j, count = loop.X.count, width = loop.X.width, size = loop.size
    cdef Py_ssize_t strips = (size + lanes - 1) // lanes
    cdef const vector* keep = <const vector*>loop.keep
    cdef const vector* add = <const vector*>loop.add
    cdef double storage[DEPTH]
    cdef double* roots = &storage[0] if loop.weights else NULL
    cdef double* root
    cdef double shift
    # The rows that can be read in place: those whose overhang stays inside X.
    cdef Py_ssize_t safe = max(0, min(depth, count - first - strips * lanes // width))
    if roots:
        for k in range(depth):
            roots[k] = sqrt(loop.weights[first + k])
    if loop.flipped:
        if loop.X.single:
            pack_flipped(loop.X.floats + first, count, width, depth, roots, keep, add, size, block)
        elif vector is vd:
            pack_flipped(loop.X.doubles + first, count, width, depth, roots, keep, add, size, block)
        safe = depth
    elif loop.X.sparse:
        safe = 0
    elif loop.X.single:
        pack_rows(loop.X.floats + first * width, width, safe, roots, keep, add, strips, block)
    elif vector is vd:
        pack_rows(loop.X.doubles + first * width, width, safe, roots, keep, add, strips, block)
    for k in range(safe, depth):
        root = roots + k if roots else NULL
        if vector is vf:
            memcpy(spare, loop.X.floats + (first + k) * width, 4 * width)
            pack_rows(<float*>spare, 0, 1, root, keep, add, strips, block + k)
        else:
            read_row(loop.X, first + k, spare)
            pack_rows(spare, 0, 1, root, keep, add, strips, block + k)
    for j in range(loop.Y.width):
        k, shift = first * loop.Y.width + j, loop.shift[width + j]
        if loop.Y.single:
            pack_column(loop.Y.floats + k, loop.Y.width, depth, shift, roots, width + j, block)
        else:
            pack_column(loop.Y.doubles + k, loop.Y.width, depth, shift, roots, width + j, block)


cdef void _prepare(
    _Products loop, vf* block, Py_ssize_t depth, Py_ssize_t low, Py_ssize_t high, float* units,
    double* sums, double* spare,
) noexcept nogil:
    """Take the sums that tiles would blur, and give the strips the form in which tiles read them.

    The group owns the strips from `low` to `high`, and reads all before them.
    """
    cdef Py_ssize_t column, ones = loop.size - 1
    # The column of ones holds the weights' roots. Its strip is the last to be changed.
    cdef const float* roots = <const float*>(block + ones // F_LANES * PITCH) + ones % F_LANES
    cdef bint has_last = high * F_LANES >= loop.tiled
    cdef vf* strip
    for column from 0 <= column < (loop.size if has_last else high * F_LANES) by F_LANES:
        strip = block + column // F_LANES * PITCH
        if loop.bits == 16:
            round_strip(strip, depth, roots, units + column, (sums if has_last else spare) + column)
        elif column >= low * F_LANES:
            add_moments(strip, depth, roots, sums + column, sums + loop.side + column)


cdef inline void _add_segment(
    _Products loop, Py_ssize_t segment, Py_ssize_t group, factor_vector* block, double* spare,
    int thread,
) noexcept nogil:
    cdef Py_ssize_t lanes = D_LANES if factor_vector is vd else F_LANES, side = loop.side
    cdef Py_ssize_t first = loop.X.count * segment // loop.segments
    cdef Py_ssize_t stop = loop.X.count * (segment + 1) // loop.segments
    cdef Py_ssize_t low = loop.edge(group), high = loop.edge(group + 1)
    cdef Py_ssize_t depth, end, top, strip, tiles = 0
    cdef float* units = <float*>(spare + side)
    cdef double* sums = loop.sums + 2 * segment * side
    cdef Pass work = Pass(loop.total(segment, 0, 0), side, 0, units, NULL, 0)
    for end from high >= end > low by STRIPS:
        tiles += (min(end * lanes, loop.tiled) + HEIGHT - 1) // HEIGHT
    # The tiles of one block fetch the rows of the next between them.
    cdef Py_ssize_t rows_per_step = 2 if factor_vector is vi else 1
    if tiles and not (loop.X.sparse or loop.flipped):
        work.stride = rows_per_step * (loop.X.width * (4 if loop.X.single else 8) // tiles + 1)
    while first < stop and tiles:
        depth = min(loop.depth, stop - first)
        if factor_vector is vd:
            _pack(loop, first, depth, block, spare)
        else:
            _pack(loop, first, depth, <vf*>block, spare)
            _prepare(loop, <vf*>block, depth, low, high, units, sums, spare)
        first += depth
        work.steps = (depth + rows_per_step - 1) // rows_per_step
        work.ahead = row_address(loop.X, first)
        for end from high >= end > low by STRIPS:
            if loop.size > 256 and loop.interrupted(thread):
                return
            for top from 0 <= top < min(end * lanes, loop.tiled) by HEIGHT:
                strip = max(end - STRIPS, low, top // lanes)
                if end - strip == 1:
                    add_tile(block, work, top, strip, 1)
                elif end - strip == 2:
                    add_tile(block, work, top, strip, 2)
                else:
                    add_tile(block, work, top, strip, STRIPS)
                work.ahead += work.steps * work.stride
        if first // depth % 64 == 0 and loop.interrupted(thread):
            return


cdef class _Tiled(_Products):
    cdef void run(self, Py_ssize_t task, Py_ssize_t _stop, int thread) noexcept nogil:
        cdef char* memory = <char*>self.scratch(thread)
        cdef double* spare = <double*>carve(&memory, 16 * self.side)
        cdef Py_ssize_t segment = task // self.groups, group = task % self.groups
        if self.bits == 16:
            _add_segment(self, segment, group, <vi*>memory, spare, thread)
        elif self.bits == 32:
            _add_segment(self, segment, group, <vf*>memory, spare, thread)
        else:
            _add_segment(self, segment, group, <vd*>memory, spare, thread)


cdef class _Scattered(_Products):
    """The products of the stored values alone, so X is not shifted."""

    cdef void run(self, Py_ssize_t task, Py_ssize_t _stop, int thread) noexcept nogil:
        cdef char* memory = <char*>self.scratch(thread)
        cdef double* values = <double*>carve(&memory, 8 * self.side)
        cdef Py_ssize_t* columns = <Py_ssize_t*>memory
        cdef Py_ssize_t segment = task // self.groups, group = task % self.groups
        cdef Py_ssize_t low = self.edge(group) * D_LANES, high = self.edge(group + 1) * D_LANES
        cdef Py_ssize_t row, a, b, count, width = self.X.width, n_targets = self.Y.width
        cdef double factor
        cdef double* out
        for row in range(
            self.X.count * segment // self.segments, self.X.count * (segment + 1) // self.segments
        ):
            if row % 256 == 0 and self.interrupted(thread):
                return
            count = 0
            for a in range(self.X.starts[row], self.X.starts[row + 1]):
                columns[count], values[count] = self.X.columns[a], value_at(self.X, a)
                count += 1
            for a in range(n_targets):
                columns[count] = width + a
                values[count] = value_at(self.Y, row * n_targets + a) - self.shift[width + a]
                count += 1
            columns[count], values[count] = width + n_targets, 1
            for b in range(count + 1):
                if low <= columns[b] < high:
                    out = self.total(segment, 0, columns[b])
                    factor = values[b] * self.weights[row] if self.weights else values[b]
                    for a in range(b + 1):
                        out[columns[a] * D_LANES] += factor * values[a]


cdef class _Merge(Loop):
    """Sum the segments in order, and write both triangles. A task is one strip."""

    cdef _Products parts
    cdef double[:, ::1] out

    cdef void run(self, Py_ssize_t start, Py_ssize_t stop, int thread) noexcept nogil:
        cdef Py_ssize_t i, j, segment, area = self.parts.side * self.parts.side
        cdef const double* totals = self.parts.total(0, 0, start)
        cdef double total
        for i in range(stop):
            for j in range(max(i, start), stop):
                total = 0
                for segment in range(self.parts.segments):
                    total += totals[segment * area + i * self.parts.lanes + j - start]
                self.out[i, j] = self.out[j, i] = total


def cross_products(
    X, Y, const double[::1] weights, const double[::1] shift,
    int bits, bint scattered, Py_ssize_t segments, int threads,
):
    """Z'WZ, and the weighted sums of Z's columns, which are never rounded to 16 bits.

    A factor has 64 `bits`, or 32 or 16, which need dense float32 X and a float32 shift.
    `scattered` visits only the stored values of sparse X, whose shift must be zero.
    """
    cdef _Products loop = _Scattered() if scattered else _Tiled()
    cdef _Merge merge = _Merge()
    cdef Py_ssize_t j
    cdef double keep, add
    loop.flipped = isinstance(X, np.ndarray) and not X.flags.c_contiguous
    loop.X, loop.Y, loop.bits = Rows(X.T if loop.flipped else X), Rows(Y), bits
    loop.X.count, loop.X.width = X.shape
    if weights is not None:
        loop.weights = &weights[0]
    loop.size = loop.X.width + loop.Y.width + 1
    loop.tiled = loop.size - (bits == 32)
    loop.lanes = F_LANES if bits < 64 else D_LANES
    loop.side = round_up(loop.size, F_LANES)
    loop.depth = DEPTH if loop.size > 64 else DEPTH // 2
    loop.segments = segments
    # Splitting the columns changes no sum, so it may follow the thread count.
    loop.groups = 1 if threads == 1 else min((2 * threads - 1) // segments + 1, loop.size // 64 + 1)
    loop.shift = &shift[0]
    loop.keep, loop.add = <char*>loop.allocate(8 * loop.side), <char*>loop.allocate(8 * loop.side)
    for j in range(loop.size):
        keep, add = j < loop.X.width, -shift[j] if j < loop.X.width else 1
        if bits < 64:
            (<float*>loop.keep)[j], (<float*>loop.add)[j] = keep, add
        else:
            (<double*>loop.keep)[j], (<double*>loop.add)[j] = keep, add
    loop.totals = <double*>loop.allocate(8 * segments * loop.side * loop.side)
    cdef double[:, :, ::1] sums = np.zeros((segments, 2, loop.side))
    loop.sums = &sums[0, 0, 0]
    loop.reserve(threads, loop.side * (16 if scattered else 16 + PITCH * (4 if bits < 64 else 8)))
    loop.execute(segments * loop.groups, 1, threads)
    out = np.empty((loop.size, loop.size))
    merge.parts, merge.out = loop, out
    merge.execute(loop.size, loop.lanes, threads if loop.size > 128 else 1)
    exact, squares = np.sum(sums, axis=0)[:, :loop.size]
    if bits == 32:
        out[loop.size - 1] = out[:, loop.size - 1] = exact
        np.fill_diagonal(out, squares)
    return out, exact if bits == 16 else out[loop.size - 1]
