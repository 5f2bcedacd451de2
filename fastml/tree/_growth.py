"""Ranking X once, and growing any number of weighted trees from it."""

from collections.abc import Callable
from typing import Any

import numpy as np

from fastml._core.inputs.arrays import Array, Matrix
from fastml._core.inputs.tables import is_by_columns
from fastml._core.runtime.long_calls import LARGE_SORT, interruptible
from fastml._core.runtime.memory import require_memory
from fastml._core.runtime.threads import threads_for
from fastml._kernels.column_ranks import ColumnRanks
from fastml._kernels.median_cuts import MedianCutter
from fastml._kernels.output_cuts import OutputCutter
from fastml._kernels.sum_cuts import SumCutter
from fastml._kernels.tree_growth import Grove
from fastml._kernels.tree_plan import Plan
from fastml._kernels.tree_summary import write_trees
from fastml.tree._format import Trees
from fastml.tree._limits import Limits, limits_of
from fastml.tree._pruning import pruned

_MOST_ROWS = (1 << 30) - 64
# The rows that a thread has in hand between two meetings of the threads, in up to 32 trees.
_ROWS_A_ROUND = 1 << 18
# Sparse X that stores this share of its values is quicker to search with a rank for every one.
_WELL_FILLED = 1 / 8
_NODE_TYPES: dict[str, Any] = {
    **dict.fromkeys(["left", "right", "feature", "n_samples"], np.intc),
    **dict.fromkeys(["threshold", "impurity", "weight"], np.float64),
    "missing_left": np.bool_,
}


class _Store:
    """Arrays that fill up, with room for what the trees so far suggest that all will need."""

    def __init__(self, types: dict[str, Any]) -> None:
        self._types, self._used, self._room = types, 0, 0
        self.arrays = {name: np.empty(0, dtype) for name, dtype in types.items()}

    def claim(self, sizes: Array, share_done: float) -> Array:
        """Make room for some more trees, and return where each starts."""
        ends = self._used + np.cumsum(sizes)
        if ends[-1] > self._room:
            self._room = int(ends[-1] if share_done == 1 else 1.05 * ends[-1] / share_done)
            require_memory(
                self._room * sum(np.dtype(dtype).itemsize for dtype in self._types.values()),
                "The trees",
                "Grow fewer, or smaller ones with max_depth or min_samples_leaf.",
            )
            for name, filled in self.filled().items():
                self.arrays[name] = np.empty(self._room, self._types[name])
                self.arrays[name][: self._used] = filled
        self._used = int(ends[-1])
        return ends - sizes

    def filled(self) -> dict[str, Array]:
        return {name: array[: self._used] for name, array in self.arrays.items()}


def _cutter_for(limits: Limits, outputs: int, classes: int) -> type:
    if limits.criterion == "absolute_error":
        return MedianCutter
    many = outputs >= 10 and classes <= 4 and limits.criterion in ("gini", "squared_error")
    return OutputCutter if many else SumCutter


def _ranking_pays(limits: Limits, X: Matrix, n_trees: float) -> bool:
    """Whether to rank every column once, or else only the numbers that each node draws."""
    n_rows, width = X.shape
    if limits.random:  # which needs no order
        return False
    sorts = n_trees * limits.max_features * min(limits.max_depth, n_rows.bit_length())
    return sorts >= width or n_rows >= LARGE_SORT or not isinstance(X, np.ndarray)


class Grower:
    """Grows the trees that a model's parameters describe, on the X and y that it has encoded.

    Up to `n_trees` are grown side by side, each by one thread. If `n_trees` is None, the threads
    share one tree at a time, up to `n_rounds` times. Each chooses among `n_columns` of the columns.
    """

    def __init__(
        self,
        model: Any,
        X: Matrix,
        y: Array,
        n_trees: int | None = None,
        n_columns: int | None = None,
        n_jobs: int | None = None,
        n_rounds: float = 1,
    ) -> None:
        n_rows, width = X.shape
        if n_rows > _MOST_ROWS:
            raise ValueError(f"A tree takes at most {_MOST_ROWS:,} rows. Pass a sample of X.")
        self.limits = limits_of(model, n_rows, n_columns or width)
        self._shared, self._alpha = n_trees is None, model.ccp_alpha
        self._columns = np.arange(width, dtype=np.intc)
        self.threads = threads_for(32 * (X.size + n_rows) * (n_trees or 1), n_jobs)
        # How many trees `grow` hands to the kernel at once.
        self.batch = min(n_trees or 1, self.threads * min(1 + _ROWS_A_ROUND // n_rows, 32))
        leaves = min(n_rows // self.limits.min_leaf, 1 << min(self.limits.max_depth, 30))
        leaves = min(leaves, self.limits.max_leaves or leaves)
        classes, categories = int(model._value_widths.max()), model._schema.n_categories
        cutter = _cutter_for(self.limits, y.shape[1], classes)
        output_bytes = 12 + 8 * classes * (cutter is OutputCutter)
        sparse = not isinstance(X, np.ndarray) and (
            self.limits.random or X.size < _WELL_FILLED * n_rows * width
        )
        require_memory(
            ((12 + self.threads) * X.size if sparse else 4 * n_rows * width)
            + self.threads * n_rows * (40 + output_bytes * y.shape[1])
            + self.batch * (12 * n_rows + 40 * leaves),
            "Growing the trees",
            "Pass fewer rows, or use fewer threads.",
        )
        wanted = (categories > 0) | _ranking_pays(self.limits, X, n_trees or n_rounds)
        # The kernel looks for Ctrl-C only between columns.
        rank = interruptible(ColumnRanks, LARGE_SORT * X.shape[1])
        ranks = rank(X, wanted, is_by_columns(X), sparse, self.threads)
        plan = Plan(ranks, y, classes, self.limits, categories)
        self._grove = Grove(
            plan,
            cutter,
            self.batch,
            self.threads if self._shared else min(self.threads, self.batch),
        )
        self._types = _NODE_TYPES | {"value": (np.float64, (y.shape[1] * classes,))}
        if categories.any():
            self._types["n_codes"] = np.intc

    def grow(
        self, seeds: Array, weights_of: Callable[[slice], Array], columns: Array | None = None
    ) -> Trees:
        """A tree for each seed, from its row of `columns`, or else from all of them.

        `weights_of` is asked for a slice of the trees at a time. It gives a float64 vector of the
        rows' weights, or one for each tree. Each must have some weight.
        """
        seeds = np.asarray(seeds, np.uint64)
        columns = self._columns if columns is None else np.ascontiguousarray(columns, np.intc)
        columns = np.broadcast_to(columns, (len(seeds), columns.shape[-1]))
        nodes, codes, sizes = _Store(self._types), _Store({"codes": np.intc}), []
        for start in range(0, len(seeds), self.batch):
            some = slice(start, min(start + self.batch, len(seeds)))
            weights = np.ascontiguousarray(weights_of(some), np.float64)
            weights = np.broadcast_to(weights, (some.stop - start, weights.shape[-1]))
            n_nodes, n_codes = self._grove.grow(seeds[some], weights, columns[some], self._shared)
            share = some.stop / len(seeds)
            starts = nodes.claim(n_nodes, share), codes.claim(n_codes, share)
            write_trees(self._grove, nodes.arrays | codes.arrays, *starts)
            sizes.append(n_nodes)
        arrays = nodes.filled() | (codes.filled() if "n_codes" in self._types else {})
        trees = Trees(**arrays, sizes=np.concatenate(sizes))
        if not self._alpha:
            return trees
        return Trees.join([pruned(trees[t], self._alpha) for t in range(len(trees))])
