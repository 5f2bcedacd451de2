"""LinearRegression and Ridge, on every route, against independent solutions."""

import json

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import optimize, sparse
from sklearn import linear_model as peer
from sklearn.exceptions import ConvergenceWarning

from fastml.linear_model import LinearRegression, Ridge

NIST = ["Norris", "Pontius", "NoInt1", "NoInt2", "Filip", "Longley"]
NIST += [f"Wampler{number}" for number in range(1, 6)]


def solution(X, y, weights=None, alpha=0, centred=True):
    """The coefficients and the intercept by the pseudo-inverse, in float64."""
    X, y = X.astype(np.float64), y.astype(np.float64)
    weights = np.ones(len(X)) if weights is None else weights
    means, mean = (np.average(each, axis=0, weights=weights) * centred for each in (X, y))
    U, values, Vt = np.linalg.svd((X - means) * weights[:, None] ** 0.5, full_matrices=False)
    gains = np.where(values > 1e-11 * values[0], values / (values**2 + alpha + 1e-300), 0)
    coef = (y - mean).T * weights**0.5 @ U * gains @ Vt
    return coef, mean - coef @ means


def assert_fits(model, expected, tolerance):
    for found, wanted in zip((model.coef_, model.intercept_), expected, strict=True):
        np.testing.assert_allclose(found, wanted, atol=tolerance * (np.abs(wanted).max() + 1))


@pytest.mark.kernel
@pytest.mark.parametrize("shape", [(2100, 13), (400, 130), (12, 12), (9, 70)])
@pytest.mark.parametrize("kind", ["double", "single", "fortran", "sparse"])
@pytest.mark.parametrize("collinear", [False, True])
@pytest.mark.parametrize(("alpha", "centred"), [(0, True), (0, False), (2, True), (1e-12, True)])
def test_every_route_gives_the_least_norm_optimum(rng, shape, kind, collinear, alpha, centred):
    X = rng.integers(-9, 20, shape).astype("f" if kind == "single" else "d")
    X = np.asfortranarray(X) if kind == "fortran" else X
    X *= (rng.random(shape) < 0.3) | (kind != "sparse")
    if collinear:
        X[:, 0], X[:, 1], X[0] = X[:, 2] - 2 * X[:, 3], 7, X[1]
        X[:2, 0], X[:2, 1] = X[1, 2] - 2 * X[1, 3], 7
    Y, weights = rng.normal(5, size=(len(X), 2)), rng.integers(1, 4, len(X)) * 1.0
    weights[3] = 0
    model = Ridge(alpha) if alpha else LinearRegression()
    model.set_params(fit_intercept=centred)
    model.fit(sparse.csr_array(X) if kind == "sparse" else X, Y, weights)
    assert model.coef_.dtype == X.dtype
    assert_fits(model, solution(X, Y, weights, alpha, centred), 3e-6 if kind == "single" else 1e-9)


@pytest.mark.parametrize("name", NIST)
def test_nist_certified_coefficients(data_file, name):
    problem = json.loads(data_file("nist_strd.json").read_text())[name]
    X = np.array(problem["X"], np.float64)
    if X.shape[1] == 1:
        X = X ** np.arange(1, problem["polynomial_degree"] + 1)
    model = LinearRegression(fit_intercept=problem["fit_intercept"]).fit(X, problem["y"])
    found = np.r_[model.intercept_, model.coef_][-len(problem["certified_coef"]) :]
    digits = 6 if name in ("Filip", "Wampler5") else 7
    np.testing.assert_allclose(found, problem["certified_coef"], rtol=10.0**-digits)


@pytest.mark.parametrize(("name", "alpha"), [("ex1data1", 0), ("ex5data1", 1)])
def test_the_course_gradient_vanishes_at_the_fit(data_file, name, alpha):
    """The formula is first held to the course's printed gradients."""
    course = json.loads(data_file("course_exercises.json").read_text())
    X, y = (np.array(course["data"][name][key]) for key in "Xy")

    def gradient(intercept, slope):
        errors = intercept + slope * X[:, 0] - y
        return [errors.mean(), (errors @ X[:, 0] + alpha * slope) / len(y)]

    printed = [e for e in course["expected"] if (e["dataset"], e["what"]) == (name, "gradient")]
    assert printed
    for each in printed:
        assert gradient(*each["setup"]["theta"]) == pytest.approx(each["expected"])
    model = (Ridge(alpha) if alpha else LinearRegression()).fit(X, y)
    assert gradient(model.intercept_, *model.coef_) == pytest.approx([0, 0], abs=1e-10)


@settings(derandomize=True, deadline=None, max_examples=40)
@given(st.lists(st.integers(-30, 30), min_size=4, max_size=4), st.sampled_from("fd"), st.booleans())
def test_scales_and_offsets_change_nothing(powers, dtype, duplicate):
    rng, scales = np.random.default_rng(0), 2.0 ** np.array(powers)
    X, y = rng.integers(50, size=(300, 4)), rng.normal(size=300)
    expected = solution(X, y)[0] / scales
    X = (X + np.array([0, 2e4, 0, 1e5 if dtype == "f" else 1.7e9])) * scales
    if duplicate:
        X, expected = np.c_[X, X[:, 0]], np.r_[expected, expected[0]] / [2, 1, 1, 1, 2]
    model = LinearRegression().fit(X.astype(dtype), y)
    assert model.rank_ == 4
    np.testing.assert_allclose(model.coef_, expected, rtol=1e-5 if dtype == "f" else 1e-9)


