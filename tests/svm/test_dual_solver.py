"""The solver behind SVC and SVR, against the optimality conditions and against LIBSVM."""

import numpy as np
import pytest
import sklearn.svm
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.spatial.distance import cdist
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics.pairwise import pairwise_kernels

import fastml
from asv_benchmarks import inputs
from fastml.svm import SVC, SVR


def noisy(rng, n_rows, width, density=1.0):
    X = rng.normal(size=(n_rows, width)) * (rng.random((n_rows, width)) < density)
    scores = X @ rng.normal(size=width) / np.sqrt(width * density)
    return X, np.sin(2 * scores) + scores + rng.normal(0, 0.3, n_rows)


def gram(model, A, B):
    A, B = (M.toarray() if sparse.issparse(M) else M.astype(np.float64) for M in (A, B))
    if model.kernel == "rbf":
        return np.exp(-model.gamma * cdist(A, B, "sqeuclidean"))
    return pairwise_kernels(A, B, model.kernel, filter_params=True, **model.get_params())


def coefficients(model):
    return (
        model.dual_coef_.toarray()[0] if sparse.issparse(model.dual_coef_) else model.dual_coef_[0]
    )


def assert_optimal(model, X, y, weights=1.0, error=1e-9):
    """The Karush-Kuhn-Tucker conditions, from a kernel matrix computed afresh."""
    alpha, bounds = np.zeros(len(y)), model.C * weights * np.ones(len(y))
    alpha[model.support_] = coefficients(model)
    fitted = gram(model, X, X[model.support_]) @ coefficients(model) + model.intercept_
    if isinstance(model, SVC):
        targets, epsilon, found = 2.0 * y - 1, 0, model.decision_function(X)
        low, high = np.minimum(targets * bounds, 0), np.maximum(targets * bounds, 0)
    else:
        targets, epsilon, found, low, high = y, model.epsilon, model.predict(X), -bounds, bounds
    assert_allclose(found, fitted, atol=error)
    assert ((low <= alpha) & (alpha <= high)).all()
    assert abs(alpha.sum()) < 1e-9
    residual, slack = targets - fitted, 1.2 * model.tol
    assert (residual < np.where(alpha < 0, -epsilon, epsilon) + slack)[alpha < high].all()
    assert (residual > np.where(alpha > 0, epsilon, -epsilon) - slack)[alpha > low].all()
    objective = alpha @ (targets + residual) / 2 - epsilon * np.abs(alpha).sum()
    assert model.dual_objective_[0] == pytest.approx(objective, rel=1e-4, abs=1e-6)


ROUTES = {
    "tiles": (13, 1, np.asarray),
    "float32": (37, 1, np.float32),
    "mostly zero": (21, 0.2, np.asarray),
    "narrow sparse": (21, 0.2, sparse.csr_array),
    "wide sparse": (300, 0.03, sparse.csr_array),
}


@pytest.mark.kernel
@pytest.mark.parametrize("kernel", ["rbf", "linear", "poly", "sigmoid"])
@pytest.mark.parametrize("route", ROUTES)
def test_every_route_reaches_the_optimum(rng, route, kernel):
    width, density, form = ROUTES[route]
    X, y = noisy(rng, 331, width, density)
    X, weights = form(X), rng.integers(3, size=331)
    options = {"kernel": kernel, "gamma": 0.5 / (width * density), "coef0": 0.25, "C": 0.5}
    error = 1e-4 if route == "float32" else 1e-9
    assert_optimal(SVC(**options).fit(X, y > 0, weights), X, y > 0, weights, error)
    assert_optimal(SVR(**options).fit(X, y, weights), X, y, weights, error)


@settings(max_examples=25, deadline=None, derandomize=True)
@given(st.integers(2, 260), st.integers(1, 9), st.sampled_from([0.01, 1, 30]), st.integers(0, 99))
def test_rows_with_many_ties_reach_the_optimum(n_rows, width, C, seed):
    rng = np.random.default_rng(seed)
    X, y = rng.integers(3, size=(n_rows, width)).astype(float), rng.permutation(n_rows) % 2
    assert_optimal(SVC(C=C, gamma=0.3).fit(X, y), X, y)
    assert_optimal(SVR(C=C, gamma=0.3, epsilon=seed % 2 / 4).fit(X, y), X, y)


