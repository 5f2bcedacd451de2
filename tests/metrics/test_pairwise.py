"""Matrices of distances. Each metric's own values are tested in tests/distance."""

import numpy as np
import pytest
import sklearn.metrics
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.spatial.distance import cdist

from fastml.metrics import pairwise_distances


@pytest.mark.kernel
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("metric", ["euclidean", "cityblock", "cosine"])
@pytest.mark.parametrize(
    ("n", "m", "width"),
    [(1, 1, 1), (5, 17, 2), (7, 1, 16), (33, 65, 17), (9, 130, 1031), (310, 9, 257)],
)
def test_shapes_that_do_not_fill_a_tile(rng, n, m, width, metric, dtype):
    X, Y = (rng.normal(size=(size, width)).astype(dtype) for size in (n, m))
    expected = cdist(np.float64(X), np.float64(Y), metric).astype(dtype)
    precision = max(np.finfo(dtype).eps, 1e-13)
    assert_allclose(pairwise_distances(X, Y, metric), expected, precision, 1e-14, strict=True)


@pytest.mark.parametrize("metric", ["euclidean", "hamming", "canberra"])
def test_a_matrix_of_several_blocks(rng, metric):
    X, Y = (rng.integers(5, size=(n, 3)).astype(np.float32) for n in (600, 2300))
    assert_allclose(pairwise_distances(X, Y, metric), cdist(X, Y, metric), 1e-6)


@pytest.mark.kernel
@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("copies", [1, 5, 6, 300])
@pytest.mark.parametrize(
    ("a", "b", "distance"),
    [(np.float32([4096, 4096]), np.float32([4096.5, 4096]), 0.5), ([1.7e9], [1.7e9 + 1], 1)],
)
def test_near_rows_far_from_the_origin(a, b, distance, copies, container):
    X, Y = (container(np.tile(row, (copies, 1))) for row in (a, b))
    assert_array_equal(pairwise_distances(X, Y), distance)


@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("metric", ["euclidean", "cityblock", "cosine"])
def test_rows_against_themselves_are_symmetric_with_a_zero_diagonal(rng, metric, container):
    found = pairwise_distances(container(rng.normal(size=(70, 45))), metric=metric)
    assert_array_equal(found, found.T)
    assert not found.diagonal().any()


@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("metric", ["euclidean", "cityblock"])
def test_sparse_rows_with_very_large_columns(rng, metric, container):
    X = rng.normal(size=(900, 60)) * (rng.random((900, 60)) < 0.1)
    X[:, 7] += 1.7e9
    X[::2, 30] += 1e4
    found = pairwise_distances(sparse.csr_array(X[:400]), container(X), metric)
    assert_allclose(found, cdist(X[:400], X, metric), 1e-13)


@pytest.mark.parametrize("types", [("f4", "f4"), ("f4", "f8"), ("u1", "u1"), ("i8", "f4")])
def test_the_dtype_is_scikit_learns(blobs, types):
    X, Y = (blobs[0].astype(dtype) for dtype in types)
    assert pairwise_distances(X, Y).dtype == sklearn.metrics.pairwise_distances(X, Y).dtype


def test_precomputed_distances_are_returned(rng):
    distances = rng.random((4, 6))
    assert_array_equal(pairwise_distances(distances, np.ones((6, 2)), "precomputed"), distances)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ({"Y": np.ones((2, 3))}, "Incompatible dimension"),
        ({"Y": [[np.nan, 0]]}, "Y contains NaN"),
        ({"Y": np.eye(2), "metric": "seuclidean"}, "'V'"),
        ({"metric": "precomputed"}, "3 columns"),
        ({"n_jobs": 0}, "n_jobs"),
    ],
)
def test_a_bad_argument_is_named(arguments, cause):
    with pytest.raises(ValueError, match=cause):
        pairwise_distances(np.ones((3, 2)), **arguments)
