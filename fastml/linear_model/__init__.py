"""Linear models."""

from functools import partial

from fastml._core.namespaces import refuse_missing
from fastml.linear_model._gd.classifier import GDClassifier
from fastml.linear_model._gd.regressor import GDRegressor
from fastml.linear_model._logistic.regression import LogisticRegression
from fastml.linear_model._logistic.search import LogisticRegressionCV
from fastml.linear_model._sgd.classifier import SGDClassifier
from fastml.linear_model._sgd.regressor import SGDRegressor
from fastml.linear_model._squares.elastic_net import ElasticNet
from fastml.linear_model._squares.lasso import Lasso
from fastml.linear_model._squares.regression import LinearRegression, Ridge
from fastml.linear_model._squares.ridge_cv import RidgeCV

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
