"""Finding each dense value's bin: the first whose edge is not below it."""

cimport cython
from cython cimport floating
from libc.math cimport INFINITY, isnan, nextafterf
from libc.stdint cimport int64_t, uint8_t
from libc.string cimport memcpy, memset

from boosting.table cimport Feature, Table, first_byte, read_table, tile_bytes, tile_width
from fastml._kernels.loop cimport Loop
from simd.vector cimport (
    D_LANES,
    F_LANES,
    d_at_most,
    d_load,
    d_splat,
    f_at_most,
    f_load,
    f_splat,
    lowest_bit,
    prefetch,
    vd,
    vf,
)


cdef enum:
    BLOCK = 256
    # A feature has 256 edges, padded with infinity, and then every 16th of them.
    EDGES = 256 + 16


cdef inline int _first_of_16(const floating* edges, floating value) noexcept nogil:
    cdef unsigned bits = 0
    cdef vf single
    cdef vd double_
    cdef int k
    if floating is float:
        single = f_splat(value)
        for k from 0 <= k < 16 by F_LANES:
            bits |= f_at_most(single, f_load(edges + k)) << k
    else:
        double_ = d_splat(value)
        for k from 0 <= k < 16 by D_LANES:
            bits |= d_at_most(double_, d_load(edges + k)) << k
    return lowest_bit(bits)


cdef inline bint _add_bins(
    const char* source, Py_ssize_t stride, int count, const floating* edges, const Feature* feature,
    uint8_t* bytes,
) noexcept nogil:
    """Add the values' digit to their bytes. Return whether a value is missing."""
    cdef int i, b, place = feature.place, last = feature.bins - 1
    cdef bint missing = False
    cdef floating value
    for i in range(count):
        memcpy(&value, source + i * stride, sizeof(value))
        if isnan(value):
            b, missing = last, True
        else:
            b = 16 * _first_of_16(edges + 256, value) if last > 15 else 0
            b += _first_of_16(edges + b, value)
        bytes[i] += b * place
    return missing


@cython.final
cdef class Coder(Loop):
    """Writes the bytes of a dense `Binned`, from values of the float type of `itemsize` bytes."""

    cdef object binned
    cdef Table table
    cdef char* edges
    cdef const char* X
    cdef Py_ssize_t first_row, row_stride, column_stride, itemsize
    cdef uint8_t[::1] missing

    def __init__(self, binned, Py_ssize_t itemsize, uint8_t[::1] missing):
        """`missing` is set for each column in which a value turns out to be."""
        self.binned, self.table = binned, read_table(binned)
        self.itemsize, self.missing = itemsize, missing
        self.edges = <char*>self.allocate(EDGES * itemsize * self.table.n_features)
        cdef const double[::1] edges = binned.edges
        cdef const int64_t[::1] starts = binned.edge_starts
        cdef const Feature* feature
        cdef Py_ssize_t j, k, b
        cdef double edge
        for j in range(self.table.n_features):
            feature = self.table.features + j
            for k in range(EDGES):
                b, edge = k if k < 256 else 16 * (k - 256) + 15, INFINITY
                if b < feature.bins - 1 - feature.has_missing:
                    edge = edges[starts[feature.column] + b]
                if itemsize == 8:
                    (<double*>self.edges)[EDGES * j + k] = edge
                elif <float>edge > edge:
                    (<float*>self.edges)[EDGES * j + k] = nextafterf(<float>edge, -INFINITY)
                else:
                    (<float*>self.edges)[EDGES * j + k] = <float>edge

    def code(self, X, Py_ssize_t first_row, int threads):
        """X has the rows from `first_row` on, with any strides."""
        self.X, self.first_row = <const char*><size_t>X.ctypes.data, first_row
        self.row_stride, self.column_stride = X.strides
        self.execute(len(X), BLOCK * min(1 + len(X) // BLOCK // threads // 8, 16), threads)

    cdef void run(self, Py_ssize_t start, Py_ssize_t stop, int thread) noexcept nogil:
        cdef Py_ssize_t first
        for first from start <= first < stop by BLOCK:
            self._code_block(first, min(first + BLOCK, stop))

    cdef void _code_block(self, Py_ssize_t start, Py_ssize_t stop) noexcept nogil:
        cdef const Table* table = &self.table
        cdef const Feature* feature
        cdef const char* source
        cdef uint8_t* out
        cdef uint8_t bytes[BLOCK]
        cdef Py_ssize_t i, j, tile, width, count = stop - start, row = self.first_row + start
        cdef Py_ssize_t stride = self.row_stride
        cdef char* edges
        cdef bint missing
        # Of rows that are end to end, each feature fetches a share of the next block.
        cdef Py_ssize_t ahead = stop * stride, share = 0
        if 0 < self.column_stride < stride <= 1 << 10:
            share = count * stride // max(table.n_features, 1)
        memset(bytes, 0, BLOCK)
        for tile in range(table.n_tiles):
            width = tile_width(table, tile)
            for j in range(table.tiles[tile], table.tiles[tile + 1]):
                feature = table.features + j
                source = self.X + start * self.row_stride + feature.column * self.column_stride
                for i from ahead + j * share <= i < ahead + (j + 1) * share by 64:
                    prefetch(self.X + i)
                edges = self.edges + EDGES * self.itemsize * j
                if self.itemsize == 4:
                    missing = _add_bins(source, stride, count, <float*>edges, feature, bytes)
                else:
                    missing = _add_bins(source, stride, count, <double*>edges, feature, bytes)
                if missing:
                    self.missing[feature.column] = True
                if feature.place > 1:
                    continue
                out = <uint8_t*>tile_bytes(table, tile) + row * width
                out += feature.byte - first_byte(table, tile)
                for i in range(count):
                    out[i * width] = bytes[i]
                if table.by_columns != NULL:
                    out = <uint8_t*>table.by_columns + feature.byte * table.n_rows
                    memcpy(out + row, bytes, count)
                memset(bytes, 0, BLOCK)
