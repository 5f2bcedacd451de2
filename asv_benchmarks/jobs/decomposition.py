"""The PCA job."""

from functools import partial
from importlib import import_module

import numpy as np

from .. import inputs
from ..job import Job

N_COMPONENTS = 50


def variance_lost(data, components):
    """The share of the variance that lies outside the components' span."""
    basis = np.linalg.qr(np.asarray(components, np.float64).T)[0]
    mean, total, kept = data.X.mean(axis=0, dtype=np.float64), 0, 0
    for block in np.array_split(data.X, 1 + len(data.X) // 2000):
        centred = block - mean
        total, kept = total + np.sum(centred**2), kept + np.sum((centred @ basis) ** 2)
    return float(1 - kept / total)


def fit_estimator(library, data, **parameters):
    estimator = import_module(f"{library}.decomposition").PCA
    return lambda: estimator(N_COMPONENTS, **parameters).fit(data.X).components_


def fit_faiss(data):
    import faiss

    def call():
        model = faiss.PCAMatrix(data.X.shape[1], N_COMPONENTS)
        model.train(data.X)
        return faiss.vector_to_array(model.A).reshape(N_COMPONENTS, -1)

    return call


PEERS = {
    "scikit-learn": partial(fit_estimator, "sklearn"),
    "oneDAL": partial(fit_estimator, "sklearnex"),
    "faiss": fit_faiss,
}
JOBS = [Job("pca.wide", inputs.wide, partial(fit_estimator, "fastml"), PEERS, variance_lost, 1e-3)]
