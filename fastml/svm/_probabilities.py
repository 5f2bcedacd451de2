"""From the decision values of pairs of classes to the classes' probabilities."""

import numpy as np
from scipy.special import expit

from fastml._core.inputs.arrays import Array
from fastml._core.runtime.threads import serial_blas

# No pair is ever quite certain, so that logarithms stay finite.
_LEAST_PROBABILITY = 1e-7


def fit_sigmoids(decisions: Array, is_first: Array, sizes: Array) -> Array:
    """Platt's A and B, with which the first class has probability 1 / (1 + exp(A d + B)).

    The pairs of classes lie end to end, with `sizes` values each, and take Newton's steps together.
    """
    pairs = np.arange(len(sizes)).repeat(sizes)

    def total(values: Array) -> Array:
        return np.bincount(pairs, values, len(sizes))

    n_first, n_second = total(is_first), total(~is_first)
    # Softened labels keep the fit finite when the classes are separate.
    wanted = np.where(is_first, (1 / (n_first + 2))[pairs], (1 - 1 / (n_second + 2))[pairs])
    scales = np.zeros(len(sizes))
    np.maximum.at(scales, pairs, np.abs(decisions))
    scales[scales == 0] = 1
    x = decisions / scales[pairs]

    def measure(point: Array) -> tuple[Array, Array]:
        scores = point[0, pairs] * x + point[1, pairs]
        return scores, total(np.logaddexp(0, scores) - wanted * scores)

    point = np.array([np.zeros(len(sizes)), np.log((n_second + 1) / (n_first + 1))])
    scores, lowest = measure(point)
    for _ in range(100):
        second = expit(scores)
        errors, bends = second - wanted, second * (1 - second)
        by_A, by_B = total(errors * x), total(errors)
        AA, AB, BB = total(bends * x * x) + 1e-12, total(bends * x), total(bends) + 1e-12
        determinant = np.maximum(AA * BB - AB * AB, 1e-15 * AA * BB)
        step = np.array([BB * by_A - AB * by_B, AA * by_B - AB * by_A]) / determinant
        step *= by_A * step[0] + by_B * step[1] > 1e-10 * (1 + lowest)
        if not step.any():
            break
        while (worse := (found := measure(point - step))[1] > lowest).any():
            step[:, worse] /= 2
        point, (scores, lowest) = point - step, found
    return np.array([point[0] / scales, point[1]])


def class_probabilities(decisions: Array, A: Array, B: Array, n_classes: int) -> Array:
    """The p that sums to 1 and minimises the sum over pairs of (r[j, i] p[i] - r[i, j] p[j])².

    r[i, j] is the probability of class i, given that the class is i or j.
    """
    wins = expit(-(A * decisions + B)).clip(_LEAST_PROBABILITY, 1 - _LEAST_PROBABILITY)
    if n_classes == 2:
        return np.hstack([wins, 1 - wins])
    first, second = np.triu_indices(n_classes, 1)
    r = np.zeros((len(wins), n_classes, n_classes))
    r[:, first, second], r[:, second, first] = wins, 1 - wins
    # Adding 1 to the quadratic form is a constant under the constraint, and makes it definite.
    form, own = 1 - r * r.transpose(0, 2, 1), np.arange(n_classes)
    form[:, own, own] += np.einsum("nji,nji->ni", r, r)
    with serial_blas():
        p = np.linalg.solve(form, np.ones((n_classes, 1)))[..., 0]
    p = p.clip(_LEAST_PROBABILITY**2)
    return p / p.sum(axis=1, keepdims=True)
