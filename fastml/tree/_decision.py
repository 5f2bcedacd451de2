"""Decision trees."""

from typing import Any, ClassVar

import numpy as np
from sklearn.utils.metadata_routing import UNUSED

from fastml._core.inputs.arrays import Data
from fastml._core.rules import Rule, one_of
from fastml.tree._base import DecisionTree
from fastml.tree._model import ClassModel, NumberModel

_SPLITTER = {"splitter": one_of("best", "random")}


class DecisionTreeClassifier(ClassModel, DecisionTree):
    """Predict the class by a tree of questions, each of which lowers the impurity the most.

    Thresholds are exact, in the precision of X. Missing values, and a frame's columns of
    categories or text, need no encoding.

    Parameters
    ----------
    criterion : "gini", "entropy" or "log_loss", default="gini"
        The last two are the same: a split then has the greatest information gain.
    splitter : "best" or "random", default="best"
        Try every threshold of a column, or one drawn evenly from its range in the node.
    max_depth : int, optional
    min_samples_split : int or float, default=2
        The fewest rows in a node that is split. A float is a share of the rows.
    min_samples_leaf : int or float, default=1
        The fewest rows in a leaf, likewise.
    min_weight_fraction_leaf : float, default=0.0
        The least share of the total weight in a leaf.
    max_features : int, float, "sqrt" or "log2", optional
        How many columns to draw at each node. More are drawn while all are constant.
    random_state : int or RandomState, optional
        Draws those columns, and settles ties between columns.
    max_leaf_nodes : int, optional
        Split the leaf that gains most, until there are this many.
    min_impurity_decrease : float, default=0.0
        The least fall in impurity, times the node's share of the weight, that earns a split.
    class_weight : dict, list of dicts or "balanced", optional
        Multiplies the rows' weights. Several outputs take a dict each.
    ccp_alpha : float, default=0.0
        Prune to the subtree that has the least weighted impurity plus this for each leaf.
    monotonic_cst : array of shape (d,), optional
        For two classes: 1 where the second's probability must not fall as a column rises, -1
        where it must not rise, and otherwise 0.
    categorical_features : list of positions or names, mask, "from_dtype" or "all", optional
        The columns to split as categories. By default, a frame's columns of categories or text.

    Attributes
    ----------
    tree_ : Tree
        The nodes, as scikit-learn's arrays. ``tree_.left_categories(node)`` describes a split on
        categories.
    classes_ : ndarray, or a list with one for each output
    n_classes_ : int, or an array with one for each output
    feature_importances_ : ndarray of shape (n_features_in_,)
    max_features_ : int
    is_categorical_ : ndarray of shape (n_features_in_,), or None if no column is
    n_outputs_ : int
    n_features_in_ : int
    feature_names_in_ : ndarray of shape (n_features_in_,)
        Only after a fit on a frame with text column names.

    Examples
    --------
    >>> from fastml.tree import DecisionTreeClassifier
    >>> model = DecisionTreeClassifier().fit([[1], [2], [6], [7]], ["low", "low", "high", "high"])
    >>> model.tree_.threshold[0].item(), model.predict([[3], [5]]).tolist()
    (4.0, ['low', 'high'])
    """

    __metadata_request__predict_proba = {"check_input": UNUSED}  # noqa: RUF012
    _rules: ClassVar[dict[str, Rule]] = ClassModel._rules | _SPLITTER

    def __init__(
        self,
        *,
        criterion: str = "gini",
        splitter: str = "best",
        max_depth: int | None = None,
        min_samples_split: float = 2,
        min_samples_leaf: float = 1,
        min_weight_fraction_leaf: float = 0.0,
        max_features: float | str | None = None,
        random_state: int | np.random.RandomState | None = None,
        max_leaf_nodes: int | None = None,
        min_impurity_decrease: float = 0.0,
        class_weight: Any = None,
        ccp_alpha: float = 0.0,
        monotonic_cst: Data = None,
        categorical_features: Any = None,
    ) -> None:
        self.criterion = criterion
        self.splitter = splitter
        self.max_depth = max_depth
        self.min_samples_split = min_samples_split
        self.min_samples_leaf = min_samples_leaf
        self.min_weight_fraction_leaf = min_weight_fraction_leaf
        self.max_features = max_features
        self.random_state = random_state
        self.max_leaf_nodes = max_leaf_nodes
        self.min_impurity_decrease = min_impurity_decrease
        self.class_weight = class_weight
        self.ccp_alpha = ccp_alpha
        self.monotonic_cst = monotonic_cst
        self.categorical_features = categorical_features

    def predict_proba(self, X: Data, check_input: bool = True) -> Any:
        """Each class's share of the weight in each row's leaf, in a list for several outputs."""
        return self._shares(self._means(X))


class DecisionTreeRegressor(NumberModel, DecisionTree):
    """Predict a number by a tree of questions, each of which lowers the error the most.

    The parameters and attributes that are not listed here are `DecisionTreeClassifier`'s, less
    those about classes.

    Parameters
    ----------
    criterion : "squared_error", "absolute_error" or "poisson", default="squared_error"
        A leaf predicts its median under absolute error, and otherwise its mean. "friedman_mse" is
        an old name for squared error.
    monotonic_cst : array of shape (d,), optional
        For one output: 1 where the prediction must not fall as a column rises, -1 where it must
        not rise, and otherwise 0.

    Examples
    --------
    >>> from fastml.tree import DecisionTreeRegressor
    >>> model = DecisionTreeRegressor(max_depth=1).fit([[1], [2], [6], [7]], [1, 3, 10, 12])
    >>> model.predict([[0], [9]])
    array([ 2., 11.])
    """

    _rules: ClassVar[dict[str, Rule]] = NumberModel._rules | _SPLITTER

    def __init__(
        self,
        *,
        criterion: str = "squared_error",
        splitter: str = "best",
        max_depth: int | None = None,
        min_samples_split: float = 2,
        min_samples_leaf: float = 1,
        min_weight_fraction_leaf: float = 0.0,
        max_features: float | str | None = None,
        random_state: int | np.random.RandomState | None = None,
        max_leaf_nodes: int | None = None,
        min_impurity_decrease: float = 0.0,
        ccp_alpha: float = 0.0,
        monotonic_cst: Data = None,
        categorical_features: Any = None,
    ) -> None:
        self.criterion = criterion
        self.splitter = splitter
        self.max_depth = max_depth
        self.min_samples_split = min_samples_split
        self.min_samples_leaf = min_samples_leaf
        self.min_weight_fraction_leaf = min_weight_fraction_leaf
        self.max_features = max_features
        self.random_state = random_state
        self.max_leaf_nodes = max_leaf_nodes
        self.min_impurity_decrease = min_impurity_decrease
        self.ccp_alpha = ccp_alpha
        self.monotonic_cst = monotonic_cst
        self.categorical_features = categorical_features
