"""Markov decision processes."""

import warnings
from collections.abc import Hashable, Iterable, Mapping, Sequence
from typing import Any, Self

import numpy as np
from scipy import sparse
from sklearn.exceptions import ConvergenceWarning

from fastml._core.checks import Check
from fastml._core.inputs.arrays import Array, Data
from fastml._core.rules import FINITE, NONE, POSITIVE, ZERO_TO_ONE, instance, integer, one_of
from fastml._core.runtime.progress import Progress
from fastml._kernels.episodes import TableWorld, World
from fastml.rl._builders import grid_arguments, grid_of, move_arguments, read_grid, toy_text_table
from fastml.rl._dynamics import Dynamics
from fastml.rl._environment import Environment
from fastml.rl._matrices import entry_rows, read_transitions
from fastml.rl._names import Names
from fastml.rl._policies import policy_values
from fastml.rl._problem import Problem
from fastml.rl._solution import Solution
from fastml.rl._solvers import METHODS, Solver

_METHOD, _MAX_ITER = one_of(*METHODS), integer(1)


class MDP(Environment):
    """A Markov decision process: solve it exactly, or step it as an environment.

    Parameters
    ----------
    P : array-like of shape (S, A, S), or dense or sparse matrix of shape (S * A, S)
        The probability of each next state. The row of a state and action is ``s * A + a``.
        Rows of terminal states and forbidden actions are not read.
    R : array-like of shape (S,), (S, A) or (S, A, S), or sparse matrix like P
        The reward for being in a state, for an action, or for a move.
    gamma : float, from 0 to 1
    terminal : list of states or boolean array, optional
        Their value is their own reward if R is per state, and otherwise 0. A state that cannot
        be left and earns nothing is terminal too.
    allowed : boolean array of shape (S, A), optional
        False forbids an action, as does -inf in an R of this shape.
    states, actions : lists of names, optional
    start : state, dict or array of probabilities, optional
        Where episodes begin. By default, in any state that is not terminal.
    max_steps : int, optional
        An episode is truncated after this many steps. `solve` and `evaluate` know no such limit.

    Attributes
    ----------
    grid : ndarray of letters, or None
        The map, if the process was made from one.

    Examples
    --------
    >>> import numpy as np
    >>> from fastml.rl import MDP
    >>> P = np.stack([np.eye(6, k=-1), np.eye(6, k=1)], axis=1)
    >>> rover = MDP(P, [100, 0, 0, 0, 0, 40], 0.5, terminal=[0, 5], actions=["left", "right"])
    >>> solution = rover.solve()
    >>> solution.values.tolist()
    [100.0, 50.0, 25.0, 12.5, 20.0, 40.0]
    >>> solution.named_policy
    {1: 'left', 2: 'left', 3: 'left', 4: 'right'}
    """

    grid: Array | None = None

    def __init__(
        self,
        P: Data,
        R: Data,
        gamma: float,
        terminal: Data = None,
        *,
        allowed: Data = None,
        states: Iterable[Hashable] | None = None,
        actions: Iterable[Hashable] | None = None,
        start: Data = None,
        max_steps: int | None = None,
    ) -> None:
        ZERO_TO_ONE.check(gamma, "gamma", "MDP")
        self.gamma, P = gamma, read_transitions(P)
        named_states = Names(states, P.shape[1], "state")
        named_actions = Names(actions, P.shape[0] // P.shape[1], "action")
        super().__init__(named_states, named_actions, start, max_steps)
        terminal = named_states.mask(terminal, "terminal")
        self._dynamics = Dynamics(P, R, terminal, allowed, named_states, named_actions)
        if self._start is not None:
            for state in np.flatnonzero(self._dynamics.terminal & (self._start > 0))[:1]:
                self._require_live(state)

    @classmethod
    def from_grid(
        cls,
        grid: str | Sequence[Sequence[str]],
        gamma: float,
        *,
        slip: float = 0.0,
        rewards: Mapping[str, float] | None = None,
        step_reward: float = 0.0,
        terminal: Iterable[str] = "GH",
        max_steps: int | None = None,
    ) -> Self:
        """A walk over a map, with the actions left, down, right and up.

        Parameters
        ----------
        grid : list of strings, or one string with white space between the rows
            A letter for each cell: ``#`` is a wall, and episodes begin on an ``S``. The cell's
            state is named ``(row, column)``, and numbered ``row * width + column``.
        gamma : float
        slip : float, default=0
            The probability of a move at right angles to the action, half to each side.
        rewards : dict, default={"G": 1}
            The reward for a step that ends on each letter.
        step_reward : float, default=0
            Added to the reward of every step.
        terminal : letters, default="GH"
        max_steps : int, optional
        """
        ZERO_TO_ONE.check(slip, "slip", "from_grid")
        FINITE.check(step_reward, "step_reward", "from_grid")
        (NONE | instance("a dict", Mapping)).check(rewards, "rewards", "from_grid")
        rewards = {"G": 1} if rewards is None else rewards
        letters = read_grid(grid)
        arguments = grid_arguments(letters, slip, rewards, step_reward, terminal)
        mdp = cls(gamma=gamma, max_steps=max_steps, **arguments)
        mdp.grid = letters
        return mdp

    @classmethod
    def from_reward_matrix(
        cls,
        R: Data,
        gamma: float,
        terminal: Data = None,
        *,
        forbidden: float | None = -1,
        states: Iterable[Hashable] | None = None,
        start: Data = None,
        max_steps: int | None = None,
    ) -> Self:
        """Certain moves, where ``R[s, t]`` is the reward for going from s to t, by action t.

        NaN, -inf and the value `forbidden` mark the moves that are not allowed. So if -1 is a
        real reward, pass ``forbidden=None``. The other parameters are those of `MDP`.
        """
        if states is not None:
            states = states.tolist() if isinstance(states, np.ndarray) else list(states)
        return cls(
            gamma=gamma,
            terminal=terminal,
            states=states,
            actions=states,
            start=start,
            max_steps=max_steps,
            **move_arguments(R, forbidden),
        )

    @classmethod
    def from_gymnasium(cls, env: Any, gamma: float) -> Self:
        """A toy-text environment, such as FrozenLake or Taxi, with its start and its time limit."""
        listed, rewards, ends = toy_text_table(env)
        # Enough of the rewards to tell the states that earn nothing.
        sizes = np.bincount(entry_rows(listed), np.abs(rewards), listed.shape[0])
        mdp = cls(
            sparse.coo_array(listed),
            sizes.reshape(listed.shape[1], -1),
            gamma,
            start=getattr(getattr(env, "unwrapped", env), "initial_state_distrib", None),
            max_steps=getattr(getattr(env, "spec", None), "max_episode_steps", None),
        )
        mdp._dynamics.use_table(listed, rewards, ends | mdp.terminal[listed.indices])
        mdp.grid = grid_of(env, mdp.n_states)
        return mdp

    @property
    def states(self) -> Sequence[Any]:
        return self._states.names

    @property
    def actions(self) -> Sequence[Any]:
        return self._actions.names

    @property
    def terminal(self) -> Array:
        """Whether each state is terminal."""
        return self._dynamics.terminal.copy()

    @property
    def allowed(self) -> Array:
        """Whether each action is allowed in each state."""
        return self._dynamics.allowed.copy()

    def __repr__(self) -> str:
        return f"<MDP of {self.n_states:,} states and {self.n_actions} actions, gamma {self.gamma}>"

    def _problem(self) -> Problem:
        ZERO_TO_ONE.check(self.gamma, "gamma", "MDP")
        process = self._dynamics
        return Problem(process.P, process.rewards, float(self.gamma), self._states, process.may_end)

    def solve(
        self, method: str = METHODS[0], *, tol: float = 1e-6, max_iter: int = 100_000
    ) -> Solution:
        """Find the optimal values, action values and policy.

        Parameters
        ----------
        method : {"modified_policy_iteration", "policy_iteration", "value_iteration"}
            The first is the default, and nearly always the fastest.
        tol : float, default=1e-6
            A bound on the error of every value. There is a warning if it is not reached.
        max_iter : int, default=100_000

        Returns
        -------
        Solution
        """
        _METHOD.check(method, "method", "solve")
        POSITIVE.check(tol, "tol", "solve")
        _MAX_ITER.check(max_iter, "max_iter", "solve")
        with Progress("MDP", max_iter, "it") as progress:
            solver = Solver(self._problem(), float(tol), max_iter, progress)
            answer = solver.run(method)
        if not answer.error_bound <= tol:
            cure = "float64 can prove no more for values of this size. Raise tol, or lower gamma."
            if answer.error_bound == np.inf:
                cure = "Policies that look as good may take too long to end. Use a gamma below 1."
            if solver.n_iter >= max_iter:
                cure = "Raise max_iter, or try another method."
            warnings.warn(
                f"After {solver.n_iter} iterations the values' error is bounded by "
                f"{answer.error_bound:.3g}, which is above tol={tol}. {cure}",
                ConvergenceWarning,
                stacklevel=2,
            )
        return Solution(*answer, solver.n_iter, self.states, self.actions, self.terminal, self.grid)

    def evaluate(self, policy: Data) -> Array:
        """Each state's value under a policy, to within rounding.

        Parameters
        ----------
        policy : array-like of shape (S,) or (S, A), or dict
            An action for each state, or each action's probability in each state. A dict maps a
            state to its action or to a dict of probabilities, and may leave terminal states out.
        """
        return policy_values(self._problem(), policy, self._actions, self._dynamics.terminal)

    def _require_live(self, state: int) -> None:
        if self._dynamics.terminal[state]:
            raise ValueError(
                f"An episode cannot start in {self._states.describe(state)}, which is terminal."
            )

    def _default_start(self) -> Array:
        live = ~self._dynamics.terminal
        self._require_live(int(live.argmax()))
        return live / live.sum()

    def _info(self, state: int) -> dict[str, Any]:
        return {"action_mask": self._dynamics.allowed[state].astype(np.int8)}

    def _move(self, state: int, action: int, chance: float) -> tuple[int, float, bool]:
        self._require_live(state)
        if not self._dynamics.allowed[state, action]:
            raise ValueError(
                f"The {self._actions.describe(action)} is forbidden in "
                f"{self._states.describe(state)}. info['action_mask'] marks those that are allowed."
            )
        outcomes = self._dynamics.outcomes
        entry = outcomes.lottery.pick(state * self.n_actions + action, chance)
        reward = float(outcomes.earned(self.gamma, entry))
        return int(outcomes.lottery.targets[entry]), reward, bool(outcomes.ends[entry])

    def _world(self) -> World:
        outcomes = self._dynamics.outcomes
        rewards = outcomes.earned(self.gamma)
        return TableWorld(self._first, outcomes.lottery, rewards, outcomes.ends, self.n_actions)

    def _reopen(self, check: Check) -> None:
        super()._reopen(check)
        check.instance(Dynamics, "_dynamics")
        check.numbers((self.n_states, self.n_actions), rewards=self._dynamics.rewards)
        if self._start is not None:
            check.that(not self._start[self._dynamics.terminal].any(), "it starts at an end")
