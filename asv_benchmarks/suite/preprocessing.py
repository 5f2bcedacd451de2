"""The transformers, fitted and applied at their default settings."""

from fastml import preprocessing

from .. import inputs
from .base import _Benchmark, generated


class _Transforming(_Benchmark):
    def setup(self):
        self.X = generated(inputs.tall).X

    def call(self):
        return getattr(preprocessing, type(self).__name__)().fit_transform(self.X)


class StandardScaler(_Transforming):
    pass


class MinMaxScaler(_Transforming):
    pass


class MaxAbsScaler(_Transforming):
    pass


class MeanNormalizer(_Transforming):
    pass


class PolynomialFeatures(_Transforming):
    pass


class PowerFeatures(_Transforming):
    pass


class PowerTransformer(_Transforming):
    pass


class OneHotEncoder(_Transforming):
    def setup(self):
        self.X = generated(inputs.tall).X.round(1)
