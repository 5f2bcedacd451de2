"""Where each column's bins meet."""

from itertools import pairwise

import numpy as np

from fastml._core.dask.blocks import Blocks
from fastml._core.inputs.arrays import Array, Matrix, float_type, is_dense
from fastml._core.runtime.threads import map_on_threads, threads_for
from fastml._kernels.bin_edges import place_edges, take_columns

# The most rows of a dense matrix that are sorted, and about how many values at a time.
_SAMPLE_ROWS = 200_000
_BLOCK_VALUES = 1 << 20
MOST_BINS = 255


class Edges:
    """Midway between distinct values where those are few, and otherwise at equal weights.

    Attributes
    ----------
    values, starts, counts : arrays
        Column j has ``counts[j]`` rising edges from ``values[starts[j]]`` on, and then infinity.
    has_missing : bool array
        Whether each column has NaN among the rows that were read.
    sampled : bool
        Whether some rows may not have been read.
    """

    def __init__(
        self,
        X: Matrix,
        weights: Array | None,
        max_bins: int,
        categorical: Array,
        seed: int,
        use_all_bins: bool,
    ) -> None:
        """X is an array, a CSC array, or `Blocks` of arrays or of CSR arrays."""
        self._max_bins, self._use_all_bins = min(max_bins, MOST_BINS), use_all_bins
        dense, highest = is_dense(X), None
        if isinstance(X, Blocks):
            highest = X.reduce(_highest if dense else _highest_stored, _higher)
            rows, weights = _sample(len(X), weights, seed)
            X = X[rows] if dense else X[rows].astype(float_type(X)).tocsc()
        stored = np.full(X.shape[1], X.shape[0]) if dense else np.diff(X.indptr)
        room = np.where(categorical, MOST_BINS, np.minimum(stored + 1, self._max_bins))
        self.starts = np.concatenate([[0], np.cumsum(room)], dtype=np.int64)
        self.values = np.full(self.starts[-1], np.inf)
        self.counts = np.zeros(X.shape[1], np.int64)
        self.has_missing = np.zeros(X.shape[1], np.bool_)
        self.sampled = dense and (len(X) > _SAMPLE_ROWS or weights is not None)
        if dense:
            self._place_dense(X, *_sample(len(X), weights, seed))
        else:
            self._place_sparse(X, weights)
        if highest is not None:
            # These two rows are all that the categories' edges need of X.
            X, dense = highest, True
            self.has_missing, self.sampled = np.isnan(highest[1]), False
        for column in np.flatnonzero(categorical).tolist():
            codes = X[:, column] if dense else X.data[X.indptr[column] : X.indptr[column + 1]]
            self._place_categories(column, codes)

    def _place(
        self, first: int, values: Array, weights: Array | None, starts: Array, zeros: Array
    ) -> None:
        outputs = self.values, self.counts[first:], self.has_missing[first:].view(np.uint8)
        starts = starts.astype(np.int64)
        inputs = values, weights, starts, zeros, self._max_bins, self.starts[first:]
        place_edges(*inputs, *outputs, self._use_all_bins)

    def _place_dense(self, X: Array, rows: Array, weights: Array | None) -> None:
        threads, dtype = threads_for(len(rows) * X.shape[1] // 2), float_type(X)
        step = min(1 + _BLOCK_VALUES // len(rows), -(-X.shape[1] // threads))

        def place_block(first: int) -> None:
            columns, ordered = X[:, first : first + step], None
            block = np.empty((columns.shape[1], len(rows)), dtype)
            if X.dtype == dtype:
                take_columns(columns, rows, block)
            else:
                block[:] = columns[rows].T
            if weights is not None:
                ordered = weights[np.argsort(block)].ravel()
            block.sort()
            starts = len(rows) * np.arange(len(block) + 1)
            self._place(first, block.ravel(), ordered, starts, np.zeros(len(block)))

        # NumPy's vector sort lets go of the GIL.
        map_on_threads(place_block, range(0, X.shape[1], step), threads)

    def _place_sparse(self, X: Matrix, weights: Array | None) -> None:
        missing = np.searchsorted(X.indptr, np.flatnonzero(np.isnan(X.data)), side="right") - 1
        self.has_missing[missing] = True
        if weights is not None:
            X, weights = X[weights > 0], weights[weights > 0]
        values, stored = X.data.copy(), np.diff(X.indptr)
        zeros = X.shape[0] - stored.astype(np.float64)
        if weights is not None:
            total, weights = weights.sum(), weights[X.indices]
            rest = total - np.bincount(np.arange(X.shape[1]).repeat(stored), weights, X.shape[1])
            zeros = np.where(zeros, np.maximum(rest, 1e-16 * total), 0)
        for start, stop in pairwise(np.unique(X.indptr).tolist()):
            if weights is not None:
                weights[start:stop] = weights[start:stop][values[start:stop].argsort()]
            values[start:stop].sort()
        self._place(0, values, weights, X.indptr, zeros)

    def _place_categories(self, column: int, codes: Array) -> None:
        codes = codes.astype(float_type(codes))
        known = codes[~np.isnan(codes)]
        wrong = known[(known < 0) | (known >= MOST_BINS) | (known != np.floor(known))]
        if len(wrong):
            raise ValueError(
                f"Categorical column {column} has the code {wrong[0]}. Number its categories "
                f"from 0 to at most {MOST_BINS - 1}."
            )
        self.counts[column] = count = int(known.max(initial=0))
        self.has_missing[column] = len(known) < len(codes)
        edges = self.values[self.starts[column] : self.starts[column + 1]]
        edges[:count], edges[count:] = np.arange(count) + 0.5, np.inf


def _highest(X: Array) -> Array:
    """Each column's highest value: without its NaNs, and then with them."""
    return np.array([np.fmax.reduce(X), X.max(axis=0)])


def _highest_stored(X: Matrix) -> Array:
    """As `_highest`, for a CSR array. It is at least 0."""
    found = np.zeros((2, X.shape[1]))
    np.fmax.at(found[0], X.indices, X.data)
    found[1] = found[0]
    found[1, X.indices[np.isnan(X.data)]] = np.nan
    return found


def _higher(a: Array, b: Array) -> Array:
    return np.array([np.fmax(a[0], b[0]), np.maximum(a[1], b[1])])


def _sample(n_rows: int, weights: Array | None, seed: int) -> tuple[Array, Array | None]:
    """The rows that place the edges, and their weights unless those are equal."""
    if weights is None and n_rows <= _SAMPLE_ROWS:
        return np.arange(n_rows, dtype=np.int64), None
    if weights is not None and np.count_nonzero(weights) <= _SAMPLE_ROWS:
        rows = np.flatnonzero(weights).astype(np.int64)
        return rows, weights[rows] if np.ptp(weights[rows]) else None
    rng = np.random.default_rng(seed)
    if weights is None:
        # One from each of equal runs of rows.
        bounds = np.arange(_SAMPLE_ROWS + 1) * n_rows // _SAMPLE_ROWS
        return bounds[:-1] + (rng.random(_SAMPLE_ROWS) * np.diff(bounds)).astype(np.int64), None
    reached = np.cumsum(weights)
    shares = (np.arange(_SAMPLE_ROWS) + rng.random(_SAMPLE_ROWS)) / _SAMPLE_ROWS
    return np.searchsorted(reached, shares * reached[-1]).clip(max=n_rows - 1), None
