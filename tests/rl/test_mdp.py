import itertools
import pickle
import warnings

import gymnasium
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.exceptions import ConvergenceWarning

import fastml
from fastml.rl import MDP, discounted_return

each_method = pytest.mark.parametrize(
    "method", ["value_iteration", "policy_iteration", "modified_policy_iteration"]
)
ROW = np.stack([np.eye(6, k=-1), np.eye(6, k=1)], axis=1)
ENDS = [100, 0, 0, 0, 0, 40]
LINE = np.eye(3)[[1, 2, 2], None]


def rover(**options):
    return MDP(ROW, ENDS, 0.5, [0, 5], **options)


def random_process(rng, n_states, n_actions, density=1.0):
    P = rng.random((n_states, n_actions, n_states))
    P *= (rng.random(P.shape) < density) | (P.max(axis=2, keepdims=True) == P)
    return P / P.sum(axis=2, keepdims=True), rng.normal(size=(n_states, n_actions))


def linear_solve(P, R, gamma, policy):
    states = np.arange(len(P))
    return np.linalg.solve(np.eye(len(P)) - gamma * P[states, policy], R[states, policy])


def optimum(P, R, gamma):
    policy = R.argmax(axis=1)
    while True:
        values = linear_solve(P, R, gamma, policy)
        q = R + gamma * P @ values
        if (q.max(axis=1) - values).max() < 1e-10:
            return values, q
        policy = q.argmax(axis=1)


def field(size, gamma, slip=0.2):
    grid = ["." * size] * (size - 1) + ["." * (size - 1) + "G"]
    return MDP.from_grid(grid, gamma, slip=slip, rewards={}, step_reward=-1)


@each_method
def test_six_states_in_a_row(method):
    solution = rover().solve(method)
    assert_allclose(solution.values, [100, 50, 25, 12.5, 20, 40])
    assert_allclose(solution.q[1:5], [[50, 12.5], [25, 6.25], [12.5, 10], [6.25, 20]])
    assert solution.policy.tolist() == [0, 0, 0, 0, 1, 0]


@each_method
@pytest.mark.parametrize(("R", "terminal"), [([-1, -1, 0], None), (-np.ones((3, 1)), [2])])
def test_an_absorbing_state_ends_an_undiscounted_process(method, R, terminal):
    assert MDP(LINE, R, 1, terminal).solve(method).values.tolist() == [-2, -1, 0]


@each_method
def test_a_sparse_ring_takes_memory_in_proportion(method, peak_bytes):
    n = 100_000
    P = sparse.csr_array((np.ones(n), (np.arange(n), (np.arange(n) + 1) % n)))

    def solve():
        assert_allclose(MDP(P, np.ones(n), 0.5).solve(method).values, 2, atol=1e-6, rtol=0)

    assert peak_bytes(solve) < 400 * n


@each_method
@pytest.mark.parametrize("tol", [1, 1e-3, 1e-8])
@pytest.mark.parametrize(("n_states", "density"), [(7, 1), (150, 1), (150, 0.02)])
def test_tol_bounds_the_error(method, tol, n_states, density, rng):
    P, R = random_process(rng, n_states, 3, density)
    values, q = optimum(P, R, 0.97)
    solution = MDP(P, R, 0.97).solve(method, tol=tol)
    assert np.abs(solution.values - values).max() <= solution.error_bound <= tol
    assert np.abs(solution.q - q).max() <= solution.error_bound