@pytest.mark.kernel
@pytest.mark.parametrize("shrinking", [True, False])
def test_a_problem_large_enough_to_shrink_reaches_the_optimum(rng, shrinking):
    X, y = noisy(rng, 9000, 2)
    assert_optimal(SVC(gamma=1, shrinking=shrinking).fit(X, y > 1.5), X, y > 1.5)


@pytest.mark.parametrize(("n_rows", "n_classes"), [(5000, 2), (2500, 5)])
def test_neither_threads_nor_the_cache_change_a_bit(rng, n_rows, n_classes):
    X, y = noisy(rng, n_rows, 6)
    y, found = np.digitize(y, np.linspace(-1, 1, n_classes - 1)), []
    for threads, cache_size in (1, 200), (2, 0.001), (5, 1.5):
        with fastml.config_context(threads=threads):
            model = SVC(C=5, cache_size=cache_size).fit(X, y)
            found.append(np.append(model.dual_coef_, model.decision_function(X[:500])))
    assert_array_equal(found[1:], found[:1] * 2)
    assert_array_equal(model.decision_function(X[7:8])[0], model.decision_function(X[:99])[7])


@pytest.mark.kernel
@pytest.mark.parametrize(
    ("n_rows", "n_classes", "form"),
    [(130, 60, np.asarray), (300, 3, np.float32), (150, 2, sparse.csr_array), (700, 2, np.asarray)],
)
def test_wide_rows_give_one_model_from_a_table_or_from_panels(rng, n_rows, n_classes, form):
    X, y, found = rng.normal(size=(n_rows, 150)), np.arange(n_rows) % n_classes, []
    X = form(X * (X > 1.5))
    for threads, cache_size in (1, 200), (2, 0.001), (5, 200):
        with fastml.config_context(threads=threads):
            model = SVC(cache_size=cache_size, decision_function_shape="ovo").fit(X, y)
            found.append(model.decision_function(X[:20]))
    assert_array_equal(found[1:], found[:1] * 2)
    assert_array_equal(model.decision_function(X[7:8])[0], found[0][7])
    theirs = sklearn.svm.SVC(decision_function_shape="ovo").fit(X, y)
    assert_allclose(found[0], theirs.decision_function(X[:20]), atol=5e-3)


def test_the_cache_is_bounded(rng, peak_bytes):
    X, y = noisy(rng, 8000, 4)
    assert peak_bytes(lambda: SVC(cache_size=4).fit(X, y > 0)) < 16e6


@pytest.mark.slow
def test_100_000_rows_fit_in_little_memory(rng, peak_bytes):
    X, y = noisy(rng, 100_000, 100)
    assert peak_bytes(lambda: SVC().fit(X, y > 0)) < 300e6


@pytest.mark.parametrize(
    ("name", "file"), [("census", "adult.parquet"), ("wide", "fashion_mnist.npz")]
)
def test_the_dual_objective_is_libsvms(name, file, data_file):
    data = getattr(inputs, name)(data_file(file).parent)
    X, y = data.X[:1500], data.y[:1500] % 2
    ours, theirs = (kind(C=10, gamma=0.01).fit(X, y) for kind in (SVC, sklearn.svm.SVC))
    alpha, vectors = theirs.dual_coef_[0], theirs.support_vectors_
    objective = np.abs(alpha).sum() - alpha @ gram(theirs, vectors, vectors) @ alpha / 2
    assert ours.dual_objective_[0] == pytest.approx(objective, rel=1e-5)


def test_conflicting_copies_under_a_huge_kernel_end_at_once():
    model = SVC(kernel="poly", degree=5, gamma=1).fit([[300], [300], [700], [700]], [0, 1, 0, 1])
    assert model.n_iter_[0] <= 4
    assert_array_equal(model.dual_coef_, [[-1, -1, 1, 1]])


@pytest.mark.parametrize("options", [{"kernel": "poly", "degree": 5, "gamma": 1}, {"C": np.inf}])
def test_a_problem_that_cannot_converge_ends_with_a_warning(options):
    with pytest.warns(ConvergenceWarning, match="too small"):
        SVC(**{"kernel": "linear"} | options).fit([[300], [400], [500], [700]], [0, 1, 0, 1])


