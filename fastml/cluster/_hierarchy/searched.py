"""Hierarchies in memory linear in the rows, from searches for each cluster's nearest."""

from collections.abc import Iterator
from functools import partial

import numpy as np

from fastml._core.inputs.arrays import Array
from fastml._core.runtime.long_calls import interruptible
from fastml._core.runtime.memory import require_memory
from fastml._core.runtime.threads import threads_for
from fastml._distance import partition
from fastml._distance.compiled import CompiledSpace
from fastml._distance.space import Space
from fastml._distance.terms import Term
from fastml._kernels.merging import merge_by_heap
from fastml._kernels.partners import Centres, search_blocks
from fastml._kernels.unions import first_copies
from fastml.cluster._hierarchy.merges import Merges, Method, mutual_pairs
from fastml.cluster._hierarchy.spanning import span
from fastml.cluster._hierarchy.stored import require_finite
from fastml.neighbors._tree import Tree

# The rows' columns, weights and each cluster's first row; and whether the farthest pair counts.
MemberArrays = tuple[Array, Array, Array, bool]

_LEAF_SIZE = 32
# Between these widths, a tree is used if a trial search scans under this share of the rows.
_ALWAYS_TREE_WIDTH, _NEVER_TREE_WIDTH, _MOST_SCANNED = 16, 128, 0.2
# A round that builds a tree is repaid if it merges one cluster in so many, and any other round if
# it merges so many pairs. Neither is, among so few clusters.
_ROUND_YIELD, _FEWEST_PAIRS, _FEWEST_FOR_ROUND = 64, 4, 256
_QUERY_BATCH = 2048


def suits_tree(space: Space) -> bool:
    if not isinstance(space, CompiledSpace) or space.term > Term.MAXIMUM:
        return False
    if not _ALWAYS_TREE_WIDTH < (width := space.rows.shape[1]) <= _NEVER_TREE_WIDTH:
        return width <= _ALWAYS_TREE_WIDTH
    return Tree(space, threads_for(16 * space.rows.size)).share_scanned(1) < _MOST_SCANNED