@settings(derandomize=True, deadline=None, max_examples=60)
@given(st.integers(0, 2**30), st.sampled_from([0, 0.5, 0.999, 1]), st.booleans())
def test_the_optimum_is_the_best_of_all_policies(seed, gamma, as_sparse):
    rng = np.random.default_rng(seed)
    P, R = random_process(rng, 5, 2, 0.2)
    P[:4, 0] = 0.9 * P[:4, 0] + 0.1 * np.eye(5)[4]
    P[4], R = 0, -np.abs(R).round() * (np.arange(5) < 4)[:, None]
    mdp = MDP(sparse.coo_array(P.reshape(10, 5)) if as_sparse else P, R, gamma, [4])
    candidates = [
        linear_solve(P, R, gamma, policy)
        for policy in map(list, itertools.product(range(2), repeat=5))
        if np.abs(np.linalg.eigvals(gamma * P[range(5), policy])).max() < 1 - 1e-9
    ]
    for method in ("value_iteration", "policy_iteration", "modified_policy_iteration"):
        solution = mdp.solve(method)
        assert_allclose(solution.values, np.max(candidates, axis=0), atol=1e-6)
        assert_allclose(mdp.evaluate(solution.policy), solution.values, atol=1e-4)


@each_method
@pytest.mark.parametrize("gamma", [0.99, 1])
@pytest.mark.parametrize("name", ["FrozenLake-v1", "FrozenLake8x8-v1", "Taxi-v4"])
def test_toy_text_values_match_a_linear_solve(name, gamma, method):
    env = gymnasium.make(name)
    n_states, n_actions = env.observation_space.n, env.action_space.n
    P, R = np.zeros((n_states, n_actions, n_states)), np.zeros((n_states, n_actions))
    for state, action in np.ndindex(R.shape):
        for chance, reached, reward, done in env.unwrapped.P[state][action]:
            P[state, action, reached] += chance * (not done)
            R[state, action] += chance * reward
    solution = MDP.from_gymnasium(env, gamma).solve(method, tol=1e-9)
    values = linear_solve(P, R, gamma, solution.policy)
    assert_allclose(solution.values, values, atol=1e-9)
    assert_allclose((R + gamma * P @ values).max(axis=1), values, atol=1e-8)


def test_a_grid_with_slip_is_frozen_lake():
    lake = MDP.from_grid("SFFF FHFH FFFH HFFG", 0.9, slip=2 / 3)
    theirs = MDP.from_gymnasium(gymnasium.make("FrozenLake-v1"), 0.9)
    assert_allclose(lake.solve(tol=1e-12).q, theirs.solve(tol=1e-12).q, atol=1e-11)
    assert_array_equal(lake.terminal, theirs.terminal)
    assert (lake.reset()[0], theirs.max_steps) == (0, 100)


def test_a_reward_matrix_of_rooms():
    R = np.full((6, 6), -1)
    for a, b in [(0, 4), (1, 3), (2, 3), (3, 4), (1, 5), (4, 5), (5, 5)]:
        R[b, a], R[a, b] = 0, 100 * (b == 5)
    solution = MDP.from_reward_matrix(R, 0.8, states="ABCDEF").solve()
    assert_allclose(solution.values, [400, 500, 320, 400, 500, 500])
    assert_array_equal(solution.q == -np.inf, R == -1)
    assert solution.named_policy["C"] == "D"
    assert solution.named_values["C"] == pytest.approx(320)


@pytest.mark.parametrize("gamma", [0.99, 1])
def test_the_same_bits_at_any_thread_count(gamma, rng):
    for mdp in (field(120, gamma), MDP(*random_process(rng, 300, 2), 0.9)):
        found = []
        for threads in (1, 2, 5):
            with fastml.config_context(threads=threads):
                found.append(mdp.solve())
        assert all(np.array_equal(each.q, found[0].q) for each in found)
        assert found[0].n_iter < 60


def test_a_process_that_only_diffuses_is_solved_by_exact_steps():
    n = 2001
    P = (sparse.eye_array(n, k=1) + sparse.eye_array(n, k=-1)) / 2
    solution = MDP(P, np.ones((n, 1)), 1 - 1e-12, [0, n - 1]).solve(tol=1e4)
    assert_allclose(solution.values, np.arange(n) * np.arange(n)[::-1], rtol=1e-5)
    assert solution.n_iter < 500


