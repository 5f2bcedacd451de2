"""A booster whose rows lie in blocks. Trees are decided here, from the blocks' summed histograms.

Each block keeps its bins, its scores and its gradients. All are pure functions of the block and of
the trees so far. See src_ext/boosting/relay.pxi.
"""

import operator
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np

from fastml._core.dask.block_inputs import cut_for
from fastml._core.dask.blocks import Blocks, add_each, stack_each
from fastml._core.inputs.arrays import Array
from fastml._kernels.growth import Follower, Rounds, Steerer
from fastml.ensemble._boosting.engine.binning import Binned
from fastml.ensemble._boosting.engine.booster import Booster, residuals
from fastml.ensemble._boosting.engine.objective import Gradients, Objective
from fastml.ensemble._boosting.engine.plan import Plan
from fastml.ensemble._boosting.engine.settings import Settings

# A block's answer to one request has histograms of at most about this many bytes in all.
_ANSWER_BYTES = 1 << 22


class _Share(NamedTuple):
    """What a block keeps for the whole fit."""

    binned: Binned
    plan: Plan
    start: int


class _Tree(NamedTuple):
    """What a block needs to find a growing tree's leaves."""

    score: int
    draws: tuple[int, float, bytes]
    splits: tuple[tuple[int, bytes], ...] = ()


def _share(
    binned: Binned, weights: Array | None, objective: Objective, settings: Settings, start: int
) -> _Share:
    return _Share(binned, Plan(binned, weights, objective, settings), start)


def _first_scores(y: Array, start: Array) -> Array:
    return np.array(np.broadcast_to(start, (len(y), start.shape[-1])).T, np.float64, order="C")


def _derive(
    scores: Array, y: Array, weights: Array | None, objective: Objective, factors: Any
) -> tuple[Array, Array]:
    gradients = Gradients(objective, y, weights)
    return gradients.pairs, gradients.deriver(scores)(factors)


def _follow(share: _Share, derived: tuple[Array, Array], tree: _Tree, spare: int = 0) -> Follower:
    capacity, pairs = 1 + len(tree.splits) + spare, derived[0][tree.score]
    follower = Follower(share.binned, share.plan, capacity, pairs, share.start, tree.draws)
    for split in tree.splits:
        follower.split(*split)
    return follower


def _ask(share: _Share, derived: Any, tree: _Tree, name: str, *arguments: int) -> Any:
    return getattr(_follow(share, derived, tree), name)(*arguments)


def _histograms(
    share: _Share, derived: Any, tree: _Tree, leaf: int, grid: bytes, coming: list[Any]
) -> list[Array]:
    follower = _follow(share, derived, tree, len(coming))
    found = [follower.histogram(leaf, grid)]
    for (_, is_right), left, split, its_grid in coming:
        right = follower.split(left, split)
        found.append(follower.histogram(right if is_right else left, its_grid))
    return found


def _leaf_residuals(share: _Share, derived: Any, tree: _Tree, *columns: Any) -> list[Any]:
    follower = _follow(share, derived, tree)
    return [residuals(follower.rows_of(leaf), *columns) for leaf in range(1 + len(tree.splits))]


def _added(scores: Array, share: _Share, derived: Any, trees: list[tuple[_Tree, Array]]) -> Array:
    scores = scores.copy()
    for tree, values in trees:
        _follow(share, derived, tree).add(values, scores[tree.score])
    return scores


class _BlockGradients(Gradients):
    """`derived` has each block's pairs and sizes."""

    def __init__(self, objective: Objective, y: Blocks, weights: Any) -> None:
        super().__init__(objective, np.empty(0), None)
        self._rows = y, weights, objective

    def deriver(self, scores: Any) -> Callable[[tuple[float, float]], Array]:
        def derive(factors: tuple[float, float]) -> Array:
            self.derived = scores.map(_derive, *self._rows, factors).hold()
            return self.derived.reduce(operator.itemgetter(1), np.add)

        return derive


