"""The Bayes classifiers: a fit, then predictions."""

import numpy as np
from sklearn.base import clone

from fastml import naive_bayes

from .. import inputs
from ..jobs.naive_bayes import error
from .base import _Benchmark, generated, unit


class _Bayes(_Benchmark):
    def setup(self):
        self.data = generated(type(self).input)
        self.X, self.queries = map(self.prepare, (self.data.X, self.data.queries))

    def prepare(self, X):
        return X

    def call(self):
        return clone(self.model).fit(self.X, self.data.y).predict(self.queries)

    @unit("error")
    def track_error(self):
        return error(self.data, self.call())


class GaussianNB(_Bayes):
    model, input = naive_bayes.GaussianNB(), inputs.wide


class MultinomialNB(_Bayes):
    model, input = naive_bayes.MultinomialNB(alpha=0.01), inputs.text


class BernoulliNB(_Bayes):
    model, input = naive_bayes.BernoulliNB(alpha=0.01), inputs.text


class CategoricalNB(_Bayes):
    model, input = naive_bayes.CategoricalNB(), inputs.dense

    def prepare(self, X):
        return np.digitize(X, [-1, 0, 1]).astype(np.uint8)


class BayesOptimalClassifier(_Bayes):
    hypotheses = tuple(naive_bayes.GaussianNB(var_smoothing=share) for share in (0, 0.01, 0.1))
    model, input = naive_bayes.BayesOptimalClassifier(hypotheses), inputs.classes
