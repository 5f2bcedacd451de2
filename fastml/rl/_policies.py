"""The values of a policy that the user gives."""

from collections.abc import Mapping

import numpy as np
from scipy import sparse

from fastml._core.inputs.arrays import Array, Data, refuse_masked
from fastml.rl._linear import System
from fastml.rl._matrices import as_numbers, normalised
from fastml.rl._names import Names
from fastml.rl._problem import Problem


def _read_policy(policy: Data, states: Names, actions: Names, terminal: Array) -> Array:
    """Each action's probability in each state, with the first action in a terminal state."""
    chances, live = np.zeros((len(states), len(actions))), np.flatnonzero(~terminal)
    if isinstance(policy, Mapping):
        given = dict(zip(states.numbers(policy).tolist(), policy.values(), strict=True))
        for state in live.tolist():
            if state not in given:
                raise ValueError(f"The policy has no action for {states.describe(state)}.")
            if (action := actions.find(given[state])) is not None:
                chances[state, action] = 1
            else:
                chances[state] = actions.distribution(given[state], "the policy")
    else:
        refuse_masked(policy, "policy")
        policy = np.asarray(policy) if hasattr(policy, "__array__") else policy
        if isinstance(policy, str) or not hasattr(policy, "__len__") or len(policy) != len(states):
            raise ValueError(f"The policy needs an entry for each of the {len(states)} states.")
        rows = policy[live] if isinstance(policy, np.ndarray) else [policy[s] for s in live]
        if len(live) and np.ndim(rows[0]) and actions.find(rows[0]) is None:
            if (rows := as_numbers(rows, "The policy")).shape[1:] != (len(actions),):
                raise ValueError(f"A table of probabilities must have the shape {chances.shape}.")
            chances[live] = rows
        elif isinstance(rows, np.ndarray) and rows.dtype.kind in "iu":
            # As in `step`, an array holds numbers, so that a solution's policy always serves.
            chances[live, Names(None, len(actions), "action").numbers(rows)] = 1
        else:
            chances[live, actions.numbers(rows)] = 1
    chances[terminal, 0] = 1
    return normalised(chances, lambda state: f"the policy in {states.describe(state)}")


def policy_values(problem: Problem, policy: Data, actions: Names, terminal: Array) -> Array:
    chances = _read_policy(policy, problem.states, actions, terminal).ravel()
    rows, n_states = np.flatnonzero(chances), len(terminal)
    rewards, origins = problem.rewards.ravel(), rows // len(actions)
    for row in rows[rewards[rows] == -np.inf][:1]:
        state, action = divmod(row, len(actions))
        raise ValueError(
            f"The policy takes {actions.describe(action)} in {problem.states.describe(state)}, "
            "where it is forbidden."
        )
    P = problem.P
    if len(actions) > 1:
        P = sparse.csr_array((chances[rows], (origins, rows)), (n_states, len(chances))) @ P
    rewards = np.bincount(origins, chances[rows] * rewards[rows], n_states)
    if problem.gamma == 1:
        chain = Problem(P, rewards[:, None], 1, problem.states, problem.may_end)
        chain.require_an_end(" under this policy" * (len(actions) > 1))
    return System(P, problem.gamma).solve(rewards)
