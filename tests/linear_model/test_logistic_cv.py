"""LogisticRegressionCV against scikit-learn's, and both estimators against its protocol."""

import warnings

import numpy as np
import pytest
import sklearn
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn import linear_model
from sklearn.datasets import make_classification
from sklearn.model_selection import GroupKFold, KFold
from sklearn.utils.estimator_checks import parametrize_with_checks

from fastml._core.routing import SINCE_1_10
from fastml.linear_model import LogisticRegression, LogisticRegressionCV

# scikit-learn 1.10 has other defaults, and cannot leave out the ratios.
COMMON = {"use_legacy_attributes": True, "l1_ratios": [0.0]} if SINCE_1_10 else {}


def problem(k):
    X, y = make_classification(120, 5, n_informative=3, n_classes=k, random_state=0)
    return X, np.array(["ash", "elm", "oak"])[y] if k > 2 else y


def fit_theirs(options, *data, **params):
    with warnings.catch_warnings(action="ignore", category=FutureWarning):
        return linear_model.LogisticRegressionCV(**options).fit(*data, **params)


def assert_same(ours, theirs):
    if isinstance(theirs, dict):
        assert list(ours) == list(theirs)
        ours, theirs = list(ours.values()), list(theirs.values())
    assert np.shape(ours) == np.shape(theirs)
    if np.asarray(theirs).dtype.kind == "O":
        assert_array_equal(ours, theirs)
    else:
        assert_allclose(ours, theirs, atol=1e-4)


@pytest.mark.parametrize("k", [2, 3])
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"use_legacy_attributes": False, "scoring": "neg_brier_score", "fit_intercept": False},
        {"refit": False, "scoring": "balanced_accuracy", "class_weight": "balanced"},
        {"l1_ratios": [0.0, 0.5], "solver": "saga", "scoring": "neg_log_loss"},
        {"l1_ratios": np.r_[0.1, 0.6], "solver": "saga", "refit": False, "scoring": "neg_log_loss",
         "use_legacy_attributes": False},
    ],
)  # fmt: skip
def test_every_attribute_is_scikit_learns(k, options, rng):
    (X, y), weights = problem(k), rng.uniform(0.5, 2, 120)
    options = COMMON | options | {"Cs": [0.1, 0.3, 3], "cv": 4, "tol": 1e-9, "max_iter": 10_000}
    ours = LogisticRegressionCV(**options).fit(X, y, weights)
    theirs = fit_theirs(options | {"random_state": 0}, X, y, weights)
    for name in [
        "Cs_",
        "C_",
        "l1_ratios_",
        "l1_ratio_",
        "scores_",
        "coefs_paths_",
        "coef_",
        "intercept_",
    ]:
        assert_same(getattr(ours, name), getattr(theirs, name))
    assert ours.n_iter_.shape == theirs.n_iter_.shape
    with warnings.catch_warnings(action="ignore", category=FutureWarning):
        assert_same(ours.score(X, y), theirs.score(X, y))


@pytest.mark.parametrize("refit", [True, False])
@pytest.mark.parametrize(("alphas", "Cs"), [(3, 3), ([8, 2, 0], [0.125, 0.5, np.inf])])
def test_alphas_are_the_inverses_of_Cs_and_bring_the_new_attributes(alphas, Cs, refit):
    options = {"cv": 3, "refit": refit, "scoring": "neg_log_loss", "tol": 1e-9, "max_iter": 10_000}
    ours = LogisticRegressionCV(alphas=alphas, **options).fit(*problem(3))
    older = LogisticRegressionCV(Cs=Cs, use_legacy_attributes=False, **options).fit(*problem(3))
    assert_allclose(ours.alphas_, 1 / older.Cs_)
    others = [older]
    if SINCE_1_10:
        others.append(linear_model.LogisticRegressionCV(alphas=alphas, **options).fit(*problem(3)))
    for other in others:
        for name in "alphas_", "alpha_", "scores_", "coef_":
            assert_same(getattr(ours, name), getattr(other, name))


def test_groups_are_routed_to_the_splitter():
    (X, y), groups = problem(2), np.arange(120) % 7
    options = COMMON | {"Cs": 3, "cv": GroupKFold(3), "tol": 1e-9}
    with pytest.raises(ValueError, match="enable_metadata_routing"):
        LogisticRegressionCV(**options).fit(X, y, groups=groups)
    with sklearn.config_context(enable_metadata_routing=True):
        ours = LogisticRegressionCV(**options).fit(sparse.csr_array(X), y, groups=groups)
        assert_same(ours.scores_, fit_theirs(options, X, y, groups=groups).scores_)


def test_a_fold_may_lack_a_class():
    X, y = problem(3)
    model = LogisticRegressionCV(cv=KFold(3), scoring="neg_log_loss", use_legacy_attributes=False)
    assert np.isfinite(model.fit(X[y.argsort()], np.sort(y)).scores_).all()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"Cs": [1, -1]}, "'Cs' parameter"),
        ({"Cs": 3, "alphas": 3}, "not both"),
        ({"l1_ratios": []}, "'l1_ratios' parameter"),
        ({"penalty": "elasticnet"}, "needs l1_ratios"),
        ({"cv": []}, "no folds"),
        ({"scoring": lambda model, X, y: np.nan}, "every setting is NaN"),
    ],
)
def test_bad_settings_are_named(options, message):
    with pytest.raises(ValueError, match=message):
        LogisticRegressionCV(**options).fit(*problem(2))


# The checks of sample weights compare seven digits, which is finer than the default tol.
@parametrize_with_checks(
    [
        LogisticRegression(tol=1e-10),
        LogisticRegression(solver="liblinear", l1_ratio=0.5, tol=1e-10),
        LogisticRegressionCV(Cs=[0.1, 1], cv=2, tol=1e-10),
    ]
)
def test_scikit_learn_check(estimator, check):
    check(estimator)
