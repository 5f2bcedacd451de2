"""Ids are labels of any hashable type. A code is an id's position among the fitted ids, or -1."""

from typing import Any

import numpy as np
from narwhals.dependencies import is_polars_series

from fastml._core.inputs.arrays import Array, Data
from fastml._core.inputs.categories import as_objects, index_of, is_missing, look_up, number_array
from fastml._core.inputs.frames import Column, group_together, split_columns
from fastml._core.inputs.labels import Coding
from fastml._core.runtime.threads import threads_for
from fastml._kernels.integer_ids import number_integers
from fastml._kernels.one_hot import number_items

# Up to this many ids, looking each one up costs less than finding the distinct ones first.
_FEW = 256
# From this many, routes that take longer to set up are quicker.
_MANY = 1 << 16


def is_one_id(ids: Data) -> bool:
    """Whether this is one id, as text and tuples are, and not a collection of them."""
    if isinstance(ids, (str, bytes, tuple, int, np.generic)):
        return True
    return not hasattr(ids, "__iter__") or getattr(ids, "ndim", None) == 0


def as_ids(ids: Data) -> Array:
    """One id, or any collection of them, as a vector. No id changes its value."""
    if type(ids) is int and abs(ids) < 1 << 63:
        return np.array([ids])
    if isinstance(ids, tuple) or not hasattr(ids, "__array__"):
        items = [ids] if is_one_id(ids) else list(ids)
        return _narrowed(np.fromiter(items, object, len(items)))
    vector = np.atleast_1d(np.asarray(ids))
    if vector.ndim != 1:
        raise ValueError(f"Ids must be given as a vector. Got shape {vector.shape}.")
    return vector


def _narrowed(ids: Array) -> Array:
    """Objects as int64, if they are all integers that fit."""
    if ids.dtype.kind == "O" and all(isinstance(x, (int, np.integer)) for x in ids.tolist()):
        try:
            return ids.astype(np.int64)
        except OverflowError:
            pass
    return ids


def pair_columns(pairs: Data) -> list[Column]:
    """The users' and the items' column of an array, a frame or a list of pairs."""
    shape = getattr(pairs, "shape", None)
    if shape is None:
        pairs = list(pairs)
        widths = {0 if isinstance(row, (str, bytes)) else _length(row) for row in pairs}
        shape = (len(pairs), *widths) if widths else (0, 2)
    if len(shape) != 2 or shape[1] != 2:
        raise ValueError(
            f"Pairs must have two columns, the users' ids and the items'. Got shape {shape}. "
            "Pass ratings as the second argument, or a users x items matrix as a sparse one."
        )
    if not shape[0]:
        raise ValueError("There are no pairs. At least one is needed.")
    if isinstance(pairs, list):
        return [Column(as_ids([row[j] for row in pairs]), j) for j in range(2)]
    if np.ma.is_masked(pairs):
        raise ValueError("The pairs have masked ids. Drop those rows.")
    if not isinstance(pairs, np.ndarray) and (columns := split_columns(pairs, even_plain=True)):
        return columns
    return [Column(ids, j) for j, ids in enumerate(np.asarray(pairs).T)]


def _length(row: Any) -> int:
    return len(row) if hasattr(row, "__len__") else 0


def group_ids(columns: list[Column]) -> None:
    """Find the `groups` of long columns, by the quickest route for their type."""
    if len(columns[0].values) < _MANY:
        return
    for column in columns:
        values = column.values
        from_polars = is_polars_series(values)
        if from_polars and values.dtype.to_python() is str:
            column.grouped = _by_hash(values)
        elif values.dtype.is_integer() if from_polars else isinstance(values.dtype, np.dtype):
            values = np.asarray(values)
            if values.dtype in (np.int32, np.int64) and values.flags.aligned:
                column.grouped = number_integers(values, threads_for(2 * len(values)))
            elif values.dtype.kind == "O":
                column.grouped = _by_address(values)
    group_together(columns)


def _by_hash(text: Data) -> tuple[Array, Array] | None:
    """The groups of a Polars series, unless two values share a hash."""
    keys = np.empty(len(text), np.intc)
    examples = text.gather(number_items(text.hash().to_numpy(), keys))
    if not examples.gather(keys).eq_missing(text).all():
        return None
    return np.array(examples.to_list(), object), keys


