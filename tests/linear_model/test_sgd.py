"""Stochastic gradient descent against scikit-learn's, and against the steps written in NumPy."""

import math

import numpy as np
import pytest
import sklearn.linear_model
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.datasets import load_digits
from sklearn.exceptions import ConvergenceWarning

from fastml._core.inputs.holdout import split_rows
from fastml._kernels.shuffling import shuffle
from fastml.linear_model import SGDClassifier, SGDRegressor

IN_ORDER = {"shuffle": False, "max_iter": 3, "tol": None}
# No classes stands for a regression. Three on wide rows take a task each, and eleven share lanes.
SHAPES = [(0, 5), (0, 70), (2, 16), (3, 150), (11, 13)]


def problem(n_classes, width, n_rows=120):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(n_rows, width)) * (rng.random((n_rows, width)) < 0.6) / width**0.5
    X[:, 0] += 0.1
    scores = X @ rng.normal(size=(width, n_classes or 1)) + rng.normal(0, 0.3, (n_rows, 1))
    if not n_classes:
        return SGDRegressor, X, scores[:, 0] + 1
    y = scores.argmax(axis=1)
    y[:n_classes] = range(n_classes)
    return SGDClassifier, X, y


def peer(kind):
    return getattr(sklearn.linear_model, kind.__name__)


def assert_same(ours, theirs, atol=1e-9):
    assert ours.coef_.shape == theirs.coef_.shape
    assert_allclose(ours.coef_, theirs.coef_, atol=atol)
    assert_allclose(ours.intercept_, theirs.intercept_, atol=atol, strict=True)


