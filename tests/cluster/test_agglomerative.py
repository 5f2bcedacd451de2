"""AgglomerativeClustering, against scikit-learn's."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn import cluster
from sklearn.feature_extraction.image import grid_to_graph
from sklearn.metrics import adjusted_rand_score, pairwise_distances
from sklearn.neighbors import kneighbors_graph
from sklearn.utils.estimator_checks import parametrize_with_checks

from fastml.cluster import AgglomerativeClustering
from fastml.cluster._hierarchy import agglomerative

LINKAGES = ["ward", "complete", "average", "single"]


@pytest.fixture
def X(rng):
    return rng.normal(size=(240, 3))


def assert_as_scikit_learn(X, **settings):
    ours, theirs = (
        kind(compute_distances=True, **settings).fit(X)
        for kind in (AgglomerativeClustering, cluster.AgglomerativeClustering)
    )
    assert_array_equal(ours.children_, np.sort(theirs.children_, axis=1))
    assert_allclose(ours.distances_, theirs.distances_, rtol=1e-9, atol=1e-14)
    for name in "n_clusters_", "n_leaves_", "n_connected_components_":
        assert getattr(ours, name) == getattr(theirs, name)
    assert adjusted_rand_score(ours.labels_, theirs.labels_) == 1
    if ours.linkage != "single":
        assert_array_equal(ours.labels_, theirs.labels_)


@parametrize_with_checks([AgglomerativeClustering(), AgglomerativeClustering(linkage="single")])
def test_scikit_learn_check(estimator, check):
    check(estimator)


@pytest.mark.parametrize("linkage", LINKAGES)
@pytest.mark.parametrize("connected", [False, True])
@pytest.mark.parametrize(
    "cut",
    [
        {"n_clusters": 1},
        {"n_clusters": 23},
        {"n_clusters": 120},
        {"n_clusters": 240, "compute_full_tree": True},
        {"n_clusters": 7, "compute_full_tree": False},
        {"n_clusters": None, "distance_threshold": 0.7},
    ],
)
def test_every_cut(X, linkage, connected, cut):
    graph = kneighbors_graph(X, 5) if connected else None
    assert_as_scikit_learn(X, linkage=linkage, connectivity=graph, **cut)


@pytest.mark.parametrize("linkage", LINKAGES[1:])
@pytest.mark.parametrize("connected", [False, True])
@pytest.mark.parametrize("metric", ["manhattan", "cosine", "precomputed"])
def test_other_metrics(X, linkage, connected, metric):
    graph = kneighbors_graph(X, 5) if connected else None
    given = pairwise_distances(X) - 1 if metric == "precomputed" else X
    assert_as_scikit_learn(given, n_clusters=5, linkage=linkage, metric=metric, connectivity=graph)


def test_a_function_is_given_all_the_rows_or_two(X):
    def of_two(a, b):
        return np.abs(a - b).sum()

    assert_as_scikit_learn(X, linkage="average", metric=pairwise_distances)
    assert_as_scikit_learn(X, linkage="average", metric=of_two, connectivity=kneighbors_graph(X, 5))
    assert_array_equal(
        *(
            AgglomerativeClustering(9, linkage="average", metric=metric).fit_predict(X)
            for metric in (of_two, "l1")
        )
    )


@pytest.mark.parametrize("linkage", LINKAGES)
def test_the_components_of_a_graph_are_joined(X, linkage):
    with pytest.warns(UserWarning, match="connected components"):
        assert_as_scikit_learn(X[:60], linkage=linkage, connectivity=kneighbors_graph(X[:60], 1))


@pytest.mark.parametrize(
    "form", [sparse.lil_array, sparse.coo_matrix, lambda G: G.toarray() > 0, lambda G: lambda X: G]
)
def test_any_form_of_graph(X, form):
    assert_as_scikit_learn(X, n_clusters=4, connectivity=form(kneighbors_graph(X, 5)))


def test_an_images_regions_are_connected(rng):
    image = np.zeros((30, 30))
    image[3:9, 3:9] = image[20:26, 20:26] = 9
    X = (image + rng.normal(0, 0.1, image.shape)).reshape(-1, 1) + 1.7e9
    labels = AgglomerativeClustering(3, connectivity=grid_to_graph(30, 30)).fit_predict(X)
    assert sorted(np.bincount(labels)) == [36, 36, 828]


def test_a_graph_may_stop_before_any_merge(X):
    model = AgglomerativeClustering(240, connectivity=kneighbors_graph(X, 5)).fit(X)
    assert model.labels_.tolist() == list(range(240))
    assert model.children_.shape == (0, 2)


def test_a_cached_hierarchy_is_cut_again(X, tmp_path, monkeypatch):
    expected = AgglomerativeClustering(6).fit_predict(X)
    model = AgglomerativeClustering(memory=str(tmp_path)).fit(X)
    monkeypatch.delattr(agglomerative, "hierarchy_of")
    assert_array_equal(model.set_params(n_clusters=6).fit_predict(X), expected)


def test_a_refit_replaces_the_state(X):
    model = AgglomerativeClustering(compute_distances=True)
    assert model.fit(pd.DataFrame(X, columns=[*"abc"])).feature_names_in_.tolist() == [*"abc"]
    model = pickle.loads(pickle.dumps(model)).set_params(compute_distances=False).fit(X)
    assert not {"distances_", "feature_names_in_"} & set(vars(model))


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"n_clusters": None}, "Exactly one"),
        ({"distance_threshold": 1}, "Exactly one"),
        ({"n_clusters": None, "distance_threshold": 1, "compute_full_tree": False}, "full_tree"),
        ({"n_clusters": 241}, "240 rows"),
        ({"metric": "cosine"}, "Euclidean"),
        ({"linkage": "single", "metric": "precomputed"}, "square"),
        ({"linkage": "single", "metric": lambda X: X}, "240 x 240"),
        ({"connectivity": np.ones((3, 3))}, "shape"),
        ({"connectivity": np.ones((240, 240)), "linkage": "single", "metric": "p"}, "precomputed"),
    ],
)
def test_errors_name_their_cause(X, settings, cause):
    with pytest.raises(ValueError, match=cause):
        AgglomerativeClustering(**settings).fit(X)
