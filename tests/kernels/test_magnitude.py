"""The one pass that checks every input sees a value wherever it lies in a vector."""

import numpy as np
import pytest
from numpy.testing import assert_equal

from fastml._kernels.magnitude import largest_magnitude


@pytest.mark.kernel
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("value", [-7, np.inf, -np.inf, np.nan, -np.nan])
def test_one_extreme_value_is_found_at_any_place(dtype, value):
    for size, step in (1, 1), (131, 1), (300_007, 50_001):
        for place in range(0, size, step):
            X = np.ones((size, 1), dtype)
            X[place] = value
            assert_equal(largest_magnitude(X, 3), abs(value))
