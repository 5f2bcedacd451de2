"""An exact quantile of values that lie in blocks, from two passes that each send few of them."""

import numpy as np

from fastml._core.dask.blocks import Blocks, stack_each
from fastml._core.inputs.arrays import Array

_MARKS = 1024


def _marks(values: Array) -> tuple[Array, Array, Array]:
    """The least value, the greatest value and the length of each of some runs of sorted values."""
    values = np.sort(values)
    starts = np.arange(0, len(values), len(values) // _MARKS + 1)
    stops = np.append(starts[1:], len(values))
    return values[starts], values[stops - 1], stops - starts


def _between(values: Array, low: float, high: float) -> tuple[Array, Array]:
    """The distinct values up to `high` and their counts, with any below `low` raised to it."""
    return np.unique(np.maximum(values[values <= high], low), return_counts=True)


def _at_ranks(values: Array, counts: Array, ranks: Array | int) -> Array:
    order = np.argsort(values)
    return values[order[np.searchsorted(counts[order].cumsum(), ranks, side="right")]]


def quantile(values: Array | Blocks, share: float) -> float:
    """As ``np.quantile``, of values with no NaN. An array is reordered."""
    if not isinstance(values, Blocks):
        return float(np.quantile(values, share, overwrite_input=True))
    values, (below, part) = values.hold(), divmod(share * (len(values) - 1), 1)
    ranks = np.minimum(int(below) + np.arange(2), len(values) - 1)
    lows, highs, counts = values.reduce(_marks, stack_each)
    bounds = _at_ranks(lows, counts, ranks[0]), _at_ranks(highs, counts, ranks[1])
    return float(np.quantile(_at_ranks(*values.reduce(_between, stack_each, *bounds), ranks), part))
