"""A booster in training."""

from typing import Any

from fastml._core.arrays import Array
from fastml.ensemble._boosting.binning import Binned
from fastml.ensemble._boosting.objective import Objective
from fastml.ensemble._boosting.settings import Settings


class Booster:
    """Adds a round of trees at a time, one for each score. It is not part of a fitted state.

    Parameters
    ----------
    binned : Binned
    y : array of shape (rows,)
        Of any numeric dtype. uint8 or float32 saves memory. The caller checks its range.
    weights : float64 array or None
        Finite, not negative, and not all zero.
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
        raise NotImplementedError

    def add_round(self) -> None:
        """Grow a tree for each score, and add its values to `scores`."""
        raise NotImplementedError

    @property
    def scores(self) -> Array:
        """The training rows' raw scores, (rows, n_scores) float64: a view, which rounds change."""
        raise NotImplementedError

    def mean_loss(self) -> float:
        """Of the training rows, at `scores`. It costs a pass over them."""
        raise NotImplementedError

    def trees(self, start: int = 0, stop: int | None = None) -> Any:
        """A slice of the rounds that this booster added, in the flat format of `fastml.tree`.

        Tree ``r * n_scores + k`` adds to score k. Values include the learning rate, and not the
        starting scores. Thresholds are in X's own units. Nodes keep their rows' count, their sum
        of Hessians and their split's gain. ``trees(-1)`` is the last round, and is cheap.
        """
        raise NotImplementedError
