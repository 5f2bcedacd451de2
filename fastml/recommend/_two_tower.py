"""A network for users and a network for items, joined by a dot product."""

import math
from collections.abc import Sequence
from typing import ClassVar, Self

import numpy as np
from scipy.special import expit
from sklearn.utils import check_random_state

from fastml import nn
from fastml._core.checks import SOME, Check
from fastml._core.estimator import fitting
from fastml._core.inputs.arrays import Array, Data, Matrix
from fastml._core.rules import (
    BOOLEAN,
    FINITE_NOT_NEGATIVE,
    FINITE_POSITIVE,
    RANDOM_STATE,
    SIZES,
    Rule,
    integer,
    one_of,
)
from fastml._core.runtime.progress import Iterations
from fastml._core.runtime.seeds import draw_seed
from fastml.recommend._features import (
    FeatureRecommender,
    Features,
    find_scaling,
    mean_by,
    read_features,
    scaled,
    seen_pairs,
)
from fastml.recommend._interactions import Interactions, read_interactions
from fastml.recommend._tower import Side, diverged, logistic, squared, tower, train

# An automatic batch gives an epoch this many steps, within these sizes.
_STEPS, _SMALLEST_BATCH, _LARGEST_BATCH = 256, 4, 1024


class TwoTower(FeatureRecommender):
    """Score a pair by the dot product of two networks' vectors, from users' and items' features.

    Anyone with features can be scored, whether or not they had ratings. Each vector is computed
    once, so serving runs no network.

    Parameters
    ----------
    user_layers, item_layers : tuple of int, default=(128, 64)
        The widths of each tower's ReLU layers. An empty tuple makes the tower linear.
    n_factors : int, default=32
        The width of both towers' last, linear, layer.
    loss : {"squared_error", "log_loss"}, default="squared_error"
        Under "log_loss" the targets are 0 and 1, and `predict` gives probabilities.
    alpha : float, default=1.0
        The weight of the kernels' squares, beside the sum of the losses. Squared errors are those
        of standardised ratings.
    learning_rate : float, default=0.003
        Adam's rate at the start. It falls linearly to 0.
    batch_size : int or "auto", default="auto"
        "auto" is 1/256 of the pairs, from 4 to 1,024.
    max_iter : int, default=10
        The number of epochs.
    verbose : int, default=0
    random_state : int, RandomState or None, default=None

    Attributes
    ----------
    user_ids_, item_ids_ : ndarray
        Everyone who has features.
    user_factors_, item_factors_ : ndarray of shape (n_users or n_items, n_factors)
    user_tower_, item_tower_ : fastml.nn.Sequential
        They take scaled features.
    cost_history_ : ndarray of shape (n_iter_,)
        The mean loss of each epoch's batches, without the penalty, in the targets' units.
    n_iter_ : int

    Examples
    --------
    >>> import pandas as pd
    >>> from fastml.recommend import TwoTower
    >>> users = pd.DataFrame({"age": [9, 40, 8]}, ["ann", "bob", "cy"])
    >>> films = pd.DataFrame({"cartoon": [1, 0, 1, 0]}, ["Up", "Heat", "Cars", "Se7en"])
    >>> pairs = [("ann", "Up"), ("ann", "Heat"), ("bob", "Up"), ("bob", "Heat")]
    >>> model = TwoTower(alpha=0, max_iter=100, random_state=0)
    >>> model = model.fit(pairs, [5, 1, 2, 4], user_features=users, item_features=films)
    >>> model.predict([("cy", "Cars"), ("bob", "Se7en")]).round()
    array([5., 4.])
    """

    _rules: ClassVar[dict[str, Rule]] = {
        "user_layers": SIZES,
        "item_layers": SIZES,
        "n_factors": integer(1),
        "loss": one_of("squared_error", "log_loss"),
        "alpha": FINITE_NOT_NEGATIVE,
        "learning_rate": FINITE_POSITIVE,
        "batch_size": integer(1) | one_of("auto"),
        "max_iter": integer(1),
        "verbose": integer(0) | BOOLEAN,
        "random_state": RANDOM_STATE,
    }

    def __init__(
        self,
        user_layers: Sequence[int] = (128, 64),
        item_layers: Sequence[int] = (128, 64),
        n_factors: int = 32,
        *,
        loss: str = "squared_error",
        alpha: float = 1.0,
        learning_rate: float = 0.003,
        batch_size: int | str = "auto",
        max_iter: int = 10,
        verbose: int = 0,
        random_state: int | np.random.RandomState | None = None,
    ) -> None:
        self.user_layers, self.item_layers, self.n_factors = user_layers, item_layers, n_factors
        self.loss, self.alpha, self.learning_rate = loss, alpha, learning_rate
        self.batch_size, self.max_iter = batch_size, max_iter
        self.verbose, self.random_state = verbose, random_state

    @fitting
    def fit(
        self, X: Data, y: Data = None, *, user_features: Data = None, item_features: Data = None
    ) -> Self:
        """Train both towers, and compute every user's and item's vector.

        Parameters
        ----------
        X : array, frame or list of shape (m, 2), or sparse matrix
            Users' and items' ids. A repeated pair counts once, with its mean rating.
        y : array of shape (m,)
            Left out if X is sparse.
        user_features, item_features : frame, array or sparse matrix
            Numbers, with a row for every id in X, and any others. The ids are a pandas frame's
            index, a Polars frame's first column, or a matrix's row numbers.
        """
        pairs = read_interactions(X, y)
        users, items = read_features(user_features, "user"), read_features(item_features, "item")
        who = users.codes_of(pairs.user_ids, pairs.users)
        what = items.codes_of(pairs.item_ids, pairs.items)
        centre, spread = self._measure(pairs.values)
        pairs = Interactions(users.ids, items.ids, who, what, pairs.values)
        targets = self._remember(X, pairs, offset=centre, unit=spread).values
        mean = centre + spread * float(targets.mean(dtype=np.float64))
        self._logistic, self._spread, self.global_mean_ = self.loss == "log_loss", spread, mean
        self._offset = math.log(mean / (1 - mean)) if self._logistic else centre
        self._scalings = {each.side: find_scaling(each.values) for each in (users, items)}
        self._columns = {each.side: each.columns for each in (users, items)}

        who, what = seen_pairs(self)
        inputs = self._inputs(users), self._inputs(items)
        self._train(X, y, inputs, (users.rows[who], items.rows[what]), targets)
        self.user_factors_ = self._vectors("user", inputs[0])[users.rows]
        self.item_factors_ = self._vectors("item", inputs[1])[items.rows]
        if not all(np.isfinite(each).all() for each in (self.user_factors_, self.item_factors_)):
            raise diverged(self.learning_rate)
        self.user_biases_ = np.full(len(users.ids), self._offset)
        self.item_biases_ = np.zeros(len(items.ids))
        self._mean_user = self.user_factors_.mean(axis=0, dtype=np.float64)
        self.item_means_ = self._by_mean_user(self.item_factors_)
        self.user_means_ = mean_by(
            who, targets.astype(float) * spread + centre, len(users.ids), mean
        )
        return self

    def _measure(self, values: Array) -> tuple[float, float]:
        """The centre and the spread by which the targets are standardised."""
        if self.loss == "log_loss":
            if (values.min(), values.max()) != (0, 1) or (values % 1).any():
                raise ValueError(
                    "loss='log_loss' needs labels of 0 and 1, with both present. Got "
                    f"{np.unique(values)[:5].tolist()}. For clicks alone, add some pairs that were "
                    "not clicked, or use ImplicitALS."
                )
            return 0, 1
        if np.abs(values).max() > 1e30:
            raise ValueError("The ratings are beyond float32, in which towers work. Rescale them.")
        return float(values.mean()), max(float(values.std()), 1e-30)

    def _train(
        self, X: Data, y: Data, inputs: Sequence[Matrix], rows: Sequence[Array], targets: Array
    ) -> None:
        count, random = len(targets), check_random_state(self.random_state)
        automatic = min(max(count // _STEPS, _SMALLEST_BATCH), _LARGEST_BATCH)
        size = min(automatic if self.batch_size == "auto" else int(self.batch_size), count)
        self.user_tower_, self.item_tower_ = towers = [
            tower(layers, self.n_factors, self.alpha / count, random)
            for layers in (self.user_layers, self.item_layers)
        ]
        users, items = (Side(*parts, size) for parts in zip(towers, inputs, rows, strict=True))
        loss = logistic(self._offset) if self._logistic else squared
        seed, unit = draw_seed(random), self._spread**2
        with Iterations(self, X, y, None, self.max_iter) as iterations:
            costs = train(users, items, targets, loss, unit, self.learning_rate, seed, iterations)
        self.cost_history_, self.n_iter_ = np.array(costs), len(costs)

    def _inputs(self, features: Features) -> Matrix:
        return scaled(features.values, self._scalings[features.side], f"{features.side}_features")

    def _vectors(self, side: str, inputs: Matrix) -> Array:
        if side == "item":
            return self.item_tower_._outputs(inputs, inputs.shape[1:])
        return self.user_tower_._outputs(inputs, inputs.shape[1:]) * np.float32(self._spread)

    def _by_mean_user(self, item_vectors: Array) -> Array:
        return self._link(np.einsum("ij,j->i", item_vectors, self._mean_user) + self._offset)

    def _link(self, scores: Array) -> Array:
        return expit(scores) if self._logistic else scores

    def _new_vectors(self, table: Data, side: str) -> tuple[Features, Array]:
        self._require_fitted()
        new = read_features(table, side)
        new.require_columns(self._scalings[side].shape[1], self._columns[side])
        vectors = self._vectors(side, self._inputs(new))
        if not np.isfinite(vectors).all():
            raise ValueError(
                f"{side}_features is too far from the fit's for float32. Check its units."
            )
        return new, vectors

    def add_users(self, user_features: Data) -> Self:
        """Give vectors to new users, or to known ones whose features have changed. No refit.

        Parameters
        ----------
        user_features : frame, array or sparse matrix
            As in `fit`, with the same columns.
        """
        new, vectors = self._new_vectors(user_features, "user")
        known = self._user_index().codes(new.ids)[new.codes]
        self._admit(
            new,
            user_factors_=vectors,
            user_biases_=np.full(len(vectors), self._offset),
            user_means_=np.where(known < 0, self.global_mean_, self.user_means_[known]),
        )
        return self

    def add_items(self, item_features: Data) -> Self:
        """Give vectors to new items, or to known ones whose features have changed. No refit.

        Parameters
        ----------
        item_features : frame, array or sparse matrix
            As in `fit`, with the same columns.
        """
        new, vectors = self._new_vectors(item_features, "item")
        means, biases = self._by_mean_user(vectors), np.zeros(len(vectors))
        self._admit(new, item_factors_=vectors, item_biases_=biases, item_means_=means)
        return self

    def _reopen(self, check: Check) -> None:
        super()._reopen(check)
        check.array(np.float64, self.item_factors_.shape[1:], "_mean_user")
        check.instance(nn.Sequential, "user_tower_", "item_tower_")
        for side in "user", "item":
            check.array(np.float64, (2, SOME), scaling=self._scalings[side])
            check.instance(list | None, columns=self._columns[side])
