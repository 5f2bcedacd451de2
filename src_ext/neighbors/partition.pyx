"""Build a k-d tree: reorder a column-wise copy of the rows in place, one level at a time."""

from cython cimport floating
from libc.math cimport INFINITY

from distance.boxes cimport COPIES, FANOUT, LEAF, OVERHANG, UNUSED, Child, column_range
from fastml._kernels.loop cimport Loop
from fastml._kernels.rows cimport Rows, value_at
from simd.vector cimport round_up

import numpy as np

from fastml._kernels.layout import copy_floats


cdef enum:
    BATCH = 256
    SAMPLE = 15


def to_columns(X, int threads):
    """X's transpose, with each column on a cache line's edge and followed by zeros."""
    count, width = X.shape
    # An odd number of cache lines keeps the columns out of each other's cache sets.
    line = 64 // X.itemsize
    stride = round_up(count + OVERHANG, 2 * line) + line
    memory = np.empty(width * stride + line, X.dtype)
    skipped = -memory.ctypes.data % 64 // X.itemsize
    columns = memory[skipped:skipped + width * stride].reshape(width, stride)
    columns[:, count:] = 0
    copy_floats(X.T, columns[:, :count], threads)
    return columns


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


cdef class _Level(Loop):
    cdef Rows columns
    cdef int[::1] ids
    cdef const Py_ssize_t[:, ::1] spans
    cdef double[:, :, :, ::1] boxes
    cdef Py_ssize_t[:, :, ::1] children
    cdef Py_ssize_t leaf_size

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

    def fill(self, spans, boxes, children, Py_ssize_t next_node, int threads):
        """Make a node of each span, and return the spans of the children that need one too."""
        boxes[:] = INFINITY
        self.spans, self.boxes, self.children = spans, boxes, children
        self.execute(len(spans), 1 + len(spans) // 256, threads)
        self.boxes, self.children = None, None
        links, ids = children[:, :, 2], np.asarray(self.ids)
        for start, stop, _ in children[links == COPIES].tolist():
            ids[start:stop].sort()
        unfinished = links == 0
        links[unfinished] = next_node + np.arange(np.count_nonzero(unfinished))
        return np.ascontiguousarray(children[unfinished][:, :2])


def build(X, Py_ssize_t leaf_size, int threads):
    """Return the reordered columns, their row numbers, the nodes' boxes and children, the depth."""
    cdef _Level loop = _Level()
    columns, ids = to_columns(X, threads), np.arange(len(X), dtype=np.intc)
    loop.columns, loop.ids, loop.leaf_size = Rows(columns), ids, leaf_size
    boxes, children = np.empty((0, len(columns), 2, FANOUT)), np.empty((0, FANOUT, 3), np.intp)
    spans, depth = np.array([[0, len(X)]], np.intp), 0
    while len(spans):
        first, depth = len(boxes), depth + 1
        # Grown in place, while no view of them is alive, so that they are never held twice.
        boxes.resize((first + len(spans), *boxes.shape[1:]), refcheck=False)
        children.resize((len(boxes), FANOUT, 3), refcheck=False)
        spans = loop.fill(spans, boxes[first:], children[first:], len(boxes), threads)
    return columns, ids, boxes, children, depth
