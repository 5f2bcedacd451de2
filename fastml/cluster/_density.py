"""Three routes to DBSCAN's core rows and clusters, each in memory linear in the rows.

Each returns whether a row is core, and its *first*: the lowest core row of its cluster, or the
number of rows if it is noise. A border row takes the lowest first among its core neighbours.
"""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from fastml._core.inputs.arrays import SMALLEST, Array, Matrix, take_rows
from fastml._core.runtime.memory import require_memory
from fastml._core.runtime.progress import Progress
from fastml._core.runtime.threads import threads_for
from fastml._distance import partition
from fastml._distance.compiled import CompiledSpace
from fastml._distance.space import Space
from fastml._distance.special import PrecomputedSpace
from fastml._distance.terms import Term
from fastml._kernels import density, neighbourhoods, tree
from fastml._kernels.matches import Matches
from fastml.neighbors._index import Index

_TREE_TERMS = Term.SQUARE, Term.ABSOLUTE, Term.MAXIMUM, Term.POWER
# Up to the first width a tree always wins. Beyond the second it is tried only for crowded rows,
# which have this share of the rows as neighbours.
_ALWAYS_TREE_WIDTH, _WIDEST_TREE, _CROWDED = 8, 64, 0.03
# A tree wins if a search scans at most this share of the rows in vain.
_MOST_SCANNED = 0.15
_PROBES, _TRIAL_ROWS = 16, 1024
# A batch of queries, or of their neighbours, holds about this many values.
_BATCH_SIZE = 1 << 21
_FIRST_ROOM = 256
# The fewest rows in a full batch, while one cluster is grown.
_GROWTH = 384


def find_clusters(
    space: Space, weights: Array | None, eps: float, least: int, n_jobs: int | None
) -> tuple[Array, Array]:
    """The core rows have a weight of at `least` within `eps`."""
    radius = space.reduce(eps)
    if isinstance(space, PrecomputedSpace):
        return _from_distances(space.rows, weights, radius, least, n_jobs)
    if isinstance(space, CompiledSpace) and isinstance(space.rows, np.ndarray):
        threads = threads_for(space.count * 256 + 16 * space.rows.size, n_jobs)
        ball = _ball(space, radius)
        if ball and (nodes := _useful_tree(space.rows, ball, threads)):
            return _from_tree(nodes, ball, weights, least, threads)
    return _from_searches(space, weights, radius, least, n_jobs)


def _from_distances(
    distances: Matrix, weights: Array | None, radius: float, least: int, n_jobs: int | None
) -> tuple[Array, Array]:
    weights = np.ones(distances.shape[0]) if weights is None else weights
    if distances.dtype == np.float32:
        # A distance that was `radius` before it was rounded still counts.
        with np.errstate(over="ignore"):
            radius = float(np.float32(radius))
    threads = threads_for(distances.size, n_jobs)
    totals = neighbourhoods.weigh_rows(distances, weights, radius, threads)
    core = (totals >= least) & (weights != 0)
    return core, neighbourhoods.flood(distances, core, radius)


