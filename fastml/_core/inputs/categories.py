"""A column of categories: numbering its distinct values, sorting them, and looking them up.

Each ``number_`` function fills `codes` and returns `values`, so that the column is
``values[codes]``. Only NaN and 0 repeat in `values`.
"""

import math
from itertools import repeat
from typing import Any

import numpy as np

from fastml._core.inputs.arrays import Array, Data
from fastml._kernels.one_hot import number_items, number_objects

NUMBERS = "biuf"
# From this many values, a route with more steps is quicker.
_MANY = 2000


def number_array(column: Array, codes: Array) -> Array:
    if column.dtype.kind not in "OT":
        return column[number_items(column, codes)]
    try:
        return (column := column.astype(object, copy=False))[number_objects(column, codes)]
    except TypeError as error:
        raise TypeError(
            f"An encoder's input argument must be uniformly strings or numbers: {error}."
        ) from None


def number_pandas(column: Data, codes: Array) -> Array:
    plain = isinstance(column.dtype, np.dtype) or hasattr(column.dtype, "fill_value")  # or sparse
    if plain or getattr(column.dtype, "storage", "") == "python":
        return number_array(np.asarray(column.array), codes)
    # Categorical and Arrow columns are numbered in their own form, with no object for each row.
    codes[:], values = column.array.factorize(use_na_sentinel=False)
    if column.dtype.kind in NUMBERS:
        # Nullable numbers are floats, as in scikit-learn, unless that would merge large integers.
        floats = values.to_numpy(float, na_value=np.nan)
        if column.dtype.kind == "f" or not (np.abs(floats) >= 2**53).any():
            return floats
        return values.to_numpy(object, na_value=np.nan)
    return np.asarray(values)


def number_polars(column: Data, codes: Array) -> Array:
    if len(column) < _MANY or column.dtype.to_python() is not str:
        return number_array(column.to_numpy(), codes)
    import polars

    if column.dtype == polars.String:
        column = column.cast(polars.Enum(column.drop_nulls().unique()))
    keys = column.to_physical().cast(polars.Int64).fill_null(-1).to_numpy()
    return np.asarray(column.gather(number_items(keys, codes)).to_list(), object)


def is_missing(value: Any) -> bool:
    """Whether a value is unequal to itself, or cannot tell: NaN, NaT or pandas' NA."""
    equal = value == value
    return not (isinstance(equal, (bool, np.bool_)) and equal)


def sorted_categories(values: Array) -> Array:
    """The distinct values in order, then None and then NaN if there are any."""
    if values.dtype.kind != "O":
        return np.unique(values) if values.dtype.kind == "f" else np.sort(values)
    distinct = values.tolist()
    present = [x for x in distinct if type(x) is str or not (x is None or is_missing(x))]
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
    if is_missing(categories[-1]):
        for unknown in np.flatnonzero(places < 0):
            if is_missing(items[unknown]):
                places[unknown] = len(categories) - 1
    return places
