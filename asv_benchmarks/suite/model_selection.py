"""Splitting, diagnosis and error analysis."""

from functools import partial

import numpy as np

from fastml import model_selection
from fastml.linear_model import GDRegressor, Ridge

from .base import _Benchmark, generated


def curved(_):
    """A million rows whose noise is larger where the second column is above 1."""
    rng = np.random.default_rng(0)
    X = rng.standard_normal((1_000_000, 20), np.float32)
    return X, X[:, 0] + X[:, 2] ** 2 + rng.normal(0, 1 + 2 * (X[:, 1] > 1))


class Diagnosis(_Benchmark):
    params = (
        [
            "train_val_test_split",
            "diagnose",
            "select_model",
            "compare_learning_rates",
            "error_analysis",
        ],
    )
    param_names = ("function",)

    def setup(self, function):
        X, y = generated(curved)
        parts = (X[:800_000], y[:800_000]), (X[800_000:], y[800_000:])
        arguments = {
            "train_val_test_split": (X, y),
            "diagnose": (Ridge(), *parts),
            "select_model": ([Ridge(alpha) for alpha in np.logspace(0, 4, 5)], *parts),
            "compare_learning_rates": (GDRegressor(), X, y, [0.01, 0.1, 1]),
            "error_analysis": (Ridge().fit(*parts[0]), X, y),
        }
        self.call = partial(getattr(model_selection, function), *arguments[function])
