"""Finding a node's best split among its columns, and carrying it out."""

cimport cython
from libc.math cimport INFINITY
from libc.string cimport memcpy, memset

from fastml._kernels.loop cimport Loop
from fastml._kernels.tree_plan cimport SLACK, origin_of
from simd.draws cimport mix
from simd.vector cimport F_LANES, count_bits, i_less, i_load, i_splat, i_store_chosen, vi
from tree.deck cimport column_in, deal, shuffle, take_back
from tree.places cimport place_of


cdef inline bint _is_plain(Plan plan, int column, const Keys* keys) noexcept nogil:
    """Whether a column's keys are searched as they are."""
    return not (plan.categorical[column] or keys.high == plan.ranks.columns[column].missing)


cdef inline int _partition(int* rows, const Keys* keys, int cut, int* spare) noexcept nogil:
    """Move the rows whose keys are below `cut` to the front, keeping both sides in order."""
    cdef Py_ssize_t i = 0, n_left = 0, n_right = 0, count = keys.count
    cdef const int* given = keys.keys
    cdef unsigned bits
    cdef vi some
    while i + F_LANES <= count:
        some, bits = i_load(rows + i), i_less(i_load(given + i), i_splat(cut))
        i_store_chosen(rows + n_left, some, bits)
        i_store_chosen(spare + i - n_left, some, ~bits)
        n_left += count_bits(bits)
        i += F_LANES
    for i in range(i, count):
        rows[n_left] = spare[i - n_left] = rows[i]
        n_left += given[i] < cut
    n_right = count - n_left
    memcpy(rows + n_left, spare, n_right * sizeof(int))
    return n_left


cdef inline void _find_neighbours(const Tree* tree, const Keys* keys, Node* node) noexcept nogil:
    """Note the rows nearest the cut. Their values are read later, when the reads can overlap."""
    cdef unsigned above = -1, below = -1
    cdef int i, cut = node.cut
    for i in range(keys.count):
        # On the wrong side of the cut, a distance wraps round to a huge one.
        above = min(above, <unsigned>(keys.keys[i] - cut))
        below = min(below, <unsigned>(cut - 1 - keys.keys[i]))
    node.below = origin_of(tree, tree.rows[node.start + place_of(keys, cut - 1 - below)])
    node.above = origin_of(tree, tree.rows[node.start + place_of(keys, cut + above)])


