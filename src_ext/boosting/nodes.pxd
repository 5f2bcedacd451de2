# The nodes of a growing tree: which is split next, whether its split can be trusted, its value.

from libc.math cimport INFINITY, fabs, sqrt
from libc.stdint cimport uint8_t

from boosting.splits cimport Search, Split, gain_of, goes_left, value_of
from boosting.table cimport Feature
from boosting.words cimport Cell, Grid, Sums, less, squared_error, sums_of


cdef enum:
    # In the order of `Order` in the engine's plan.py.
    BY_GAIN
    OLDEST
    NEWEST
    # A gain is trusted from this many times its rounding's square. It is then within 6%, at worst.
    TRUST = 1000

# The settings of the same names, and what follows from them.
cdef struct Rules:
    double learning_rate, min_child_weight, min_gain, l1, l2, max_step, category_smoothing
    double subsample, colsample_bytree, colsample_bylevel, colsample_bynode
    Py_ssize_t max_leaves, max_depth, min_samples_leaf, one_hot_below
    int order
    bint plain, linear_merit, unit_hessians
    double g_factor, h_factor  # by which the floats were multiplied, to keep them in range

# A node of the result.
cdef struct Node:
    double value, gain, hessian
    int left, right, column, bin, count
    uint8_t missing_left, categorical
    uint8_t categories[32]

# A node while the tree grows.
cdef struct Bud:
    Py_ssize_t count
    int parent, depth, leaf
    int slot  # of its histogram, or -1
    Grid grid
    bint refined  # whether the grid is a fine one, and its own
    bint doubtful
    Cell total
    Split split
    double low, high, gain, priority
    Sums sums


cdef inline Search _search_in(
    const Rules* rules, const Bud* bud, double g_steps, double h_steps
) noexcept nogil:
    cdef Search search
    search.plain, search.l1, search.l2 = rules.plain, rules.l1 * g_steps, rules.l2 * h_steps
    search.linear_merit = rules.linear_merit
    search.low, search.high = bud.low * (g_steps / h_steps), bud.high * (g_steps / h_steps)
    return search


cdef inline Search search_for(const Rules* rules, const Bud* bud, Cell total) noexcept nogil:
    cdef double h_steps = bud.grid.h_scale * rules.h_factor
    cdef Search search = _search_in(rules, bud, bud.grid.g_scale * rules.g_factor, h_steps)
    search.format, search.total = bud.grid.format, total
    search.sums = sums_of(total, &search.format)
    search.least_h = rules.min_child_weight * h_steps
    if bud.refined or not search.format.h_shift:
        search.least_h = max(search.least_h, 1.0 if search.l2 < 1 else 0.0)
    elif search.least_h * search.least_h < squared_error(&bud.grid, search.sums.count):
        # A child whose Hessians were rounded away may then win, and its node be refined.
        search.least_h, search.l2 = 0, max(search.l2, 3e-14 * (1 + search.sums.h))
    search.least_count, search.one_hot_below = rules.min_samples_leaf, rules.one_hot_below
    search.smoothing = max(rules.category_smoothing * h_steps, 1e-9)
    search.least_support = rules.category_smoothing * search.sums.h / search.sums.count
    return search


cdef inline double _noise(const Search* search, const Bud* bud, Sums child) noexcept nogil:
    """The square of how far rounding may move the root of a gain, through one child's sums."""
    # With no finer grid to turn to, the question is only whether the split gains at all.
    cdef double value = value_of(search, search.sums if bud.refined else child)
    if not search.format.h_shift:
        value = 0
    return squared_error(&bud.grid, child.count) * (1 + value * value) / (child.h + search.l2)


