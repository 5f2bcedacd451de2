"""The perceptrons, against scikit-learn's from the same start."""

import copy
import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal, assert_equal
from scipy import sparse
from sklearn import neural_network as theirs
from sklearn.base import clone
from sklearn.datasets import load_digits
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import Ridge
from sklearn.utils.estimator_checks import parametrize_with_checks

import fastml
from fastml.neural_network import MLPClassifier, MLPRegressor

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")

X = np.random.default_rng(0).normal(size=(90, 5))
WEIGHTS = np.random.default_rng(1).integers(1, 4, 90)
TASKS = {
    "binary": (MLPClassifier, np.where(X[:, 0] > X[:, 1], "yes", "no"), {}),
    "classes": (MLPClassifier, X[:, :3].argmax(axis=1) * 7, {}),
    "labels": (MLPClassifier, (X[:, :3] > 0).astype(int), {}),
    "number": (MLPRegressor, X[:, 0] * X[:, 1], {}),
    "counts": (MLPRegressor, np.exp(X[:, :2]).round(), {"loss": "poisson"}),
}
SETTINGS = [
    {},
    {"activation": "tanh", "beta_1": 0.5, "beta_2": 0.9, "epsilon": 1e-3},
    {"solver": "sgd", "activation": "logistic", "learning_rate": "invscaling", "power_t": 0.1},
    {"solver": "sgd", "activation": "identity", "nesterovs_momentum": False, "momentum": 0.5},
    {
        "solver": "sgd",
        "learning_rate": "adaptive",
        "tol": 10,
        "n_iter_no_change": 1,
        "max_iter": 40,
    },
    {"tol": 10, "n_iter_no_change": 2, "hidden_layer_sizes": ()},
]
COMMON = {"hidden_layer_sizes": (7, 4), "alpha": 0.3, "batch_size": 32, "learning_rate_init": 0.01}
COMMON |= {"shuffle": False, "max_iter": 6, "random_state": 0}


def both(task, **settings):
    kind, y, extra = TASKS[task]
    settings = COMMON | extra | settings
    return kind(**settings), getattr(theirs, kind.__name__)(**settings), y


def assert_same_weights(ours, other, atol=2e-5):
    pairs = zip(ours.coefs_ + ours.intercepts_, other.coefs_ + other.intercepts_, strict=True)
    for found, expected in pairs:
        assert_allclose(found, expected, atol=atol)


@pytest.mark.parametrize("settings", SETTINGS, ids=str)
@pytest.mark.parametrize("task", TASKS)
def test_unshuffled_epochs_match_scikit_learn(task, settings):
    ours, other, y = both(task, **settings)
    assert_same_weights(ours.fit(X, y), other.fit(X, y))
    assert_allclose(ours.loss_curve_, other.loss_curve_, rtol=1e-5)
    assert ours.best_loss_ == pytest.approx(other.best_loss_, rel=1e-5)
    for name in "n_iter_", "t_", "n_layers_", "n_outputs_", "out_activation_", "validation_scores_":
        assert getattr(ours, name) == getattr(other, name), name
    if isinstance(ours, MLPClassifier):
        assert_array_equal(ours.predict(X), other.predict(X))
        assert_allclose(ours.predict_proba(X), other.predict_proba(X), atol=1e-5)
        assert_allclose(ours.predict_log_proba(X), other.predict_log_proba(X), atol=1e-4)
    else:
        assert_allclose(ours.predict(X), other.predict(X), atol=1e-4)


@pytest.mark.parametrize("task", TASKS)
@pytest.mark.parametrize("solver", ["adam", "sgd"])
def test_weights_warm_starts_and_partial_fits_match_scikit_learn(task, solver):
    ours, other, y = both(task, solver=solver, warm_start=True)
    for model in ours, other:
        model.fit(X, y, WEIGHTS).fit(X, y, WEIGHTS).partial_fit(X[:40], y[:40])
    assert_same_weights(pickle.loads(pickle.dumps(ours)).partial_fit(X, y), other.partial_fit(X, y))


def test_several_outputs_match_scikit_learn():
    ours, other, _ = both("number", alpha=0)
    assert_same_weights(ours.fit(X, X[:, :3]), other.fit(X, X[:, :3]))
    assert_allclose(ours.loss_curve_, other.loss_curve_, rtol=1e-5)


