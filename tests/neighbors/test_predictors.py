"""The neighbours' vote and the neighbours' mean."""

import numpy as np
import pytest
import sklearn.neighbors
from numpy.testing import assert_allclose, assert_array_equal

from fastml.neighbors import KNeighborsClassifier, KNeighborsRegressor

WEIGHTS = ["uniform", None, "distance", lambda distances: np.exp(-distances / distances.mean())]


@pytest.fixture(autouse=True)
def several_batches(monkeypatch):
    monkeypatch.setattr("fastml.neighbors._base.BATCH_SIZE", 50 * 32)


@pytest.fixture
def rows(rng):
    """Training rows, and queries of which some are training rows."""
    X = rng.normal(size=(300, 4))
    return X, np.vstack([rng.normal(size=(110, 4)), X[:10]])


@pytest.mark.parametrize("weights", WEIGHTS)
@pytest.mark.parametrize("outputs", [(), (2,)])
def test_the_classifier_is_scikit_learns(rows, rng, weights, outputs):
    (X, Q), y = rows, rng.choice([-7, 3, 10**12], (300, *outputs))
    ours, theirs = (
        kind(6, weights=weights).fit(X, y)
        for kind in (KNeighborsClassifier, sklearn.neighbors.KNeighborsClassifier)
    )
    assert_array_equal(ours.classes_, theirs.classes_)
    for queries in Q, None:
        assert_array_equal(ours.predict(queries), theirs.predict(queries), strict=True)
        assert_allclose(ours.predict_proba(queries), theirs.predict_proba(queries), strict=True)


@pytest.mark.parametrize("weights", WEIGHTS)
@pytest.mark.parametrize("outputs", [(), (1,), (3,)])
def test_the_regressor_is_scikit_learns(rows, rng, weights, outputs):
    (X, Q), y = rows, rng.normal(size=(300, *outputs))
    ours, theirs = (
        kind(6, weights=weights).fit(X, y)
        for kind in (KNeighborsRegressor, sklearn.neighbors.KNeighborsRegressor)
    )
    for queries in Q, None:
        assert_allclose(ours.predict(queries), theirs.predict(queries), 1e-10, strict=True)


@pytest.mark.parametrize("n_classes", [1, 128, 129, 257])
def test_each_row_gets_its_own_label_back_at_any_number_of_classes(rows, n_classes):
    X, y = rows[0], np.arange(300) % n_classes
    model = KNeighborsClassifier(1).fit(X, y)
    assert_array_equal(model.predict(X), y)
    assert_array_equal(model.predict_proba(X), np.eye(n_classes)[y])


def test_a_tied_vote_goes_to_the_first_class():
    assert KNeighborsClassifier(2).fit([[0], [5]], ["b", "a"]).predict([[0]]).tolist() == ["a"]


def test_rows_at_distance_zero_share_all_the_weight():
    model = KNeighborsRegressor(3, weights="distance").fit([[1], [1], [1.001]], [2, 4, 1000])
    assert model.predict([[1]]).tolist() == [3]


def test_small_integer_targets_do_not_wrap():
    model = KNeighborsRegressor(2).fit([[0], [1]], np.uint8([250, 255]))
    assert model.predict([[0]]).tolist() == [252.5]


def test_continuous_labels_are_refused():
    with pytest.raises(ValueError, match="continuous"):
        KNeighborsClassifier(1).fit([[0], [1]], [0.5, 1.5])


@pytest.mark.parametrize("kind", [KNeighborsClassifier, KNeighborsRegressor])
@pytest.mark.parametrize(
    ("weights", "cause"),
    [(np.zeros_like, "all zero"), (lambda d: d * np.nan, "or NaN"), (np.ravel, "shape")],
)
def test_unusable_weights_are_named(blobs, kind, weights, cause):
    with pytest.raises(ValueError, match=cause):
        kind(weights=weights).fit(*blobs).predict(blobs[0])
