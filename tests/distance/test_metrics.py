"""Every metric's name and parameters, in a matrix of distances and in a search."""

import numpy as np
import pytest
import sklearn.metrics
import sklearn.neighbors
from numpy.testing import assert_allclose
from scipy import sparse
from scipy.spatial.distance import cdist

from fastml._distance.metrics import METRIC
from fastml.metrics import pairwise_distances
from fastml.neighbors import NearestNeighbors

WEIGHTS = np.array([0.5, 2, 0, 1, 3])
COVARIANCE = np.eye(5) + np.outer(WEIGHTS, WEIGHTS)
BOOLEAN = ["dice", "jaccard", "rogerstanimoto", "russellrao", "sokalsneath", "yule"]
SCIPY_NAMES = {
    **dict.fromkeys(["l1", "manhattan"], "cityblock"),
    "l2": "euclidean",
    "p": "minkowski",
    "infinity": "chebyshev",
    "matching": "hamming",
    "sokalmichener": "rogerstanimoto",
}
SPARSE_CASES = [
    *[(name, {}) for name in ["euclidean", "sqeuclidean", "cityblock", "chebyshev"]],
    *[(name, {}) for name in ["cosine", "hamming"]],
    *[("minkowski", {"p": p}) for p in [0.5, 1.5, 3]],
]
CASES = [
    *SPARSE_CASES,
    *[(name, {}) for name in [*SCIPY_NAMES, *BOOLEAN, "correlation", "braycurtis", "canberra"]],
    *[("minkowski", {"p": p}) for p in [1, 40, np.inf]],
    *[("minkowski", {"p": p, "w": WEIGHTS}) for p in [1, 2, 3, 40, np.inf]],
    *[(name, {"w": WEIGHTS}) for name in ["cityblock", "chebyshev", "hamming", "canberra"]],
    *[(name, {"w": WEIGHTS}) for name in ["sqeuclidean", "correlation"]],
    ("seuclidean", {"V": WEIGHTS + 1}),
    ("mahalanobis", {"VI": COVARIANCE}),
]


def named(value):
    if isinstance(value, dict):
        return ",".join(name if np.ndim(each) else f"{name}={each}" for name, each in value.items())


def with_zeros(rng, n, width):
    X = rng.normal(size=(n, width)) * (rng.random((n, width)) < 0.6)
    X[:, 0] = rng.normal(size=n)
    return X


def assert_measures(X, Q, metric, params, expected):
    """The matrix is `expected`, and so is what both searches find."""
    close = {"rtol": 1e-11, "atol": 1e-14}
    assert_allclose(pairwise_distances(Q, X, metric, **params), expected, **close)
    model = NearestNeighbors(metric=metric, metric_params=params, p=None if "p" in params else 2)
    distances, rows = model.fit(X).kneighbors(Q)
    assert_allclose(distances, np.sort(expected)[:, :5], **close)
    assert_allclose(distances, np.take_along_axis(expected, rows, axis=1), **close)
    radius = np.median(expected) * (1 + 1e-9)
    within = model.radius_neighbors_graph(Q, radius).toarray()
    assert_allclose(within, expected <= radius)


@pytest.mark.parametrize(("metric", "params"), CASES, ids=named)
def test_a_metric_is_scipys(rng, metric, params):
    X, Q, name = with_zeros(rng, 60, 5), with_zeros(rng, 11, 5), SCIPY_NAMES.get(metric, metric)
    expected = cdist(Q != 0, X != 0, name) if name in BOOLEAN else cdist(Q, X, name, **params)
    assert_measures(X, Q, metric, params, expected)


@pytest.mark.kernel
@pytest.mark.parametrize(("metric", "params"), SPARSE_CASES, ids=named)
@pytest.mark.parametrize("width", [3, 37])
def test_dense_and_sparse_rows_of_either_precision_mix(rng, metric, params, width):
    X, Q = (with_zeros(rng, n, width).astype(np.float32) for n in (83, 13))
    expected = cdist(Q.astype(np.float64), X.astype(np.float64), metric, **params)
    for rows, queries in (X, np.float64(Q)), (np.float64(X), Q):
        assert_measures(rows, queries, metric, params, expected)
        assert_measures(rows, queries[:1], metric, params, expected[:1])
        assert_measures(rows, sparse.csr_array(queries), metric, params, expected)
        assert_measures(sparse.csr_array(rows), queries, metric, params, expected)
        assert_measures(*map(sparse.csr_array, (rows, queries)), metric, params, expected)


