"""Fitting boosted trees: 100 rounds of 31 leaves, with 255 bins and 20 rows a leaf."""

from functools import partial
from importlib import import_module

import numpy as np

from .. import inputs
from ..job import Job

ROUNDS, LEAVES, BINS, LEAF_ROWS, RATE = 100, 31, 255, 20, 0.1


def log_loss(data, probabilities):
    found = probabilities(data.queries)[np.arange(len(data.query_y)), data.query_y]
    return float(-np.log(found.astype(np.float64)).mean())


def error(data, probabilities):
    return float(np.mean(probabilities(data.queries).argmax(axis=1) != data.query_y))


def fit_estimator(library, data):
    booster = import_module(f"{library}.ensemble").HistGradientBoostingClassifier
    return lambda: booster(early_stopping=False, random_state=0).fit(data.X, data.y).predict_proba


def fit_lightgbm(data, **options):
    from lightgbm import LGBMClassifier

    model = LGBMClassifier(n_estimators=ROUNDS, n_jobs=-1, verbose=-1, **options)
    return lambda: model.fit(data.X, data.y).predict_proba


def fit_xgboost(data):
    from xgboost import XGBClassifier

    model = XGBClassifier(
        n_estimators=ROUNDS,
        learning_rate=RATE,
        grow_policy="lossguide",
        max_leaves=LEAVES,
        max_depth=0,
        max_bin=BINS,
    )
    return lambda: model.fit(data.X, data.y).predict_proba


def fit_daal4py(data, depth):
    import daal4py

    n_classes, y = int(data.y.max()) + 1, data.y[:, None].astype(data.X.dtype)
    precision = "float" if data.X.dtype == np.float32 else "double"
    trainer = partial(
        daal4py.gbt_classification_training,
        n_classes,
        precision,
        maxIterations=ROUNDS,
        maxTreeDepth=depth,
        shrinkage=RATE,
        maxBins=BINS,
        minObservationsInLeafNode=LEAF_ROWS,
    )
    predict = partial(predict_daal4py, n_classes, precision)
    return lambda: partial(predict, trainer().compute(data.X, y).model)


def predict_daal4py(n_classes, precision, model, queries):
    import daal4py

    predictor = daal4py.gbt_classification_prediction(
        n_classes, precision, resultsToEvaluate="computeClassProbabilities"
    )
    return predictor.compute(queries, model).probabilities


def boost(name, input, quality, slack):
    peers = {
        "scikit-learn": partial(fit_estimator, "sklearn"),
        "LightGBM": fit_lightgbm,
        "LightGBM quantised": partial(
            fit_lightgbm, use_quantized_grad=True, quant_train_renew_leaf=True
        ),
        "XGBoost": fit_xgboost,
        # It has no limit on leaves. Five levels give up to 32, but may miss the quality.
        "oneDAL 5 levels": partial(fit_daal4py, depth=5),
        "oneDAL 7 levels": partial(fit_daal4py, depth=7),
    }
    return Job(name, input, partial(fit_estimator, "fastml"), peers, quality, slack)


JOBS = [
    boost("boost.table", inputs.table, log_loss, slack=0.01),
    boost("boost.dense", inputs.dense, log_loss, slack=0.01),
    boost("boost.classes", inputs.classes, error, slack=0.1),
]
