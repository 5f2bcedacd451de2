"""Deep Q-learning, against the same updates in NumPy and against values that are known."""

import copy
import itertools
import pickle
from types import SimpleNamespace

import gymnasium
import numpy as np
import pandas as pd
import pytest
from gymnasium import spaces
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.base import clone
from sklearn.callback import FitCallback
from sklearn.exceptions import NotFittedError
from sklearn.utils import estimator_checks

import fastml
from fastml import nn
from fastml.rl import DQN, MDP


class Scripted:
    """Episodes of `length` steps, whose observations do not depend on the actions."""

    def __init__(self, observe=lambda t: [0.0], reward=lambda t, a: 1, *, length=4, ends=True):
        self.observation_space = SimpleNamespace(shape=np.shape(observe(0)))
        self.action_space = SimpleNamespace(n=2)
        self.observe, self.reward, self.length, self.ends = observe, reward, length, ends
        self.seen, self.steps, self.seeds = [], [], []

    def _next(self):
        self.seen.append(self.observe(len(self.seen)))
        return self.seen[-1]

    def reset(self, seed=None):
        self.age = 0
        self.seeds.append(seed)
        return self._next(), {}

    def step(self, action):
        self.age += 1
        reward, over = self.reward(len(self.seen) - 1, action), self.age == self.length
        self.steps.append((len(self.seen), action, reward, over and self.ends))
        return self._next(), reward, over and self.ends, over and not self.ends, {}


def waves(t):
    return np.sin([t, 2.3 * t, 0.7 * t + 1])


def signs(t, action):
    """Action 1 pays when the first wave is positive."""
    return float(action == (np.sin(t) > 0))


def quick(**parameters):
    small = {"hidden": (16,), "batch_size": 16, "learning_starts": 20, "learning_rate": 0.01}
    return DQN(**{**small, "random_state": 0, **parameters})


def weights(agent):
    return np.concatenate([each.ravel() for each in agent.network_.get_weights()])


def in_numpy(agent, start, env):
    """Both networks, after an update on each of the environment's transitions in turn."""
    online, target = ([each.astype(float) for each in start] for _ in range(2))
    means, squares = ([np.zeros(each.shape) for each in start] for _ in range(2))

    def values(net, x):
        return np.maximum(x @ net[0] + net[1], 0) @ net[2] + net[3]

    for t, (later, action, reward, terminated) in enumerate(env.steps, 1):
        seen = np.array(env.seen[: later + 1])
        x, after = ((seen - seen.mean(0)) / seen.std(0) if agent.standardize else seen)[-2:]
        best = values(online if agent.double else target, after).argmax()
        goal = reward + (not terminated) * agent.gamma * values(target, after)[best]
        dq = 2 * (values(online, x)[action] - goal) * np.eye(2)[action]
        hidden = np.maximum(x @ online[0] + online[1], 0)
        dh = online[2] @ dq * (hidden > 0)
        rate = agent.learning_rate * np.sqrt(1 - 0.999**t) / (1 - 0.9**t)
        for i, gradient in enumerate([np.outer(x, dh), dh, np.outer(hidden, dq), dq]):
            means[i] += 0.1 * (gradient - means[i])
            squares[i] += 0.001 * (gradient**2 - squares[i])
            online[i] -= rate * means[i] / (np.sqrt(squares[i]) + 1e-7)
            if t % agent.target_update_freq == 0:
                target[i] += agent.tau * (online[i] - target[i])
    return online + target


@pytest.mark.kernel
@pytest.mark.parametrize(("tau", "freq"), [(0.05, 1), (1, 13)], ids=["soft", "hard"])
@pytest.mark.parametrize(
    ("double", "ends", "standardize"), list(itertools.product([0, 1], repeat=3))
)
def test_updates_match_numpy(tau, freq, double, ends, standardize):
    # A buffer of one makes every batch the latest transition.
    agent = quick(buffer_size=1, learning_starts=0, tau=tau, target_update_freq=freq)
    agent.set_params(gamma=0.99, double=bool(double), standardize=bool(standardize))
    unmoved = clone(agent).set_params(learning_starts=9, warm_start=True).fit(Scripted(waves), 1)
    agent.fit(env := Scripted(waves, signs, ends=bool(ends)), 40)
    found = agent.network_.get_weights() + agent.target_network_.get_weights()
    expected = in_numpy(agent, unmoved.network_.get_weights(), env)
    for ours, theirs in zip(found, expected, strict=True):
        assert_allclose(ours, theirs, atol=1e-4)


