"""Z'WZ in one pass, for Z = [X - shift, Y - shift, 1].

A block of rows is shifted, scaled by the weights' roots and packed into strips one vector wide.
Tiles of the upper triangle are summed over the block in registers, then added to float64 totals,
which are laid out in the same strips. Each segment of the rows has totals of its own.
A block holds float64, float32, or the 16-bit integers of `rounding.pxd`.
"""

from cython cimport floating
from libc.math cimport sqrt
from libc.string cimport memcpy

from fastml._kernels.loop cimport Loop, carve
from fastml._kernels.rows cimport Rows, read_row, row_address, value_at
from linear.rounding cimport i_to_floats, round_strip
from simd.vector cimport (
    D_LANES,
    F_LANES,
    d_load,
    d_load_floats,
    d_madd,
    d_splat,
    d_store,
    d_widen,
    f_load,
    f_madd,
    f_splat,
    f_store,
    i_madd_pairs,
    i_splat,
    prefetch,
    round_up,
    vd,
    vf,
    vi,
)

import numpy as np


cdef extern from "simd.h":
    enum:
        HEIGHT "(VECTOR_BYTES == 64 ? 8 : 4)"

cdef enum:
    STRIPS = 3  # in a tile
    DEPTH = 256  # the most rows in a block
    PITCH = DEPTH + 3  # vectors from one strip to the next: odd, to spread them over the cache

ctypedef fused vector:
    vf
    vd

ctypedef fused factor_vector:
    vi
    vf
    vd


