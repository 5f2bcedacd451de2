"""The exact best cut under a criterion of sums, without sorting.

Keys that lie close together get a bin each, and a few keys are ranked by comparing every pair.
Otherwise keys share coarse buckets. The cuts between buckets are weighed, and only the buckets
whose bound reaches the best gain so far are opened, to be searched in the same way.
"""

cimport cython
from libc.limits cimport INT_MAX
from libc.math cimport sqrt

from fastml._kernels.cut_gains cimport FRONT, MOST_BUCKETS, RUNNING, CutGains
from fastml._kernels.loop cimport Loop
from fastml._kernels.tree_plan cimport SLACK, Keys, Plan
from simd.vector cimport (
    D_LANES,
    F_LANES,
    count_bits,
    d_at_most,
    d_load,
    d_splat,
    d_store,
    first_lanes,
    i_count_less,
    i_less,
    i_load,
    i_splat,
    i_store,
    i_store_chosen,
    lowest_bit,
    round_up,
    vd,
    vi,
)


cdef enum:
    LEVELS = 10  # each divides the keys' range by 16 or more
    COPIES = 8

cdef int[16] LANE_NUMBERS = list(range(16))


cdef struct Level:
    double bounds[RUNNING]
    int opened[RUNNING]  # the buckets to search
    int ends[RUNNING]    # by bucket: where its keys end once they are grouped


cdef inline int _few() noexcept nogil:
    """The most keys that are quicker to rank in pairs than to put in buckets."""
    return 16 + 3 * F_LANES


cdef inline void _rank_in_pairs(const int* keys, int count, int* ranks) noexcept nogil:
    """How many other keys are at most each key."""
    cdef vi first, second, key, above_first, above_second
    cdef Py_ssize_t i = 0, j
    while i < count:
        first, second = i_load(keys + i), i_load(keys + i + F_LANES)
        above_first = above_second = i_splat(0)
        for j in range(count):
            key = i_splat(keys[j])
            above_first = i_count_less(first, key, above_first)
            above_second = i_count_less(second, key, above_second)
        i_store(ranks + i, i_splat(count - 1) - above_first)
        i_store(ranks + i + F_LANES, i_splat(count - 1) - above_second)
        i += 2 * F_LANES


cdef inline void _add_up(
    double* histogram,
    const Keys* part,
    int shift,
    const int* cells,
    const double* amounts,
    const double* weights,
    bint listed,
    bint weighed,
) noexcept nogil:
    cdef const int* keys = part.keys
    cdef const int* at = part.at
    cdef int low = part.low
    cdef Py_ssize_t i, j, place, count = part.count
    for j in range(count):
        i, place = at[j] if listed else j, <unsigned>(keys[j] - low) >> shift
        histogram[cells[i] + place] += amounts[i]
        if weighed:
            histogram[place] += weights[i]


