"""The distance metrics."""

import numpy as np
from scipy.spatial.distance import cdist

from fastml import metrics

from .. import inputs
from .base import _Benchmark, generated, unit


class PairwiseDistances(_Benchmark):
    params = (["euclidean", "cityblock", "cosine"],)
    param_names = ("metric",)

    def setup(self, metric):
        noise = generated(inputs.noise)
        self.X, self.Y, self.metric = noise.queries[:4000], noise.X[:8000], metric

    def call(self):
        return metrics.pairwise_distances(self.X, self.Y, metric=self.metric)

    @unit("largest relative error")
    def track_error(self, metric):
        return float(np.abs(self.call()[:100] / cdist(self.X[:100], self.Y, metric) - 1).max())


class SilhouetteScore(_Benchmark):
    def setup(self):
        self.X = generated(inputs.tall).X[:20_000]
        self.labels = cdist(self.X, self.X[:16]).argmin(axis=1)

    def call(self):
        return metrics.silhouette_score(self.X, self.labels)

    @unit("silhouette, which should never change")
    def track_score(self):
        return float(self.call())
