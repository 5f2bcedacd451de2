"""Nearest-neighbour jobs: build an index, then find ten neighbours for every query."""

from dataclasses import replace
from functools import lru_cache, partial
from importlib import import_module

import numpy as np
from scipy.spatial import KDTree
from scipy.spatial.distance import cdist

from .. import inputs
from ..job import Job

K = 10
CHECKED_QUERIES = 200
LEAF_SIZE = 32  # the fastest for pykdtree and for SciPy, on both inputs


@lru_cache(maxsize=1)
def true_distances(data, metric):
    """Brute force in float64, on the first queries: a random sample, as they are shuffled."""
    queries = data.queries[:CHECKED_QUERIES].astype(np.float64)
    best = np.full((len(queries), K), np.inf)
    for block in np.array_split(data.X, 1 + len(data.X) // 1000):
        best = np.partition(np.hstack([best, cdist(queries, block, metric)]), K - 1)[:, :K]
    return np.sort(best)


def wrong_neighbours(data, indices, metric="euclidean"):
    """The share of neighbours that are repeated, or farther than the true one of their rank.

    Judging by distance lets ties go either way. So may distances that differ by a rounding
    error in the input's precision, lest a fast peer be ruled out for that alone.
    """
    truth = true_distances(data, metric)
    wrong = 0
    for query, found, expected in zip(data.queries, indices[: len(truth)], truth, strict=False):
        distances = np.sort(cdist([query], data.X[np.unique(found)], metric)[0])
        limits = expected[: len(distances)] * (1 + 100 * float(np.finfo(data.X.dtype).eps))
        wrong += K - np.count_nonzero(distances <= limits)
    return wrong / truth.size


def wrong_manhattan_neighbours(data, indices):
    return wrong_neighbours(data, indices, "cityblock")


def search_estimator(library, data, **options):
    NearestNeighbors = import_module(f"{library}.neighbors").NearestNeighbors
    model = partial(NearestNeighbors, n_neighbors=K, **options)
    return lambda: model().fit(data.X).kneighbors(data.queries)[1]


def search_daal4py(data):
    import daal4py

    precision = "float" if data.X.dtype == np.float32 else "double"
    settings = {"k": K, "fptype": precision, "resultsToEvaluate": "none"}
    wanted = "computeIndicesOfNeighbors|computeDistances"

    def call():
        train = daal4py.bf_knn_classification_training(dataUseInModel="doUse", **settings)
        query = daal4py.bf_knn_classification_prediction(resultsToCompute=wanted, **settings)
        return query.compute(data.queries, train.compute(data.X).model).indices

    return call


def search_faiss(data):
    import faiss

    # The flat index's search, without its copy of X.
    return lambda: faiss.knn(data.queries, data.X, K)[1]


def search_pykdtree(data):
    from pykdtree import kdtree

    return lambda: kdtree.KDTree(data.X, LEAF_SIZE).query(data.queries, k=K)[1]


def search_scipy(data):
    # Midpoint splits build faster than median ones.
    build = partial(KDTree, data.X, LEAF_SIZE, balanced_tree=False)
    return lambda: build().query(data.queries, K, workers=-1)[1]


def manhattan(a, b):
    return np.abs(a - b).sum()


def search_callable(library, data, **options):
    search = partial(search_estimator, library, metric=manhattan, **options)
    search(replace(data, X=data.X[:100], queries=data.queries[:2]))()  # fastml compiles here
    return search(data)


def small_tall(folder):
    data = inputs.tall(folder)
    return replace(data, X=data.X[:5000], queries=data.queries[:400])


def estimator(library, algorithm):
    return partial(search_estimator, library, algorithm=algorithm, n_jobs=-1)


# Trees are hopeless on many columns, and scans on few.
SCANS = {
    "scikit-learn": estimator("sklearn", "brute"),
    "oneDAL sklearnex": estimator("sklearnex", "brute"),
    "oneDAL daal4py": search_daal4py,
    "faiss": search_faiss,
}
TREES = {
    "pykdtree": search_pykdtree,
    "SciPy": search_scipy,
    "scikit-learn": estimator("sklearn", "kd_tree"),
    "oneDAL sklearnex": estimator("sklearnex", "kd_tree"),
}
OURS = partial(search_estimator, "fastml")

JOBS = [
    Job("knn.wide", inputs.wide, OURS, SCANS, wrong_neighbours),
    Job("knn.noise", inputs.noise, OURS, SCANS, wrong_neighbours),
    Job("knn.tall", inputs.tall, OURS, TREES, wrong_neighbours),
    Job("knn.low", inputs.low, OURS, TREES, wrong_neighbours),
    Job(
        "knn.callable",
        small_tall,
        fastml=partial(search_callable, "fastml"),
        # No n_jobs: scikit-learn's threads would only contend for the GIL.
        peers={
            "scikit-learn brute": partial(search_callable, "sklearn", algorithm="brute"),
            "scikit-learn auto": partial(search_callable, "sklearn", algorithm="auto"),
        },
        quality=wrong_manhattan_neighbours,
        target=50,
        in_mean=False,
    ),
]
