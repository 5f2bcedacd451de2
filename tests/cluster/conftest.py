import numpy as np
import pytest


@pytest.fixture
def mixture(rng):
    """``mixture(n, width, k, gap)``: rows around k random centres, with unit noise."""

    def draw(n, width, k, gap=1.0):
        centres = gap * rng.normal(size=(k, width))
        return centres[np.arange(n) % k] + rng.normal(size=(n, width))

    return draw


@pytest.fixture
def planted(rng):
    """``planted(k, width)``: k distant groups of unequal sizes, and each row's group."""

    def draw(k, width):
        cells = rng.choice(5 ** min(width, 8), k, replace=False)
        centres = 30 * (cells[:, None] // 5 ** (np.arange(width) % 8) % 5)
        y = rng.permutation(np.repeat(np.arange(k), rng.integers(25, 60, k)))
        return centres[y] + rng.normal(size=(len(y), width)), y

    return draw
