"""LinearSVC, on each of its routes."""

from fastml import svm

from .. import inputs
from .base import _Benchmark, generated, unit


class LinearSVC(_Benchmark):
    params = (["census", "text"], ["squared_hinge", "hinge"])
    param_names = ("input", "loss")

    def setup(self, input, loss):
        self.data, self.loss = generated(getattr(inputs, input)), loss

    def call(self):
        return svm.LinearSVC(loss=self.loss, random_state=0).fit(self.data.X, self.data.y)

    @unit("accuracy")
    def track_score(self, *params):
        return self.call().score(self.data.queries, self.data.query_y)
