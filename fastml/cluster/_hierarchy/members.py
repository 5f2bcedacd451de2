"""Complete, average and weighted linkage of narrow rows, whose first rounds store no distances."""

import numpy as np

from fastml._core.inputs.arrays import Array
from fastml._core.runtime import memory
from fastml._core.runtime.progress import Progress
from fastml._core.runtime.threads import threads_for
from fastml._distance import partition
from fastml._kernels.partners import fill_between
from fastml._kernels.triangle import Triangle
from fastml.cluster._hierarchy.merges import Merges, Method, mutual_pairs
from fastml.cluster._hierarchy.searched import CentredClusters, MemberArrays
from fastml.cluster._hierarchy.stored import allocate, condensed_offsets, merge_stored

# In units of measuring one column of one pair: storing a distance, and a pair's fixed cost.
_STORE_COST, _PAIR_COST = 80, 4
# A round handles each row at the cost of this many pairs.
_ROW_COST = 64
# Rounds that merge under one cluster in so many would only put off a refusal for lack of memory.
_ROUND_YIELD, _FEWEST_FOR_ROUND = 256, 512
_BATCH = 256


class _Clusters(CentredClusters):
    """Clusters that also know their distinct rows, and each row's weight in its cluster."""

    def __init__(self, X: Array, method: Method, merges: Merges) -> None:
        super().__init__(X, method, merges)
        self._distinct, self._slots = (
            X.take(self.rows, axis=0).astype(float),
            np.arange(len(self.rows)),
        )
        self._weights = np.ones(len(self.rows))

    def _keep(self, slots: Array) -> Array:
        new_slots = super()._keep(slots)
        self._slots = new_slots[self._slots]
        return new_slots

    def members(self) -> MemberArrays:
        order = np.argsort(self._slots * len(self._slots) + np.arange(len(self._slots)))
        self._distinct = self._distinct.take(order, axis=0)
        self._slots, self._weights = self._slots[order], self._weights[order]
        columns = partition.to_columns(self._distinct, threads_for(self._distinct.size))
        starts = np.append(0, np.bincount(self._slots).cumsum())
        return columns, self._weights, starts, self.method == Method.COMPLETE

    def merge_together(self, pairs: Array) -> None:
        gone, kept = pairs.T
        factors, unions = np.ones(len(self.rows)), np.arange(len(self.rows))
        factors[gone], factors[kept] = self._shares(gone, kept), self._shares(kept, gone)
        unions[gone] = kept
        self._weights, self._slots = self._weights * factors[self._slots], unions[self._slots]
        super().merge_together(pairs)

    def store(self) -> Triangle:
        count = len(self.rows)
        values, offsets = allocate(count * (count - 1) // 2, count), condensed_offsets(count)
        # Equal sizes together make the loops over members predictable.
        self._keep(np.argsort(-np.bincount(self._slots), kind="stable"))
        members, threads = self.members(), threads_for(len(self._slots) ** 2)
        with Progress("distances", count, "cluster") as progress:
            for first in range(0, count, _BATCH):
                stop = min(first + _BATCH, count)
                fill_between(members, first, stop, values, offsets, threads)
                progress.advance(stop - first)
        return Triangle(self.method, values, offsets, self.sizes)


def merge_members(X: Array, method: Method, merges: Merges) -> None:
    """Search a tree while a round costs less than storing the distances that it saves.

    While those would not fit, go on at any cost: a refusal then would waste the rounds so far.
    """
    clusters = _Clusters(X, method, merges)
    while (count := len(clusters.rows)) >= _FEWEST_FOR_ROUND:
        measured = clusters.search_by_tree()
        clusters.merge_together(pairs := mutual_pairs(clusters.partners))
        cost = (measured + _ROW_COST * len(X)) * (X.shape[1] + _PAIR_COST)
        dear = cost > _STORE_COST * len(pairs) * count
        if len(pairs) * _ROUND_YIELD < count or (dear and 4 * count**2 < memory.available_memory()):
            break
    if len(clusters.rows) > 1:
        merge_stored(clusters.store(), clusters.rows, method, merges)
