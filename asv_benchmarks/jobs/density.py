"""DBSCAN jobs. scikit-learn holds every neighbourhood at once, which limits their size."""

from functools import cache, partial
from importlib import import_module

import numpy as np

from .. import inputs
from ..job import Job


def fit_estimator(library, data, n_rows, eps, least, **options):
    DBSCAN, X = import_module(f"{library}.cluster").DBSCAN, data.X[:n_rows]

    def call():
        model = DBSCAN(eps, min_samples=least, n_jobs=-1, **options).fit(X)
        return model.labels_, model.core_sample_indices_

    return call


@cache
def reference(data, **settings):
    return fit_estimator("sklearn", data, **settings)()


def wrong_rows(data, result, **settings):
    """The share of the rows that differ from scikit-learn's in being core, or in a core's cluster.

    A border row may go to any cluster that it touches, so only whether it is noise counts.
    """

    def summary(labels, cores):
        names = np.where(np.ravel(labels) < 0, -1, -2)
        _, first, codes = np.unique(np.ravel(labels)[cores], return_index=True, return_inverse=True)
        names[cores] = cores[first][codes]
        return names

    return float(np.mean(summary(*result) != summary(*reference(data, **settings))))


def dbscan(name, input, **settings):
    given = partial(partial, fit_estimator, **settings)
    peers = {"scikit-learn": given("sklearn"), "oneDAL sklearnex": given("sklearnex")}
    quality = partial(wrong_rows, **settings)
    quality.__name__ = wrong_rows.__name__
    return Job(name, input, given("fastml"), peers, quality, target=5, in_mean=False)


JOBS = [
    dbscan("dbscan.low", inputs.low, n_rows=50_000, eps=0.05, least=10),
    dbscan("dbscan.tall", inputs.tall, n_rows=50_000, eps=0.8, least=10),
    dbscan("dbscan.wide", inputs.wide, n_rows=15_000, eps=4.0, least=5),
]