class _Passes:
    """The passes that a `Steerer` asks for, to grow one tree."""

    def __init__(self, shares: Blocks, derived: Blocks, score: int, n_used: int | None) -> None:
        """`n_used` counts the rows that every tree learns from, unless they are drawn."""
        self._shares, self._derived, self._score, self._n_used = shares, derived, score, n_used
        self._ahead: dict[Any, Array] = {}

    def _sum(self, name: str, *arguments: int) -> Any:
        return self._shares.reduce(_ask, np.add, self._derived, self.tree, name, *arguments)

    def plant(self, key: int, salt: float, drawn: bytes) -> int:
        self.tree = _Tree(self._score, (key, salt, drawn))
        return self._n_used or int(self._sum("count", 0))

    def split(self, leaf: int, split: bytes) -> None:
        self.tree = self.tree._replace(splits=(*self.tree.splits, (leaf, split)))

    def histogram(self, name: Any, leaf: int, grid: bytes, coming: list[Any]) -> Array:
        """A request costs far more than a histogram does, so it also fetches those `coming`.

        A child's `name` is its parent's number and whether it is on the right.
        """
        if name in self._ahead:
            return self._ahead.pop(name)
        most = _ANSWER_BYTES // (16 * 256 * len(self.tree.draws[2]))
        coming = [each for each in coming if each[0] not in self._ahead][:most]
        arguments = self._derived, self.tree, leaf, grid, coming
        wanted, *others = self._shares.reduce(_histograms, add_each, *arguments)
        self._ahead.update(zip((each[0] for each in coming), others, strict=True))
        return wanted

    def measure(self, leaf: int) -> Array:
        return self._sum("measure", leaf)

    def finish(self, leaf_nodes: list[int]) -> Array:
        self.leaf_nodes = leaf_nodes
        return self._sum("sums")


class BlockBooster(Booster):
    """As `Booster`, for `Binned` blocks and a loss that is named."""

    _gradients: _BlockGradients
    # As `Blocks`, once they are laid out.
    _y: Any
    _scores: Any

    def _lay_out(self, scores: Any) -> None:
        blocks, objective = self._binned.blocks, self._objective
        n_used = len(self._y) if self._weights is None else int(np.count_nonzero(self._weights))
        self._n_used = n_used if self._settings.subsample == 1 else None
        self._y, self._weights = cut_for(blocks, self._y), cut_for(blocks, self._weights)
        arguments = self._weights, objective, self._settings, blocks.starts
        self._shares = blocks.map(_share, *arguments).hold()
        self._scores = self._y.map(_first_scores, scores).hold()
        self._gradients = _BlockGradients(objective, self._y, self._weights)
        self._new: list[_Passes] = []

    def _make_growers(self) -> None:
        self._n_slots = self._count_slots(1)

    def _grow(self, number: int, counts: Array, adding: bool) -> None:
        binned, gradients = self._binned, self._gradients
        for score in np.flatnonzero(counts == 0).tolist():
            passes = _Passes(self._shares, gradients.derived, score, self._n_used)
            room = self._capacity, self._n_slots
            steerer = Steerer(binned.outline, self._plan, *room, passes, binned.n_rows)
            alone = (np.arange(len(counts)) != score).astype(np.intc)
            rounds = Rounds([steerer], np.empty((len(counts), 1)), self._nodes, self._seed)
            rounds.grow(gradients, number, alone, False)
            if alone[score]:
                counts[score] = alone[score]
                self._new.append(passes)
        if adding:
            self._add_values()

    def _leaves(self) -> Iterator[tuple[int, Any]]:
        (new,), columns = self._new, (self._y, self._scores, self._weights)
        found = self._shares.map(_leaf_residuals, self._gradients.derived, new.tree, *columns)
        for node, *parts in zip(new.leaf_nodes, *found.collect(), strict=True):
            yield node, stack_each(*parts)

    def _add_values(self) -> None:
        values = self._nodes["value"]
        trees = [(each.tree, values[each.tree.score, each.leaf_nodes]) for each in self._new]
        self._scores = self._scores.map(_added, self._shares, self._gradients.derived, trees).hold()
        self._new = []

    @property
    def scores(self) -> Any:
        return self._scores.map(np.transpose)
