"""Deep Q-learning on CartPole, with an update for each step."""

from ..job import Job

STEPS = 6000
# Both sides have two hidden layers of 64, and soft updates of the target network.
SHARED = {
    "batch_size": 64,
    "buffer_size": 10_000,
    "learning_starts": 1000,
    "train_freq": 1,
    "learning_rate": 1e-3,
    "tau": 0.02,
}


def cart_pole(folder):
    return "CartPole-v1"


def with_fastml(name):
    import gymnasium

    from fastml.rl import DQN

    env = gymnasium.make(name)
    return lambda: DQN(**SHARED, lookahead=5, random_state=0).fit(env, STEPS).returns_


def with_stable_baselines(name):
    import gymnasium
    import torch
    from stable_baselines3 import DQN

    # A second thread slows a network this small.
    torch.set_num_threads(1)
    torch.set_flush_denormal(True)
    settings = {
        "target_update_interval": 1,
        "exploration_fraction": 0.2,
        "n_steps": 5,
        "policy_kwargs": {"optimizer_kwargs": {"fused": True}},
        "device": "cpu",
        "seed": 0,
    }

    def fit(steps=STEPS):
        model = DQN("MlpPolicy", gymnasium.make(name), **SHARED, **settings).learn(steps)
        return model.get_env().envs[0].get_episode_rewards()

    fit(1010)
    return fit


def failure_to_learn(name, returns):
    """1 unless the last five episodes average 100 steps. Random play lasts about 22."""
    return float(sum(returns[-5:]) < 5 * 100)


JOBS = [
    Job(
        "dqn.steps",
        cart_pole,
        with_fastml,
        {"Stable-Baselines3": with_stable_baselines},
        failure_to_learn,
        target=10,
    )
]