cdef inline void _add_tile(
    const factor_vector* block, Py_ssize_t depth, Py_ssize_t top, Py_ssize_t strip, int strips,
    double* totals, Py_ssize_t side, const float* units, const char* ahead, Py_ssize_t step,
) noexcept nogil:
    """Add the products of HEIGHT columns from `top` with some strips, while fetching `ahead`."""
    cdef factor_vector sums[HEIGHT][STRIPS]
    cdef factor_vector factor
    cdef Py_ssize_t k, lanes = D_LANES if factor_vector is vd else F_LANES
    cdef const factor_vector* left = block + top // lanes * PITCH
    cdef const factor_vector* right = block + strip * PITCH
    cdef const char* factors = <const char*>left + top % lanes * (sizeof(factor_vector) // lanes)
    cdef double* out
    cdef float staged[STRIPS * HEIGHT * F_LANES]
    cdef int r, v
    for r in range(HEIGHT):
        for v in range(strips):
            if factor_vector is vi:
                sums[r][v] = i_splat(0)
            elif factor_vector is vf:
                sums[r][v] = f_splat(0)
            else:
                sums[r][v] = d_splat(0)
    if side > 256:
        for v in range(strips):
            for k in range(0, HEIGHT * lanes, 8):
                prefetch(totals + ((strip + v) * side + top) * lanes + k)
    for k in range(depth):
        prefetch(ahead + k * step)
        for r in range(HEIGHT):
            if factor_vector is vi:
                factor = i_splat((<const int*>factors)[k * lanes + r])
                for v in range(strips):
                    sums[r][v] = i_madd_pairs(factor, right[v * PITCH + k], sums[r][v])
            elif factor_vector is vf:
                factor = f_splat((<const float*>factors)[k * lanes + r])
                for v in range(strips):
                    sums[r][v] = f_madd(factor, right[v * PITCH + k], sums[r][v])
            else:
                factor = d_splat(
                    (<const double*>factors)[(r // lanes * PITCH + k) * lanes + r % lanes]
                )
                for v in range(strips):
                    sums[r][v] = d_madd(factor, right[v * PITCH + k], sums[r][v])
    for r in range(HEIGHT):
        for v in range(strips):
            if factor_vector is vi:
                f_store(
                    staged + (v * HEIGHT + r) * lanes,
                    i_to_floats(sums[r][v]) * f_splat(units[top + r])
                    * f_load(units + (strip + v) * lanes),
                )
            elif factor_vector is vf:
                f_store(staged + (v * HEIGHT + r) * lanes, sums[r][v])
            else:
                out = totals + ((strip + v) * side + top + r) * lanes
                d_store(out, d_load(out) + sums[r][v])
    # Widening in the loop above would stop its unrolling, and so keep the sums out of registers.
    for v in range(0 if factor_vector is vd else strips):
        out = totals + ((strip + v) * side + top) * lanes
        for k from 0 <= k < HEIGHT * lanes by D_LANES:
            d_store(out + k, d_load(out + k) + d_load_floats(staged + v * HEIGHT * lanes + k))


cdef inline void _pack_strips(
    const floating* X, Py_ssize_t width, Py_ssize_t count, const double* roots,
    const vector* keep, const vector* add, int strips, vector* block,
) noexcept nogil:
    cdef vector keeps[4]
    cdef vector adds[4]
    cdef vector x
    cdef Py_ssize_t k
    cdef int s
    for s in range(strips):
        keeps[s], adds[s] = keep[s], add[s]
    for k in range(count):
        for s in range(strips):
            if vector is vd:
                x = d_madd(d_widen(X + k * width + s * D_LANES), keeps[s], adds[s])
                block[s * PITCH + k] = x * d_splat(roots[k]) if roots else x
            elif floating is float:
                x = f_madd(f_load(X + k * width + s * F_LANES), keeps[s], adds[s])
                block[s * PITCH + k] = x * f_splat(roots[k]) if roots else x


cdef inline void _pack_rows(
    const floating* X, Py_ssize_t width, Py_ssize_t count, const double* roots,
    const vector* keep, const vector* add, Py_ssize_t strips, vector* block,
) noexcept nogil:
    """Write (X * keep + add) * roots.

    A row's last vectors overhang into the next rows, where `keep` is 0 and `add` has the ones.
    """
    cdef Py_ssize_t s, lanes = F_LANES if vector is vf else D_LANES, most = strips - strips % 4
    for s in range(0, most, 4):
        _pack_strips(X + s * lanes, width, count, roots, keep + s, add + s, 4, block + s * PITCH)
    for s in range(most, strips):
        _pack_strips(X + s * lanes, width, count, roots, keep + s, add + s, 1, block + s * PITCH)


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
    cdef Py_ssize_t k, j, width = loop.X.width, strips = (loop.size + lanes - 1) // lanes
    cdef const vector* keep = <const vector*>loop.keep
    cdef const vector* add = <const vector*>loop.add
    cdef double storage[DEPTH]
    cdef double* roots = &storage[0] if loop.weights else NULL
    cdef double* root
    # The rows that can be read in place: those whose overhang stays inside X.
    cdef Py_ssize_t safe = max(0, min(depth, loop.X.count - first - strips * lanes // width))
    if roots:
        for k in range(depth):
            roots[k] = sqrt(loop.weights[first + k])
    if loop.X.sparse:
        safe = 0
    elif loop.X.single:
        _pack_rows(loop.X.floats + first * width, width, safe, roots, keep, add, strips, block)
    else:
        _pack_rows(loop.X.doubles + first * width, width, safe, roots, keep, add, strips, block)
    for k in range(safe, depth):
        root = roots + k if roots else NULL
        if vector is vf:
            memcpy(spare, loop.X.floats + (first + k) * width, 4 * width)
            _pack_rows(<float*>spare, 0, 1, root, keep, add, strips, block + k)
        else:
            read_row(loop.X, first + k, spare)
            _pack_rows(spare, 0, 1, root, keep, add, strips, block + k)
    for j in range(loop.Y.width):
        k = first * loop.Y.width + j
        if loop.Y.single:
            _pack_target(loop, loop.Y.floats + k, width + j, depth, roots, block)
        else:
            _pack_target(loop, loop.Y.doubles + k, width + j, depth, roots, block)


cdef inline void _pack_target(
    _Products loop, const floating* y, Py_ssize_t column, Py_ssize_t depth, const double* roots,
    vector* block,
) noexcept nogil:
    cdef Py_ssize_t k, stride = loop.Y.width, lanes = F_LANES if vector is vf else D_LANES
    cdef double value, shift = loop.shift[column]
    block += column // lanes * PITCH
    for k in range(depth):
        value = (y[k * stride] - shift) * roots[k] if roots else y[k * stride] - shift
        if vector is vf:
            (<float*>(block + k))[column % lanes] = value
        else:
            (<double*>(block + k))[column % lanes] = value


cdef inline const float* _roots(_Products loop, const vf* block) noexcept nogil:
    """The column of ones, which holds the weights' roots."""
    cdef Py_ssize_t last = loop.size - 1
    return <const float*>(block + last // F_LANES * PITCH) + last % F_LANES


cdef void _round(
    _Products loop, vf* block, Py_ssize_t depth, float* units, double* sums
) noexcept nogil:
    cdef Py_ssize_t column
    cdef const float* roots = _roots(loop, block)  # in the strip that is rounded last
    for column from 0 <= column < loop.size by F_LANES:
        round_strip(block + column // F_LANES * PITCH, depth, roots, units + column, sums + column)


cdef void _add_moments(
    _Products loop, const vf* block, Py_ssize_t column, Py_ssize_t depth, double* sums
) noexcept nogil:
    """A strip's sums and squares, in float64. Their terms may repeat, so errors would add up."""
    cdef const float* strip = <const float*>(block + column // F_LANES * PITCH)
    cdef const float* roots = _roots(loop, block)
    cdef vd totals[2]
    cdef vd squares[2]
    cdef vd x
    cdef Py_ssize_t k
    cdef int half
    sums += column
    for half in range(2):
        totals[half] = d_load(sums + half * D_LANES)
        squares[half] = d_load(sums + loop.side + half * D_LANES)
    for k in range(depth):
        for half in range(2):
            x = d_load_floats(strip + k * F_LANES + half * D_LANES)
            totals[half] = d_madd(x, d_splat(roots[k * F_LANES]), totals[half])
            squares[half] = d_madd(x, x, squares[half])
    for half in range(2):
        d_store(sums + half * D_LANES, totals[half])
        d_store(sums + loop.side + half * D_LANES, squares[half])


cdef inline void _add_segment(
    _Products loop, Py_ssize_t segment, Py_ssize_t group, factor_vector* block, double* spare,
    int thread,
) noexcept nogil:
    cdef Py_ssize_t lanes = D_LANES if factor_vector is vd else F_LANES, side = loop.side
    cdef float* units = <float*>(spare + side)
    cdef Py_ssize_t first = loop.X.count * segment // loop.segments
    cdef Py_ssize_t stop = loop.X.count * (segment + 1) // loop.segments
    cdef Py_ssize_t low = loop.edge(group), high = loop.edge(group + 1)
    cdef Py_ssize_t depth, steps, end, top, strip, step, tiles = 0
    cdef double* totals = loop.total(segment, 0, 0)
    cdef double* sums = loop.sums + 2 * segment * side
    cdef bint has_last = high * lanes >= loop.tiled
    cdef const char* ahead
    for end from high >= end > low by STRIPS:
        tiles += (min(end * lanes, loop.tiled) + HEIGHT - 1) // HEIGHT
    # The tiles of one block fetch the rows of the next between them.
    step = 0 if loop.X.sparse else loop.X.width * (4 if loop.X.single else 8) // max(tiles, 1) + 1
    step *= 2 if factor_vector is vi else 1
    while first < stop and tiles:
        depth = min(loop.depth, stop - first)
        if factor_vector is vi:
            _pack(loop, first, depth, <vf*>block, spare)
            # Each group rounds every column. The one that has the last strip keeps the sums.
            _round(loop, <vf*>block, depth, units, sums if has_last else spare)
            steps = (depth + 1) // 2
        else:
            _pack(loop, first, depth, block, spare)
            steps = depth
        if factor_vector is vf:
            for top from low * lanes <= top < high * lanes + has_last by lanes:
                if top < loop.size:
                    _add_moments(loop, block, top, depth, sums)
        first += depth
        ahead = row_address(loop.X, first)
        for end from high >= end > low by STRIPS:
            if loop.size > 256 and loop.interrupted(thread):
                return
            for top from 0 <= top < min(end * lanes, loop.tiled) by HEIGHT:
                strip = max(end - STRIPS, low, top // lanes)
                if end - strip == 1:
                    _add_tile(block, steps, top, strip, 1, totals, side, units, ahead, step)
                elif end - strip == 2:
                    _add_tile(block, steps, top, strip, 2, totals, side, units, ahead, step)
                else:
                    _add_tile(block, steps, top, strip, STRIPS, totals, side, units, ahead, step)
                ahead += steps * step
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
    loop.X, loop.Y, loop.bits = Rows(X), Rows(Y), bits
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
