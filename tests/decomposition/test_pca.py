"""PCA's interface, against scikit-learn and the textbook."""

import json
import pickle

import numpy as np
import pytest
import sklearn.decomposition
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse, stats
from sklearn.utils.estimator_checks import parametrize_with_checks

from fastml.decomposition import PCA

FITTED = [
    "components_",
    "explained_variance_",
    "explained_variance_ratio_",
    "singular_values_",
    "mean_",
    "noise_variance_",
    "n_components_",
    "n_samples_",
]


@pytest.fixture
def X(rng):
    return rng.normal(size=(90, 4)) @ rng.normal(size=(4, 11)) + rng.normal(3, 0.2, (90, 11))


def assert_same_fit(found, expected):
    for name in FITTED:
        assert_allclose(getattr(found, name), getattr(expected, name), 1e-8, 1e-9, err_msg=name)


@parametrize_with_checks([PCA(), PCA(1, whiten=True, svd_solver="randomized")])
def test_scikit_learn_check(estimator, check):
    check(estimator)


@pytest.mark.parametrize("whiten", [False, True])
@pytest.mark.parametrize("n_components", [None, 0, 3, 0.5, 0.99, "mle"])
def test_the_model_is_scikit_learns(X, n_components, whiten):
    ours, theirs = (
        kind(n_components, whiten=whiten).fit(X) for kind in (PCA, sklearn.decomposition.PCA)
    )
    assert_same_fit(ours, theirs)
    assert_allclose(scores := ours.transform(X), theirs.transform(X), atol=1e-9)
    assert_array_equal(ours.get_feature_names_out(), theirs.get_feature_names_out())
    if n_components != 0:
        assert_allclose(ours.inverse_transform(scores), theirs.inverse_transform(scores))
    # Whitening changes the coordinates, not the density of the rows.
    theirs.whiten = False
    assert_allclose(ours.get_covariance(), theirs.get_covariance(), atol=1e-9)
    assert_allclose(ours.get_precision(), theirs.get_precision(), atol=1e-8)
    density = stats.multivariate_normal(ours.mean_, ours.get_covariance())
    assert_allclose(ours.score_samples(X), density.logpdf(X))
    assert ours.score(sparse.csr_array(X)) == pytest.approx(theirs.score(X))


@pytest.mark.parametrize("seed", range(12))
def test_mle_chooses_as_scikit_learn_does_in_any_units(seed):
    X = np.random.default_rng(seed).normal(size=(40, 12)) * (1 + 3 * 0.7 ** np.arange(12))
    expected = sklearn.decomposition.PCA("mle").fit(X).n_components_
    assert [PCA("mle").fit(X * unit).n_components_ for unit in (1, 1e-9)] == [expected] * 2


@pytest.mark.parametrize(
    ("solver", "form", "count"),
    [("arpack", np.array, 10), ("auto", sparse.csr_array, 10), ("full", sparse.csr_array, 11)],
)
def test_the_default_count_follows_the_solver(X, solver, form, count):
    assert PCA(svd_solver=solver).fit(form(X)).n_components_ == count


@pytest.mark.parametrize("n_components", [None, 2, 0.9, "mle"])
def test_partial_fits_give_the_fit_of_all_the_rows(X, n_components):
    model, X = PCA(n_components), X + 1e5
    for rows in X[:1], sparse.csr_array(X[1:4]), X[4:50], X[50:]:
        model = pickle.loads(pickle.dumps(model.partial_fit(rows)))
    assert_same_fit(model, PCA(n_components).fit(X))


def test_a_partial_fit_goes_on_from_a_fit(X):
    assert_same_fit(PCA().partial_fit(X).fit(X[:8]).partial_fit(X[8:]), PCA().fit(X))
    resumed, whole = PCA(4).fit(X[:50]).partial_fit(X[50:]), PCA(4).fit(X)
    assert_allclose(resumed.explained_variance_ratio_, whole.explained_variance_ratio_, 1e-4)


