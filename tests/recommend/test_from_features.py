"""ContentRegressor and TwoTower, and the hard inputs of those and of RetrieveAndRank."""

import pickle
import runpy
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.special import expit
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.linear_model import Ridge
from sklearn.utils import estimator_checks

import fastml
from fastml.nn.optimizers import Gradients
from fastml.recommend import ContentRegressor, RetrieveAndRank, TwoTower, _tower

SMALL = TwoTower((16,), (16,), 4, max_iter=2, batch_size=32, random_state=0)
MODELS = [ContentRegressor(), SMALL]
SERVED = [*MODELS, RetrieveAndRank(ContentRegressor(), random_state=0)]
EXAMPLE = str(Path(__file__).parents[2] / "examples" / "movies.py")


def each(models):
    return pytest.mark.parametrize("model", models, ids=lambda model: type(model).__name__)


def fit(model, X, y, users, items):
    given = {"user_features": users} if isinstance(model, TwoTower) else {}
    return clone(model).fit(X, y, item_features=items, **given)


def generate(n_users=40, n_items=60, n_pairs=800, width=3):
    rng = np.random.default_rng(0)
    U, V = rng.normal(size=(n_users, width)), rng.normal(size=(n_items, width))
    pairs = np.stack(np.divmod(rng.choice(n_users * n_items, n_pairs, False), n_items), axis=1)
    return pairs, 3 + (U[pairs[:, 0]] * V[pairs[:, 1]]).sum(axis=1), U, V


@pytest.mark.parametrize("shrink_to", ["shared", "zero"])
@pytest.mark.parametrize("width", [3, 20])
def test_each_user_has_a_ridge_regression(shrink_to, width):
    pairs, y, _, V = generate(width=width)
    model = ContentRegressor(2, shrink_to=shrink_to).fit(pairs, y, item_features=V + 5)
    X = V[pairs[:, 1]] + 5
    shared = Ridge(2).fit(X, y)
    start = shared.coef_ * (shrink_to == "shared")
    assert_allclose(model.predict([("new", 0)]), shared.predict(V[:1] + 5), atol=1e-5)
    for user in range(0, 40, 4):
        own = pairs[:, 0] == user
        ridge = Ridge(2).fit(X[own], y[own] - X[own] @ start)
        assert_allclose(model.coef_[user], start + ridge.coef_, atol=1e-5)
        assert_allclose(model.intercept_[user], ridge.intercept_, atol=1e-4)
        assert_allclose(
            model.predict(pairs[own]), ridge.predict(X[own]) + X[own] @ start, atol=1e-4
        )


@pytest.mark.parametrize("binary", [False, True])
def test_a_step_follows_the_gradient(binary, monkeypatch):
    monkeypatch.setattr(fastml.nn, "Adam", Gradients)
    _, _, U, V = generate(8, 8, 8)
    rows, y, random = np.arange(8), np.arange(8, dtype=np.float32) % 2, np.random.RandomState(0)
    towers = [_tower.tower((), 2, 0, random) for _ in range(2)]
    sides = [_tower.Side(tower, X, rows, 8) for tower, X in zip(towers, (U, V), strict=True)]
    loss = _tower.logistic(0.3) if binary else _tower.squared
    total = _tower._step(sides[0], rows, sides[1], rows, y, loss)
    left, right = towers[0].predict(U), towers[1].predict(V)
    scores = (left * right).sum(axis=1)
    chances = expit(scores + 0.3)
    losses = -np.log(np.where(y, chances, 1 - chances)) if binary else (scores - y) ** 2
    slopes = (chances - y if binary else 2 * (scores - y))[:, None] / 8
    assert total == pytest.approx(losses.sum(), rel=1e-5)
    for side, tower, other in zip(sides, towers, (right, left), strict=True):
        gradient = side.optimizer.of(tower.weights[0])
        assert_allclose(gradient, side.features.T @ (slopes * other), atol=1e-5)


@pytest.mark.parametrize("loss", ["squared_error", "log_loss"])
def test_towers_score_users_and_items_that_had_no_ratings(loss):
    pairs, y, U, V = generate(100, 100, 3000)
    y = y > 3.5 if loss == "log_loss" else y
    old, new = (pairs < 80).all(axis=1), (pairs >= 80).all(axis=1)
    model = TwoTower((32,), (32,), 8, loss=loss, max_iter=5, random_state=0)
    guesses = fit(model, pairs[old], y[old], U, V).predict(pairs[new])
    assert np.mean((guesses - y[new]) ** 2) < 0.25 * y[new].var()


