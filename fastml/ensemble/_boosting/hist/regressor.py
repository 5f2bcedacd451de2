"""Histogram gradient boosting of a number."""

from collections.abc import Iterator
from typing import Any, ClassVar

import numpy as np

from fastml._core.inputs.arrays import Array, Data
from fastml._core.inputs.targets import as_values
from fastml._core.maths.losses import Loss
from fastml._core.maths.user_losses import LossFunction
from fastml._core.rules import FRACTION, NONE, Rule, one_of
from fastml._core.scoring import Regressor
from fastml.ensemble._boosting.base import check_domain, means_from_logs
from fastml.ensemble._boosting.engine.objective import Objective
from fastml.ensemble._boosting.hist.base import USER_LOSS, HistModel


class HistGradientBoostingRegressor(Regressor, HistModel):
    """A sum of trees, each a Newton step on the loss, grown on binned columns.

    X may have missing values, and columns of categories or text.

    Parameters
    ----------
    loss : str or function, default="squared_error"
        "squared_error", "absolute_error", "quantile", or "poisson" or "gamma", which predict the
        exponential of the sum. A function ``loss(y, score)`` of one row returns its value,
        (value, gradient) or (value, gradient, Hessian), and is compiled if Numba can do so.
    quantile : float, optional
        Between 0 and 1. The "quantile" loss needs it.
    learning_rate : float, default=0.1
        Multiplies the leaves' values.
    max_iter : int, default=100
        The most rounds.
    max_leaf_nodes : int or None, default=31
    max_depth : int, optional
    min_samples_leaf : int, default=20
    l2_regularization : float, default=0.0
        The penalty on half the square of a leaf's value.
    max_features : float, default=1.0
        The share of its tree's columns that a node draws, rounded up.
    max_bins : int, default=255
        For each numeric column, beside the bin of missing values.
    categorical_features : "from_dtype", array or None, default="from_dtype"
        A frame's columns of categories or text; or a mask, or a list of positions or names.
    monotonic_cst : array or dict, optional
        1, -1 or 0 for each column: the prediction must rise with it, must fall, or is free.
    interaction_cst : "pairwise", "no_interactions" or list of lists of columns, optional
        A branch splits on the columns of one group. Those not listed form another.
    warm_start : bool, default=False
        Add rounds to the last fit, up to `max_iter`.
    early_stopping : bool or "auto", default="auto"
        "auto" is True above 10,000 rows, or if ``fit`` is given `X_val`.
    scoring : "loss", str, function or None, default="loss"
        What early stopping follows: minus the loss, a scikit-learn scorer, or ``score``.
    validation_fraction : float, int or None, default=0.1
        The share or count of rows that early stopping holds out. None judges the training rows.
    n_iter_no_change : int, default=10
        Stop once this many rounds have not beaten the score before them by `tol`.
    tol : float, default=1e-7
    verbose : int, default=0
        If non-zero, print the training loss of each round.
    random_state : int or RandomState, optional
    l1_regularization : float, default=0.0
        The penalty on the size of a leaf's value.
    subsample : float, default=1.0
        Each row's chance of being used for a tree.
    colsample_bytree : float, default=1.0
        The share of the columns that a tree draws, rounded down.
    grow_policy : "lossguide" or "depthwise", default="lossguide"
        Split the leaf that gains most next, or the shallowest.

    Attributes
    ----------
    n_iter_ : int
    n_trees_per_iteration_ : int
    do_early_stopping_ : bool
    train_score_, validation_score_ : ndarray of shape (n_iter_ + 1,)
        From before the first round. Empty without early stopping, or without held-out rows.
    is_categorical_ : ndarray of shape (n_features_in_,) or None
    feature_importances_ : ndarray of shape (n_features_in_,)
    n_features_in_ : int
    feature_names_in_ : ndarray of shape (n_features_in_,)
        Only after a fit on a frame with text column names.

    Examples
    --------
    >>> from fastml.ensemble import HistGradientBoostingRegressor
    >>> model = HistGradientBoostingRegressor(min_samples_leaf=1).fit([[0], [1], [2]], [5, 5, 9])
    >>> model.predict([[0.5], [7]]).round(2)
    array([5., 9.])
    """

    _rules: ClassVar[dict[str, Rule]] = HistModel._rules | {
        "loss": one_of("squared_error", "absolute_error", "gamma", "poisson", "quantile")
        | USER_LOSS,
        "quantile": NONE | FRACTION,
    }

    def __init__(
        self,
        loss: str | LossFunction = "squared_error",
        *,
        quantile: float | None = None,
        learning_rate: float = 0.1,
        max_iter: int = 100,
        max_leaf_nodes: int | None = 31,
        max_depth: int | None = None,
        min_samples_leaf: int = 20,
        l2_regularization: float = 0.0,
        max_features: float = 1.0,
        max_bins: int = 255,
        categorical_features: Any = "from_dtype",
        monotonic_cst: Any = None,
        interaction_cst: Any = None,
        warm_start: bool = False,
        early_stopping: bool | str = "auto",
        scoring: Any = "loss",
        validation_fraction: float | None = 0.1,
        n_iter_no_change: int = 10,
        tol: float = 1e-7,
        verbose: int = 0,
        random_state: int | np.random.RandomState | None = None,
        l1_regularization: float = 0.0,
        subsample: float = 1.0,
        colsample_bytree: float = 1.0,
        grow_policy: str = "lossguide",
    ) -> None:
        self._keep(locals())

    def _targets(self, y: Array, known: bool) -> Array:
        return as_values(y)

    def _objective(self, y: Array) -> Objective:
        check_domain(self.loss, y)
        if self.loss != "quantile":
            return Objective(Loss(self.loss) if callable(self.loss) else self.loss)
        if self.quantile is None:
            raise ValueError("loss='quantile' needs a quantile between 0 and 1, such as 0.9.")
        return Objective("quantile", parameter=float(self.quantile))

    def _linked(self, scores: Array) -> Array:
        return means_from_logs(scores[:, 0]) if self.loss in ("poisson", "gamma") else scores[:, 0]

    def predict(self, X: Data) -> Array:
        """Each row's value.

        Parameters
        ----------
        X : array, sparse matrix or frame of shape (m, n_features_in_)

        Returns
        -------
        ndarray of shape (m,)
        """
        return self._linked(self._scores(X))

    def staged_predict(self, X: Data) -> Iterator[Array]:
        """Yield `predict` as it stood after each round."""
        yield from map(self._linked, self._staged_scores(X))
