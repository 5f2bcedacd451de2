"""Support vector machines with a kernel."""

from fastml import svm

from .. import inputs
from .base import _Benchmark, generated, unit

ROWS = 10_000


class _Machine(_Benchmark):
    params = (["fit", "predict"],)
    param_names = ("method",)

    def setup(self, method):
        self.data = data = generated(self.input)
        self.model = self.estimator()
        self.call = lambda: self.model.fit(data.X[:ROWS], data.y[:ROWS])
        if method == "predict":
            self.call()
            self.call = lambda: self.model.predict(data.queries)

    @unit("score")
    def track_score(self, method):
        self.call()
        return self.model.score(self.data.queries, self.data.query_y)


class SVC(_Machine):
    estimator, input = svm.SVC, staticmethod(inputs.classes)


class SVR(_Machine):
    estimator, input = svm.SVR, staticmethod(inputs.census)