@pytest.mark.parametrize("dtype", "fd")
def test_collinearity_is_judged_at_the_precision_of_the_input(rng, dtype):
    celsius = rng.normal(15, 5, 50_000).astype(dtype)
    model = LinearRegression().fit(
        np.c_[celsius, celsius + 273.15], 2 * celsius + rng.random(50_000)
    )
    assert model.rank_ == 1
    np.testing.assert_allclose(model.coef_, 1, rtol=1e-2)


@pytest.mark.parametrize("condition", [1e1, 1e2, 1e3, 1e4])
def test_float32_products_lose_no_digits(rng, condition):
    V = np.linalg.qr(rng.normal(size=(150, 150)))[0]
    X = (rng.normal(size=(3000, 150)) * np.geomspace(1, condition, 150) @ V).astype(np.float32)
    y = rng.normal(size=3000)
    expected = solution(X, y, alpha=1)[0]
    found = Ridge().fit(X, y).coef_
    np.testing.assert_allclose(found, expected, atol=3e-7 * np.abs(expected).max())


@pytest.mark.parametrize("shape", [(30, 5), (5, 30), (1, 3)])
@pytest.mark.parametrize("outputs", [(), (1,), (2,)])
@pytest.mark.parametrize("name", ["LinearRegression", "Ridge"])
def test_attributes_match_scikit_learn(rng, shape, outputs, name):
    X, y = rng.normal(size=shape), rng.normal(size=(shape[0], *outputs))
    ours, theirs = globals()[name]().fit(X, y), getattr(peer, name)().fit(X, y)
    for key in {"coef_", "intercept_", "rank_", "singular_"} & set(vars(theirs)):
        np.testing.assert_allclose(getattr(ours, key), getattr(theirs, key), atol=1e-9, strict=True)


def test_a_given_tol_cuts_singular_values(rng):
    X, y = rng.normal(size=(50, 4)) * [1, 1, 1e-4, 1e-8], rng.normal(size=50)
    assert LinearRegression().fit(X, y).rank_ == 4
    ours, theirs = (each(tol=1e-2).fit(X, y) for each in (LinearRegression, peer.LinearRegression))
    assert ours.rank_ == theirs.rank_ == 2
    np.testing.assert_allclose(ours.coef_, theirs.coef_, atol=1e-10)


def test_a_penalty_for_each_output(rng):
    X, Y = rng.normal(size=(40, 3)), rng.normal(size=(40, 3))
    expected = [solution(X, y, alpha=alpha)[0] for y, alpha in zip(Y.T, [5, 0, 5], strict=True)]
    np.testing.assert_allclose(Ridge([5, 0, 5]).fit(X, Y).coef_, expected)
    for alpha in ([1, 2], [1, -1, 1], [1, np.nan, 1]):
        with pytest.raises(ValueError, match="alpha"):
            Ridge(alpha).fit(X, Y)


@pytest.mark.parametrize(("shape", "alpha"), [((80, 20), 0), ((700, 300), 0), ((30, 300), 3)])
def test_positive_coefficients(rng, shape, alpha):
    X = (rng.normal(size=shape) + 2 * rng.normal(size=(shape[0], 1))) * rng.lognormal(
        0, 2, shape[1]
    )
    y = rng.normal(size=len(X))
    rows = np.vstack([X - X.mean(axis=0), alpha**0.5 * np.eye(shape[1])])
    expected = optimize.nnls(rows, np.r_[y - y.mean(), np.zeros(shape[1])], maxiter=10**5)[0]
    model = (Ridge(alpha) if alpha else LinearRegression()).set_params(positive=True).fit(X, y)
    np.testing.assert_allclose(model.coef_, expected, atol=1e-6 * expected.max())


@pytest.mark.parametrize("alpha", [0, 1])
def test_large_sparse_input_is_iterated(rng, alpha):
    X = sparse.random_array((4000, 1100), density=0.005, rng=rng, format="lil")
    X[:, [0]] = 1.7e9 + rng.random((4000, 1))
    y, weights = rng.normal(size=4000), rng.random(4000)
    model = Ridge(alpha, tol=1e-10).fit(X, y, weights)
    assert model.solver_ == "sparse_cg"
    assert model.n_iter_[0] < 300
    np.testing.assert_allclose(
        model.coef_, Ridge(alpha).fit(X.toarray(), y, weights).coef_, atol=1e-6
    )
    with pytest.warns(ConvergenceWarning, match="did not reach"):
        Ridge(alpha, max_iter=2).fit(X, y)


