"""LocallyWeightedRegression against NumPy's least squares."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.utils.estimator_checks import parametrize_with_checks

import fastml
from fastml.neighbors import LocallyWeightedRegression as Local


def planes(X, y, Q, kernel="gaussian", bandwidth=None, n_neighbors=None, weights=1):
    """Each query's value, then its slopes."""
    found = []
    for query in Q:
        distances = np.linalg.norm(X - query, axis=1)
        u = distances / (bandwidth or np.sort(distances)[n_neighbors - 1])
        shape = np.exp(-(u**2) / 2) if kernel == "gaussian" else np.maximum(1 - u**3, 0) ** 3
        roots = np.sqrt(shape * weights)
        design = np.c_[np.ones(len(X)), X - query] * roots[:, None]
        found.append(np.linalg.lstsq(design, (y.T * roots).T, rcond=None)[0])
    return np.array(found)


def wavy(rng, n, d):
    X = rng.uniform(-1, 1, (n, d))
    return X, np.sin(4 * X[:, 0]) + X[:, -1] ** 2 + rng.normal(0, 0.1, n)


def expected_failures(estimator):
    if estimator.n_neighbors:
        reason = "A row is counted once whatever its weight, and each repeat is too."
        return {"check_sample_weight_equivalence_on_dense_data": reason}
    return {}


@parametrize_with_checks(
    [Local(), Local(2.0), Local(n_neighbors=0.7, kernel="tricube")],
    expected_failed_checks=expected_failures,
)
def test_scikit_learn_check(estimator, check):
    check(estimator)


@pytest.mark.kernel
@pytest.mark.parametrize("kernel", ["gaussian", "tricube"])
@pytest.mark.parametrize(("n", "d"), [(70, 1), (2500, 1), (2500, 2), (701, 9)])
@pytest.mark.parametrize("window", ["bandwidth", 40, "all"])
@pytest.mark.parametrize("outputs", [1, 2])
def test_equals_weighted_least_squares(rng, kernel, n, d, window, outputs):
    X, y = wavy(rng, n, d)
    y, weights = y if outputs == 1 else np.c_[y, X[:, 0] * y], rng.uniform(0.1, 3, n)
    Q = np.r_[X[:4], rng.uniform(-1.1, 1.1, (8, d))]
    given = {"n_neighbors": n if window == "all" else window}
    if window == "bandwidth":
        given = {"bandwidth": 0.3 * d}
    model = Local(kernel=kernel, **given).fit(X, y, weights)
    expected = planes(X, y, Q, kernel, weights=weights, **given)
    assert_allclose(model.predict(Q), expected[:, 0], atol=1e-10)
    assert_allclose(model.slopes(Q), np.moveaxis(expected[:, 1:], 1, -1), atol=1e-9)


@pytest.mark.parametrize("d", [1, 2])
@pytest.mark.parametrize("choices", [{"bandwidth": [0.9, 0.4]}, {"n_neighbors": [50, 12]}], ids=str)
def test_leave_one_out_errors_are_those_of_refits(rng, d, choices):
    (X, y), (name,), weights = wavy(rng, 90, d), choices, rng.uniform(1, 2, 90)
    model = Local(kernel="gaussian", **choices).fit(X, y, weights)
    for value, error in zip(model.loo_candidates_, model.loo_errors_, strict=True):
        guesses = [
            planes(X[rest], y[rest], X[~rest], weights=weights[rest], **{name: value})[0, 0]
            for rest in ~np.eye(90, dtype=bool)
        ]
        assert error == pytest.approx(np.average((guesses - y) ** 2, weights=weights))
    assert getattr(model, f"{name}_") == model.loo_candidates_[model.loo_errors_.argmin()]


@pytest.mark.parametrize("kernel", ["gaussian", "tricube"])
@pytest.mark.parametrize("n_neighbors", [None, "loo"])
def test_the_search_finds_a_fast_wave_with_any_threads(rng, kernel, n_neighbors):
    X = rng.uniform(-1, 1, (1500, 1))
    y, found = np.sin(40 * X[:, 0]), []
    noisy = y + rng.normal(0, 0.2, len(y))
    for threads in (1, 2, 5):
        with fastml.config_context(threads=threads):
            model = Local(n_neighbors=n_neighbors, kernel=kernel, max_loo_rows=400)
            found.append(model.fit(X, noisy).predict(X))
    assert_array_equal(found[:2], found[1:])
    assert np.std(found[0] - y) < 0.08


