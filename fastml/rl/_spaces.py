"""Read an environment's spaces by their attributes, so that Gymnasium need not be installed."""

import math
from numbers import Integral
from typing import Any

import numpy as np

from fastml._core.inputs.arrays import Array, Data


def require_environment(env: Any, owner: str) -> None:
    needed = ("reset", "step", "observation_space", "action_space")
    if missing := [name for name in needed if not hasattr(env, name)]:
        cure = f"gymnasium.make({env!r})" if isinstance(env, str) else "what gymnasium.make returns"
        raise TypeError(
            f"{owner} needs an environment, and this {type(env).__name__} has no "
            f"{', '.join(missing)}. Pass {cure}, or an object with the same interface."
        )
    if hasattr(env, "single_action_space"):
        raise TypeError(
            f"{owner} steps one environment, and this is a vector of them. "
            "Use gymnasium.make, not gymnasium.make_vec."
        )


def discrete_values(space: Any) -> range | None:
    """The values of a space such as ``Discrete``, or None if it is of another kind."""
    count = getattr(space, "n", None)
    # MultiBinary has an `n` too, but its values are arrays.
    if not isinstance(count, Integral) or getattr(space, "shape", None):
        return None
    start = int(getattr(space, "start", 0))
    return range(start, start + int(count))


def actions_of(env: Any, owner: str) -> range:
    """The actions, of which there must be a finite number."""
    require_environment(env, owner)
    space = env.action_space
    if actions := discrete_values(space):
        return actions
    continuous = np.dtype(getattr(space, "dtype", None) or object).kind == "f"
    raise ValueError(
        f"{owner} learns one value for each action, so it needs a discrete action space. This "
        f"one is {'continuous' if continuous else 'not a single choice'}: {space}. Number a few "
        "of its actions with a wrapper such as gymnasium.wrappers.TransformAction."
    )


def states_of(env: Any, owner: str) -> range:
    """The observations, for an agent that keeps a table of them."""
    require_environment(env, owner)
    if states := discrete_values(env.observation_space):
        return states
    raise ValueError(
        f"{owner} keeps a row for each state, so it needs a discrete observation space. Got "
        f"{env.observation_space}. Use DQN, or number the states with a wrapper."
    )


def forbidden_by(mask: Data, shape: tuple[int, ...]) -> Array:
    """Whether an action mask, or each row of several, forbids each action."""
    mask = np.asarray(mask)
    if mask.shape not in (shape, shape[-1:]) or mask.dtype.kind not in "biuf":
        raise ValueError(
            f"An action_mask needs a 1 or a 0 for each of the {shape[-1]} actions of an "
            f"observation. Got {mask.dtype} of shape {mask.shape}."
        )
    forbidden = mask == 0
    if forbidden.all(axis=-1).any():
        raise ValueError("An action_mask allows no action. End the episode there, or allow one.")
    return forbidden


def mask_in(info: Any) -> Data:
    return info.get("action_mask") if info else None


def checked_reward(reward: Any) -> float:
    if not math.isfinite(reward := float(reward)):
        raise ValueError(f"The environment gave a reward of {reward}. Rewards must be finite.")
    return reward
