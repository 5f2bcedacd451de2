"""BaggingClassifier and BaggingRegressor."""

from functools import reduce
from typing import Any

import numpy as np
from sklearn.utils.metaestimators import available_if

from fastml._core.inputs.arrays import Array, Data
from fastml._core.inputs.targets import (
    as_targets,
    as_values,
    as_vector,
    encode_classes,
    flatten_column,
    positions_among,
)
from fastml._core.scoring import Classifier, Regressor
from fastml.ensemble._meta.bagging_base import Bagging
from fastml.ensemble._scores import flat
from fastml.metrics import accuracy_score, r2_score
from fastml.tree import DecisionTreeClassifier, DecisionTreeRegressor


class BaggingRegressor(Regressor, Bagging):
    """The mean of copies of an estimator, each fitted to its own draw of the rows and columns.

    Parameters
    ----------
    estimator : estimator, optional
        By default, a fully grown decision tree.
    n_estimators : int, default=10
    max_samples : int or float, optional
        The rows that a member draws: a count, or a share of their total weight. By default, as
        many as there are.
    max_features : int or float, default=1.0
        The columns that a member draws: a count or a share.
    bootstrap, bootstrap_features : bool, default=True and False
        Whether rows, and columns, are drawn with replacement.
    oob_score : bool, default=False
        Score each row by the members that did not draw it.
    warm_start : bool, default=False
        Add members to the last fit, up to `n_estimators`.
    n_jobs : int, optional
        The threads for fastml's trees, by default all. For other estimators, joblib's workers: by
        default they are fitted in turn.
    random_state : int or RandomState, optional
    verbose : int, default=0
        If non-zero, print the count of members as it rises.

    Attributes
    ----------
    estimator_ : estimator
    estimators_ : list of estimators
    estimators_features_, estimators_samples_ : list of ndarrays
        The columns and rows that each member drew.
    oob_score_ : float
    oob_prediction_ : ndarray of shape (n,)
        Both only with `oob_score`. A row that every member drew has 0.
    n_features_in_ : int
    feature_names_in_ : ndarray of shape (n_features_in_,)
        Only after a fit on a frame with text column names.

    Examples
    --------
    >>> from fastml.ensemble import BaggingRegressor
    >>> from fastml.linear_model import LinearRegression
    >>> model = BaggingRegressor(LinearRegression()).fit([[x] for x in range(50)], range(0, 100, 2))
    >>> model.predict([[70]]).round(6)
    array([140.])
    """

    def _default(self) -> Any:
        return DecisionTreeRegressor()

    def _targets(self, y: Data, n_rows: int, warm: bool) -> Array:
        return as_values(flatten_column(as_targets(y, n_rows)))

    def _callees(self) -> dict[str, str]:
        return {"predict": "predict"}

    def _score_out_of_bag(self, means: Array, y: Array) -> None:
        self.oob_prediction_ = np.nan_to_num(means).reshape(y.shape)
        self.oob_score_ = r2_score(y, self.oob_prediction_)

    def predict(self, X: Data, **params: Any) -> Array:
        """The mean of the members' predictions. `params` are routed to them."""
        means = self._mean("predict", X, params)
        return flat(means) if means.ndim == 2 else means


class BaggingClassifier(Classifier, Bagging):
    """The vote of copies of a classifier, each fitted to its own draw of the rows and columns.

    Parameters
    ----------
    estimator, n_estimators, max_samples, max_features, bootstrap, bootstrap_features, oob_score, \
warm_start, n_jobs, random_state, verbose
        As for `BaggingRegressor`.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes_,)
        The members' labels are positions in it.
    n_classes_ : int
    oob_score_ : float
    oob_decision_function_ : ndarray of shape (n, n_classes_)
        Both only with `oob_score`. A row that every member drew has NaN.
    estimator_, estimators_, estimators_features_, estimators_samples_, n_features_in_, \
feature_names_in_
        As for `BaggingRegressor`.

    Examples
    --------
    >>> from fastml.ensemble import BaggingClassifier
    >>> X, y = [[0], [1], [8], [9]] * 9, ["ash", "ash", "oak", "oak"] * 9
    >>> BaggingClassifier(random_state=0).fit(X, y).predict([[2], [7]]).tolist()
    ['ash', 'oak']
    """

    classes_: Array

    def _default(self) -> Any:
        return DecisionTreeClassifier()

    def _targets(self, y: Data, n_rows: int, warm: bool) -> Array:
        y = as_vector(y, n_rows)
        if warm:
            return positions_among(self.classes_, y, "Fit without warm_start to learn them.")
        self.classes_, codes = encode_classes(y)
        self.n_classes_ = len(self.classes_)
        return codes

    def _members_have(self, method: str) -> bool:
        members = getattr(self, "estimators_", None)
        return hasattr(members[0] if members else self._template(), method)

    def _callees(self) -> dict[str, str]:
        vote = "predict_proba" if self._members_have("predict_proba") else "predict"
        logs = "predict_log_proba" if self._members_have("predict_log_proba") else vote
        return {
            "predict": vote,
            "predict_proba": vote,
            "predict_log_proba": logs,
            "decision_function": "decision_function",
        }

    def _answer(self, member: Any, method: str, X: Data, **metadata: Any) -> Array:
        """With a column for every class, even those that the member did not draw."""
        found = super()._answer(member, method, X, **metadata)
        if method == "predict":
            return np.ravel(found)[:, None] == np.arange(self.n_classes_)
        if method == "decision_function" or found.shape[1] == self.n_classes_:
            return found
        full = np.full((len(found), self.n_classes_), 0.0 if method == "predict_proba" else -np.inf)
        full[:, member.classes_] = found
        return full

    def _score_out_of_bag(self, means: Array, y: Array) -> None:
        self.oob_decision_function_ = means
        self.oob_score_ = accuracy_score(y, means.argmax(axis=1))

    def predict(self, X: Data, **params: Any) -> Array:
        """The class of the highest mean probability. `params` are routed to the members."""
        means = self._mean("predict", X, params)
        return self.classes_.take(means.argmax(axis=1))

    def predict_proba(self, X: Data, **params: Any) -> Array:
        """The mean of the members' probabilities, or each class's share of their votes."""
        return self._mean("predict_proba", X, params)

    def predict_log_proba(self, X: Data, **params: Any) -> Array:
        """The logarithms of `predict_proba`, from the members' own if they have them."""
        with np.errstate(divide="ignore"):
            if self._forest() is not None or not self._members_have("predict_log_proba"):
                return np.log(self._mean("predict_log_proba", X, params))
            total = reduce(np.logaddexp, self._answers("predict_log_proba", X, params))
        return total - np.log(len(self))

    @available_if(lambda self: self._members_have("decision_function"))
    def decision_function(self, X: Data, **params: Any) -> Array:
        """The mean of the members' scores."""
        return self._mean("decision_function", X, params)
