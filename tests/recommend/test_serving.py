"""What all recommenders share: ids, lists of the best items, and similar items."""

import datetime
import uuid

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.spatial.distance import cdist

import fastml
from fastml.recommend import CollaborativeFilter, ImplicitALS
from fastml.recommend._catalogue import Catalogue
from fastml.recommend._interactions import read_interactions

KINDS = [CollaborativeFilter, ImplicitALS]


@pytest.fixture
def table(rng):
    pairs = rng.permutation(np.argwhere(rng.random((70, 150)) < 0.2))
    return pairs, rng.integers(1, 6, len(pairs))


def fit(X, y, kind=CollaborativeFilter):
    return kind(7, 0.5, max_iter=3, random_state=0).fit(X, y)


@pytest.mark.kernel
@settings(max_examples=60, deadline=None, derandomize=True)
@given(
    shape=st.tuples(st.integers(1, 110), st.integers(1, 300), st.integers(1, 70)),
    n=st.integers(1, 40),
    offset=st.sampled_from([0, 1 << 14]),
    scale=st.sampled_from([1.0, 2.0**-80, 2.0**70]),
)
def test_the_search_agrees_with_a_stable_sort_of_exact_scores(shape, n, offset, scale):
    """Whole numbers give ties, an offset hides differences from float32, and 2^140 overflows it."""
    rng, (n_users, n_items, depth) = np.random.default_rng(shape), shape
    users = scale * (rng.integers(-2, 3, (n_users, depth)) + offset)
    items = rng.integers(-2, 3, (n_items, depth)) * rng.integers(4, size=(n_items, 1)) + offset
    items, biases = scale * items, scale**2 * rng.integers(-9, 9, n_items)
    seen, banned = sparse.csr_array(rng.random(shape[:2]) < 0.3), rng.random(n_items) < 0.2
    scores = np.where(seen.toarray() | banned, -np.inf, users @ items.T + biases)
    order = np.argsort(-scores, kind="stable")[:, :n]
    best = np.take_along_axis(scores, order, axis=1)
    rows, excluded = np.arange(n_users, dtype=np.intc), (seen.indptr.astype(np.intp), seen.indices)
    found = Catalogue(items, biases).top(np.float32(users), min(n, n_items), rows, excluded, banned)
    assert_array_equal(found[0], np.where(best > -np.inf, order, -1))
    assert_array_equal(found[1], best)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("exclude_seen", [True, False])
def test_recommend_ranks_the_predictions_of_what_is_allowed(kind, exclude_seen, table):
    model, users = fit(*table, kind), [5, 69, 1000, 5, 0]
    scores = model.predict([(u, i) for u in users for i in range(150)]).reshape(5, 150)
    scores[:, 100:] = scores[:, ::7] = -np.inf
    for row, user in enumerate(users if exclude_seen else []):
        scores[row, table[0][table[0][:, 0] == user, 1]] = -np.inf
    lists = {"allow": {*range(100), "x"}, "deny": range(0, 999, 7), "exclude_seen": exclude_seen}
    items, best = model.recommend(users, 12, **lists)
    assert_array_equal(items, np.argsort(-scores, kind="stable")[:, :12])
    assert_array_equal(best, -np.sort(-scores)[:, :12])
    assert_array_equal(model.recommend(69, 12, **lists), [items[1], best[1]])


@pytest.mark.parametrize("kind", KINDS)
def test_five_items_of_which_two_were_seen(kind):
    pairs, y = np.array([(0, 3), (1, 0), (0, 1), (1, 2), (2, 4), (1, 3)]), [5, 1, 4, 2, 3, 4]
    matrix = sparse.coo_array((y, pairs.T))
    forms = [(pairs, y), *((matrix.asformat(name), None) for name in ("csr", "csc", "coo"))]
    lists = [fit(X, values, kind).recommend(0, 4)[0].tolist() for X, values in forms]
    assert sorted(lists[0]) == [0, 2, 4]
    assert lists == [lists[0]] * 4
    items, scores = fit(pairs, y, kind).recommend([0, 1], 10**12)
    assert items[0].tolist() == lists[0]
    assert (items[1, 2], scores[1, 2]) == (None, -np.inf)


def test_empty_requests_give_empty_lists(table):
    model = fit(*table)
    assert model.recommend([], 3)[0].shape == (0, 3)
    assert model.recommend([1, 999], allow=[])[0].shape == (2, 0)
    assert model.similar_items("no such item")[0].shape == (0,)
    with pytest.raises(ValueError, match="'n' parameter"):
        model.recommend(1, 0)


