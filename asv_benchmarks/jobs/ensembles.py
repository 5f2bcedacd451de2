"""Bagging, AdaBoost, and boosting as an XGBoost script does it, with an evaluation set."""

from functools import partial
from importlib import import_module

from .. import inputs
from ..job import Job
from .forest import FOREST_ROWS, error


def fit(module, data, name, **settings):
    estimator = getattr(import_module(module), name)
    X, y = data.X[:FOREST_ROWS], data.y[:FOREST_ROWS]
    watched = {"eval_set": [(data.queries, data.query_y)], "verbose": False}
    extra = watched if name.startswith("XGB") else {}
    return lambda: estimator(random_state=0, **settings).fit(X, y, **extra).predict


def job(label, peer, module, name, **settings):
    given = partial(partial, fit, name=name, **settings)
    peers = {peer: given(module)}
    return Job(label, inputs.table, given("fastml.ensemble"), peers, error, 0.02, in_mean=False)


JOBS = [
    job("bagging.table", "scikit-learn", "sklearn.ensemble", "BaggingClassifier", n_jobs=-1),
    job("adaboost.table", "scikit-learn", "sklearn.ensemble", "AdaBoostClassifier"),
    job("xgb.table", "XGBoost", "xgboost", "XGBClassifier"),
]
