"""A bag is the mean of members that saw what it says they drew."""

import joblib
import numpy as np
import pandas as pd
import polars as pl
import pytest
import sklearn
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import BaseEstimator, RegressorMixin, clone
from sklearn.compose import make_column_transformer
from sklearn.pipeline import make_pipeline

from fastml.ensemble import BaggingClassifier, BaggingRegressor, XGBRegressor
from fastml.linear_model import LogisticRegression, Ridge, SGDClassifier
from fastml.neighbors import KNeighborsClassifier, KNeighborsRegressor
from fastml.preprocessing import OneHotEncoder
from fastml.tree import DecisionTreeClassifier, DecisionTreeRegressor


@pytest.fixture
def table(rng):
    X = rng.normal(size=(150, 5))
    return X, X[:, 0] + X[:, 1] ** 2 + rng.normal(size=150) / 4


def drawn(bag):
    return zip(bag, bag.estimators_samples_, bag.estimators_features_, strict=True)


@pytest.mark.parametrize(
    "estimator", [DecisionTreeRegressor(max_depth=2), Ridge(), KNeighborsRegressor(2)], ids=type
)
@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"max_samples": 0.5, "max_features": 3, "bootstrap": False},
        {"max_samples": 200, "bootstrap_features": True},
    ],
)
def test_the_prediction_is_the_mean_of_fits_to_the_draws(table, estimator, settings):
    X, y = table
    bag = BaggingRegressor(estimator, 4, random_state=0, **settings).fit(X, y)
    again = [
        clone(estimator).fit(X[rows][:, columns], y[rows]).predict(X[:, columns])
        for _, rows, columns in drawn(bag)
    ]
    assert_allclose(bag.predict(X), np.mean(again, axis=0))
    rows = bag.estimators_samples_[0]
    assert len(rows) == {None: 150, 0.5: 75, 200: 200}[bag.max_samples]
    assert (len(set(rows)) < len(rows)) == bag.bootstrap


@pytest.mark.parametrize(
    "estimator", [None, KNeighborsClassifier(1), LogisticRegression()], ids=type
)
def test_out_of_bag_rows_are_judged_by_the_members_that_lack_them(table, estimator):
    X, y = table[0], np.where(table[1] > 1, "oak", "elm")
    y[0] = "ash"
    bag = BaggingClassifier(estimator, 25, max_features=4, oob_score=True, random_state=0).fit(X, y)
    votes, absent = np.zeros((25, 150, 3)), np.ones((25, 150, 1))
    for t, (member, rows, columns) in enumerate(drawn(bag)):
        votes[t][:, member.classes_], absent[t, rows] = member.predict_proba(X[:, columns]), 0
    expected = (votes * absent).sum(axis=0) / absent.sum(axis=0)
    assert_allclose(bag.oob_decision_function_, expected)
    assert bag.oob_score_ == np.mean(bag.classes_[expected.argmax(axis=1)] == y)
    assert_allclose(bag.predict_proba(X), votes.mean(axis=0))
    assert_allclose(np.exp(bag.predict_log_proba(X)), votes.mean(axis=0), atol=1e-12)


def test_members_without_probabilities_vote(blobs):
    bag = BaggingClassifier(SGDClassifier(tol=None, max_iter=5), 4, random_state=0).fit(*blobs)
    assert set(bag.predict_proba(blobs[0]).ravel() * 4) <= {0, 1, 2, 3, 4}
    scores = [member.decision_function(blobs[0]) for member in bag]
    assert_allclose(bag.decision_function(blobs[0]), np.mean(scores, axis=0))
    assert not hasattr(BaggingClassifier(), "decision_function")


@pytest.mark.filterwarnings("ignore:Without bootstrap")
@pytest.mark.parametrize(("bootstrap", "count"), [(True, 400), (False, 1)])
def test_rows_are_drawn_in_proportion_to_their_weights(bootstrap, count):
    bag = BaggingRegressor(
        None, 400 // count, max_samples=count, bootstrap=bootstrap, random_state=0
    )
    bag.fit([[0], [1], [2], [3]], [0, 1, 2, 3], [0, 1, 3, 0])
    shares = np.bincount(np.concatenate(bag.estimators_samples_), minlength=4) / 400
    assert_allclose(shares, [0, 0.25, 0.75, 0], rtol=0.25)


