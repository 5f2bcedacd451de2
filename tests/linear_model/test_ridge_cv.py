"""RidgeCV against refits that really leave rows out, and against scikit-learn."""

import numpy as np
import pandas as pd
import pytest
import sklearn
from scipy import sparse
from sklearn import linear_model as peer
from sklearn.model_selection import GroupKFold, KFold

from fastml.linear_model import Ridge, RidgeCV

ALPHAS = [0.01, 3, 200]


@pytest.mark.parametrize("shape", [(25, 4), (12, 11), (12, 12), (10, 40)])
@pytest.mark.parametrize("kind", ["dense", "sparse", "unscaled"])
@pytest.mark.parametrize("centred", [True, False])
def test_closed_form_equals_refitting(rng, shape, kind, centred):
    X = rng.normal(1, size=shape) * (rng.random(shape) < 0.7)
    Y, weights = rng.normal(3, size=(len(X), 2)), rng.random(len(X)) + 0.1
    weights[2] = 0
    if kind == "unscaled":
        X[:, 0] *= 1e7
    model = RidgeCV(ALPHAS, fit_intercept=centred, scoring="r2", store_cv_results=True)
    model.fit(sparse.csr_array(X) if kind == "sparse" else X, Y, weights)
    for row in range(len(X)):
        others = np.where(np.arange(len(X)) == row, 0, weights)
        for alpha, found in zip(ALPHAS, model.cv_results_[row].T, strict=True):
            expected = Ridge(alpha, fit_intercept=centred).fit(X, Y, others).predict(X[[row]])[0]
            np.testing.assert_allclose(found, expected, atol=1e-5)


@pytest.mark.parametrize(
    "options",
    [
        {"store_cv_results": True},
        {"alpha_per_target": True},
        {"alpha_per_target": True, "scoring": "neg_mean_absolute_error"},
        {"cv": 3},
        {"cv": KFold(4, shuffle=True, random_state=0), "scoring": "neg_mean_squared_error"},
    ],
)
@pytest.mark.parametrize("outputs", [(), (1,), (3,)])
@pytest.mark.parametrize("weighted", [False, True])
def test_matches_scikit_learn(rng, options, outputs, weighted):
    if "alpha_per_target" in options:  # scikit-learn mishandles it for a single output
        outputs = (2,)
    X = rng.normal(size=(60, 5))
    y = X @ rng.normal(size=(5, *outputs)) + 2 * rng.normal(size=(60, *outputs))
    weights = rng.random(60) + 0.5 if weighted else None
    ours, theirs = (each(ALPHAS, **options).fit(X, y, weights) for each in (RidgeCV, peer.RidgeCV))
    for key in (key for key in vars(theirs) if key.endswith("_")):
        np.testing.assert_allclose(getattr(ours, key), getattr(theirs, key), strict=True)


def test_groups_are_routed_to_the_splitter(rng):
    X, y, groups = rng.normal(size=(40, 3)), rng.normal(size=40), np.arange(40) % 5
    with pytest.raises(ValueError, match="enable_metadata_routing"):
        RidgeCV(cv=GroupKFold(2)).fit(X, y, groups=groups)
    with sklearn.config_context(enable_metadata_routing=True):
        ours, theirs = (
            each(cv=GroupKFold(2)).fit(X, y, groups=groups) for each in (RidgeCV, peer.RidgeCV)
        )
    assert ours.best_score_ == pytest.approx(theirs.best_score_)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"alphas": [0, 1]}, "above 0"),
        ({"alphas": []}, "alphas"),
        ({"cv": 2, "store_cv_results": True}, "cv=None"),
        ({"cv": []}, "no splits"),
        ({"scoring": "nonsense"}, "scorer"),
    ],
)
def test_refusals(blobs, options, message):
    with pytest.raises(ValueError, match=message):
        RidgeCV(**options).fit(*blobs)


def test_a_scorer_without_weights(blobs):
    with pytest.warns(UserWarning, match="unweighted"):
        model = RidgeCV(scoring="neg_max_error").fit(*blobs, np.ones(120))
    assert model.best_score_ == pytest.approx(
        RidgeCV(scoring="neg_max_error").fit(*blobs).best_score_
    )


@pytest.mark.parametrize("kind", [np.array, sparse.csr_array])
@pytest.mark.parametrize("shape", [(30, 4), (10, 40), (10, 110_000)])
def test_outliers_are_left_out_exactly(rng, shape, kind):
    X, y = rng.normal(size=shape), rng.normal(size=shape[0])
    X[0, 0], X[5, 1] = 1e10, -999_999_999
    found = RidgeCV([2], store_cv_results=True).fit(kind(X), y).cv_results_[:, 0]
    for row in (0, 1, 5):
        model = Ridge(2).fit(np.delete(X, row, axis=0), np.delete(y, row))
        assert found[row] == pytest.approx((model.predict(X[[row]])[0] - y[row]) ** 2, rel=1e-4)


def test_splitters_and_scorers_see_the_frame(rng):
    class ByYear:
        def split(self, X, y, groups=None):
            yield np.flatnonzero(X["year"] < 5), np.flatnonzero(X["year"] >= 5)

        def get_n_splits(self, X, y, groups=None):
            return 1

    def scoring(model, X, y):
        return -(model.predict(X) - y).abs()[X["year"] > 6].mean()

    X = pd.DataFrame({"year": np.arange(40) % 10, "size": rng.normal(size=40)})
    ours, theirs = (
        each(cv=ByYear(), scoring=scoring).fit(X, X.sum(axis=1)) for each in (RidgeCV, peer.RidgeCV)
    )
    assert ours.best_score_ == pytest.approx(theirs.best_score_)


@pytest.mark.parametrize("centred", [False, True])
def test_a_few_penalties_and_many_give_the_same_errors(rng, centred):
    X, y, weights = rng.normal(2, size=(15, 40)), rng.normal(size=(15, 2)), rng.integers(3, size=15)
    few, many = (
        RidgeCV(alphas, fit_intercept=centred, scoring="r2", store_cv_results=True).fit(
            X, y, weights
        )
        for alphas in (ALPHAS, [*ALPHAS, 1, 2, 4])
    )
    np.testing.assert_allclose(few.cv_results_, many.cv_results_[..., :3], atol=1e-10)
