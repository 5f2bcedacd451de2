"""The rows and columns that a member of a bag is given."""

import math
import sys
import warnings
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np

from fastml._core.checks import Check
from fastml._core.inputs.arrays import Array
from fastml._core.runtime.threads import threads_for
from fastml._kernels.bootstrap import Bootstrap


class Sampling(NamedTuple):
    """`n_draws` of `n_rows` rows, with chances in proportion to their weights."""

    n_rows: int
    n_draws: int
    weights: Array | None
    replace: bool = True

    def counts(self, seeds: Array) -> Array:
        """How often each seed draws each row, as floats."""
        counts = np.zeros((len(seeds), self.n_rows))
        if self.replace:
            Bootstrap(*self[:3]).count(seeds, counts, threads_for(4 * counts.size))
        else:
            for seed, drawn in zip(seeds.tolist(), counts, strict=True):
                drawn[self.rows(seed)] = 1
        return counts

    def rows(self, seed: int) -> Array:
        if self.replace:
            return Bootstrap(*self[:3]).rows(seed)
        rng = np.random.default_rng([seed, 0])
        if self.weights is None:
            return rng.choice(self.n_rows, self.n_draws, replace=False, shuffle=False)
        # The first to end, of waits whose rates are the weights.
        rows = np.flatnonzero(self.weights)
        waits = np.log(rng.exponential(size=len(rows))) - np.log(self.weights[rows])
        return rows[np.argpartition(waits, self.n_draws - 1)[: self.n_draws]]

    def check(self, check: Check) -> None:
        check.count(1, math.inf, n_rows=self.n_rows)
        check.count(0, math.inf, n_draws=self.n_draws)
        if self.weights is not None:
            check.array(np.float64, (self.n_rows,), weights=self.weights)
            # The draws search the weights' running sum.
            with np.errstate(over="ignore"):
                sound = self.weights.min() >= 0 and 0 < self.weights.sum() < math.inf
            check.that(sound, "its rows' weights are not weights")


def count_draws(max_samples: Any, n_rows: int, weights: Array | None, stacklevel: int) -> int:
    """`max_samples` is None for `n_rows`, a count, or a share of the rows' total weight."""
    if max_samples is None or isinstance(max_samples, Integral):
        return int(max_samples or n_rows)
    total = n_rows if weights is None else weights.sum()
    if max_samples * total >= sys.maxsize:
        raise ValueError(
            f"The fraction max_samples={max_samples} of a total weight of {total} is too many rows "
            "to draw. Pass max_samples as an integer."
        )
    count = max(int(max_samples * total), 1)
    if count < max(10, n_rows ** (1 / 3)):
        warnings.warn(
            f"The fraction max_samples={max_samples} of a total weight of {total} draws only "
            f"{count} rows for each member. Pass max_samples as an integer.",
            UserWarning,
            stacklevel=stacklevel,
        )
    return count


def draw_columns(seed: int, width: int, count: int, replace: bool) -> Array:
    if count == width and not replace:
        return np.arange(width)
    return np.sort(np.random.default_rng([seed, 1]).choice(width, count, replace))
