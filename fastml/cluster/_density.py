"""Three routes to DBSCAN's core rows and clusters, each in memory linear in the rows.

Each returns whether a row is core, and its *first*: the lowest core row of its cluster, or the
number of rows if it is noise. A border row takes the lowest first among its core neighbours.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np

from fastml._core.arrays import Array, Matrix, take_rows
from fastml._core.memory import require_memory
from fastml._core.progress import Progress
from fastml._core.threads import threads_for
from fastml._distance.compiled import CompiledSpace, Term
from fastml._distance.space import Space
from fastml._distance.special import PrecomputedSpace
from fastml._kernels import density, neighbourhoods, partition, tree
from fastml._kernels.matches import Matches
from fastml.neighbors._index import Index

_TREE_TERMS = Term.SQUARE, Term.ABSOLUTE, Term.MAXIMUM, Term.POWER
# Up to the first width a tree always wins, and beyond the second its boxes rule out too little.
_ALWAYS_TREE_WIDTH, _WIDEST_TREE = 8, 64
# A tree also wins if a row scans at most this share of the rows, or has this share as neighbours.
_MOST_SCANNED, _CROWDED = 0.15, 0.03
_PROBES = 16
# A batch of queries, or of their neighbours, holds about this many values.
_BATCH_SIZE = 1 << 21
_FIRST_ROOM, _LEAST_HEIGHT = 256, 1024


def find_clusters(
    space: Space, weights: Array | None, eps: float, least: int, n_jobs: int | None
) -> tuple[Array, Array]:
    """The core rows have a weight of at `least` within `eps`."""
    radius = space.reduce(eps)
    if isinstance(space, PrecomputedSpace):
        return _from_distances(space.rows, weights, radius, least, n_jobs)
    if isinstance(space, CompiledSpace):
        threads = threads_for(space.count * 256 + 16 * space.rows.size, n_jobs)
        if nodes := _useful_tree(space, radius, threads):
            placed = None if weights is None else weights[nodes[1]]
            search = density.Density(nodes, placed, space.term, space.power, radius, threads)
            return _from_tree(search, nodes[1], least)
    return _from_searches(Index(space), weights, radius, least, n_jobs)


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


def _useful_tree(space: CompiledSpace, radius: float, threads: int) -> Any:
    """A k-d tree's nodes, or None if a few rows show that an index's searches would be faster."""
    X = space.rows
    if not isinstance(X, np.ndarray) or space.term not in _TREE_TERMS:
        return None
    probes = np.ascontiguousarray(X[:: 1 + len(X) // _PROBES])
    pairs, sure = len(probes) * len(X), X.shape[1] <= _ALWAYS_TREE_WIDTH
    if not sure:
        near = sum(np.count_nonzero(block <= radius) for *_, block in space.blocks(probes, threads))
        sure = near >= _CROWDED * pairs
    if not sure and X.shape[1] > _WIDEST_TREE:
        return None
    require_memory(X.nbytes * 5 // 4 + 32 * len(X), "The tree of the rows", "Fit on fewer rows.")
    nodes = partition.build(X, density.LEAF_SIZE, threads)
    # Only Euclidean searches have a screen that beats a tree's scan of every leaf.
    if sure or space.term != Term.SQUARE:
        return nodes
    matches = Matches.within(radius, np.zeros(len(probes), np.intp), None)
    order = np.arange(len(probes), dtype=np.intc)
    scanned = tree.search(nodes, probes, order, space.term, space.power, matches, threads)
    return nodes if scanned <= _MOST_SCANNED * pairs else None


def _from_tree(search: density.Density, ids: Array, least: int) -> tuple[Array, Array]:
    core, parents = np.empty(len(ids), bool), np.empty_like(ids)
    search.join_cores(least, core, parents)
    firsts = neighbourhoods.firsts_of_sets(parents, core, ids)
    search.attach_borders(firsts)
    core[ids], firsts[ids] = core.copy(), firsts.copy()
    return core, firsts


def _from_searches(
    index: Index, weights: Array | None, radius: float, least: int, n_jobs: int | None
) -> tuple[Array, Array]:
    n = index.space.count
    index.expect(n, n_jobs)
    (core, reached), ids = np.zeros((2, n), bool), np.arange(n, dtype=np.intc)
    parents = ids.copy()
    lists = neighbourhoods.Neighbourhoods(weights, least, core, reached, parents)
    for batch in _searches(index, np.arange(n), radius, n_jobs):
        lists.join_cores(*batch)
    firsts = neighbourhoods.firsts_of_sets(parents, core, ids)
    for batch in _searches(index, np.flatnonzero(reached & ~core), radius, n_jobs):
        lists.attach_borders(firsts, *batch)
    return core, firsts


def _searches(
    index: Index, rows: Array, radius: float, n_jobs: int | None
) -> Iterator[tuple[Array, Matches, int]]:
    """Yield batches of rows with their matches. A row that overflows its room comes again."""
    X = index.space.rows
    width = 1 + X.size // X.shape[0]

    def search(part: Array, room: Array) -> tuple[Array, Matches, int]:
        queries, matches = take_rows(X, part), Matches.within(radius, room, None)
        threads = index.threads(queries, n_jobs)
        index.search(queries, matches, threads)
        return part, matches, threads

    start, room = 0, _FIRST_ROOM
    with Progress("DBSCAN", len(rows), "row") as progress:
        while start < len(rows):
            part = rows[start : start + 1 + _BATCH_SIZE // max(room, width // 4, 32)]
            yield (batch := search(part, np.full(len(part), min(room, X.shape[0]))))
            counts = batch[1].counts
            del batch
            again = np.flatnonzero(counts > room)
            if len(again):
                edges = np.flatnonzero(np.diff(counts[again].cumsum() // _BATCH_SIZE)) + 1
                for some in np.split(again, edges):
                    yield search(part[some], counts[some])
            room = min(2 * int(counts.max()) + 8, _BATCH_SIZE // _LEAST_HEIGHT)
            start += len(part)
            progress.advance(len(part))
