import numpy as np
import pytest


@pytest.fixture
def mixture(rng):
    """``mixture(n, width, k, gap)``: rows around k random centres, with unit noise."""

    def draw(n, width, k, gap=1.0):
        centres = gap * rng.normal(size=(k, width))
        return centres[np.arange(n) % k] + rng.normal(size=(n, width))

    return draw
