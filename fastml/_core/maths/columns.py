"""The moments and range of each column, from one pass over a matrix."""

from typing import Any, NamedTuple

import numpy as np

from fastml._core.dask.blocks import Blocks
from fastml._core.inputs.arrays import Array, Matrix, c_ordered
from fastml._core.runtime.threads import threads_for
from fastml._kernels.column_sums import column_summary

# Columns this short are summed more quickly side by side, even after a copy.
_SHORT = 32


class ColumnMoments(NamedTuple):
    """One float64 value for each column, over its rows that have weight and are not NaN.

    A constant column has its exact value as `mean`, and a `variance` of exactly 0. A column with
    no such rows has a `weight` of 0, and NaN for the rest.
    """

    weight: Array
    mean: Array
    variance: Array  # the weighted mean of the squared distances from `mean`
    low: Array
    high: Array

    @property
    def scale(self) -> Array:
        """The standard deviation, or 1 where that is 0."""
        scale = np.sqrt(self.variance)
        scale[scale == 0] = 1
        return scale

    def stacked(self) -> Array:
        """The five as the rows of one array, which those from one pass already are."""
        whole: Any = self.weight.base
        shared = whole is not None and all(row.base is whole for row in self)
        return whole if shared and whole.shape == (5, len(self.weight)) else np.array(self)

    def merge(self, other: "ColumnMoments") -> "ColumnMoments":
        """The moments of the rows of both."""
        weight = self.weight + other.weight
        with np.errstate(invalid="ignore", over="ignore"):
            ours, theirs, gap = self.weight / weight, other.weight / weight, other.mean - self.mean
            # Stepping from the heavier mean keeps its digits.
            mean = np.where(ours < theirs, other.mean - ours * gap, self.mean + theirs * gap)
            variance = ours * self.variance + theirs * other.variance + ours * theirs * gap**2
        for empty, full in ((self, other), (other, self)):
            np.copyto(mean, full.mean, where=empty.weight == 0)
            np.copyto(variance, full.variance, where=empty.weight == 0)
        low, high = np.fmin(self.low, other.low), np.fmax(self.high, other.high)
        return ColumnMoments(weight, mean, variance, low, high)


def column_moments(X: Matrix, weights: Array | None = None) -> ColumnMoments:
    """Summarise a float32 or float64 matrix: CSR, CSC, or contiguous in either order.

    The zeros that a sparse matrix does not store count as values. Nothing is validated: an
    infinity shows in `low` or `high`. The bits do not depend on the thread count.
    """
    if isinstance(X, Blocks):
        return X.reduce(column_moments, ColumnMoments.merge, weights)
    if not isinstance(X, np.ndarray):
        X = X if weights is None else X.tocsr()
    elif not X.flags.c_contiguous and (weights is not None or len(X) <= _SHORT):
        X = c_ordered(X)
    return ColumnMoments(*column_summary(X, weights, threads_for(X.size // 2 + 2 * X.shape[1])))
