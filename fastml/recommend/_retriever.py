"""The serving half of `RetrieveAndRank`: lists from sources that are already stocked."""

from functools import partial
from typing import Any, TypeAlias

import numpy as np

from fastml._core.inputs.arrays import Array, empty_result
from fastml.recommend import _sources
from fastml.recommend._base import Recommender
from fastml.recommend._shelves import Visits, rank_visited, shelve_rows

# For each stocked source, every user's visits to its packed shelves.
Prepared: TypeAlias = dict[str, Visits]

_USERS_PER_SEARCH = 1 << 15
# Looking for repeats in a longer list would cost more than the exhaustive search.
_LONGEST_LIST = 2000


class Retriever(Recommender):
    """A recommender whose `_top_codes` looks only at each user's candidates."""

    n_candidates_: int
    _shares: list[tuple[Any, float]]
    _stocked: dict[str, _sources.Stocked]

    def _visit(self, source: Any, share: float, users: Array, n_candidates: int) -> Visits:
        count = max(round(share * n_candidates), 1)
        if callable(source):
            return _sources.visit_function(self, source, users, count)
        visit = _sources.visit_tastes if source == "tastes" else _sources.visit_own_shelves
        return visit(self, self._stocked[source], users, count)

    def _prepare(self, n_candidates: int) -> Prepared:
        everyone, prepared = np.arange(len(self.user_ids_), dtype=np.intc), {}
        for source, share in self._shares:
            if not callable(source):
                prepared[source] = self._visit(source, share, everyone, n_candidates)
                prepared[source][1].pack()
        return prepared

    def _prepared(self) -> Prepared:
        count = self.n_candidates_
        return self._cached(f"{count} candidates", lambda: self._prepare(count))

    def _visits(self, users: Array, n_candidates: int, prepared: Prepared) -> list[Visits]:
        return [
            (prepared[source][0].take(users, axis=0), prepared[source][1])
            if isinstance(source, str) and source in prepared
            else self._visit(source, share, users, n_candidates)
            for source, share in self._shares
        ]

    def _ranked(
        self,
        users: Array,
        n: int,
        n_candidates: int,
        prepared: Prepared,
        exclude_seen: bool = True,
        banned: Array | None = None,
    ) -> tuple[Array, Array]:
        """`_top_codes` for known users, among so many candidates. `prepared` may be empty."""
        scores = empty_result((len(users), n), np.float64, "Ask for fewer users or items.")
        items, seen = np.empty(scores.shape, np.intc), (self._seen_starts, self._seen_items)
        # "popular" reaches every item in the end, so a few allowed ones are simply all ranked.
        few = None
        if banned is not None and "popular" in self._stocked and _allowed(banned) <= n_candidates:
            few = _sources.aisle_of(self, *shelve_rows(np.flatnonzero(~banned)[None]), n_candidates)
            if len(users) > 16:
                few.pack()
        for start in range(0, len(users), _USERS_PER_SEARCH):
            part = slice(start, start + _USERS_PER_SEARCH)
            some = users[part]
            if few is None:
                visits = self._visits(some, n_candidates, prepared)
            else:
                visits = [(np.zeros((len(some), 1), np.intc), few)]
            rows = some if exclude_seen else np.full_like(some, -1)
            vectors = self.user_factors_.take(some, axis=0)
            items[part], scores[part] = rank_visited(vectors, n, visits, rows, seen, banned)
        scores = self._link(scores + self.user_biases_.take(users)[:, None])
        scores[items < 0] = -np.inf
        return items, scores

    def _exhaustive(self, users: Array, n: int, *options: Any) -> tuple[Array, Array]:
        return super()._top_codes(users, n, *options)

    def _top_codes(
        self, users: Array, n: int, exclude_seen: bool = True, banned: Array | None = None
    ) -> tuple[Array, Array]:
        n_items, options = len(self.item_ids_), (exclude_seen, banned)
        if (n := min(n, n_items)) > _LONGEST_LIST:
            return self._exhaustive(users, n, *options)
        if np.count_nonzero(cold := self._with_history(users) < 0):
            # All who are unknown get the same list.
            search = partial(self._exhaustive, np.full(1, -1, np.intc), n, *options)
            nobody = self._cached(f"{n} for nobody", search) if banned is None else search()
            items, scores = (each.repeat(len(users), axis=0) for each in nobody)
            items[~cold], scores[~cold] = self._top_codes(users[~cold], n, *options)
            return items, scores
        count, prepared = self.n_candidates_, self._prepared()
        # The best of a small part of the catalogue lie as much further down the shelves.
        if banned is not None and 4 * (allowed := _allowed(banned)) < n_items:
            count, prepared = count * n_items // max(allowed, 1), {}
        items, scores = self._ranked(users, n, count, prepared, *options)
        short = (items[:, -1] < 0).nonzero()[0]
        while len(short) and count * min(share for _, share in self._shares) < n_items:
            count *= 4
            items[short], scores[short] = self._ranked(users[short], n, count, {}, *options)
            short = short[items[short, -1] < 0]
        return items, scores


def _allowed(banned: Array) -> int:
    return len(banned) - int(np.count_nonzero(banned))
