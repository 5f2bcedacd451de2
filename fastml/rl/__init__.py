"""Reinforcement learning: Markov models, their exact solution, and agents that learn by acting."""

from fastml.rl._chain import MRP, MarkovChain
from fastml.rl._dqn import DQN
from fastml.rl._function_env import FunctionEnv
from fastml.rl._mdp import MDP
from fastml.rl._q_learning import QLearning
from fastml.rl._returns import discounted_return
from fastml.rl._solution import Solution

__all__ = [
    "DQN",
    "MDP",
    "MRP",
    "FunctionEnv",
    "MarkovChain",
    "QLearning",
    "Solution",
    "discounted_return",
]
