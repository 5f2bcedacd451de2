"""Deep Q-learning."""

from fastml import rl

from .base import _Benchmark, unit


def cart_pole():
    import gymnasium

    return gymnasium.make("CartPole-v1")


class DQN(_Benchmark):
    params = ([64, 256],)
    param_names = ("width",)

    def setup(self, width):
        self.env, self.agent = cart_pole(), rl.DQN((width, width), random_state=0)

    def call(self):
        return self.agent.fit(self.env, 5000)

    @unit("greedy return")
    def track_score(self, width):
        return self.call().evaluate(self.env).mean()


class GreedyEpisodes(_Benchmark):
    def setup(self):
        self.env = cart_pole()
        self.agent = rl.DQN(random_state=0).fit(self.env, 5000)

    def call(self):
        self.agent.evaluate(self.env)
