"""DPMeans and select_k, which find the number of clusters."""

import numpy as np
import pandas as pd
import pytest
import sklearn.cluster
import sklearn.metrics
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse, stats
from scipy.spatial.distance import cdist
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics import adjusted_rand_score

import fastml
from fastml.cluster import DBSCAN, BisectingKMeans, DPMeans, KMeans, select_k
from fastml.mixture import GaussianMixture

METHODS = {"bic": {}, "aic": {}, "elbow": {}, "penalty": {"penalty": 500}, "silhouette": {}}
PLANTED = [(k, [2, 5, 20][k % 3]) for k in range(2, 16)]


@pytest.mark.parametrize(("k", "width"), PLANTED)
def test_dpmeans_recovers_planted_clusters(planted, k, width):
    X, y = planted(k, width)
    for penalty in "auto", 200:
        model = DPMeans(penalty).fit(X)
        assert (model.n_clusters_, adjusted_rand_score(y, model.labels_)) == (k, 1)


@settings(max_examples=25, deadline=None, derandomize=True, database=None)
@given(st.integers(0, 999), st.integers(1, 1200), st.floats(0.1, 20))
def test_dpmeans_descends_to_means_that_cover_the_rows(seed, n, penalty):
    X = np.random.default_rng(seed).normal(size=(n, 2))
    model = DPMeans(penalty, tol=0).fit(X)
    squares = cdist(X, model.cluster_centers_, "sqeuclidean")
    assert_array_equal(model.labels_, squares.argmin(axis=1))
    assert squares.min(axis=1).max() <= penalty
    assert_allclose(model.cluster_centers_, pd.DataFrame(X).groupby(model.labels_).mean())
    assert (np.diff(model.cost_history_) <= 1e-9).all()
    cost = squares.min(axis=1).sum() + penalty * model.n_clusters_
    assert model.cost_history_[-1] == pytest.approx(cost)


def test_dpmeans_gains_clusters_with_the_data(rng):
    X = rng.standard_t(3, (3000, 2))
    counts = [DPMeans(9).fit(X[:n]).n_clusters_ for n in (30, 300, 3000)]
    assert counts[0] < counts[1] < counts[2]


def test_dpmeans_weights_repeat_rows(mixture, rng):
    X, weights = mixture(300, 2, 4, gap=3), rng.integers(3, size=300)
    X[weights == 0] *= 100
    for model in DPMeans(4), DPMeans():
        centres = model.fit(X.repeat(weights, axis=0)).cluster_centers_
        assert_allclose(model.fit(X, sample_weight=weights).cluster_centers_, centres)


@pytest.mark.parametrize("penalty", ["auto", 0])
@pytest.mark.parametrize("values", [[5], [0.1] * 9, [2, 7], [2, 2, 2, 7, 7, 7]])
def test_dpmeans_on_copies(values, penalty):
    model = DPMeans(penalty).fit(np.float32(values)[:, None])
    assert (model.n_clusters_, model.inertia_) == (len(set(values)), 0)


def test_dpmeans_warns_if_it_has_not_settled(rng):
    with pytest.warns(ConvergenceWarning, match="max_iter=1"):
        DPMeans(1, max_iter=1, tol=0).fit(rng.normal(size=(3000, 2)))


def test_dpmeans_gives_the_same_bits_at_any_thread_count(mixture):
    X, found = mixture(15_000, 4, 6, gap=9), set()
    for threads in 1, 2, 5:
        with fastml.config_context(threads=threads):
            found.add(DPMeans(30).fit(X).cluster_centers_.tobytes())
    assert len(found) == 1


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize(("k", "width"), PLANTED)
def test_select_k_recovers_planted_clusters(planted, k, width, method):
    X, y = planted(k, width)
    ks = range(max(2 if method == "silhouette" else 1, k - 4), k + 4)
    choice = select_k(X, ks, method=method, random_state=1, **METHODS[method])
    assert (choice.k, adjusted_rand_score(y, choice.model.labels_)) == (k, 1)
    assert_array_equal(choice.ks, ks)


