"""A booster's settings, in the form that src_ext/boosting/growth.pyx reads."""

import itertools
import math
from enum import IntEnum

import numpy as np
from scipy import sparse

from fastml._core.inputs.arrays import Array
from fastml.ensemble._boosting.engine.binning import Binned
from fastml.ensemble._boosting.engine.objective import Objective
from fastml.ensemble._boosting.engine.settings import Settings


class Order(IntEnum):
    """Which leaf is split next."""

    BY_GAIN = 0
    OLDEST = 1
    NEWEST = 2


class Plan:
    """Arrays are by feature, which is a column that `Binned` has kept.

    Attributes
    ----------
    most_leaves, most_open : int
        Bounds on a tree's leaves, and on those that wait with a histogram.
    weighty : bool array or None
        Which rows have any weight, if some have none.
    """

    def __init__(
        self, binned: Binned, weights: Array | None, objective: Objective, settings: Settings
    ) -> None:
        columns, n_rows = binned.features["column"][:-1], binned.n_rows
        self.monotonic = np.zeros(len(columns), np.int8)
        if settings.monotonic is not None:
            self.monotonic[:] = np.asarray(settings.monotonic)[columns]
        self.usable = np.ones(len(columns), np.bool_)
        self.groups: list[Array | None] = [None] * 4
        if settings.interactions is not None:
            groups = [set(group) for group in settings.interactions]
            members = np.fromiter(itertools.chain(*groups), np.int64)
            starts = np.cumsum([0, *map(len, groups)])
            shape = len(groups), binned.n_columns
            by_group = sparse.csr_array((np.ones(len(members)), members, starts), shape)[:, columns]
            by_feature = by_group.tocsc()
            parts = by_group.indptr, by_group.indices, by_feature.indptr, by_feature.indices
            self.groups = [part.astype(np.int64) for part in parts]
            self.usable = np.diff(by_feature.indptr) > 0
        self.weighty = None if weights is None or weights.all() else weights > 0

        depth = int(min(settings.max_depth or n_rows, n_rows))
        least_rows = int(min(settings.min_samples_leaf, n_rows))
        possible = min(n_rows // least_rows, 2 ** min(depth, 31))
        self.most_leaves = self.most_open = int(min(settings.max_leaves or possible, possible))
        order = Order.OLDEST if settings.depthwise else Order.BY_GAIN
        if self.most_leaves == possible:
            # Every order gives the same tree, and this one keeps the fewest histograms.
            order, self.most_open = Order.NEWEST, min(depth + 1, possible)
        self.rules = {
            **vars(settings),
            "max_leaves": self.most_leaves,
            "max_depth": depth,
            "min_samples_leaf": least_rows,
            "one_hot_below": min(settings.one_hot_below, 256),
            "max_step": settings.max_step or math.inf,
            "order": order,
            "plain": not (settings.l1 or settings.max_step or self.monotonic.any()),
            "unit_hessians": objective.unit_hessians and weights is None,
            "g_factor": 1,
            "h_factor": 1,
        }
