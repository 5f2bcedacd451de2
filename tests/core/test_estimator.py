"""What every estimator shares: parameter rules, all-or-nothing fits and saved state."""

import copy
import pickle

import joblib
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal, assert_equal
from sklearn.base import BaseEstimator, clone
from sklearn.exceptions import NotFittedError

from fastml._core.state import STATE_VERSION
from fastml.cluster import KMeans, MiniBatchKMeans
from fastml.neighbors import KNeighborsClassifier, NearestNeighbors
from fastml.preprocessing import MinMaxScaler, StandardScaler


@pytest.mark.parametrize(
    "model",
    [
        KMeans(0),
        KMeans(n_init=0),
        KMeans(max_iter=0),
        KMeans(tol=np.inf),
        MiniBatchKMeans(batch_size=0),
        NearestNeighbors(n_neighbors=0),
        NearestNeighbors(p=0),
        NearestNeighbors(n_jobs=0),
    ],
    ids=repr,
)
def test_a_value_just_out_of_range_is_refused(model, blobs):
    with pytest.raises(ValueError, match=f"parameter of {type(model).__name__} must be"):
        model.fit(blobs[0])


def test_numpy_integers_are_parameters_too(estimator, answers, blobs):
    small = {
        name: np.uint8(v)
        for name, v in estimator.get_params().items()
        if type(v) is int and 0 <= v < 256
    }
    found = answers(clone(estimator).set_params(**small).fit(*blobs), blobs[0])
    assert_equal(found, answers(estimator.fit(*blobs), blobs[0]))


def test_a_failed_fit_leaves_no_model_or_the_earlier_one(estimator, answers, blobs):
    X, y = blobs
    spoilt = pd.DataFrame(np.where(X, X, np.nan)[:, :2], columns=["a", "b"])
    with pytest.raises(ValueError, match="NaN"):
        estimator.fit(spoilt, y)
    with pytest.raises(NotFittedError):
        answers(estimator, X)
    before = answers(estimator.fit(X, y), X)
    with pytest.raises(ValueError, match="NaN"):
        estimator.fit(spoilt, y)
    assert_equal(answers(estimator, X), before)


def test_bad_labels_do_not_replace_the_rows(blobs):
    X, y = blobs
    model = KNeighborsClassifier().fit(X, y)
    with pytest.raises(ValueError, match="continuous"):
        model.fit(X[::-1], y + 0.5)
    assert_array_equal(model.predict(X), y)


def interrupt(*_):
    raise KeyboardInterrupt


@pytest.mark.parametrize(
    ("kind", "method", "last_step"),
    [
        (KMeans, "fit", "fastml._core.runtime.progress.Iterations.finish_run"),
        (MiniBatchKMeans, "fit", "fastml._core.runtime.progress.Iterations.finish_run"),
        (MiniBatchKMeans, "partial_fit", "fastml.cluster.MiniBatchKMeans._publish"),
    ],
)
def test_an_interrupted_fit_changes_nothing(blobs, monkeypatch, kind, method, last_step):
    model, X = kind(3, random_state=0).fit(blobs[0]), blobs[0] + 1
    before = copy.deepcopy(vars(model))
    monkeypatch.setattr(last_step, interrupt)
    with pytest.raises(KeyboardInterrupt):
        getattr(model, method)(X)
    assert_equal(vars(model), before)
    assert_array_equal(X, blobs[0] + 1)


def test_a_second_fit_forgets_the_first(estimator, answers, blobs):
    X, y = blobs
    estimator.fit(pd.DataFrame(X[:60, :2], columns=["a", "b"]), y[:60] + 7).fit(X, y)
    assert not hasattr(estimator, "feature_names_in_")
    assert_equal(answers(estimator, X), answers(clone(estimator).fit(X, y), X))


def test_a_saved_model_answers_the_same_and_a_clone_is_unfitted(
    estimator, answers, blobs, tmp_path
):
    X, y = blobs
    expected = answers(estimator.fit(X, y), X)
    joblib.dump(estimator, tmp_path / "model")
    assert_equal(answers(pickle.loads(pickle.dumps(estimator)), X), expected)
    assert_equal(answers(joblib.load(tmp_path / "model", mmap_mode="r"), X), expected)
    with pytest.raises(NotFittedError):
        answers(clone(estimator), X)


def test_an_index_is_left_out_of_the_saved_state(rng, settle_route):
    model = NearestNeighbors().fit(X := rng.random((5000, 3)))
    assert settle_route(model) == "tree"
    assert len(pickle.dumps(model)) < X.nbytes + 2000


def test_a_model_from_a_newer_version_is_refused(estimator, blobs, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr("fastml._core.state.STATE_VERSION", STATE_VERSION + 1)
        saved = pickle.dumps(estimator.fit(*blobs))
    with pytest.raises(ValueError, match="Upgrade fastml"):
        pickle.loads(saved)


@pytest.mark.parametrize("library", ["pandas", "polars"])
def test_text_is_refused_with_its_columns_and_the_cure(library):
    X = pytest.importorskip(library).DataFrame({"size": [1, 2], "tree": ["ash", "elm"]})
    with pytest.raises(ValueError, match=r"text in the columns \['tree'\].*OneHotEncoder"):
        KMeans(1).fit(X)


def test_a_quick_clone_keeps_what_scikit_learns_does():
    plain = StandardScaler(with_mean=False)
    assert vars(clone(plain)) == vars(clone(plain)) == BaseEstimator.get_params(plain)
    assert hasattr(clone(plain.set_output(transform="pandas")).fit_transform([[1]]), "iloc")
    assert clone(MinMaxScaler(ends := [0, 2])).feature_range is not ends


def test_a_column_may_be_named_by_a_missing_value():
    X = pd.get_dummies(pd.Series([0, 1, None], dtype="Int64"), dummy_na=True)
    assert_array_equal(MinMaxScaler().fit(X).transform(X), np.eye(3))
