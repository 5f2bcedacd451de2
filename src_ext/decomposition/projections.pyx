"""The product of a matrix, centred on the way, with a dense one.

A task owns some rows of the result. Dense tiles are centred into scratch and multiplied by BLAS,
which the caller holds to one thread. The tiles depend on the shapes alone.
"""

from cython cimport floating
from libc.math cimport INFINITY
from libc.string cimport memcpy
from scipy.linalg.cython_blas cimport dgemm, sgemm

from fastml._kernels.loop cimport Loop
from fastml._kernels.rows cimport Rows, rows_for
from linear.combinations cimport Table, combine
from simd.vector cimport D_LANES, round_up

ctypedef fused real:
    float
    double

cdef enum:
    AREA = 1 << 15  # values in a tile
    DEEPEST = 1024
    LEAST_TASKS = 16


cdef inline void _centre(
    const floating* X, Py_ssize_t pitch, Py_ssize_t height, Py_ssize_t width, const real* shift,
    bint by_rows, real* tile,
) noexcept nogil:
    cdef Py_ssize_t i, j
    cdef real common
    for i in range(height):
        if shift and not by_rows:
            for j in range(width):
                tile[j] = <real>X[j] - shift[j]
        else:
            common = shift[i] if shift else 0
            for j in range(width):
                tile[j] = <real>X[j] - common
        X += pitch
        tile += width


cdef class _Dense(Loop):
    cdef Rows X, W, out, shift, offset  # X and W as they lie in memory
    cdef bint x_flipped, w_flipped, by_rows, overflowed
    cdef Py_ssize_t depth, step

    cdef void run(self, Py_ssize_t start, Py_ssize_t stop, int thread) noexcept nogil:
        if self.out.single:
            _multiply(self, start, stop - start, <float*>self.out.floats, thread)
        else:
            _multiply(self, start, stop - start, <double*>self.out.doubles, thread)


cdef const real* _tile(
    _Dense loop, Py_ssize_t top, Py_ssize_t left, int height, int width, real* spare, int* pitch
) noexcept nogil:
    """A centred part of X in the result's type: in place if it can be, and otherwise in `spare`."""
    cdef Py_ssize_t corner = top * loop.X.width + left
    cdef const real* shift = NULL
    if loop.shift is not None:
        shift = <const real*>loop.shift.floats + (top if loop.by_rows else left)
    elif loop.X.single == loop.out.single:
        pitch[0] = loop.X.width
        return <const real*>loop.X.floats + corner
    if loop.X.single:
        _centre(loop.X.floats + corner, loop.X.width, height, width, shift, loop.by_rows, spare)
    elif real is double:
        _centre(loop.X.doubles + corner, loop.X.width, height, width, shift, loop.by_rows, spare)
    pitch[0] = width
    return spare


cdef void _multiply(_Dense loop, Py_ssize_t start, int count, real* out, int thread) noexcept nogil:
    cdef real* spare = <real*>loop.scratch(thread)
    cdef real* tile
    cdef real* W
    cdef real one = 1, kept = loop.offset is not None
    cdef char x_order = b"T" if loop.x_flipped else b"N", w_order = b"T" if loop.w_flipped else b"N"
    cdef int depth, pitch, bad = 0, outputs = loop.out.width, w_pitch = loop.W.width
    cdef Py_ssize_t i, first
    out += start * outputs
    for i in range(count if loop.offset is not None else 0):
        memcpy(out + i * outputs, loop.offset.floats, outputs * sizeof(real))
    for first from 0 <= first < loop.depth by loop.step:
        if first and loop.interrupted(thread):
            return
        depth = min(loop.step, loop.depth - first)
        if loop.x_flipped:
            tile = <real*>_tile(loop, first, start, depth, count, spare, &pitch)
        else:
            tile = <real*>_tile(loop, start, first, count, depth, spare, &pitch)
        W = <real*>loop.W.floats + first * (1 if loop.w_flipped else outputs)
        # BLAS reads by columns, so it is asked for the transposed product.
        if real is float:
            sgemm(&w_order, &x_order, &outputs, &count, &depth, &one, W, &w_pitch, tile, &pitch,
                  &kept, out, &outputs)
        else:
            dgemm(&w_order, &x_order, &outputs, &count, &depth, &one, W, &w_pitch, tile, &pitch,
                  &kept, out, &outputs)
        kept = 1
    for i in range(<Py_ssize_t>count * outputs):
        bad |= out[i] - out[i] != 0
    if bad:
        loop.overflowed = True


def dense_product(X, shift, bint by_rows, W, offset, out, int threads):
    """Write ``(X - shift) @ W + offset``, and return whether all of it is finite.

    X and W are contiguous in either order. `shift` has a value for each column of X, or `by_rows`
    for each row. It and `offset` may be None. All have the type of `out`, but X may be narrower.
    """
    cdef _Dense loop = _Dense()
    loop.x_flipped, loop.w_flipped = not X.flags.c_contiguous, not W.flags.c_contiguous
    loop.X, loop.W = Rows(X.T if loop.x_flipped else X), Rows(W.T if loop.w_flipped else W)
    loop.out, loop.depth, loop.by_rows = Rows(out), X.shape[1], by_rows != loop.x_flipped
    loop.shift = None if shift is None else Rows(shift[None])
    loop.offset = None if offset is None else Rows(offset[None])
    cdef Py_ssize_t count = loop.out.count, outputs = loop.out.width
    cdef Py_ssize_t deepest = DEEPEST // 8 if loop.x_flipped else DEEPEST
    loop.step = (loop.depth - 1) // ((loop.depth - 1) // deepest + 1) + 1
    # BLAS packs W again for each tile, which more rows repay.
    cdef Py_ssize_t chunk = max(AREA // max(loop.step, outputs), min(2 * outputs, 256))
    chunk = min(count, round_up(min(chunk, count // LEAST_TASKS + 1), 32))
    loop.reserve(threads, chunk * loop.step * out.itemsize)
    loop.execute(count, chunk, threads)
    return not loop.overflowed


cdef class _Sparse(Loop):
    cdef Rows X
    cdef Table W
    cdef const double[::1] factors, offset
    cdef double[:, ::1] out

    cdef void run(self, Py_ssize_t start, Py_ssize_t stop, int thread) noexcept nogil:
        cdef double* sums = <double*>self.scratch(thread)
        cdef Py_ssize_t row, c
        for row in range(start, stop):
            combine(self.X, row, self.W, sums)
            for c in range(self.W.width):
                self.out[row, c] = sums[c] - self.factors[row] * self.offset[c]


def sparse_product(X, const double[:, ::1] W, factors, offset, out, int threads):
    """Write ``X @ W - outer(factors, offset)``, for CSR X. The rest are C-ordered float64."""
    cdef _Sparse loop = _Sparse()
    loop.X, loop.factors, loop.offset, loop.out = Rows(X), factors, offset, out
    loop.W = Table(&W[0, 0], W.shape[1], -INFINITY, False, 0)
    loop.reserve(threads, 8 * (W.shape[1] + D_LANES))
    loop.execute(loop.X.count, rows_for(loop.X, 1 << 18, W.shape[1]), threads)