@each(MODELS)
def test_added_ids_score_as_twins_with_their_features_do(model):
    pairs, y, U, V = generate()
    model = fit(model, pairs, y, U, V)
    before = model.recommend([0, 1], 60)
    model.add_items(pd.DataFrame(V[[5, 7, 9]], ["new", -1, 3]))
    twins = model.predict([(0, "new"), (0, -1), (0, 3)])
    assert_allclose(twins, model.predict([(0, 5), (0, 7), (0, 9)]), rtol=1e-6)
    assert set(model.recommend(1, 99)[0]) == {*before[0][1], "new", -1} - {None}
    if isinstance(model, TwoTower):
        model.add_users(pd.DataFrame(U[[2]], [-5]))
        assert_allclose(model.predict([(-5, 1)]), model.predict([(2, 1)]), rtol=1e-6)
        assert len(model.recommend(-5, 99)[0]) == 62 > len(model.recommend(2, 99)[0])
    with pytest.raises(ValueError, match="had 3 columns"):
        model.add_items(V[:, :2])


FORMS = {
    "shuffled frame": lambda X: pd.DataFrame(X).sample(frac=1, random_state=0),
    "nullable": lambda X: pd.DataFrame(X).astype("Int64"),
    "polars": lambda X: pl.DataFrame(X).with_row_index().reverse(),
    "sparse": sparse.csc_array,
    "fortran uint8": lambda X: np.asfortranarray(X, np.uint8),
    "big-endian": lambda X: X.astype(">f4"),
}


@each(MODELS)
@pytest.mark.parametrize("form", FORMS)
def test_any_form_of_features_gives_the_same_model(model, form, rng):
    pairs, y, *_ = generate()
    U, V = (rng.integers([0, 0, 200], [2, 9, 255], (n, 3)) * 1.0 for n in (40, 60))
    expected = fit(model, pairs, y, U, V).predict(pairs)
    found = fit(model, pairs, y, FORMS[form](U), FORMS[form](V)).predict(pairs)
    assert_allclose(found, expected, atol=1e-4)


@pytest.mark.parametrize("model", [ContentRegressor(1e-30), SMALL])
def test_offsets_and_units_change_nothing(model):
    pairs, y, U, V = generate()
    V = np.column_stack([V + 9, np.full(60, 7)])
    expected = fit(model, pairs, y, U, V).predict(pairs)
    moved = V * [1, 1e-9, 1e6, 1] + [1.7e9, 0, 0, 0]
    assert_allclose(fit(model, pairs, y + 1e9, U, moved).predict(pairs) - 1e9, expected, atol=2e-3)


@each(SERVED)
@pytest.mark.parametrize("form", [None, sparse.csr_array, sparse.csc_array, sparse.coo_array])
def test_a_short_list_has_only_the_unseen_items(model, form):
    pairs, y = np.array([(0, 1), (0, 3), (1, 0), (1, 4), (1, 2)]), np.array([0.0, 4, 5, 1, 2])
    given = (pairs, y) if form is None else (form((y, pairs.T)), None)
    model = fit(model, *given, np.eye(2), np.eye(5))
    items, scores = model.recommend([0, 1], 4)
    assert sorted(items[0]) == [0, 2, 4]
    assert (items[1, 2], scores[1, 2]) == (None, -np.inf)
    assert_allclose(scores[0], model.predict([(0, item) for item in items[0]]))
    assert_array_equal(pickle.loads(pickle.dumps(model)).recommend(0, 4)[0], items[0])


@each(SERVED)
def test_ids_are_labels_and_a_repeat_is_averaged(model):
    users, items = pd.DataFrame(np.eye(3), [10**15, -1, "u42"]), pd.DataFrame(np.eye(3), [*"abc"])
    pairs = [(10**15, "a"), (-1, "b"), ("u42", "a"), ("u42", "b")]
    once = fit(model, pairs, [1, 2, 3, 4], users, items)
    twice = fit(model, [*pairs, (-1, "b")], [1, 1, 3, 4, 3], users, items)
    assert_allclose(twice.predict(pairs), once.predict(pairs), atol=0.3 * (model is SMALL) + 1e-6)
    assert once.recommend("u42")[0].tolist() == ["c"]
    cold = once.predict([("nobody", "a"), ("u42", "nothing"), ("nobody", "nothing")])
    assert_allclose(cold, [once.item_means_[0], 3.5, 2.5])
    assert_allclose(once.recommend(["nobody", -1])[1][0], np.sort(once.item_means_)[::-1])


