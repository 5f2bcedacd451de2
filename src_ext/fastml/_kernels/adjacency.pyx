"""Clusters that may merge only along the edges of a graph."""

from libc.math cimport INFINITY, sqrt

from fastml._kernels.merging cimport WARD, Clusters, Link, Method, Pair, distance_after, move_centre

import numpy as np


# Edge e is the arcs 2e and 2e + 1, each in the list of the cluster that it leaves.
cdef struct Arc:
    double distance
    Py_ssize_t target  # or -1, once the edge is gone
    Py_ssize_t next


cdef class Graph(Clusters):
    """A merge joins two lists of arcs, and folds two edges to the same cluster into one.

    For Ward's method, distances come from the `centres`, which are overwritten.
    """

    cdef Arc* arcs
    cdef Py_ssize_t[::1] heads
    cdef Py_ssize_t[::1] arc_to  # during a merge, the union's arc to each cluster, or -1
    cdef double[:, ::1] centres

    def __init__(
        self, Method method, const Py_ssize_t[:, ::1] edges, const double[::1] distances, centres
    ):
        cdef Py_ssize_t arc, source
        super().__init__(method, np.ones(len(centres)))
        self.centres = centres
        self.heads, self.arc_to = np.full((2, self.count), -1, np.intp)
        self.arcs = <Arc*>self.allocate(2 * len(edges) * sizeof(Arc))
        for arc in range(2 * len(edges)):
            source = edges[arc // 2, arc % 2]
            self.arcs[arc] = Arc(
                distances[arc // 2], edges[arc // 2, 1 - arc % 2], self.heads[source]
            )
            self.heads[source] = arc

    cdef double ward_distance(self, Py_ssize_t a, double size, Py_ssize_t b) noexcept nogil:
        cdef double total = 0, gap
        cdef Py_ssize_t j
        for j in range(self.centres.shape[1]):
            gap = self.centres[a, j] - self.centres[b, j]
            total += gap * gap
        return sqrt(2 * total * (size * self.sizes[b] / (size + self.sizes[b])))

    cdef Link nearest(self, Py_ssize_t slot) noexcept nogil:
        """Among the older clusters, and the oldest of equals."""
        cdef Link best = Link(INFINITY, -1)
        cdef Py_ssize_t* place = &self.heads[slot]
        cdef Arc* arc
        while place[0] >= 0:
            arc = self.arcs + place[0]
            if arc.target < 0:
                place[0] = arc.next
                continue
            if arc.distance <= best.cost and self.births[arc.target] < self.births[slot] and (
                arc.distance < best.cost or self.births[arc.target] < self.births[best.partner]
            ):
                best = Link(arc.distance, arc.target)
            place = &arc.next
        return best

    cdef Py_ssize_t merge(self, Pair pair) noexcept nogil:
        cdef Arc* arcs = self.arcs
        cdef Py_ssize_t arc, following, twin, target, head = -1
        cdef Py_ssize_t[2] slots = [pair.kept, pair.gone]
        cdef int side
        for side in range(2):
            following = self.heads[slots[side]]
            while following >= 0:
                arc = following
                target, following = arcs[arc].target, arcs[arc].next
                if target < 0 or target == pair.kept or target == pair.gone:
                    continue
                twin = self.arc_to[target]
                if twin < 0:
                    arcs[arc].next, arcs[arc ^ 1].target = head, pair.kept
                    head = self.arc_to[target] = arc
                else:
                    arcs[arc ^ 1].target = -1
                    arcs[twin].distance = distance_after(
                        self.method, pair, arcs[arc].distance, arcs[twin].distance, 1
                    )
        if self.method == WARD:
            move_centre(WARD, pair, &self.centres[pair.gone, 0], &self.centres[pair.kept, 0],
                        self.centres.shape[1], 1)
        arc = self.heads[pair.kept] = head
        while arc >= 0:
            if self.method == WARD:
                arcs[arc].distance = self.ward_distance(
                    pair.kept, pair.gone_size + pair.kept_size, arcs[arc].target
                )
            arcs[arc ^ 1].distance = arcs[arc].distance
            self.arc_to[arcs[arc].target] = -1
            arc = arcs[arc].next
        return pair.kept
