"""Deep Q-learning."""

import copy
import math
import warnings
from typing import Any, ClassVar, Self

import numpy as np
from scipy import sparse
from sklearn.callback import CallbackSupportMixin

from fastml import nn
from fastml._core.checks import SOME, Check
from fastml._core.estimator import fitting
from fastml._core.inputs.arrays import Array, Data
from fastml._core.rules import BOOLEAN, FINITE_POSITIVE, SHARE, Rule, integer, list_of
from fastml._core.runtime.progress import Iterations
from fastml._core.runtime.seeds import draw_seed
from fastml.rl._agent import Agent, Policy
from fastml.rl._replay import Memory, Observations, check_memory
from fastml.rl._spaces import actions_of, forbidden_by
from fastml.rl._training import Training, new_network

_STEPS_PER_ITERATION = 1000
_NO_LAYERS = Rule("empty", lambda value: isinstance(value, (tuple, list)) and not value)


class DQN(CallbackSupportMixin, Agent):
    """A network that learns the value of each action, from replayed experience.

    Parameters
    ----------
    hidden : tuple of int, default=(64, 64)
        The widths of the ReLU layers.
    learning_rate : float, default=3e-4
        Adam's, on the mean squared error.
    gamma : float, optional
        By default an MDP's own, and otherwise 0.99.
    batch_size : int, default=64
    buffer_size : int, default=100_000
        The latest steps that are kept. An episode's last observation counts as one.
    learning_starts : int, default=1000
        The steps before the first update.
    train_freq : int, default=1
        The steps between updates.
    tau : float, default=0.005
        How far the target network moves towards the one that learns. 1 makes a copy.
    target_update_freq : int, default=1
        The updates between those moves.
    double : bool, default=True
        Whether the network that learns picks the action whose value the target network gives.
    lookahead : int, default=3
        The most rewards in a target. They stop before a random action. 1 is the classic rule.
    standardize : bool, default=True
        Whether to scale array observations by their running mean and standard deviation.
    epsilon_start, epsilon_end : float, default=1.0 and 0.05
        The chance of a random action falls from one to the other in a straight line.
    exploration_steps : int or float, default=0.2
        The steps that this takes, or their share of the first fit's `n_steps`.
    warm_start : bool, default=False
        Whether `fit` goes on from the networks, optimiser, buffer and epsilon of the last.
    verbose : int, default=0
    random_state : int or RandomState, optional
        Seeds the environment too.

    Attributes
    ----------
    network_, target_network_ : fastml.nn.Sequential
        From ``(observation - mean_) / scale_``, flattened, or from a state's one-hot code.
    mean_, scale_ : ndarray
    actions_ : ndarray
        The action of each output.
    returns_ : ndarray
        The sum of the rewards of each training episode that ended.
    cost_history_ : ndarray
        The updates' mean squared error, for each 1,000 steps in which there were any.
    n_steps_, n_updates_ : int

    Examples
    --------
    >>> import gymnasium
    >>> from fastml.rl import DQN
    >>> env = gymnasium.make("FrozenLake-v1", desc=["SFG"], is_slippery=False)
    >>> agent = DQN(gamma=0.5, random_state=0).fit(env, n_steps=3000)
    >>> agent.predict([0, 1])
    array([2, 2])
    >>> agent.evaluate(env, n_episodes=3)
    array([1., 1., 1.])
    """

    _rules: ClassVar[dict[str, Rule]] = Agent._rules | {
        "hidden": integer(1) | list_of(integer(1)) | _NO_LAYERS,
        "learning_rate": FINITE_POSITIVE,
        "batch_size": integer(1),
        "buffer_size": integer(1),
        "learning_starts": integer(0),
        "train_freq": integer(1),
        "tau": SHARE,
        "target_update_freq": integer(1),
        "double": BOOLEAN,
        "lookahead": integer(1),
        "standardize": BOOLEAN,
        "verbose": BOOLEAN | integer(0),
    }

    _space: tuple[Any, ...]  # the fields of `Observations`
    _memory: dict[str, Any] | None
    n_updates_: int

    def __init__(
        self,
        hidden: Any = (64, 64),
        *,
        learning_rate: float = 3e-4,
        gamma: float | None = None,
        batch_size: int = 64,
        buffer_size: int = 100_000,
        learning_starts: int = 1000,
        train_freq: int = 1,
        tau: float = 0.005,
        target_update_freq: int = 1,
        double: bool = True,
        lookahead: int = 3,
        standardize: bool = True,
        epsilon_start: float = 1.0,
        epsilon_end: float = 0.05,
        exploration_steps: float = 0.2,
        warm_start: bool = False,
        verbose: int = 0,
        random_state: Any = None,
    ) -> None:
        self.hidden = hidden
        self.learning_rate = learning_rate
        self.gamma = gamma
        self.batch_size = batch_size
        self.buffer_size = buffer_size
        self.learning_starts = learning_starts
        self.train_freq = train_freq
        self.tau = tau
        self.target_update_freq = target_update_freq
        self.double = double
        self.lookahead = lookahead
        self.standardize = standardize
        self.epsilon_start = epsilon_start
        self.epsilon_end = epsilon_end
        self.exploration_steps = exploration_steps
        self.warm_start = warm_start
        self.verbose = verbose
        self.random_state = random_state

    @fitting
    def fit(self, env: Any, n_steps: int = 50_000) -> Self:
        """Act in `env` for `n_steps`, learning all the while. It starts with a new episode.

        Raises
        ------
        FloatingPointError
            If the values grow beyond float32. The agent is then as it was before the call.
        """
        integer(1).check(n_steps, "n_steps", "fit")
        seed = draw_seed(self.random_state)
        if self._resumes():
            self._resume(env)
        else:
            self._begin(env, int(n_steps), seed)
        # A step fills two slots if it starts an episode.
        slots = min(int(self.buffer_size) + 1, 2 * (self.n_steps_ + int(n_steps)))
        space = Observations(*self._space)
        memory = Memory(space, len(self.actions_), slots, self.standardize, self._memory)
        # Resumed fits must not repeat their episodes, nor those of `evaluate`.
        self._train(env, int(n_steps), memory, seed + 2 * self.n_steps_)
        self._memory = memory.state()
        if not self.n_updates_ and not self.warm_start:
            warnings.warn(
                f"DQN made no update in {n_steps:,} steps, so it has learned nothing. Raise "
                "n_steps, or lower learning_starts or train_freq.",
                stacklevel=4,
            )
        return self

    def _widths(self) -> list[int]:
        return [int(units) for units in np.atleast_1d(self.hidden)]

    def _begin(self, env: Any, n_steps: int, seed: int) -> None:
        self._forget_fit()
        actions, space = actions_of(env, "DQN"), Observations.of(env.observation_space)
        self.actions_, self._space = np.array(actions), tuple(space)
        self.network_ = new_network(space.states or space.width, self._widths(), len(actions), seed)
        self.target_network_ = copy.deepcopy(self.network_)
        self.network_.compile(nn.Adam(), "mse")
        self.n_steps_, self._first_steps, self._standardized = 0, n_steps, bool(self.standardize)
        self.returns_, self.cost_history_ = np.zeros(0), np.zeros(0)
        self._memory = None

    def _resume(self, env: Any) -> None:
        self._require_like(env)
        widths = [layer.weights[0].shape[1] for layer in self.network_.layers[:-1]]
        if widths != self._widths() or self.standardize != self._standardized:
            raise ValueError(
                f"This DQN was trained with hidden={tuple(widths)} and standardize="
                f"{self._standardized}, which cannot change. Set warm_start=False to start anew."
            )
        # Training writes into the weights, and a fit that fails must leave them as they were.
        self.network_ = copy.deepcopy(self.network_)
        self.target_network_ = copy.deepcopy(self.target_network_)

    def _require_like(self, env: Any) -> None:
        actions, space = actions_of(env, "DQN"), Observations.of(env.observation_space)
        known = range(self.actions_[0], self.actions_[-1] + 1)
        if actions != known or space != tuple(self._space):
            raise ValueError(
                f"This DQN was fitted on {Observations(*self._space)} and the actions in {known}, "
                f"but the environment has {space} and the actions in {actions}."
            )

    def _train(self, env: Any, n_steps: int, memory: Memory, seed: int) -> None:
        training, earlier = Training(self, env, memory, seed), self.returns_
        stop = self.n_steps_ + n_steps

        def publish() -> None:
            self.n_steps_, self.n_updates_ = training.step, self.network_.optimizer.iterations
            self.mean_, self.scale_ = memory.mean, memory.ring.scale
            self.returns_ = np.append(earlier, training.returns)

        with Iterations(self, None, None, None, -(-n_steps // _STEPS_PER_ITERATION)) as iterations:
            while training.step < stop:
                end = min(training.step + _STEPS_PER_ITERATION, stop)
                if end - end % self.train_freq <= max(training.step, self.learning_starts):
                    # No update falls among these steps, so they have no cost to report.
                    training.run(end)
                    iterations.advance(1)
                    continue
                iterations.begin()
                costs = training.run(end)
                if iterations.watched:
                    publish()
                if iterations.end(sum(costs) / len(costs)):
                    break
            self.cost_history_ = np.append(self.cost_history_, iterations.finish_run())
            publish()

    def q_values(self, observations: Data, action_mask: Data = None) -> Array:
        """The expected discounted return of each action, in the order of `actions_`.

        Parameters
        ----------
        observations : array-like
            One observation, or several along the first axis.
        action_mask : array-like of shape (n_actions,) or (n_observations, n_actions), optional
            A 0 forbids an action, whose value is then -inf. By default a numbered state has the
            mask that it last had in training, and an array has none.

        Returns
        -------
        ndarray of shape (n_actions,) or (n_observations, n_actions)
        """
        self._require_fitted()
        space = Observations(*self._space)
        X, single = space.many(observations)
        if space.states:
            ones = np.ones(len(X), np.float32), X[:, 0].astype(np.intc), np.arange(len(X) + 1)
            values = self.network_.predict(sparse.csr_array(ones, shape=(len(X), space.states)))
        else:
            values = self.network_.predict((X - self.mean_) / self.scale_)
        if action_mask is not None:
            np.copyto(values, -np.inf, where=forbidden_by(action_mask, values.shape))
        elif space.states and self._memory and "by_state" in self._memory:
            values[self._memory["by_state"][X[:, 0].astype(np.intp)]] = -np.inf
        return values[0] if single else values

    def predict(self, observations: Data, action_mask: Data = None) -> Any:
        """The greedy action for one observation, as an int, or an array of them for several."""
        best = self.q_values(observations, action_mask).argmax(axis=-1)
        return self.actions_[best] if best.ndim else int(self.actions_[best])

    def _greedy_policy(self, env: Any) -> Policy:
        self._require_like(env)
        return self.predict

    def _reopen(self, check: Check) -> None:
        super()._reopen(check)
        space, networks = Observations(*self._space), (self.network_, self.target_network_)
        (n_actions,) = check.array(np.integer, (SOME,), "actions_")
        space.check(check)
        check.count(0, math.inf, "_first_steps")
        check.array(np.float64, (space.width,), "mean_", "scale_")
        check.instance(nn.Sequential, "network_", "target_network_")
        check.that(all(each._compiled for each in networks), "a network has a layer of your own")
        ends = (None, space.states or space.width), (None, n_actions)
        sizes = [[(weight.shape, weight.pitch) for weight in each.weights] for each in networks]
        check.that(
            sizes[0] == sizes[1]
            and all((each.input_shape, each.output_shape) == ends for each in networks),
            "its networks do not fit its observations and actions, or each other",
        )
        # A callback's copy, from the middle of the first fit, has no buffer yet.
        if self._memory is not None:
            check_memory(check, self._memory, space, n_actions)
