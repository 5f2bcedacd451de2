"""Every node of a tree, against a search that tries each split in turn."""

import itertools

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.special import xlogy

import fastml
from fastml.tree import DecisionTreeClassifier, DecisionTreeRegressor

CLASS_CRITERIA = ["gini", "entropy"]
CRITERIA = [*CLASS_CRITERIA, "squared_error", "poisson", "absolute_error"]


@pytest.fixture(autouse=True, scope="module")
def _sparse_rows_have_sparse_ranks():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("fastml.tree._growth._WELL_FILLED", 2)
        yield


def tree_for(criterion, **options):
    kind = DecisionTreeClassifier if criterion in CLASS_CRITERIA else DecisionTreeRegressor
    return kind(criterion=criterion, **{"random_state": 0, **options})


def losses(criterion, y, weights):
    """Impurity times weight, of the rows under each row of `weights`. y is (rows, outputs)."""
    totals, loss = weights.sum(axis=1, keepdims=True), 0
    for column in y.T:
        if criterion == "absolute_error":
            loss += (weights @ abs(column[:, None] - column)).min(axis=1)
            continue
        classify = criterion in CLASS_CRITERIA
        targets = column[:, None] == np.unique(column) if classify else column[:, None]
        sums = weights @ targets
        if criterion in ("gini", "squared_error"):
            loss += (weights @ targets**2 - sums**2 / totals).sum(axis=1)
        else:
            nats = (weights @ xlogy(targets, targets * 1.0) - xlogy(sums, sums / totals)).sum(
                axis=1
            )
            loss += nats / np.log(2) if classify else np.where(sums[:, 0] > 0, nats, np.inf)
    return loss / y.shape[1]


def candidates(X):
    """Every split by a threshold, with the missing values on either side, as a row of masks."""
    masks = [
        (column <= np.unique(column)[:, None]) | (np.isnan(column) & missing_left)
        for column in X.T
        for missing_left in {False, np.isnan(column).any()}
    ]
    return np.vstack(masks)


def least_loss(model, masks, y, weights, least_weight):
    sides = masks, ~masks
    enough = [
        (side.sum(axis=1) >= model.min_samples_leaf) & (side @ weights >= least_weight)
        for side in sides
    ]
    allowed = np.logical_and(*enough)
    return sum(losses(model.criterion, y, side[allowed] * weights) for side in sides).min(
        initial=np.inf
    )


def check_every_node(model, X, y, weights, masks_of):
    tree, paths = model.tree_, model.decision_path(X).toarray().T.astype(bool) & (weights > 0)
    least_weight = model.min_weight_fraction_leaf * weights.sum()
    assert_array_equal(tree.n_node_samples, paths.sum(axis=1))
    assert_allclose(tree.weighted_n_node_samples, paths @ weights)
    found = tree.impurity * tree.weighted_n_node_samples
    assert_allclose(found, losses(model.criterion, y, paths * weights), atol=1e-8)
    depths = tree.compute_node_depths()
    for node, rows in enumerate(paths):
        if found[node] > 1e-9 and depths[node] <= model.max_depth:
            best = least_loss(model, masks_of(rows), y[rows], weights[rows], least_weight)
            children = [tree.children_left[node], tree.children_right[node]]
            chosen = found[children].sum() if children[0] >= 0 else np.inf
            assert chosen == pytest.approx(best, rel=1e-9, abs=1e-8)


def targets_for(rng, criterion, signal, outputs, classes):
    noisy = signal[:, None] + rng.normal(size=(len(signal), outputs))
    if criterion in CLASS_CRITERIA:
        return noisy.argsort(axis=0).argsort(axis=0) * classes // len(signal)
    return 1 + rng.poisson(np.exp(noisy / 2)) if criterion == "poisson" else noisy.round(2)


