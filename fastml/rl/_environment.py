"""Gymnasium's interface, without Gymnasium, for the environments that a kernel can also play."""

from dataclasses import dataclass
from functools import cached_property
from numbers import Integral
from typing import Any, ClassVar

import numpy as np

from fastml._core.checks import Check
from fastml._core.inputs.arrays import Array, Data
from fastml._core.rules import NONE, integer
from fastml._core.state import Saved
from fastml._kernels.episodes import World
from fastml.rl._matrices import Lottery, normalised
from fastml.rl._names import Names

_MAX_STEPS = NONE | integer(1)


@dataclass
class Discrete:
    """The whole numbers below `n`."""

    n: int

    start: ClassVar = 0
    shape: ClassVar = ()
    dtype: ClassVar = np.dtype(np.int64)

    @cached_property
    def _random(self) -> np.random.Generator:
        return np.random.default_rng()

    def seed(self, seed: int | None = None) -> None:
        self._random = np.random.default_rng(seed)

    def sample(self, mask: Array | None = None) -> int:
        if mask is None:
            return int(self._random.integers(self.n))
        return int(self._random.choice(np.flatnonzero(mask)))

    def contains(self, value: Any) -> bool:
        return isinstance(value, Integral) and 0 <= int(value) < self.n

    __contains__ = contains


class Environment(Saved):
    """A subclass defines `_move`, and `_world`, which does the same for the kernel.

    Observations and actions are numbers, even where the states and actions have names.
    """

    _caches = ("_first", "n_states", "n_actions", "observation_space", "action_space")

    def __init__(self, states: Names, actions: Names, start: Data, max_steps: int | None) -> None:
        _MAX_STEPS.check(max_steps, "max_steps", type(self).__name__)
        self._states, self._actions, self.max_steps = states, actions, max_steps
        self.n_states, self.n_actions = len(states), len(actions)
        self.observation_space, self.action_space = Discrete(len(states)), Discrete(len(actions))
        self._start = None if start is None else states.distribution(start, "start")
        self._random: np.random.Generator | None = None
        self._state: int | None = None
        self._elapsed = 0

    def _generator(self) -> np.random.Generator:
        """Made on first use, because seeding takes longer than solving a small process."""
        self._random = self._random or np.random.default_rng()
        return self._random

    @cached_property
    def _first(self) -> Lottery:
        """The states in which an episode may begin."""
        chances = self._default_start() if self._start is None else self._start
        return Lottery.of(chances[None])

    def _default_start(self) -> Array:
        return np.full(self.n_states, 1 / self.n_states)

    def _move(self, state: int, action: int, chance: float) -> tuple[int, float, bool]:
        """The next state, the reward, and whether the episode is over."""
        raise NotImplementedError

    def _world(self) -> World:
        raise NotImplementedError

    def _info(self, state: int) -> dict[str, Any]:
        return {}

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[int, dict[str, Any]]:
        """Begin an episode, in ``options["start"]`` if given. Return the state and a dict."""
        if seed is not None:
            self._random = np.random.default_rng(seed)
        if options and "start" in options:
            state = self._states.number(options["start"])
        else:
            state = int(self._first.targets[self._first.pick(0, self._generator().random())])
        self._state, self._elapsed = state, 0
        return state, self._info(state)

    def step(self, action: int) -> tuple[int, float, bool, bool, dict[str, Any]]:
        """Act. Return the next state, the reward, `terminated`, `truncated` and a dict."""
        if self._state is None:
            raise RuntimeError("No episode is in progress. Call reset first.")
        action = action[()] if isinstance(action, np.ndarray) else action
        if action not in self.action_space:
            action = self._actions.number(action)
        state, reward, terminated = self._move(self._state, int(action), self._generator().random())
        self._elapsed += 1
        truncated = not terminated and self._elapsed == self.max_steps
        self._state = None if terminated or truncated else state
        return state, reward, terminated, truncated, self._info(state)

    def close(self) -> None:
        """End the episode in progress."""
        self._state = None

    def __getstate__(self) -> dict[str, Any]:
        return super().__getstate__() | {"_random": self._generator()}

    def _reopen(self, check: Check) -> None:
        check.instance(Names, "_states", "_actions")
        check.instance(np.random.Generator, "_random")
        check.count(0, 1 << 62, "_elapsed")
        check.count(0, len(self._states) - 1, state=self._state or 0)
        episode = {name: getattr(self, name) for name in ("_random", "_state", "_elapsed")}
        start, limit = self._start, self.max_steps
        Environment.__init__(self, self._states, self._actions, None, limit)
        vars(self).update(episode)
        if start is not None:
            check.array(np.float64, (self.n_states,), start=start)
            self._start = normalised(start[None], lambda _: "start")[0]
