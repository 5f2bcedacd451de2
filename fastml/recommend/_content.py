"""A linear model for each user, over the items' features."""

from typing import ClassVar, Self

import numpy as np
from scipy import sparse

from fastml._core.checks import Check
from fastml._core.estimator import fitting
from fastml._core.inputs.arrays import Array, Data, Matrix, as_doubles
from fastml._core.maths.columns import column_moments
from fastml._core.rules import FINITE_POSITIVE, Rule, one_of
from fastml._core.runtime.memory import require_memory
from fastml.linear_model import Ridge
from fastml.recommend._features import FeatureRecommender, mean_by, read_features, seen_pairs
from fastml.recommend._interactions import Interactions, read_interactions
from fastml.recommend._user_ridges import user_ridges

# Between these, products of features and coefficients stay within float32.
_LARGEST = 1e18


class ContentRegressor(FeatureRecommender):
    """A ridge regression for each user, of their ratings on the items' features.

    Any item with features can be scored, whether or not it had ratings.

    Parameters
    ----------
    alpha : float, default=10.0
        The weight of the penalty, beside the sum of a user's squared errors. Intercepts have none.
    shrink_to : {"shared", "zero"}, default="shared"
        The penalty is the squared distance of a user's coefficients from `shared_coef_`, or from
        0, which gives what `Ridge` gives on that user's ratings alone.

    Attributes
    ----------
    user_ids_, item_ids_ : ndarray
        The items are all that have features.
    coef_ : ndarray of shape (n_users, n_item_features)
    intercept_ : ndarray of shape (n_users,)
    shared_coef_ : ndarray of shape (n_item_features,)
        Of one ridge regression on everyone's ratings, which also answers for unknown users.

    Examples
    --------
    >>> import pandas as pd
    >>> from fastml.recommend import ContentRegressor
    >>> films = pd.DataFrame({"cartoon": [1, 0, 1, 0]}, ["Up", "Heat", "Cars", "Se7en"])
    >>> pairs = [("ann", "Up"), ("ann", "Heat"), ("bob", "Up"), ("bob", "Heat")]
    >>> model = ContentRegressor(alpha=0.01).fit(pairs, [5, 1, 2, 4], item_features=films)
    >>> model.recommend(["ann", "bob"], n=1)[0].tolist()
    [['Cars'], ['Se7en']]
    """

    _rules: ClassVar[dict[str, Rule]] = {
        "alpha": FINITE_POSITIVE,
        "shrink_to": one_of("shared", "zero"),
    }

    def __init__(self, alpha: float = 10.0, *, shrink_to: str = "shared") -> None:
        self.alpha, self.shrink_to = alpha, shrink_to

    @fitting
    def fit(self, X: Data, y: Data = None, *, item_features: Data = None) -> Self:
        """Solve every user's regression.

        Parameters
        ----------
        X : array, frame or list of shape (m, 2), or sparse matrix
            Users' and items' ids. A repeated pair counts once, with its mean rating.
        y : array of shape (m,)
            Left out if X is sparse.
        item_features : frame, array or sparse matrix
            Numbers, with a row for every item in X, and any others. The ids are a pandas frame's
            index, a Polars frame's first column, or a matrix's row numbers.
        """
        pairs, items = read_interactions(X, y), read_features(item_features, "item")
        what = items.codes_of(pairs.item_ids, pairs.items)
        n_users, (n_items, width) = len(pairs.user_ids), items.values.shape
        require_memory(
            24 * (n_users + n_items) * width,
            f"Dense vectors of {width:,} features for every user and item",
            "Reduce the features with PCA, or use TwoTower, which keeps them sparse.",
        )
        _require_float32(pairs.values, "The ratings")
        centre = float(pairs.values.mean())
        pairs = Interactions(pairs.user_ids, items.ids, pairs.users, what, pairs.values)
        ratings = self._remember(X, pairs, offset=centre).values.astype(np.float64)
        who, what = seen_pairs(self)
        counts = np.bincount(what, minlength=n_items).astype(np.float64)

        # About the mean rated item, so that float32 vectors lose nothing to a column's offset.
        self._origin = column_moments(items.values, counts[items.codes]).mean
        self._columns = items.columns
        features = self._centred(items.values[items.rows])
        shared = Ridge(self.alpha).fit(features, mean_by(what, ratings, n_items, 0), counts)
        self.shared_coef_, self.global_mean_ = shared.coef_, centre + float(ratings.mean())
        self.user_means_ = centre + mean_by(who, ratings, n_users, ratings.mean())
        self.item_means_ = self._by_shared_model(features)

        start = self.shared_coef_ * (self.shrink_to == "shared")
        ratings -= np.einsum("ij,j->i", features, start)[what]
        rest = sparse.csr_array((ratings, what, self._seen_starts), (n_users, n_items))
        coef, intercepts = user_ridges(rest, features, self.alpha)
        has_history = np.diff(self._seen_starts) > 0
        self.coef_ = np.where(has_history[:, None], coef + start, self.shared_coef_)
        self.user_biases_ = np.where(has_history, centre + intercepts, self.global_mean_)
        self.intercept_ = self.user_biases_ - np.einsum("ij,j->i", self.coef_, self._origin)
        _require_float32(self.coef_, "The coefficients of item_features")
        self.user_factors_ = self.coef_.astype(np.float32)
        self.item_factors_, self.item_biases_ = features.astype(np.float32), np.zeros(n_items)
        return self

    def _centred(self, features: Matrix) -> Array:
        centred = as_doubles(features) - self._origin
        _require_float32(centred, "item_features")
        return centred

    def _by_shared_model(self, centred: Array) -> Array:
        return self.global_mean_ + np.einsum("ij,j->i", centred, self.shared_coef_)

    def add_items(self, item_features: Data) -> Self:
        """Take in new items, or new features of known ones. No refit.

        Parameters
        ----------
        item_features : frame, array or sparse matrix
            As in `fit`, with the same columns.
        """
        self._require_fitted()
        new = read_features(item_features, "item")
        new.require_columns(len(self._origin), self._columns)
        features = self._centred(new.values)
        self._admit(
            new,
            item_factors_=features.astype(np.float32),
            item_biases_=np.zeros(len(features)),
            item_means_=self._by_shared_model(features),
        )
        return self

    def _reopen(self, check: Check) -> None:
        super()._reopen(check)
        check.array(np.float64, self.item_factors_.shape[1:], "_origin", "shared_coef_")


def _require_float32(values: Array, name: str) -> None:
    if not max(values.max(), -values.min()) <= _LARGEST:
        raise ValueError(f"{name} must lie within {_LARGEST:g}, for float32 scores. Rescale them.")