@pytest.mark.kernel
@pytest.mark.parametrize("criterion", CRITERIA)
@settings(max_examples=25, derandomize=True, database=None, deadline=None)
@given(seed=st.integers(0, 10**6))
def test_each_split_is_the_best(criterion, seed):
    rng = np.random.default_rng(seed)
    n = rng.choice([9, 70, 150 if criterion == "absolute_error" else 400])
    X = rng.normal(size=(n, 3))
    X[:, 0] = X[:, 0].round(rng.integers(3))
    y = targets_for(
        rng, criterion, X[:, 1] * rng.choice(2), rng.choice([1, 1, 2]), rng.choice([2, 2, 5])
    )
    X[rng.random(X.shape) < rng.choice([0, 0.4])] = 0
    X[rng.random(X.shape) < rng.choice([0, 0, 0.2])] = np.nan
    weights = [np.ones(n), rng.permutation(n) % 3 * 1.0, rng.exponential(size=n)][rng.choice(3)]
    model = tree_for(
        criterion,
        max_depth=rng.choice([2, 5]),
        min_samples_leaf=rng.choice([1, 1, 4]),
        min_weight_fraction_leaf=rng.choice([0, 0, 0.0713]),
        max_leaf_nodes=[None, 999][rng.choice(2)],
    )
    model.fit(sparse.csr_array(X) if rng.choice(2) else X, y, weights)
    check_every_node(model, X, y, weights, lambda rows: candidates(X[rows]))


@pytest.mark.kernel
@pytest.mark.parametrize("spread", [1, 40], ids=["even", "clustered"])
def test_large_nodes_find_the_best_threshold(rng, spread):
    """Rows of no weight crowd the others' ranks into a few buckets, to be divided again."""
    n = 80_000
    X, y = rng.random((n, 2)), rng.integers(2, size=n)
    weights = (rng.random(n) < X[:, 0] ** (spread - 1)) * 1.0
    tree = tree_for("gini", max_depth=1).fit(X, y, weights).tree_
    X, y, gains = X[weights > 0], y[weights > 0], []
    for order in X.argsort(axis=0).T:
        left = np.arange(1, len(y))
        gains.append(np.cumsum(y[order] - y.mean())[:-1] ** 2 / (left * left[::-1]))
    column, last = np.unravel_index(np.argmax(gains), np.shape(gains))
    assert (tree.feature[0], tree.n_node_samples[1]) == (column, last + 1)


@pytest.mark.parametrize("criterion", ["gini", "entropy", "squared_error", "poisson"])
def test_categories_are_split_into_the_best_two_sets(rng, criterion):
    codes, weights = rng.integers(6, size=(200, 2)), rng.exponential(size=200)
    y = targets_for(rng, criterion, rng.normal(size=6)[codes].sum(axis=1), 1, 2)
    X = pd.DataFrame(np.array([*"abcde", None])[codes], columns=["first", "second"])
    subsets = np.array(list(itertools.product([False, True], repeat=6)))
    model = tree_for(criterion, max_depth=4).fit(X, y, weights)
    check_every_node(model, X, y, weights, lambda rows: np.vstack(subsets[:, codes[rows].T]))


@pytest.mark.kernel
@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("criterion", ["gini", "squared_error"])
@pytest.mark.parametrize(
    "options", [{}, {"min_samples_leaf": 7}, {"min_weight_fraction_leaf": 0.0713}], ids=str
)
def test_each_split_of_many_outputs_is_the_best(rng, form, criterion, options):
    X, weights = rng.normal(size=(90, 3)).round(1), rng.permutation(90) % 4 * 0.7
    y = targets_for(rng, criterion, X[:, 1], 11, 3)
    X[rng.random(X.shape) < 0.4], X[::7, 0] = 0, np.nan
    model = tree_for(criterion, max_depth=5, **options).fit(form(X), y, weights)
    check_every_node(model, X, y, weights, lambda rows: candidates(X[rows]))


@pytest.mark.kernel
@pytest.mark.parametrize("criterion", CRITERIA)
def test_ranks_within_nodes_give_the_tree_of_whole_columns(rng, criterion):
    """Few draws from wide, dense X are ranked node by node. Sparse X is always ranked whole."""
    X = rng.normal(size=(150, 300)).round(1) * (rng.random((150, 300)) < rng.random(300))
    X[::5, ::3], X[:, ::50] = np.nan, np.nan
    y = targets_for(rng, criterion, X[:, 1], 1, 3)
    model = tree_for(criterion, max_features=30)
    ours, theirs = (model.fit(each, y).tree_ for each in (X, sparse.csr_array(X)))
    for name in "feature", "threshold", "missing_go_to_left", "value":
        assert_array_equal(getattr(ours, name), getattr(theirs, name), name)


