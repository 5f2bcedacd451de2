"""What the models that learn a free vector for every user and item share."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from fastml._core.inputs.arrays import Array, Data
from fastml._core.rules import BOOLEAN, FINITE_NOT_NEGATIVE, RANDOM_STATE, Rule, integer, list_of
from fastml._core.runtime.memory import require_memory
from fastml._core.runtime.progress import Iterations
from fastml.recommend._base import Recommender
from fastml.recommend._ids import joined_ids, renumber
from fastml.recommend._interactions import Groups, Interactions

WEIGHTS = FINITE_NOT_NEGATIVE | Rule(
    "a pair of them, for the users and for the items",
    lambda value: list_of(FINITE_NOT_NEGATIVE).accepts(value) and len(value) == 2,
)
FACTOR_RULES = {
    "n_factors": integer(1),
    "verbose": integer(0) | BOOLEAN,
    "random_state": RANDOM_STATE,
}


class FactorModel(Recommender):
    n_factors: int
    alpha: Any

    def _alphas(self) -> list[float]:
        """The users' and the items'."""
        return np.full(2, self.alpha, np.float64).tolist()

    def _require_room(self, pairs: Interactions, copies: int) -> None:
        width = int(self.n_factors) + 32
        rows = len(pairs.user_ids) + len(pairs.item_ids)
        n_bytes = 4 * width * (copies * rows + 3 * width) + 20 * len(pairs.users)
        require_memory(n_bytes, "The fit", "Lower n_factors, or fit fewer users or items.")

    def _with_history(self, users: Array) -> Array:
        has_history = self._cached("history", lambda: np.diff(self._seen_starts) > 0)
        if self._cached("all have history", has_history.all):
            return users
        return np.where(has_history.take(users), users, -1)

    def _iterate(
        self,
        X: Data,
        y: Data,
        costs: Iterator[float],
        limit: int,
        fitted: Callable[[], dict[str, Array]],
    ) -> None:
        """Run a solver, and keep the attributes that `fitted` makes from its state."""
        with Iterations(self, X, y, None, limit) as iterations:
            for _ in range(limit):
                iterations.begin()
                cost = next(costs)
                if iterations.end(cost, **(fitted() if iterations.watched else {})):
                    break
            self.cost_history_ = np.array(iterations.finish_run())
            self.n_iter_ = len(self.cost_history_)
            self.__dict__.update(fitted())

    def _among_known_items(self, X: Data, pairs: Interactions) -> Interactions:
        """The pairs whose items were in the fit, under the fit's item codes."""
        self._check_pair_names(X)
        items = renumber(pairs.items, self._item_index().codes(pairs.item_ids))
        return pairs._replace(item_ids=self.item_ids_, items=items).where(items >= 0)

    def _add_users(self, ids: Array, seen: Groups, **attributes: Array) -> None:
        """Put users among the fitted ones, in place of any that have the same ids."""
        codes = self._user_index().codes(ids)
        n_before, fresh = len(self.user_ids_), codes < 0
        # Where each user comes from, with the added ones numbered after the others.
        sources = np.concatenate([np.arange(n_before), n_before + np.flatnonzero(fresh)])
        sources[codes[~fresh]] = n_before + np.flatnonzero(~fresh)
        kept = self.__dict__["_derived"].items()
        derived = {name: value for name, value in kept if not name.endswith("history")}
        if fresh.any():
            self.user_ids_, order = joined_ids(self.user_ids_, ids[fresh])
            sources = sources[order]
            del derived["users"]
        self._derived = derived
        # Users who were neighbours before are copied together, and only once.
        is_added = sources >= n_before
        breaks = np.flatnonzero((np.diff(sources) != 1) | (is_added[1:] != is_added[:-1]))
        sides = is_added[heads := np.append(0, breaks + 1)].tolist()
        firsts = sources[heads] - n_before * is_added[heads]
        runs = list(zip(sides, firsts, firsts + np.diff(heads, append=len(sources)), strict=True))

        def spliced(*both: Array) -> Array:
            return np.concatenate([both[side][first:last] for side, first, last in runs])

        for name, added in attributes.items():
            setattr(self, name, spliced(getattr(self, name), added))
        starts, items = (self._seen_starts, seen.starts), (self._seen_items, seen.members)
        pieces = [items[side][starts[side][a] : starts[side][b]] for side, a, b in runs]
        self._seen_items = np.concatenate(pieces)
        self._seen_starts = np.append(0, spliced(*map(np.diff, starts)).cumsum())
