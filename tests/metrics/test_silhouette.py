"""Silhouettes, against scikit-learn's from SciPy's distances."""

import numpy as np
import pytest
import sklearn.metrics
from numpy.testing import assert_allclose
from scipy import sparse
from scipy.spatial.distance import cdist

from fastml.metrics import silhouette_samples, silhouette_score


def expected(X, labels, metric="euclidean", **params):
    distances = cdist(X, X, metric, **params)
    np.fill_diagonal(distances, 0)
    return sklearn.metrics.silhouette_samples(distances, labels, metric="precomputed")


@pytest.mark.kernel
@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize(("n", "k"), [(9, 2), (301, 200), (2500, 7)])
def test_few_or_many_clusters_in_one_block_or_several(rng, n, k, container):
    X, labels = rng.normal(size=(n, 5)), rng.integers(k, size=n)
    assert_allclose(silhouette_samples(container(X), labels), expected(X, labels), atol=1e-12)


@pytest.mark.parametrize(
    ("metric", "params"),
    [("cityblock", {}), ("cosine", {}), ("canberra", {}), ("minkowski", {"p": 3})],
)
def test_other_metrics(blobs, metric, params):
    X, y = blobs
    score = silhouette_score(X, y, metric=metric, n_jobs=2, **params)
    assert score == pytest.approx(expected(X, y, metric, **params).mean(), 1e-12)


@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array])
def test_precomputed_distances(rng, container):
    X, labels = rng.normal(size=(1600, 2)), rng.integers(4, size=1600)
    found = silhouette_samples(container(cdist(X, X)), labels, metric="precomputed")
    assert_allclose(found, expected(X, labels), atol=1e-12)


@pytest.mark.parametrize("metric", ["euclidean", "precomputed"])
def test_a_sample_is_the_one_that_scikit_learn_draws(blobs, metric):
    X, y = blobs
    X = cdist(X, X) if metric == "precomputed" else X
    options = {"metric": metric, "sample_size": 30, "random_state": 3}
    theirs = sklearn.metrics.silhouette_score(X, y, **options)
    assert silhouette_score(X, y, **options) == pytest.approx(theirs, 1e-9)


def test_identical_rows_score_zero():
    assert silhouette_samples(np.ones((4, 2)), [0, 0, 1, 1]).tolist() == [0, 0, 0, 0]


@pytest.mark.parametrize(
    ("X", "labels", "metric", "cause"),
    [
        (np.eye(3), [0, 0, 0], "euclidean", "Number of labels is 1"),
        (np.eye(3), [0, 1, 2], "euclidean", "Number of labels is 3"),
        (np.eye(3), np.eye(3), "euclidean", "one-dimensional"),
        (np.eye(3), [0, 0, 1], "precomputed", "diagonal"),
        (np.eye(3) - 1, [0, 0, 1], "precomputed", "Negative"),
        (np.zeros((3, 2)), [0, 0, 1], "precomputed", "square"),
    ],
)
def test_an_undefined_silhouette_is_named(X, labels, metric, cause):
    with pytest.raises(ValueError, match=cause):
        silhouette_score(X, labels, metric=metric)
