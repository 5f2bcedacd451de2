"""Bringing the user's numbers into the layouts that kernels read: rows of floats, or CSR.

A copy goes a tile at a time. The source's lines, which are its columns or else its rows, are read
as doubles, and the tile is searched for its largest magnitude while it is still in the cache.
"""

from cpython.buffer cimport PyBUF_STRIDES, PyBuffer_Release, PyObject_GetBuffer
from cython cimport floating
from libc.stdlib cimport llabs

from fastml._kernels.loop cimport Loop
from simd.magnitudes cimport largest_noted, note_largest
from simd.vector cimport D_LANES, d_load, d_narrow, d_transpose, prefetch, vd


cdef enum:
    AREA = 1 << 14  # of a tile
    SIDE = 128
    RUN = 512  # the most values of a line that are read at once
    HUGE_PAGE = 1 << 21

ctypedef fused number:
    float
    double
    signed char
    unsigned char
    short
    unsigned short
    int
    unsigned int
    long long
    unsigned long long

cdef struct Line:
    const char* start
    Py_ssize_t step  # in bytes
    int size
    char kind  # as NumPy names them

cdef struct Grid:
    Line first  # row
    Py_ssize_t count, length, gap


cdef Grid _grid(array) except *:
    cdef Py_buffer view
    cdef char kind = ord(array.dtype.kind)
    PyObject_GetBuffer(array, &view, PyBUF_STRIDES)
    cdef Grid grid
    grid.first = Line(<const char*>view.buf, view.strides[1], view.itemsize, kind)
    grid.count, grid.length, grid.gap = view.shape[0], view.shape[1], view.strides[0]
    PyBuffer_Release(&view)
    return grid


cdef inline void _convert(
    const number* values, Py_ssize_t step, Py_ssize_t count, double* out
) noexcept nogil:
    cdef Py_ssize_t i
    for i in range(count):
        out[i] = (<const number*>(<const char*>values + i * step))[0]


cdef inline void _convert_run(
    const number* values, Py_ssize_t step, Py_ssize_t count, double* out
) noexcept nogil:
    if step == sizeof(number):
        _convert(values, sizeof(number), count, out)
    else:
        _convert(values, step, count, out)


cdef const double* _read(
    Line line, Py_ssize_t first, Py_ssize_t count, double* spare
) noexcept nogil:
    """Up to RUN values as doubles: where they lie if they can, and otherwise in `spare`."""
    cdef const char* at = line.start + first * line.step
    if line.kind == c"f" and line.size == 8:
        if line.step == 8:
            return <const double*>at
        _convert(<const double*>at, line.step, count, spare)
    elif line.kind == c"f":
        _convert_run(<const float*>at, line.step, count, spare)
    elif line.kind == c"i" and line.size == 8:
        _convert_run(<const long long*>at, line.step, count, spare)
    elif line.kind == c"i" and line.size == 4:
        _convert_run(<const int*>at, line.step, count, spare)
    elif line.kind == c"i" and line.size == 2:
        _convert(<const short*>at, line.step, count, spare)
    elif line.kind == c"i":
        _convert(<const signed char*>at, line.step, count, spare)
    elif line.size == 8:
        _convert(<const unsigned long long*>at, line.step, count, spare)
    elif line.size == 4:
        _convert(<const unsigned int*>at, line.step, count, spare)
    elif line.size == 2:
        _convert(<const unsigned short*>at, line.step, count, spare)
    else:
        _convert_run(<const unsigned char*>at, line.step, count, spare)
    return spare


cdef inline void _interleave(
    const double** columns, Py_ssize_t width, Py_ssize_t height, floating* out, Py_ssize_t pitch
) noexcept nogil:
    """Write up to D_LANES columns side by side."""
    cdef vd square[D_LANES]
    cdef Py_ssize_t i, top, lane
    if height < D_LANES or width < D_LANES:
        for lane in range(width):
            for i in range(height):
                out[i * pitch + lane] = columns[lane][i]
        return
    for i from 0 <= i < height by D_LANES:
        top = min(i, height - D_LANES)  # The last square overlaps the one before.
        for lane in range(D_LANES):
            square[lane] = d_load(columns[lane] + top)
        d_transpose(square)
        for lane in range(D_LANES):
            d_narrow(out + (top + lane) * pitch, square[lane])


