"""Random forests."""

from collections.abc import Callable
from typing import Any, ClassVar

import numpy as np

from fastml._core.inputs.arrays import Array, Data
from fastml._core.rules import Rule, one_of
from fastml.ensemble._forest.base import FOREST_RULES, Forest
from fastml.metrics import accuracy_score, r2_score
from fastml.tree import DecisionTreeClassifier, DecisionTreeRegressor
from fastml.tree._base import DecisionTree
from fastml.tree._model import ClassModel, NumberModel


class RandomForestClassifier(ClassModel, Forest):
    """Average many trees, each grown on rows drawn with replacement and split on random columns.

    Thresholds are exact, and a seed gives the same forest at any thread count. The parameters
    that are not listed here shape each tree, as in `fastml.tree.DecisionTreeClassifier`.

    Parameters
    ----------
    n_estimators : int, default=100
    max_features : int, float, "sqrt", "log2" or None, default="sqrt"
        How many columns to draw at each node. More are drawn while all are constant.
    bootstrap : bool, default=True
        If False, every tree has every row.
    oob_score : bool or function, default=False
        Score each row by the trees that did not draw it: by accuracy, or by
        ``oob_score(y, predicted)``, where both are positions in ``classes_``.
    n_jobs : int, optional
        The most threads. None is as many as help.
    random_state : int or RandomState, optional
    verbose : int, default=0
        If non-zero, print which trees are being grown.
    warm_start : bool, default=False
        Keep the trees of the last fit, and grow more, up to `n_estimators`.
    class_weight : dict, list of dicts, "balanced" or "balanced_subsample", optional
        Multiplies the rows' weights. "balanced_subsample" balances each tree's own sample.
    max_samples : int or float, optional
        How many rows each tree draws. A float is a multiple of the total weight, and None is the
        count of rows.

    Attributes
    ----------
    estimators_ : list of DecisionTreeClassifier
        They predict positions in ``classes_``.
    estimators_samples_ : list of ndarray
    classes_ : ndarray, or a list with one for each output
    n_classes_ : int, or a list with one for each output
    feature_importances_ : ndarray of shape (n_features_in_,)
    oob_score_ : float
    oob_decision_function_ : ndarray of shape (n, n_classes) or (n, n_classes, n_outputs)
        Both only with `oob_score`.
    is_categorical_ : ndarray of shape (n_features_in_,), or None if no column is
    n_outputs_ : int
    n_features_in_ : int
    feature_names_in_ : ndarray of shape (n_features_in_,)
        Only after a fit on a frame with text column names.

    Examples
    --------
    >>> from fastml.ensemble import RandomForestClassifier
    >>> X, y = [[0], [1], [2], [7], [8], [9]], ["low"] * 3 + ["high"] * 3
    >>> RandomForestClassifier(random_state=0).fit(X, y).predict([[1], [8]]).tolist()
    ['low', 'high']
    """

    _member_class = DecisionTreeClassifier
    _rules: ClassVar[dict[str, Rule]] = (
        ClassModel._rules
        | FOREST_RULES
        | {"class_weight": ClassModel._rules["class_weight"] | one_of("balanced_subsample")}
    )

    def __init__(
        self,
        n_estimators: int = 100,
        *,
        criterion: str = "gini",
        max_depth: int | None = None,
        min_samples_split: float = 2,
        min_samples_leaf: float = 1,
        min_weight_fraction_leaf: float = 0.0,
        max_features: float | str | None = "sqrt",
        max_leaf_nodes: int | None = None,
        min_impurity_decrease: float = 0.0,
        bootstrap: bool = True,
        oob_score: bool | Callable[..., float] = False,
        n_jobs: int | None = None,
        random_state: int | np.random.RandomState | None = None,
        verbose: int = 0,
        warm_start: bool = False,
        class_weight: Any = None,
        ccp_alpha: float = 0.0,
        max_samples: float | None = None,
        monotonic_cst: Data = None,
        categorical_features: Any = None,
    ) -> None:
        self.n_estimators = n_estimators
        self.criterion = criterion
        self.max_depth = max_depth
        self.min_samples_split = min_samples_split
        self.min_samples_leaf = min_samples_leaf
        self.min_weight_fraction_leaf = min_weight_fraction_leaf
        self.max_features = max_features
        self.max_leaf_nodes = max_leaf_nodes
        self.min_impurity_decrease = min_impurity_decrease
        self.bootstrap = bootstrap
        self.oob_score = oob_score
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.verbose = verbose
        self.warm_start = warm_start
        self.class_weight = class_weight
        self.ccp_alpha = ccp_alpha
        self.max_samples = max_samples
        self.monotonic_cst = monotonic_cst
        self.categorical_features = categorical_features

    def _encode_targets(self, y: Array, warm: bool = False) -> Array:
        labels = super()._encode_targets(y, warm)
        if self.n_outputs_ > 1:
            self.n_classes_ = self._value_widths.tolist()
        return labels

    def _template(self, parameters: dict[str, Any]) -> DecisionTree:
        tree, positions = (
            super()._template(parameters),
            [np.arange(float(n)) for n in self._value_widths],
        )
        tree.__dict__.update(
            classes_=positions if self.n_outputs_ > 1 else positions[0], n_classes_=self.n_classes_
        )
        return tree

    def _score_out_of_bag(self, means: Array, y: Array) -> None:
        most, several = self._value_widths.max(), self.n_outputs_ > 1
        if several and most > 2:
            raise ValueError(
                "The type of target cannot be used to compute OOB estimates: it has several "
                "outputs, and more than two classes in one. Leave out oob_score."
            )
        shares = means.reshape(len(y), -1, most).swapaxes(1, 2) if several else means
        score = self.oob_score if callable(self.oob_score) else accuracy_score
        self.oob_decision_function_ = shares
        self.oob_score_ = score(y % most if several else y[:, 0], shares.argmax(axis=1))

    def predict_proba(self, X: Data) -> Any:
        """The mean of the trees' probabilities, in a list for several outputs."""
        return self._shares(self._means(X))


