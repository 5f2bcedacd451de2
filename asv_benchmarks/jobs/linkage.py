"""Bottom-up hierarchies."""

from functools import partial
from importlib import import_module

from .. import inputs
from ..job import Job


def total_height(data, heights):
    """Tied distances allow many trees, and only single linkage gives them all the same heights."""
    return float(heights.sum())


def build(module, function, data, method):
    call = getattr(import_module(module), function)
    return lambda: call(data.X, method)[:, 2]


def span(data, algorithm):
    """The spanning tree alone, without the step that numbers its merges."""
    from quitefastmst import mst_euclid

    return lambda: mst_euclid(data.X, algorithm=algorithm)[0]


def job(method, slack):
    given = partial(partial, build, method=method)
    peers = {
        "fastcluster": given("fastcluster", "linkage"),
        "SciPy": given("scipy.cluster.hierarchy", "linkage"),
    }
    if method != "average":
        peers["fastcluster vector"] = given("fastcluster", "linkage_vector")
    if method == "single":
        for algorithm in "single_kd_tree", "sesqui_kd_tree", "brute":
            peers[f"quitefastmst {algorithm.split('_')[0]}"] = partial(span, algorithm=algorithm)
    ours = given("fastml.cluster", "linkage")
    return Job(f"linkage.{method}", inputs.classes, ours, peers, total_height, slack)


JOBS = [job("ward", 1e-3), job("average", 1e-3), job("single", 1e-12)]
