"""From an environment's observations to a network's inputs, by way of the replay buffer."""

import math
from typing import Any, NamedTuple

import numpy as np

from fastml._core.checks import SOME, Check
from fastml._core.inputs.arrays import Array, Data, as_floats, as_matrix, refuse_masked
from fastml._core.runtime.memory import require_memory
from fastml._kernels.replay import Replay
from fastml.rl._spaces import discrete_values, forbidden_by

_DTYPES = {"observations": np.float32, "actions": np.intc, "rewards": np.float32, "fates": np.uint8}
_MASKS = {"forbidden", "by_state"}
# float32, in which the buffer keeps a state's number, counts exactly this far.
_MOST_STATES = 1 << 24


class Observations(NamedTuple):
    """An observation space: arrays of a `shape`, or else `states` integers from `first` on."""

    shape: tuple[int, ...]
    first: int = 0
    states: int = 0

    @classmethod
    def of(cls, space: Any) -> "Observations":
        if states := discrete_values(space):
            if len(states) > _MOST_STATES:
                raise ValueError(
                    f"DQN has an input for each of these {len(states):,} states, and takes at "
                    f"most {_MOST_STATES:,}. Describe each state by an array of features."
                )
            return cls((), states.start, len(states))
        if (shape := getattr(space, "shape", None)) is None or 0 in shape:
            raise ValueError(
                f"DQN needs observations that are arrays of one shape, or numbered states. Got "
                f"{space}. Wrap the environment in gymnasium.wrappers.FlattenObservation."
            )
        return cls(tuple(map(int, shape)))

    def __str__(self) -> str:
        if self.states:
            return f"integers from {self.first} to {self.first + self.states - 1}"
        return f"arrays of shape {self.shape}"

    @property
    def width(self) -> int:
        return math.prod(self.shape)

    def one(self, observation: Any) -> Array:
        """What an environment gave, as a flat float64 array. A state is counted from 0."""
        values = np.asarray(observation, np.float64)
        if values.shape != self.shape:
            raise ValueError(
                f"The environment's observation space has {self}, but it gave an observation of "
                f"shape {values.shape}."
            )
        return self._numbered(values.ravel()) if self.states else values.ravel()

    def many(self, observations: Data) -> tuple[Array, bool]:
        """A checked matrix with a row for each observation, and whether only one was given."""
        refuse_masked(observations, "observations")
        values = observations.toarray() if hasattr(observations, "toarray") else observations
        values = as_matrix(values) if hasattr(values, "columns") else np.asarray(values)
        single = values.shape == self.shape
        if not single and values.shape[1:] not in (self.shape, (self.width,)):
            raise ValueError(
                f"DQN was fitted on {self}. Pass one of them, or several along the first axis. "
                f"Got shape {values.shape}."
            )
        name = "observations"
        matrix = as_floats(as_matrix(values.reshape(-1, self.width), name), name)
        return (self._numbered(matrix) if self.states else matrix), single

    def _numbered(self, values: Array) -> Array:
        numbers = values - np.float64(self.first)
        known = (numbers >= 0) & (numbers < self.states) & (numbers == np.floor(numbers))
        if not known.all():
            raise ValueError(f"The observations must be {self}. Got {values[~known][0]:g}.")
        return numbers

    def check(self, check: Check) -> None:
        check.instance(tuple, shape=self.shape)
        for length in self.shape:
            check.count(1, math.inf, length=length)
        check.count(0, 0 if self.shape else _MOST_STATES, states=self.states)
        check.count(-(1 << 62), 1 << 62, first=self.first)


