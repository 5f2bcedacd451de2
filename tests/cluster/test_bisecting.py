"""BisectingKMeans and its hierarchy."""

import numpy as np
import pytest
import sklearn.cluster
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.cluster import hierarchy
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics import adjusted_rand_score

import fastml
from fastml.cluster import BisectingKMeans

STRATEGIES = ["biggest_inertia", "largest_cluster"]


def extremes(X, k, random_state):
    X = X.toarray() if sparse.issparse(X) else X
    return X[[X.sum(axis=1).argmin(), X.sum(axis=1).argmax()]]


@pytest.mark.kernel
@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("strategy", STRATEGIES)
def test_from_the_same_starts_the_model_is_scikit_learns(mixture, form, strategy):
    X, Q = map(form, np.split(mixture(1000, 5, 7, gap=2), [800]))
    ours, theirs = (
        kind(9, init=extremes, tol=0, bisecting_strategy=strategy).fit(X)
        for kind in (BisectingKMeans, sklearn.cluster.BisectingKMeans)
    )
    assert_array_equal(ours.labels_, theirs.labels_)
    assert_array_equal(ours.predict(X), ours.labels_)
    assert_array_equal(ours.predict(Q), theirs.predict(Q))
    assert_allclose(ours.cluster_centers_, theirs.cluster_centers_)
    assert_allclose([ours.inertia_, ours.cost_history_[-1]], theirs.inertia_)
    assert ours.score(Q) == pytest.approx(theirs.score(Q))


@pytest.mark.parametrize("strategy", STRATEGIES)
def test_weights_repeat_rows(mixture, rng, strategy):
    X, weights = mixture(300, 3, 5, gap=3), rng.integers(4, size=300)
    weights[[X.sum(axis=1).argmin(), X.sum(axis=1).argmax()]] = 0
    model = BisectingKMeans(2, init=lambda *_, **__: X[:2], bisecting_strategy=strategy)
    centres = model.fit(X.repeat(weights, axis=0)).cluster_centers_
    assert_allclose(model.fit(X, sample_weight=weights).cluster_centers_, centres)


def test_the_largest_cluster_is_the_heaviest():
    model = BisectingKMeans(3, bisecting_strategy="largest_cluster", random_state=0)
    labels = model.fit_predict([[0], [1], [90], [92], [94]], sample_weight=[5, 5, 1, 1, 1])
    assert len(set(labels[:2])) == 2


@pytest.mark.parametrize("max_iter", [1, 300])
@pytest.mark.parametrize("strategy", STRATEGIES)
def test_scipy_reads_the_hierarchy(mixture, strategy, max_iter):
    X = mixture(400, 3, 5, gap=3)
    Z = BisectingKMeans(12, max_iter=max_iter, bisecting_strategy=strategy).fit(X).linkage_
    assert hierarchy.is_valid_linkage(Z, throw=True)
    assert hierarchy.is_monotonic(Z)
    assert sorted(hierarchy.dendrogram(Z, no_plot=True)["leaves"]) == list(range(12))
    assert Z[-1, 3] == 12


def test_cutting_the_hierarchy_gives_the_smaller_models(mixture):
    X = mixture(400, 3, 5, gap=3)
    model = BisectingKMeans(10, random_state=0).fit(X)
    assert model.linkage_[-1, 2] == pytest.approx(len(X) * X.var(axis=0).sum())
    for k in 1, 2, 5, 9:
        cut = hierarchy.fcluster(model.linkage_, k, "maxclust")[model.labels_]
        assert adjusted_rand_score(cut, BisectingKMeans(k, random_state=0).fit(X).predict(X)) == 1


@pytest.mark.parametrize("strategy", STRATEGIES)
def test_copies_are_not_split(strategy):
    model = BisectingKMeans(4, bisecting_strategy=strategy, random_state=0)
    with pytest.warns(ConvergenceWarning, match=r"\(2\)") as caught:
        model.fit(X := [[0.1]] * 3 + [[0.7]] * 3)
    assert (len(caught), model.inertia_) == (1, 0)
    assert_array_equal(model.cluster_centers_[model.predict(X)], X)
    assert model.fit([[0.1]] * 50 + [[7], [8], [9]]).inertia_ == 0


def test_an_outlier_does_not_blur_the_costs():
    model = BisectingKMeans(4, random_state=0).fit([[0], [1], [1e12], [1e15], [2e15]])
    assert model.cost_history_[-1] == model.inertia_ == 0.5


def test_callbacks_score_each_split(blobs, monitored):
    seen = monitored(BisectingKMeans(4), lambda model, X, y: {"k": model.predict(X).max()}, *blobs)
    assert {1, 2, 3} <= set(seen["k"])


def test_any_thread_count_gives_the_same_bits(mixture):
    X, found = mixture(20_000, 4, 6, gap=3), set()
    for threads in 1, 2, 5:
        with fastml.config_context(threads=threads):
            model = BisectingKMeans(5, init="k-means++", n_init=2, random_state=0).fit(X)
            found.add(model.linkage_.tobytes() + model.predict(X).tobytes())
    assert len(found) == 1


def test_columns_that_no_row_stores_change_nothing_else(rng):
    X = rng.random((300, 40)) * (rng.random((300, 40)) < 0.3)
    padded = np.hstack([np.zeros((300, 5000)), X])
    found, expected = (
        BisectingKMeans(5, tol=5, random_state=0).fit(rows)
        for rows in (sparse.csr_array(padded), padded)
    )
    assert np.array_equal(found.labels_, expected.labels_)
    assert np.allclose(found.cluster_centers_, expected.cluster_centers_, 0, 1e-12)
