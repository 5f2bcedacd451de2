"""The booster's trees, against a search of every split in float64, and against scikit-learn."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse
from scipy.special import expit, softmax
from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor

import fastml
from fastml._core.maths.losses import Loss
from fastml.ensemble._boosting.engine import booster as booster_module
from fastml.ensemble._boosting.engine.binning import Binned
from fastml.ensemble._boosting.engine.booster import Booster
from fastml.ensemble._boosting.engine.objective import Objective
from fastml.ensemble._boosting.engine.settings import Settings

SQUARED, LOGISTIC = Objective("squared_error"), Objective("logistic")


def boost(X, y, objective=SQUARED, rounds=5, weights=None, categorical=None, seed=0, **options):
    start = objective.baseline(y, weights)
    binned = Binned(X, weights, categorical=categorical)
    booster = Booster(binned, y, weights, objective, Settings(**options), start, seed)
    for _ in range(rounds):
        booster.add_round()
    # Every row, whether learnt from or not, has gone where the published trees send it.
    np.testing.assert_array_equal(booster.trees().sums(X, start), booster.scores)
    return booster


def table(rng, n_rows, missing=0.0):
    """Columns of 2 to 200 whole values, so that every cut is an edge, and a noisy target."""
    X = rng.integers([200, 2, 3, 7, 16, 2, 90], size=(n_rows, 7)).astype(float)
    y = np.sin(X[:, 0] / 30) + X[:, 1] * X[:, 3] / 4 + X[:, 4] % 3 + rng.normal(0, 0.5, n_rows)
    X[:, ::2][rng.random((n_rows, 4)) < missing] = np.nan
    return X, y


def tree_for(X, g, h, **options):
    g, h = (each.astype(np.float32).astype(float) for each in (g, h))
    options = Settings(learning_rate=1, linear_merit=False, **options)
    return boost(X, g, Objective(lambda *_: (g, h)), 1, **vars(options)).trees(), g, h, options


def value_and_merit(G, H, s):
    value = -np.sign(G) * np.maximum(abs(G) - s.l1, 0) / (H + s.l2)
    value = np.clip(value, -(s.max_step or np.inf), s.max_step or np.inf)
    return value, -(2 * G * value + 2 * s.l1 * abs(value) + (H + s.l2) * value**2)


def best_gain(X, g, h, s):
    best = 0
    for column in X.T:
        codes = np.nan_to_num(column, nan=256).astype(int)
        bins = np.array([np.bincount(codes, each, 257) for each in (g, h, None)])
        left, right = bins[:, :-1].cumsum(axis=1), bins[:, :0:-1].cumsum(axis=1)[:, ::-1]
        for moved in (0, bins[:, -1:]):
            sides = np.array([left + moved, right - moved])
            allowed = (sides[:, 2] >= s.min_samples_leaf) & (sides[:, 1] >= s.min_child_weight)
            sides = sides[..., allowed.all(axis=0)]
            merits = value_and_merit(sides[:, 0], sides[:, 1], s)[1].sum(axis=0)
            best = np.max(merits - value_and_merit(g.sum(), h.sum(), s)[1], initial=best)
    return best


def check_tree(X, tree, g, h, s, tolerance=2e-3):
    """Each split is its node's best, no leaf had a better one, and values are exact."""
    paths, gains, missed = tree.decision_path(X).toarray().T > 0, [], [0]
    merits = [value_and_merit(g[rows].sum(), h[rows].sum(), s) for rows in paths]
    np.testing.assert_allclose(tree.value[:, 0], [value for value, _ in merits], 1e-7, 1e-7)
    np.testing.assert_array_equal(tree.n_samples, paths.sum(axis=1))
    for node, rows in enumerate(paths):
        best = best_gain(X[rows], g[rows], h[rows], s)
        if tree.left[node] >= 0:
            gains.append(merits[tree.left[node]][1] + merits[tree.right[node]][1] - merits[node][1])
            assert gains[-1] >= (1 - tolerance) * best - 1e-14 * merits[node][1]
        elif tree.depths[node] != s.max_depth:
            missed.append(best - 1e-14 * merits[node][1])
    full = len(gains) + 1 == s.max_leaves
    assert max(missed) <= (1 + tolerance) * (max(gains) if full else s.min_gain) + 1e-12
    assert min(gains, default=np.inf) > (1 - tolerance) * s.min_gain


