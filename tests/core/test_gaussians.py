"""Gaussian log densities, against SciPy's."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.special import log_softmax, logsumexp, softmax
from scipy.stats import multivariate_normal

from fastml._core.maths.gaussians import Gaussians, whiteners_of
from fastml._kernels.gaussians import gather_statistics

pytestmark = pytest.mark.kernel


def example(rng, form, d, k=5):
    """Rows, Gaussians, and their log joint densities."""
    X, means = rng.normal(size=(301, d)).astype(np.float32), rng.normal(size=(k, d)) / 3
    roots, weights = rng.normal(size=(k, d, 3 * d)), rng.dirichlet(np.ones(k))
    covariances = roots @ roots.swapaxes(1, 2) / (3 * d)
    if form == "diagonal":
        covariances = covariances.diagonal(0, 1, 2)
        whiteners = covariances**-0.5
    else:
        covariances = covariances[:1] if form == "shared" else covariances
        whiteners = whiteners_of(covariances)[0]
    densities = [
        multivariate_normal(mean, covariances[c % len(covariances)]).logpdf(X)
        for c, mean in enumerate(means)
    ]
    return X, Gaussians(means, whiteners, weights), np.transpose(densities) + np.log(weights)


@pytest.mark.parametrize("form", ["diagonal", "full", "shared"])
@pytest.mark.parametrize("d", [1, 2, 3, 4, 5, 6, 19])
def test_answers_are_scipys(rng, form, d):
    X, gaussians, joint = example(rng, form, d)
    for rows in X, X.astype(float), sparse.csr_array(X):
        assert_allclose(gaussians.log_joint(rows), joint)
    assert_allclose(gaussians.log_density(X), logsumexp(joint, axis=1))
    assert_allclose(gaussians.posteriors(X, np.float32), softmax(joint, axis=1), 1e-6, 1e-37)
    assert_allclose(gaussians.log_posteriors(X), log_softmax(joint, axis=1), atol=1e-12)
    assert_array_equal(gaussians.labels(X), joint.argmax(axis=1))
    assert gaussians.log_density(X[40:41]) == gaussians.log_density(X)[40]


@pytest.mark.parametrize("hard", [False, True])
@pytest.mark.parametrize("d", [1, 2, 3, 4, 5, 13, 49, 70])
def test_statistics_are_sums_over_the_shares(rng, d, hard):
    X, gaussians, joint = example(rng, "full", d)
    weights, centres = rng.integers(3, size=len(X)).astype(float), rng.normal(size=(5, d))
    shares = np.eye(5)[joint.argmax(axis=1)] if hard else softmax(joint, axis=1)
    densities = joint.max(axis=1) if hard else logsumexp(joint, axis=1)
    shares, gaps = shares.T * weights, X - centres[:, None]
    weighted = shares[..., None] * gaps
    products = weighted.swapaxes(1, 2) @ gaps
    for crossed in False, True:
        *found, second = gather_statistics(X, weights, gaussians, centres, hard, crossed, 3, 2)
        expected = [weights @ densities, shares.sum(axis=1), weighted.sum(axis=1)]
        found.append(np.tril(second) if crossed else second)
        expected.append(np.tril(products) if crossed else products.diagonal(0, 1, 2))
        for ours, theirs in zip(found, expected, strict=True):
            assert_allclose(ours, theirs, atol=1e-10)


def test_overflow_ties_and_zero_weights_give_probabilities():
    gaussians = Gaussians(np.zeros((3, 2)), np.full((3, 2), 1e100), np.array([0, 0.5, 0.5]))
    X = np.array([[0, 0], [1e140, -1e140]])
    assert gaussians.posteriors(X).tolist() == [[0, 0.5, 0.5]] * 2
    assert gaussians.labels(X).tolist() == [1, 1]
    assert np.isfinite(gaussians.log_density(X)).all()


def test_only_singular_matrices_are_lifted():
    matrices = np.array([[[1e18, 0.5], [0.5, 1e-18]], np.ones((2, 2)), [[1, 3], [3, 1]]])
    whiteners, lifts = whiteners_of(matrices)
    assert_allclose(whiteners[0] @ matrices[0] @ whiteners[0].T, np.eye(2), atol=1e-12)
    assert 0 == lifts[0] < lifts[1] < 1e-12
    assert lifts[2] == np.inf
