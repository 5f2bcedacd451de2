"""From a ``random_state`` parameter to the seeds of kernels and generators."""

import threading
from numbers import Integral
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.utils import check_random_state

SEED_LIMIT = 1 << 31
_spare = threading.local()


def _source(random_state: Any) -> np.random.RandomState:
    """Good for one draw. Making a RandomState can outlast a small fit, so one is seeded anew."""
    if not isinstance(random_state, Integral):
        return check_random_state(random_state)
    if not hasattr(_spare, "source"):
        _spare.source = np.random.RandomState()
    _spare.source.seed(random_state)
    return _spare.source


def draw_seed(random_state: Any) -> int:
    return int(_source(random_state).randint(SEED_LIMIT))


def draw_seeds(random_state: Any, count: int) -> NDArray[np.uint64]:
    """From an integer, a longer draw begins with a shorter one."""
    return _source(random_state).randint(SEED_LIMIT, size=int(count), dtype=np.uint64)


def generator_from(random_state: Any) -> np.random.Generator:
    return np.random.default_rng(draw_seeds(random_state, 2).astype(np.uint32))
