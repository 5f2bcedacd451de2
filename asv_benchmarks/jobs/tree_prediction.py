"""Predicting with fitted forests and boosters. The fits are not timed."""

from functools import partial
from importlib import import_module

import numpy as np

from .. import inputs
from ..job import Job
from .forest import FOREST_ROWS

FOREST_QUERIES, SINGLE_QUERIES = 25_000, 1000
ROUNDS, LEAVES, RATE = 100, 31, 0.1


def error(data, labels):
    labels = np.ravel(labels)
    return float(np.mean(labels != data.query_y[: len(labels)]))


def log_loss(data, probabilities):
    """From the probabilities of every class, or of the second of two."""
    probabilities = np.asarray(probabilities, np.float64)
    if probabilities.ndim == 1:
        probabilities = np.column_stack([1 - probabilities, probabilities])
    return float(-np.mean(np.log(probabilities[np.arange(len(data.query_y)), data.query_y])))


def predict_forest(library, data):
    forest = import_module(f"{library}.ensemble").RandomForestClassifier(n_jobs=-1, random_state=0)
    forest.fit(data.X[:FOREST_ROWS], data.y[:FOREST_ROWS])
    return partial(forest.predict, data.queries[:FOREST_QUERIES])


# Each of these fits a booster, and gives its quickest ways to probabilities and to one row's class.
def boost_estimator(library, data):
    booster = import_module(f"{library}.ensemble").HistGradientBoostingClassifier
    model = booster(early_stopping=False, random_state=0).fit(data.X, data.y)
    return model.predict_proba, model.predict


def _fit_lightgbm(data):
    import lightgbm

    settings = {"objective": "binary", "num_leaves": LEAVES, "learning_rate": RATE, "verbose": -1}
    return lightgbm.train(settings, lightgbm.Dataset(data.X, data.y), ROUNDS)


def boost_lightgbm(data):
    booster = _fit_lightgbm(data)
    return booster.predict, lambda row: booster.predict(row, num_threads=1) > 0.5


def boost_daal4py(data):
    """oneDAL's predictor, on LightGBM's trees."""
    import daal4py

    model = daal4py.mb.convert_model(_fit_lightgbm(data))
    return model.predict_proba, model.predict


def boost_xgboost(data):
    import xgboost

    settings = {"objective": "binary:logistic", "eta": RATE, "grow_policy": "lossguide"}
    settings |= {"max_leaves": LEAVES, "max_depth": 0}
    booster = xgboost.train(settings, xgboost.QuantileDMatrix(data.X, data.y), ROUNDS)
    alone = booster.copy()
    alone.set_param("nthread", 1)
    options = {"validate_features": False}
    return (
        partial(booster.inplace_predict, **options),
        lambda row: alone.inplace_predict(row, **options) > 0.5,
    )


def boost_catboost(data):
    """Symmetric trees of 32 leaves, which need a larger rate for the same loss."""
    import catboost

    settings = {"depth": 5, "verbose": False, "allow_writing_files": False}
    model = catboost.CatBoostClassifier(ROUNDS, 4 * RATE, **settings).fit(data.X, data.y)
    # It reads its own container twice as fast as rows, and the conversion is not timed.
    queries = catboost.Pool(np.asfortranarray(data.queries))
    return lambda _: model.predict_proba(queries), partial(model.predict, thread_count=1)


def all_at_once(fit, data):
    return partial(fit(data)[0], data.queries)


def one_at_a_time(fit, data):
    predict, rows = fit(data)[1], data.queries[:SINGLE_QUERIES, None]
    return lambda: [predict(row) for row in rows]


def boosting(name, input, ask, quality, **options):
    peers = {
        "scikit-learn": partial(boost_estimator, "sklearn"),
        "oneDAL daal4py": boost_daal4py,
        "LightGBM": boost_lightgbm,
        "XGBoost": boost_xgboost,
        "CatBoost": boost_catboost,
    }
    ours = partial(ask, partial(boost_estimator, "fastml"))
    peers = {peer: partial(ask, fit) for peer, fit in peers.items()}
    return Job(name, input, ours, peers, quality, **options)


JOBS = [
    Job(
        "forest.predict",
        inputs.table,
        fastml=partial(predict_forest, "fastml"),
        peers={
            "scikit-learn": partial(predict_forest, "sklearn"),
            "oneDAL sklearnex": partial(predict_forest, "sklearnex"),
        },
        quality=error,
        slack=0.02,
    ),
    boosting("boost.predict", inputs.dense, all_at_once, log_loss, slack=0.01),
    # The models differ, and a few of the thousand rows make a difference of 5%.
    boosting("latency.boost", inputs.table, one_at_a_time, error, slack=0.05),
]
