"""DBSCAN against scikit-learn's, on each of its routes."""

import numpy as np
import pytest
import sklearn.cluster
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_array_equal
from scipy import sparse
from scipy.spatial.distance import cdist
from sklearn.metrics.pairwise import nan_euclidean_distances
from sklearn.neighbors import kneighbors_graph, radius_neighbors_graph

import fastml
from fastml.cluster import DBSCAN, _density


@pytest.fixture(params=["tree", "searches"])
def route(request, monkeypatch):
    if request.param == "tree":
        monkeypatch.setattr(_density, "_ALWAYS_TREE_WIDTH", 1000)
    else:
        monkeypatch.setattr(_density, "_ball", lambda *_: None)
        monkeypatch.setattr(_density, "_BATCH_SIZE", 1 << 14)
        monkeypatch.setattr(_density, "_FIRST_ROOM", 16)
        monkeypatch.setattr(_density, "_GROWTH", 12)


def assert_as_scikit_learn(X, weights=None, **params):
    ours = DBSCAN(**params).fit(X, sample_weight=weights)
    theirs = sklearn.cluster.DBSCAN(**params).fit(X, sample_weight=weights)
    assert_array_equal(ours.core_sample_indices_, theirs.core_sample_indices_)
    assert_array_equal(ours.labels_, theirs.labels_)
    assert ours.components_.shape == theirs.components_.shape
    assert (ours.components_ != theirs.components_).sum() == 0
    return ours


def radius_of(X, share, *metric, **params):
    """A radius within which about this share of the pairs lie, and which is no pair's distance."""
    return 1.0001 * np.quantile(cdist(X[:100], X[100:], *metric, **params), share)


@pytest.mark.kernel
@pytest.mark.parametrize(("width", "dtype"), [(1, "d"), (2, "f"), (5, "d"), (19, "f")])
@pytest.mark.parametrize(("share", "least"), [(0.001, 1), (0.003, 6), (0.1, 170)])
def test_cores_and_labels_are_scikit_learns(route, mixture, width, dtype, share, least):
    X = mixture(1500, width, 6, gap=3).astype(dtype)
    assert_as_scikit_learn(X, eps=radius_of(X, share), min_samples=least)


@pytest.mark.parametrize("choices", [[1], [0.25, 1, 3], [-1, 1, 2]])
@pytest.mark.parametrize("least", [4, 9, 14])
def test_clusters_that_barely_touch(route, rng, choices, least):
    X, weights = rng.random((1200, 2)) ** 2, rng.choice(choices, 1200)
    assert_as_scikit_learn(X, weights, eps=0.045, min_samples=least)


@pytest.mark.parametrize("width", [12, 70])
@pytest.mark.parametrize("share", [0.002, 0.15])
def test_wide_rows_on_the_route_that_they_choose(mixture, width, share):
    X = mixture(1200, width, 5, gap=2)
    assert_as_scikit_learn(X, eps=radius_of(X, share))


@pytest.mark.parametrize("metric", ["cityblock", "chebyshev", "cosine", "canberra", "minkowski"])
def test_metrics(route, mixture, metric):
    X, params = mixture(500, 3, 5, gap=3), {"p": 3} if metric == "minkowski" else {}
    assert_as_scikit_learn(X, eps=radius_of(X, 0.01, metric, **params), metric=metric, **params)


def test_metric_parameters_places_on_a_sphere_and_functions(rng):
    X = rng.uniform(-1, 1, (150, 2))
    assert_as_scikit_learn(X, eps=0.17, metric="haversine")
    assert_as_scikit_learn(X, eps=0.17, metric="mahalanobis", metric_params={"VI": np.diag([1, 2])})
    assert_as_scikit_learn(X, eps=0.03, metric=lambda a, b: abs(a[0] - b[0]))


def test_rows_of_zeros_and_missing_values(rng):
    X = [[0, 0], [1, 1], [3, 3], [0, 0], [1, 0]]
    assert DBSCAN(1e-20, min_samples=2, metric="cosine").fit_predict(X[1:3]).tolist() == [0, 0]
    assert DBSCAN(0.1, min_samples=1, metric="cosine").fit_predict(X).tolist() == [0, 1, 1, 2, 3]
    X = rng.random((200, 4))
    X[::3, 0] = np.nan
    theirs = sklearn.cluster.DBSCAN(0.25, metric="precomputed").fit(nan_euclidean_distances(X))
    assert_array_equal(DBSCAN(0.25, metric="nan_euclidean").fit_predict(X), theirs.labels_)


