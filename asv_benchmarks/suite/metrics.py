"""The distances and the scores."""

from functools import partial

import numpy as np
from scipy.spatial.distance import cdist
from scipy.special import expit

from fastml import metrics

from .. import inputs
from ..jobs.metrics import decisions, predictions
from .base import _Benchmark, generated, unit


class PairwiseDistances(_Benchmark):
    params = (["euclidean", "cityblock", "cosine"],)
    param_names = ("metric",)

    def setup(self, metric):
        noise = generated(inputs.noise)
        self.X, self.Y, self.metric = noise.queries[:4000], noise.X[:8000], metric

    def call(self):
        return metrics.pairwise_distances(self.X, self.Y, metric=self.metric)

    @unit("largest relative error")
    def track_error(self, metric):
        return float(np.abs(self.call()[:100] / cdist(self.X[:100], self.Y, metric) - 1).max())


class SilhouetteScore(_Benchmark):
    def setup(self):
        self.X = generated(inputs.tall).X[:20_000]
        self.labels = cdist(self.X, self.X[:16]).argmin(axis=1)

    def call(self):
        return metrics.silhouette_score(self.X, self.labels)

    @unit("silhouette, which should never change")
    def track_score(self):
        return float(self.call())


class LabelScores(_Benchmark):
    params = (
        [
            "accuracy_score",
            "confusion_matrix",
            "precision_recall_fscore_support",
            "information_gain",
        ],
        ["integers", "text"],
    )
    param_names = ("score", "labels")

    def setup(self, score, labels):
        data = generated(inputs.dense)
        classes = np.array(["negative", "positive"] if labels == "text" else [0, 1])
        self.call = partial(getattr(metrics, score), classes[data.y], classes[predictions(data)])


class NumberScores(_Benchmark):
    params = (
        [
            "roc_auc_score",
            "precision_recall_curve",
            "best_threshold",
            "log_loss",
            "mean_squared_error",
            "mean_absolute_error",
            "r2_score",
        ],
    )
    param_names = ("score",)

    def setup(self, score):
        data = generated(inputs.dense)
        self.call = partial(getattr(metrics, score), data.y, expit(decisions(data)))
