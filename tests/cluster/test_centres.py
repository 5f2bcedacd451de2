"""What both k-means estimators do with their centres, and with their training input."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.spatial.distance import cdist

from fastml.cluster import KMeans, MiniBatchKMeans


def model_with(centres):
    model = KMeans(1).fit(centres)
    model.cluster_centers_ = centres
    return model


@pytest.mark.kernel
@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize(("dtype", "offset"), [("f4", 0), ("f4", 4096), ("f8", 0), ("f8", 1.7e9)])
@pytest.mark.parametrize("width", [3, 40])
def test_queries_are_exact_and_ties_go_to_the_lower_centre(rng, width, dtype, offset, container):
    centres, X = ((offset + rng.integers(3, size=(n, width))).astype(dtype) for n in (37, 300))
    model, squares, weights = model_with(centres), cdist(X, centres, "sqeuclidean"), rng.random(300)
    for n in 1, 5, 300:
        Q = container(X[:n])
        assert_array_equal(model.predict(Q), squares[:n].argmin(axis=1))
        distances = np.sqrt(squares[:n]).astype(dtype)
        assert_allclose(model.transform(Q), distances, 4 * np.finfo(dtype).eps, strict=True)
        cost = weights[:n] @ squares[:n].min(axis=1)
        assert model.score(Q, sample_weight=weights[:n]) == pytest.approx(-cost, 1e-12)


@pytest.mark.kernel
@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("width", [3, 40])
def test_near_ties_that_float32_cannot_see(rng, width, container):
    centres, sides = rng.normal(size=(2, width)), rng.integers(2, size=600)
    X = centres.mean(axis=0) + 1e-11 * (sides[:, None] - 0.5) * (centres[1] - centres[0])
    assert_array_equal(model_with(centres).predict(container(X)), sides)


def test_assigned_centres_of_the_wrong_width_are_refused(blobs):
    model = KMeans(3).fit(blobs[0])
    model.cluster_centers_ = model.cluster_centers_[:, :2]
    with pytest.raises(ValueError, match="cluster_centers_ has shape"):
        model.predict(blobs[0])


@pytest.mark.parametrize("kind", [KMeans, MiniBatchKMeans])
def test_fit_predict_and_fit_transform_pass_the_weights_on(kind):
    X, weights, model = [[0], [4], [90]] * 20, [1, 1, 0] * 20, kind(2, random_state=0)
    first, second, third = model.fit_predict(X, sample_weight=weights)[:3]
    assert first != second == third
    assert sorted(model.fit_transform(X, sample_weight=weights)[2]) == [86, 90]


@pytest.mark.parametrize("kind", [KMeans, MiniBatchKMeans])
@pytest.mark.parametrize(
    ("k", "weights", "cause"),
    [
        (4, None, "n_samples=3"),
        (2, [1, 1], "3 rows"),
        (2, [1, -1, 1], "Negative"),
        (2, [1, np.nan, 1], "NaN"),
        (2, [0, 0, 0], "zero"),
        (2, [[1], [1], [1]], "one-dimensional"),
    ],
)
def test_unusable_training_input_is_named(kind, k, weights, cause):
    with pytest.raises(ValueError, match=cause):
        kind(k).fit([[0], [1], [2]], sample_weight=weights)