def test_sparse_rows(rng):
    X = sparse.csr_matrix(rng.poisson(0.3, (400, 9)).astype(float))
    assert sparse.issparse(assert_as_scikit_learn(X, eps=1.1, min_samples=9).components_)


@settings(max_examples=60, deadline=None, derandomize=True, database=None)
@given(st.integers(0, 999), st.integers(1, 600), st.integers(1, 30), st.integers(1, 25))
def test_grids_with_copies_and_distances_of_exactly_eps(seed, n, side, least):
    rng = np.random.default_rng(seed)
    X = (side * rng.random((n, 2)) ** 3).astype(int)
    weights = [None, rng.integers(1, 4, n), rng.choice([-1, 0.5, 2], n)][seed % 3]
    assert_as_scikit_learn(X, weights, eps=1 + seed % 2, min_samples=least, algorithm="kd_tree")


def test_weights_repeat_rows_and_zero_removes_them(route, rng):
    X, weights = (40 * rng.random((900, 2)) ** 3).astype(int), rng.integers(3, size=900)
    model = DBSCAN(1, min_samples=4)
    repeated = model.fit_predict(X.repeat(weights, axis=0))
    assert_array_equal(model.fit_predict(X, sample_weight=weights).repeat(weights), repeated)
    bridge = model.fit([[0], [1], [2]], sample_weight=[4, 0, 4])
    assert (bridge.labels_.tolist(), bridge.core_sample_indices_.tolist()) == ([0, 0, 1], [0, 2])


GRAPHS = {
    "dense": lambda X: cdist(X, X),
    "float32": lambda X: cdist(X, X).astype(np.float32),
    "radius": lambda X: radius_neighbors_graph(X, 0.6, mode="distance"),
    "diagonal": lambda X: radius_neighbors_graph(X, 0.6, mode="distance", include_self=True),
    "one_way": lambda X: kneighbors_graph(X, 4, mode="distance"),
}


@pytest.mark.filterwarnings("ignore:Precomputed sparse input")
@pytest.mark.parametrize("graph", GRAPHS)
def test_precomputed_distances(mixture, rng, graph):
    distances = GRAPHS[graph](mixture(400, 2, 4, gap=3))
    for weights in None, rng.integers(1, 3, 400):
        assert_as_scikit_learn(distances, weights, eps=0.4, metric="precomputed")


def test_one_row_no_cores_and_an_infinite_radius(route):
    assert DBSCAN(min_samples=1).fit_predict([[3]]).tolist() == [0]
    assert assert_as_scikit_learn([[0], [9]]).components_.shape == (0, 1)
    assert not DBSCAN(np.inf).fit_predict(np.arange(300)[:, None]).any()


@pytest.mark.parametrize(("dtype", "offset"), [(np.float64, 1.7e9), (np.float32, 2.0**16)])
def test_an_offset_changes_nothing(route, blobs, dtype, offset):
    X, model = blobs[0], DBSCAN(6, min_samples=3)
    assert_array_equal(model.fit_predict((X + offset).astype(dtype)), model.fit_predict(X))


def test_any_thread_count_gives_the_same_labels(route, rng):
    X, found = rng.random((6000, 2)), []
    for threads in 1, 2, 5:
        with fastml.config_context(threads=threads):
            found.append(DBSCAN(0.016).fit_predict(X))
    assert found[0].max() > 20
    assert_array_equal(found[1:], [found[0]] * 2)


def test_memory_does_not_grow_with_the_neighbours(route, rng, peak_bytes):
    X = rng.random((2500, 3))
    assert peak_bytes(lambda: DBSCAN(2).fit(X)) < 1000 * len(X)


def test_many_copies_and_a_long_chain():
    copies = DBSCAN().fit_predict(np.vstack([np.full((50_000, 2), 3), [6, 7]]))
    assert np.bincount(copies + 1).tolist() == [1, 50_000]
    assert not DBSCAN(1, min_samples=3).fit_predict(np.arange(70_000)[:, None]).any()
