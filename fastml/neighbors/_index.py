"""Exact searches, by whichever of a plain scan, a k-d tree and a pruned scan suits the data.

All three measure a pair to the same bits and break ties by the same rule, so the choice changes
only the time. An index is built once the queries so far would have paid for it.
"""

import os
import threading
from typing import cast

import numpy as np

from fastml._core.inputs.arrays import Array, Matrix, as_floats
from fastml._core.runtime.memory import require_memory
from fastml._core.runtime.threads import threads_for
from fastml._distance.compiled import CompiledSpace
from fastml._distance.space import Space
from fastml._distance.terms import Term
from fastml._kernels import dense, scan
from fastml._kernels.matches import Matches
from fastml.neighbors._basis import MOST_DIRECTIONS
from fastml.neighbors._screen import Screen
from fastml.neighbors._tree import Tree

# The widest rows for which a tree is tried, and the share of them that it may scan and still win.
_TREE_LIMITS = {
    Term.SQUARE: (dense.NARROW_WIDTH, 0.08),
    Term.ABSOLUTE: (32, 0.6),
    Term.MAXIMUM: (64, 0.6),
    Term.POWER: (32, 0.9),
}
_ALWAYS_TREE_WIDTH = 6
# Building costs about this many scans, and this many operations whatever the size.
_BUILD_SCANS, _BUILD_OVERHEAD = 8, 1 << 20
# A call that reads every code for one query takes as long as if it had this many.
_LEAST_BATCH = 16
# In units of screening one column of one pair: finding the principal axes and turning a row to
# them, for each product; sorting a row into its tile; and a pair's fixed cost.
_AXES_COST, _TURN_COST, _SORT_COST, _PAIR_COST = 40_000, 5, 30_000, 16
_FEWEST_TO_SORT = 2048
_UNFILLED = np.iinfo(np.intp).max


class Index:
    def __init__(self, space: Space) -> None:
        self.space = space
        self._searcher: Tree | Screen | None = None
        self._final = not (isinstance(space, CompiledSpace) and isinstance(space.rows, np.ndarray))
        self._queries = self._calls = 0
        self._locks: dict[int, threading.Lock] = {}

    def __reduce__(self) -> tuple[type, tuple[Space]]:
        """A copy starts without an index, whose layout belongs to this build."""
        return Index, (self.space,)

    def threads(self, Q: Matrix, n_jobs: int | None) -> int:
        if isinstance(self._searcher, Tree):
            return threads_for(Q.shape[0] * 4096, n_jobs)
        return threads_for(self.space.work(Q), n_jobs)

    def expect(self, n_queries: int, n_jobs: int | None) -> None:
        """Build what these queries, and the earlier ones, justify."""
        if self._final:
            return
        # One lock for each process, because its holder does not exist after a fork.
        with self._locks.setdefault(os.getpid(), threading.Lock()):
            self._queries += n_queries
            self._calls += 1
            if self._final or not self._repays_an_index():
                return
            thorough = self._repays_a_thorough_screen()
            if self._searcher is None or thorough:
                self._build(thorough, n_jobs)

    def _repays_an_index(self) -> bool:
        scan_cost = self.space.rows.size + 4 * self.space.count
        return (self._queries - _BUILD_SCANS) * scan_cost >= _BUILD_OVERHEAD

    def _repays_a_thorough_screen(self) -> bool:
        n, width = self.space.rows.shape
        products = width * min(width, MOST_DIRECTIONS)
        cost = products * (_AXES_COST + _TURN_COST * n) + _SORT_COST * n
        screened = (self._queries + _LEAST_BATCH * self._calls) * n * (width + _PAIR_COST)
        return n > _FEWEST_TO_SORT and screened > cost

    def _build(self, thorough: bool, n_jobs: int | None) -> None:
        space = cast(CompiledSpace, self.space)
        n_bytes = space.rows.nbytes + 16 * space.count
        require_memory(n_bytes, "The index of the training rows", "Fit on fewer rows.")
        threads = threads_for(16 * space.rows.size, n_jobs)
        if self._searcher is None and (tree := self._useful_tree(space, threads)):
            self._searcher, self._final = tree, True
        elif space.term in (Term.SQUARE, Term.PRODUCT):
            self._searcher = None  # frees the plain screen before the thorough one is built
            self._searcher = Screen(space.rows, space.term == Term.PRODUCT, thorough, threads)
            self._final = thorough
        else:
            self._final = True

    @staticmethod
    def _useful_tree(space: CompiledSpace, threads: int) -> Tree | None:
        n, width = space.rows.shape
        widest, most_scanned = _TREE_LIMITS.get(space.term, (0, 0))
        if width > widest or n >= 2**31:
            return None
        # The rows are the user's own array, which may have changed since the fit.
        as_floats(space.rows, "X, as given to fit,")
        tree = Tree(space, threads)
        return tree if width <= _ALWAYS_TREE_WIDTH or tree.share_scanned(1) < most_scanned else None

    def search(self, Q: Matrix, matches: Matches, threads: int) -> None:
        """Offer converted queries every row that could be a match."""
        searcher, space = self._searcher, self.space
        if isinstance(space, CompiledSpace) and isinstance(space.rows, np.ndarray):
            Q = Q if isinstance(Q, np.ndarray) else Q.toarray()
        if searcher is not None:
            searcher.search(Q, matches, threads)
            return
        for first_query, first_row, block in space.blocks(Q, threads):
            scan.offer_block(block, first_query, first_row, matches, threads)

    def nearest(
        self, Q: Matrix, own_row: int | None, distances: Array, indices: Array, n_jobs: int | None
    ) -> None:
        """Fill each converted query's row of `distances` and `indices` with its nearest rows."""
        threads = self.threads(Q, n_jobs)
        matches = Matches.nearest(distances, indices, own_row, threads)
        self.search(Q, matches, threads)
        matches.sort(True, threads)
        if indices[:, -1].max() == _UNFILLED:
            raise ValueError(
                f"{indices.shape[1]} neighbors per sample are required, but some samples have a "
                "distance to fewer rows: it is not stored, or no column is present in both. "
                "Lower n_neighbors, supply the distances, or drop those samples."
            )
        self.space.finish(distances)

    def within(
        self,
        Q: Matrix,
        own_row: int | None,
        radius: float,
        room: int,
        by_distance: bool,
        n_jobs: int | None,
    ) -> tuple[Array, Array, Array]:
        """Each converted query's number of rows within a radius, and all their distances and rows.

        The search is repeated if some query has more than `room`.
        """
        threads, reduced = self.threads(Q, n_jobs), self.space.reduce(radius)
        matches = Matches.within(reduced, np.full(Q.shape[0], room), own_row)
        self.search(Q, matches, threads)
        counts = matches.counts
        if counts.max() > room:
            require_memory(16 * int(counts.sum()), "The neighbours", "Use a smaller radius.")
            matches = Matches.within(reduced, counts, own_row)
            self.search(Q, matches, threads)
        matches.sort(by_distance, threads)
        distances, indices = matches.distances, matches.indices
        if (total := counts.sum()) < len(indices):
            places = np.repeat(matches.offsets[:-1] - (counts.cumsum() - counts), counts)
            places += np.arange(total)
            distances, indices = distances.take(places), indices.take(places)
        return counts, self.space.finish(distances), indices