@pytest.mark.parametrize("form", [np.asarray, lambda M: sparse.csr_matrix(M.reshape(-1, 9))])
def test_rewards_for_moves_and_stochastic_policies(form, rng):
    P, _ = random_process(rng, 9, 2, 0.5)
    R, policy = rng.normal(size=P.shape), rng.dirichlet([1, 1], 9)
    chain, rewards = np.einsum("sa,sat->st", policy, P), np.einsum("sa,sat,sat->s", policy, P, R)
    mdp = MDP(form(P), form(np.where(P > 0, R, np.nan)), 0.9)
    assert_allclose(mdp.evaluate(policy), np.linalg.solve(np.eye(9) - 0.9 * chain, rewards))


def test_policies_by_name():
    mdp = MDP(ROW, ENDS, 0.5, ["a", "f"], states="abcdef", actions=["left", "right"])
    for policy in (
        ["right"] * 6,
        [None, 1, 1, 1, 1, None],
        np.ones(6, np.uint8),
        [[0, 1]] * 6,
        dict.fromkeys("bcde", "right"),
        {state: {"right": 1} for state in "bcde"},
    ):
        assert_allclose(mdp.evaluate(policy), [100, 2.5, 5, 10, 20, 40])


def test_forbidden_actions_are_never_chosen():
    allowed = np.ones((6, 2), bool)
    allowed[1, 0] = False
    mdp = MDP(np.where(allowed[..., None], ROW, np.nan), ENDS, 0.5, [0, 5], allowed=allowed)
    assert_allclose(mdp.solve().values, [100, 2.5, 5, 10, 20, 40])
    with pytest.raises(ValueError, match="action 0 in state 1, where it is forbidden"):
        mdp.evaluate([0] * 6)
    assert mdp.reset(options={"start": 1})[1]["action_mask"].tolist() == [0, 1]
    with pytest.raises(ValueError, match="action 0 is forbidden in state 1"):
        mdp.step(0)


def untidy(P):
    """Each entry as two halves, in falling order, with stored zeros and 64-bit indices."""
    rows = P.reshape(-1, len(P))[:, ::-1]
    columns = np.tile(np.arange(len(P))[::-1], 2 * len(rows))
    starts = np.arange(len(rows) + 1) * 2 * len(P)
    return sparse.csr_array((np.hstack([rows, rows]).ravel() / 2, columns, starts), rows.shape)


@pytest.mark.parametrize(
    "form",
    [
        np.asfortranarray,
        np.ndarray.tolist,
        lambda P: P.astype(np.float32),
        lambda P: P.astype(">f8"),
        lambda P: np.repeat(P, 2, axis=2)[..., ::2],
        lambda P: np.broadcast_to(P, P.shape),
        lambda P: sparse.csc_matrix(P.reshape(-1, len(P))),
        untidy,
    ],
)
def test_any_layout_gives_the_same_values_and_is_unchanged(form, rng):
    P, R = random_process(rng, 8, 2, 0.5)
    given = form(P)
    before = pickle.dumps((given, R))
    found = MDP(given, R, 0.9, [3]).solve().values
    assert_allclose(found, MDP(P, R, 0.9, [3]).solve().values, atol=1e-5)
    assert pickle.dumps((given, R)) == before


def test_a_dense_process_is_not_copied(rng, peak_bytes):
    P, R = random_process(rng, 400, 4)
    assert peak_bytes(lambda: MDP(P, R, 0.9).solve()) < P.nbytes / 10


