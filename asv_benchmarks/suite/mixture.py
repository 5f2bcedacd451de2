"""Gaussian mixtures, and the Gaussian anomaly detector."""

from fastml import anomaly, mixture

from .. import inputs
from .base import _Benchmark, generated, unit


class GaussianMixture(_Benchmark):
    params = ("full", "tied", "diag", "spherical")
    param_names = ("covariance_type",)

    def setup(self, kind):
        self.X = generated(inputs.tall).X
        self.model = mixture.GaussianMixture(16, covariance_type=kind, random_state=0)

    def call(self):
        return self.model.fit(self.X)

    @unit("log-likelihood")
    def track_likelihood(self, kind):
        return self.call().score(self.X)


class GaussianAnomalyDetector(_Benchmark):
    params = ("diag", "full")
    param_names = ("covariance_type",)

    def setup(self, kind):
        self.data = generated(inputs.tall)
        self.model = anomaly.GaussianAnomalyDetector(kind)

    def call(self):
        return self.model.fit(self.data.X).predict(self.data.queries)
