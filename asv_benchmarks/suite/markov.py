"""Markov chains, decision processes and Q-learning."""

import numpy as np

from fastml import rl

from ..jobs import markov
from .base import _Benchmark, generated, unit


class MDP(_Benchmark):
    params = (["modified_policy_iteration", "policy_iteration", "value_iteration"],)
    param_names = ("method",)

    def setup(self, method):
        self.data = data = generated(markov.large_grid)
        self.call = lambda: rl.MDP(data.P, data.R, markov.GAMMA).solve(method).values

    @unit("residual")
    def track_residual(self, method):
        return markov.residual(self.data, self.call())


class MRP(_Benchmark):
    """The walk that always heads down the grid."""

    params = (["values", "absorption", "simulate"],)
    param_names = ("result",)

    def setup(self, result):
        data = generated(markov.large_grid)
        P, R = data.P[np.arange(1, data.R.size, 4)], data.R[:, 1]
        self.call = {
            "values": lambda: rl.MRP(P, R, markov.GAMMA).values,
            "absorption": lambda: rl.MarkovChain(P).absorption(),
            "simulate": lambda: rl.MarkovChain(P).simulate(1000, n_paths=1000, random_state=0),
        }[result]


class QLearning(_Benchmark):
    def setup(self):
        self.data = generated(markov.small_grid)
        self.call = markov.q_learning(self.data)

    @unit("cost")
    def track_cost(self):
        return markov.cost(self.data, self.call())