class RandomForestRegressor(NumberModel, Forest):
    """Average many regression trees, each grown on rows drawn with replacement.

    The parameters and attributes that are not listed here are `RandomForestClassifier`'s, less
    those about classes, and `fastml.tree.DecisionTreeRegressor`'s.

    Parameters
    ----------
    max_features : int, float, "sqrt", "log2" or None, default=1.0
        How many columns to draw at each node. By default, all.
    oob_score : bool or function, default=False
        Score each row by the trees that did not draw it: by R², or by ``oob_score(y, predicted)``.

    Attributes
    ----------
    estimators_ : list of DecisionTreeRegressor
    oob_prediction_ : ndarray of shape (n,) or (n, n_outputs)
        Only with `oob_score`.

    Examples
    --------
    >>> from fastml.ensemble import RandomForestRegressor
    >>> X, y = [[0], [1], [2], [7], [8], [9]], [1, 1, 1, 5, 5, 5]
    >>> RandomForestRegressor(random_state=0).fit(X, y).predict([[1], [8]]).round()
    array([1., 5.])
    """

    _member_class = DecisionTreeRegressor
    _rules: ClassVar[dict[str, Rule]] = NumberModel._rules | FOREST_RULES

    def __init__(
        self,
        n_estimators: int = 100,
        *,
        criterion: str = "squared_error",
        max_depth: int | None = None,
        min_samples_split: float = 2,
        min_samples_leaf: float = 1,
        min_weight_fraction_leaf: float = 0.0,
        max_features: float | str | None = 1.0,
        max_leaf_nodes: int | None = None,
        min_impurity_decrease: float = 0.0,
        bootstrap: bool = True,
        oob_score: bool | Callable[..., float] = False,
        n_jobs: int | None = None,
        random_state: int | np.random.RandomState | None = None,
        verbose: int = 0,
        warm_start: bool = False,
        ccp_alpha: float = 0.0,
        max_samples: float | None = None,
        monotonic_cst: Data = None,
        categorical_features: Any = None,
    ) -> None:
        self.n_estimators = n_estimators
        self.criterion = criterion
        self.max_depth = max_depth
        self.min_samples_split = min_samples_split
        self.min_samples_leaf = min_samples_leaf
        self.min_weight_fraction_leaf = min_weight_fraction_leaf
        self.max_features = max_features
        self.max_leaf_nodes = max_leaf_nodes
        self.min_impurity_decrease = min_impurity_decrease
        self.bootstrap = bootstrap
        self.oob_score = oob_score
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.verbose = verbose
        self.warm_start = warm_start
        self.ccp_alpha = ccp_alpha
        self.max_samples = max_samples
        self.monotonic_cst = monotonic_cst
        self.categorical_features = categorical_features

    def _score_out_of_bag(self, means: Array, y: Array) -> None:
        score = self.oob_score if callable(self.oob_score) else r2_score
        self.oob_prediction_ = self._decide(means)
        self.oob_score_ = score(self._decide(y), self.oob_prediction_)
