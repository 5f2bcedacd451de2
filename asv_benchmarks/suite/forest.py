"""Decision trees and random forests, grown in full."""

from functools import partial

from fastml import ensemble, tree

from .. import inputs
from .base import _Benchmark, generated, unit


class _Growth(_Benchmark):
    def setup(self):
        self.data = generated(inputs.table)

    def call(self):
        return self.estimator(random_state=0).fit(self.data.X, self.data.y)

    @unit("score")
    def track_score(self):
        return self.call().score(self.data.queries, self.data.query_y)


class DecisionTreeClassifier(_Growth):
    estimator = tree.DecisionTreeClassifier


class DecisionTreeRegressor(_Growth):
    estimator = tree.DecisionTreeRegressor


class RandomForestClassifier(_Growth):
    estimator = staticmethod(partial(ensemble.RandomForestClassifier, 10))


class RandomForestRegressor(_Growth):
    estimator = staticmethod(partial(ensemble.RandomForestRegressor, 10))
