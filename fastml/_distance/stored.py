"""Distances from sparse queries, worked out from the entries that they store."""

from functools import cached_property

import numpy as np

from fastml._core.inputs.arrays import Array, Matrix, as_doubles, c_ordered, columns_of
from fastml._distance.terms import NO_POWER, Term, square_root
from fastml._kernels import dense, sparse

# So many columns may be heavy, or as many as a row stores.
_ALWAYS_ROOM = 16
# A heavy column outweighs all those for which there is no room by this factor.
_DOMINANCE = 4
_BLOCK_SIZE = 1 << 17


class StoredEntries:
    """A pair's distance is the two norms, less a correction where the rows' columns meet."""

    def __init__(self, rows: Matrix, term: Term, power: float = 0) -> None:
        self._rows, self._metric, self._norms = rows, (term, power), np.empty(rows.shape[0])
        sparse.fill_norms(rows, term, power, self._norms)

    @cached_property
    def _by_column(self) -> Matrix:
        if isinstance(self._rows, np.ndarray):
            return c_ordered(self._rows.T, np.float64)
        by_column = self._rows.T.tocsr()
        by_column.indptr = by_column.indptr.astype(np.intp)
        return by_column

    def fill(self, Q: Matrix, out: Array, root: bool, threads: int) -> None:
        # Dense rows are worth transposing only if the queries read most of them.
        in_place = isinstance(self._rows, np.ndarray) and Q.size < Q.shape[1]
        by_column = None if in_place else self._by_column
        sparse.fill_block(Q, self._rows, by_column, self._norms, out, *self._metric, root, threads)


def heavy_columns(X: Matrix, term: Term) -> Array:
    """The few columns, if any, that make up nearly all of the rows' norms."""
    (n, width), is_dense = X.shape, isinstance(X, np.ndarray)
    room = min(_ALWAYS_ROOM if is_dense else max(_ALWAYS_ROOM, X.size // n), width // 2)
    if term not in (Term.SQUARE, Term.ABSOLUTE) or not room:
        return np.empty(0, np.intp)
    values = X[:: 1 + n // 4] if is_dense else X.data
    masses = (np.square if term == Term.SQUARE else np.abs)(values, dtype=np.float64)
    masses = masses.sum(axis=0) if is_dense else np.bincount(X.indices, masses, width)
    lighter = np.partition(masses, -room)[:-room].sum()
    return np.flatnonzero(masses > _DOMINANCE * lighter)


class HeavyColumns:
    """Where a few columns swamp the norms, every pair would cancel. Those are measured apart."""

    def __init__(self, rows: Matrix, columns: Array, term: Term) -> None:
        self._columns, self._term = columns, term
        heavy, light = self._divide(rows)
        self._heavy, self._light = heavy, StoredEntries(light, term)

    def _divide(self, X: Matrix) -> tuple[Array, Matrix]:
        light = X.copy()
        if isinstance(X, np.ndarray):
            light[:, self._columns] = 0
        else:
            light.data[np.isin(X.indices, self._columns)] = 0
            light.eliminate_zeros()
        return as_doubles(columns_of(X, self._columns)), light

    def fill(self, Q: Matrix, out: Array, root: bool, threads: int) -> None:
        heavy, light = self._divide(Q)
        height = threads * (1 + _BLOCK_SIZE // out.shape[1])
        buffers = np.empty((2, min(height, len(out)), out.shape[1]))
        for first in range(0, len(out), height):
            part = slice(first, first + height)
            sums, rest = buffers[:, : len(heavy[part])]
            dense.fill_tiles(heavy[part], self._heavy, sums, self._term, NO_POWER, False, threads)
            self._light.fill(light[part], rest, False, threads)
            sums += rest
            out[part] = square_root(sums) if root else sums
