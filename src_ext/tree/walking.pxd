# Walking many trips, each of a row in a tree, down to their leaves. A window of trips takes one
# step together, in short loops, so that no load waits for another and no branch depends on the way
# a row goes. A trip that ends makes room for the next.

from cython cimport floating
from libc.float cimport FLT_EPSILON, FLT_MAX, FLT_MIN
from libc.math cimport INFINITY

from fastml._kernels.splits cimport CATEGORICAL, FLAG_BITS, MISSING_RIGHT, Split, Splits
from simd.flags cimport as_floats, i_if_flagged, i_load_records, i_store_flagged
from simd.vector cimport (
    D_LANES,
    F_LANES,
    count_bits,
    d_at_most,
    d_load,
    d_load_floats,
    f_abs,
    f_at_most,
    f_load,
    f_madd,
    f_max,
    f_splat,
    f_store,
    first_lanes,
    i_less,
    i_load,
    i_splat,
    i_store,
    lowest_bit,
    prefetch,
    vf,
    vi,
)


cdef enum:
    TRIPS = 2048
    WINDOW = 256

cdef struct Trips:
    int targets[TRIPS]
    const char* rows[TRIPS]
    Py_ssize_t step  # from a row's value to its next
    # Splits that will be needed next, and are fetched a few at each step.
    const Split* coming
    const Split* coming_end

cdef struct Listing:
    int trips[WINDOW + F_LANES]
    int targets[WINDOW + F_LANES]


cdef inline bint _is_listed(const int* codes, int count, int code) noexcept nogil:
    cdef int half
    while count > 1:
        half = count >> 1
        codes += half * (codes[half] <= code)
        count -= half
    return codes[0] == code


cdef inline unsigned _is_outside(const int* words, unsigned code) noexcept nogil:
    if words[0] < 0:
        return not _is_listed(words + 1, ~words[0], <int>code)
    code = min(code, <unsigned>words[0])
    return ~words[1 + (code >> 5)] >> (code & 31) & 1


cdef inline unsigned _at_most(const floating* values, vf limits) noexcept nogil:
    cdef float narrow[F_LANES]
    if floating is float:
        return f_at_most(f_load(values), limits)
    else:
        f_store(narrow, limits)
        return d_at_most(d_load(values), d_load_floats(narrow)) | (
            d_at_most(d_load(values + D_LANES), d_load_floats(narrow + D_LANES)) << D_LANES
        )


cdef inline void _choose(
    Splits table, const Split* splits, const floating* values, unsigned present, int* targets
) noexcept nogil:
    """Take one vector of trips from their splits to the next targets."""
    cdef vi fields[4]
    cdef int before[F_LANES]
    cdef int i
    i_load_records(<const int*>splits, fields)
    cdef vf limits = as_floats(fields[0])
    cdef unsigned left = _at_most(values, limits), known = _at_most(values, f_splat(INFINITY))
    cdef unsigned nan_right = i_less(i_splat(0), fields[1] & i_splat(MISSING_RIGHT))
    cdef unsigned doubts = 0, sets = i_less(i_splat(0), fields[1] & i_splat(CATEGORICAL)) & known
    if floating is double:
        # A value just above a rounded threshold may not be above the true one.
        limits = limits + f_madd(f_abs(limits), f_splat(FLT_EPSILON), f_splat(FLT_MIN))
        doubts = _at_most(values, f_max(limits, f_splat(-FLT_MAX))) & ~left & ~sets & present
        i_store(before, i_load(targets))
    i_store(targets, i_if_flagged(~left & (known | nan_right), fields[3], fields[2]))
    while doubts:
        i = lowest_bit(doubts)
        targets[i] = splits[i].targets[values[i] > table.thresholds[before[i]]]
        doubts &= doubts - 1
    sets &= present
    while sets:
        i = lowest_bit(sets)
        targets[i] = splits[i].targets[
            _is_outside(table.sets + <unsigned>splits[i].threshold, <int>values[i])
        ]
        sets &= sets - 1


cdef inline Py_ssize_t _retire(Listing* active, Py_ssize_t count, Trips* trips) noexcept nogil:
    """Hand back the trips that are at a leaf, close up the others, and count those."""
    cdef Listing ended
    cdef Py_ssize_t i = 0, n_kept = 0, n_ended = 0
    cdef unsigned present, at_leaf
    cdef vi numbers, targets
    while i < count:
        numbers, targets = i_load(active.trips + i), i_load(active.targets + i)
        present = first_lanes(min(count - i, F_LANES))
        at_leaf = i_less(targets, i_splat(0)) & present
        i_store_flagged(ended.trips + n_ended, numbers, at_leaf)
        i_store_flagged(ended.targets + n_ended, targets, at_leaf)
        i_store_flagged(active.trips + n_kept, numbers, present ^ at_leaf)
        i_store_flagged(active.targets + n_kept, targets, present ^ at_leaf)
        n_ended += count_bits(at_leaf)
        i += F_LANES
        n_kept = min(i, count) - n_ended
    for i in range(n_ended):
        trips.targets[ended.trips[i]] = ended.targets[i]
    return n_kept


cdef inline void walk(Splits table, Trips* trips, int n_trips, floating* values) noexcept nogil:
    """Follow each trip's target until it is a leaf. `values` is room for a window."""
    cdef Listing active
    cdef Split splits[WINDOW]
    cdef const Split* source = table.splits
    cdef const floating* row
    cdef Py_ssize_t _, i, k, count = 0, step = trips.step
    cdef int started = 0
    cdef unsigned present
    while True:
        count = _retire(&active, count, trips)
        while count < WINDOW and started < n_trips:
            active.trips[count], active.targets[count] = started, trips.targets[started]
            count += trips.targets[started] >= 0
            started += 1
        if not count:
            return
        # The loops take four trips at a time, so the first is repeated to make up the number.
        for k in range(3):
            active.trips[count + k], active.targets[count + k] = active.trips[0], active.targets[0]
        for i in range(0, count, 4):
            for k in range(4):
                splits[i + k] = source[<unsigned>active.targets[i + k]]
        for _ in range(min(count // 8, (trips.coming_end - trips.coming) // 4)):
            prefetch(trips.coming)
            trips.coming += 4
        for i in range(0, count, 4):
            for k in range(4):
                row = <const floating*>trips.rows[<unsigned>active.trips[i + k]]
                values[i + k] = row[(<unsigned>splits[i + k].feature >> FLAG_BITS) * step]
        i = 0
        while i < count:
            present = first_lanes(min(count - i, F_LANES))
            _choose(table, splits + i, values + i, present, active.targets + i)
            i += F_LANES
