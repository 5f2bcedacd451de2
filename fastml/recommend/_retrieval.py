"""Recommend from a large catalogue, by scoring only a few candidates for each user."""

import copy
import time
from collections.abc import Callable, Mapping
from numbers import Integral
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import clone
from sklearn.utils import check_random_state

from fastml._core.checks import SOME, Check
from fastml._core.estimator import fitting
from fastml._core.inputs.arrays import Array, Data
from fastml._core.rules import (
    FINITE_POSITIVE,
    FRACTION,
    FUNCTION,
    NONE,
    RANDOM_STATE,
    Rule,
    instance,
    list_of,
    one_of,
)
from fastml.recommend import _sources
from fastml.recommend._base import COUNT, Recommender
from fastml.recommend._features import mean_by, remember_seen, seen_pairs
from fastml.recommend._ids import renumber
from fastml.recommend._interactions import read_interactions
from fastml.recommend._retriever import Retriever

_DEFAULT_SHARES = {"tastes": 29, "similar": 1, "categories": 1, "popular": 1}
_SOURCE = one_of(*_DEFAULT_SHARES) | FUNCTION
_SOURCES = Rule(
    f"a list of sources or a dict from each to its share, where a source is {_SOURCE.description}",
    lambda value: (
        isinstance(value, (list, tuple, Mapping))
        and len(value) > 0
        and all(map(_SOURCE.accepts, value))
        and (not isinstance(value, Mapping) or all(map(FINITE_POSITIVE.accepts, value.values())))
    ),
)
_BORROWED = [
    *(
        f"{side}_{part}_"
        for side in ("user", "item")
        for part in ("ids", "factors", "biases", "means")
    ),
    "global_mean_",
]
_SAMPLE, _FEWEST_CANDIDATES = 500, 64