@pytest.mark.parametrize("d", [1, 2])
def test_copies_choose_the_bandwidth_that_weights_do(rng, d):
    (X, y), counts = wavy(rng, 200, d), rng.integers(1, 4, 200)
    copied, weighted = Local().fit(X.repeat(counts, 0), y.repeat(counts)), Local().fit(X, y, counts)
    assert copied.bandwidth_ == pytest.approx(weighted.bandwidth_)
    assert_allclose(copied.predict(X), weighted.predict(X))


def test_repeats_on_a_grid_are_evidence(rng):
    X = rng.integers(5, size=(200, 1))
    assert_allclose(Local().fit(X, X[:, 0] % 2).predict(X), X[:, 0] % 2, atol=1e-3)


@pytest.mark.parametrize("sentinel", [-9999, 1e30])
@pytest.mark.parametrize("options", [{}, {"n_neighbors": "loo", "kernel": "tricube"}], ids=str)
def test_a_sentinel_does_not_choose_the_window(rng, sentinel, options):
    X, y = wavy(rng, 300, 1)
    X[0] = sentinel
    assert Local(**options).fit(X, y).score(X[1:], y[1:]) > 0.97


@pytest.mark.parametrize("kernel", ["gaussian", "tricube"])
def test_an_empty_or_singular_neighbourhood_falls_back(kernel):
    X, y = [[0, 5], [0, 5], [10, 5], [20, 5]], [1, 3, 7, 9]
    for window in {"bandwidth": 0.01}, {"bandwidth": 1e-200}:
        model = Local(kernel=kernel, **window).fit(X, y)
        assert_allclose(model.predict([[0, 5], [1, 9], [5, 5], [1e6, 0]]), [2, 2, 4.5, 9])
    assert Local(n_neighbors=2, kernel=kernel).fit(X, y).predict([[0, 5]]) == 2
    assert Local(kernel=kernel).fit([[1]], [4]).predict([[9]]) == 4
    assert Local(kernel=kernel).fit([[1]] * 3, [4, 5, 6]).predict([[9]]) == pytest.approx(5)


@settings(max_examples=60, derandomize=True, deadline=None, database=None)
@given(
    st.integers(0, 99), st.integers(1, 400), st.integers(1, 4), st.floats(0.001, 1), st.booleans()
)
def test_a_plane_is_reproduced_at_its_own_rows_despite_ties(seed, n, d, fraction, tricube):
    X = np.random.default_rng(seed).integers(3, size=(n, d))
    y = X @ np.arange(1, d + 1) - 2.0
    model = Local(n_neighbors=fraction, kernel="tricube" if tricube else "gaussian").fit(X, y)
    assert_allclose(model.predict(X), y, atol=1e-9)


@pytest.mark.parametrize(("dtype", "offset"), [(np.float64, 1.7e9), (np.float32, 2.0**16)])
def test_offsets_scales_and_idle_columns_change_nothing(blobs, dtype, offset):
    X, y = blobs[0], np.sin(blobs[0][:, 0])
    expected = Local(n_neighbors=30).fit(X, y).predict(X + 1)
    for change in (lambda X: X + offset, lambda X: X * 2.0**-40, lambda X: np.c_[X, 0 * X + 7, X]):
        model = Local(n_neighbors=30).fit(np.asfortranarray(change(X), dtype), y)
        assert_allclose(model.predict(change(X + 1).astype(dtype)), expected, atol=1e-8)


def test_rows_without_weight_are_nobodys_neighbours(rng):
    (X, y), kept = wavy(rng, 200, 2), rng.random(200) < 0.5
    expected = Local(n_neighbors=0.2).fit(X[kept], y[kept]).predict(X)
    assert_allclose(Local(n_neighbors=0.2).fit(X, y, kept).predict(X), expected)


def test_an_infinite_bandwidth_is_ordinary_least_squares(rng):
    X, y = wavy(rng, 100, 1)
    line = np.polyval(np.polyfit(X[:, 0], y, 1), X[:, 0])
    for kernel in ("gaussian", "tricube"):
        assert_allclose(Local(np.inf, kernel=kernel).fit(X, y).predict(X), line)


@pytest.mark.parametrize(
    "bad",
    [{"bandwidth": 0}, {"bandwidth": []}, {"n_neighbors": 1.5}, {"n_neighbors": 121}],
    ids=str,
)
def test_bad_windows_are_named(blobs, bad):
    with pytest.raises(ValueError, match=next(iter(bad))):
        Local(**bad).fit(*blobs)
