"""What bagging and AdaBoost share: X as members take it, and one predictor for all their trees."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any, ClassVar

import narwhals
import numpy as np
from scipy import sparse
from sklearn.utils import check_array, get_tags

from fastml._core.checks import Check
from fastml._core.inputs.arrays import Array, Data, as_matrix, is_plain
from fastml._core.inputs.tables import TableEstimator
from fastml._core.rules import NONE, RANDOM_STATE, Rule, integer
from fastml._core.runtime.seeds import draw_seeds
from fastml.ensemble._meta.trainers import Trainer, TreeTrainer, is_tree
from fastml.tree._format import Trees


class MetaEstimator(TableEstimator):
    _rules: ClassVar[dict[str, Rule]] = {
        "estimator": NONE
        | Rule(
            "an object with the methods 'fit' and 'predict'",
            lambda value: hasattr(value, "fit") and hasattr(value, "predict"),
        ),
        "n_estimators": integer(1),
        "random_state": RANDOM_STATE,
    }
    _caches = ("_joined",)
    estimator_params = ()

    estimator: Any
    n_estimators: int
    random_state: Any
    estimators_: list[Any]

    def _default(self) -> Any:
        raise NotImplementedError

    def _template(self) -> Any:
        return self._default() if self.estimator is None else self.estimator

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        if hasattr(self._template(), "__sklearn_tags__"):
            theirs = get_tags(self._template()).input_tags
            tags.input_tags.sparse, tags.input_tags.allow_nan = theirs.sparse, theirs.allow_nan
        return tags

    @staticmethod
    def _as_matrix(X: Data) -> Data:
        """An array or CSR array, but for a frame with categories or text. Members check values."""
        if is_plain(X) or sparse.issparse(X) or isinstance(X, np.ma.MaskedArray):
            return as_matrix(X)
        if narwhals.dependencies.is_into_dataframe(X):
            types = narwhals.from_native(X).schema.dtypes()
            numeric = all(each.is_numeric() or each == narwhals.Boolean for each in types)
            return as_matrix(X) if numeric else X
        return check_array(X, dtype=None, ensure_all_finite=False, allow_nd=True)

    def _record_columns(self, X: Data, matrix: Data) -> None:
        # A frame that is kept as it is still has names to record.
        super()._record_columns(X, matrix if is_plain(X) else np.empty((0, matrix.shape[1])))

    def _seeds(self) -> Array:
        return draw_seeds(self.random_state, self.n_estimators)

    def _note(self, trainer: Trainer | TreeTrainer) -> None:
        """Record how the members read X."""
        self._joined: dict[str, Any] = {}
        self.__dict__.pop("_schema", None)
        if isinstance(trainer, TreeTrainer):
            self._schema = trainer.schema

    def _columns(self) -> list[Array]:
        """The columns of X that each member sees."""
        return [np.arange(self.n_features_in_)] * len(self.estimators_)

    def _leaf_values(self) -> Iterator[Array]:
        """For each tree, what its nodes add to the ensemble's sum."""
        return (member.tree_.trees.value for member in self.estimators_)

    def _makeup(self) -> list[Any]:
        """What predictions depend on, and a user may change."""
        return list(self.estimators_)

    def _forest(self) -> Trees | None:
        """All the members as one, over `_read_table`'s X, if they are trees that agree on it."""
        self._require_fitted()
        if "_schema" not in vars(self):
            return None
        joined, makeup = self.__dict__.setdefault("_joined", {}), self._makeup()
        if joined.get("makeup") != makeup:
            pairs = list(zip(self.estimators_, self._columns(), strict=False))
            agree = all(self._reads_alike(*pair) for pair in pairs)
            joined.update(trees=self._join(pairs) if agree else None, makeup=makeup)
        return joined["trees"]

    def _reads_alike(self, member: Any, columns: Array) -> bool:
        if not is_tree(member) or member.n_features_in_ != len(columns):
            return False
        if getattr(member, "n_classes_", None) != getattr(self, "n_classes_", None):
            return False
        ours, theirs = self._schema.categories, member._schema.categories
        return not (ours or theirs) or all(
            np.array_equal(ours.get(column, ()), theirs.get(j, ()))
            for j, column in enumerate(columns.tolist())
        )

    def _join(self, pairs: list[tuple[Any, Array]]) -> Trees:
        parts = []
        for (member, columns), value in zip(pairs, self._leaf_values(), strict=True):
            tree = member.tree_.trees
            feature = columns.take(tree.feature, mode="clip")
            parts.append(replace(tree, feature=feature, value=value, impurity=None, weight=None))
        return Trees.join(parts)

    def __len__(self) -> int:
        return len(self.estimators_)

    def __getitem__(self, index: int) -> Any:
        return self.estimators_[index]

    def __iter__(self) -> Iterator[Any]:
        return iter(self.estimators_)

    def _reopen(self, check: Check) -> None:
        super()._reopen(check)
        check.instance(list, "estimators_")
        check.that(self.estimators_, "it has no members")
        check.members("estimators_")
        if "classes_" in self.__dict__:
            count = check.labels("classes_")
            check.count(count, count, "n_classes_")
