"""On real images, the neighbours are those of a float64 brute-force search."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from fastml.neighbors import NearestNeighbors


@pytest.mark.parametrize("step", [50, pytest.param(1, marks=pytest.mark.slow)])
def test_five_neighbours_are_exact(data_file, settle_route, step):
    with np.load(data_file("fashion_mnist.npz")) as images:
        X, Q = images["X_train"], images["X_test"][::step]
    model = NearestNeighbors().fit(X)
    assert settle_route(model) == "rotated"
    distances, rows = model.kneighbors(Q)

    # Sums of products of bytes are exact in float64, and so is a key with the row's number in it.
    X, Q, n = X.astype(np.float64), Q.astype(np.float64), len(X)
    norms = np.einsum("ij,ij->i", X, X)
    for part in np.array_split(np.arange(len(Q)), len(Q) // 100):
        squares = (Q[part] ** 2).sum(axis=1, keepdims=True) + norms - 2 * Q[part] @ X.T
        keys = np.sort(np.partition(squares * n + np.arange(n), 5)[:, :5])
        assert_array_equal(rows[part], keys % n)
        assert_array_equal(distances[part], np.sqrt(keys // n))