@pytest.mark.parametrize("alpha", [0, 1])
@pytest.mark.parametrize("effect", [1e-5, 1])
def test_heavy_sparse_columns_do_not_hide_the_others(rng, alpha, effect):
    X = sparse.random_array((4000, 1100), density=0.005, rng=rng, format="lil")
    y = X @ rng.normal(size=1100) + rng.normal(size=4000)
    X[:, :2] = incomes = rng.lognormal(11, 1, (4000, 2))
    y += effect * incomes.sum(axis=1)
    model = Ridge(alpha) if alpha else LinearRegression()
    expected = model.fit(X.toarray(), y).coef_
    np.testing.assert_allclose(model.fit(X, y).coef_, expected, atol=0.02)


def test_sparse_columns_of_every_scale_reach_the_best_fit(rng):
    X = sparse.random_array((4000, 1100), density=0.005, rng=rng)
    y, scales = rng.normal(size=4000), 10 ** rng.uniform(-3, 3, 1100)
    with pytest.warns(ConvergenceWarning, match="least norm"):
        found = LinearRegression().fit(X @ sparse.diags_array(scales), y).coef_
    np.testing.assert_allclose(found * scales, LinearRegression().fit(X, y).coef_, atol=1e-3)


@pytest.mark.parametrize("collinear", [False, True])
@pytest.mark.parametrize(("n", "outputs"), [(3000, 151), (20, 100_003)])
def test_many_outputs_are_not_multiplied_by_each_other(rng, n, outputs, collinear):
    X, Y = rng.normal(3, size=(n, 5)), rng.normal(size=(n, outputs)) * rng.lognormal(size=outputs)
    X[:, 0] = X[:, 1] if collinear else X[:, 0]
    assert_fits(LinearRegression().fit(X, Y), solution(X, Y), 1e-10)


def test_a_dominant_column_costs_the_others_no_digits(rng):
    X = (rng.normal(size=(3000, 130)) + 10 * rng.normal(size=(3000, 1))).astype(np.float32)
    y = X @ np.r_[1e5, rng.normal(size=129)] + rng.normal(size=3000)
    found = LinearRegression().fit(X, y).coef_
    np.testing.assert_allclose(found, solution(X, y)[0], rtol=1e-6, atol=1e-5)


@pytest.mark.kernel
@pytest.mark.parametrize("shape", [(700, 40), (30, 50)])
@pytest.mark.parametrize("kind", ["double", "single", "sparse"])
@pytest.mark.parametrize(("outputs", "centred"), [(7, True), (41, True), (41, False)])
def test_many_outputs_of_correlated_columns(rng, shape, kind, outputs, centred):
    X = (rng.normal(size=shape) + 30 * rng.normal(size=(shape[0], 1))).astype(np.float32)
    X = X if kind == "single" else X.astype(np.float64)
    Y, weights = rng.normal(9, size=(len(X), outputs)), rng.random(len(X))
    model = Ridge(0.1, fit_intercept=centred)
    model.fit(sparse.csr_array(X) if kind == "sparse" else X, Y, weights)
    assert_fits(model, solution(X, Y, weights, 0.1, centred), 3e-6 if kind == "single" else 1e-11)


@pytest.mark.parametrize("dtype", "fd")
@pytest.mark.parametrize("groups", [2, 9])
def test_one_hot_codes_need_no_orthogonal_factors(rng, monkeypatch, dtype, groups):
    monkeypatch.delattr("fastml.linear_model._squares.problem.triangles")
    codes = [np.eye(6)[rng.integers(6, size=900)] for _ in range(groups)]
    X, y = np.hstack([*codes, rng.normal(5, size=(900, 2))]).astype(dtype), rng.normal(size=900)
    model, tolerance = LinearRegression().fit(X, y), 1e-6 if dtype == "f" else 1e-12
    assert model.rank_ == 5 * groups + 2
    assert_fits(model, solution(X, y), tolerance)
    expected = np.linalg.svd(X - X.mean(axis=0, dtype=float), compute_uv=False)
    np.testing.assert_allclose(model.singular_, expected, atol=100 * tolerance)


@pytest.mark.parametrize("gap", [1e-5, 1e-6, 1e-7])
def test_a_nearly_redundant_column_is_kept(rng, gap):
    X, y = rng.normal(size=(500, 6)), rng.normal(size=500)
    X[:, 0], X[:, 1] = X[:, 2] + X[:, 3], X[:, 4] + gap * X[:, 1]
    model = LinearRegression().fit(X, y)
    assert model.rank_ == 5
    assert_fits(model, solution(X, y), 1e-5)


@pytest.mark.parametrize("alpha", [0, 1])
@pytest.mark.parametrize("spread", [0, 2])
def test_sparse_iterations_stand_in_only_if_they_converge(rng, alpha, spread):
    X = sparse.random_array((4000, 600), density=0.01, rng=rng)
    X, y = X @ sparse.diags_array(rng.lognormal(0, spread, 600)), rng.normal(size=4000)
    model = Ridge(alpha).fit(X, y)
    assert alpha or model.solver_ == ("cholesky" if spread else "sparse_cg")
    expected = Ridge(alpha).fit(X.toarray(), y)
    assert_fits(model, (expected.coef_, expected.intercept_), 1e-8)
