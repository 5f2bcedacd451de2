"""Linear classification by stochastic gradient descent."""

from typing import Any, ClassVar, Self

import numpy as np
from sklearn.utils.metaestimators import available_if

from fastml._core.estimator import fitting
from fastml._core.inputs.arrays import Array, Data, Matrix
from fastml._core.inputs.class_weights import CLASS_WEIGHT, weight_of_classes
from fastml._core.inputs.targets import as_vector, as_weights, positions_among, stated_classes
from fastml._core.maths.losses import CLASSIFICATION_LOSSES, REGRESSION_LOSSES
from fastml._core.maths.user_losses import LossFunction
from fastml._core.rules import FUNCTION, N_JOBS, ParameterError, Rule, one_of
from fastml.linear_model._base import LinearClassifier
from fastml.linear_model._descent_inputs import Rows
from fastml.linear_model._sgd.base import StochasticModel


def _has_probabilities(model: "SGDClassifier") -> bool:
    if model.loss not in ("log_loss", "modified_huber"):
        raise AttributeError(
            f"probability estimates are not available for loss={model.loss!r}. "
            "Use 'log_loss' or 'modified_huber'."
        )
    return True


class SGDClassifier(LinearClassifier, StochasticModel):
    """Minimise the mean loss plus a penalty, with a step for each row.

    More than two classes get a model each, against the rest. They are trained together, on one
    order of the rows, and each stops by itself.

    Parameters
    ----------
    loss : str or function, default="hinge"
        "hinge", "log_loss", "modified_huber", "squared_hinge", "perceptron", or a loss or function
        of `SGDRegressor`. The targets that a loss sees are -1 and 1.
    penalty, alpha, l1_ratio, fit_intercept, max_iter, tol, shuffle, verbose, epsilon, random_state
        As for `SGDRegressor`.
    n_jobs : int, optional
        The most threads to share the classes among. None is fastml's own count.
    learning_rate : str, default="optimal"
        As for `SGDRegressor`. "pa1" and "pa2" go with "hinge".
    eta0 : float, default=0.01
    power_t : float, default=0.5
    early_stopping : bool, default=False
        Whether `tol` applies to each model's accuracy on held-out rows, which have every class in
        proportion.
    class_weight : dict or "balanced", optional
        Scales the steps of each class's rows: with more than two classes, in its own model alone.
    validation_fraction, n_iter_no_change, warm_start, average
        As for `SGDRegressor`.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
    coef_ : ndarray of shape (1, n_features_in_), or (n_classes, n_features_in_) for more than two
    intercept_ : ndarray of shape (1,) or (n_classes,)
    n_iter_, t_, cost_history_, n_features_in_, feature_names_in_
        As for `SGDRegressor`. The epochs are those of the last model to stop, and the costs are
        summed over the models.

    Examples
    --------
    >>> from fastml.linear_model import SGDClassifier
    >>> model = SGDClassifier(random_state=0).fit([[-2], [-1], [1], [2]], ["a", "a", "b", "b"])
    >>> model.predict([[-3], [3]]).tolist()
    ['a', 'b']
    """

    _rules: ClassVar[dict[str, Rule]] = StochasticModel._rules | {
        "loss": one_of(*CLASSIFICATION_LOSSES, *REGRESSION_LOSSES) | FUNCTION,
        "n_jobs": N_JOBS,
        "class_weight": CLASS_WEIGHT,
    }
    _aggressive_loss = "hinge"

    def __init__(
        self,
        loss: str | LossFunction = "hinge",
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
        n_jobs: int | None = None,
        random_state: int | np.random.RandomState | None = None,
        learning_rate: str = "optimal",
        eta0: float = 0.01,
        power_t: float = 0.5,
        early_stopping: bool = False,
        validation_fraction: float = 0.1,
        n_iter_no_change: int = 5,
        class_weight: Any = None,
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
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.learning_rate = learning_rate
        self.eta0 = eta0
        self.power_t = power_t
        self.early_stopping = early_stopping
        self.validation_fraction = validation_fraction
        self.n_iter_no_change = n_iter_no_change
        self.class_weight = class_weight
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
        """Run epochs until each model's cost stops falling.

        Parameters
        ----------
        X : array, sparse matrix or frame of shape (n, d)
        y : array of shape (n,)
        coef_init, intercept_init : arrays shaped as ``coef_`` and ``intercept_``, optional
        sample_weight : array of shape (n,), optional
            Scales each row's step. A row of weight zero is as if absent.

        Returns
        -------
        self
        """
        X = self._begin(X, coef_init, intercept_init)
        rows, class_weights = self._weigh(X, self._read_classes(y, X.shape[0]), sample_weight)
        self._train(rows, y, class_weights, partial=False)
        return self

    @fitting
    def partial_fit(
        self, X: Data, y: Data, classes: Data = None, sample_weight: Data = None
    ) -> Self:
        """Run one epoch on these rows, going on from the last call's weights and rate.

        Parameters
        ----------
        X : array, sparse matrix or frame of shape (n, d)
        y : array of shape (n,)
        classes : array of shape (n_classes,)
            Every label that any call will bring. Needed in the first call.
        sample_weight : array of shape (n,), optional

        Returns
        -------
        self
        """
        if isinstance(self.class_weight, str) and not self.__sklearn_is_fitted__():
            raise ParameterError(
                "class_weight 'balanced' is not supported for partial_fit, where one batch may not "
                "be typical. Pass a dict, such as sklearn.utils.compute_class_weight can fill."
            )
        classes = stated_classes(classes, getattr(self, "classes_", None))
        X = self._next_batch(X)
        if not hasattr(self, "classes_"):
            self._read_classes(classes, len(classes))
        codes = positions_among(self.classes_, as_vector(y, X.shape[0]))
        rows, class_weights = self._weigh(X, codes, sample_weight)
        self._train(rows, y, class_weights, partial=True)
        return self

    def _weigh(self, X: Matrix, codes: Array, sample_weight: Data) -> tuple[Rows, Array]:
        weights = as_weights(sample_weight, len(codes))
        # As in scikit-learn, "balanced" counts the rows, and not their weights.
        counted = None if weights is None else weights > 0
        class_weights = weight_of_classes(self.class_weight, self.classes_, codes, counted)
        return Rows(X, codes.astype(np.float64), weights), class_weights

    @available_if(_has_probabilities)
    def predict_proba(self, X: Data) -> Array:
        """Each class's probability, for the losses "log_loss" and "modified_huber".

        A model's own estimate is the sigmoid of its score, or for "modified_huber" is
        ``(clip(score, -1, 1) + 1) / 2``. They are scaled to sum to 1.

        Parameters
        ----------
        X : array, sparse matrix or frame of shape (m, n_features_in_)

        Returns
        -------
        ndarray of shape (m, n_classes)
        """
        if self.loss == "log_loss":
            return self._probabilities(X, one_vs_rest=True)
        scores = self._scores(X)
        shares = np.concatenate((-scores, scores), axis=1) if scores.shape[1] == 1 else scores
        np.clip(shares, -1, 1, out=shares)
        shares += 1
        totals = np.einsum("mk->m", shares)
        unclaimed = totals == 0
        shares[unclaimed], totals[unclaimed] = 1, shares.shape[1]
        return np.divide(shares, totals[:, None], out=shares)

    @available_if(_has_probabilities)
    def predict_log_proba(self, X: Data) -> Array:
        """The logarithm of `predict_proba`.

        Parameters
        ----------
        X : array, sparse matrix or frame of shape (m, n_features_in_)

        Returns
        -------
        ndarray of shape (m, n_classes)
        """
        if self.loss == "log_loss":
            return self._probabilities(X, one_vs_rest=True, log=True)
        with np.errstate(divide="ignore"):
            return np.log(self.predict_proba(X))
