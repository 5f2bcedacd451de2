"""From a table's separate columns to the rows of one matrix."""

from cython cimport floating
from libc.math cimport NAN
from libc.stdint cimport int8_t, int16_t, int32_t, int64_t, uint8_t, uint16_t, uint32_t, uint64_t

from fastml._kernels.loop cimport Loop
from fastml._kernels.rows cimport Rows


cdef enum:
    BLOCK = 256  # rows, whose part of the matrix stays in the cache while the columns fill it

ctypedef fused number:
    float
    double
    int8_t
    int16_t
    int32_t
    int64_t
    uint8_t
    uint16_t
    uint32_t
    uint64_t

cdef struct Source:
    const char* items
    Py_ssize_t stride
    const double* codes  # if the items are keys
    int kind  # a place in KINDS

KINDS = {name: i for i, name in enumerate("f4 f8 i1 i2 i4 i8 u1 u2 u4 u8".split())}
KINDS["b1"] = KINDS["u1"]


cdef inline void _read(
    const number* item, const Source* source, Py_ssize_t count, double* out
) noexcept nogil:
    cdef Py_ssize_t i, stride = source.stride
    cdef const double* codes = source.codes
    for i in range(count):
        if codes:
            out[i] = codes[<Py_ssize_t>item[0]] if <Py_ssize_t>item[0] >= 0 else NAN
        else:
            out[i] = <double>item[0]
        item = <const number*>(<const char*>item + stride)


cdef void _read_any(
    const Source* source, Py_ssize_t row, Py_ssize_t count, double* out
) noexcept nogil:
    cdef const char* item = source.items + row * source.stride
    if source.kind == 0:
        _read(<const float*>item, source, count, out)
    elif source.kind == 1:
        _read(<const double*>item, source, count, out)
    elif source.kind == 2:
        _read(<const int8_t*>item, source, count, out)
    elif source.kind == 3:
        _read(<const int16_t*>item, source, count, out)
    elif source.kind == 4:
        _read(<const int32_t*>item, source, count, out)
    elif source.kind == 5:
        _read(<const int64_t*>item, source, count, out)
    elif source.kind == 6:
        _read(<const uint8_t*>item, source, count, out)
    elif source.kind == 7:
        _read(<const uint16_t*>item, source, count, out)
    elif source.kind == 8:
        _read(<const uint32_t*>item, source, count, out)
    else:
        _read(<const uint64_t*>item, source, count, out)


cdef inline void _spread(
    const double* values, Py_ssize_t count, floating* out, Py_ssize_t width
) noexcept nogil:
    cdef Py_ssize_t i
    for i in range(count):
        out[i * width] = <floating>values[i]


cdef class _Interleaving(Loop):
    cdef Source* sources
    cdef Rows out

    cdef void run(self, Py_ssize_t start, Py_ssize_t stop, int thread) noexcept nogil:
        cdef double values[BLOCK]
        cdef Py_ssize_t j, count, width = self.out.width
        while start < stop:
            count = min(BLOCK, stop - start)
            for j in range(width):
                _read_any(self.sources + j, start, count, values)
                if self.out.single:
                    _spread(values, count, <float*>self.out.floats + start * width + j, width)
                else:
                    _spread(values, count, <double*>self.out.doubles + start * width + j, width)
            start += count


def interleave(list columns, list codes, out, int threads):
    """Fill column j of `out` with ``columns[j]``, or with ``codes[j][columns[j]]``.

    A key of -1 gives NaN. The codes are float64.
    """
    cdef _Interleaving loop = _Interleaving()
    cdef const double[::1] table
    cdef Py_ssize_t j
    loop.out = Rows(out)
    loop.sources = <Source*>loop.allocate(len(columns) * sizeof(Source))
    for j, column in enumerate(columns):
        loop.sources[j].items = <const char*><size_t>column.ctypes.data
        loop.sources[j].stride = column.strides[0]
        loop.sources[j].kind = KINDS[column.dtype.str[1:]]
        if codes[j] is not None:
            table = codes[j]
            loop.sources[j].codes = &table[0]
    loop.execute(loop.out.count, BLOCK * (1 + 512 // len(columns)), threads)
