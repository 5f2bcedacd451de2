# A row's gradient, its Hessian and a count of 1, as whole numbers in one 64-bit word.
#
# A core stores to about one scattered address a cycle, so one addition must serve all three. Sums
# of whole numbers are also exact, in any order, and so is a parent's histogram less a child's.
#
# From the top down a word holds the gradient, which is signed, the Hessian and the count. A node
# that needs more bits has twin words: the gradient in the first, and the rest in the second.

from libc.math cimport frexp, ldexp
from libc.stdint cimport uint64_t

from simd.vector cimport D_LANES, d_abs, d_madd, d_splat, d_sum, vd
from simd.wholes cimport d_load_ints, d_low_floats, u_load, u_splat, u_store, vu


cdef enum:
    # A field may have this many bits, which a double holds exactly.
    MOST_BITS = 51
    # A large node is summed in batches of fewer than 2^13 rows, each in single words.
    BATCH_BITS = 13
    BATCH_ROWS = (1 << BATCH_BITS) - 1
    BATCH_G_SHIFT = 38

cdef struct Format:
    bint twin
    int g_shift
    int h_shift  # 0 where every Hessian is 1, so that the count serves for both
    uint64_t h_mask, count_mask

# What a node's sums are counted in.
cdef struct Grid:
    Format format
    bint batched
    double g_scale, h_scale  # powers of two: the steps in a stored gradient, or Hessian, of 1

# The two are equal where a format has no twin words.
cdef struct Cell:
    uint64_t first, second

cdef struct Sums:
    double g, h, count


cdef inline int _bits(Py_ssize_t count) noexcept nogil:
    cdef int bits
    frexp(count, &bits)
    return bits


cdef inline Format _format(bint twin, int g_shift, int h_shift, int count_bits) noexcept nogil:
    cdef uint64_t one = 1
    cdef int h_bits = min(<int>MOST_BITS, (64 if twin else g_shift) - h_shift)
    if h_shift == 0:
        h_bits = count_bits
    return Format(twin, g_shift, h_shift, (one << h_bits) - 1, (one << count_bits) - 1)


cdef inline Format batch_format() noexcept nogil:
    return _format(False, BATCH_G_SHIFT, BATCH_BITS, BATCH_BITS)


cdef inline double _scale(double room, double total) noexcept nogil:
    """The largest power of two that keeps `total` within `room`."""
    cdef int exponent
    frexp(room / total, &exponent)
    return ldexp(1, exponent - 1)


cdef inline double g_room(Format format) noexcept nogil:
    return ldexp(1, 63 - format.g_shift) - 1


cdef inline Grid _fitted(Format format, Sums sizes) noexcept nogil:
    # Rounding adds up to a step to each row. A denormal float may exceed what it was summed as.
    cdef double slack = sizes.count * 1e-44
    cdef double g_scale = _scale(0.999 * g_room(format) - sizes.count, sizes.g + slack)
    cdef double h_scale = _scale(0.999 * format.h_mask - sizes.count, sizes.h + slack)
    cdef Grid grid
    grid.format, grid.batched = format, False
    grid.g_scale, grid.h_scale = g_scale, h_scale if format.h_shift else 1
    return grid


cdef inline Grid fine_grid(Sums sizes) noexcept nogil:
    """Twin words, for rows whose gradients' sizes, Hessians and count have these sums."""
    cdef int bits = _bits(<Py_ssize_t>sizes.count)
    return _fitted(_format(True, 64 - MOST_BITS, bits, bits), sizes)