@pytest.mark.parametrize("task", TASKS)
def test_lbfgs_reaches_scikit_learns_loss(task):
    settings = {"solver": "lbfgs", "activation": "tanh", "alpha": 3, "max_iter": 300}
    ours, other, y = both(task, hidden_layer_sizes=6, **settings)
    # Each start leads to one of several local minima.
    found, expected = (
        min(model.set_params(random_state=seed).fit(X, y, WEIGHTS).loss_ for seed in range(4))
        for model in (ours, other)
    )
    assert found == pytest.approx(expected, rel=0.03)
    assert (np.diff(ours.cost_history_) < 0).all()
    assert ours.n_iter_ < 300
    assert not hasattr(ours, "partial_fit")


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("now", [1.7e9, -1.7e18])
def test_lbfgs_is_not_drowned_by_a_timestamp(form, now):
    x, y = form(np.c_[X, now * (1 + X[:, 4] / 1000)]), X[:, 0] * X[:, 1]
    model = MLPRegressor(hidden_layer_sizes=20, solver="lbfgs", random_state=0, warm_start=True)
    assert model.fit(x, y).score(x, y) > 0.95
    assert model.loss_ >= model.set_params(max_iter=1).fit(x, y).loss_


@pytest.mark.parametrize("solver", ["lbfgs", "adam"])
@pytest.mark.parametrize(("of_X", "of_y"), [(0, 1e7), (1e7, 0), (-1e9, 1e10)])
def test_offsets_cost_no_digits(solver, of_X, of_y):
    x, y = np.c_[X + of_X, np.full(90, 1e9 * of_X)], X[:, 0] * X[:, 1] + of_y
    model = MLPRegressor(solver=solver, learning_rate_init=0.01, random_state=0, warm_start=True)
    found = model.fit(x, y).predict(x)
    assert model.score(x, y) > 0.99
    (first, last), biases = model.coefs_, model.intercepts_
    assert_allclose(np.maximum(x @ first + biases[0], 0) @ last[:, 0] + biases[1], found, 0, 1e-4)
    assert_array_equal(pickle.loads(pickle.dumps(model)).predict(sparse.csr_array(x)), found)
    assert model.set_params(max_iter=1, learning_rate_init=1e-5).fit(x, y).score(x, y) > 0.99


def test_lbfgs_with_no_hidden_layer_is_ridge(rng):
    rows, weights = rng.normal(size=(1300, 4)), rng.integers(3, size=1300)
    y = rows @ rng.normal(size=(4, 2)) + rng.normal(size=(1300, 2))
    model = MLPRegressor(hidden_layer_sizes=(), solver="lbfgs", alpha=50, tol=0, random_state=0)
    ridge = Ridge(50).fit(rows, y, weights)
    assert_allclose(model.fit(rows, y, weights).predict(rows), ridge.predict(rows), atol=2e-3)
    assert model.n_iter_ < 50


@pytest.mark.parametrize("hidden", [(), (5, 3)])
def test_very_sparse_rows_give_the_model_of_dense_ones(hidden, rng):
    rows = sparse.random_array((900, 600), density=0.01, format="csr", rng=rng)
    y, weights = rng.integers(3, size=(2, 900))
    model = MLPClassifier(hidden, solver="lbfgs", max_iter=5, random_state=0)
    dense = clone(model).fit(rows.toarray(), y, weights)
    assert_same_weights(model.fit(rows, y, weights), dense, atol=1e-3)
    assert_allclose(model.predict_proba(rows), model.predict_proba(rows.toarray()), atol=1e-6)


@pytest.mark.parametrize("solver", ["adam", "lbfgs"])
def test_weights_count_as_repeats(solver):
    model, _, y = both("classes", solver=solver, batch_size="auto")
    counts = WEIGHTS - 1
    repeated = clone(model).fit(X.repeat(counts, axis=0), y.repeat(counts))
    assert_same_weights(model.fit(X, y, counts), repeated, atol=1e-4)


@pytest.mark.parametrize("task", TASKS)
def test_early_stopping_keeps_the_best_epoch(task):
    model, _, y = both(task, early_stopping=True, validation_fraction=0.3, max_iter=500)
    scores = model.set_params(shuffle=True).fit(X, y, WEIGHTS).validation_scores_
    assert len(scores) == model.n_iter_ < 500
    assert (model.best_validation_score_, model.best_loss_) == (max(scores), None)
    shorter = clone(model).set_params(max_iter=np.argmax(scores) + 1).fit(X, y, WEIGHTS)
    assert_equal(model.coefs_, shorter.coefs_)


