"""The squared-error regressors, on collinear columns and on sparse ones."""

from fastml import linear_model

from .. import inputs
from .base import _Benchmark, generated, unit


class _Regression(_Benchmark):
    params = ("dense", "census", "text")
    param_names = ("input",)

    def setup(self, input):
        self.data = generated(getattr(inputs, input))

    def call(self):
        return self.estimator().fit(self.data.X, self.data.y)

    @unit("R²")
    def track_score(self, input):
        return self.call().score(self.data.queries, self.data.query_y)


class LinearRegression(_Regression):
    params = ("dense", "census")
    estimator = linear_model.LinearRegression


class Ridge(_Regression):
    estimator = linear_model.Ridge


class RidgeCV(_Regression):
    params = ("dense", "census")
    estimator = linear_model.RidgeCV


class Lasso(_Regression):
    def estimator(self):
        return linear_model.Lasso(1e-3)


class ElasticNet(_Regression):
    def estimator(self):
        return linear_model.ElasticNet(1e-3)
