# The binned rows, as the engine's binning.py lays them out.

from libc.stdint cimport int64_t, uint8_t, uint32_t


cdef enum:
    # The most bytes that a dense tile has for a row. Its cells then about fit the first cache.
    TILE_BYTES = 32

# A column that can be split. Its bin is ``byte // place % bins``.
cdef struct Feature:
    int64_t cell  # where its bins start in a histogram
    int column, bins, byte, place
    int zero_bin  # which a sparse matrix does not store
    uint8_t has_missing  # which is then the last bin
    uint8_t categorical

cdef struct Table:
    Py_ssize_t n_rows, n_features, n_cells, n_tiles
    const Feature* features  # and one more, which ends the cells and the bytes
    const int64_t* tiles  # the first feature of each, and the end of the last
    bint sparse
    # Dense: tile after tile, each by rows; and the same bytes by columns, or NULL.
    const uint8_t* by_rows
    const uint8_t* by_columns
    # Sparse: each tile as a CSR matrix of cells; and all as a CSC matrix of bins.
    const int64_t* row_starts
    const uint32_t* row_cells
    const int64_t* column_starts
    const int* column_rows
    const uint8_t* column_bins


cdef inline void* address(array) except? NULL:
    return NULL if array is None else <void*><size_t>array.ctypes.data


cdef inline Table read_table(binned) except *:
    """From a `Binned`, which the caller keeps alive."""
    cdef const Feature[::1] features = binned.features
    codes = binned.codes
    return Table(
        binned.n_rows, len(features) - 1, features[len(features) - 1].cell, len(codes.tiles) - 1,
        &features[0], <int64_t*>address(codes.tiles), codes.by_rows is None,
        <uint8_t*>address(codes.by_rows), <uint8_t*>address(codes.by_columns),
        <int64_t*>address(codes.row_starts), <uint32_t*>address(codes.row_cells),
        <int64_t*>address(codes.column_starts), <int*>address(codes.column_rows),
        <uint8_t*>address(codes.column_bins),
    )


cdef inline int first_byte(const Table* table, Py_ssize_t tile) noexcept nogil:
    return table.features[table.tiles[tile]].byte


cdef inline int tile_width(const Table* table, Py_ssize_t tile) noexcept nogil:
    return first_byte(table, tile + 1) - first_byte(table, tile)


cdef inline const uint8_t* tile_bytes(const Table* table, Py_ssize_t tile) noexcept nogil:
    return table.by_rows + first_byte(table, tile) * table.n_rows
