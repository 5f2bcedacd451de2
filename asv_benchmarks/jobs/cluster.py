"""k-means jobs."""

from functools import partial
from importlib import import_module

import numpy as np

from .. import inputs
from ..job import Job


def inertia(data, centres):
    """Worked out here in float64: what the entrants report differs in meaning and precision."""
    centres = centres.astype(np.float64)
    total = 0.0
    for block in np.array_split(data.X, 1 + len(data.X) // 2000):
        nearest = np.argmin((centres**2).sum(axis=1) - 2 * block @ centres.T, axis=1)
        total += float(np.sum((block - centres[nearest]) ** 2))
    return total


def query_inertia(data, result):
    centres, labels = result
    return float(np.sum((data.queries[: len(labels)] - centres[np.concatenate(labels)]) ** 2))


# Without `seeding`, entrants start from the first k rows: the inputs are already shuffled.
def fit_estimator(library, data, k, iterations, seeding, **options):
    KMeans = import_module(f"{library}.cluster").KMeans
    start = "k-means++" if seeding else data.X[:k].copy()
    settings = {"n_init": 1, "max_iter": iterations, "tol": 0, "random_state": 0, **options}
    return lambda: KMeans(k, init=start, **settings).fit(data.X).cluster_centers_


def fit_daal4py(data, k, iterations, seeding):
    import daal4py

    precision = "float" if data.X.dtype == np.float32 else "double"
    trials = 2 + int(np.log(k))  # as many as scikit-learn, for the same quality

    def call():
        start = data.X[:k]
        if seeding:
            seeder = daal4py.kmeans_init(k, precision, "plusPlusDense", nTrials=trials)
            start = seeder.compute(data.X).centroids
        lloyd = daal4py.kmeans(k, iterations, precision, accuracyThreshold=0)
        return lloyd.compute(data.X, start).centroids

    return call


def fit_faiss(data, k, iterations, seeding):
    import faiss

    X = data.X.astype(np.float32, copy=False)
    start = None if seeding else X[:k]
    options = {"init_method": faiss.ClusteringInitMethod_KMEANS_PLUS_PLUS} if seeding else {}

    def call():
        # By default faiss would fit on a sample of the rows.
        model = faiss.Kmeans(
            X.shape[1], k, niter=iterations, max_points_per_centroid=len(X), **options
        )
        model.train(X, init_centroids=start)
        return model.centroids

    return call


def predict_rows(library, data):
    KMeans = import_module(f"{library}.cluster").KMeans
    model = KMeans(64, init=data.X[:64], max_iter=5, tol=0).fit(data.X)
    rows = np.split(data.queries[:1000], 1000)
    return lambda: (model.cluster_centers_, [model.predict(row) for row in rows])


def kmeans(name, input, k, iterations, seeding=False, slack=0.001):
    given = partial(partial, k=k, iterations=iterations, seeding=seeding)
    peers = {
        "scikit-learn": given(fit_estimator, "sklearn", copy_x=False),
        "scikit-learn elkan": given(fit_estimator, "sklearn", copy_x=False, algorithm="elkan"),
        "oneDAL sklearnex": given(fit_estimator, "sklearnex", copy_x=False),
        "oneDAL daal4py": given(fit_daal4py),
        "faiss": given(fit_faiss),
    }
    return Job(name, input, given(fit_estimator, "fastml"), peers, inertia, slack)


JOBS = [
    kmeans("kmeans.wide", inputs.wide, k=100, iterations=30),
    kmeans("kmeans.tall", inputs.tall, k=64, iterations=50),
    kmeans("kmeans.seeding", inputs.tall, k=256, iterations=1, seeding=True, slack=0.02),
    Job(
        "latency.kmeans",
        inputs.tall,
        fastml=partial(predict_rows, "fastml"),
        peers={"scikit-learn": partial(predict_rows, "sklearn")},
        quality=query_inertia,
        slack=0.001,
        target=10,
        in_mean=False,
    ),
]
