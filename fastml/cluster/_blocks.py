"""K-means on rows in blocks: each block's clusters are found anew, and their moments merged."""

import zlib
from typing import Any, NamedTuple

import numpy as np

from fastml._core.arrays import Array, Matrix
from fastml._core.blocks import Blocks, stack_each
from fastml._core.columns import column_moments
from fastml.cluster._centres import nearest_centres, squared_distances
from fastml.cluster._clusters import Clusters

# A start is drawn from about this many rows, fewer if they have more values, and no fewer for each
# cluster than the last.
_SAMPLE_ROWS, _SAMPLE_VALUES, _ROWS_PER_CLUSTER = 1 << 15, 1 << 22, 40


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


def _drawn(
    X: Matrix, weights: Array | None, mean: Array, rates: Array, seed: int
) -> tuple[Matrix, Array]:
    n = X.shape[0]
    weights = np.ones(n) if weights is None else weights
    distances = squared_distances(X, mean[None], np.zeros(n, np.intc), 1)
    chances = np.minimum(rates[0] * (weights > 0) + weights * (rates[1] + rates[2] * distances), 1)
    rows = np.flatnonzero(np.random.default_rng(seed).random(n) < chances)
    return X[rows], weights[rows] / chances[rows]


def sample_rows(
    X: Blocks, weights: Any, k: int, rng: np.random.Generator
) -> tuple[Matrix, Array | None]:
    """A bounded number of rows, weighted so that any centres cost about what they do on X.

    A third of a row's chance goes by its squared distance from the mean, so that a small and
    distant cluster is not missed.
    """
    n = len(X)
    wanted = max(min(_SAMPLE_ROWS, _SAMPLE_VALUES * n // (X.size + 1)), _ROWS_PER_CLUSTER * k)
    if n <= wanted:
        return X[np.arange(n)], None if weights is None else weights[np.arange(n)]
    moments = column_moments(X, weights)
    total = moments.weight[0]
    rates = wanted / 3 / np.array([n, total, total * moments.variance.sum() or np.inf])
    seeds = X.given(rng.integers(2**63, size=len(X.sizes)))
    return X.reduce(_drawn, stack_each, weights, moments.mean, rates, seeds)
