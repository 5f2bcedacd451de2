"""Search a k-d tree, testing all of a node's boxes, or a vector of a leaf's rows, at once."""

from cython cimport floating

from distance.boxes cimport COPIES, FANOUT, LEAF, Child
from distance.lanes cimport box_distances
from distance.terms cimport ABSOLUTE, MAXIMUM, POWER, SQUARE, Term, add_column
from fastml._kernels.loop cimport Loop, carve
from fastml._kernels.matches cimport Matches, offer, reach
from fastml._kernels.rows cimport Rows, read_row, row_address
from neighbors.shortlist cimport (
    SHORTLIST_LIMIT,
    Shortlist,
    clear_shortlist,
    copy_shortlist,
    shortlist_row,
)
from neighbors.visits cimport Visit, take_nearest, within
from simd.vector cimport (
    D_LANES,
    d_at_most,
    d_splat,
    d_store,
    d_widen,
    first_lanes,
    lowest_bit,
    prefetch,
    vd,
)


cdef enum:
    LEAF_VECTORS = 4

cdef struct Query:
    Py_ssize_t number, own_row
    double* point
    Py_ssize_t k  # or 0, if rows go straight to the matches and not to `best`
    Shortlist* best


cdef inline double _reach(Matches matches, const Query* query) noexcept nogil:
    return query.best.distances[query.k - 1] if query.k else reach(matches, query.number)


cdef inline void _offer(Matches matches, Query* query, double distance, int row) noexcept nogil:
    if not query.k:
        offer(matches, query.number, distance, row)
    elif row != query.own_row:
        shortlist_row(query.best, query.k, distance, row)


cdef inline void _scan_leaf(
    Term term, const double* power, const floating* columns, Py_ssize_t width, Py_ssize_t stride,
    const int* ids, const Child* leaf, Matches matches, Query* query,
) noexcept nogil:
    cdef vd sums[LEAF_VECTORS]
    cdef double distances[LEAF_VECTORS * D_LANES]
    cdef vd at, limit
    # Starting early keeps each load within one cache line.
    cdef Py_ssize_t j, first = leaf.start - leaf.start % D_LANES
    cdef unsigned near, wanted = ~first_lanes(leaf.start - first)
    cdef int v, lane
    while first < leaf.stop:
        for v in range(LEAF_VECTORS):
            sums[v] = d_splat(0)
        for j in range(width):
            at = d_splat(query.point[j])
            for v in range(LEAF_VECTORS):
                sums[v] = add_column(
                    term, power, j, sums[v], at, d_widen(columns + j * stride + first + v * D_LANES)
                )
        near, limit = 0, d_splat(_reach(matches, query))
        for v in range(LEAF_VECTORS):
            d_store(distances + v * D_LANES, sums[v])
            near |= d_at_most(sums[v], limit) << (v * D_LANES)
        near &= wanted & <unsigned>((1ULL << min(leaf.stop - first, 32)) - 1)
        while near:
            lane = lowest_bit(near)
            _offer(matches, query, distances[lane], ids[first + lane])
            near &= near - 1
        first, wanted = first + LEAF_VECTORS * D_LANES, ~0u


cdef class _Search(Loop):
    cdef Rows Q, columns
    cdef const int[::1] ids, order
    cdef const double[:, :, :, ::1] boxes
    cdef const Py_ssize_t[:, :, ::1] children
    cdef Term term
    cdef const double* power
    cdef Matches matches

    cdef void run(self, Py_ssize_t start, Py_ssize_t stop, int thread) noexcept nogil:
        cdef char* memory = <char*>self.scratch(thread)
        cdef Py_ssize_t* scanned = <Py_ssize_t*>carve(&memory, sizeof(Py_ssize_t))
        cdef Py_ssize_t i, rows, first, k = self.matches.k, since_poll = 0
        cdef Query query
        query.point = <double*>carve(&memory, 8 * self.Q.width)
        query.best = <Shortlist*>carve(&memory, sizeof(Shortlist))
        query.k = k if k <= SHORTLIST_LIMIT else 0
        cdef Visit* stack = <Visit*>memory
        for i in range(start, stop):
            if i + 1 < stop:
                prefetch(row_address(self.Q, self.order[i + 1]))
            query.number = self.order[i]
            query.own_row, first = self.matches.own_row + query.number, query.number * k
            if k:
                prefetch(self.matches._distances + first)
                prefetch(self.matches._distances + first + k - 1)
                prefetch(self.matches._indices + first)
                prefetch(self.matches._indices + first + k - 1)
            read_row(self.Q, query.number, query.point)
            clear_shortlist(query.best, query.k)
            if self.term == SQUARE:
                rows = _search(self, SQUARE, &query, stack)
            elif self.term == ABSOLUTE:
                rows = _search(self, ABSOLUTE, &query, stack)
            elif self.term == MAXIMUM:
                rows = _search(self, MAXIMUM, &query, stack)
            else:
                rows = _search(self, POWER, &query, stack)
            copy_shortlist(
                query.best, query.k, self.matches._distances + first, self.matches._indices + first
            )
            scanned[0] += rows
            since_poll += rows
            if since_poll > 1 << 18:
                since_poll = 0
                if self.interrupted(thread):
                    return


cdef inline Py_ssize_t _search(_Search tree, Term term, Query* query, Visit* stack) noexcept nogil:
    """Offer one query its matches, nearest box first, and return how many rows were scanned."""
    cdef Py_ssize_t width = tree.Q.width, stride = tree.columns.width, scanned = 0, link = 0, i
    cdef const int* ids = &tree.ids[0]
    cdef const Child* child = NULL
    cdef Visit* visit = stack
    cdef double distance = 0
    while True:
        if link >= 0:
            visit += 1
            box_distances(
                term, tree.power, query.point, &tree.boxes[link, 0, 0, 0], width, visit.distances
            )
            visit.children = <const Child*>&tree.children[link, 0, 0]
            visit.unvisited = (1 << FANOUT) - 1
        elif link == LEAF:
            scanned += child.stop - child.start
            if tree.columns.single:
                _scan_leaf(term, tree.power, tree.columns.floats, width, stride, ids, child,
                           tree.matches, query)
            else:
                _scan_leaf(term, tree.power, tree.columns.doubles, width, stride, ids, child,
                           tree.matches, query)
        elif link == COPIES:
            # Only the first k can be matches, or one more if the query is among them.
            for i in range(child.start, child.stop):
                if tree.matches.k and i > child.start + tree.matches.k:
                    break
                _offer(tree.matches, query, distance, ids[i])
        while not within(visit, _reach(tree.matches, query)):
            visit -= 1
            if visit == stack:
                return scanned
        child = take_nearest(visit, &distance)
        link = child.link


def search(
    tree, Q, const int[::1] order, Term term, const double[::1] power, Matches matches, int threads
):
    """Search for the queries in the given order. Return the number of rows scanned in all."""
    cdef _Search loop = _Search()
    columns, loop.ids, loop.boxes, loop.children, depth = tree
    loop.columns, loop.Q, loop.order = Rows(columns), Rows(Q), order
    loop.term, loop.power, loop.matches = term, &power[0], matches
    loop.reserve(threads, 8 * loop.Q.width + sizeof(Shortlist) + sizeof(Visit) * (depth + 1))
    loop.execute(loop.Q.count, min(256, 4 + loop.Q.count // (8 * threads)), threads)
    return sum([(<Py_ssize_t*>loop.scratch(thread))[0] for thread in range(threads)])
