"""Finding the slices in which errors gather, and not those in which they only seem to.

Some rows are *bad*: a classifier's mistakes, or the fifth of a regressor's rows that err most.
If a slice has nothing to do with the errors, its count of bad rows is hypergeometric, whatever the
errors' distribution. Its p-value is multiplied by the number of slices tried (Bonferroni).
"""

import operator
from typing import NamedTuple

import numpy as np
from scipy.special import xlogy
from scipy.stats import hypergeom

from fastml._core.inputs.arrays import Array
from fastml._core.ranking import top_places
from fastml.model_selection._conditions import Conditions
from fastml.model_selection._results import Slice

_FEWEST_ROWS, _MOST_CONDITIONS, _BAD_SHARE = 5, 3, 0.2
# With enough rows any difference is significant. One worth reading is at least this ratio.
_LEAST_RATIO = 1.25


class _Tally(NamedTuple):
    """Of some rows: how many there are, and are bad, in all and under each condition."""

    n_rows: int
    n_bad: int
    rows: Array
    bad: Array

    def without(self, part: "_Tally") -> "_Tally":
        return _Tally(*map(operator.sub, self, part))

    def evidence(self, rows: Array, bad: Array) -> Array:
        """The log likelihood ratio for each slice's having its own, higher, rate. Otherwise 0."""
        others, others_bad = self.n_rows - rows, self.n_bad - bad
        higher = (rows >= _FEWEST_ROWS) & (bad * others > _LEAST_RATIO * others_bad * rows)
        inside, outside = _fit(rows[higher], bad[higher]), _fit(others[higher], others_bad[higher])
        evidence = np.zeros(len(rows))
        evidence[higher] = inside + outside - _fit(self.n_rows, self.n_bad)
        return evidence


def _fit(rows: Array | int, bad: Array | int) -> Array:
    return xlogy(bad, bad) + xlogy(rows - bad, rows - bad) - xlogy(rows, rows)


class Search:
    """The slices that some families of conditions make."""

    def __init__(self, families: list[Conditions], errors: Array, classifies: bool) -> None:
        self._families, self._errors, self._classifies = families, errors, classifies
        self._bad = errors > 0
        if not classifies and self._bad.mean() > _BAD_SHARE:
            cut = np.quantile(errors, 1 - _BAD_SHARE)
            above, below = errors > cut, errors < cut
            # Where most rows tie at the cut, calling them bad would leave few to compare with.
            self._bad = above if above.sum() > below.sum() else ~below
        self._starts = np.cumsum([0, *(len(family.handicaps) for family in families)])
        self._handicaps = np.concatenate([[], *(family.handicaps for family in families)])
        rows, bad = self._count(slice(None)), np.flatnonzero(self._bad)
        self._all = _Tally(len(errors), len(bad), rows, self._count(bad))
        self.n_tried = int(np.count_nonzero((rows >= _FEWEST_ROWS) & (rows < len(errors))))

    def _count(self, rows: Array | slice) -> Array:
        return np.concatenate([np.zeros(0, np.intp), *(f.count(rows) for f in self._families)])

    def _tally(self, chosen: Array) -> _Tally:
        rows, bad = np.flatnonzero(chosen), np.flatnonzero(chosen & self._bad)
        return _Tally(len(rows), len(bad), self._count(rows), self._count(bad))

    def _select(self, index: int) -> tuple[str, Array]:
        family = int(np.searchsorted(self._starts, index, "right")) - 1
        return self._families[family].select(index - self._starts[family])

    def _p_value(self, tally: _Tally, index: int, n_tried: int) -> float:
        chance = hypergeom.sf(tally.bad[index] - 1, tally.n_rows, tally.n_bad, tally.rows[index])
        return min(float(chance) * max(n_tried, 1), 1.0)

    def _slice(self, name: str, chosen: Array, p_value: float) -> Slice:
        rows, total = np.flatnonzero(chosen), float(self._errors.sum())
        inside, n_others = float(self._errors[rows].sum()), len(chosen) - len(rows)
        elsewhere = max(total - inside, 0) / n_others if n_others else np.nan
        n_mistakes = round(inside) if self._classifies else None
        return Slice(name, rows, n_mistakes, inside / len(rows), elsewhere, inside / total, p_value)

    def _one(self, index: int, n_tried: int) -> Slice:
        return self._slice(*self._select(index), self._p_value(self._all, index, n_tried))

    def largest(self, count: int, n_tried: int) -> list[Slice]:
        """Those with the most bad rows."""
        places = top_places(self._all.bad, count)
        slices = [self._one(index, n_tried) for index in places if self._all.bad[index]]
        return sorted(slices, key=lambda part: -part.share)

    def each_alone(self, count: int, n_tried: int, significance: float) -> list[Slice]:
        """The clearest slices of one condition, however they overlap."""
        evidence = self._all.evidence(self._all.rows, self._all.bad)
        places = top_places(evidence, count)
        slices = (self._one(index, n_tried) for index in places if evidence[index])
        return [part for part in slices if part.p_value <= significance and _stands_out(part)]

    def in_turn(self, count: int, n_tried: int, significance: float) -> list[Slice]:
        """The clearest slice, then the clearest among the rows outside it, and so on.

        So a column that only goes along with the true cause is not reported as another.
        """
        slices, left, tally = [], np.ones(len(self._errors), bool), self._all
        for _ in range(count if self.n_tried else 0):
            evidence = tally.evidence(tally.rows, tally.bad) - self._handicaps
            index = int(evidence.argmax())
            if evidence[index] <= 0 or (p := self._p_value(tally, index, n_tried)) > significance:
                break
            name, chosen = self._select(index)
            names, clearest, inside = [name], evidence[index], self._tally(chosen & left)
            while len(names) < _MOST_CONDITIONS:
                # A further condition must make the slice clearer, and be significant within it.
                evidence = tally.evidence(inside.rows, inside.bad) - self._handicaps
                index = int(evidence.argmax())
                if evidence[index] <= clearest:
                    break
                if self._p_value(inside, index, n_tried) > significance:
                    break
                name, also = self._select(index)
                names, chosen, clearest = [*names, name], chosen & also, evidence[index]
                inside = self._tally(chosen & left)
            slices.append(self._slice(" and ".join(names), chosen, p))
            left, tally = left & ~chosen, tally.without(inside)
        return list(filter(_stands_out, slices))


def _stands_out(part: Slice) -> bool:
    return part.error > _LEAST_RATIO * part.error_elsewhere
