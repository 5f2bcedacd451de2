"""Gradient descent against the steps written in NumPy, exact optima and published figures."""

import json
import re

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse, special
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression, Ridge

from fastml._kernels.shuffling import shuffle
from fastml.linear_model import GDClassifier, GDRegressor


def problem(n_classes, width, density=1.0):
    """No classes stands for a regression."""
    rng = np.random.default_rng(0)
    X = rng.normal(1, 1, size=(300, width)) * (rng.random((300, width)) < density)
    scores = (X - X.mean(axis=0)) @ rng.normal(size=(width, n_classes or 1)) / width**0.5
    scores += rng.gumbel(size=scores.shape)
    return (GDClassifier, X, scores.argmax(axis=1)) if n_classes else (GDRegressor, X, scores[:, 0])


def theta_of(model):
    """The intercepts, then a row for each column."""
    return np.vstack((model.intercept_, np.atleast_2d(model.coef_).T))


def losses_and_slopes(kind, scores, y):
    if kind is GDRegressor:
        return (scores[:, 0] - y) ** 2 / 2, scores - y[:, None]
    logs = special.log_softmax(scores if scores.shape[1] > 1 else scores * [0, 1], axis=1)
    slopes = np.exp(logs) - np.eye(logs.shape[1])[y]
    return -logs[np.arange(len(y)), y], slopes[:, -scores.shape[1] :]


def cost(kind, theta, X, y, alpha, weights):
    losses = losses_and_slopes(kind, X @ theta[1:] + theta[0], y)[0]
    return (weights @ losses + alpha / 2 * (theta[1:] ** 2).sum()) / weights.sum()


@pytest.mark.kernel
@pytest.mark.parametrize("layout", [np.asarray, np.float32, sparse.csr_array])
@pytest.mark.parametrize("batch_size", [None, 1, 2, 41])
@pytest.mark.parametrize(("n_classes", "width"), [(0, 3), (0, 45), (2, 16), (3, 45), (11, 45)])
def test_a_given_rate_takes_the_textbook_steps(rng, layout, batch_size, n_classes, width):
    kind, X, y = problem(n_classes, width, density=0.05)
    X, weights = X.astype(np.float32).astype(float), 0.5 + rng.random(len(y))
    model = kind(0.02, batch_size, 30, 2, None, 7).fit(layout(X), y, weights)
    design, size = np.column_stack((np.ones(len(y)), X)), batch_size or len(y)
    theta, order, costs = np.zeros_like(theta_of(model), float), np.arange(len(y)), []
    for epoch in range(2):
        shuffle(order, 7, epoch)
        for rows in np.split(order, range(size, len(y), size)):
            slopes = losses_and_slopes(kind, design[rows] @ theta, y[rows])[1]
            gradient = design[rows].T @ (slopes * weights[rows, None]) / (size * weights.mean())
            gradient[1:] += 30 / weights.sum() * theta[1:]
            theta -= 0.02 * gradient
        costs.append(cost(kind, theta, X, y, 30, weights))
    assert_allclose(theta_of(model), theta, rtol=1e-6, atol=1e-12)
    assert_allclose(model.cost_history_, costs, rtol=1e-12)


