# A block of rows, packed into strips that are one vector wide and lie PITCH vectors apart.

from cython cimport floating

from simd.vector cimport (
    D_LANES,
    F_LANES,
    d_load,
    d_load_floats,
    d_madd,
    d_splat,
    d_store,
    d_store_floats,
    d_transpose,
    d_widen,
    d_widen_first,
    f_load,
    f_madd,
    f_splat,
    prefetch,
    vd,
    vf,
)


cdef enum:
    DEPTH = 256  # the most rows in a block
    PITCH = DEPTH + 3  # odd, to spread the strips over the cache

ctypedef fused vector:
    vf
    vd


cdef inline void _pack_strips(
    const floating* X, Py_ssize_t width, Py_ssize_t count, const double* roots,
    const vector* keep, const vector* add, int strips, vector* block,
) noexcept nogil:
    cdef vector keeps[4]
    cdef vector adds[4]
    cdef vector x
    cdef Py_ssize_t k
    cdef int s
    for s in range(strips):
        keeps[s], adds[s] = keep[s], add[s]
    for k in range(count):
        for s in range(strips):
            if vector is vd:
                x = d_madd(d_widen(X + k * width + s * D_LANES), keeps[s], adds[s])
                block[s * PITCH + k] = x * d_splat(roots[k]) if roots else x
            else:  # Only float32 rows are packed as float32.
                x = f_madd(f_load(<const float*>X + k * width + s * F_LANES), keeps[s], adds[s])
                block[s * PITCH + k] = x * f_splat(roots[k]) if roots else x


cdef inline void pack_rows(
    const floating* X, Py_ssize_t width, Py_ssize_t count, const double* roots,
    const vector* keep, const vector* add, Py_ssize_t strips, vector* block,
) noexcept nogil:
    """Write (X * keep + add) * roots.

    A row's last vectors overhang into the next rows, where `keep` is 0 and `add` has the ones.
    """
    cdef Py_ssize_t s, lanes = F_LANES if vector is vf else D_LANES, most = strips - strips % 4
    for s in range(0, most, 4):
        _pack_strips(X + s * lanes, width, count, roots, keep + s, add + s, 4, block + s * PITCH)
    for s in range(most, strips):
        _pack_strips(X + s * lanes, width, count, roots, keep + s, add + s, 1, block + s * PITCH)


cdef inline void pack_flipped(
    const floating* X, Py_ssize_t pitch, Py_ssize_t width, Py_ssize_t depth, const double* roots,
    const vector* keep, const vector* add, Py_ssize_t size, vector* block,
) noexcept nogil:
    """As `pack_rows`, for `width` columns that lie `pitch` apart. The last overhangs to `size`."""
    cdef const floating* columns[D_LANES]
    cdef vd tile[D_LANES]
    cdef vd keeps, adds, x
    cdef Py_ssize_t left, k, lanes = F_LANES if vector is vf else D_LANES
    cdef vector* strip
    cdef int r
    for left from 0 <= left < size by D_LANES:
        strip = block + left // lanes * PITCH
        for r in range(D_LANES):
            columns[r] = X + min(left + r, width - 1) * pitch
        if vector is vf:
            keeps, adds = d_widen(<const float*>keep + left), d_widen(<const float*>add + left)
        else:
            keeps, adds = keep[left // lanes], add[left // lanes]
        for k from 0 <= k < depth by D_LANES:
            for r in range(D_LANES):
                prefetch(columns[r] + k + depth)
                tile[r] = d_widen_first(columns[r] + k, min(depth - k, D_LANES))
            d_transpose(tile)
            for r in range(D_LANES):
                x = d_madd(tile[r], keeps, adds)
                x = x * d_splat(roots[min(k + r, depth - 1)]) if roots else x
                if vector is vf:
                    d_store_floats(<float*>(strip + k + r) + left % lanes, x)
                else:
                    strip[k + r] = x


cdef inline void pack_column(
    const floating* y, Py_ssize_t stride, Py_ssize_t depth, double shift, const double* roots,
    Py_ssize_t column, vector* block,
) noexcept nogil:
    """Write (y - shift) * roots to one column."""
    cdef Py_ssize_t k, lanes = F_LANES if vector is vf else D_LANES
    cdef double value
    block += column // lanes * PITCH
    for k in range(depth):
        value = (y[k * stride] - shift) * roots[k] if roots else y[k * stride] - shift
        if vector is vf:
            (<float*>(block + k))[column % lanes] = value
        else:
            (<double*>(block + k))[column % lanes] = value


cdef inline void add_moments(
    const vf* strip, Py_ssize_t depth, const float* roots, double* sums, double* squares
) noexcept nogil:
    """A strip's sums and squares, in float64. Their terms may repeat, so errors would add up."""
    cdef vd firsts[2]
    cdef vd seconds[2]
    cdef vd x
    cdef Py_ssize_t k
    cdef int half
    for half in range(2):
        firsts[half] = d_load(sums + half * D_LANES)
        seconds[half] = d_load(squares + half * D_LANES)
    for k in range(depth):
        for half in range(2):
            x = d_load_floats(<const float*>(strip + k) + half * D_LANES)
            firsts[half] = d_madd(x, d_splat(roots[k * F_LANES]), firsts[half])
            seconds[half] = d_madd(x, x, seconds[half])
    for half in range(2):
        d_store(sums + half * D_LANES, firsts[half])
        d_store(squares + half * D_LANES, seconds[half])
