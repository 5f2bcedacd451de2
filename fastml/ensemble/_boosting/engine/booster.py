"""A booster in training."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from fastml._core.inputs.arrays import Array
from fastml._core.runtime.memory import require_memory
from fastml._core.runtime.threads import threads_for
from fastml._kernels.growth import Grower, Rounds
from fastml.ensemble._boosting.engine.binning import Binned
from fastml.ensemble._boosting.engine.objective import Gradients, Objective, as_targets, quantile_of
from fastml.ensemble._boosting.engine.plan import Plan
from fastml.ensemble._boosting.engine.settings import Settings
from fastml.tree._format import Trees

# As in src_ext/boosting/nodes.pxd.
_NODE = np.dtype(
    [(name, np.float64) for name in ("value", "gain", "hessian")]
    + [(name, np.intc) for name in ("left", "right", "column", "bin", "count")]
    + [("missing_left", np.uint8), ("categorical", np.uint8), ("categories", np.uint8, 32)],
    align=True,
)
# A tree that outgrows its room for leaves is grown again with more.
_FIRST_CAPACITY = 1024
# The memory of the histograms that are kept for subtraction.
_HISTOGRAM_BYTES = 1 << 29
_ROUNDS_TO_RECOVER = 30


def residuals(rows: Array, y: Array, scores: Array, weights: Array | None) -> tuple[Array, Any]:
    """Of some rows, with their weights."""
    return y.take(rows) - scores[0].take(rows), None if weights is None else weights.take(rows)


class Booster:
    """Adds a round of trees at a time, one for each score. It is not part of a fitted state.

    Parameters
    ----------
    binned : Binned
    y : array of shape (rows,)
        Of any numeric dtype. uint8 or float32 saves memory. The caller checks its range.
    weights : contiguous array or None
        Finite, not negative, and not all zero. float64, or for a dense X, 0 and 1 as uint8.
    objective : Objective
    settings : Settings
    scores : array of shape (n_scores,) or (rows, n_scores)
        Where to start: ``objective.baseline(y, weights)``, or an earlier model's raw predictions.
    seed : int
    first_round : int
        Draws depend on the seed and the round's number alone, so a fit that is resumed with the
        count of its earlier rounds draws what an unbroken one does.
    """

    def __init__(
        self,
        binned: Binned,
        y: Array,
        weights: Array | None,
        objective: Objective,
        settings: Settings,
        scores: Array,
        seed: int = 0,
        first_round: int = 0,
    ) -> None:
        self._binned, self._y, self._weights = binned, as_targets(y), weights
        self._objective, self._settings = objective, settings
        self._seed, self._first_round = seed, first_round
        self._plan = Plan(binned, weights, objective, settings)
        self._grown: list[bytes] = []
        self._lay_out(scores)
        self._make_room(_FIRST_CAPACITY)

    def _lay_out(self, scores: Array) -> None:
        """Make the rows' scores and gradients."""
        n_scores, n_rows = self._objective.n_scores, self._binned.n_rows
        require_memory(
            16 * n_scores * n_rows, "The rows' scores and gradients", "Use fewer rows or classes."
        )
        self._scores = np.empty((n_scores, n_rows))
        self._scores.T[:] = scores
        self._gradients = Gradients(self._objective, self._y, self._weights)

    def _make_room(self, capacity: int) -> None:
        self._capacity = min(capacity, self._plan.most_leaves)
        self._nodes = np.empty((self._objective.n_scores, 2 * self._capacity), _NODE)
        self._make_growers()

    def _count_slots(self, n_growers: int) -> int:
        """How many histograms each grower may keep."""
        size = n_growers * (16 * int(self._binned.features["cell"][-1]) + 1)
        n_slots = max(
            2, min(self._plan.most_open + 1, self._capacity + 1, _HISTOGRAM_BYTES // size)
        )
        require_memory(n_slots * size, "The histograms", "Use fewer bins or columns.")
        return n_slots

    def _make_growers(self) -> None:
        binned, n_scores = self._binned, self._objective.n_scores
        n_cells = int(binned.features["cell"][-1])
        threads = threads_for(n_scores * (binned.n_rows * binned.row_cycles + 64 * n_cells))
        # Trees side by side need no waiting, but may leave threads idle at a round's end.
        busy = n_scores / (-(-n_scores // threads) * threads)
        apart = n_scores > 1 and (busy > 0.8 or binned.n_rows * binned.row_cycles < 1 << 19)
        n_growers = min(threads, n_scores) if apart else 1
        n_slots = self._count_slots(n_growers)
        growers = [
            Grower(binned, self._plan, self._capacity, n_slots, 1 if apart else threads)
            for _ in range(n_growers)
        ]
        self._rounds = Rounds(growers, self._scores, self._nodes, self._seed)

    def _grow(self, number: int, counts: Array, adding: bool) -> None:
        """Grow the round's trees whose `counts` of nodes are 0, unless they outgrow their room."""
        self._rounds.grow(self._gradients, number, counts, adding)

    def _add_values(self) -> None:
        self._rounds.add_values()

    def _leaves(self) -> Iterator[tuple[int, Any]]:
        """Each leaf of the new tree: its node, and the `residuals` of its rows."""
        for node, rows in self._rounds.leaves():
            yield node, residuals(rows, self._y, self._scores, self._weights)

    def add_round(self) -> None:
        """Grow a tree for each score, and add its values to `scores`."""
        self._gradients.update(self._scores)
        quantile, n_scores = self._objective.quantile, self._objective.n_scores
        number = self._first_round + len(self._grown) // n_scores
        counts, trees = np.zeros(n_scores, np.intc), {}
        exponential = self._objective.loss in ("poisson", "gamma")
        while True:
            self._grow(number, counts, quantile is None and not exponential)
            if quantile is not None and counts[0]:
                self._take_quantiles(self._nodes[0, : counts[0]], quantile)
            elif exponential and counts[0]:
                self._limit_overshoot(self._nodes["value"][0, : counts[0]])
            for k, count in enumerate(counts.tolist()):
                if count and k not in trees:
                    # As bytes, which NumPy copies and joins far faster than records.
                    trees[k] = self._nodes[k, :count].tobytes()
            if len(trees) == n_scores:
                break
            self._make_room(8 * self._capacity)
        self._grown += [trees[k] for k in range(n_scores)]

    def _take_quantiles(self, nodes: Array, quantile: float) -> None:
        """Give the new tree's leaves their values of least loss, and add them to the scores."""
        values = nodes["value"]
        for node, (errors, weights) in self._leaves():
            if len(errors):
                values[node] = self._settings.learning_rate * quantile_of(errors, weights, quantile)
        if self._plan.monotonic.any():
            _restore_order(nodes, np.asarray(self._settings.monotonic))
        self._add_values()

    def _limit_overshoot(self, values: Array) -> None:
        """Shorten the new tree's ruinous steps, and add its values to the scores.

        Up an exponential, a Newton step of v is long where the best step is log(1 + v). The way
        back is slow, at one learning rate a round.
        """
        rate = self._settings.learning_rate
        most = np.log1p(np.abs(values) / rate) + _ROUNDS_TO_RECOVER * rate
        np.clip(values, -most, most, out=values)
        self._add_values()

    @property
    def scores(self) -> Array:
        """The training rows' raw scores, (rows, n_scores) float64: a view, which rounds change."""
        return self._scores.T

    def mean_loss(self) -> float:
        """Of the training rows, at `scores`. It costs a pass over them."""
        return self._objective.mean_loss(self._y, self.scores, self._weights)

    def trees(self, start: int = 0) -> Trees:
        """The rounds that this booster added, from `start` on, in the flat format of `fastml.tree`.

        Tree ``r * n_scores + k`` adds to score k. Values include the learning rate, and not the
        starting scores. Thresholds are in X's own units. Nodes keep their rows' count, their sum
        of Hessians and their split's gain. ``trees(-1)`` is the last round, and is cheap.
        """
        n_scores, binned = self._objective.n_scores, self._binned
        rounds = range(len(self._grown) // n_scores)[start:]
        grown = self._grown[rounds.start * n_scores : rounds.stop * n_scores]
        nodes = np.frombuffer(b"".join(grown), _NODE)
        n_codes = codes = None
        if (categorical := np.flatnonzero(nodes["categorical"])).size:
            bits = np.unpackbits(nodes["categories"][categorical], axis=1, bitorder="little")
            n_codes, codes = np.zeros(len(nodes), np.intc), np.nonzero(bits)[1]
            n_codes[categorical] = bits.sum(axis=1)
        return Trees(
            left=nodes["left"],
            right=nodes["right"],
            feature=nodes["column"],
            threshold=binned.edges[binned.edge_starts[nodes["column"]] + nodes["bin"]],
            missing_left=nodes["missing_left"],
            value=nodes["value"].copy(),
            n_codes=n_codes,
            codes=codes,
            sizes=np.array([len(tree) for tree in grown]) // _NODE.itemsize,
            n_samples=nodes["count"].copy(),
            weight=nodes["hessian"].copy(),
            gain=nodes["gain"].copy(),
        )


def _restore_order(nodes: Array, directions: Array) -> None:
    """Clip a tree's new values to its monotonic constraints.

    The bounds of its growth do not serve, since they are in the gradients' units and not in y's.
    """
    values, weights = nodes["value"].tolist(), nodes["hessian"].tolist()
    links = nodes[["left", "right", "column"]].tolist()
    splits = [(node, *link) for node, link in enumerate(links) if link[0] >= 0]
    for node, left, right, _ in reversed(splits):
        share = weights[right] / (weights[node] or 1)
        values[node] = values[left] + share * (values[right] - values[left])
    bounds = [(-np.inf, np.inf)] * len(nodes)
    for node, left, right, column in splits:
        low, high = bounds[left] = bounds[right] = bounds[node]
        if direction := directions[column]:
            middle = sum(min(max(values[child], low), high) for child in (left, right)) / 2
            bounds[left], bounds[right] = [(low, middle), (middle, high)][:: int(direction)]
    nodes["value"] = np.clip(values, *np.transpose(bounds))
