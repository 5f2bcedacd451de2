"""Cross Gymnasium's frozen lake by planning and by trial, then balance its pole with a network."""

import gymnasium
import matplotlib.pyplot as plt

from fastml import plot
from fastml.rl import DQN, MDP, QLearning

lake = MDP.from_gymnasium(gymnasium.make("FrozenLake-v1"), gamma=0.99)
best = lake.solve()
table = QLearning(random_state=0).fit(lake, n_steps=500_000)
print("The value of the start of the lake:")
print(f"  the best policy   {best.values[0]:.3f}")
print(f"  the learnt policy {lake.evaluate(table.policy_)[0]:.3f}")

pole = gymnasium.make("CartPole-v1")
agent = DQN(random_state=0).fit(pole, n_steps=20_000)
print(f"The pole stays up for {agent.evaluate(pole, n_episodes=10).mean():.0f} steps of 500")

figure, axes = plt.subplots(2, 2, figsize=(11, 8), layout="constrained")
plot.grid_policy(best, ax=axes[0, 0]).set_title("Planned")
plot.grid_policy(table, ax=axes[0, 1]).set_title("Learnt")
plot.episode_returns(agent, ax=axes[1, 0]).set_title("CartPole")
plot.cost_history(agent, ax=axes[1, 1]).set_title("CartPole")
figure.savefig("reinforcement.png")
print("The plots are in reinforcement.png")
