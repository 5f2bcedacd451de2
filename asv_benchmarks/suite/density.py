"""DBSCAN, on narrow and on wide rows."""

from fastml import cluster

from .. import inputs
from .base import _Benchmark, generated

CASES = {"low": (inputs.low, 0.05), "tall": (inputs.tall, 0.5), "noise": (inputs.noise, 8.0)}


class DBSCAN(_Benchmark):
    params = (list(CASES),)
    param_names = ("input",)

    def setup(self, case):
        input, self.eps = CASES[case]
        self.X = generated(input).X

    def call(self):
        return cluster.DBSCAN(self.eps).fit(self.X)
