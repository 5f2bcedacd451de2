"""Deep Q-learning's network, and its loop over an environment's steps."""

import math
from typing import TYPE_CHECKING, Any

import numpy as np

from fastml import nn
from fastml._kernels.nn_updates import Parameter
from fastml._kernels.replay import Learner
from fastml.nn._engine.assembly import assemble
from fastml.rl._replay import Memory
from fastml.rl._spaces import checked_reward, mask_in

if TYPE_CHECKING:
    from fastml.rl._dqn import DQN


def new_network(inputs: int, hidden: list[int], outputs: int, seed: int) -> nn.Sequential:
    """Its weights come from `seed` alone, and leave the shared generator of `nn` as it was."""
    seeds = np.random.default_rng(seed).integers(1 << 63, size=len(hidden) + 1)
    network = nn.Sequential([nn.Input((inputs,))])
    for depth, units in enumerate([*hidden, outputs]):
        start = nn.initializers.GlorotUniform(int(seeds[depth]))
        activation = "relu" if depth < len(hidden) else None
        network.add(nn.Dense(units, activation, kernel_initializer=start))
    return network


def new_learner(agent: "DQN", memory: Memory, gamma: float, seed: int) -> Learner:
    online, target = agent.network_, agent.target_network_
    online.optimizer.learning_rate = agent.learning_rate
    shape, size = online.input_shape[1:], int(agent.batch_size)
    pairs = [
        (Parameter(leader.storage, leader.pitch), Parameter(follower.storage, follower.pitch))
        for leader, follower in zip(online.weights, target.weights, strict=True)
    ]
    return Learner(
        memory.ring,
        assemble(online, shape, size, optimizer=online.optimizer),
        assemble(target, shape, size),
        pairs,
        gamma,
        agent.lookahead,
        agent.double,
        seed,
    )


class Training:
    """One fit's dealings with an environment. `step` counts on from the agent's earlier fits."""

    def __init__(self, agent: "DQN", env: Any, memory: Memory, seed: int) -> None:
        self._agent, self._env, self._memory = agent, env, memory
        self._learner = new_learner(agent, memory, agent._discount(env), seed)
        self._exploration = agent._exploration(agent._first_steps)
        self._seed: int | None = seed
        self._earned: float | None = None  # in the current episode, if there is one
        self.step = agent.n_steps_
        self.returns: list[float] = []

    def run(self, stop: int) -> list[float]:
        """Go on until `step` is `stop`, and return the cost of each update on the way."""
        agent, env, memory, learner = self._agent, self._env, self._memory, self._learner
        first_action, costs = int(agent.actions_[0]), []
        while self.step < stop:
            if self._earned is None:
                observation, info = env.reset(seed=self._seed)
                memory.observe(observation, False, mask_in(info))
                self._seed, self._earned = None, 0.0
            action = first_action + learner.act(self._exploration.at(self.step))
            observation, reward, terminated, truncated, info = env.step(action)
            reward = checked_reward(reward)
            memory.ring.reward(reward)
            memory.observe(observation, terminated, None if terminated else mask_in(info))
            self.step += 1
            self._earned += reward
            if terminated or truncated:
                self.returns.append(self._earned)
                self._earned = None
            if self.step > agent.learning_starts and self.step % agent.train_freq == 0:
                costs.append(self._update())
        return costs

    def _update(self) -> float:
        agent = self._agent
        due = (agent.network_.optimizer.iterations + 1) % agent.target_update_freq == 0
        if (cost := self._learner.update(agent.tau if due else 0)) == math.inf:
            raise FloatingPointError(
                f"DQN's errors grew beyond float32 at step {self.step:,}. Scale the rewards "
                "down, or lower learning_rate or gamma."
            )
        return cost