@pytest.mark.parametrize("layout", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("fit_intercept", [True, False])
@pytest.mark.parametrize(("batch_size", "slack"), [(None, 2e-5), (32, 1e-4), (1, 1e-4)])
@pytest.mark.parametrize("n_classes", [0, 2, 4])
def test_auto_reaches_the_optimum_of_unscaled_data(
    layout, fit_intercept, batch_size, slack, n_classes
):
    kind, X, y = problem(n_classes, 5)
    X, ones = X * [1e-2, 1, 1, 1e2, 1e4] + [0, 0, 3, 0, 0], np.ones(len(y))
    model = kind(batch_size=batch_size, alpha=0.01, fit_intercept=fit_intercept, random_state=0)
    exact = (
        LogisticRegression(C=100, solver="newton-cholesky", tol=1e-9) if n_classes else Ridge(0.01)
    )
    exact.set_params(fit_intercept=fit_intercept).fit(X, y)
    history = model.fit(layout(X), y).cost_history_
    assert (np.diff(history) <= 0).all()
    assert history[-1] == pytest.approx(cost(kind, theta_of(model), X, y, 0.01, ones))
    assert history[-1] == pytest.approx(cost(kind, theta_of(exact), X, y, 0.01, ones), rel=slack)


@pytest.mark.parametrize("n_classes", [0, 2, 4])
@pytest.mark.parametrize(
    "change",
    [
        lambda X: X + 1.7e9,
        lambda X: X * 1e-9,
        lambda X: X * 1e100,
        lambda X: np.column_stack((X, np.full(len(X), 0.1), X[:, 0])),
    ],
    ids=["offset", "tiny", "huge", "redundant"],
)
def test_auto_is_blind_to_the_units_of_the_columns(n_classes, change):
    kind, X, y = problem(n_classes, 3)
    found, expected = (kind().fit(each, y).cost_history_[-1] for each in (change(X), X))
    assert found == pytest.approx(expected, rel=1e-5)


@pytest.mark.parametrize("batch_size", [None, 32])
@pytest.mark.parametrize("n_classes", [0, 2, 4])
def test_auto_does_not_stop_in_a_narrow_valley(rng, n_classes, batch_size):
    kind, X, y = problem(n_classes, 3)
    X[:, 0] = rng.normal(size=len(y))
    # A start and an end, of which only the difference matters.
    times = X @ [[1e7, 1e7, 0], [0, 1e3, 0], [0, 0, 1]] + [1.7e9, 1.7e9, 0]
    found = kind(batch_size=batch_size, random_state=0).fit(times, y).cost_history_[-1]
    assert found == pytest.approx(kind().fit(X, y).cost_history_[-1], rel=1e-4)


@pytest.mark.parametrize("n_classes", [0, 2])
def test_auto_reaches_the_optimum_of_raw_powers(n_classes):
    kind, X, y = problem(n_classes, 1)
    found, expected = (kind().fit(x ** [1, 2, 3], y).cost_history_[-1] for x in (2000 + 9 * X, X))
    assert found == pytest.approx(expected, rel=1e-4)


@pytest.mark.parametrize("batch_size", [None, 32])
@pytest.mark.parametrize("size", [1e6, 1e9, 1e12])
@pytest.mark.parametrize("n_classes", [2, 4])
def test_an_outlier_on_its_own_side_does_not_mute_its_column(n_classes, size, batch_size):
    _, X, y = problem(n_classes, 3)
    clean = GDClassifier().fit(X, y)
    outlier = [[size, 0, 0]]
    model = GDClassifier(batch_size=batch_size, random_state=0)
    model.fit(np.vstack((X, outlier)), np.append(y, clean.predict(outlier)))
    assert_allclose(model.predict_proba(X), clean.predict_proba(X), atol=0.01)


@pytest.mark.kernel
@pytest.mark.parametrize("alpha", [0, 5])
@pytest.mark.parametrize("n_classes", [0, 3])
def test_steps_on_stored_columns_alone_reach_the_optimum(alpha, n_classes):
    kind, X, y = problem(n_classes, 12, density=0.1)
    X = sparse.csr_array(X)
    found, expected = (
        kind(batch_size=size, alpha=alpha, tol=1e-9, random_state=0).fit(X, y) for size in (1, None)
    )
    assert found.cost_history_[-1] == pytest.approx(expected.cost_history_[-1], rel=1e-6)


@pytest.mark.parametrize("unit", [1e-9, 1e9])
def test_auto_is_blind_to_the_unit_of_the_target(unit):
    _, X, y = problem(0, 6)
    X = X.cumsum(axis=1)
    assert_allclose(
        GDRegressor().fit(X, unit * y).coef_ / unit, Ridge(0).fit(X, y).coef_, atol=1e-4
    )


@pytest.mark.parametrize("batch_size", [None, 2])
def test_a_start_at_the_optimum_stays(batch_size):
    model = GDRegressor(batch_size=batch_size, max_iter=4, tol=None).fit(np.eye(3), np.zeros(3))
    assert model.cost_history_.tolist() == [0] * 4


def test_the_fit_stops_at_the_first_small_fall():
    _, X, y = problem(0, 3)
    falls = -np.diff(GDRegressor(0.05, tol=1e-4).fit(X, y).cost_history_)
    assert falls[-1] <= 1e-4 < falls[:-1].min()
    with pytest.warns(ConvergenceWarning, match="max_iter") as caught:
        GDRegressor(0.05, max_iter=3).fit(X, y)
    assert caught[0].filename == __file__


@pytest.mark.parametrize("rate", [0.5, 1e300])
@pytest.mark.parametrize("batch_size", [None, 1, 32])
@pytest.mark.parametrize("n_classes", [0, 2, 4])
def test_divergence_is_an_error_that_suggests_a_working_rate(rate, batch_size, n_classes):
    kind, X, y = problem(n_classes, 3)
    model = kind(rate, batch_size, max_iter=30, tol=None, random_state=0)
    with pytest.raises(ValueError, match="diverged") as caught:
        model.fit(30 * X, y)
    assert not hasattr(model, "coef_")
    suggested = float(re.search(r"Try learning_rate=(\S+),", str(caught.value))[1])
    theta = theta_of(model.set_params(learning_rate=suggested).fit(30 * X, y))
    assert model.cost_history_[-1] < cost(kind, 0 * theta, X, y, 0, np.ones(len(y)))


def test_class_weights_are_weights_of_rows():
    _, X, y = problem(3, 3)
    expected = GDClassifier().fit(X, y, np.where(y == 1, 3, 1)).coef_
    assert_allclose(GDClassifier(class_weight={1: 3}).fit(X, y).coef_, expected)


def poisson(y, score):
    return np.exp(score) - y * score, np.exp(score) - y


@pytest.mark.parametrize("batch_size", [None, 10])
def test_a_python_loss_is_minimised(batch_size):
    X, y = np.repeat([[0], [1000]], 30, axis=0), np.tile([1, 2, 3], 20) * np.repeat([1, 10], 30)
    model = GDRegressor(batch_size=batch_size, loss=poisson, tol=1e-9, random_state=0).fit(X, y)
    assert_allclose(np.exp(model.predict([[0], [1000]])), [2, 20], rtol=1e-2)
    with pytest.raises(ValueError, match="two classes"):
        GDClassifier(loss=poisson).fit(X, y)


@pytest.fixture(scope="module")
def course(data_file):
    """Andrew Ng's exercises: ``course(name)`` gives the estimator, X, y and printed answers."""
    exercises = json.loads(data_file("course_exercises.json").read_text())

    def exercise(name):
        X, y = (np.array(exercises["data"][name][part]) for part in "Xy")
        if name == "ex2data2":
            powers = [(i - j, j) for i in range(1, 7) for j in range(i + 1)]
            X = np.prod(X[:, None] ** powers, axis=2)
        answers = [each for each in exercises["expected"] if each["dataset"] == name]
        return GDClassifier if name.startswith("ex2") else GDRegressor, X, y.ravel(), answers

    return exercise


@pytest.mark.parametrize("name", ["ex1data1", "ex2data1", "ex2data2", "ex5data1"])
def test_published_costs_and_gradients(course, name):
    kind, X, y, answers = course(name)
    for answer in (each for each in answers if each["what"].startswith(("cost", "gradient"))):
        setup, expected = answer["setup"], answer["expected"]
        theta = np.array(setup.get("theta") or [setup["theta_all"]] * (X.shape[1] + 1), float)
        # So short a step leaves the cost as it was, and shows the gradient.
        model = kind(1e-9, alpha=setup.get("lambda_", 0), max_iter=1, tol=None)
        model.fit(X, y, coef_init=theta[1:], intercept_init=theta[0])
        gradient = (theta - theta_of(model).ravel()) / 1e-9
        found = model.cost_history_ if answer["what"] == "cost" else gradient[: len(expected)]
        for value, printed in zip(found, np.atleast_1d(expected).tolist(), strict=True):
            digits = len(repr(printed).partition(".")[2])
            assert value == pytest.approx(printed, abs=0.5 * 10**-digits, rel=2e-6)


def test_published_descent_on_the_profits_of_food_trucks(course):
    _, X, y, _ = course("ex1data1")
    model = GDRegressor(0.01, max_iter=1500, tol=None).fit(X, y)
    assert_allclose(theta_of(model).ravel(), [-3.63029143940436, 1.16636235], rtol=1e-8)
    assert_allclose(1e4 * model.predict([[3.5], [7]]), [4519.77, 45342.45], atol=0.005)


def test_published_optimum_of_admissions(course):
    _, X, y, _ = course("ex2data1")
    model = GDClassifier().fit(X, y)
    assert_allclose(theta_of(model).ravel(), [-25.161, 0.206, 0.201], rtol=0.004)
    assert model.cost_history_[-1] == pytest.approx(0.203, abs=0.0006)
    assert model.predict_proba([[45, 85]])[0, 1] == pytest.approx(0.775, abs=0.002)
    assert model.score(X, y) == 0.89


def test_published_accuracy_on_microchips(course):
    _, X, y, _ = course("ex2data2")
    assert round(GDClassifier(alpha=1).fit(X, y).score(X, y), 3) == 0.831


def test_auto_reaches_the_optimum_of_spambase(data_file):
    with np.load(data_file("spambase.npz")) as arrays:
        X, y = arrays["X"].astype(float), arrays["y"]
    exact = LogisticRegression(solver="newton-cholesky", tol=1e-9).fit(X, y)
    least = cost(GDClassifier, theta_of(exact), X, y.astype(int), 1, np.ones(len(y)))
    assert GDClassifier(alpha=1).fit(X, y).cost_history_[-1] == pytest.approx(least, rel=5e-4)
