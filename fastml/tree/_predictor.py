"""How rows are sent through trees: which compiled forms are used, and in what batches."""

from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from fastml._core.inputs.arrays import Array, Matrix
from fastml._core.inputs.tables import is_by_columns
from fastml._core.runtime.threads import threads_for
from fastml._kernels.crowns import Crowns
from fastml._kernels.prediction import TILE_BYTES, VECTOR_BYTES, predict
from fastml._kernels.splits import Nodes, Splits

if TYPE_CHECKING:
    from fastml.tree._format import Trees

_MOST_NODES, _MOST_FEATURES = 1 << 31, 1 << 30
# Costs, in steps of one row down one split: of a test of one vector, and of a value put in a tile.
_TEST, _COPY = 0.25, 0.4
# Up to this many rows, most of a tile would be empty.
_FEW_ROWS = 12
# The rows of a batch are read for each tree, and so should stay in the cache.
_BATCH_BYTES = 1 << 20
# Trees of this many nodes in all stay in the cache, so small batches lose nothing.
_CACHED_NODES = 1 << 14


class Predictor:
    """The compiled forms of some trees, each made when it is first needed.

    For `sparse` rows the trees' columns are numbered afresh, so that a row takes little room when
    it is spread out. All other columns go to place 0.
    """

    def __init__(self, trees: "Trees", sparse: bool = False) -> None:
        self.n_nodes, self.n_trees = len(trees.left), len(trees)
        if self.n_nodes + trees.value.shape[1] >= _MOST_NODES:
            raise MemoryError(f"The trees have {self.n_nodes:,} nodes. Fit fewer or smaller ones.")
        self._places, self._width = None, 0
        if sparse:
            features = trees.feature[trees.left >= 0]
            self._places = places = np.zeros(int(features.max(initial=0)) + 2, np.intc)
            places[features] = 1
            used = np.flatnonzero(places)
            places[used], self._width = np.arange(len(used)) + 1, len(used) + 1
            trees = replace(trees, feature=places.take(trees.feature, mode="clip"))
        self.nodes = Nodes(trees)
        # Of a sample of leaves. With more of other values, telling them apart would cost more.
        step = 1 + self.n_nodes // 512
        self._mostly_votes = trees.value.shape[1] > 1 and bool(
            np.count_nonzero(sample := trees.value[::step][trees.left[::step] < 0])
            < 1.1 * len(sample)
        )
        self._splits: dict[bool, Splits] = {}
        self._crowns: dict[tuple[Splits, int], Crowns | None] = {}

    def run(
        self, X: Matrix, start: Array | None, out: Array, n_trees: int, n_jobs: int | None
    ) -> None:
        """Fill `out` with sums from `start`, or with leaves if that is None."""
        (n_rows, width), size = X.shape, X.dtype.itemsize
        if width >= _MOST_FEATURES:
            raise ValueError(f"X must have under {_MOST_FEATURES:,} columns. Drop the empty ones.")
        voting = self._mostly_votes and start is not None
        if (splits := self._splits.get(voting)) is None:
            splits = Splits(self.nodes, voting, threads_for(8 * self.n_nodes, n_jobs))
            self._splits[voting] = splits
        dense, width = self._places is None, self._width or width
        if dense and n_rows <= _FEW_ROWS:
            predict(splits, None, X, start, out, n_trees, n_rows, 1, None, width, False)
            return
        threads = threads_for(16 * n_rows * n_trees + (0 if dense else 4 * X.size), n_jobs)
        # Sparse rows are spread out a batch at a time.
        room = 4 * _BATCH_BYTES if self.n_nodes > _CACHED_NODES else _BATCH_BYTES // 2
        most = n_rows if dense else min(n_rows, max(room // (width * size), 1))
        crowns = self._crowns_for(splits, size) if most > _FEW_ROWS else None
        rows = min(most, self._batch_rows(n_rows, width, size, crowns, threads))
        layout = self._places, width, is_by_columns(X)
        predict(splits, crowns, X, start, out, n_trees, rows, threads, *layout)

    def _crowns_for(self, splits: Splits, size: int) -> Crowns | None:
        """None if putting rows in tiles would cost more than it saves."""
        if (splits, size) not in self._crowns:
            test = _TEST * size / VECTOR_BYTES
            crowns = Crowns(splits, size == 4, int(3 / test), test)
            pays = crowns.n_columns * _COPY + crowns.n_tests * test < crowns.steps
            self._crowns[splits, size] = crowns if pays else None
        return self._crowns[splits, size]

    def _batch_rows(
        self, n_rows: int, width: int, size: int, crowns: Crowns | None, threads: int
    ) -> int:
        tile_rows = TILE_BYTES // size
        if crowns and crowns.whole:
            return tile_rows
        rows = min(max(_BATCH_BYTES // (4 * size * width), 256), 2048)
        if self.n_nodes > _CACHED_NODES and self.n_trees > 1:
            row_bytes = size * (min(width, 128) + (crowns.n_columns if crowns else 0))
            rows = max(2048, _BATCH_BYTES // row_bytes)
        # Equal batches, and as many for each thread.
        n_batches = threads * -(-n_rows // (rows * threads))
        return tile_rows * -(-n_rows // (n_batches * tile_rows))
