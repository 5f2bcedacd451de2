"""Tabular Q-learning."""

import time
from numbers import Integral
from typing import Any, ClassVar, Self

import numpy as np

from fastml._core.checks import SOME, Check
from fastml._core.estimator import fitting
from fastml._core.inputs.arrays import Array, Data, refuse_masked
from fastml._core.rules import FINITE, NONE, RANDOM_STATE, SHARE, Rule, integer, one_of
from fastml._core.runtime.memory import require_memory
from fastml._core.runtime.progress import Progress
from fastml._core.runtime.seeds import draw_seed
from fastml._kernels.episodes import Learner, PythonWorld, World
from fastml.rl._agent import Agent, Policy
from fastml.rl._builders import grid_of
from fastml.rl._environment import Environment
from fastml.rl._mdp import MDP
from fastml.rl._spaces import actions_of, checked_reward, forbidden_by, mask_in, states_of

_LEAST_DECAY = 0.001
# The kernel returns to Python, for Ctrl-C and the bar, about this often.
_BATCH_SECONDS, _LARGEST_BATCH = 0.02, 1 << 18


def _row(observation: Any, states: range) -> int:
    state = observation[()] if isinstance(observation, np.ndarray) else observation
    if isinstance(state, (float, np.floating)) and state.is_integer():
        state = int(state)
    if not (isinstance(state, (int, Integral)) and states.start <= int(state) < states.stop):
        raise ValueError(
            f"The observation {observation!r} is not a state. The states are the whole numbers "
            f"from {states.start} to {states.stop - 1}."
        )
    return int(state) - states.start


def _world(env: Any, states: range, actions: range, q: Array, fill: float, seed: int) -> World:
    """The kernel's own if `env` has one, and has not been given other steps than that one takes."""
    if isinstance(env, Environment) and all(
        getattr(getattr(env, name), "__func__", None) is getattr(Environment, name)
        for name in ("reset", "step")
    ):
        return env._world()
    seeds, masks = iter([seed]), dict[int, bytes]()

    def enter(observation: Any, mask: Any) -> int:
        """A state's row, with -inf for just the actions that it forbids."""
        state = _row(observation, states)
        if mask is None:
            return state
        if state not in masks:
            forbidden = forbidden_by(mask, (len(actions),))
            q[state, q[state] == -np.inf] = fill
            q[state, forbidden] = -np.inf
        flags = np.asarray(mask, bool).tobytes()
        if masks.setdefault(state, flags) != flags:
            raise ValueError(
                f"The action_mask of state {observation} has changed, and a table needs one that "
                "depends on the state alone. Put what it depends on in the state, or use DQN."
            )
        return state

    def reset() -> int:
        observation, info = env.reset(seed=next(seeds, None))
        return enter(observation, mask_in(info))

    def step(action: int) -> tuple[int, float, bool, bool]:
        observation, reward, terminated, truncated, info = env.step(actions[action])
        state = enter(observation, None if terminated else mask_in(info))
        return state, checked_reward(reward), terminated, truncated

    return PythonWorld(reset, step)


