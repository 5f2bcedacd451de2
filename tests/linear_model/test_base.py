"""Scores, probabilities and class weights, which every linear model shares."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse, special
from sklearn.pipeline import make_pipeline
from sklearn.utils import compute_class_weight

from fastml._core.inputs.class_weights import weight_of_classes
from fastml.linear_model import (
    GDClassifier,
    LinearRegression,
    LogisticRegression,
    SGDClassifier,
    SGDRegressor,
)
from fastml.linear_model._base import linear_scores

LAYOUTS = [np.asarray, np.asfortranarray, sparse.csr_array]


@pytest.mark.kernel
@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("n", [1, 7, 4500])
def test_scores_are_the_product_in_float64(rng, layout, dtype, n):
    for d, k in [(1, 1), (3, 2), (8, 1), (9, 5), (37, 1), (16, 26), (70, 3), (64, 8), (131, 43)]:
        X, coef = rng.normal(size=(n, d)).astype(dtype), rng.normal(size=(k, d)).astype(dtype)
        intercept = rng.normal(size=k)
        expected = X.astype(float) @ coef.T.astype(float) + intercept
        assert_allclose(linear_scores(layout(X), coef, intercept), expected, atol=1e-12)


@pytest.mark.kernel
@pytest.mark.parametrize("size", [1e-25, 1, 1e25])
def test_many_close_classes_of_wide_float32_rows_are_told_apart(rng, size):
    X, model = (size * rng.normal(size=(300, 90))).astype("f"), LogisticRegression()
    model.coef_ = (size * (rng.normal(size=90) + 1e-7 * rng.normal(size=(30, 90)))).astype("f")
    model.intercept_, model.classes_ = np.zeros(30, "f"), np.arange(30)
    expected = X.astype(float) @ model.coef_.T.astype(float)
    assert_array_equal(model.predict(X), expected.argmax(axis=1))
    if size == 1:
        assert_allclose(model.decision_function(X), expected, atol=1e-5)
    X[5, 5] = np.nan
    with pytest.raises(ValueError, match="NaN"):
        model.predict(X)


@pytest.mark.kernel
@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize(("value", "word"), [(np.nan, "NaN"), (-np.inf, "infinity")])
def test_a_bad_value_is_found_even_where_its_weight_is_zero(layout, value, word):
    for row, column in [(0, 0), (50, 7), (98, 10)]:
        X = np.ones((99, 11))
        X[row, column] = value
        with pytest.raises(ValueError, match=word):
            linear_scores(layout(X), np.zeros((1, 11)), 0)


@pytest.mark.kernel
@pytest.mark.parametrize("model", [GDClassifier(tol=1), SGDClassifier("log_loss", tol=1e9)])
@pytest.mark.parametrize("n_classes", [2, 3, 8, 26])
@pytest.mark.parametrize("size", [1, 1000])
def test_probabilities_and_labels_follow_the_scores(rng, model, n_classes, size):
    X = rng.normal(size=(301, 4))
    model.fit(X, np.arange(301) % n_classes)
    model.coef_ = rng.normal(0, size, model.coef_.shape)
    scores = model.decision_function(X)
    if n_classes == 2:
        scores = np.column_stack((-scores, scores))
    assert_array_equal(model.predict(X), scores.argmax(axis=1))
    if n_classes == 2 or isinstance(model, SGDClassifier):
        scores = special.log_expit(scores)
    expected = special.log_softmax(scores, axis=1)
    assert_allclose(model.predict_log_proba(X), expected, rtol=1e-12, atol=1e-14)
    assert_allclose(model.predict_proba(X), np.exp(expected), rtol=1e-10, atol=1e-290)


@pytest.mark.kernel
@pytest.mark.parametrize("shift", [-30, -40, -800, -1e18])
def test_classes_that_all_disown_a_row_still_share_it(shift):
    model = SGDClassifier("log_loss").partial_fit(np.eye(9), range(9), range(9))
    model.intercept_ = np.full(9, float(shift))
    scores = special.log_expit(model.decision_function(np.eye(9)))
    assert_allclose(model.predict_proba(np.eye(9)), special.softmax(scores, axis=1), rtol=1e-12)


@pytest.mark.parametrize("kind", [SGDClassifier, SGDRegressor])
@pytest.mark.parametrize("layout", [np.asarray, sparse.csr_array])
def test_sparse_coefficients_predict_alike(rng, kind, layout):
    X, y = layout(rng.normal(size=(60, 5))), rng.integers(3, size=60)
    model = kind(penalty="l1", alpha=0.05, max_iter=5, tol=None, random_state=0).fit(X, y)
    expected = model.predict(X)
    assert sparse.issparse(model.sparsify().coef_)
    assert_allclose(model.predict(X), expected)
    assert isinstance(model.densify().coef_, np.ndarray)
    assert_allclose(model.predict(X), expected)


def test_weights_assigned_by_hand_need_no_fit():
    line, classifier = LinearRegression(), LogisticRegression()
    line.coef_, line.intercept_ = [1, 2], 3
    assert make_pipeline(line).predict([[10, 100]]).tolist() == [213]
    classifier.coef_, classifier.intercept_, classifier.classes_ = [[np.log(3)]], [0], ["a", "b"]
    assert_allclose(classifier.predict_proba([[1]]), [[0.25, 0.75]])
    assert classifier.predict([[-1], [1]]).tolist() == ["a", "b"]
    with pytest.raises(ValueError, match="columns"):
        line.predict([[1, 2, 3]])


@pytest.mark.parametrize("given", [None, "balanced", {"b": 3}, {"a": 1, "b": 2, "c": 0, "d": 5}])
def test_class_weights_are_scikit_learns(rng, given):
    classes, codes, weights = np.array(["a", "b", "c"]), rng.integers(3, size=40), rng.random(40)
    expected = compute_class_weight(given, classes=classes, y=classes[codes], sample_weight=weights)
    assert_allclose(weight_of_classes(given, classes, codes, weights), expected)


@pytest.mark.parametrize("given", [{0: 1, 7: 2}, {0: -1}, {1: np.nan}])
def test_bad_class_weights_are_refused(given):
    with pytest.raises(ValueError, match="class_weight"):
        weight_of_classes(given, np.arange(2), np.arange(2), None)
