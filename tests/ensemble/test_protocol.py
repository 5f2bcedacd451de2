"""What bagging, AdaBoost and the boosters promise alike."""

import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.base import clone, is_classifier
from sklearn.utils.estimator_checks import parametrize_with_checks

import fastml
from fastml import ensemble

SMALL = {
    "Bagging": {"n_estimators": 5},
    "AdaBoost": {"n_estimators": 5},
    "HistGradientBoosting": {"max_iter": 8, "min_samples_leaf": 2, "learning_rate": 0.3},
    "XGB": {"n_estimators": 5},
}
MODELS = [
    getattr(ensemble, family + task)(**settings, random_state=0)
    for family, settings in SMALL.items()
    for task in ("Classifier", "Regressor")
]


def name_of(model):
    return type(model).__name__


@pytest.fixture(params=MODELS, ids=name_of)
def model(request):
    return clone(request.param)


def answers(model, X):
    return model.predict_proba(X) if is_classifier(model) else model.predict(X)


def expected_failures(model):
    reason = {
        "BaggingClassifier": "Weighted rows and repeated rows give other draws.",
        "BaggingRegressor": "Weighted rows and repeated rows give other draws.",
        "AdaBoostRegressor": "Weighted rows and repeated rows give other draws.",
        "HistGradientBoostingClassifier": "min_samples_leaf counts rows, not their weights.",
        "HistGradientBoostingRegressor": "min_samples_leaf counts rows, not their weights.",
        "XGBClassifier": "With 15 rows and 30 columns many splits tie, and rounding picks one.",
    }.get(name_of(model))
    checks = [f"check_sample_weight_equivalence_on_{kind}_data" for kind in ("dense", "sparse")]
    return dict.fromkeys(checks, reason) if reason else {}


@parametrize_with_checks(MODELS, expected_failed_checks=expected_failures, xfail_strict=True)
def test_scikit_learn_check(estimator, check):
    check(estimator)


def test_any_form_of_the_input_gives_one_model(model, blobs):
    X, y = blobs
    expected = answers(clone(model).fit(X, y), X)
    X.flags.writeable = False
    for form in (
        np.asfortranarray,
        np.ndarray.tolist,
        sparse.csc_matrix,
        lambda X: X.repeat(2, axis=1)[:, ::2],
        lambda X: pd.DataFrame(X).astype("Int64"),
        lambda X: (X + 2**16).astype(np.float32),
        lambda X: X * 2.0**-40,
        pl.DataFrame,
        *(lambda X, dtype=dtype: X.astype(dtype) for dtype in (">f8", "uint8", "float16", object)),
    ):
        assert_allclose(answers(model.fit(form(X), y), form(X)), expected, atol=1e-6)


@pytest.mark.parametrize("library", [pd, pl], ids=["pandas", "polars"])
def test_categories_are_matched_by_value_and_new_ones_are_missing(model, library):
    trees = ["ash", "elm", "oak", None] * 30
    X = library.DataFrame({"tree": trees, "blank": [np.nan] * 120, "age": [1.0] * 120})
    y = [int(tree in ("ash", "oak")) for tree in trees]
    asked = ["oak", "ash", "yew", None, "elm"]
    column = pd.Categorical(asked, asked[:3] + asked[4:]) if library is pd else asked
    Q = library.DataFrame({"tree": column, "blank": [1.0] * 5, "age": [np.nan] * 5})
    found = pickle.loads(pickle.dumps(model.fit(X, y))).predict(Q)
    assert_array_equal(found.round(), [1, 1, 0, 0, 0])
    with pytest.raises(ValueError, match=r"(?s)age.*blank"):
        model.predict(X[["tree", "age", "blank"]])


def test_tiny_values_are_split_apart(model):
    X = [[2e-9], [6e-9]] * 20
    assert_array_equal(model.fit(X, [0, 1] * 20).predict(X[:2]).round(), [0, 1])


@pytest.mark.kernel
def test_threads_change_no_bit(model, rng):
    X = rng.normal(size=(12_000, 6))
    y = (X[:, 0] + X[:, 1] * X[:, 2] > rng.normal(size=len(X))) * 1
    found = []
    for threads in 1, 2, 5:
        with fastml.config_context(threads=threads):
            found.append(answers(model.fit(X, y), X))
    assert_array_equal(found[1:], [found[0]] * 2)


@pytest.mark.parametrize("model", [MODELS[2], *MODELS[4:]], ids=name_of)
def test_whole_weights_repeat_rows(model, rng):
    X, counts = rng.integers(9, size=(500, 3)), rng.integers(4, size=500)
    y = (X.sum(axis=1) + rng.normal(size=500) > 12) * 1
    model = clone(model).set_params(**{"max_depth": 2} if hasattr(model, "max_depth") else {})
    expected = answers(model.fit(X.repeat(counts, axis=0), y.repeat(counts)), X)
    assert_allclose(answers(model.fit(X, y, sample_weight=counts), X), expected, atol=1e-4)
