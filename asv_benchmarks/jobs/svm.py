"""Support vector machines with the RBF kernel."""

from functools import partial
from importlib import import_module

import numpy as np

from .. import inputs
from ..job import Job

QUERIES = 2_000
LIBRARIES = {"oneDAL sklearnex": "sklearnex", "scikit-learn": "sklearn"}


def error(data, result):
    """Of a prediction for the first queries, or of a fitted model's for them all."""
    labels = result if isinstance(result, np.ndarray) else result.predict(data.queries)
    return float(np.mean(labels != data.query_y[: len(labels)]))


def fit(library, n_rows, C, data):
    model = import_module(f"{library}.svm").SVC
    return lambda: model(C=C).fit(data.X[:n_rows], data.y[:n_rows])


def predict(library, n_rows, C, data):
    return partial(fit(library, n_rows, C, data)().predict, data.queries[:QUERIES])


def job(name, input, entrant, n_rows, C, slack, peers):
    def enter(library):
        return partial(entrant, library, n_rows, C)

    entrants = {peer: enter(LIBRARIES[peer]) for peer in peers}
    return Job(name, input, enter("fastml"), entrants, error, slack)


# On the first three, scikit-learn is several times slower than oneDAL.
JOBS = [
    job("svc.census", inputs.census, fit, 20_000, 1, 0.01, ["oneDAL sklearnex"]),
    job("svc.wide", inputs.wide, fit, 12_000, 10, 0.02, ["oneDAL sklearnex"]),
    job("svc.predict", inputs.wide, predict, 12_000, 10, 0.02, ["oneDAL sklearnex"]),
    job("svc.classes", inputs.classes, fit, 16_000, 10, 0.02, ["scikit-learn", "oneDAL sklearnex"]),
]
