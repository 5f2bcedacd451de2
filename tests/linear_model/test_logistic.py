"""LogisticRegression against the conditions of an optimum, scikit-learn and published figures."""

import json
import pickle

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse, special
from sklearn import linear_model
from sklearn.exceptions import ConvergenceWarning

import fastml
from fastml.linear_model import LogisticRegression
from fastml.linear_model._logistic import curvature, proximal, smooth
from fastml.linear_model._logistic.objective import Intercept, Objective


def problem(n=200, d=6, k=3, seed=0):
    """Correlated columns with many zeros, and noisy classes."""
    rng = np.random.default_rng(seed)
    X = (rng.normal(size=(n, d)) + rng.normal(size=(n, 1))) * (rng.random((n, d)) < 0.6)
    y = (X @ rng.normal(size=(d, k)) / d**0.5 + rng.gumbel(size=(n, k))).argmax(axis=1)
    y[:k] = range(k)
    return X, y


def by_numpy(X, y, coef, intercept, weights=1.0):
    """The summed log loss, and its gradients in coef and in the intercept."""
    scores = X @ np.float64(coef).T + intercept
    if len(coef) == 1:
        scores = np.c_[np.zeros(len(y)), scores]
    logs = special.log_softmax(scores, axis=1)
    slopes = ((np.exp(logs) - np.eye(logs.shape[1])[y]).T * weights)[-len(coef) :]
    return -np.sum(weights * logs[np.arange(len(y)), y]), slopes @ X, slopes.sum(axis=1)


def violation(model, X, y, weights=1.0):
    """How far zero is from the objective's subgradient, for each row and each unit of scale."""
    w, l1 = model.coef_, model.l1_ratio / model.C
    _, gradient, for_intercept = by_numpy(X, y, w, model.intercept_, weights)
    gradient += (1 - model.l1_ratio) / model.C * w
    excess = np.where(w == 0, np.maximum(abs(gradient) - l1, 0), abs(gradient + l1 * np.sign(w)))
    worst = (excess / np.maximum(X.std(axis=0), 1)).max()
    return max(worst, model.fit_intercept * abs(for_intercept).max()) / len(y)


@pytest.fixture(params=["exact", "kronecker", "diagonal"])
def route(request, monkeypatch):
    """Price the better models of the Hessian out of reach."""
    dear = {"exact": (), "kronecker": ("exact",), "diagonal": ("exact", "kronecker")}

    def costs_of(objective):
        return curvature.costs_of(objective)._replace(**dict.fromkeys(dear[request.param], np.inf))

    for module in (smooth, proximal):
        monkeypatch.setattr(module, "costs_of", costs_of)


