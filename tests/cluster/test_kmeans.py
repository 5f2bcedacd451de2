"""Lloyd's iterations, from given centres."""

import json

import numpy as np
import pytest
import sklearn.cluster
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.spatial.distance import cdist
from sklearn.exceptions import ConvergenceWarning

from fastml.cluster import KMeans

# Each takes its own route through the kernels: (columns, clusters, container).
SHAPES = {
    "one_column": (1, 3, np.asarray),
    "narrow": (7, 13, np.asarray),
    "widest_narrow": (32, 5, np.asarray),
    "wide": (33, 70, np.asarray),
    "bound_for_each_centre": (131, 19, np.asarray),
    "sparse": (45, 9, sparse.csr_array),
}


def lloyd(X, centres, weights, steps):
    """The centres after some steps, and the cost with which each step began."""
    costs = []
    for _ in range(steps):
        squares = cdist(X, centres, "sqeuclidean")
        shares = (squares.argmin(axis=1) == np.arange(len(centres))[:, None]) * weights
        costs.append(weights @ squares.min(axis=1))
        centres = shares @ X / shares.sum(axis=1, keepdims=True)
    return centres, costs


@pytest.mark.kernel
@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("shape", SHAPES)
def test_every_iteration_is_lloyds(mixture, rng, shape, dtype, weighted):
    width, k, container = SHAPES[shape]
    X = mixture(1501, width, 4, gap=0.5).astype(dtype)
    X *= rng.random(X.shape) < (0.3 if shape == "sparse" else 1)
    weights = rng.uniform(0.1, 3, len(X)) if weighted else np.ones(len(X))
    model = KMeans(k, init=X[:k], tol=0, max_iter=25)
    model.fit(container(X), sample_weight=weights if weighted else None)

    centres, costs = lloyd(X.astype(np.float64), X[:k], weights, model.n_iter_)
    assert model.n_iter_ > 5
    assert model.cluster_centers_.dtype == dtype
    assert_allclose(model.cluster_centers_, centres, np.finfo(dtype).eps, atol=1e-12)
    assert_allclose(model.cost_history_, costs, 1e-10)
    squares = cdist(X, model.cluster_centers_, "sqeuclidean")
    assert_array_equal(model.labels_, squares.argmin(axis=1))
    assert model.inertia_ == pytest.approx(weights @ squares.min(axis=1), 1e-10)


@pytest.mark.parametrize("tol", [0, 1e-4, 1e-2])
@pytest.mark.parametrize("shape", SHAPES)
def test_the_model_is_scikit_learns(mixture, shape, tol):
    width, k, container = SHAPES[shape]
    X = mixture(1000, width, 4, gap=0.5)
    ours, theirs = (
        kind(k, init=X[:k], tol=tol).fit(container(X)) for kind in (KMeans, sklearn.cluster.KMeans)
    )
    assert ours.n_iter_ == theirs.n_iter_
    assert_array_equal(ours.labels_, theirs.labels_, strict=True)
    assert_allclose(ours.cluster_centers_, theirs.cluster_centers_, atol=1e-10)
    assert ours.inertia_ == pytest.approx(theirs.inertia_, 1e-10)


@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array])
def test_whole_weights_repeat_rows_and_zero_removes_them(mixture, rng, container):
    X, counts = mixture(400, 3, 5), rng.integers(4, size=400)
    start = X[counts > 0][:6]
    X[counts == 0] *= 1e12
    weighted = KMeans(6, init=start).fit(container(X), sample_weight=counts)
    repeated = sklearn.cluster.KMeans(6, init=start).fit(X.repeat(counts, axis=0))
    assert weighted.n_iter_ == repeated.n_iter_
    assert_allclose(weighted.cluster_centers_, repeated.cluster_centers_)
    assert_array_equal(weighted.labels_.repeat(counts), repeated.labels_)
    assert weighted.inertia_ == pytest.approx(repeated.inertia_)


def test_an_empty_cluster_moves_to_the_farthest_row_that_has_weight():
    model = KMeans(3, init=[[0], [10], [-500]])
    model.fit([[0], [1], [10], [11], [30], [900]], sample_weight=[1, 1, 1, 1, 1, 0])
    assert model.cluster_centers_.ravel().tolist() == [0.5, 10.5, 30]
    assert model.labels_.tolist() == [0, 0, 1, 1, 2, 2]


def test_an_empty_cluster_is_dropped_on_request():
    X = [[0], [1], [10], [11], [30]]
    model = KMeans(3, init=[[0], [-500], [10]], empty_clusters="drop").fit(X)
    assert model.cluster_centers_.ravel().tolist() == [0.5, 17]
    assert model.labels_.tolist() == [0, 0, 1, 1, 1]
    assert model.inertia_ == pytest.approx(0.5 + 49 + 36 + 169)
    assert model.transform(X).shape[1] == len(model.get_feature_names_out()) == 2


@pytest.mark.parametrize("init", ["k-means++", "random"])
@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("values", [(2, 7), (0.1, 0.7)])
def test_fewer_distinct_rows_than_clusters(init, container, values):
    X = container(np.repeat(values, 3)[:, None])
    with pytest.warns(ConvergenceWarning, match=r"distinct clusters \(2\)") as caught:
        model = KMeans(4, init=init, random_state=0).fit(X)
    assert [warning.filename for warning in caught] == [__file__]
    assert model.inertia_ == 0
    assert np.isfinite(model.cluster_centers_).all()
    assert model.n_iter_ <= 4
    dropped = KMeans(4, init=init, random_state=0, empty_clusters="drop").fit(X)
    assert sorted(dropped.cluster_centers_.ravel()) == list(values)


@pytest.mark.kernel
@pytest.mark.parametrize(("dtype", "offset"), [(np.float32, 2.0**20), (np.float64, 1.7e15)])
def test_many_rows_at_a_large_offset_give_exact_means(dtype, offset):
    X = (offset + np.tile([0, 1, 10, 11], 250_000)).astype(dtype)[:, None]
    model = KMeans(2, init=X[:2]).fit(X)
    assert model.cluster_centers_.ravel().tolist() == [offset + 0.5, offset + 10.5]
    assert model.inertia_ == pytest.approx(len(X) / 4, 1e-9)


@pytest.mark.kernel
def test_a_far_row_that_leaves_a_cluster_leaves_no_rounding_behind(rng):
    X = np.append(rng.random(1000), [1e15, 1.8e15])[:, None]
    model = KMeans(2, init=[[0.5e15], [2e15]], tol=0).fit(X)
    assert_allclose(model.cluster_centers_.ravel(), [X[:1000].mean(), 1.4e15], 1e-12)


def test_the_courses_printed_figures(data_file):
    course = json.loads(data_file("course_exercises.json").read_text())
    figures = {each["what"]: each for each in course["expected"] if each["dataset"] == "ex7data2"}
    X, step = course["data"]["ex7data2"]["X"], figures["centroids after one step"]
    start = step["setup"]["centroids"]
    model = KMeans(3, init=start, max_iter=1).fit(X)
    assert_allclose(model.cluster_centers_, step["expected"], atol=1e-8, rtol=0)
    model.cluster_centers_ = start
    assert model.predict(X[:3]).tolist() == figures["first three assignments"]["expected"]
