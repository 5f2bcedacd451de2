"""A column's keys in a node: its ranks, put in an order in which a split is one cut."""

cimport cython
from libc.limits cimport INT_MAX
from libc.math cimport INFINITY
from libc.stdint cimport uint64_t
from libc.string cimport memset

from fastml._kernels.column_ranks cimport Column, sort_items, sort_key, stored_at, value_in
from fastml._kernels.loop cimport Loop
from fastml._kernels.tree_plan cimport SLACK, origin_of
from simd.draws cimport draw_below, draw_bits, draw_uniform, mix
from tree.places cimport place_of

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


@cython.final
cdef class NodeKeys:
    def __init__(self, Plan plan, Loop owner):
        cdef Py_ssize_t size = plan.ranks.count + SLACK, kinds = plan.most_categories + 1
        self.plan, self._next_place = plan, 1
        self._moved = <int*>owner.allocate(size * 4)
        if plan.ranks.X.sparse:
            self._places = <int*>owner.allocate(3 * size * 4)
            self._stored, self._at = self._places + size, self._places + 2 * size
        self.categories = <Category*>owner.allocate(kinds * sizeof(Category))
        self.seen = <int*>owner.allocate((kinds + 1) * 4)
        self._items = <Item*>owner.allocate(2 * kinds * sizeof(Item))

    cdef void visit(self, const Tree* tree, const Node* node) noexcept nogil:
        cdef int i
        self.tree, self.node = tree, node
        self.rows, self.count = tree.rows + node.start, node.stop - node.start
        if not self._places:
            return
        # Each node's places follow the last's, so those of rows outside it need no clearing.
        if self._next_place > INT_MAX - self.count:
            memset(self._places, 0, self.plan.ranks.count * sizeof(int))
            self._next_place = 1
        self._first_place = self._next_place
        self._next_place += self.count
        for i in range(self.count):
            self._places[self.rows[i]] = self._first_place + i

    cdef Keys gather(self, int column, int* out, bint every_row) noexcept nogil:
        cdef const Column* source = self.plan.ranks.columns + column
        cdef Keys keys
        cdef int i
        if self._places and not every_row:
            return self._gather_stored(column, out)
        if self._places:
            keys = self._gather_stored(column, self._stored)
            for i in range(self.count):
                out[i] = source.zero
            for i in range(keys.count - (keys.at[keys.count - 1] < 0)):
                out[keys.at[i]] = keys.keys[i]
            return Keys(out, NULL, self.count, keys.low, keys.high)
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
        cdef Py_ssize_t i, offset, count = 0, first = self.plan.ranks.X.starts[column]
        cdef Py_ssize_t length = self.plan.ranks.X.starts[column + 1] - first
        cdef const int* rows = self.plan.ranks.X.columns + first
        cdef int* at = self._at
        cdef const int* places = self._places
        cdef int first_place = self._first_place, low = INT_MAX, high = 0
        if length > 32 * <Py_ssize_t>self.count:
            for i in range(self.count):
                offset = stored_at(self.plan.ranks.X, self.rows[i], column)
                if offset >= 0:
                    out[count] = offset - first
                    count += 1
        else:
            for i in range(length):
                out[count] = i
                count += places[rows[i]] >= first_place
        if not count:  # as is common, and known without a look at the column's ranks
            at[0] = -1
            return Keys(out, at, 1, 0, 0)
        cdef const Column* source = self.plan.ranks.columns + column
        for i in range(count):
            offset = out[i]
            out[i], at[i] = (<const int*>source.ranks)[offset], places[rows[offset]] - first_place
        if count < self.count:
            out[count], at[count] = source.zero, -1
            count += 1
        for i in range(count):
            low, high = min(low, out[i]), max(high, out[i])
        return Keys(out, at, count, low, high)

    cdef Keys reorder(self, const Keys* keys, int column, int variant) noexcept nogil:
        """The keys of a column that is categorical, has missing values or is cut at random.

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
            self._cut_at_random(keys, column, highest)
            return moved
        stand_in = keys.low - 1 if variant else highest + 1
        moved.low, moved.high = min(keys.low, stand_in) + 1, max(highest, stand_in) + 1
        for i in range(moved.count):
            moved.keys[i] = 1 + (given[i] if given[i] != missing else stand_in)
        return moved

    cdef void _order_categories(self, const Keys* keys, int column, int target) noexcept nogil:
        cdef Py_ssize_t i, row, outputs = self.plan.outputs, output = target // self.plan.classes
        cdef uint64_t counter = mix(self.node.seed + column)
        cdef Category* category
        cdef double weight, value
        cdef int count = 0
        for i in range(keys.count):
            row, category = self.rows[i], self.categories + keys.keys[i]
            weight, self.seen[count] = self.tree.weights[row], keys.keys[i]
            count += category.weight == 0
            if self.plan.classify:
                value = self.tree.labels[row * outputs + output] == target
            else:
                value = self.tree.targets[row * outputs + output]
                value -= self.tree.targets[self.rows[0] * outputs + output]
            category.weight += weight
            category.amount += weight * value
        for i in range(count):
            category = self.categories + self.seen[i]
            self._items[i] = Item(sort_key(category.amount / category.weight), self.seen[i])
            if self.plan.random:
                self._items[i].key = draw_bits(&counter)
        sort_items(self._items, self._items + count, count)
        cdef Py_ssize_t n_left = 1 + draw_below(&counter, count - 1)
        for i in range(count):
            self.categories[self._items[i].index] = Category(
                0, 0, i >= n_left if self.plan.random else i
            )
        for i in range(keys.count):
            self._moved[i] = self.categories[keys.keys[i]].key
        self.n_seen = count

    cdef void _cut_at_random(self, const Keys* keys, int column, int highest) noexcept nogil:
        cdef uint64_t counter = mix(self.node.seed + column)
        cdef double share = draw_uniform(&counter)
        cdef double low = self._value(keys, place_of(keys, keys.low), column)
        cdef double high = self._value(keys, place_of(keys, highest), column)
        cdef int i, missing_right = low == high or draw_bits(&counter) & 1 == 1
        self.threshold = low * (1 - share) + high * share
        if not low <= self.threshold < high:
            self.threshold = low if low < high else INFINITY
        # X is read only for a key between the nearest that are known to lie on either side.
        cdef int key, left = keys.low, missing = self.plan.ranks.columns[column].missing
        cdef int right = highest if low < high else missing
        for i in range(keys.count):
            key = keys.keys[i]
            if <unsigned>(key - left - 1) < <unsigned>(right - left - 1):
                if self._value(keys, i, column) > self.threshold:
                    right = key
                else:
                    left = key
            self._moved[i] = (key >= right) & ((key != missing) | missing_right)

    cdef inline double _value(self, const Keys* keys, int place, int column) noexcept nogil:
        """What X holds where the key at `place` came from."""
        if keys.at:
            place = keys.at[place]
        if place < 0:
            return 0
        return value_in(self.plan.ranks.X, origin_of(self.tree, self.rows[place]), column)
