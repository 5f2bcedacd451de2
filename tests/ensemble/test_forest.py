"""Random forests."""

import pickle

import numpy as np
import pandas as pd
import pytest
import sklearn.ensemble
from numpy.testing import assert_allclose, assert_array_equal, assert_equal
from sklearn.base import clone, is_classifier
from sklearn.metrics import log_loss, mean_squared_error
from sklearn.utils.estimator_checks import parametrize_with_checks

import fastml
from fastml.ensemble import RandomForestClassifier, RandomForestRegressor

KINDS = [RandomForestClassifier, RandomForestRegressor]


def expected_failures(forest):
    reason = "A bootstrap of weighted rows draws fewer, and others, than one of repeated rows."
    checks = [f"check_sample_weight_equivalence_on_{kind}_data" for kind in ("dense", "sparse")]
    return dict.fromkeys(checks, reason) if forest.bootstrap else {}


@parametrize_with_checks(
    [*(kind(5) for kind in KINDS), RandomForestClassifier(5, bootstrap=False)],
    expected_failed_checks=expected_failures,
    xfail_strict=True,
)
def test_scikit_learn_check(estimator, check):
    check(estimator)


@pytest.fixture
def sample(rng):
    X = rng.normal(size=(300, 5))
    return X, np.digitize(X[:, 0] + rng.normal(size=300), [-1, 1])


@pytest.fixture(params=KINDS)
def forest(request):
    return request.param(40, random_state=0)


def outputs(model, X):
    return model.predict_proba(X) if is_classifier(model) else model.predict(X)


def test_a_forest_is_the_mean_of_trees_grown_on_its_samples(forest, sample):
    X, y = sample
    forest.set_params(oob_score=True, max_depth=3, max_samples=0.7).fit(X, y)
    counts = np.array([np.bincount(rows, minlength=300) for rows in forest.estimators_samples_])
    assert (counts.sum(axis=1) == 210).all()
    for tree, weights, leaves in zip(forest, counts, forest.apply(X).T, strict=True):
        expected = np.bincount(leaves, weights)[leaves]
        assert_array_equal(tree.tree_.weighted_n_node_samples[tree.apply(X)], expected)
    each = np.array([outputs(tree, X) for tree in forest]).T
    assert_allclose(outputs(forest, X), each.mean(axis=-1).T)
    out_of_bag = (each * (counts == 0).T).sum(axis=-1) / (counts == 0).sum(axis=0)
    found = forest.oob_decision_function_ if is_classifier(forest) else forest.oob_prediction_
    assert_allclose(found, out_of_bag.T)
    assert 0.2 < forest.oob_score_ < forest.score(X, y)
    assert forest.feature_importances_.argmax() == 0
    paths, starts = forest.decision_path(X)
    assert (paths[:, starts[:-1]].toarray() == 1).all()


def test_rows_are_drawn_in_proportion_to_their_weights():
    weights = np.array([0, 1, 0, 0, 6, 3, 0])
    forest = RandomForestRegressor(1, max_samples=50_000, random_state=0)
    (rows,) = forest.fit(np.eye(7), np.arange(7), weights).estimators_samples_
    assert_allclose(np.bincount(rows, minlength=7) / 5000, weights, rtol=0.05)


def test_each_sample_is_balanced(sample):
    forest = RandomForestClassifier(3, class_weight="balanced_subsample").fit(*sample)
    assert_allclose([tree.tree_.value[0] for tree in forest], 1 / 3)


def test_threads_warm_starts_and_pickling_change_no_bit(forest, sample):
    X, y = pd.DataFrame(sample[0]), sample[1]
    X[4] = X[4].round(1).astype("category")
    found = []
    for threads in 1, 2, 5:
        with fastml.config_context(threads=threads):
            model = clone(forest).set_params(n_estimators=threads * 7, warm_start=True).fit(X, y)
            model = pickle.loads(pickle.dumps(model)).set_params(n_estimators=70).fit(X, y)
            found.append(outputs(model, X))
    assert_equal(found, [outputs(forest.set_params(n_estimators=70).fit(X, y), X)] * 3)
    with pytest.warns(UserWarning, match="does not fit new trees"):
        model.fit(X, y)
    with pytest.raises(ValueError, match="at least the 70"):
        model.set_params(n_estimators=3).fit(X, y)


def test_assigned_trees_are_the_ones_that_predict(forest, sample):
    forest.estimators_ = forest.fit(*sample).estimators_[3:4]
    assert_allclose(outputs(forest, sample[0]), outputs(forest[0], sample[0]))


@pytest.mark.parametrize(
    "change",
    [
        lambda trees, X, y: trees.pop(0),
        lambda trees, X, y: trees.extend(trees[:9]),
        lambda trees, X, y: trees[0].fit(X, y[::-1]),
    ],
)
def test_trees_changed_in_place_are_the_ones_that_predict(forest, sample, change):
    X, y = sample
    forest.fit(X, y).predict(X)
    change(forest.estimators_, X, y)
    expected = np.mean([outputs(tree, X) for tree in forest], axis=0)
    assembled = clone(forest)
    assembled.estimators_ = forest.estimators_
    for model in pickle.loads(pickle.dumps(forest)), forest, assembled:
        assert_allclose(outputs(model, X), expected)


def test_trees_that_number_the_categories_otherwise_are_refused(forest):
    X, other = (pd.DataFrame({"wood": [wood, "elm"]}) for wood in ("ash", "oak"))
    forest.fit(X, [0, 1]).estimators_.extend(clone(forest).fit(other, [0, 1]))
    with pytest.raises(ValueError, match="this forest's columns, categories"):
        forest.predict(X)


def test_predictions_are_monotonic(forest, sample):
    X, y = sample
    forest.set_params(monotonic_cst=[1, -1, 0, 0, 0]).fit(X, y > 0)
    before, after = (
        outputs(forest, Q).reshape(300, -1)[:, -1] for Q in (X, X + np.array([1, -1, 0, 0, 0]) / 3)
    )
    assert (after >= before - 1e-12).all()


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "target"),
    [("adult", "income"), ("diamonds", "price"), ("california_housing", "median_house_value")],
)
def test_held_out_loss_is_within_a_hundredth_of_scikit_learns(data_file, name, target):
    table = pd.read_parquet(data_file(f"{name}.parquet")).sample(frac=1, random_state=0)
    y = table.pop(target).to_numpy()
    X = table.drop(columns="split", errors="ignore")
    for column in X.select_dtypes(exclude="number"):
        X[column] = X[column].astype("category").cat.codes
    kind, loss = (KINDS[0], log_loss) if name == "adult" else (KINDS[1], mean_squared_error)
    cut = len(y) * 4 // 5
    ours, theirs = (
        np.mean(
            [
                loss(
                    y[cut:],
                    outputs(each(random_state=seed, n_jobs=-1).fit(X[:cut], y[:cut]), X[cut:]),
                )
                for seed in range(5)
            ]
        )
        for each in (kind, getattr(sklearn.ensemble, kind.__name__))
    )
    assert ours <= 1.01 * theirs
