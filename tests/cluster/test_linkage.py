"""`linkage` on every route, against SciPy and against the methods' definitions."""

import importlib

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.cluster import hierarchy
from scipy.spatial.distance import pdist, squareform
from sklearn.datasets import load_iris

import fastml
from fastml._core.runtime import memory
from fastml.cluster import linkage
from fastml.cluster._hierarchy import members, searched, stored

routes = importlib.import_module("fastml.cluster._hierarchy.linkage")

METHODS = ["single", "complete", "average", "weighted", "ward", "centroid", "median"]


def take_route(patch, route):
    """Send few rows where many would go."""
    if route == "chain":
        patch.setattr(routes, "suits_tree", lambda space: False)
        return
    for module, name in [
        (routes, "FEW_ROWS"),
        (routes, "_FEWEST_FOR_TREE"),
        (routes, "_ROWS_PER_COLUMN"),
        (stored, "FEW_ROWS"),
    ]:
        patch.setattr(module, name, 0)
    for module in members, searched, stored:
        patch.setattr(module, "_FEWEST_FOR_ROUND", 6)
    patch.setattr(members, "_STORE_COST", 10**6)
    if route == "scan":
        patch.setattr(routes, "suits_tree", lambda space: False)


@pytest.fixture(params=["chain", "tree", "scan"])
def route(request, monkeypatch):
    take_route(monkeypatch, request.param)


def assert_same_tree(Z, expected, rtol=1e-10):
    assert_array_equal(Z[:, [0, 1, 3]], expected[:, [0, 1, 3]])
    assert_allclose(Z[:, 2], expected[:, 2], rtol=rtol)


def assert_greedy(Z, X, method):
    """Each merge joins two of the nearest clusters, at their distance."""
    assert hierarchy.is_valid_linkage(Z)
    n, distances = len(X), squareform(pdist(X))
    # Each cluster's rows, with the weights that its mean or mean distance gives them.
    weights = dict(enumerate(np.eye(n)))
    for node, (a, b, height, size) in enumerate(Z, n):
        names, W = list(weights), np.array(list(weights.values()))
        sizes = (W > 0).sum(axis=1)
        if method in ("single", "complete"):
            reduce = np.min if method == "single" else np.max
            to_rows = np.array([reduce(distances[w > 0], axis=0) for w in W])
            between = np.array([reduce(to_rows[:, w > 0], axis=1) for w in W])
        elif method in ("average", "weighted"):
            between = W @ distances @ W.T
        else:
            between = squareform(pdist(W @ X))
            if method == "ward":
                between *= np.sqrt(2 / np.add.outer(1 / sizes, 1 / sizes))
        np.fill_diagonal(between, np.inf)
        i, j = names.index(a), names.index(b)
        assert_allclose([between[i, j], between.min()], height, atol=1e-6)
        assert size == sizes[i] + sizes[j]
        share = 0.5 if method in ("weighted", "median") else sizes[i] / size
        weights[node] = share * weights.pop(a) + (1 - share) * weights.pop(b)


@pytest.mark.kernel
@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("shape", [(2, 1), (3, 2), (700, 2), (301, 21)])
def test_the_tree_is_scipys(route, method, shape, rng):
    X = rng.normal(size=shape) + 8 * rng.integers(2, size=(shape[0], 1))
    assert_same_tree(linkage(X, method), hierarchy.linkage(X, method))


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("width", [3, 18])
def test_any_thread_count_gives_scipys_tree_of_many_rows(method, width, rng):
    X = rng.normal(size=(2100, width))
    assert_same_tree(linkage(X, method), hierarchy.linkage(X, method))
    X = np.round(4 * X)
    found = []
    for threads in 1, 2, 5:
        with fastml.config_context(threads=threads):
            found.append(linkage(X, method).tobytes())
    assert len(set(found)) == 1


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_given_distances_are_read_and_not_changed(route, method, dtype, rng):
    condensed = pdist(rng.normal(size=(90, 3))).astype(dtype)
    expected, square = hierarchy.linkage(condensed, method), np.triu(squareform(condensed))
    condensed.flags.writeable = square.flags.writeable = False
    assert_same_tree(linkage(condensed, method), expected)
    assert_same_tree(linkage(square, method, "precomputed"), expected)
    assert_array_equal(squareform(square + square.T), condensed)


