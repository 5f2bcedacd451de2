"""The columns of a pandas or Polars frame, or of an array, each read as numbers or as labels."""

from datetime import UTC, date, datetime, timedelta
from typing import Any

import numpy as np
from narwhals.dependencies import is_polars_dataframe
from scipy import sparse
from sklearn.utils import check_array

from fastml._core.dask.blocks import refuse_dask
from fastml._core.inputs.arrays import Array, Data, is_plain
from fastml._core.inputs.categories import (
    NUMBERS,
    is_missing,
    number_array,
    number_pandas,
    number_polars,
)
from fastml._core.inputs.plain_frames import is_pandas
from fastml._core.runtime.threads import map_on_threads, threads_for

# Up to this many rows, making an object of each value costs less than making one of each column.
_FEW_ROWS = 24


class Column:
    """A column of an array."""

    _number = staticmethod(number_array)

    def __init__(self, values: Data, position: int, name: Any = None) -> None:
        self.values, self.position, self.name = values, position, name
        self.grouped: tuple[Array, Array] | None = None

    def __str__(self) -> str:
        return f"Column {self.position if self.name is None else self.name!r} of X"

    @property
    def is_labels(self) -> bool:
        """Whether the column holds categories or text. An array's numerals count as numbers."""
        try:
            self.numbers()
        except ValueError:
            return self.values.dtype.kind in "OSTU"
        return False

    def groups(self) -> tuple[Array, Array]:
        """Examples of the values, and each row's place among them, or -1 if it has no value."""
        if self.grouped is None:
            keys = np.empty(len(self.values), np.intc)
            try:
                self.grouped = self._number(self.values, keys), keys
            except TypeError as error:
                raise TypeError(f"{self} has a value that is not a string or a number.") from error
        return self.grouped

    def numbers(self) -> Array:
        """A vector of native numbers, with NaN for a missing value and times in seconds."""
        values = self._array()
        if values.dtype.kind in NUMBERS:
            if values.dtype.char in "eg":
                return values.astype(np.float32 if values.dtype.char == "e" else np.float64)
            return np.require(values, values.dtype.newbyteorder("="), "A")
        if values.dtype.kind in "mM":
            since = values - np.datetime64(0, "s") if values.dtype.kind == "M" else values
            return since / np.timedelta64(1, "s")
        if values.dtype.kind == "c":
            raise ValueError(f"Complex data not supported. {self} is complex.")
        try:
            return _floats(values)
        except ValueError as error:
            raise ValueError(
                f"{self} is read as numbers, but {error}. To use it as categories, it must be "
                "categorical in the fit."
            ) from None

    def _array(self) -> Array:
        return self.values


def _floats(values: Array) -> Array:
    try:
        return values.astype(np.float64)
    except TypeError:
        return np.array([_as_number(value) for value in values.tolist()], np.float64)


def _as_number(value: Any) -> Any:
    if is_missing(value):
        return np.nan
    if isinstance(value, datetime):
        return value.replace(tzinfo=value.tzinfo or UTC).timestamp()
    if isinstance(value, date):
        value -= date(1970, 1, 1)
    return value.total_seconds() if isinstance(value, timedelta) else value


class _PandasColumn(Column):
    _number = staticmethod(number_pandas)

    def __init__(self, values: Data, position: int, name: Any) -> None:
        super().__init__(values, position, name)
        if hasattr(dtype := values.dtype, "categories"):
            self.grouped = np.asarray(dtype.categories), values.array.codes

    @property
    def is_labels(self) -> bool:
        if self.values.dtype != object:
            return self.values.dtype.kind in "OSU" and "decimal" not in self.values.dtype.name
        return any(isinstance(value, (str, bytes)) for value in self.groups()[0].tolist())

    def _array(self) -> Array:
        dtype = self.values.dtype
        if isinstance(dtype, np.dtype):
            return self.values.to_numpy()
        if dtype.kind in NUMBERS:
            narrow = getattr(dtype, "numpy_dtype", None) == np.float32
            return self.values.to_numpy(np.float32 if narrow else np.float64, na_value=np.nan)
        if dtype.kind in "mM":
            return self.values.to_numpy(f"{dtype.kind}8[us]")
        return self.values.to_numpy(object)


class _PolarsColumn(Column):
    _number = staticmethod(number_polars)

    @property
    def is_labels(self) -> bool:
        return self.values.dtype.to_python() in (str, bytes)

    def _array(self) -> Array:
        return self.values.to_numpy()


def split_columns(X: Data, even_plain: bool) -> list[Column] | None:
    """The columns of X, or None if it is best read whole, or is no table at all.

    A matrix of plain numbers is best read whole, unless `even_plain`.
    """
    refuse_dask(X)
    if is_pandas(X):
        dtypes = set(X.dtypes.to_numpy())
        uniform = len(dtypes) == 1 and isinstance(only := dtypes.pop(), np.dtype)
        if X.empty or (not even_plain and uniform and only.kind in NUMBERS):
            return None
        if not even_plain and all(hasattr(dtype, "fill_value") for dtype in X.dtypes):  # sparse
            return None
        return [_PandasColumn(values, j, name) for j, (name, values) in enumerate(X.items())]
    if is_polars_dataframe(X):
        columns = [] if X.is_empty() else X.get_columns()
        return [_PolarsColumn(values, j, values.name) for j, values in enumerate(columns)] or None
    if sparse.issparse(X) or np.ma.is_masked(X):
        return None
    array = X if is_plain(X) else check_array(X, dtype=None, ensure_all_finite=False)
    if array.dtype.kind in NUMBERS and not even_plain:
        return None
    if array.dtype.kind in "SU" and not hasattr(X, "dtype"):
        # NumPy has turned the list's numbers into text.
        array = np.array(X, object)
    return [Column(values, j) for j, values in enumerate(array.T)]


def group_together(columns: list[Column]) -> None:
    """Find long columns' `groups` on several threads, as Arrow and Polars release the GIL."""
    waiting = [column for column in columns if column.grouped is None]
    threads = min(len(waiting), threads_for(sum(len(column.values) for column in waiting)))
    if threads > 1:
        map_on_threads(Column.groups, waiting, threads)


def few_rows(X: Data) -> list[list[Any]] | None:
    """The rows of a short frame or array, as lists of Python objects."""
    if type(X) is np.ndarray:
        short = X.ndim == 2 and 0 < len(X) <= _FEW_ROWS and X.dtype.kind in NUMBERS + "OU"
        return X.tolist() if short else None
    refuse_dask(X)
    if is_pandas(X):
        return X.to_numpy(object).tolist() if 0 < len(X) <= _FEW_ROWS else None
    if is_polars_dataframe(X) and 0 < len(X) <= _FEW_ROWS:
        return [list(row) for row in X.rows()]
    return None
