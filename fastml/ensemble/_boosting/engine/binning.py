"""Each value as the number of its bin, laid out for src_ext/boosting/table.pxd."""

from functools import partial
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from scipy import sparse

from fastml._core.dask.blocks import Blocks, mapped, merged
from fastml._core.inputs.arrays import Array, Matrix, float_type, is_dense
from fastml._core.runtime.memory import require_memory
from fastml._core.runtime.threads import threads_for
from fastml._kernels.bin_edges import code_columns
from fastml._kernels.bins import Coder
from fastml.ensemble._boosting.engine.edges import Edges

_FEATURE = np.dtype(
    [("cell", np.int64)]
    + [(name, np.intc) for name in ("column", "bins", "byte", "place", "zero_bin")]
    + [("has_missing", np.uint8), ("categorical", np.uint8)],
    align=True,
)
_MOST_ROWS = 2**31 - 2**15
_TILE_BYTES = 32
# Up to this size the bytes are kept by columns as well, which makes partitions faster.
_COPIED_BYTES = 1 << 26
_BLOCK_VALUES = 1 << 22


class Codes(NamedTuple):
    tiles: Array
    by_rows: Array | None = None
    by_columns: Array | None = None
    row_starts: Array | None = None
    row_cells: Array | None = None
    column_starts: Array | None = None
    column_rows: Array | None = None
    column_bins: Array | None = None


