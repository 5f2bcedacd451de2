"""Where networks get their random numbers."""

import numpy as np

_state = {"generator": np.random.default_rng()}


def set_random_seed(seed: int) -> None:
    """Make initial weights, shuffling, dropout and augmentation repeatable from here on.

    Unlike Keras's, it leaves the generators of NumPy and Python alone.

    Examples
    --------
    >>> from fastml import nn
    >>> nn.utils.set_random_seed(0)
    """
    _state["generator"] = np.random.default_rng(seed)


def generator(seed: int | None = None) -> np.random.Generator:
    """A new generator from `seed`, or else the shared one."""
    return _state["generator"] if seed is None else np.random.default_rng(seed)


def draw_seed(source: np.random.Generator | None = None) -> int:
    return int((source or generator()).integers(1 << 63))
