"""Answers stay exact on generated data with ties, offsets, extreme scales and far rows."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.spatial.distance import cdist

from fastml.cluster import KMeans
from fastml.metrics import pairwise_distances
from fastml.neighbors import NearestNeighbors

pytestmark = pytest.mark.kernel
seeded = settings(max_examples=150, derandomize=True, database=None, deadline=None)
METRICS = st.sampled_from(["euclidean", "cityblock", "chebyshev"])
CONTAINERS = st.sampled_from([np.asarray, np.asarray, sparse.csr_array])


@st.composite
def nasty_rows(draw, counts):
    """A matrix, and whether its distances are computed without rounding, so that ties are true."""
    rng = np.random.default_rng(draw(st.integers(0, 2**32)))
    shape = draw(counts), draw(st.sampled_from([1, 2, 3, 8, 17, 33, 70]))
    dtype = draw(st.sampled_from([np.float32, np.float64]))
    on_grid, has_far_rows = draw(st.booleans()), draw(st.booleans())
    X = rng.integers(3, size=shape) * 1.0 if on_grid else rng.normal(size=shape)
    if draw(st.booleans()):
        X = X[rng.integers(1 + len(X) // 8, size=len(X))]
    if has_far_rows:
        X[rng.integers(len(X), size=3)] *= draw(st.sampled_from([1e4, 1e12]))
    X += draw(st.sampled_from([0, 4096, 1.7e9]))
    exponents = [0, -30, -100, 60] + ([-400, 400] if dtype is np.float64 else [])
    return np.ldexp(X, draw(st.sampled_from(exponents))).astype(dtype), on_grid and not has_far_rows


def true_distances(Q, X, metric):
    return cdist(Q.astype(np.float64), X.astype(np.float64), metric)


@seeded
@given(nasty_rows(st.integers(30, 300) | st.just(2200)), METRICS, st.integers(1, 80), st.booleans())
def test_neighbours_are_the_nearest(settle_route, data, metric, k, indexed):
    rows, exact = data
    Q, X = rows[:20], rows[10:]
    k, model = min(k, len(X)), NearestNeighbors(metric=metric).fit(X)
    settle_route(model, indexed)
    distances, found = model.kneighbors(Q, k)
    truth = true_distances(Q, X, metric)
    assert_allclose(distances, np.sort(truth)[:, :k], 1e-13)
    assert_allclose(distances, np.take_along_axis(truth, found, axis=1), 1e-13)
    assert np.diff(np.sort(found)).all()
    if exact:
        assert_array_equal(found, truth.argsort(kind="stable")[:, :k])


@pytest.mark.filterwarnings("ignore:Number of distinct clusters")
@seeded
@given(nasty_rows(st.integers(30, 600)), st.integers(1, 30), CONTAINERS, st.booleans())
def test_labels_and_inertia_are_those_of_the_centres(data, k, container, weighted):
    X = data[0]
    weights = np.arange(len(X)) % 3 if weighted else np.ones(len(X))
    model = KMeans(k, tol=0, max_iter=20, random_state=0).fit(container(X), sample_weight=weights)
    squares = true_distances(X, model.cluster_centers_, "sqeuclidean")
    assert_allclose(squares[np.arange(len(X)), model.labels_], squares.min(axis=1), 1e-13)
    assert_array_equal(model.predict(container(X)), model.labels_)
    # The inertia comes from the clusters' means, which are rounded at the rows' magnitude.
    spacing = np.spacing(np.abs(X, dtype=np.float64).max(axis=1))
    rounding = weights @ (spacing * np.sqrt(X.shape[1] * squares.min(axis=1)))
    assert_allclose(model.inertia_, weights @ squares.min(axis=1), 1e-9, rounding)


@seeded
@given(nasty_rows(st.integers(2, 70)), METRICS, CONTAINERS, st.integers(1, 9))
def test_distances_keep_their_precision(data, metric, container, n_queries):
    X = data[0]
    found = pairwise_distances(container(X[:n_queries]), container(X), metric)
    precision = max(np.finfo(X.dtype).eps, 1e-13)
    assert_allclose(found, true_distances(X[:n_queries], X, metric), precision)
