"""From a user's P and R to what the solvers and the episodes need."""

from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from fastml._core.checks import SOME, Check
from fastml._core.inputs.arrays import Array, Data, Matrix
from fastml._core.state import Saved
from fastml.rl._matrices import (
    Lottery,
    as_csr,
    as_numbers,
    as_sparse,
    check_matrix,
    check_rewards,
    entry_rows,
    normalised,
    row_sums,
    stored,
    thinned,
    without_rows,
)
from fastml.rl._names import Names


class Outcomes(NamedTuple):
    """What may follow each state and action, and the reward and ending of each entry."""

    lottery: Lottery
    rewards: Array
    ends: Array
    # The value of the terminal state that an entry reaches. It comes one step after the reward.
    prizes: Array

    def earned(self, gamma: float, entries: Any = slice(None)) -> Array:
        return self.rewards[entries] + gamma * self.prizes[entries]


def _read_rewards(R: Data, n_states: int, n_actions: int) -> tuple[Matrix, str]:
    """R, and what it is given for: each "state", "action" or "move"."""
    by_move = (n_states * n_actions, n_states)
    if sparse.issparse(R) and R.shape == by_move:
        return as_sparse(R, "R"), "move"
    R = as_numbers(R.toarray() if sparse.issparse(R) else R, "R")
    if R.shape == (n_states,):
        return R[:, None], "state"
    if R.shape == (n_states, n_actions):
        return R, "action"
    if R.shape in (by_move, (n_states, n_actions, n_states)):
        return R.reshape(by_move), "move"
    raise ValueError(
        f"R must have a reward for each state {(n_states,)}, each state and action "
        f"{(n_states, n_actions)}, or each entry of P. Its shape is {R.shape}."
    )


def _read_allowed(allowed: Data, shape: tuple[int, int]) -> Array:
    if allowed is None:
        return np.ones(shape, bool)
    allowed = np.asarray(allowed)
    if allowed.shape != shape or not ((allowed == 0) | (allowed == 1)).all():
        raise ValueError(f"allowed must be an array of booleans of shape {shape}.")
    return allowed.astype(bool)


def _entries(matrix: Matrix, rows: Array, columns: Array) -> Array:
    # SciPy gives a sparse result for no entries.
    return matrix[rows, columns] if len(rows) else np.empty(0)


