"""Scaling jobs."""

from functools import partial
from importlib import import_module

import numpy as np

from .. import inputs
from ..job import Job


def wrong_values(data, scaled):
    """How many z-scores are further from those of float64 than float32's rounding explains."""
    mean, scale = data.X.mean(axis=0, dtype=np.float64), data.X.std(axis=0, dtype=np.float64)
    blocks = zip(np.array_split(data.X, 100), np.array_split(scaled, 100), strict=True)
    return sum(int(np.sum(~(abs((X - mean) / scale - found) < 1e-4))) for X, found in blocks)


def scale_estimator(library, data):
    StandardScaler = import_module(f"{library}.preprocessing").StandardScaler
    return lambda: StandardScaler().fit_transform(data.X)


def scale_daal4py(data):
    import daal4py

    precision = "float" if data.X.dtype == np.float32 else "double"
    return lambda: daal4py.normalization_zscore(precision).compute(data.X).normalizedData


JOBS = [
    Job(
        "scaler.tall",
        inputs.dense,
        fastml=partial(scale_estimator, "fastml"),
        peers={
            "scikit-learn": partial(scale_estimator, "sklearn"),
            "oneDAL daal4py": scale_daal4py,
        },
        quality=wrong_values,
    ),
]