def test_float32_rows_with_an_offset():
    model = PCA().fit(np.float32([[50000, 50000], [50001, 50002], [50002, 50004]]))
    assert_allclose(model.components_[0], np.array([1, 2]) / 5**0.5, 1e-7)
    assert_allclose(model.explained_variance_, [5, 0], atol=1e-20)
    assert_allclose(model.transform(np.float32([[50002, 50004]])), [[5**0.5, 0]], atol=1e-6)


@pytest.mark.parametrize("scale", [1e-30, 1e30])
def test_float32_rows_whose_squares_it_cannot_hold(X, scale):
    model = PCA(3, whiten=True).fit(rows := np.float32(X * scale))
    assert_allclose(model.explained_variance_ / scale**2, PCA(3).fit(X).explained_variance_, 1e-5)
    assert_allclose(model.transform(rows).var(axis=0, ddof=1), 1, 1e-5)


@pytest.mark.parametrize("shape", [(1, 1), (1, 4), (9, 3), (3, 9)])
@pytest.mark.parametrize("n_components", [None, 0.5])
def test_equal_rows_have_no_variance_and_no_density(shape, n_components):
    model = PCA(n_components, whiten=True).fit(X := np.full(shape, 0.1))
    assert not model.explained_variance_ratio_.any()
    assert not model.transform(X).any()
    with pytest.raises(ValueError, match="singular"):
        model.score(X)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_signs_do_not_depend_on_rounding(rng, dtype):
    for _ in range(20):
        X = dtype(stats.zscore(rng.normal(size=(30, 2))))
        assert (PCA().fit(X).components_[:, 0] > 0).all()


@pytest.mark.parametrize("form", [np.array, np.asfortranarray, sparse.csr_array])
def test_one_row_transforms_as_it_does_among_many(rng, form):
    model = PCA(3, whiten=True).fit(X := rng.normal(size=(99, 90)) * (rng.random((99, 90)) < 0.04))
    assert_allclose(model.transform(form(X[:1])), model.transform(form(X))[:1])


@pytest.mark.parametrize("shape", [(9, 4), (4, 9)])
@pytest.mark.parametrize(
    ("value", "cause"), [(np.nan, "NaN"), (np.inf, "infinity"), (1e153, "Rescale"), (0, "Rescale")]
)
def test_each_route_names_unusable_values(rng, shape, value, cause):
    X = rng.normal(size=shape) * 1e-200
    X[2, 2] = value
    with pytest.raises(ValueError, match=cause):
        PCA(2).fit(X)


def test_unusable_requests_are_explained(X):
    with pytest.raises(ValueError, match=r"between 0 and .*=11"):
        PCA(12).fit(X)
    with pytest.raises(ValueError, match="n_samples >= n_features"):
        PCA("mle").fit(X.T)
    with pytest.raises(ValueError, match="2 components"):
        PCA(2).fit(X).inverse_transform(X)
    with pytest.raises(MemoryError, match="few components"):
        PCA().fit(sparse.eye_array(10**6, 10**6 + 1, format="csr"))


def test_the_courses_exercise(data_file):
    rows = json.loads(data_file("course_exercises.json").read_text())["data"]["ex7data1"]["X"]
    model = PCA(1).fit(X := stats.zscore(rows, ddof=1))
    assert_allclose(model.components_, [[0.707107, 0.707107]], atol=1e-6)
    assert_allclose(scores := model.transform(X[:1]), [[-1.481274]], atol=1e-6)
    assert_allclose(model.inverse_transform(scores), [[-1.047419, -1.047419]], atol=1e-6)


@pytest.mark.parametrize("shape", [(100, 4), (30, 30)])
def test_a_variance_that_is_only_rounding_gives_no_density(rng, shape):
    X = rng.normal(size=shape)
    X[:, 2] = X[:, 0] + X[:, 1]
    with pytest.raises(np.linalg.LinAlgError, match="singular"):
        PCA().fit(X).score(X)
