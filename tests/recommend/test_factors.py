"""CollaborativeFilter and ImplicitALS against dense float64 algebra."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.special import expit, logit
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import GridSearchCV, train_test_split
from sklearn.utils import estimator_checks

import fastml
from fastml.recommend import CollaborativeFilter, ImplicitALS

MODELS = [
    CollaborativeFilter(5, 1.0, random_state=0),
    CollaborativeFilter(5, loss="log_loss", random_state=0),
    CollaborativeFilter(5, max_iter=20, solver="gd", random_state=0),
    ImplicitALS(5, 1.0, random_state=0),
]
each_model = pytest.mark.parametrize("model", MODELS, ids=["als", "log", "gd", "implicit"])


def ratings(rng, n_users=40, n_items=30, share=0.5):
    """Shuffled, distinct pairs, and ratings of 1 to 5 from tastes of rank 2."""
    tastes = rng.normal(size=(n_users, 2)) @ rng.normal(size=(2, n_items))
    pairs = rng.permutation(np.argwhere(rng.random(tastes.shape) < share))
    stars = 3 + tastes[*pairs.T] + rng.normal(0, 0.3, len(pairs))
    return pairs, stars.round().clip(1, 5)


def is_binary(model):
    return getattr(model, "loss", "") == "log_loss"


def fitted(model, X, y):
    return clone(model).fit(X, y >= 4 if is_binary(model) else y)


def objective(model, X, y, sample_weight=1):
    """The documented cost, and its gradients in the users' and in the items' parameters."""
    U, V = model.user_factors_.astype(float), model.item_factors_.astype(float)
    scores = U @ V.T + model.user_biases_[:, None] + model.item_biases_
    targets, weights = np.zeros((2, *scores.shape))
    alphas, biases = np.broadcast_to(model.alpha, 2), [model.user_biases_, model.item_biases_]
    binary = is_binary(model)
    if implicit := isinstance(model, ImplicitALS):
        targets[*X.T], weights[*X.T] = 1, model.confidence * y * sample_weight
        weights += 1
    else:
        targets[*X.T], weights[*X.T] = y, sample_weight
        link = logit if binary else np.asarray
        means = model.user_means_ if model.normalize == "user" else model.global_mean_
        biases[0] = biases[0] - link(means)
        if model.normalize == "item":
            biases[1] = biases[1] - link(model.item_means_) + link(model.global_mean_)
    errors = weights * ((expit(scores) if binary else scores) - targets)
    losses = np.logaddexp(0, scores) - targets * scores if binary else (scores - targets) ** 2 / 2
    cost, slopes = (weights * losses).sum(), []
    for alpha, own, other, bias, E in zip(
        alphas, (U, V), (V, U), biases, (errors, errors.T), strict=True
    ):
        cost += alpha * ((own**2).sum() + bias @ bias) / 2
        of_bias = 0 * bias if implicit else E.sum(axis=1) + alpha * bias
        slopes.append(np.column_stack([E @ other + alpha * own, of_bias]))
    return cost, *slopes


@pytest.mark.kernel
@pytest.mark.parametrize(
    "model",
    [
        CollaborativeFilter(3, 2.0, 400),
        CollaborativeFilter(17, (1.0, 4.0), 400, normalize="user"),
        CollaborativeFilter(33, 3.0, 200, normalize=None),
        CollaborativeFilter(3, 2.0, 200, loss="log_loss"),
        CollaborativeFilter(3, 2.0, 800, solver="gd", learning_rate=0.02),
        CollaborativeFilter(3, 2.0, 800, solver="gd", learning_rate=0.02, loss="log_loss"),
        ImplicitALS(2, 5.0, 2.0, 300),
        ImplicitALS(35, (20.0, 5.0), 0.5, 200),
    ],
    ids=str,
)
def test_the_fit_reaches_a_stationary_point_of_the_documented_cost(model, rng):
    X, y = ratings(rng)
    y = 1.0 * (y >= 4) if is_binary(model) else 3 * y
    model = clone(model).set_params(random_state=0).fit(X, y)
    cost, *slopes = objective(model, X, y)
    assert model.cost_history_[-1] == pytest.approx(cost, rel=2e-5)
    assert max(np.abs(slope).max() for slope in slopes) < 0.05
    if getattr(model, "solver", "als") == "als":
        assert np.diff(model.cost_history_).max() < 2e-5 * cost


@pytest.mark.kernel
@pytest.mark.parametrize(
    "model",
    [
        CollaborativeFilter(3, 9.0, 300),
        CollaborativeFilter(3, 9.0, 300, loss="log_loss"),
        CollaborativeFilter(3, 9.0, 600, solver="gd"),
        ImplicitALS(2, 9.0, 0.2, 300),
    ],
    ids=str,
)
def test_weights_multiply_the_losses_in_a_fit_and_in_fold_in(model, rng, tmp_path):
    X, y = ratings(rng)
    y, weights = 1.0 * (y >= 4) if is_binary(model) else y, rng.uniform(0.5, 9, len(y))
    model = clone(model).set_params(random_state=0).fit(X, y, weights)
    cost, *slopes = objective(model, X, y, weights)
    assert model.cost_history_[-1] == pytest.approx(cost, rel=2e-5)
    assert max(np.abs(slope).max() for slope in slopes) < 0.05
    fastml.save(model, tmp_path / "model")
    model = fastml.load(tmp_path / "model")
    for given, meant in ((weights[::-1], weights[::-1]), (None, 1)):
        assert np.abs(objective(model.fold_in(X, y, given), X, y, meant)[1]).max() < 0.01


@pytest.mark.parametrize("scale", [1, 1e-100, 1e100])
def test_rows_of_no_weight_are_absent_and_the_defaults_ignore_the_weights_scale(scale, rng):
    X, y = ratings(rng)
    kept = (X[:, 0] != 3) & (X[:, 1] != 4) & (rng.random(len(y)) < 0.8)
    model = CollaborativeFilter(4, random_state=0).fit(X, np.where(kept, y, -1e9), scale * kept)
    answers = model.predict(X), model.recommend(5, 30)[1]
    model.fit(X[kept], y[kept])
    assert_allclose(answers[0], model.predict(X), atol=1e-5)
    assert_allclose(answers[1], model.recommend(5, 30)[1], atol=1e-5)


def test_a_repeated_pair_has_its_weighted_mean_and_its_mean_weight():
    model = CollaborativeFilter(shrinkage=0).fit([(1, 1), (1, 1), (2, 1)], [1, 5, 1], [1, 3, 4])
    assert_allclose(model.user_means_, [4, 1])
    assert_allclose(model.item_means_, [2])
    with pytest.raises(ValueError, match="not a sparse matrix"):
        model.fit(sparse.eye_array(2), sample_weight=[1, 2])
    with pytest.raises(ValueError, match="too far above"):
        model.fit([(1, 1), (1, 2), (2, 1)], [1, 5, 1], [1, 1, 1e30])


def test_likes_and_dislikes_by_turns_fit_as_they_do_in_any_order(rng):
    """Every second row alone would show no spread."""
    X = rng.integers(2000, size=(140_000, 2))
    y, order = np.arange(len(X)) % 2, rng.permutation(len(X))
    model = CollaborativeFilter(2, max_iter=3, solver="gd", random_state=0)
    assert_allclose(
        clone(model).fit(X, y).cost_history_, model.fit(X[order], y[order]).cost_history_
    )


@pytest.mark.kernel
@pytest.mark.parametrize("model", [CollaborativeFilter(64, 3.0, 2), ImplicitALS(64, max_iter=2)])
def test_early_costs_are_right_with_rows_too_long_to_hold(model, rng):
    X, y = ratings(rng, 3000, 9, 0.9)
    model = clone(model).fit(X, y)
    assert model.cost_history_[-1] == pytest.approx(objective(model, X, y)[0], rel=1e-4)


@each_model
def test_any_thread_count_gives_the_same_bits(model, rng):
    X, y = ratings(rng, 900, 300, 0.3)
    results = []
    for threads in (1, 2, 5):
        with fastml.config_context(threads=threads):
            fit = fitted(clone(model).set_params(max_iter=2), X, y)
            results.append((fit.cost_history_, fit.predict(X), *fit.recommend()))
    for result in results[1:]:
        for ours, first in zip(result, results[0], strict=True):
            assert_array_equal(ours, first)


@pytest.mark.parametrize(
    "model",
    [CollaborativeFilter(4, 1.0), CollaborativeFilter(4, 1.0, loss="log_loss"), MODELS[-1]],
    ids=str,
)
def test_fold_in_minimises_the_users_cost_and_changes_nobody_else(model, rng):
    X, y = ratings(rng)
    y = 1.0 * (y >= 4) if is_binary(model) else y
    late = np.isin(X[:, 0], [0, 17, 39])
    early = ~late & ((X[:, 0] != 5) | (X[:, 1] < 9))
    model = clone(model).fit(X[early], y[early])
    others = ~late & (X[:, 0] != 5)
    before = model.predict(X[others])
    assert model.fold_in(np.vstack([X[~others], [[17, 999]]]), [*y[~others], 1]) is model
    assert_array_equal(model.user_ids_, np.arange(40))
    assert_array_equal(model.predict(X[others]), before)
    assert np.abs(objective(model, X, y)[1][[0, 5, 17, 39]]).max() < 3e-3
    for user in range(40):
        assert set(model.recommend(user, 30)[0]) == set(range(30)) - set(X[X[:, 0] == user, 1])


@each_model
def test_a_user_who_is_folded_in_with_no_known_item_stays_cold(model, rng):
    model = fitted(model, *ratings(rng))
    known = model.recommend([3, 11])
    model.fold_in([("guest", "no such item")], [1])
    assert_array_equal(model.recommend("guest"), model.recommend(-5))
    assert_array_equal(model.recommend([3, 11]), known)


def test_cold_start_gives_the_means():
    X, y = [("a", 1), ("a", 2), ("b", 1), ("c", 1)], [5, 2, 3, 4]
    queries = [("new", 1), ("new", 2), ("a", 9), ("b", 9), ("new", 9)]
    plain = CollaborativeFilter(shrinkage=0).fit(X, y)
    assert_allclose(plain.predict(queries), [4, 2, 3.5, 3, 3.5])
    assert_allclose(plain.recommend("new"), [[1, 2], [4, 2]])
    shrunk = CollaborativeFilter(shrinkage=2, normalize="user").fit(X, y)
    assert_allclose(shrunk.predict(queries), [19 / 5, 3, 3.5, 3, 3.5])
    assert_allclose(ImplicitALS(alpha=1).fit(X).predict(queries), [1, 1 / 3, 1, 1 / 2, 2 / 3])


@each_model
def test_an_empty_row_is_a_user_with_no_history(model):
    model = clone(model).fit(sparse.csr_array([[1, 0, 1], [0, 0, 0], [0, 1, 1]]))
    assert_array_equal(model.recommend(1), model.recommend(77))
    assert_array_equal(model.predict([(1, 0), (1, 2)]), model.item_means_[[0, 2]])


def test_repeated_ratings_are_averaged_and_repeated_uses_added():
    once, repeated = [(1, 1), (1, 2), (2, 1)], [(1, 1), (1, 2), (1, 1), (2, 1), (1, 1)]
    for model, merged in ((MODELS[0], 3), (MODELS[-1], 9)):
        expected = clone(model).fit(once, [merged, 5, 1]).predict(once)
        assert_allclose(clone(model).fit(repeated, [1, 5, 4, 1, 4]).predict(once), expected, 1e-4)


def test_a_penalty_that_leaves_nothing_of_the_vectors_is_named():
    with pytest.warns(UserWarning, match="Lower alpha") as caught:
        ImplicitALS().fit([(1, "jazz"), (1, "blues"), (2, "jazz")])
    assert caught[0].filename == __file__


def test_a_stored_zero_is_a_rating_but_not_a_use():
    X = sparse.csr_array(([0.0, 4, 2], [0, 1, 0], [0, 2, 3]))
    model = CollaborativeFilter(shrinkage=0).fit(X)
    assert_allclose(model.item_means_, [1, 4])
    assert model.recommend(0)[0].size == 0
    assert ImplicitALS(alpha=1).fit(X).recommend(0)[0].tolist() == [0]


@pytest.mark.parametrize(("scale", "offset"), [(2.0**-40, 0), (2.0**70, 0), (1, 1.7e9)])
def test_default_predictions_follow_the_ratings_scale_and_offset(scale, offset, rng):
    X, y = ratings(rng)
    model = CollaborativeFilter(4, random_state=0)
    moved = clone(model).fit(X, y * scale + offset).predict(X)
    assert_allclose((moved - offset) / scale, model.fit(X, y).predict(X), atol=1e-4)


@each_model
@pytest.mark.parametrize("alpha", [0, 1e-30, 1e300])
@pytest.mark.parametrize("value", [None, 1])
@pytest.mark.filterwarnings("ignore:alpha=.* is too strong")
def test_extreme_penalties_and_constant_values_give_finite_answers(model, alpha, value, rng):
    X, y = ratings(rng, share=0.05)
    model = fitted(clone(model).set_params(alpha=alpha), X, y if value is None else 0 * y + value)
    assert np.isfinite(model.predict(np.argwhere(np.ones((40, 30))))).all()


@pytest.mark.parametrize(
    ("model", "X", "y", "message"),
    [
        (MODELS[0], [(1, 2)], None, "requires y"),
        (MODELS[0], [(1, 2)], [np.nan], "NaN"),
        (MODELS[0], [(1, 2)], [1, 2], "inconsistent numbers"),
        (MODELS[0], [(1, 2), (1, 3)], [0, 1e99], "Rescale"),
        (MODELS[0], np.ones((4, 3)), np.ones(4), "two columns"),
        (MODELS[0], [(1, 2), (3,)], [1, 2], "two columns"),
        (MODELS[0], np.ones((0, 2)), [], "no pairs"),
        (MODELS[0], sparse.eye_array(2), [1, 2], "its own values"),
        (MODELS[0], sparse.csr_array((2, 2)), None, "no stored values"),
        (MODELS[1], [(1, 2)], [5], "labels of 0 and 1"),
        (MODELS[3], [(1, 2)], [-1], "Negative"),
        (MODELS[3], [(1, 2)], [0], "Every count is zero"),
        (MODELS[3], [(1, 2)], [1e30], "log1p"),
        (CollaborativeFilter(alpha=(1, 2, 3)), [(1, 2)], [1], "pair of them"),
        (CollaborativeFilter(solver="gd", learning_rate=1e30), np.eye(2), [1, 5], "overflowed"),
    ],
)
def test_bad_input_is_named_and_leaves_the_model_unfitted(model, X, y, message):
    model = clone(model)
    with pytest.raises(ValueError, match=message):
        model.fit(X, y)
    for method in (model.predict, model.recommend, model.similar_items):
        with pytest.raises(NotFittedError):
            method([(1, 2)])


@each_model
def test_a_job_past_memory_is_refused(model):
    with pytest.raises(MemoryError, match="n_factors"):
        clone(model).set_params(n_factors=10**9).fit([(1, 2)], [1])
    with pytest.raises(MemoryError, match="pairs of ids"):
        clone(model).fit(sparse.coo_array(([1], ([10**14], [0]))))


@each_model
def test_a_pickle_and_a_refit_leave_the_caches_behind(model, rng):
    X, y = ratings(rng)
    model = fitted(model, X, y)
    size, lists = len(pickle.dumps(model)), model.recommend()
    assert len(pickle.dumps(model)) == size
    assert_array_equal(pickle.loads(pickle.dumps(model)).recommend(), lists)
    assert model.fit([(0, "x"), (1, "y")], [1, 1]).recommend(0)[0].tolist() == ["y"]


@each_model
@pytest.mark.parametrize(
    "check",
    [
        # The others of scikit-learn's checks fit matrices of features, which are not pairs of ids.
        "check_no_attributes_set_in_init",
        "check_parameters_default_constructible",
        "check_get_params_invariance",
        "check_set_params",
        "check_estimator_repr",
        "check_estimators_unfitted",
    ],
)
def test_scikit_learn_check(model, check):
    getattr(estimator_checks, check)(type(model).__name__, model)


def test_a_grid_search_finds_the_weight_that_lets_tastes_be_learned(rng):
    search = GridSearchCV(MODELS[0], {"alpha": [1.0, 1000.0]}, cv=3).fit(*ratings(rng, 80))
    assert search.best_params_ == {"alpha": 1.0}
    assert search.best_score_ > 0.5


def test_ctrl_c_leaves_the_earlier_fit(rng, ctrl_c_after):
    X, y = ratings(rng)
    model = fitted(MODELS[0], X, y)
    before = model.predict(X)
    ctrl_c_after(0.05)
    with pytest.raises(KeyboardInterrupt):
        model.set_params(max_iter=10**9).fit(X[:99], y[:99])
    assert_array_equal(model.predict(X), before)


@pytest.mark.parametrize("seed", [0, 1, 42])
def test_movielens_error_under_the_defaults(data_file, seed):
    table = pd.read_parquet(data_file("movielens_small_ratings.parquet"))
    train, test = train_test_split(table, test_size=0.2, random_state=seed)
    model = CollaborativeFilter(random_state=0).fit(train[["userId", "movieId"]], train["rating"])
    errors = model.predict(test[["userId", "movieId"]]) - test["rating"]
    assert np.sqrt(np.mean(errors**2)) <= 0.855


@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
def test_films_like_toy_story_are_mostly_for_children(data_file, metric):
    table = pd.read_parquet(data_file("movielens_small_ratings.parquet"))
    films = pd.read_parquet(data_file("movielens_small_movies.parquet")).set_index("movieId")
    model = CollaborativeFilter(random_state=0).fit(table[["userId", "movieId"]], table["rating"])
    alike = model.similar_items(1, 5, metric=metric)[0]
    assert table["movieId"].value_counts()[alike].min() >= 20
    assert films["genres"][alike].str.contains("Children").sum() >= 3


@pytest.mark.slow
@pytest.mark.parametrize(
    ("ids", "fit"),
    [
        ("codes", "ImplicitALS(max_iter=1).fit(X, y)"),
        ("codes * 10**12", "CollaborativeFilter(max_iter=1).fit(X, y)"),
        ("codes", "CollaborativeFilter(max_iter=1).fit(X, y, sample_weight=y)"),
        ("names.astype(object)[codes]", "CollaborativeFilter(max_iter=1).fit(X, y)"),
        ("pd.array(names, 'string[pyarrow]').take(codes)", "ImplicitALS(max_iter=1).fit(X)"),
    ],
)
def test_twenty_million_ratings_fit_in_little_memory(ids, fit, added_peak):
    ratings = f"""
        import numpy as np, pandas as pd
        from fastml.recommend import CollaborativeFilter, ImplicitALS

        def column(count):
            codes, names = rng.integers(count, size=20_000_000), np.arange(count).astype(str)
            return pd.Series(ids := {ids}, dtype=ids.dtype, copy=False)

        rng = np.random.default_rng(0)
        X = pd.DataFrame(dict(user=column(140_000), item=column(27_000)), copy=False)
        y = rng.integers(1, 6, len(X), np.int8)
    """
    assert added_peak(ratings, fit) < 1.5e9
