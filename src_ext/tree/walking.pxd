# Walking many lanes, each a row in a tree, down to their leaves. All take one step before any
# takes the next, so that no load waits for another, and no branch depends on the way a row goes.

from cython cimport floating
from libc.string cimport memcpy

from fastml._kernels.splits cimport CATEGORICAL, FLAG_BITS, MISSING_RIGHT, DoubleSplit, FloatSplit, Splits


cdef enum:
    LANES = 512

cdef struct Lanes:
    int targets[LANES]
    const char* rows[LANES]
    unsigned active[2][LANES]
    bint careful  # whether NaN or categories are about, which a branch would often mispredict


cdef inline bint _is_listed(const int* codes, int count, int code) noexcept nogil:
    cdef int half
    while count > 1:
        half = count >> 1
        codes += half * (codes[half] <= code)
        count -= half
    return codes[0] == code


cdef inline unsigned _careful_side(
    floating x, const floating* threshold, unsigned flags, const int* sets
) noexcept nogil:
    cdef unsigned start, code, outside, is_set, right = x > threshold[0]
    if sets:
        is_set = (flags & CATEGORICAL) // CATEGORICAL
        memcpy(&start, threshold, 4)
        sets += start & -is_set
        if sets[0] < 0:
            outside = not _is_listed(sets + 1, ~sets[0], <int>x)
        else:
            code = min(<unsigned><int>x, <unsigned>sets[0])
            outside = ~sets[1 + (code >> 5)] >> (code & 31)
        right ^= (right ^ outside) & is_set
    return right ^ ((right ^ flags) & (x != x))


cdef inline Py_ssize_t _step(
    const floating* table,
    const int* sets,
    Lanes* lanes,
    const unsigned* active,
    unsigned* still,
    Py_ssize_t count,
    bint careful,
) noexcept nogil:
    """Move the `active` lanes one level down, and list those that are `still` at a split."""
    cdef Py_ssize_t i, kept = 0
    cdef size_t lane, side
    cdef int target
    cdef floating x
    for i in range(count):
        lane = active[i]
        if floating is float:
            split = <const FloatSplit*>table + <unsigned>lanes.targets[lane]
        else:
            split = <const DoubleSplit*>table + <unsigned>lanes.targets[lane]
        x = (<const floating*>lanes.rows[lane])[split.feature >> FLAG_BITS]
        if careful:
            side = _careful_side(x, &split.threshold, split.feature, sets)
        elif x != x:
            side, lanes.careful = split.feature & MISSING_RIGHT, True
        else:
            side = x > split.threshold
        lanes.targets[lane] = target = split.targets[side]
        still[kept] = <unsigned>lane
        kept += target >= 0
    return kept


cdef inline void walk(
    Splits splits, const floating* table, Lanes* lanes, Py_ssize_t n_lanes
) noexcept nogil:
    """Follow each lane's target until it is a leaf. `table` is that of the splits."""
    cdef unsigned* active = lanes.active[0]
    cdef unsigned* still = lanes.active[1]
    cdef Py_ssize_t lane, count = 0
    for lane in range(n_lanes):
        active[count] = <unsigned>lane
        count += lanes.targets[lane] >= 0
    while count:
        if splits.nodes.code_starts:
            count = _step(table, splits.sets, lanes, active, still, count, True)
        elif lanes.careful:
            count = _step(table, NULL, lanes, active, still, count, True)
        else:
            count = _step(table, NULL, lanes, active, still, count, False)
        active, still = still, active