@pytest.mark.kernel
@pytest.mark.parametrize("solver", ["adam", "lbfgs"])
def test_digits_are_learned_to_the_same_bits_on_any_threads(solver):
    images, labels = load_digits(return_X_y=True)
    model = MLPClassifier(solver=solver, max_iter=25, learning_rate_init=0.01, random_state=0)
    found = []
    for threads, form in (1, np.asarray), (2, sparse.csr_array), (5, pd.DataFrame):
        with fastml.config_context(threads=threads):
            found.append(model.fit(form(images[::2] / 16), labels[::2]).coefs_)
    assert_equal(found[1:], [found[0]] * 2)
    assert model.score(images[1::2] / 16, labels[1::2]) > 0.9


def test_predictions_follow_edited_weights_and_copies_stand_apart():
    model, _, y = both("number")
    before, twin = model.fit(X, y).predict(X), copy.deepcopy(model)
    model.intercepts_[-1] += 1
    assert_allclose(model.predict(X), before + 1, atol=1e-6)
    model.intercepts_[-1] = model.intercepts_[-1] + 1.0
    assert_allclose(model.predict(X), before + 2, atol=1e-6)
    assert_array_equal(twin.predict(X), before)


@pytest.mark.parametrize("solver", ["adam", "lbfgs"])
def test_a_callback_sees_each_iterations_model(solver, monitored):
    model, _, y = both("number", solver=solver)
    scores = list(monitored(model, "r2", X, y).query("task_name == 'iteration'")["r2"])
    assert len(scores) == len(set(scores)) == len(model.cost_history_) == 6
    assert scores[-1] == pytest.approx(model.score(X, y))


def test_huge_scores_give_finite_probabilities():
    for task in "binary", "classes":
        model, _, y = both(task)
        assert_allclose(model.fit(X, y).predict_proba(X * 1e5).sum(axis=1), 1)
        assert np.isfinite(model.predict_log_proba(X * 1e5)).all()


def test_a_fit_that_diverges_changes_nothing():
    model, _, y = both("number", solver="sgd", warm_start=True)
    before = model.fit(X, y).predict(X)
    with pytest.raises(ValueError, match="lower learning_rate_init"):
        model.fit(X * 1e6, y * 1e6)
    assert_array_equal(model.predict(X), before)
    assert len(model.loss_curve_) == 6


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda m, y: m.set_params(hidden_layer_sizes=(3, 0)).fit(X, y), "hidden_layer_sizes"),
        (lambda m, y: m.fit(X, y * 0), "one class"),
        (lambda m, y: m.fit(X, X[:, :2].round()), "only 0 and 1"),
        (lambda m, y: m.fit(X * 1e50, y), "Rescale"),
        (lambda m, y: m.partial_fit(X, y), "classes must be passed"),
        (lambda m, y: m.partial_fit(X, y, classes=[0, 7]), r"not in classes: \[14\]"),
        (lambda m, y: m.fit(X, y).set_params(warm_start=True).fit(X, y + 1), "earlier fit"),
        (lambda m, y: m.fit(X, y).set_params(hidden_layer_sizes=3).partial_fit(X, y), "units"),
        (lambda m, y: m.set_params(early_stopping=True).fit(X[:8], y[:8]), "too small"),
        (lambda m, y: MLPRegressor("poisson").fit(X, -y), "y >= 0"),
    ],
)
def test_bad_input_is_named(call, cause):
    model, _, y = both("classes")
    with pytest.raises(ValueError, match=cause):
        call(model, y)


@pytest.mark.parametrize("limit", [{}, {"solver": "lbfgs", "max_iter": 99, "max_fun": 5}])
def test_a_limit_warns(limit):
    model, _, y = both("classes", **limit)
    with pytest.warns(ConvergenceWarning, match="Raise max_iter"):
        assert model.fit(X, y).n_iter_ <= 6


def expected_failures(_):
    reason = (
        "It asks for 1e-7 after many float32 steps. test_weights_count_as_repeats asks for less."
    )
    return {
        f"check_sample_weight_equivalence_on_{kind}_data": reason for kind in ("dense", "sparse")
    }


@parametrize_with_checks(
    [
        MLPClassifier(20, learning_rate_init=0.02, max_iter=40),
        MLPRegressor(hidden_layer_sizes=20, learning_rate_init=0.02, max_iter=40),
        MLPClassifier(10, solver="lbfgs", max_iter=20),
    ],
    expected_failed_checks=expected_failures,
    xfail_strict=True,
)
def test_scikit_learn_check(estimator, check):
    check(estimator)