@pytest.mark.parametrize(("ends", "value"), [(True, 1), (False, 5)])
def test_bootstraps_through_truncation_alone(ends, value):
    agent = quick(gamma=0.8, tau=0.1).fit(Scripted(length=1, ends=ends), 2000)
    assert_allclose(agent.q_values([0]), value, rtol=0.01)


@pytest.mark.parametrize(("epsilon", "value"), [(0, 1.75), (1, 1)])
def test_lookahead_follows_greedy_steps_alone(epsilon, value):
    # The target network never moves from 0, so only the rewards count.
    agent = quick(gamma=0.5, lookahead=3, target_update_freq=10**9, epsilon_end=epsilon)
    agent.set_params(exploration_steps=0).fit(Scripted(length=None), 2000)
    assert agent.q_values([0]).max() == pytest.approx(value, abs=0.03)


def test_values_on_numbered_states_are_exact():
    env = gymnasium.make("FrozenLake-v1", desc=["SFFG"], is_slippery=False)
    agent = quick(gamma=0.5, tau=0.1, learning_rate=0.003, epsilon_end=0.5, buffer_size=500)
    agent.fit(env, 3000)
    assert_allclose(agent.q_values([0, 1, 2]).max(axis=1), [0.25, 0.5, 1], atol=0.01)
    assert_array_equal(agent.evaluate(env, 2), [1, 1])
    for state in -1, 4, 0.5:
        with pytest.raises(ValueError, match="integers from 0 to 3"):
            agent.predict(state)


def test_an_mdp_gives_its_gamma_and_its_forbidden_actions():
    R = [[-1, -2, -1, -9], [-2, -1, -2, -1], [-1, -2, -1, -2], [-1, -1, -1, 0]]
    mdp = MDP.from_reward_matrix(R, 0.5)
    agent = quick(tau=0.1, learning_rate=0.003, epsilon_end=1, warm_start=True).fit(mdp, 1500)
    agent = pickle.loads(pickle.dumps(agent)).fit(mdp, 1500)
    assert_allclose(agent.q_values([0, 1, 2]), mdp.solve().q[:3], atol=0.05)
    assert agent.evaluate(mdp, 5).min() == -6


def test_a_mask_that_changes_is_kept_to():
    class Masked(Scripted):
        """Action 1 pays 1 and action 0 pays -1, but only every other step allows the first."""

        def step(self, action):
            assert action <= len(self.steps) % 2 or not self.steps
            *result, _ = super().step(action)
            return *result, {"action_mask": [1, len(self.steps) % 2]}

    def env():
        return Masked(lambda t: [t % 2], lambda t, action: 2 * action - 1, length=None)

    agent = quick(gamma=0.5, tau=0.1, learning_rate=0.003, buffer_size=99).fit(env(), 2000)
    found = agent.q_values([[0], [1]], action_mask=[[1, 0], [1, 1]])
    assert_allclose(found, [[-2 / 3, -np.inf], [-4 / 3, 2 / 3]], atol=0.02)
    assert agent.predict([1], action_mask=[True, False]) == 0
    for wrong, message in ([0, 0], "allows no action"), ([1], "each of the 2 actions"):
        with pytest.raises(ValueError, match=message):
            agent.predict([1], wrong)


def test_spaces_may_start_anywhere():
    env = Scripted(lambda t: 7 + t % 2, lambda t, action: action == t % 2 - 1, length=None)
    env.observation_space, env.action_space = (spaces.Discrete(2, start=s) for s in (7, -1))
    assert_array_equal(quick(gamma=0).fit(env, 500).predict([7, 8]), [-1, 0])


@pytest.mark.parametrize(("offset", "scale"), [(1.7e9, 1), (0, 1e-9), (0, 1e20)])
def test_units_of_observations_do_not_matter(offset, scale):
    def values(offset, scale):
        env = Scripted(lambda t: offset + scale * np.append(waves(t), 1), signs)
        return quick(epsilon_end=1).fit(env, 60).q_values(env.seen)

    assert_allclose(values(offset, scale), values(0, 1), atol=1e-3)


