"""Rows as points: a sample that keeps the rare groups, drawn in each group's colour and shape."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from fastml._core.inputs.arrays import Array, Data
from fastml._core.inputs.labels import code_labels
from fastml.plot._style import MOST_IN_LEGEND, entry, point_style, short_apart

MOST_POINTS = 5000


class Sample(NamedTuple):
    """The `rows` to draw, of `n_rows`, and each one's position among the `groups`."""

    rows: Array
    codes: Array
    groups: list[Any]
    n_rows: int

    @property
    def remark(self) -> str:
        return f"{len(self.rows):,} of {self.n_rows:,} rows" if len(self.rows) < self.n_rows else ""


def one_per_row(y: Data, n_rows: int) -> Data:
    shape = np.shape(y)
    if shape not in ((n_rows,), (n_rows, 1)):
        raise ValueError(f"y must have one value for each of {n_rows} rows. Got the shape {shape}.")
    return y if len(shape) == 1 else np.asarray(y).ravel()


def sample(n_rows: int, y: Data = None) -> Sample:
    """About `MOST_POINTS` rows, the same each time. A small group keeps more than its share."""
    groups, codes = [None], np.zeros(n_rows, np.intc)
    if y is not None:
        coding = code_labels(one_per_row(y, n_rows))
        groups, codes = coding.classes.tolist(), coding.codes()
    least = min(100, MOST_POINTS / len(groups))
    chances = np.maximum(MOST_POINTS / n_rows, least / np.maximum(np.bincount(codes), 1))
    rows = np.flatnonzero(np.random.default_rng(0).random(n_rows) < chances[codes])
    return Sample(rows, codes[rows], groups, n_rows)


def dots(n_points: int) -> dict[str, Any]:
    """A size and an outline that suit so many points."""
    size = float(np.clip(800 / np.sqrt(max(n_points, 1)), 9, 36))
    return {"s": size, "linewidths": size / 80, "edgecolors": "#333333", "alpha": 0.85}


def scatter(ax: Any, points: Array, codes: Array, groups: Sequence[Any]) -> None:
    """Draw each group, with the smaller on top. The largest are labelled, for a legend."""
    counts = np.bincount(codes, minlength=len(groups))
    largest = np.argsort(-counts, kind="stable")
    style = dots(len(points))
    listed = np.sort(largest[:MOST_IN_LEGEND])
    for code, name in zip(listed, short_apart((groups[code] for code in listed), 24), strict=True):
        label = None if groups[code] is None else entry(name)
        above = 2 - counts[code] / max(len(points), 1)
        ax.scatter(
            *points[codes == code].T, label=label, zorder=above, **point_style(code), **style
        )
    if len(rest := largest[MOST_IN_LEGEND:]):
        # One artist for each look, however many groups share it.
        looks: dict[tuple[str, ...], list[int]] = {}
        for code in rest:
            looks.setdefault(tuple(point_style(code).values()), []).append(code)
        for alike in looks.values():
            ax.scatter(*points[np.isin(codes, alike)].T, **point_style(alike[0]), **style)
        ax.plot([], [], " ", color="none", label=f"and {len(rest):,} more")
