"""Fits of a Dask array, on local threads."""

from sklearn.base import clone

from fastml import (
    cluster,
    decomposition,
    ensemble,
    linear_model,
    mixture,
    naive_bayes,
    preprocessing,
)

from .. import inputs
from .base import _Benchmark, generated

MODELS = {
    type(model).__name__: model
    for model in (
        preprocessing.StandardScaler(),
        naive_bayes.GaussianNB(),
        decomposition.PCA(5),
        linear_model.Ridge(),
        linear_model.LogisticRegression(),
        cluster.KMeans(16, max_iter=10, random_state=0),
        mixture.GaussianMixture(4, init_params="k-means++", tol=0.1, random_state=0),
        ensemble.HistGradientBoostingClassifier(max_iter=5, random_state=0),
    )
}


class Blocks(_Benchmark):
    params = tuple(MODELS)
    param_names = ("estimator",)

    def setup(self, name):
        try:
            import dask.array as da
        except ImportError:
            raise NotImplementedError("asv skips this without Dask") from None
        data = generated(inputs.dense)
        self.X, self.y = da.from_array(data.X, (250_000, -1)).persist(), data.y
        self.model = clone(MODELS[name])

    def call(self):
        return self.model.fit(self.X, self.y)
