"""What the two decision trees share."""

import copy
from typing import Any, Self

import numpy as np
from sklearn.base import clone
from sklearn.utils import Bunch
from sklearn.utils.metadata_routing import UNUSED

from fastml._core.checks import Check
from fastml._core.estimator import fitting
from fastml._core.inputs.arrays import Array, Data, Matrix
from fastml._core.inputs.tables import Schema
from fastml._core.inputs.targets import as_targets, as_weights
from fastml._core.rules import check_parameters
from fastml._core.runtime.seeds import draw_seeds
from fastml.tree._format import Trees
from fastml.tree._growth import Grower
from fastml.tree._limits import count_features
from fastml.tree._model import TreeModel, require_moderate
from fastml.tree._pruning import pruning_path
from fastml.tree._view import Tree


class DecisionTree(TreeModel):
    __metadata_request__fit = {"check_input": UNUSED}  # noqa: RUF012
    __metadata_request__predict = {"check_input": UNUSED}  # noqa: RUF012

    max_features: Any
    max_features_: int
    tree_: Tree

    @fitting
    def fit(self, X: Data, y: Data, sample_weight: Data = None, check_input: bool = True) -> Self:
        """Grow the tree.

        Parameters
        ----------
        X : array, sparse matrix or frame of shape (n, d)
            It may have missing values, and a frame may have columns of categories or text.
        y : array of shape (n,) or (n, n_outputs)
        sample_weight : array of shape (n,), optional
            A row of weight zero has no effect.
        check_input : bool, default=True
            Accepted for scikit-learn's sake, here and in other methods. Input is always checked.

        Returns
        -------
        self
        """
        X = self._encode_features(X)
        y = self._encode_targets(as_targets(y, X.shape[0]))
        weights = self._weigh(y, as_weights(sample_weight, len(y)), None)
        require_moderate(weights)
        seeds = draw_seeds(self.random_state, 1)
        given = np.ones(len(y)) if weights is None else weights
        self._adopt(Grower(self, X, y).grow(seeds, lambda _: given))
        return self

    def _adopt(self, trees: Trees) -> None:
        self.tree_ = Tree(trees, self._schema, self._value_widths)
        self.max_features_ = count_features(self.max_features, self.n_features_in_)

    def _sibling(self, seed: int, trees: Trees, **changes: Any) -> Self:
        """A fitted copy of an estimator that has read its data, with a tree grown for it."""
        member = copy.copy(self)
        member.__dict__.update(changes, random_state=int(seed))
        member._adopt(trees)
        member._learned = tuple(name for name in vars(member) if name.endswith("_"))
        return member

    def _means(self, X: Data) -> Array:
        X = self._read_table(X)
        return self.tree_.trees.sums(X)

    def predict(self, X: Data, check_input: bool = True) -> Array:
        """The commonest class, or the value, of each row's leaf: (m,) or (m, n_outputs_)."""
        return self._decide(self._means(X))

    def apply(self, X: Data, check_input: bool = True) -> Array:
        """The number of each row's leaf."""
        X = self._read_table(X)
        return self.tree_.trees.apply(X)[:, 0]

    def decision_path(self, X: Data, check_input: bool = True) -> Matrix:
        """A sparse (rows, nodes) matrix, with 1 where a row passes a node."""
        X = self._read_table(X)
        return self.tree_.trees.decision_path(X)

    def get_depth(self) -> int:
        """The most splits between the root and a leaf."""
        self._require_fitted()
        return self.tree_.max_depth

    def get_n_leaves(self) -> int:
        """The count of leaves."""
        self._require_fitted()
        return self.tree_.n_leaves

    @property
    def feature_importances_(self) -> Array:
        """Each column's share of the fall in weighted impurity."""
        self._require_fitted()
        return self.tree_.compute_feature_importances()

    def cost_complexity_pruning_path(self, X: Data, y: Data, sample_weight: Data = None) -> Bunch:
        """Grow an unpruned copy, and find the values of ``ccp_alpha`` at which it loses a branch.

        Returns
        -------
        Bunch
            ``ccp_alphas``, rising from 0, and the weighted ``impurities`` of the leaves at each.
        """
        full = clone(self).set_params(ccp_alpha=0.0).fit(X, y, sample_weight=sample_weight)
        alphas, impurities = pruning_path(full.tree_.trees)
        return Bunch(ccp_alphas=alphas, impurities=impurities)

    def _reopen(self, check: Check) -> None:
        super()._reopen(check)
        check.instance(Tree, "tree_")
        self._check_trees(check, self.tree_.trees)


class Nursery:
    """Fits many copies of one decision tree to one X and y, which it encodes and ranks once.

    Pass `n_trees` to grow up to that many side by side, as bagging can. Otherwise the threads
    share each tree, which suits boosting. Pass `n_columns` if each tree sees only so many columns.
    """

    def __init__(
        self,
        template: DecisionTree,
        X: Data,
        y: Data,
        n_trees: int | None = None,
        n_columns: int | None = None,
        n_jobs: int | None = None,
    ) -> None:
        self._model = model = clone(template)
        check_parameters(type(model).__name__, vars(model), model._rules)
        # Encoded, so that a member's ``tree_.trees.sums(nursery.X)`` predicts with no more checks.
        self.X = model._encode_features(X)
        y = model._encode_targets(as_targets(y, self.X.shape[0]))
        self._class_weights = model._weigh(y, None, None)
        self._grower = Grower(model, self.X, y, n_trees, n_columns, n_jobs, n_rounds=np.inf)
        # The trees to ask for at once, to keep every thread busy.
        self.batch = self._grower.batch

    def grow(self, seeds: Data, weights: Array, columns: Array | None = None) -> list[Any]:
        """A fitted tree for each seed.

        `weights` has one for each row of X, or a row of those for each tree. If `columns` has a
        row for each tree, the tree is as if fitted to those columns of X alone, in that order.
        """
        if self._class_weights is not None:
            weights = weights * self._class_weights
        weights = np.broadcast_to(weights, (len(seeds), self.X.shape[0]))
        if not weights.any(axis=1).all():
            raise ValueError("A tree has no row of any weight. Draw more rows, or raise a weight.")
        require_moderate(weights)
        trees = self._grower.grow(seeds, weights.__getitem__, columns)
        if columns is None:
            return [self._model._sibling(seed, trees[t]) for t, seed in enumerate(seeds)]
        return [self._narrowed(seed, trees[t], columns[t]) for t, seed in enumerate(seeds)]

    def _narrowed(self, seed: int, tree: Trees, columns: Array) -> DecisionTree:
        places, known = np.zeros(self.X.shape[1] + 2, np.intc), self._model._schema.categories
        places[columns] = np.arange(len(columns))
        categories = {j: known[each] for j, each in enumerate(columns.tolist()) if each in known}
        changes = {"_schema": Schema(len(columns), categories), "n_features_in_": len(columns)}
        if hasattr(self._model, "feature_names_in_"):
            changes["feature_names_in_"] = self._model.feature_names_in_[columns]
        tree = Trees(**tree.arrays() | {"feature": places[tree.feature]})
        return self._model._sibling(seed, tree, **changes)