@pytest.mark.kernel
@settings(max_examples=20, deadline=None, derandomize=True)
@given(
    n_rows=st.sampled_from([3, 40, 700, 9000]),
    missing=st.sampled_from([0, 0.2]),
    options=st.fixed_dictionaries(
        {"min_samples_leaf": st.sampled_from([1, 20]), "max_leaves": st.integers(2, 12)},
        optional={
            "max_depth": st.integers(1, 3),
            "min_child_weight": st.just(5),
            "min_gain": st.just(3),
            "l1": st.just(2),
            "l2": st.just(7),
            "max_step": st.just(1.5),
        },
    ),
)
def test_splits_are_the_best(n_rows, missing, options):
    rng = np.random.default_rng(n_rows)
    X, y = table(rng, n_rows, missing)
    check_tree(X, *tree_for(X, y - y.mean(), rng.uniform(0.5, 1.5, n_rows), **options))


def spread(rng, y):
    return 10 ** rng.uniform(-6, 6, len(y))


AWKWARD = {
    "heavy tails": lambda rng, X, y: (y + rng.standard_cauchy(len(y)) ** 3, np.ones(len(y))),
    "one outlier": lambda rng, X, y: (y + 1e9 * (np.arange(len(y)) == 7), np.ones(len(y))),
    "an offset": lambda rng, X, y: (y + 1e4, np.ones(len(y))),
    "spread weights": lambda rng, X, y: ((w := spread(rng, y)) * y, w),
    "a light region": lambda rng, X, y: (
        (X[:, 5] == 0) * 1e-9 * y,
        np.where(X[:, 5] == 0, 1e-9, 1),
    ),
    "a rare class": lambda rng, X, y: ((p := expit(3 * y - 22)) - (y > 4.9), p * (1 - p)),
    "tiny": lambda rng, X, y: (1e-30 * y, np.full(len(y), 1e-30)),
    "huge": lambda rng, X, y: (1e30 * y, np.ones(len(y))),
}


@pytest.mark.parametrize("n_rows", [2000, 20_000])
@pytest.mark.parametrize("name", AWKWARD)
def test_rounding_costs_no_split(rng, name, n_rows):
    X, y = table(rng, n_rows)
    found = tree_for(X, *AWKWARD[name](rng, X, y), max_leaves=16, min_child_weight=1e-40)
    assert len(found[0].left) == 31
    check_tree(X, *found, tolerance=0.02)


@pytest.mark.parametrize("scale", [2.0**-300, 2.0**300])
def test_targets_and_weights_beyond_float32(rng, scale):
    X, y = table(rng, 500)
    weights = rng.uniform(1, 2, 500)
    usual = boost(X, y, weights=weights, min_child_weight=0).scores
    scaled = boost(X, scale * y, weights=weights, min_child_weight=0).scores
    np.testing.assert_array_equal(scaled, scale * usual)
    heavy = boost(X, y, weights=scale * weights, min_child_weight=0).scores
    np.testing.assert_array_equal(heavy, usual)


@pytest.mark.kernel
@pytest.mark.parametrize("loss", ["squared_error", "poisson", "gamma", "logistic", "softmax"])
def test_the_model_is_scikit_learns(rng, loss):
    X, y = table(rng, 3000, 0.1)
    X[:, 6] += rng.random(3000)
    y = {"logistic": y > 2, "softmax": np.digitize(y, [1, 2.5])}.get(loss, np.exp(y / 3))
    options = {"max_iter": 4, "max_leaf_nodes": 6, "categorical_features": [3, 4]}
    if loss in ("logistic", "softmax"):
        theirs = HistGradientBoostingClassifier(**options).fit(X, y).decision_function(X)
    else:
        theirs = HistGradientBoostingRegressor(loss=loss, **options).fit(X, y).predict(X)
        theirs = theirs if loss == "squared_error" else np.log(theirs)
    objective = Objective(loss, 3 if loss == "softmax" else 1)
    ours = boost(X, y, objective, 4, categorical=np.isin(range(7), [3, 4]), max_leaves=6)
    np.testing.assert_allclose(ours.scores.squeeze(), theirs, atol=1e-6)


