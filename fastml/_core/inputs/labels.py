"""Finding the classes in a vector of labels, without sorting the vector.

The rows are first reduced to a few examples: by value if they are whole numbers that lie close
together, and otherwise by a hash of their bytes. Only the examples are checked and sorted.
"""

from typing import NamedTuple

import numpy as np

from fastml._core.inputs.arrays import Array, Data, refuse_masked
from fastml._core.runtime.threads import threads_for
from fastml._kernels.label_keys import close_integers, distinct_records, look_up

_SLOTS = 1 << 12
# Up to this many rows, sorting them costs less than setting up a table.
_FEW_ROWS = 256
_MOST_KINDS = 1 << 22
_CODED_TYPES = ("str", "large_string", "categor", "enum")


class Coding(NamedTuple):
    """The label of a row is ``classes[table[key % len(table)]]``."""

    classes: Array  # sorted and distinct
    keys: Array
    table: Array

    def codes(self) -> Array:
        """Each row's position in `classes`."""
        return look_up(self.keys, self.table, threads_for(len(self.keys)))

    def renumbered(self, classes: Array, positions: Array) -> "Coding":
        """The same rows among more `classes`, in which the present ones are at `positions`."""
        return Coding(classes, self.keys, positions.astype(np.intc).take(self.table))


def code_labels(labels: Data, name: str = "y") -> Coding:
    """Read a vector, or a pandas or Polars series, of sortable labels with none missing."""
    if is_coded_series(labels):
        return _coding(*_group_series(labels), name)
    refuse_masked(labels, name)
    labels = np.asarray(labels)
    if labels.dtype.kind == "T":
        labels = labels.astype(object)
    if len(labels) > _FEW_ROWS:
        labels = np.require(labels, requirements=["C", "A"])
        if labels.dtype.kind in "iub" and labels.dtype.isnative:
            found = close_integers(labels, _SLOTS, threads_for(len(labels)))
            if found is not None:
                classes, codes = _sort(found.astype(labels.dtype), name)
                table = np.zeros(_SLOTS, np.intc)
                table[found % _SLOTS] = codes
                return Coding(classes, labels, table)
        # A small table stays in the cache, and overflows early if it is going to.
        for room in (_SLOTS // 4, min(len(labels) // 8, _MOST_KINDS)):
            if room >= _SLOTS // 4 and (hashed := distinct_records(labels, room)):
                return _coding(labels[hashed[0]], hashed[1], name)
    classes, codes = _sort(labels, name)
    return Coding(classes, codes, _padded(np.arange(len(classes))))


def is_coded_series(labels: Data) -> bool:
    """Whether this is a long series of text or categories, which is slow to turn into an array."""
    if not (hasattr(labels, "factorize") or hasattr(labels, "replace_strict")):
        return False
    return len(labels) > _FEW_ROWS and str(labels.dtype).lower().startswith(_CODED_TYPES)


def label_array(labels: Data, name: str = "y") -> Array:
    """``np.asarray(labels)``, without making a new string for each row of a series."""
    refuse_masked(labels, name)
    if not is_coded_series(labels):
        return np.asarray(labels)
    examples, keys = _group_series(labels)
    return examples.take(keys)


def _group_series(series: Data) -> tuple[Array, Array]:
    """Examples of a series' labels and each row's position among them, found by its own library."""
    if hasattr(series, "factorize"):
        keys, examples = series.factorize(use_na_sentinel=False)
        return np.asarray(examples), keys
    examples = series.unique()
    keys = series.replace_strict(examples, np.arange(len(examples), dtype=np.intc))
    return np.asarray(examples), keys.to_numpy()


def _padded(codes: Array) -> Array:
    table = np.zeros(1 << (len(codes) - 1).bit_length(), np.intc)
    table[: len(codes)] = codes
    return table


def _coding(examples: Array, keys: Array, name: str) -> Coding:
    """From each row's position among `examples`, which may repeat a label."""
    classes, codes = _sort(examples, name)
    return Coding(classes, keys, _padded(codes))


def _sort(labels: Array, name: str) -> tuple[Array, Array]:
    """The sorted distinct values, and each element's position among them."""
    problem = f"Input {name} contains NaN, infinity or a missing label. Drop those rows."
    if labels.dtype.kind == "O":
        # Hashing Python objects is far quicker than sorting them all.
        try:
            distinct = sorted(set(items := labels.tolist()))
        except TypeError as error:
            raise ValueError(
                f"{name} has missing labels, or labels of mixed types that cannot be sorted: "
                f"{error}. Drop the missing ones, or convert all to one type."
            ) from error
        if any(label is None or (label == label) is not True for label in map(_plain, distinct)):
            raise ValueError(problem)
        position = {label: code for code, label in enumerate(distinct)}
        codes = np.fromiter(map(position.__getitem__, items), np.intp, len(items))
        return np.fromiter(distinct, object, len(distinct)), codes
    classes, codes = np.unique(labels, return_inverse=True)
    if classes.dtype.kind in "fmM" and not np.isfinite(classes).all():
        raise ValueError(problem)
    return classes, codes


def _plain(label: object) -> object:
    return label.item() if isinstance(label, np.generic) else label


def is_continuous(classes: Array) -> bool:
    """Whether some of the values are not whole numbers, as those of a regression target are not."""
    if classes.dtype.kind == "O":
        return any(isinstance(label, (float, np.floating)) and label % 1 != 0 for label in classes)
    return classes.dtype.kind == "c" or (classes.dtype.kind == "f" and bool((classes % 1).any()))