@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
def test_similar_items_are_the_nearest_others(metric, table):
    model = fit(*table)
    distances = cdist(model.item_factors_, model.item_factors_, metric)
    np.fill_diagonal(distances, np.inf)
    items, found = model.similar_items([*range(150), -1], 6, metric=metric, min_users=0)
    assert_array_equal(items[:-1], distances.argsort()[:, :6])
    assert_allclose(found[:-1], np.sort(distances)[:, :6], atol=1e-6)
    assert items[-1].tolist() == [None] * 6
    assert (found[-1] == np.inf).all()


@pytest.mark.parametrize(
    ("counts", "options", "least"),
    [
        ([60] * 30 + [50, 49] * 9 + [1] * 50, {}, 50),
        ([60] * 30 + [50, 49] * 9 + [1] * 50, {"min_users": 51}, 51),
        ([60] * 30 + [50, 49] * 9 + [1] * 50, {"deny": range(47)}, 1),
        ([40] * 10 + [7] * 10 + [6] * 30, {}, 7),  # to keep ten items for each place
        ([9] * 25 + [5] * 60 + [4] * 20, {}, 5),  # to keep half of the pairs
        ([3, 2, 1, 0, 0], {}, 1),
    ],
)
def test_similar_items_leave_out_those_with_few_users(counts, options, least, rng):
    rated = rng.permuted(np.arange(70)[:, None] < counts, axis=0)
    model = fit(sparse.csr_array(rated * rng.integers(1, 6, rated.shape)), None)
    distances = cdist(model.item_factors_, model.item_factors_)
    np.fill_diagonal(distances, np.inf)
    distances[:, np.less(counts, least)] = distances[:, list(options.get("deny", []))] = np.inf
    found = model.similar_items(model.item_ids_, 2, **options)[1]
    assert_allclose(found, np.sort(distances)[:, :2], atol=1e-6)


NAMINGS = {
    "huge": lambda k: 2**62 + k,
    "negative": lambda k: k - 200,
    "past int64": lambda k: 2**70 + k,
    "fractions": lambda k: k / 8,
    "text": lambda k: f"u{k:03}",
    "tuples": lambda k: ("shop", k),
    "uuids": lambda k: uuid.UUID(int=k),
    "dates": lambda k: datetime.date.fromordinal(k + 1),
}


@pytest.mark.parametrize("name", NAMINGS.values(), ids=NAMINGS)
def test_ids_are_labels(name, table):
    X, y = table
    named = [(name(user), name(item)) for user, item in X.tolist()]
    plain, model = fit(X, y), fit(named, y)
    assert_array_equal(model.predict(named), plain.predict(X))
    assert_array_equal(model.predict([(name(3), name(999))]), plain.predict([(3, 999)]))
    assert model.recommend(name(3))[0].tolist() == [*map(name, plain.recommend(3)[0].tolist())]


def test_one_column_may_mix_types():
    X = [(10**15, "a"), (-1, 7), ("u42", "7"), ("u42", 7), ("-1", "a")]
    model = CollaborativeFilter().fit(X, [1, 2, 3, 5, 5])
    assert_allclose(model.predict([(u, "?") for u in (10**15, -1, "u42", "-1")]), [1, 2, 4, 5])
    assert set(model.recommend(-1)[0]) == {"a", "7"}


def text(X):
    return np.char.zfill(X.astype(str), 3)


FORMS = {
    "uint8": lambda X: X.astype(np.uint8),
    "big-endian": lambda X: np.asfortranarray(X.astype(">i4")),
    "float16": lambda X: X.astype(np.float16),
    "strided": lambda X: np.repeat(X[::-1], 2, axis=1)[::-1, ::2],
    "text": text,
    "StringDType": lambda X: text(X).astype("T"),
    "times": lambda X: X.astype("M8[ns]"),
    "pandas": pd.DataFrame,
    "nullable": lambda X: pd.DataFrame(X, dtype="Int64"),
    "arrow": lambda X: pd.DataFrame(X + 2**60, dtype="int64[pyarrow]"),
    "pandas text": lambda X: pd.DataFrame(text(X), columns=["user", "item"]),
    "categorical": lambda X: pd.DataFrame(X).astype(pd.CategoricalDtype(range(200, -9, -1))),
    "polars": lambda X: pl.DataFrame(X, orient="row"),
    "polars text": lambda X: pl.DataFrame(text(X), orient="row"),
    "polars categorical": lambda X: pl.DataFrame(text(X), orient="row").cast(pl.Categorical),
}