cdef class _Copy(Loop):
    cdef Grid source, out
    cdef Line* columns  # if they lie in several arrays
    cdef bint by_column
    cdef Py_ssize_t tall, wide, across

    cdef void run(self, Py_ssize_t start, Py_ssize_t stop, int thread) noexcept nogil:
        cdef double* largest = <double*>self.scratch(thread)
        cdef Py_ssize_t tile
        for tile in range(start, stop):
            if self.out.first.size == 4:
                _copy_tile(self, tile, <float*>self.out.first.start, largest)
            else:
                _copy_tile(self, tile, <double*>self.out.first.start, largest)

    cdef double fill(self, int threads) except? -1:
        cdef Py_ssize_t height = self.out.count, width = self.out.length, chunk = 1
        if height == 0 or width == 0:
            return 0
        self.wide = min(width, AREA // min(height, <Py_ssize_t>SIDE if self.by_column else 1))
        self.tall = min(AREA // self.wide, <Py_ssize_t>RUN)
        self.tall -= self.tall % 16 if self.tall > 16 else 0
        self.across = (width - 1) // self.wide + 1
        # The system clears a new page in the cache of the thread that touches it first.
        if height * self.out.gap > 4 * threads * HUGE_PAGE:
            chunk = HUGE_PAGE // (min(self.tall, height) * self.wide * self.out.first.size)
        self.reserve(threads, sizeof(double))
        self.execute(((height - 1) // self.tall + 1) * self.across, chunk, threads)
        return largest_noted(self, threads)


cdef inline Line _line(_Copy loop, Py_ssize_t index) noexcept nogil:
    cdef Line line = loop.source.first
    if loop.columns:
        return loop.columns[index]
    line.start += index * loop.source.gap
    return line


cdef inline void _fetch(Line line, Py_ssize_t first, Py_ssize_t count) noexcept nogil:
    """The hardware follows only a few lines at a time."""
    cdef Py_ssize_t offset
    if line.step == line.size:
        for offset from first * line.size <= offset < (first + count) * line.size by 64:
            prefetch(line.start + offset)


cdef void _copy_tile(_Copy loop, Py_ssize_t tile, floating* out, double* largest) noexcept nogil:
    cdef Py_ssize_t top = tile // loop.across * loop.tall, left = tile % loop.across * loop.wide
    cdef Py_ssize_t height = min(loop.tall, loop.out.count - top)
    cdef Py_ssize_t width = min(loop.wide, loop.out.length - left)
    cdef Py_ssize_t i, j, lane, first, count, pitch = loop.out.gap // <Py_ssize_t>sizeof(floating)
    cdef double spare[D_LANES][RUN]
    cdef const double* lines[D_LANES]
    out += top * pitch + left
    if loop.by_column:
        count = min(width, <Py_ssize_t>D_LANES)
        for j from 0 <= j < width by D_LANES:
            first = min(j, width - count)
            for lane in range(count):
                if j + D_LANES + lane < width:
                    _fetch(_line(loop, left + j + D_LANES + lane), top, height)
                lines[lane] = _read(_line(loop, left + first + lane), top, height, spare[lane])
            _interleave(lines, count, height, out + first, pitch)
    else:
        for i in range(height):
            for first from 0 <= first < width by RUN:
                count = min(width - first, <Py_ssize_t>RUN)
                lines[0] = _read(_line(loop, top + i), left + first, count, spare[0])
                for j in range(count):
                    out[i * pitch + first + j] = lines[0][j]
    if width == pitch:
        width, height = width * height, 1
    for i in range(height):
        note_largest(out + i * pitch, width, largest)


def copy_floats(X, out, int threads):
    """Copy X to `out`, and return the largest magnitude, or NaN if X holds one.

    X is an aligned matrix of booleans, integers, float32 or float64, in native byte order and with
    any strides. `out` is float32 or float64, and has contiguous rows.
    """
    cdef _Copy loop = _Copy()
    loop.source, loop.out = _grid(X), _grid(out)
    loop.by_column = loop.source.length < 32 or (
        loop.source.count >= D_LANES and llabs(loop.source.gap) < llabs(loop.source.first.step)
    )
    if loop.by_column:
        loop.source = _grid(X.T)
    return loop.fill(threads)


def gather_floats(blocks, out, int threads):
    """As `copy_floats`, from pairs of a matrix and the columns of `out` that its rows become."""
    cdef _Copy loop = _Copy()
    cdef Grid grid
    cdef Py_ssize_t place
    loop.out, loop.by_column = _grid(out), True
    loop.columns = <Line*>loop.allocate(loop.out.length * sizeof(Line))
    for values, places in blocks:
        grid = _grid(values)
        for place in places.tolist():
            loop.columns[place] = grid.first
            grid.first.start += grid.gap
    return loop.fill(threads)


def is_canonical(const int[::1] columns, const int[::1] starts, int width):
    """Whether `starts` divides all of `columns` into rows of rising columns below `width`."""
    cdef Py_ssize_t i, start, size = columns.shape[0], count = starts.shape[0] - 1, falls = 0
    cdef unsigned largest = columns[0] if size else 0
    if starts[0] != 0 or starts[count] != size:
        return False
    for i in range(1, size):
        largest = max(largest, <unsigned>columns[i])
        falls += columns[i] <= columns[i - 1]
    # The only falls allowed are those from one row to the next.
    for i in range(count):
        start = starts[i]
        if not start <= starts[i + 1] <= size:
            return False
        if 0 < start < starts[i + 1]:
            falls -= columns[start] <= columns[start - 1]
    return falls == 0 and largest < <unsigned>width
