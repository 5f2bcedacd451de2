"""The losses against their formulas in extended precision, and the user's own."""

import math

import numpy as np
import pytest
from numpy.testing import assert_allclose

from fastml._core.maths.losses import CLASSIFICATION_LOSSES, REGRESSION_LOSSES, Loss

EPSILON = 0.7
FORMULAS = {
    "squared_error": lambda e, m: e**2 / 2,
    "huber": lambda e, m: np.where(e <= EPSILON, e**2 / 2, EPSILON * (e - EPSILON / 2)),
    "epsilon_insensitive": lambda e, m: np.maximum(0, e - EPSILON),
    "squared_epsilon_insensitive": lambda e, m: np.maximum(0, e - EPSILON) ** 2,
    "log_loss": lambda e, m: np.logaddexp(0, -m),
    "hinge": lambda e, m: np.maximum(0, 1 - m),
    "perceptron": lambda e, m: np.maximum(0, -m),
    "squared_hinge": lambda e, m: np.maximum(0, 1 - m) ** 2,
    "modified_huber": lambda e, m: np.where(m < -1, -4 * m, np.maximum(0, 1 - m) ** 2),
}


@pytest.fixture
def samples(rng):
    """Targets, and scores that keep clear of every corner."""
    return rng.choice([-1.0, 1.0], 203), rng.normal(0, 2, 203).round(2) + 0.005


@pytest.mark.kernel
@pytest.mark.parametrize("name", REGRESSION_LOSSES + CLASSIFICATION_LOSSES)
def test_terms_are_the_formula_and_its_derivatives(name, samples):
    y, scores = samples
    step, loss = 1e-4, Loss(name, EPSILON)
    below, value, above = (
        FORMULAS[name](abs(at - y), y * at) for at in (scores - step, scores, scores + step)
    )
    terms = loss.terms(y, scores)
    assert_allclose(terms[0], value, atol=1e-14)
    assert_allclose(terms[1], (above - below) / (2 * step), atol=1e-7)
    assert_allclose(terms[2], (above - 2 * value + below) / step**2, atol=1e-5)
    assert terms[2].max() == pytest.approx(loss.curvature or 0, rel=1e-3)


@pytest.mark.kernel
def test_log_loss_keeps_every_digit_at_any_score(rng):
    scores = np.r_[rng.uniform(-700, 700, 20_000), rng.normal(size=20_000), 0, 1e-300]
    power = np.exp(-scores.astype(np.longdouble))
    exact = np.log1p(power), -power / (1 + power), power / (1 + power) / (1 + power)
    loss = Loss("log_loss")
    assert_allclose(loss.terms(np.ones_like(scores), scores), np.float64(exact), rtol=1.5e-15)
    extremes = loss.terms([1, 1, 1, 1], [1e3, -1e3, np.inf, -1e300])
    assert extremes.tolist() == [[0, 1e3, 0, 1e300], [0, -1, 0, -1], [0, 0, 0, 0]]
    assert np.isnan(loss.terms([1], [np.nan])).all()


def value_alone(y, score):
    return math.exp(-y * score)


def with_gradient(y, score):
    return value_alone(y, score), -y * value_alone(y, score)


def with_hessian(y, score):
    return value_alone(y, score), -y * value_alone(y, score), value_alone(y, score)


def refusing(y, score):
    if score > 3:
        raise KeyError("too high")
    return score


class Opaque:
    """A function that Numba cannot compile."""

    def __init__(self, function):
        self.function = function

    def __call__(self, y, score):
        return self.function(y, score)


def user_loss(function, compiled):
    if compiled:
        return Loss(function)
    with pytest.warns(RuntimeWarning, match="will be slow"):
        return Loss(Opaque(function))


@pytest.mark.parametrize("compiled", [True, False])
@pytest.mark.parametrize("function", [value_alone, with_gradient, with_hessian])
def test_missing_derivatives_are_filled_in(function, compiled, samples):
    y, scores = samples
    value = np.exp(-y * scores)
    terms = user_loss(function, compiled).terms(y, scores)
    assert_allclose(terms[:2], [value, -y * value], rtol=1e-8)
    assert_allclose(terms[2], value, rtol=1e-4)


@pytest.mark.parametrize("compiled", [True, False])
def test_a_failure_reaches_the_user(compiled, samples):
    with pytest.raises(KeyError, match="too high"):
        user_loss(refusing, compiled).terms(*samples)
    with pytest.raises(ValueError, match="returned nan"):
        user_loss(lambda y, score: math.nan, compiled).terms(*samples)


def test_a_loss_of_the_wrong_shape_is_refused(samples):
    with pytest.raises(TypeError, match="must return its value"):
        user_loss(lambda y, score: (1, 2, 3, 4), compiled=False).terms(*samples)
