"""The k-d tree, for rows of few dimensions."""

import numpy as np

from fastml._core.inputs.arrays import Array
from fastml._distance import partition
from fastml._distance.compiled import CompiledSpace
from fastml._kernels import tree
from fastml._kernels.matches import Matches

_LEAF_SIZE = 64
_PROBES = 32
_PROBE_NEIGHBOURS = 8
# Neighbouring queries read the same nodes, so a large batch is searched in spatial order.
_SORT_QUERIES_FROM = 2048
_QUERY_LEAF_SIZE = 32


class Tree:
    def __init__(self, space: CompiledSpace, threads: int) -> None:
        self._space = space
        self._nodes = partition.build(space.rows, _LEAF_SIZE, threads)

    def search(self, Q: Array, matches: Matches, threads: int) -> int:
        """Offer the queries their matches, and return the number of rows scanned."""
        if len(Q) >= _SORT_QUERIES_FROM and self._space.rows.nbytes > 1 << 19:
            order = partition.build(Q, _QUERY_LEAF_SIZE, threads)[1]
        else:
            order = np.arange(len(Q), dtype=np.intc)
        term, power = self._space.term, self._space.power
        return tree.search(self._nodes, Q, order, term, power, matches, threads)

    def share_scanned(self, threads: int) -> float:
        """The share of the rows that a typical query has to scan."""
        rows = self._space.rows
        probes = np.ascontiguousarray(rows[:: 1 + len(rows) // _PROBES])
        shape = len(probes), _PROBE_NEIGHBOURS
        matches = Matches.nearest(np.empty(shape), np.empty(shape, np.intp), None, 1)
        return self.search(probes, matches, threads) / len(probes) / len(rows)
