"""Linear models."""

from functools import partial

from fastml._core.namespaces import refuse_missing
from fastml.linear_model._elastic_net import ElasticNet
from fastml.linear_model._gd_classifier import GDClassifier
from fastml.linear_model._gd_regressor import GDRegressor
from fastml.linear_model._lasso import Lasso
from fastml.linear_model._least_squares import LinearRegression, Ridge
from fastml.linear_model._logistic.regression import LogisticRegression
from fastml.linear_model._logistic.search import LogisticRegressionCV
from fastml.linear_model._ridge_cv import RidgeCV
from fastml.linear_model._sgd_classifier import SGDClassifier
from fastml.linear_model._sgd_regressor import SGDRegressor

__all__ = [
    "ElasticNet",
    "GDClassifier",
    "GDRegressor",
    "Lasso",
    "LinearRegression",
    "LogisticRegression",
    "LogisticRegressionCV",
    "Ridge",
    "RidgeCV",
    "SGDClassifier",
    "SGDRegressor",
]
__getattr__ = partial(refuse_missing, __name__)
