"""The neighbour estimators: a fit, then an answer for every query."""

import numpy as np

from fastml import neighbors

from .. import inputs
from ..jobs.neighbors import K, wrong_neighbours
from .base import _Benchmark, generated, unit


def response(rows):
    """A smooth target to learn."""
    return np.sin(2 * rows[:, 0]) + rows[:, 1] * rows[:, 2]


class NearestNeighbors(_Benchmark):
    params = (["euclidean", "cityblock", "chebyshev", "cosine"],)
    param_names = ("metric",)

    def setup(self, metric):
        tall = generated(inputs.tall)
        self.data = inputs.Input(tall.X[:50_000], tall.queries[:5000], tall.source)
        self.model = neighbors.NearestNeighbors(n_neighbors=K, metric=metric)

    def call(self):
        return self.model.fit(self.data.X).kneighbors(self.data.queries)[1]

    @unit("share of neighbours")
    def track_wrong_neighbours(self, metric):
        return wrong_neighbours(self.data, self.call(), metric)


class _Supervised(_Benchmark):
    def setup(self):
        tall = generated(inputs.tall)
        self.X, self.queries = tall.X[:50_000], tall.queries
        self.y, self.expected = self.target(self.X), self.target(self.queries)

    def call(self):
        return self.model().fit(self.X, self.y).predict(self.queries)


class KNeighborsRegressor(_Supervised):
    model = neighbors.KNeighborsRegressor
    target = staticmethod(response)

    @unit("mean squared error")
    def track_error(self):
        return float(np.mean((self.call() - self.expected) ** 2))


class KNeighborsClassifier(_Supervised):
    model = neighbors.KNeighborsClassifier

    def target(self, rows):
        return np.digitize(response(rows), [-1, 0, 1])

    @unit("error rate")
    def track_error(self):
        return float(np.mean(self.call() != self.expected))


class KNeighborsClassifierCV(KNeighborsClassifier):
    def model(self):
        return neighbors.KNeighborsClassifierCV(n_neighbors=range(1, 31), cv=5)
