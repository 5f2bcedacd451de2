"""RetrieveAndRank: its sources, its ranking and its report."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

import fastml
from asv_benchmarks.jobs.retrieval import JOBS
from fastml.recommend import (
    CollaborativeFilter,
    ContentRegressor,
    ImplicitALS,
    RetrieveAndRank,
    TwoTower,
)
from fastml.recommend._catalogue import Catalogue
from fastml.recommend._shelves import Aisle, rank_visited


def generate(n_users, n_items, width, per_user=20):
    rng = np.random.default_rng(0)
    U, V = rng.normal(size=(n_users, width)), rng.normal(size=(n_items, width))
    users = np.arange(n_users).repeat(per_user)
    items = np.concatenate([rng.choice(n_items, per_user, False) for _ in range(n_users)])
    return np.stack([users, items], axis=1), (U[users] * V[items]).sum(axis=1), U, V


@pytest.fixture(scope="module")
def shop():
    pairs, y, _, V = generate(200, 1500, 5)
    return ContentRegressor().fit(pairs, y, item_features=V), pairs, y


def serve(shop, sources, n_candidates, **options):
    return RetrieveAndRank(shop[0], sources, n_candidates, random_state=0).fit(*shop[1:], **options)


@pytest.mark.kernel
@pytest.mark.parametrize(("width", "n", "ties"), [(3, 10, True), (37, 80, False)])
def test_a_list_is_the_best_of_the_candidates(width, n, ties):
    pairs, y, _, V = generate(150, 3000, width)
    served = RetrieveAndRank(ContentRegressor(), None, 900, n_tastes=20, random_state=0)
    served.fit(pairs, y, item_features=V.round() if ties else V)
    found = []
    for threads in (1, 2, 5):
        with fastml.config_context(threads=threads):
            found.append(served.recommend(n=n))
    assert_array_equal(found[:2], found[1:])
    for user in range(0, 150, 15):
        candidates = served.candidates(user)
        assert len(set(candidates) - set(pairs[pairs[:, 0] == user, 1])) == len(candidates) <= 900
        expected = served.model_.recommend(user, n, allow=candidates)
        assert_array_equal([part[user] for part in found[0]], expected)
        assert_array_equal(served.recommend(user, n), expected)


@pytest.mark.parametrize(
    "model",
    [
        CollaborativeFilter(4, random_state=0),
        CollaborativeFilter(4, loss="log_loss", random_state=0),
        ImplicitALS(4, alpha=1, random_state=0),
        TwoTower((8,), (8,), 4, loss="log_loss", max_iter=1, random_state=0),
    ],
    ids=lambda model: type(model).__name__,
)
def test_with_every_item_as_a_candidate_it_is_the_model(model):
    pairs, y, U, V = generate(30, 50, 3)
    history = sparse.csr_array(((y > 0) * 1.0, pairs.T), (31, 50))
    given = {"user_features": np.vstack([U, U[0]]), "item_features": V}
    served = RetrieveAndRank(model, ["popular", "tastes"], 100)
    served.fit(history, **(given if isinstance(model, TwoTower) else {}))
    assert not hasattr(model, "user_ids_")
    users = [30, 3, 99, 3]
    for options in {}, {"exclude_seen": False}, {"allow": range(20), "deny": [1, 2]}:
        assert_array_equal(*(m.recommend(users, **options) for m in (served, served.model_)))
    assert_array_equal(served.predict(pairs), served.model_.predict(pairs))
    assert_array_equal(served.similar_items(3), served.model_.similar_items(3))


def test_similar_gives_the_neighbours_of_the_last_liked_items(shop):
    model, pairs, y = shop
    recent = pairs[:20, 1][y[:20] >= y[:20].mean()][-3:]
    expected = set(model.similar_items(recent, 5, min_users=0)[0].ravel()) - set(pairs[:20, 1])
    assert set(serve(shop, ["similar"], 15).candidates(0)) == expected


def test_popular_gives_the_items_with_most_users(shop):
    ranked = np.argsort(-np.bincount(shop[1][:, 1]), kind="stable")[:30]
    assert_array_equal(
        serve(shop, ["popular"], 30).candidates(0), ranked[~np.isin(ranked, shop[1][:20, 1])]
    )


@pytest.mark.parametrize("form", [dict, pd.Series, lambda d: pd.Series(d).explode().reset_index()])
def test_categories_gives_the_best_of_the_favourites(form):
    pairs = [(0, item) for item in (0, 10, 11, 20, 21, 22, 23, 30, 31, 40, 41, 42, 43, 44)]
    model = ContentRegressor(1e-3).fit(
        [(0, 0), (0, 1)], [0, 1], item_features=np.arange(50)[:, None]
    )
    categories = {item: ["abcdef"[item // 10]] for item in range(60)} | {5: ["a", "b"]}
    served = RetrieveAndRank(model, ["categories"], 6)
    served.fit(pairs, [5] * 9 + [1] * 5, item_categories=form(categories))
    assert served.candidates(0).tolist() == [29, 28, 19, 18, 39, 38]


def test_a_function_is_a_source(shop):
    seen = shop[1][0, 1]
    served = serve(shop, {lambda user, n: [user, 7, "unknown", 7, seen, 9][:n]: 2.5}, 9)
    assert served.candidates(0).tolist() == [0, 7, 9]
    assert_array_equal(served.recommend(0), shop[0].recommend(0, allow=[0, 7, 9]))
    assert served.candidates("nobody").size == 0
    assert serve(shop, [lambda user, n: []], 0.9).recommend([0, 1])[0].shape == (2, 0)


def test_a_short_list_gets_more_candidates(shop):
    served = serve(shop, None, 4)
    assert served.recommend(n=30)[0].dtype.kind == "i"
    assert_array_equal(served.recommend(5, allow=[3, 4, 5]), shop[0].recommend(5, allow=[3, 4, 5]))
    assert served.recommend(5, allow=[])[0].size == 0
    assert served.recommend([])[0].size == 0


def test_a_narrow_allow_list_keeps_the_quality():
    pairs, y, _, V = generate(300, 20_000, 8)
    served = RetrieveAndRank(ContentRegressor(), n_tastes=64, random_state=0)
    served.fit(pairs, y, item_features=V)
    found, best = (m.recommend(allow=range(0, 20_000, 6))[0] for m in (served, served.model_))
    assert (found[:, :, None] == best[:, None]).sum() / best.size > 0.9


@pytest.mark.kernel
@pytest.mark.parametrize("depth", [1, 3, 4, 33, 700])
@pytest.mark.parametrize("kind", ["plain", "offset", "scales", "outlier", "ties", "zeros"])
def test_packing_never_changes_a_list(depth, kind):
    rng = np.random.default_rng(depth)
    U, V, biases = rng.normal(size=(7, depth)), rng.normal(size=(333, depth)), rng.normal(size=333)
    U, V, biases = {
        "plain": (U, V, biases),
        "offset": (abs(U), V + 1e6, biases + 1e15),
        "scales": (U * 1e-15, V * 10.0 ** rng.integers(-18, 18, depth), biases * 1e-300),
        "outlier": (U, np.vstack([V[1:], V[:1] * 1e9]), biases),
        "ties": (np.sign(U), V > 1, biases.round()),
        "zeros": (U * 0, V * 0, biases * 0),
    }[kind]
    U, V = U.astype(np.float32), V.astype(np.float32)
    aisle = Aisle(V, biases, np.array([0, 200, 200, 210, 333]), np.intc(rng.permutation(333)), 333)
    aisle.pack()
    visits = [(np.tile(np.intc([3, -1, 0, 1, 2]), (7, 1)), aisle)]
    nothing = np.full(7, -1, np.intc), (np.zeros(1, np.intp), np.zeros(1, np.intc))
    assert_array_equal(rank_visited(U, 9, visits, *nothing), Catalogue(V, biases).top(U, 9))


def test_a_fraction_is_kept_for_users_beyond_the_sample():
    pairs, y, _, V = generate(2000, 20_000, 8)
    served = RetrieveAndRank(ContentRegressor(), n_candidates=0.92, n_tastes=128, random_state=0)
    served.fit(pairs, y, item_features=V)
    assert served.n_candidates_ < 20_000 / 20
    found, best = served.recommend()[0], served.model_.recommend()[0]
    kept = (found[:, :, None] == best[:, None]).sum() / best.size
    assert kept > 0.9
    report = served.report(users=range(2000))
    assert_allclose(report["kept"][3], kept)
    assert (np.diff(report["kept"]) > 0).all()
    assert list(pd.DataFrame(report)) == ["n_candidates", "kept", "seconds", "speedup"]


def test_a_later_fit_of_the_model_changes_nothing(shop):
    model = pickle.loads(pickle.dumps(shop[0]))
    served = RetrieveAndRank(model).fit(*shop[1:])
    before = served.recommend()
    model.fit([(0, 0)], [1], item_features=np.eye(1))
    assert_array_equal(served.recommend(), before)


@pytest.mark.parametrize(
    ("sources", "options", "message"),
    [
        (["trending"], {}, "'sources'"),
        ({"popular": 0}, {}, "'sources'"),
        (["categories"], {}, "each need the other"),
        (None, {"item_categories": {"x": 1}}, "none of the model's items"),
        (None, {"item_categories": [1, 2]}, "item_categories must be"),
        (None, {"item_features": np.eye(2)}, "already fitted"),
        ([lambda user, n: None], {}, "must return items' ids"),
    ],
)
def test_mistakes_are_named(shop, sources, options, message):
    with pytest.raises((TypeError, ValueError), match=message):
        serve(shop, sources, 0.9, **options)


@pytest.mark.slow
@pytest.mark.parametrize("job", JOBS, ids=lambda job: job.name)
def test_nine_in_ten_are_kept_of_a_million_items(job):
    data = job.input(None)
    assert job.quality(data, job.fastml(data)()) <= 1 / 0.9