def test_a_monotonic_model_is_scikit_learns(rng):
    X, y = table(rng, 3000)
    ways = [1, 0, 0, 1, -1, 0, 0]
    theirs = HistGradientBoostingRegressor(max_iter=4, max_leaf_nodes=12, monotonic_cst=ways)
    ours = boost(X, y, rounds=4, max_leaves=12, monotonic=ways)
    np.testing.assert_allclose(ours.scores[:, 0], theirs.fit(X, y).predict(X), atol=1e-6)


FORMULAS = {
    "squared_error": lambda y, s: (s - y) ** 2 / 2,
    "absolute_error": lambda y, s: abs(s - y),
    "quantile": lambda y, s: np.maximum(0.3 * (y - s), 0.7 * (s - y)),
    "pseudo_huber": lambda y, s: 0.09 * (np.sqrt(1 + ((s - y) / 0.3) ** 2) - 1),
    "poisson": lambda y, s: np.exp(s) - y * s,
    "gamma": lambda y, s: s + y * np.exp(-s),
    "tweedie": lambda y, s: np.exp(0.7 * s) / 0.7 + y * np.exp(-0.3 * s) / 0.3,
    "logistic": lambda y, s: np.logaddexp(0, s) - y * s,
}


@pytest.mark.kernel
@pytest.mark.parametrize("loss", FORMULAS)
def test_losses(rng, loss):
    X, y = table(rng, 301)
    y, weights, formula = expit(y - 2), rng.integers(3, size=301) * 1.0, FORMULAS[loss]
    objective = Objective(loss, parameter=1.3 if loss == "tweedie" else 0.3)
    start = objective.baseline(y, weights)
    around = [formula(y, start + step) @ weights for step in (-1e-4, 0, 1e-4)]
    assert around[1] <= min(around) + 1e-12
    booster = boost(X, y, objective, 3, weights)
    expected = np.average(formula(y, booster.scores[:, 0]), weights=weights)
    assert booster.mean_loss() == pytest.approx(expected, 1e-12)
    assert expected < around[1] / weights.sum()
    if objective.quantile is None:

        def differences(y, s):
            below, here, above = (formula(y, s + step) for step in (-1e-4, 0, 1e-4))
            return (above - below) / 2e-4, (above - 2 * here + below) / 1e-8

        other = Booster(Binned(X, weights), y, weights, Objective(differences), Settings(), start)
        for _ in range(3):
            other.add_round()
        np.testing.assert_allclose(other.scores, booster.scores, atol=1e-5)


@pytest.mark.parametrize("weighted", [False, True])
def test_leaves_take_quantiles(rng, weighted):
    X, y = table(rng, 2000)
    weights, objective = rng.random(2000) if weighted else None, Objective("quantile", 1, 0.8)
    booster = boost(X, y, objective, 1, weights, learning_rate=1)
    leaves, method = booster.trees().apply(X)[:, 0], "inverted_cdf" if weighted else "linear"
    for rows in leaves == np.unique(leaves)[:, None]:
        expected = np.quantile(
            y[rows], 0.8, method=method, weights=weights[rows] if weighted else None
        )
        np.testing.assert_allclose(booster.scores[rows], expected)


