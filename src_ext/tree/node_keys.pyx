"""A column's keys in a node: its ranks, put in an order in which a split is one cut."""

cimport cython
from libc.limits cimport INT_MAX
from libc.math cimport INFINITY, NAN
from libc.stdint cimport UINT64_MAX, uint64_t

from fastml._kernels.column_ranks cimport (
    Column, ColumnRanks, dense_at, key_of, sort_items, sort_key
)
from fastml._kernels.loop cimport Loop
from fastml._kernels.rows cimport value_at
from fastml._kernels.tree_plan cimport SLACK
from simd.draws cimport draw_below, draw_bits, draw_uniform, mix
from simd.vector cimport D_LANES, d_load, d_lowest, d_max, d_min, d_splat, d_store, round_up, vd

# A column with no more categories than this is always relied on.
cdef double FEW_CATEGORIES = 16

ctypedef fused rank_t:
    unsigned char
    unsigned short
    int


cdef inline Keys _take(
    const rank_t* ranks, Py_ssize_t step, const int* rows, int count, int* out
) noexcept nogil:
    cdef int key, low = INT_MAX, high = 0
    cdef Py_ssize_t i, j, whole = count // 16 * 16
    # Whole vectors find their range afterwards, so that it does not hold up the reads.
    for i in range(0, whole, 4):
        for j in range(4):
            out[i + j] = ranks[rows[i + j] * step]
    for i in range(whole, count):
        out[i] = key = ranks[rows[i] * step]
        low, high = min(low, key), max(high, key)
    for i in range(whole):
        low, high = min(low, out[i]), max(high, out[i])
    return Keys(out, NULL, count, low, high)


cdef inline void _read(
    ColumnRanks ranks, int column, const int* rows, int count, double* out
) noexcept nogil:
    cdef Py_ssize_t i
    for i in range(count):
        out[i] = value_at(ranks.X, dense_at(ranks, rows[i], column))


