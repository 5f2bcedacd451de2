"""PowerTransformer, against SciPy, scikit-learn and extended precision."""

import numpy as np
import pytest
import sklearn.preprocessing
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

from fastml.preprocessing import PowerTransformer

METHODS = ["yeo-johnson", "box-cox"]


def skewed(rng, n, method):
    columns = [rng.lognormal(size=n), rng.beta(5, 1, n), rng.gamma(2, 1e4, n), rng.normal(9, 1, n)]
    if method == "yeo-johnson":
        columns += [-columns[0], columns[0] - 2, rng.normal(size=n), -columns[3], rng.poisson(1, n)]
    return np.column_stack(columns)


@pytest.mark.kernel
@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("standardize", [False, True])
@pytest.mark.parametrize("n", [37, 9001])
def test_matches_scikit_learn(rng, method, standardize, n):
    X = skewed(rng, n, method)
    X[3, 1] = np.nan
    Q = X * 1.1 if method == "box-cox" else X * rng.uniform(-0.1, 1.1, X.shape)
    ours = PowerTransformer(method, standardize=standardize).fit(X)
    theirs = sklearn.preprocessing.PowerTransformer(method, standardize=standardize).fit(X)
    assert_allclose(ours.lambdas_, theirs.lambdas_, rtol=1e-6, atol=2e-6)
    assert_allclose(ours.transform(Q), theirs.transform(Q), rtol=3e-5, atol=3e-5)
    assert_allclose(ours.inverse_transform(ours.transform(Q)), Q, rtol=1e-6, atol=1e-6)


@pytest.mark.kernel
@pytest.mark.parametrize("power", [-1.5, 0, 1e-9, 0.5, 1, 2, 3])
def test_curves_are_scipys(power):
    x = np.logspace(-30, 30, 241)
    for method, curve, values in zip(
        METHODS, (stats.yeojohnson, stats.boxcox), (np.r_[-x, 0, x], x), strict=True
    ):
        model = PowerTransformer(method, standardize=False).fit([[1], [2]])
        model.lambdas_ = np.array([power])
        assert_allclose(model.transform(values[:, None])[:, 0], curve(values, power), rtol=1e-13)


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize(("offset", "scale"), [(1990, 3), (1.7e9, 1), (0, 1e-9), (0, 1e100)])
def test_offset_and_scaled_columns_keep_their_digits(rng, method, offset, scale):
    X = offset + scale * rng.gamma(2, size=(500, 1))
    model = PowerTransformer(method)
    found = model.fit_transform(X)
    assert_allclose([found.mean(), found.std()], [0, 1], atol=1e-9)
    assert_array_equal(found.argsort(axis=0), X.argsort(axis=0))
    assert_allclose(model.inverse_transform(found) - offset, X - offset, rtol=1e-7)


@pytest.mark.parametrize("method", METHODS)
def test_constant_and_empty_columns(method):
    model = PowerTransformer(method)
    assert_array_equal(model.fit_transform([[0.1, np.nan]] * 9), [[0, np.nan]] * 9)
    assert_array_equal(model.lambdas_, [1, 1])
    assert_allclose(model.transform([[2.1, 5]])[0, 0], 2)


def test_values_outside_the_domain():
    with pytest.raises(ValueError, match="column 1 has 0"):
        PowerTransformer("box-cox").fit([[1, 0], [2, 1]])
    with pytest.raises(ValueError, match="can hold its variance"):
        PowerTransformer().fit([[1e300], [-3e300], [9]])
    with pytest.raises(ValueError, match="overflows"):
        PowerTransformer().fit([[0]] + [[1]] * 99).transform([[1e99]])
    model = PowerTransformer("box-cox", standardize=False).fit([[1], [2], [99]])
    with pytest.warns(UserWarning, match="inverse is NaN"):
        assert np.isnan(model.inverse_transform([[1e3]]))


@pytest.mark.filterwarnings("error")
def test_in_place_only_on_success():
    model, X = PowerTransformer(copy=False).fit([[0]] + [[1]] * 99), np.array([[1], [1e99]])
    with pytest.raises(ValueError, match="overflows"):
        model.transform(X)
    with pytest.raises(UserWarning, match="inverse is NaN"):
        model.fit([[1], [2], [99]]).inverse_transform(X)
    assert_array_equal(X, [[1], [1e99]])
    X[1] = 5
    assert model.inverse_transform(model.transform(X)) is X
    assert_allclose(X, [[1], [5]])


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("standardize", [True, False])
def test_a_rare_flag_comes_back(dtype, standardize):
    X = (np.arange(500)[:, None] < [1, 3, 10, 40]).astype(dtype)
    model = PowerTransformer(standardize=standardize)
    assert_array_equal(model.inverse_transform(model.fit_transform(X)), X)


def test_a_column_that_rounds_to_one_value_is_reported(rng):
    with pytest.warns(UserWarning, match=r"Columns \[1\] are narrow"):
        PowerTransformer(standardize=False).fit(rng.gamma(2, size=(99, 2)) + np.array([0, 1990]))
