"""The rows of the kernel matrix that the dual solver reads, and a bounded cache of them.

A pass computes the values between a few sources and many targets, a chunk of targets at a time.
Values are rounded to float32 and added in the sources' order whether they were cached or not, so
the cache's size never shows in the result.
"""

cimport cython

from fastml._kernels.banks cimport BLOCK_ROWS, PACKED_ROWS, Bank
from fastml._kernels.loop cimport Loop, carve
from simd.vector cimport (
    D_LANES,
    d_load,
    d_load_floats,
    d_madd,
    d_splat,
    d_store,
    d_store_floats,
    d_sum,
    d_transpose,
    prefetch,
    round_up,
    vd,
)
from svm.variables cimport Variables, is_free, n_vectors

cdef enum:
    # Slots lie together in groups: a pass reads them in long runs, and unused ones stay untouched.
    GROUP = 16
    SUMS = 12


cdef inline void _subtract(
    const float** rows, const double* changes, Py_ssize_t count, Py_ssize_t height, double* slope
) noexcept nogil:
    """slope -= changes @ rows, for one chunk."""
    cdef vd sums[SUMS]
    cdef double totals[BLOCK_ROWS]
    cdef Py_ssize_t part, source, first, v
    for part in range(BLOCK_ROWS // (SUMS * D_LANES)):
        first = part * SUMS * D_LANES
        for v in range(SUMS):
            sums[v] = d_splat(0)
        for source in range(count):
            for v in range(SUMS // 2):
                prefetch(rows[min(source + 6, count - 1)] + first + 2 * v * D_LANES)
            for v in range(SUMS):
                sums[v] = d_madd(
                    d_splat(changes[source]), d_load_floats(rows[source] + first + v * D_LANES),
                    sums[v],
                )
        for v in range(SUMS):
            d_store(totals + first + v * D_LANES, sums[v])
    for v in range(height):
        slope[v] -= totals[v]


@cython.final
cdef class KernelRows(Loop):
    """For problems of up to `size` variables, in working sets that fit the bank."""

    def __cinit__(self, Bank bank, Py_ssize_t size, Py_ssize_t cache_bytes, int threads):
        cdef Py_ssize_t most = bank.capacity
        self.bank, self.threads, self.stride = bank, threads, round_up(most, BLOCK_ROWS)
        self.block = <float*>self.allocate(4 * most * self.stride)
        self._cache_floats = min(cache_bytes // 4, round_up(size, BLOCK_ROWS) ** 2)
        self._cache = <float*>self.allocate(4 * self._cache_floats)
        self._slot_of = <Py_ssize_t*>self.allocate(16 * size)
        self._place_of = self._slot_of + size
        self._slots = <Py_ssize_t*>self.allocate(32 * most)
        self._fresh, self._fresh_rows = self._slots + most, self._slots + 2 * most
        self._offsets = self._slots + 3 * most
        self._changes = <double*>self.allocate(8 * most)
        self.reserve(
            threads, bank.work_bytes + BLOCK_ROWS * (8 * bank.least_strip + 4 * most) + 8 * most
        )

    cdef void reset(self, Py_ssize_t n_active) noexcept nogil:
        """Empty the cache, whose rows will now span `n_active` variables."""
        cdef Py_ssize_t place
        self._n_chunks = max(1, (n_active + BLOCK_ROWS - 1) // BLOCK_ROWS)
        self._n_slots = self._cache_floats // (self._n_chunks * BLOCK_ROWS * GROUP) * GROUP
        self._n_taken = self._hand = 0
        for place in range(n_active):
            self._slot_of[place] = -1

    cdef float* _cached(self, Py_ssize_t slot, Py_ssize_t chunk) noexcept nogil:
        return self._cache + BLOCK_ROWS * (
            (slot // GROUP * self._n_chunks + chunk) * GROUP + slot % GROUP
        )

    cdef Py_ssize_t _claim(self, const Variables* active, Py_ssize_t place) noexcept nogil:
        """A slot for a variable's row, or -1.

        Free variables take turns, the worst case for evicting the oldest. So only the rows of
        variables at a bound are given up.
        """
        cdef Py_ssize_t slot = self._n_taken
        if slot < self._n_slots:
            self._n_taken += 1
        else:
            for _ in range(min(self._n_slots, 32)):
                slot = self._hand = (self._hand + 1) % self._n_slots
                # A row that this pass will write has a negative place.
                if self._place_of[slot] >= 0 and not is_free(active, self._place_of[slot]):
                    self._slot_of[self._place_of[slot]] = -1
                    break
            else:
                return -1
        self._slot_of[place], self._place_of[slot] = slot, ~place
        return slot

    cdef void _add_source(self, Py_ssize_t row, Py_ssize_t slot, bint fresh) noexcept nogil:
        self._fresh[self._n_fresh], self._fresh_rows[self._n_fresh] = self._n_sources, row
        self._slots[self._n_sources] = slot
        self._n_fresh += fresh
        self._n_sources += 1

    cdef void fill_block(self, const Variables* working) noexcept nogil:
        """Set `block` to the kernel matrix of some of the active variables."""
        cdef Py_ssize_t i, place
        for i in range(working.count):
            place = working.places[i]
            self._offsets[i] = place // BLOCK_ROWS * BLOCK_ROWS * GROUP + place % BLOCK_ROWS
            self._add_source(working.rows[i], self._slot_of[place], self._slot_of[place] < 0)
        self._sweep(True, working)

    cdef bint apply_changes(
        self, const Variables* part, const Variables* whole, Variables* targets
    ) noexcept nogil:
        """Update the targets' slopes for each alpha that differs between a part and its whole.

        The cache is used if the targets are that whole. Returns whether any differs.
        """
        cdef Py_ssize_t i, place, slot
        cdef bint fresh, changed = False
        # New memory costs about as much as cheap values do, so those wait for a second change.
        cdef bint eager = whole.count < 4096 or self.bank.costly
        for i in range(part.count if targets == whole else 0):
            slot = self._slot_of[part.places[i]]
            if slot >= 0:
                self._place_of[slot] = ~part.places[i]
        for i in range(part.count):
            place = part.places[i]
            if part.alpha[i] != whole.alpha[place]:
                changed, slot = True, self._slot_of[place] if targets == whole else -1
                fresh = slot < 0
                if fresh and targets == whole and is_free(part, i) and (
                    eager or whole.alpha[place] != 0
                ):
                    slot = self._claim(whole, place)
                if self._n_sources == self.bank.capacity:
                    self._sweep(False, targets)
                self._changes[self._n_sources] = part.alpha[i] - whole.alpha[place]
                self._add_source(part.rows[i], slot, fresh)
        self._sweep(False, targets)
        for i in range(part.count if targets == whole else 0):
            slot = self._slot_of[part.places[i]]
            if slot >= 0:
                self._place_of[slot] = part.places[i]
        return changed

    cdef void _sweep(self, bint filling, const Variables* targets) noexcept nogil:
        """Pass over the targets with the sources that have been added, and forget those."""
        cdef Py_ssize_t chunk, count = targets.count, width = self.bank.X.width
        self._filling, self._targets = filling, targets[0]
        self.bank.hold(self._fresh_rows, self._n_fresh)
        if self.threads > 1 and self.bank.pack_bytes and self._n_fresh * width > 1 << 14:
            self._packing = True
            self._share(self._n_fresh, PACKED_ROWS)
            self._packing = False
        else:
            self.bank.pack(0, self._n_fresh, <char*>self.scratch(0))
        if self.threads > 1 and count * self._n_sources > 1 << 15:
            self._share(count, BLOCK_ROWS * min(1 + count // 8192, 4))
        else:
            for chunk in range((count + BLOCK_ROWS - 1) // BLOCK_ROWS):
                if self.owner.interrupted(self.thread):
                    break
                self.run(chunk * BLOCK_ROWS, min(count, (chunk + 1) * BLOCK_ROWS), 0)
        self._n_sources = self._n_fresh = 0

    cdef void _share(self, Py_ssize_t count, Py_ssize_t chunk) noexcept with gil:
        try:
            if not self.owner._cancelled:
                self.execute(count, chunk, self.threads)
        except BaseException as error:
            self.owner._error, self.owner._cancelled = error, True

    cdef void run(self, Py_ssize_t start, Py_ssize_t stop, int thread) noexcept nogil:
        cdef char* work = <char*>self.scratch(thread)
        if self._packing:
            self.bank.pack(start, stop, work)
            return
        cdef float** rows = <float**>carve(&work, 8 * self.bank.capacity)
        cdef float* uncached = <float*>carve(&work, 4 * BLOCK_ROWS * self.bank.capacity)
        cdef const float* cached
        cdef Py_ssize_t source, slot, height, i
        while start < stop:
            height = min(stop - start, BLOCK_ROWS)
            for source in range(self._n_sources):
                slot = self._slots[source]
                if self._filling:
                    rows[source] = self.block + source * self.stride + start
                    if slot >= 0:
                        cached = self._cached(slot, 0)
                        for i in range(height):
                            rows[source][i] = cached[self._offsets[start + i]]
                elif slot >= 0:
                    rows[source] = self._cached(slot, start // BLOCK_ROWS)
                else:
                    rows[source] = uncached + source * BLOCK_ROWS
            self._compute(start, height, rows, work)
            if not self._filling:
                _subtract(
                    <const float**>rows, self._changes, self._n_sources, height,
                    self._targets.slope + start,
                )
            start += BLOCK_ROWS

    cdef void _compute(
        self, Py_ssize_t start, Py_ssize_t height, float** rows, char* work
    ) noexcept nogil:
        """Write the fresh sources' values with one chunk of targets."""
        cdef Py_ssize_t group, k, lane, lanes, width, first = 0, stride = self.bank.least_strip
        cdef double* values = <double*>carve(&work, 8 * BLOCK_ROWS * stride)
        cdef const Py_ssize_t* sources
        cdef const double* column
        cdef vd tile[D_LANES]
        cdef vd check = d_splat(0), total
        while first < self._n_fresh:
            width = min(self._n_fresh - first, stride)
            self.bank.fill(
                self.bank.X, self._targets.rows + start, height, first, width, work, values, stride
            )
            # The last vector's spare lanes are left as zeros.
            for k in range(height * stride, round_up(height, D_LANES) * stride):
                values[k] = 0
            for group in range(n_vectors(width)):
                sources = self._fresh + first + group * D_LANES
                column, lanes = values + group * D_LANES, width - group * D_LANES
                for k in range(n_vectors(height)):
                    for lane in range(D_LANES):
                        tile[lane] = d_load(column + (k * D_LANES + lane) * stride)
                    d_transpose(tile)
                    total = d_splat(0)
                    for lane in range(D_LANES):
                        if lane < lanes:
                            d_store_floats(rows[sources[lane]] + k * D_LANES, tile[lane])
                            total = d_madd(tile[lane], tile[lane], total)
                    # This product is infinite for a value near the end of float32's range.
                    check = d_madd(total * d_splat(2e231), d_splat(0), check)
            first += stride
        if d_sum(check) != 0:
            self.overflowed = True