@pytest.mark.parametrize("method", ["single", "average"])
@pytest.mark.parametrize(
    "metric", ["cityblock", "chebyshev", "sqeuclidean", "cosine", "mahalanobis", "canberra"]
)
def test_other_metrics(route, method, metric, rng):
    X = rng.normal(1, size=(200, 5))
    expected = hierarchy.linkage(X, method, metric)
    assert_allclose(linkage(X, method, metric)[:, 2], expected[:, 2], rtol=1e-9)


@pytest.mark.parametrize("method", ["complete", "average", "weighted", "ward"])
def test_few_rows_settle_ties_as_scipy_does(method, rng):
    X = rng.integers(4, size=(300, 5)).astype(float)
    assert_array_equal(linkage(X, method)[:, 3], hierarchy.linkage(X, method)[:, 3])


@pytest.mark.parametrize("route", ["chain", "tree", "scan"])
@pytest.mark.parametrize("method", METHODS)
@settings(max_examples=12, deadline=None, derandomize=True, database=None)
@given(
    X=arrays(
        np.float64,
        st.tuples(st.integers(2, 30), st.integers(1, 3)),
        elements=st.integers(0, 5),
        fill=st.nothing(),
    )
)
def test_ties_and_copies_give_a_valid_tree(route, method, X):
    with pytest.MonkeyPatch.context() as patch:
        take_route(patch, route)
        assert_greedy(linkage(X, method), X, method)


@pytest.mark.parametrize("method", METHODS)
def test_growing_gaps_leave_few_mutual_pairs(route, method):
    X = np.geomspace(1, 1e3, 600)[:, None]
    assert_same_tree(linkage(X, method), hierarchy.linkage(X, method), 1e-8)


def test_a_tie_under_complete_linkage():
    heights = linkage([[0], [1], [2], [3.5]], "complete")[:, 2].tolist()
    assert heights in ([1, 1.5, 3.5], [1, 2, 3.5])


def test_scipy_reads_the_result():
    X, y = load_iris(return_X_y=True)
    Z = linkage(X, "ward")
    assert sorted(hierarchy.dendrogram(Z, no_plot=True)["leaves"]) == list(range(150))
    labels = hierarchy.fcluster(Z, 2, "maxclust")
    assert_array_equal(labels == labels[0], y == 0)


@pytest.mark.parametrize("method", ["single", "ward", "centroid", "median"])
def test_a_long_line_takes_linear_memory(method, peak_bytes):
    X, found = np.arange(70_000.0)[:, None], []
    assert peak_bytes(lambda: found.append(linkage(X, method))) < 400 * len(X)
    heights, sizes = found[0][:, 2:].T
    assert (len(heights), sizes[-1]) == (69_999, 70_000)
    if method == "single":
        assert_array_equal(heights, 1)
    if method == "ward":
        assert (heights**2).sum() / 2 == pytest.approx(X.var() * len(X))


@pytest.mark.parametrize("method", ["single", "average", "ward", "centroid"])
def test_many_copies(method):
    X = np.vstack([np.full((50_000, 2), 3), [[6, 7]]])
    heights = linkage(X, method)[:, 2]
    assert not heights[:-1].any()
    assert heights[-1] == pytest.approx(5 * (2 * 50_000 / 50_001) ** (0.5 * (method == "ward")))
    assert not linkage(X[:-1], method)[:, 2].any()


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize(
    ("dtype", "offset", "scale"),
    [(np.float64, 1.7e9, 1), (np.float32, 2.0**22, 1), (np.float32, 0, 2.0**-100)],
)
def test_offsets_and_scales_cost_no_precision(route, method, dtype, offset, scale, rng):
    X = rng.integers(1 << 20, size=(60, 3))
    Z = linkage((X * scale + offset).astype(dtype), method)
    assert_same_tree(Z / [1, 1, scale, 1], hierarchy.linkage(X, method), 1e-13)


