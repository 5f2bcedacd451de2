"""Lists of items, and the search of the few that each user visits."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from fastml._core.arrays import Array, empty_result
from fastml._core.threads import threads_for
from fastml._kernels.matches import Matches
from fastml._kernels.shelves import Ranker
from fastml.recommend._catalogue import squared_norms


class Visits(NamedTuple):
    """User u sees the first `length` items of each shelf in ``shelves[u]``, where -1 is none.

    Shelf s holds the int32 codes ``members[starts[s]:starts[s + 1]]``, best first.
    """

    shelves: Array
    starts: Array
    members: Array
    length: int

    def items_of(self, user: int) -> list[Array]:
        shelves = self.shelves[user][self.shelves[user] >= 0]
        return [self.members[self.starts[s] : self.starts[s + 1]][: self.length] for s in shelves]


def shelve_rows(items: Array) -> tuple[Array, Array]:
    """The starts and members of a shelf for each row of codes, less any -1."""
    present = items >= 0
    return np.append(0, present.sum(axis=1).cumsum()), items[present].astype(np.intc, copy=False)


def shelve_groups(groups: Array, items: Array, count: int) -> tuple[Array, Array]:
    """The starts and members of a shelf for each group, with its items in the order given."""
    starts = np.append(0, np.bincount(groups, minlength=count).cumsum())
    return starts, items[np.argsort(groups, kind="stable")].astype(np.intc, copy=False)


class Stock:
    """Ranks visited items as a `Catalogue` ranks them all."""

    def __init__(self, vectors: Array, biases: Array) -> None:
        self._vectors, self._biases = vectors, biases
        self._longest, self._largest = np.sqrt(squared_norms(vectors).max()), np.abs(biases).max()

    def top(
        self,
        users: Array,
        n: int,
        visits: Iterable[Visits],
        rows: Array,
        excluded: tuple[Array, Array],
        banned: Array | None = None,
    ) -> tuple[Array, Array]:
        """As `Catalogue.top`, for at least one user."""
        count, depth = users.shape
        visits = [each for each in visits if each.shelves.size and each.members.size]
        work = sum(each.shelves.size * each.length for each in visits) * (depth // 8 + 1)
        threads = min(threads_for(work), count) if count > 1 else 1
        losses = empty_result((count, n), np.float64, "Ask for fewer users or items.")
        matches = Matches.nearest(losses, np.empty((count, n), np.intp), None, threads)
        # The most by which a float32 score can be wrong.
        sizes = np.sqrt(squared_norms(users)) * self._longest + self._largest
        slack = (depth + 4) * 1.2e-7 * sizes + 1e-37
        flags = None if banned is None else banned.view(np.uint8)
        ranker = Ranker(
            users, slack, self._vectors, self._biases, rows, excluded, flags, matches, threads
        )
        numbers = np.arange(count)[:, None]
        for shelves, starts, members, length in visits:
            # The more users a thread has, the more of them share each shelf.
            keys = np.full((count + -count % threads, shelves.shape[1]), -1)
            keys[:count] = shelves.astype(np.int64) << 32 | numbers
            keys = keys.reshape(threads, -1)
            keys.sort()
            ranker.visit(keys, starts, members, length)
        matches.sort(True, threads)
        return np.where(losses < np.inf, matches.indices, -1).astype(np.intc), -losses
