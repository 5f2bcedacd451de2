"""Linear regression by stochastic gradient descent."""

from typing import ClassVar, Self

import numpy as np

from fastml._core.estimator import fitting
from fastml._core.inputs.arrays import Data
from fastml._core.maths.losses import REGRESSION_LOSSES
from fastml._core.maths.user_losses import LossFunction
from fastml._core.rules import FUNCTION, Rule, one_of
from fastml.linear_model._base import LinearRegressor
from fastml.linear_model._descent_inputs import regression_rows
from fastml.linear_model._sgd.base import StochasticModel


class SGDRegressor(LinearRegressor, StochasticModel):
    """Minimise the mean loss plus a penalty, with a step for each row.

    The steps suit standardised columns. A step on sparse X costs the row's stored values alone.

    Parameters
    ----------
    loss : str or function, default="squared_error"
        "squared_error", "huber", "epsilon_insensitive" or "squared_epsilon_insensitive". A function
        ``loss(y, score)`` returns the value, or the value and its derivative in the score. It is
        compiled with Numba.
    penalty : "l2", "l1", "elasticnet" or None, default="l2"
        Half the squared norm of the weights, the sum of their sizes, or a mixture.
    alpha : float, default=0.0001
        The penalty's weight.
    l1_ratio : float or None, default=0.15
        The L1 share of "elasticnet".
    fit_intercept : bool, default=True
    max_iter : int, default=1000
        The most epochs of `fit`.
    tol : float or None, default=0.001
        Stop after `n_iter_no_change` epochs in a row that do not beat the best cost by this much.
        None runs every epoch.
    shuffle : bool, default=True
        Whether each epoch takes the rows in a new random order.
    verbose : int, default=0
        If non-zero, print the cost of each epoch.
    epsilon : float, default=0.1
        The error at which "huber" turns linear, or below which the insensitive losses are zero.
    random_state : int or RandomState, optional
    learning_rate : str, default="invscaling"
        The rate of step t. "constant" is `eta0`; "invscaling" is ``eta0 / t ** power_t``; "optimal"
        is ``1 / (alpha * (t + t0))``. "adaptive" starts at `eta0`, and is divided by 5 where the
        fit would stop, until it is below 1e-6. "pa1" and "pa2" are the passive-aggressive rules
        for "epsilon_insensitive", with `eta0` as their C.
    eta0 : float, default=0.01
    power_t : float, default=0.25
    early_stopping : bool, default=False
        Whether `tol` applies to R² on held-out rows, in place of the training cost.
    validation_fraction : float, default=0.1
        The share of the rows to hold out.
    n_iter_no_change : int, default=5
    warm_start : bool, default=False
        Whether `fit` starts from the last weights. The schedule starts again either way.
    average : bool or int, default=False
        Whether the model is the mean of the weights after each step. An integer is the first step
        that counts.

    Attributes
    ----------
    coef_ : ndarray of shape (n_features_in_,)
    intercept_ : ndarray of shape (1,)
    n_iter_ : int
    t_ : float
        One more than the number of rows in all the epochs so far.
    cost_history_ : ndarray of shape (n_iter_,)
        Each epoch's mean, over its steps, of the row's weighted loss plus the penalty.
    n_features_in_ : int
    feature_names_in_ : ndarray of shape (n_features_in_,)
        Only after a fit on a frame with text column names.

    Examples
    --------
    >>> from fastml.linear_model import SGDRegressor
    >>> model = SGDRegressor(eta0=0.1, tol=None).fit([[-1], [0], [1]], [1, 3, 5])
    >>> model.predict([[2]]).round(2)
    array([7.])
    """

    _rules: ClassVar[dict[str, Rule]] = StochasticModel._rules | {
        "loss": one_of(*REGRESSION_LOSSES) | FUNCTION
    }
    _one_output = True
    _aggressive_loss = "epsilon_insensitive"

    def __init__(
        self,
        loss: str | LossFunction = "squared_error",
        *,
        penalty: str | None = "l2",
        alpha: float = 0.0001,
        l1_ratio: float | None = 0.15,
        fit_intercept: bool = True,
        max_iter: int = 1000,
        tol: float | None = 0.001,
        shuffle: bool = True,
        verbose: int = 0,
        epsilon: float = 0.1,
        random_state: int | np.random.RandomState | None = None,
        learning_rate: str = "invscaling",
        eta0: float = 0.01,
        power_t: float = 0.25,
        early_stopping: bool = False,
        validation_fraction: float = 0.1,
        n_iter_no_change: int = 5,
        warm_start: bool = False,
        average: bool | int = False,
    ) -> None:
        self.loss = loss
        self.penalty = penalty
        self.alpha = alpha
        self.l1_ratio = l1_ratio
        self.fit_intercept = fit_intercept
        self.max_iter = max_iter
        self.tol = tol
        self.shuffle = shuffle
        self.verbose = verbose
        self.epsilon = epsilon
        self.random_state = random_state
        self.learning_rate = learning_rate
        self.eta0 = eta0
        self.power_t = power_t
        self.early_stopping = early_stopping
        self.validation_fraction = validation_fraction
        self.n_iter_no_change = n_iter_no_change
        self.warm_start = warm_start
        self.average = average

    @fitting
    def fit(
        self,
        X: Data,
        y: Data,
        coef_init: Data = None,
        intercept_init: Data = None,
        sample_weight: Data = None,
    ) -> Self:
        """Run epochs until the cost stops falling.

        Parameters
        ----------
        X : array, sparse matrix or frame of shape (n, d)
        y : array of shape (n,)
        coef_init : array of shape (d,), optional
        intercept_init : float, optional
        sample_weight : array of shape (n,), optional
            Scales each row's step. A row of weight zero is as if absent.

        Returns
        -------
        self
        """
        X = self._begin(X, coef_init, intercept_init)
        self._train(regression_rows(X, y, sample_weight), y, None, partial=False)
        return self

    @fitting
    def partial_fit(self, X: Data, y: Data, sample_weight: Data = None) -> Self:
        """Run one epoch on these rows, going on from the last call's weights and rate.

        Parameters
        ----------
        X : array, sparse matrix or frame of shape (n, d)
        y : array of shape (n,)
        sample_weight : array of shape (n,), optional

        Returns
        -------
        self
        """
        self._train(regression_rows(self._next_batch(X), y, sample_weight), y, None, partial=True)
        return self