class QLearning(Agent):
    """Learn a table of action values by acting, with an epsilon-greedy policy.

    On an `MDP` or a `FunctionEnv`, whole episodes run in compiled code. Any other environment with
    discrete states and actions is stepped through Python.

    Parameters
    ----------
    learning_rate : "auto" or float, default="auto"
        "auto" is ``1 / (1 + (1 - gamma) * visits)`` for each state and action, which settles on
        the optimal values even if the environment is random. A number is a constant rate.
    gamma : float, optional
        By default an MDP's own, and otherwise 0.99.
    epsilon_start, epsilon_end : float, default=1.0 and 0.1
        The chance of a random action falls in a straight line from one to the other.
    exploration_steps : int or float, default=0.8
        How long that takes: in steps, or as a fraction of the first fit's steps.
    initial_value : float, default=0.0
        The table's first values. High ones draw the agent to the actions that it has not tried.
    max_episode_steps : int or None, default=1000
        A longer episode is truncated, so that no trap holds the agent for the whole fit.
    warm_start : bool, default=False
        Whether `fit` goes on from the last fit.
    random_state : int or RandomState, optional

    Attributes
    ----------
    q_ : ndarray of shape (n_states, n_actions)
        The action values, with -inf for an action that an MDP or an action mask forbids.
    visits_ : ndarray of shape (n_states, n_actions)
    policy_ : ndarray of shape (n_states,)
        The greedy action in each state.
    returns_, episode_lengths_ : ndarray of shape (n_episodes,)
        The sum of the rewards, not discounted, and the steps of each finished episode.
    n_steps_ : int
    grid_ : ndarray of letters, or None
        The environment's map, if its states are the cells of one.

    Examples
    --------
    >>> from fastml.rl import MDP, QLearning
    >>> maze = MDP.from_grid(["S#G", "..."], gamma=0.9)
    >>> QLearning(random_state=0).fit(maze, n_steps=2000).greedy_path(maze)
    [(0, 0), (1, 0), (1, 1), (1, 2), (0, 2)]
    """

    _rules: ClassVar[dict[str, Rule]] = Agent._rules | {
        "learning_rate": one_of("auto") | SHARE,
        "initial_value": FINITE,
        "max_episode_steps": NONE | integer(1),
    }

    q_: Array
    visits_: Array
    returns_: Array
    episode_lengths_: Array

    def __init__(
        self,
        learning_rate: str | float = "auto",
        *,
        gamma: float | None = None,
        epsilon_start: float = 1.0,
        epsilon_end: float = 0.1,
        exploration_steps: float = 0.8,
        initial_value: float = 0.0,
        max_episode_steps: int | None = 1000,
        warm_start: bool = False,
        random_state: Any = None,
    ) -> None:
        self.learning_rate = learning_rate
        self.gamma = gamma
        self.epsilon_start = epsilon_start
        self.epsilon_end = epsilon_end
        self.exploration_steps = exploration_steps
        self.initial_value = initial_value
        self.max_episode_steps = max_episode_steps
        self.warm_start = warm_start
        self.random_state = random_state

    @fitting
    def fit(self, env: Any, n_steps: int = 100_000) -> Self:
        """Learn from `n_steps` steps in an environment with Gymnasium's interface."""
        integer(1).check(n_steps, "n_steps", "fit")
        if self._resumes():
            self._check_spaces(env)
        else:
            self._start(env, int(n_steps))
        self.q_, self.visits_ = self._table(env), self.visits_.copy()
        self.grid_ = grid_of(env, len(self.q_))
        learner, last = self._learner(env), self.n_steps_ + int(n_steps)
        episodes, batch = [(self.returns_, self.episode_lengths_)], 1
        with Progress(type(self).__name__, int(n_steps), "step") as progress:
            while batch := min(batch, last - self.n_steps_):
                began = time.perf_counter()
                episodes.append(learner.learn(self.n_steps_, self.n_steps_ + batch))
                self.n_steps_ += batch
                progress.advance(batch)
                if time.perf_counter() - began < _BATCH_SECONDS:
                    batch = min(4 * batch, _LARGEST_BATCH)
        self.returns_, self.episode_lengths_ = map(np.concatenate, zip(*episodes, strict=True))
        self.policy_ = self.q_.argmax(axis=1) + self._first_action
        return self

    def _start(self, env: Any, n_steps: int) -> None:
        actions, states = actions_of(env, "QLearning"), states_of(env, "QLearning")
        shape = len(states), len(actions)
        require_memory(32 * len(states) * len(actions), "The table", "Use DQN, which has none.")
        self._forget_fit()
        self._first_state, self._first_action = states.start, actions.start
        self._planned_steps, self.n_steps_ = n_steps, 0
        self.q_, self.visits_ = (
            np.full(shape, float(self.initial_value)),
            np.zeros(shape, np.longlong),
        )
        self.returns_, self.episode_lengths_ = np.empty(0), np.empty(0, np.intp)

    def _table(self, env: Any) -> Array:
        """A copy of `q_`, with a finite value for just the actions that an MDP allows."""
        q = np.array(self.q_, np.float64, order="C")
        # A state of another environment keeps its mask until it is seen again.
        is_masked = (q == -np.inf) & np.isfinite(q).any(axis=1, keepdims=True)
        q[~np.isfinite(q) & (isinstance(env, Environment) | ~is_masked)] = self.initial_value
        if isinstance(env, MDP):
            q[~env.allowed] = -np.inf
            q[env.terminal] = env._dynamics.rewards[env.terminal]
        return q

    def _learner(self, env: Any) -> Learner:
        gamma = self._discount(env)
        rate, decay = 1.0, max(1 - gamma, _LEAST_DECAY)
        if self.learning_rate != "auto":
            rate, decay = float(self.learning_rate), 0
        limits = [self.max_episode_steps, env.max_steps if isinstance(env, Environment) else None]
        longest = min(filter(None, limits), default=0)
        seed, exploration = draw_seed(self.random_state), self._exploration(self._planned_steps)
        world = _world(env, *self._spaces(), self.q_, self.initial_value, seed + self.n_steps_)
        return Learner(world, self.q_, self.visits_, gamma, rate, decay, exploration, longest, seed)

    def _spaces(self) -> tuple[range, range]:
        (n_states, n_actions), state, action = self.q_.shape, self._first_state, self._first_action
        return range(state, state + n_states), range(action, action + n_actions)

    def _check_spaces(self, env: Any) -> None:
        found = states_of(env, "QLearning"), actions_of(env, "QLearning")
        if found != self._spaces() or self.visits_.shape != self.q_.shape:
            raise ValueError(
                "This environment's states and actions are {} and {}, but the table was learned "
                "for {} and {}. Fit it afresh.".format(*found, *self._spaces())
            )

    def _greedy_policy(self, env: Any) -> Policy:
        self._check_spaces(env)
        states, actions = self._spaces()

        def choose(observation: Any, mask: Any) -> int:
            values = self.q_[_row(observation, states)]
            if mask is None:
                return actions[values.argmax()]
            allowed = np.flatnonzero(~forbidden_by(mask, values.shape))
            return actions[allowed[values[allowed].argmax()]]

        return choose

    def predict(self, observations: Data) -> Any:
        """The greedy action for one state, or an array of them for an array of states."""
        self._require_fitted()
        refuse_masked(observations, "observations")
        (states, actions), observed = self._spaces(), np.asarray(observations)
        if observed.ndim == 0:
            return actions[self.q_[_row(observations, states)].argmax()]
        if observed.size:
            is_whole = observed.dtype.kind in "iu"
            for each in (observed.min(), observed.max()) if is_whole else observed.flat:
                _row(each, states)
        rows = observed.astype(np.intp, copy=False) - states.start
        best = self.q_.argmax(axis=1)[rows] if rows.size > len(states) else self.q_[rows].argmax(-1)
        return best + actions.start

    def greedy_path(
        self, env: Any, start: Any = None, *, max_steps: int = 100, random_state: Any = None
    ) -> list[Any]:
        """The states of one greedy episode, by name where an MDP has names.

        Parameters
        ----------
        env : environment
        start : state, optional
            For an `MDP` or a `FunctionEnv`. By default the environment chooses.
        max_steps : int, default=100
            The path is cut after this many steps.
        random_state : int or RandomState, optional
            Seeds the environment. By default the agent's own `random_state` does.
        """
        self._require_fitted()
        integer(0).check(max_steps, "max_steps", "greedy_path")
        RANDOM_STATE.check(random_state, "random_state", "greedy_path")
        policy = self._greedy_policy(env)
        seed = draw_seed(self.random_state if random_state is None else random_state)
        if start is not None and not isinstance(env, Environment):
            raise ValueError("Only an MDP or a FunctionEnv can be told where to start.")
        options = {} if start is None else {"options": {"start": start}}
        observation, info = env.reset(seed=seed, **options)
        path, ended = [observation], isinstance(env, MDP) and env.terminal[observation]
        while not ended and len(path) <= max_steps:
            action = policy(observation, mask_in(info))
            observation, _, terminated, truncated, info = env.step(action)
            path.append(observation)
            ended = terminated or truncated
        return [env.states[state] if isinstance(env, MDP) else int(state) for state in path]

    def _reopen(self, check: Check) -> None:
        super()._reopen(check)
        shape = check.numbers((SOME, SOME), "q_")
        check.array(np.longlong, shape, "visits_")
        check.count(-(1 << 62), 1 << 62, "_first_state", "_first_action")
        check.count(1, 1 << 62, "_planned_steps")
