"""Checks for data on which a solver's steps can dwindle far from the optimum."""

from functools import reduce

import numpy as np

from fastml._core.dask.blocks import mapped, merged, stack
from fastml._core.inputs.arrays import Array, Matrix, as_doubles, columns_of
from fastml.linear_model._logistic.objective import Objective, Point

_MOST_SUSPECTS = 4
# An outlier is this many times a column's usual size, and a large offset so many times its range.
_FAR, _LARGE = 100, 20
# Along columns that differ by 1e-6 of their size, a step gains over this share of the objective.
_FAINTEST = 1e-13
# A slope under this share of an L1 penalty's own leaves little to gain.
SLIGHT = 0.05


def has_parallel_columns(objective: Objective) -> bool:
    """Whether offsets that no intercept removes make two columns too alike for a rough model."""
    if objective.intercept.free:
        return False
    sample = objective.few_rows
    if not objective.dense:
        sample = sample[:, reduce(np.intersect1d, np.split(sample.indices, sample.indptr[1:-1]))]
    sample = as_doubles(sample)
    spans = np.ptp(sample, axis=0)
    offset = np.abs(sample[0]) > _LARGE * spans
    return bool(spans[offset].any()) and offset.sum() + objective.intercept.fitted > 1


def least_slopes(objective: Objective, point: Point) -> Array:
    """The objective's subgradient that is nearest to zero."""
    if objective.smooth:
        return point.gradient
    at_zero, l1 = point.gradient.clip(-objective.l1, objective.l1), objective.l1
    return point.gradient + np.where(point.theta == 0, -at_zero, l1 * np.sign(point.theta))


def may_hide_a_valley(objective: Objective, point: Point, gain: float, tol: float) -> bool:
    """Whether the optimum could be far, after a step of this `gain` that took the columns singly.

    Along nearly equal columns such steps are tiny, however much there is to gain. But the penalty
    bounds that by the slopes.
    """
    width, magnitude = objective.width, objective.magnitude(point)
    if gain <= _FAINTEST * magnitude or point.value <= 10 * tol * magnitude:
        return False
    # A valley barely moves any row's score. So a slope along the longest row at hand, such as one
    # large column or a common offset leaves, is no sign of one.
    slopes, sample = least_slopes(objective, point)[:width], objective.few_rows
    sample = sample - objective.shift if objective.dense else sample.astype(np.float64)
    row = as_doubles(sample[[np.argmax(abs(sample).sum(axis=1))]])[0]
    slopes = slopes - np.outer(row, row @ slopes / (row @ row + 1e-300))
    squares = np.einsum("jk,jk->j", slopes, slopes)
    if (squares <= (SLIGHT * objective.l1[:width, 0]) ** 2).all():
        return False
    return bool((squares / (objective.l2[:width, 0] + 1e-300)).sum() > 20 * tol * magnitude)


def held_by_outliers(objective: Objective, point: Point, tol: float) -> bool:
    """Whether some weight could still gain much, were it not for its column's outliers.

    An outlier's curvature keeps the steps tiny until its loss has died away, so that they look
    just like the last steps to an optimum. `point` must be the one evaluated last.
    """
    slopes, width = least_slopes(objective, point), objective.width
    squares = np.einsum("jk,jk->j", slopes[:width], slopes[:width])
    l2, magnitude = objective.l2[:width, 0], objective.magnitude(point)
    least = max(100 * tol * tol, 1e-10) * magnitude
    # A guess at each column's curvature picks the few that are worth reading in full.
    gains = squares / (l2 + 0.1 * magnitude * _spreads(objective) ** 2 + 1e-300)
    if not (suspects := np.flatnonzero(gains > least)).size:
        return False
    suspects = suspects[np.argsort(-gains[suspects], kind="stable")[:_MOST_SUSPECTS]]
    bends, columns = objective.row_curvatures(), columns_of(objective.X, suspects)
    for i, j in enumerate(suspects):
        sizes = mapped(_sizes, columns, i, objective.shift[j])
        if (varying := merged(_some_varying, stack, sizes, bends)).size:
            usual = np.median(varying)
            bend = merged(_clipped_bend, np.add, sizes, bends, _FAR * usual) + l2[j]
            # A column that separates its rows has little curvature, and little to gain.
            if squares[j] > least * bend and squares[j] > least * 1e-3 * usual**2 * bends.max():
                return True
    return False


def _sizes(X: Matrix, column: int, shift: float) -> Array:
    return np.abs(as_doubles(X[:, [column]])[:, 0] - shift)


def _some_varying(sizes: Array, bends: Array) -> Array:
    varying = sizes[(sizes > 0) & (bends > 0)]
    return varying[:: len(varying) // 1000 + 1].copy()


def _clipped_bend(sizes: Array, bends: Array, most: float) -> float:
    return np.einsum("i,i", bends, np.minimum(sizes, most) ** 2)


def _spreads(objective: Objective) -> Array:
    """Each column's usual distance from its shift, judged from a few rows."""
    sample = objective.few_rows
    if objective.dense:
        spreads = np.sort(np.abs(sample - objective.shift), axis=0)[len(sample) // 2]
    else:
        spreads = np.zeros(objective.width)
        spreads[sample.indices] = np.inf
        np.minimum.at(spreads, sample.indices, np.abs(sample.data, dtype=np.float64))
    known = spreads[spreads > 0]
    return np.where(spreads > 0, spreads, known.min() if known.size else 1)
