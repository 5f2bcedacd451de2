"""Picking the largest few of some values."""

import numpy as np

from fastml._core.inputs.arrays import Array


def top_places(values: Array, count: int) -> Array:
    """Where the `count` largest signed values are: falling, the first of equals first, NaN last."""
    if count >= len(values):
        return np.argsort(-values, kind="stable")
    negated = -values
    negated.partition(count - 1)
    places = np.flatnonzero(~(values < -negated[count - 1]))
    return places[np.argsort(-values[places], kind="stable")[:count]]
