# Adding a node's rows to its histogram, a tile of features at a time.
#
# A histogram is a plane of words, one for each bin of each feature, or two planes if the words are
# twins. Dense rows are first added to a thread's own cells, 256 for each byte of a row, which are
# then drained into the planes. Features with few bins share a byte, and so an addition.

from libc.stdint cimport int64_t, uint8_t, uint32_t, uint64_t
from libc.string cimport memcpy, memset

from boosting.shards cimport Cursor, take_rows
from boosting.table cimport TILE_BYTES, Feature, Table, first_byte, tile_bytes, tile_width
from boosting.words cimport (
    BATCH_ROWS,
    Cell,
    Format,
    Grid,
    Sums,
    add_batch,
    batch_format,
    cell_of,
    g_room,
    quantise,
)
from simd.vector cimport D_LANES, prefetch
from simd.wholes cimport u_load, u_running_sum, u_splat, u_splat_last, u_store, u_sum, vu


cdef enum:
    BLOCK = 256
    # The rows by which fetching runs ahead.
    AHEAD = 48
    # A cache line over 256 words, so that the bytes' low bins fall in different sets of the cache.
    STRIDE = 264
    # Which of a thread's sets of cells: for the planes' words, and for a batch's.
    FIRST = 0
    SECOND = 1
    BATCH = 2

# A thread's scratch. Its cells are zero between uses.
cdef struct Tally:
    uint64_t cells[3][TILE_BYTES * STRIDE]
    uint64_t words[2][BLOCK]
    uint64_t pairs[BLOCK + 8]
    uint64_t margin[256]
    int rows[2 * BLOCK]  # this block's and the next one's
    int used[TILE_BYTES]  # the bytes that the tree may split on
    int n_used

cdef struct Source:
    const Table* table
    const uint64_t* pairs  # each row's gradient and Hessian, as two floats
    const uint8_t* drawn  # whether the tree may split on each feature
    double salt


# The words of a tally's rows, on their way to some cells.
cdef struct Block:
    const Tally* tally
    const uint8_t* matrix
    const uint64_t* pairs
    const uint64_t* words
    uint64_t* cells
    int count


cdef inline void _add_rows(Block block, Py_ssize_t width, bint whole) noexcept nogil:
    """Unless rows are added `whole`, only their used bytes are."""
    cdef Py_ssize_t i, j, k, n_used = block.tally.n_used
    cdef const int* rows = &block.tally.rows[0]
    cdef const uint8_t* row
    cdef uint64_t word
    for i in range(block.count):
        row = block.matrix + rows[i + AHEAD] * width
        prefetch(row)
        if width > 8:
            prefetch(row + width - 1)
        prefetch(block.pairs + rows[i + BLOCK])
        row, word = block.matrix + rows[i] * width, block.words[i]
        if not whole:
            for k in range(n_used):
                j = block.tally.used[k]
                block.cells[j * STRIDE + row[j]] += word
            continue
        # The compiler unrolls at most 16 steps.
        for j in range(min(width, 16)):
            block.cells[j * STRIDE + row[j]] += word
        for j in range(16, width):
            block.cells[j * STRIDE + row[j]] += word


cdef inline void _add_near(Block block, int width, int least) noexcept nogil:
    """For a width from `least` to three more. Each gets a loop of its own, without branches."""
    if width == least:
        _add_rows(block, least, True)
    elif width == least + 1:
        _add_rows(block, least + 1, True)
    elif width == least + 2:
        _add_rows(block, least + 2, True)
    else:
        _add_rows(block, least + 3, True)


cdef inline void _add_within(Block block, int width, int least) noexcept nogil:
    if width < least + 4:
        _add_near(block, width, least)
    elif width < least + 8:
        _add_near(block, width, least + 4)
    elif width < least + 12:
        _add_near(block, width, least + 8)
    else:
        _add_near(block, width, least + 12)


cdef inline void _add_dense(Block block, int width) noexcept nogil:
    if block.tally.n_used < width:
        _add_rows(block, width, False)
    elif width <= 16:
        _add_within(block, width, 1)
    else:
        _add_within(block, width, 17)


