"""What holds for every score: use in a search, and repeatable bits."""

import pickle

import numpy as np
import pytest
import sklearn.metrics
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.model_selection import cross_val_score

import fastml
from fastml import metrics
from fastml.neighbors import KNeighborsClassifier, KNeighborsRegressor

SCORERS = {
    "accuracy_score": {},
    "precision_score": {"pos_label": "a"},
    "recall_score": {"average": "macro", "pos_label": None},
    "f1_score": {"pos_label": "b"},
    "roc_auc_score": {"response_method": "predict_proba"},
    "log_loss": {"response_method": "predict_proba", "greater_is_better": False},
    "mean_squared_error": {},
    "mean_absolute_error": {},
    "r2_score": {},
}
REGRESSION = list(SCORERS)[-3:]


@pytest.mark.parametrize("name", SCORERS)
def test_a_scorer_gives_scikit_learns_folds(name, rng):
    X = rng.normal(size=(90, 2))
    model, y = KNeighborsRegressor(), rng.normal(X[:, 0])
    if name not in REGRESSION:
        model, y = KNeighborsClassifier(), np.where(y > 0, "a", "b")
    scorers = [
        metrics.make_scorer(getattr(m, name), **SCORERS[name]) for m in (metrics, sklearn.metrics)
    ]
    ours, theirs = (
        cross_val_score(model, X, y, cv=2, scoring=pickle.loads(pickle.dumps(s))) for s in scorers
    )
    assert_allclose(ours, theirs, equal_nan=False)


@pytest.mark.parametrize("name", ["confusion_matrix", "roc_auc_score", "log_loss", *REGRESSION])
def test_the_thread_count_changes_no_bit_and_inputs_are_only_read(name, rng):
    y, guess, weights = rng.integers(2, size=400_000), *rng.random((2, 400_000))
    guess = guess.round().astype(int) if name == "confusion_matrix" else guess
    for values in y, guess, weights:
        values.setflags(write=False)
    results = []
    for threads in 1, 2, 5:
        with fastml.config_context(threads=threads):
            results.append(getattr(metrics, name)(y, guess, sample_weight=weights))
    assert_array_equal(results[1:], results[:-1])
    expected = getattr(sklearn.metrics, name)(y, guess, sample_weight=weights)
    assert_allclose(results[0], expected, rtol=1e-9)