class _Ball(NamedTuple):
    """A neighbourhood as a k-d tree measures it, between rows that may be made `unit` first."""

    term: Term
    power: Array
    radius: float
    unit: bool = False

    def place(self, X: Array) -> Array:
        return X / _norms(X)[:, None] if self.unit else np.ascontiguousarray(X)

    def sample(self, X: Array, count: int) -> Array:
        return self.place(X[:: 1 + len(X) // count])


def _norms(X: Array) -> Array:
    return np.sqrt(np.einsum("ij,ij->i", X, X, dtype=np.float64))


def _ball(space: CompiledSpace, radius: float) -> _Ball | None:
    if space.term in _TREE_TERMS:
        return _Ball(space.term, space.power, radius)
    if space.term == Term.PRODUCT and _norms(space.rows).min() > SMALLEST:
        # Between unit rows, the squared distance is twice the cosine distance, but for rounding.
        return _Ball(Term.SQUARE, space.power, 2 * radius + 4 * np.finfo(float).eps, unit=True)
    return None


def _useful_tree(X: Array, ball: _Ball, threads: int) -> Any:
    """A k-d tree's nodes, or None if a few rows show that an index's searches would be faster."""
    probes, width = ball.sample(X, _PROBES), X.shape[1]

    def prunes(nodes: Any) -> bool:
        # Only Euclidean searches have a screen that beats a tree's scan of every leaf.
        if width <= _ALWAYS_TREE_WIDTH or ball.term != Term.SQUARE:
            return True
        matches = Matches.within(ball.radius, np.zeros(len(probes), np.intp), None)
        order = np.arange(len(probes), dtype=np.intc)
        scanned = tree.search(nodes, probes, order, ball.term, ball.power, matches, threads)
        return scanned - 2 * matches.counts.sum() <= _MOST_SCANNED * len(probes) * len(nodes[1])

    if width > _WIDEST_TREE:
        sample = CompiledSpace(ball.sample(X, _TRIAL_ROWS), ball.term, power=ball.power)
        if np.mean(sample.matrix(probes, np.float64, threads) <= ball.radius) < _CROWDED:
            return None
        if not prunes(partition.build(sample.rows, density.LEAF_SIZE // 2, threads)):
            return None
    copies = 16 * X.size if ball.unit else X.nbytes
    require_memory(copies + 2 * X.size + 32 * len(X), "The tree of the rows", "Fit on fewer rows.")
    nodes = partition.build(ball.place(X), density.LEAF_SIZE, threads)
    return nodes if prunes(nodes) else None


def _from_tree(
    nodes: Any, ball: _Ball, weights: Array | None, least: int, threads: int
) -> tuple[Array, Array]:
    ids = nodes[1]
    placed = None if weights is None else weights[ids]
    search = density.Density(nodes, placed, ball.term, ball.power, ball.radius, threads)
    core, parents = np.empty(len(ids), bool), np.empty_like(ids)
    with Progress("DBSCAN", 3 * len(ids), "row") as progress:
        search.join_cores(least, core, parents, progress.advance)
        firsts = neighbourhoods.firsts_of_sets(parents, core, ids)
        search.attach_borders(firsts, progress.advance)
    core[ids], firsts[ids] = core.copy(), firsts.copy()
    return core, firsts


class _Searches:
    """Radius searches for batches of a space's own rows, in bounded memory."""

    def __init__(self, space: Space, radius: float, n_jobs: int | None) -> None:
        self._index, self._radius, self._n_jobs = Index(space), radius, n_jobs
        self._index.expect(space.count, n_jobs)
        self._room = _FIRST_ROOM

    @property
    def height(self) -> int:
        """The most rows for the next batch."""
        X = self._index.space.rows
        return 1 + _BATCH_SIZE // max(self._room, X.size // X.shape[0] // 4, 32)

    def search(self, rows: Array, room: Array) -> tuple[Array, Matches, int]:
        queries = take_rows(self._index.space.rows, rows)
        matches = Matches.within(self._radius, room, None)
        self._index.search(queries, matches, threads := self._index.threads(queries, self._n_jobs))
        return rows, matches, threads

    def feed(self, rows: Array, take: Callable[[Array, Matches, int], None]) -> None:
        """Call `take` with the rows and their matches, and again for those that overflowed."""
        room = min(self._room, self._index.space.count)
        take(*(batch := self.search(rows, np.full(len(rows), room))))
        counts = batch[1].counts
        del batch
        if len(again := np.flatnonzero(counts > room)):
            edges = np.flatnonzero(np.diff(counts[again].cumsum() // _BATCH_SIZE)) + 1
            for some in np.split(again, edges):
                take(*self.search(rows[some], counts[some]))
        self._room = min(2 * int(counts.max()) + 8, _BATCH_SIZE // _GROWTH)


def _from_searches(
    space: Space, weights: Array | None, radius: float, least: int, n_jobs: int | None
) -> tuple[Array, Array]:
    n, searches = space.count, _Searches(space, radius, n_jobs)
    ids, waiting = np.arange(n), np.ones(n, bool)
    probes = ids[:: 1 + n // _PROBES]
    rows = probes[[searches.search(probes, np.zeros_like(probes))[1].counts.argmax()]]
    lists = neighbourhoods.Neighbourhoods(n, weights, least, rows[0])
    with Progress("DBSCAN", n, "row") as progress:
        while len(rows):
            before = np.count_nonzero(waiting)
            searches.feed(rows, lists.join_cores)
            waiting[rows] = False
            waiting &= ~lists.core
            progress.advance(int(before - np.count_nonzero(waiting)))
            # Growing the crowded cluster first, from its edge, spares most of its rows a search.
            edge = np.flatnonzero(waiting & (lists.tallies > 0))
            if len(edge) >= _GROWTH // 4:
                rows = edge[lists.tallies[edge].argsort()[: max(_GROWTH, len(edge) // 16)]]
            else:
                rows = np.flatnonzero(waiting)
            rows = rows[: searches.height]
    firsts = neighbourhoods.firsts_of_sets(lists.parents, lists.core, ids.astype(np.intc))
    borders = np.flatnonzero(lists.reached & ~lists.core)
    while len(borders):
        rows, borders = np.split(borders, [searches.height])
        searches.feed(rows, partial(lists.attach_borders, firsts))
    return lists.core, firsts
