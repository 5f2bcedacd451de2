"""PCA's fit and transform, by each of its routes."""

from fastml import decomposition

from .. import inputs
from .base import _Benchmark, generated, unit


class PCA(_Benchmark):
    params = ("many rows", "few rows", "square", "sparse")
    param_names = ("shape",)

    def setup(self, shape):
        X = generated(inputs.text if shape == "sparse" else inputs.wide).X
        if shape == "square":
            X = X.reshape(-1, 6 * X.shape[1])
        self.X = X[:300] if shape == "few rows" else X
        self.model = decomposition.PCA(20)

    def call(self):
        return self.model.fit_transform(self.X)

    @unit("share")
    def track_variance_kept(self, shape):
        return float(self.model.fit(self.X).explained_variance_ratio_.sum())
