"""The passes that build a k-d tree, which fastml/_distance/partition.py steers."""

from cython cimport floating
from libc.math cimport INFINITY

from distance.boxes cimport COPIES, FANOUT, LEAF, OVERHANG, UNUSED, Child, column_range
from fastml._kernels.loop cimport Loop
from fastml._kernels.rows cimport Rows, value_at

import numpy as np


cdef enum:
    BATCH = 256
    SAMPLE = 15
    LONGEST_RUN = 2048

SPARE_ROWS, MOST_CHILDREN, COPIES_LINK, UNUSED_LINK = OVERHANG, FANOUT, COPIES, UNUSED


ctypedef fused cell:
    float
    double
    int


cdef inline void _swap(
    cell* values, const int* left, const int* right, Py_ssize_t count
) noexcept nogil:
    cdef Py_ssize_t i
    for i in range(count):
        values[left[i]], values[right[i]] = values[right[i]], values[left[i]]


cdef Py_ssize_t _split(
    floating* columns, Py_ssize_t width, Py_ssize_t stride, int* ids,
    Py_ssize_t start, Py_ssize_t stop, Py_ssize_t axis, floating cut,
) noexcept nogil:
    """Move the rows at or below the cut to the front, and return where the others start."""
    cdef const floating* keys = columns + axis * stride
    cdef int left[2 * BATCH]
    cdef int right[2 * BATCH]
    cdef Py_ssize_t i, j, middle, low = start, high, n_left = 0, n_right = 0, pairs, end
    cdef int below = 0
    for i in range(start, stop):
        below += keys[i] <= cut
    high = middle = start + below
    # List the misplaced rows of both sides without branching, then swap a column at a time.
    while low < middle or n_left:
        if n_left < BATCH:
            end = min(low + BATCH, middle)
            for i in range(low, end):
                left[n_left] = <int>i
                n_left += not keys[i] <= cut
            low = end
        if n_right < BATCH:
            end = min(high + BATCH, stop)
            for i in range(high, end):
                right[n_right] = <int>i
                n_right += keys[i] <= cut
            high = end
        pairs = min(n_left, n_right)
        if pairs:
            n_left -= pairs
            n_right -= pairs
            for j in range(width):
                _swap(columns + j * stride, left + n_left, right + n_right, pairs)
            _swap(ids, left + n_left, right + n_right, pairs)
    return middle


# The rows of a child that lie above a value in one column go to a new child.
cdef struct Cut:
    int child
    Py_ssize_t axis
    double value


