"""The clustering estimators, at their default settings."""

from fastml import cluster

from .. import inputs
from ..jobs.cluster import inertia
from .base import _Benchmark, generated, unit


class _Clustering(_Benchmark):
    def setup(self):
        self.data = generated(inputs.tall)

    def call(self):
        return self.estimator(32, random_state=0).fit(self.data.X)

    @unit("inertia")
    def track_inertia(self):
        return inertia(self.data, self.call().cluster_centers_)


class KMeans(_Clustering):
    estimator = cluster.KMeans


class MiniBatchKMeans(_Clustering):
    estimator = cluster.MiniBatchKMeans


class BisectingKMeans(_Clustering):
    estimator = cluster.BisectingKMeans


class DPMeans(_Clustering):
    def call(self):
        return cluster.DPMeans(16).fit(self.data.X)


class SelectK(_Clustering):
    def call(self):
        return cluster.select_k(self.data.X[:20_000], random_state=0).model
