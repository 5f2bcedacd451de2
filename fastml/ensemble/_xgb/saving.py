"""A fitted model as JSON, which holds no code. The layout is fastml's, not XGBoost's."""

import json
from pathlib import Path
from typing import Any

import numpy as np

from fastml._core.arrays import Array
from fastml._core.tables import Schema
from fastml.tree._format import LEAF, Trees

_FORMAT = "fastml.xgb.1"
_ARRAYS = ("_baseline", "classes_", "feature_names_in_")
_PLAIN = ("n_features_in_", "n_classes_", "_n_rounds", "_best", "_objective", "_missing")


def _pack(array: Array) -> dict[str, Any]:
    """Floats are written as text, because JSON has no NaN or infinity."""
    values = array.astype(str) if array.dtype.kind in "mM" else array
    if array.dtype.kind == "f":
        values = np.where(
            np.isfinite(array), array.astype(object), array.astype(object).astype(str)
        )
    return {"dtype": array.dtype.str, "values": values.tolist()}


def _unpack(packed: dict[str, Any]) -> Array:
    return np.array(packed["values"], packed["dtype"])


def _plain(value: Any) -> Any:
    if not isinstance(value, np.generic):
        raise TypeError(f"JSON cannot hold the label or category {value!r}. Use pickle.")
    return value.item()


def save(model: Any, path: Any) -> None:
    state, nodes = vars(model), model._trees.__getstate__()
    document = {
        "format": _FORMAT,
        "task": model.__sklearn_tags__().estimator_type,
        "plain": {name: state[name] for name in _PLAIN if name in state},
        "arrays": {name: _pack(state[name]) for name in _ARRAYS if name in state},
        "categories": {column: _pack(each) for column, each in model._schema.categories.items()},
        "trees": {name: _pack(array) for name, array in nodes.items() if array is not None},
    }
    Path(path).write_text(json.dumps(document, default=_plain))


def _is_sound(trees: Trees, width: int, n_values: int) -> bool:
    """Whether the predictor, which checks nothing, can walk these trees."""
    n_nodes, sizes = len(trees.left), np.diff(trees.starts)
    by_node = trees.__getstate__() | {"value": trees.value.ravel(), "codes": None, "sizes": None}
    if any(each is not None and each.shape != (n_nodes,) for each in by_node.values()):
        return False
    if sizes.min() < 1 or sizes.sum() != n_nodes or len(trees) != n_values:
        return False
    if trees.n_codes is not None and not (
        trees.codes is not None
        and trees.n_codes.min() >= 0
        and trees.code_starts[-1] == len(trees.codes)
        and ((trees.codes >= 0) & (trees.codes < 256)).all()
    ):
        return False
    splits = np.flatnonzero(trees.left != LEAF)
    tree = np.repeat(np.arange(len(trees)), sizes)[splits]
    children = np.stack([trees.left[splits], trees.right[splits]]) + trees.starts[tree]
    return bool(
        ((children > splits) & (children < trees.starts[tree + 1])).all()
        and len(np.unique(children)) == children.size == n_nodes - len(trees)
        and ((trees.feature[splits] >= 0) & (trees.feature[splits] < width)).all()
    )


def load(path: Any, task: str) -> dict[str, Any]:
    """The fitted attributes in a file that `save` wrote."""
    problem = f"{path} is not a {task} that fastml's save_model wrote."
    try:
        document = json.loads(Path(path).read_bytes())
        ours = document["format"] == _FORMAT and document["task"] == task
        state = {name: document["plain"][name] for name in _PLAIN if name in document["plain"]}
        state |= {
            name: _unpack(document["arrays"][name])
            for name in _ARRAYS
            if name in document["arrays"]
        }
        categories = {int(j): _unpack(each) for j, each in document["categories"].items()}
        trees = Trees(**{name: _unpack(each) for name, each in document["trees"].items()})
        width, n_trees = state["n_features_in_"], state["_n_rounds"] * len(state["_baseline"])
        sound = ours and _is_sound(trees, width, n_trees)
    except (KeyError, TypeError, ValueError) as error:
        raise ValueError(f"{problem} XGBoost's own files cannot be read: fit again.") from error
    if not sound:
        raise ValueError(problem)
    return state | {"_schema": Schema(width, categories), "_trees": trees}
