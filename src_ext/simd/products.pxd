# The float32 matrix product behind the screens.
#
# The right-hand matrix is packed in panels of PANEL columns. A panel holds its `depth` rows one
# after another; the last may be narrower, and is padded to whole vectors.

from simd.vector cimport (
    F_LANES,
    TILE_ROWS,
    TILE_VECTORS,
    f_load,
    f_madd,
    f_splat,
    f_store,
    f_sum,
    vf,
)


cdef extern from "simd.h":
    enum:
        PANEL "(TILE_VECTORS * F_LANES)"


cdef inline Py_ssize_t panel_width(Py_ssize_t column, Py_ssize_t width) noexcept nogil:
    """The row stride of the panel that holds `column`, in a matrix of padded `width`."""
    return min(<Py_ssize_t>PANEL, width - column // PANEL * PANEL)


cdef inline Py_ssize_t panel_start(Py_ssize_t column, Py_ssize_t depth) noexcept nogil:
    """Where the first element of `column` lies."""
    return column // PANEL * PANEL * depth + column % PANEL


cdef inline void _multiply_tile(
    const float* left, const float* panel, Py_ssize_t depth, int vectors,
    float* out, Py_ssize_t out_stride,
) noexcept nogil:
    cdef vf sums[TILE_ROWS][TILE_VECTORS]
    cdef vf factor
    cdef Py_ssize_t j
    cdef int r, v
    for r in range(TILE_ROWS):
        for v in range(vectors):
            sums[r][v] = f_splat(0)
    for j in range(depth):
        for r in range(TILE_ROWS):
            factor = f_splat(left[r * depth + j])
            for v in range(vectors):
                sums[r][v] = f_madd(factor, f_load(panel + (j * vectors + v) * F_LANES), sums[r][v])
    for r in range(TILE_ROWS):
        for v in range(vectors):
            f_store(out + r * out_stride + v * F_LANES, sums[r][v])


cdef inline void multiply(
    const float* left, Py_ssize_t height, Py_ssize_t depth,
    const float* panels, Py_ssize_t width, float* out,
) noexcept nogil:
    """out = left @ panels. `left` and `out` have room for a multiple of TILE_ROWS rows."""
    cdef Py_ssize_t column = 0, row, vectors
    cdef const float* panel
    cdef float* target
    while column < width:
        panel = panels + column * depth
        vectors = panel_width(column, width) // F_LANES
        row = 0
        while row < height:
            target = out + row * width + column
            if vectors >= TILE_VECTORS:
                _multiply_tile(left + row * depth, panel, depth, TILE_VECTORS, target, width)
            elif vectors == 1:
                _multiply_tile(left + row * depth, panel, depth, 1, target, width)
            elif vectors == 2:
                _multiply_tile(left + row * depth, panel, depth, 2, target, width)
            else:
                _multiply_tile(left + row * depth, panel, depth, TILE_VECTORS - 1, target, width)
            row += TILE_ROWS
        column += PANEL


cdef inline float dot(const float* a, const float* b, Py_ssize_t count) noexcept nogil:
    cdef vf sums[4]
    cdef Py_ssize_t j = 0
    cdef float total
    cdef int v
    for v in range(4):
        sums[v] = f_splat(0)
    while j + 4 * F_LANES <= count:
        for v in range(4):
            sums[v] = f_madd(f_load(a + j), f_load(b + j), sums[v])
            j += F_LANES
    while j + F_LANES <= count:
        sums[0] = f_madd(f_load(a + j), f_load(b + j), sums[0])
        j += F_LANES
    total = f_sum((sums[0] + sums[1]) + (sums[2] + sums[3]))
    for j in range(j, count):
        total += a[j] * b[j]
    return total
