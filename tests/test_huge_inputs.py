"""Arrays of more than 2^31 elements, whose last rows a 32-bit offset would miss."""

import numpy as np
import psutil
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from fastml import preprocessing
from fastml.cluster import KMeans, MiniBatchKMeans
from fastml.decomposition import PCA
from fastml.ensemble import HistGradientBoostingRegressor
from fastml.linear_model import LinearRegression, LogisticRegression
from fastml.metrics import pairwise_distances, silhouette_samples
from fastml.naive_bayes import BernoulliNB, GaussianNB
from fastml.neighbors import (
    KNeighborsClassifier,
    KNeighborsClassifierCV,
    KNeighborsRegressor,
    NearestNeighbors,
)

pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(psutil.virtual_memory().available < 12e9, reason="needs 12 GB of memory"),
]


def zeros_then_ones(width):
    """Zeros, which take no memory until written, and eight rows of ones beyond element 2^31."""
    X = np.zeros((2**31 // width + 8, width), np.float32)
    X[-8:] = 1
    return X, X[:, 0].astype(np.int8)


@pytest.mark.parametrize("width", [32, 1024])
def test_k_means(width):
    X, y = zeros_then_ones(width)
    start = np.outer([0.25, 0.75], np.ones(width))
    model = KMeans(2, init=start).fit(X)
    assert_array_equal(model.labels_, y)
    assert_array_equal(model.cluster_centers_, X[[0, -1]])
    model = MiniBatchKMeans(2, init=start, reassignment_ratio=0).partial_fit(X)
    assert_array_equal(model.cluster_centers_, X[[0, -1]])


def test_k_means_plus_plus_finds_the_last_rows():
    X, _ = zeros_then_ones(1024)
    assert sorted(KMeans(2, random_state=0).fit(X).cluster_centers_[:, 0]) == [0, 1]


@pytest.mark.parametrize("indexed", [False, True])
def test_neighbours(settle_route, indexed):
    X, _ = zeros_then_ones(1024)
    model = NearestNeighbors(n_neighbors=9).fit(X)
    settle_route(model, indexed)
    distances, rows = model.kneighbors(X[-1:])
    assert rows.tolist() == [[*range(len(X) - 8, len(X)), 0]]
    assert distances.tolist() == [[0] * 8 + [32]]


def test_predictors():
    X, y = zeros_then_ones(1024)
    split = [(np.arange(-16, -2), np.arange(-2, 1))]
    for model in KNeighborsClassifier(), KNeighborsRegressor(), KNeighborsClassifierCV(3, cv=split):
        assert model.fit(X, y).predict(X[[0, -1]]).tolist() == [0, 1]


def test_distances_from_a_huge_input():
    X, y = zeros_then_ones(1024)
    assert_array_equal(pairwise_distances(X, X[:1]).ravel(), 32 * y)
    assert_array_equal(pairwise_distances(X[:1], X).ravel(), 32 * y)


def test_a_huge_matrix_of_distances_and_its_silhouettes():
    points = np.arange(46_400, dtype=np.float32)
    distances = pairwise_distances(points[:, None])
    assert_array_equal(distances[-1], points[::-1])
    last = silhouette_samples(distances, points >= len(points) - 2, metric="precomputed")[-1]
    assert_allclose(last, 1 - 1 / distances[-1, :-2].mean(dtype=np.float64))


def test_pca_and_naive_bayes():
    X, y = zeros_then_ones(64)
    assert_allclose(PCA(1).fit_transform(X)[-1], 8, 1e-5)
    for model in GaussianNB(), BernoulliNB():
        assert_array_equal(model.fit(X, y).predict(X), y)


@pytest.mark.parametrize(
    "kind", ["StandardScaler", "MinMaxScaler", "MaxAbsScaler", "MeanNormalizer"]
)
def test_scalers(kind):
    X, y = zeros_then_ones(1024)
    expected = getattr(preprocessing, kind)().fit_transform(y[:, None].astype(np.float64))
    assert_allclose(getattr(preprocessing, kind)().fit_transform(X)[:, -1:], expected, 1e-6)


def test_linear_models():
    X, y = zeros_then_ones(32)
    assert_allclose(LinearRegression().fit(X, y).predict(X)[-9:], y[-9:], atol=1e-6)
    assert_array_equal(LogisticRegression().fit(X, y).predict(X), y)


def test_boosting():
    """The bins come from a sample of rows, so the ones must be more than a few."""
    X = np.zeros((2**31 // 1024 + 1000, 1024), np.float32)
    X[-1000:] = 1
    model = HistGradientBoostingRegressor(learning_rate=1, max_iter=1, early_stopping=False)
    assert_allclose(model.fit(X, X[:, 0]).predict(X), X[:, 0], atol=1e-6)
