"""Two large columns whose small difference carries the target, such as a start and an end."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn import linear_model, svm

from fastml.linear_model import LogisticRegression, Ridge
from fastml.svm import LinearSVC


def with_a_valley(rng, n, d, spread, classes=2):
    """Words and the pair; the same words and the pair turned by 45 degrees; and the classes.

    The turn leaves an L2 penalty as it was, and parts the large direction from the small one.
    """
    y, words = rng.integers(classes, size=n), sparse.random_array((n, d), density=0.01, rng=rng)
    start, gap = spread * rng.normal(size=n), 1 + y + 0.3 * rng.normal(size=n)
    pairs = np.c_[start, start + gap], np.c_[2 * start + gap, gap] / np.sqrt(2)
    return *(sparse.hstack([words, pair], format="csr") for pair in pairs), y


@pytest.mark.parametrize("spread", [1e4, 1e5])
def test_logistic_regression(rng, spread):
    X, turned, y = with_a_valley(rng, 2000, 300, spread)
    best = linear_model.LogisticRegression(solver="newton-cholesky", tol=1e-10).fit(turned, y)
    found = LogisticRegression().fit(X, y)
    assert_allclose(found.predict_proba(X), best.predict_proba(turned), atol=0.01)


@pytest.mark.parametrize(("width", "spread"), [(800, 3e4), (4000, 1e4)])
def test_linear_svc(rng, width, spread):
    X, turned, y = with_a_valley(rng, 800, width, spread)
    best = svm.LinearSVC(dual=False, tol=1e-14).fit(turned, y)
    found = LinearSVC(random_state=0).fit(X, y)
    assert_allclose(found.decision_function(X), best.decision_function(turned), atol=0.02)


@pytest.mark.parametrize("spread", [100, 1e4])
@pytest.mark.parametrize("model", [LogisticRegression(l1_ratio=1), LinearSVC("l1")], ids=str)
def test_more_columns_never_raise_an_l1_objective(rng, model, spread):
    X, _, y = with_a_valley(rng, 800, 800, spread)
    assert model.fit(X, y).cost_history_[-1] <= model.fit(X[:, -2:], y).cost_history_[-1]


def test_an_l1_fit_of_three_classes_crosses_the_valley(rng):
    X, _, y = with_a_valley(rng, 1000, 2000, 2e3, classes=3)
    model = LogisticRegression(l1_ratio=1)
    assert model.fit(X, y).cost_history_[-1] <= model.fit(X[:, -2:], y).cost_history_[-1]


def test_ridge_by_conjugate_gradients(rng):
    X, turned, y = with_a_valley(rng, 2000, 2500, 1e5)
    found, Z = Ridge().fit(X, y), turned.toarray() - turned.mean(axis=0)
    best = Z @ np.linalg.solve(Z.T @ Z + np.eye(Z.shape[1]), Z.T @ y) + y.mean()
    assert found.solver_ == "sparse_cg"
    assert_allclose(found.predict(X), best, atol=0.01)