def test_the_curves_are_what_they_are_named(planted):
    X = planted(3, 2)[0]
    n, scores = len(X), {}
    for method, params in METHODS.items():
        choice = select_k(X, [4, 3, 2], method=method, random_state=0, **params)
        scores[method] = choice.scores[1]
    labels, centres, inertia = (
        (model := choice.model).labels_,
        model.cluster_centers_,
        model.inertia_,
    )
    likelihood = stats.norm.logpdf(X, centres[labels], np.sqrt(inertia / 2 / (n - 3))).sum()
    likelihood += np.log(np.bincount(labels) / n)[labels].sum()
    assert scores == pytest.approx(
        {
            "bic": 9 * np.log(n) - 2 * likelihood,
            "aic": 18 - 2 * likelihood,
            "elbow": inertia,
            "penalty": inertia + 1500,
            "silhouette": sklearn.metrics.silhouette_score(X, labels),
        }
    )


@pytest.mark.parametrize("method", ["bic", "aic"])
def test_one_cloud_is_one_cluster(rng, method):
    choice = select_k(rng.normal(size=(300, 3)), method=method, random_state=0)
    assert (choice.k, len(choice.scores)) == (1, 20)


@pytest.mark.parametrize("given", [BisectingKMeans(), sklearn.cluster.AgglomerativeClustering()])
def test_any_clusterer_may_be_given(blobs, given):
    choice = select_k(blobs[0], range(1, 6), estimator=given, random_state=0)
    assert (choice.k, type(choice.model)) == (3, type(given))
    assert not hasattr(given, "labels_")


def test_a_mixture_gives_its_own_criterion(blobs):
    choice = select_k(blobs[0], [2, 3, 4], estimator=GaussianMixture(), random_state=0)
    assert (choice.k, choice.scores[1]) == (3, choice.model.bic(blobs[0]))


def test_sparse_rows_frames_and_a_sample(blobs):
    X = sparse.coo_array(blobs[0])
    assert select_k(X, [2, 3, 4], method="silhouette", sample_size=40, random_state=0).k == 3
    model = select_k(pd.DataFrame(blobs[0], columns=list("abcd")), [3]).model
    assert model.feature_names_in_.tolist() == list("abcd")


def test_select_k_weights_repeat_rows(blobs, rng):
    X, weights = blobs[0], rng.integers(3, size=120)
    repeated = select_k(X.repeat(weights, axis=0), [1, 3], random_state=0)
    weighted = select_k(X, [1, 3], sample_weight=weights, random_state=0)
    assert_allclose(weighted.scores, repeated.scores)


@pytest.mark.parametrize("method", METHODS)
def test_the_search_ends_at_an_exact_fit(method):
    params = {"penalty": 1} if method == "penalty" else {}
    choice = select_k([[2], [7]] * 9, method=method, **params)
    assert choice.k == choice.ks[-1] == 2


@pytest.mark.parametrize("method", ["bic", "elbow"])
def test_a_cluster_for_each_row_is_not_chosen(method):
    X = [[start + step] for start in (0, 50, 90) for step in range(4)]
    assert select_k(X, range(1, 13), method=method, random_state=0).k == 3


@pytest.mark.parametrize(
    ("params", "message"),
    [
        ({"method": "gap"}, "'method'"),
        ({"method": "penalty"}, "Give a penalty"),
        ({"penalty": 1}, "Give a penalty"),
        ({"sample_size": 9}, "sample_size"),
        ({"method": "silhouette", "sample_weight": 1}, "no sample_weight"),
        ({"method": "silhouette", "ks": [1, 2]}, "at least 2"),
        ({"method": "elbow", "ks": [1, 2]}, "3 or more"),
        ({"ks": []}, "1 or more"),
        ({"ks": [121]}, "to 120"),
        ({"ks": 5}, "range"),
        ({"estimator": DBSCAN()}, "n_clusters"),
        ({"estimator": KMeans(tol=-1)}, "'tol'"),
    ],
)
def test_bad_arguments_are_named(blobs, params, message):
    with pytest.raises((ValueError, TypeError), match=message):
        select_k(blobs[0], **params)
