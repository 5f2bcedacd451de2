"""Linear models."""

from functools import partial

from fastml._core.namespaces import refuse_missing
from fastml.linear_model._gd_classifier import GDClassifier
from fastml.linear_model._gd_regressor import GDRegressor
from fastml.linear_model._logistic.regression import LogisticRegression
from fastml.linear_model._logistic.search import LogisticRegressionCV
from fastml.linear_model._sgd_classifier import SGDClassifier
from fastml.linear_model._sgd_regressor import SGDRegressor

__all__ = [
    "GDClassifier",
    "GDRegressor",
    "LogisticRegression",
    "LogisticRegressionCV",
    "SGDClassifier",
    "SGDRegressor",
]
__getattr__ = partial(refuse_missing, __name__)
