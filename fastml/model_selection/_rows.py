"""Rows with their targets: checking, grouping and ordering them."""

from typing import Any, NamedTuple

import numpy as np

from fastml._core.inputs.arrays import Array, Data
from fastml._core.inputs.labels import code_labels
from fastml._core.inputs.rows import count_rows, shape_of, take


def group_codes(labels: Data, name: str) -> Array:
    """Each row's place among the sorted distinct labels, or rows of labels."""
    if len(shape_of(labels)) == 1:
        return code_labels(labels, name).codes()
    columns = [code_labels(column, name).codes() for column in np.asarray(labels).T]
    return np.unique(columns, axis=1, return_inverse=True)[1].ravel()


def balanced_order(n_rows: int, classes: Array | None, random: np.random.RandomState) -> Array:
    """A random order that opens with one row of each class, and keeps the classes in proportion."""
    order = random.permutation(n_rows)
    if classes is None:
        return order
    codes = group_codes(classes, "y")[order]
    by_class, sizes = np.argsort(codes, kind="stable"), np.bincount(codes)
    progress = np.empty(n_rows)
    ranks = np.arange(n_rows) - np.repeat(sizes.cumsum() - sizes, sizes)
    progress[by_class] = ranks / np.repeat(sizes, sizes)
    return order[np.argsort(progress, kind="stable")]


class Labelled(NamedTuple):
    """Samples and their targets, as the user gave them."""

    X: Data
    y: Data

    @property
    def n_rows(self) -> int:
        return count_rows(self.X)

    def take(self, rows: Array) -> "Labelled":
        return Labelled(take(self.X, rows), take(self.y, rows))


def read_pairs(**pairs: Any) -> list[Labelled]:
    """Check that each argument is ``(X, y)``, and that no X is passed twice."""
    seen: dict[int, str] = {}
    for name, pair in pairs.items():
        if not isinstance(pair, (tuple, list)) or len(pair) != 2:
            raise TypeError(f"{name} must be a pair, (X, y). Got {type(pair).__name__}.")
        n_rows, n_targets = count_rows(pair[0], f"X of {name}"), count_rows(pair[1], f"y of {name}")
        if n_rows != n_targets or not n_rows:
            raise ValueError(
                f"{name} has {n_rows} rows in X and {n_targets} in y. They must be as many, and "
                "at least one."
            )
        if (other := seen.setdefault(id(pair[0]), name)) != name:
            raise ValueError(
                f"{other} and {name} are the same rows, so the error would look better than it "
                "is. Part them with train_val_test_split."
            )
    return [Labelled(*pair) for pair in pairs.values()]
