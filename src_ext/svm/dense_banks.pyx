"""The banks of banks.pyx that pack their rows into dense panels."""

from cython cimport floating
from libc.string cimport memset

from fastml._kernels.banks cimport BLOCK_ROWS, STRIP, Bank
from fastml._kernels.loop cimport carve
from fastml._kernels.rows cimport Rows, read_row
from simd.prefetching cimport prefetch_row
from simd.products cimport multiply, panel_start, panel_width
from simd.vector cimport (
    D_LANES,
    F_LANES,
    TILE_ROWS,
    TILE_VECTORS,
    count_bits,
    d_abs,
    d_at_most,
    d_load,
    d_load_first,
    d_madd,
    d_narrow,
    d_splat,
    d_sum,
    d_transpose,
    d_widen,
    d_widen_first,
    first_lanes,
    i_load,
    i_splat,
    i_store_chosen,
    round_up,
    vd,
)
from svm.double_tiles cimport D_PANEL, ROW_PANELS, row_differences, row_products, tile_products
from svm.formulas cimport Formula, apply_formula

ctypedef fused stored:
    float
    double

cdef int[16] LANES = [0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15]


cdef inline double _centre(
    const stored* row, const double* centre, Py_ssize_t depth, floating* out
) noexcept nogil:
    """Write row - centre, and up to a vector of zeros after it. Return its squared norm."""
    cdef vd value, even = d_splat(0), odd = d_splat(0)
    cdef Py_ssize_t j = 0
    while j + D_LANES <= depth:
        value = d_widen(row + j) - d_load(centre + j)
        d_narrow(out + j, value)
        even, odd = odd, d_madd(value, value, even)
        j += D_LANES
    value = d_widen_first(row + j, depth - j) - d_load_first(centre + j, depth - j)
    d_narrow(out + j, value)
    return d_sum(d_madd(value, value, even) + odd)


cdef class _Packed(Bank):
    """Dense panels of rows from which a centre has been taken."""

    cdef Formula formula
    cdef const double[::1] centre
    cdef Py_ssize_t depth
    cdef double* norms

    def __cinit__(self, X, capacity, formula, const double[::1] centre, *_):
        self.formula, self.centre, self.depth = formula, centre, self.X.width
        self.norms = <double*>self.allocate(8 * self.capacity)
        self.pack_bytes = 8 * (D_LANES + 2) * (self.depth + 2 * D_LANES)
        self.work_bytes = 16 * (BLOCK_ROWS + 2) * (self.depth + 2 * STRIP)


cdef inline double _read(
    _Packed bank, Rows Q, Py_ssize_t row, double* spare, floating* out
) noexcept nogil:
    if Q.sparse:
        read_row(Q, row, spare)
    elif Q.single:
        return _centre(Q.floats + row * bank.depth, &bank.centre[0], bank.depth, out)
    return _centre(
        <const double*>spare if Q.sparse else Q.doubles + row * bank.depth,
        &bank.centre[0], bank.depth, out,
    )


cdef inline void _pack(
    _Packed bank, Py_ssize_t first, double* work, floating* out, Py_ssize_t step
) noexcept nogil:
    """Write D_LANES held rows as columns of a panel, whose own rows lie `step` apart."""
    cdef Py_ssize_t i, j, depth = bank.depth, room = depth + D_LANES
    cdef Py_ssize_t count = min(<Py_ssize_t>D_LANES, bank.count - first)
    cdef vd tile[D_LANES]
    for i in range(count):
        prefetch_row(bank.X, bank.held[min(first + i + 2, bank.count - 1)], 2048)
        bank.norms[first + i] = _read(
            bank, bank.X, bank.held[first + i], work + D_LANES * room, work + i * room
        )
    for j from 0 <= j < depth by D_LANES:
        for i in range(D_LANES):
            tile[i] = d_load(work + i * room + j) if i < count else d_splat(0)
        d_transpose(tile)
        for i in range(D_LANES):
            if j + i < depth:
                d_narrow(out + (j + i) * step, tile[i])


