"""Search a k-d tree, testing all of a node's boxes, or a vector of a leaf's rows, at once."""

from cython cimport floating

from distance.boxes cimport COPIES, FANOUT, LEAF, UNUSED, Child
from distance.terms cimport ABSOLUTE, MAXIMUM, POWER, SQUARE, Term, add_term
from fastml._kernels.loop cimport Loop, carve
from fastml._kernels.matches cimport Matches, offer, reach
from fastml._kernels.rows cimport Rows, read_row, row_address
from simd.vector cimport (
    D_LANES,
    d_at_most,
    d_load,
    d_max,
    d_min,
    d_splat,
    d_store,
    d_widen,
    lowest_bit,
    prefetch,
    vd,
)


cdef enum:
    LEAF_VECTORS = 4

cdef struct Visit:
    double distance
    const Child* child


cdef inline void _box_distances(
    Term term, double power, const double* point, const double* boxes, Py_ssize_t width, double* out
) noexcept nogil:
    # Rounding is monotonic and a box is summed as a row is, so no row comes out nearer than its box.
    cdef vd sums[FANOUT]
    cdef vd at, nearest
    cdef Py_ssize_t j
    cdef int v
    for v in range(FANOUT // D_LANES):
        sums[v] = d_splat(0)
    for j in range(width):
        at = d_splat(point[j])
        for v in range(FANOUT // D_LANES):
            nearest = d_max(at, d_load(boxes + 2 * j * FANOUT + v * D_LANES))
            nearest = d_min(nearest, d_load(boxes + (2 * j + 1) * FANOUT + v * D_LANES))
            sums[v] = add_term(term, power, sums[v], at, nearest)
    for v in range(FANOUT // D_LANES):
        d_store(out + v * D_LANES, sums[v])


cdef inline void _scan_leaf(
    Term term, double power, const double* point, const floating* columns, Py_ssize_t width,
    Py_ssize_t stride, const int* ids, const Child* leaf, Matches matches, Py_ssize_t query,
) noexcept nogil:
    cdef vd sums[LEAF_VECTORS]
    cdef double distances[LEAF_VECTORS * D_LANES]
    cdef vd at, limit
    cdef Py_ssize_t first = leaf.start, j
    cdef unsigned near
    cdef int v, lane
    while first < leaf.stop:
        for v in range(LEAF_VECTORS):
            sums[v] = d_splat(0)
        for j in range(width):
            at = d_splat(point[j])
            for v in range(LEAF_VECTORS):
                sums[v] = add_term(
                    term, power, sums[v], at, d_widen(columns + j * stride + first + v * D_LANES)
                )
        near, limit = 0, d_splat(reach(matches, query))
        for v in range(LEAF_VECTORS):
            d_store(distances + v * D_LANES, sums[v])
            near |= d_at_most(sums[v], limit) << (v * D_LANES)
        near &= <unsigned>((1ULL << min(leaf.stop - first, 32)) - 1)
        while near:
            lane = lowest_bit(near)
            offer(matches, query, distances[lane], ids[first + lane])
            near &= near - 1
        first += LEAF_VECTORS * D_LANES


cdef class _Search(Loop):
    cdef Rows Q, columns
    cdef const int[::1] ids, order
    cdef const double[:, :, :, ::1] boxes
    cdef const Py_ssize_t[:, :, ::1] children
    cdef Term term
    cdef double power
    cdef Matches matches

    cdef void run(self, Py_ssize_t start, Py_ssize_t stop, int thread) noexcept nogil:
        cdef char* memory = <char*>self.scratch(thread)
        cdef Py_ssize_t* scanned = <Py_ssize_t*>carve(&memory, sizeof(Py_ssize_t))
        cdef double* point = <double*>carve(&memory, 8 * self.Q.width)
        cdef Visit* stack = <Visit*>memory
        cdef Py_ssize_t i, query, rows, since_poll = 0
        for i in range(start, stop):
            if i + 1 < stop:
                query = self.order[i + 1]
                prefetch(row_address(self.Q, query))
                prefetch(self.matches._distances + query * self.matches.k)
                prefetch(self.matches._distances + (query + 1) * self.matches.k - 1)
                prefetch(self.matches._indices + query * self.matches.k)
                prefetch(self.matches._indices + (query + 1) * self.matches.k - 1)
            query = self.order[i]
            read_row(self.Q, query, point)
            if self.term == SQUARE:
                rows = _search(self, SQUARE, query, point, stack)
            elif self.term == ABSOLUTE:
                rows = _search(self, ABSOLUTE, query, point, stack)
            elif self.term == MAXIMUM:
                rows = _search(self, MAXIMUM, query, point, stack)
            else:
                rows = _search(self, POWER, query, point, stack)
            scanned[0] += rows
            since_poll += rows
            if since_poll > 1 << 18:
                since_poll = 0
                if self.interrupted(thread):
                    return


cdef inline Py_ssize_t _search(
    _Search tree, Term term, Py_ssize_t query, const double* point, Visit* stack
) noexcept nogil:
    """Offer one query its matches, nearest box first, and return how many rows were scanned."""
    cdef Py_ssize_t width = tree.Q.width, stride = tree.columns.width, scanned = 0
    cdef Py_ssize_t top = 0, base, place, link = 0, i
    cdef const int* ids = &tree.ids[0]
    cdef const Child* child = NULL
    cdef double distances[FANOUT]
    cdef double distance = 0
    cdef unsigned near
    cdef int slot
    while True:
        if link >= 0:
            _box_distances(term, tree.power, point, &tree.boxes[link, 0, 0, 0], width, distances)
            child, base, near = <const Child*>&tree.children[link, 0, 0], top, 0
            for slot from 0 <= slot < FANOUT by D_LANES:
                near |= d_at_most(
                    d_load(distances + slot), d_splat(reach(tree.matches, query))
                ) << slot
            while near:
                slot = lowest_bit(near)
                near &= near - 1
                if child[slot].link == UNUSED:
                    break
                place = top
                while place > base and stack[place - 1].distance < distances[slot]:
                    stack[place] = stack[place - 1]
                    place -= 1
                stack[place].distance, stack[place].child = distances[slot], child + slot
                top += 1
        elif link == COPIES:
            for i in range(child.start, child.stop):
                if not offer(tree.matches, query, distance, ids[i]):
                    break
        elif link == LEAF:
            scanned += child.stop - child.start
            if tree.columns.single:
                _scan_leaf(term, tree.power, point, tree.columns.floats, width, stride, ids,
                           child, tree.matches, query)
            else:
                _scan_leaf(term, tree.power, point, tree.columns.doubles, width, stride, ids,
                           child, tree.matches, query)
        while top and stack[top - 1].distance > reach(tree.matches, query):
            top -= 1
        if top == 0:
            return scanned
        top -= 1
        distance, child = stack[top].distance, stack[top].child
        link = child.link


def search(tree, Q, const int[::1] order, Term term, double power, Matches matches, int threads):
    """Search for the queries in the given order. Return the number of rows scanned in all."""
    cdef _Search loop = _Search()
    columns, loop.ids, loop.boxes, loop.children, depth = tree
    loop.columns, loop.Q, loop.order = Rows(columns), Rows(Q), order
    loop.term, loop.power, loop.matches = term, power, matches
    loop.reserve(threads, 8 * loop.Q.width + sizeof(Visit) * FANOUT * depth)
    loop.execute(loop.Q.count, min(256, 4 + loop.Q.count // (8 * threads)), threads)
    return sum([(<Py_ssize_t*>loop.scratch(thread))[0] for thread in range(threads)])
