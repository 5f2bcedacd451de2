"""The one format of fitted trees, whether single, in a forest or boosted."""

from collections.abc import Sequence
from dataclasses import dataclass, fields
from functools import cached_property
from typing import Any

import numpy as np

from fastml._core.checks import ANY, SOME, Check
from fastml._core.inputs.arrays import Array, Matrix, csr_class, empty_result
from fastml._core.runtime.memory import require_memory
from fastml._core.runtime.threads import threads_for
from fastml._core.state import STATE_VERSION, VERSION_KEY, Saved
from fastml._kernels.splits import Nodes, fill_paths
from fastml.tree._predictor import Predictor

LEAF = -1
_DTYPES = {
    "left": np.intc,
    "right": np.intc,
    "feature": np.intc,
    "threshold": np.float64,
    "missing_left": np.bool_,
    "value": np.float64,
    "n_codes": np.intc,
    "codes": np.intc,
    "sizes": np.intp,
    "n_samples": np.intc,
}
_OPTIONAL = ("n_codes", "codes", "sizes", "impurity", "n_samples", "weight", "gain")
_MOST_CODES = 1 << 30


@dataclass(frozen=True, eq=False, repr=False)
class Trees(Saved):
    """One or more trees, their nodes end to end. The arrays must not change afterwards.

    Within its tree a node is numbered from the root, 0, in any order that puts a parent before its
    children. Every node is reachable. At a split, a row goes

    - as `missing_left` says, if its `feature` is NaN;
    - else at a categorical split, left if the feature is one of the node's `codes`;
    - else left if ``float64(feature) <= threshold``, which may be infinite.

    The methods take X as ``TableEstimator`` gives it: float32 or float64, an array or CSR.
    """

    left: Array  # LEAF at a leaf, where only `value` is read
    right: Array
    feature: Array
    threshold: Array
    missing_left: Array
    value: Array  # (nodes, values)
    # Each node's count of codes, 0 unless its split is categorical. None if no split is.
    n_codes: Array | None = None
    codes: Array | None = None  # node after node, each node's in rising order
    sizes: Array | None = None  # each tree's count of nodes. None for one tree
    # For `tree_`, importances and exports. No prediction depends on them.
    impurity: Array | None = None
    n_samples: Array | None = None
    weight: Array | None = None
    gain: Array | None = None

    def __post_init__(self) -> None:
        for name, dtype in _DTYPES.items():
            if (array := getattr(self, name)) is not None:
                vars(self)[name] = np.ascontiguousarray(array, dtype)
        vars(self)["value"] = self.value.reshape(len(self.left), -1)

    def arrays(self) -> dict[str, Any]:
        return {field.name: getattr(self, field.name) for field in fields(self)}

    def __getstate__(self) -> dict[str, Any]:
        held = {name: array for name, array in self.arrays().items() if array is not None}
        return held | {VERSION_KEY: STATE_VERSION}

    def _reopen(self, check: Check) -> None:
        (n_nodes,) = check.array(np.intc, (SOME,), "left")
        shapes: dict[str, Any] = {"value": (n_nodes, SOME), "codes": (ANY,), "sizes": (SOME,)}
        for name, array in self.arrays().items():
            if array is not None or name not in _OPTIONAL:
                check.array(_DTYPES.get(name, np.number), shapes.get(name, (n_nodes,)), name)
        self.__post_init__()
        if self.sizes is not None:
            check.indices(n_nodes + 1, (SOME,), "sizes", least=1)
            check.that(self.sizes.sum() == n_nodes, "sizes does not count the nodes")
        if self.n_codes is not None or self.codes is not None:
            (n_codes,) = check.indices(_MOST_CODES, (ANY,), "codes")
            check.indices(n_codes + 1, (n_nodes,), "n_codes")
            check.that(self.code_starts[-1] == n_codes, "n_codes does not count the codes")
        if self.n_samples is not None:
            check.moderate("n_samples", least=0)
        check.that(Nodes(self).are_trees(), "its nodes do not form trees")

    def check_for(self, check: Check, width: int, n_values: int) -> None:
        """Check that these loaded trees read `width` columns, and give `n_values` at a leaf."""
        check.that(self.value.shape[1] == n_values, f"its leaves do not hold {n_values} values")
        highest = self.feature.max(where=self.left != LEAF, initial=-1)
        check.that(int(highest) < width, f"a tree splits on column {highest} of {width}")

    @cached_property
    def starts(self) -> Array:
        """Where each tree's nodes start, and where the last tree's end."""
        sizes = [len(self.left)] if self.sizes is None else self.sizes
        return np.concatenate([[0], np.cumsum(sizes)], dtype=np.intp)

    @cached_property
    def code_starts(self) -> Array:
        """Where each node's `codes` start, and where the last node's end."""
        starts = np.zeros(len(self.left) + 1, np.intp)
        if self.n_codes is not None:
            np.cumsum(self.n_codes, out=starts[1:])
        return starts

    def __len__(self) -> int:
        return 1 if self.sizes is None else len(self.sizes)

    def __getitem__(self, which: int | slice) -> "Trees":
        """One tree, or a non-empty run of trees, sharing these arrays."""
        run = range(len(self))[which]
        first, last = (run, run + 1) if isinstance(run, int) else (run.start, run.stop)
        nodes = slice(self.starts[first], self.starts[last])
        parts = {name: array[nodes] for name, array in self.arrays().items() if array is not None}
        if self.codes is not None:
            parts["codes"] = self.codes[
                self.code_starts[nodes.start] : self.code_starts[nodes.stop]
            ]
        return Trees(**{**parts, "sizes": np.diff(self.starts[first : last + 1])})

    @staticmethod
    def join(parts: Sequence["Trees"]) -> "Trees":
        """The trees of all the parts, in order. A statistic is kept if every part has it."""
        states = [{**part.arrays(), "sizes": np.diff(part.starts)} for part in parts]
        if any(part.n_codes is not None for part in parts):
            for state in states:
                if state["n_codes"] is None:
                    state["n_codes"] = np.zeros(len(state["left"]), np.intc)
                    state["codes"] = np.zeros(0, np.intc)
        names = [name for name in states[0] if all(state[name] is not None for state in states)]
        return Trees(**{name: np.concatenate([state[name] for state in states]) for name in names})

    @cached_property
    def _predictor(self) -> Predictor:
        return Predictor(self)

    @cached_property
    def _sparse_predictor(self) -> Predictor:
        return Predictor(self, sparse=True)

    def sums(
        self,
        X: Matrix,
        start: Array | None = None,
        n_trees: int | None = None,
        n_jobs: int | None = None,
    ) -> Array:
        """Each row's `start` plus the values of its leaves in the first `n_trees`, added in order.

        `start` is one row for all, or one for each row of X. It is zeros by default. If
        it is k times as wide as a value, as a booster's scores are for k classes, then tree t
        adds to the (t % k)th part of it.
        """
        start = np.zeros(self.value.shape[1]) if start is None else np.ascontiguousarray(start, "d")
        out = _result((X.shape[0], start.shape[-1]), np.float64)
        predictor = self._predictor if isinstance(X, np.ndarray) else self._sparse_predictor
        if n_trees is None or n_trees > predictor.n_trees:
            n_trees = predictor.n_trees
        predictor.run(X, start, out, n_trees, n_jobs)
        return out

    def apply(self, X: Matrix, n_jobs: int | None = None) -> Array:
        """Each row's leaf in each tree, by its number within the tree: (rows, trees)."""
        out = _result((len(self), X.shape[0]), np.intp)
        predictor = self._predictor if isinstance(X, np.ndarray) else self._sparse_predictor
        predictor.run(X, None, out, len(self), n_jobs)
        return out.T

    def decision_path(self, X: Matrix, n_jobs: int | None = None) -> Matrix:
        """A sparse (rows, nodes of all trees) matrix, with 1 where a row passes a node."""
        leaves = self.apply(X, n_jobs)
        leaves += self.starts[:-1]
        depths, parents = self._ancestry
        ends = np.cumsum(depths[leaves] + 1, dtype=np.intp).reshape(leaves.shape)
        size = int(ends[-1, -1])
        require_memory(12 * size, "The decision paths", "Pass fewer rows at a time.")
        nodes = np.empty(size, np.intc)
        fill_paths(leaves.T, parents, ends, nodes, threads_for(4 * size, n_jobs))
        starts = np.append(0, ends[:, -1]).astype(np.intp if size >> 31 else np.intc)
        shape = len(leaves), len(self.left)
        return csr_class()((np.ones(size, np.intp), nodes, starts), shape=shape)

    @cached_property
    def _ancestry(self) -> tuple[Array, Array]:
        return self._predictor.nodes.ancestry()

    @property
    def depths(self) -> Array:
        """Each node's depth, which is 0 at a root."""
        return self._ancestry[0]


def _result(shape: tuple[int, int], dtype: Any) -> Array:
    return empty_result(shape, dtype, "Pass fewer rows at a time.")
