"""Alternating least squares for clicks, plays and purchases."""

import warnings
from typing import ClassVar, Self

import numpy as np
from sklearn.utils import check_random_state

from fastml._core.estimator import fitting
from fastml._core.inputs.arrays import Array, Data
from fastml._core.rules import FINITE_NOT_NEGATIVE, Rule, integer
from fastml._kernels.alternation import COUNTS
from fastml.recommend._catalogue import squared_norms
from fastml.recommend._factors import FACTOR_RULES, WEIGHTS, FactorModel
from fastml.recommend._interactions import Groups, Interactions, read_interactions
from fastml.recommend._solvers import Fixed, Side, alternate, settle

_LARGEST_WEIGHT = 1e15


class ImplicitALS(FactorModel):
    """Learn a vector for every user and item, from who used what.

    A pair's score is ``user vector . item vector``. The target is 1 for the pairs given and 0 for
    all others. The fit minimises ``(sum of weighted squared errors + alpha * sum of squared
    parameters) / 2`` over every user and item, where a pair weighs ``1 + confidence * count``.

    Parameters
    ----------
    n_factors : int, default=64
        The length of the vectors.
    alpha : float or (float, float), default=50.0
        The L2 weight, or the users' and then the items'.
    confidence : float, default=5.0
        The weight that each use adds to a pair.
    max_iter : int, default=10
        The number of iterations, all of which are run.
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
        Zeros.
    user_means_, item_means_, global_mean_ : ndarray, ndarray, float
        The mean targets, which are the cold-start predictions. An item's is the share of the users
        who used it, so an unknown user is given the most popular items.
    cost_history_ : ndarray of shape (n_iter_,)
    n_iter_ : int

    Examples
    --------
    >>> from fastml.recommend import ImplicitALS
    >>> plays = [(1, "jazz"), (1, "blues"), (2, "jazz"), (3, "punk"), (3, "ska"), (4, "punk")]
    >>> model = ImplicitALS(n_factors=2, alpha=0.1, random_state=0).fit(plays)
    >>> model.recommend([2, 4], n=1)[0].tolist()
    [['blues'], ['ska']]
    """

    _rules: ClassVar[dict[str, Rule]] = {
        **FACTOR_RULES,
        "alpha": WEIGHTS,
        "confidence": FINITE_NOT_NEGATIVE,
        "max_iter": integer(1),
    }
    # Every user's silence places an item too, so one use is enough.
    _enough_users: ClassVar[int] = 1

    def __init__(
        self,
        n_factors: int = 64,
        alpha: float | tuple[float, float] = 50.0,
        confidence: float = 5.0,
        max_iter: int = 10,
        *,
        verbose: int = 0,
        random_state: int | np.random.RandomState | None = None,
    ) -> None:
        self.n_factors = n_factors
        self.alpha = alpha
        self.confidence = confidence
        self.max_iter = max_iter
        self.verbose = verbose
        self.random_state = random_state

    @fitting
    def fit(self, X: Data, y: Data = None, sample_weight: Data = None) -> Self:
        """Learn from uses. The counts of a repeated pair are added, and a count of 0 is no use.

        Parameters
        ----------
        X : array, frame or list of shape (m, 2), or sparse matrix of shape (n_users, n_items)
            Users' and items' ids, of any type. A sparse matrix holds the counts, and its ids are
            its row and column numbers.
        y : array of shape (m,), default=None
            The counts of pairs. None counts each row once.
        sample_weight : array of shape (m,), default=None
            Multiplies the counts. A row of weight 0 is as if absent.

        Returns
        -------
        self
        """
        pairs = self._read_uses(X, y, sample_weight)
        if not len(pairs.users):
            raise ValueError("Every count is zero. At least one must be positive.")
        self._require_room(pairs, 2)
        by_user = self._remember(X, pairs, average=False)
        del pairs
        n_users, n_items = len(self.user_ids_), len(self.item_ids_)
        users = self._user_side(by_user, self.n_factors)
        items = Side(by_user.transposed(n_items), self.n_factors, self._alphas()[1])
        items.scatter(check_random_state(self.random_state), 0.1)
        self.item_means_, self.item_biases_ = items.groups.sizes() / n_users, np.zeros(n_items)
        self.global_mean_ = float(self.item_means_.mean())
        self._iterate(
            X,
            y,
            alternate(users, items, COUNTS),
            self.max_iter,
            lambda: {**self._user_attributes(users), "item_factors_": items.vectors().copy()},
        )
        # The targets are 1, and no score can exceed the product of two lengths.
        if squared_norms(users.factors).max() * squared_norms(items.factors).max() < 1e-6:
            warnings.warn(
                f"alpha={self.alpha} is too strong for so few pairs: every score is about 0, and "
                "the lists mean little. Lower alpha, or raise confidence.",
                stacklevel=4,
            )
        return self

    @fitting
    def fold_in(self, X: Data, y: Data = None, sample_weight: Data = None) -> Self:
        """Add users from what they used, leaving the items and the other users as they are.

        A user who is already known is replaced, so give all of that user's history. Unknown items
        are skipped.

        Parameters
        ----------
        X, y, sample_weight
            As in `fit`.

        Returns
        -------
        self
        """
        self._require_fitted()
        pairs = self._among_known_items(X, self._read_uses(X, y, sample_weight))
        by_user = pairs.by_user(average=False)
        users = self._user_side(by_user, self.item_factors_.shape[1])
        items = self._cached("fixed", lambda: Fixed(self.item_factors_, self.item_biases_))
        settle(users, items, COUNTS)
        self._add_users(pairs.user_ids, by_user, **self._user_attributes(users))
        return self

    def _read_uses(self, X: Data, y: Data, sample_weight: Data) -> Interactions:
        pairs = read_interactions(X, y, 1, sample_weight)
        if pairs.weights is not None:
            with np.errstate(over="ignore"):
                pairs = pairs._replace(values=pairs.values * pairs.weights, weights=None)
        low, high = float(pairs.values.min()), float(pairs.values.max())
        if low < 0:
            raise ValueError(
                "Negative values in data are not counts. For dislikes, use CollaborativeFilter."
            )
        if high * max(self.confidence, 1) > _LARGEST_WEIGHT:
            raise ValueError(
                f"Counts, and counts times confidence, must be at most {_LARGEST_WEIGHT:g}. "
                "Lower confidence, or pass np.log1p(counts)."
            )
        return pairs if low > 0 else pairs.where(pairs.values > 0)

    def _user_side(self, by_user: Groups, n_factors: int) -> Side:
        """The users before any fitting. The counts become the weights that they add."""
        by_user.values[:] *= float(self.confidence)
        return Side(by_user, n_factors, self._alphas()[0])

    def _user_attributes(self, users: Side) -> dict[str, Array]:
        return {
            "user_factors_": users.vectors().copy(),
            "user_biases_": np.zeros(len(users.factors)),
            "user_means_": users.groups.sizes() / len(self.item_ids_),
        }