LOOP = np.eye(2)[[[0, 1], [1, 1]]]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: MDP(ROW * 0.9, ENDS, 0.5, [0, 5]), "state 1, action 0 sum to 0.9, and must sum"),
        (lambda: MDP(ROW, ENDS, 0.5), "sum to 0.*make the state terminal"),
        (lambda: MDP([[[1.5, -0.5]], [[0, 1]]], [0, 0], 0.5), "of state 0 is -0.5"),
        (lambda: MDP(LINE * np.nan, [0, 0, 0], 0.5), "is nan"),
        (lambda: MDP(ROW.swapaxes(0, 1), ENDS, 0.5), "swap the axes"),
        (lambda: MDP(np.ones((0, 0)), [], 0.5), "must have the shape"),
        (lambda: MDP(LINE, [1, 2], 0.5), "R must have a reward for each state"),
        (lambda: MDP(LINE, [1, np.nan, 0], 0.5), "R holds nan"),
        (lambda: MDP(LINE, [1, np.inf, 0], 0.5), "R holds inf"),
        (lambda: MDP(LINE, [[1], [-np.inf], [0]], 0.5), "No action is allowed in state 1"),
        (lambda: MDP(LINE, [1, 1, 1], 1.1), "'gamma' parameter"),
        (lambda: MDP(LINE, [1, 1, 1], 0.5, [3]), "There is no state 3"),
        (lambda: MDP(LINE, [1, 1, 1], 1).solve(), "gamma is 1, but there is no way to end"),
        (lambda: MDP(LOOP, [[1, 0], [0, 0]], 1).solve(), "through state 0 gains reward for ever"),
        (lambda: MDP(LOOP, [-1, 0], 1).evaluate([0, 0]), "from state 0 under this policy"),
        (lambda: MDP(LINE, [1, 1, 1], 0.5, [0, 0, 1]), "looks like flags of 0 and 1"),
        (lambda: rover(states="abcdea"), "'a' is repeated"),
        (lambda: rover(actions=["go"]), "2 actions, but 1 names"),
        (lambda: rover(start=0), "state 0, which is terminal"),
        (lambda: rover().solve("newton"), "'method' parameter"),
        (lambda: rover().evaluate([0, 1]), "an entry for each of the 6 states"),
        (lambda: rover().evaluate(np.full(6, -1)), "There is no action -1"),
        (lambda: rover().evaluate({1: 0}), "no action for state 2"),
        (lambda: rover().evaluate([[0.5, 0.4]] * 6), "the policy in state 1 sum to 0.9"),
        (lambda: MDP.from_grid(["..", "."], 0.5), "all of one length"),
        (lambda: MDP.from_gymnasium(gymnasium.make("Pendulum-v1"), 0.9), "is continuous"),
    ],
)
def test_errors_name_the_cause(call, message):
    with pytest.raises(ValueError, match=message):
        call()


def test_a_bound_that_is_not_reached_is_reported(rng):
    P, R = random_process(rng, 20, 2, 0.3)
    with pytest.warns(ConvergenceWarning, match="Raise max_iter"):
        solution = MDP(P, R, 0.99).solve("value_iteration", max_iter=3)
    assert np.abs(solution.values - optimum(P, R, 0.99)[0]).max() <= solution.error_bound
    with pytest.warns(ConvergenceWarning, match="float64 can prove no more"):
        assert MDP(P, R * 1e12, 0.99).solve().n_iter < 100


@pytest.mark.kernel
@pytest.mark.parametrize("terminal", [None, [1]])
def test_an_action_with_a_poor_reward_and_a_great_future_is_found(terminal, rng):
    P, R = random_process(rng, 141, 4)
    R[0] += 30
    P[5, 3], R[5, 3] = np.eye(141)[0], -10
    solution = MDP(P, R, 0.9, terminal).solve()
    P[terminal or []], R[terminal or []] = 0, 0
    assert_allclose(solution.q, optimum(P, R, 0.9)[1], atol=1e-6, rtol=0)
    assert solution.policy[5] == 3