cdef inline Grid fast_grid(Sums sizes, bint unit_hessians, bint may_batch) noexcept nogil:
    """A grid that takes one addition for each row and column, with about 2^12 steps a row."""
    cdef int bits = _bits(<Py_ssize_t>sizes.count)
    if unit_hessians and bits <= 25:
        return _fitted(_format(False, max(bits, 64 - MOST_BITS), 0, bits), sizes)
    if bits <= BATCH_BITS:
        return _fitted(_format(False, 32 + bits // 2, bits, bits), sizes)
    cdef Grid grid = fine_grid(sizes)
    if not may_batch:
        return grid
    cdef double share = BATCH_ROWS / sizes.count
    cdef Grid batch = _fitted(batch_format(), Sums(share * sizes.g, share * sizes.h, BATCH_ROWS))
    grid.g_scale, grid.h_scale = min(grid.g_scale, batch.g_scale), min(grid.h_scale, batch.h_scale)
    grid.batched = True
    return grid


cdef inline double squared_error(const Grid* grid, double count) noexcept nogil:
    """How far a sum of `count` rows may be off, in squared steps.

    Batches round at random, so this is about three standard deviations. Otherwise it is the worst.
    """
    return 1.5 * count if grid.batched else count * count / 4


cdef inline Sums sums_of(Cell cell, const Format* format) noexcept nogil:
    return Sums(
        <long long>cell.first >> format.g_shift,
        <long long>(cell.second >> format.h_shift & format.h_mask),
        <long long>(cell.second & format.count_mask),
    )


cdef inline Cell less(Cell a, Cell b) noexcept nogil:
    return Cell(a.first - b.first, a.second - b.second)


cdef inline vd field(vu words, int shift, uint64_t mask) noexcept nogil:
    cdef vd base = d_splat(4503599627370496.0)
    return <vd>(words >> shift & u_splat(mask) | <vu>base) - base


cdef inline vd top_field(vu words, int shift) noexcept nogil:
    cdef vd base = d_splat(4503599627370496.0)
    cdef vu raised = (words ^ u_splat(1ULL << 63)) >> shift
    return <vd>(raised | <vu>base) - (base + d_splat(1ULL << (63 - shift)))


cdef inline double golden_ratio() noexcept nogil:
    return 0.6180339887498949


cdef inline Sums quantise(
    const uint64_t* pairs, const int* rows, int count, const Grid* grid, double salt,
    Format format, uint64_t* first, uint64_t* second, double* g_total,
) noexcept nogil:
    """Turn pairs of floats, followed by zeros up to a whole vector, into words of `format`.

    Write the gradients' sum to `g_total`, and return the room that the rows take in each field.
    """
    cdef vd rounder = d_splat(6755399441055744.0), zero = d_splat(0)
    cdef vd g_scale = d_splat(grid.g_scale), h_scale = d_splat(grid.h_scale)
    # Multiples of the golden ratio spread the rounding evenly, so that it has no bias.
    cdef vd golden = d_splat(golden_ratio() * grid.batched)
    cdef vd offset = d_splat(salt * grid.batched)
    cdef vd g, h, dither, g_sum = zero, g_sizes = zero, h_sum = zero
    cdef vu pair, high, low, one = u_splat(format.h_shift != 0)
    cdef int i
    for i from 0 <= i < count by D_LANES:
        pair = u_load(pairs + i)
        dither = d_madd(d_load_ints(rows + i), golden, offset)
        dither = dither - (dither + rounder - rounder)
        g = d_madd(d_low_floats(pair), g_scale, dither) + rounder
        h = d_madd(d_low_floats(pair >> 32), h_scale, dither) + rounder
        high = <vu>g << format.g_shift
        low = ((<vu>h - <vu>rounder) << format.h_shift) + one
        if format.twin:
            u_store(first + i, high)
            u_store(second + i, low)
        else:
            u_store(first + i, high + low)
        g = g - rounder
        g_sum, g_sizes, h_sum = g_sum + g, g_sizes + d_abs(g), h_sum + (h - rounder)
    g_total[0] = d_sum(g_sum)
    return Sums(d_sum(g_sizes), d_sum(h_sum), count)


cdef inline Cell cell_of(Sums sums, const Format* format) noexcept nogil:
    cdef uint64_t high = <uint64_t><long long>sums.g << format.g_shift
    cdef uint64_t low = <uint64_t>sums.count
    if format.h_shift:
        low += <uint64_t>sums.h << format.h_shift
    return Cell(high, low) if format.twin else Cell(high + low, high + low)


cdef inline void add_batch(
    const uint64_t* words, int count, const Format* format, uint64_t* first, uint64_t* second
) noexcept nogil:
    """Add the words of a batch to twin words."""
    cdef int i, h_shift = format.h_shift
    cdef uint64_t word, g_mask = ~0ULL << (64 - MOST_BITS)
    for i in range(count):
        word = words[i]
        first[i] += <uint64_t>(<long long>word >> (BATCH_G_SHIFT + MOST_BITS - 64)) & g_mask
        second[i] += (word << (64 - BATCH_G_SHIFT) >> (64 - BATCH_G_SHIFT + BATCH_BITS) << h_shift)
        second[i] += word & BATCH_ROWS
