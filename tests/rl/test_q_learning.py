import pickle
from fractions import Fraction

import gymnasium
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.exceptions import NotFittedError

from fastml.rl import MDP, FunctionEnv, QLearning

ROW = np.stack([np.eye(6, k=-1), np.eye(6, k=1)], axis=1)
MAZE = ["S..#", ".#..", "...G"]
PRIZES = np.array([0, 0, 0, 1.0])


class Treadmill:
    """One state, 7, and one action, -2. Every step earns 1, and ends the episode in some way."""

    observation_space = gymnasium.spaces.Discrete(1, start=7)
    action_space = gymnasium.spaces.Discrete(1, start=-2)

    def __init__(self, terminated=False, truncated=False, observation=7, reward=1):
        self._result = observation, reward, terminated, truncated, {}

    def reset(self, seed=None):
        return 7, {}

    def step(self, action):
        assert action == -2
        return self._result


def corridor(state, action, chance):
    state = max(state + (1 if action == 1 and chance < 0.8 else -1), 0)
    return state, PRIZES[state], state == 3


def off_the_end(state, action, chance):
    return state + 1, PRIZES[state + 1], False


def test_the_table_of_six_states_in_a_row():
    mdp = MDP(ROW, [100, 0, 0, 0, 0, 40], 0.5, [0, 5])
    agent = QLearning(1, random_state=0).fit(mdp, 2000)
    assert_allclose(agent.q_, mdp.solve().q)
    assert agent.greedy_path(mdp, 3) == [3, 2, 1, 0]
    assert agent.greedy_path(mdp, 5) == [5]
    assert agent.predict(4) == 1
    assert_array_equal(agent.predict(np.arange(6)), agent.policy_)
    assert agent.visits_.sum() == agent.n_steps_ == 2000
    assert 1950 < agent.episode_lengths_.sum() <= 2000


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("name", ["FrozenLake-v1", "Taxi-v4"])
def test_it_reaches_the_optimal_return(name, seed):
    env = gymnasium.make(name)
    mdp, start = MDP.from_gymnasium(env, 0.99), env.unwrapped.initial_state_distrib
    agent = QLearning(random_state=seed).fit(mdp, 2_000_000)
    assert start @ mdp.evaluate(agent.policy_) == pytest.approx(start @ mdp.solve().values)


def test_through_python_it_learns_the_same_table():
    env = gymnasium.make("FrozenLake-v1", is_slippery=False)
    agent = QLearning(1, gamma=0.9, epsilon_end=1, random_state=0).fit(env, 30_000)
    assert_allclose(agent.q_, MDP.from_gymnasium(env, 0.9).solve().q, atol=1e-6)
    assert len(agent.greedy_path(env)) == 7
    assert agent.evaluate(env, 2).tolist() == [1, 1]


@pytest.mark.parametrize(
    ("ending", "rate", "value"),
    [
        ({"terminated": True}, 0.5, 0.875),
        ({"truncated": True}, 0.5, 1.15625),
        ({}, 1, 1.75),
        ({"terminated": True, "truncated": True}, "auto", 1),
        ({}, "auto", 1.5),
    ],
)
def test_it_bootstraps_through_truncation_alone(ending, rate, value):
    agent = QLearning(rate, gamma=0.5, max_episode_steps=2).fit(Treadmill(**ending), 3)
    assert agent.q_.item() == pytest.approx(value)
    assert agent.returns_.tolist() == ([1, 1, 1] if ending else [2])
    assert agent.predict([7]).tolist() == agent.policy_.tolist() == [-2]


def test_epsilon_falls_in_a_straight_line():
    bandit = MDP(np.tile([0, 1], (2, 4, 1)), [[1, 0, 0, 0], [0] * 4], 0.9, start=0)
    agent = QLearning(epsilon_end=0.2, exploration_steps=0.5, random_state=0).fit(bandit, 200_000)
    missed = 1 - agent.returns_.reshape(4, -1).mean(axis=1)
    assert_allclose(missed / 0.75, [0.8, 0.4, 0.2, 0.2], atol=0.015)


def test_ties_are_broken_evenly_among_the_allowed_actions():
    R = [[0, -np.inf, 0, 0], [0] * 4]
    bandit = MDP(np.tile([0, 1], (2, 4, 1)), R, 0.9)
    for epsilon in (0, 1):
        agent = QLearning(epsilon_start=epsilon, epsilon_end=epsilon, random_state=0)
        assert_allclose(agent.fit(bandit, 30_000).visits_[0], [1e4, 0, 1e4, 1e4], rtol=0.04)
        assert agent.q_[0, 1] == -np.inf


