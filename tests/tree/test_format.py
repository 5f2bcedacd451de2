"""The predictor, on random trees, against a walk in NumPy."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse

import fastml
from fastml.tree._format import LEAF, Trees

WIDTH = 6
# Values and thresholds both come from these, so many are equal, or one float32 or float64 apart.
LEVELS = np.array([-np.inf, -3e38, -1, -1e-50, 0, 1e-50, 0.1, 0.5, 1, 1.7e9, 1.7e9 + 1, np.inf])
LEVELS = np.concatenate([LEVELS, np.nextafter(LEVELS[1:-1], 9), LEVELS.astype(np.float32)])
N_CODES = {4: 7, 5: 9000}


def random_tree(rng, n_splits, n_values=1, categorical=False, votes=False):
    size = 2 * n_splits + 1
    left, leaves = np.full(size, LEAF), [0]
    for child in range(1, size, 2):
        left[leaves.pop(rng.integers(len(leaves)))] = child
        leaves += [child, child + 1]
    swapped = rng.integers(2, size=size) * (left != LEAF)
    feature = rng.integers(WIDTH if categorical else 4, size=size)
    sets = [
        np.unique(rng.choice(codes_of(f)[: rng.integers(2, 9)], 4)) if f in N_CODES else []
        for f in np.where(left == LEAF, 0, feature)
    ]
    value = rng.normal(size=(size, n_values))
    if votes:
        pure = rng.random(size) < 0.97
        value[pure] = np.eye(n_values)[rng.integers(n_values, size=pure.sum())]
    return Trees(
        left + swapped,
        left + 1 - swapped,
        feature,
        rng.choice(LEVELS, size),
        rng.random(size) < 0.5,
        value,
        *(([len(each) for each in sets], np.concatenate(sets)) if categorical else ()),
    )


def codes_of(feature):
    return np.linspace(0, 1, 8) ** 4 * (N_CODES[feature] - 1) // 1


def random_rows(rng, n_rows, dtype, missing=0.1):
    X = rng.choice(LEVELS, (n_rows, WIDTH))
    for feature in N_CODES:
        X[:, feature] = rng.choice(codes_of(feature), n_rows)
    X[rng.random(X.shape) < missing] = np.nan
    return X.astype(dtype)


def visits(tree, X):
    """Which nodes of one tree each row passes."""
    seen = np.zeros((len(X), len(tree.left)), bool)
    seen[:, 0] = True
    for node in np.flatnonzero(tree.left != LEAF):
        x = X[:, tree.feature[node]].astype(np.float64)
        start, stop = tree.code_starts[node : node + 2]
        left = np.isin(x, tree.codes[start:stop]) if stop > start else x <= tree.threshold[node]
        left[np.isnan(x)] = tree.missing_left[node]
        seen[:, tree.left[node]] = seen[:, node] & left
        seen[:, tree.right[node]] = seen[:, node] & ~left
    return seen


def leaves_of(tree, X):
    return (visits(tree, X) & (tree.left == LEAF)).argmax(axis=1)


@pytest.mark.kernel
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("categorical", [False, True])
@pytest.mark.parametrize(
    ("sizes", "n_values"),
    [([0], 1), ([0, 1, 30, 31, 9] * 3, 1), ([32, 63, 40], 1), ([400, 3], 2), ([90] * 3, 5)],
)
def test_every_route_finds_the_leaves_that_a_plain_walk_does(
    rng, sizes, n_values, categorical, dtype
):
    parts = [random_tree(rng, size, n_values, categorical, n_values > 1) for size in sizes]
    trees = Trees.join(parts)
    X = np.vstack([random_rows(rng, 600, dtype, missing=0), random_rows(rng, 101, dtype)])
    leaves = np.column_stack([leaves_of(part, X) for part in parts])
    sums = sum(part.value[found] for part, found in zip(parts, leaves.T, strict=True))
    for rows in (slice(None), slice(-1, None), slice(-7, None), slice(-40, None)):
        for Q in (X[rows], np.asfortranarray(X[rows]), sparse.csr_array(X[rows])):
            assert_array_equal(trees.apply(Q), leaves[rows])
            assert_array_equal(trees.sums(Q), sums[rows])
    paths = np.hstack([visits(part, X) for part in parts])
    assert_array_equal(trees.decision_path(X).toarray(), paths)
    assert trees.decision_path(X).has_canonical_format


@pytest.mark.parametrize("n_splits", [20, 300])
@pytest.mark.parametrize("n_rows", [2, 300])
def test_trees_take_turns_among_the_columns_of_the_start(rng, n_splits, n_rows):
    parts = [random_tree(rng, n_splits) for _ in range(9)]
    X, start = random_rows(rng, n_rows, np.float32), rng.normal(size=(n_rows, 3))
    trees, expected = Trees.join(parts), start.copy()
    for count, part in enumerate(parts):
        assert_array_equal(trees.sums(X, start, count), expected)
        expected[:, count % 3] += part.value[leaves_of(part, X), 0]
    assert_array_equal(trees[3:].sums(X, trees[:3].sums(X, start)), expected)


def test_parts_with_and_without_categories_join_slice_and_pickle(rng):
    parts = [random_tree(rng, 20, categorical=flag) for flag in (False, True, False, True)]
    trees, X = Trees.join(parts), random_rows(rng, 50, np.float64)
    size = len(pickle.dumps(trees))
    leaves = trees.apply(X)
    assert len(pickle.dumps(trees)) == size
    assert_array_equal(pickle.loads(pickle.dumps(trees)).apply(X), leaves)
    assert_array_equal(trees[1:3].apply(X), leaves[:, 1:3])
    assert_array_equal(trees[-1].apply(X), parts[-1].apply(X))


@pytest.mark.parametrize("n_splits", [30, 500])
def test_the_same_bits_at_any_thread_count(rng, n_splits):
    trees = Trees.join([random_tree(rng, n_splits) for _ in range(20)])
    X, results = random_rows(rng, 5000, np.float32), []
    for threads in (1, 2, 5):
        with fastml.config_context(threads=threads):
            results.append(trees[:].sums(X).tobytes())
    assert len(set(results)) == 1


def test_a_tree_ten_thousand_levels_deep():
    nodes = np.arange(20_001)
    left = np.where((nodes % 2 == 0) & (nodes < 20_000), nodes + 1, LEAF)
    tree = Trees(left, left + 1, 0 * nodes, nodes // 2, 0 * nodes, nodes // 2)
    X = np.arange(0, 10_001, 100.0)[:, None]
    assert_array_equal(pickle.loads(pickle.dumps(tree)).sums(X), X)
    assert tree.depths.max() == 10_000 == tree.decision_path(X[-1:]).nnz - 1
