"""Linear regression by gradient descent."""

from typing import ClassVar, Literal, Self

import numpy as np

from fastml._core.estimator import fitting
from fastml._core.inputs.arrays import Data, as_floats, precision_of
from fastml._core.maths.columns import column_moments
from fastml._core.maths.user_losses import LossFunction
from fastml._core.rules import FUNCTION, Rule, one_of
from fastml.linear_model._base import LinearRegressor
from fastml.linear_model._descent_inputs import regression_rows
from fastml.linear_model._gd.base import DescentModel


class GDRegressor(LinearRegressor, DescentModel):
    """Batch, mini-batch or stochastic gradient descent on the squared error, from zero weights.

    Over m rows the cost is ``(sum of squared errors + alpha * |w|^2) / 2m``. The intercept is not
    penalised.

    Parameters
    ----------
    learning_rate : float or "auto", default="auto"
        A number gives the textbook step: this times the gradient. "auto" needs no scaling of the
        data: it steps as if the columns were standardised, and never lets the cost rise.
    batch_size : int, optional
        The rows in each step: None is all of them, and 1 is stochastic descent. An iteration is
        one pass over the rows, which are shuffled for each.
    alpha : float, default=0.0
        The weight of the L2 penalty, on the scale of `Ridge`'s.
    max_iter : int, default=1000
    tol : float or None, default=1e-6
        Stop when the cost falls by no more than this; with batches, five times in a row. None runs
        every iteration. "auto" multiplies it by the variance of y if that is below 1, or if there
        are batches.
    random_state : int or RandomState, optional
    loss : "squared_error" or function, default="squared_error"
        ``loss(y, score)`` stands in for half the squared error. It returns the value, or the value
        and its derivative in the score, and is compiled with Numba.
    fit_intercept : bool, default=True
    verbose : int, default=0
        If non-zero, print the cost of each iteration.

    Attributes
    ----------
    coef_ : ndarray of shape (n_features_in_,)
    intercept_ : float
    n_iter_ : int
    cost_history_ : ndarray of shape (n_iter_,)
        The cost over all the rows after each iteration.
    n_features_in_ : int
    feature_names_in_ : ndarray of shape (n_features_in_,)
        Only after a fit on a frame with text column names.

    Examples
    --------
    >>> from fastml.linear_model import GDRegressor
    >>> model = GDRegressor().fit([[1000], [2000], [3000]], [300, 500, 700])
    >>> model.predict([[1200]]).round(2)
    array([340.])
    """

    _rules: ClassVar[dict[str, Rule]] = DescentModel._rules | {
        "loss": one_of("squared_error") | FUNCTION
    }

    def __init__(
        self,
        learning_rate: float | Literal["auto"] = "auto",
        batch_size: int | None = None,
        alpha: float = 0.0,
        max_iter: int = 1000,
        tol: float | None = 1e-6,
        random_state: int | np.random.RandomState | None = None,
        *,
        loss: str | LossFunction = "squared_error",
        fit_intercept: bool = True,
        verbose: int = 0,
    ) -> None:
        self.learning_rate = learning_rate
        self.batch_size = batch_size
        self.alpha = alpha
        self.max_iter = max_iter
        self.tol = tol
        self.random_state = random_state
        self.loss = loss
        self.fit_intercept = fit_intercept
        self.verbose = verbose

    @fitting
    def fit(
        self,
        X: Data,
        y: Data,
        sample_weight: Data = None,
        *,
        coef_init: Data = None,
        intercept_init: Data = None,
    ) -> Self:
        """Descend until the cost settles. Raises a ValueError if the learning rate diverges.

        Parameters
        ----------
        X : array, sparse matrix or frame of shape (m, d)
        y : array of shape (m,)
        sample_weight : array of shape (m,), optional
            A row of weight 2 counts in the cost as two rows.
        coef_init, intercept_init : shaped as ``coef_`` and ``intercept_``, optional
            The start, in place of zeros.

        Returns
        -------
        self
        """
        X = self._start_fit(X)
        rows = regression_rows(as_floats(X, whole=True), y, sample_weight)
        variance = column_moments(rows.y[:, None], rows.weights).variance.item()
        self._descend(rows, y, 1, (coef_init, intercept_init), precision_of(X), variance or 1)
        return self
