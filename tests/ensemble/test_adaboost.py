"""SAMME against scikit-learn's, and AdaBoost.R2 against its formulas."""

import numpy as np
import pytest
import sklearn.ensemble
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.dummy import DummyClassifier, DummyRegressor

from fastml.ensemble import AdaBoostClassifier, AdaBoostRegressor
from fastml.ensemble._meta.adaboost import weighted_medians
from fastml.linear_model import Ridge
from fastml.naive_bayes import GaussianNB
from fastml.neighbors import KNeighborsClassifier
from fastml.tree import DecisionTreeRegressor


@pytest.fixture
def table(rng):
    X = rng.normal(size=(200, 4)).astype(np.float32)
    return X, X[:, 0] + X[:, 1] ** 2 + rng.normal(size=200) / 4


def median(values, weights):
    return np.quantile(values, 0.5, axis=0, weights=weights, method="inverted_cdf")


@pytest.mark.parametrize("estimator", [None, GaussianNB()], ids=type)
@pytest.mark.parametrize("edges", [[1], [0, 2]])
def test_the_classifier_is_scikit_learns(table, rng, estimator, edges):
    X, y = table[0], np.array(["ash", "elm", "oak"])[np.digitize(table[1], edges)]
    weights = rng.random(200)
    ours, theirs = (
        kind(estimator, n_estimators=8, learning_rate=0.7).fit(X, y, weights)
        for kind in (AdaBoostClassifier, sklearn.ensemble.AdaBoostClassifier)
    )
    for name in "estimator_weights_", "estimator_errors_", "feature_importances_":
        assert_allclose(getattr(ours, name, 0), getattr(theirs, name, 0))
    assert_array_equal(ours.predict(X), theirs.predict(X))
    for name in "decision_function", "predict_proba":
        assert_allclose(getattr(ours, name)(X), getattr(theirs, name)(X), atol=1e-12)
        assert_allclose(
            *(list(getattr(m, f"staged_{name}")(X)) for m in (ours, theirs)), atol=1e-12
        )
    assert_allclose(list(ours.staged_score(X, y)), list(theirs.staged_score(X, y)))


@pytest.mark.parametrize("estimator", [None, DecisionTreeRegressor(min_samples_leaf=9), Ridge()])
@pytest.mark.parametrize(
    ("loss", "formula", "resample"),
    [
        ("linear", abs, True),
        ("square", np.square, False),
        ("exponential", lambda e: 1 - np.exp(-e), True),
    ],
)
def test_the_regressor_follows_its_formulas(table, estimator, loss, formula, resample):
    X, y = table
    model = AdaBoostRegressor(
        estimator, n_estimators=6, loss=loss, resample=resample, random_state=0
    )
    answers, weights = np.array([each.predict(X) for each in model.fit(X, y)]), np.ones(200)
    says = model.estimator_weights_[: len(model)]
    for errors, say, error in zip(abs(answers - y), says, model.estimator_errors_, strict=False):
        losses = formula(errors / errors.max())
        assert error == pytest.approx(np.average(losses, weights=weights))
        assert say == pytest.approx(np.log(1 / error - 1))
        weights *= (error / (1 - error)) ** (1 - losses)
    assert_array_equal(model.predict(X), median(answers, says))
    assert_array_equal(list(model.staged_predict(X))[2], median(answers[:3], says[:3]))


@pytest.mark.kernel
@settings(max_examples=40, derandomize=True, deadline=None, database=None)
@given(st.integers(1, 30), st.integers(1, 20), st.sampled_from([1, 40]), st.integers(0, 99))
def test_weighted_medians_with_ties_and_extreme_values(count, width, power, seed):
    rng = np.random.default_rng(seed)
    values = rng.integers(-3, 4, (count, width)) * 10.0 ** (power * rng.integers(-7, 8, (count, 1)))
    weights = rng.integers(3, size=count) + np.eye(count)[0]
    assert_array_equal(weighted_medians(values, weights), median(values, weights))


def test_resampling_favours_the_rows_that_were_wrong_and_needs_no_weights(table):
    X, y = table[0], table[1] > 1
    with pytest.raises(ValueError, match="resample=True"):
        AdaBoostClassifier(KNeighborsClassifier()).fit(X, y)
    seen = []

    class Recording(KNeighborsClassifier):
        def fit(self, X, y):
            seen.append((X, y))
            return super().fit(X, y)

    model = AdaBoostClassifier(Recording(15), n_estimators=2, resample=True, random_state=0)
    first = model.fit(X, y)[0]
    assert first.score(X, y) > 0.75
    assert first.score(*seen[1]) == pytest.approx(0.5, abs=0.1)
    assert AdaBoostClassifier(resample=True, random_state=0).fit(X, y).score(X, y) > 0.9


@pytest.mark.parametrize("kind", [AdaBoostClassifier, AdaBoostRegressor])
def test_rows_of_no_weight_have_no_effect(table, kind):
    X, y, weights = table[0], (table[1] > 1) * 1.0, np.arange(200) % 2
    plain, spoilt = (
        kind(n_estimators=5, resample=True, random_state=0).fit(X, each, weights).predict(X)
        for each in (y, np.where(weights, y, 1 - y))
    )
    assert_array_equal(plain, spoilt)


def test_a_perfect_or_useless_member_ends_the_fit(table):
    X = [[0], [1]] * 20
    assert AdaBoostClassifier(n_estimators=2).fit(X, [0, 1] * 20).estimator_weights_.tolist() == [
        1,
        0,
    ]
    with pytest.raises(ValueError, match="no better than random"):
        AdaBoostClassifier(DummyClassifier(strategy="constant", constant=0)).fit(
            X, [0, 1, 1, 1] * 10
        )
    useless = AdaBoostRegressor(DummyRegressor(strategy="constant", constant=9)).fit(X, [0] * 40)
    assert useless.predict([[0]]) == 9
    huge = AdaBoostClassifier(learning_rate=1e6, n_estimators=5).fit(table[0], table[1] > 1)
    assert np.isfinite(huge.predict_proba(table[0])).all()
