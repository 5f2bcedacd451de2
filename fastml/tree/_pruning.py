"""Minimal cost-complexity pruning of one tree."""

from typing import Any

import numpy as np

from fastml._core.inputs.arrays import Array
from fastml._kernels.pruning import collapses, reachable
from fastml.tree._format import LEAF, Trees


def _costs(tree: Any) -> Array:
    return tree.impurity * tree.weight / tree.weight[0]


def pruning_path(tree: Trees) -> tuple[Array, Array]:
    """The rising prices of a leaf at which branches are cut, from 0, and the impurity then left."""
    costs = _costs(tree)
    prices, rises, absorbed = collapses(tree.left, tree.right, costs)
    cuts = np.flatnonzero((tree.left != LEAF) & ~absorbed)
    cuts = cuts[np.argsort(prices[cuts], kind="stable")]
    return np.append(0, prices[cuts]), np.append(
        costs[tree.left == LEAF].sum(), rises[cuts]
    ).cumsum()


def pruned(tree: Trees, alpha: float) -> Trees:
    """The smallest subtree that has the least impurity plus `alpha` for each leaf."""
    prices = collapses(tree.left, tree.right, _costs(tree))[0]
    splits = prices > alpha
    kept = reachable(np.where(splits, tree.left, LEAF), tree.right)
    numbers = np.cumsum(kept) - 1
    parts = tree.arrays() | {"sizes": None, "codes": None}
    parts["left"], parts["right"] = np.where(splits, numbers[[tree.left, tree.right]], LEAF)
    codes = None
    if tree.n_codes is not None and tree.codes is not None:
        codes = tree.codes[np.repeat(kept & splits, tree.n_codes)]
        parts["n_codes"] = tree.n_codes * splits
    kept_parts = {name: array[kept] for name, array in parts.items() if array is not None}
    return Trees(**kept_parts, codes=codes)
