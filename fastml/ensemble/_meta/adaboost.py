"""AdaBoostClassifier and AdaBoostRegressor."""

from collections import deque
from collections.abc import Iterator
from typing import Any, ClassVar

import numpy as np

from fastml._core.inputs.arrays import Array, Data, row_range
from fastml._core.inputs.targets import as_values, encode_classes
from fastml._core.rules import Rule, one_of
from fastml._core.runtime.memory import require_memory
from fastml._core.runtime.threads import threads_for
from fastml._core.scoring import Classifier, Regressor
from fastml._kernels.medians import fill_medians
from fastml.ensemble._meta.adaboost_base import AdaBoost
from fastml.ensemble._meta.trainers import answers_of
from fastml.ensemble._scores import chances, likeliest
from fastml.tree import DecisionTreeClassifier, DecisionTreeRegressor

# The predictions of single trees that are held at once.
_BLOCK_VALUES = 1 << 18


class AdaBoostClassifier(Classifier, AdaBoost):
    """A weighted vote of weak classifiers, each fitted mostly to the last one's mistakes (SAMME).

    Parameters
    ----------
    estimator : classifier, optional
        By default, a decision tree of one split.
    n_estimators : int, default=50
        The most members.
    learning_rate : float, default=1.0
        Multiplies each member's weight, and so the change in the rows' weights.
    random_state : int or RandomState, optional
    resample : bool, default=False
        Fit each member to rows drawn in proportion to their weights, and not to the weights. It
        serves any classifier. A member no better than chance is dropped, and the fit goes on.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes_,)
    n_classes_ : int
    estimator_ : estimator
    estimators_ : list of estimators
    estimator_weights_, estimator_errors_ : ndarray of shape (n_estimators,)
        Each member's weight and weighted error, followed by 0 and 1 if there are fewer members.
    feature_importances_ : ndarray of shape (n_features_in_,)
        If the members have them.
    n_features_in_ : int
    feature_names_in_ : ndarray of shape (n_features_in_,)
        Only after a fit on a frame with text column names.

    Examples
    --------
    >>> from fastml.ensemble import AdaBoostClassifier
    >>> X = [[0], [1], [2]]
    >>> AdaBoostClassifier(n_estimators=3).fit(X, ["ash", "oak", "ash"]).predict(X).tolist()
    ['ash', 'oak', 'ash']
    """

    def __init__(
        self,
        estimator: Any = None,
        *,
        n_estimators: int = 50,
        learning_rate: float = 1.0,
        random_state: int | np.random.RandomState | None = None,
        resample: bool = False,
    ) -> None:
        self.estimator = estimator
        self.n_estimators = n_estimators
        self.learning_rate = learning_rate
        self.random_state = random_state
        self.resample = resample

    def _default(self) -> Any:
        return DecisionTreeClassifier(max_depth=1)

    def _read_targets(self, y: Array) -> tuple[Array, Array]:
        self.classes_, codes = encode_classes(y)
        self.n_classes_ = len(self.classes_)
        return y, codes

    def _losses(self, answers: Array, truth: Array, weights: Array) -> Array:
        return (answers != truth).astype(np.float64)

    def _chance_odds(self) -> float:
        return self.n_classes_ - 1

    def _settle(self, useless: Any) -> None:
        raise ValueError(
            f"{type(useless).__name__} is no better than random on this data, so it cannot be "
            "boosted. Use a stronger estimator, such as a deeper tree."
        )

    def _votes(self, codes: Array, say: float) -> Array:
        """What a member that picks these classes adds to the scores."""
        if self.n_classes_ <= 2:
            return np.where(codes[:, None], 2 * say, -2 * say) * (self.n_classes_ - 1)
        picked = codes[:, None] == np.arange(self.n_classes_)
        return np.where(picked, say, -say / (self.n_classes_ - 1))

    def _leaf_values(self) -> Iterator[Array]:
        for member, say in zip(self, self._says() / self._says().sum(), strict=True):
            yield self._votes(member.tree_.trees.value.argmax(axis=1), say)

    def _staged_scores(self, X: Data) -> Iterator[Array]:
        forest, total, says = self._forest(), None, self._says()
        X = self._read(X) if forest is None else self._read_table(X)
        for t, share in enumerate(np.cumsum(says) / says.sum()):
            if forest is None:
                votes = self._votes(answers_of(self[t], X, self.classes_), says[t] / says.sum())
                total = votes if total is None else total + votes
            else:
                total = forest[t].sums(X, total)
            yield total / share

    def _scores(self, X: Data) -> Array:
        if (forest := self._forest()) is not None:
            return forest.sums(self._read_table(X))
        return deque(self._staged_scores(X), maxlen=1)[0]

    def _decision(self, scores: Array) -> Array:
        return scores[:, 0] if self.n_classes_ == 2 else scores

    def _probabilities(self, scores: Array) -> Array:
        if self.n_classes_ == 1:
            return np.ones_like(scores)
        return chances(scores / (self.n_classes_ - 1))

    def decision_function(self, X: Data) -> Array:
        """The members' weighted mean vote: (m,) for two classes, and otherwise (m, n_classes_)."""
        return self._decision(self._scores(X))

    def predict(self, X: Data) -> Array:
        """The class with the most weight of votes."""
        scores = self._scores(X)
        return likeliest(self.classes_, scores)

    def predict_proba(self, X: Data) -> Array:
        """A softmax of the mean vote, which ranks the classes but is not calibrated."""
        return self._probabilities(self._scores(X))

    def predict_log_proba(self, X: Data) -> Array:
        """The logarithms of `predict_proba`."""
        return np.log(self.predict_proba(X))

    def staged_decision_function(self, X: Data) -> Iterator[Array]:
        """Yield `decision_function` as it stood after each member."""
        yield from map(self._decision, self._staged_scores(X))

    def staged_predict(self, X: Data) -> Iterator[Array]:
        """Yield `predict` as it stood after each member."""
        for scores in self._staged_scores(X):
            yield likeliest(self.classes_, scores)

    def staged_predict_proba(self, X: Data) -> Iterator[Array]:
        """Yield `predict_proba` as it stood after each member."""
        yield from map(self._probabilities, self._staged_scores(X))


