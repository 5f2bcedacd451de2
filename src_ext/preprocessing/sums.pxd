# The running sums of a column about its shift, a value or a vector of columns at a time.

from cython cimport floating
from libc.math cimport INFINITY, NAN, isnan

from simd.vector cimport (
    D_LANES,
    d_abs,
    d_at_most,
    d_if_less,
    d_lowest,
    d_madd,
    d_max,
    d_min,
    d_splat,
    d_store,
    d_sum,
    d_widen,
    first_lanes,
    prefetch,
    vd,
)


cdef enum:
    GROUP = 16  # rows summed in registers
    MOST_CANCELLED = 16  # The variance is a difference, which may cancel up to this factor.

cdef struct Sums:
    double shift, weight, gaps, squares, low, high
    # For sparse rows: the number of stored values, and the weight of those that are NaN.
    double stored, missing

cdef struct Strip:  # the sums of D_LANES neighbouring columns
    vd shift, weight, gaps, squares, low, high


cdef inline void clear(Sums* sums, double shift) noexcept nogil:
    sums[0] = Sums(shift, 0, 0, 0, INFINITY, -INFINITY, 0, 0)


cdef inline void add_value(Sums* sums, double value, double weight) noexcept nogil:
    cdef double gap = value - sums.shift
    if isnan(value):
        sums.missing += weight
        return
    sums.weight += weight
    sums.gaps += weight * gap
    sums.squares += weight * gap * gap
    sums.low, sums.high = min(sums.low, value), max(sums.high, value)


cdef inline void merge(Sums* sums, Sums other) noexcept nogil:
    sums.weight += other.weight
    sums.gaps += other.gaps
    sums.squares += other.squares
    sums.low, sums.high = min(sums.low, other.low), max(sums.high, other.high)
    sums.stored += other.stored
    sums.missing += other.missing


cdef inline void open_lane(Strip* strips, Py_ssize_t lane, double shift) noexcept nogil:
    cdef double* at = <double*>(strips + lane // D_LANES) + lane % D_LANES
    at[0], at[D_LANES], at[2 * D_LANES], at[3 * D_LANES] = shift, 0, 0, 0
    at[4 * D_LANES], at[5 * D_LANES] = INFINITY, -INFINITY


cdef inline void close_lane(Strip* strips, Py_ssize_t lane, Sums* sums) noexcept nogil:
    cdef double* at = <double*>(strips + lane // D_LANES) + lane % D_LANES
    merge(sums, Sums(
        0, at[D_LANES], at[2 * D_LANES], at[3 * D_LANES], at[4 * D_LANES], at[5 * D_LANES], 0, 0
    ))


cdef inline void open_strip(Strip* strip, vd shift) noexcept nogil:
    cdef vd zero = d_splat(0), endless = d_splat(INFINITY)
    # No finite value is infinitely far from such a shift.
    shift = d_if_less(d_abs(shift), d_splat(1e290), shift, zero)
    strip[0] = Strip(shift, zero, zero, zero, endless, -endless)


cdef inline bint close_strip(Strip* strip, double* out, Py_ssize_t pitch) noexcept nogil:
    """Write the five results, open the strip about its means, and say if they were accurate."""
    cdef vd zero = d_splat(0), missing = d_splat(NAN), low = strip.low, high = strip.high
    cdef vd step = strip.gaps / strip.weight
    cdef vd scatter = strip.squares - step * strip.gaps
    cdef vd mean = d_min(high, d_max(low, strip.shift + step))
    cdef vd variance = d_if_less(low, high, d_max(zero, scatter) / strip.weight, zero)
    cdef vd lost = d_if_less(d_splat(MOST_CANCELLED) * scatter, strip.squares, d_splat(1), zero)
    d_store(out, strip.weight)
    d_store(out + pitch, d_if_less(high, low, missing, mean))
    d_store(out + 2 * pitch, d_if_less(high, low, missing, variance))
    d_store(out + 3 * pitch, d_if_less(high, low, missing, low))
    d_store(out + 4 * pitch, d_if_less(high, low, missing, high))
    open_strip(strip, mean)
    return d_at_most(d_if_less(low, high, lost, zero), zero) == first_lanes(D_LANES)


cdef inline bint _add_group(
    const floating* values, Py_ssize_t stride, Py_ssize_t count, const double* weights,
    bint masked, Strip* strip,
) noexcept nogil:
    """Add `count` rows to a strip. Unless `masked`, give up if they hold a NaN."""
    cdef vd zero = d_splat(0), endless = d_splat(INFINITY), shift = strip.shift
    cdef vd total = zero, gaps = zero, squares = zero, low = strip.low, high = strip.high
    cdef vd value, gap, weighted, weight = d_splat(1)
    cdef Py_ssize_t i
    for i in range(count):
        prefetch(values + (i + GROUP) * stride)
        if weights:
            if weights[i] == 0:
                continue
            weight = d_splat(weights[i])
        value = d_widen(values + i * stride)
        gap = value - shift
        if masked:
            total += d_if_less(d_abs(gap), endless, weight, zero)
            gap = d_if_less(d_abs(gap), endless, gap, zero)
        elif weights:
            total += weight
        weighted = weight * gap if weights else gap
        gaps += weighted
        squares = d_madd(weighted, gap, squares)
        low, high = d_min(value, low), d_max(value, high)
    if not masked and d_at_most(zero, squares) != first_lanes(D_LANES):
        return False
    strip.weight += total if masked or weights else d_splat(count)
    strip.gaps += gaps
    strip.squares += squares
    strip.low, strip.high = low, high
    return True


cdef inline void add_rows(
    const floating* values, Py_ssize_t stride, Py_ssize_t width, Py_ssize_t count,
    const double* weights, Strip* strips,
) noexcept nogil:
    """The last strip may overhang into the next row: those lanes are never read."""
    cdef Py_ssize_t top, j, size
    cdef const floating* corner
    cdef bint clean = True
    for top from 0 <= top < count by GROUP:
        size = min(<Py_ssize_t>GROUP, count - top)
        for j in range((width + D_LANES - 1) // D_LANES):
            corner = values + top * stride + j * D_LANES
            if weights:
                clean = clean and _add_group(corner, stride, size, weights + top, False, strips + j)
                if not clean:
                    _add_group(corner, stride, size, weights + top, True, strips + j)
            else:
                clean = clean and _add_group(corner, stride, size, NULL, False, strips + j)
                if not clean:
                    _add_group(corner, stride, size, NULL, True, strips + j)


cdef inline void add_column(const floating* values, Py_ssize_t count, Sums* sums) noexcept nogil:
    cdef Strip strip
    cdef Py_ssize_t i
    open_strip(&strip, d_splat(0))
    strip.shift = d_splat(sums.shift)  # however large, as the caller adds it back
    add_rows(values, D_LANES, D_LANES, count // D_LANES, NULL, &strip)
    cdef Sums found = Sums(sums.shift, d_sum(strip.weight), d_sum(strip.gaps), d_sum(strip.squares),
                           d_lowest(strip.low), -d_lowest(-strip.high), count, 0)
    for i in range(count - count % D_LANES, count):
        add_value(&found, values[i], 1)
    found.missing = count - found.weight
    sums[0] = found
