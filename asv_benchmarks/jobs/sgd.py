"""Stochastic gradient descent jobs. oneDAL is no peer: daal4py 2026 has no SGD solver."""

from functools import partial
from importlib import import_module

import numpy as np

from .. import inputs
from ..job import Job


def error_rate(data, model):
    """Worked out here, from the weights, on the held-out rows."""
    scores = data.queries @ model.coef_.T + model.intercept_
    predicted = scores[:, 0] > 0 if scores.shape[1] == 1 else scores.argmax(axis=1)
    return float(np.mean(predicted != data.query_y))


def fit_classifier(library, data, **settings):
    SGDClassifier = import_module(f"{library}.linear_model").SGDClassifier
    return lambda: SGDClassifier(tol=None, n_jobs=-1, random_state=0, **settings).fit(
        data.X, data.y
    )


def sgd(name, input, **settings):
    given = partial(partial, fit_classifier, **settings)
    return Job(name, input, given("fastml"), {"scikit-learn": given("sklearn")}, error_rate, 0.05)


JOBS = [
    sgd("sgd.tall", inputs.dense, loss="log_loss", max_iter=5),
    sgd("sgd.text", inputs.text, loss="hinge", max_iter=10),
]
