"""The histogram boosters' parameters, early stopping and warm starts."""

import numpy as np
import pandas as pd
import pytest
import sklearn.ensemble
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.metrics import get_scorer, log_loss

from fastml.ensemble import HistGradientBoostingClassifier as Classifier
from fastml.ensemble import HistGradientBoostingRegressor as Regressor


@pytest.fixture
def table(rng):
    """Few enough values that every one has a bin, and a positive target."""
    X = rng.integers(12, size=(600, 4)).astype(float)
    y = np.exp(X[:, 0] / 6) + X[:, 1] * X[:, 2] / 40 + rng.random(600)
    X[rng.random(X.shape) < 0.05] = np.nan
    return X, y


def bands(y, count):
    return np.array(["ash", "elm", "oak"])[y.argsort().argsort() * count // len(y)]


@pytest.mark.parametrize(
    ("n_classes", "settings"),
    [
        (0, {}),
        (0, {"loss": "poisson", "l2_regularization": 3}),
        (0, {"loss": "gamma", "max_depth": 2}),
        (0, {"interaction_cst": [{0, 1}]}),
        (0, {"interaction_cst": "no_interactions"}),
        (0, {"interaction_cst": "pairwise"}),
        (2, {"class_weight": {"ash": 3, "elm": 1}}),
        (3, {"class_weight": "balanced"}),
    ],
)
def test_scores_are_scikit_learns_where_bins_lose_nothing(table, n_classes, settings):
    X, y = table
    kind, y = (Classifier, bands(y, n_classes)) if n_classes else (Regressor, y)
    common = {"max_iter": 5, "max_leaf_nodes": 4, "early_stopping": True}
    ours = kind(**common, **settings).fit(X, y, X_val=X[:99], y_val=y[:99])
    if n_classes == 2:
        # scikit-learn's keys are the classes' positions.
        settings = {"class_weight": {0: 3, 1: 1}}
    theirs = getattr(sklearn.ensemble, kind.__name__)(**common, **settings)
    theirs.fit(X, y, X_val=X[:99], y_val=y[:99])
    assert_allclose(ours.train_score_, theirs.train_score_, rtol=1e-3)
    assert_allclose(ours.validation_score_, theirs.validation_score_, rtol=1e-3)


@pytest.mark.parametrize("n_classes", [2, 3])
def test_each_stage_is_the_fit_of_that_length(table, n_classes):
    X, y = table[0], bands(table[1], n_classes)
    long, short = (Classifier(max_iter=count).fit(X, y) for count in (5, 3))
    for method in "predict", "predict_proba", "decision_function":
        stages = list(getattr(long, f"staged_{method}")(X))
        assert len(stages) == long.n_iter_ == 5
        assert_array_equal(stages[2], getattr(short, method)(X), strict=True)


@pytest.mark.parametrize("early_stopping", [False, True])
def test_a_warm_start_ends_where_an_unbroken_fit_does(table, early_stopping):
    model = Regressor(max_iter=9, early_stopping=early_stopping, max_features=0.5, subsample=0.7)
    whole = clone(model.set_params(random_state=0)).fit(*table)
    model.set_params(warm_start=True, max_iter=4).fit(*table).fit(*table)
    model.set_params(max_iter=9).fit(*table)
    assert_allclose(model.predict(table[0]), whole.predict(table[0]))
    assert_allclose(model.validation_score_, whole.validation_score_)
    with pytest.raises(ValueError, match="max_iter=3"):
        model.set_params(max_iter=3).fit(*table)


def doubled(model, X, y):
    return get_scorer("accuracy")(model, np.vstack([X, X]), np.tile(y, 2))


@pytest.mark.parametrize("scoring", ["loss", "neg_log_loss", "accuracy", None, doubled])
def test_a_fit_stops_once_its_score_has_stalled(table, scoring):
    X, y = table[0], bands(table[1], 3)
    model = Classifier(learning_rate=0.5, early_stopping=True, n_iter_no_change=3, scoring=scoring)
    history = model.fit(X[:400], y[:400], X_val=X[400:], y_val=y[400:]).validation_score_
    assert len(history) == len(model.train_score_) == model.n_iter_ + 1 < 100
    stalled = [max(history[i + 1 : i + 4]) <= history[i] + 1e-7 for i in range(len(history) - 3)]
    assert stalled.index(True) == len(stalled) - 1
    if "loss" in str(scoring):
        assert history[-1] == pytest.approx(-log_loss(y[400:], model.predict_proba(X[400:])))
    else:
        assert history[-1] == pytest.approx(model.score(X[400:], y[400:]))


@pytest.mark.parametrize(("fraction", "n_trained"), [(0.1, 9009), (10, 10_000), (None, 10_010)])
def test_many_rows_stop_early_by_themselves(rng, fraction, n_trained):
    X = rng.normal(size=(10_010, 2))
    model = Classifier(validation_fraction=fraction, scoring="accuracy", max_iter=2)
    assert model.fit(X, np.where(X[:, 0] > 0, "oak", "ash")).do_early_stopping_
    assert model._trees.n_samples[0] == n_trained
    assert len(model.validation_score_) == (3 if fraction else 0)
    assert not model.fit(X[10:], X[10:, 0] > 0).do_early_stopping_


@pytest.mark.parametrize("scoring", ["loss", "r2"])
def test_rows_held_out_in_place_score_as_a_copy_does(table, monkeypatch, scoring):
    model = Regressor(max_iter=4, early_stopping=True, scoring=scoring, random_state=0)
    copied = clone(model).fit(*table)
    monkeypatch.setattr("fastml.ensemble._boosting.hist.base._MOST_COPIED", 0)
    assert_allclose(model.fit(*table).validation_score_, copied.validation_score_)
    assert_allclose(model.train_score_, copied.train_score_)


def test_quantiles_cover_their_share(table):
    X, y = table
    for settings, share in (
        ({"loss": "quantile", "quantile": 0.8}, 0.8),
        ({"loss": "absolute_error"}, 0.5),
    ):
        found = Regressor(max_iter=40, max_depth=3, **settings).fit(X, y).predict(X)
        assert np.mean(y <= found) == pytest.approx(share, abs=0.04)


@pytest.mark.filterwarnings("ignore:The loss")
def test_a_users_loss_fits_as_the_same_named_loss_does(table):
    class Logistic:
        def __call__(self, y, score):
            miss = 1 / (1 + np.exp(y * score))
            return -np.log1p(-miss), -y * miss, miss * (1 - miss)

    X, y = table[0], bands(table[1], 2)
    ours, named = (Classifier(loss, max_iter=3).fit(X, y) for loss in (Logistic(), "log_loss"))
    assert_allclose(ours.decision_function(X), named.decision_function(X), atol=1e-5)
    assert not hasattr(ours, "predict_proba")


def test_constraints_may_name_columns(table):
    X = pd.DataFrame(table[0], columns=list("abcd")).fillna(0)
    model = Regressor(monotonic_cst={"a": -1}, interaction_cst=[["a", "b"]], max_iter=9)
    model.fit(X, table[1])
    assert (model.predict(X.assign(a=X["a"] + 1)) <= model.predict(X)).all()
    assert model.feature_importances_.sum() == pytest.approx(1)


def test_a_validation_set_turns_automatic_early_stopping_on(table):
    X, y = table
    assert not Regressor(max_iter=2).fit(X, y).do_early_stopping_
    assert len(Regressor(max_iter=2).fit(X, y, X_val=X, y_val=y).validation_score_) == 3


def test_callbacks_see_the_model_of_each_round(table, monitored):
    seen = monitored(model := Regressor(max_iter=3), "r2", *table)
    stages = [get_scorer("r2")._score_func(table[1], p) for p in model.staged_predict(table[0])]
    assert_allclose(seen["r2"].iloc[-3:].sort_values(), stages)


@pytest.mark.parametrize(
    ("model", "extra", "cause"),
    [
        (Regressor("quantile"), {}, "needs a quantile"),
        (Regressor("gamma"), {}, "strictly positive"),
        (Regressor(monotonic_cst=[1]), {}, "each of the 4"),
        (Regressor(monotonic_cst=[1, 0, 0, 0], categorical_features=[0]), {}, "Categorical"),
        (Regressor(interaction_cst=[[0, 4]]), {}, "has 4"),
        (Regressor(interaction_cst=[0, 1]), {}, "list of lists"),
        (Regressor(), {"y_val": [0]}, "X_val"),
        (Regressor(early_stopping=False), {"X_val": [[0] * 4], "y_val": [0]}, "early_stopping"),
        (Classifier(monotonic_cst=[1, 0, 0, 0]), {}, "multiclass"),
        (Classifier(), {"X_val": [[0] * 4], "y_val": [7]}, r"\[7\]"),
        (Classifier(abs), {}, "two classes"),
    ],
)
def test_mistakes_are_named(blobs, model, extra, cause):
    with pytest.raises(ValueError, match=cause):
        model.fit(*blobs, **extra)
