"""Least-squares jobs. The targets are the inputs' classes, as numbers."""

from functools import partial
from importlib import import_module

import numpy as np

from .. import inputs
from ..job import Job


def squared_error(data, result):
    coef, intercept = result
    coef, pieces = np.ravel(coef).astype(np.float64), 1 + len(data.X) // 2000
    scores = np.concatenate([block @ coef for block in np.array_split(data.X, pieces)])
    return float(np.mean((scores + intercept - data.y) ** 2))


def fit_estimator(library, name, data):
    estimator = getattr(import_module(f"{library}.linear_model"), name)
    y = data.y.astype(data.X.dtype)

    def call():
        model = estimator().fit(data.X, y)
        return model.coef_, model.intercept_

    return call


def fit_daal4py(name, data):
    import daal4py

    y = data.y.astype(data.X.dtype)[:, None]
    ridge = name == "Ridge"
    training = daal4py.ridge_regression_training if ridge else daal4py.linear_regression_training

    def call():
        (beta,) = training(fptype="float", interceptFlag=True).compute(data.X, y).model.Beta
        return beta[1:], beta[0]

    return call


def least_squares(job, input, name):
    peers = {
        "scikit-learn": partial(fit_estimator, "sklearn", name),
        "oneDAL sklearnex": partial(fit_estimator, "sklearnex", name),
        "oneDAL daal4py": partial(fit_daal4py, name),
    }
    return Job(job, input, partial(fit_estimator, "fastml", name), peers, squared_error, 1e-4)


JOBS = [
    least_squares("least_squares.tall", inputs.dense, "LinearRegression"),
    least_squares("ridge.wide", inputs.wide, "Ridge"),
]
