"""Other descriptions of a decision process, as the arguments of `MDP`."""

from collections.abc import Iterable, Mapping, Sequence
from itertools import product
from typing import Any

import numpy as np
from scipy import sparse

from fastml._core.inputs.arrays import Array, Data, Matrix
from fastml.rl._matrices import as_numbers, check_rewards
from fastml.rl._spaces import actions_of, states_of

# In FrozenLake's order, in which an action's neighbours are at right angles to it.
_MOVES = {"left": (0, -1), "down": (1, 0), "right": (0, 1), "up": (-1, 0)}
_WALL, _START = "#", "S"


def read_grid(grid: str | Sequence[Sequence[str]]) -> Array:
    """A map's letters, as a matrix."""
    lines = [list(line) for line in (grid.split() if isinstance(grid, str) else grid)]
    if len({len(line) for line in lines}) != 1 or not lines[0]:
        raise ValueError("The grid needs at least one cell, and rows that are all of one length.")
    return np.array(lines, str)


def grid_of(env: Any, n_states: int) -> Array | None:
    """The map of an MDP or of FrozenLake, if each of its cells is a state."""
    for name in "grid", "desc":
        letters = getattr(getattr(env, "unwrapped", env), name, None)
        if isinstance(letters, np.ndarray) and letters.dtype.kind in "SU" and letters.ndim == 2:
            return letters.astype(str) if letters.size == n_states else None
    return None


def grid_arguments(
    grid: Array,
    slip: float,
    rewards: Mapping[str, float],
    step_reward: float,
    terminal: Iterable[str],
) -> dict[str, Any]:
    (height, width), cells = grid.shape, grid.ravel()
    n_states = len(cells)
    here, is_wall = np.arange(n_states), cells == _WALL
    row, column = np.divmod(here, width)
    reached = np.column_stack(
        [
            (row + down).clip(0, height - 1) * width + (column + right).clip(0, width - 1)
            for down, right in _MOVES.values()
        ]
    )
    reached = np.where(is_wall[reached], here[:, None], reached)
    targets = reached[:, (np.arange(4)[:, None] + np.arange(-1, 2)) % 4].ravel()
    chances = np.tile([slip / 2, 1 - slip, slip / 2], 4 * n_states)
    starts = np.arange(0, len(targets) + 1, 3)
    P = sparse.csr_array((chances, targets, starts), (4 * n_states, n_states))
    P.sum_duplicates()
    earned = np.full(n_states, float(step_reward))
    for letter, reward in rewards.items():
        earned[cells == letter] += reward
    is_start = cells == _START
    return {
        "P": P,
        "R": sparse.csr_array((earned[P.indices], P.indices, P.indptr), P.shape),
        "terminal": is_wall | np.isin(cells, list(terminal)),
        "states": product(range(height), range(width)),
        "actions": _MOVES,
        "start": is_start / is_start.sum() if is_start.any() else None,
    }


def move_arguments(R: Data, forbidden: float | None) -> dict[str, Any]:
    R = as_numbers(R.toarray() if sparse.issparse(R) else R, "R")
    if R.ndim != 2 or R.shape[0] != R.shape[1] or not R.size:
        raise ValueError(f"R must be square, with a row for each state. Its shape is {R.shape}.")
    allowed, n_states = (-np.inf < R) & (forbidden != R), len(R)
    targets, starts = allowed.nonzero()[1], np.append(0, allowed.cumsum())
    P = sparse.csr_array((np.ones(len(targets)), targets, starts), (R.size, n_states))
    return {"P": P, "R": R, "allowed": allowed}


def toy_text_table(env: Any) -> tuple[Matrix, Array, Array]:
    """The probability of each listed outcome, with its reward and whether it ends the episode.

    The matrix is not canonical: two outcomes may reach one state, with different rewards.
    """
    actions, states = actions_of(env, "MDP"), states_of(env, "MDP")
    table = getattr(getattr(env, "unwrapped", env), "P", None)
    if table is None or states.start or actions.start:
        raise ValueError(
            f"{env} has no table of transitions, P[state][action], numbered from 0 as in "
            "Gymnasium's toy-text environments. QLearning can learn without one."
        )
    rows = [[each for each in table[s][a] if each[0] != 0] for s in states for a in actions]
    flat = as_numbers([each for row in rows for each in row], "The environment's P")
    chances, targets, rewards, ends = flat.reshape(-1, 4).T.copy()
    check_rewards(rewards)
    starts = np.cumsum([0, *map(len, rows)])
    listed = sparse.csr_array((chances, targets.astype(np.intc), starts), (len(rows), len(states)))
    listed.check_format()
    return listed, rewards, ends != 0
