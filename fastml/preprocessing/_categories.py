"""What an encoder is given: a table of categories, and lists of those to expect."""

from collections.abc import Callable
from typing import NamedTuple

import narwhals
import numpy as np
from sklearn.utils import check_array

from fastml._core.inputs.arrays import Array, Data, refuse_masked
from fastml._core.inputs.categories import (
    NUMBERS,
    is_missing,
    number_array,
    number_pandas,
    number_polars,
)
from fastml._core.inputs.plain_frames import frame_columns, is_pandas
from fastml._core.runtime.threads import threads_for
from fastml._kernels.one_hot import number_columns
from fastml.preprocessing._base import INFINITY, allocate


class Table(NamedTuple):
    """Feature j of a row is ``values[j][codes[j, row]]``. Only NaN and 0 repeat in `values`."""

    values: list[Array]
    codes: Array


def read_table(X: Data, *, coded: bool = True) -> Table:
    """Reduce an array, a list or a frame to codes, so that the rest is done once a category.

    Unless `coded`, only the values are wanted, and the codes may be left out.
    """
    columns, number = _columns_of(X)
    shape = len(columns), len(columns[0])
    if number is number_array and columns[0].dtype.kind not in "OT":
        codes = allocate(shape if coded else (shape[0], 0), np.intc)
        threads = threads_for(4 * shape[0] * shape[1])
        firsts = number_columns(columns, codes if coded else None, threads)
        values = [column[rows] for column, rows in zip(columns, firsts, strict=True)]
    else:
        codes = allocate(shape, np.intc)
        values = [number(column, out) for column, out in zip(columns, codes, strict=True)]
    floats = [each for each in values if each.dtype.kind == "f"]
    if floats and np.isinf(np.concatenate(floats)).any():
        raise ValueError(INFINITY)
    return Table(values, codes)


def _columns_of(X: Data) -> tuple[list[Data], Callable[[Data, Array], Array]]:
    """The columns, and the function that numbers one."""
    if is_pandas(X) and X.size:
        if columns := frame_columns(X):
            return columns, number_array
        return [column for _, column in X.items()], number_pandas
    if narwhals.dependencies.is_polars_dataframe(X) and _has_text(X) and not X.is_empty():
        return X.get_columns(), number_polars
    return list(_as_array(X).T), number_array


def _has_text(frame: Data) -> bool:
    return not all(dtype.is_numeric() or dtype.to_python() is bool for dtype in frame.dtypes)


def _as_array(X: Data) -> Array:
    if type(X) is np.ndarray and X.ndim == 2 and X.size and X.dtype.kind != "c":
        return X
    refuse_masked(X, "X")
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
