"""Each value's rank among the distinct values of its column, which is all that a split needs."""

cimport cython
from libc.string cimport memset

from fastml._kernels.loop cimport carve
from simd.scalars cimport leading_zeros, prefetch


cdef extern from * nogil:
    Py_ssize_t fetch_add "__atomic_fetch_add"(Py_ssize_t* total, Py_ssize_t amount, int order)


cdef enum:
    DIGIT_BITS = 11
    FEW = 24  # items, which insertion sorts
    SLOT_BITS = 15
    AHEAD = 16  # values, by which fetches lead writes


cdef void _nearly_sort(Item* items, Item* spare, Py_ssize_t count) noexcept nogil:
    """Radix sort from the highest bits that differ, down to runs of a `FEW` items."""
    cdef int ends[(1 << DIGIT_BITS) + 1]
    cdef uint64_t low = UINT64_MAX, high = 0
    cdef Py_ssize_t i, digit, start = 0
    for i in range(count):
        low, high = min(low, items[i].key), max(high, items[i].key)
    if low == high:
        return
    cdef int bits = min(<int>DIGIT_BITS, 65 - leading_zeros(count))
    cdef int shift = max(0, 64 - leading_zeros(high - low) - bits)
    cdef Py_ssize_t digits = ((high - low) >> shift) + 1
    memset(ends, 0, (digits + 1) * sizeof(int))
    for i in range(count):
        spare[i] = items[i]
        ends[((items[i].key - low) >> shift) + 1] += 1
    for digit in range(digits):
        ends[digit + 1] += ends[digit]
    for i in range(count):
        digit = (spare[i].key - low) >> shift
        items[ends[digit]] = spare[i]
        ends[digit] += 1
    for digit in range(digits):
        if ends[digit] - start > FEW:
            _nearly_sort(items + start, spare, ends[digit] - start)
        start = ends[digit]


cdef void sort_items(Item* items, Item* spare, Py_ssize_t count) noexcept nogil:
    """A stable sort by key."""
    cdef Py_ssize_t i, j
    cdef Item item
    if count > FEW:
        _nearly_sort(items, spare, count)
    for i in range(1, count):
        item, j = items[i], i
        while j and items[j - 1].key > item.key:
            items[j] = items[j - 1]
            j -= 1
        items[j] = item


cdef int _drop_repeats(Item* items, int count, int* places, int* slots) noexcept nogil:
    """Hash out repeated keys until the table fills, noting each one's place among those kept."""
    cdef int bits = min(<int>SLOT_BITS, 66 - leading_zeros(count | 1)), i, kept = 0
    cdef uint64_t key, slot
    memset(slots, 255, sizeof(int) << bits)
    for i in range(count):
        key, places[i] = items[i].key, kept
        if kept < 1 << (bits - 2):
            slot = (key ^ key >> 32) * 0x9E3779B97F4A7C15ULL >> (64 - bits)
            while slots[slot] >= 0 and items[slots[slot]].key != key:
                slot = (slot + 1) & ((1 << bits) - 1)
            if slots[slot] >= 0:
                places[i] = slots[slot]
                continue
            slots[slot] = kept
        items[kept] = Item(key, kept)
        kept += 1
    return kept


