"""Logistic regression, with each kind of penalty."""

from fastml import linear_model

from .. import inputs
from .base import _Benchmark, generated, unit


class _Logistic(_Benchmark):
    def call(self):
        return self.model.fit(self.data.X, self.data.y)

    @unit("accuracy")
    def track_accuracy(self, *params):
        return self.call().score(self.data.queries, self.data.query_y)


class LogisticRegression(_Logistic):
    params = (("census", "classes", "text"), (0, 1))
    param_names = ("input", "l1_ratio")

    def setup(self, input, l1_ratio):
        self.data = generated(getattr(inputs, input))
        self.model = linear_model.LogisticRegression(l1_ratio=l1_ratio)


class LogisticRegressionCV(_Logistic):
    def setup(self):
        self.data, self.model = generated(inputs.census), linear_model.LogisticRegressionCV()