def words(rng, n_rows, width, per_row):
    """Signed counts of words whose frequencies follow a power law. Some sum to a stored zero."""
    columns = (width * rng.random(n_rows * per_row) ** 4).astype(int)
    counts = rng.choice([-1.0, 1, 1, 2, 3.5], len(columns))
    rows = np.arange(n_rows).repeat(per_row)
    return sparse.csr_array((counts, (rows, columns)), (n_rows, width))


@pytest.mark.kernel
@pytest.mark.parametrize("criterion", CRITERIA[:4])
@pytest.mark.parametrize(("outputs", "classes"), [(1, 2), (1, 9), (2, 3)])
def test_no_column_of_words_is_wrongly_passed_over(rng, criterion, outputs, classes):
    X, weights = words(rng, 120, 150, 8), rng.exponential(size=120)
    y = targets_for(rng, criterion, X @ rng.normal(size=150) / 4, outputs, classes)
    model = tree_for(criterion, max_depth=6, min_samples_leaf=outputs).fit(X, y, weights)
    dense = X.toarray()
    check_every_node(model, dense, y, weights, lambda rows: candidates(dense[rows]))


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"max_features": 1},
        {"max_features": 0.9},
        {"max_leaf_nodes": 40},
        {"splitter": "random"},
    ],
    ids=str,
)
def test_any_layout_gives_one_tree(rng, options, monkeypatch):
    """Sparse rows are enough to be shared, and dense ones are shared in other slices."""
    X = words(rng, 2500, 400, 50)
    y = targets_for(rng, "gini", X @ rng.normal(size=400), 1, 4)
    model = tree_for("gini", **options)
    layouts = X, X.toarray(), X.toarray(order="F")
    states = [model.fit(each, y).tree_.trees.arrays() for each in layouts]
    monkeypatch.setattr("fastml.tree._growth._WELL_FILLED", 0)
    states.append(model.fit(X, y).tree_.trees.arrays())
    np.testing.assert_equal(states[1:], states[:-1])


@pytest.mark.parametrize("max_features", [1, 2, None])
def test_equal_columns_share_the_splits_evenly(rng, max_features):
    X, y = np.arange(10_000.0)[:, None].repeat(5, axis=1), rng.normal(size=10_000).cumsum()
    tree = tree_for("squared_error", max_features=max_features).fit(X, y).tree_
    shares = np.bincount(tree.feature[tree.feature >= 0]) / (tree.n_leaves - 1)
    assert_allclose(shares, 0.2, atol=0.02)


@pytest.mark.parametrize("criterion", CRITERIA)
@pytest.mark.parametrize(
    "options", [{}, {"max_features": 30}, {"max_leaf_nodes": 9}, {"splitter": "random"}], ids=str
)
def test_a_shared_tree_is_the_same_at_any_thread_count(rng, criterion, options):
    X = rng.normal(size=(3000, 60)).round(2)
    y = targets_for(rng, criterion, X[:, 1], 1, 2)
    states = []
    for threads in 1, 2, 5:
        with fastml.config_context(threads=threads):
            states.append(
                tree_for(criterion, max_depth=4, **options).fit(X, y).tree_.trees.arrays()
            )
    np.testing.assert_equal(states[1:], states[:2])


@pytest.mark.kernel
@pytest.mark.parametrize("criterion", ["gini", "squared_error"])
@pytest.mark.parametrize("splitter", ["best", "random"])
def test_tiles_of_dense_rows_give_the_tree_of_sparse_rows(rng, criterion, splitter):
    X = rng.normal(size=(4000, 200)) * (rng.random((4000, 200)) < 0.6)
    X[:, ::3], X[::9, ::2] = X[:, ::3].round(), np.nan
    y = targets_for(rng, criterion, X[:, 1], 2, 3)
    model = tree_for(criterion, splitter=splitter, max_features=3)
    ours, theirs = (model.fit(each, y).tree_ for each in (X, sparse.csr_array(X)))
    for name in "feature", "threshold", "missing_go_to_left", "value":
        assert_array_equal(getattr(ours, name), getattr(theirs, name), name)


@pytest.mark.parametrize("spread", [0, 1, 4])
def test_no_poisson_leaf_predicts_zero(rng, spread):
    X = rng.normal(size=(20_000, 2))
    y = rng.poisson(np.exp(2 * X[:, 0] - 3)) / 10
    y[0], weights = 1000, np.exp(spread * rng.normal(size=len(y)))
    tree = DecisionTreeRegressor(criterion="poisson", random_state=0).fit(X, y, weights)
    assert tree.tree_.value.min() > 0
