"""Growing exact trees and forests."""

from functools import partial
from importlib import import_module

import numpy as np

from .. import inputs
from ..job import Job

FOREST_ROWS = 100_000


def error(data, predict):
    return float(np.mean(predict(data.queries).ravel() != data.query_y))


def fit_tree(library, data):
    tree = import_module(f"{library}.tree").DecisionTreeClassifier
    return lambda: tree(random_state=0).fit(data.X, data.y).predict


def fit_daal4py_tree(data):
    import daal4py

    y = data.y[:, None].astype(data.X.dtype)
    trainer = partial(daal4py.decision_tree_classification_training, 2, "float")
    predictor = daal4py.decision_tree_classification_prediction(2, "float")

    def call():
        model = trainer(splitCriterion="gini", pruning="none").compute(data.X, y).model
        return lambda queries: predictor.compute(queries, model).prediction

    return call


def fit_forest(library, data):
    forest = import_module(f"{library}.ensemble").RandomForestClassifier
    X, y = data.X[:FOREST_ROWS], data.y[:FOREST_ROWS]
    return lambda: forest(n_jobs=-1, random_state=0).fit(X, y).predict


def forest(name, input, first):
    """oneDAL's forest bins each column into 256, so its thresholds are not exact."""
    peers = {
        "scikit-learn": partial(fit_forest, "sklearn"),
        "oneDAL sklearnex": partial(fit_forest, "sklearnex"),
    }
    peers = {peer: peers[peer] for peer in list(peers)[first:]}
    return Job(name, input, partial(fit_forest, "fastml"), peers, error, slack=0.02)


JOBS = [
    Job(
        "tree.table",
        inputs.table,
        fastml=partial(fit_tree, "fastml"),
        peers={"scikit-learn": partial(fit_tree, "sklearn"), "oneDAL daal4py": fit_daal4py_tree},
        quality=error,
        slack=0.02,
    ),
    forest("forest.table", inputs.table, first=0),
    # scikit-learn takes most of a minute.
    forest("forest.dense", inputs.dense, first=1),
]
