"""The parameters that trees and forests share, and what they come to on a data set."""

import math
from dataclasses import dataclass
from numbers import Integral
from typing import Any

import numpy as np

from fastml._core.inputs.arrays import Array
from fastml._core.inputs.tables import CATEGORICAL_FEATURES
from fastml._core.rules import (
    ARRAY,
    FINITE_NOT_NEGATIVE,
    NONE,
    NOT_NEGATIVE,
    NUMBERS,
    POSITIVE,
    RANDOM_STATE,
    Rule,
    integer,
    one_of,
)

_SHARE = Rule(
    "a float above 0 and at most 1",
    lambda value: POSITIVE.accepts(value) and not isinstance(value, Integral) and value <= 1,
)
GROWTH_RULES = {
    "max_depth": NONE | integer(1),
    "min_samples_split": integer(2) | _SHARE,
    "min_samples_leaf": integer(1)
    | Rule("a float between 0 and 1", lambda value: _SHARE.accepts(value) and value < 1),
    "min_weight_fraction_leaf": Rule(
        "a number from 0 to 0.5", lambda value: NOT_NEGATIVE.accepts(value) and value <= 0.5
    ),
    "max_features": NONE | integer(1) | _SHARE | one_of("sqrt", "log2"),
    "random_state": RANDOM_STATE,
    "max_leaf_nodes": NONE | integer(2),
    "min_impurity_decrease": FINITE_NOT_NEGATIVE,
    "ccp_alpha": FINITE_NOT_NEGATIVE,
    "monotonic_cst": NONE | ARRAY,
    "categorical_features": CATEGORICAL_FEATURES,
}


@dataclass(frozen=True)
class Limits:
    """The rules of growth, as the kernels read them."""

    criterion: str
    random: bool
    max_depth: int
    max_leaves: int  # 0 for depth-first growth
    min_split: int
    min_leaf: int
    min_weight_fraction: float
    min_decrease: float
    max_features: int
    directions: Array


def count_features(max_features: Any, width: int) -> int:
    if max_features is None or isinstance(max_features, Integral):
        return int(max_features or width)
    if isinstance(max_features, str):
        return max(1, math.isqrt(width) if max_features == "sqrt" else int(math.log2(width)))
    return max(1, int(max_features * width))


def limits_of(model: Any, n_rows: int, n_columns: int) -> Limits:
    """For a model that has read its data, and whose trees each choose among `n_columns`."""

    def rows(amount: Any) -> int:
        return min(int(amount if isinstance(amount, Integral) else math.ceil(amount * n_rows)), cap)

    cap = n_rows + 1
    min_leaf = rows(model.min_samples_leaf)
    return Limits(
        criterion="squared_error" if model.criterion == "friedman_mse" else model.criterion,
        random=getattr(model, "splitter", "best") == "random",
        max_depth=rows(model.max_depth or cap),
        max_leaves=rows(model.max_leaf_nodes or 0),
        min_split=rows(max(rows(model.min_samples_split), 2 * min_leaf)),
        min_leaf=min_leaf,
        min_weight_fraction=model.min_weight_fraction_leaf,
        min_decrease=model.min_impurity_decrease,
        max_features=min(count_features(model.max_features, n_columns), n_columns),
        directions=_directions(model),
    )


def _directions(model: Any) -> Array:
    if model.monotonic_cst is None:
        return np.zeros(model.n_features_in_, np.int8)
    if model.n_outputs_ > 1 or model._value_widths[0] > 2:
        raise ValueError(
            "Monotonicity constraints are not supported with multiple outputs, nor with "
            "multiclass classification. Leave out monotonic_cst."
        )
    return as_directions(model.monotonic_cst, model._schema.is_categorical, "monotonic_cst")


def as_directions(given: Any, is_categorical: Array, parameter: str) -> Array:
    """A monotonic constraint, checked: -1, 0 or 1 for each column."""
    ways = np.asarray(given if NUMBERS.accepts(given) else ())
    if ways.shape != is_categorical.shape or not np.isin(ways, (-1, 0, 1)).all():
        raise ValueError(
            f"{parameter} must give -1, 0 or 1 for each of the {len(is_categorical)} columns of X. "
            f"Got {given!r}."
        )
    if ways[is_categorical].any():
        raise ValueError(
            "Categorical features cannot have monotonic constraints. Give them 0 in "
            f"{parameter}, or pass them as numbers."
        )
    return ways.astype(np.int8)
