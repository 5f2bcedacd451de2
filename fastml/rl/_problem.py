"""What the solvers of a decision process take and give."""

from functools import cached_property
from typing import NamedTuple

import numpy as np

from fastml._core.inputs.arrays import Array, Matrix
from fastml.rl._graphs import steps_to_end
from fastml.rl._matrices import ROUNDING, row_sums
from fastml.rl._names import Names


class Answer(NamedTuple):
    values: Array
    q: Array
    policy: Array
    error_bound: float


class Problem:
    """P and the rewards as `Sweeps` takes them, and a gamma."""

    def __init__(
        self, P: Matrix, rewards: Array, gamma: float, states: Names, may_end: bool
    ) -> None:
        self.P, self.rewards, self.gamma, self.states = P, rewards, gamma, states
        self.may_end = may_end

    @cached_property
    def leaks(self) -> Array:
        """Whether the process may end on taking each action in each state."""
        short = row_sums(self.P).reshape(self.rewards.shape) < 1 - 2 * ROUNDING
        return short & (self.rewards > -np.inf)

    def require_an_end(self, under: str = "") -> Array:
        """Return how far each state is from an end."""
        steps = steps_to_end(self.P, self.leaks)
        if np.isinf(steps).any():
            raise ValueError(
                f"gamma is 1, but there is no way to end from "
                f"{self.states.describe(int(steps.argmax()))}{under}, so its rewards add up for "
                "ever. Use a gamma below 1, or name the states where it ends in `terminal`."
            )
        return steps

    def rows_of(self, policy: Array) -> Array:
        return np.arange(len(policy)) * self.rewards.shape[1] + policy
