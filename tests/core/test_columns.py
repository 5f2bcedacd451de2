"""Column moments against extended-precision NumPy."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

import fastml
from fastml._core.maths.columns import column_moments

LAYOUTS = [np.ascontiguousarray, np.asfortranarray, sparse.csr_array, sparse.csc_array]


def exact(X, weights):
    X = X.astype(np.longdouble)
    counted = ~np.isnan(X) * (np.ones(len(X)) if weights is None else weights)[:, None]
    weight, values = counted.sum(0), np.nan_to_num(X)
    mean = (counted * values).sum(0) / weight
    variance = (counted * (values - mean) ** 2).sum(0) / weight
    seen = np.where(counted > 0, X, np.nan)
    return np.array([weight, mean, variance, np.nanmin(seen, 0), np.nanmax(seen, 0)], float)


@pytest.mark.kernel
@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize(
    "shape",
    [(1, 1), (2, 3), (70, 1), (333, 6), (150, 67), (9, 2051), (70, 256), (600, 259), (70_001, 2)],
)
def test_moments_match_extended_precision(rng, layout, dtype, weighted, shape):
    X = (rng.normal(3, 2, shape) * (rng.random(shape) < 0.8)).astype(dtype)
    X[1:][rng.random(shape)[1:] < 0.01] = np.nan
    weights = np.r_[1, rng.integers(3, size=len(X) - 1) / 3] if weighted else None
    assert_allclose(column_moments(layout(X), weights), exact(X, weights), rtol=1e-12)


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize(("height", "copies"), [(5000, 1), (200, 53)])
def test_offsets_outliers_and_constants(rng, layout, height, copies):
    X = rng.normal(size=(height, 5)) * [1e-3, 1e-20, 0, 1, 1] + [1.7e9, 0, 0.1, 0, 1e12]
    X[:64, 3] += 1e9
    X[:100, 4] = np.nan
    X = np.tile(X, copies)
    for weights in (None, np.r_[np.full(64, 1e-30), np.ones(len(X) - 64)]):
        found = column_moments(layout(X), weights)
        varying = [0, 1, 3, 4]
        assert_allclose(found.variance[varying], exact(X, weights)[2, varying], rtol=1e-11)
        assert (found.mean[2], found.variance[2], found.scale[2]) == (0.1, 0, 1)


def test_merging_equals_one_pass(rng):
    X = rng.normal(size=(300, 4))
    X[:100, 0] = X[100:, 1] = X[:, 2] = np.nan
    assert_allclose(column_moments(X[:100]).merge(column_moments(X[100:])), column_moments(X))


@pytest.mark.parametrize("layout", LAYOUTS)
def test_same_bits_at_any_thread_count(rng, layout):
    X, found = layout(rng.normal(size=(100_000, 7))), []
    for threads in (1, 2, 5):
        with fastml.config_context(threads=threads):
            found.append(column_moments(X))
    assert_array_equal(found[0], found[1])
    assert_array_equal(found[0], found[2])


@pytest.mark.kernel
def test_short_wide_rows_with_odd_columns_agree_with_narrow_ones():
    nan, inf = np.nan, np.inf
    X = np.array([[nan, nan, inf, 1, 1e308, 1e200], [nan, 2, 1, -inf, 1e308, 1e200]])
    assert_array_equal(np.array(column_moments(np.tile(X, 50)))[3:, -6:], column_moments(X)[3:])
    finite = X[:, [0, 1, 4, 5]]
    assert_array_equal(
        np.array(column_moments(np.tile(finite, 70)))[:, -4:], column_moments(finite)
    )


@pytest.mark.parametrize("order", "CF")
def test_the_mean_of_huge_values(rng, order):
    X = np.array(rng.uniform(1e296, 2e296, (100, 3)), order=order)
    assert_allclose(column_moments(X).mean, X.mean(axis=0))
