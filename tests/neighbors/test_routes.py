"""Every way of searching finds the exact neighbours, the lower index first among equals."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.spatial.distance import cdist

from fastml.neighbors import NearestNeighbors

pytestmark = pytest.mark.kernel

# The route, and the metric and shape of data that lead to it.
ROUTES = [
    ("scan", "euclidean", 700, 5),
    ("scan", "euclidean", 700, 71),
    ("scan", "cityblock", 700, 19),
    ("sparse", "euclidean", 700, 19),
    ("sparse", "chebyshev", 700, 19),
    ("tree", "euclidean", 2100, 3),
    ("tree", "cityblock", 2100, 5),
    ("tree", "chebyshev", 2100, 2),
    ("screen", "euclidean", 2001, 71),
    ("rotated", "euclidean", 2601, 71),
]
# These metrics round even on whole numbers, so SciPy cannot say which of their distances tie.
MORE_ROUTES = [
    *ROUTES,
    ("tree", "minkowski", 2100, 3),
    ("scan", "cosine", 700, 71),
    ("screen", "cosine", 2001, 71),
    ("rotated", "cosine", 2601, 71),
]
SCANS = "scan", "sparse"


@pytest.fixture
def search_by(settle_route):
    def fit(route, X, **params):
        model = NearestNeighbors(**params).fit(sparse.csr_array(X) if route == "sparse" else X)
        taken = settle_route(model, indexed=route != "scan")
        assert taken == ("scan" if route == "sparse" else route)
        return model

    return fit


def assert_nearest(found, distances, rtol=1e-14, atol=0):
    expected = distances.argsort(axis=1, kind="stable")[:, : found[1].shape[1]]
    assert_array_equal(found[1], expected)
    assert_allclose(found[0], np.take_along_axis(distances, expected, axis=1), rtol, atol)


def with_falling_variance(rng, n, width):
    return rng.normal(size=(n, width)) / (1 + np.arange(width))


@pytest.mark.parametrize(("route", "metric", "n", "width"), ROUTES)
@pytest.mark.parametrize(("dtype", "offset"), [("f4", 0), ("f4", 4096), ("f8", 1.7e9)])
def test_ties_go_to_the_lower_index(search_by, rng, route, metric, n, width, dtype, offset):
    X, Q = ((offset + rng.integers(4, size=(size, width)) / 2).astype(dtype) for size in (n, 45))
    model, distances = search_by(route, X, metric=metric), cdist(Q, X, metric)
    for k in 1, 7, 64, 65, n:
        assert_nearest(model.kneighbors(Q, k), distances)
    assert_nearest(model.kneighbors(Q[:1]), distances[:1])


@pytest.mark.parametrize(("route", "kinds"), [("screen", 1), ("screen", 40), ("rotated", 600)])
def test_copies_are_found_in_order_of_index(search_by, rng, route, kinds):
    picks = rng.integers(kinds, size=2601) * rng.integers(2, size=2601)
    X = rng.integers(4, size=(kinds, 71)).astype(np.float32)[picks]
    model, distances = search_by(route, X), cdist(X[:60], X)
    found = model.radius_neighbors(X[:60], 11, return_distance=False)
    assert_array_equal(np.concatenate(found), np.nonzero(distances <= 11)[1])
    for k in 3, 70:
        assert_nearest(model.kneighbors(X[:60], k), distances)
    np.fill_diagonal(distances, np.inf)
    assert_nearest([part[:60] for part in model.kneighbors()], distances)


@pytest.mark.parametrize(("route", "metric", "n", "width"), ROUTES)
def test_the_radius_includes_its_boundary(search_by, rng, route, metric, n, width):
    X, Q = (rng.integers(4, size=(size, width)) for size in (n, 140))
    model, distances = search_by(route, X, metric=metric), cdist(Q, X, metric)
    few, most = np.quantile(distances, [0.02, 0.7], method="lower")
    for radius in 0, few, np.nextafter(few, 0), most:
        found, rows = model.radius_neighbors(Q, radius)
        assert [len(each) for each in rows] == (distances <= radius).sum(axis=1).tolist()
        assert_array_equal(np.concatenate(rows), np.nonzero(distances <= radius)[1])
        assert_allclose(np.concatenate(found), distances[distances <= radius], 1e-14)
    ranked = model.radius_neighbors(Q, most, sort_results=True)[1]
    for rows, all_rows in zip(ranked, distances.argsort(axis=1, kind="stable"), strict=True):
        assert rows.tolist() == all_rows[: len(rows)].tolist()


@pytest.mark.parametrize(("route", "metric", "n", "width"), ROUTES)
def test_a_training_row_finds_its_copies_but_not_itself(search_by, rng, route, metric, n, width):
    X = rng.integers(9, size=(n // 4, width))[rng.integers(n // 4, size=n)]
    model, sample = search_by(route, X, metric=metric), np.arange(0, n, 13)
    distances = cdist(X[sample], X, metric)
    distances[np.arange(len(sample)), sample] = np.inf
    assert_nearest([found[sample] for found in model.kneighbors()], distances)
    copies = model.radius_neighbors(radius=0, return_distance=False)[sample]
    assert_array_equal(np.concatenate(copies), np.nonzero(distances == 0)[1])


@pytest.mark.parametrize(
    ("route", "metric", "n", "width"), [*MORE_ROUTES, ("rotated", "euclidean", 2601, 301)]
)
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_real_values_with_far_rows_and_far_queries(search_by, rng, route, metric, n, width, dtype):
    X, Q = with_falling_variance(rng, n, width).astype(dtype), with_falling_variance(rng, 70, width)
    X[::211] *= 1e4
    Q[::9] *= 1e3
    params = {"p": 3} if metric == "minkowski" else {}
    found = search_by(route, X, metric=metric, **params).kneighbors(Q, 9)
    assert_nearest(found, cdist(Q, X, metric, **params), 1e-12, atol=1e-14)


@pytest.mark.parametrize(
    ("route", "metric", "n", "width"), [case for case in MORE_ROUTES if case[0] not in SCANS]
)
def test_an_index_gives_the_bits_of_a_scan(search_by, rng, route, metric, n, width):
    # Tenths are rounded, so which of these distances tie depends on the order of the sums.
    X, Q = (rng.integers(4, size=(size, width)) / 10 for size in (n, 50))
    X[::500] = Q[-1] = 0
    indexed, plain = (search_by(each, X, metric=metric, p=3) for each in (route, "scan"))
    assert_array_equal(indexed.kneighbors(Q, 20), plain.kneighbors(Q, 20))
    assert_array_equal(indexed.kneighbors(Q[:1], 20), plain.kneighbors(Q[:1], 20))


@pytest.mark.parametrize("route", ["scan", "sparse", "tree"])
def test_rows_on_either_side_of_the_query_tie(search_by, route):
    distances, rows = search_by(route, [[-2], [2], [2], [9]]).kneighbors([[0]], 2)
    assert (distances.tolist(), rows.tolist()) == ([[2, 2]], [[0, 1]])


@pytest.mark.parametrize(("route", "padding"), [("scan", 0), ("tree", 0), ("screen", 69)])
def test_one_row_among_50_000_copies(search_by, route, padding):
    X = np.pad(np.vstack([np.full((50_000, 2), 3), [6, 7]]), [(0, 0), (0, padding)])
    distances, rows = search_by(route, X).kneighbors(X[-1:], 2)
    assert (distances.tolist(), rows.tolist()) == ([[0, 5]], [[50_000, 0]])


def test_a_large_batch_of_queries_comes_back_in_its_own_order(search_by, rng):
    X, Q = rng.random((40_000, 2)), rng.random((3000, 2))
    found = search_by("tree", X).kneighbors(Q)
    assert_nearest([part[::100] for part in found], cdist(Q[::100], X))
