# Products with the patches of an image, which are never copied out: value k of patch p is
# image[origins[p] + offsets[k]]. Swapping the two tables transposes the matrix of patches.

from simd.products cimport PANEL
from simd.vector cimport F_LANES, TILE_ROWS, TILE_VECTORS, f_load, f_madd, f_splat, f_store, vf


cdef extern from * nogil:
    """
    #define hold(pointer) __asm__("" : "+r"(pointer))
    """
    # Hide how a pointer was made, so that it stays one register that an index is added to.
    void hold(const float* pointer)

cdef enum:
    NINE = 9  # rows of a narrow tile, and vectors of a strip: a 3 x 3 kernel leaves none over
    BLOCK_FLOATS = 8192  # of the right-hand matrix, which stay in the first-level cache

# out = start + left @ right, where left's (i, k) is image[rows[i] + columns[k]]. The rows of
# `right` and `out` lie `pitch` apart, and those of `start` are as in `multiply`.
cdef struct Product:
    const float* image
    const Py_ssize_t* rows
    const Py_ssize_t* columns
    Py_ssize_t height, depth
    const float* right
    const float* start
    Py_ssize_t start_pitch
    float* out
    Py_ssize_t pitch

# One filter's gradient at one patch.
cdef struct Spike:
    Py_ssize_t origin
    float slope


cdef inline void _tile(const Product* p, Py_ssize_t row, int rows, int vectors) noexcept nogil:
    cdef vf sums[NINE][TILE_VECTORS]
    cdef vf weights[TILE_VECTORS]
    cdef const float* lefts[NINE]
    cdef const float* right = p.right
    cdef const Py_ssize_t* columns = p.columns
    cdef float* out = p.out + row * p.pitch
    cdef Py_ssize_t k, column, pitch = p.pitch
    cdef int r, v
    for r in range(rows):
        lefts[r] = p.image + p.rows[row + r]
        for v in range(vectors):
            sums[r][v] = f_load(p.start + (row + r) * p.start_pitch + v * F_LANES)
    for k in range(p.depth):
        column = columns[k]
        for r in range(rows):
            hold(lefts[r])
        for v in range(vectors):
            weights[v] = f_load(right + v * F_LANES)
        for r in range(rows):
            for v in range(vectors):
                sums[r][v] = f_madd(f_splat(lefts[r][column]), weights[v], sums[r][v])
        right += pitch
    for r in range(rows):
        for v in range(vectors):
            f_store(out + r * pitch + v * F_LANES, sums[r][v])


cdef inline void _tiles(const Product* p, int vectors) noexcept nogil:
    cdef int rows = TILE_ROWS if vectors == TILE_VECTORS else NINE
    cdef Py_ssize_t row, spared, tall = p.height // rows * rows
    # A tile of one row is as slow as one of four, so try to leave a multiple of four.
    for spared in range(4):
        if spared * rows <= tall and (p.height - tall + spared * rows) % 4 == 0:
            tall -= spared * rows
            break
    for row from 0 <= row < tall by rows:
        _tile(p, row, rows, vectors)
    for row from tall <= row < p.height - 3 by 4:
        _tile(p, row, 4, vectors)
    for row in range(p.height - (p.height - tall) % 4, p.height):
        _tile(p, row, 1, vectors)


cdef inline void multiply_patches(Product whole, Py_ssize_t width) noexcept nogil:
    """The width is rounded up to whole vectors."""
    cdef Py_ssize_t k, column, vectors
    cdef Py_ssize_t blocks = (whole.depth * min(width, <Py_ssize_t>PANEL) - 1) // BLOCK_FLOATS + 1
    cdef Py_ssize_t step = (whole.depth - 1) // blocks + 1
    cdef Product p = whole
    for k from 0 <= k < whole.depth by step:
        p.columns, p.depth = whole.columns + k, min(step, whole.depth - k)
        p.start_pitch = whole.pitch if k else whole.start_pitch
        for column from 0 <= column < width by PANEL:
            p.right, p.out = whole.right + k * whole.pitch + column, whole.out + column
            p.start = <const float*>p.out if k else whole.start + column
            vectors = (width - column - 1) // F_LANES + 1
            if vectors >= TILE_VECTORS:
                _tiles(&p, TILE_VECTORS)
            elif vectors == 1:
                _tiles(&p, 1)
            elif vectors == 2 and TILE_VECTORS > 2:
                _tiles(&p, 2)
            elif TILE_VECTORS > 3:
                _tiles(&p, 3)


# These two work on a strip of a patch: `vectors` vectors, the v-th at offsets[v * F_LANES].

cdef inline void gather_spikes(
    const Spike* spike, const Spike* end, const float* image, const Py_ssize_t* offsets,
    float* out, Py_ssize_t out_step, int vectors,
) noexcept nogil:
    """Add each spike's slope times its strip of the image to the vectors of `out`."""
    cdef vf sums[NINE]
    cdef const float* sources[NINE]
    cdef int v
    for v in range(vectors):
        sums[v], sources[v] = f_load(out + v * out_step), image + offsets[v * F_LANES]
    while spike < end:
        for v in range(vectors):
            sums[v] = f_madd(f_splat(spike.slope), f_load(sources[v] + spike.origin), sums[v])
        spike += 1
    for v in range(vectors):
        f_store(out + v * out_step, sums[v])


cdef inline void scatter_spikes(
    const Spike* spike, const Spike* end, const float* weights, const Py_ssize_t* offsets,
    float* image, int vectors,
) noexcept nogil:
    """Add each spike's slope times the weights to its strip of the image."""
    cdef vf held[NINE]
    cdef float* targets[NINE]
    cdef vf slope
    cdef Py_ssize_t origin
    cdef int v
    for v in range(vectors):
        held[v], targets[v] = f_load(weights + v * F_LANES), image + offsets[v * F_LANES]
        hold(targets[v])
    while spike < end:
        slope, origin = f_splat(spike.slope), spike.origin
        for v in range(vectors):
            f_store(targets[v] + origin, f_madd(slope, held[v], f_load(targets[v] + origin)))
        spike += 1
