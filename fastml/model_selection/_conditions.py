"""The conditions that slices are made of: ranges of numbers, categories, and marks."""

import math
from collections.abc import Sequence
from typing import Any, Protocol

import numpy as np
from scipy import sparse

from fastml._core.inputs.arrays import Array, Data
from fastml._core.inputs.categories import is_missing
from fastml._core.inputs.frames import Column, group_together, split_columns
from fastml._core.inputs.rows import shape_of
from fastml._core.runtime.threads import map_on_threads, threads_for

# Ranges end at these quantiles, which lie closer in the tails, where models tend to fail.
_CUTS = np.array([0.2, 1, 2.5, 5, 10, 20, 30, 40, 50, 60, 70, 80, 90, 95, 97.5, 99, 99.8]) / 100
_MISSING = len(_CUTS) + 1  # the last bin
_SAMPLE, _BLOCK = 20_000, 1 << 16
# A sparse matrix is cut into ranges if a byte for each cell is little, or no more than it holds.
_FEW_CELLS, _MOST_SPARSE_COLUMNS = 1 << 26, 1000


class Conditions(Protocol):
    """A numbered family of conditions on a row."""

    # How much more evidence each needs, to be preferred to a simpler one.
    handicaps: Array

    def count(self, rows: Array | slice) -> Array:
        """How many of `rows` meet each condition."""

    def select(self, index: int) -> tuple[str, Array]:
        """A condition in words, and whether each row meets it."""


class Categories:
    """``name = value``, for each value of a column."""

    def __init__(self, column: Column) -> None:
        self._name = column.name
        values, keys = column.groups()
        missing = np.array([value is None or is_missing(value) for value in values.tolist()], bool)
        # Every kind of missing value, and the key -1, get the place after the last value's.
        places = np.arange(len(values) + 1)
        places[:-1][missing] = len(values)
        self._values, self._keys = values, places[keys]
        self.handicaps = np.zeros(len(places))

    def count(self, rows: Array | slice) -> Array:
        return np.bincount(self._keys[rows], minlength=len(self._values) + 1)

    def select(self, index: int) -> tuple[str, Array]:
        if index == len(self._values):
            name = "no tag" if self._name is None else f"{self._name} is missing"
        else:
            name = f"{'' if self._name is None else f'{self._name} = '}{self._values[index]}"
        return name, self._keys == index


class Marks:
    """The rows in which a sparse matrix's column is not zero."""

    def __init__(self, matrix: Any, names: Sequence[Any] | None = None) -> None:
        self._marks, self._names = sparse.csr_array(matrix.copy() != 0), names
        self.handicaps = np.zeros(matrix.shape[1])

    def count(self, rows: Array | slice) -> Array:
        return np.bincount(self._marks[rows].indices, minlength=self._marks.shape[1])

    def select(self, index: int) -> tuple[str, Array]:
        name = f"x{index} != 0" if self._names is None else str(self._names[index])
        return name, self._marks[:, [index]].toarray().ravel()


class _SparseColumn(Column):
    def numbers(self) -> Array:
        return self.values[:, [self.position]].toarray().ravel()


