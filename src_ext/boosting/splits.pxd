# A node's best split on a feature, from the running sums of its histogram.
#
# Everything is in the steps of the node's grid. The engine's settings.py defines
# values, merits and gains.

from libc.math cimport INFINITY
from libc.stdint cimport uint8_t, uint64_t
from libc.string cimport memcpy, memset

from boosting.table cimport Feature
from boosting.words cimport Cell, Format, Sums, field, less, sums_of, top_field
from simd.vector cimport (
    D_LANES,
    d_abs,
    d_at_most,
    d_first,
    d_if_less,
    d_lowest,
    d_madd,
    d_max,
    d_min,
    d_running_sum,
    d_splat,
    d_store,
    vd,
)
from simd.wholes cimport u_load, u_splat, vu


cdef struct Search:
    Format format
    Cell total
    Sums sums
    bint plain  # whether values are never shrunk by l1, clipped or constrained
    bint linear_merit
    double l1, l2, low, high, least_h, least_count
    double smoothing, least_support
    int one_hot_below

cdef struct Split:
    double score  # rises with the gain. -inf if there is no split
    int feature, column
    int bin  # the last that goes left, if the feature is numeric
    bint missing_left
    Cell left
    uint8_t categories[32]  # a bit for each bin that goes left, if it is not

# A thread's scratch.
cdef struct Workspace:
    double scores[256 + 8]
    double ratios[256]
    uint64_t first[256 + 8]
    uint64_t second[256 + 8]
    int order[256]


cdef inline vd values(const Search* search, vd g, vd h) noexcept nogil:
    cdef vd l1 = d_splat(search.l1)
    cdef vd value = (d_max(-l1, d_min(l1, g)) - g) / (h + d_splat(search.l2))
    return d_max(d_splat(search.low), d_min(d_splat(search.high), value))


cdef inline vd _merits(const Search* search, vd g, vd h, vd value) noexcept nogil:
    if search.linear_merit:
        return -d_madd(g, value, d_splat(search.l1) * d_abs(value))
    cdef vd slope = d_madd(h + d_splat(search.l2), value, g + g)
    return -d_madd(slope, value, d_splat(2 * search.l1) * d_abs(value))


cdef inline double value_of(const Search* search, Sums sums) noexcept nogil:
    if sums.h + search.l2 <= 0:
        return max(search.low, min(search.high, 0))
    return d_first(values(search, d_splat(sums.g), d_splat(sums.h)))


cdef inline double gain_of(const Search* search, double score) noexcept nogil:
    cdef Sums sums = search.sums
    cdef double both = sums.h + 2 * search.l2
    if search.plain:
        return (score - sums.g * sums.g * search.l2 / (sums.h + search.l2)) / both
    cdef vd value = d_splat(value_of(search, sums))
    cdef double gain = score - d_first(_merits(search, d_splat(sums.g), d_splat(sums.h), value))
    return 0 if abs(gain) < 1e-14 * abs(score) else gain


cdef inline vd _score(
    const Search* search, const uint64_t* first, const uint64_t* second, int count, Cell extra,
    int direction, bint plain, double* scores,
) noexcept nogil:
    """Score each of `count` left children, with `extra` added to it. Return each lane's best."""
    cdef Search s = search[0]
    cdef vd G = d_splat(s.sums.g), H = d_splat(s.sums.h), l2 = d_splat(s.l2)
    cdef vd both = H + l2 + l2, none = d_splat(-INFINITY), best = none, zero = d_splat(0)
    cdef vd least_h = d_splat(s.least_h), most_h = H - least_h
    cdef vd least_count = d_splat(s.least_count), most_count = d_splat(s.sums.count) - least_count
    cdef vd beyond = d_splat(count) - d_running_sum(d_splat(1))
    cdef vd g, h, n, left, right, score, slack
    cdef vu low
    cdef int b
    for b from 0 <= b < count by D_LANES:
        g = top_field(u_load(first + b) + u_splat(extra.first), s.format.g_shift)
        low = u_load(second + b) + u_splat(extra.second)
        h, n = field(low, s.format.h_shift, s.format.h_mask), field(low, 0, s.format.count_mask)
        slack = d_min(d_min(h - least_h, most_h - h), d_min(n - least_count, most_count - n))
        slack, beyond = d_min(slack, beyond), beyond - d_splat(D_LANES)
        if plain:
            # With a and b for the children's H + l2, their merits sum to
            # ((g (a + b) - G a)^2 / (a b) + G^2) / (a + b), in which no large terms cancel.
            left = h + l2
            score = d_madd(g, both, -G * left)
            score = score * score / (left * (both - left))
        else:
            left, right = values(&s, g, h), values(&s, G - g, H - h)
            score = _merits(&s, g, h, left) + _merits(&s, G - g, H - h, right)
            slack = d_min((right - left) * d_splat(direction), slack)
        score = d_if_less(slack, zero, none, score)
        d_store(scores + b, score)
        best = d_max(score, best)
    return best


