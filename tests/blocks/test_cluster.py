"""Fits on worker processes, some of which are lost or short of memory."""

import itertools
import os
import signal

import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from distributed import Client
from sklearn.base import clone, is_regressor

import fastml
from fastml._core.dask import blocks
from fastml.anomaly import GaussianAnomalyDetector
from fastml.cluster import KMeans
from fastml.decomposition import PCA
from fastml.ensemble import HistGradientBoostingClassifier
from fastml.linear_model import LinearRegression, LogisticRegression, Ridge
from fastml.mixture import GaussianMixture
from fastml.naive_bayes import BernoulliNB, GaussianNB
from fastml.preprocessing import StandardScaler

ITERATIVE = [
    KMeans(5, max_iter=6, random_state=0),
    LogisticRegression(),
    HistGradientBoostingClassifier(max_iter=2, max_leaf_nodes=4, random_state=0),
]
MODELS = [
    *ITERATIVE,
    GaussianMixture(2, tol=0.05, random_state=0),
    PCA(2),
    LinearRegression(),
    Ridge(),
    GaussianNB(),
    BernoulliNB(),
    StandardScaler(),
    GaussianAnomalyDetector("full"),
]


def _name(model):
    return type(model).__name__


def _answer(model, X):
    return getattr(model, "transform", getattr(model, "predict", None))(X)


@pytest.mark.parametrize("model", MODELS, ids=_name)
def test_workers_fit_and_answer_as_memory_does(model, client, table, same_fit, tmp_path):
    X, classes, values, _ = table
    frame = pd.DataFrame(X, columns=list("abcd"))
    rows, y = (
        dd.from_pandas(frame, 3).persist(),
        da.from_array(values if is_regressor(model) else classes),
    )
    found = same_fit(model, rows, y)
    fastml.save(found, tmp_path / "model")
    expected = _answer(fastml.load(tmp_path / "model"), frame)
    np.testing.assert_allclose(_answer(found, rows).compute(), expected)


@pytest.mark.parametrize("model", ITERATIVE, ids=_name)
def test_a_worker_is_killed_during_a_fit(model, client, table, same_fit, monkeypatch):
    client.wait_for_workers(2, timeout=60)
    X = da.from_array(table[0], (100, 4)).persist()
    X.sum().compute()
    calls, run, killed = itertools.count(), blocks._run, []

    def run_and_kill(*arguments, **options):
        if next(calls) == (20 if hasattr(model, "max_leaf_nodes") else 7):
            holder = max(held := client.has_what(), key=lambda worker: len(held[worker]))
            killed.append(client.run(os.getpid, workers=[holder])[holder])
            os.kill(killed[0], signal.SIGTERM if os.name == "nt" else signal.SIGKILL)
        return run(*arguments, **options)

    monkeypatch.setattr(blocks, "_run", run_and_kill)
    found = same_fit(model, X, table[1])
    assert killed
    np.testing.assert_allclose(_answer(found, X), _answer(found, table[0]))


def test_a_workers_error_is_raised_as_it_is(client):
    with pytest.raises(ValueError, match="contains NaN"):
        KMeans(2).fit(da.full((9, 2), np.nan, chunks=4))


@pytest.mark.slow
def test_a_mapped_file_of_three_times_a_workers_memory(start_cluster, tmp_path, rng):
    limit, width, path = 500_000_000, 100, str(tmp_path / "X.npy")
    step, n = 31_250, 3 * limit // (8 * width)
    whole, y = (
        np.lib.format.open_memmap(path, "w+", np.float64, (n, width)),
        rng.integers(2, size=n),
    )
    for start in range(0, n, step):
        whole[start : start + step] = rng.random((step, width)) + y[start : start + step, None] / 9
    whole.flush()

    def mapped_rows(block_info):  # Local, so that it is sent by value: workers cannot import tests.
        start, stop = block_info[None]["array-location"][0]
        return np.load(path, mmap_mode="r")[start:stop]

    X = da.map_blocks(mapped_rows, chunks=((step,) * (n // step), (width,)), meta=np.empty((0, 0)))
    models = (
        KMeans(2, init=np.array(whole[:2]), max_iter=2),
        LogisticRegression(),
        Ridge(),
        StandardScaler(),
    )
    with (
        start_cluster(memory_limit=limit) as cluster,
        Client(cluster) as client,
    ):
        processes = client.run(os.getpid)
        for model in models:
            found, expected = clone(model).fit(X, y), clone(model).fit(whole, y)
            np.testing.assert_allclose(
                _answer(found, whole[:99]), _answer(expected, whole[:99]), atol=1e-8
            )
        assert client.run(os.getpid) == processes