cdef class Levels(Loop):
    """Reorders a column-wise copy of the rows, and their `ids`, one level of nodes at a time."""

    cdef Rows columns
    cdef int[::1] ids
    cdef const Py_ssize_t[:, ::1] spans
    cdef double[:, :, :, ::1] boxes
    cdef Py_ssize_t[:, :, ::1] children
    cdef Py_ssize_t leaf_size
    cdef Cut cuts[FANOUT]  # of a level that has one node: the cut that made each child
    cdef int n_children

    def __init__(self, columns, ids, Py_ssize_t leaf_size):
        self.columns, self.ids, self.leaf_size, self.n_children = Rows(columns), ids, leaf_size, 1

    cdef void describe(
        self, Py_ssize_t node, int slot, Py_ssize_t start, Py_ssize_t stop
    ) noexcept nogil:
        """Record a child, with its tight box. One that needs a node of its own gets link 0."""
        cdef Child* child = <Child*>&self.children[node, slot, 0]
        cdef Py_ssize_t j, offset
        cdef double* low
        cdef bint copies = True
        for j in range(self.columns.count):
            low, offset = &self.boxes[node, j, 0, slot], j * self.columns.width + start
            if self.columns.single:
                column_range(self.columns.floats + offset, stop - start, low, low + FANOUT)
            else:
                column_range(self.columns.doubles + offset, stop - start, low, low + FANOUT)
            copies &= not low[0] < low[FANOUT]
        child.start, child.stop = start, stop
        child.link = LEAF if stop - start <= self.leaf_size else COPIES if copies else 0

    cdef double choose_cut(
        self, Py_ssize_t axis, Child* child, double low, double high
    ) noexcept nogil:
        """The midpoint, which keeps boxes compact, pulled in so that the depth stays bounded."""
        cdef double cut = low / 2 + high / 2, least = INFINITY, most = -INFINITY, value
        cdef Py_ssize_t i, count = child.stop - child.start
        for i in range(SAMPLE):
            value = value_at(
                self.columns,
                axis * self.columns.width + child.start + (2 * i + 1) * count // (2 * SAMPLE),
            )
            least, most = min(least, value), max(most, value)
        cut = min(max(cut, least), most)
        if self.columns.single:
            cut = <float>cut
        return cut if cut < high else low

    cdef void divide(self, Py_ssize_t node, int slot, int free_slot) noexcept nogil:
        cdef Child child = (<Child*>&self.children[node, slot, 0])[0]
        cdef Py_ssize_t j, axis = 0, middle, width = self.columns.count
        cdef double extent, widest = 0, cut
        for j in range(width):
            extent = self.boxes[node, j, 1, slot] - self.boxes[node, j, 0, slot]
            if extent > widest:
                axis, widest = j, extent
        cut = self.choose_cut(
            axis, &child, self.boxes[node, axis, 0, slot], self.boxes[node, axis, 1, slot]
        )
        if self.columns.single:
            middle = _split(<float*>self.columns.floats, width, self.columns.width, &self.ids[0],
                            child.start, child.stop, axis, <float>cut)
        else:
            middle = _split(<double*>self.columns.doubles, width, self.columns.width, &self.ids[0],
                            child.start, child.stop, axis, cut)
        if self.spans.shape[0] == 1:
            self.cuts[free_slot], self.n_children = Cut(slot, axis, cut), free_slot + 1
        self.describe(node, slot, child.start, middle)
        self.describe(node, free_slot, middle, child.stop)

    cdef void run(self, Py_ssize_t start, Py_ssize_t stop, int thread) noexcept nogil:
        cdef Py_ssize_t node, largest_size
        cdef Child* children
        cdef int used, slot, largest
        for node in range(start, stop):
            children = <Child*>&self.children[node, 0, 0]
            for slot in range(FANOUT):
                children[slot].link = UNUSED
            self.describe(node, 0, self.spans[node, 0], self.spans[node, 1])
            for used in range(1, FANOUT):
                largest, largest_size = -1, 0
                for slot in range(used):
                    if children[slot].link == 0 and (
                        children[slot].stop - children[slot].start > largest_size
                    ):
                        largest, largest_size = slot, children[slot].stop - children[slot].start
                if largest < 0 or (largest_size > 1 << 16 and self.interrupted(thread)):
                    break
                self.divide(node, largest, used)
            # A node for so few rows would be mostly empty.
            for slot in range(FANOUT):
                if children[slot].link == 0 and (
                    children[slot].stop - children[slot].start <= 2 * self.leaf_size
                ):
                    children[slot].link = LEAF

    def fill(self, spans, boxes, children, int threads):
        """Make a node of each span. A child that needs a node of its own gets link 0."""
        self.spans, self.boxes, self.children = spans, boxes, children
        self.execute(len(spans), 1 + len(spans) // 256, threads)
        self.boxes, self.children = None, None

    def distribute(self, X, Levels sample, int threads):
        """Copy X to the columns, in runs that the cuts of a `sample`'s root divide.

        Return the runs' lengths. Unlike the division of a node, this uses every thread.
        """
        cdef _Distribution loop = _Distribution()
        loop.X, loop.levels, loop.sample = Rows(X), self, sample
        loop.chunk = min(max(16384 // loop.X.width, 64), LONGEST_RUN)
        loop.slots = <unsigned char*>loop.allocate(loop.X.count)
        loop.counts = counts = np.zeros((1 + (loop.X.count - 1) // loop.chunk, FANOUT), np.intp)
        loop.execute(loop.X.count, loop.chunk, threads)
        totals = counts.sum(axis=0)
        loop.places = counts.cumsum(axis=0) - counts + (totals.cumsum() - totals)
        loop.copying = True
        loop.execute(loop.X.count, loop.chunk, threads)
        return totals[:sample.n_children]


cdef inline void _gather(
    const floating* rows, Py_ssize_t width, const int* picks, Py_ssize_t count, floating* columns,
    Py_ssize_t stride,
) noexcept nogil:
    cdef Py_ssize_t i, j
    for j in range(width):
        for i in range(count):
            columns[j * stride + i] = rows[picks[i] * width + j]


cdef class _Distribution(Loop):
    """First count each chunk's rows by child, and then copy them to their places."""

    cdef Rows X
    cdef Levels levels, sample
    cdef unsigned char* slots
    cdef Py_ssize_t[:, ::1] counts, places
    cdef Py_ssize_t chunk
    cdef bint copying

    cdef void run(self, Py_ssize_t start, Py_ssize_t stop, int thread) noexcept nogil:
        if self.copying:
            self.copy(start, stop)
        else:
            self.count(start, stop)

    cdef void count(self, Py_ssize_t start, Py_ssize_t stop) noexcept nogil:
        cdef Py_ssize_t i, size = stop - start, width = self.X.width
        cdef unsigned char above[LONGEST_RUN]
        cdef unsigned char* slots = self.slots + start
        cdef unsigned char slot
        cdef int found
        cdef Cut cut
        for slot in range(1, self.sample.n_children):
            cut = self.sample.cuts[slot]
            for i in range(size):
                above[i] = value_at(self.X, (start + i) * width + cut.axis) > cut.value
            for i in range(size):
                slots[i] = slot if above[i] & (slots[i] == cut.child) else slots[i]
        for slot in range(self.sample.n_children):
            found = 0
            for i in range(size):
                found += slots[i] == slot
            self.counts[start // self.chunk, slot] = found

    cdef void copy(self, Py_ssize_t start, Py_ssize_t stop) noexcept nogil:
        cdef Py_ssize_t i, slot, place, count, width = self.X.width, first = 0
        cdef Py_ssize_t stride = self.levels.columns.width
        cdef const Py_ssize_t* counts = &self.counts[start // self.chunk, 0]
        cdef Py_ssize_t ends[FANOUT]
        cdef int picks[LONGEST_RUN]
        for slot in range(FANOUT):
            ends[slot], first = first, first + counts[slot]
        for i in range(start, stop):
            picks[ends[self.slots[i]]] = <int>i
            ends[self.slots[i]] += 1
        for slot in range(FANOUT):
            count, place = counts[slot], self.places[start // self.chunk, slot]
            first = ends[slot] - count
            for i in range(count):
                self.levels.ids[place + i] = picks[first + i]
            if self.X.single:
                _gather(self.X.floats, width, picks + first, count,
                        <float*>self.levels.columns.floats + place, stride)
            else:
                _gather(self.X.doubles, width, picks + first, count,
                        <double*>self.levels.columns.doubles + place, stride)
