"""A cluster of worker processes, and the comparison of a fit by blocks with one in memory."""

import logging

import dask
import numpy as np
import pytest
from distributed import Client, LocalCluster
from sklearn.base import clone


@pytest.fixture(autouse=True)
def _in_this_thread():
    with dask.config.set(scheduler="synchronous"):
        yield


@pytest.fixture(scope="session")
def start_cluster():
    """``start_cluster(**options)``: two worker processes on loopback, for a ``with`` block."""

    def start(**options):
        return LocalCluster(
            n_workers=2,
            threads_per_worker=1,
            host="127.0.0.1",
            dashboard_address=None,
            scheduler_kwargs={"dashboard": False, "dashboard_address": "127.0.0.1:0"},
            silence_logs=logging.CRITICAL,
            **options,
        )

    return start


@pytest.fixture(scope="module")
def _client(start_cluster):
    # By default, a worker tries for 30 seconds to fetch a block from one that has died.
    impatient = dask.config.set({"distributed.comm.timeouts.connect": "3s"})
    with impatient, start_cluster() as cluster, Client(cluster) as client:
        yield client


@pytest.fixture
def client(_client, _in_this_thread):
    with dask.config.set(scheduler="dask.distributed"):
        yield _client


@pytest.fixture
def table(rng):
    """600 rows of four correlated columns, their classes in rising order, values and weights."""
    classes = np.sort(rng.integers(3, size=600))
    X = rng.normal(size=(600, 4)) @ rng.normal(size=(4, 4)) + 2 * rng.normal(size=(3, 4))[classes]
    weights = rng.integers(4, size=600) * (np.arange(600) >= 50) / 2
    return X, classes, X @ [1, -2, 0, 3] + rng.normal(size=600), weights


def _assert_same(found, expected, tolerance):
    names = {name for name in vars(expected) if name.endswith("_")}
    assert {name for name in vars(found) if name.endswith("_")} == names
    for name in names:
        ours, theirs = getattr(found, name), getattr(expected, name)
        if isinstance(theirs, list) and theirs:
            ours, theirs = np.hstack(ours), np.hstack(theirs)
        ours, theirs = np.asarray(ours), np.asarray(theirs)
        assert (ours.dtype, ours.shape) == (theirs.dtype, theirs.shape), name
        if theirs.dtype.kind == "f":
            slack = tolerance * np.nanmax(np.abs(theirs), initial=1e-3, where=np.isfinite(theirs))
            np.testing.assert_allclose(ours, theirs, rtol=0, atol=slack, err_msg=name)
        else:
            np.testing.assert_array_equal(ours, theirs, err_msg=name)
    if hasattr(expected, "_trees"):
        np.testing.assert_array_equal(found._trees.feature, expected._trees.feature)
        np.testing.assert_array_equal(found._trees.threshold, expected._trees.threshold)
        np.testing.assert_allclose(found._trees.value, expected._trees.value, 1e-5, 1e-7)


@pytest.fixture
def same_fit():
    """``same_fit(model, X, y, **more)``: fit Dask input, and compare with the fit in memory."""

    def check(model, *data, tolerance=1e-9, **more):
        found = clone(model).fit(*data, **more)
        data, more = _in_memory(data), dict(zip(more, _in_memory(more.values()), strict=True))
        _assert_same(found, clone(model).fit(*data, **more), tolerance)
        return found

    return check


def _in_memory(values):
    return [each.compute() if dask.is_dask_collection(each) else each for each in values]
