"""Histogram gradient boosting of class probabilities."""

from collections.abc import Iterator
from typing import Any, ClassVar

import numpy as np
from sklearn.utils.metaestimators import available_if

from fastml._core.inputs.arrays import Array, Data
from fastml._core.inputs.class_weights import CLASS_WEIGHT, weight_of_rows
from fastml._core.maths.losses import Loss
from fastml._core.maths.user_losses import LossFunction
from fastml._core.rules import Rule, one_of
from fastml._core.scoring import Classifier
from fastml.ensemble._boosting.engine.objective import Objective
from fastml.ensemble._boosting.hist.base import USER_LOSS, HistModel
from fastml.ensemble._scores import chances, flat, likeliest


class HistGradientBoostingClassifier(Classifier, HistModel):
    """Boosted trees of the log-odds of two classes, or of a score for each of more.

    Parameters
    ----------
    loss : "log_loss" or function, default="log_loss"
        A function, as for `HistGradientBoostingRegressor`, serves two classes, whose targets are
        -1 and 1. It gives no probabilities.
    class_weight : dict or "balanced", optional
        Multiplies the weight of each class's rows.
    learning_rate, max_iter, max_leaf_nodes, max_depth, min_samples_leaf, l2_regularization, \
max_features, max_bins, categorical_features, monotonic_cst, interaction_cst, warm_start, \
early_stopping, scoring, validation_fraction, n_iter_no_change, tol, verbose, random_state, \
l1_regularization, subsample, colsample_bytree, grow_policy
        As for `HistGradientBoostingRegressor`. Monotonic constraints need two classes.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
    n_trees_per_iteration_ : int
        1 for two classes, and otherwise their number.
    n_iter_, do_early_stopping_, train_score_, validation_score_, is_categorical_, \
feature_importances_, n_features_in_, feature_names_in_
        As for `HistGradientBoostingRegressor`.

    Examples
    --------
    >>> from fastml.ensemble import HistGradientBoostingClassifier
    >>> X, y = [[0], [1], [float("nan")]] * 20, ["ash", "ash", "oak"] * 20
    >>> HistGradientBoostingClassifier().fit(X, y).predict([[1], [float("nan")]]).tolist()
    ['ash', 'oak']
    """

    _rules: ClassVar[dict[str, Rule]] = HistModel._rules | {
        "loss": one_of("log_loss") | USER_LOSS,
        "class_weight": CLASS_WEIGHT,
    }

    def __init__(
        self,
        loss: str | LossFunction = "log_loss",
        *,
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
        class_weight: Any = None,
        l1_regularization: float = 0.0,
        subsample: float = 1.0,
        colsample_bytree: float = 1.0,
        grow_policy: str = "lossguide",
    ) -> None:
        self._keep(locals())

    def _targets(self, y: Array, known: bool) -> Array:
        codes = self._match_classes(y) if known else self._learn_classes(y)
        if not callable(self.loss):
            return codes
        if len(self.classes_) > 2:
            raise ValueError("A function as the loss serves only two classes. Use 'log_loss'.")
        return 2 * codes.astype(np.int8) - 1

    def _codes(self, targets: Array) -> Array:
        return targets.clip(0) if callable(self.loss) else targets

    def _labels(self, targets: Array) -> Array:
        return self.classes_.take(self._codes(targets))

    def _weigh(self, targets: Array, weights: Array | None) -> Array | None:
        return weight_of_rows(self.class_weight, self.classes_, self._codes(targets), weights)

    def _objective(self, y: Array) -> Objective:
        if len(self.classes_) > 2:
            return Objective("softmax", len(self.classes_))
        return Objective(Loss(self.loss) if callable(self.loss) else "logistic")

    def _has_probabilities(self) -> bool:
        return not callable(self.loss)

    def decision_function(self, X: Data) -> Array:
        """Each row's raw scores.

        Parameters
        ----------
        X : array, sparse matrix or frame of shape (m, n_features_in_)

        Returns
        -------
        ndarray of shape (m,) for two classes, and otherwise (m, n_classes)
        """
        return flat(self._scores(X))

    @available_if(_has_probabilities)
    def predict_proba(self, X: Data) -> Array:
        """Each class's probability: the sigmoid of the score, or the softmax of the scores.

        Parameters
        ----------
        X : array, sparse matrix or frame of shape (m, n_features_in_)

        Returns
        -------
        ndarray of shape (m, n_classes)
        """
        return chances(self._scores(X))

    def predict(self, X: Data) -> Array:
        """The class with the highest score.

        Parameters
        ----------
        X : array, sparse matrix or frame of shape (m, n_features_in_)

        Returns
        -------
        ndarray of shape (m,)
        """
        scores = self._scores(X)
        return likeliest(self.classes_, scores)

    def staged_decision_function(self, X: Data) -> Iterator[Array]:
        """Yield `decision_function` as it stood after each round."""
        yield from map(flat, self._staged_scores(X))

    @available_if(_has_probabilities)
    def staged_predict_proba(self, X: Data) -> Iterator[Array]:
        """Yield `predict_proba` as it stood after each round."""
        yield from map(chances, self._staged_scores(X))

    def staged_predict(self, X: Data) -> Iterator[Array]:
        """Yield `predict` as it stood after each round."""
        for scores in self._staged_scores(X):
            yield likeliest(self.classes_, scores)
