"""Fits of a Dask array on worker processes. Each entrant gets the same cluster and blocks."""

import atexit
import logging
from functools import partial
from importlib import import_module

import numpy as np
from joblib import cpu_count

from .. import inputs
from ..job import Job
from .cluster import inertia

BLOCKS_PER_WORKER = 2


def on_workers(*arrays):
    """The arrays in the memory of a new cluster, with a one-thread worker for each core."""
    import dask
    import dask.array as da
    from distributed import Client, LocalCluster, wait

    dask.config.set({"distributed.admin.large-graph-warning-threshold": "1 TB"})
    cluster = LocalCluster(
        n_workers=cpu_count(),
        threads_per_worker=1,
        host="127.0.0.1",
        dashboard_address=None,
        scheduler_kwargs={"dashboard": False, "dashboard_address": "127.0.0.1:0"},
        silence_logs=logging.ERROR,
    )
    client = Client(cluster)
    atexit.register(cluster.close)
    atexit.register(client.close)
    rows = -(-len(arrays[0]) // (BLOCKS_PER_WORKER * cpu_count()))
    held = dask.persist(*(da.from_array(each, (rows, *each.shape[1:])) for each in arrays))
    wait(held)
    return held


def warmed(fit, *arrays):
    """A first fit, to a few rows of each block, imports and compiles on the workers."""
    fit(*(each[::200] for each in arrays))
    return partial(fit, *arrays)


def fit_kmeans(library, data, init=None):
    KMeans, (X,) = import_module(f"{library}.cluster").KMeans, on_workers(data.X)
    model = KMeans(
        64, init=init or data.X[:64].copy(), max_iter=20, tol=0, n_init=1, random_state=0
    )
    return warmed(lambda rows: model.fit(rows).cluster_centers_, X)


def fit_logistic(library, data, **options):
    model = import_module(f"{library}.linear_model").LogisticRegression(**options)
    arrays = on_workers(data.X, data.y)
    return warmed(lambda X, y: np.append(model.fit(X, y).coef_, model.intercept_), *arrays)


def objective(data, weights):
    scores = data.X @ weights[:-1].astype(np.float64) + weights[-1]
    return float(
        (np.logaddexp(0, scores) - data.y * scores).sum() + weights[:-1] @ weights[:-1] / 2
    )


JOBS = [
    Job(
        "dask.kmeans",
        inputs.dense,
        partial(fit_kmeans, "fastml"),
        {"dask-ml": partial(fit_kmeans, "dask_ml")},
        inertia,
        slack=0.001,
        in_mean=False,
    ),
    Job(
        "dask.seeding",
        inputs.dense,
        partial(fit_kmeans, "fastml", init="k-means++"),
        # Its own "k-means++" gathers X in one place.
        {"dask-ml": partial(fit_kmeans, "dask_ml", init="k-means||")},
        inertia,
        slack=0.002,
        in_mean=False,
    ),
    Job(
        "dask.logistic",
        inputs.dense,
        partial(fit_logistic, "fastml"),
        {
            f"dask-ml {solver}": partial(fit_logistic, "dask_ml", solver=solver)
            for solver in ("lbfgs", "newton")  # Its default, "admm", is far slower.
        },
        objective,
        slack=0.0001,
        in_mean=False,
    ),
]