@pytest.mark.parametrize(
    "form",
    [
        np.asfortranarray,
        np.ndarray.tolist,
        lambda X: X.repeat(2, axis=1)[:, ::2],
        lambda X: X.astype(np.uint8),
        lambda X: X.astype(">f8"),
        lambda X: pd.DataFrame(X).astype("Int64"),
        pl.DataFrame,
    ],
)
def test_any_form_gives_the_result_of_a_clean_copy(route, form, blobs):
    for method in "single", "average", "ward":
        assert_array_equal(linkage(form(blobs[0]), method), linkage(blobs[0], method))


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (([[1, 2]],), "at least 2 rows"),
        ((np.empty((0, 2)),), "0 sample"),
        (([[1], [np.nan]],), "NaN"),
        (([1, np.inf, 2],), "infinity"),
        (([1, 2],), "reshape"),
        (([1, -2, 3], "ward"), "not negative"),
        (([[1], [2]], "mean"), "'method'"),
        (([[1], [2]], "median", "cosine"), "Euclidean"),
        (([[1], [0]], "single", "cosine"), "zero vectors"),
        (([[1], [2]], "single", "precomputed"), "square"),
        (([[1, np.nan], [np.nan, 1]], "single", "nan_euclidean"), "not defined"),
        ((sparse.eye_array(3),), "toarray"),
    ],
)
def test_errors_name_their_cause(route, arguments, cause):
    with pytest.raises((ValueError, TypeError), match=cause):
        linkage(*arguments)


@pytest.mark.parametrize("method", ["complete", "average"])
def test_narrow_rows_store_few_distances(method, peak_bytes, rng):
    X = rng.normal(size=(10_000, 2))
    assert peak_bytes(lambda: linkage(X, method)) < 4 * len(X) ** 2 / 20


def test_distances_that_do_not_fit_are_refused(monkeypatch):
    monkeypatch.setattr(memory, "available_memory", lambda: 10**9)
    with pytest.raises(MemoryError, match=r"200,000 clusters would take 160.* GB.*Ward"):
        linkage(np.arange(200_000.0)[:, None], "average", "manhattan")


def test_rounds_go_on_until_the_distances_fit(monkeypatch, rng):
    X = rng.normal(size=(2500, 8))
    expected = linkage(X, "average")
    monkeypatch.setattr(memory, "_ALWAYS_FITS", 0)
    monkeypatch.setattr(memory, "available_memory", lambda: 1_500_000)
    np.testing.assert_allclose(linkage(X, "average"), expected, 1e-12)


def test_a_signal_stops_merges_that_go_one_at_a_time(monkeypatch, rng, ctrl_c_after):
    def merge_with_alarm(tree, costs, partners, n_merges):
        ctrl_c_after(0.01)
        merge(tree, costs, partners, n_merges)
        pytest.fail("the merges went on to the end")

    merge = searched.merge_by_heap
    monkeypatch.setattr(searched, "merge_by_heap", merge_with_alarm)
    with pytest.raises(KeyboardInterrupt):
        linkage(rng.normal(size=(30_000, 12)), "centroid")


@pytest.mark.slow
@pytest.mark.parametrize("method", ["single", "average", "ward"])
def test_the_letters_heights_are_scipys(method, data_file, rng):
    # The noise breaks the ties among these whole numbers, which allow many trees.
    X = np.load(data_file("letter.npz"))["X"][:16_000] + rng.normal(0, 1e-3, (16_000, 16))
    assert_same_tree(linkage(X, method), hierarchy.linkage(X, method))