class Memory:
    """A replay buffer for the length of one fit. See ``src_ext/fastml/_kernels/replay.pyx``."""

    def __init__(
        self,
        space: Observations,
        n_actions: int,
        slots: int,
        standardize: bool,
        kept: dict[str, Any] | None,
    ) -> None:
        # Twice, because `state` copies it.
        require_memory(
            2 * slots * (4 * space.width + 9),
            f"A replay buffer of {slots:,} observations",
            "Use a smaller buffer_size.",
        )
        self._space, self._n_actions, self._arrays = space, n_actions, {}
        for name, dtype in _DTYPES.items():
            shape = (slots, space.width) if name == "observations" else (slots,)
            self._arrays[name] = np.zeros(shape, dtype)
        filled = seen = 0
        self._moments = np.zeros((3, space.width)) if standardize and not space.states else None
        if kept is not None:
            filled, seen = min(len(kept["fates"]), slots), kept["seen"]
            for name, array in self._arrays.items():
                array[:filled] = kept[name][-filled:]
            if self._moments is not None:
                self._moments[:] = kept["moments"]
        self.ring = Replay(
            **self._arrays, filled=filled, moments=self._moments, seen=seen, states=space.states
        )
        # What each numbered state forbade when it was last seen.
        self.by_state: Array | None = None
        if kept is not None and "forbidden" in kept:
            self._keep_masks()
            self._arrays["forbidden"][:filled] = kept["forbidden"][-filled:]
            self.by_state = kept["by_state"].copy() if space.states else None

    def _keep_masks(self) -> None:
        """They take no room until an action is forbidden."""
        shape = len(self._arrays["fates"]), self._n_actions
        require_memory(2 * math.prod(shape), "The action masks", "Use a smaller buffer_size.")
        self._arrays["forbidden"] = np.zeros(shape, bool)
        self.ring.forbidden = self._arrays["forbidden"].view(np.uint8)
        if self._space.states:
            self.by_state = np.zeros((self._space.states, self._n_actions), bool)

    def observe(self, observation: Any, terminal: bool, mask: Any) -> None:
        if not self.ring.observe(values := self._space.one(observation), terminal):
            raise ValueError(
                f"The environment gave an observation with NaN, infinity or a value beyond "
                f"float32: {observation}. Clip or rescale its observations."
            )
        if mask is not None or "forbidden" in self._arrays:
            shape = (self._n_actions,)
            forbidden = np.zeros(shape, bool) if mask is None else forbidden_by(mask, shape)
            if "forbidden" not in self._arrays:
                if not forbidden.any():
                    return
                self._keep_masks()
            self._arrays["forbidden"][self.ring.newest] = forbidden
            if self.by_state is not None and not terminal:
                self.by_state[int(values[0])] = forbidden

    @property
    def mean(self) -> Array:
        return np.zeros(self._space.width) if self._moments is None else self._moments[:2].sum(0)

    def state(self) -> dict[str, Any]:
        """What a later fit resumes from: the filled slots, oldest first, and the moments."""
        end, filled = self.ring.newest + 1, self.ring.filled
        slots = {
            name: np.concatenate([array[end:filled], array[:end]])
            for name, array in self._arrays.items()
        }
        masks = {"by_state": self.by_state} if "forbidden" in slots else {}
        return slots | masks | {"moments": self._moments, "seen": self.ring.seen}


def check_memory(check: Check, kept: Any, space: Observations, n_actions: int) -> None:
    """Check a loaded `Memory.state`."""
    names = {*_DTYPES, "moments", "seen"}
    check.that(isinstance(kept, dict) and set(kept) in (names, names | _MASKS), "no buffer")
    slots, _ = check.array(np.float32, (SOME, space.width), observations=kept["observations"])
    for name in "rewards", "fates":
        check.array(_DTYPES[name], (slots,), **{name: kept[name]})
    check.indices(n_actions, (slots,), actions=kept["actions"])
    check.count(slots, math.inf, seen=kept["seen"])
    if kept["moments"] is not None:
        check.array(np.float64, (3, space.width), moments=kept["moments"])
    if "forbidden" in kept:
        check.array(np.bool_, (slots, n_actions), forbidden=kept["forbidden"])
        check.that(not kept["forbidden"].all(axis=1).any(), "an observation allows no action")
        if space.states:
            check.array(np.bool_, (space.states, n_actions), by_state=kept["by_state"])
    if space.states:
        known = (kept["observations"] >= 0) & (kept["observations"] < space.states)
        check.that(known.all(), "its buffer has a state that does not exist")