@settings(max_examples=25, deadline=None, derandomize=True, database=None)
@given(st.integers(1, 9), st.integers(1, 5), st.integers(1, 3), st.lists(st.integers(1, 9)))
def test_counts_and_buffer_over_resumed_fits(size, length, freq, more):
    env = Scripted(lambda t: [t], length=length)
    agent = quick(buffer_size=size, train_freq=freq, learning_starts=0, standardize=False)
    for n_steps in 3, *more:
        agent.set_params(warm_start=True).fit(env, n_steps)
    assert (agent.n_steps_, agent.n_updates_) == (len(env.steps), len(env.steps) // freq)
    assert_array_equal(agent.returns_, [length] * sum(step[-1] for step in env.steps))
    assert_array_equal(agent._memory["observations"], env.seen[-size - 1 :])
    seeds = [seed for seed in env.seeds if seed is not None]
    assert len(set(seeds)) == 1 + len(more)


def test_epsilon_falls_and_stays_down_when_resumed():
    env = Scripted(length=None)
    agent = quick(learning_starts=10**6, epsilon_end=0, exploration_steps=0.5, warm_start=True)
    agent.fit(env, 4000).fit(env, 8000)
    # The greedy action is 0, and half of the random ones are 1.
    shares = np.reshape([step[1] for step in env.steps], (12, -1)).mean(axis=1)
    assert_allclose(shares[:2], [0.375, 0.125], atol=0.04)
    assert not shares[2:].any()


def test_a_saved_agent_resumes_to_the_same_bits(tmp_path):
    agent = quick(warm_start=True, buffer_size=50).fit(Scripted(waves, signs), 100)
    fastml.save(agent, tmp_path / "agent")
    for twin in pickle.loads(pickle.dumps(agent)), fastml.load(tmp_path / "agent"):
        resumed = (each.fit(Scripted(waves, signs), 100) for each in (copy.copy(agent), twin))
        assert_array_equal(*map(weights, resumed))


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda agent: agent._memory["actions"].fill(4), "actions has a value outside"),
        (lambda agent: agent._memory["observations"].fill(6), "state that does not exist"),
        (lambda agent: agent.target_network_.pop(), "networks do not fit"),
    ],
)
def test_a_damaged_state_is_refused(damage, message):
    damage(agent := quick().fit(MDP.from_grid(["S#G", "..."], gamma=0.9), 50))
    with pytest.raises(ValueError, match=message):
        pickle.loads(pickle.dumps(agent))


def test_a_seed_gives_the_same_bits_on_any_threads():
    found = []
    for threads in 1, 2, 5:
        nn.utils.set_random_seed(threads)
        with fastml.config_context(threads=threads):
            agent = quick(hidden=(200, 200), batch_size=100).fit(Scripted(waves, signs), 30)
        found.append(weights(agent).tobytes())
    assert len(set(found)) == 1


def test_learns_cart_pole():
    env = gymnasium.make("CartPole-v1")
    agent = DQN(random_state=0).fit(env, 10_000)
    # Random play lasts about 22 steps.
    assert agent.evaluate(env, 5).mean() > 75
    assert (agent.n_updates_, len(agent.cost_history_)) == (9000, 9)


@pytest.mark.parametrize("hidden", [(), 8, [8, 4, 8]])
def test_predict_takes_one_observation_or_many(hidden):
    env = Scripted(lambda t: np.uint8([[t % 256, 255], [t % 3, t % 7]]))
    agent, X = quick(hidden=hidden).fit(env, 50), np.array(env.seen)
    actions, flat = agent.predict(X), X.reshape(-1, 4)
    assert_array_equal(actions, agent.q_values(X).argmax(axis=1))
    assert type(agent.predict(X[0])) is int
    assert [agent.predict(x) for x in X] == list(actions)
    for same in X.tolist(), np.asfortranarray(flat), pd.DataFrame(flat), sparse.csr_array(flat):
        assert_array_equal(agent.predict(same), actions)
    for wrong, message in (flat[:, :3], r"shape \(2, 2\)"), (X * np.nan, "NaN"), (X[:0], "0 samp"):
        with pytest.raises(ValueError, match=message):
            agent.predict(wrong)


