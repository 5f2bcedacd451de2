"""The k-d tree stays shallow, and keeps every row, however the rows are spread."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from fastml._distance import partition

SPREADS = {
    "uniform": lambda rng: rng.random((50_001, 2)),
    "copies": lambda rng: np.vstack([np.full((50_000, 2), 3.0), [6, 7]]),
    "few_values": lambda rng: rng.integers(3, size=(50_001, 2)) * 1.0,
    "sorted": lambda rng: np.arange(100_002.0).reshape(-1, 2),
    "geometric": lambda rng: 2 ** rng.uniform(-120, 120, (50_001, 2)),
    "adjacent_floats": lambda rng: 1 + rng.integers(2, size=(50_001, 2)) * 2.0**-23,
}


@pytest.mark.kernel
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("spread", SPREADS)
def test_the_depth_is_logarithmic(rng, spread, dtype):
    X = SPREADS[spread](rng).astype(dtype)
    columns, ids, *_, depth = partition.build(X, 64, 2)
    # Plain midpoint cuts would need a level for every few of the 240 geometric octaves.
    assert depth <= np.log2(len(X))
    assert_array_equal(np.sort(ids), np.arange(len(X)))
    assert_array_equal(columns[:, : len(X)].T, X[ids])


@pytest.mark.kernel
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("kinds", [1, 3, 10**6])
def test_a_root_that_a_sample_divides_has_tight_boxes(rng, kinds, dtype):
    X = rng.integers(kinds, size=(33_000, 2)).astype(dtype)
    X[1] = -5  # which the sample misses
    columns, ids, boxes, children, _ = partition.build(X, 64, 2)
    assert np.array_equal(np.sort(ids), np.arange(len(X)))
    assert np.array_equal(columns[:, : len(X)].T, X[ids])
    assert np.array_equal(ids, partition.build(X, 64, 1)[1])
    used = children[0, children[0, :, 2] > 0]
    assert (used[:, 1] - used[:, 0]).sum() == len(X)
    for slot, (start, stop, _) in enumerate(used):
        rows = X[ids[start:stop]]
        assert np.array_equal(boxes[0, :, :, slot].T, [rows.min(axis=0), rows.max(axis=0)])