cdef class SingleBank(_Packed):
    """The RBF kernel from float32 products, for rows within a few bandwidths of the centre."""

    cdef float* panels

    def __cinit__(self, *_):
        self.panels = <float*>self.allocate(4 * self.capacity * self.depth)

    cdef void pack(self, Py_ssize_t start, Py_ssize_t stop, char* work) noexcept nogil:
        cdef Py_ssize_t i, step, padded = round_up(self.count, F_LANES)
        for i from start <= i < stop by D_LANES:
            step = panel_width(i, padded)
            _pack(self, i, <double*>work, self.panels + panel_start(i, self.depth), step)

    cdef void fill(
        self, Rows Q, const Py_ssize_t* queries, Py_ssize_t height,
        Py_ssize_t first, Py_ssize_t width, char* work, double* out, Py_ssize_t stride,
    ) noexcept nogil:
        cdef Py_ssize_t r, padded, done = 0, depth = self.depth
        cdef double* norms = <double*>carve(&work, 8 * BLOCK_ROWS)
        cdef double* spare = <double*>carve(&work, 8 * depth)
        cdef float* products = <float*>carve(&work, 4 * BLOCK_ROWS * STRIP)
        cdef float* left = <float*>work
        for r in range(height if first == 0 else 0):
            prefetch_row(Q, queries[min(r + 2, height - 1)], 4096)
            norms[r] = _read(self, Q, queries[r], spare, left + r * depth)
            # So distant a query's values are all 0, and its products might overflow.
            if self.formula.gamma * norms[r] > 1e6:
                memset(left + r * depth, 0, 4 * depth)
        while done < width:
            padded = round_up(min(width - done, STRIP), F_LANES)
            multiply(left, height, depth, self.panels + (first + done) * depth, padded, products)
            for r in range(height):
                apply_formula(
                    self.formula, products + r * padded, norms[r], self.norms + first + done,
                    padded, out + r * stride + done,
                )
            done += STRIP


cdef inline int _list_nonzeros(const double* row, Py_ssize_t depth, int* columns) noexcept nogil:
    cdef int count = 0, j = 0
    cdef unsigned bits
    while j < depth:
        bits = ~d_at_most(d_abs(d_load(row + j)), d_splat(0)) & first_lanes(D_LANES)
        i_store_chosen(columns + count, i_load(LANES) + i_splat(j), bits)
        count += count_bits(bits)
        j += D_LANES
    return count


cdef class DoubleBank(_Packed):
    """Any formula from float64 products, or the RBF kernel from `differences`.

    A centre of medians leaves one-hot columns mostly zero even when they have been scaled, and a
    query's zeros are skipped.
    """

    cdef double* panels
    cdef bint differences

    def __cinit__(self, X, capacity, formula, centre, bint differences):
        self.panels = <double*>self.allocate(8 * self.capacity * self.depth)
        self.differences = differences

    cdef void pack(self, Py_ssize_t start, Py_ssize_t stop, char* work) noexcept nogil:
        cdef Py_ssize_t i, first
        for i from start <= i < stop by D_LANES:
            first = i // D_PANEL * D_PANEL * self.depth + i % D_PANEL
            _pack(self, i, <double*>work, self.panels + first, D_PANEL)
        for i in range(start, stop if self.differences else start):
            self.norms[i] = 0

    cdef void fill(
        self, Rows Q, const Py_ssize_t* queries, Py_ssize_t height,
        Py_ssize_t first, Py_ssize_t width, char* work, double* out, Py_ssize_t stride,
    ) noexcept nogil:
        cdef Py_ssize_t r, nonzeros = 0, done = 0, depth = self.depth
        cdef double* norms = <double*>carve(&work, 8 * BLOCK_ROWS)
        cdef double* spare = <double*>carve(&work, 8 * depth)
        cdef int* counts = <int*>carve(&work, 4 * BLOCK_ROWS)
        cdef int* columns = <int*>carve(&work, 4 * (BLOCK_ROWS * depth + F_LANES))
        cdef double* left = <double*>work
        cdef const double* panel
        for r in range(height if first == 0 else 0):
            prefetch_row(Q, queries[min(r + 3, height - 1)], 2048)
            norms[r] = _read(self, Q, queries[r], spare, left + r * depth) * (not self.differences)
            counts[r] = _list_nonzeros(left + r * depth, depth, columns + r * depth)
        for r in range(height):
            nonzeros += counts[r]
        cdef bint by_row = 5 * nonzeros < 2 * round_up(height, TILE_ROWS) * depth
        while done < width:
            panel, r = self.panels + (first + done) * depth, 0
            while r < height:
                if self.differences:
                    row_differences(left + r * depth, panel, depth, out + r * stride + done)
                elif by_row:
                    row_products(
                        left + r * depth, columns + r * depth, counts[r], panel, depth,
                        out + r * stride + done,
                    )
                elif 2 * (width - done) > D_PANEL:
                    tile_products(
                        left + r * depth, panel, depth, TILE_VECTORS,
                        out + r * stride + done, stride,
                    )
                else:
                    tile_products(
                        left + r * depth, panel, depth, TILE_VECTORS // 2,
                        out + r * stride + done, stride,
                    )
                r += 1 if self.differences or by_row else TILE_ROWS
            done += D_PANEL * (ROW_PANELS if by_row and not self.differences else 1)
        for r in range(height):
            apply_formula(
                self.formula, out + r * stride, norms[r], self.norms + first, width,
                out + r * stride,
            )