@each_method
def test_vanishing_probabilities_are_not_taken_for_a_way_to_end(method):
    means = np.arange(60)[:, None, None] + np.array([[2], [-2]])
    P = np.exp(-((np.arange(60) - means) ** 2) / 6)
    P /= P.sum(axis=2, keepdims=True)
    solution = MDP(P, -np.ones((60, 2)), 1, [0]).solve(method)
    expected = linear_solve(P[1:, :, 1:], -np.ones((59, 2)), 1, np.ones(59, int))
    assert_allclose(solution.values[1:], expected)


@pytest.mark.parametrize(("holes", "slip"), [(0.15, 0.1), (0.05, 0.2), (0.1, 2 / 3)])
@pytest.mark.filterwarnings("ignore:.*error is bounded")
def test_the_chance_of_crossing_a_large_lake(holes, slip, rng):
    grid = rng.choice([".", "H"], (50, 50), p=[1 - holes, holes])
    grid[25, 16] = "G"
    solution = MDP.from_grid(grid, 1, slip=slip).solve(max_iter=300)
    assert (solution.values >= MDP.from_grid(grid, 0.999, slip=slip).solve().values - 1e-6).all()
    assert solution.values.max() <= 1 + 1e-6
    assert solution.n_iter < 300


def test_policy_iteration_crosses_a_grid_in_few_steps():
    mdp = field(60, 0.99)
    solution = mdp.solve("policy_iteration")
    assert_allclose(solution.values, mdp.solve().values, atol=2e-6)
    assert solution.n_iter < 10


@pytest.mark.parametrize("length", [10, 30, 70])
def test_undiscounted_gains_below_rounding_are_in_the_bound(length):
    # Quit for 0.5, or toss a coin until it gives `length` heads in a row, which pays 1 in the end.
    P, R = np.zeros((length + 1, 2, length + 1)), np.zeros((length + 1, 2))
    P[:, 0, -1], R[:, 0], R[-2, 1] = 1, 0.5, 0.5
    P[:, 1] = np.eye(length + 1, k=1) / 2
    P[:, 1, 0] = 0.5
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        solution = MDP(P, R, 1, [length]).solve()
    assert np.abs(solution.values[:-1] - 1).max() <= solution.error_bound
    assert len(caught) == (solution.error_bound > 1e-6) == (length > 10)


def test_ctrl_c_stops_a_solve(ctrl_c_after):
    mdp = MDP(np.eye(3)[[1, 0, 2], None], [1, 1, 0], 1 - 1e-9)
    ctrl_c_after(0.05)
    with pytest.raises(KeyboardInterrupt):
        mdp.solve("value_iteration", max_iter=10**9)


def test_an_episodes_discounted_return_is_the_value():
    mdp = pickle.loads(pickle.dumps(rover(start=3, actions=["left", "right"])))
    assert mdp.reset(seed=0)[0] == 3
    steps = [mdp.step(action) for action in ("left", 0, np.array(0))]
    assert [(step[0], step[2]) for step in steps] == [(2, False), (1, False), (0, True)]
    assert discounted_return([step[1] for step in steps], 0.5) == 12.5
    with pytest.raises(RuntimeError, match="Call reset"):
        mdp.step(0)


def test_steps_follow_the_probabilities_and_the_time_limit():
    mdp = MDP(np.tile([0.2, 0, 0.3, 0.5], (4, 1, 1)), np.ones(4), 0.5, max_steps=4000)
    mdp.reset(seed=0)
    states, _, _, truncated, _ = zip(*(mdp.step(0) for _ in range(4000)), strict=True)
    assert_allclose(np.bincount(states) / 4000, [0.2, 0, 0.3, 0.5], atol=0.03)
    assert np.flatnonzero(truncated).tolist() == [3999]


def test_gymnasium_is_optional(run_python):
    code = """
        import sys
        sys.modules["gymnasium"] = None
        from fastml.rl import MDP, QLearning
        env = MDP.from_grid(["S.G"], 0.9)
        print(QLearning(random_state=0).fit(env, 500).evaluate(env, 1), "numba" in sys.modules)
    """
    assert run_python(code) == "[1.] False"
