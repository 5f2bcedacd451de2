"""A tree under the names of scikit-learn's ``tree_``."""

from functools import cached_property
from typing import Any

import numpy as np

from fastml._core.checks import SOME, Check
from fastml._core.inputs.arrays import Array, Data, Matrix
from fastml._core.inputs.tables import Schema
from fastml._core.state import STATE_VERSION, VERSION_KEY, Saved
from fastml.tree._format import LEAF, Trees

_UNDEFINED = -2


def _read_only(array: Any, dtype: Any) -> Array:
    """Predictions come from a compiled copy, which a write would not reach."""
    view = np.asarray(array, dtype).view()
    view.flags.writeable = False
    return view


class Tree(Saved):
    """The nodes of one fitted tree, as read-only arrays.

    `trees` holds one tree with its impurity, n_samples and weight. A node's value is laid out as
    (outputs, most classes), and `n_classes` has a 1 for each output of a regressor.
    """

    def __init__(self, trees: Trees, schema: Schema, n_classes: Data) -> None:
        self.trees, self.schema = trees, schema
        self.n_classes = np.atleast_1d(np.asarray(n_classes, np.intp))
        self.n_features, self.n_outputs = schema.width, len(self.n_classes)
        self.max_n_classes = int(self.n_classes.max())
        self.node_count = self.capacity = len(trees.left)
        self.n_leaves = (self.node_count + 1) // 2

    def __getstate__(self) -> dict[str, Any]:
        given = {"trees": self.trees, "schema": self.schema, "n_classes": self.n_classes}
        return given | {VERSION_KEY: STATE_VERSION}

    def _reopen(self, check: Check) -> None:
        check.instance(Trees, "trees")
        check.instance(Schema, "schema")
        check.indices(1 << 31, (SOME,), "n_classes", least=1)
        check.that(len(self.trees) == 1, "it holds several trees")
        vars(self).update(vars(Tree(self.trees, self.schema, self.n_classes)))
        self.trees.check_for(check, self.n_features, self.n_outputs * self.max_n_classes)

    def _at_splits(self, values: Array, at_leaves: int, dtype: Any) -> Array:
        return _read_only(np.where(self.trees.left == LEAF, at_leaves, values), dtype)

    @cached_property
    def max_depth(self) -> int:
        return int(self.trees.depths.max())

    @cached_property
    def children_left(self) -> Array:
        return _read_only(self.trees.left, np.intp)

    @cached_property
    def children_right(self) -> Array:
        return self._at_splits(self.trees.right, LEAF, np.intp)

    @cached_property
    def feature(self) -> Array:
        return self._at_splits(self.trees.feature, _UNDEFINED, np.intp)

    @cached_property
    def threshold(self) -> Array:
        """NaN at a categorical split: see `left_categories`."""
        threshold, n_codes = self.trees.threshold, self.trees.n_codes
        if n_codes is not None:
            threshold = np.where(n_codes > 0, np.nan, threshold)
        return self._at_splits(threshold, _UNDEFINED, np.float64)

    @cached_property
    def missing_go_to_left(self) -> Array:
        return self._at_splits(self.trees.missing_left, 0, np.uint8)

    @cached_property
    def impurity(self) -> Array:
        return _read_only(self.trees.impurity, np.float64)

    @cached_property
    def n_node_samples(self) -> Array:
        return _read_only(self.trees.n_samples, np.intp)

    @cached_property
    def weighted_n_node_samples(self) -> Array:
        return _read_only(self.trees.weight, np.float64)

    @cached_property
    def value(self) -> Array:
        return _read_only(self.trees.value, np.float64).reshape(self.node_count, self.n_outputs, -1)

    def left_categories(self, node: int) -> Array | None:
        """The categories that go left at a categorical split, and None at any other node."""
        start, stop = self.trees.code_starts[node : node + 2]
        if self.trees.codes is None or start == stop:
            return None
        return self.schema.categories[int(self.trees.feature[node])][self.trees.codes[start:stop]]

    def _encode(self, X: Data) -> Matrix:
        X = self.schema.encode(X)
        if X.shape[1] != self.n_features:
            raise ValueError(f"X has {X.shape[1]} features, but the tree has {self.n_features}.")
        return X

    def apply(self, X: Data) -> Array:
        return self.trees.apply(self._encode(X))[:, 0]

    def decision_path(self, X: Data) -> Matrix:
        return self.trees.decision_path(self._encode(X))

    def predict(self, X: Data) -> Array:
        values = self.value.take(self.apply(X), axis=0)
        return values[:, 0] if self.n_outputs == 1 else values

    def compute_node_depths(self) -> Array:
        """Each node's depth, which is 1 at the root."""
        return self.trees.depths.astype(np.int64) + 1

    def compute_feature_importances(self, normalize: bool = True) -> Array:
        """Each feature's fall in weighted impurity, as a share of all or of the root's weight."""
        splits = np.flatnonzero(self.trees.left != LEAF)
        mass = self.impurity * self.weighted_n_node_samples
        falls = mass[splits] - mass[self.trees.left[splits]] - mass[self.trees.right[splits]]
        totals = np.bincount(self.trees.feature[splits], falls, self.n_features)
        return totals / ((totals.sum() if normalize else self.weighted_n_node_samples[0]) or 1)
