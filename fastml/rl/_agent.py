"""What the agents share: their common parameters, exploration, and scoring a greedy policy."""

import warnings
from collections.abc import Callable
from numbers import Integral
from typing import Any, ClassVar, NamedTuple

import numpy as np

from fastml._core.checks import Check
from fastml._core.estimator import Estimator
from fastml._core.inputs.arrays import Array
from fastml._core.rules import (
    BOOLEAN,
    FRACTION,
    NONE,
    RANDOM_STATE,
    ZERO_TO_ONE,
    Rule,
    integer,
)
from fastml._core.runtime.progress import Progress
from fastml._core.runtime.seeds import draw_seed
from fastml.rl._spaces import checked_reward, mask_in

# From an observation, and its action mask or None, to an action.
Policy = Callable[[Any, Any], Any]
_USUAL_GAMMA = 0.99


class Exploration(NamedTuple):
    """The chance of a random action: it falls in a straight line over `steps`, and then stays."""

    start: float
    end: float
    steps: int

    def at(self, step: int) -> float:
        if step >= self.steps:
            return self.end
        return self.start + (self.end - self.start) * step / self.steps


class Agent(Estimator):
    """A learner that is fitted to an environment.

    A subclass has the parameters that `_rules` lists, counts the steps of all its fits in
    `n_steps_`, and defines `_greedy_policy`.
    """

    _rules: ClassVar[dict[str, Rule]] = {
        "gamma": NONE | ZERO_TO_ONE,
        "epsilon_start": ZERO_TO_ONE,
        "epsilon_end": ZERO_TO_ONE,
        "exploration_steps": integer(0) | FRACTION,
        "warm_start": BOOLEAN,
        "random_state": RANDOM_STATE,
    }

    gamma: float | None
    epsilon_start: float
    epsilon_end: float
    exploration_steps: float
    warm_start: bool
    random_state: Any
    n_steps_: int

    def __sklearn_is_fitted__(self) -> bool:
        return "n_steps_" in self.__dict__

    def _resumes(self) -> bool:
        return bool(self.warm_start) and self.__sklearn_is_fitted__()

    def _discount(self, env: Any) -> float:
        from fastml.rl._mdp import MDP

        is_mdp, gamma = isinstance(env, MDP), self.gamma
        if gamma is None:
            gamma = env.gamma if is_mdp else _USUAL_GAMMA
            ZERO_TO_ONE.check(gamma, "gamma", "MDP")
        if gamma == 1 and is_mdp:
            env._problem().require_an_end()
        return float(gamma)

    def _exploration(self, n_steps: int) -> Exploration:
        """The schedule, given the steps of the fit that began the training."""
        steps = self.exploration_steps
        steps = steps if isinstance(steps, Integral) else round(steps * n_steps)
        return Exploration(float(self.epsilon_start), float(self.epsilon_end), int(steps))

    def _greedy_policy(self, env: Any) -> Policy:
        """Raise if `env` is unlike that of `fit`."""
        raise NotImplementedError

    def evaluate(
        self, env: Any, n_episodes: int = 10, *, max_steps: int = 10_000, random_state: Any = None
    ) -> Array:
        """Play greedily, without learning, and return each episode's sum of rewards.

        Parameters
        ----------
        env : environment
        n_episodes : int, default=10
        max_steps : int, default=10_000
            An episode that lasts this long is cut, with a warning.
        random_state : int or RandomState, optional
            Seeds the environment. By default the agent's own `random_state` does.

        Returns
        -------
        ndarray of shape (n_episodes,)
            The returns, not discounted.
        """
        self._require_fitted()
        integer(1).check(n_episodes, "n_episodes", "evaluate")
        integer(1).check(max_steps, "max_steps", "evaluate")
        RANDOM_STATE.check(random_state, "random_state", "evaluate")
        policy, returns, cut = self._greedy_policy(env), np.zeros(n_episodes), 0
        # One more than a fit draws, so that its episodes are not played again.
        seed = draw_seed(self.random_state if random_state is None else random_state) + 1
        with Progress(type(self).__name__, n_episodes, "episode") as progress:
            for episode in range(n_episodes):
                returns[episode], ended = _play(env, policy, None if episode else seed, max_steps)
                cut += not ended
                progress.advance(1)
        if cut:
            warnings.warn(
                f"{cut} of {n_episodes} episodes had not ended after {max_steps:,} steps, and "
                "were cut there. The policy may go round in a loop: train it for longer, or "
                "raise max_steps.",
                stacklevel=2,
            )
        return returns

    def _reopen(self, check: Check) -> None:
        super()._reopen(check)
        check.count(0, 1 << 62, "n_steps_")


def _play(env: Any, policy: Policy, seed: int | None, max_steps: int) -> tuple[float, bool]:
    """One episode's return, and whether it ended by itself."""
    total, (observation, info) = 0.0, env.reset(seed=seed)
    for _ in range(max_steps):
        observation, reward, terminated, truncated, info = env.step(
            policy(observation, mask_in(info))
        )
        total += checked_reward(reward)
        if terminated or truncated:
            return total, True
    return total, False