def test_users_losses(rng):
    X, y = table(rng, 400)
    own = Objective(Loss("squared_error"))
    np.testing.assert_allclose(boost(X, y, own).scores, boost(X, y).scores, atol=1e-6)
    classes = np.digitize(y, np.quantile(y, [1 / 3, 2 / 3]))[:399]

    def derivatives(y, scores):
        p = softmax(scores, axis=1)
        return p - np.eye(3)[y.astype(int)], 2 * p * (1 - p)

    binned, found = Binned(X[:399]), []
    for objective in (Objective(derivatives, 3), Objective("softmax", 3, hessian_factor=2)):
        booster = Booster(binned, classes, None, objective, Settings(), np.zeros(3))
        booster.add_round()
        found.append(booster.scores)
    np.testing.assert_allclose(*found, atol=1e-7)
    with pytest.raises(ValueError, match="not finite"):
        boost(X, y, Objective(lambda y, s: (y * np.nan, y)))
    with pytest.raises(ValueError, match="of shape"):
        boost(X, y, Objective(lambda y, s: (y[1:], y)))


@pytest.mark.kernel
@pytest.mark.parametrize("case", ["narrow", "wide", "sparse", "classes"])
def test_same_bits_on_any_threads(rng, case):
    X, y = table(rng, 3000 if case == "wide" else 40_000, 0.05)
    objective, weights = LOGISTIC, rng.integers(4, size=len(y)) * 1.0
    if case == "wide":
        X = np.hstack([X, rng.random((len(y), 200))])
    if case == "classes":
        objective = Objective("softmax", 4)
    X = sparse.csr_array(X) if case == "sparse" else X
    y, found = np.digitize(y, [1, 2, 3] if case == "classes" else [2]), []
    for threads in (1, 2, 5):
        with fastml.config_context(threads=threads):
            found.append(boost(X, y, objective, 2, weights, subsample=0.9, colsample_bynode=0.7))
        np.testing.assert_array_equal(found[-1].scores, found[0].scores)


@pytest.mark.parametrize("n_rows", [500, 20_000])
def test_layouts_give_one_model(rng, monkeypatch, n_rows):
    X, y = table(rng, n_rows, 0.1)
    X = np.hstack(
        [X - [50, 0, 1, 0, 0, 0, 0], rng.random((n_rows, 70)) < 0.1, np.zeros((n_rows, 1))]
    )
    options = {"weights": rng.integers(3, size=n_rows) * 1.0, "rounds": 2, "max_leaves": 9}
    options["categorical"] = np.arange(X.shape[1]) == 4
    expected = boost(X, y, **options).scores
    np.testing.assert_allclose(boost(sparse.csr_array(X), y, **options).scores, expected)
    monkeypatch.setattr("fastml.ensemble._boosting.engine.binning._COPIED_BYTES", 0)
    monkeypatch.setattr(booster_module, "_HISTOGRAM_BYTES", 0)
    monkeypatch.setattr(booster_module, "_FIRST_CAPACITY", 2)
    np.testing.assert_array_equal(boost(X.astype(np.float32), y, **options).scores, expected)


def test_weights_count_as_rows(rng):
    X, y = table(rng, 600)
    X[:, 0] += rng.random(600)
    weights, options = rng.integers(4, size=600), {"min_samples_leaf": 1, "max_leaves": 5}
    weighted = boost(X, y, weights=1.0 * weights, **options).scores.repeat(weights, axis=0)
    repeated = boost(X.repeat(weights, axis=0), y.repeat(weights), **options).scores
    np.testing.assert_allclose(weighted, repeated, atol=1e-6)


def test_a_resumed_fit_is_an_unbroken_one(rng):
    X, y = table(rng, 9000)
    options = Settings(subsample=0.5, colsample_bytree=0.6, colsample_bylevel=0.8)
    whole, part = (boost(X, y > 2, LOGISTIC, n, seed=3, **vars(options)) for n in (3, 2))
    resumed = Booster(Binned(X), y > 2, None, LOGISTIC, options, part.scores, 3, first_round=2)
    resumed.add_round()
    np.testing.assert_array_equal(resumed.scores, whole.scores)
    np.testing.assert_array_equal(resumed.trees().value, whole.trees(-1).value)
    assert whole.trees().n_samples[0] == pytest.approx(4500, 0.05)


