"""Columns of categories: reading them, sorting their distinct values, and looking those up."""

import math
from itertools import repeat
from typing import Any, NamedTuple

import narwhals
import numpy as np
from sklearn.utils import check_array

from fastml._core.arrays import Array, Data
from fastml._kernels.one_hot import number_items, number_objects
from fastml.preprocessing._base import INFINITY, allocate

NUMBERS = "biuf"
# From this many values, a route with more steps is quicker.
_MANY = 2000


class Table(NamedTuple):
    """Feature j of a row is ``values[j][codes[j, row]]``. Only NaN and 0 repeat in `values`."""

    values: list[Array]
    codes: Array


def read_table(X: Data) -> Table:
    """Reduce an array, a list or a frame to codes, so that the rest is done once a category."""
    if hasattr(X, "iloc") and X.ndim == 2 and X.size:
        columns, number = [column for _, column in X.items()], _number_pandas
    elif narwhals.dependencies.is_polars_dataframe(X) and _has_text(X) and not X.is_empty():
        columns, number = X.get_columns(), _number_polars
    else:
        columns, number = list(_as_array(X).T), _number
    codes = allocate((len(columns), len(columns[0])), np.intc)
    values = [number(column, out) for column, out in zip(columns, codes, strict=True)]
    if any(each.dtype.kind == "f" and np.isinf(each).any() for each in values):
        raise ValueError(INFINITY)
    return Table(values, codes)


def _has_text(frame: Data) -> bool:
    return not all(dtype.is_numeric() or dtype.to_python() is bool for dtype in frame.dtypes)


def _as_array(X: Data) -> Array:
    if type(X) is np.ndarray and X.ndim == 2 and X.size and X.dtype.kind != "c":
        return X
    array = check_array(X, dtype=None, ensure_all_finite=False)
    # NumPy would turn the numbers of a list into text, if it has both.
    return np.array(X, object) if array.dtype.kind == "U" and not hasattr(X, "dtype") else array


def _number(column: Array, codes: Array) -> Array:
    if column.dtype.kind not in "OT":
        return column[number_items(column, codes)]
    try:
        return (column := column.astype(object, copy=False))[number_objects(column, codes)]
    except TypeError as error:
        raise TypeError(
            f"An encoder's input argument must be uniformly strings or numbers: {error}."
        ) from None


def _number_pandas(column: Data, codes: Array) -> Array:
    plain = isinstance(column.dtype, np.dtype) or hasattr(column.dtype, "fill_value")  # or sparse
    if plain or getattr(column.dtype, "storage", "") == "python":
        return _number(np.asarray(column.array), codes)
    # Categorical and Arrow columns are numbered in their own form, with no object for each row.
    codes[:], values = column.array.factorize(use_na_sentinel=False)
    if column.dtype.kind in NUMBERS:
        # Nullable numbers are floats, as in scikit-learn, unless that would merge large integers.
        floats = values.to_numpy(float, na_value=np.nan)
        if column.dtype.kind == "f" or not (np.abs(floats) >= 2**53).any():
            return floats
        return values.to_numpy(object, na_value=np.nan)
    return np.asarray(values)


def _number_polars(column: Data, codes: Array) -> Array:
    if len(column) < _MANY or column.dtype.to_python() is not str:
        return _number(column.to_numpy(), codes)
    import polars

    if column.dtype == polars.String:
        column = column.cast(polars.Enum(column.drop_nulls().unique()))
    keys = column.to_physical().cast(polars.Int64).fill_null(-1).to_numpy()
    return np.asarray(column.gather(number_items(keys, codes)).to_list(), object)


def _is_missing(value: Any) -> bool:
    """Whether a value is unequal to itself, or cannot tell: NaN, NaT or pandas' NA."""
    equal = value == value
    return not (isinstance(equal, (bool, np.bool_)) and equal)


def sorted_categories(values: Array) -> Array:
    """The distinct values in order, then None and then NaN if there are any."""
    if values.dtype.kind != "O":
        return np.unique(values) if values.dtype.kind == "f" else np.sort(values)
    distinct = values.tolist()
    present = [x for x in distinct if type(x) is str or not (x is None or _is_missing(x))]
    try:
        ordered = sorted(present)
    except TypeError:
        kinds = sorted({type(value).__name__ for value in distinct})
        raise TypeError(
            f"An encoder's input argument must be uniformly strings or numbers. Got {kinds}. "
            "Convert the column to one type."
        ) from None
    if n_absent := len(distinct) - len(present):
        has_none = any(x is None for x in distinct)
        ordered += [None] * has_none + [math.nan] * (n_absent > has_none)
    return np.fromiter(ordered, object, len(ordered))


def as_objects(values: Array) -> Array:
    """``astype(object)``, which would turn times in nanoseconds into integers."""
    if values.dtype.kind in "mM":
        return np.fromiter(values, object, len(values))
    return values.astype(object, copy=False)


def index_of(categories: Array) -> dict[Any, int]:
    return dict(zip(categories.tolist(), range(len(categories)), strict=True))


def look_up(values: Array, categories: Array, index: dict[Any, int] | None = None) -> Array:
    """Each value's place among the categories, or -1. `index` saves making `index_of` again."""
    kinds = {values.dtype.kind, categories.dtype.kind}
    # NumPy would search signed among unsigned integers as floats.
    if (kinds <= set(NUMBERS) and kinds != {"i", "u"}) or kinds in ({"M"}, {"m"}):
        # Searching for many values in rising order keeps the categories in the cache.
        order = values.argsort() if len(values) >= _MANY else slice(None)
        places = np.empty(len(values), np.intp)
        places[order] = categories.searchsorted(values[order])
        found = categories.take(places, mode="clip")
        places[(found != values) & ((found == found) | (values == values))] = -1
        return places
    index, items = index or index_of(categories), values.tolist()
    places = np.fromiter(map(index.get, items, repeat(-1)), np.intp, len(items))
    if _is_missing(categories[-1]):
        for unknown in np.flatnonzero(places < 0):
            if _is_missing(items[unknown]):
                places[unknown] = len(categories) - 1
    return places


def given_categories(given: Data, like: Array, feature: int) -> Array:
    """The user's categories for a feature, checked, in the type of its values if that is exact."""
    categories = np.array(given, object)
    where = f"In column {feature}, the predefined categories"
    if categories.ndim != 1 or not len(categories):
        raise ValueError(f"{where} must be a list of at least one value. Got {given!r}.")
    if any(map(_is_missing, categories[:-1])):
        raise ValueError(f"{where} have NaN before the end. Nan should be the last element.")
    if len(set(categories.tolist())) < len(categories):
        raise ValueError(f"{where} contain duplicate elements. List each one once.")
    if isinstance(categories[0], bytes) and like.dtype.kind != "S":
        raise ValueError(f"{where} have type 'bytes', and its values do not. Decode them.")
    if like.dtype.kind in "OUS":
        return categories
    typed = np.array(given, None if like.dtype.kind in NUMBERS else like.dtype)
    with np.errstate(invalid="ignore"):
        narrowed = typed.astype(like.dtype)
    if like.dtype.kind == "f" or typed.dtype.kind not in NUMBERS or (narrowed == typed).all():
        typed = narrowed
    if not np.array_equal(np.unique(typed), typed, equal_nan=True):
        raise ValueError(
            f"{where} are not in rising order. Unsorted categories are not supported for numbers."
        )
    return typed