class Dynamics(Saved):
    """A checked decision process.

    `P` has empty rows for terminal states and forbidden actions. `rewards` has the expected reward
    of each action: -inf if it is forbidden, and in a terminal state that state's value.
    """

    _caches = ("outcomes",)
    _table: tuple[Matrix, Array, Array] | None = None

    def __init__(
        self, P: Matrix, R: Data, terminal: Array, allowed: Data, states: Names, actions: Names
    ) -> None:
        shape = len(states), len(actions)
        R, given_for = _read_rewards(R, *shape)
        self.allowed, self.terminal = _read_allowed(allowed, shape), terminal
        if given_for == "action":
            self.allowed &= -np.inf != R
        self.allowed |= terminal[:, None]
        forbidden = ~self.allowed
        if np.count_nonzero(forbidden) and not (can_act := self.allowed.any(axis=1)).all():
            raise ValueError(
                f"No action is allowed in {states.describe(int(can_act.argmin()))}. "
                "Allow one, or make the state terminal."
            )

        def describe(row: int) -> str:
            state, action = divmod(row, len(actions))
            return states.describe(state) + f", {actions.describe(action)}" * (len(actions) > 1)

        unused = forbidden | terminal[:, None]
        self.P = thinned(normalised(without_rows(P, unused.ravel()), describe, unused.ravel()))
        self._by_move = R if given_for == "move" else None
        self.rewards: Array = np.empty(shape)
        self.rewards[:] = self._expected_rewards().reshape(shape) if given_for == "move" else R
        self.rewards[forbidden if given_for == "state" else unused] = 0
        check_rewards(self.rewards)
        if np.count_nonzero(self.rewards) < self.rewards.size:
            self._end_at_rest()
        self.rewards[~self.allowed] = -np.inf

    def _expected_rewards(self) -> Array:
        P, R = self.P, self._by_move
        if isinstance(P, np.ndarray) and isinstance(R, np.ndarray):
            with np.errstate(all="ignore"):
                if np.isfinite(expected := np.einsum("ij,ij->i", P, R)).all():
                    return expected
        # The rewards of impossible moves are not read.
        P = as_csr(P)
        rows = entry_rows(P)
        check_rewards(rewards := _entries(R, rows, P.indices))
        return np.bincount(rows, P.data * rewards, P.shape[0])

    def _end_at_rest(self) -> None:
        """Make terminal the states in which every action stays put and earns nothing."""
        resting, n_actions = (~self.terminal).nonzero()[0], self.rewards.shape[1]
        for action in range(n_actions):
            resting = resting[self.rewards[resting, action] == 0]
            stays = _entries(self.P, resting * n_actions + action, resting) >= 1
            resting = resting[stays | ~self.allowed[resting, action]]
            if not len(resting):
                return
        self.terminal[resting] = self.allowed[resting] = True
        self.P = without_rows(self.P, np.repeat(self.terminal, n_actions))

    @property
    def may_end(self) -> bool:
        return bool(np.count_nonzero(self.terminal)) or self._table is not None

    def use_table(self, listed: Matrix, rewards: Array, ends: Array) -> None:
        """Take outcomes that end by themselves, whatever state they reach, as Gymnasium's do."""
        rows, shape = entry_rows(listed), self.rewards.shape
        chances = listed.data / row_sums(listed)[rows]
        self.rewards = np.bincount(rows, chances * rewards, listed.shape[0]).reshape(shape)
        self.P = sparse.csr_array(
            (chances[~ends], (rows[~ends], listed.indices[~ends])), listed.shape
        )
        self._table = listed, rewards, ends

    @cached_property
    def outcomes(self) -> Outcomes:
        if self._table is not None:
            listed, rewards, ends = self._table
            return Outcomes(Lottery.of(listed), rewards, ends, np.zeros(len(ends)))
        P = as_csr(self.P)
        rows = entry_rows(P)
        if self._by_move is None:
            rewards = self.rewards.ravel()[rows]
        else:
            rewards = _entries(self._by_move, rows, P.indices)
        ends, prizes = self.terminal[P.indices], self.rewards[P.indices, 0]
        return Outcomes(Lottery.of(P), rewards, ends, np.where(ends, prizes, 0))

    def _reopen(self, check: Check) -> None:
        n_states, n_actions = check.array(np.bool_, (SOME, SOME), "allowed")
        check.array(np.bool_, (n_states,), "terminal")
        check.that(self.allowed.any(axis=1).all(), "a state allows no action")
        check.that(self.allowed[self.terminal].all(), "a terminal state forbids an action")
        shape = n_states * n_actions, n_states
        unused = (~self.allowed | self.terminal[:, None]).ravel()
        if self._table is not None:
            listed, rewards, ends = self._table
            check.instance(sparse.csr_array, table=listed)
            check.numbers(shape, table=listed)
            check.array(np.float64, listed.data.shape, chances=listed.data, rewards=rewards)
            check.array(np.bool_, listed.data.shape, ends=ends)
            normalised(listed.copy(), str, unused)
            check.that(
                (ends | ~self.terminal[listed.indices]).all(), "an episode goes past its end"
            )
            check.array(np.float64, self.allowed.shape, "rewards")
            self.use_table(listed, rewards, ends)
        else:
            check_matrix(check, shape, P=self.P)
            self.P = normalised(self.P, str, unused)
            check.that(not stored(self.P[np.flatnonzero(unused)]).any(), "an unused action moves")
        if self._by_move is not None:
            check_matrix(check, shape, R=self._by_move)
            check_rewards(self._expected_rewards())
        check.array(np.float64, self.allowed.shape, "rewards")
        check.that((self.rewards[~self.allowed] == -np.inf).all(), "a forbidden action is paid")
        check_rewards(self.rewards[self.allowed])
