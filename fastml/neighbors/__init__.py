"""Exact nearest neighbours, and the predictors built on them."""

from functools import partial

from fastml._core.namespaces import refuse_missing
from fastml.neighbors._case_base import CaseBase
from fastml.neighbors._classifier import KNeighborsClassifier
from fastml.neighbors._classifier_cv import KNeighborsClassifierCV
from fastml.neighbors._local_regression import LocallyWeightedRegression
from fastml.neighbors._nearest import NearestNeighbors
from fastml.neighbors._regressor import KNeighborsRegressor

__all__ = [
    "CaseBase",
    "KNeighborsClassifier",
    "KNeighborsClassifierCV",
    "KNeighborsRegressor",
    "LocallyWeightedRegression",
    "NearestNeighbors",
]
__getattr__ = partial(refuse_missing, __name__)
