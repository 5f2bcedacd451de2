"""The gradient-descent estimators, at their default settings."""

from fastml import linear_model

from .. import inputs
from .base import _Benchmark, generated, unit


class _Descent(_Benchmark):
    settings = ()

    def setup(self):
        self.data = generated(inputs.census)

    def call(self):
        return self.estimator(random_state=0, **dict(self.settings)).fit(self.data.X, self.data.y)

    @unit("accuracy or R2")
    def track_score(self):
        return self.call().score(self.data.queries, self.data.query_y)


class SGDClassifier(_Descent):
    estimator = linear_model.SGDClassifier


class SGDRegressor(_Descent):
    estimator = linear_model.SGDRegressor
    # Rare categories, once standardised, are too large for the default rate.
    settings = (("eta0", 0.001),)


class GDClassifier(_Descent):
    estimator = linear_model.GDClassifier


class GDRegressor(_Descent):
    estimator = linear_model.GDRegressor


class GDClassifierInBatches(GDClassifier):
    settings = (("batch_size", 32),)
