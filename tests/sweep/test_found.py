"""Faults that the sweep found by chance, which another draw might miss."""

import numpy as np
import pytest

from fastml.anomaly import GaussianAnomalyDetector
from fastml.decomposition import PCA
from fastml.ensemble import HistGradientBoostingRegressor, XGBRegressor
from fastml.linear_model import LinearRegression
from fastml.naive_bayes import BayesOptimalClassifier, GaussianNB
from fastml.neural_network import MLPRegressor
from fastml.preprocessing import OneHotEncoder
from fastml.svm import LinearSVC


def test_pca_of_a_wide_x_with_a_column_of_infinities(rng):
    X = rng.random((5, 9))
    X[:, -1] = -np.inf
    with pytest.raises(ValueError, match="infinity"):
        PCA().fit(X)


def test_an_empty_list_for_hypotheses():
    with pytest.raises(ValueError, match="0 samples"):
        BayesOptimalClassifier([GaussianNB()]).fit([], [])


def test_linear_scores_beyond_float32():
    model = LinearRegression()
    model.coef_, model.intercept_ = np.float32([1e30]), np.float32(0)
    with pytest.raises(ValueError, match="Rescale X"):
        model.predict(np.float32([[1], [1e30]]))


def test_a_poisson_mean_beyond_float64():
    X = np.linspace(-1, 1, 30)[:, None]
    model = MLPRegressor("poisson", (), solver="lbfgs", random_state=0).fit(X, np.exp(X[:, 0]))
    with pytest.raises(ValueError, match="overflow"):
        model.predict([[1e6]])


@pytest.mark.parametrize(
    "model",
    [
        HistGradientBoostingRegressor("gamma", learning_rate=50, max_iter=1, min_samples_leaf=1),
        XGBRegressor(objective="reg:gamma", learning_rate=5000, n_estimators=1),
    ],
)
def test_a_boosted_mean_beyond_float64(model):
    X = np.arange(40.0)[:, None]
    scale = 1 if isinstance(model, XGBRegressor) else 1e300
    with pytest.raises(ValueError, match="overflow"):
        model.fit(X, scale * (1 + 9 * (X[:, 0] > 19))).predict(X)


def test_labels_held_as_objects_are_stratified(rng):
    X, y = rng.normal(size=(30, 2)), np.repeat([0, 1, 2], 10)
    plain, boxed = (
        BayesOptimalClassifier([GaussianNB()], cv=3).fit(X, labels).log_likelihoods_
        for labels in (y, y.astype(object))
    )
    assert boxed == plain


@pytest.mark.parametrize("kind", ["diag", "full"])
def test_the_shares_of_a_very_far_row_add_up_to_its_score(rng, kind):
    model = GaussianAnomalyDetector(covariance_type=kind).fit(1e-30 * rng.normal(size=(50, 3)))
    rows = [[1e135, -1e134, 0], [0, 0, 0]]
    shares = model.explain(rows)
    np.testing.assert_allclose(shares.sum(axis=1), model.score_samples(rows))
    assert shares[0].argmin() == 0


def test_nothing_held_out(rng):
    model = MLPRegressor(early_stopping=True, validation_fraction=0)
    with pytest.raises(ValueError, match="Raise validation_fraction"):
        model.fit(rng.random((30, 2)), rng.random(30))


def test_a_tolerance_whose_square_overflows():
    assert np.isfinite(LinearSVC(tol=1e300).fit([[0], [1]], [0, 1]).coef_).all()


@pytest.mark.parametrize("name", ["drop", "categories"])
def test_an_encoders_lists_are_not_dictionaries(name):
    with pytest.raises(TypeError, match=f"`{name}` must be a list"):
        OneHotEncoder(**{name: {0: [1]}}).fit([[1], [2]])


@pytest.mark.parametrize("kind", ["SVC", "SVR"])
def test_a_full_bank_of_sparse_rows_of_one_length(run_python, kind):
    """The solver may fill the bank's spare places too. Too little room for them was a crash."""
    code = f"""
        import numpy as np
        from scipy import sparse
        from fastml.svm import {kind}

        rng = np.random.default_rng(0)
        n, length = 5000, 40
        columns = 55 * np.arange(length) + rng.integers(55, size=(n, length))
        X = sparse.csr_array((rng.random(n * length), columns.ravel(), length * np.arange(n + 1)))
        y = (X @ rng.normal(size=X.shape[1]) + 2 * rng.normal(size=n) > 0) * 1.0
        ours, dense = {kind}(gamma=0.02).fit(X, y), {kind}(gamma=0.02).fit(X.toarray(), y)
        print(abs(ours.intercept_ - dense.intercept_)[0])
    """
    assert float(run_python(code)) < 0.01
