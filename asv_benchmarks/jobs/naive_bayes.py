"""The naive Bayes job: a fit, then predictions for the queries."""

from functools import partial
from importlib import import_module

import numpy as np

from .. import inputs
from ..job import Job


def error(data, predictions):
    return float(np.mean(predictions != data.query_y))


def fit_and_predict(library, data):
    estimator = import_module(f"{library}.naive_bayes").GaussianNB
    return lambda: estimator().fit(data.X, data.y).predict(data.queries)


# oneDAL has only the multinomial model.
PEERS = {"scikit-learn": partial(fit_and_predict, "sklearn")}
JOBS = [Job("bayes.wide", inputs.wide, partial(fit_and_predict, "fastml"), PEERS, error, 0.01)]
