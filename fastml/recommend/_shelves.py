"""Lists of items, and the search of the few that each user visits."""

from collections.abc import Iterable
from typing import TypeAlias

import numpy as np

from fastml._core.inputs.arrays import Array, empty_result
from fastml._core.runtime.alignment import aligned_zeros
from fastml._core.runtime.threads import threads_for
from fastml._kernels.matches import Matches
from fastml._kernels.shelves import Ranker, Shelves
from fastml._kernels.top_items import PANEL_WIDTH

# A shelf of up to this many items is not worth packing.
_SHORT = 32
# Packing may take this many bytes more than the items' vectors.
_SPARE_BYTES = 1 << 27


class Aisle:
    """Shelves, of which visitors see the first `length` items.

    Shelf s holds the int32 codes ``members[starts[s]:starts[s + 1]]``, best first.
    """

    def __init__(
        self, vectors: Array, biases: Array, starts: Array, members: Array, length: int
    ) -> None:
        self._vectors, self._starts, self._members = vectors, starts, members
        self.length = min(length, len(members))
        self.shelves = Shelves(vectors, biases, starts, members, self.length)

    def items_on(self, shelf: int) -> Array:
        return self._members[self._starts[shelf] : self._starts[shelf + 1]][: self.length]

    def pack(self) -> None:
        """Make visits several times quicker, for about the cost of a few to every shelf."""
        lengths, depth = np.diff(self._starts).clip(max=self.length), self._vectors.shape[1]
        firsts = np.append(0, (-(-lengths // PANEL_WIDTH) * (lengths > _SHORT)).cumsum())
        shape = int(firsts[-1]), depth // 4 + 1, PANEL_WIDTH
        size = 4 * shape[0] * shape[1] * shape[2] + 16 * len(lengths) * (depth + 1)
        if shape[0] and size <= self._vectors.nbytes + _SPARE_BYTES:
            lows, steps = np.empty((2, len(lengths), depth + 1))
            panels = aligned_zeros(shape).view(np.intc)
            self.shelves.pack(firsts, panels, lows, steps, threads_for(size))


# An int32 table, with a row for each user of the shelves that they visit, where -1 is none.
Visits: TypeAlias = tuple[Array, Aisle]


def shelve_rows(items: Array) -> tuple[Array, Array]:
    """The starts and members of a shelf for each row of codes, less any -1."""
    present = items >= 0
    return np.append(0, present.sum(axis=1).cumsum()), items[present].astype(np.intc, copy=False)


def shelve_groups(groups: Array, items: Array, count: int) -> tuple[Array, Array]:
    """The starts and members of a shelf for each group, with its items in the order given."""
    starts = np.append(0, np.bincount(groups, minlength=count).cumsum())
    return starts, items[np.argsort(groups, kind="stable")].astype(np.intc, copy=False)


def rank_visited(
    users: Array,
    n: int,
    visits: Iterable[Visits],
    rows: Array,
    excluded: tuple[Array, Array],
    banned: Array | None = None,
) -> tuple[Array, Array]:
    """As `Catalogue.top`, among the items that each of at least one user visits."""
    count, depth = users.shape
    losses = empty_result((count, n), np.float64, "Ask for fewer users or items.")
    threads = threads_for(losses.size)
    matches = Matches.nearest(losses, np.empty((count, n), np.intp), None, threads)
    flags = None if banned is None else banned.view(np.uint8)
    ranker = Ranker(users, rows, excluded, flags, matches)
    for table, aisle in visits:
        work = table.size * (aisle.length + 256) * (depth // 16 + 1)
        ranker.visit(table, aisle.shelves, threads_for(work) if count > 1 else 1)
    matches.sort(True, threads)
    items = matches.indices.astype(np.intc)
    items[losses == np.inf] = -1
    return items, -losses