@pytest.mark.parametrize(
    "env", [MDP.from_grid(MAZE, 0.9, slip=0.1), gymnasium.make("FrozenLake-v1")]
)
def test_a_seed_fixes_the_fit_and_a_saved_agent_resumes(env):
    agent = QLearning(warm_start=True, random_state=0)
    first, second = (clone(agent).fit(env, 500) for _ in range(2))
    before, copy = first.q_, first.q_.copy()
    second = pickle.loads(pickle.dumps(second))
    assert_array_equal(first.fit(env, 500).visits_, second.fit(env, 500).visits_)
    assert first.visits_.sum() == first.n_steps_ == 1000
    assert_array_equal(before, copy)
    other = agent.set_params(random_state=1).fit(env, 500).fit(env, 500)
    assert not np.array_equal(other.visits_, first.visits_)


def test_a_subclass_that_changes_the_steps_is_obeyed():
    class Generous(MDP):
        def step(self, action):
            state, reward, *rest = super().step(action)
            return state, 5 * reward, *rest

    assert set(QLearning().fit(Generous.from_grid(["SG"], 0.9), 99).returns_) == {5}


def test_any_environments_action_mask_is_kept_to():
    class Wrapped:
        def __getattr__(self, name):
            return getattr(mdp, name)

    mdp = MDP.from_reward_matrix([[-1, -2, -9], [-2, -1, -3], [-1, -1, 0]], 0.5)
    agent = QLearning(1, gamma=0.5, warm_start=True, random_state=0).fit(Wrapped(), 2000)
    assert_allclose(agent.fit(Wrapped(), 1).q_, mdp.solve().q)
    mdp._info = lambda state: {"action_mask": mdp.allowed[state] & (mdp._elapsed < 1) | [0, 0, 1]}
    with pytest.raises(ValueError, match="depends on the state alone"):
        agent.set_params(epsilon_end=1).fit(Wrapped(), 2000)


def test_a_step_function_learns_alike_compiled_or_not():
    def uncompilable(state, action, chance):
        return corridor(state, action, Fraction(chance))

    agent = QLearning(gamma=0.9, random_state=0)
    compiled = clone(agent).fit(FunctionEnv(corridor, 4, 2), 3000)
    with pytest.warns(RuntimeWarning, match="'uncompilable' will be slow") as caught:
        agent.fit(FunctionEnv(uncompilable, 4, 2), 3000)
    assert len(caught) == 1
    assert_array_equal(compiled.q_, agent.q_)
    assert compiled.policy_[:3].tolist() == [1, 1, 1]


def test_a_compiled_steps_errors_are_raised():
    with pytest.raises(IndexError):
        QLearning().fit(FunctionEnv(off_the_end, 9, 1), 10)
    with pytest.raises(ValueError, match=r"step\(1, 0, .*a whole state below 2"):
        QLearning().fit(FunctionEnv(off_the_end, 2, 1), 10)
    with pytest.raises(TypeError, match="state, action, chance"):
        FunctionEnv(lambda state, action: None, 2, 1)


@pytest.mark.parametrize(
    ("env", "message"),
    [
        (gymnasium.make("Pendulum-v1"), "discrete action space. This one is continuous"),
        (gymnasium.make("CartPole-v1"), "discrete observation space"),
        (Treadmill(observation=8), "observation 8 is not a state"),
        (Treadmill(reward=np.nan), "reward of nan"),
        (MDP(np.ones((1, 1, 1)), [1], 1), "no way to end"),
    ],
)
def test_a_failed_fit_names_the_cause_and_leaves_nothing(env, message):
    agent = QLearning()
    with pytest.raises(ValueError, match=message):
        agent.fit(env, 10)
    with pytest.raises(NotFittedError):
        agent.predict(0)


def test_other_states_than_the_tables_are_refused():
    agent = QLearning(warm_start=True).fit(MDP.from_grid(MAZE, 0.9), 10)
    for observations in (-1, [0, 12], [0.5], "a"):
        with pytest.raises(ValueError, match="is not a state"):
            agent.predict(observations)
    with pytest.raises(ValueError, match="Fit it afresh"):
        agent.fit(Treadmill())


def test_ctrl_c_stops_a_fit(ctrl_c_after):
    maze = MDP.from_grid(MAZE, 0.9)
    ctrl_c_after(0.05)
    with pytest.raises(KeyboardInterrupt):
        QLearning().fit(maze, 10**12)
