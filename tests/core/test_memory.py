"""How much memory a call takes, and the refusal of one that cannot fit."""

import numpy as np
import pytest
from scipy import sparse
from sklearn.base import clone

from fastml._core.runtime import memory
from fastml.cluster import KMeans, MiniBatchKMeans
from fastml.metrics import pairwise_distances, silhouette_score
from fastml.neighbors import KNeighborsClassifier, NearestNeighbors

MB = 1 << 20


@pytest.mark.parametrize(("n", "width"), [(200_000, 32), (25_000, 256)])
@pytest.mark.parametrize(
    "model", [KMeans(100, max_iter=3), MiniBatchKMeans(100, max_iter=1)], ids=repr
)
def test_k_means_takes_about_one_more_copy_at_most(peak_bytes, rng, model, n, width):
    X = rng.random((n, width), np.float32)
    assert peak_bytes(lambda: clone(model).fit(X).predict(X)) < 1.25 * X.nbytes


@pytest.mark.parametrize(("route", "n", "width"), [("tree", 500_000, 6), ("rotated", 50_000, 128)])
def test_an_index_takes_about_one_more_copy_at_most(peak_bytes, settle_route, rng, route, n, width):
    X, model = rng.random((n, width)), NearestNeighbors()
    assert peak_bytes(lambda: model.fit(X)) < X.nbytes / 100

    def search():
        assert settle_route(model) == route
        model.kneighbors(X[:500])

    assert peak_bytes(search) < 1.25 * X.nbytes


@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize(
    "job",
    [
        lambda X, y: KNeighborsClassifier(metric="hamming").fit(X, y).predict(X),
        lambda X, y: NearestNeighbors(metric="cosine", radius=1e-4).fit(X).radius_neighbors(),
        silhouette_score,
    ],
    ids=["predict", "radius", "silhouette"],
)
def test_no_matrix_of_all_distances_is_made(peak_bytes, rng, job, container):
    X, y = container(rng.random((6000, 4))), np.arange(6000) % 5
    assert peak_bytes(lambda: job(X, y)) < 6000**2 * 8 / 5


@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
def test_a_matrix_of_distances_takes_little_beyond_itself(peak_bytes, rng, metric):
    X = rng.random((4000, 8), np.float32)
    assert peak_bytes(lambda: pairwise_distances(X, metric=metric)) < 4000**2 * 4 + 20 * MB


def test_sparse_input_is_never_made_dense(compute, peak_bytes, rng):
    n, width = 1500, 150_000
    X = sparse.csr_array((rng.random(n * 5), rng.integers(width, size=n * 5), np.arange(n + 1) * 5))
    assert peak_bytes(lambda: compute(X, np.arange(n) % 3)) < n * width * 8 / 10


TOO_LARGE = {
    "matrix of distances": lambda X: pairwise_distances(X),
    "neighbours for each": lambda X: NearestNeighbors().fit(X).kneighbors(X, len(X)),
    "smaller radius": lambda X: NearestNeighbors(radius=9).fit(X).radius_neighbors(),
    "every centre": lambda X: KMeans(4000, init=X, max_iter=1).fit(X).transform(X),
    "dense centres": lambda X: KMeans(9).fit(sparse.eye_array(9, 10**6)),
    "probabilities": lambda X: KNeighborsClassifier().fit(X, range(len(X))).predict_proba(X),
    "copy of X": lambda X: KMeans().fit(np.broadcast_to(X[:, :1], (4000, 4000))),
}


@pytest.mark.parametrize("cause", TOO_LARGE)
def test_a_job_that_cannot_fit_is_refused(rng, monkeypatch, cause):
    monkeypatch.setattr(memory, "available_memory", lambda: 50 * MB)
    with pytest.raises(MemoryError, match=cause):
        TOO_LARGE[cause](rng.random((4000, 2)))


def test_a_containers_limit_counts(tmp_path, monkeypatch):
    limit = tmp_path / "memory.max"
    monkeypatch.setattr(memory, "_CONTAINER_LIMITS", [str(limit)])
    limit.write_text("max\n")
    assert memory.available_memory() > 50 * MB
    limit.write_text(f"{MB}\n")
    assert memory.available_memory() == 0
