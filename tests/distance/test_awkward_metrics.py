"""Metrics on the inputs where a shortcut would show."""

import math

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.spatial.distance import cdist

from fastml.cluster import KMeans
from fastml.metrics import pairwise_distances
from fastml.neighbors import KNeighborsRegressor, NearestNeighbors


@pytest.mark.parametrize(
    ("metric", "params"),
    [("minkowski", {"w": [1.0]}), ("seuclidean", {"V": [1.0]}), ("mahalanobis", {"VI": [[1.0]]})],
)
def test_a_sentinel_row_spoils_no_other_distance(metric, params):
    model = NearestNeighbors(n_neighbors=2, metric=metric, metric_params=params)
    distances, rows = model.fit([[1e20], [0], [1], [5]]).kneighbors([[4.9]])
    assert_allclose(distances, [[0.1, 3.9]])
    assert_array_equal(rows, [[3, 2]])


@pytest.mark.kernel
@pytest.mark.parametrize("indexed", [False, True])
@pytest.mark.parametrize("p", [1, 2, 3])
def test_equal_gaps_tie_under_weights(settle_route, p, indexed):
    X = np.column_stack([np.arange(0.0, 600, 2), np.ones(300)])
    model = NearestNeighbors(n_neighbors=1, p=p, metric_params={"w": [0.1, 3]}).fit(X)
    assert settle_route(model, indexed) == ("tree" if indexed else "scan")
    distances, rows = model.kneighbors(X[:-1] + 1)
    assert_array_equal(rows.ravel(), np.arange(299))
    assert_allclose(distances, 3.1 ** (1 / p))


def test_mahalanobis_takes_a_pseudo_inverse(rng):
    X = rng.normal(size=(80, 30)) @ rng.normal(size=(30, 30))
    X[:, ::7] = 0
    VI = np.linalg.pinv(np.cov(X.T))
    assert_allclose(pairwise_distances(X, None, "mahalanobis", VI=VI), cdist(X, X, "mahal", VI=VI))


def test_a_query_that_overflows_the_power_is_refused():
    with pytest.raises(ValueError, match="overflows"):
        NearestNeighbors(n_neighbors=1, p=10).fit([[0.0], [1]]).kneighbors([[3e38]])


@pytest.mark.parametrize(
    "metric",
    [lambda a, b: 2 ** -int((a == b).sum()), lambda a, b: (int(a[0]) - int(b[0])) ** 2],
)
def test_python_decides_where_compiled_integers_differ(metric):
    X = np.array([[1.7e12, 1], [1.71e12, 1]])
    with pytest.warns(RuntimeWarning, match="64 bits"):
        found = pairwise_distances(X, metric=metric)
    assert_array_equal(found, [[float(metric(a, b)) for b in X] for a in X])


def test_a_domain_error_is_raised_as_in_python():
    with pytest.raises(ValueError, match=r"domain|positive"):
        pairwise_distances([[1.0], [3]], metric=lambda a, b: math.log(abs(a[0] - b[0])))


@pytest.mark.parametrize("step", [1, 100])
def test_a_large_or_strided_table_is_read_as_it_now_is(step):
    captured, passed = np.zeros((2, 500, 500))[:, ::step, ::step]

    def look_up(a, b, table):
        return captured[int(a[0]), int(b[0])] + table[0, 0]

    model = NearestNeighbors(n_neighbors=1, metric=look_up, metric_params={"table": passed})
    model.fit([[1]])
    for value in 2, 7:
        captured[0, 1] = passed[0, 0] = value
        assert model.kneighbors([[0]])[0] == 2 * value


def test_a_function_gets_sparse_matrices_and_records_with_text():
    with pytest.warns(RuntimeWarning, match="sparse"):
        found = pairwise_distances(
            sparse.csr_matrix([[1.0, 2], [3, 4]]), metric=lambda a, b: (a * b.T).sum()
        )
    assert_array_equal(found, [[5, 11], [11, 25]])
    records = pd.DataFrame({"size": [1, 4], "tree": ["ash", "elm"]})
    found = pairwise_distances(records, metric=lambda a, b: abs(a[0] - b[0]) + (a[1] != b[1]))
    assert_array_equal(found, [[0, 4], [4, 0]])


def test_infinite_weights_share_the_vote():
    model = KNeighborsRegressor(3, weights=lambda d: 1 / d**2).fit([[0], [0], [1]], [2, 4, 9])
    assert_allclose(model.predict([[0], [2]]), [3, 7])


@pytest.mark.kernel
@pytest.mark.parametrize("offset", [2000, 1.7e9])
def test_one_large_column_of_sparse_rows_costs_no_precision(rng, offset):
    X = rng.random((300, 40)) * (rng.random((300, 40)) < 0.1)
    X[:, 3] = offset + rng.integers(3, size=300)
    model = KMeans(5, init=X[:5]).fit(X)
    expected = cdist(X, model.cluster_centers_, "sqeuclidean").min(axis=1).sum()
    assert_allclose(-model.score(sparse.csr_array(X)), expected, rtol=1e-13)


@pytest.mark.kernel
@pytest.mark.parametrize("scale", [3, 50, 1e6])
def test_queries_far_outside_the_rows_are_exact(settle_route, rng, scale):
    X, Q = rng.normal(size=(2500, 40)), scale * rng.normal(size=(60, 40))
    model = NearestNeighbors().fit(X)
    settle_route(model)
    for queries in Q, Q / scale:
        assert_array_equal(model.kneighbors(queries)[1], cdist(queries, X).argsort(axis=1)[:, :5])
