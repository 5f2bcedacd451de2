# The rows of one leaf of a k-d tree, measured together against the tree's boxes and leaves.

from cython cimport floating
from libc.stdint cimport uint64_t

from distance.boxes cimport COPIES, FANOUT, Child
from distance.lanes cimport box_distances
from distance.terms cimport Term, add_column
from simd.scalars cimport lowest_of_64
from simd.vector cimport D_LANES, d_at_most, d_load, d_splat, d_widen, vd


cdef enum:
    MOST_ROWS = 64
    VECTORS = 4

# A radius, and the tree in which it is searched.
cdef struct Ball:
    double radius
    const double* power
    const double* boxes
    const void* columns
    Py_ssize_t width, stride
    bint single

# The leaf whose rows are searching. A bit of a mask stands for one of its rows.
cdef struct Group:
    int start, count
    uint64_t searching, accompanied
    uint64_t near[MOST_ROWS]  # for each row, its neighbours in the leaf last measured
    double totals[MOST_ROWS]
    double* points


cdef inline uint64_t first_rows(Py_ssize_t count) noexcept nogil:
    return ~0ULL >> (MOST_ROWS - count)


cdef inline int leaf_size(const Child* leaf) noexcept nogil:
    return 1 if leaf.link == COPIES else <int>(leaf.stop - leaf.start)


cdef inline void _reach_boxes(
    const Ball* ball, Term term, Group* group, uint64_t rows, Py_ssize_t node, uint64_t* reaching
) noexcept nogil:
    """For each of a node's children, the rows that are within the radius of its box."""
    cdef double distances[FANOUT]
    cdef const double* boxes = ball.boxes + 2 * FANOUT * ball.width * node
    cdef Py_ssize_t width = ball.width
    cdef uint64_t near
    cdef Py_ssize_t slot, i
    for slot in range(FANOUT):
        reaching[slot] = 0
    while rows:
        i, near = lowest_of_64(rows), 0
        rows &= rows - 1
        box_distances(term, ball.power, group.points + i * width, boxes, width, distances)
        for slot in range(FANOUT // D_LANES):
            near |= d_at_most(
                d_load(distances + slot * D_LANES), d_splat(ball.radius)
            ) << slot * D_LANES
        for slot in range(FANOUT):
            reaching[slot] |= (near >> slot & 1) << i


cdef inline void _reach_rows(
    const Ball* ball, Term term, Group* group, uint64_t rows, const floating* leaf, int count
) noexcept nogil:
    """Fill `group.near` for these rows. Two at a time share the loads."""
    cdef vd sums[2][VECTORS]
    cdef vd values
    cdef uint64_t near[2]
    cdef int pair[2]
    cdef Py_ssize_t j, first, width = ball.width, stride = ball.stride
    cdef int r, v
    while rows:
        pair[0] = lowest_of_64(rows)
        rows &= rows - 1
        pair[1] = lowest_of_64(rows) if rows else pair[0]
        rows &= rows - 1
        near[0] = near[1] = 0
        for first from 0 <= first < count by VECTORS * D_LANES:
            for v in range(VECTORS):
                sums[0][v] = sums[1][v] = d_splat(0)
            for j in range(width):
                for v in range(VECTORS):
                    values = d_widen(leaf + j * stride + first + v * D_LANES)
                    for r in range(2):
                        sums[r][v] = add_column(
                            term, ball.power, j, sums[r][v],
                            d_splat(group.points[pair[r] * width + j]), values,
                        )
            for r in range(2):
                for v in range(VECTORS):
                    near[r] |= <uint64_t>d_at_most(sums[r][v], d_splat(ball.radius)) << (
                        first + v * D_LANES
                    )
        for r in range(2):
            group.near[pair[r]] = near[r] & first_rows(count)


cdef inline void reach_child(
    const Ball* ball, Term term, Group* group, uint64_t rows, const Child* child, uint64_t* reaching
) noexcept nogil:
    """Measure some of a group's rows against a child: a node's boxes, or a leaf's rows."""
    cdef Py_ssize_t start = child.start
    cdef int count = leaf_size(child)
    if child.link >= 0:
        _reach_boxes(ball, term, group, rows, child.link, reaching)
    elif ball.single:
        _reach_rows(ball, term, group, rows, <const float*>ball.columns + start, count)
    else:
        _reach_rows(ball, term, group, rows, <const double*>ball.columns + start, count)
