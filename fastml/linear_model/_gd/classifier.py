"""Logistic and softmax regression by gradient descent."""

from typing import Any, ClassVar, Literal, Self

import numpy as np
from sklearn.utils.metaestimators import available_if

from fastml._core.estimator import fitting
from fastml._core.inputs.arrays import Array, Data, as_floats, precision_of
from fastml._core.inputs.class_weights import CLASS_WEIGHT, weight_of_rows
from fastml._core.inputs.targets import as_weights
from fastml._core.maths.user_losses import LossFunction
from fastml._core.rules import FUNCTION, Rule, one_of
from fastml.linear_model._base import LinearClassifier
from fastml.linear_model._descent_inputs import Rows
from fastml.linear_model._gd.base import DescentModel


def _uses_log_loss(model: "GDClassifier") -> bool:
    return model.loss == "log_loss"


class GDClassifier(LinearClassifier, DescentModel):
    """Batch, mini-batch or stochastic gradient descent on the log loss, from zero weights.

    Over m rows the cost is ``mean log loss + alpha * |w|^2 / 2m``, so `alpha` is
    `LogisticRegression`'s ``1 / C``. More than two classes share a softmax.

    Parameters
    ----------
    learning_rate, batch_size, alpha, max_iter, tol, random_state, fit_intercept, verbose
        As for `GDRegressor`.
    loss : "log_loss" or function, default="log_loss"
        A function, as for `GDRegressor`, serves two classes, whose targets are -1 and 1. It gives
        no probabilities.
    class_weight : dict or "balanced", optional
        Multiplies the weight of each class's rows.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
    coef_ : ndarray of shape (1, n_features_in_), or (n_classes, n_features_in_) for more than two
    intercept_ : ndarray of shape (1,) or (n_classes,)
    n_iter_, cost_history_, n_features_in_, feature_names_in_
        As for `GDRegressor`.

    Examples
    --------
    >>> from fastml.linear_model import GDClassifier
    >>> model = GDClassifier().fit([[1e6]] * 4 + [[3e6]] * 4, [0, 0, 0, 1, 0, 1, 1, 1])
    >>> model.predict_proba([[1e6]]).round(2)
    array([[0.75, 0.25]])
    """

    _rules: ClassVar[dict[str, Rule]] = DescentModel._rules | {
        "loss": one_of("log_loss") | FUNCTION,
        "class_weight": CLASS_WEIGHT,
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
        loss: str | LossFunction = "log_loss",
        fit_intercept: bool = True,
        verbose: int = 0,
        class_weight: Any = None,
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
        self.class_weight = class_weight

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
        codes = self._read_classes(y, X.shape[0])
        weights = as_weights(sample_weight, len(codes))
        weights = weight_of_rows(self.class_weight, self.classes_, codes, weights)
        outputs = len(self.classes_) if len(self.classes_) > 2 else 1
        if outputs > 1 and not _uses_log_loss(self):
            raise ValueError(
                f"A loss function serves two classes, and y has {outputs}. Use SGDClassifier, or "
                "wrap this model in sklearn.multiclass.OneVsRestClassifier."
            )
        targets = codes.astype(np.float64) if outputs > 1 else 2.0 * codes - 1
        rows = Rows(as_floats(X, whole=True), targets, weights)
        self._descend(rows, y, outputs, (coef_init, intercept_init), precision_of(X))
        return self

    @available_if(_uses_log_loss)
    def predict_proba(self, X: Data) -> Array:
        """Each class's probability.

        Parameters
        ----------
        X : array, sparse matrix or frame of shape (m, n_features_in_)

        Returns
        -------
        ndarray of shape (m, n_classes)
        """
        return self._probabilities(X)

    @available_if(_uses_log_loss)
    def predict_log_proba(self, X: Data) -> Array:
        """The logarithm of `predict_proba`, which stays finite where that is rounded to zero.

        Parameters
        ----------
        X : array, sparse matrix or frame of shape (m, n_features_in_)

        Returns
        -------
        ndarray of shape (m, n_classes)
        """
        return self._probabilities(X, log=True)
