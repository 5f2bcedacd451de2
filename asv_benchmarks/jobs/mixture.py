"""Gaussian mixture jobs. Every entrant starts from the first rows, with unit covariances."""

import warnings
from functools import partial
from importlib import import_module

import numpy as np
from scipy.special import logsumexp

from .. import inputs
from ..job import Job

COMPONENTS, ITERATIONS, REGULARISER = 16, 20, 1e-6


def negative_log_likelihood(data, result):
    """The mean over the rows, worked out here from the weights, means and covariances."""
    scores = []
    for weight, mean, covariance in zip(*result, strict=True):
        root = np.linalg.cholesky(covariance if covariance.ndim == 2 else np.diag(covariance))
        squares = (((data.X - mean) @ np.linalg.inv(root).T) ** 2).sum(axis=1)
        scores.append(np.log(weight) - np.log(root.diagonal()).sum() - squares / 2)
    return float(data.X.shape[1] * np.log(2 * np.pi) / 2 - logsumexp(scores, axis=0).mean())


def start(X, kind):
    unit = np.eye(X.shape[1]) if kind == "full" else np.ones(X.shape[1])
    return np.full(COMPONENTS, 1 / COMPONENTS), X[:COMPONENTS].copy(), np.array([unit] * COMPONENTS)


def fit_estimator(library, data, kind):
    weights, means, units = start(data.X, kind)
    model = import_module(f"{library}.mixture").GaussianMixture(
        COMPONENTS,
        covariance_type=kind,
        tol=0,
        reg_covar=REGULARISER,
        max_iter=ITERATIONS,
        weights_init=weights,
        means_init=means,
        precisions_init=units,
    )

    def call():
        with warnings.catch_warnings(action="ignore"):
            model.fit(data.X)
        return model.weights_, model.means_, model.covariances_

    return call


def fit_daal4py(data, kind):
    import daal4py

    weights, means, units = start(data.X, kind)
    storage = "full" if kind == "full" else "diagonal"

    def call():
        result = daal4py.em_gmm(
            COMPONENTS,
            maxIterations=ITERATIONS,
            accuracyThreshold=0,
            regularizationFactor=REGULARISER,
            covarianceStorage=storage,
        ).compute(data.X, weights[None], means, [np.atleast_2d(unit) for unit in units])
        return result.weights.ravel(), result.means, np.reshape(result.covariances, units.shape)

    return call


JOBS = [
    Job(
        f"gmm.{kind}",
        inputs.tall,
        fastml=partial(fit_estimator, "fastml", kind=kind),
        peers={
            "scikit-learn": partial(fit_estimator, "sklearn", kind=kind),
            "oneDAL daal4py": partial(fit_daal4py, kind=kind),
        },
        quality=negative_log_likelihood,
        slack=0.001,
    )
    for kind in ("full", "diag")
]
