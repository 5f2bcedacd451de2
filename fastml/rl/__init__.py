"""Reinforcement learning: Markov models, their exact solution, and agents that learn by acting."""

from fastml.rl._dqn import DQN
from fastml.rl._returns import discounted_return

__all__ = ["DQN", "discounted_return"]
