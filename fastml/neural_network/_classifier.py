"""The multi-layer perceptron for classes."""

from typing import Any, Self

import numpy as np
from scipy import sparse, special
from sklearn.utils import Tags
from sklearn.utils.metaestimators import available_if

from fastml._core.estimator import fitting
from fastml._core.inputs.arrays import Array, Data
from fastml._core.inputs.targets import (
    as_targets,
    as_values,
    encode_classes,
    flatten_column,
    positions_among,
    stated_classes,
)
from fastml._core.scoring import Classifier
from fastml.neural_network._base import Perceptron, is_stochastic
from fastml.nn import softmax


class MLPClassifier(Classifier, Perceptron):
    """Dense layers that are trained on the log loss, of one label or of several yes-or-no ones.

    Parameters
    ----------
    hidden_layer_sizes : sequence of int, default=(100,)
    activation : {"relu", "tanh", "logistic", "identity"}, default="relu"
    solver : {"adam", "sgd", "lbfgs"}, default="adam"
        "lbfgs" uses all rows for each step, which suits small data sets.
    alpha : float, default=0.0001
        Half of this, times the sum of the squared `coefs_`, is added to a batch's summed loss.
    batch_size : int or "auto", default="auto"
        "auto" is 200.
    learning_rate : {"constant", "invscaling", "adaptive"}, default="constant"
        For "sgd". "invscaling" divides the first rate by ``(t_ + 1) ** power_t`` after each
        epoch. "adaptive" divides the rate by 5 at each plateau, and stops once it is at 1e-6.
    learning_rate_init : float, default=0.001
    power_t : float, default=0.5
    max_iter : int, default=200
        The most epochs, or steps of "lbfgs".
    shuffle : bool, default=True
    random_state : int or RandomState, default=None
    tol : float, default=1e-4
        The least gain that counts as progress. For "lbfgs", the largest gradient to stop at.
    verbose : bool, default=False
    warm_start : bool, default=False
        Whether `fit` goes on from the present weights.
    momentum : float, default=0.9
    nesterovs_momentum : bool, default=True
        Both are for "sgd".
    early_stopping : bool, default=False
        Whether to judge epochs by the score of held-out rows, and keep the best one's weights.
    validation_fraction : float, default=0.1
    beta_1, beta_2, epsilon : float, default=0.9, 0.999 and 1e-8
        For "adam".
    n_iter_no_change : int, default=10
        More epochs than this without progress are a plateau, which ends the fit.
    max_fun : int, default=15000
        "lbfgs" takes no new step after this many passes over the rows.

    Attributes
    ----------
    classes_ : ndarray
    coefs_, intercepts_ : list of float32 ndarray
        Each layer's matrix, of shape (inputs, units), and its biases.
    loss_, best_loss_ : float
        The last and the lowest penalised loss. The lowest is None with `early_stopping`.
    loss_curve_ : list of float
        The loss of each epoch.
    cost_history_ : ndarray
        The loss of each of the last call's epochs, or steps of "lbfgs".
    validation_scores_, best_validation_score_ : list of float, and float
        None without `early_stopping`.
    n_iter_, t_ : int
        The last call's iterations, and the rows that all epochs have seen.
    n_layers_, n_outputs_ : int
    out_activation_ : str

    Examples
    --------
    >>> from fastml.neural_network import MLPClassifier
    >>> X, y = [[0, 0], [0, 1], [1, 0], [1, 1]], ["same", "other", "other", "same"]
    >>> MLPClassifier(solver="lbfgs", random_state=0).fit(X, y).predict(X).tolist()
    ['same', 'other', 'other', 'same']
    """

    loss = "log_loss"
    classes_: Array

    def __init__(
        self,
        hidden_layer_sizes: Any = (100,),
        activation: str = "relu",
        *,
        solver: str = "adam",
        alpha: float = 0.0001,
        batch_size: int | str = "auto",
        learning_rate: str = "constant",
        learning_rate_init: float = 0.001,
        power_t: float = 0.5,
        max_iter: int = 200,
        shuffle: bool = True,
        random_state: Any = None,
        tol: float = 1e-4,
        verbose: bool | int = False,
        warm_start: bool = False,
        momentum: float = 0.9,
        nesterovs_momentum: bool = True,
        early_stopping: bool = False,
        validation_fraction: float = 0.1,
        beta_1: float = 0.9,
        beta_2: float = 0.999,
        epsilon: float = 1e-8,
        n_iter_no_change: int = 10,
        max_fun: int = 15000,
    ) -> None:
        self._keep_parameters(locals())

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = True
        return tags

    @available_if(is_stochastic)
    @fitting
    def partial_fit(
        self, X: Data, y: Data, sample_weight: Data = None, classes: Data = None
    ) -> Self:
        """Train for one epoch on these rows. The first call must name all of the `classes`."""
        stated = stated_classes(classes, getattr(self, "classes_", None))
        return self._one_epoch(X, y, sample_weight, classes=stated)

    def _targets(self, y: Data, count: int, resumed: bool, **stated: Any) -> Array:
        y = flatten_column(as_targets(y.toarray() if sparse.issparse(y) else y, count))
        if y.ndim == 2:
            classes, targets = np.arange(y.shape[1]), as_values(y)
            if not ((targets == 0) | (targets == 1)).all():
                raise ValueError("A y of several columns must hold only 0 and 1, for each label.")
        elif stated:
            classes, targets = stated["classes"], positions_among(stated["classes"], y)
        else:
            classes, targets = encode_classes(y)
        if len(classes) < 2:
            raise ValueError(f"y has only one class, {classes[0]}. It needs at least two.")
        activation = "softmax" if y.ndim == 1 and len(classes) > 2 else "logistic"
        if resumed and not (
            np.array_equal(classes, self.classes_) and activation == self.out_activation_
        ):
            raise ValueError(
                f"y must have the classes of the earlier fit, {self.classes_}, in the same form. "
                f"Got {classes}. To start again, call fit with warm_start=False."
            )
        self.classes_, self.out_activation_ = classes, activation
        self.n_outputs_ = 1 if y.ndim == 1 and len(classes) == 2 else len(classes)
        return np.ascontiguousarray(targets, np.float32).reshape(count, -1)

    def _decide(self, scores: Array) -> Array:
        """In the form of the targets."""
        return scores.argmax(axis=1)[:, None] if self.out_activation_ == "softmax" else scores > 0

    def _score(self, scores: Array, targets: Array, weights: Array | None) -> float:
        return float(np.average((self._decide(scores) == targets).all(axis=1), weights=weights))

    def predict(self, X: Data) -> Array:
        """Each row's likeliest class, or with several labels a 0 or 1 for each."""
        decided = self._decide(self._scores(X)[0]).astype(np.intp, copy=False)
        return decided if decided.shape[1] > 1 else self.classes_.take(decided[:, 0])

    def _logits(self, X: Data) -> Array:
        scores, dtype = self._scores(X)
        return scores * np.array([-1, 1], dtype) if self.n_outputs_ == 1 else scores.astype(dtype)

    def _probabilities(self, logits: Array) -> Array:
        return softmax(logits) if self.out_activation_ == "softmax" else special.expit(logits)

    def predict_proba(self, X: Data) -> Array:
        """The probability of each of `classes_`, of shape (m, n_classes)."""
        return self._probabilities(self._logits(X))

    def predict_log_proba(self, X: Data) -> Array:
        """The logarithm of `predict_proba`, which stays finite where that rounds to 0."""
        logits = self._logits(X)
        chances = self._probabilities(logits)
        if self.out_activation_ == "softmax":
            logits -= logits.max(axis=1, keepdims=True) - np.log(chances.max(axis=1, keepdims=True))
        # Where a probability is too small to hold, what is left of the logit is its logarithm.
        return np.log(chances, out=logits, where=chances > np.finfo(chances.dtype).tiny)