@pytest.mark.parametrize("estimator", [None, Ridge()], ids=type)
def test_a_warm_start_and_workers_change_nothing(table, estimator):
    bag = BaggingRegressor(estimator, 6, max_features=3, random_state=0)
    expected = bag.fit(*table).predict(table[0])
    bag = clone(bag).set_params(warm_start=True, n_estimators=2, n_jobs=2)
    with joblib.parallel_config("threading"):
        bag.fit(*table).set_params(n_estimators=6).fit(*table)
    assert_array_equal(bag.predict(table[0]), expected)
    with pytest.warns(UserWarning, match="Warm-start"):
        bag.fit(*table)


def test_members_may_be_removed(table):
    bag = BaggingRegressor().fit(*table)
    bag.predict(table[0])
    del bag.estimators_[1:], bag.estimators_features_[1:]
    assert_array_equal(bag.predict(table[0]), bag[0].predict(table[0]))


def test_a_frame_of_text_reaches_trees_and_pipelines(rng):
    X = pd.DataFrame({"age": rng.random(90), "tree": rng.choice(["ash", "elm", "oak"], 90)})
    y = X["tree"] == "elm"
    encoder = make_column_transformer((OneHotEncoder(), ["tree"]))
    assert (
        BaggingClassifier(make_pipeline(encoder, LogisticRegression())).fit(X, y).score(X, y) == 1
    )
    bag = BaggingClassifier(max_features=1, warm_start=True, random_state=0).fit(X, y)
    for _ in range(2):
        votes = [member.predict_proba(X.iloc[:, columns]) for member, _, columns in drawn(bag)]
        assert_allclose(bag.predict_proba(X), np.mean(votes, axis=0))
        # The new members know other categories than the old.
        bag.set_params(n_estimators=len(bag) + 5).fit(X.replace("ash", "yew"), y)


@pytest.mark.parametrize("library", [pd, pl], ids=["pandas", "polars"])
@pytest.mark.parametrize("estimator", [None, XGBRegressor(n_estimators=5)], ids=type)
def test_a_frames_column_may_be_drawn_twice(library, estimator):
    X = library.DataFrame({"tree": ["ash", "oak"] * 20, "age": [3, 9] * 20})
    bag = BaggingRegressor(estimator, 20, bootstrap_features=True, oob_score=True, random_state=0)
    assert bag.fit(X, [0, 1] * 20).oob_score_ > 0.9
    assert bag.oob_prediction_.shape == (40,)


def test_metadata_is_routed_with_its_rows():
    class Echo(RegressorMixin, BaseEstimator):
        def fit(self, X, y, ids):
            assert_array_equal(ids, X[:, 0])

        def predict(self, X, shift):
            return X[:, 0] + shift

    X = np.arange(20)[:, None]
    with sklearn.config_context(enable_metadata_routing=True):
        bag = BaggingRegressor(Echo().set_fit_request(ids=True).set_predict_request(shift=True))
        assert_allclose(bag.fit(X, X[:, 0], ids=X[:, 0]).predict(X, shift=1), X[:, 0] + 1)
    with pytest.raises(ValueError, match="enable_metadata_routing"):
        bag.predict(X, shift=1)


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"max_features": 5}, "4 columns"),
        ({"max_samples": 121, "bootstrap": False}, "120 rows"),
        ({"oob_score": True, "bootstrap": False}, "bootstrap=True"),
        ({"estimator": DecisionTreeClassifier(max_depth=0)}, "max_depth"),
    ],
)
def test_mistakes_are_named(blobs, settings, cause):
    with pytest.raises(ValueError, match=cause):
        BaggingClassifier(**settings).fit(*blobs)
