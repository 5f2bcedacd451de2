"""Find each cluster's cheapest partner outside its group, in a k-d tree or in blocks of distances.

A pair costs its reduced distance over the sum of its two shares. Shares of 1 / (2 size) make that
Ward's squared distance, and shares of a half leave the distance as it is.
"""

from libc.float cimport DBL_MAX
from libc.math cimport INFINITY

from distance.boxes cimport FANOUT, OVERHANG, UNUSED, Child
from distance.lanes cimport box_distances
from distance.terms cimport ABSOLUTE, MAXIMUM, SQUARE, Term, add_term
from fastml._kernels.loop cimport Loop
from fastml._kernels.merging cimport WARD, Clusters, Link, Method, Pair, move_centre
from hierarchy.membership cimport Members, between, members_of
from neighbors.visits cimport Visit, take_nearest, within
from simd.vector cimport (
    D_LANES,
    d_abs,
    d_at_most,
    d_if_less,
    d_load,
    d_lowest,
    d_min,
    d_splat,
    d_store,
    lowest_bit,
    vd,
)

import numpy as np

include "summaries.pxi"


cdef extern from "simd.h":
    enum:
        RUN "(4 * D_LANES)"

cdef struct Query:
    double share, group
    Link best
    Py_ssize_t measured  # pairs of points so far


cdef inline unsigned _scramble(unsigned slot) noexcept nogil:
    """An order for ties. By slot, a grid's rows would all choose one way, and few choose back."""
    slot *= 0x9E3779B1u
    return (slot ^ slot >> 15) * 0x85EBCA6Bu


cdef inline void _offer_run(
    vd* distances, Py_ssize_t first, const double* shares, const double* groups, Query* query
) noexcept nogil:
    """Offer the RUN slots from `first` on."""
    # The margin covers the rounding of a product that stands in for a quotient.
    cdef vd limit = d_splat(query.best.cost * (1 + 1e-15)), least = d_splat(INFINITY)
    cdef vd divisors[4]
    cdef unsigned near = 0
    cdef Py_ssize_t slot
    cdef int v
    for v in range(4):
        divisors[v] = d_splat(query.share) + d_load(shares + first + v * D_LANES)
        distances[v] = d_if_less(
            d_splat(0), d_abs(d_load(groups + first + v * D_LANES) - d_splat(query.group)),
            distances[v], d_splat(INFINITY),
        )
        near |= d_at_most(distances[v], limit * divisors[v])
    if not near:
        return
    for v in range(4):
        distances[v] = distances[v] / divisors[v]
        least = d_min(least, distances[v])
    cdef double cost = d_lowest(least)
    near = 0
    for v in range(4):
        near |= d_at_most(distances[v], d_splat(cost)) << (v * D_LANES)
    while near:
        slot = first + lowest_bit(near)
        near &= near - 1
        if cost < query.best.cost or (
            cost == query.best.cost
            and query.best.partner >= 0
            and _scramble(slot) < _scramble(query.best.partner)
        ):
            query.best = Link(cost, slot)


cdef void _verify_run(
    vd* bounds, Py_ssize_t first, const double* shares, const double* groups, Query* query,
    const Members* members,
) noexcept nogil:
    """As `_offer_run`, where the distances are only lower bounds. Try the lowest first."""
    cdef Query trial = query[0]
    cdef double distance
    cdef Py_ssize_t slot
    while True:
        trial.best = Link(query.best.cost, -1)
        _offer_run(bounds, first, shares, groups, &trial)
        slot = trial.best.partner
        if slot < 0:
            return
        (<double*>bounds)[slot - first] = INFINITY
        distance = between(members, <Py_ssize_t>query.group, slot, &query.measured)
        if distance * distance < query.best.cost:
            query.best = Link(distance * distance, slot)


def _padded(values):
    return np.concatenate([values, np.ones(OVERHANG)])


def _shares_of(Method method, sizes):
    return _padded(0.5 / sizes if method == WARD else np.full(len(sizes), 0.5))


cdef class _Blocks(Loop):
    cdef const double[:, ::1] block
    cdef const Py_ssize_t[::1] queries
    cdef const double[::1] shares, groups
    cdef double[::1] costs
    cdef Py_ssize_t[::1] partners
    cdef Py_ssize_t start

    cdef void run(self, Py_ssize_t start, Py_ssize_t stop, int thread) noexcept nogil:
        cdef Py_ssize_t i, j, first, slot, width = self.block.shape[1]
        cdef double tail[RUN]
        cdef const double* values
        cdef vd distances[4]
        cdef Query query
        for i in range(start, stop):
            slot = self.queries[i]
            query = Query(self.shares[slot], self.groups[slot], Link(0, 0), 0)
            query.best = Link(self.costs[slot], self.partners[slot])
            for first from 0 <= first < width by RUN:
                values = &self.block[i, first]
                if first + RUN > width:
                    for j in range(RUN):
                        tail[j] = values[j] if first + j < width else INFINITY
                    values = tail
                for j in range(4):
                    distances[j] = d_load(values + j * D_LANES)
                _offer_run(distances, self.start + first, &self.shares[0], &self.groups[0], &query)
            self.costs[slot], self.partners[slot] = query.best.cost, query.best.partner


