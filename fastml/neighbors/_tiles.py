"""Rows stored in tiles with bounding boxes, for src_ext/lazy/boxed.pxd.

A search skips the tiles whose boxes are out of reach, so it is quick if like rows are adjacent.
Unlike a tree's nodes, the tiles take new rows without moving the old ones.
"""

import numpy as np

from fastml._core.inputs.arrays import Array
from fastml._core.runtime.long_calls import argsort
from fastml._core.runtime.memory import require_memory
from fastml._core.runtime.threads import threads_for
from fastml._distance import partition

TILE = 64
# The room is a whole number of the widest vectors.
_LANES = 8
_BATCH_VALUES = 1 << 17


def spatial_order(X: Array) -> Array:
    """An order that keeps near rows together. X is C-ordered and finite. One column is sorted."""
    if X.shape[1] == 1:
        return argsort(X[:, 0], kind="stable" if len(X) < 256 else None)
    return partition.build(X, TILE // 2, threads_for(16 * X.size))[1]


class Tiles:
    """Rows of `columns` float64 values, of which the first `width` have boxes."""

    def __init__(self, width: int, columns: int) -> None:
        self.count = 0
        self.values = np.empty((0, columns, TILE))
        # The lowest and the highest value that is not NaN, of each column in each tile.
        self.boxes = np.empty((2, width, 0))

    def append(self, parts: list[Array], order: Array) -> None:
        """Add the rows that `order` picks from some matrices that lie side by side."""
        self.reserve(self.count + len(order))
        height = TILE * (1 + _BATCH_VALUES // self.values[0].size)
        head = -self.count % TILE
        for picks in np.split(order, range(head, len(order), height)):
            if len(picks):
                self._write(np.hstack([part.take(picks, axis=0) for part in parts]))

    def reserve(self, count: int) -> None:
        """Have writable room for so many rows. It grows by half, so that a copy is rare."""
        needed, (had, columns, _) = -(-count // TILE), self.values.shape
        if needed <= had and self.values.flags.writeable and self.boxes.flags.writeable:
            return
        room = -(-max(needed, had + had // 2) // _LANES) * _LANES
        require_memory(8 * room * columns * TILE, "The stored rows", "Use fewer rows.")
        values, boxes = np.zeros((room, columns, TILE)), np.empty((*self.boxes.shape[:2], room))
        boxes[0], boxes[1] = np.inf, -np.inf
        values[:had], boxes[:, :, :had] = self.values, self.boxes
        self.values, self.boxes = values, boxes

    def _write(self, rows: Array) -> None:
        """The rows start a tile, or end within the one that is open."""
        first, lane = divmod(self.count, TILE)
        whole, rest = divmod(len(rows), TILE)
        full = rows[: whole * TILE].reshape(whole, TILE, rows.shape[1])
        self.values[first : first + whole] = full.transpose(0, 2, 1)
        self._fit_boxes(first, first + whole, TILE)
        if rest:
            self.values[first + whole, :, lane : lane + rest] = rows[-rest:].T
            self._fit_boxes(first + whole, first + whole + 1, lane + rest)
        self.count += len(rows)

    def _fit_boxes(self, start: int, stop: int, lanes: int) -> None:
        values = self.values[start:stop, : self.boxes.shape[1], :lanes]
        self.boxes[0, :, start:stop] = np.fmin.reduce(values, axis=2, initial=np.inf).T
        self.boxes[1, :, start:stop] = np.fmax.reduce(values, axis=2, initial=-np.inf).T

    def take(self, places: Array) -> Array:
        """The rows at these places, along a new last axis."""
        return self.values[places // TILE, :, places % TILE]

    def recode(self, column: int, codes: Array) -> None:
        """Replace each value v of a column by ``codes[v]``, which must rise with v."""
        for values in (self.values[:, column], self.boxes[:, column]):
            known = np.isfinite(values)
            values[known] = codes.take(values[known].astype(np.intp))
