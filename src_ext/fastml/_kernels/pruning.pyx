"""Minimal cost-complexity pruning, in O(n log n).

A subtree's least cost, as the price of a leaf rises, is linear between the prices at which its
branches collapse. A node merges its children's heaps of those prices, and absorbs every collapse
that would come no sooner than its own.
"""

import numpy as np


cdef struct Collapse:
    double price
    double rise  # in the tree's impurity
    int leaves   # that it removes
    int first, second  # its children in a skew heap, which has the highest price on top


cdef int _merge(Collapse* heap, int a, int b) noexcept nogil:
    cdef int top
    cdef int* link = &top
    while a >= 0 and b >= 0:
        if heap[a].price < heap[b].price:
            a, b = b, a
        link[0], link = a, &heap[a].first
        heap[a].second, a = heap[a].first, heap[a].second
    link[0] = max(a, b)
    return top


def collapses(const int[::1] left, const int[::1] right, const double[::1] cost):
    """For each split of one tree: the price at which it collapses if no ancestor has yet, the rise
    in `cost` that follows, and whether an ancestor always has.
    """
    cdef int node, top, count = left.shape[0]
    cdef unsigned char[::1] memory = np.empty(count * sizeof(Collapse), np.uint8)
    cdef Collapse* heap = <Collapse*>&memory[0]
    cdef Collapse* own
    cdef int[::1] tops = np.full(count, -1, np.intc)
    results = np.zeros(count), np.zeros(count), np.zeros(count, bool)
    cdef double[::1] prices = results[0], rises = results[1]
    cdef unsigned char[::1] absorbed = results[2]
    with nogil:
        for node in range(count - 1, -1, -1):
            if left[node] < 0:
                continue
            own = heap + node
            own.rise = max(cost[node] - cost[left[node]] - cost[right[node]], 0.0)
            own.price, own.leaves, own.first, own.second = own.rise, 1, -1, -1
            top = _merge(heap, tops[left[node]], tops[right[node]])
            while top >= 0 and heap[top].price >= own.price:
                own.rise += heap[top].rise
                own.leaves += heap[top].leaves
                own.price, absorbed[top] = own.rise / own.leaves, True
                top = _merge(heap, heap[top].first, heap[top].second)
            prices[node], rises[node], tops[node] = own.price, own.rise, _merge(heap, top, node)
    return results


def reachable(const int[::1] left, const int[::1] right):
    """Which nodes of one tree the root still leads to."""
    mask = np.zeros(left.shape[0], bool)
    cdef unsigned char[::1] reached = mask
    cdef Py_ssize_t node
    reached[0] = True
    for node in range(left.shape[0]):
        if reached[node] and left[node] >= 0:
            reached[left[node]] = reached[right[node]] = True
    return mask
