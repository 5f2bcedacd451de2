"""Which of a table's columns are categorical, and what categories their rows have."""

from typing import Any, NamedTuple

import numpy as np

from fastml._core.inputs.arrays import Array, Data
from fastml._core.inputs.categories import (
    NUMBERS,
    is_missing,
    look_up,
    number_array,
    sorted_categories,
)
from fastml._core.inputs.frames import Column, group_together, split_columns
from fastml._core.ranking import top_places


class Tally(NamedTuple):
    """The values that a categorical column has, and their rows' counts."""

    column: str
    values: Array
    counts: Array


def block_tallies(block: Data, categorical_features: Any) -> dict[int, Tally]:
    columns = split_columns(block, are_named(categorical_features))
    return {} if columns is None else tallies(columns, categorical_features)


def joined_tallies(a: dict[int, Tally], b: dict[int, Tally]) -> dict[int, Tally]:
    joined = a | b
    for j in a.keys() & b.keys():
        if len(values := np.concatenate([a[j].values, b[j].values])):
            distinct = number_array(values, keys := np.empty(len(values), np.intc))
            counts = np.bincount(keys, np.concatenate([a[j].counts, b[j].counts]))
            joined[j] = Tally(a[j].column, distinct, counts)
    return joined


def are_named(categorical_features: Any) -> bool:
    return not (categorical_features is None or _is(categorical_features, "from_dtype"))


def tallies(columns: list[Column], categorical_features: Any) -> dict[int, Tally]:
    if are_named(categorical_features):
        chosen = chosen_columns(categorical_features, [column.name for column in columns])
    else:
        chosen = [j for j, each in enumerate(columns) if categorical_features and each.is_labels]
    group_together([columns[feature] for feature in chosen])
    return {j: _tally(columns[j]) for j in chosen}


def _is(value: Any, option: str) -> bool:
    return isinstance(value, str) and value == option


def chosen_columns(given: Any, names: list[Any]) -> list[int]:
    """The positions that a mask, or a list of positions or names, picks."""
    width = len(names)
    if _is(given, "all"):
        return list(range(width))
    picks = np.asarray(given)
    if picks.size == 0:
        return []
    if picks.dtype.kind == "b":
        if picks.shape != (width,):
            raise ValueError(
                "categorical_features set as a boolean mask must have shape (n_features,), "
                f"got: {picks.shape}"
            )
        return np.flatnonzero(picks).tolist()
    if picks.ndim == 1 and picks.dtype.kind in "iu":
        if picks.min() < 0 or picks.max() >= width:
            raise ValueError(
                f"categorical_features set as integer indices must be in [0, {width - 1}]."
            )
        return np.unique(picks).tolist()
    if picks.ndim != 1 or not all(isinstance(name, str) for name in picks.tolist()):
        raise ValueError(
            f"categorical_features must be an array-like of bool, int or str, got: {given!r}."
        )
    if unknown := [name for name in picks.tolist() if name not in names]:
        raise ValueError(
            f"categorical_features names {unknown[0]!r}, which is not a column of X. "
            "Pass a frame that has it, or give the columns' positions."
        )
    return sorted({names.index(name) for name in picks.tolist()})


def _tally(column: Column) -> Tally:
    values, keys = column.groups()
    # A categorical dtype may list values that no row has. The key -1 is a missing value.
    counts = np.bincount(np.add(keys, 1, dtype=np.intp), minlength=len(values) + 1)[1:]
    if values.dtype.kind == "O":
        counts *= np.array([not (x is None or is_missing(x)) for x in values.tolist()], bool)
    elif values.dtype.kind in NUMBERS + "mM":
        counts *= values == values
    return Tally(str(column), values[counts > 0], counts[counts > 0])


def categories_of(column: str, values: Array, counts: Array, most: int | None) -> Array:
    try:
        categories = sorted_categories(values)
    except TypeError:
        raise TypeError(
            f"{column} mixes types that cannot be sorted. Convert it to text or to numbers."
        ) from None
    if most is None or len(categories) <= most:
        return categories
    counts = np.bincount(look_up(values, categories), counts)
    return categories[np.sort(top_places(counts, most))]