cdef inline bint rate(const Rules* rules, Bud* bud, int number) noexcept nogil:
    """Judge the split that a search has found, and return whether the node is worth a turn."""
    cdef Search search = search_for(rules, bud, bud.total)
    cdef double g_steps = bud.grid.g_scale * rules.g_factor
    cdef double h_steps = bud.grid.h_scale * rules.h_factor
    cdef double unit = h_steps / g_steps / g_steps, least_h = rules.min_child_weight * h_steps
    cdef double gain, noise, hope
    cdef Sums left, right
    if bud.split.score == -INFINITY:
        return False
    left = sums_of(bud.split.left, &search.format)
    right = sums_of(less(bud.total, bud.split.left), &search.format)
    gain = gain_of(&search, bud.split.score)
    noise = _noise(&search, bud, left) + _noise(&search, bud, right)
    bud.gain = gain * unit
    bud.doubtful = fabs(gain) < TRUST * noise or min(left.h, right.h) < least_h
    hope = gain + bud.doubtful * (2 * sqrt(fabs(gain) * noise) + noise)
    cdef bint worthy = hope > 0 and (rules.min_gain == 0 or hope * unit > rules.min_gain)
    bud.priority = (
        hope * unit if rules.order == BY_GAIN else -number if rules.order == OLDEST else number
    )
    return worthy and not (bud.doubtful and bud.refined)


cdef inline void record_split(
    Node* node, const Bud* bud, const Feature* feature, int left
) noexcept nogil:
    cdef const Split* split = &bud.split
    cdef int b, n_left = 0, n_codes = feature.categorical * (feature.bins - feature.has_missing)
    node.left, node.right, node.gain = left, left + 1, bud.gain
    node.column, node.bin, node.categorical = feature.column, split.bin, feature.categorical
    if feature.has_missing:
        node.missing_left = goes_left(split, feature, feature.bins - 1)
    else:
        node.missing_left = 2 * sums_of(split.left, &bud.grid.format).count > bud.count
    for b in range(n_codes):
        n_left += goes_left(split, feature, b)
    # A tree's format needs some category on the left, so missing values alone go right.
    if feature.categorical and n_left == 0:
        node.left, node.right, node.missing_left = left + 1, left, False
    for b in range(n_codes):
        if n_left == 0 or goes_left(split, feature, b):
            node.categories[b >> 3] |= 1 << (b & 7)


cdef inline void bound_children(
    const Rules* rules, const Bud* parent, Bud* left, Bud* right, int direction
) noexcept nogil:
    """Keep all values under one child below all under the other."""
    cdef Search search = search_for(rules, parent, parent.total)
    cdef double middle = value_of(&search, sums_of(parent.split.left, &search.format))
    middle += value_of(&search, sums_of(less(parent.total, parent.split.left), &search.format))
    middle *= parent.grid.h_scale * rules.h_factor / (parent.grid.g_scale * rules.g_factor) / 2
    middle = max(parent.low, min(parent.high, middle))
    if direction > 0:
        left.high = right.low = middle
    else:
        left.low = right.high = middle


cdef inline bint _precedes(const Bud* buds, int a, int b) noexcept nogil:
    return buds[a].priority > buds[b].priority or (buds[a].priority == buds[b].priority and a < b)


cdef inline void push(int* heap, int* size, const Bud* buds, int node) noexcept nogil:
    cdef int i = size[0]
    size[0] += 1
    while i and _precedes(buds, node, heap[(i - 1) // 2]):
        heap[i] = heap[(i - 1) // 2]
        i = (i - 1) // 2
    heap[i] = node


cdef inline int pop(int* heap, int* size, const Bud* buds) noexcept nogil:
    size[0] -= 1
    cdef int i = 0, child = 1, top = heap[0], last = heap[size[0]]
    while child < size[0]:
        child += child + 1 < size[0] and _precedes(buds, heap[child + 1], heap[child])
        if not _precedes(buds, heap[child], last):
            break
        heap[i] = heap[child]
        i, child = child, 2 * child + 1
    heap[i] = last
    return top


cdef inline void settle_values(
    const Rules* rules, Bud* buds, Node* nodes, int count
) noexcept nogil:
    """Give every node its value, from the leaves' sums of floats."""
    cdef Search search
    cdef Sums a, b
    cdef int i
    for i in range(count - 1, -1, -1):
        if nodes[i].left >= 0:
            a, b = buds[nodes[i].left].sums, buds[nodes[i].right].sums
            buds[i].sums = Sums(a.g + b.g, a.h + b.h, a.count + b.count)
        a = Sums(buds[i].sums.g / rules.g_factor, buds[i].sums.h / rules.h_factor, 0)
        search = _search_in(rules, buds + i, 1, 1)
        nodes[i].value = rules.learning_rate * value_of(&search, a)
        nodes[i].hessian, nodes[i].count = a.h, buds[i].count
    if nodes[0].hessian < rules.min_child_weight:
        nodes[0].value = 0
