"""CaseBase against a plain comparison of every pair of rows."""

import pickle

import joblib
import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal, assert_equal
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

import fastml
from fastml.neighbors import CaseBase, KNeighborsClassifier

FLATS = pd.DataFrame({"town": ["ash", "elm", "elm", None], "area": [50, 100, 60, np.nan]})
PRICES = [100.0, 300.0, 180.0, 90.0]


def table(rng, n):
    frame = pd.DataFrame({
        "tree": rng.choice(["ash", "elm", "oak"], n),
        "height": rng.lognormal(size=n),
        "plot": pd.Categorical(rng.integers(30, size=n)),
        "planted": 1.7e9 + rng.integers(50, size=n),
        "constant": np.ones(n),
    })  # fmt: skip
    return frame.mask(rng.random(frame.shape) < 0.1)


def all_shares(X, Q, weights):
    fields = []
    for name in X:
        if X[name].dtype == float and (
            span := min(np.ptp(X[name].dropna()), 4 * X[name].std(ddof=0))
        ):
            alike = np.fmax(1 - np.abs(Q[[name]].to_numpy() - X[name].to_numpy()) / span, 0)
        else:
            codes = pd.concat([Q[name].astype(object), X[name].astype(object)]).factorize()[0]
            alike = (codes[: len(Q), None] == codes[len(Q) :]) & (codes[len(Q) :] >= 0)
        fields.append(alike)
    return np.stack(fields, axis=2) * weights / np.sum(weights)


@parametrize_with_checks([CaseBase(), CaseBase(reuse="mean")])
def test_scikit_learn_check(estimator, check):
    check(estimator)


@pytest.mark.kernel
@pytest.mark.parametrize(("n", "k"), [(9, 20), (700, 1), (1500, 7), (300, 100)])
def test_retrieval_equals_comparing_every_case(rng, n, k):
    X, Q, y = table(rng, n), table(rng, 40), rng.integers(3, size=n)
    found = CaseBase(k, field_weights={"tree": 3, 3: 0.5}).fit(X, y).retrieve(Q)
    shares = all_shares(X, Q, [3, 1, 1, 0.5, 1])
    assert_allclose(found.similarities, -np.sort(-shares.sum(axis=2))[:, :k], atol=1e-9)
    assert_allclose(found.shares, np.take_along_axis(shares, found.cases[..., None], 1), atol=1e-9)
    assert_allclose(found.shares.sum(axis=2), found.similarities, atol=1e-12)
    assert_array_equal(found.solutions, y[found.cases])


def test_ties_go_to_the_earlier_case_with_any_threads(rng):
    X = rng.integers(4, size=(3000, 4))
    expected = (X[:200, None] != X).sum(axis=2).argsort(kind="stable")[:, :20]
    for threads in (1, 2, 5):
        with fastml.config_context(threads=threads):
            model = CaseBase(20, categorical_features="all").fit(X, X[:, 0])
            assert_array_equal(model.retrieve(X).cases[:200], expected)


@pytest.mark.parametrize("reuse", ["vote", "mean"])
def test_retaining_gives_the_result_of_one_fit(rng, reuse):
    X, Q, y = table(rng, 800), table(rng, 50), rng.integers(9, size=800)
    X.loc[:2, "tree"], model = None, CaseBase(reuse=reuse, categorical_features=["tree", "plot"])
    for part in np.split(np.arange(800), [1, 2, 5, 64, 65, 70, 300, 301]):
        model = pickle.loads(pickle.dumps(model.retain(X.iloc[part], y[part])))
    whole = CaseBase(reuse=reuse).fit(X, y)
    assert_allclose(model.retrieve(Q).shares, whole.retrieve(Q).shares, atol=1e-7)
    assert_allclose(model.predict(Q), whole.predict(Q), atol=1e-6)
    stored = pd.DataFrame(model.problems(range(800)))
    assert_equal(*(frame.astype(object).fillna(-1).to_numpy() for frame in (stored, X)))


def test_a_memory_mapped_model_retains(tmp_path):
    joblib.dump(CaseBase(1).fit(FLATS, list("abcd")), tmp_path / "model")
    new = pd.DataFrame({"town": ["alder"], "area": [70]})
    model = joblib.load(tmp_path / "model", mmap_mode="r").retain(new, ["a longer label"])
    assert model.predict(pd.concat([new, FLATS[:3]])).tolist() == ["a longer label", *"abc"]