class RetrieveAndRank(Retriever):
    """Gather candidates from cheap sources, and rank only those with a model.

    `recommend` is the model's, among each user's candidates. A user whose list comes up short is
    given more of them. `predict`, `similar_items` and the cold start are the model's.

    Parameters
    ----------
    model : CollaborativeFilter, ImplicitALS, ContentRegressor or TwoTower
        If it is fitted it is used as it is. Otherwise a clone is fitted.
    sources : list, or dict from a source to its share of the candidates, default=None
        - "tastes": the best items for the clusters of users that are nearest to this one.
        - "similar": the neighbours of the user's last `n_recent` liked items.
        - "categories": the items of highest mean in the user's three most liked categories.
        - "popular": the items that have most users.
        - A function ``f(user, n)`` that returns up to n items' ids, best first.

        A list's sources have equal shares. None gives a 32nd to each of "similar", "popular" and,
        if there are categories, "categories", and the rest to "tastes".
    n_candidates : int or float, default=0.925
        For each user, before repeats and seen items are dropped. A fraction asks for the fewest
        that keep that share of the exhaustive top ten, on a sample of the users.
    n_recent : int, default=3
    n_tastes : int, default=1024
        The number of clusters of users.
    random_state : int, RandomState or None, default=None

    Attributes
    ----------
    model_ : the fitted model
    n_candidates_ : int
    user_ids_, item_ids_ : ndarray
        The model's.

    Examples
    --------
    >>> import numpy as np
    >>> from fastml.recommend import ContentRegressor, RetrieveAndRank
    >>> rng = np.random.default_rng(0)
    >>> pairs, ratings = rng.integers((50, 2000), size=(900, 2)), rng.integers(1, 6, 900)
    >>> model = ContentRegressor().fit(pairs, ratings, item_features=rng.normal(size=(2000, 4)))
    >>> served = RetrieveAndRank(model, random_state=0).fit(pairs, ratings)
    >>> served.n_candidates_, np.array_equal(served.recommend(7)[0], model.recommend(7)[0])
    (64, True)
    """

    _rules: ClassVar[dict[str, Rule]] = {
        "model": instance("one of fastml.recommend's models", Recommender),
        "sources": NONE | _SOURCES,
        "n_candidates": COUNT | FRACTION,
        "n_recent": COUNT,
        "n_tastes": COUNT,
        "random_state": RANDOM_STATE,
    }

    def __init__(
        self,
        model: Recommender,
        sources: Any = None,
        n_candidates: float = 0.925,
        *,
        n_recent: int = 3,
        n_tastes: int = 1024,
        random_state: int | np.random.RandomState | None = None,
    ) -> None:
        self.model, self.sources, self.n_candidates = model, sources, n_candidates
        self.n_recent, self.n_tastes, self.random_state = n_recent, n_tastes, random_state

    @fitting
    def fit(self, X: Data, y: Data = None, *, item_categories: Data = None, **params: Any) -> Self:
        """Fit the model if need be, and prepare the sources.

        Parameters
        ----------
        X : array, frame or list of shape (m, 2), or sparse matrix
            Users' and items' ids, oldest first. Unless their value is 0 they count as seen, beside
            the model's own.
        y : array of shape (m,), default=None
            A user has liked the items that they gave their mean or more.
        item_categories : dict, series or table of two columns, default=None
            From an item's id to its category, or to a list of them.
        **params
            For the model's `fit`, such as `item_features`.
        """
        shares = self._choose_sources(item_categories is not None)
        model = self._fitted_model(X, y, params)
        self._forget_fit()
        self.model_, self.n_features_in_ = model, 2
        for name in _BORROWED:
            setattr(self, name, getattr(model, name))
        liked, random = self._read_history(X, y), check_random_state(self.random_state)
        stockers = {
            "tastes": lambda: _sources.stock_tastes(self, self.n_tastes, random),
            "similar": lambda: _sources.stock_similar(self, *liked, int(self.n_recent), random),
            "categories": lambda: _sources.stock_categories(self, *liked, item_categories),
            "popular": lambda: _sources.stock_popular(self),
        }
        self._stocked = {name: stock() for name, stock in stockers.items() if name in shares}
        self._shares = [(source, share / sum(shares.values())) for source, share in shares.items()]
        users = self._with_history(random.permutation(len(self.user_ids_)).astype(np.intc))
        self._sample = users[users >= 0][:_SAMPLE]
        given = isinstance(self.n_candidates, Integral)
        self.n_candidates_ = int(self.n_candidates) if given else self._fewest_candidates()
        self._prepared()
        return self

    def _choose_sources(self, has_categories: bool) -> dict[Any, float]:
        if self.sources is None:
            shares: dict[Any, float] = dict(_DEFAULT_SHARES)
            shares["tastes"] += 0 if has_categories else shares.pop("categories")
            return shares
        if ("categories" in self.sources) != has_categories:
            raise ValueError("The source 'categories' and item_categories each need the other.")
        listed = not isinstance(self.sources, Mapping)
        return dict.fromkeys(self.sources, 1) if listed else dict(self.sources)

    def _fitted_model(self, X: Data, y: Data, params: dict[str, Any]) -> Recommender:
        if not self.model.__sklearn_is_fitted__():
            return clone(self.model).fit(X, y, **params)
        if params:
            raise ValueError(
                f"The model is already fitted, so it cannot use {', '.join(params)}. Leave that "
                "out, or pass sklearn.clone(model) to fit it again."
            )
        # It shares the arrays, which a later fit replaces and never changes.
        return copy.copy(self.model)

    def _read_history(self, X: Data, y: Data) -> tuple[Array, Array]:
        """Note what each user has seen, and return the codes of the pairs that were liked."""
        pairs = read_interactions(X, y, default=1)
        users = renumber(pairs.users, self._user_index().codes(pairs.user_ids))
        items = renumber(pairs.items, self._item_index().codes(pairs.item_ids))
        if not (known := (users | items) >= 0).any():
            raise ValueError(
                "The model knows none of these pairs. Pass those that it was fitted on."
            )
        users, items, values = users[known], items[known], pairs.values[known]
        old_users, old_items = seen_pairs(self.model_)
        # Whether a 0 is a rating or no contact at all is for the model to say.
        met = values != 0
        remember_seen(self, np.append(old_users, users[met]), np.append(old_items, items[met]))
        means = mean_by(users, values, len(self.user_ids_), 0)[users]
        liked = values >= means - 1e-9 * np.abs(means)
        return users[liked], items[liked]

    def _fewest_candidates(self) -> int:
        n = min(10, len(self.item_ids_))
        best = self._exhaustive(self._sample, n)[1]

        def suffices(count: int) -> bool:
            return _kept(self._ranked(self._sample, n, count, {})[1], best) >= self.n_candidates

        count = _FEWEST_CANDIDATES
        while not suffices(count):
            if count >= len(self.item_ids_):
                return count
            count *= 2
        steps = (count // 4, count // 8, count // 16) if count > _FEWEST_CANDIDATES else ()
        for step in steps:
            count -= step * suffices(count - step)
        return count

    def _link(self, scores: Array) -> Array:
        return self.model_._link(scores)

    def _with_history(self, users: Array) -> Array:
        return self.model_._with_history(users)

    def _obscure(self, min_users: Any, n: int, banned: Array | None) -> Array | None:
        return self.model_._obscure(min_users, n, banned)

    def _codes_of(self, users: Data) -> Array:
        return self._with_history(self._user_index().codes(users))

    def candidates(self, user: Any) -> Array:
        """One user's distinct, unseen candidates, in the order of the sources.

        Parameters
        ----------
        user : id
            An unknown user has none.

        Returns
        -------
        ndarray of items' ids
        """
        self._require_fitted()
        codes = self._codes_of([user])
        visits = self._visits(codes, self.n_candidates_, {}) if codes[0] >= 0 else []
        lists = [aisle.items_on(at) for table, aisle in visits for at in table[table >= 0]]
        found = np.concatenate([np.empty(0, np.intc), *lists])
        found = found[np.sort(np.unique(found, return_index=True)[1])]
        seen = self._seen_items[self._seen_starts[codes[0]] : self._seen_starts[codes[0] + 1]]
        return self.item_ids_[found[~np.isin(found, seen)]]

    def report(
        self, n_candidates: Data = None, users: Data = None, n: int = 10
    ) -> dict[str, Array]:
        """Measure quality and time against the number of candidates.

        Parameters
        ----------
        n_candidates : list of int, default=None
            By default from an eighth of `n_candidates_` to four times it.
        users : collection of ids, default=None
            By default a sample of 500. Unknown ids are skipped.
        n : int, default=10

        Returns
        -------
        dict of columns, for ``pandas.DataFrame``
            "n_candidates"; "kept", the share of the exhaustive top n that is found, where a tie
            is as good; "seconds" for all these users; and "speedup" over the exhaustive search.
        """
        self._require_fitted()
        COUNT.check(n, "n", "report")
        if n_candidates is None:
            n_candidates = np.unique((self.n_candidates_ << np.arange(6)) // 8).clip(1)
        list_of(COUNT).check(n_candidates, "n_candidates", "report")
        codes = self._sample if users is None else self._codes_of(users)
        if not len(codes := codes[codes >= 0]):
            raise ValueError("None of these users is known. Pass some of user_ids_.")
        n = min(n, len(self.item_ids_))
        self._catalogue()  # laying out the vectors is no part of a search
        best, exhaustive = _timed(self._exhaustive, codes, n)
        found, seconds = zip(
            *(_timed(self._ranked, codes, n, c, self._prepare(c)) for c in map(int, n_candidates)),
            strict=True,
        )
        return {
            "n_candidates": np.array(n_candidates),
            "kept": np.array([_kept(scores, best) for scores in found]),
            "seconds": np.array(seconds),
            "speedup": exhaustive / np.array(seconds),
        }

    def _reopen(self, check: Check) -> None:
        super()._reopen(check)
        check.instance(Recommender, "model_")
        self.model_._require_fitted()
        check.count(1, 1 << 40, "n_candidates_")
        check.array(np.intc, (SOME,), "_sample")
        check.indices(len(self.user_ids_), (SOME,), "_sample")
        check.that(self._shares, "it has no sources")
        for source, share in self._shares:
            check.that(_SOURCE.accepts(source) and 1e-100 < share <= 1, "a source's share is wrong")
            if not callable(source):
                _sources.check_stocked(check, self, source, self._stocked[source])


def _timed(search: Callable[..., tuple[Array, Array]], *arguments: Any) -> tuple[Array, float]:
    start = time.perf_counter()
    return search(*arguments)[1], time.perf_counter() - start


def _kept(scores: Array, best: Array) -> float:
    """The share of the places in the `best` lists that `scores` fills as well as their last."""
    filled = best > -np.inf
    last = np.where(filled, best, np.inf).min(axis=1, keepdims=True)
    return float((scores >= last).sum() / filled.sum()) if filled.any() else 1.0
