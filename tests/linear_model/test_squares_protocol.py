"""What all the squared-error regressors promise."""

import pickle

import numpy as np
import pytest
from scipy import sparse
from sklearn.base import clone
from sklearn.utils.estimator_checks import parametrize_with_checks

import fastml
from fastml.linear_model import ElasticNet, Lasso, LinearRegression, Ridge, RidgeCV

MODELS = [LinearRegression(), Ridge(), RidgeCV(), Lasso(0.01), ElasticNet(0.01)]


@pytest.fixture(params=MODELS, ids=lambda model: type(model).__name__)
def model(request):
    return clone(request.param)


@parametrize_with_checks([*MODELS, RidgeCV(cv=3)])
def test_scikit_learn_check(estimator, check):
    check(estimator)


@pytest.mark.parametrize(
    "change",
    [
        np.asfortranarray,
        lambda a: a[::-1].copy()[::-1],
        lambda a: a.astype(">f8"),
        lambda a: a.astype(np.uint8),
        lambda a: a.astype(np.float16),
        np.ndarray.tolist,
    ],
)
def test_layouts_and_types(model, blobs, change):
    X, y = blobs
    expected = clone(model).fit(X, y).coef_
    np.testing.assert_allclose(model.fit(change(X), change(y)).coef_, expected, rtol=1e-9)


@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("shape", [(90, 5), (20, 300)])
def test_offsets_constants_and_absent_rows(model, rng, container, shape):
    X, y = rng.integers(9, size=shape) * 1.0, rng.normal(size=shape[0])
    expected = clone(model).fit(X[1:], y[1:]).coef_
    X[:, 0] += 1.7e9
    X[0] = 1e6
    model.fit(container(np.c_[X, np.full(len(X), 0.1)]), y, np.arange(len(X)) > 0)
    np.testing.assert_allclose(model.coef_, [*expected, 0], atol=1e-6)


@pytest.mark.parametrize("shape", [(90, 5), (300, 210), (5, 90)])
@pytest.mark.parametrize(
    ("value", "message"), [(np.nan, "NaN"), (np.inf, "infinity"), (1e200, "Rescale")]
)
def test_bad_values_are_named_even_without_weight(model, rng, shape, value, message):
    X = rng.normal(size=shape)
    X[-2, -1] = value
    with pytest.raises(ValueError, match=message):
        model.fit(X, X[:, 0], np.ones(len(X)) if value == 1e200 else X[:, -1] < 9)
    assert not hasattr(model, "coef_")


@pytest.mark.parametrize("shape", [(30, 3), (3, 300)])
def test_constant_data(model, shape):
    model.fit(np.full(shape, 0.1), np.full(shape[0], 0.3))
    assert not model.coef_.any()
    assert model.intercept_ == 0.3


@pytest.mark.parametrize("shape", [(30_000, 12), (1500, 250), (150, 2000)])
def test_same_bits_at_any_thread_count(model, rng, shape):
    X, found = rng.normal(size=shape), set()
    X[:, 1], y = X[:, 0], X[:, :5].sum(axis=1)
    for threads in (1, 2, 5):
        with fastml.config_context(threads=threads):
            found.add(pickle.loads(pickle.dumps(model.fit(X, y))).coef_.tobytes())
    assert len(found) == 1


@pytest.mark.parametrize("collinear", [False, True])
def test_a_dense_fit_does_not_copy_x(model, rng, peak_bytes, collinear):
    X = rng.random((60_000, 60), np.float32)
    X[:, 1] = X[:, int(not collinear)]
    assert peak_bytes(lambda: model.fit(X, X[:, 5])) < X.nbytes / 2