def _by_address(objects: Array) -> tuple[Array, Array] | None:
    """The groups of objects, if equal ones are mostly the same one, and so need no comparing."""
    keys = np.empty(len(objects), np.intc)
    sample = objects[:_MANY]
    if len(number_items(sample, keys)) > 1.1 * len(Column(sample, 0).groups()[0]):
        return None
    examples, places = Column(objects[number_items(objects, keys)], 0).groups()
    return examples, renumber(keys, places)


def number_ids(column: Column, name: str) -> tuple[Array, Array]:
    """A column's distinct ids in order, and each row's code."""
    examples, keys = column.groups()
    if hasattr(column.values.dtype, "categories"):
        # Categories that no row has are not ids, and -1 stands for a missing one.
        codes, keys = keys, np.empty(len(keys), np.intc)
        used = number_array(np.asarray(codes), keys)
        examples = examples[used] if used.min() >= 0 else np.array([None])
    if _has_missing(examples):
        raise ValueError(f"Some {name} ids are missing: None, NaN or infinity. Drop those rows.")
    if getattr(column.values.dtype, "kind", "") in ("i", "u") and examples.dtype.kind == "f":
        examples = examples.astype(np.int64)  # nullable integers are grouped as floats
    ids, ranks = _in_order(_narrowed(examples))
    return ids, renumber(keys, ranks)


def _has_missing(ids: Array) -> bool:
    if ids.dtype.kind == "O":
        return any(type(x) is not str and (x is None or is_missing(x)) for x in ids.tolist())
    return ids.dtype.kind in "fcmM" and not np.isfinite(ids).all()


def _in_order(examples: Array) -> tuple[Array, Array]:
    if examples.dtype.kind != "O":
        native = examples.astype(examples.dtype.newbyteorder("="), copy=False)
        return np.unique(native, return_inverse=True)
    items = examples.tolist()
    try:
        order = sorted(range(len(items)), key=items.__getitem__)
    except TypeError:
        order = sorted(range(len(items)), key=lambda at: repr(items[at]))
    return examples[order], np.argsort(order)


def joined_ids(ids: Array, others: Array) -> tuple[Array, Array]:
    """Two sets of ids that share none, in order, and the place of each in their concatenation."""
    if ids.dtype.kind != others.dtype.kind:
        ids, others = as_objects(ids), as_objects(others)
    joined = _narrowed(np.concatenate([ids, others]))
    if joined.dtype.kind != "O":
        order = joined.argsort(kind="stable")
        return joined[order], order
    joined, ranks = _in_order(joined)
    return joined, np.argsort(ranks, kind="stable")


def renumber(keys: Array, codes: Array) -> Array:
    """``codes[keys]``, as int32. A key of -1 gives -1."""
    table = np.full(1 << len(codes).bit_length(), -1, np.intc)
    table[: len(codes)] = codes
    return Coding(codes, np.ascontiguousarray(keys), table).codes().astype(np.intc, copy=False)


class IdIndex:
    """Finds the codes of ids among distinct `ids`, which are sorted unless they are objects."""

    def __init__(self, ids: Array) -> None:
        self.ids = ids
        self._index: dict[Any, int] | None = None

    def codes(self, ids: Data) -> Array:
        """The int32 codes of one id, a collection or a `Column` of them, with -1 if unknown."""
        column = ids if isinstance(ids, Column) else Column(as_ids(ids), 0)
        if len(column.values) <= _FEW and isinstance(column.values, np.ndarray):
            return self._find(column.values)
        examples, keys = column.groups()
        if len(examples) > len(keys):  # a few rows of a column with many categories
            return np.where(keys < 0, np.intc(-1), self._find(examples[keys]))
        return renumber(keys, self._find(examples))

    def _find(self, wanted: Array) -> Array:
        ids = self.ids
        if len(wanted) == 1 and wanted.dtype == ids.dtype and ids.dtype.kind in "iu":
            at = min(int(ids.searchsorted(wanted[0])), len(ids) - 1)
            return np.array([at if ids[at] == wanted[0] else -1], np.intc)
        if wanted.dtype.kind != ids.dtype.kind or ids.dtype.kind not in "iufmM":
            # Python compares an integer with a float exactly, and NumPy does not.
            wanted = as_objects(wanted)
            self._index = self._index or index_of(as_objects(ids))
        return look_up(wanted, ids, self._index).astype(np.intc)

    def labels(self, codes: Array) -> Array:
        """The ids of some codes. If any is -1 they are objects, with None in those places."""
        labels = self.ids.take(codes)
        if codes.size and codes.min() < 0:
            labels = as_objects(labels.ravel()).reshape(codes.shape)
            labels[codes < 0] = None
        return labels