def search_blocks(blocks, Method method, sizes, groups, costs, partners, int threads):
    """Improve costs and partners from blocks: each its queries, first slot and distances."""
    cdef _Blocks loop = _Blocks()
    loop.shares, loop.groups = _shares_of(method, sizes), _padded(groups)
    loop.costs, loop.partners = costs, partners
    for loop.queries, loop.start, loop.block in blocks:
        loop.execute(loop.block.shape[0], 1 + 32768 // loop.block.shape[1], threads)


cdef class Centres(Clusters):
    """Clusters as the points of a tree from `partition.build`, with slots in the tree's order.

    Merges overwrite the tree's columns and the sizes. With `members`, a cost is the square of the
    distance that those give, and each slot must be its own group. No such distance is less than
    that between the centres, which are means of the members.
    """

    cdef Term term
    cdef double[:, ::1] columns
    cdef double[:, :, :, ::1] boxes
    cdef const Py_ssize_t[:, :, ::1] children
    cdef double[::1] shares, groups
    # For each child of each node: its greatest share, and its one group, or -1 if it has several.
    cdef double[:, ::1] child_shares, child_groups
    cdef const Py_ssize_t[::1] queries
    cdef double[::1] costs
    cdef Py_ssize_t[::1] partners
    cdef Py_ssize_t depth
    cdef Members members
    cdef tuple member_arrays

    def __init__(self, Method method, sizes, tree, Term term, tuple members=None):
        super().__init__(method, sizes)
        if members is not None:
            self.member_arrays = members
            self.members = members_of(members[0], members[1], members[2], members[3])
        self.columns, _, self.boxes, self.children, self.depth = tree
        self.term, self.shares = term, _shares_of(method, sizes)
        self.child_shares, self.child_groups = np.zeros((2, len(self.children), FANOUT))
        # An empty slot lies at infinity.
        self.columns[0, self.count:] = INFINITY

    cdef void summarise(self, Py_ssize_t node, int place) noexcept nogil:
        cdef const Child* child = <const Child*>&self.children[node, place, 0]
        cdef const double* shares = &self.shares[child.start]
        cdef const double* groups = &self.groups[child.start]
        cdef Py_ssize_t i, count = child.stop - child.start
        cdef double share = 0
        cdef bint mixed = False
        if child.link >= 0:
            shares, groups = &self.child_shares[child.link, 0], &self.child_groups[child.link, 0]
            count = 0
            while count < FANOUT and self.children[child.link, count, 2] != UNUSED:
                count += 1
        for i in range(count):
            share, mixed = max(share, shares[i]), mixed | (groups[i] != groups[0])
        self.child_shares[node, place] = share
        self.child_groups[node, place] = -1 if mixed else groups[0]

    cdef Link find(self, Py_ssize_t slot, double limit, int thread) noexcept nogil:
        cdef Query query = Query(self.shares[slot], self.groups[slot], Link(limit, -1), 0)
        cdef Py_ssize_t* measured = <Py_ssize_t*>self.scratch(thread)
        cdef Visit* stack = <Visit*>(measured + 8)
        cdef double* point = <double*>(stack + self.depth + 1)
        cdef Py_ssize_t j
        for j in range(self.columns.shape[0]):
            point[j] = self.columns[j, slot]
        if self.term == SQUARE:
            _descend(self, SQUARE, point, &query, stack)
        elif self.term == ABSOLUTE:
            _descend(self, ABSOLUTE, point, &query, stack)
        else:
            _descend(self, MAXIMUM, point, &query, stack)
        measured[0] += query.measured
        return query.best

    cdef void run(self, Py_ssize_t start, Py_ssize_t stop, int thread) noexcept nogil:
        cdef Py_ssize_t i, slot
        cdef Link link
        for i in range(start, stop):
            slot = self.queries[i]
            link = self.find(slot, self.costs[slot], thread)
            self.costs[slot], self.partners[slot] = link.cost, link.partner

    def search(self, queries, groups, costs, partners, int threads):
        """Give each query the cheapest partner that is below its cost, or else -1.

        Return the number of pairs of points that were measured.
        """
        cdef Py_ssize_t node
        cdef int place
        self.queries, self.groups = queries, _padded(groups)
        self.costs, self.partners = costs, partners
        for node in range(len(self.children) - 1, -1, -1):
            for place in range(FANOUT):
                if self.children[node, place, 2] != UNUSED:
                    self.summarise(node, place)
        self.reserve(threads, sizeof(Visit) * (self.depth + 1) + 8 * len(self.columns))
        self.execute(len(queries), 32, threads)
        return sum([(<Py_ssize_t*>self.scratch(thread))[0] for thread in range(threads)])

    cdef Link nearest(self, Py_ssize_t slot) noexcept nogil:
        """After a `search` in which each slot was its own group."""
        return self.find(slot, INFINITY, 0)

    cdef Py_ssize_t merge(self, Pair pair) noexcept nogil:
        """The union takes the slot of the larger cluster, and the boxes around it grow to fit."""
        cdef Py_ssize_t j, node = 0, place, width = self.columns.shape[0]
        cdef double* low
        if pair.gone_size > pair.kept_size:
            pair = Pair(pair.kept, pair.gone, pair.kept_size, pair.gone_size, pair.distance)
        move_centre(self.method, pair, &self.columns[0, pair.gone], &self.columns[0, pair.kept],
                    width, self.columns.shape[1])
        self.columns[0, pair.gone] = INFINITY
        if self.method == WARD:
            self.shares[pair.kept] = 0.5 / (pair.gone_size + pair.kept_size)
        while node >= 0:
            place = 0
            while not self.children[node, place, 0] <= pair.kept < self.children[node, place, 1]:
                place += 1
            for j in range(width):
                low = &self.boxes[node, j, 0, place]
                low[0] = min(low[0], self.columns[j, pair.kept])
                low[FANOUT] = max(low[FANOUT], self.columns[j, pair.kept])
            node = self.children[node, place, 2]
        return pair.kept


cdef inline void _measure_run(
    Term term, const double* point, const double* columns, Py_ssize_t width, Py_ssize_t stride,
    int vectors, vd* sums,
) noexcept nogil:
    """The run's first `vectors` only, as loads are what a search waits for."""
    cdef Py_ssize_t j
    cdef int v
    for v in range(4):
        sums[v] = d_splat(0 if v < vectors else INFINITY)
    for j in range(width):
        for v in range(vectors):
            sums[v] = add_term(
                term, sums[v], d_splat(point[j]), d_load(columns + j * stride + v * D_LANES)
            )


cdef inline void _descend(
    Centres tree, Term term, const double* point, Query* query, Visit* stack
) noexcept nogil:
    cdef Py_ssize_t width = tree.columns.shape[0], stride = tree.columns.shape[1], link = 0
    cdef Py_ssize_t first
    cdef const double* columns = &tree.columns[0, 0]
    cdef const Child* child = NULL
    cdef Visit* visit = stack
    cdef double bound
    cdef vd sums[4]
    cdef vd copies[4]  # so that `sums` can stay in registers
    cdef vd bounds, gaps
    cdef int v
    while True:
        if link >= 0:
            visit += 1
            box_distances(term, NULL, point, &tree.boxes[link, 0, 0, 0], width, visit.distances)
            visit.children, visit.unvisited = <const Child*>&tree.children[link, 0, 0], 0
            for v from 0 <= v < FANOUT by D_LANES:
                bounds = d_load(visit.distances + v) / (
                    d_splat(query.share) + d_load(&tree.child_shares[link, v])
                )
                gaps = d_abs(d_load(&tree.child_groups[link, v]) - d_splat(query.group))
                bounds = d_if_less(d_splat(0), gaps, bounds, d_splat(INFINITY))
                d_store(visit.distances + v, bounds)
                visit.unvisited |= d_at_most(bounds, d_splat(DBL_MAX)) << v
        else:
            # A run may overhang its leaf: the rows beside it are candidates as well.
            for first from child.start - child.start % D_LANES <= first < child.stop by RUN:
                if child.stop - first > 3 * D_LANES:
                    _measure_run(term, point, columns + first, width, stride, 4, sums)
                elif child.stop - first > 2 * D_LANES:
                    _measure_run(term, point, columns + first, width, stride, 3, sums)
                else:
                    _measure_run(term, point, columns + first, width, stride, 2, sums)
                query.measured += RUN
                if tree.members.columns:
                    for v in range(4):
                        copies[v] = sums[v]
                    _verify_run(
                        copies, first, &tree.shares[0], &tree.groups[0], query, &tree.members
                    )
                else:
                    _offer_run(sums, first, &tree.shares[0], &tree.groups[0], query)
        while not within(visit, query.best.cost):
            visit -= 1
            if visit == stack:
                return
        child = take_nearest(visit, &bound)
        link = child.link
