"""What the two families of gradient boosters share: their targets, constraints and fitted trees."""

from collections.abc import Iterable, Mapping
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np
from sklearn.callback import CallbackSupportMixin

from fastml._core.checks import SOME, Check
from fastml._core.dask.blocks import Blocks
from fastml._core.inputs.arrays import Array, Data, Matrix, rows_at, take_rows
from fastml._core.inputs.tables import TableEstimator, is_by_columns
from fastml._core.inputs.targets import encode_classes, positions_among, require_two_classes
from fastml.tree._format import LEAF, Trees
from fastml.tree._limits import as_directions

MOST_CATEGORIES = 255

_DOMAINS = {
    "poisson": ("non-negative, with a sum above 0", lambda y: y.min() >= 0 and y.any()),
    "gamma": ("strictly positive", lambda y: y.min() > 0),
    "logistic": ("from 0 to 1", lambda y: y.min() >= 0 and y.max() <= 1),
}
_DOMAINS["tweedie"] = _DOMAINS["poisson"]


class Rows(NamedTuple):
    X: Matrix
    y: Array
    weights: Array | None

    def weighty(self) -> Array:
        """The positions of the rows that have any weight."""
        return np.arange(len(self.y)) if self.weights is None else np.flatnonzero(self.weights)

    def take(self, rows: Array) -> "Rows":
        weights = None if self.weights is None else self.weights.take(rows)
        in_place = isinstance(self.X, Blocks) or is_by_columns(self.X)
        X = (rows_at if in_place else take_rows)(self.X, rows)
        return Rows(X, self.y.take(rows, axis=0), weights)


def check_domain(loss: Any, y: Array) -> None:
    if isinstance(loss, str) and loss in _DOMAINS and not _DOMAINS[loss][1](y):
        raise ValueError(f"The {loss} loss requires y to be {_DOMAINS[loss][0]}.")


def means_from_logs(scores: Array) -> Array:
    with np.errstate(over="ignore"):
        means = np.exp(scores)
    if np.isinf(means).any():
        raise ValueError("The predictions overflow float64. Rescale y, or lower the learning rate.")
    return means


class BoostedTrees(CallbackSupportMixin, TableEstimator):
    """A row's scores are `_baseline` plus its leaves' values. Each round adds a tree per score."""

    _reads_infinity = True
    _trees: Trees
    _baseline: Array
    classes_: Array

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.sparse = True
        return tags

    def _keep(self, arguments: dict[str, Any]) -> None:
        """Store a constructor's arguments."""
        for name in self._rules:
            setattr(self, name, arguments[name])

    def _rounds(self, start: int, stop: int) -> Trees:
        return self._trees[start * len(self._baseline) : stop * len(self._baseline)]

    def _learn_classes(self, y: Array) -> Array:
        """Set ``classes_``, and return each row's position in it."""
        self.classes_, codes = encode_classes(y)
        require_two_classes(self.classes_, self)
        return codes.astype(np.min_scalar_type(len(self.classes_)))

    def _match_classes(self, y: Array) -> Array:
        """Each row's position in the ``classes_`` that are already known."""
        codes = positions_among(self.classes_, y, "Drop those rows, or fit anew to every class.")
        return codes.astype(np.min_scalar_type(len(self.classes_)))

    def _position(self, column: Any, parameter: str) -> int:
        """Of a column that a constraint gives by its name or its position."""
        if isinstance(column, str) and column in (names := getattr(self, "feature_names_in_", ())):
            return list(names).index(column)
        if isinstance(column, Integral) and 0 <= int(column) < self.n_features_in_:
            return int(column)
        raise ValueError(
            f"{parameter} has {column!r}, which is neither the name of a column of X nor a "
            f"position from 0 to {self.n_features_in_ - 1}."
        )

    def _directions(self, given: Data, parameter: str) -> list[int] | None:
        """-1, 0 or 1 for each column, from a list of those or a dict by column."""
        if given is None:
            return None
        if isinstance(given, Mapping):
            placed = {self._position(column, parameter): way for column, way in given.items()}
            given = [placed.get(column, 0) for column in range(self.n_features_in_)]
        return as_directions(given, self._schema.is_categorical, parameter).tolist()

    def _groups(self, given: Any, parameter: str) -> tuple[list[set[int]], set[int]]:
        """The groups of columns that may interact, and the columns that are in none."""
        if not all(isinstance(group, Iterable) and not isinstance(group, str) for group in given):
            raise ValueError(f"{parameter} must be a list of lists of columns. Got {given!r}.")
        groups = [{self._position(column, parameter) for column in group} for group in given]
        return groups, set(range(self.n_features_in_)).difference(*groups)

    def _split_totals(self, amounts: Array | None) -> Array:
        """For each column, the sum of the nodes' `amounts` over its splits, or their count."""
        splits = self._trees.left != LEAF
        chosen = None if amounts is None else amounts[splits]
        return np.bincount(self._trees.feature[splits], chosen, self.n_features_in_).astype(float)

    def _check_rounds(self, check: Check, n_rounds: int, several_labels: bool = False) -> None:
        (n_scores,) = check.array(np.float64, (SOME,), "_baseline")
        check.count(0, 1 << 31, rounds=n_rounds)
        if n_rounds or "_trees" in self.__dict__:
            check.instance(Trees, "_trees")
            check.that(len(self._trees) == n_rounds * n_scores, "its trees are not whole rounds")
            self._trees.check_for(check, self.n_features_in_, 1)
        if "classes_" in self.__dict__:
            n_classes = check.labels("classes_")
            fits = n_classes == max(n_scores, 2) or (n_classes == 2 and several_labels)
            check.that(fits, "classes_ does not match the scores")
