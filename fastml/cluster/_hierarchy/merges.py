"""The methods, and the record of merges that every route keeps."""

from enum import IntEnum

import numpy as np

from fastml._core.inputs.arrays import Array
from fastml._core.runtime.long_calls import argsort
from fastml._core.runtime.progress import Progress
from fastml._kernels.unions import number_merges


class Method(IntEnum):
    """The values of ``Method`` in src_ext/fastml/_kernels/merging.pxd."""

    SINGLE = 0
    COMPLETE = 1
    AVERAGE = 2
    WEIGHTED = 3
    WARD = 4
    CENTROID = 5
    MEDIAN = 6

    @property
    def has_centres(self) -> bool:
        return self >= Method.WARD

    @property
    def is_reducible(self) -> bool:
        """Whether a union is never nearer to a cluster than the nearer of its two parts was.

        Two clusters that are each other's nearest then stay so, and may merge ahead of their turn.
        """
        return self <= Method.WARD


def _stable_order(values: Array) -> Array:
    """NumPy's unstable sort is several times as fast, even with a second one for the ties."""
    order = argsort(values)
    steps = np.diff(values.take(order)) != 0
    if steps.all():
        return order
    return np.sort(np.append(0, steps.cumsum()) * len(order) + order) % len(order)


class Merges(Progress):
    """Merges of `count` rows, each as a row of either side and a height."""

    def __init__(self, count: int) -> None:
        super().__init__("linkage", count - 1, "merge")
        self.count = count
        self._pairs, self._heights = [np.empty((0, 2), np.intp)], [np.empty(0)]

    def add(self, pairs: Array, heights: Array) -> None:
        self._pairs.append(pairs)
        self._heights.append(heights)
        self.advance(len(heights))

    def hierarchy(self, *, by_height: bool) -> Array:
        """SciPy's Z, with the merges sorted or in the order in which they came."""
        pairs, heights = np.concatenate(self._pairs), np.concatenate(self._heights)
        if by_height:
            order = _stable_order(heights)
            pairs, heights = pairs.take(order, axis=0), heights[order]
        return number_merges(self.count, pairs, heights)


def mutual_pairs(partners: Array) -> Array:
    """The slots i < j that chose each other, in order of j."""
    slots = np.arange(len(partners))
    later = np.flatnonzero((partners[partners] == slots) & (partners < slots))
    return np.column_stack([partners[later], later])
