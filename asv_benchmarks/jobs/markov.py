"""Solving a decision process, and tabular Q-learning on one."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from ..job import Job

GAMMA, TOL, SLIP = 0.99, 1e-6, 0.2
N_STEPS, LEARNING_RATE, EPSILON, LONGEST = 1_000_000, 0.1, 0.2, 1000


@dataclass(frozen=True, eq=False)
class Grid:
    """Four moves that may slip sideways. Each costs 1, until the last cell is reached."""

    P: sparse.csr_array
    R: np.ndarray

    def __str__(self):
        return f"{len(self.R):,} states, 4 actions, {self.P.nnz:,} moves; a slippery grid"


def _grid(size):
    n_states = size * size
    row, column = np.divmod(np.arange(n_states), size)
    reached = np.column_stack(
        [
            (row + down).clip(0, size - 1) * size + (column + right).clip(0, size - 1)
            for down, right in [(0, -1), (1, 0), (0, 1), (-1, 0)]
        ]
    )
    reached[-1] = n_states - 1
    targets = reached[:, (np.arange(4)[:, None] + [-1, 0, 1]) % 4].ravel()
    chances = np.tile([SLIP / 2, 1 - SLIP, SLIP / 2], 4 * n_states)
    rows = np.arange(4 * n_states).repeat(3)
    R = np.full((n_states, 4), -1.0)
    R[-1] = 0
    return Grid(sparse.csr_array((chances, (rows.astype(np.intc), targets.astype(np.intc)))), R)


def large_grid(folder):
    return _grid(300)


def small_grid(folder):
    return _grid(12)


def residual(data, values):
    """The Bellman residual. Any that proves an error within `TOL` counts as that one."""
    q = data.R + GAMMA * (data.P @ values).reshape(data.R.shape)
    return max(float(np.abs(q.max(axis=1) - values).max()), TOL * (1 - GAMMA))


def solve(data):
    from fastml.rl import MDP

    return lambda: MDP(data.P, data.R, GAMMA).solve(tol=TOL).values


def quantecon(method, **options):
    def entrant(data):
        from quantecon.markov import DiscreteDP

        def problem(grid):
            states, actions = np.divmod(np.arange(grid.R.size), 4)
            return DiscreteDP(grid.R.ravel(), sparse.csr_matrix(grid.P), GAMMA, states, actions)

        problem(_grid(3)).solve(method)
        ready = problem(data)
        # Its values are within half of epsilon.
        return lambda: ready.solve(method, epsilon=2 * TOL, max_iter=100_000, **options).v

    return entrant


def cost(data, q):
    """The mean discounted cost of a table's greedy policy."""
    rows = 4 * np.arange(len(q)) + q.argmax(axis=1)
    chain = np.eye(len(q)) - GAMMA * data.P[rows].toarray()
    return -float(np.linalg.solve(chain, data.R.ravel()[rows]).mean())


def q_learning(data):
    from fastml.rl import MDP, QLearning

    agent = QLearning(LEARNING_RATE, epsilon_start=EPSILON, epsilon_end=EPSILON, random_state=0)
    return lambda: agent.fit(MDP(data.P, data.R, GAMMA), N_STEPS).q_


def numpy_loop(data):
    """The same algorithm. A move is a search of running sums, ten times as fast as `choice`."""
    goal = len(data.R) - 1
    targets = np.split(data.P.indices, data.P.indptr[1:-1])
    sums = [row.cumsum()[:-1] for row in np.split(data.P.data, data.P.indptr[1:-1])]

    def learn():
        rng, q = np.random.default_rng(0), np.zeros(data.R.shape)
        state, length = rng.integers(goal), 0
        for _ in range(N_STEPS):
            if rng.random() < EPSILON:
                action = rng.integers(4)
            else:
                best = np.flatnonzero(q[state] == q[state].max())
                action = best[rng.integers(len(best))] if len(best) > 1 else best[0]
            row = 4 * state + action
            reached = targets[row][sums[row].searchsorted(rng.random(), "right")]
            target = data.R[state, action] + GAMMA * q[reached].max()
            q[state, action] += LEARNING_RATE * (target - q[state, action])
            state, length = reached, length + 1
            if state == goal or length == LONGEST:
                state, length = rng.integers(goal), 0
        return q

    return learn


JOBS = [
    Job(
        "mdp.grid",
        large_grid,
        solve,
        {
            "QuantEcon": quantecon("modified_policy_iteration"),
            "QuantEcon, 50 sweeps": quantecon("modified_policy_iteration", k=50),
        },
        residual,
    ),
    Job(
        "qlearning.grid",
        small_grid,
        q_learning,
        {"NumPy loop": numpy_loop},
        cost,
        slack=0.05,
        target=100,
        in_mean=False,
    ),
]