class Binned:
    """A training matrix in bins, which any number of boosters may share. X is not kept.

    Parameters
    ----------
    X : array, CSR array or `Blocks` of either
        From ``as_matrix`` or ``as_floats``; an array may have any numeric dtype and layout, and
        is not copied. NaN is missing, and infinities are values.
    weights : array, optional
        As for `Booster`. Bins hold equal weights. Rows of no weight do not shape them.
    max_bins : int
        For each numeric column, beside the bin of missing values. More than 255 means 255.
    categorical : bool array, optional
        Which columns hold category codes, from 0 to 254. Other codes are a ValueError.
    seed : int
        Draws the rows that place the bins' edges, where there are many.
    min_samples_leaf : int
        Sparse columns with fewer values than this cannot be split, and are left out.
    use_all_bins : bool
        Share out the bins that a common value would span. scikit-learn leaves them unused.
    edges : Edges, optional
        Those of the whole, if X is one block of it.

    Attributes
    ----------
    blocks : Blocks
        Only if X is in blocks: the `Binned` of each. They have the same features.
    outline : Binned
        Only then: one row with those features.
    """

    def __init__(
        self,
        X: Matrix,
        weights: Array | None = None,
        *,
        max_bins: int = 255,
        categorical: Array | None = None,
        seed: int = 0,
        min_samples_leaf: int = 1,
        use_all_bins: bool = False,
        edges: Edges | None = None,
    ) -> None:
        self.n_rows, self.n_columns = X.shape
        if self.n_rows > _MOST_ROWS:
            raise ValueError(f"Boosting takes at most {_MOST_ROWS:,} rows. Fit on a sample.")
        self._categorical = np.zeros(X.shape[1], bool) if categorical is None else categorical
        if not is_dense(X) and min_samples_leaf > 1:
            stored = merged(_count_stored, np.add, X)
            if (scarce := (stored > 0) & (stored < min_samples_leaf)).any():
                X = mapped(_emptied, X, scarce)
        if sparse.issparse(X):
            X = X.astype(float_type(X), copy=False).tocsc()
        edges = edges or Edges(X, weights, max_bins, self._categorical, seed, use_all_bins)
        self.edges, self.edge_starts = edges.values, edges.starts
        if sparse.issparse(X):
            self._code_sparse(X, edges)
            return
        if isinstance(X, Blocks):
            code = partial(Binned, categorical=categorical, edges=edges)
            row = (np.zeros if is_dense(X) else sparse.csr_array)((1, self.n_columns))
            self.blocks, self.outline = X.map(code).hold(), code(row)
            self.features: Array = self.outline.features
            return
        # The edges came from a sample, which may have had none of a column's missing values.
        while not np.array_equal(missing := self._code_dense(X, edges), edges.has_missing):
            edges.has_missing = missing

    def __sizeof__(self) -> int:
        """Dask reads this to decide what a worker moves to its disk."""
        return sum(part.nbytes for part in getattr(self, "codes", ()) if part is not None)

    def _describe(self, edges: Edges, columns: Array) -> None:
        """Make these columns the features, with a byte each."""
        self.features = np.zeros(len(columns) + 1, _FEATURE)
        self.features["byte"], self.features["place"] = np.arange(len(columns) + 1), 1
        features = self.features[:-1]
        features["column"], features["categorical"] = columns, self._categorical[columns]
        features["has_missing"] = edges.has_missing[columns]
        features["bins"] = edges.counts[columns] + 1 + features["has_missing"]
        self.features["cell"][1:] = np.cumsum(features["bins"])

    def _code_dense(self, X: Array, edges: Edges) -> Array:
        """Return which columns have missing values."""
        bins, missing = edges.counts + 1 + edges.has_missing, edges.has_missing.copy()
        step = 1 + _BLOCK_VALUES // X.shape[1]
        if edges.sampled and len(constant := np.flatnonzero(bins == 1)):
            for start in range(0, len(X), step):
                missing[constant] |= np.isnan(X[start : start + step, constant]).any(axis=0)
        order = np.argsort(bins, kind="stable")
        self._describe(edges, order[bins[order] > 1])
        _share_bytes(self.features, self.n_rows)
        self.row_cycles = width = int(self.features["byte"][-1])
        size = self.n_rows * width
        require_memory(size, "The bins of X", "Fit on fewer rows or columns.")
        n_tiles = -(-width // _TILE_BYTES)
        firsts = width * np.arange(n_tiles + 1) // max(n_tiles, 1)
        self.codes = Codes(
            np.searchsorted(self.features["byte"], firsts).astype(np.int64),
            np.empty(size, np.uint8),
            np.empty(size + 64, np.uint8) if size <= _COPIED_BYTES else None,
        )
        dtype = np.dtype(float_type(X))
        coder = Coder(self, dtype.itemsize, missing.view(np.uint8))
        step = len(X) if X.dtype == dtype else step
        for start in range(0, len(X), step):
            block = X[start : start + step].astype(dtype, copy=False)
            coder.code(block, start, threads_for(2 * block.size))
        return missing

    def _code_sparse(self, X: Matrix, edges: Edges) -> None:
        def bins_of(values: Array, starts: Array, columns: Array) -> Array:
            out, starts = np.empty(len(values), np.uint8), starts.astype(np.int64)
            code_columns(
                values, starts, edges.values, edges.starts[columns], edges.counts[columns], out
            )
            return out

        columns = np.flatnonzero(edges.counts + edges.has_missing)
        self._describe(edges, columns)
        X, features = X[:, columns], self.features[:-1]
        features["zero_bin"] = bins_of(np.zeros(len(columns)), np.arange(len(columns) + 1), columns)
        bins = bins_of(X.data, X.indptr, columns)
        n_cells = int(self.features["cell"][-1])
        if n_cells >= 2**32:
            raise ValueError(f"X has {n_cells:,} bins in all. Lower the count for each column.")
        X.data = bins + np.repeat(features["cell"].astype(np.uint32), np.diff(X.indptr))
        # A tile's cells should fit the second cache, and its rows still have several values.
        n_tiles = max(1, min(n_cells >> 14, X.nnz // self.n_rows // 8, 64))
        firsts = n_cells * np.arange(n_tiles + 1) // n_tiles
        tiles = np.unique(np.searchsorted(self.features["cell"], firsts)).astype(np.int64)
        row_starts = np.zeros((len(tiles) - 1) * self.n_rows + 1, np.int64)
        row_cells = np.empty(X.nnz, np.uint32)
        for tile, (first, stop) in enumerate(pairwise(tiles)):
            part, start = X[:, first:stop].tocsr(), np.int64(X.indptr[first])
            row_starts[tile * self.n_rows :][: self.n_rows + 1] = start + part.indptr
            row_cells[start : start + part.nnz] = part.data
        self.row_cycles = 2 * X.nnz // self.n_rows + 16 * n_tiles
        by_columns = X.indptr.astype(np.int64), X.indices.astype(np.intc, copy=False), bins
        self.codes = Codes(tiles, None, None, row_starts, row_cells, *by_columns)


def _count_stored(X: Matrix) -> Array:
    return np.bincount(X.indices, minlength=X.shape[1])


def _emptied(X: Matrix, columns: Array) -> Matrix:
    """A CSR array without the values of the columns that a mask picks."""
    kept = np.flatnonzero(~columns[X.indices])
    return sparse.csr_array((X.data[kept], X.indices[kept], kept.searchsorted(X.indptr)), X.shape)


def _share_bytes(features: Array, n_rows: int) -> None:
    """Let neighbours with few bins be the digits of one byte, so that one addition counts all.

    Each node then sums the byte's cells for each digit, which pays only if they are few for it.
    """
    most, all_bins = min(256, 1 + n_rows // 32), features["bins"][:-1].tolist()
    places, place = [], most
    for bins in reversed(all_bins):
        place = 1 if place * bins > most else place
        places.append(place)
        place *= bins
    features["place"][:-1] = places[::-1]
    features["byte"][1:] = np.cumsum(features["place"][:-1] == 1)