cdef inline double _target(Plan plan, const Tree* tree, Py_ssize_t row, int target) noexcept nogil:
    """A row's output, or whether it is of a class."""
    if plan.classify:
        return tree.labels[row * plan.outputs + target // plan.classes] == target
    return tree.targets[row * plan.outputs + target]


@cython.final
cdef class NodeKeys:
    def __init__(self, Plan plan, Loop owner):
        cdef Py_ssize_t size = plan.ranks.count + SLACK, kinds = plan.most_categories + 1
        cdef Py_ssize_t unranked = 0 if plan.ranks.whole else size
        self.plan = plan
        self._moved = <int*>owner.allocate(size * 4)
        self.stored = StoredKeys(plan.ranks, owner) if plan.ranks.sparse else None
        self._values = <double*>owner.allocate(unranked * 8)
        self.categories = <Category*>owner.allocate(kinds * sizeof(Category))
        self.seen = <int*>owner.allocate((kinds + 1) * 4)
        self._items = <Item*>owner.allocate(2 * (kinds + unranked) * sizeof(Item))

    cdef void visit(self, const Tree* tree, const Node* node) noexcept nogil:
        self.tree, self.node = tree, node
        self.rows, self.count = tree.rows + node.start, node.stop - node.start
        if self.stored is not None:
            self.stored.visit(self.rows, self.count)

    cdef Keys gather(self, int column, int* out, bint every_row) noexcept nogil:
        cdef const Column* source = self.plan.ranks.columns + column
        cdef Keys keys
        cdef int i
        if self.stored is not None and not every_row:
            return self._gather_stored(column, out)
        if self.stored is not None:
            keys = self._gather_stored(column, self._moved)
            for i in range(self.count):
                out[i] = keys.keys[keys.count - 1]
            for i in range(keys.count - (keys.at[keys.count - 1] < 0)):
                out[keys.at[i]] = keys.keys[i]
            return Keys(out, NULL, self.count, keys.low, keys.high)
        if not source.ranks:
            _read(self.plan.ranks, column, self.rows, self.count, self._values)
            if self.plan.random:
                return self._cut_at_random(column, out, NULL, self.count)
            return self._rank_afresh(column, out)
        cdef const void* ranks = source.ranks
        cdef Py_ssize_t step = source.size
        if self.tree.tile:
            ranks, step = self.tree.tile + source.offset, self.plan.ranks.row_size
        if source.size == 1:
            return _take(<const unsigned char*>ranks, step, self.rows, self.count, out)
        if source.size == 2:
            return _take(<const unsigned short*>ranks, step // 2, self.rows, self.count, out)
        return _take(<const int*>ranks, step // 4, self.rows, self.count, out)

    cdef Keys _gather_stored(self, int column, int* out) noexcept nogil:
        cdef Keys keys = self.stored.gather(column, out)
        cdef int i, count = keys.count
        cdef Py_ssize_t start
        keys.at[count] = -1
        keys.count += count < self.count
        if not count:  # as is common, and known without a look at the column
            out[0] = 0
            return keys
        if self.plan.random:
            for i in range(count):
                start = self.plan.ranks.X.starts[self.rows[keys.at[i]]]
                self._values[i] = value_at(self.plan.ranks.X, start + out[i])
            self._values[count] = 0
            return self._cut_at_random(column, out, keys.at, keys.count)
        out[count] = self.plan.ranks.columns[column].zero
        keys.low = min(out[0], out[keys.count - 1])
        keys.high = max(out[count - 1], out[keys.count - 1])
        return keys

    cdef Keys _rank_afresh(self, int column, int* out) noexcept nogil:
        """Key the `_values` by their ranks within the node."""
        cdef Item* items = self._items
        cdef int i, rank = 0, missing = self.plan.ranks.columns[column].missing
        for i in range(self.count):
            items[i] = Item(key_of(self._values[i]), i)
        sort_items(items, items + self.count, self.count)
        for i in range(self.count):
            rank += i > 0 and items[i].key != items[i - 1].key
            out[items[i].index] = missing if items[i].key == UINT64_MAX else rank
        return Keys(out, NULL, self.count, out[items[0].index], out[items[self.count - 1].index])

    cdef Keys reorder(self, const Keys* keys, int column, int variant) noexcept nogil:
        """The keys of a column that is categorical or has missing values.

        Categories rise with the mean of the class or output `variant`. Missing numbers come
        first if `variant` is 1, and otherwise last.
        """
        cdef Keys moved = Keys(self._moved, keys.at, keys.count, 0, 1)
        cdef int i, stand_in, highest = 0, missing = self.plan.ranks.columns[column].missing
        cdef const int* given = keys.keys
        if self.plan.categorical[column]:
            self._order_categories(keys, column, variant)
            moved.high = 1 if self.plan.random else self.n_seen - 1
            return moved
        for i in range(moved.count):
            highest = max(highest, given[i] if given[i] != missing else 0)
        if self.plan.random:
            stand_in = highest == 0 or mix(self.node.seed + column) & 1 == 1
            for i in range(moved.count):
                moved.keys[i] = given[i] if given[i] != missing else stand_in
            return moved
        stand_in = keys.low - 1 if variant else highest + 1
        moved.low, moved.high = min(keys.low, stand_in) + 1, max(highest, stand_in) + 1
        for i in range(moved.count):
            moved.keys[i] = 1 + (given[i] if given[i] != missing else stand_in)
        return moved

    cdef double reliability(self, const Keys* keys, int column, int target) noexcept nogil:
        """The share of the spread between categories' means that is not chance, above 0.

        With a for a row's weighted deviation, the spread adds up (sum of a)^2 / weight over the
        categories. Any column earns the terms a^2. Only one whose rows agree earns the products.
        """
        cdef double exempt = FEW_CATEGORIES / self.plan.ranks.columns[column].missing
        if exempt >= 1:
            return 1
        cdef double weight, value, total = 0, mean = 0, spread = 0, chance = 0
        cdef double first = _target(self.plan, self.tree, self.rows[0], target)
        cdef Category* category
        cdef int i, count = 0
        for i in range(keys.count):
            weight = self.tree.weights[self.rows[i]]
            total += weight
            mean += weight * (_target(self.plan, self.tree, self.rows[i], target) - first)
        mean /= total
        for i in range(keys.count):
            weight = self.tree.weights[self.rows[i]] / total
            value = weight * (_target(self.plan, self.tree, self.rows[i], target) - first - mean)
            category, self.seen[count] = self.categories + keys.keys[i], keys.keys[i]
            count += category.key >= 0
            category.key = -1
            category.weight += weight
            category.amount += value
            category.squares += value * value
        for i in range(count):
            category = self.categories + self.seen[i]
            spread += category.amount * category.amount / category.weight
            chance += category.squares / category.weight
            category[0] = Category(0, 0, 0, 0)
        return exempt + (1 - exempt) * (1 - chance / spread if chance < spread else 0)

    cdef void _order_categories(self, const Keys* keys, int column, int target) noexcept nogil:
        cdef Py_ssize_t i, row
        cdef uint64_t counter = mix(self.node.seed + column)
        cdef Category* category
        cdef int count = 0
        cdef double weight, first = 0
        if not self.plan.classify:
            first = _target(self.plan, self.tree, self.rows[0], target)
        for i in range(keys.count):
            row, category = self.rows[i], self.categories + keys.keys[i]
            weight, self.seen[count] = self.tree.weights[row], keys.keys[i]
            count += category.weight == 0
            category.weight += weight
            category.amount += weight * (_target(self.plan, self.tree, row, target) - first)
        for i in range(count):
            category = self.categories + self.seen[i]
            self._items[i] = Item(sort_key(category.amount / category.weight), self.seen[i])
            if self.plan.random:
                self._items[i].key = draw_bits(&counter)
        sort_items(self._items, self._items + count, count)
        cdef Py_ssize_t n_left = 1 + draw_below(&counter, count - 1)
        for i in range(count):
            self.categories[self._items[i].index] = Category(
                0, 0, 0, i >= n_left if self.plan.random else i
            )
        for i in range(keys.count):
            self._moved[i] = self.categories[keys.keys[i]].key
        self.n_seen = count

    cdef Keys _cut_at_random(self, int column, int* out, int* at, int count) noexcept nogil:
        """Key the `_values` by their side of a drawn threshold: 0 or 1, unless missing."""
        cdef uint64_t counter = mix(self.node.seed + column)
        cdef const double* values = self._values
        cdef vd lows = d_splat(INFINITY), highs = d_splat(-INFINITY)
        cdef int i, n_missing = 0, missing = self.plan.ranks.columns[column].missing
        d_store(self._values + count, d_splat(NAN))
        for i in range(round_up(count, D_LANES) // D_LANES):
            lows = d_min(d_load(values + i * D_LANES), lows)
            highs = d_max(d_load(values + i * D_LANES), highs)
        cdef double low = d_lowest(lows), high = -d_lowest(-highs), share = draw_uniform(&counter)
        cdef double threshold = low * (1 - share) + high * share
        if not low <= threshold < high:
            threshold = low if low < high else INFINITY
        for i in range(count):
            out[i] = values[i] > threshold if values[i] == values[i] else missing
            n_missing += values[i] != values[i]
        self.threshold = threshold
        if n_missing:
            return Keys(out, at, count, missing if n_missing == count else 0, missing)
        return Keys(out, at, count, 0, low < high)