def test_every_name_that_scikit_learn_knows_is_accepted():
    names = set().union(*sklearn.neighbors.VALID_METRICS.values())
    assert [name for name in names if not METRIC.accepts(name)] == []


def test_haversine_is_scikit_learns(rng):
    X, Q = (rng.uniform(-1, 1, (n, 2)) * [np.pi / 2, np.pi] for n in (60, 11))
    assert_measures(X, Q, "haversine", {}, sklearn.metrics.pairwise.haversine_distances(Q, X))


@pytest.mark.kernel
@pytest.mark.parametrize("params", [{}, {"squared": True}, {"missing_values": 0}], ids=named)
def test_nan_euclidean_is_scikit_learns(rng, params):
    X, Q = with_zeros(rng, 60, 5), with_zeros(rng, 11, 5)
    if "missing_values" not in params:
        X[X == 0] = Q[Q == 0] = np.nan
    expected = sklearn.metrics.pairwise.nan_euclidean_distances(Q, X, **params)
    assert_allclose(pairwise_distances(Q, X, "nan_euclidean", **params), expected, 1e-8)
    model = NearestNeighbors(metric="nan_euclidean", metric_params=params).fit(X)
    assert_allclose(model.kneighbors(Q)[0], np.sort(expected)[:, :5], 1e-8)


def test_mahalanobis_takes_a_covariance(rng):
    X, Q = rng.normal(size=(60, 5)), rng.normal(size=(11, 5))
    expected = cdist(Q, X, "mahalanobis", VI=np.linalg.inv(COVARIANCE))
    assert_measures(X, Q, "mahalanobis", {"V": COVARIANCE}, expected)


@pytest.mark.parametrize("metric", ["seuclidean", "mahalanobis"])
def test_spreads_are_estimated_at_any_offset_and_scale(rng, metric):
    X = rng.integers(100, size=(40, 3))
    found = pairwise_distances((X + 1.7e9) * [1, 2.0**-30, 2.0**30], metric=metric)
    assert_allclose(found, sklearn.metrics.pairwise_distances(X, metric=metric), 1e-9)


@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array])
def test_a_row_of_zeros_is_at_cosine_distance_one(container):
    X, Q = container([[0.0, 0], [3, 4]]), container([[0.0, 0], [-3, -4]])
    assert_allclose(pairwise_distances(Q, X, "cosine"), [[1, 1], [1, 2]])


@pytest.mark.parametrize("scale", [1e-100, 1e100])
@pytest.mark.parametrize("p", [3, 500])
def test_a_high_power_neither_overflows_nor_vanishes(scale, p):
    found = pairwise_distances([[0, 0], [scale, scale]], metric="minkowski", p=p)
    assert_allclose(found, (1 - np.eye(2)) * scale * 2 ** (1 / p), 1e-12)


@pytest.mark.parametrize(
    ("metric", "params", "cause"),
    [
        ("euclid", {}, "'metric'"),
        ("euclidean", {"q": 1}, "no parameter 'q'"),
        ("minkowski", {"p": 0}, "'p'"),
        ("minkowski", {"w": [1, 2]}, "'w'"),
        ("minkowski", {"w": -WEIGHTS}, "negative"),
        ("seuclidean", {"V": WEIGHTS}, "above 0"),
        ("mahalanobis", {"VI": -COVARIANCE}, "positive definite"),
        ("mahalanobis", {"V": np.zeros((5, 5))}, "positive definite"),
        ("haversine", {}, "two columns"),
    ],
    ids=named,
)
def test_a_bad_metric_is_named(rng, metric, params, cause):
    with pytest.raises(ValueError, match=cause):
        pairwise_distances(rng.random((9, 5)), metric=metric, **params)


@pytest.mark.parametrize("metric", ["canberra", "correlation", "seuclidean", "nan_euclidean"])
def test_a_dense_metric_refuses_sparse_rows(metric):
    with pytest.raises(TypeError, match="sparse"):
        pairwise_distances(sparse.eye_array(3), metric=metric)
