"""Copies into C order agree with NumPy's, and see every value on the way."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_array_equal, assert_equal
from sklearn.utils import check_array

from fastml._core.inputs.arrays import as_floats, as_matrix
from fastml._kernels.layout import copy_floats

pytestmark = pytest.mark.kernel


@pytest.mark.parametrize("dtype", "?bhilqBHILQfd")
@pytest.mark.parametrize("shape", [(1, 17_000), (5, 70), (1031, 3), (531, 11), (131, 261)])
def test_every_dtype_and_layout(dtype, shape):
    rng = np.random.default_rng(0)
    X = rng.integers(-(2**62), 2**62, shape).astype(dtype)
    tall = np.asfortranarray(X)
    for given in X, tall, X[::-1, ::2], tall[::-2], np.broadcast_to(X[:1], shape):
        for target, threads in (np.float32, 1), (np.float64, 5):
            expected = given.astype(np.float64).astype(target)
            out = np.zeros((len(given), given.shape[1] + threads - 1), target)
            assert copy_floats(given, out[:, : given.shape[1]], threads) == abs(expected).max()
            assert_array_equal(out, np.pad(expected, ((0, 0), (0, threads - 1))))


@pytest.mark.parametrize("dtype", "hlqfd")
def test_a_dtype_that_spells_out_its_byte_order(dtype):
    """As those of scipy.io.loadmat do."""
    X = np.random.default_rng(0).integers(-99, 99, (300, 9))
    spelt = X.astype(np.dtype(dtype).newbyteorder().newbyteorder(), order="F")
    assert_array_equal(as_floats(spelt), X)
    frame = pd.DataFrame({"a": spelt[:, 0], "b": X[:, 1] / 1}, copy=False)
    assert_array_equal(as_matrix(frame), X[:, :2])


@pytest.mark.parametrize("value", [-7, np.inf, np.nan])
def test_one_extreme_value_is_found_at_any_place(value):
    X, out = np.ones((141, 133), order="F"), np.empty((141, 133))
    for place in (*range(0, X.size, 997), -1):
        X.flat[place] = value
        assert_equal(copy_floats(X, out, 2), abs(value))
        X.flat[place] = 1


@pytest.mark.parametrize("n_rows", [1, 700])
@pytest.mark.parametrize("dtypes", ["dd", "f?", "fBh", "dl?f", "fi", "l?", "Qb", "ll", "ed"])
def test_a_frame_is_read_as_scikit_learn_reads_it(dtypes, n_rows):
    values = np.random.default_rng(0).integers(0, 100, (11, n_rows))
    columns = {f"x{j}": each.astype(dtypes[j % len(dtypes)]) for j, each in enumerate(values)}
    apart, together = pd.DataFrame(columns, copy=False), pd.DataFrame(columns)
    for frame in apart, together, together.iloc[::-2, ::-1], pl.DataFrame(columns):
        assert_array_equal(as_matrix(frame), check_array(frame), strict=True)
