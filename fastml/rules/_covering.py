"""Sequential covering: grow a rule by FOIL gain, set its rows aside, and go on with the rest."""

from collections.abc import Iterator
from itertools import accumulate
from math import inf, nextafter

import numpy as np

from fastml._core.inputs.arrays import Array
from fastml._core.inputs.tables import Schema
from fastml._core.runtime.memory import require_memory
from fastml._core.runtime.threads import map_on_threads, threads_for
from fastml._kernels.coverage import Coverage
from fastml.rules._base import Test, as_bitsets

# A level is 16 bits, and one is for missing values.
MOST_LEVELS = 65_535
# A class with less than this share of the rows is rare.
_RARE = 0.05
# As a `Test`, with a range of levels in place of values. The kernel defines levels.
_LevelTest = tuple[int, int, int, bool]


def _sorted_values(column: Array) -> Array:
    values = np.sort(column)
    return values[: np.searchsorted(values, values.dtype.type(np.nan))]


def _gaps(column: Array, most: int, rare_rows: Array) -> Array:
    """The values just below and just above each threshold, as two rows that end in infinity."""
    values = _sorted_values(column)
    rises = np.flatnonzero(values[1:] != values[:-1])
    if len(rises) > most:
        # A rare class may lie wholly between two evenly spaced thresholds, so it gets its own.
        marks = _sorted_values(column[rare_rows])
        marks = marks[np.linspace(0, len(marks) - 1, min(most // 8, len(marks)), dtype=np.intp)]
        above = np.searchsorted(rises, np.searchsorted(values, marks))
        by_rare, most = np.append(above - 1, above), most - 2 * len(marks)
        # Half of the rest go by rows and half by distinct values, lest common values take all.
        by_rows = np.searchsorted(rises, _spread(len(values), most - most // 2))
        chosen = np.concatenate([by_rare, by_rows, _spread(len(rises), most // 2)])
        rises = rises[np.unique(chosen.clip(0, len(rises) - 1))]
    gaps = np.full((2, len(rises) + 1), inf)
    gaps[:, :-1] = values[rises], values[rises + 1]
    return gaps


def _spread(length: int, count: int) -> Array:
    return np.arange(1, count + 1) * length // (count + 1)


def _short_number_between(below: float, above: float) -> float:
    """The number of the fewest digits in the middle half of a gap, or `below` if it has none."""
    middle, reach = below / 2 + above / 2, above / 4 - below / 4
    for digits in range(1, 18):
        number = float(f"{middle:.{digits}g}")
        if abs(number - middle) <= reach and below <= number < above:
            return number
    return below


class Covering:
    """The training rows, and those of them that no rule covers yet."""

    def __init__(
        self, X: Array, schema: Schema, codes: Array, weights: Array | None, most_thresholds: int
    ) -> None:
        threads = threads_for(4 * X.size)
        numeric = np.flatnonzero(~schema.is_categorical).tolist()
        rare_rows = np.flatnonzero((np.bincount(codes) < _RARE * len(codes)).take(codes))
        if 2 * len(rare_rows) > len(codes):
            rare_rows = rare_rows[:0]  # the thresholds that go by rows already follow them
        gaps = map_on_threads(
            lambda j: _gaps(X[:, j], most_thresholds, rare_rows), numeric, threads
        )
        self._gaps = dict(zip(numeric, gaps, strict=True))
        edges = [self._gaps[j][0] if j in self._gaps else None for j in range(schema.width)]
        n_levels = [
            1 + len(schema.categories[j] if each is None else each) for j, each in enumerate(edges)
        ]
        bits_a_row = 128 + sum(16 + min(count, 64) for count in n_levels)
        require_memory(len(X) * bits_a_row // 8, "The rows' bitsets", "Fit on fewer rows.")
        self._coverage = Coverage(X, n_levels, edges, weights, threads)
        self._every_row = self._left = as_bitsets(np.ones(len(X), bool))

    def restart(self) -> None:
        self._left = self._every_row

    def rules(
        self, is_target: Array, most_tests: float, least_weight: float, least_precision: float
    ) -> Iterator[list[Test]]:
        """Rules for the target rows, until the next would be too small or too often wrong."""
        target = as_bitsets(is_target)
        while tests := self._grow(target, most_tests, least_weight):
            tests, rows = self._prune(tests, target)
            precision = self._precision(rows, target)
            if precision <= 0.5 or precision < least_precision:
                return
            self._left = self._left & ~rows
            yield [self._on_values(*test) for test in tests]

    def _grow(self, target: Array, most_tests: float, least_weight: float) -> list[_LevelTest]:
        positives, negatives = self._left & target, self._left & ~target
        tests: list[_LevelTest] = []
        while len(tests) < most_tests and positives.any() and negatives.any():
            if (test := self._coverage.best_test(positives, negatives, least_weight)) is None:
                break
            tests.append(test)
            self._coverage.keep_passing(positives, *test)
            self._coverage.keep_passing(negatives, *test)
        return tests

    def _prune(self, tests: list[_LevelTest], target: Array) -> tuple[list[_LevelTest], Array]:
        """Drop each test without which the rule is as precise. Also give the rule's rows."""
        # passing_last[k] has the rows that pass the last k tests.
        passing_last = list(accumulate(reversed(tests), self._passing, initial=self._left))
        precision = self._precision(passing_last.pop(), target)
        kept, rows = [], self._left
        for test in tests:
            without = self._precision(rows & passing_last.pop(), target)
            if without >= precision:
                precision = without
            else:
                kept.append(test)
                rows = self._passing(rows, test)
        return kept, rows

    def _passing(self, rows: Array, test: _LevelTest) -> Array:
        rows = rows.copy()
        self._coverage.keep_passing(rows, *test)
        return rows

    def _precision(self, rows: Array, target: Array) -> float:
        return self._coverage.weigh(rows & target) / self._coverage.weigh(rows)

    def _on_values(self, feature: int, low: int, high: int, negated: bool) -> Test:
        if high == 0:
            return feature, -inf, inf, not negated
        if feature not in self._gaps:
            return feature, low - 1, low - 1, negated
        gap = self._gaps[feature][:, high - 1 if low == 1 else low - 2]
        threshold = _short_number_between(*gap.tolist())
        if low == 1:
            return feature, -inf, threshold, False
        return feature, nextafter(threshold, inf), inf, False