@cython.final
cdef class SumCutter(CutGains):
    cdef bint _improved
    cdef double* _rest     # the channels' sums over the rows that a sparse column does not store
    cdef double* _running  # a table for each level, after one of zeros
    cdef Py_ssize_t _table_size
    cdef Level* _levels
    cdef char* _is_open
    cdef int* _ranks
    cdef int* _picks
    cdef int* _grouped     # keys and places, twice: a level reads one pair and writes the other

    def __init__(self, Plan plan, Loop owner):
        CutGains.__init__(self, plan, owner)
        self._table_size = self.most_channels * RUNNING
        self._rest = <double*>owner.allocate(self.most_channels * 8)
        self._running = <double*>owner.allocate((LEVELS + 1) * self._table_size * 8)
        self._levels = <Level*>owner.allocate(LEVELS * sizeof(Level))
        self._is_open = <char*>owner.allocate(RUNNING)
        self._ranks = <int*>owner.allocate((_few() + SLACK) * 4)
        self._picks = <int*>owner.allocate(self.capacity * 4)
        self._grouped = <int*>owner.allocate(4 * self.capacity * 4)

    cdef bint search(self, const Keys* keys, int direction) noexcept nogil:
        self.direction, self._improved, self.bar = direction, False, self.best + self.tolerance
        self.restricted = direction != 0 or self.logarithmic or self.least_weight > 0
        if keys.at and keys.at[keys.count - 1] < 0:
            self._sum_the_rest(keys)
        self._search(keys, self._running, 0, 0)
        return self._improved

    cdef void _sum_the_rest(self, const Keys* keys) noexcept nogil:
        cdef Keys stored = keys[0]
        cdef Py_ssize_t k
        stored.count -= 1
        self._fill(&stored, 31)
        self.totals[self.n_channels] = self.count
        for k in range(self.n_channels + self.counted):
            self._rest[k] = self.totals[k] - self.histogram[k * self.stride]
            self.histogram[k * self.stride] = 0

    cdef void _fill(self, const Keys* keys, int shift) noexcept nogil:
        """Add each key's amounts to bin ``(key - low) >> shift``."""
        cdef Keys part = keys[0]
        cdef Py_ssize_t j, k, place
        cdef double* bins = self.histogram
        cdef const int* cells
        cdef const double* amounts
        if part.at and part.at[part.count - 1] < 0:
            part.count -= 1
            place = (part.keys[part.count] - part.low) >> shift
            for k in range(self.n_channels + self.counted):
                bins[k * self.stride + place] += self._rest[k]
        for k in range(self.plan.outputs):
            cells = self.cells + k * self.capacity
            amounts = self.amounts + (0 if self.plan.classify else k * self.capacity)
            if k or self.plan.classify:
                if part.at:
                    _add_up(bins, &part, shift, cells, amounts, NULL, True, False)
                else:
                    _add_up(bins, &part, shift, cells, amounts, NULL, False, False)
            elif part.at:
                _add_up(bins, &part, shift, cells, amounts, self.weights, True, True)
            else:
                _add_up(bins, &part, shift, cells, amounts, self.weights, False, True)
        if self.counted:
            bins += self.n_channels * self.stride
            for j in range(part.count):
                bins[(part.keys[j] - part.low) >> shift] += 1

    cdef void _fill_in_copies(self, const Keys* keys, int pitch) noexcept nogil:
        """As `_fill`, for many keys to a bin. Additions to separate copies can overlap."""
        cdef Keys dealt = Keys(self._picks, keys.at, keys.count, 0, 0)
        cdef vi offsets = (i_load(LANE_NUMBERS) & i_splat(COPIES - 1)) * i_splat(pitch)
        cdef Py_ssize_t k, copy, i = 0
        cdef double* bins
        cdef vd total
        while i < keys.count:
            i_store(dealt.keys + i, i_load(keys.keys + i) - i_splat(keys.low) + offsets)
            i += F_LANES
        self._fill(&dealt, 0)
        for k in range(self.n_channels + self.counted):
            bins = self.histogram + k * self.stride
            for i in range(pitch // D_LANES):
                total = d_splat(0)
                for copy in range(COPIES):
                    total = total + d_load(bins + copy * pitch + i * D_LANES)
                    d_store(bins + copy * pitch + i * D_LANES, d_splat(0))
                d_store(bins + i * D_LANES, total)

    cdef void _search(
        self, const Keys* keys, const double* before, int depth, Py_ssize_t offset
    ) noexcept nogil:
        """Search the cuts among some keys. `before` sums the rows whose keys are lower."""
        cdef Py_ssize_t span = keys.high - keys.low + 1, count = keys.count
        cdef Py_ssize_t close = count + 16 if count <= _few() or self.n_targets > 1 else 2 * count
        cdef double gain
        if span <= min(close, self.most_bins):
            if span <= min(64, self.most_bins // 64 * 8, (count - 48) // (2 * self.n_channels)):
                self._fill_in_copies(keys, round_up(span, D_LANES))
            else:
                self._fill(keys, 0)
            gain = self.weigh(span, before)
            if gain > self.bar:
                self._offer(gain, keys.low + self._first_bin(gain) + 1)
        elif count <= _few():
            self._search_few(keys, before)
        else:
            self._search_buckets(keys, before, depth, offset)

    cdef void _search_few(self, const Keys* keys, const double* before) noexcept nogil:
        cdef Keys ranked = Keys(self._ranks, keys.at, keys.count, 0, keys.count - 1)
        cdef int j, last, cut = INT_MAX
        _rank_in_pairs(keys.keys, keys.count, ranked.keys)
        self._fill(&ranked, 0)
        cdef double gain = self.weigh(keys.count, before)
        if gain > self.bar:
            last = self._first_bin(gain)
            for j in range(keys.count):
                # Without a branch, a key on the left counts as the largest integer.
                cut = min(cut, keys.keys[j] | INT_MAX * (ranked.keys[j] <= last))
            self._offer(gain, cut)

    cdef void _search_buckets(
        self, const Keys* keys, const double* before, int depth, Py_ssize_t offset
    ) noexcept nogil:
        cdef int most = min(<int>(4 * sqrt(keys.count)) + 8, <int>MOST_BUCKETS, self.most_bins)
        cdef int shift = 0
        while (keys.high - keys.low) >> shift >= most:
            shift += 1
        cdef int buckets = ((keys.high - keys.low) >> shift) + 1
        cdef Level* level = self._levels + depth
        cdef double* running = self._running + (depth + 1) * self._table_size
        self._fill(keys, shift)
        cdef double gain = self.weigh_and_bound(buckets, before, running, level.bounds)
        if gain > self.bar:
            self._offer(gain, keys.low + ((self._first_bin(gain) + 1) << shift))
        if not shift:
            return
        cdef int* grouped = self._grouped + 2 * (depth & 1) * self.capacity + offset
        cdef int n_opened = self._open(keys, shift, buckets, level, grouped)
        cdef int j, first, last, i = 0, start = 0
        cdef Keys part
        while i < n_opened:
            # Small neighbours are searched together.
            first = last = level.opened[i]
            gain = level.bounds[first]
            i += 1
            while i < n_opened and level.opened[i] == last + 1:
                if level.ends[last + 1] - start > _few():
                    break
                # The key that stands for a sparse column's zeros must stay last.
                if level.ends[last] > start and grouped[self.capacity + level.ends[last] - 1] < 0:
                    break
                last, i = last + 1, i + 1
                gain = max(gain, level.bounds[last])
            part = Keys(grouped + start, grouped + self.capacity + start, 0, INT_MAX, -1)
            part.count = level.ends[last] - start
            if gain >= self.bar:
                for j in range(part.count):
                    part.low, part.high = min(part.low, part.keys[j]), max(part.high, part.keys[j])
                if part.low < part.high:
                    self._search(&part, running + FRONT - 1 + first, depth + 1, offset + start)
            start = level.ends[last]

    cdef int _open(
        self, const Keys* keys, int shift, int buckets, Level* level, int* grouped
    ) noexcept nogil:
        """List the buckets that may hold a better cut, and group their keys by bucket."""
        cdef int i = 0, j, bucket, start = 0, n_opened = 0, n_picks = 0, kept = 0, wider = 0
        cdef int low = keys.low
        cdef unsigned bits, regions = 0
        cdef int* picks = self._picks
        cdef vi places = i_load(LANE_NUMBERS), found
        while (buckets - 1) >> wider >= 32:
            wider += 1
        while i < buckets:
            bits = d_at_most(d_splat(self.bar), d_load(level.bounds + i)) & first_lanes(buckets - i)
            while bits:
                bucket = i + lowest_bit(bits)
                level.opened[n_opened], level.ends[bucket], self._is_open[bucket] = bucket, 0, 1
                regions |= 0x80000000u >> (bucket >> wider)
                n_opened += 1
                bits &= bits - 1
            i += D_LANES
        # One word, with a bit for each region of buckets, lets a vector discard most keys.
        i = 0
        while i < keys.count:
            found = (i_load(keys.keys + i) - i_splat(low)) >> (shift + wider) & i_splat(31)
            bits = i_less(i_splat(regions) << found, i_splat(0)) & first_lanes(keys.count - i)
            i_store_chosen(picks + n_picks, places, bits)
            n_picks += count_bits(bits)
            places = places + i_splat(F_LANES)
            i += F_LANES
        for i in range(n_picks):
            picks[kept] = j = picks[i]
            bucket = (keys.keys[j] - low) >> shift
            level.ends[bucket] += self._is_open[bucket]
            kept += self._is_open[bucket]
        for i in range(n_opened):
            bucket = level.opened[i]
            level.ends[bucket], start = start, start + level.ends[bucket]
            self._is_open[bucket] = 0
        for i in range(kept):
            j = picks[i]
            bucket = (keys.keys[j] - low) >> shift
            start = level.ends[bucket]
            level.ends[bucket] = start + 1
            grouped[start] = keys.keys[j]
            grouped[self.capacity + start] = keys.at[j] if keys.at else j
        return n_opened

    cdef inline int _first_bin(self, double gain) noexcept nogil:
        cdef int i = 0
        cdef unsigned bits
        while True:
            bits = d_at_most(d_splat(gain - self.tolerance), d_load(self.gains + i))
            if bits:
                return i + lowest_bit(bits)
            i += D_LANES

    cdef inline void _offer(self, double gain, int cut) noexcept nogil:
        """Take a cut that has passed the `bar`, which ties do too once these keys lead."""
        if gain > self.best + self.tolerance or (self._improved and cut < self.cut):
            self.best, self.cut, self._improved = gain, cut, True
            self.bar = gain - self.tolerance