@cython.final
cdef class ColumnRanks(Loop):
    """Rank the `wanted` columns of an array or a CSR matrix, each in the narrowest type."""

    def __init__(self, X, const unsigned char[::1] wanted, bint by_columns, sparse, int threads):
        self.count, self.width = X.shape
        self.row_step = 1 if by_columns else self.width
        self.column_step = self.count if by_columns else 1
        self.X, self.sparse = Rows(X.T if by_columns else X), sparse
        self._wanted, self.whole = &wanted[0], wanted.base.all()
        self.columns = <Column*>self.allocate(self.width * sizeof(Column))
        if not sparse:
            # Narrow columns are packed, so the pages that they spare are never touched.
            self._memory = <char*>self.allocate(self.count * self.width * sizeof(int))
        kept = len(self._buffers)
        if self.X.sparse:
            self._transpose()
        kept = len(self._buffers) if sparse else kept
        self._longest = self.count + 1
        threads = min(threads, self.width)
        self.reserve(threads, self._longest * (2 * sizeof(Item) + 4) + (4 << SLOT_BITS))
        self.execute(self.width, 1 + (self.width << 12) // (self.X.size + self.width), threads)
        del self._buffers[kept:]

    cdef void run(self, Py_ssize_t start, Py_ssize_t stop, int thread) noexcept nogil:
        cdef Py_ssize_t index
        for index in range(start, stop):
            self.columns[index].missing = self.count
            if self._wanted[index] and self.sparse:
                self._rank_stored(index, thread)
            elif self._wanted[index]:
                self._rank(index, thread)

    cdef int _transpose(self) except -1:
        cdef Py_ssize_t row, i, ahead, size = self.X.size
        cdef const int* columns = self.X.columns
        cdef const Py_ssize_t* starts = self.X.starts
        self.stored_keys = <int*>self.allocate(size * sizeof(int))
        self.column_rows = <int*>self.allocate(size * sizeof(int))
        self.column_keys = <int*>self.allocate(size * sizeof(int))
        self.column_starts = <Py_ssize_t*>self.allocate((self.width + 2) * sizeof(Py_ssize_t))
        # Each column's next free place, which ends as the start of the column after it.
        cdef Py_ssize_t* free = self.column_starts + 1
        with nogil:
            for i in range(size):
                free[columns[i] + 1] += 1
            for i in range(self.width):
                free[i + 1] += free[i]
            for row in range(self.count):
                for i in range(starts[row], starts[row + 1]):
                    ahead = free[columns[min(i + AHEAD, size - 1)]]
                    prefetch(self.column_rows + ahead)
                    prefetch(self.column_keys + ahead)
                    self.column_rows[free[columns[i]]] = row
                    self.column_keys[free[columns[i]]] = self.stored_keys[i] = i - starts[row]
                    free[columns[i]] += 1
        return 0

    cdef void _rank_stored(self, Py_ssize_t index, int thread) noexcept nogil:
        cdef Item* items = <Item*>self.scratch(thread)
        cdef int* rows = self.column_rows + self.column_starts[index]
        cdef int* keys = self.column_keys + self.column_starts[index]
        cdef Py_ssize_t i, row, count = self.column_starts[index + 1] - self.column_starts[index]
        cdef int* given = <int*>(items + count + 1)  # the rows, and then the keys
        cdef const Py_ssize_t* starts = self.X.starts
        cdef int rank = 0, done = 0
        for i in range(count):
            prefetch(self.stored_keys + starts[rows[i]] + keys[i])
            items[i] = Item(key_of(value_at(self.X, starts[rows[i]] + keys[i])), i)
        items[count] = Item(sort_key(0), -1)
        sort_items(items, items + count + 1, count + 1)
        memcpy(given, rows, count * sizeof(int))
        memcpy(given + count, keys, count * sizeof(int))
        for i in range(count + 1):
            rank += i > 0 and items[i].key != items[i - 1].key
            if items[i].index < 0:
                self.columns[index].zero = rank
                continue
            rows[done] = row = given[items[i].index]
            keys[done] = self.stored_keys[starts[row] + given[count + items[i].index]] = rank
            done += 1
        self.columns[index].missing = rank + (items[count].key != UINT64_MAX)

    cdef void _read(self, Py_ssize_t index, Item* items) noexcept nogil:
        """Write the key of each row's value in a column."""
        cdef Py_ssize_t i, row, first = index * self.column_step, step = self.row_step
        if not self.X.sparse:
            for i in range(self.count):
                items[i].key = key_of(value_at(self.X, first + i * step))
            return
        for i in range(self.count):
            items[i].key = sort_key(0)
        for i in range(self.column_starts[index], self.column_starts[index + 1]):
            row = self.column_rows[i]
            items[row].key = key_of(value_at(self.X, self.X.starts[row] + self.column_keys[i]))

    cdef void _rank(self, Py_ssize_t index, int thread) noexcept nogil:
        cdef char* memory = <char*>self.scratch(thread)
        cdef Item* items = <Item*>carve(&memory, self._longest * sizeof(Item))
        cdef Item* spare = <Item*>carve(&memory, self._longest * sizeof(Item))
        cdef int* places = <int*>carve(&memory, self._longest * sizeof(int))
        cdef int* ranks = <int*>spare
        cdef Column* column = self.columns + index
        cdef Py_ssize_t i, count = self.count
        cdef int rank = 0
        self._read(index, items)
        cdef int kept = _drop_repeats(items, count, places, <int*>memory)
        sort_items(items, spare, kept)
        for i in range(kept):
            rank += i > 0 and items[i].key != items[i - 1].key
            ranks[items[i].index] = rank
        column.missing = rank + (items[kept - 1].key != UINT64_MAX)
        column.size = 4 if rank >= 1 << 16 else 2 if rank >= 1 << 8 else 1
        column.ranks = self._memory + fetch_add(&self._used, (count * column.size + 3) & ~3, 0)
        for i in range(count):
            if column.size == 1:
                (<unsigned char*>column.ranks)[i] = ranks[places[i]]
            elif column.size == 2:
                (<unsigned short*>column.ranks)[i] = ranks[places[i]]
            else:
                (<int*>column.ranks)[i] = ranks[places[i]]
