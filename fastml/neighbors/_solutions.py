"""The solutions of a case base, as each way of reusing them keeps them. None is ever changed."""

import copy
from typing import Any, Self

import numpy as np

from fastml._core.inputs.arrays import Array, Data
from fastml._core.inputs.categories import look_up, sorted_categories
from fastml._core.inputs.targets import (
    as_targets,
    as_values,
    as_vector,
    encode_classes,
    positions_among,
)
from fastml._core.runtime.memory import require_memory
from fastml.neighbors._classifier import tally_votes


def _common_type(old: Array, new: Array) -> np.dtype:
    """One that holds both as they are. NumPy's own would turn numbers into text."""
    kinds = {old.dtype.kind, new.dtype.kind}
    return np.result_type(old, new) if len(kinds) == 1 or kinds <= set("iuf") else np.dtype(object)


def union(known: Array, found: Array) -> Array:
    """Two sorted arrays of distinct values, as one."""
    if not len(known):
        return found
    if not len(new := found[look_up(found, known) < 0]):
        return known
    try:
        return sorted_categories(np.concatenate([known, new], dtype=_common_type(known, new)))
    except TypeError:
        raise TypeError(
            f"The new value {new.tolist()[0]!r} cannot be sorted among the stored ones, such as "
            f"{known.tolist()[0]!r}. Give it their type."
        ) from None


def stacked(solutions: list[Any]) -> Array:
    """As an array, which holds objects if their shapes differ."""
    try:
        return np.array(solutions)
    except ValueError:
        return np.fromiter(solutions, object, len(solutions))


def _placed(old: Array, new: Array, cases: Array) -> Array:
    """A copy of `old`, as long as need be, with the new values at these places."""
    if new.shape[1:] != old.shape[1:]:
        raise ValueError(
            f"The stored solutions have shape {old.shape[1:]} each, and those in y have "
            f"{new.shape[1:]}. Pass y as it was passed to fit."
        )
    both = np.empty(
        (max(len(old), cases.max(initial=0) + 1), *old.shape[1:]), _common_type(old, new)
    )
    both[: len(old)], both[cases] = old, new
    return both


class Solutions:
    """Any values, for the user's function."""

    def __init__(self, values: Array) -> None:
        self.values = values.copy()

    @staticmethod
    def read(y: Data, n_rows: int) -> Array:
        return as_targets(y, n_rows)

    def with_new(self, y: Data, cases: Array) -> Self:
        changed = copy.copy(self)
        changed.values = _placed(self.values, self.read(y, len(cases)), cases)
        return changed


class Values(Solutions):
    """Numbers, for a mean."""

    @staticmethod
    def read(y: Data, n_rows: int) -> Array:
        return as_values(as_targets(y, n_rows))

    def combine(self, cases: Array, parts: Array) -> Array:
        return np.einsum("qk...,qk->q...", self.values[cases], parts)


class Labels(Solutions):
    """Classes, for a vote. A class stays even if all its cases are revised."""

    def __init__(self, values: Array, classes: Array | None = None) -> None:
        super().__init__(values)
        self.classes, self._codes = encode_classes(values)
        if classes is not None:
            self.classes, self._codes = classes, positions_among(classes, self.classes)[self._codes]

    @staticmethod
    def read(y: Data, n_rows: int) -> Array:
        return as_vector(y, n_rows)

    def with_new(self, y: Data, cases: Array) -> Self:
        changed, (found, codes) = (
            super().with_new(y, cases),
            encode_classes(self.read(y, len(cases))),
        )
        changed.classes, old = union(self.classes, found), self._codes
        if changed.classes is not self.classes:
            old = look_up(self.classes, changed.classes)[old]
        changed._codes = _placed(old, look_up(found, changed.classes)[codes], cases)
        return changed

    def tally(self, cases: Array, parts: Array) -> Array:
        require_memory(8 * len(cases) * len(self.classes), "The votes", "Pass X in slices.")
        return tally_votes(self._codes[cases], parts, len(self.classes))

    def combine(self, cases: Array, parts: Array) -> Array:
        return self.classes.take(self.tally(cases, parts).argmax(axis=1))
