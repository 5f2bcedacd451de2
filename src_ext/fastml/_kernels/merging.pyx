"""Two ways to merge clusters one pair at a time, whatever holds their distances."""

from libc.math cimport INFINITY

from fastml._kernels.loop cimport Loop

import numpy as np


cdef class Clusters(Loop):
    """Clusters in `count` slots. A merge leaves the union in one slot and empties the other.

    `births` orders the clusters by age, and is -1 for an empty slot.
    """

    def __init__(self, Method method, sizes):
        self.method, self.count, self.sizes = method, len(sizes), sizes
        self.births = np.arange(self.count)

    cdef Link nearest(self, Py_ssize_t slot) noexcept nogil:
        """The cheapest merge for one cluster."""

    cdef Py_ssize_t merge(self, Pair pair) noexcept nogil:
        """Update the distances, and return the slot of the union: either of the pair's."""


cdef class _Merger(Loop):
    cdef Clusters clusters
    cdef Py_ssize_t[:, ::1] pairs
    cdef double[::1] costs
    cdef Py_ssize_t done

    cdef Py_ssize_t join(self, Py_ssize_t a, Py_ssize_t b, double cost) noexcept nogil:
        cdef double* sizes = &self.clusters.sizes[0]
        cdef Pair pair = Pair(min(a, b), max(a, b), sizes[min(a, b)], sizes[max(a, b)], cost)
        cdef Py_ssize_t kept = self.clusters.merge(pair), gone = a + b - kept
        sizes[gone], sizes[kept] = 0, pair.gone_size + pair.kept_size
        self.clusters.births[gone] = -1
        self.clusters.births[kept] = self.clusters.count + self.done
        self.pairs[self.done, 0], self.pairs[self.done, 1] = gone, kept
        self.costs[self.done] = cost
        self.done += 1
        return kept

    cdef tuple finish(self, Clusters clusters, Py_ssize_t n_merges):
        pairs, costs = np.empty((n_merges, 2), np.intp), np.empty(n_merges)
        self.clusters, self.pairs, self.costs = clusters, pairs, costs
        self.execute(1, 1, 1)
        return pairs[:self.done], costs[:self.done]


cdef class _Chain(_Merger):
    cdef Link* chain  # each member, with its cost from the one before
    cdef char* chained

    cdef void run(self, Py_ssize_t _start, Py_ssize_t _stop, int thread) noexcept nogil:
        cdef Py_ssize_t length = 0, first = 0
        cdef Link last, link
        while self.done < self.costs.shape[0] and not self.interrupted(thread):
            if length == 0:
                while self.clusters.births[first] < 0:
                    first += 1
                self.chain[0], self.chained[first], length = Link(INFINITY, first), True, 1
            last = self.chain[length - 1]
            link = self.clusters.nearest(last.partner)
            # Only rounding can make an earlier member nearer than the one before.
            if link.cost < last.cost and not self.chained[link.partner]:
                self.chain[length], self.chained[link.partner] = link, True
                length += 1
            else:
                length -= 2
                self.chained[last.partner] = self.chained[self.chain[length].partner] = False
                self.join(last.partner, self.chain[length].partner, last.cost)


def merge_by_chain(Clusters clusters):
    """Follow nearest neighbours until two are each other's, and merge them, down to one cluster.

    This takes three searches a merge at most. It needs a method under which a merge brings
    nothing nearer. Return the slots that were emptied and kept, and the costs, unsorted.
    """
    cdef _Chain loop = _Chain()
    loop.chain = <Link*>loop.allocate(clusters.count * sizeof(Link))
    loop.chained = <char*>loop.allocate(clusters.count)
    return loop.finish(clusters, clusters.count - 1)


cdef struct Offer:
    double cost
    Py_ssize_t birth, slot, partner, partner_birth


cdef inline bint _precedes(const Offer* a, const Offer* b) noexcept nogil:
    return (a.cost < b.cost) | ((a.cost == b.cost) & (a.birth < b.birth))


cdef class _Heap(_Merger):
    cdef Offer* heap
    cdef Py_ssize_t size

    cdef void sink(self, Py_ssize_t place, Offer offer) noexcept nogil:
        cdef Py_ssize_t child = 2 * place + 1
        while child < self.size:
            if child + 1 < self.size:
                child += _precedes(self.heap + child + 1, self.heap + child)
            if not _precedes(self.heap + child, &offer):
                break
            self.heap[place] = self.heap[child]
            place, child = child, 2 * child + 1
        self.heap[place] = offer

    cdef Offer offer(self, Py_ssize_t slot, Link link) noexcept nogil:
        cdef const Py_ssize_t* births = &self.clusters.births[0]
        return Offer(link.cost, births[slot], slot, link.partner, births[max(link.partner, 0)])

    cdef void run(self, Py_ssize_t _start, Py_ssize_t _stop, int thread) noexcept nogil:
        cdef const Py_ssize_t* births = &self.clusters.births[0]
        cdef Py_ssize_t slot
        cdef Offer top
        for slot in range(self.size - 1, -1, -1):
            if self.heap[slot].partner < 0:
                self.heap[slot] = self.offer(slot, self.clusters.nearest(slot))
            self.sink(slot, self.heap[slot])
        while self.done < self.costs.shape[0] and self.heap[0].cost < INFINITY:
            top = self.heap[0]
            slot = top.slot
            if births[slot] != top.birth:
                self.size -= 1
                self.sink(0, self.heap[self.size])
                continue
            if births[top.partner] == top.partner_birth:
                slot = self.join(slot, top.partner, top.cost)
            self.sink(0, self.offer(slot, self.clusters.nearest(slot)))
            if self.interrupted(thread):
                return


def merge_by_heap(
    Clusters clusters, const double[::1] costs, const Py_ssize_t[::1] partners, Py_ssize_t n_merges
):
    """Merge the cheapest pair, again and again. Return as `merge_by_chain` does, but in order.

    Each cluster offers its cheapest merge: the given one, unless that partner is -1. An offer
    whose partner has gone is renewed only when it comes first. That is enough for any method,
    because the younger of the cheapest pair has seen the older.
    """
    cdef _Heap loop = _Heap()
    cdef Py_ssize_t slot
    loop.clusters, loop.size = clusters, clusters.count
    loop.heap = <Offer*>loop.allocate(clusters.count * sizeof(Offer))
    for slot in range(clusters.count):
        loop.heap[slot] = loop.offer(slot, Link(costs[slot], partners[slot]))
    return loop.finish(clusters, n_merges)
