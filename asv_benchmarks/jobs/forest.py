"""Growing exact trees and forests."""

from functools import partial
from importlib import import_module

import numpy as np

from .. import inputs
from ..job import Job

FOREST_ROWS = 100_000


def error(data, predict):
    return float(np.mean(predict(data.queries) != data.query_y))


def fit_tree(library, data):
    tree = import_module(f"{library}.tree").DecisionTreeClassifier
    return lambda: tree(random_state=0).fit(data.X, data.y).predict


def fit_forest(library, data):
    forest = import_module(f"{library}.ensemble").RandomForestClassifier
    X, y = data.X[:FOREST_ROWS], data.y[:FOREST_ROWS]
    return lambda: forest(n_jobs=-1, random_state=0).fit(X, y).predict


def forest(name, input, peers):
    return Job(name, input, partial(fit_forest, "fastml"), peers, error, slack=0.02)


# oneDAL's forest bins each column into 256, so its thresholds are not exact.
ONEDAL = {"oneDAL sklearnex": partial(fit_forest, "sklearnex")}
JOBS = [
    Job(
        "tree.table",
        inputs.table,
        fastml=partial(fit_tree, "fastml"),
        peers={"scikit-learn": partial(fit_tree, "sklearn")},
        quality=error,
        slack=0.02,
    ),
    forest(
        "forest.table", inputs.table, {"scikit-learn": partial(fit_forest, "sklearn"), **ONEDAL}
    ),
    # scikit-learn is left out, being far slower.
    forest("forest.dense", inputs.dense, ONEDAL),
]
