"""What every recommender shares: ids, the seen items, cold start, ranking and similar items."""

from collections.abc import Callable
from typing import Any, ClassVar, TypeVar

import numpy as np
from scipy import sparse
from sklearn.utils import Tags

from fastml._core.checks import SOME, Check
from fastml._core.estimator import Estimator
from fastml._core.inputs.arrays import Array, Data
from fastml._core.rules import BOOLEAN, integer, one_of
from fastml.recommend._catalogue import Catalogue, pair_products, squared_norms
from fastml.recommend._ids import IdIndex, group_ids, is_one_id, pair_columns
from fastml.recommend._interactions import Groups, Interactions, read_interactions

_Made = TypeVar("_Made")
COUNT, _METRIC = integer(1), one_of("euclidean", "cosine")
_MIN_USERS = one_of("auto") | integer(0)


class Recommender(Estimator):
    """A model that scores a known user u and a known item i as::

        _link(user_factors_[u] . item_factors_[i] + item_biases_[i] + user_biases_[u])

    A subclass's ``fit`` calls `read_interactions` and `_remember`, and then sets the other
    attributes below. Its users and items may outnumber those that have pairs.
    """

    # Distinct, and sorted unless they are objects. Everything else follows their order.
    user_ids_: Array
    item_ids_: Array
    # C-ordered float32, with at least one column.
    user_factors_: Array
    item_factors_: Array
    # float64. A constant term belongs in the users'.
    user_biases_: Array
    item_biases_: Array
    # The cold-start predictions: for each item by an unknown user, for each user of an unknown
    # item, and when both are unknown. `_link` is not applied to them.
    item_means_: Array
    user_means_: Array
    global_mean_: float

    _caches: ClassVar[tuple[str, ...]] = ("_derived",)
    # The users that it takes for an item's vector to mean something.
    _enough_users: ClassVar[int] = 0

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = tags.input_tags.string = tags.input_tags.categorical = True
        return tags

    def _remember(self, X: Data, pairs: Interactions, **grouping: Any) -> Groups:
        """Forget any earlier fit, keep the ids and who saw what, and return `pairs.by_user`."""
        self._forget_fit()
        if not sparse.issparse(X) and hasattr(X, "columns"):
            self._record_columns(X, np.empty((0, 2)))
        self.n_features_in_ = 2
        self.user_ids_, self.item_ids_ = pairs.user_ids, pairs.item_ids
        by_user = pairs.by_user(**grouping)
        self._seen_starts, self._seen_items = by_user.starts, by_user.members
        return by_user

    def _link(self, scores: Array) -> Array:
        """Predictions from scores, by a rising function."""
        return scores

    def _cached(self, name: str, make: Callable[[], _Made]) -> _Made:
        """Something that follows from the fitted state, made on first use and never saved."""
        derived: dict[str, Any] = self.__dict__.setdefault("_derived", {})
        if name not in derived:
            derived[name] = make()
        return derived[name]

    def _user_index(self) -> IdIndex:
        return self._cached("users", lambda: IdIndex(self.user_ids_))

    def _item_index(self) -> IdIndex:
        return self._cached("items", lambda: IdIndex(self.item_ids_))

    def _catalogue(self) -> Catalogue:
        return self._cached("scores", lambda: Catalogue(self.item_factors_, self.item_biases_))

    def _with_history(self, users: Array) -> Array:
        """The codes, with -1 for the users about whom the model has learned nothing."""
        return users

    def _check_pair_names(self, X: Data) -> None:
        if hasattr(X, "columns") and "feature_names_in_" in self.__dict__:
            self._check_names(X)

    def _pair_codes(self, X: Data) -> tuple[Array, Array]:
        """The users' and the items' codes of some pairs, or of a matrix's stored values."""
        self._require_fitted()
        if sparse.issparse(X):
            pairs = read_interactions(X, None)
            users = self._user_index().codes(pairs.user_ids)[pairs.users]
            return users, self._item_index().codes(pairs.item_ids)[pairs.items]
        columns = pair_columns(X)
        self._check_pair_names(X)
        group_ids(columns)
        return self._user_index().codes(columns[0]), self._item_index().codes(columns[1])

    def _predict_codes(self, users: Array, items: Array) -> Array:
        """Predictions for two C-ordered vectors of int32 codes, in which -1 is unknown."""
        users = self._with_history(users)
        scores = pair_products(self.user_factors_, users, self.item_factors_, items)
        scores += self.item_biases_.take(items)
        scores += self.user_biases_.take(users)
        scores = self._link(scores)
        if len(cold := np.flatnonzero((users | items) < 0)):
            users, items = users[cold], items[cold]
            of_users = np.where(users < 0, self.global_mean_, self.user_means_[users])
            scores[cold] = np.where(items < 0, of_users, self.item_means_[items])
        return scores

    def predict(self, X: Data) -> Array:
        """The score of each pair.

        An unknown user gets the item's mean, and an unknown item the user's mean.

        Parameters
        ----------
        X : array, frame or list of shape (m, 2), or sparse matrix
            Users' and items' ids. A sparse matrix stands for its stored pairs, row by row.

        Returns
        -------
        ndarray of shape (m,)
        """
        return self._predict_codes(*self._pair_codes(X))

    def recommend(
        self,
        users: Data = None,
        n: int = 10,
        *,
        exclude_seen: bool = True,
        allow: Data = None,
        deny: Data = None,
    ) -> tuple[Array, Array]:
        """The items that `predict` scores highest for each user, best first.

        Parameters
        ----------
        users : id or collection of m ids, default=None
            None stands for all of ``user_ids_``. An unknown user gets the highest ``item_means_``.
        n : int, default=10
        exclude_seen : bool, default=True
            Whether to leave out the items that the user had in the fit.
        allow, deny : collection of item ids, default=None
            The only items that may be given, and items that may not. Unknown ids are skipped.

        Returns
        -------
        items, scores : ndarray of shape (m, n), or (n,) for one id
            When too few items are left, the arrays are only as wide as the longest list. Shorter
            lists end in None and -inf, and `items` then holds objects.
        """
        self._require_fitted()
        COUNT.check(n, "n", "recommend")
        BOOLEAN.check(exclude_seen, "exclude_seen", "recommend")
        if users is None:
            codes = np.arange(len(self.user_ids_), dtype=np.intc)
        else:
            codes = self._user_index().codes(users)
        found = self._top_codes(codes, int(n), exclude_seen, self._banned(allow, deny))
        return self._as_lists(*found, users is not None and is_one_id(users))

    def _banned(self, allow: Data, deny: Data) -> Array | None:
        """A flag for each item that the lists rule out, or None if there are no lists."""
        if allow is None and deny is None:
            return None
        # The extra flag takes the unknown ids.
        banned = np.full(len(self.item_ids_) + 1, allow is not None)
        for ids, flag in ((allow, False), (deny, True)):
            if ids is not None:
                banned[self._item_index().codes(ids)] = flag
        return banned[:-1]

    def _top_codes(
        self, users: Array, n: int, exclude_seen: bool = True, banned: Array | None = None
    ) -> tuple[Array, Array]:
        """`recommend` in codes. Short lists end in -1 and -inf."""
        n, cold = min(n, len(self.item_ids_)), self._with_history(users) < 0
        any_cold = cold.any()
        warm = users[~cold] if any_cold else users
        rows, seen = warm if exclude_seen else None, (self._seen_starts, self._seen_items)
        vectors = self.user_factors_.take(warm, axis=0)
        items, scores = self._catalogue().top(vectors, n, rows, seen, banned)
        scores = self._link(scores + self.user_biases_.take(warm)[:, None])
        if any_cold:
            origin = np.zeros((len(self.item_ids_), 1), np.float32)
            by_mean = self._cached("means", lambda: Catalogue(origin, self.item_means_))
            cold_items, cold_scores = by_mean.top(origin[:1], n, banned=banned)
            lists = np.where(cold, -1, np.cumsum(~cold) - 1)
            items = np.vstack([items, cold_items])[lists]
            scores = np.vstack([scores, cold_scores])[lists]
        scores[items < 0] = -np.inf
        return items, scores

    def _as_lists(self, items: Array, scores: Array, single: bool) -> tuple[Array, Array]:
        """Codes as ids, without the columns that are all padding, and as one row if `single`."""
        if items.size and items[:, -1].max() < 0:
            width = np.count_nonzero(items.max(axis=0) >= 0)
            items, scores = items[:, :width], scores[:, :width]
        if single:
            items, scores = items[0], scores[0]
        return self._item_index().labels(items), scores

    def similar_items(
        self,
        items: Data,
        n: int = 10,
        *,
        metric: str = "euclidean",
        min_users: int | str = "auto",
        allow: Data = None,
        deny: Data = None,
    ) -> tuple[Array, Array]:
        """The other items whose vectors are nearest to each item's, nearest first.

        Parameters
        ----------
        items : id or collection of m ids
        n : int, default=10
        metric : {"euclidean", "cosine"}, default="euclidean"
            The cosine distance is 1 minus the cosine, and 1 from a vector of zeros.
        min_users : int or "auto", default="auto"
            Items with fewer users are not given, as their vectors are mostly noise. "auto" is 50
            for `CollaborativeFilter`, 1 for `ImplicitALS` and 0 for the models that read features.
            It is lowered as far as needed to keep ``10 * n`` items and half of all pairs.
        allow, deny : collection of item ids, default=None
            As in `recommend`.

        Returns
        -------
        items, distances : ndarray of shape (m, n), or (n,) for one id
            An unknown item has an empty list. Short lists are as in `recommend`, but end in inf.
        """
        self._require_fitted()
        COUNT.check(n, "n", "similar_items")
        _METRIC.check(metric, "metric", "similar_items")
        _MIN_USERS.check(min_users, "min_users", "similar_items")
        banned = self._obscure(min_users, int(n), self._banned(allow, deny))
        found = self._similar_codes(self._item_index().codes(items), int(n), metric, banned)
        return self._as_lists(*found, is_one_id(items))

    def _obscure(self, min_users: Any, n: int, banned: Array | None) -> Array | None:
        """`banned`, and also the items that have too few users."""
        automatic = isinstance(min_users, str)
        if not (least := self._enough_users if automatic else min_users):
            return banned
        counts, falling, median = self._cached("items' history", self._count_users)
        if automatic:
            if banned is not None:
                falling = np.sort(np.where(banned, 0, counts))[::-1]
            least = max(1, min(least, median, falling[min(10 * n, len(falling)) - 1]))
        return counts < least if banned is None else banned | (counts < least)

    def _count_users(self) -> tuple[Array, Array, int]:
        """Each item's number of users, the same in falling order, and that of the median pair."""
        counts = np.bincount(self._seen_items, minlength=len(self.item_ids_))
        falling = np.sort(counts)[::-1]
        return counts, falling, falling[falling.cumsum().searchsorted(len(self._seen_items) / 2)]

    def _similar_codes(
        self, items: Array, n: int, metric: str, banned: Array | None
    ) -> tuple[Array, Array]:
        """`similar_items` in codes. Short lists end in -1 and inf."""
        vectors, halves, catalogue = self._cached(metric, lambda: self._item_space(metric))
        rows = np.arange(len(items) + 1)
        themselves = rows[:-1].astype(np.intc), (rows, items)
        found, scores = catalogue.top(vectors[items], min(n, catalogue.size), *themselves, banned)
        if metric == "cosine":
            distances = (1 - scores).clip(0, 2)
        else:
            distances = np.sqrt(np.maximum(2 * (halves[items, None] - scores), 0))
        found[items < 0] = -1
        distances[found < 0] = np.inf
        return found, distances

    def _item_space(self, metric: str) -> tuple[Array, Array, Catalogue]:
        vectors = self.item_factors_
        squares = squared_norms(vectors)
        if metric == "cosine":
            vectors = (vectors / np.sqrt(np.where(squares, squares, 1))[:, None]).astype(np.float32)
            squares[:] = 0
        # |a - b|^2 / 2 = |a|^2 / 2 - (a . b - |b|^2 / 2), and float64 holds the products exactly.
        return vectors, squares / 2, Catalogue(vectors, -squares / 2)

    def _reopen(self, check: Check) -> None:
        super()._reopen(check)
        n_users, n_items = check.labels("user_ids_"), check.labels("item_ids_")
        check.instance(np.ndarray, "user_ids_", "item_ids_")
        _, depth = check.array(np.float32, (n_users, SOME), "user_factors_")
        check.array(np.float32, (n_items, depth), "item_factors_")
        check.array(np.float64, (n_users,), "user_biases_", "user_means_")
        check.array(np.float64, (n_items,), "item_biases_", "item_means_")
        check.moderate("user_factors_", "item_factors_", "user_biases_", "item_biases_")
        check.moderate("user_means_", "item_means_", "global_mean_")
        check.runs(n_users, n_items, self._seen_starts, self._seen_items)
