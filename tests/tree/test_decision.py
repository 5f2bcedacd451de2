"""Decision trees against scikit-learn's, and on awkward input."""

import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
import sklearn.tree
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.base import clone
from sklearn.utils.estimator_checks import parametrize_with_checks

from fastml.ensemble import RandomForestClassifier
from fastml.tree import DecisionTreeClassifier, DecisionTreeRegressor
from fastml.tree._base import Nursery

KINDS = [DecisionTreeClassifier, DecisionTreeRegressor]


@parametrize_with_checks([kind() for kind in KINDS])
def test_scikit_learn_check(estimator, check):
    check(estimator)


@pytest.fixture
def sample(rng):
    X = rng.normal(size=(400, 4)).astype(np.float32)
    return (
        X,
        np.exp(X[:, 0] / 2 - X[:, 1] / 3 + rng.normal(size=400) / 2),
        rng.exponential(size=400),
    )


def both(criterion, **options):
    name = "DecisionTreeClassifier" if criterion in ("gini", "entropy") else "DecisionTreeRegressor"
    kinds = globals()[name], getattr(sklearn.tree, name)
    return [kind(criterion=criterion, random_state=0, **options) for kind in kinds]


@pytest.mark.parametrize(
    "criterion", ["gini", "entropy", "squared_error", "poisson", "absolute_error"]
)
@pytest.mark.parametrize(
    "options",
    [
        {"max_depth": 3},
        {"max_leaf_nodes": 7},
        {"min_impurity_decrease": 0.012},
        {"ccp_alpha": 0.012},
        {"min_samples_split": 0.3, "min_weight_fraction_leaf": 0.05},
        {"monotonic_cst": [1, -1, 1, 0], "max_depth": 4},
    ],
    ids=lambda options: next(iter(options)),
)
def test_the_tree_is_scikit_learns(sample, criterion, options):
    X, y, weights = sample
    y = y > 1 if criterion in ("gini", "entropy") else y
    ours, theirs = (
        model.fit(X, y, weights) for model in both(criterion, min_samples_leaf=0.04, **options)
    )
    for name in "children_left", "children_right", "feature", "n_node_samples":
        assert_array_equal(getattr(ours.tree_, name), getattr(theirs.tree_, name), name)
    for name in "threshold", "value", "impurity", "weighted_n_node_samples":
        assert_allclose(getattr(ours.tree_, name), getattr(theirs.tree_, name), atol=1e-9)
    assert_allclose(ours.feature_importances_, theirs.feature_importances_, atol=1e-9)
    assert (ours.get_depth(), ours.get_n_leaves()) == (theirs.get_depth(), theirs.get_n_leaves())
    assert_allclose(ours.predict(X * np.nan), theirs.predict(X * np.nan))


def test_the_pruning_path_is_scikit_learns_and_each_alpha_cuts_a_branch(sample):
    models = both("squared_error", min_samples_leaf=8)
    ours, theirs = (model.cost_complexity_pruning_path(*sample) for model in models)
    assert_allclose(ours.ccp_alphas, theirs.ccp_alphas)
    assert_allclose(ours.impurities, theirs.impurities)
    leaves = [
        models[0].set_params(ccp_alpha=a).fit(*sample).get_n_leaves() for a in ours.ccp_alphas
    ]
    assert (np.diff(leaves) < 0).all()
    assert leaves[-1] == 1


@pytest.mark.parametrize("class_weight", ["balanced", [{0: 3}, {1: 0.3, 2: 2}]], ids=str)
def test_several_outputs_with_class_weights(sample, class_weight):
    X, y, weights = sample
    y = np.column_stack([y > 1, np.digitize(X[:, 2] + y, [0, 2])])
    ours, theirs = (
        m.fit(X, y, weights) for m in both("gini", max_depth=2, class_weight=class_weight)
    )
    assert_array_equal(ours.predict(X), theirs.predict(X))
    assert_allclose(np.hstack(ours.predict_proba(X)), np.hstack(theirs.predict_proba(X)))


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("splitter", ["best", "random"])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_any_two_values_are_split_apart(kind, splitter, dtype):
    most = np.finfo(dtype).max
    neighbours = [(x, np.nextafter(dtype(x), most)) for x in (-most, 0, 1e-40, 1, 1.7e9, most / 2)]
    for pair in [(2e-9, 6e-9), (-most, most), (1, np.nan), *neighbours]:
        X = np.array(pair, dtype)[:, None]
        model = kind(splitter=splitter).fit(X, [0, 1])
        assert model.predict(X).tolist() == [0, 1]
        assert (X[:, 0] <= model.tree_.threshold[0]).tolist() == [True, False]