def test_votes_and_means_weigh_by_similarity():
    query = pl.DataFrame({"town": ["elm"], "area": [70]})
    mean = CaseBase(2, reuse="mean", spans={"area": 100}).fit(FLATS, PRICES)
    assert mean.predict(query) == pytest.approx((0.95 * 180 + 0.85 * 300) / 1.8)
    assert mean.set_params(weights="uniform").predict(query) == 240
    vote = CaseBase(2, spans=[0, 100]).fit(FLATS, list("abcd"))
    assert_allclose(vote.predict_proba(query), [[0, 0.85 / 1.8, 0.95 / 1.8, 0]])
    unknown = pd.DataFrame({"town": ["yew"], "area": [None]})
    assert_array_equal(vote.retrieve(unknown).similarities, [[0, 0]])
    assert_array_equal(vote.predict_proba(unknown), [[0.5, 0.5, 0, 0]])


def test_a_function_adapts_the_solutions():
    towns = []

    def by_area(query, cases, solutions, similarities):
        towns.append((query["town"], cases["town"].tolist()))
        return solutions[0] * query["area"] / cases["area"][0]

    Q = pd.DataFrame({"town": ["elm", "yew", None], "area": [70, 40, 110]})
    model = CaseBase(1, reuse=by_area).fit(FLATS, PRICES)
    assert_allclose(model.predict(Q), [210, 80, 330])
    assert towns == [("elm", ["elm"]), ("yew", ["ash"]), (None, ["elm"])]
    assert model.score(Q, [210, 80, 330]) == 1


def test_solutions_may_be_plans_of_any_length():
    plans = pd.Series([["sell"], ["paint", "let"], ["let"], []])
    model = CaseBase(1, reuse=lambda query, cases, found, _: [*found[0], "log"]).fit(FLATS, plans)
    assert model.predict(FLATS[:2]).tolist() == [["sell", "log"], ["paint", "let", "log"]]


def test_revision_corrects_solutions_and_leaves_the_input():
    y = np.array([1, 2, 3, 4])
    model = CaseBase(1).fit(FLATS, y).revise([0, 2], [7, 0])
    assert model.predict(FLATS[:3]).tolist() == [7, 2, 0]
    assert y.tolist() == [1, 2, 3, 4]
    with pytest.raises(TypeError, match="'one' cannot be sorted"):
        model.revise([0], ["one"])


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda model: model.revise([4], [1]), "0 to 3"),
        (lambda model: model.revise([0], [np.nan]), "NaN"),
        (lambda model: model.retain(FLATS, [1]), "inconsistent"),
        (lambda model: model.retain(FLATS, np.ones((4, 2))), "shape"),
        (lambda model: model.retain(FLATS.assign(area=np.inf), PRICES), "infinity"),
        (lambda model: model.retain(FLATS[["area", "town"]], PRICES), "area is where town"),
        (lambda model: model.retrieve(FLATS, 0), "n_neighbors"),
        (lambda model: model.set_params(spans={"size": 1}).fit(FLATS, PRICES), "'size'"),
        (lambda model: model.set_params(spans=[1]).fit(FLATS, PRICES), "each of the 2"),
        (lambda model: model.set_params(field_weights=[0, 0]).fit(FLATS, PRICES), "zero"),
        (lambda model: model.set_params(field_weights=[1, -1]).fit(FLATS, PRICES), "at least 0"),
    ],
)
def test_a_bad_call_is_named_and_changes_nothing(call, cause):
    model = CaseBase(reuse="mean").fit(FLATS, PRICES)
    before = model.retrieve(FLATS)
    with pytest.raises(ValueError, match=cause):
        call(model)
    assert_equal(tuple(model.retrieve(FLATS)), tuple(before))


def test_the_raw_adult_table_does_as_well_as_its_scaled_one_hot_form(data_file):
    X = pd.read_parquet(data_file("adult.parquet"))
    y, train = X.pop("income"), (X.pop("split") == "train").to_numpy()
    coded = StandardScaler().fit_transform(pd.get_dummies(X)).astype(np.float32)
    bar = KNeighborsClassifier().fit(coded[train], y[train]).score(coded[~train], y[~train])
    assert CaseBase().fit(X[train], y[train]).score(X[~train], y[~train]) >= bar
