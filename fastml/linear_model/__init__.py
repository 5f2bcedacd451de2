"""Linear models."""

from functools import partial

from fastml._core.namespaces import refuse_missing
from fastml.linear_model._logistic.regression import LogisticRegression
from fastml.linear_model._logistic.search import LogisticRegressionCV

__all__ = [
    "LogisticRegression",
    "LogisticRegressionCV",
]
__getattr__ = partial(refuse_missing, __name__)