@pytest.mark.parametrize("splitter", ["best", "random"])
@pytest.mark.parametrize("form", [np.asarray, sparse.csc_array, "text"])
def test_a_full_tree_fits_every_distinct_row(rng, splitter, form):
    X = np.unique(rng.integers(-4, 9, size=(900, 5)), axis=0) * 1.0
    X[X == 8], y = np.nan, rng.integers(4, size=len(X))
    X = pd.DataFrame(X).astype({0: "category", 3: "string"}) if form == "text" else form(X)
    model = DecisionTreeClassifier(splitter=splitter, max_features=1, random_state=0)
    assert_array_equal(model.fit(X, y).predict(X), y)
    pruned = clone(model).set_params(ccp_alpha=1e-3).fit(X, y)
    assert 1 < pruned.get_n_leaves() < model.get_n_leaves()
    assert_array_equal(pruned.decision_path(X).sum(axis=0).flat, pruned.tree_.n_node_samples)


@pytest.mark.parametrize("criterion", ["squared_error", "absolute_error"])
@pytest.mark.parametrize(("offset", "scale"), [(2.0**31, 1), (0, 2.0**-300), (0, 2.0**300)])
def test_the_targets_offset_and_the_scales_change_no_split(sample, criterion, offset, scale):
    X, y, weights = sample
    y, model = (y * 64).round(), DecisionTreeRegressor(criterion=criterion, random_state=0)
    expected = model.fit(X, y, weights).apply(X)
    assert_array_equal(model.fit(X, y * scale + offset, weights * scale).apply(X), expected)


@pytest.mark.parametrize("kind", KINDS)
def test_categories_are_matched_by_value(kind):
    X = pd.DataFrame({"wood": ["ash", "elm", "oak", None, "oak"], "blank": np.nan})
    model = kind().fit(X, [0, 1, 2, 3, 2])
    woods = pd.Categorical(["oak", "ash", "yew"], ["oak", "ash", "yew"])
    for frame in (
        pd.DataFrame({"wood": woods, "blank": 1}),
        pl.DataFrame({"wood": list(woods), "blank": 1}),
    ):
        assert model.predict(frame).tolist() == [2, 0, 3]


@pytest.mark.parametrize("chosen", [[1], [False, True], ["code"]])
@pytest.mark.parametrize(
    "kind",
    [
        DecisionTreeClassifier,
        lambda **options: RandomForestClassifier(2, max_features=2, bootstrap=False, **options),
    ],
    ids=["tree", "forest"],
)
def test_categorical_features_makes_categories_of_numbers(kind, chosen):
    X = pd.DataFrame({"zero": 0, "code": np.arange(24) % 6})
    model = kind(max_depth=1, categorical_features=chosen).fit(X, y := X.code % 2)
    assert model.score(X, y) == 1
    assert model.is_categorical_.tolist() == [False, True]
    assert kind().fit(X, y).is_categorical_ is None


def test_a_tree_of_ten_thousand_levels_builds_predicts_and_pickles():
    X, y = np.arange(10_001)[:, None], np.arange(10_001) % 2
    model = pickle.loads(pickle.dumps(DecisionTreeClassifier().fit(X, y)))
    assert model.get_depth() == 10_000
    assert_array_equal(model.predict(X), y)


@pytest.mark.parametrize(
    ("options", "y", "cause"),
    [
        ({"criterion": "poisson"}, [-1, 2], "negative"),
        ({}, [0, 1e200], "Rescale"),
        ({"monotonic_cst": [2]}, [0, 1], "-1, 0 or 1"),
        ({"monotonic_cst": [1]}, [[0, 1], [1, 0]], "multiple outputs"),
        ({"min_samples_split": 1}, [0, 1], "min_samples_split"),
    ],
)
def test_errors_name_the_cause(options, y, cause):
    with pytest.raises(ValueError, match=cause):
        DecisionTreeRegressor(**options).fit([[0], [1]], y)


def test_infinity_and_weights_that_would_overflow_are_refused():
    with pytest.raises(ValueError, match="Rescale"):
        DecisionTreeRegressor().fit([[0], [1]], [0, 1], [1e308, 1e308])
    with pytest.raises(ValueError, match="infinity"):
        DecisionTreeRegressor().fit([[np.nan], [np.inf]], [0, 1])


@pytest.mark.parametrize("n_trees", [None, 2])
def test_a_nursery_grows_what_separate_fits_do(sample, rng, n_trees):
    X, y = pd.DataFrame(sample[0], columns=[*"abcd"]), sample[1] > 1
    X["d"] = X["d"].round().astype(str)
    template = DecisionTreeClassifier(max_depth=2, class_weight="balanced")
    weights, columns = rng.exponential(size=(3, 400)), np.array([[3, 0], [1, 2], [2, 3]])
    trees = Nursery(template, X, y, n_trees, 2).grow([5, 6, 7], weights, columns)
    for tree, its_weights, its_columns in zip(trees, weights, columns, strict=True):
        part = X.iloc[:, its_columns]
        expected = clone(template).fit(part, y, its_weights).predict_proba(part)
        assert_allclose(tree.predict_proba(part), expected)
