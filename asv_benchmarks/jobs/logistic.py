"""Logistic and softmax regression jobs. Every entrant runs until its own default test is met."""

from functools import partial
from importlib import import_module

import numpy as np
from scipy.special import logsumexp

from .. import inputs
from ..job import Job


def objective(data, result):
    """The summed log loss plus the default penalty, worked out here in float64."""
    coef, intercept = (np.asarray(each, np.float64) for each in result)
    total = np.sum(coef**2) / 2
    for start in range(0, len(data.y), 50_000):
        rows = slice(start, start + 50_000)
        scores = data.X[rows] @ coef.T + intercept
        if len(coef) == 1:
            scores = np.c_[np.zeros(len(scores)), scores]
        total += np.sum(logsumexp(scores, axis=1) - scores[np.arange(len(scores)), data.y[rows]])
    return float(total)


def error(data, labels):
    return float(np.mean(np.concatenate(labels) != data.query_y[: len(labels)]))


def estimator(library, **options):
    return import_module(f"{library}.linear_model").LogisticRegression(max_iter=10_000, **options)


def fit_estimator(library, data, **options):
    model = estimator(library, **options)
    return lambda: (model.fit(data.X, data.y).coef_, model.intercept_)


def predict_rows(library, data):
    # The fit is not timed, and is tight so that every entrant predicts with the same model.
    model = estimator(library, solver="newton-cholesky", tol=1e-8).fit(data.X, data.y)
    rows = np.split(data.queries[:1000], 1000)
    return lambda: [model.predict(row) for row in rows]


def fit(name, input, slack, solvers, with_onedal=True):
    peers = {"scikit-learn": partial(fit_estimator, "sklearn")}
    peers |= {solver: partial(fit_estimator, "sklearn", solver=solver) for solver in solvers}
    if with_onedal:
        peers["oneDAL sklearnex"] = partial(fit_estimator, "sklearnex")
        peers["oneDAL newton-cg"] = partial(fit_estimator, "sklearnex", solver="newton-cg")
    return Job(name, input, partial(fit_estimator, "fastml"), peers, objective, slack)


NEWTON = ("newton-cholesky", "newton-cg")
JOBS = [
    fit("logistic.census", inputs.census, 1e-4, NEWTON),
    fit("logistic.tall", inputs.dense, 1e-4, NEWTON),
    fit("softmax.classes", inputs.classes, 1e-3, NEWTON),
    # oneDAL hands sparse input back to scikit-learn, and the Hessian would not fit in memory.
    fit("softmax.text", inputs.text, 1e-3, ("newton-cg", "saga"), with_onedal=False),
    Job(
        "latency.logistic",
        inputs.census,
        fastml=partial(predict_rows, "fastml"),
        peers={"scikit-learn": partial(predict_rows, "sklearn")},
        quality=error,
    ),
]
