"""Mini-batch k-means: its quality, its stopping rules and ``partial_fit``."""

import pickle

import numpy as np
import pytest
import sklearn.cluster
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.spatial.distance import cdist
from sklearn.datasets import load_digits

from fastml.cluster import MiniBatchKMeans


@pytest.mark.parametrize("init", ["k-means++", "random"])
def test_inertia_is_as_low_as_scikit_learns(init):
    X = load_digits().data
    ours, theirs = (
        [kind(10, init=init, batch_size=256, random_state=seed).fit(X) for seed in range(10)]
        for kind in (MiniBatchKMeans, sklearn.cluster.MiniBatchKMeans)
    )
    assert sum(model.inertia_ for model in ours) < 1.02 * sum(model.inertia_ for model in theirs)
    squares = cdist(X, ours[0].cluster_centers_, "sqeuclidean")
    assert_array_equal(ours[0].labels_, squares.argmin(axis=1))
    assert ours[0].inertia_ == pytest.approx(squares.min(axis=1).sum())


@pytest.mark.kernel
@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("width", [3, 40])
def test_partial_fit_is_scikit_learns(mixture, rng, width, container):
    X, weights = mixture(1000, width, 5), rng.integers(4, size=1000)
    ours, theirs = (
        kind(5, init=X[:5], reassignment_ratio=0)
        for kind in (MiniBatchKMeans, sklearn.cluster.MiniBatchKMeans)
    )
    for batch in np.array_split(np.arange(1000), 7):
        for model in ours, theirs:
            model.partial_fit(container(X[batch]), sample_weight=weights[batch])
        assert_allclose(ours.cluster_centers_, theirs.cluster_centers_, atol=1e-12)
        assert_array_equal(ours.labels_, theirs.labels_)
        assert ours.inertia_ == pytest.approx(theirs.inertia_)
    assert ours.n_steps_ == 7


def test_partial_fit_resumes_after_a_pickle_and_spares_published_centres(mixture):
    X = mixture(200, 3, 5)
    model = MiniBatchKMeans(5, reassignment_ratio=0.9, random_state=0).partial_fit(X[:100])
    published, copy = model.cluster_centers_, pickle.loads(pickle.dumps(model))
    model.partial_fit(X[100:])
    assert_array_equal(published, copy.cluster_centers_)
    assert_array_equal(model.cluster_centers_, copy.partial_fit(X[100:]).cluster_centers_)


def test_partial_fit_goes_on_from_assigned_centres():
    model = MiniBatchKMeans(1).partial_fit([[0]])
    model.cluster_centers_ = np.array([[10.0]])
    assert model.partial_fit([[20]]).cluster_centers_.item() == 15


def test_small_late_batches_still_move_float32_centres():
    model = MiniBatchKMeans(1).partial_fit(np.float32([[4096]]), sample_weight=[1e4])
    for _ in range(200):
        model.partial_fit(np.float32([[4097]]))
    assert model.cluster_centers_.item() == np.float32(4096 + 200 / 10_200)


@pytest.mark.parametrize(("ratio", "moved"), [(0, False), (0.01, True)])
def test_a_starved_centre_is_moved(rng, ratio, moved):
    model = MiniBatchKMeans(2, init=[[0], [1000]], reassignment_ratio=ratio, random_state=0)
    assert (model.fit(rng.random((500, 1))).cluster_centers_.max() < 1) == moved


@pytest.mark.parametrize("method", ["fit", "partial_fit"])
@pytest.mark.parametrize("init", ["k-means++", "random"])
def test_rows_of_zero_weight_are_never_drawn(rng, init, method):
    X, weights = rng.random((2000, 2)), np.arange(2000) % 2
    X[weights == 0] += 1e6
    model = MiniBatchKMeans(20, init=init, batch_size=100, reassignment_ratio=0.9, random_state=0)
    assert getattr(model, method)(X, sample_weight=weights).cluster_centers_.max() < 1


def test_rows_are_drawn_in_proportion_to_weight():
    X = np.tile([[0], [1]], (500, 1))
    model = MiniBatchKMeans(1, max_no_improvement=None, random_state=0)
    model.fit(X, sample_weight=np.tile([1, 3], 500))
    assert model.cluster_centers_.item() == pytest.approx(0.75, abs=0.01)


def test_each_stopping_rule_ends_the_fit(mixture):
    X = mixture(1000, 2, 3, gap=10)

    def fit(**rules):
        return MiniBatchKMeans(3, batch_size=100, max_iter=20, random_state=0, **rules).fit(X)

    full = fit(max_no_improvement=None)
    assert (full.n_steps_, full.n_iter_, len(full.cost_history_)) == (200, 20, 200)
    assert 2 < fit(max_no_improvement=2).n_steps_ < fit(max_no_improvement=20).n_steps_ < 200
    assert 1 < fit(max_no_improvement=None, tol=1e-4).n_steps_ < 50


def test_without_labels_the_inertia_is_an_estimate(mixture):
    X = mixture(5000, 4, 3, gap=10)
    model = MiniBatchKMeans(3, compute_labels=False, random_state=0)
    labels = model.fit_predict(X)
    assert not hasattr(model, "labels_")
    assert model.inertia_ == pytest.approx(((X - model.cluster_centers_[labels]) ** 2).sum(), 0.1)