cdef inline void _add_sparse(
    const Table* table, Py_ssize_t tile, const int* rows, int count, const uint64_t* words,
    uint64_t* plane,
) noexcept nogil:
    cdef const int64_t* starts = table.row_starts + tile * table.n_rows
    cdef const uint32_t* cells = table.row_cells
    cdef Py_ssize_t i, j
    cdef uint64_t word
    for i in range(count):
        prefetch(starts + rows[i + AHEAD])
        prefetch(cells + starts[rows[i + AHEAD // 3]])
        word = words[i]
        for j in range(starts[rows[i]], starts[rows[i] + 1]):
            plane[cells[j]] += word


cdef inline void _fold(uint64_t* cells, int bins, int place, uint64_t* margin) noexcept nogil:
    """Write the sums for a byte's leading digit, and leave those for its other digits."""
    cdef int b, i
    cdef uint64_t word, total
    cdef vu part, kept, zero = u_splat(0)
    if place % D_LANES == 0:
        for b in range(bins):
            kept = zero
            for i from 0 <= i < place by D_LANES:
                part = u_load(cells + b * place + i)
                u_store(cells + b * place + i, zero)
                u_store(cells + i, u_load(cells + i) + part)
                kept = kept + part
            margin[b] = u_sum(kept)
        return
    for b in range(bins):
        total = 0
        for i in range(place):
            word, cells[b * place + i] = cells[b * place + i], 0
            cells[i] += word
            total += word
        margin[b] = total


cdef inline void _drain(
    const Table* table, Py_ssize_t tile, Tally* tally, int which, const Format* format,
    uint64_t* planes,
) noexcept nogil:
    cdef const Feature* feature = table.features + table.tiles[tile]
    cdef uint64_t* cells
    cdef uint64_t* sums
    cdef uint64_t* plane
    cdef int k, b, bins = 0, start = feature.byte
    for k in range(tally.n_used):
        cells = tally.cells[which] + tally.used[k] * STRIDE
        while feature.byte < start + tally.used[k]:
            feature += 1
        while feature.byte == start + tally.used[k]:
            sums, bins, plane = cells, feature.bins, planes + feature.cell
            if feature.place > 1:
                sums = tally.margin
                _fold(cells, bins, feature.place, sums)
            if which == BATCH:
                add_batch(sums, bins, format, plane, plane + table.n_cells)
            else:
                plane += which * table.n_cells
                for b in range(bins):
                    plane[b] += sums[b]
            feature += 1
        memset(cells, 0, 8 * bins)


cdef inline void _list_bytes(const Source* source, Py_ssize_t tile, Tally* tally) noexcept nogil:
    cdef const Table* table = source.table
    cdef Py_ssize_t j
    cdef int byte
    tally.n_used = 0
    for j in range(table.tiles[tile], table.tiles[tile + 1]):
        byte = table.features[j].byte - first_byte(table, tile)
        if source.drawn[j] and not (tally.n_used and tally.used[tally.n_used - 1] == byte):
            tally.used[tally.n_used] = byte
            tally.n_used += 1


cdef inline const uint64_t* _gather(const uint64_t* pairs, Tally* tally, int count) noexcept nogil:
    cdef Py_ssize_t i, k
    if count == BLOCK and tally.rows[BLOCK - 1] - tally.rows[0] == BLOCK - 1:
        return pairs + tally.rows[0]
    for i from 0 <= i < count by 4:
        for k in range(4):
            tally.pairs[i + k] = pairs[tally.rows[i + k]]
    for i in range(D_LANES):
        tally.pairs[count + i] = 0
    return tally.pairs


cdef inline bint _fits_batch(Sums room) noexcept nogil:
    cdef Format format = batch_format()
    return room.count <= BATCH_ROWS and room.g <= g_room(format) and room.h <= format.h_mask


cdef inline Cell fill_tile(
    const Source* source, Py_ssize_t tile, Cursor cursor, const Grid* grid, Tally* tally,
    uint64_t* planes,
) noexcept nogil:
    """Write a tile's part of the histogram of a cursor's rows, and return their total."""
    cdef const Table* table = source.table
    cdef Py_ssize_t start = table.features[table.tiles[tile]].cell
    cdef Py_ssize_t stop = table.features[table.tiles[tile + 1]].cell
    cdef int k, which, count, n_planes = 1 + grid.format.twin
    cdef Sums room, total = Sums(0, 0, 0), batch = total
    cdef bint batched, unbatched = False
    cdef const uint64_t* pairs
    cdef Block block
    cdef double g
    for k in range(n_planes):
        memset(planes + k * table.n_cells + start, 0, 8 * (stop - start))
    if not table.sparse:
        _list_bytes(source, tile, tally)
    cdef int coming = take_rows(&cursor, tally.rows + BLOCK, BLOCK)
    while coming:
        memcpy(tally.rows, tally.rows + BLOCK, 4 * BLOCK)
        count, coming = coming, take_rows(&cursor, tally.rows + BLOCK, BLOCK)
        pairs, batched = _gather(source.pairs, tally, count), grid.batched
        if batched:
            room = quantise(
                pairs, tally.rows, count, grid, source.salt, batch_format(), tally.words[0], NULL,
                &g,
            )
            # An outlier may overflow a batch by itself. Its block is then added as twin words.
            batched = _fits_batch(room)
        if batched:
            batch = Sums(batch.g + room.g, batch.h + room.h, batch.count + count)
            if not _fits_batch(batch):
                _drain(table, tile, tally, BATCH, &grid.format, planes)
                batch = room
        else:
            unbatched = True
            room = quantise(
                pairs, tally.rows, count, grid, source.salt, grid.format, tally.words[0],
                tally.words[1], &g,
            )
        total = Sums(total.g + g, total.h + room.h, total.count + count)
        for k in range(1 if batched else n_planes):
            if table.sparse:
                _add_sparse(
                    table, tile, tally.rows, count, tally.words[k], planes + k * table.n_cells
                )
            else:
                which = BATCH if batched else k
                block = Block(
                    tally, tile_bytes(table, tile), source.pairs, &tally.words[k][0],
                    &tally.cells[which][0], count,
                )
                _add_dense(block, tile_width(table, tile))
    for which in range(0 if table.sparse else 3):
        if batch.count > 0 if which == BATCH else unbatched and which < n_planes:
            _drain(table, tile, tally, which, &grid.format, planes)
    return cell_of(total, &grid.format)


cdef inline void accumulate(
    const Table* table, const Feature* feature, uint64_t total, uint64_t* cells
) noexcept nogil:
    """Make each of a feature's words in one plane the sum of those up to it."""
    cdef uint64_t running = 0
    cdef vu sums, carried = u_splat(0)
    cdef int b, bins = feature.bins
    for b from 0 <= b <= bins - D_LANES by D_LANES:
        sums = u_running_sum(u_load(cells + b))
        u_store(cells + b, sums + carried)
        carried = carried + u_splat_last(sums)
    if b:
        running = cells[b - 1]
    for b in range(b, bins):
        running += cells[b]
        cells[b] = running
    if table.sparse:
        for b in range(feature.zero_bin, bins):
            cells[b] += total - running