def weighted_medians(values: Array, weights: Array) -> Array:
    """Of each column's first values, as many as there are weights."""
    out = np.empty(values.shape[1])
    fill_medians(values, weights, out, threads_for(4 * len(weights) * len(out)))
    return out


class AdaBoostRegressor(Regressor, AdaBoost):
    """A weighted median of regressors, each fitted mostly where the last erred (AdaBoost.R2).

    Parameters
    ----------
    estimator : regressor, optional
        By default, a decision tree of depth 3.
    n_estimators, learning_rate, random_state
        As for `AdaBoostClassifier`.
    loss : "linear", "square" or "exponential", default="linear"
        A row's loss, from its error as a share e of the largest: e, e² or 1 - exp(-e).
    resample : bool, default=True
        Fit each member to rows drawn in proportion to their weights, and not to the weights.

    Attributes
    ----------
    estimator_, estimators_, estimator_weights_, estimator_errors_, feature_importances_, \
n_features_in_, feature_names_in_
        As for `AdaBoostClassifier`.

    Examples
    --------
    >>> from fastml.ensemble import AdaBoostRegressor
    >>> AdaBoostRegressor(random_state=0).fit([[0], [1]] * 9, [5, 9] * 9).predict([[0], [3]])
    array([5., 9.])
    """

    _rules: ClassVar[dict[str, Rule]] = AdaBoost._rules | {
        "loss": one_of("linear", "square", "exponential")
    }

    def __init__(
        self,
        estimator: Any = None,
        *,
        n_estimators: int = 50,
        learning_rate: float = 1.0,
        loss: str = "linear",
        random_state: int | np.random.RandomState | None = None,
        resample: bool = True,
    ) -> None:
        self.estimator = estimator
        self.n_estimators = n_estimators
        self.learning_rate = learning_rate
        self.loss = loss
        self.random_state = random_state
        self.resample = resample

    def _default(self) -> Any:
        return DecisionTreeRegressor(max_depth=3)

    def _read_targets(self, y: Array) -> tuple[Array, Array]:
        values = as_values(y)
        return values, values

    def _losses(self, answers: Array, truth: Array, weights: Array) -> Array:
        errors = np.abs(answers - truth) * (weights > 0)
        errors /= errors.max() or 1
        if self.loss == "exponential":
            return -np.expm1(-errors)
        return errors * errors if self.loss == "square" else errors

    def _chance_odds(self) -> float:
        return 1

    def _settle(self, useless: Any) -> None:
        self.estimators_.append(useless)

    def _blocks(self, X: Data) -> Iterator[Array]:
        """Each member's predictions, a row for each, for one block of X after another."""
        if (forest := self._forest()) is None:
            X = self._read(X)
            require_memory(16 * len(self) * X.shape[0], "The predictions", "Pass fewer rows.")
            yield np.array([answers_of(member, X, None) for member in self], np.float64)
            return
        X, step = self._read_table(X), max(_BLOCK_VALUES // len(self), 1024)
        for start in range(0, X.shape[0], step):
            nodes = forest.apply(row_range(X, start, start + step)).T + forest.starts[:-1, None]
            yield np.ascontiguousarray(forest.value.take(nodes))

    def predict(self, X: Data) -> Array:
        """The weighted median of the members' predictions."""
        return np.concatenate([weighted_medians(block, self._says()) for block in self._blocks(X)])

    def staged_predict(self, X: Data) -> Iterator[Array]:
        """Yield `predict` as it stood after each member."""
        values, says = np.hstack(list(self._blocks(X))), self._says()
        for count in range(1, len(self) + 1):
            yield weighted_medians(values, says[:count])