def near_origin(X: Array) -> Array:
    """A float64 copy without the columns' offsets, so that centres keep their digits."""
    sample = X[:: 1 + len(X) // 256].astype(np.float64)
    return X - np.clip(0, sample.min(axis=0), sample.max(axis=0))


def _merge_copies(points: Array, merges: Merges) -> tuple[Array, Array]:
    """Merge equal rows, which no tree can split. Return one row of each kind, and the counts."""
    firsts = interruptible(first_copies)(points)
    copies = np.flatnonzero(firsts != np.arange(len(points)))
    merges.add(np.column_stack([firsts[copies], copies]), np.zeros(len(copies)))
    counts = np.bincount(firsts)
    rows = np.flatnonzero(counts)
    return rows, counts[rows].astype(np.float64)


def _scan(
    space: Space,
    method: Method,
    sizes: Array,
    queries: Array,
    groups: Array,
    costs: Array,
    partners: Array,
) -> None:
    """Search by measuring the queries against every row."""
    threads = threads_for(space.work(space.rows[: len(queries)]))

    def blocks() -> Iterator[tuple[Array, int, Array]]:
        for batch in np.array_split(queries, 1 + len(queries) // _QUERY_BATCH):
            for first, start, block in space.blocks(space.rows[batch], threads, finished=True):
                checked = block if isinstance(space, CompiledSpace) else require_finite(block)
                yield batch[first:], start, checked

    costs[queries] = np.inf
    search_blocks(blocks(), method, sizes, groups, costs, partners, threads)


def _require_room(X: Array) -> None:
    require_memory(32 * X.size + 256 * len(X), "The clusters", "Use fewer rows.")


def merge_single(space: Space, by_tree: bool, merges: Merges) -> None:
    if not (by_tree and isinstance(space, CompiledSpace)):
        for edges in span(space.count, partial(_scan, space, Method.SINGLE, np.ones(space.count))):
            merges.add(*edges)
        return
    _require_room(space.rows)
    points = space.rows.astype(np.float64, copy=False)
    rows, sizes = _merge_copies(points, merges)
    threads = threads_for(1024 * len(rows))
    tree = partition.build(points.take(rows, axis=0), _LEAF_SIZE, threads)
    centres, rows = Centres(Method.SINGLE, sizes, tree, space.term), rows[tree[1]]
    for pairs, costs in span(len(rows), partial(centres.search, threads=threads)):
        merges.add(rows[pairs], space.finish(costs))


class CentredClusters:
    """The clusters that are left: a row of each, its centre and size, and its cheapest merge."""

    def __init__(self, X: Array, method: Method, merges: Merges) -> None:
        _require_room(X)
        self.method, self.merges, points = method, merges, near_origin(X)
        self.rows, self.sizes = _merge_copies(points, merges)
        self.points = points.take(self.rows, axis=0)
        self.costs, self.partners = np.empty(len(self.rows)), np.full(len(self.rows), -1)

    def _keep(self, slots: Array) -> Array:
        """Reorder the clusters, or drop some. Return each one's new slot, or -1."""
        new_slots = np.full(len(self.rows) + 1, -1)
        new_slots[slots] = np.arange(len(slots))
        # Python looks for Ctrl-C after a call, and not after an index.
        self.rows, self.sizes = self.rows.take(slots), self.sizes.take(slots)
        self.costs, self.points = self.costs.take(slots), self.points.take(slots, axis=0)
        self.partners = new_slots.take(self.partners.take(slots))
        return new_slots

    def search_by_scan(self) -> None:
        space, slots = CompiledSpace(self.points, Term.SQUARE), np.arange(len(self.rows))
        if len(queries := np.flatnonzero(self.partners < 0)):
            _scan(space, self.method, self.sizes, queries, slots, self.costs, self.partners)

    def members(self) -> MemberArrays | None:
        """The rows that give the distances, where the centres do not."""
        return None

    def search_by_tree(self) -> int:
        """Return the number of pairs of points that were measured."""
        tree = partition.build(self.points, _LEAF_SIZE, threads_for(16 * self.points.size))
        self._keep(tree[1].astype(np.intp))
        self._columns = tree[0]
        self._tree = Centres(self.method, self.sizes, tree, Term.SQUARE, self.members())
        queries, slots = np.flatnonzero(self.partners < 0), np.arange(len(self.rows))
        self.costs[queries] = np.inf
        threads = threads_for(256 * len(queries) * self.points.shape[1])
        return self._tree.search(queries, slots, self.costs, self.partners, threads)

    def _shares(self, gone: Array, kept: Array) -> Array:
        """The part that each cluster which goes has in the centre of its union."""
        if self.method == Method.WEIGHTED:
            return np.full(len(gone), 0.5)
        return self.sizes[gone] / (self.sizes[gone] + self.sizes[kept])

    def merge_together(self, pairs: Array) -> None:
        gone, kept = pairs.T
        self.merges.add(self.rows[pairs], np.sqrt(self.costs[gone]))
        shares = self._shares(gone, kept)
        self.sizes[kept] += self.sizes[gone]
        start = self.points.take(kept, axis=0)
        self.points[kept] = start + shares[:, None] * (self.points.take(gone, axis=0) - start)
        # This drops the partner of whoever chose either side.
        merged_into = np.arange(len(self.rows))
        merged_into[kept] = gone
        self.partners = merged_into[self.partners]
        self.partners[kept] = -1
        self._keep(np.delete(np.arange(len(self.rows)), gone))

    def merge_in_turn(self, n_merges: int) -> None:
        """Within the tree of the last search."""
        pairs, costs = merge_by_heap(self._tree, self.costs, self.partners, n_merges)
        self.merges.add(self.rows[pairs], np.sqrt(costs))
        self.points, self.partners[:] = self._columns.T, -1
        self._keep(np.flatnonzero(self.sizes))


def merge_centres(space: Space, method: Method, by_tree: bool, merges: Merges) -> None:
    """Merge all the mutual nearest pairs a round where that is valid and pays.

    Otherwise merge one pair at a time, until the tree has lost half of its points.
    """
    centres = CentredClusters(space.rows, method, merges)
    while (count := len(centres.rows)) > 1:
        search = centres.search_by_tree if by_tree else centres.search_by_scan
        search()
        pairs, few = mutual_pairs(centres.partners), count < _FEWEST_FOR_ROUND
        enough = count // _ROUND_YIELD if by_tree else _FEWEST_PAIRS
        if method.is_reducible and not few and len(pairs) >= enough:
            centres.merge_together(pairs)
            continue
        if not by_tree:
            centres.search_by_tree()
        centres.merge_in_turn(count - 1 if few else count // 2)