def test_max_iter_ends_a_fit(rng):
    X, y = noisy(rng, 400, 3)
    with pytest.warns(ConvergenceWarning, match="max_iter=70"):
        model = SVR(max_iter=70).fit(X, y)
    assert (model.n_iter_, model.fit_status_) == (70, 1)


def test_a_limit_that_is_enough_for_libsvm_is_enough(rng):
    X, y = noisy(rng, 1500, 5)
    limit = sklearn.svm.SVC(C=100).fit(X, y > 0).n_iter_[0]
    assert SVC(C=100, max_iter=limit).fit(X, y > 0).fit_status_ == 0


def test_a_kernel_that_is_not_symmetric_is_named(rng):
    X, y = noisy(rng, 300, 5)
    with pytest.warns(ConvergenceWarning, match="not symmetric"):
        model = SVC(kernel="precomputed").fit(X @ X.T + rng.normal(size=(300, 300)), y > 0)
    assert model.n_iter_ <= 75_000


def test_a_sentinel_target_pulls_no_more_than_any_other_outlier(rng):
    X, y = noisy(rng, 300, 3)
    near, far = (SVR().fit(X, np.r_[first, y[1:]]).predict(X) for first in (99, 1e18))
    assert_allclose(far, near, atol=5e-3)


@pytest.mark.parametrize("kernel", ["rbf", "linear"])
def test_an_offset_in_wide_sparse_rows_changes_nothing(rng, kernel):
    X, y = noisy(rng, 200, 400, 0.01)
    X[:, 7] = y.round(1)
    moved, model = X + 1.7e9 * (np.arange(400) == 7), SVR(kernel=kernel, gamma=0.2, tol=1e-5)
    expected = model.fit(X, y).predict(X)
    model.fit(sparse.csr_array(moved), y)
    for queries in moved, sparse.csr_array(moved):
        assert_allclose(model.predict(queries), expected, atol=1e-3)


@pytest.mark.parametrize("n_first", range(31, 41))
def test_with_every_row_at_its_bound_the_intercept_is_midway(rng, n_first):
    X, y = noisy(rng, 97, 2)[0], np.arange(97) < n_first
    found = SVC(C=0.01, class_weight="balanced").fit(X, y).decision_function(X)
    assert found[y].max() == pytest.approx(-found[~y].min())


def test_a_kernel_that_overflows_is_refused(blobs):
    with pytest.raises(ValueError, match="StandardScaler"):
        SVC(kernel="poly", degree=9, gamma=1).fit(*blobs)


@pytest.mark.parametrize("kernel", ["rbf", "linear"])
@pytest.mark.parametrize(("dtype", "offset"), [(np.float64, 1.7e9), (np.float32, 2.0**16)])
def test_offsets_in_the_columns_and_the_target_change_nothing(rng, kernel, dtype, offset):
    X, y = (np.round(8 * each) / 8 for each in noisy(rng, 150, 40))
    model, moved = SVR(kernel=kernel, gamma=0.02, C=0.1, tol=1e-4), (X + offset).astype(dtype)
    assert_allclose(
        model.fit(moved, y + 1e12).predict(moved) - 1e12, model.fit(X, y).predict(X), atol=2e-3
    )


@pytest.mark.kernel
@pytest.mark.parametrize(("dtype", "gap"), [(np.float64, 1.7e9), (np.float32, 4096)])
def test_close_rows_far_from_the_centre_keep_their_distances(rng, dtype, gap):
    X, y = noisy(rng, 200, 33)
    X[::2] += gap
    assert_optimal(SVC(gamma=0.03).fit(X := X.astype(dtype), y > 0), X, y > 0)


def test_a_query_at_the_end_of_float32s_range_gets_the_intercept(rng):
    X, y = noisy(rng, 100, 40)
    model = SVR().fit(X.astype(np.float32), y)
    assert model.predict(np.float32(3e38 * np.sign(X[:1]))) == model.intercept_


@pytest.mark.parametrize("n_classes", [2, 6])
def test_ctrl_c_ends_a_fit(rng, n_classes, ctrl_c_after):
    X, model = rng.normal(size=(60_000, 20)), SVC(C=1e4)
    ctrl_c_after(0.2)
    with pytest.raises(KeyboardInterrupt):
        model.fit(X, np.arange(len(X)) % n_classes)
    assert not hasattr(model, "support_")
