"""Scaling jobs."""

from functools import partial
from importlib import import_module

import numpy as np

from .. import inputs
from ..job import Job


def wrong_values(data, scaled):
    """How many z-scores are off by over 0.001, which leaves room for sums kept in float32."""
    mean, scale = data.X.mean(axis=0, dtype=np.float64), data.X.std(axis=0, dtype=np.float64)
    blocks = zip(np.array_split(data.X, 100), np.array_split(scaled, 100), strict=True)
    return sum(int(np.sum(~(abs((X - mean) / scale - found) < 1e-3))) for X, found in blocks)


def scale_estimator(library, data):
    StandardScaler = import_module(f"{library}.preprocessing").StandardScaler
    return lambda: StandardScaler().fit_transform(data.X)


def scale_daal4py(precision, data):
    import daal4py

    zscore = partial(daal4py.normalization_zscore, precision, doScale=True)
    return lambda: zscore().compute(data.X).normalizedData


JOBS = [
    Job(
        "scaler.tall",
        inputs.dense,
        fastml=partial(scale_estimator, "fastml"),
        peers={
            "scikit-learn": partial(scale_estimator, "sklearn"),
            "oneDAL daal4py": partial(scale_daal4py, "float"),
            "oneDAL daal4py double": partial(scale_daal4py, "double"),
        },
        quality=wrong_values,
    ),
]
