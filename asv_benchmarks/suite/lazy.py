"""The lazy learners: a fit, and the predictions in which their work is done."""

from fastml import neighbors

from .. import inputs
from ..jobs.lowess import curve, squared_error
from .base import _Benchmark, generated, unit


class LocallyWeightedRegression(_Benchmark):
    def setup(self):
        self.data = generated(curve)

    def call(self):
        model = neighbors.LocallyWeightedRegression().fit(self.data.X, self.data.y)
        return model.predict(self.data.queries)

    @unit("squared error")
    def track_error(self):
        return squared_error(self.data, self.call())


class CaseBase(_Benchmark):
    def setup(self):
        self.data = generated(inputs.table)

    def call(self):
        model = neighbors.CaseBase(categorical_features=[7, 8, 9, 10])
        return model.fit(self.data.X, self.data.y).predict(self.data.queries[:5000])

    @unit("accuracy")
    def track_score(self):
        return float((self.call() == self.data.query_y[:5000]).mean())