@pytest.mark.kernel
@pytest.mark.parametrize("layout", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize(("n_classes", "width"), SHAPES)
def test_rows_in_order_give_scikit_learns_model(rng, layout, n_classes, width):
    kind, X, y = problem(n_classes, width)
    aggressive = "hinge" if n_classes else "epsilon_insensitive"
    for options in [
        *({"loss": loss, "alpha": 0.1} for loss in peer(kind).loss_functions),
        *({"learning_rate": rule, "loss": aggressive, "eta0": 0.1} for rule in ("pa1", "pa2")),
        {"penalty": "l1", "alpha": 0.01},
        {"penalty": "elasticnet", "alpha": 0.01, "l1_ratio": 0.4},
        {"penalty": None, "fit_intercept": False},
        {"average": True},
        {"average": 200},
        {"average": 10**6},
        {"learning_rate": "constant", "alpha": 5, "eta0": 0.1, "average": True},
        {"learning_rate": "optimal", "alpha": 3},
        {"learning_rate": "invscaling", "power_t": 0.3},
        *([{"class_weight": "balanced"}, {"class_weight": {0: 3}}] if n_classes else []),
    ]:
        weights = 0.5 + rng.random(len(y))
        ours, theirs = (
            each(**IN_ORDER, **options).fit(layout(X), y, sample_weight=weights)
            for each in (kind, peer(kind))
        )
        assert_same(ours, theirs)
        assert (ours.t_, ours.n_iter_) == (theirs.t_, theirs.n_iter_)


@pytest.mark.parametrize("schedule", ["invscaling", "adaptive"])
@pytest.mark.parametrize(("n_classes", "width"), SHAPES)
def test_each_model_stops_where_scikit_learns_does(schedule, n_classes, width):
    kind, X, y = problem(n_classes, width)
    ours, theirs = (
        each(shuffle=False, learning_rate=schedule, eta0=0.2, alpha=0.01).fit(X, y)
        for each in (kind, peer(kind))
    )
    assert_same(ours, theirs)
    assert ours.n_iter_ == theirs.n_iter_ == len(ours.cost_history_)


@pytest.mark.kernel
@pytest.mark.parametrize("layout", [np.asarray, sparse.csr_array])
@settings(max_examples=15, derandomize=True, deadline=None)
@given(width=st.integers(1, 20), l1_ratio=st.floats(0, 1), alpha=st.floats(0, 4))
def test_the_average_and_the_cost_are_those_of_the_steps(layout, width, l1_ratio, alpha):
    _, X, y = problem(0, width)
    l1, l2, rate = alpha * l1_ratio, alpha * (1 - l1_ratio), 0.1
    w, paid, history, costs = np.zeros(width), np.zeros(width), [], []
    for t, (x, target) in enumerate(zip(X, y, strict=True), 1):
        costs.append((x @ w - target) ** 2 / 2 + l2 / 2 * w @ w + l1 * np.abs(w).sum())
        moved = w * (1 - rate * l2) - rate * (x @ w - target) * x
        owed = (t * rate * l1 + np.sign(moved) * paid) * ((x != 0) | (layout is np.asarray))
        w = np.sign(moved) * np.maximum(np.abs(moved) - owed, 0)
        paid += w - moved
        history.append(w)
    model = SGDRegressor(
        penalty="elasticnet", alpha=alpha, l1_ratio=l1_ratio, learning_rate="constant", eta0=rate
    )
    model.set_params(average=True, shuffle=False, fit_intercept=False).partial_fit(layout(X), y)
    assert_allclose(model.coef_, np.mean(history, axis=0), atol=1e-9)
    assert_allclose(model.cost_history_, [np.mean(costs)])


@pytest.mark.parametrize("layout", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("average", [False, True, 70])
@pytest.mark.parametrize(("n_classes", "width"), SHAPES)
def test_batches_add_up_to_one_epoch(layout, average, n_classes, width):
    kind, X, y = problem(n_classes, width)
    model = kind(**IN_ORDER | {"max_iter": 1, "average": average})
    classes = {"classes": np.unique(y)} if n_classes else {}
    for part in np.split(np.arange(len(y)), [1, 50, 100]):
        model.partial_fit(layout(X[part]), y[part], **classes)
    assert_same(model, kind(**model.get_params()).fit(layout(X), y))
    assert model.t_ == len(y) + 1


@pytest.mark.parametrize(("n_classes", "width"), SHAPES)
def test_warm_and_given_starts(n_classes, width):
    kind, X, y = problem(n_classes, width)
    ours, theirs = (each(**IN_ORDER, warm_start=True).fit(X, y) for each in (kind, peer(kind)))
    start, kept = (ours.coef_, ours.intercept_), ours.coef_.copy()
    assert_same(ours.fit(X, y), theirs.fit(X, y))
    assert_same(kind(**IN_ORDER).fit(X, y, *start), ours)
    assert_array_equal(start[0], kept)
    with pytest.raises(ValueError, match="coef_init does not match"):
        ours.fit(X[:, 1:], y)


@pytest.mark.parametrize("options", [{}, {"early_stopping": True}, {"average": True}])
def test_shuffled_fits_are_as_accurate_as_scikit_learns(options):
    X, y = load_digits(return_X_y=True)
    ours, theirs = (
        each(alpha=0.001, random_state=0, **options).fit(X[::2] / 16, y[::2])
        for each in (SGDClassifier, peer(SGDClassifier))
    )
    assert ours.score(X[1::2] / 16, y[1::2]) > theirs.score(X[1::2] / 16, y[1::2]) - 0.025


def test_early_stopping_follows_the_held_out_score():
    _, X, y = problem(0, 5, 2000)
    model = SGDRegressor(early_stopping=True, random_state=0)
    assert model.fit(X, y).score(X, y) > 0.5
    assert 6 < model.n_iter_ < 100
    assert model.set_params(tol=10).fit(X, y).n_iter_ == 6


def test_held_out_rows_have_each_class_in_proportion(rng):
    classes = rng.permutation(np.repeat([0.0, 1, 2], [700, 250, 50]))
    trained, held = split_rows(np.arange(1000), classes, 0.2, 0)
    assert np.bincount(classes[held].astype(int)).tolist() == [140, 50, 10]
    assert sorted([*trained, *held]) == list(range(1000))


def test_every_order_is_equally_likely():
    orders = np.tile(np.arange(3), (6000, 1))
    for round, order in enumerate(orders):
        shuffle(order, 0, round)
    assert_allclose(np.unique(orders, axis=0, return_counts=True)[1], [1000] * 6, atol=100)


@pytest.mark.parametrize("n_classes", [2, 11])
def test_modified_huber_probabilities_are_scikit_learns(n_classes):
    _, X, y = problem(n_classes, 5)
    ours, theirs = (
        each("modified_huber", alpha=0.01, **IN_ORDER).fit(X, y).predict_proba(5 * X)
        for each in (SGDClassifier, peer(SGDClassifier))
    )
    assert_allclose(ours, theirs, atol=1e-9)
    assert not hasattr(SGDClassifier(), "predict_proba")


def log_loss(y, score):
    return math.log1p(math.exp(-y * score)), -y / (1 + math.exp(y * score))


@pytest.mark.parametrize("n_classes", [2, 11])
def test_a_python_loss_gives_the_model_of_its_name(n_classes):
    _, X, y = problem(n_classes, 13)
    ours, named = (
        SGDClassifier(loss, alpha=0.01, random_state=0).fit(X, y) for loss in (log_loss, "log_loss")
    )
    assert_same(ours, named)
    assert_allclose(ours.cost_history_, named.cost_history_)


def test_an_error_in_a_python_loss_is_raised():
    def picky(y, score):
        if y > 1:
            raise KeyError("too large")
        return (y - score) ** 2

    with pytest.raises(KeyError, match="too large"):
        SGDRegressor(picky).fit([[0], [1]], [0, 2])


@pytest.mark.parametrize(
    ("options", "call", "message"),
    [
        ({"alpha": 0}, {}, "alpha must be > 0"),
        ({"learning_rate": "pa1", "loss": "log_loss"}, {}, "only works with loss 'hinge'"),
        ({"penalty": "elasticnet", "l1_ratio": None}, {}, "l1_ratio must be set"),
        ({"early_stopping": True}, {}, "early_stopping should be False"),
        ({"class_weight": "balanced"}, {}, "not supported for partial_fit"),
        ({}, {"classes": None}, "classes must be passed"),
        ({}, {"classes": [0, 2]}, r"not in classes: \[1\]"),
    ],
)
def test_settings_that_cannot_work_are_refused(options, call, message):
    model = SGDClassifier(**options)
    with pytest.raises(ValueError, match=message):
        model.partial_fit([[0], [1]], [0, 1], **{"classes": [0, 1]} | call)
    assert not hasattr(model, "coef_")


@pytest.mark.parametrize("X", [np.float64([[1e139], [9e139]]), np.float32([[1e37], [2e37]])])
def test_overflow_is_an_error(X):
    with pytest.raises(ValueError, match="StandardScaler"):
        SGDRegressor(eta0=1e4).fit(X, [1e3, 2e3])


def test_the_last_epoch_warns_unless_tol_is_none():
    with pytest.warns(ConvergenceWarning, match="max_iter") as caught:
        SGDRegressor(max_iter=2).fit([[0], [1]], [0, 1])
    assert caught[0].filename == __file__


@pytest.mark.parametrize("method", ["fit", "partial_fit"])
def test_training_goes_on_from_weights_assigned_by_hand(rng, method):
    X, y = rng.normal(size=(30, 3)), rng.normal(size=30)
    models = [
        kind(warm_start=True, shuffle=False, max_iter=1, tol=None)
        for kind in (SGDRegressor, peer(SGDRegressor))
    ]
    for model in models:
        model.coef_, model.intercept_, model.t_ = np.full(3, 9.0), np.ones(1), 50.0
        getattr(model, method)(X, y)
    assert_same(*models)


def test_partial_fit_may_follow_a_balanced_fit(rng):
    X, y = rng.normal(size=(30, 3)), np.arange(30) % 4 == 0
    models = (
        kind(class_weight="balanced", shuffle=False, tol=None, max_iter=2).fit(X, y)
        for kind in (SGDClassifier, peer(SGDClassifier))
    )
    assert_same(*(model.partial_fit(X, y) for model in models))


def test_the_intercept_of_float32_keeps_its_digits():
    X, y = np.zeros((50, 1), np.float32), np.full(50, 1e9 + 1)
    model = SGDRegressor(learning_rate="constant", eta0=0.5).partial_fit(X, y)
    assert_allclose(model.predict(X), y, atol=0.01, rtol=0)
