"""Reading the user's tags, in any of their forms, as conditions."""

from collections.abc import Mapping
from numbers import Integral
from types import NoneType
from typing import Any

import numpy as np
from scipy import sparse

from fastml._core.inputs.arrays import Array, Data
from fastml._core.inputs.categories import is_missing
from fastml._core.inputs.frames import Column, split_columns
from fastml._core.inputs.rows import count_rows
from fastml.model_selection._conditions import Categories, Conditions, Marks, Ranges, is_time


def tag_conditions(tags: Data, n_rows: int) -> tuple[list[Conditions], list[Conditions]]:
    """Those on the user's labels, and those on ranges of any measurements among the tags."""
    if isinstance(tags, Mapping):
        named = dict(tags)
    elif hasattr(tags, "columns"):
        named = {name: tags[name] for name in tags.columns}
    else:
        named = {getattr(tags, "name", None) or None: tags}
    labels: list[Conditions] = []
    measured = []
    for name, values in named.items():
        if (length := count_rows(values, "tags")) != n_rows:
            raise ValueError(f"X has {n_rows} rows, but the tags have {length}. Tag every row.")
        column = _tag_column(values, name)
        if isinstance(column, Marks):
            labels.append(column)
        elif str(column.values.dtype).lower().startswith("float") or is_time(column):
            column.name = "tag" if name is None else name
            measured.append(column)
        else:
            labels.append(Categories(column))
    return labels, [Ranges(measured, n_rows)] if measured else []


def _tag_column(values: Data, name: Any) -> Column | Marks:
    if hasattr(values, "to_frame"):
        column = (split_columns(values.to_frame(), even_plain=True) or [])[0]
        kind = str(values.dtype).lower()
        if not kind.startswith(("object", "list", "bool")):
            column.name = name
            return column
        values = values.to_list()
    if not isinstance(values, np.ndarray):
        values = np.fromiter(values, object, len(values))
    if values.ndim != 1:
        raise ValueError("Pass a matrix of tags as a frame or a dict, so that each has a name.")
    if values.dtype == object:
        kinds = set(map(type, values.tolist()))
        if kinds & {set, frozenset, list, tuple, np.ndarray}:
            return _sets_of_tags(values)
        if kinds <= {bool, np.bool_} or kinds <= {int}:
            values = np.array(values.tolist())
        elif _are_measurements(kinds):
            values = values.astype(np.float32 if kinds <= {np.float32, NoneType} else np.float64)
    if values.dtype == bool:
        return Marks(sparse.csr_array(values[:, None]), ["tagged" if name is None else name])
    return Column(values, 0, name)


def _are_measurements(kinds: set[type]) -> bool:
    """Whether the types are those of numbers, not all whole, of which some may be missing."""
    fractional = [kind for kind in kinds - {NoneType} if not issubclass(kind, Integral)]
    return bool(fractional) and all(issubclass(kind, (float, np.floating)) for kind in fractional)


def _sets_of_tags(rows: Array) -> Marks:
    places: dict[Any, int] = {}
    columns, ends = [], [0]
    for tags in rows.tolist():
        if isinstance(tags, str) or not hasattr(tags, "__iter__"):
            tags = () if tags is None or is_missing(tags) else (tags,)
        columns += [places.setdefault(tag, len(places)) for tag in tags]
        ends.append(len(columns))
    matrix = sparse.csr_array((np.ones(len(columns)), columns, ends), (len(rows), len(places)))
    # A set's order changes from one process to the next.
    names = sorted(places, key=str)
    return Marks(matrix[:, [places[name] for name in names]], names)