def test_column_sampling(rng):
    X = rng.random((500, 10))
    base = Settings(max_depth=4, min_samples_leaf=1)

    def used(**options):
        trees = boost(X, X.sum(axis=1), rounds=20, **vars(replace(base, **options))).trees()
        assert set(trees.feature[trees.left >= 0]) == set(range(10))
        return [trees[i] for i in range(20)]

    assert {len(set(t.feature[t.left >= 0])) for t in used(colsample_bytree=0.35)} == {3}
    for options, most in (({"colsample_bylevel": 0.01}, 1), ({"colsample_bynode": 0.01}, 8)):
        counts = [len(set(t.feature[(t.left >= 0) & (t.depths == 3)])) for t in used(**options)]
        assert most / 2 < max(counts) <= most


def test_depthwise_growth(rng):
    X, y = table(rng, 2000)
    tree = boost(X, y, rounds=1, depthwise=True, max_leaves=11).trees()
    assert np.bincount(tree.depths).tolist() == [1, 2, 4, 8, 6]


@pytest.mark.parametrize("loss", ["squared_error", "absolute_error"])
def test_monotonic_constraints(rng, loss):
    X, y = table(rng, 3000)
    trees = boost(X, y, Objective(loss), 20, monotonic=[1, 0, 0, 0, -1, 0, 0]).trees()
    for column, direction in ((0, 1), (4, -1)):
        moved = X + np.eye(7)[column] * rng.integers(20, size=(3000, 1))
        change = direction * (trees.sums(moved) - trees.sums(X))
        assert change.min() >= -1e-12 < 0.01 < change.max()


@pytest.mark.parametrize("scale", [2.0**-20, 2.0**20])
def test_monotonic_quantiles_follow_the_scale_of_y(rng, scale):
    X, y = table(rng, 1000)
    objective, ways = Objective("quantile", parameter=0.7), [-1, 1, 0, 1, 0, 0, 0]
    plain, scaled = (boost(X, y * each, objective, monotonic=ways).scores for each in (1, scale))
    np.testing.assert_allclose(scaled, plain * scale)


def test_interaction_constraints(rng):
    X, y = table(rng, 3000)
    groups = [{0, 1}, {1, 3}, {4}]
    trees, branches = boost(X, y, interactions=groups).trees(), set()
    for tree in (trees[i] for i in range(5)):
        for path in np.unique(tree.decision_path(X).toarray() > 0, axis=0):
            branches.add(frozenset(tree.feature[path & (tree.left >= 0)].tolist()))
    assert all(any(branch <= group for group in groups) for branch in branches)
    assert any(len(branch) == 2 for branch in branches)


@pytest.mark.parametrize("one_hot_below", [0, 9])
def test_missing_values_alone_are_split_off(rng, one_hot_below):
    X = rng.choice([0, 1, 2, np.nan], (400, 1))
    for categorical in (None, np.array([True])):
        options = {"categorical": categorical, "one_hot_below": one_hot_below, "learning_rate": 1}
        booster = boost(X, 1.0 * np.isnan(X[:, 0]), rounds=1, max_leaves=2, **options)
        np.testing.assert_allclose(booster.scores, np.isnan(X), atol=1e-7)


@pytest.mark.kernel
@pytest.mark.parametrize(
    "values",
    [
        np.array([2e-9, 6e-9]),
        np.array([1, np.nextafter(1, 2)]),
        np.array([1, np.nextafter(np.float32(1), np.float32(2))], np.float32),
        np.array([-np.inf, -1e308, 1e308, np.inf, np.nan]),
    ],
)
def test_distinct_values_are_split_apart(values):
    y = np.arange(len(values)) * 1.0
    for X in (values[:, None], sparse.csr_array(values[:, None])):
        booster = boost(X, y, rounds=1, min_samples_leaf=1, learning_rate=1)
        np.testing.assert_allclose(booster.scores[:, 0], y, atol=1e-7)


