"""The leaves that rows reach, or the sums of those leaves' values.

Rows are swept through the trees' crowns, if those are given, and walk the rest of the way. A batch
of rows finishes one tree before the next, so a tree is fetched once a batch and sums are in order.
"""

cimport cython
from libc.string cimport memcpy, memset

from fastml._kernels.crowns cimport EXITS, Crowns
from fastml._kernels.loop cimport Loop, carve
from fastml._kernels.rows cimport Rows, buffer_of
from fastml._kernels.splits cimport Nodes, Splits, first_split, root_target
from simd.flags cimport d_pick, d_pick_any
from simd.vector cimport D_LANES, F_LANES, d_load, d_store, round_up
from tree.sweeping cimport TILE_INTS, fill_tile, sweep
from tree.walking cimport TRIPS, WINDOW, Trips, walk

VECTOR_BYTES = 4 * F_LANES
TILE_BYTES = 4 * TILE_INTS


cdef struct Batch:
    Py_ssize_t start, count
    const char* rows  # dense
    int* tiles


cdef inline void _add_tile(
    Crowns crowns, Py_ssize_t tree, const int* tile, double* sums, bint single
) noexcept nogil:
    cdef int exits[TILE_INTS]
    cdef int i, step = 1 if single else 2
    cdef const double* values = crowns.values + <Py_ssize_t>crowns.first_piece[tree] * EXITS
    sweep(crowns, tree, tile, single, exits)
    if crowns.first_piece[tree + 1] - crowns.first_piece[tree] == 1:
        for i in range(TILE_INTS // step // D_LANES):
            d_store(sums, d_load(sums) + d_pick(values, exits + i * D_LANES * step, step))
            sums += D_LANES
    else:
        for i in range(TILE_INTS // step // D_LANES):
            d_store(sums, d_load(sums) + d_pick_any(values, exits + i * D_LANES * step, step))
            sums += D_LANES


cdef inline void _add_leaves(
    Nodes nodes, const int* targets, Py_ssize_t count, double* out, Py_ssize_t width,
    Py_ssize_t n_values,
) noexcept nogil:
    cdef const double* values = nodes.value
    cdef Py_ssize_t i, j, leaf, n_nodes = nodes.count
    for i in range(count):
        leaf = ~targets[i]
        if n_values > 1 and leaf >= n_nodes:
            out[leaf - n_nodes] += 1
        else:
            for j in range(n_values):
                out[j] += values[leaf * n_values + j]
        out += width


@cython.final
cdef class _Prediction(Loop):
    cdef Splits splits
    cdef Nodes nodes
    cdef Crowns crowns
    cdef Rows X  # transposed, if it is read by columns
    cdef Py_ssize_t n_rows, n_trees, batch_rows, row_bytes, tile_rows, tile_ints, dense_bytes
    cdef Py_ssize_t row_step, column_step  # among dense values
    cdef const int* places     # where a sparse column goes in one. Later columns share the last
    cdef int last_place
    cdef double* sums
    cdef const double* start
    cdef Py_ssize_t width  # of the sums
    cdef bint one_start  # for all rows
    cdef bint tiles_suffice  # the trees are all crown, and have one value to add
    cdef Py_ssize_t* leaves  # if there are no sums

    cdef void run(self, Py_ssize_t start, Py_ssize_t stop, int thread) noexcept nogil:
        cdef char* memory = <char*>self.scratch(thread)
        cdef char* dense = <char*>carve(&memory, self.dense_bytes)
        cdef Batch batch = Batch(start, 0, dense, <int*>memory)
        while batch.start < stop and not self.interrupted(thread):
            batch.count = min(self.batch_rows, stop - batch.start)
            if self.X.sparse:
                self.scatter(&batch, dense, 1)
            else:
                batch.rows = <const char*>self.X.floats + batch.start * self.row_bytes
            if self.crowns is not None:
                self.fill_tiles(&batch)
            if self.sums:
                self.start_sums(&batch)
            if self.tiles_suffice:
                self.add_tiles(&batch)
            else:
                self.descend(&batch, thread)
            if self.X.sparse:
                self.scatter(&batch, dense, 0)
            batch.start += batch.count

    cdef void run_lone_row(self) noexcept nogil:
        """One dense row, down at most `TRIPS` trees."""
        cdef Trips trips
        cdef double values[WINDOW]
        cdef double total
        cdef Py_ssize_t tree, column = 0
        trips.coming = trips.coming_end = NULL
        trips.step = 1
        for tree in range(self.n_trees):
            trips.targets[tree] = root_target(self.nodes, tree)
            trips.rows[tree] = <const char*>self.X.floats
        if self.X.single:
            walk(self.splits, &trips, self.n_trees, <float*>values)
        else:
            walk(self.splits, &trips, self.n_trees, <double*>values)
        if self.width == 1:
            total = self.start[0]
            for tree in range(self.n_trees):
                total += self.nodes.value[~trips.targets[tree]]
            self.sums[0] = total
            return
        memcpy(self.sums, self.start, 8 * self.width)
        for tree in range(self.n_trees):
            _add_leaves(
                self.nodes, trips.targets + tree, 1, self.sums + column, 0, self.nodes.n_values
            )
            column += self.nodes.n_values
            column = column if column < self.width else 0

    cdef void start_sums(self, const Batch* batch) noexcept nogil:
        cdef double* sums = self.sums + batch.start * self.width
        cdef Py_ssize_t filled = self.width, size = batch.count * self.width
        if not self.one_start:
            memcpy(sums, self.start + batch.start * self.width, 8 * size)
            return
        memcpy(sums, self.start, 8 * filled)
        while filled < size:
            memcpy(sums + filled, sums, 8 * min(filled, size - filled))
            filled *= 2

    cdef void scatter(self, const Batch* batch, char* dense, bint filled) noexcept nogil:
        """Write a batch's stored values among zeros, or take them out again."""
        cdef Py_ssize_t row, i
        cdef const Py_ssize_t* starts = self.X.starts + batch.start
        cdef int place, last = self.last_place
        if not filled and batch.count * self.row_bytes < 64 * (starts[batch.count] - starts[0]):
            memset(dense, 0, batch.count * self.row_bytes)
            return
        for row in range(batch.count):
            for i in range(starts[row], starts[row + 1]):
                place = self.places[min(self.X.columns[i], last)]
                if self.X.single:
                    (<float*>dense)[place] = self.X.floats[i] if filled else 0
                else:
                    (<double*>dense)[place] = self.X.doubles[i] if filled else 0
            dense += self.row_bytes

    cdef void fill_tiles(self, const Batch* batch) noexcept nogil:
        cdef Py_ssize_t count, row = 0, down = self.row_step, across = self.column_step
        cdef int* tile = batch.tiles
        cdef const char* rows
        while row < batch.count:
            rows, count = batch.rows + row * self.row_bytes, min(self.tile_rows, batch.count - row)
            if self.X.single:
                fill_tile(self.crowns, <const float*>rows, count, down, across, tile)
            else:
                fill_tile(self.crowns, <const double*>rows, count, down, across, tile)
            row += count
            tile += self.tile_ints

    cdef void add_tiles(self, const Batch* batch) noexcept nogil:
        """Add to one column of the sums at a time."""
        cdef double sums[TILE_INTS]
        cdef double* out
        cdef Py_ssize_t i, column, tree, count, row = 0
        cdef const int* tile = batch.tiles
        while row < batch.count:
            count = min(self.tile_rows, batch.count - row)
            for column in range(self.width):
                out, tree = self.sums + (batch.start + row) * self.width + column, column
                for i in range(self.tile_rows):
                    sums[i] = out[i * self.width] if i < count else 0
                while tree < self.n_trees:
                    if self.X.single:
                        _add_tile(self.crowns, tree, tile, sums, True)
                    else:
                        _add_tile(self.crowns, tree, tile, sums, False)
                    tree += self.width
                for i in range(count):
                    out[i * self.width] = sums[i]
            row += count
            tile += self.tile_ints

    cdef void descend(self, const Batch* batch, int thread) noexcept nogil:
        """Walk many rows of one tree, or a few rows of many trees."""
        cdef Trips trips
        cdef double values[WINDOW]
        cdef Py_ssize_t i, t, row, count, group, tree = 0
        trips.step = self.column_step
        while tree < self.n_trees and not self.interrupted(thread):
            row, group = 0, min(max(TRIPS // batch.count, 1), self.n_trees - tree)
            trips.coming = self.splits.splits + first_split(self.nodes, tree + group)
            trips.coming_end = self.splits.splits + first_split(
                self.nodes, min(tree + group + 1, self.n_trees)
            )
            while row < batch.count:
                count = min(TRIPS, batch.count - row)
                for t in range(group):
                    self.enter(batch, row, count, tree + t, trips.targets + t * count)
                    for i in range(count):
                        trips.rows[t * count + i] = batch.rows + (row + i) * self.row_bytes
                if self.X.single:
                    walk(self.splits, &trips, group * count, <float*>values)
                else:
                    walk(self.splits, &trips, group * count, <double*>values)
                for t in range(group):
                    self.finish(batch.start + row, count, tree + t, trips.targets + t * count)
                row += count
            tree += group

    cdef void enter(
        self, const Batch* batch, Py_ssize_t row, Py_ssize_t count, Py_ssize_t tree, int* targets
    ) noexcept nogil:
        """Find where rows start to walk: at the root, or where they leave the crown."""
        cdef int exits[TILE_INTS]
        cdef Py_ssize_t i
        if self.crowns is None:
            for i in range(count):
                targets[i] = root_target(self.nodes, tree)
            return
        cdef const int* tile = batch.tiles + row // self.tile_rows * self.tile_ints
        cdef const int* beyond = self.crowns.targets + self.crowns.first_piece[tree] * EXITS
        cdef Py_ssize_t step = 1 if self.X.single else 2
        while count > 0:
            if self.X.single:
                sweep(self.crowns, tree, tile, True, exits)
            else:
                sweep(self.crowns, tree, tile, False, exits)
            for i in range(min(count, self.tile_rows)):
                targets[i] = beyond[exits[i * step]]
            count -= self.tile_rows
            targets += self.tile_rows
            tile += self.tile_ints

    cdef void finish(
        self, Py_ssize_t row, Py_ssize_t count, Py_ssize_t tree, const int* targets
    ) noexcept nogil:
        cdef Py_ssize_t i, n_values = self.nodes.n_values, root = self.nodes.starts[tree]
        cdef Py_ssize_t* leaves
        if not self.sums:
            leaves = self.leaves + tree * self.n_rows + row
            for i in range(count):
                leaves[i] = ~targets[i] - root
            return
        cdef double* out = self.sums + row * self.width
        if self.width > n_values:
            out += tree * n_values % self.width
        if n_values == 1:
            _add_leaves(self.nodes, targets, count, out, self.width, 1)
        elif n_values == 2:
            _add_leaves(self.nodes, targets, count, out, self.width, 2)
        else:
            _add_leaves(self.nodes, targets, count, out, self.width, n_values)


def predict(
    Splits splits,
    Crowns crowns,
    X,
    start,
    out,
    Py_ssize_t n_trees,
    Py_ssize_t batch_rows,
    int threads,
    places,
    Py_ssize_t n_columns,
    bint by_columns,
):
    """Fill `out` with `start` plus the leaves' values, or with (trees, rows) of leaves if None.

    The splits read rows of `n_columns`, to which `places` takes the columns of a sparse X. An array
    in Fortran order is not copied if it is read `by_columns`.
    """
    cdef _Prediction loop = _Prediction()
    cdef Py_buffer result = buffer_of(out), first
    loop.splits, loop.nodes, loop.crowns = splits, splits.nodes, crowns
    loop.X = Rows(X.T if by_columns else X)
    loop.n_rows = loop.X.width if by_columns else loop.X.count
    if start is None:
        loop.leaves = <Py_ssize_t*>result.buf
    else:
        first = buffer_of(start)
        loop.sums, loop.width = <double*>result.buf, result.len // (8 * loop.n_rows)
        loop.start, loop.one_start = <const double*>first.buf, first.len < result.len
        if first.len != result.len and first.len != 8 * loop.width:
            raise ValueError("The starting scores must be one row, or one for each row of X.")
        loop.tiles_suffice = crowns is not None and crowns.whole and loop.nodes.n_values == 1
    if not (loop.X.single or splits.thresholds):
        splits.admit_float64()
    loop.n_trees, loop.batch_rows = n_trees, batch_rows
    loop.row_step = 1 if by_columns else n_columns
    loop.column_step = loop.n_rows if by_columns else 1
    loop.row_bytes = loop.row_step * (4 if loop.X.single else 8)
    if loop.X.sparse:
        loop.places, loop.last_place = <const int*>buffer_of(places).buf, len(places) - 1
    loop.tile_rows = TILE_INTS // (1 if loop.X.single else 2)
    loop.tile_ints = 0 if crowns is None else crowns.n_columns * TILE_INTS
    loop.dense_bytes = batch_rows * loop.row_bytes if loop.X.sparse else 0
    cdef Py_ssize_t n_tiles = round_up(batch_rows, loop.tile_rows) // loop.tile_rows
    if loop.dense_bytes or loop.tile_ints:
        loop.reserve(threads, loop.dense_bytes + 4 * n_tiles * loop.tile_ints)
    if loop.n_rows == 1 and n_trees <= TRIPS and loop.sums and not loop.X.sparse:
        # Too brief to be worth reading the clock or letting go of the GIL.
        loop.run_lone_row()
        return
    cdef Py_ssize_t work = max(n_trees, 1) + loop.X.sparse * loop.X.size // (8 * loop.n_rows + 1)
    loop.execute(loop.n_rows, batch_rows * (1 + 16384 // (batch_rows * work)), threads)