@pytest.mark.parametrize(
    ("env", "error", "message"),
    [
        (gymnasium.make("Pendulum-v1"), ValueError, "discrete action space. This one is continu"),
        (gymnasium.make("Blackjack-v1"), ValueError, "FlattenObservation"),
        (gymnasium.make_vec("CartPole-v1", 2), TypeError, "vector"),
        ("CartPole-v1", TypeError, r"gymnasium.make\('CartPole-v1'\)"),
        (Scripted(lambda t: [np.nan if t else 0]), ValueError, "observation with NaN"),
        (Scripted(lambda t: [1e39]), ValueError, "beyond float32"),
        (Scripted(lambda t: [0] * (t + 1)), ValueError, r"observation of shape \(2,\)"),
        (Scripted(reward=lambda t, a: np.inf), ValueError, "reward of inf"),
        (Scripted(reward=lambda t, a: 1e30), FloatingPointError, "Scale the rewards"),
        (Scripted(lambda t: np.zeros(1 << 20, bool)), MemoryError, "buffer_size"),
    ],
)
def test_bad_environments(env, error, message):
    agent = quick(hidden=(), buffer_size=10**6)
    with pytest.raises(error, match=message):
        agent.fit(env, 10**6)
    with pytest.raises(NotFittedError):
        agent.predict([0])


@pytest.mark.parametrize(
    "wrong",
    [{"gamma": 1.1}, {"tau": 0}, {"hidden": (8, 0)}, {"lookahead": 0}, {"exploration_steps": 1.5}],
    ids=str,
)
def test_bad_parameters(wrong):
    with pytest.raises(ValueError, match=next(iter(wrong))):
        DQN(**wrong).fit(Scripted())


def test_failed_resumption_changes_nothing(ctrl_c_after):
    agent = quick(warm_start=True).fit(Scripted(), 50)
    before = pickle.dumps(agent)
    for call in agent.fit, agent.evaluate:
        with pytest.raises(ValueError, match=r"fitted on arrays of shape \(1,\)"):
            call(Scripted(waves))
    with pytest.raises(ValueError, match="cannot change"):
        pickle.loads(before).set_params(hidden=(8,)).fit(Scripted())
    ctrl_c_after(0.05)
    with pytest.raises(KeyboardInterrupt):
        agent.fit(Scripted(), 10**9)
    assert pickle.dumps(agent) == before


def test_warnings_of_no_learning_and_of_endless_episodes():
    with pytest.warns(UserWarning, match="no update in 10 steps"):
        agent = quick().fit(Scripted(), 10)
    with pytest.warns(UserWarning, match="2 of 2 episodes had not ended"):
        assert_array_equal(agent.evaluate(Scripted(length=None), 2, max_steps=9), [9, 9])


def test_a_callback_can_score_and_stop():
    class StopAtOnce(FitCallback):
        def setup(self, estimator, context): ...
        def teardown(self, estimator, context): ...
        def on_fit_task_begin(self, estimator, context): ...
        def on_fit_task_end(self, estimator, context, *, fitted_estimator):
            return fitted_estimator.evaluate(Scripted(), 1)[0] == 4

    assert quick().set_callbacks(StopAtOnce()).fit(Scripted(), 5000).n_steps_ == 1000


@pytest.mark.parametrize(
    "check",
    [
        estimator_checks.check_no_attributes_set_in_init,
        estimator_checks.check_parameters_default_constructible,
        estimator_checks.check_get_params_invariance,
        estimator_checks.check_set_params,
    ],
)
def test_estimator_checks_that_need_no_matrix(check):
    check("DQN", DQN())


def test_gymnasium_is_not_needed(run_python):
    run_python("import sys; sys.modules['gymnasium'] = None; from fastml.rl import DQN")


@pytest.mark.slow
@pytest.mark.parametrize(("name", "goal"), [("CartPole-v1", 475), ("Acrobot-v1", -100)])
def test_defaults_solve(name, goal):
    env = gymnasium.make(name)
    agents = (DQN(random_state=seed).fit(env, 100_000) for seed in range(200, 205))
    scores = [agent.evaluate(env, 30).mean() for agent in agents]
    assert sum(score >= goal for score in scores) >= 4, scores