cdef inline bint is_better(double score, int column, const Split* best) noexcept nogil:
    return score > best.score or (score == best.score and column < best.column)


cdef inline int _scan(
    const Search* search, const uint64_t* first, const uint64_t* second, int count, Cell extra,
    int direction, int column, double* scores, Split* best,
) noexcept nogil:
    """Put the first best of these left children in `best` and return its place, or else -1."""
    cdef vd lanes
    if search.plain:
        lanes = _score(search, first, second, count, extra, 0, True, scores)
    else:
        lanes = _score(search, first, second, count, extra, direction, False, scores)
    if not d_at_most(d_splat(best.score), lanes):
        return -1
    cdef double score = -d_lowest(-lanes)
    if not is_better(score, column, best):
        return -1
    cdef int b = 0
    while scores[b] != score:
        b += 1
    best.score, best.column, best.bin = score, column, b
    best.left = Cell(first[b] + extra.first, second[b] + extra.second)
    return b


cdef inline Cell _bin(const uint64_t* first, const uint64_t* second, int b) noexcept nogil:
    cdef Cell running = Cell(first[b], second[b])
    return less(running, Cell(first[b - 1], second[b - 1])) if b else running


cdef inline int _order_categories(
    const Search* search, const uint64_t* first, const uint64_t* second, int bins, bint one_hot,
    Workspace* work,
) noexcept nogil:
    """List the categories that may go left, by rising G / H, and return their count."""
    cdef int b, i, count = 0
    cdef double ratio
    cdef Sums sums
    for b in range(bins):
        sums = sums_of(_bin(first, second, b), &search.format)
        if sums.count == 0 or (not one_hot and sums.h < search.least_support):
            continue
        ratio, i = 0 if one_hot else sums.g / (sums.h + search.smoothing), count
        while i and work.ratios[i - 1] > ratio:
            work.ratios[i], work.order[i] = work.ratios[i - 1], work.order[i - 1]
            i -= 1
        work.ratios[i], work.order[i] = ratio, b
        count += 1
    return count


cdef inline bint try_feature(
    const Search* search, const Feature* feature, const uint64_t* first, const uint64_t* second,
    int direction, Workspace* work, Split* best,
) noexcept nogil:
    """Whether the feature has a better split than `best`, which it then replaces."""
    cdef bint improved = False, one_hot = feature.bins - feature.has_missing < search.one_hot_below
    cdef int i, turn, found, count, listed = 0, turns = 1
    cdef const uint64_t* high = first
    cdef const uint64_t* low = second
    cdef Cell cell, running, extra = Cell(0, 0)
    # A second turn sends the missing values left, or takes categories from the other end.
    if feature.categorical:
        listed = _order_categories(search, first, second, feature.bins, one_hot, work)
        turns, high, low = 0 if listed < 2 else 1 if one_hot else 2, work.first, work.second
    elif feature.has_missing and second[feature.bins - 1] != second[feature.bins - 2]:
        turns = 2
    for turn in range(turns):
        count = feature.bins - 1 - turn
        if feature.categorical:
            count, running = listed if one_hot else (listed + 1) // 2 - turn, extra
            for i in range(count):
                cell = _bin(first, second, work.order[listed - 1 - i if turn else i])
                work.first[i] = cell.first + running.first
                work.second[i] = cell.second + running.second
                if not one_hot:
                    running = Cell(work.first[i], work.second[i])
        elif turn:
            extra = _bin(first, second, feature.bins - 1)
        found = _scan(search, high, low, count, extra, direction, feature.column, work.scores, best)
        if found < 0:
            continue
        improved, best.missing_left = True, turn
        if feature.categorical:
            memset(best.categories, 0, 32)
            for i in range(found if one_hot else 0, found + 1):
                count = work.order[listed - 1 - i if turn else i]
                best.categories[count >> 3] |= 1 << (count & 7)
    return improved


cdef inline bint goes_left(const Split* split, const Feature* feature, int b) noexcept nogil:
    if feature.categorical:
        return split.categories[b >> 3] >> (b & 7) & 1
    return split.missing_left if feature.has_missing and b == feature.bins - 1 else b <= split.bin


cdef inline void fill_sides(
    const Split* split, const Feature* feature, uint8_t* sides
) noexcept nogil:
    """Write whether each of the 256 values of the feature's byte goes left."""
    cdef int b, place = feature.place, done = place * feature.bins
    memset(sides, 0, done)
    if not feature.categorical:
        memset(sides, 1, place * (split.bin + 1))
    for b in range(0 if feature.categorical else feature.bins - 1, feature.bins):
        if goes_left(split, feature, b):
            memset(sides + b * place, 1, place)
    while done < 256:
        memcpy(sides + done, sides, min(done, 256 - done))
        done *= 2
