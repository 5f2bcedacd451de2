"""Lasso and ElasticNet against their optimality conditions, and against scikit-learn."""

import numpy as np
import pytest
from scipy import sparse
from sklearn import linear_model as peer
from sklearn.exceptions import ConvergenceWarning

from fastml.linear_model import ElasticNet, Lasso, LinearRegression


def problem(rng, shape, density=1):
    X = (rng.normal(1, size=shape) + rng.normal(size=(shape[0], 1))) * (rng.random(shape) < density)
    return X, X[:, :8] @ rng.normal(size=8) + rng.normal(size=len(X))


@pytest.mark.kernel
@pytest.mark.parametrize("shape", [(200, 12), (600, 400), (40, 700)])
@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize(
    "options",
    [
        {"l1_ratio": 1},
        {"l1_ratio": 1, "alpha": 0.002, "fit_intercept": False},
        {"l1_ratio": 0.05, "selection": "random", "random_state": 0},
        {"l1_ratio": 0},
        {"positive": True},
    ],
)
def test_optimality_conditions(rng, shape, container, options):
    X, y = problem(rng, shape, 1 if container is np.asarray else 0.1)
    weights = rng.integers(3, size=len(y))
    model = ElasticNet(**{"alpha": 0.05, "tol": 1e-10, **options}).fit(container(X), y, weights)
    w, l1 = model.coef_, model.alpha * model.l1_ratio
    errors = (y - model.predict(X)) * weights / weights.sum()
    pulls = errors @ X - (model.alpha - l1) * w
    np.testing.assert_allclose(pulls[w != 0], l1 * np.sign(w[w != 0]), atol=1e-7)
    assert ((pulls if model.positive else np.abs(pulls))[w == 0] <= l1 + 1e-7).all()
    assert not model.positive or w.min() >= 0
    assert not model.fit_intercept or abs(errors.sum()) < 1e-10
    cost = errors @ (y - model.predict(X)) / 2 + l1 * np.abs(w).sum()
    assert model.cost_history_[-1] == pytest.approx(cost + (model.alpha - l1) * (w @ w) / 2)
    assert (np.diff(model.cost_history_) < 1e-12).all()


@pytest.mark.parametrize("outputs", [(), (1,), (2,)])
@pytest.mark.parametrize("name", ["Lasso", "ElasticNet"])
def test_matches_scikit_learn(rng, outputs, name):
    X, y = rng.normal(size=(50, 9)), rng.normal(size=(50, *outputs))
    ours, theirs = globals()[name](0.1).fit(X, y), getattr(peer, name)(0.1, tol=1e-12).fit(X, y)
    for key in ("coef_", "intercept_", "dual_gap_"):
        np.testing.assert_allclose(getattr(ours, key), getattr(theirs, key), atol=1e-9, strict=True)
    assert np.shape(ours.n_iter_) == np.shape(theirs.n_iter_)
    assert abs(ours.sparse_coef_ - theirs.sparse_coef_).max() < 1e-9


def test_unscaled_powers_take_few_iterations(rng):
    X = rng.uniform(1, 100, (200, 1)) ** np.arange(1, 6)
    X, y = np.c_[X, X[:, 0], np.full(200, 0.1)], np.sin(X[:, 0] / 20)
    assert Lasso(1e-4).fit(X, y).n_iter_ < 20
    exact = LinearRegression().fit(X, y).predict(X)
    np.testing.assert_allclose(Lasso(0).fit(X, y).predict(X), exact, atol=1e-6)


def test_warm_start_and_the_iteration_limit(rng):
    X, y = problem(rng, (40, 700))
    model = Lasso(0.01, warm_start=True).fit(X, y)
    assert model.n_iter_ > 2 >= model.fit(X, y).n_iter_
    with pytest.raises(ValueError, match="warm_start=False"):
        model.fit(X[:, :5], y)
    with pytest.warns(ConvergenceWarning, match="duality gap"):
        assert Lasso(0.01, max_iter=1).fit(X, y).n_iter_ == 1


@pytest.mark.parametrize("positive", [False, True])
def test_path(rng, positive):
    X, y = problem(rng, (50, 10))
    options = {"alphas": 7, "positive": positive, "tol": 1e-12, "max_iter": 10**5}
    ours, theirs = ElasticNet.path(X, y, **options), peer.ElasticNet.path(X, y, **options)
    for found, expected in zip(ours, theirs, strict=True):
        np.testing.assert_allclose(found, expected, atol=1e-7)


def test_a_penalty_below_the_rounding_of_the_gradient(rng):
    X, y = problem(rng, (100, 10))
    model = Lasso().fit(1e12 * X, 1e12 * y)
    np.testing.assert_allclose(model.coef_, LinearRegression().fit(X, y).coef_)


@pytest.mark.parametrize("l1_ratio", [0.01, 1])
def test_a_slight_penalty_on_wide_unscaled_rows(rng, l1_ratio):
    """The optimum costs no more than an exact fit, which is tiny beside the squares of y."""
    X = rng.normal(size=(40, 400)) * 10 ** rng.uniform(-2, 4, 400)
    y = X @ rng.normal(size=400)

    def penalty(w):
        return 0.01 * (l1_ratio * np.abs(w).sum() + (1 - l1_ratio) * w @ w / 2)

    model = ElasticNet(0.01, l1_ratio=l1_ratio, fit_intercept=False, warm_start=True)
    for target in (y, -y):  # The second starts from a fit that is worse than zero.
        cost = np.mean((model.fit(X, target).predict(X) - target) ** 2) / 2 + penalty(model.coef_)
        assert cost <= 1.001 * penalty(np.linalg.pinv(X) @ y)
