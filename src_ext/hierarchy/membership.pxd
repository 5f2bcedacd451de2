# The distance between two clusters, from the Euclidean distances between their rows: the greatest,
# or the mean under weights that sum to 1 in each cluster.

from simd.vector cimport (
    D_LANES,
    d_load,
    d_madd,
    d_max,
    d_splat,
    d_sqrt,
    d_store,
    round_up,
    vd,
)


cdef struct Members:
    const double* columns  # as `partition.to_columns` leaves them, with the rows in cluster order
    const double* weights
    const Py_ssize_t* starts
    Py_ssize_t width, stride
    bint farthest


cdef inline Members members_of(
    const double[:, ::1] columns, const double[::1] weights, const Py_ssize_t[::1] starts,
    bint farthest,
):
    return Members(
        &columns[0, 0], &weights[0], &starts[0], columns.shape[0], columns.shape[1], farthest
    )


cdef inline void to_rows(
    const Members* members, Py_ssize_t cluster, Py_ssize_t first, int vectors, double* out
) noexcept nogil:
    """Write a cluster's distance to each row, for up to 4 vectors of rows from the `first`."""
    cdef vd totals[4]
    cdef vd sums[4]
    cdef vd gap
    cdef const double* column
    cdef Py_ssize_t row, j
    cdef int v
    for v in range(vectors):
        totals[v] = d_splat(0)
    for row in range(members.starts[cluster], members.starts[cluster + 1]):
        for v in range(vectors):
            sums[v] = d_splat(0)
        for j in range(members.width):
            column = members.columns + j * members.stride
            for v in range(vectors):
                gap = d_splat(column[row]) - d_load(column + first + v * D_LANES)
                sums[v] = d_madd(gap, gap, sums[v])
        for v in range(vectors):
            if members.farthest:
                totals[v] = d_max(totals[v], sums[v])
            else:
                totals[v] = d_madd(d_splat(members.weights[row]), d_sqrt(sums[v]), totals[v])
    for v in range(vectors):
        d_store(out + v * D_LANES, d_sqrt(totals[v]) if members.farthest else totals[v])


cdef inline double gather(
    const Members* members, double total, const double* distances, Py_ssize_t first,
    Py_ssize_t count,
) noexcept nogil:
    """Take into a `total` the distances to some rows of one cluster, from the `first`."""
    cdef Py_ssize_t i
    for i in range(count):
        if members.farthest:
            total = max(total, distances[i])
        else:
            total += members.weights[first + i] * distances[i]
    return total


cdef inline double between(
    const Members* members, Py_ssize_t a, Py_ssize_t b, Py_ssize_t* measured
) noexcept nogil:
    """Also add to `measured` the number of pairs of rows that this takes."""
    cdef const Py_ssize_t* starts = members.starts
    cdef double distances[D_LANES]
    cdef double total = 0
    cdef Py_ssize_t first
    if starts[a + 1] - starts[a] > starts[b + 1] - starts[b]:
        a, b = b, a
    measured[0] += (starts[a + 1] - starts[a]) * round_up(starts[b + 1] - starts[b], D_LANES)
    for first from starts[b] <= first < starts[b + 1] by D_LANES:
        to_rows(members, a, first, 1, distances)
        total = gather(
            members, total, distances, first, min(<Py_ssize_t>D_LANES, starts[b + 1] - first)
        )
    return total
