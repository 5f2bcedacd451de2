"""The discounted sum of a sequence of rewards."""

import numpy as np

from fastml._core.inputs.arrays import Array, Data, refuse_masked
from fastml._core.rules import ZERO_TO_ONE


def discounted_return(rewards: Data, gamma: float) -> float | Array:
    """Return ``rewards[0] + gamma * rewards[1] + gamma**2 * rewards[2] + ...``.

    Parameters
    ----------
    rewards : array-like of shape (n_steps,) or (n_episodes, n_steps)
    gamma : float, from 0 to 1

    Returns
    -------
    float, or ndarray of shape (n_episodes,)

    Examples
    --------
    >>> from fastml.rl import discounted_return
    >>> discounted_return([0, 0, 0, 100], gamma=0.5)
    12.5
    """
    ZERO_TO_ONE.check(gamma, "gamma", "discounted_return")
    refuse_masked(rewards, "rewards")
    rewards = np.asarray(rewards, np.float64)
    if rewards.ndim == 0 or not np.isfinite(rewards).all():
        raise ValueError("rewards must be a sequence of finite numbers, one for each step.")
    total = (rewards * float(gamma) ** np.arange(rewards.shape[-1])).sum(axis=-1)
    return float(total) if rewards.ndim == 1 else total
