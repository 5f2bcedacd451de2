# The E step of gaussians.pyx, summed into each component's totals as it goes.

cimport cython
from libc.math cimport sqrt
from libc.string cimport memset

from fastml._kernels.loop cimport carve
from fastml._kernels.rows cimport read_row
from mixture.densities cimport TILE, load_tile, prefetch_rows
from mixture.spreads cimport Members, add_members, add_outer_products
from simd.elementary cimport d_log
from simd.vector cimport (
    D_LANES,
    TILE_ROWS,
    d_at_most,
    d_load,
    d_load_first,
    d_madd,
    d_min,
    d_splat,
    d_store,
    d_sum,
    round_up,
    vd,
)

import numpy as np


# A component that is this much less likely than a row's best, in nats, gets no share of the row.
cdef double NEGLIGIBLE = 50
# Up to these widths, totals have a row in each lane. Beyond, those would outgrow the cache.
cdef Py_ssize_t NARROW_PRODUCTS = 48, NARROW_SQUARES = 512


cdef class _Statistics(_Scorer):
    """Each segment of the rows has its own totals, and goes through them a block at a time."""

    cdef const double[::1] weights
    cdef const double[:, ::1] centres
    cdef double[::1] likelihoods
    cdef double[:, :, :, ::1] totals  # by segment and component: the mass, the sums, the products
    cdef bint hard, weighted, crossed, wide
    cdef Py_ssize_t block, segment, size, gap_stride

    cdef void run(self, Py_ssize_t start, Py_ssize_t stop, int thread) noexcept nogil:
        cdef Py_ssize_t width = self.X.width, k = self.k, segment = start // self.segment
        cdef char* memory = <char*>self.scratch(thread)
        cdef Py_ssize_t held = TILE if self.wide else self.block
        cdef double* tiles = <double*>carve(&memory, 8 * width * held)
        cdef double* whitened = <double*>carve(&memory, 8 * width * TILE * self.shared)
        cdef double* odds = <double*>carve(&memory, 8 * k * self.block)
        cdef double* scales = <double*>carve(&memory, 8 * self.block)
        cdef double* totals = &self.totals[segment, 0, 0, 0]
        cdef vd* lanes = <vd*>carve(&memory, 0 if self.wide else k * self.size * sizeof(vd))
        cdef double* tile
        cdef vd likelihood = d_splat(0)
        cdef Py_ssize_t top, count, row, c
        if not self.wide:
            memset(lanes, 0, k * self.size * sizeof(vd))
        for top from start <= top < stop by self.block:
            count = min(stop - top, self.block)
            for row from 0 <= row < count by TILE:
                if self.interrupted(thread):
                    return
                tile = tiles if self.wide else tiles + row * width
                likelihood = likelihood + self.share(
                    top + row, min(count - row, <Py_ssize_t>TILE), tile, whitened,
                    odds + row * k, scales + row,
                )
            for c in range(k):
                if self.wide:
                    self.add_rows(c, top, count, odds, scales, memory, totals + c * self.size)
                else:
                    self.add_lanes(c, tiles, count, odds, scales, memory, lanes + c * self.size)
        if not self.wide:
            for c in range(k * self.size):
                totals[c] = d_sum(lanes[c])
        self.likelihoods[segment] = d_sum(likelihood)

    @cython.final
    cdef vd share(
        self, Py_ssize_t top, Py_ssize_t count, double* tile, double* whitened, double* odds,
        double* scales,
    ) noexcept nogil:
        """The E step of a tile. A share is odds times its row's scale. Returns the likelihood."""
        cdef double best[TILE]
        cdef double ones[D_LANES]
        cdef vd weight, label, total, density, likelihood = d_splat(0)
        cdef Py_ssize_t row, c
        d_store(ones, d_splat(1))
        load_tile(self.X, top, count, tile)
        self.score(tile, count, whitened, odds, best)
        for row from 0 <= row < count by D_LANES:
            prefetch_rows(self.X, top + TILE + row)
            weight = d_load_first(
                &self.weights[top + row] if self.weighted else ones,
                min(count - row, <Py_ssize_t>D_LANES),
            )
            density = d_load(best + row)
            if self.hard:
                label = _first_best(odds + row, self.k, density)
                for c in range(self.k):
                    total = (label - d_splat(c)) * (label - d_splat(c))
                    d_store(odds + c * TILE + row, d_splat(1) - d_min(total, d_splat(1)))
                d_store(scales + row, weight)
            else:
                total = _exponentiate(odds + row, self.k, density, -NEGLIGIBLE, odds + row)
                density = density + d_log(total)
                d_store(scales + row, weight / total)
            likelihood = d_madd(weight, density, likelihood)
        return likelihood

    @cython.final
    cdef void add_lanes(
        self, Py_ssize_t c, const double* tiles, Py_ssize_t count, const double* odds,
        const double* scales, char* memory, vd* totals,
    ) noexcept nogil:
        cdef Members members
        cdef size_t row, top
        cdef Py_ssize_t found = 0, width = self.X.width, k = self.k
        cdef vd share, mass = d_splat(0)
        members.shares = <vd*>carve(&memory, 8 * self.block)
        members.rows = <const double**>memory
        for row from 0 <= row < <size_t>count by D_LANES:
            top = row // TILE * TILE
            share = d_load(odds + top * k + c * TILE + row - top) * d_load(scales + row)
            mass = mass + share
            members.shares[found], members.rows[found] = share, tiles + top * width + row - top
            found += d_at_most(share, d_splat(0)) != (1u << D_LANES) - 1
        if not found:
            return
        members.count, members.width, members.centre = found, width, &self.centres[c, 0]
        totals[0] = totals[0] + mass
        if self.crossed:
            add_members(&members, True, totals + width, totals + 2 * width)
        else:
            add_members(&members, False, totals + width, totals + 2 * width)

    @cython.final
    cdef void add_rows(
        self, Py_ssize_t c, Py_ssize_t top, Py_ssize_t count, const double* odds,
        const double* scales, char* memory, double* totals,
    ) noexcept nogil:
        cdef Py_ssize_t row, j, found = 0, width = self.X.width, stride = self.totals.shape[3]
        cdef const double* centre = &self.centres[c, 0]
        cdef double* gaps
        cdef double share, root
        for row in range(count):
            share = odds[(row // TILE * self.k + c) * TILE + row % TILE] * scales[row]
            if share > 0:
                gaps, root = <double*>memory + found * self.gap_stride, sqrt(share)
                read_row(self.X, top + row, gaps)
                for j in range(width):
                    gaps[j] -= centre[j]
                    totals[stride + j] += share * gaps[j]
                    gaps[j] *= root
                totals[0] += share
                if self.crossed:
                    found += 1
                else:
                    for j in range(width):
                        totals[2 * stride + j] += gaps[j] * gaps[j]
        if found:
            add_outer_products(
                <double*>memory, found, self.gap_stride, width, totals + 2 * stride, stride
            )


def gather_statistics(
    X, weights, gaussians, centres, bint hard, bint crossed, Py_ssize_t segments, int threads
):
    """The E step, summed: the log-likelihood, and each component's mass, sums and products.

    Sums and products are of gaps from `centres`. If `crossed`, the products are matrices of which
    only the lower triangles count. Otherwise they are the squares alone.
    """
    cdef _Statistics loop = _Statistics(X, gaussians)
    cdef Py_ssize_t n = loop.X.count, width = loop.X.width, k = loop.k
    cdef Py_ssize_t height = width if crossed else 1, stride = width, room
    loop.weights, loop.weighted, loop.centres = weights, weights is not None, centres
    loop.hard, loop.crossed = hard, crossed
    loop.wide = width > (NARROW_PRODUCTS if crossed else NARROW_SQUARES)
    loop.segment = round_up((n + segments - 1) // segments, TILE)
    if loop.wide:
        height, stride = round_up(width, TILE_ROWS) if crossed else 1, round_up(width, TILE)
        loop.block, loop.gap_stride = min(loop.segment, 512), stride + 8
        room = TILE * width + (loop.block if crossed else 1) * loop.gap_stride
    else:
        loop.block = min(loop.segment, 256, round_up(1 + (1 << 15) // width, TILE))
        room = loop.block * (width + 2) + k * (2 + height) * width * D_LANES
    loop.size = (2 + height) * stride
    loop.totals = totals = np.zeros((segments, k, 2 + height, stride))
    loop.likelihoods = likelihoods = np.zeros(segments)
    loop.reserve(threads, 8 * (room + TILE * width * loop.shared + (k + 1) * loop.block))
    loop.execute(n, loop.segment, threads)
    total = totals.sum(axis=0)[:, :, :width]
    products = total[:, 2 : 2 + width] if crossed else total[:, 2]
    return float(likelihoods.sum()), total[:, 0, 0], total[:, 1], products
