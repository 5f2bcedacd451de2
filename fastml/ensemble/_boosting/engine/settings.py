"""How a booster grows its trees.

A node whose rows' gradients and Hessians sum to G and H has the value

    v = -sign(G) max(|G| - l1, 0) / (H + l2),

clipped to `max_step` and to the bounds that monotonic constraints have put on it. Its merit is
-(2 G v + 2 l1 |v| + (H + l2) v^2), which is G^2 / (H + l2) where nothing is clipped and l1 is 0.
scikit-learn's linear merit, -(G v + l1 |v|), differs from it only where v is clipped.
A split's gain is its children's merit less its own.
"""

from collections.abc import Collection, Sequence
from dataclasses import dataclass


@dataclass(frozen=True)
class Settings:
    """The estimator checks these. The defaults are scikit-learn's."""

    learning_rate: float = 0.1
    max_leaves: int | None = 31
    max_depth: int | None = None
    # Split the shallowest leaf next, and not the one that gains most.
    depthwise: bool = False
    # The fewest rows, and the least sum of Hessians, in a leaf. Rows of no weight do not count.
    min_samples_leaf: int = 20
    min_child_weight: float = 1e-3
    # A split must gain more than this.
    min_gain: float = 0.0
    l1: float = 0.0
    l2: float = 0.0
    # The largest size of a value, before the learning rate.
    max_step: float | None = None
    # Each row's chance of being used for a tree.
    subsample: float = 1.0
    # Each is a share of the columns that the one before leaves, rounded down, but at least one.
    # For k of m columns, give (k + 0.5) / m.
    colsample_bytree: float = 1.0
    colsample_bylevel: float = 1.0
    colsample_bynode: float = 1.0
    # -1, 0 or 1 for each column.
    monotonic: Sequence[int] | None = None
    linear_merit: bool = True
    # The columns that one branch splits on all belong to one of these groups. A column that is
    # in no group is not used.
    interactions: Sequence[Collection[int]] | None = None
    # A node orders a column's categories by G / (H + category_smoothing), and tries each cut. A
    # category with less than this many average rows' Hessian goes with the missing values' side.
    category_smoothing: float = 10.0
    # A column with fewer categories than this is split one category against the rest.
    one_hot_below: int = 0
