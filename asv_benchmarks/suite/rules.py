"""The rule learners: a fit, then predictions."""

import numpy as np

from fastml import rules

from .. import inputs
from ..jobs.naive_bayes import error
from .base import _Benchmark, generated, unit


class FOIL(_Benchmark):
    def setup(self):
        self.data = generated(inputs.classes)

    def call(self):
        return rules.FOIL().fit(self.data.X, self.data.y).predict(self.data.queries)

    @unit("error")
    def track_error(self):
        return error(self.data, self.call())


class Concepts(_Benchmark):
    params = (["FindS", "CandidateElimination"],)
    param_names = ("learner",)

    def setup(self, name):
        X = np.random.default_rng(0).integers(3, size=(200_000, 20), dtype=np.int8)
        y = (X[:, :4] == 0).all(axis=1)
        self.call = lambda: getattr(rules, name)().fit(X, y).predict(X)
