"""The optimum of a decision process, by number and by name."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from fastml._core.checks import Check
from fastml._core.inputs.arrays import Array
from fastml._core.state import Saved


@dataclass(frozen=True, eq=False)
class Solution(Saved):
    """What `MDP.solve` finds.

    Attributes
    ----------
    values : ndarray of shape (n_states,)
    q : ndarray of shape (n_states, n_actions)
        The value of each action, and -inf if it is forbidden.
    policy : ndarray of shape (n_states,)
        The number of a best action. It is 0 in a terminal state.
    error_bound : float
        No entry of `values` or `q` is further than this from the optimum.
    n_iter : int

    Examples
    --------
    >>> from fastml.rl import MDP
    >>> MDP.from_grid(["S.G"], gamma=0.5).solve().named_policy
    {(0, 0): 'right', (0, 1): 'right'}
    """

    values: Array
    q: Array
    policy: Array
    error_bound: float
    n_iter: int
    states: Sequence[Any] = field(repr=False)
    actions: Sequence[Any] = field(repr=False)
    terminal: Array = field(repr=False)
    grid: Array | None = field(default=None, repr=False)

    @property
    def named_values(self) -> dict[Any, float]:
        """Each state's value, by name."""
        return dict(zip(self.states, self.values.tolist(), strict=True))

    @property
    def named_policy(self) -> dict[Any, Any]:
        """The best action in each state that is not terminal, by name."""
        live = np.flatnonzero(~self.terminal).tolist()
        return {self.states[state]: self.actions[self.policy[state]] for state in live}

    def _reopen(self, check: Check) -> None:
        count, width = check.numbers((len(self.states), len(self.actions)), "q")
        check.numbers((count,), "values")
        check.indices(width, (count,), "policy")
        check.array(np.bool_, (count,), "terminal")