@each(MODELS)
def test_constant_ratings_and_users_with_no_history(model):
    matrix = sparse.csr_array(([4.0, 4.0], ([0, 2], [0, 1])), (3, 3))
    guesses = fit(model, matrix, None, np.eye(3), np.eye(3)).predict([(1, 2), (0, 0)])
    assert_allclose(guesses, 4, atol=1e-5)


@each([*MODELS, TwoTower(max_iter=1, batch_size=512, random_state=0)])
def test_the_same_bits_at_any_thread_count(model):
    data, found = generate(300, 300, 20_000, 10), []
    for threads in (1, 2, 5):
        with fastml.config_context(threads=threads):
            found.append(fit(model, *data).user_factors_)
    assert_array_equal(found[:2], found[1:])


@each(MODELS)
@pytest.mark.parametrize(
    ("features", "message"),
    [
        (None, "item_features is required"),
        (np.eye(2), r"no row for 1 of the pairs' items, such as \[2\]"),
        (np.full((3, 1), np.nan), "item_features contains NaN"),
        (pd.DataFrame({"genre": [*"abc"]}), "Column 'genre' of item_features holds text"),
        (pd.DataFrame(np.eye(3), [0, 2, 2]), r"several rows for the ids \[2\]"),
    ],
)
def test_bad_features_are_named(model, features, message):
    with pytest.raises(ValueError, match=message):
        fit(model, [(0, 0), (0, 2)], [1, 2], np.eye(1), features)


def test_other_mistakes_are_named():
    pairs, y, U, V = generate()
    with pytest.raises(FloatingPointError, match="learning_rate"):
        fit(TwoTower(learning_rate=1e20), pairs, y, U, V)
    with pytest.raises(ValueError, match="labels"):
        fit(TwoTower(loss="log_loss"), pairs, np.ones(800), U, V)
    with pytest.raises(NotFittedError):
        TwoTower().add_users(U)
    frame = pd.DataFrame(V, columns=[*"abc"])
    with pytest.raises(ValueError, match=r"Got \['b', 'a', 'c'\]"):
        fit(SMALL, pairs, y, U, frame).add_items(frame[[*"bac"]])


def test_ctrl_c_leaves_no_fit(ctrl_c_after):
    pairs, y, U, V = generate()
    model = TwoTower(max_iter=10**6)
    ctrl_c_after(0.1)
    with pytest.raises(KeyboardInterrupt):
        model.fit(pairs, y, user_features=U, item_features=V)
    assert not hasattr(model, "user_ids_")


@each(SERVED)
@pytest.mark.parametrize(
    "check", ["no_attributes_set_in_init", "get_params_invariance", "set_params", "estimator_repr"]
)
def test_the_checks_that_need_no_feature_matrix(model, check):
    getattr(estimator_checks, f"check_{check}")(type(model).__name__, model)


def test_genres_beat_the_mean_on_films_held_out_entirely(data_file, capsys):
    runpy.run_path(EXAMPLE)["main"](data_file("movielens_small_ratings.parquet").parent)
    lines = capsys.readouterr().out.splitlines()
    assert any("Toy Story 2 (1999)" in line for line in lines)
    mean, towers = (float(line.split()[0]) for line in lines[-2:])
    assert towers < 0.92 * mean


def test_the_example_reads_grouplens_files(tmp_path, capsys):
    pairs, y, *_ = generate(60, 20, 700)
    films = {"movieId": range(20), "title": [f"Film, {i}" for i in range(20)], "genres": "A|B"}
    pd.DataFrame(films).to_csv(tmp_path / "movies.csv", index=False)
    ratings = {"userId": pairs[:, 0], "movieId": pairs[:, 1], "rating": y}
    pd.DataFrame(ratings).to_csv(tmp_path / "ratings.csv", index=False)
    runpy.run_path(EXAMPLE)["main"](tmp_path, "3", "film, 7")
    assert "Like Film, 7," in capsys.readouterr().out
