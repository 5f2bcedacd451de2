"""What an encoder is given: a table of categories, and lists of those to expect."""

from typing import NamedTuple

import narwhals
import numpy as np
from sklearn.utils import check_array

from fastml._core.arrays import Array, Data
from fastml._core.categories import NUMBERS, is_missing, number_array, number_pandas, number_polars
from fastml._core.plain_frames import is_pandas
from fastml.preprocessing._base import INFINITY, allocate


class Table(NamedTuple):
    """Feature j of a row is ``values[j][codes[j, row]]``. Only NaN and 0 repeat in `values`."""

    values: list[Array]
    codes: Array


def read_table(X: Data) -> Table:
    """Reduce an array, a list or a frame to codes, so that the rest is done once a category."""
    if is_pandas(X) and X.size:
        columns, number = [column for _, column in X.items()], number_pandas
    elif narwhals.dependencies.is_polars_dataframe(X) and _has_text(X) and not X.is_empty():
        columns, number = X.get_columns(), number_polars
    else:
        columns, number = list(_as_array(X).T), number_array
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


def given_categories(given: Data, like: Array, feature: int) -> Array:
    """The user's categories for a feature, checked, in the type of its values if that is exact."""
    categories = np.array(given, object)
    where = f"In column {feature}, the predefined categories"
    if categories.ndim != 1 or not len(categories):
        raise ValueError(f"{where} must be a list of at least one value. Got {given!r}.")
    if any(map(is_missing, categories[:-1])):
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