@pytest.mark.kernel
@pytest.mark.parametrize("layout", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize(
    ("n", "d", "k"),
    [(3, 1, 2), (131, 8, 2), (3001, 301, 2), (77, 7, 3), (900, 33, 20), (99, 5, 41)],
)
def test_the_kernel_gives_the_loss_and_gradient(n, d, k, dtype, layout, rng):
    X, y = problem(n, d, k)
    X, weights = X.astype(dtype), rng.integers(1, 4, n) * 0.5
    objective = Objective(layout(X), y, k, weights, Intercept(True, 1.0))
    objective.penalise(0.5, 0)
    theta = rng.normal(size=objective.shape)
    loss, gradient, for_intercept = by_numpy(X, y, theta[:-1].T, theta[-1], weights)
    point = objective.at(theta)
    assert_allclose(point.value, loss + np.sum(theta**2), rtol=1e-13)
    assert_allclose(point.gradient, np.vstack([gradient.T, for_intercept]) + 2 * theta, atol=1e-10)


@pytest.mark.kernel
@pytest.mark.parametrize("layout", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("fit_intercept", [True, False])
@pytest.mark.parametrize("k", [2, 5])
@pytest.mark.parametrize(("C", "l1_ratio"), [(1, 0), (np.inf, 0), (0.2, 1), (0.2, 0.5)])
def test_every_route_reaches_the_optimum(route, C, l1_ratio, k, fit_intercept, layout, rng):
    X, y = problem(k=k)
    X, weights = X * [1, 100, 0.01, 1, 1, 1], rng.integers(3, size=len(y))
    model = LogisticRegression(C=C, l1_ratio=l1_ratio, fit_intercept=fit_intercept, tol=1e-9)
    assert violation(model.fit(layout(X), y, weights), X, y, weights) < 1e-8
    assert (np.diff(model.cost_history_) < 1e-13).all()


@settings(max_examples=60, deadline=None, derandomize=True)
@given(
    shape=st.tuples(st.integers(6, 80), st.integers(1, 40), st.integers(2, 5), st.integers(0, 99)),
    C=st.sampled_from([1e-3, 1, 1e3, np.inf]),
    l1_ratio=st.sampled_from([0, 0.3, 1]),
    spread=st.integers(0, 4),
)
def test_default_settings_reach_the_optimum_at_any_scales(shape, C, l1_ratio, spread):
    X, y = problem(*shape)
    X = (X + 3) * np.logspace(-spread, spread, X.shape[1])
    assert violation(LogisticRegression(C=C, l1_ratio=l1_ratio).fit(X, y), X, y) < 2e-4


@pytest.mark.parametrize(
    ("k", "options"),
    [
        (2, {}),
        (3, {"C": 0.1, "class_weight": "balanced"}),
        (3, {"C": np.inf, "class_weight": {1: 3}}),
        (3, {"C": 0.1, "l1_ratio": 0.5, "solver": "saga"}),
        (2, {"C": 0.1, "solver": "liblinear", "intercept_scaling": 0.3}),
        (2, {"C": 0.1, "solver": "liblinear", "intercept_scaling": 5, "l1_ratio": 1}),
    ],
)
def test_the_model_is_scikit_learns(k, options):
    X, y = problem(k=k)
    X, options = X + 0.5, options | {"tol": 1e-9, "max_iter": 10_000, "random_state": 0}
    ours = LogisticRegression(**options).fit(X, y)
    theirs = linear_model.LogisticRegression(**options).fit(X, y)
    for name in ("coef_", "intercept_"):
        assert_allclose(getattr(ours, name), getattr(theirs, name), atol=1e-5, strict=True)
    assert_array_equal(ours.coef_ == 0, theirs.coef_ == 0)
    assert_allclose(ours.predict_log_proba(X), theirs.predict_log_proba(X), atol=1e-4)


@pytest.mark.parametrize(("alpha", "C"), [(4, 0.25), (0, np.inf)])
def test_alpha_is_the_inverse_of_C(alpha, C):
    X, y = problem()
    newer = LogisticRegression(alpha=alpha, C="deprecated", solver="auto").fit(X, y)
    assert_array_equal(newer.coef_, LogisticRegression(C=C).fit(X, y).coef_)
    with pytest.raises(ValueError, match="not both"):
        LogisticRegression(alpha=alpha, C=C).fit(X, y)


def test_penalty_overrides_the_ratio_and_C():
    X, y = problem()
    for by_name, by_number in [
        ({"penalty": "l1"}, {"l1_ratio": 1}),
        ({"penalty": "elasticnet", "l1_ratio": 0.5}, {"l1_ratio": 0.5}),
        ({"penalty": None}, {"C": np.inf}),
    ]:
        assert_array_equal(*(LogisticRegression(**o).fit(X, y).coef_ for o in (by_name, by_number)))
    for clash in ({"penalty": "l2", "l1_ratio": 0.5}, {"penalty": None, "C": 2}):
        with pytest.warns(UserWarning, match="overrides"):
            LogisticRegression(**clash).fit(X, y)
    with pytest.raises(ValueError, match="needs an l1_ratio"):
        LogisticRegression("elasticnet", l1_ratio=None).fit(X, y)


@pytest.mark.parametrize("l1_ratio", [0, 1])
def test_a_warm_start_goes_on_from_the_last_fit(l1_ratio):
    X, y = problem(k=2)
    model = LogisticRegression(l1_ratio=l1_ratio, warm_start=True, max_iter=1, tol=1e-7)
    with pytest.warns(ConvergenceWarning, match="max_iter=1"):
        model.fit(X + 5, y)
    model.set_params(max_iter=100).fit(X + 5, y).sparsify()
    assert model.fit(X + 5, y).n_iter_.tolist() == [1]
    assert violation(model.fit(X * -1e4, y), X * -1e4, y) < 1e-6
    with pytest.raises(ValueError, match="warm_start needs"):
        model.fit(X[:, :2], y)


@pytest.mark.parametrize("layout", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("k", [2, 3])
def test_offset_tiny_constant_and_repeated_columns_change_no_probability(route, k, layout):
    X, y = problem(k=k)
    X = np.round(X * 8)
    hard = np.c_[X[:, 0] + 1.7e9, X[:, 1] * 1e-9, X[:, 2] * 1e6, X[:, 3:], X[:, 3], 0 * y + 0.1]
    expected = LogisticRegression(None, tol=1e-8).fit(X, y).predict_proba(X)
    model = LogisticRegression(None, tol=1e-8).fit(layout(hard), y)
    assert_allclose(model.predict_proba(hard), expected, atol=1e-6)
    assert_allclose(model.coef_[:, 3], model.coef_[:, -2], atol=1e-5)
    assert not model.coef_[:, -1].any()


@pytest.mark.parametrize("layout", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("k", [2, 3])
@pytest.mark.parametrize(("C", "l1_ratio"), [(np.inf, 0), (1e20, 1)])
@pytest.mark.parametrize("fit_intercept", [True, False])
def test_columns_that_are_nearly_equal_are_told_apart(fit_intercept, C, l1_ratio, k, layout):
    X, y = problem(k=k)
    X = np.round(X * 8)
    if not fit_intercept:
        X[:, 0] = 1
    expected = LogisticRegression(None, fit_intercept=fit_intercept, tol=1e-8).fit(X, y)
    alike = X + 1e9 * X[:, :1]
    model = LogisticRegression(C=C, l1_ratio=l1_ratio, fit_intercept=fit_intercept)
    found = model.fit(layout(alike), y).predict_proba(alike)
    assert_allclose(found, expected.predict_proba(X), atol=1e-3)


@pytest.mark.parametrize("layout", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("offset", [1e5, 1.7e9])
@pytest.mark.parametrize(
    ("shape", "options"),
    [
        ((200, 6, 2), {"solver": "liblinear"}),
        ((200, 6, 4), {"fit_intercept": False}),
        ((30, 500, 2), {"fit_intercept": False}),
    ],
)
def test_timestamps_need_no_free_intercept(route, shape, options, offset, layout):
    X, y = problem(*shape)
    found = LogisticRegression(**options).fit(layout(X + offset), y).predict_proba(X + offset)
    # In the limit the weights sum to zero, and what they lack of it makes a free intercept.
    limit = X - X.mean(axis=1, keepdims=True)
    assert_allclose(found, LogisticRegression().fit(limit, y).predict_proba(limit), atol=1e-3)


@pytest.mark.parametrize("layout", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize(("k", "l1_ratio"), [(2, 0), (3, 0), (2, 1)])
@pytest.mark.parametrize("sentinel", [999_999, 1e10, 1e18])
def test_a_sentinel_on_the_right_side_changes_nothing(route, sentinel, l1_ratio, k, layout):
    X, y = problem(k=k)
    expected = LogisticRegression(l1_ratio=l1_ratio, tol=1e-8).fit(X, y)
    outlier = np.eye(6)[[abs(expected.coef_).max(axis=0).argmax()]] * sentinel
    rows, labels = layout(np.r_[outlier, X]), np.r_[expected.predict(outlier), y]
    model = LogisticRegression(l1_ratio=l1_ratio).fit(rows, labels)
    assert_allclose(model.predict_proba(X), expected.predict_proba(X), atol=2e-3)


def test_descent_that_crawls_along_offsets_warns():
    X, y = problem(20, 40, 2)
    with pytest.warns(ConvergenceWarning):
        LogisticRegression(l1_ratio=1, fit_intercept=False, max_iter=5).fit(
            np.tile(X, 50) + 1.7e9, y
        )


def test_float32_columns_with_an_offset_or_a_near_twin():
    X, y = problem(5000, k=2)
    X = np.float32(np.c_[X[:, :5] + [5e4, 0, 0, 0, 0], X[:, 4] + 1e-4 * X[:, 5]])
    single, double = (LogisticRegression(None).fit(X.astype(kind), y) for kind in "fd")
    assert single.coef_.dtype == single.intercept_.dtype == single.predict_proba(X).dtype == "f"
    assert_allclose(single.predict_proba(X), double.predict_proba(X), atol=2e-3)


@pytest.mark.parametrize("k", [2, 3])
def test_separable_classes_end_with_finite_weights(route, k):
    X, y = np.arange(30.0)[:, None], np.arange(30) * k // 30
    model = LogisticRegression(None).fit(X, y)
    assert_array_equal(model.predict(X), y)
    far = model.predict_proba([[-1e3], [1e3]])
    assert_allclose(far, np.eye(k)[[0, -1]])
    assert np.isfinite(model.predict_log_proba([[1e3]])).all()


@pytest.mark.parametrize("l1_ratio", [0, 1])
def test_a_class_of_weight_zero_is_never_predicted(route, l1_ratio):
    X, y = problem(k=4)
    model = LogisticRegression(l1_ratio=l1_ratio, class_weight={3: 0}).fit(X, y)
    without = LogisticRegression(l1_ratio=l1_ratio).fit(X[y < 3], y[y < 3])
    assert_allclose(model.predict_proba(X)[:, :3], without.predict_proba(X), atol=2e-3)


@pytest.mark.parametrize(
    ("shape", "layout", "l1_ratio"),
    [
        ((150_000, 12, 2), np.float32, 0),
        ((20_000, 12, 10), np.asarray, 0),
        ((20_000, 12, 3), np.asarray, 1),
        ((100, 4000, 40), sparse.csr_array, 0),
    ],
)
def test_the_bits_do_not_depend_on_the_threads(shape, layout, l1_ratio):
    X, y = problem(*shape)
    fits = []
    for threads in (1, 2, 5):
        with fastml.config_context(threads=threads):
            fits.append(LogisticRegression(C=1e-3, l1_ratio=l1_ratio).fit(layout(X), y))
    assert len({pickle.dumps(fit) for fit in fits}) == 1
    assert violation(fits[0], X, y) < 1e-4


@pytest.mark.parametrize(
    ("weights", "message"), [([1, 0, 0], "Only one class"), ([1e30] * 3, "weights sum to 3e")]
)
def test_unusable_weights_are_named(weights, message):
    with pytest.raises(ValueError, match=message):
        LogisticRegression().fit([[0], [1], [2]], [0, 1, 1], weights)


def test_a_dense_fit_makes_no_copy_of_X(peak_bytes):
    X, y = problem(40_000, 50, 2)
    assert peak_bytes(lambda: LogisticRegression().fit(X, y)) < X.nbytes / 3


def test_a_callback_sees_each_iteration(monitored):
    seen = monitored(model := LogisticRegression(None), "neg_log_loss", *problem())
    assert_allclose(-seen.query("task_name == 'iteration'")["neg_log_loss"], model.cost_history_)


def test_the_courses_figures(data_file):
    course = json.loads(data_file("course_exercises.json").read_text())
    for figure in (each for each in course["expected"] if each["dataset"].startswith("ex2")):
        X, y = (np.array(course["data"][figure["dataset"]][name]) for name in "Xy")
        y, setup, what = y.astype(np.intp), figure["setup"], figure["what"]
        if "degree" in setup:
            X = np.column_stack(
                [X[:, 0] ** (i - j) * X[:, 1] ** j for i in range(1, 7) for j in range(i + 1)]
            )
        C = 1 / setup["lambda_"] if "lambda_" in setup else np.inf
        if "optim" in what:
            model = LogisticRegression(C=C).fit(X, y)
            found = {
                "optimal theta": np.r_[model.intercept_, model.coef_[0]],
                "optimal cost": model.cost_history_[-1],
                "probability at": model.predict_proba([setup.get("x", X[0])])[0, 1],
                "train accuracy": model.score(X, y),
            }[" ".join(what.replace(",", "").split()[:2])]
        else:
            theta = np.zeros(X.shape[1] + 1) + setup.get("theta", setup.get("theta_all"))
            objective = Objective(X, y, 2, None, Intercept(True, 1e300))
            objective.penalise(C, 0)
            _, cost, gradient = objective.at(np.roll(theta, -1)[:, None])
            found = (cost if what == "cost" else np.roll(gradient[:, 0], 1)[:5]) / len(y)
        printed = max(len(str(each).split(".")[1]) for each in np.ravel(figure["expected"]))
        slack = 0.002 if "+-0.002" in what else max(0.51 * 10.0**-printed, 1e-12)
        assert_allclose(found, figure["expected"], atol=slack, rtol=0, err_msg=what)


@pytest.mark.parametrize("name", ["spambase.npz", "adult.parquet"])
def test_default_settings_reach_the_optimum_of_raw_tables(data_file, name):
    if name == "spambase.npz":
        with np.load(data_file(name)) as arrays:
            X, y = arrays["X"], arrays["y"].astype(int)
    else:
        table = pd.read_parquet(data_file(name)).drop(columns="split")
        y = (table.pop("income") == ">50K").to_numpy(int)
        X = pd.get_dummies(table).to_numpy(float)
    ours = LogisticRegression().fit(X, y)
    best = linear_model.LogisticRegression(solver="newton-cholesky", tol=1e-10).fit(X, y)
    costs = [
        by_numpy(X, y, m.coef_, m.intercept_)[0] + np.sum(m.coef_**2) / 2 for m in (ours, best)
    ]
    assert_allclose(*costs, rtol=1e-7)
    assert_allclose(ours.predict_proba(X), best.predict_proba(X), atol=2e-3)
    assert ours.n_iter_[0] <= 10
