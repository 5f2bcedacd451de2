"""Clustering."""

from functools import partial

from fastml._core.namespaces import refuse_missing
from fastml.cluster._bisecting import BisectingKMeans
from fastml.cluster._dbscan import DBSCAN
from fastml.cluster._dpmeans import DPMeans
from fastml.cluster._hierarchy.agglomerative import AgglomerativeClustering
from fastml.cluster._hierarchy.linkage import linkage
from fastml.cluster._kmeans import KMeans
from fastml.cluster._minibatch import MiniBatchKMeans
from fastml.cluster._selection import select_k

__all__ = [
    "DBSCAN",
    "AgglomerativeClustering",
    "BisectingKMeans",
    "DPMeans",
    "KMeans",
    "MiniBatchKMeans",
    "linkage",
    "select_k",
]
__getattr__ = partial(refuse_missing, __name__)