def test_columns_with_nothing_to_split(rng):
    X, y = np.full((50, 2), [3, np.nan]), rng.random(50)
    for each in (X, sparse.csr_array((50, 2))):
        np.testing.assert_allclose(boost(each, y).scores, y.mean(), atol=1e-7)


def test_missing_values_outside_the_sample(rng, monkeypatch):
    monkeypatch.setattr("fastml.ensemble._boosting.engine.edges._SAMPLE_ROWS", 20)
    X = np.column_stack([rng.integers(2, size=2000), np.ones(2000), np.ones(2000)])
    X[5, 0] = X[9, 1] = np.nan
    y = 1.0 * np.isnan(X).any(axis=1)
    booster = boost(X, y, rounds=1, min_samples_leaf=1, learning_rate=1)
    np.testing.assert_allclose(booster.scores[:, 0], y, atol=1e-7)


@pytest.mark.parametrize("dtype", ["u1", ">f4", "f2", "i8"])
def test_any_dtype_and_layout(rng, dtype):
    X = table(rng, 600)[0]
    found = Binned(np.asfortranarray(X.astype(dtype))[::-1]).codes.by_rows
    np.testing.assert_array_equal(found, Binned(X[::-1].copy()).codes.by_rows)


@pytest.mark.parametrize("code", [-1, 0.5, 255, np.inf])
def test_bad_category_codes(code):
    with pytest.raises(ValueError, match="Categorical column 0 has the code"):
        Binned(np.array([[0.0], [code]]), categorical=np.array([True]))


@pytest.mark.parametrize("threads", [1, 2])
def test_ctrl_c_ends_a_tree(rng, threads, ctrl_c_after):
    X = rng.random((100_000, 120), np.float32)
    options = Settings(max_leaves=None, min_samples_leaf=1)
    with fastml.config_context(threads=threads):
        booster = Booster(Binned(X), X[:, 0] * X[:, 1], None, SQUARED, options, np.zeros(1))
        ctrl_c_after(0.05)
        with pytest.raises(KeyboardInterrupt):
            booster.add_round()
    assert not booster.scores.any()


def test_a_loss_without_curvature_takes_gradient_steps(rng):
    X, y = table(rng, 501)
    booster = boost(X, y, Objective(Loss(lambda y, score: abs(score - y))), 30)
    assert booster.mean_loss() < 0.7 * np.abs(y - np.median(y)).mean()


@pytest.mark.parametrize(("loss", "odd"), [("poisson", 1e9), ("gamma", 1e-9)])
def test_a_step_up_an_exponential_does_not_overflow(loss, odd):
    X = np.repeat([0.0, 1.0], [9999, 1])[:, None]
    y = np.where(X[:, 0], odd, 1)
    booster = boost(X, y, Objective(loss), 200, min_samples_leaf=1, min_child_weight=1e-12)
    np.testing.assert_allclose(np.exp(booster.scores[:, 0]), y, rtol=1e-2)


def test_a_child_with_almost_no_hessian_is_split_off(rng):
    X, y = table(rng, 9000)
    h = np.where(X[:, 0] < 5, 1e-11, 1)
    tree = tree_for(X, y, h, max_leaves=2, min_child_weight=0)[0]
    assert (tree.feature[0], tree.threshold[0]) == (0, 4.5)


@pytest.mark.slow
@pytest.mark.parametrize("early_stopping", [False, True])
def test_ten_million_rows_take_little_memory(added_peak, early_stopping):
    imports = """
        import numpy as np
        from fastml.ensemble import HistGradientBoostingClassifier
    """
    code = f"""
        X = np.random.default_rng(0).random((10_000_000, 28), np.float32)
        y = (X[:, 0] * X[:, 1] > X[:, 2]).astype(np.int64)
        HistGradientBoostingClassifier(max_iter=3, early_stopping={early_stopping}).fit(X, y)
    """
    assert 1 < added_peak(imports, code) / (10_000_000 * 28 * 4) <= 1.6