@cython.final
cdef class Splitter:
    """One thread's means of splitting nodes."""

    def __init__(self, Plan plan, cutter_class, Loop owner, int thread):
        cdef Py_ssize_t size = plan.ranks.count + SLACK
        self.plan, self.cutter, self.source = plan, cutter_class(plan, owner), NodeKeys(plan, owner)
        self.cutter.loop, self.cutter.thread = <void*>owner, thread
        self._deck.columns = <int*>owner.allocate(plan.ranks.width * 4)
        if plan.ranks.sparse:
            self._deck.places = <int*>owner.allocate(plan.ranks.width * 4)
        else:
            self._constant = <Range*>owner.allocate(plan.ranks.width * sizeof(Range))
        self._buffer = <int*>owner.allocate(3 * size * 4)
        self._kept_buffer, self._spare = self._buffer + size, self._buffer + 2 * size
        self._value = <double*>owner.allocate(2 * 8)

    cdef bint begin(self, const Tree* tree, const Node* node) noexcept nogil:
        """Get ready to search a node, and return whether that is worth doing."""
        if node.stop - node.start < self.plan.min_split or node.depth >= self.plan.max_depth:
            return False
        cdef Py_ssize_t width = self.plan.ranks.width
        if tree.number != self._tree_number:
            self._tree_number = tree.number
            shuffle(&self._deck, tree.columns, tree.n_columns, width, ~tree.nodes[0].seed)
            if self._constant:
                memset(self._constant, 0, width * sizeof(Range))
        self.source.visit(tree, node)
        return self.cutter.begin(tree, node)

    cdef void search(self, Node* node) noexcept nogil:
        """Draw `max_features` columns, and more while all are constant or unreliable."""
        cdef int first = 0, stop = self.plan.max_features
        self._deal(node)
        while first < stop and not self.satisfied:
            self._take_turns(node, first, stop)
            first, stop = stop, min(2 * stop, self._deck.count)
        take_back(&self._deck)

    cdef void search_slice(self, Node* node, int first, int stop) noexcept nogil:
        """Search only some of the first `max_features` turns."""
        self._deal(node)
        self._take_turns(node, first, stop)
        take_back(&self._deck)

    cdef void _deal(self, const Node* node) noexcept nogil:
        self.cutter.best, self._kept_for, self.satisfied = -INFINITY, NULL, False
        deal(&self._deck, self.plan.max_features, node.seed)

    cdef void _take_turns(self, Node* node, int turn, int stop) noexcept nogil:
        cdef bint sparse = self.source.stored is not None, extra = turn >= self.plan.max_features
        cdef int column, fewest = 1
        cdef Range* known = self._constant
        cdef Keys keys
        if sparse:
            self.source.stored.plan_turns(&self._deck, turn, stop)
        while self.cutter.best < self.cutter.ceiling and not (extra and self.satisfied):
            if sparse:
                turn = self.source.stored.next_turn(&self._deck, turn, stop, fewest)
            if turn == stop:
                return
            column, turn = column_in(&self._deck, turn), turn + 1
            if known and known[column].start <= node.start and node.stop <= known[column].stop:
                continue
            keys = self.source.gather(column, self._buffer, self.cutter.needs_every_row)
            if keys.low == keys.high:
                if known:
                    known[column] = Range(node.start, node.stop)
                continue
            if self._try_column(node, column, &keys):
                node.column, node.cut, node.gain = column, self.cutter.cut, self.cutter.best
                self._kept, self._kept_for = keys, NULL if keys.at or self.plan.random else node
                self._buffer, self._kept_buffer = self._kept_buffer, self._buffer
            if sparse and (node.column == column or fewest < self.plan.min_leaf):
                fewest = self.cutter.fewest_stored()
            self._work += keys.count
            if self._work > 1 << 14:
                self._work = 0
                if self.cutter.interrupted():
                    return

    cdef bint _try_column(self, Node* node, int column, const Keys* keys) noexcept nogil:
        cdef bint improved = False
        cdef int variant, direction = self.plan.directions[column]
        cdef Keys moved
        if self.plan.categorical[column] and not self.plan.random:
            return self._try_categories(node, column, keys)
        self.satisfied = True
        if _is_plain(self.plan, column, keys):
            if keys.at and not self.plan.random:
                if not self.cutter.may_gain(keys, self.plan.ranks.columns[column].zero):
                    return False
            return self.cutter.search(keys, direction)
        for variant in range(1 if self.plan.random else 2):
            moved = self.source.reorder(keys, column, variant)
            if self.cutter.search(&moved, direction):
                node.variant, improved = variant, True
        return improved

    cdef bint _try_categories(self, Node* node, int column, const Keys* keys) noexcept nogil:
        """Search each order of the categories, counting only the gain that is not chance.

        Of the gap between two sides that were chosen by their means, new rows show only the share
        that is reliable, and a gain goes as that gap's square.
        """
        cdef bint improved = False
        cdef double best, reliability, kept
        cdef int i
        cdef Keys moved
        for i in range(self.cutter.n_orders):
            reliability = self.source.reliability(keys, column, self.cutter.orders[i])
            best, kept = self.cutter.best, reliability * reliability
            self.satisfied |= reliability > 0.5
            if kept * self.cutter.ceiling < best:
                continue
            moved = self.source.reorder(keys, column, self.cutter.orders[i])
            self.cutter.best = best / kept
            if self.cutter.search(&moved, 0):
                node.variant, improved, best = self.cutter.orders[i], True, self.cutter.best * kept
            self.cutter.best = best
        return improved

    cdef void split_afresh(self, const Tree* tree, Node* node) noexcept nogil:
        """As `split`, of a node that others may have searched."""
        self._kept_for = NULL
        self.split(tree, node)

    cdef void split(self, const Tree* tree, Node* node) noexcept nogil:
        """Carry out a node's split, and write its children where its `left` says."""
        cdef int i, column = node.column, missing = self.plan.ranks.columns[column].missing
        cdef int n_left = 0, missing_place = -1
        cdef Keys keys = self._kept
        self.source.visit(tree, node)
        if self._kept_for != node:
            keys = self.source.gather(column, self._buffer, True)
        self._kept_for = NULL
        if keys.high == missing:
            missing_place = place_of(&keys, missing)
        if not _is_plain(self.plan, column, &keys):
            keys = self.source.reorder(&keys, column, node.variant)
        node.missing_left = missing_place >= 0 and keys.keys[missing_place] < node.cut
        node.threshold, node.below = self.source.threshold, -1
        if not (self.plan.categorical[column] or self.plan.random):
            _find_neighbours(tree, &keys, node)
        elif self.plan.categorical[column]:
            # The right side takes the categories that this node lacks, so missing values go there.
            if missing_place < 0:
                for i in range(keys.count):
                    n_left += keys.keys[i] < node.cut
                node.missing_left = 2 * n_left > keys.count
            for i in range(self.source.n_seen):
                node.n_codes += self.source.categories[self.source.seen[i]].key < node.cut
            if node.missing_left:
                for i in range(keys.count):
                    keys.keys[i] = 2 * node.cut - 1 - keys.keys[i]
                node.missing_left, node.n_codes = False, self.source.n_seen - node.n_codes
        n_left = _partition(tree.rows + node.start, &keys, node.cut, self._spare)
        if missing_place < 0:
            node.missing_left = 2 * n_left > keys.count
        self._make_children(tree, node, n_left)

    cdef void _make_children(self, const Tree* tree, const Node* node, int n_left) noexcept nogil:
        cdef Node* children = tree.nodes + node.left
        cdef int side, start, stop, direction = self.plan.directions[node.column]
        cdef double weight, middle = 0
        for side in range(2):
            children[side] = node[0]
            children[side].depth += 1
            children[side].left, children[side].column, children[side].n_codes = 0, -1, 0
            children[side].seed = mix(node.seed + side)
        children[0].stop = children[1].start = node.start + n_left
        if direction:
            for side in range(2):
                start, stop = children[side].start, children[side].stop
                self.cutter.describe(tree, tree.rows + start, stop - start, self._value, &weight)
                middle += self._value[self.plan.classes - 1] / 2
            middle = min(max(middle, node.lower), node.upper)
            children[direction < 0].upper = children[direction > 0].lower = middle
