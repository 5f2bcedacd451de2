"""Clustering."""

from functools import partial

from fastml._core.namespaces import refuse_missing
from fastml.cluster._kmeans import KMeans
from fastml.cluster._minibatch import MiniBatchKMeans

__all__ = ["KMeans", "MiniBatchKMeans"]
__getattr__ = partial(refuse_missing, __name__)
