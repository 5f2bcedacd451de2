"""From the decision values of pairs of classes to the classes' probabilities."""

import numpy as np
from scipy.special import expit

from fastml._core.arrays import Array
from fastml._core.threads import serial_blas

# No pair is ever quite certain, so that logarithms stay finite.
_LEAST_PROBABILITY = 1e-7


def fit_sigmoid(decisions: Array, is_first: Array) -> tuple[float, float]:
    """Platt's A and B, with which the first class has probability 1 / (1 + exp(A d + B))."""
    n_first, n_second = is_first.sum(), (~is_first).sum()
    # Softened labels keep the fit finite when the classes are separate.
    wanted = np.where(is_first, 1 / (n_first + 2), (n_second + 1) / (n_second + 2))
    scale = np.abs(decisions).max(initial=0) or 1
    features = np.stack([decisions / scale, np.ones(len(decisions))])

    def loss(point: Array) -> float:
        scores = point @ features
        return float((np.logaddexp(0, scores) - wanted * scores).sum())

    point = np.array([0, np.log((n_second + 1) / (n_first + 1))])
    lowest = loss(point)
    for _ in range(100):
        second = expit(point @ features)
        gradient = features @ (second - wanted)
        curvature = (features * (second * (1 - second))) @ features.T + 1e-12 * np.eye(2)
        step = np.linalg.solve(curvature, gradient)
        if gradient @ step <= 1e-10 * (1 + lowest):
            break
        while (found := loss(point - step)) > lowest:
            step /= 2
        point, lowest = point - step, found
    return point[0] / scale, point[1]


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