class Ranges:
    """Every run of neighbouring bins in every numeric column, and each column's missing values."""

    def __init__(self, columns: list[Column], n_rows: int) -> None:
        self._columns, self._bins = columns, np.zeros((len(columns), n_rows), np.uint8)
        self._edges: list[list[float]] = self._each_column(self._cut, n_rows)
        first, last = np.triu_indices(_MISSING + 1)
        n_edges = np.array([len(edges) for edges in self._edges])[:, None]
        self._column, run = np.nonzero((last <= n_edges) | (first == _MISSING))
        self._first, self._last = first[run], last[run]
        # A second bound can always trim a few lucky rows from the end of a range.
        self.handicaps = 4.0 * ((self._first > 0) & (self._last < n_edges[self._column, 0]))

    def _each_column(self, function: Any, n_rows: int) -> list[Any]:
        places = range(len(self._columns))
        # Short columns would only pass the GIL to and fro.
        threads = 1 if n_rows < _BLOCK else threads_for(n_rows * len(places))
        return map_on_threads(function, places, threads)

    def _cut(self, place: int) -> list[float]:
        """Fill a column's bins with the number of edges below each value, and return the edges."""
        column = self._columns[place]
        values = column.numbers()
        edges = _edges(values, is_time(column))
        for start in range(0, len(values), _BLOCK):
            block = np.ascontiguousarray(values[start : start + _BLOCK])
            bins = self._bins[place, start : start + _BLOCK]
            for edge in edges:
                bins += (block > edge).view(np.uint8)
            bins[block != block] = _MISSING
        return edges

    def count(self, rows: Array | slice) -> Array:
        def histogram(place: int) -> Array:
            return np.bincount(self._bins[place][rows], minlength=_MISSING + 1)

        n_rows = self._bins.shape[1] if isinstance(rows, slice) else len(rows)
        below = np.pad(np.cumsum(self._each_column(histogram, n_rows), axis=1), ((0, 0), (1, 0)))
        return below[self._column, self._last + 1] - below[self._column, self._first]

    def select(self, index: int) -> tuple[str, Array]:
        place, first, last = (int(of[index]) for of in (self._column, self._first, self._last))
        column, edges, bins = self._columns[place], self._edges[place], self._bins[place]
        name, chosen = column.name, (bins >= first) & (bins <= last)
        if first == _MISSING:
            return f"{name} is missing", chosen
        if last - first < 2 and (values := column.numbers()[chosen]).min() == values.max():
            return f"{name} = {_written(values[0], column)}", chosen
        low = _written(edges[first - 1], column) if first else None
        high = _written(edges[last], column) if last < len(edges) else None
        if high is None:
            return f"{name} > {low}" if low else f"{name} is present", chosen
        return f"{low} < {name} <= {high}" if low else f"{name} <= {high}", chosen


def is_time(column: Column) -> bool:
    return str(column.values.dtype).lower().startswith(("date", "timestamp"))


def _written(value: Any, column: Column) -> str:
    if is_time(column):
        return str(np.datetime64(int(value), "s")).removesuffix("T00:00:00")
    return str(value).removesuffix(".0")


def _edges(values: Array, of_times: bool) -> list[float]:
    """Rising values at which to cut: between all, if they are few, or else at round quantiles."""
    if len(values) > _SAMPLE:
        values = values[np.random.default_rng(0).integers(len(values), size=_SAMPLE)]
    ordered = np.sort(values[np.isfinite(values)])
    distinct = ordered[:-1][ordered[:-1] != ordered[1:]]
    if len(distinct) < len(_CUTS):
        # The largest is kept, as the sample may have missed a rare value above it.
        few = np.append(distinct, ordered[-1:])
        return [float(str(value)) if few.dtype.kind == "f" else int(value) for value in few]
    cuts = np.unique(ordered[(_CUTS * len(ordered)).astype(np.intp)]).astype(np.float64)
    steps = np.diff(cuts, prepend=-np.inf, append=np.inf)
    rooms = np.minimum(np.minimum(steps[:-1], steps[1:]), float(ordered[-1]) - float(ordered[0]))
    pairs = zip(cuts.tolist(), rooms.tolist(), strict=True)
    if of_times:
        return sorted({cut - cut % (86400 if room > 86400 else 1) for cut, room in pairs})
    return sorted({round(cut, -math.floor(math.log10(room / 3))) + 0.0 for cut, room in pairs})


def _of_columns(columns: list[Column], n_rows: int) -> list[Conditions]:
    numeric: list[Column] = []
    labelled = []
    for column in columns:
        if isinstance(column, _SparseColumn):
            numeric.append(column)
            continue
        try:
            if column.is_labels or hasattr(column.values.dtype, "categories"):
                labelled.append(column)
            elif column.numbers().ndim == 1:
                numeric.append(column)
        except (TypeError, ValueError):
            continue  # It holds lists or other objects, which only the model can read.
    group_together(labelled)
    return [*map(Categories, labelled), *([Ranges(numeric, n_rows)] if numeric else [])]


def feature_conditions(X: Data) -> list[Conditions]:
    """Those on the columns of X. Images and documents have none."""
    shape = shape_of(X)
    if len(shape) != 2:
        return []
    columns: list[Column]
    if sparse.issparse(X):
        if shape[1] > _MOST_SPARSE_COLUMNS or math.prod(shape) > max(_FEW_CELLS, 12 * X.nnz):
            return [Marks(X.tocsr())]
        by_column = sparse.csc_array(X)
        columns = [_SparseColumn(by_column, place) for place in range(shape[1])]
    else:
        columns = split_columns(X, even_plain=True) or []
    for column in columns:
        column.name = f"x{column.position}" if column.name is None else column.name
    return _of_columns(columns, shape[0])
