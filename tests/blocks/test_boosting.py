"""Boosting by blocks grows the trees that it grows in memory."""

import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.base import clone

from fastml.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor
from fastml.ensemble._boosting.engine import booster, edges

pytestmark = pytest.mark.kernel
CHUNKS = (50, 0, 1, 249, 300), (3, 1)
FEW = {"max_iter": 3, "max_leaf_nodes": 8, "min_samples_leaf": 5, "random_state": 0}


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"loss": "poisson", "max_depth": 3, "max_leaf_nodes": None},
        {"loss": "absolute_error", "monotonic_cst": [1, 0, 0, 0]},
        {"loss": "quantile", "quantile": 0.9, "subsample": 0.7},
        {"subsample": 0.5, "colsample_bytree": 0.8, "max_features": 0.5},
        {"monotonic_cst": [1, -1, 0, 0], "interaction_cst": "pairwise", "grow_policy": "depthwise"},
        {"early_stopping": True, "n_iter_no_change": 1, "tol": 1e9},
    ],
    ids=str,
)
def test_regression_with_weights_and_missing_values(options, table, same_fit):
    X, _, y, weights = table
    X[[100, 101], 0], X[102, 1] = np.nan, np.inf
    model = HistGradientBoostingRegressor(**FEW | options)
    same_fit(model, da.from_array(X, CHUNKS), da.from_array(np.abs(y), 99), sample_weight=weights)


@pytest.mark.parametrize("options", [{}, {"colsample_bytree": 0.8, "early_stopping": True}])
@pytest.mark.parametrize("weighted", [False, True])
def test_sparse_blocks_with_scarce_and_missing_values(options, weighted, table, same_fit):
    X, _, y, weights = table
    X[np.abs(X) < 1.5] = X[:50] = X[:-3, 2] = 0
    X[[100, 101], 0] = np.nan
    blocks = da.from_array(X, (CHUNKS[0], 4)).map_blocks(sparse.csr_matrix)
    model = HistGradientBoostingRegressor(**FEW | options)
    same_fit(model, blocks, y, sample_weight=weights if weighted else None)


def test_a_missing_value_outside_the_sample_of_sparse_blocks(table, monkeypatch):
    monkeypatch.setattr(edges, "_SAMPLE_ROWS", 100)
    X, _, y, _ = table
    X[np.abs(X) < 1], X[301, 1], y[301] = 0, np.nan, 500
    blocks = da.from_array(X, 200).map_blocks(sparse.csr_matrix)
    model = HistGradientBoostingRegressor(**FEW | {"min_samples_leaf": 1, "learning_rate": 1})
    assert model.fit(blocks, y).predict(X)[301] > 450


def test_many_rows_are_rounded_and_drawn_as_in_memory(rng, same_fit):
    X = rng.normal(size=(40_000, 3)).astype(np.float32)
    y = X[:, 0] * X[:, 1] + rng.normal(size=len(X)) > 0
    model = HistGradientBoostingClassifier(**FEW | {"max_leaf_nodes": 31, "subsample": 0.8})
    same_fit(model, da.from_array(X, (17_001, 3)), y)


@pytest.mark.parametrize("loss", ["squared_error", "absolute_error"])
def test_a_node_beside_an_outlier_is_refined(loss, table, same_fit):
    X, _, y, _ = table
    y[7] = 1e12
    same_fit(HistGradientBoostingRegressor(loss, **FEW), da.from_array(X, 200), y)


@pytest.mark.parametrize("weighted", [False, True])
def test_a_large_x_keeps_its_held_out_rows_as_in_memory(weighted, table, same_fit, monkeypatch):
    monkeypatch.setattr("fastml.ensemble._boosting.hist.base._MOST_COPIED", 0)
    X, _, y, weights = table
    model = HistGradientBoostingRegressor(early_stopping=True, subsample=0.8, **FEW)
    same_fit(model, da.from_array(X, CHUNKS), y, sample_weight=weights if weighted else None)


def test_trees_that_outgrow_their_room(table, same_fit, monkeypatch):
    monkeypatch.setattr(booster, "_FIRST_CAPACITY", 4)
    monkeypatch.setattr(booster, "_HISTOGRAM_BYTES", 0)
    model = HistGradientBoostingClassifier(**FEW | {"max_iter": 2, "max_leaf_nodes": None})
    same_fit(model, da.from_array(table[0], 300), table[0][:, 0].clip(-1, 1).round())


def test_a_frame_whose_blocks_have_other_categories_and_classes(table, same_fit):
    X, y, values, _ = table
    frame = pd.DataFrame({"x": X[:, 0], "word": [f"w{int(40 * v)}" for v in values]})
    frame["kind"] = pd.Categorical(np.where(X[:, 1] > 0, np.array(list("abc"))[y], None))
    blocks = dd.from_pandas(frame, 3)
    model = HistGradientBoostingClassifier(class_weight="balanced", **FEW)
    found = same_fit(model, blocks, dd.from_pandas(pd.Series(y), 2))
    expected = clone(model).fit(frame, y).predict_proba(frame)
    np.testing.assert_allclose(found.predict_proba(blocks).compute(), expected)


def test_warm_start_with_given_validation_rows(table):
    X, _, y, _ = table
    whole = HistGradientBoostingRegressor(early_stopping=True, warm_start=True, **FEW)
    parts, held = clone(whole), da.from_array(X[::7], 30)
    for rounds in 1, 3:
        parts.set_params(max_iter=rounds).fit(da.from_array(X, 200), y, X_val=held, y_val=y[::7])
    whole.fit(X, y, X_val=X[::7], y_val=y[::7])
    np.testing.assert_allclose(parts.validation_score_, whole.validation_score_)


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"loss": lambda y, score: (y - score) ** 2}, "a function as loss"),
        ({"early_stopping": True, "scoring": "r2"}, "scoring='r2'"),
    ],
)
def test_what_needs_the_rows_themselves_is_refused(options, words, table):
    with pytest.raises(ValueError, match=words):
        HistGradientBoostingRegressor(**options).fit(da.from_array(table[0], 200), table[2])
