"""Transposing, which NumPy does an element at a time and on one thread."""

from cython cimport floating

from fastml._kernels.loop cimport Loop
from simd.vector cimport D_LANES, d_narrow, d_transpose, d_widen, vd


cdef enum:
    SIDE = 64
    AREA = 1 << 14


cdef inline void _transpose(
    const floating* source, Py_ssize_t source_stride, Py_ssize_t height, Py_ssize_t width,
    floating* out, Py_ssize_t out_stride,
) noexcept nogil:
    cdef vd tile[D_LANES]
    cdef Py_ssize_t i, j, top, left, lane
    if height < D_LANES or width < D_LANES:
        for j in range(width):
            for i in range(height):
                out[j * out_stride + i] = source[i * source_stride + j]
        return
    # The last tile of each side overlaps the one before.
    for j from 0 <= j < width by D_LANES:
        left = min(j, width - D_LANES)
        for i from 0 <= i < height by D_LANES:
            top = min(i, height - D_LANES)
            for lane in range(D_LANES):
                tile[lane] = d_widen(source + (top + lane) * source_stride + left)
            d_transpose(tile)
            for lane in range(D_LANES):
                d_narrow(out + (left + lane) * out_stride + top, tile[lane])


cdef class _Transpose(Loop):
    cdef const char* source
    cdef char* out
    cdef bint single
    cdef Py_ssize_t height, width, source_stride, out_stride, tall, wide, down, across

    cdef void run(self, Py_ssize_t task, Py_ssize_t _stop, int thread) noexcept nogil:
        cdef Py_ssize_t top, left
        # Neighbouring tasks advance along the shorter side.
        if self.down < self.across:
            top, left = task % self.down * self.tall, task // self.down * self.wide
        else:
            top, left = task // self.across * self.tall, task % self.across * self.wide
        cdef Py_ssize_t height = min(self.tall, self.height - top)
        cdef Py_ssize_t width = min(self.wide, self.width - left)
        cdef Py_ssize_t read = top * self.source_stride + left
        cdef Py_ssize_t written = left * self.out_stride + top
        if self.single:
            _transpose(<const float*>self.source + read, self.source_stride, height, width,
                       <float*>self.out + written, self.out_stride)
        else:
            _transpose(<const double*>self.source + read, self.source_stride, height, width,
                       <double*>self.out + written, self.out_stride)


def transpose(source, out, int threads):
    """Write ``source.T`` to `out`. Both have one float type, and contiguous rows."""
    cdef _Transpose loop = _Transpose()
    loop.height, loop.width = source.shape
    loop.source, loop.out = <const char*><size_t>source.ctypes.data, <char*><size_t>out.ctypes.data
    loop.single = source.itemsize == 4
    loop.source_stride = source.strides[0] // source.itemsize
    loop.out_stride = out.strides[0] // out.itemsize
    loop.tall = AREA // min(loop.width, 2 * SIDE) // SIDE * SIDE
    loop.wide = AREA // min(loop.height, 2 * SIDE) // SIDE * SIDE
    loop.down = (loop.height + loop.tall - 1) // loop.tall
    loop.across = (loop.width + loop.wide - 1) // loop.wide
    loop.execute(loop.down * loop.across, 1, threads)
