"""The values that a node of sparse rows stores, a column at a time, in the order of their keys.

A large node sifts its own rows from each column. A small one lists its rows' values, sorted by
their columns' turns, and so never meets a column that it lacks.
"""

cimport cython
from libc.stdint cimport uint64_t
from libc.string cimport memset

from fastml._kernels.column_ranks cimport sort_items, stored_at
from fastml._kernels.loop cimport Loop
from fastml._kernels.tree_plan cimport SLACK
from simd.scalars cimport prefetch
from tree.deck cimport column_in, turn_of


cdef enum:
    # Costs, beside that of sifting one value: of turning to a column, of reading a row's value,
    # of sorting it into a list, and of seeking a column in a row.
    TURN = 24
    READ = 3
    SORT = 32
    SEEK = 64
    AHEAD = 8  # turns or rows, by which fetches lead reads


cdef inline Py_ssize_t _cost_of_sifting(ColumnRanks ranks) noexcept nogil:
    return TURN * ranks.width + ranks.X.size


@cython.final
cdef class StoredKeys:
    def __init__(self, ColumnRanks ranks, Loop owner):
        cdef Py_ssize_t most_items = max(ranks.count, _cost_of_sifting(ranks) // SORT)
        self.ranks = ranks
        self._marks = <unsigned char*>owner.allocate(ranks.count)
        self._places = <int*>owner.allocate(ranks.count * sizeof(int))
        self._at = <int*>owner.allocate((ranks.count + SLACK) * sizeof(int))
        self._items = <Item*>owner.allocate(2 * (most_items + 1) * sizeof(Item))

    cdef void visit(self, const int* rows, int count) noexcept nogil:
        cdef int i
        if self._mark == 255:
            memset(self._marks, 0, self.ranks.count)
        self.rows, self.count, self._next, self._mark = rows, count, NULL, self._mark % 255 + 1
        for i in range(count):
            self._marks[rows[i]], self._places[rows[i]] = self._mark, i

    cdef void plan_turns(self, const Deck* deck, int first, int stop) noexcept nogil:
        """List the node's values in the columns of these turns, if that beats sifting them."""
        cdef const Py_ssize_t* starts = self.ranks.X.starts
        cdef const int* columns = self.ranks.X.columns
        cdef const int* keys = self.ranks.stored_keys
        cdef const int* rows = self.rows
        cdef Item* items = self._items
        cdef double share = (stop - first) / <double>self.ranks.width
        cdef double most = share * _cost_of_sifting(self.ranks) / (READ + SORT * share)
        cdef Py_ssize_t i, j, size = 0
        cdef unsigned turn, n_turns = stop - first
        self._next = NULL
        for i in range(self.count):
            size += starts[rows[i] + 1] - starts[rows[i]]
            if size > most or not deck.distinct:
                return
        size = 0
        for i in range(self.count):
            prefetch(columns + starts[rows[min(i + 1, self.count - 1)]])
            for j in range(starts[rows[i]], starts[rows[i] + 1]):
                turn = turn_of(deck, columns[j])
                if turn - first < n_turns:
                    items[size] = Item(<uint64_t>turn << 32 | keys[j], i)
                    size += 1
        sort_items(items, items + size, size)
        self._next, self._end = items, items + size

    cdef int next_turn(self, const Deck* deck, int turn, int stop, int fewest) noexcept nogil:
        """The first turn, from this one, whose column may store `fewest` values. Else `stop`."""
        cdef const Py_ssize_t* starts = self.ranks.column_starts
        cdef const Item* item = self._next
        cdef Py_ssize_t column
        if item:
            while self._end - item >= fewest:
                if <int>(item.key >> 32) >= turn and item.key >> 32 == item[fewest - 1].key >> 32:
                    self._next = item
                    return item.key >> 32
                item += 1
            return stop
        while turn < stop:
            prefetch(starts + column_in(deck, min(turn + 3 * AHEAD, stop - 1)))
            column = column_in(deck, min(turn + AHEAD, stop - 1))
            # Without a branch, a column that is too short stands for the first.
            column &= -<Py_ssize_t>(starts[column + 1] - starts[column] >= fewest)
            prefetch(self.ranks.column_rows + starts[column])
            prefetch(self.ranks.column_rows + (starts[column] + starts[column + 1]) // 2)
            prefetch(self.ranks.column_keys + starts[column])
            prefetch(self.ranks.columns + column)
            column = column_in(deck, turn)
            if starts[column + 1] - starts[column] >= fewest:
                break
            turn += 1
        return turn

    cdef Keys gather(self, int column, int* out) noexcept nogil:
        """Of the column that `next_turn` last gave, or of any if no turns have been planned.

        The caller adds the key of the other rows, and the range.
        """
        cdef Py_ssize_t i, count = 0, first = self.ranks.column_starts[column]
        cdef Py_ssize_t length = self.ranks.column_starts[column + 1] - first
        cdef const int* rows = self.ranks.column_rows + first
        cdef const int* keys = self.ranks.column_keys + first
        cdef const Item* item = self._next
        cdef const unsigned char* marks = self._marks
        cdef unsigned char mark = self._mark
        cdef int* at = self._at
        if item:
            while item + count < self._end and item[count].key >> 32 == item.key >> 32:
                at[count], out[count] = item[count].index, <int>item[count].key
                count += 1
            self._next += count
        elif length > SEEK * <Py_ssize_t>self.count:
            count = self._seek(column, out)
        else:
            for i in range(length):
                out[count] = i
                count += marks[rows[i]] == mark
            for i in range(count):
                at[i], out[i] = self._places[rows[out[i]]], keys[out[i]]
        return Keys(out, at, count, 0, 0)

    cdef Py_ssize_t _seek(self, int column, int* out) noexcept nogil:
        cdef Item* items = self._items
        cdef Py_ssize_t i, offset, count = 0
        for i in range(self.count):
            offset = stored_at(self.ranks.X, self.rows[i], column)
            items[count] = Item(self.ranks.stored_keys[max(offset, 0)], i)
            count += offset >= 0
        sort_items(items, items + count, count)
        for i in range(count):
            self._at[i], out[i] = items[i].index, items[i].key
        return count
