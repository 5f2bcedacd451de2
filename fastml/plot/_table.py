"""The user's rows, whatever holds them, and the plane through them on which a model is drawn."""

from collections.abc import Callable
from contextlib import suppress
from numbers import Integral
from typing import Any

import narwhals as nw
import numpy as np
from scipy import sparse

from fastml._core.inputs.arrays import Array, Data, as_doubles, precision_of
from fastml._core.inputs.rows import take

_CELLS = 250
# A model is asked about this many values at a time.
_BLOCK_SIZE = 1 << 22


def positions(features: Any, names: list[Any], what: str = "features") -> list[int]:
    """Where two features, given by name or by position, are among the columns."""
    if len(names) < 2:
        raise ValueError(f"This plot needs two or more {what}, but there is one.")
    found = []
    for feature in features if isinstance(features, (list, tuple, np.ndarray)) else [features]:
        if feature in names:
            found.append(names.index(feature))
        elif isinstance(feature, Integral) and -len(names) <= int(feature) < len(names):
            found.append(int(feature) % len(names))
        else:
            raise ValueError(f"{feature!r} is not among the {len(names)} {what}: {names[:20]}.")
    if len(found) != 2 or found[0] == found[1]:
        raise ValueError(f"{what} must be two different names or positions. Got {features!r}.")
    return found


def column_names(names: Any, width: int) -> list[Any]:
    return [f"x{column}" for column in range(width)] if names is None else list(names)


class Table:
    """An array, a sparse matrix or a frame."""

    def __init__(self, X: Data) -> None:
        self.frame: Any = None
        if nw.dependencies.is_into_dataframe(X):
            self.frame = nw.from_native(X, eager_only=True)
        else:
            X = sparse.csr_array(X) if sparse.issparse(X) else np.asarray(X)
        if len(X.shape) != 2 or 0 in X.shape:
            raise ValueError(f"X must have rows and columns. Got the shape {X.shape}.")
        self.X, (self.n_rows, width) = X, X.shape
        self.names = column_names(None if self.frame is None else self.frame.columns, width)

    def take(self, rows: Array) -> "Table":
        return Table(take(self.X, rows))

    def first_numeric(self) -> list[Any]:
        if self.frame is None or len(self.names) < 2:
            return self.names[:2]
        numeric = [name for name, dtype in self.frame.schema.items() if dtype.is_numeric()]
        if len(numeric) < 2:
            raise ValueError(f"This plot needs two numeric columns. X has {numeric}.")
        return numeric[:2]

    def numbers(self, column: int) -> Array:
        name = self.names[column]
        if self.frame is None:
            with suppress(TypeError, ValueError):
                return as_doubles(self.X[:, [column]]).ravel()
        elif (series := self.frame.get_column(name)).dtype.is_numeric():
            return series.cast(nw.Float64).to_numpy()
        raise ValueError(f"The column {name!r} is not numeric. Choose others with features=.")


def _span(values: Array, name: Any) -> Array:
    if not len(values := values[np.isfinite(values)]):
        raise ValueError(f"The column {name!r} has no finite values.")
    low, high = values.min(), values.max()
    margin = 0.06 * (high - low or abs(low) or 1)
    # A column with no negative values may be bound for a logarithm, or be a count.
    start = low - margin if low < 0 else max(low - margin, low / 100)
    return np.linspace(start, high + margin, _CELLS)


def _typical_row(column: Any) -> int:
    """The position of a series' median, or of its commonest value if it is not numeric."""
    rows = np.flatnonzero(~column.is_null().to_numpy())
    if not len(rows):
        return 0
    values = column.drop_nulls()
    if column.dtype.is_numeric() or column.dtype.is_temporal():
        return rows[values.to_numpy().argsort()[(len(rows) - 1) // 2]]
    _, firsts, counts = np.unique(list(map(str, values)), return_index=True, return_counts=True)
    return rows[firsts[counts.argmax()]]


class Plane:
    """A grid over two columns of a table, with every other column held at a typical value."""

    def __init__(self, table: Table, features: Any) -> None:
        self.table = table
        self.pair = positions(table.first_numeric() if features is None else features, table.names)
        self.names = [table.names[column] for column in self.pair]
        self.points = np.column_stack([table.numbers(column) for column in self.pair])
        self.grid = np.meshgrid(*map(_span, self.points.T, self.names))
        self.remark = "other columns at typical values" if len(table.names) > 2 else ""

    def limit(self, ax: Any) -> None:
        """Show the whole grid, and whole points where it stops at zero."""
        for set_limits, axis in zip((ax.set_xlim, ax.set_ylim), self.grid, strict=True):
            low, high = axis.min(), axis.max()
            set_limits(low or -0.02 * high, high)

    def evaluate(self, function: Callable[[Data], Array]) -> Array:
        """A function of rows like the table's, at each point of the grid."""
        places = np.column_stack([axis.ravel() for axis in self.grid])
        rows_at = self._matrix_maker() if self.table.frame is None else self._frame_maker()
        X = self.table.X
        width = X.nnz // X.shape[0] if sparse.issparse(X) else X.shape[1]
        blocks = np.array_split(places, 1 + len(places) * width // _BLOCK_SIZE)
        return np.concatenate([function(rows_at(block)) for block in blocks]).reshape(_CELLS, -1)

    def _frame_maker(self) -> Callable[[Array], Data]:
        frame = self.table.frame
        typical = [(column, _typical_row(column)) for column in frame.iter_columns()]

        def rows_at(places: Array) -> Data:
            columns = {column.name: column[np.full(len(places), row)] for column, row in typical}
            for name, values in zip(self.names, places.T, strict=True):
                single = frame.schema[name] == nw.Float32
                columns[name] = values.astype(np.float32 if single else np.float64)
            return nw.from_dict(columns, backend=frame.implementation).to_native()

        return rows_at

    def _matrix_maker(self) -> Callable[[Array], Data]:
        X = self.table.X
        used = np.arange(X.shape[1])
        if is_sparse := sparse.issparse(X):
            # The median of every other column is zero.
            filled = np.flatnonzero(2 * np.bincount(X.indices) >= X.shape[0])
            used = np.union1d(filled, self.pair)
        ordered = np.sort(X[:, used].toarray() if is_sparse else X, axis=0)
        # NaN is sorted last, and differs from itself.
        typical = ordered[((ordered == ordered).sum(axis=0) - 1) // 2, np.arange(len(used))]
        dtype = object if X.dtype.kind in "OU" else precision_of(X)

        def rows_at(places: Array) -> Data:
            rows = np.tile(typical.astype(dtype), (len(places), 1))
            rows[:, used.searchsorted(self.pair)] = places
            if not is_sparse:
                return rows
            held = sparse.csr_array(rows)
            parts = held.data, used.astype(np.intc)[held.indices], held.indptr
            return sparse.csr_array(parts, shape=(len(rows), X.shape[1]))

        return rows_at
