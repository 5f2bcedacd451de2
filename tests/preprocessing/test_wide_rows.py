"""A few rows of many columns are scaled a band of columns at a time."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import preprocessing as theirs

from fastml import preprocessing as ours


@pytest.mark.kernel
@pytest.mark.parametrize("name", ["StandardScaler", "MinMaxScaler", "MaxAbsScaler"])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("order", "CF")
def test_they_match_scikit_learn_and_taller_input(rng, name, dtype, order):
    X = rng.normal(size=(7, 2051)).astype(dtype, order)
    X[2, ::5], X[:, 3] = np.nan, 0
    scaler = getattr(ours, name)().fit(X)
    found = scaler.transform(X)
    assert_allclose(found, getattr(theirs, name)().fit_transform(X), atol=50 * np.finfo(dtype).eps)
    assert_array_equal(found, scaler.transform(np.tile(X, (5, 1)))[:7])
    scaler.fit(X / 1000)
    X[-1, -1] = np.finfo(dtype).max
    with pytest.raises(ValueError, match="Column 2050"):
        scaler.transform(X)
