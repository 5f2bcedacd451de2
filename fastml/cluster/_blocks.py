"""K-means on rows in blocks: each block's clusters are found anew, and their moments merged."""

import operator
import zlib
from typing import Any, NamedTuple

import numpy as np

from fastml._core.dask.blocks import Blocks, stack, stack_each
from fastml._core.inputs.arrays import Array, Matrix, as_doubles
from fastml._kernels.seeding import RowSeeder
from fastml.cluster._centres import nearest_centres, squared_distances
from fastml.cluster._clusters import Clusters


class MergedMoments(NamedTuple):
    """What `lloyd` reads of the kernel's ``Moments``, for the rows of any number of blocks."""

    counts: Array
    weights: Array
    means: Array
    scatter: float  # the cost of the means
    checksums: tuple[int, ...]  # of each block's labels

    def merge(self, other: "MergedMoments") -> "MergedMoments":
        weights, gaps = self.weights + other.weights, other.means - self.means
        ours, theirs = (part.weights / np.where(weights > 0, weights, 1) for part in (self, other))
        # Stepping from the heavier mean keeps its digits.
        means = np.where(
            (ours < theirs)[:, None],
            other.means - ours[:, None] * gaps,
            self.means + theirs[:, None] * gaps,
        )
        between = float(np.einsum("k,kj,kj->", self.weights * theirs, gaps, gaps))
        scatter, checksums = (
            self.scatter + other.scatter + between,
            self.checksums + other.checksums,
        )
        return MergedMoments(self.counts + other.counts, weights, means, scatter, checksums)

    def cost(self, centres: Array) -> float:
        gaps = self.means - centres
        return self.scatter + float(np.einsum("k,kj,kj->", self.weights, gaps, gaps))

    def shift(self, centres: Array) -> float:
        return float(np.square(self.means - centres).sum())


def _assigned(X: Matrix, weights: Array | None, centres: Array) -> Clusters:
    clusters = Clusters(X, weights, centres, repeated=False)
    clusters.assign(centres)
    return clusters


def _moments(
    X: Matrix, weights: Array | None, centres: Array, start: int, moved: dict[int, int]
) -> MergedMoments:
    """`moved` has the clusters of some rows, by their numbers, that are not their nearest."""
    clusters = _assigned(X, weights, centres)
    if here := [row for row in moved if 0 <= row - start < X.shape[0]]:
        labels = clusters.labels.copy()
        labels[np.subtract(here, start)] = [moved[row] for row in here]
        clusters.relabel(labels)
    found, labels = clusters.moments, clusters.labels
    checksum = zlib.crc32((labels if weights is None else labels[weights > 0]).data)
    sums = found.counts.copy(), found.weights.copy(), found.means, found.cost(found.means)
    return MergedMoments(*sums, (checksum,))


def _farthest(
    X: Matrix, weights: Array | None, centres: Array, start: int, count: int
) -> tuple[Array, Array]:
    rows, distances = _assigned(X, weights, centres).farthest(count, centres)
    return start + rows, distances


class BlockClusters:
    """As `Clusters`. No bounds are kept between passes, and labels are worked out on demand."""

    def __init__(self, X: Blocks, weights: Any) -> None:
        self._X, self._weights = X, weights
        self.moments: Any = None

    def assign(self, centres: Array, moved: dict[int, int] | None = None) -> Array:
        X, self._centres = self._X, centres
        arguments = self._weights, centres, X.starts, moved or {}
        found = X.reduce(_moments, MergedMoments.merge, *arguments)
        # The same clusters must have the same means to the last bit, or tol=0 would never stop.
        if self.moments is None or found.checksums != self.moments.checksums:
            self.moments = found
        return np.flatnonzero(found.counts == 0)

    def reseed(self, empty: Array, centres: Array) -> None:
        arguments = self._weights, centres, self._X.starts, len(empty)
        rows, distances = self._X.reduce(_farthest, stack_each, *arguments)
        rows = rows[np.argsort(-distances, kind="stable")]
        self.assign(centres, dict(zip(rows.tolist(), empty.tolist(), strict=False)))

    @property
    def labels(self) -> Any:
        return self._X.map(nearest_centres, self._centres, 1).to_dask(np.empty(0, np.intc))


def _lowered(X: Matrix, closest: Array | float, centre: Array) -> Array:
    return np.minimum(closest, squared_distances(X, centre, np.zeros(X.shape[0], np.intc), 1))


def _tried(X: Matrix, weights: Array | None, closest: Array, points: Array) -> tuple[Array, Any]:
    return closest, RowSeeder(X, weights, 1, len(points), 1).try_points(points, closest)


def _potentials(closest: Array, weights: Array | None) -> Array:
    return closest if weights is None else closest * weights


def _hit(X: Matrix, closest: Array, potentials: Array, start: int, targets: Array) -> Any:
    """For each dart: its row's number, its offset, and the row's values, distance and potential."""
    ends = np.cumsum(potentials)
    rows = np.minimum(np.searchsorted(ends, targets, side="right"), np.flatnonzero(potentials)[-1])
    offsets = np.minimum(targets - np.where(rows, ends[rows - 1], 0), potentials[rows])
    return start + rows, offsets, X[rows], closest[rows], potentials[rows]


class BlockSeeder:
    """As the kernels' seeders. The rows that darts hit come here, so a step takes one pass."""

    def __init__(self, X: Blocks, weights: Any) -> None:
        self._X, self._weights = X, weights
        # A step's candidates may come from two throws, so their values are set aside.
        self._asked: dict[int, Matrix] = {}

    def begin(self, row: int) -> None:
        self._closest = self._X.map(_lowered, np.inf, as_doubles(self._X[[row]]))

    def throw(self, uniforms: Array) -> list[tuple[int, float]] | None:
        X, self._closest = self._X, self._closest.hold()
        potentials = self._closest.map(_potentials, self._weights)
        totals = np.array(potentials.map(np.sum).collect())
        if not totals.any():
            return None
        bounds, order = np.cumsum([0, *totals]), np.argsort(uniforms)
        targets = uniforms[order] * bounds[-1]
        owners = np.searchsorted(bounds[: np.flatnonzero(totals)[-1] + 1], targets, "right") - 1
        shares = X.given(targets[owners == i] - bounds[i] for i in range(len(totals)))
        hits = X.map(_hit, self._closest, potentials, X.starts, shares).only(sorted(set(owners)))
        rows, offsets, self._hit, self._then, self._potentials = hits.reduce(tuple, stack_each)
        self._now, self._places = self._then, {row: i for i, row in enumerate(rows.tolist())}
        back = np.argsort(order)
        return list(zip(rows[back].tolist(), offsets[back].tolist(), strict=True))

    def potential(self, row: int) -> float:
        i = self._places[row]
        self._asked[row] = self._hit[i : i + 1]
        return float(self._potentials[i] * (self._now[i] / self._then[i]))

    def try_rows(self, rows: list[int]) -> list[float]:
        self._points, self._asked = as_doubles(stack(*map(self._asked.get, rows))), {}
        tried = self._X.map(_tried, self._weights, self._closest, self._points).hold()
        self._closest = tried.map(operator.itemgetter(0))
        return list(tried.reduce(operator.itemgetter(1), np.add))

    def keep(self, winner: int) -> None:
        centre = self._points[[winner]]
        self._closest = self._X.map(_lowered, self._closest, centre)
        self._now = _lowered(self._hit, self._now, centre)
