"""Columns with so many categories that their order by mean target fits noise."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from sklearn.base import clone, is_classifier

from fastml.ensemble import BaggingRegressor, RandomForestClassifier, RandomForestRegressor
from fastml.tree import DecisionTreeClassifier, DecisionTreeRegressor

MODELS = [
    RandomForestRegressor(16),
    RandomForestRegressor(16, max_features=1),
    RandomForestClassifier(32, criterion="entropy"),
    BaggingRegressor(),
    DecisionTreeRegressor(max_depth=5),
    DecisionTreeRegressor(max_leaf_nodes=20, criterion="absolute_error"),
]


def held_out_error(model, X, y):
    model, half = clone(model).set_params(random_state=0), len(y) // 2
    y = y > 0 if is_classifier(model) else y
    model.fit(X[:half], y[:half])
    found = model.predict_proba(X[half:])[:, 1] if is_classifier(model) else model.predict(X[half:])
    return np.mean((found - y[half:]) ** 2)


@pytest.mark.parametrize("model", MODELS, ids=str)
def test_noise_costs_little_and_a_signal_helps(rng, model):
    X = pd.DataFrame(rng.normal(size=(3000, 3)), columns=[*"abc"])
    y = (X.a + X.b * X.c).to_numpy() + rng.normal(size=len(X))
    plain = held_out_error(model, X, y)
    for kinds in 500, 10**6:
        noise = rng.integers(kinds, size=len(X)).astype(str)
        assert held_out_error(model, X.assign(noise=noise), y) < 1.06 * plain
    shop = rng.integers(100, size=len(X))
    y += 2 * rng.normal(size=100)[shop]
    with_shop = held_out_error(model, X.assign(shop=shop.astype(str)), y)
    assert with_shop < 0.7 * held_out_error(model, X, y)


@pytest.mark.parametrize("kinds", [16, 17, 120])
def test_the_gain_is_reduced_as_documented(rng, kinds):
    codes, weights = np.arange(400) % kinds, rng.exponential(size=400)
    X, y = pd.DataFrame({"shop": codes.astype(str)}), rng.normal(size=400) + codes % 2
    amounts, totals = weights * (y - np.average(y, weights=weights)), np.bincount(codes, weights)
    spread = np.sum(np.bincount(codes, amounts) ** 2 / totals)
    chance = np.sum(amounts**2 / totals[codes])
    r = 16 / kinds + (1 - 16 / kinds) * max(0, 1 - chance / spread)
    tree = DecisionTreeRegressor(max_depth=1).fit(X, y, weights).tree_
    gain = tree.impurity * tree.weighted_n_node_samples @ [1, -1, -1] / weights.sum()
    for factor, leaves in (1 - 1e-9, 2), (1 + 1e-9, 1):
        stump = DecisionTreeRegressor(max_depth=1, min_impurity_decrease=factor * r**2 * gain)
        assert stump.fit(X, y, weights).get_n_leaves() == leaves


@pytest.mark.parametrize("kind", [DecisionTreeClassifier, DecisionTreeRegressor])
def test_a_full_tree_fits_rows_that_only_ids_tell_apart(rng, kind):
    X = pd.DataFrame({"id": np.arange(500).astype(str), "size": rng.integers(3, size=500)})
    y = rng.integers(7, size=500)
    assert_array_equal(kind(max_features=1, random_state=0).fit(X, y).predict(X), y)


def test_tail_numbers_and_times_do_not_spoil_a_forest(data_file):
    X = pd.read_parquet(data_file("flights.parquet")).dropna(subset="arr_delay")
    X = X.sample(20_000, random_state=0)
    y, model = X.pop("arr_delay").to_numpy(float), RandomForestRegressor(8)
    without = held_out_error(model, X.drop(columns=["tailnum", "time_hour"]), y)
    assert held_out_error(model, X, y) < 1.06 * without
