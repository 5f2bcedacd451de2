"""Bottom-up clustering, on each of its routes."""

from fastml import cluster, neighbors

from .. import inputs
from .base import _Benchmark, generated


class Linkage(_Benchmark):
    param_names = ("method", "input")
    params = (("single", "complete", "ward", "centroid"), ("low", "classes", "noise"))

    def setup(self, method, input):
        self.X, self.method = generated(getattr(inputs, input)).X[:8000], method

    def call(self):
        return cluster.linkage(self.X, self.method)


class AgglomerativeClustering(_Benchmark):
    param_names = ("connected",)
    params = (False, True)

    def setup(self, connected):
        self.X = generated(inputs.tall).X[:50_000]
        self.graph = None
        if connected:
            self.graph = neighbors.NearestNeighbors(n_neighbors=10).fit(self.X).kneighbors_graph()

    def call(self):
        return cluster.AgglomerativeClustering(32, connectivity=self.graph).fit(self.X)
