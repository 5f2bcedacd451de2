# Which rows each leaf has.
#
# The rows are cut into shards, each with a list of its own rows' 16-bit numbers. A leaf has one
# span of each list, so shards are partitioned apart, and their rows stay in order. Rows that a
# tree does not learn from only follow its splits, in a second span.

from libc.math cimport fabs
from libc.stdint cimport uint8_t, uint16_t, uint64_t
from libc.string cimport memcpy

from boosting.table cimport Feature, Table, first_byte, tile_bytes, tile_width
from boosting.words cimport Sums
from simd.draws cimport draw_uniform, mix
from simd.vector cimport count_bits, prefetch
from simd.wholes cimport SHUFFLES_BYTES, shuffle_bytes


cdef enum:
    SHARD = 1 << 14

cdef struct Span:
    uint16_t start, stop

# Reads a leaf's rows in order.
cdef struct Cursor:
    const uint16_t* order
    const Span* spans
    Py_ssize_t shard, offset, left


cdef inline Py_ssize_t draw_rows(
    uint16_t* order, Py_ssize_t first, int count, const uint8_t* weighty, double share, uint64_t key
) noexcept nogil:
    """Put a shard's rows that a tree learns from in front, and return their count."""
    cdef int i, front = 0, back = count - 1
    cdef bint used
    cdef uint64_t counter = mix(key + first)
    if weighty == NULL and share >= 1:
        for i in range(count):
            order[i] = i
        return count
    for i in range(count):
        used = share >= 1 or draw_uniform(&counter) < share
        if weighty != NULL:
            used &= weighty[first + i]
        order[front] = order[back] = i
        front, back = front + used, back - 1 + used
    return front


cdef inline void fill_packings(uint8_t* packings) noexcept nogil:
    """For each set of eight bits, the shuffle that packs those 16-bit lanes at the front."""
    cdef int bits, lane, i
    for bits in range(256):
        i = 16 * bits
        for lane in range(8):
            if bits >> lane & 1:
                packings[i], packings[i + 1] = 2 * lane, 2 * lane + 1
                i += 2


cdef inline int partition(
    uint16_t* order, Span span, const uint8_t* bytes, Py_ssize_t stride, const uint8_t* goes_left,
    const uint8_t* packings, uint16_t* spare,
) noexcept nogil:
    """Move the rows whose byte `goes_left` to the span's front, and return where they end."""
    cdef Py_ssize_t k, row, side, i = span.start, left = span.start, right = 0
    cdef size_t bits
    while SHUFFLES_BYTES and i + 8 <= span.stop:
        bits = 0
        for k in range(8):
            bits = 2 * bits + goes_left[bytes[order[i + 7 - k] * stride]]
        prefetch(order + SHARD + i)
        if stride == 1:
            # The next shard's rows of this leaf are about as dense.
            prefetch(bytes + SHARD + order[i])
            prefetch(bytes + SHARD + order[i + 4])
        else:
            for k in range(8):
                prefetch(bytes + order[min(i + 96, span.stop - 8) + k] * stride)
        shuffle_bytes(spare + right, order + i, packings + 16 * (bits ^ 255))
        shuffle_bytes(order + left, order + i, packings + 16 * bits)
        side = count_bits(bits)
        i, left, right = i + 8, left + side, right + 8 - side
    for i in range(i, span.stop):
        row = order[i]
        side = goes_left[bytes[row * stride]]
        order[left] = spare[right] = row
        left, right = left + side, right + 1 - side
    memcpy(order + left, spare, 2 * right)
    return left


cdef inline const uint8_t* dense_column(
    const Table* table, const Feature* feature, Py_ssize_t* stride
) noexcept nogil:
    cdef Py_ssize_t tile = 0
    if table.by_columns != NULL:
        stride[0] = 1
        return table.by_columns + feature.byte * table.n_rows
    while first_byte(table, tile + 1) <= feature.byte:
        tile += 1
    stride[0] = tile_width(table, tile)
    return tile_bytes(table, tile) + feature.byte - first_byte(table, tile)


cdef inline void spread_column(
    const Table* table, Py_ssize_t feature, Py_ssize_t first, uint8_t* bytes
) noexcept nogil:
    """Write the stored bins of a sparse feature, in the shard that starts at the row `first`."""
    cdef Py_ssize_t i = table.column_starts[feature], stop = table.column_starts[feature + 1]
    cdef Py_ssize_t middle, high = stop
    while i < high:
        middle = (i + high) // 2
        if table.column_rows[middle] < first:
            i = middle + 1
        else:
            high = middle
    while i < stop and table.column_rows[i] < first + SHARD:
        bytes[table.column_rows[i] - first] = table.column_bins[i]
        i += 1


cdef inline Cursor cursor_at(
    const uint16_t* order, const Span* spans, Py_ssize_t start, Py_ssize_t stop
) noexcept nogil:
    """For a leaf's rows from its `start`th up to its `stop`th."""
    cdef Cursor cursor = Cursor(order, spans, 0, start, stop - start)
    while cursor.left and cursor.offset >= spans[cursor.shard].stop - spans[cursor.shard].start:
        cursor.offset -= spans[cursor.shard].stop - spans[cursor.shard].start
        cursor.shard += 1
    return cursor


cdef inline int take_rows(Cursor* cursor, int* rows, Py_ssize_t most) noexcept nogil:
    cdef int i, count, first, taken = 0, wanted = min(most, cursor.left)
    cdef const uint16_t* order
    cdef Span span
    while taken < wanted:
        span, first = cursor.spans[cursor.shard], cursor.shard * SHARD
        order = cursor.order + first + span.start + cursor.offset
        count = min(wanted - taken, span.stop - span.start - cursor.offset)
        for i from 0 <= i < count by 32:
            prefetch(order + i + wanted)
            if cursor.left > taken + span.stop - span.start - cursor.offset:
                prefetch(cursor.order + first + SHARD + cursor.spans[cursor.shard + 1].start + i)
        for i in range(count):
            rows[taken + i] = first + order[i]
        taken += count
        cursor.offset += count
        if cursor.offset == span.stop - span.start:
            cursor.shard, cursor.offset = cursor.shard + 1, 0
    cursor.left -= taken
    return taken


cdef inline void add_pairs(
    const uint16_t* order, Span span, const float* pairs, bint sizes, Sums* sums
) noexcept nogil:
    """Add up a span's gradients, or their sizes, and its Hessians."""
    cdef double g[4]
    cdef double h[4]
    cdef const float* pair
    cdef Py_ssize_t k, i = span.start
    for k in range(4):
        g[k] = h[k] = 0
    while i + 4 <= span.stop:
        # The spans cover the shard, so between them they fetch all of the next one's floats.
        prefetch(pairs + 2 * (SHARD + i))
        for k in range(4):
            pair = pairs + 2 * order[i + k]
            g[k] += fabs(pair[0]) if sizes else pair[0]
            h[k] += pair[1]
        i += 4
    for i in range(i, span.stop):
        pair = pairs + 2 * order[i]
        g[0] += fabs(pair[0]) if sizes else pair[0]
        h[0] += pair[1]
    sums.g += g[0] + g[1] + g[2] + g[3]
    sums.h += h[0] + h[1] + h[2] + h[3]
    sums.count += span.stop - span.start


cdef inline void add_value(
    const uint16_t* order, Span span, double value, double* scores
) noexcept nogil:
    cdef Py_ssize_t k, i = span.start
    while i + 4 <= span.stop:
        prefetch(scores + SHARD + i)
        for k in range(4):
            scores[order[i + k]] += value
        i += 4
    for i in range(i, span.stop):
        scores[order[i]] += value
