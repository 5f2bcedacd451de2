"""Policies on a grid, and returns."""

import gymnasium
import numpy as np
import pandas as pd
import pytest

from fastml import plot
from fastml.rl import DQN, MDP, QLearning

FLOOR = ["S#G", "..."]
MAZE = MDP.from_grid(FLOOR, gamma=0.5)


def arrows(ax):
    """Each arrow's steps down and across, by its row and column."""
    (field,) = ax.collections
    cells = zip(field.Y, field.X, strict=True)
    return dict(zip(cells, zip(field.V, field.U, strict=True), strict=True))


@pytest.mark.parametrize("grid", [FLOOR, "S#G ...", (2, 3), None])
@pytest.mark.parametrize("learnt", [False, True])
def test_arrows_lead_to_the_goal_over_the_values(grid, learnt):
    model = QLearning(1.0, random_state=0).fit(MAZE, 2000) if learnt else MAZE.solve()
    ax = plot.grid_policy(model, grid)
    assert arrows(ax) == {(0, 0): (1, 0), (1, 0): (0, 1), (1, 1): (0, 1), (1, 2): (-1, 0)}
    assert ax.yaxis_inverted()
    expected = [[0.125, np.nan, np.nan], [0.25, 0.5, 1]]
    np.testing.assert_allclose(ax.images[0].get_array().filled(np.nan), expected, atol=1e-6)


def test_named_actions_and_terminal_values_are_followed():
    P = np.stack([np.eye(6, k=1), np.eye(6, k=-1)], axis=1)
    rover = MDP(P, [100, 0, 0, 0, 0, 40], 0.5, terminal=[0, 5], actions=["right", "left"])
    ax = plot.grid_policy(rover.solve(), (1, 6))
    assert [across for _, across in arrows(ax).values()] == [-1, -1, -1, 1]
    assert [float(text.get_text()) for text in ax.texts] == [100, 50, 25, 12.5, 20, 40]
    with pytest.raises(ValueError, match="Pass a map or a shape"):
        plot.grid_policy(rover.solve())


def test_gymnasiums_maps_and_orders_of_actions_are_drawn():
    lake = gymnasium.make("FrozenLake-v1")
    for model in MDP.from_gymnasium(lake, 0.9).solve(), QLearning(random_state=0).fit(lake, 5000):
        ax = plot.grid_policy(model)
        assert (len(arrows(ax)), ax.texts[-1].get_text()) == (11, "G")
    cliff = MDP.from_gymnasium(gymnasium.make("CliffWalking-v1"), 0.9).solve()
    ax = plot.grid_policy(cliff, (4, 12), actions=["up", "right", "down", "left"])
    assert (arrows(ax)[3, 0], arrows(ax)[2, 0]) == ((-1, 0), (0, 1))


def test_a_large_grid_has_fewer_arrows_and_no_text():
    ax = plot.grid_policy(MDP.from_grid(["." * 90] * 59 + ["G" * 90], 0.9).solve())
    assert (len(arrows(ax)), len(ax.texts)) == (20 * 30, 0)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"grid": (2, 2)}, "there are 6 states"),
        ({"grid": ["S#G", ".."]}, "rows .* of one length"),
        ({"actions": ["left"]}, "each of the 4 actions"),
        ({"actions": list("ldru")}, "each of the 4 actions"),
    ],
)
def test_a_grid_that_does_not_fit_is_refused(options, message):
    with pytest.raises(ValueError, match=message):
        plot.grid_policy(MAZE.solve(), **options)


@pytest.mark.parametrize("window", [1, 7, 10**6])
def test_the_line_is_the_moving_mean_of_the_returns(window):
    agent = QLearning(random_state=0).fit(MDP.from_grid(FLOOR, 0.5, step_reward=-1), 500)
    ax = plot.episode_returns(agent, window=window)
    np.testing.assert_array_equal(ax.collections[0].get_offsets()[:, 1], agent.returns_)
    expected = pd.Series(agent.returns_).rolling(window, min_periods=1).mean()
    np.testing.assert_allclose(ax.lines[0].get_ydata(), expected)


def test_an_agent_that_ended_no_episode_is_told_to_train_longer():
    with pytest.raises(ValueError, match="train for longer"):
        plot.episode_returns(QLearning().fit(MAZE, 1))


def test_a_dqns_returns_and_costs_are_drawn():
    agent = DQN((8,), learning_starts=100, random_state=0).fit(gymnasium.make("CartPole-v1"), 2000)
    dots = plot.episode_returns(agent).collections[0]
    np.testing.assert_array_equal(dots.get_offsets()[:, 1], agent.returns_)
    ax = plot.cost_history(agent)
    np.testing.assert_array_equal(ax.lines[0].get_ydata(), agent.cost_history_)
    assert ax.get_xlabel() == "Thousands of steps of learning"
