"""Teach a DQN to land Gymnasium's lunar lander. A mean return of 200 counts as solved.

It needs ``pip install "gymnasium[box2d]"``. Pass a seed if you like.
"""

import sys

import gymnasium

from fastml.rl import DQN

SOLVED, ROUNDS, STEPS_PER_ROUND = 200, 10, 50_000


def train(seed):
    """Train in rounds, until a short trial passes with room to spare."""
    env = gymnasium.make("LunarLander-v3")
    agent = DQN(exploration_steps=40_000, warm_start=True, random_state=seed)
    for trial in range(ROUNDS):
        score = agent.fit(env, STEPS_PER_ROUND).evaluate(env, 20, random_state=trial).mean()
        print(f"{agent.n_steps_:7,} steps: mean greedy return {score:4.0f}", flush=True)
        if score >= SOLVED + 40:
            break
    return agent


if __name__ == "__main__":
    agent = train(int(sys.argv[1]) if sys.argv[1:] else 0)
    returns = agent.evaluate(gymnasium.make("LunarLander-v3"), 100, random_state=ROUNDS)
    print(f"Over 100 new episodes: {returns.mean():.0f}")
    sys.exit(0 if returns.mean() >= SOLVED else "It has not learned to land. Try another seed.")