@pytest.mark.parametrize("form", FORMS.values(), ids=FORMS)
def test_any_form_of_the_pairs_gives_the_same_model(form, table):
    X, y = table
    plain, model = fit(X, y), fit(form(X), y)
    for rows in (slice(3), slice(None, None, 2)):
        assert_array_equal(model.predict(form(X)[rows]), plain.predict(X[rows]))
    assert_array_equal(model.recommend(model.user_ids_[4])[1], plain.recommend(4)[1])


@pytest.mark.parametrize("form", [np.asarray, np.int32, pd.DataFrame, FORMS["polars"]])
@pytest.mark.parametrize("step", [3, 10**6])
def test_long_tables_are_grouped_as_scipy_groups_them(form, step, rng):
    X = (rng.integers(900, size=(70_000, 2)) - 500) * step
    pairs = read_interactions(form(X), None, default=1)
    assert_array_equal(np.stack([pairs.user_ids[pairs.users], pairs.item_ids[pairs.items]], 1), X)
    expected = sparse.csr_array((pairs.values.copy(), (pairs.users, pairs.items)))
    parts = expected.indptr, expected.indices, expected.data
    for ours, theirs in zip(pairs.by_user(average=False)[:3], parts, strict=True):
        assert_array_equal(ours, theirs)


@pytest.mark.parametrize("form", [np.asarray, lambda X: pl.DataFrame(X.tolist(), orient="row")])
@pytest.mark.parametrize("shared", [True, False])
def test_long_tables_of_text_keep_their_ids(form, shared, rng):
    names, X = np.arange(100, 400).astype(str), rng.integers(300, size=(66_000, 2))
    X = names.astype(object)[X] if shared else names[X].astype(object)
    X[-1] = "".join("100"), "a new one"
    pairs = read_interactions(form(X), None, default=1)
    assert pairs.user_ids.tolist() == names.tolist()
    assert_array_equal(np.stack([pairs.user_ids[pairs.users], pairs.item_ids[pairs.items]], 1), X)


@pytest.mark.parametrize(
    "X",
    [
        [(1, 2), (None, 2)],
        np.array([[1, 2], [1, np.nan]]),
        pd.DataFrame({"user": ["a", None], "item": [1, 2]}),
        pd.DataFrame({"user": ["a", None], "item": [1, 2]}, dtype="category"),
        pd.DataFrame({"user": [1, None], "item": [1, 2]}, dtype="Int64"),
        pl.DataFrame({"user": ["a", "b"], "item": [1, None]}),
    ],
)
def test_a_missing_id_is_refused_in_a_fit_and_unknown_afterwards(X):
    with pytest.raises(ValueError, match="ids are missing"):
        fit(X, [1, 2])
    assert np.isfinite(fit([(1, 2), (3, 1)], [1, 2]).predict(X)).all()


def test_a_few_rows_of_many_categories(table):
    model, rows = fit(*table), pd.DataFrame([(3, 149), (None, 7), (69, 999)])
    kinds = {0: pd.CategoricalDtype(range(70)), 1: pd.CategoricalDtype(range(1000))}
    assert_array_equal(model.predict(rows.astype(kinds)), model.predict(rows))


def test_swapped_columns_are_named(table):
    frame = pd.DataFrame(table[0], columns=["user", "item"])
    model = fit(frame, table[1])
    for method in (model.predict, lambda X: model.fold_in(X, table[1])):
        with pytest.raises(ValueError, match="item is where user was"):
            method(frame[["item", "user"]])


@pytest.mark.parametrize("n_distinct", [1, 900, 200_000])
@pytest.mark.parametrize(
    ("dtype", "reach"), [(np.int32, 500), (np.int32, 2**31), (np.int64, 2**63)]
)
def test_long_columns_of_integers_are_numbered_in_order(dtype, reach, n_distinct, rng):
    ids = rng.choice(rng.integers(-reach, reach, n_distinct, dtype), (300_000, 2))
    ids[:2, 0], ids[0, 1] = (-reach, reach - 1), -reach
    with fastml.config_context(threads=5):
        pairs = read_interactions(ids, None, 1)
    assert_array_equal(pairs.user_ids[pairs.users], ids[:, 0], strict=True)
    assert_array_equal(pairs.item_ids[pairs.items], ids[:, 1], strict=True)
    assert (pairs.item_ids[:-1] < pairs.item_ids[1:]).all()
