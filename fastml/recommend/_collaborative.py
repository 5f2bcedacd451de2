"""Collaborative filtering of ratings, or of binary labels."""

import math
from typing import ClassVar, Self

import numpy as np
from scipy.special import expit, logit
from sklearn.utils import check_random_state

from fastml._core.checks import Check
from fastml._core.estimator import fitting
from fastml._core.inputs.arrays import LARGEST, Array, Data
from fastml._core.rules import FINITE_NOT_NEGATIVE, FINITE_POSITIVE, NONE, Rule, integer, one_of
from fastml._core.scoring import Regressor
from fastml._kernels.alternation import LABELS, RATINGS
from fastml.recommend._factors import FACTOR_RULES, WEIGHTS, FactorModel
from fastml.recommend._interactions import Groups, Interactions, moments, read_interactions
from fastml.recommend._solvers import Fixed, Side, alternate, descend, settle

_ITERATIONS = {"als": 10, "gd": 200}
# Vectors are kept as float32, and grow as the square root of the ratings.
_WIDEST_SPAN = 1e60
# A weight stays within this factor of the median, so that float32 holds its square.
_WIDEST_WEIGHTS = 1e15


class CollaborativeFilter(Regressor, FactorModel):
    """Learn a vector and a bias for every user and item, from the ratings alone.

    A pair's score is ``user vector . item vector + user bias + item bias``. The fit minimises
    ``(sum of squared errors + alpha * sum of squared parameters) / 2`` over the given pairs, with
    the biases measured from the means that `normalize` chooses.

    Parameters
    ----------
    n_factors : int, default=32
        The length of the vectors.
    alpha : "auto", float or (float, float), default="auto"
        The L2 weight, or the users' and then the items'. "auto" gives each vector its own, which
        grows with the ratings' standard deviation and the square root of its number of ratings.
    max_iter : int, default=None
        The number of iterations, all of which are run. None is 10 for "als" and 200 for "gd".
    loss : {"squared_error", "log_loss"}, default="squared_error"
        "log_loss" takes labels of 0 and 1, replaces half the squared error by the logistic loss,
        and predicts the probability of a 1.
    normalize : {"item", "user"} or None, default="item"
        Whose mean ratings the biases start from and are pulled towards. None uses only the
        overall mean.
    shrinkage : float, default=5.0
        An item's mean counts this many extra ratings at the overall mean.
    solver : {"als", "gd"}, default="als"
        Alternating least squares, or full-batch gradient descent with Adam's step sizes.
    learning_rate : float, default=0.1
        Adam's, for "gd". It falls to nothing over the second half of the iterations.
    verbose : int, default=0
        Whether to print each iteration's cost.
    random_state : int or RandomState, default=None
        Draws the items' first vectors.

    Attributes
    ----------
    user_ids_, item_ids_ : ndarray
        The distinct ids, in the order of the other attributes.
    user_factors_, item_factors_ : float32 ndarray of shape (n_users or n_items, n_factors)
    user_biases_, item_biases_ : ndarray
        The users' include the overall mean.
    user_means_, item_means_, global_mean_ : ndarray, ndarray, float
        The mean ratings, which are the cold-start predictions. The items' are shrunk.
    cost_history_ : ndarray of shape (n_iter_,)
    n_iter_ : int

    Examples
    --------
    >>> from fastml.recommend import CollaborativeFilter
    >>> pairs = [("ann", "Up"), ("ann", "Jaws"), ("ann", "Cars"), ("bob", "Up")]
    >>> model = CollaborativeFilter(random_state=0).fit(pairs, [5, 1, 4, 5])
    >>> model.recommend("bob")[0].tolist()
    ['Cars', 'Jaws']
    """

    _rules: ClassVar[dict[str, Rule]] = {
        **FACTOR_RULES,
        "alpha": one_of("auto") | WEIGHTS,
        "max_iter": NONE | integer(1),
        "loss": one_of("squared_error", "log_loss"),
        "normalize": one_of("item", "user") | NONE,
        "shrinkage": FINITE_NOT_NEGATIVE,
        "solver": one_of(*_ITERATIONS),
        "learning_rate": FINITE_POSITIVE,
    }
    _enough_users: ClassVar[int] = 50

    def __init__(
        self,
        n_factors: int = 32,
        alpha: str | float | tuple[float, float] = "auto",
        max_iter: int | None = None,
        *,
        loss: str = "squared_error",
        normalize: str | None = "item",
        shrinkage: float = 5.0,
        solver: str = "als",
        learning_rate: float = 0.1,
        verbose: int = 0,
        random_state: int | np.random.RandomState | None = None,
    ) -> None:
        self.n_factors = n_factors
        self.alpha = alpha
        self.max_iter = max_iter
        self.loss = loss
        self.normalize = normalize
        self.shrinkage = shrinkage
        self.solver = solver
        self.learning_rate = learning_rate
        self.verbose = verbose
        self.random_state = random_state

    @fitting
    def fit(self, X: Data, y: Data = None, sample_weight: Data = None) -> Self:
        """Learn from ratings. A pair that is rated more than once counts once, with its mean.

        Parameters
        ----------
        X : array, frame or list of shape (m, 2), or sparse matrix of shape (n_users, n_items)
            Users' and items' ids, of any type. Every stored value of a sparse matrix is a rating,
            zeros included, and its ids are its row and column numbers.
        y : array of shape (m,), default=None
            The ratings of pairs.
        sample_weight : array of shape (m,), default=None
            Multiplies the loss of each pair. A row of weight 0 is as if absent.

        Returns
        -------
        self
        """
        self._binary = self.loss == "log_loss"
        pairs = read_interactions(X, y, sample_weight=sample_weight)
        self.__dict__.pop("_median_weight", None)
        if pairs.weights is not None:
            self._median_weight = float(np.median(pairs.weights))
        pairs = self._reweighted(pairs)
        self._require_room(pairs, 2 if self.solver == "als" else 8)
        self._centre, self._unit = self._measure(pairs)
        by_user = self._remember(X, pairs, offset=self._centre, unit=self._unit)
        del pairs
        by_item = by_user.transposed(len(self.item_ids_))
        sums = by_item.sums()
        mean = float(sums.sum() / by_item.total_weights().sum())
        self.global_mean_ = self._centre + self._unit * mean
        self._base = float(logit(np.clip(mean, 1e-6, 1 - 1e-6))) if self._binary else mean
        self._spread = moments(by_item.values, by_item.weights)[1]

        item_means = self._means(by_item, self.shrinkage, sums)
        self.item_means_ = self._centre + self._unit * item_means
        users, self.user_means_ = self._user_side(by_user, self.n_factors)
        priors = self._priors(item_means, by_item) - self._base if self.normalize == "item" else 0
        items = Side(by_item, self.n_factors, *self._penalties(by_item, 1), priors)
        items.scatter(check_random_state(self.random_state), 0.1)

        limit = int(self.max_iter or _ITERATIONS[self.solver])
        if self.solver == "als":
            costs = alternate(users, items, self._kind())
        else:
            costs = descend(users, items, self._kind(), float(self.learning_rate), limit)
        self._iterate(
            X,
            y,
            (cost * self._unit**2 * self._usual_weight for cost in costs),
            limit,
            lambda: {
                **self._user_attributes(users),
                "item_factors_": items.vectors() * math.sqrt(self._unit),
                "item_biases_": self._unit * items.biases.astype(np.float64),
            },
        )
        return self

    @fitting
    def fold_in(self, X: Data, y: Data = None, sample_weight: Data = None) -> Self:
        """Add users from their ratings, leaving the items and the other users as they are.

        A user who is already known is replaced, so give all of that user's ratings. Ratings of
        unknown items are skipped.

        Parameters
        ----------
        X, y, sample_weight
            As in `fit`.

        Returns
        -------
        self
        """
        self._require_fitted()
        pairs = self._reweighted(read_interactions(X, y, sample_weight=sample_weight))
        self._measure(pairs)
        pairs = self._among_known_items(X, pairs)
        by_user = pairs.by_user(offset=self._centre, unit=self._unit)
        users, means = self._user_side(by_user, self.item_factors_.shape[1])
        settle(users, self._cached("fixed", self._fixed_items), self._kind())
        self._add_users(pairs.user_ids, by_user, user_means_=means, **self._user_attributes(users))
        return self

    def _fixed_items(self) -> Fixed:
        return Fixed(self.item_factors_ / math.sqrt(self._unit), self.item_biases_ / self._unit)

    def _kind(self) -> int:
        return LABELS if self._binary else RATINGS

    def _link(self, scores: Array) -> Array:
        return expit(scores) if self._binary else scores

    @property
    def _usual_weight(self) -> float:
        """The sample weight that is 1 in the solvers' units."""
        return getattr(self, "_median_weight", 1.0)

    def _reweighted(self, pairs: Interactions) -> Interactions:
        """The pairs, with their weights in the solvers' units."""
        if pairs.weights is None and self._usual_weight == 1:
            return pairs
        weights = np.ones(len(pairs.values)) if pairs.weights is None else pairs.weights
        if weights.max() / _WIDEST_WEIGHTS > self._usual_weight:
            raise ValueError(
                f"A sample_weight of {weights.max():g} is too far above the fit's median, "
                f"{self._usual_weight:g}. Narrow the weights' range."
            )
        return pairs._replace(weights=np.maximum(weights / self._usual_weight, 1 / _WIDEST_WEIGHTS))

    def _measure(self, pairs: Interactions) -> tuple[float, float]:
        """Check the ratings, and return a centre and a unit in which float32 holds them well."""
        low, high = float(pairs.values.min()), float(pairs.values.max())
        if self._binary:
            if low < 0 or high > 1:
                raise ValueError(
                    f'loss="log_loss" needs labels of 0 and 1, but they run from {low:g} to '
                    f"{high:g}. Pass a comparison, such as ratings >= 4."
                )
            return 0.0, 1.0
        if max(-low, high) > LARGEST or high - low > _WIDEST_SPAN:
            raise ValueError(f"The ratings run from {low:g} to {high:g}. Rescale them.")
        # The solvers see about the spread of one to five stars, whatever the ratings' scale.
        mean, spread = moments(pairs.values, pairs.weights)
        spread = max(spread, (high - low) * 1e-4, 1 / _WIDEST_SPAN)
        # Rounded, so that the order of the pairs seldom matters.
        unit = 2.0 ** round(math.log2(spread)) if high > low else 1.0
        return round(mean / unit) * unit if high > low else low, unit

    def _means(self, groups: Groups, shrinkage: float, sums: Array) -> Array:
        """In the solvers' units. A row with no ratings has the overall mean."""
        overall, sizes = (self.global_mean_ - self._centre) / self._unit, groups.total_weights()
        return overall + (sums - sizes * overall) / (np.where(sizes, sizes, 1) + float(shrinkage))

    def _priors(self, means: Array, groups: Groups) -> Array:
        """The scores that would predict `means`. Half a label of each kind keeps them finite."""
        if not self._binary:
            return means
        sizes = groups.sizes()
        margin = 0.5 / (sizes + 1)
        bounds = np.minimum(margin, expit(self._base)), np.maximum(1 - margin, expit(self._base))
        return logit(means.clip(*bounds))

    def _penalties(self, groups: Groups, side: int) -> tuple[Array | float, float]:
        """The weights of a side's vectors and of its biases, in the solvers' units."""
        if not isinstance(self.alpha, str):
            alpha = self._alphas()[side] / self._usual_weight
            return alpha / self._unit, alpha
        # Noise alone would give singular values of about this size. A bias gets the weight of
        # five ratings, and a label's weight is its variance.
        spread = max(self._spread, 1e-3)
        noise = spread * np.sqrt(groups.total_weights(2))
        return 1.2 * noise, 5 * spread**2 if self._binary else 5.0

    def _user_side(self, by_user: Groups, n_factors: int) -> tuple[Side, Array]:
        """The users before any fitting, and their mean ratings."""
        means = self._means(by_user, 0, by_user.sums())
        priors = self._priors(means, by_user) if self.normalize == "user" else self._base
        side = Side(by_user, n_factors, *self._penalties(by_user, 0), priors)
        return side, self._centre + self._unit * means

    def _user_attributes(self, users: Side) -> dict[str, Array]:
        return {
            "user_factors_": users.vectors() * math.sqrt(self._unit),
            "user_biases_": self._centre + self._unit * users.biases.astype(np.float64),
        }

    def _reopen(self, check: Check) -> None:
        super()._reopen(check)
        check.moderate("_centre", "_base")
        check.moderate("_unit", least=0.5 / _WIDEST_SPAN)
        check.that(0 < self._usual_weight < np.inf, "_median_weight is not a positive number")
